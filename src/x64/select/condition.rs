//! Selects what sets the flags, together with what reads them.

use super::Selector;
use crate::ir::{BinaryOp, Cell, Condition, Extension, Features, Inst, OverflowOp, Type, UnaryOp, Value};
use crate::regalloc::{Class, VReg};
use crate::x64::assembler::{Cc, Size, simd};
use crate::x64::machine::{Flags, Input, Op, Single, Test, TestKind};

fn integer_cc(condition: Condition) -> Cc {
    use Condition::*;
    match condition {
        Equal => Cc::Equal,
        NotEqual => Cc::NotEqual,
        SignedLess => Cc::Less,
        SignedLessEqual => Cc::LessEqual,
        SignedGreater => Cc::Greater,
        SignedGreaterEqual => Cc::GreaterEqual,
        UnsignedLess => Cc::Below,
        UnsignedLessEqual => Cc::BelowEqual,
        UnsignedGreater => Cc::Above,
        UnsignedGreaterEqual => Cc::AboveEqual,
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

pub fn integer_test(kind: TestKind, size: impl Into<Size>, lhs: Input, rhs: Input, cc: Cc) -> Test {
    Test { kind, size: size.into(), lhs, rhs, flags: Flags::One(cc) }
}

pub fn register_test(cc: Cc, size: Size, vreg: VReg, constant: i32) -> Test {
    integer_test(TestKind::Compare, size, Input::Register(vreg), Input::Immediate(constant), cc)
}

impl Selector<'_> {
    /// The test for an `I32` not being zero. A comparison is repeated here rather than kept in a register.
    pub(super) fn test(&mut self, value: Value) -> Test {
        match self.function[value] {
            Inst::Compare { ty: Type::F80, .. } if !self.is_absorbable(value) => {
                self.constant_test(Cc::NotEqual, Type::I32, value, 0)
            }
            _ => self.own_test(value),
        }
    }

    fn own_test(&mut self, value: Value) -> Test {
        match self.function[value] {
            Inst::Compare { condition, ty, lhs, rhs } if ty.is_float() => self.float_test(condition, ty, lhs, rhs),
            Inst::Compare { condition, ty, lhs, rhs } => self.comparison(condition, ty, lhs, rhs),
            _ => self.constant_test(Cc::NotEqual, Type::I32, value, 0),
        }
    }

    fn comparison(&mut self, condition: Condition, ty: Type, lhs: Value, rhs: Value) -> Test {
        let (condition, lhs, rhs) =
            if self.immediate(lhs).is_some() { (condition.swapped(), rhs, lhs) } else { (condition, lhs, rhs) };
        let cc = integer_cc(condition);
        let (lhs, rhs) = if let Some(constant) = self.immediate(rhs) {
            return self.constant_test(cc, ty, lhs, constant);
        } else if let Some(test) = self.byte_test(condition, lhs, rhs) {
            return test;
        } else if self.foldable_whole(lhs).is_some() {
            (self.input(lhs), self.register_input(rhs))
        } else {
            (self.register_input(lhs), self.input(rhs))
        };
        integer_test(TestKind::Compare, ty, lhs, rhs, cc)
    }

    /// The equality of a byte in memory and another, which then need not be extended.
    fn byte_test(&mut self, condition: Condition, lhs: Value, rhs: Value) -> Option<Test> {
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
        let (lhs, rhs) = (self.memory_input(load), self.register_input(other));
        Some(integer_test(TestKind::Compare, Cell::I8, lhs, rhs, integer_cc(condition)))
    }

    fn constant_test(&mut self, cc: Cc, ty: Type, value: Value, constant: i32) -> Test {
        if let Inst::Binary { op: BinaryOp::And, lhs, rhs, .. } = self.function[value]
            && matches!((cc, constant), (Cc::Equal | Cc::NotEqual, 0))
            && self.is_private(value)
        {
            return self.mask_test(cc, ty, lhs, rhs);
        }
        // A 16-bit immediate stalls the decoder.
        if let Some(load) = self.foldable(value).filter(|load| load.cell != Cell::I16 || i8::try_from(constant).is_ok())
            && let Some(cc) =
                if load.cell == ty.cell() { Some(cc) } else { narrowed(cc, load.cell, load.extension, constant) }
        {
            let lhs = self.memory_input(load);
            return integer_test(TestKind::Compare, load.cell, lhs, Input::Immediate(constant), cc);
        }
        let vreg = self.vreg(value);
        register_test(cc, ty.into(), vreg, constant)
    }

    fn mask_test(&mut self, cc: Cc, ty: Type, value: Value, mask: Value) -> Test {
        let Some(bits) = self.immediate(mask) else {
            let (lhs, rhs) = (self.input(value), self.register_input(mask));
            return integer_test(TestKind::And, ty, lhs, rhs, cc);
        };
        let cell = match bits {
            0..=0xff => Cell::I8,
            0x100.. => Cell::I32,
            _ => ty.cell(),
        };
        let lhs = match self.foldable(value).filter(|load| load.cell.bytes() >= cell.bytes()) {
            Some(load) => self.memory_input(load),
            None => self.register_input(value),
        };
        integer_test(TestKind::And, cell, lhs, Input::Immediate(bits), cc)
    }

    /// Only "above" and its kin fail for a NaN, so "less" exchanges the operands.
    fn float_test(&mut self, condition: Condition, ty: Type, lhs: Value, rhs: Value) -> Test {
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
        if ty == Type::F80 {
            return self.x87_test(lhs, rhs, flags);
        }
        let (lhs, rhs) = (self.register_input(lhs), self.input(rhs));
        Test { kind: TestKind::Float, size: ty.into(), lhs, rhs, flags }
    }

    fn needs_two_flags(&self, value: Value) -> bool {
        matches!(self.function[value], Inst::Compare { condition: Condition::Equal | Condition::NotEqual, ty, .. } if ty.is_float())
    }

    pub(super) fn select_compare(&mut self, value: Value) {
        let result = self.vreg(value);
        let temporary = self.needs_two_flags(value).then(|| self.temporary(Class::Integer));
        let test = self.own_test(value);
        self.emit(Op::Set { result, temporary, test });
    }

    pub(super) fn select_select(&mut self, value: Value, ty: Type, condition: Value, choices: [Value; 2]) {
        let result = self.vreg(value);
        if let Inst::Compare { condition: order @ (Condition::FloatLess | Condition::FloatGreater), lhs, rhs, .. } =
            self.function[condition]
            && ty != Type::F80
            && (choices == [lhs, rhs] || choices == [rhs, lhs])
        {
            // These give their second operand unless the first is less, or greater.
            let is_greatest = (order == Condition::FloatGreater) == (choices[0] == lhs);
            let row = &simd::SCALAR_EXTREMES[usize::from(is_greatest)][usize::from(ty == Type::F64)];
            let (lhs, rhs) = (Some(self.vreg(choices[0])), self.register_input(choices[1]));
            let is_vex = self.machine.features.has(Features::AVX);
            return self.emit(Op::Single(Single { row, result, lhs, rhs, immediate: None, size: ty.into(), is_vex }));
        }
        let test = if self.needs_two_flags(condition) {
            self.constant_test(Cc::NotEqual, Type::I32, condition, 0)
        } else {
            self.test(condition)
        };
        let [if_true, if_false] = choices.map(|choice| self.vreg(choice));
        self.emit(Op::Select { result, test, if_true, if_false, size: ty.into() });
    }

    pub(super) fn select_check(&mut self, offset: Value, size: Value, length: Value) {
        let trap_if = |selector: &mut Self, condition: Condition, lhs: Value, rhs: Value| {
            let test = selector.comparison(condition, Type::I64, lhs, rhs);
            selector.emit(Op::TrapIf { test, handler: None });
        };
        match (self.function.as_constant(offset), self.function.as_constant(size)) {
            (_, Some(0)) => return trap_if(self, Condition::UnsignedGreater, offset, length),
            (_, Some(1)) => return trap_if(self, Condition::UnsignedGreaterEqual, offset, length),
            (Some(offset), Some(size)) if let Some(Ok(end)) = offset.checked_add(size).map(i32::try_from) => {
                let test = self.constant_test(Cc::Below, Type::I64, length, end);
                return self.emit(Op::TrapIf { test, handler: None });
            }
            _ => {}
        }
        // The addition leaves the span's end in its temporary.
        let end = self.temporary(Class::Integer);
        let (lhs, rhs) = (self.register_input(offset), self.direct_input(size));
        let test = integer_test(TestKind::Arithmetic(OverflowOp::UnsignedAdd, end), Type::I64, lhs, rhs, Cc::Below);
        self.emit(Op::TrapIf { test, handler: None });
        let (end, length) = (Input::Register(end), self.any_input(length));
        let test = integer_test(TestKind::Compare, Type::I64, end, length, Cc::Above);
        self.emit(Op::TrapIf { test, handler: None });
    }
}
