//! Selects what sets the flags, together with what reads them.

use super::{Operands, Selector, operand};
use crate::ir::{BinaryOp, Cell, Condition, Extension, Inst, Type, UnaryOp, Value};
use crate::regalloc::{Class, Role, VReg};
use crate::x64::assembler::{Cc, Size};
use crate::x64::machine::{Flags, Input, Op, Test, TestKind};
use crate::x64::registers::RDX;

fn integer_cc(condition: Condition) -> Cc {
    use Condition::*;
    match condition {
        Equal => Cc::Equal,
        NotEqual => Cc::NotEqual,
        SignedLess => Cc::Less,
        SignedLessEqual => Cc::LessEqual,
        SignedGreater => Cc::Greater,
        SignedGreaterEqual => Cc::GreaterEqual,
        UnsignedLess | UnsignedAddOverflows => Cc::Below,
        UnsignedLessEqual => Cc::BelowEqual,
        UnsignedGreater => Cc::Above,
        UnsignedGreaterEqual => Cc::AboveEqual,
        SignedAddOverflows | SignedSubOverflows | SignedMulOverflows => Cc::Overflow,
        _ => unreachable!("{condition:?} is not read from one flag"),
    }
}

/// The condition on a narrow cell that matches `cc` on its extension, if the constant is in the cell's range.
fn narrowed(cc: Cc, cell: Cell, extension: Extension, constant: i32) -> Option<Cc> {
    let constant = i64::from(constant) as u64;
    (cell.extend(constant, extension) == constant).then_some(match (extension, cc) {
        (Extension::Zero, Cc::Less) => Cc::Below,
        (Extension::Zero, Cc::LessEqual) => Cc::BelowEqual,
        (Extension::Zero, Cc::Greater) => Cc::Above,
        (Extension::Zero, Cc::GreaterEqual) => Cc::AboveEqual,
        _ => cc,
    })
}

fn integer_test(kind: TestKind, size: impl Into<Size>, lhs: Input, rhs: Input, cc: Cc) -> Test {
    Test { kind, size: size.into(), lhs, rhs, flags: Flags::One(cc) }
}

impl Selector<'_> {
    /// The test for an `I32` not being zero. A comparison is repeated here rather than kept in a register.
    pub(super) fn test(&mut self, value: Value, operands: &mut Operands) -> Test {
        match self.function[value] {
            Inst::Compare { condition, ty, lhs, rhs } if ty.is_float() => {
                self.float_test(condition, ty, lhs, rhs, operands)
            }
            Inst::Compare { condition, ty, lhs, rhs } => self.comparison(condition, ty, lhs, rhs, operands),
            _ => self.constant_test(Cc::NotEqual, Type::I32, value, 0, operands),
        }
    }

    fn comparison(&mut self, condition: Condition, ty: Type, lhs: Value, rhs: Value, operands: &mut Operands) -> Test {
        let (condition, lhs, rhs) = match condition.swapped() {
            Some(swapped) if self.immediate(lhs).is_some() => (swapped, rhs, lhs),
            _ => (condition, lhs, rhs),
        };
        let kind = match condition {
            Condition::UnsignedMulOverflows => {
                let high = self.temporary(Class::Integer);
                self.select_wide(Op::WideMultiply { size: ty.into(), extension: Extension::Zero }, high, RDX, lhs, rhs);
                return self.register_test(Cc::NotEqual, ty.into(), high, 0, operands);
            }
            Condition::SignedMulOverflows => TestKind::Multiply,
            Condition::SignedAddOverflows | Condition::UnsignedAddOverflows => TestKind::Add,
            _ => TestKind::Compare,
        };
        let cc = integer_cc(condition);
        let (lhs, rhs) = if kind != TestKind::Compare {
            operands.push(operand(self.temporary(Class::Integer), Role::EarlyDef));
            (self.register_input(lhs, Role::Any, operands), self.any_input(rhs, Role::Any, operands))
        } else if let Some(constant) = self.immediate(rhs).filter(|_| cc != Cc::Overflow) {
            return self.constant_test(cc, ty, lhs, constant, operands);
        } else if let Some(test) = self.byte_test(condition, lhs, rhs, operands) {
            return test;
        } else if self.foldable_whole(lhs).is_some() {
            (self.input(lhs, Role::Use, operands), self.register_input(rhs, Role::Use, operands))
        } else {
            (self.register_input(lhs, Role::Use, operands), self.input(rhs, Role::Any, operands))
        };
        integer_test(kind, ty, lhs, rhs, cc)
    }

    /// The equality of a byte in memory and another, which then need not be extended.
    fn byte_test(&mut self, condition: Condition, lhs: Value, rhs: Value, operands: &mut Operands) -> Option<Test> {
        let byte_load = |value: Value| self.foldable(value).filter(|load| load.cell == Cell::I8);
        let (load, other) = byte_load(rhs).zip(Some(lhs)).or_else(|| byte_load(lhs).zip(Some(rhs)))?;
        let other = match (load.extension, self.function[other]) {
            _ if !matches!(condition, Condition::Equal | Condition::NotEqual) => return None,
            (own, Inst::Load { cell: Cell::I8, extension, .. }) if extension == own => other,
            (Extension::Sign, Inst::Unary { op: UnaryOp::SignExtend8, arg, .. }) => arg,
            (Extension::Zero, Inst::Binary { op: BinaryOp::And, lhs, rhs, .. })
                if self.immediate(rhs) == Some(0xff) =>
            {
                lhs
            }
            _ => return None,
        };
        let (lhs, rhs) =
            (self.memory_input(load, Role::Use, operands), self.register_input(other, Role::Use, operands));
        Some(integer_test(TestKind::Compare, Cell::I8, lhs, rhs, integer_cc(condition)))
    }

    fn constant_test(&mut self, cc: Cc, ty: Type, value: Value, constant: i32, operands: &mut Operands) -> Test {
        if let Inst::Binary { op: BinaryOp::And, lhs, rhs, .. } = self.function[value]
            && matches!((cc, constant), (Cc::Equal | Cc::NotEqual, 0))
            && self.is_private(value)
        {
            return self.mask_test(cc, ty, lhs, rhs, operands);
        }
        // A 16-bit immediate stalls the decoder.
        if let Some(load) = self.foldable(value).filter(|load| load.cell != Cell::I16 || i8::try_from(constant).is_ok())
            && let Some(cc) =
                if load.cell == ty.cell() { Some(cc) } else { narrowed(cc, load.cell, load.extension, constant) }
        {
            let lhs = self.memory_input(load, Role::Use, operands);
            return integer_test(TestKind::Compare, load.cell, lhs, Input::Immediate(constant), cc);
        }
        let vreg = self.vreg(value);
        self.register_test(cc, ty.into(), vreg, constant, operands)
    }

    pub(super) fn register_test(
        &mut self,
        cc: Cc,
        size: Size,
        vreg: VReg,
        constant: i32,
        operands: &mut Operands,
    ) -> Test {
        operands.push(operand(vreg, Role::Any));
        integer_test(TestKind::Compare, size, Input::Operand, Input::Immediate(constant), cc)
    }

    fn mask_test(&mut self, cc: Cc, ty: Type, value: Value, mask: Value, operands: &mut Operands) -> Test {
        let Some(bits) = self.immediate(mask) else {
            let (lhs, rhs) = (self.input(value, Role::Any, operands), self.register_input(mask, Role::Use, operands));
            return integer_test(TestKind::And, ty, lhs, rhs, cc);
        };
        let cell = match bits {
            0..=0xff => Cell::I8,
            0x100.. => Cell::I32,
            _ => ty.cell(),
        };
        let lhs = match self.foldable(value).filter(|load| load.cell.bytes() >= cell.bytes()) {
            Some(load) => self.memory_input(load, Role::Use, operands),
            None => self.register_input(value, Role::Any, operands),
        };
        integer_test(TestKind::And, cell, lhs, Input::Immediate(bits), cc)
    }

    /// Only "above" and its kin fail for a NaN, so "less" exchanges the operands.
    fn float_test(&mut self, condition: Condition, ty: Type, lhs: Value, rhs: Value, operands: &mut Operands) -> Test {
        let (flags, lhs, rhs) = match condition {
            Condition::Equal => (Flags::FloatEqual, lhs, rhs),
            Condition::NotEqual => (Flags::FloatNotEqual, lhs, rhs),
            Condition::FloatGreater => (Flags::One(Cc::Above), lhs, rhs),
            Condition::FloatGreaterEqual => (Flags::One(Cc::AboveEqual), lhs, rhs),
            Condition::FloatLess => (Flags::One(Cc::Above), rhs, lhs),
            Condition::FloatLessEqual => (Flags::One(Cc::AboveEqual), rhs, lhs),
            Condition::Ordered => (Flags::One(Cc::NoParity), lhs, rhs),
            Condition::Unordered => (Flags::One(Cc::Parity), lhs, rhs),
            _ => unreachable!("{condition:?} takes no floats"),
        };
        let (lhs, rhs) = (self.register_input(lhs, Role::Use, operands), self.input(rhs, Role::Any, operands));
        Test { kind: TestKind::Float, size: ty.into(), lhs, rhs, flags }
    }

    fn needs_two_flags(&self, value: Value) -> bool {
        matches!(self.function[value], Inst::Compare { condition: Condition::Equal | Condition::NotEqual, ty, .. } if ty.is_float())
    }

    pub(super) fn select_compare(&mut self, value: Value) {
        let mut operands = Operands::from_slice(&[operand(self.vreg(value), Role::Def)]);
        if self.needs_two_flags(value) {
            operands.push(operand(self.temporary(Class::Integer), Role::Def));
        }
        let test = self.test(value, &mut operands);
        self.emit(Op::Set { test }, &operands);
    }

    pub(super) fn select_select(&mut self, value: Value, ty: Type, condition: Value, [if_true, if_false]: [Value; 2]) {
        let mut operands = Operands::from_slice(&[operand(self.vreg(value), Role::Def)]);
        let test = if self.needs_two_flags(condition) {
            self.constant_test(Cc::NotEqual, Type::I32, condition, 0, &mut operands)
        } else {
            self.test(condition, &mut operands)
        };
        operands.extend([if_true, if_false].map(|choice| operand(self.vreg(choice), Role::Commuted)));
        self.emit(Op::Select { size: ty.into(), test }, &operands);
    }

    pub(super) fn select_check(&mut self, offset: Value, size: Value, length: Value) {
        let trap_if = |selector: &mut Self, condition: Condition, lhs: Value, rhs: Value| {
            let mut operands = Operands::new();
            let test = selector.comparison(condition, Type::I64, lhs, rhs, &mut operands);
            selector.emit(Op::TrapIf { test }, &operands);
        };
        match (self.function.as_constant(offset), self.function.as_constant(size)) {
            (_, Some(0)) => return trap_if(self, Condition::UnsignedGreater, offset, length),
            (_, Some(1)) => return trap_if(self, Condition::UnsignedGreaterEqual, offset, length),
            (Some(offset), Some(size)) if let Some(Ok(end)) = offset.checked_add(size).map(i32::try_from) => {
                let mut operands = Operands::new();
                let test = self.constant_test(Cc::Below, Type::I64, length, end, &mut operands);
                return self.emit(Op::TrapIf { test }, &operands);
            }
            _ => {}
        }
        // The addition leaves the span's end in its temporary.
        let end = self.temporary(Class::Integer);
        let mut operands = Operands::from_slice(&[operand(end, Role::EarlyDef)]);
        let (lhs, rhs) =
            (self.register_input(offset, Role::Any, &mut operands), self.direct_input(size, &mut operands));
        self.emit(Op::TrapIf { test: integer_test(TestKind::Add, Type::I64, lhs, rhs, Cc::Below) }, &operands);
        let mut operands = Operands::from_slice(&[operand(end, Role::Use)]);
        let length = self.any_input(length, Role::Any, &mut operands);
        self.emit(
            Op::TrapIf { test: integer_test(TestKind::Compare, Type::I64, Input::Operand, length, Cc::Above) },
            &operands,
        );
    }
}
