//! Selects arithmetic and conversions.

use super::{Operands, Selector, operand};
use crate::ir::{BinaryOp, Cell, Extension, Inst, Type, UnaryOp, Value};
use crate::regalloc::{Class, Reg, RegSet, Role, VReg};
use crate::x64::assembler::{Alu, Shift, Size};
use crate::x64::machine::{Address, Base, Constant, Input, Op};
use crate::x64::registers::{RAX, RCX, RDX};

pub fn alu_op(op: BinaryOp) -> Option<Alu> {
    Some(match op {
        BinaryOp::Add => Alu::Add,
        BinaryOp::Sub => Alu::Sub,
        BinaryOp::And => Alu::And,
        BinaryOp::Or => Alu::Or,
        BinaryOp::Xor => Alu::Xor,
        _ => return None,
    })
}

/// The result of a commutative operation may start as either operand. Otherwise it must spare the right one.
fn two_address_roles(op: BinaryOp) -> [Role; 2] {
    if op.is_commutative() { [Role::Commuted; 2] } else { [Role::Source, Role::LateAny] }
}

impl Selector<'_> {
    pub(super) fn select_integer(&mut self, value: Value, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) {
        use BinaryOp::*;
        use Extension::{Sign, Zero};
        let (result, size) = (self.vreg(value), Size::from(ty));
        let (lhs, rhs) = self.commute(op, lhs, rhs);
        match (op, self.function.as_constant(rhs)) {
            (ShiftLeft, _) => self.select_shift(result, Shift::Left, ty, lhs, rhs),
            (ShiftRight, _) => self.select_shift(result, Shift::Right, ty, lhs, rhs),
            (ShiftRightSigned, _) => self.select_shift(result, Shift::RightSigned, ty, lhs, rhs),
            (RotateLeft, _) => self.select_shift(result, Shift::RotateLeft, ty, lhs, rhs),
            (RotateRight, _) => self.select_shift(result, Shift::RotateRight, ty, lhs, rhs),
            (Div, _) => self.select_wide(Op::Divide { size, extension: Sign }, result, RAX, lhs, rhs),
            (Rem, _) => self.select_wide(Op::Divide { size, extension: Sign }, result, RDX, lhs, rhs),
            (UnsignedDiv, _) => self.select_wide(Op::Divide { size, extension: Zero }, result, RAX, lhs, rhs),
            (UnsignedRem, _) => self.select_wide(Op::Divide { size, extension: Zero }, result, RDX, lhs, rhs),
            (MulHigh, _) => self.select_wide(Op::WideMultiply { size, extension: Sign }, result, RDX, lhs, rhs),
            (UnsignedMulHigh, _) => self.select_wide(Op::WideMultiply { size, extension: Zero }, result, RDX, lhs, rhs),
            (And, Some(0xff)) => self.select_extension(result, size, Cell::I8, Zero, lhs),
            (And, Some(0xffff)) => self.select_extension(result, size, Cell::I16, Zero, lhs),
            (And, Some(0xffff_ffff)) => self.select_extension(result, size, Cell::I32, Zero, lhs),
            (Xor, Some(bits)) if bits == ty.mask() => self.in_place(Op::Not { size }, result, lhs),
            (Mul, Some(factor @ (3 | 5 | 9))) => {
                let address = Address { base: Base::Operand, scale: Some(factor.ilog2() as u8), offset: 0 };
                let lhs = operand(self.vreg(lhs), Role::Use);
                self.emit(Op::LoadAddress { size, address }, &[operand(result, Role::Def), lhs, lhs]);
            }
            (Mul, _) if let Some(factor) = self.immediate(rhs) => {
                let mut operands = Operands::from_slice(&[operand(result, Role::Def)]);
                let lhs = self.input(lhs, Role::Any, &mut operands);
                self.emit(Op::Scale { size, lhs, factor }, &operands);
            }
            (Add, _) if self.select_lea(result, size, lhs, rhs) => {}
            (Add | Sub | And | Or | Xor | Mul, _) => {
                let [lhs_role, rhs_role] = two_address_roles(op);
                let mut operands =
                    Operands::from_slice(&[operand(result, Role::Def), operand(self.vreg(lhs), lhs_role)]);
                let rhs = self.any_input(rhs, rhs_role, &mut operands);
                self.emit(alu_op(op).map_or(Op::Multiply { size, rhs }, |op| Op::Alu { op, size, rhs }), &operands);
            }
        }
    }

    /// Puts on the right what can be an immediate or memory.
    fn commute(&self, op: BinaryOp, lhs: Value, rhs: Value) -> (Value, Value) {
        let rank = |value: Value| match self.function[value] {
            Inst::Const { .. } => 2,
            _ => u8::from(self.foldable_whole(value).is_some()),
        };
        if op.is_commutative() && rank(lhs) > rank(rhs) { (rhs, lhs) } else { (lhs, rhs) }
    }

    /// Selects an addition as `lea` if that absorbs another operation, and says whether it did.
    fn select_lea(&mut self, result: VReg, size: Size, lhs: Value, rhs: Value) -> bool {
        let is_scaled = |value: Value| self.is_private(value) && self.scaled(value).is_some();
        let is_slot = |value: Value| matches!(self.function[value], Inst::SlotAddress { .. });
        let place = match (self.immediate(rhs), self.function[lhs]) {
            (Some(offset), _) if let Some((index, scale)) = self.scaled(lhs).filter(|_| is_scaled(lhs)) => {
                self.index_alone(index, scale, offset)
            }
            (Some(offset), Inst::SlotAddress { .. }) => self.address(lhs, offset),
            (None, _) if [lhs, rhs].into_iter().any(|value| is_scaled(value) || is_slot(value)) => {
                self.sum(lhs, rhs, 0)
            }
            _ => return false,
        };
        self.load_address(result, size, &place);
        true
    }

    fn select_shift(&mut self, result: VReg, op: Shift, ty: Type, lhs: Value, mut rhs: Value) {
        let mask = u64::from(ty.bits() - 1);
        if let Some(count) = self.function.as_constant(rhs) {
            return self.in_place(Op::Shift { op, size: ty.into(), count: Some((count & mask) as u8) }, result, lhs);
        }
        // The processor masks the count itself.
        if let Inst::Binary { op: BinaryOp::And, lhs: count, rhs: bits, .. } = self.function[rhs]
            && self.function.as_constant(bits).is_some_and(|bits| bits & mask == mask)
        {
            rhs = count;
        }
        let operands = [(result, Role::Def), (self.vreg(lhs), Role::Source), (self.vreg(rhs), Role::FixedUse(RCX))];
        let op = Op::Shift { op, size: ty.into(), count: None };
        self.emit_fixed(op, &operands.map(|(vreg, role)| operand(vreg, role)), RegSet::EMPTY);
    }

    /// An operation on `rax` and another operand, with results in `rax` and `rdx`.
    pub(super) fn select_wide(&mut self, op: Op, result: VReg, result_register: Reg, lhs: Value, rhs: Value) {
        let operands = [
            (self.vreg(rhs), Role::Any),
            (self.vreg(lhs), Role::FixedUse(RAX)),
            (result, Role::FixedDef(result_register)),
        ];
        self.emit_fixed(op, &operands.map(|(vreg, role)| operand(vreg, role)), RegSet::of(&[RAX, RDX]));
    }

    fn in_place(&mut self, op: Op, result: VReg, arg: Value) {
        let arg = self.vreg(arg);
        self.emit(op, &[operand(result, Role::Def), operand(arg, Role::Source)]);
    }

    pub(super) fn select_float(&mut self, value: Value, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) {
        let (lhs, rhs) = self.commute(op, lhs, rhs);
        let [lhs_role, rhs_role] = two_address_roles(op);
        let mut operands =
            Operands::from_slice(&[operand(self.vreg(value), Role::Def), operand(self.vreg(lhs), lhs_role)]);
        let rhs = self.input(rhs, rhs_role, &mut operands);
        self.emit(Op::Float { op, ty, rhs }, &operands);
    }

    pub(super) fn select_unary(&mut self, value: Value, op: UnaryOp, ty: Type, arg: Value) {
        use UnaryOp::*;
        let (result, sign) = (self.vreg(value), 1 << (ty.bits() - 1));
        if let Some((cell, extension)) = op.extension() {
            return self.select_extension(result, ty.into(), cell, extension, arg);
        }
        let (result_role, arg_role, temporaries) = match op {
            Bitcast => return self.select_extension(result, ty.into(), ty.cell(), Extension::Zero, arg),
            Negate if ty.is_float() => return self.mask_float(result, BinaryOp::Xor, ty, arg, sign),
            Abs => return self.mask_float(result, BinaryOp::And, ty, arg, sign - 1),
            CountOnes => return self.count_ones(result, ty, arg),
            Unsigned32ToFloat => {
                let wide = self.zero_extended(arg);
                return self.emit(
                    Op::Unary { op: Signed64ToFloat, ty },
                    &[operand(result, Role::Def), operand(wide, Role::Any)],
                );
            }
            Negate | ByteSwap => (Role::Def, Role::Source, 0),
            LeadingZeros | TrailingZeros => (Role::Def, Role::Any, 1),
            F32ToUnsigned | F64ToUnsigned if ty == Type::I64 => (Role::Def, Role::Use, 2),
            Unsigned64ToFloat => (Role::Def, Role::Use, 2),
            _ => (Role::Def, Role::Any, 0),
        };
        let mut operands = Operands::from_slice(&[operand(result, result_role), operand(self.vreg(arg), arg_role)]);
        for _ in 0..temporaries {
            operands.push(operand(self.temporary(Class::Integer), Role::EarlyDef));
        }
        self.emit(Op::Unary { op, ty }, &operands);
    }

    /// Widens the low `cell` of `arg`. If `arg` is a load of that cell, or of less that it extends alike, it is absorbed.
    fn select_extension(&mut self, result: VReg, size: Size, cell: Cell, extension: Extension, arg: Value) {
        let mut operands = Operands::from_slice(&[operand(result, Role::Def)]);
        let op = match self.foldable(arg) {
            Some(load) if load.cell.bytes() == cell.bytes() => {
                Op::Load { size, cell, extension, from: self.memory_input(load, Role::Use, &mut operands) }
            }
            Some(load)
                if load.cell.bytes() < cell.bytes()
                    && !cell.ty().is_float()
                    && (load.extension == Extension::Zero || extension == Extension::Sign) =>
            {
                Op::Load {
                    size,
                    cell: load.cell,
                    extension: load.extension,
                    from: self.memory_input(load, Role::Use, &mut operands),
                }
            }
            _ => Op::Load { size, cell, extension, from: self.register_input(arg, Role::Any, &mut operands) },
        };
        self.emit(op, &operands);
    }

    pub(super) fn extended(&mut self, size: Size, cell: Cell, extension: Extension, arg: VReg) -> VReg {
        self.compute(Op::Load { size, cell, extension, from: Input::Operand }, &[(arg, Role::Any)])
    }

    /// An `I32` in a register whose upper half is zero.
    pub(super) fn zero_extended(&mut self, value: Value) -> VReg {
        let vreg = self.vreg(value);
        if self.work.survey.is_zero_extended(self.function, value) {
            return vreg;
        }
        self.extended(Size::Qword, Cell::I32, Extension::Zero, vreg)
    }

    fn mask_float(&mut self, result: VReg, op: BinaryOp, ty: Type, arg: Value, mask: u64) {
        let (arg, mask) = (self.vreg(arg), self.constant(Class::Float, Constant::Float(mask)));
        let operands = [operand(result, Role::Def), operand(arg, Role::Source), operand(mask, Role::LateUse)];
        self.emit(Op::Float { op, ty, rhs: Input::Operand }, &operands);
    }

    /// The baseline has no `popcnt`, so bits are summed in fields of 2, 4 and 8, and those by a multiplication.
    fn count_ones(&mut self, result: VReg, ty: Type, arg: Value) {
        let (size, mut sum) = (Size::from(ty), self.vreg(arg));
        for width in [1, 2, 4] {
            let mask = self.integer(ty.mask() / ((1 << width) + 1));
            let high = self.shifted(Shift::Right, size, sum, width);
            let (low, high) = (self.combine(Alu::And, size, sum, mask), self.combine(Alu::And, size, high, mask));
            sum = self.combine(Alu::Add, size, low, high);
        }
        let ones = self.integer(ty.mask() / 0xff);
        let total =
            self.compute(Op::Multiply { size, rhs: Input::Operand }, &[(sum, Role::Commuted), (ones, Role::Commuted)]);
        let op = Op::Shift { op: Shift::Right, size, count: Some(ty.bits() as u8 - 8) };
        self.emit(op, &[operand(result, Role::Def), operand(total, Role::Source)]);
    }

    /// Emits an operation with an integer result in a new register.
    pub(super) fn compute(&mut self, op: Op, inputs: &[(VReg, Role)]) -> VReg {
        let result = self.temporary(Class::Integer);
        let mut operands = Operands::from_slice(&[operand(result, Role::Def)]);
        operands.extend(inputs.iter().map(|&(vreg, role)| operand(vreg, role)));
        self.emit(op, &operands);
        result
    }

    /// `op` must be commutative.
    pub(super) fn combine(&mut self, op: Alu, size: Size, lhs: VReg, rhs: VReg) -> VReg {
        self.compute(Op::Alu { op, size, rhs: Input::Operand }, &[(lhs, Role::Commuted), (rhs, Role::Commuted)])
    }

    pub(super) fn shifted(&mut self, op: Shift, size: Size, arg: VReg, count: u8) -> VReg {
        self.compute(Op::Shift { op, size, count: Some(count) }, &[(arg, Role::Source)])
    }
}
