//! Selects arithmetic and conversions.

use super::Selector;
use crate::ir::{BinaryOp, Cell, Extension, Features, Inst, Type, UnaryOp, Value};
use crate::regalloc::{Class, VReg};
use crate::x64::assembler::{Alu, Shift, Size};
use crate::x64::machine::{Address, Base, Constant, Count, Input, Op};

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
            (Div | Rem | UnsignedDiv | UnsignedRem, _) => {
                let (divisor, dividend) = (self.vreg(rhs), self.vreg(lhs));
                let extension = if matches!(op, Div | Rem) { Sign } else { Zero };
                let (quotient, remainder) =
                    if matches!(op, Div | UnsignedDiv) { (Some(result), None) } else { (None, Some(result)) };
                self.emit(Op::Divide { quotient, remainder, dividend, divisor, size, extension });
            }
            (MulHigh, _) => self.multiply_wide(result, size, Sign, lhs, rhs),
            (UnsignedMulHigh, _) => self.multiply_wide(result, size, Zero, lhs, rhs),
            (And, Some(0xff)) => self.select_extension(result, size, Cell::I8, Zero, lhs),
            (And, Some(0xffff)) => self.select_extension(result, size, Cell::I16, Zero, lhs),
            (And, Some(0xffff_ffff)) => self.select_extension(result, size, Cell::I32, Zero, lhs),
            (Xor, Some(bits)) if bits == ty.mask() => {
                let arg = self.vreg(lhs);
                self.emit(Op::Not { result, arg, size });
            }
            (Mul, Some(factor @ (3 | 5 | 9))) => {
                let lhs = self.vreg(lhs);
                let address = Address::behind(lhs).indexed(lhs, factor.ilog2() as u8);
                self.emit(Op::LoadAddress { result, address, size });
            }
            (Mul, _) if let Some(factor) = self.immediate(rhs) => {
                let lhs = self.input(lhs);
                self.emit(Op::Scale { result, lhs, factor, size });
            }
            (And | Xor, None)
                if self.machine.features.has(Features::BMI) && self.select_bit_idiom(result, op, ty, lhs, rhs) => {}
            (Add, _) if self.select_lea(result, size, lhs, rhs) => {}
            (Add | Sub | And | Or | Xor | Mul, _) => {
                let (lhs, rhs) = (self.vreg(lhs), self.any_input(rhs));
                self.emit(match alu_op(op) {
                    Some(op) => Op::Alu { op, result, lhs, rhs, size },
                    None => Op::Multiply { result, lhs, rhs, size },
                });
            }
        }
    }

    /// Puts on the right what can be an immediate or memory.
    pub(super) fn commute(&self, op: BinaryOp, lhs: Value, rhs: Value) -> (Value, Value) {
        let rank = |value: Value| match self.function[value] {
            Inst::Const { .. } => 2,
            _ => u8::from(self.foldable_whole(value).is_some()),
        };
        if op.is_commutative() && rank(lhs) > rank(rhs) { (rhs, lhs) } else { (lhs, rhs) }
    }

    /// Selects an addition as `lea` if that absorbs another operation, and says whether it did.
    fn select_lea(&mut self, result: VReg, size: Size, lhs: Value, rhs: Value) -> bool {
        let is_scaled = |value: Value| self.work.survey.is_in(value, self.block) && self.scaled(value).is_some();
        let is_slot = |value: Value| matches!(self.function[value], Inst::SlotAddress { .. });
        let address = match (self.immediate(rhs), self.function[lhs]) {
            (Some(offset), _) if let Some((index, scale)) = self.scaled(lhs).filter(|_| is_scaled(lhs)) => {
                Address::at(Base::None, offset).indexed(self.vreg(index), scale)
            }
            (Some(offset), Inst::SlotAddress { .. }) => self.address(lhs, offset),
            (None, _) if [lhs, rhs].into_iter().any(|value| is_scaled(value) || is_slot(value)) => {
                self.sum(lhs, rhs, 0)
            }
            _ => return false,
        };
        self.emit(Op::LoadAddress { result, address, size });
        true
    }

    fn select_shift(&mut self, result: VReg, op: Shift, ty: Type, lhs: Value, mut rhs: Value) {
        let mask = u64::from(ty.bits() - 1);
        let constant = self.function.as_constant(rhs);
        // The processor masks the count itself.
        if let Inst::Binary { op: BinaryOp::And, lhs: count, rhs: bits, .. } = self.function[rhs]
            && self.function.as_constant(bits).is_some_and(|bits| bits & mask == mask)
        {
            rhs = count;
        }
        if constant.is_none() && self.select_free_shift(result, op, ty, lhs, rhs) {
            return;
        }
        let lhs = self.vreg(lhs);
        let count =
            constant.map_or_else(|| Count::Register(self.vreg(rhs)), |count| Count::Immediate((count & mask) as u8));
        self.emit(Op::Shift { op, result, lhs, count, size: ty.into() });
    }

    fn multiply_wide(&mut self, high: VReg, size: Size, extension: Extension, lhs: Value, rhs: Value) {
        let (rhs, lhs) = (self.vreg(rhs), self.vreg(lhs));
        self.emit(Op::WideMultiply { high, lhs, rhs, size, extension });
    }

    pub(super) fn select_float(&mut self, value: Value, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) {
        let (lhs, rhs) = self.commute(op, lhs, rhs);
        let (result, lhs, rhs) = (self.vreg(value), self.vreg(lhs), self.input(rhs));
        self.emit(Op::Float { op, result, lhs, rhs, ty });
    }

    pub(super) fn select_unary(&mut self, value: Value, op: UnaryOp, ty: Type, arg: Value) {
        use UnaryOp::*;
        let (result, sign) = (self.vreg(value), 1 << (ty.bits() - 1));
        if let Some((cell, extension)) = op.extension() {
            return self.select_extension(result, ty.into(), cell, extension, arg);
        }
        let count = match op {
            Bitcast => return self.select_extension(result, ty.into(), ty.cell(), Extension::Zero, arg),
            Negate if ty.is_float() => return self.mask_float(result, BinaryOp::Xor, ty, arg, sign),
            Abs => return self.mask_float(result, BinaryOp::And, ty, arg, sign - 1),
            CountOnes | LeadingZeros | TrailingZeros if self.select_count(result, op, ty, arg) => return,
            CountOnes => return self.count_ones(result, ty, arg),
            Unsigned32ToFloat => {
                let arg = self.zero_extended(arg);
                return self.emit(Op::Unary { op: Signed64ToFloat, result, arg, temporaries: [None; 2], ty });
            }
            LeadingZeros | TrailingZeros => 1,
            F32ToUnsigned | F64ToUnsigned if ty == Type::I64 => 2,
            Unsigned64ToFloat => 2,
            _ => 0,
        };
        let arg = self.vreg(arg);
        let temporaries = [0, 1].map(|index| (index < count).then(|| self.temporary(Class::Integer)));
        self.emit(Op::Unary { op, result, arg, temporaries, ty });
    }

    /// Widens the low `cell` of `arg`. If `arg` is a load of that cell, or of less that it extends alike, it is absorbed.
    fn select_extension(&mut self, result: VReg, size: Size, cell: Cell, extension: Extension, arg: Value) {
        let (from, cell, extension) = match self.foldable(arg) {
            Some(load) if load.cell.bytes() == cell.bytes() => (self.memory_input(load), cell, extension),
            Some(load)
                if load.cell.bytes() < cell.bytes()
                    && cell.ty().is_integer()
                    && (load.extension == Extension::Zero || extension == Extension::Sign) =>
            {
                (self.memory_input(load), load.cell, load.extension)
            }
            _ => (self.register_input(arg), cell, extension),
        };
        self.emit(Op::Load { result, from, size, cell, extension });
    }

    pub(super) fn extended(&mut self, size: Size, cell: Cell, extension: Extension, arg: VReg) -> VReg {
        self.compute(|result| Op::Load { result, from: Input::Register(arg), size, cell, extension })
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
        let (arg, mask) = (self.vreg(arg), self.constant(Type::F64, Constant::Float(mask)));
        self.emit(Op::MaskFloat { op, result, arg, mask, ty });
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
        let total = self.compute(|result| Op::Multiply { result, lhs: sum, rhs: Input::Register(ones), size });
        self.emit(Op::Shift {
            op: Shift::Right,
            result,
            lhs: total,
            count: Count::Immediate(ty.bits() as u8 - 8),
            size,
        });
    }

    /// Emits an operation with an integer result in a new register.
    pub(super) fn compute(&mut self, op: impl FnOnce(VReg) -> Op) -> VReg {
        let result = self.temporary(Class::Integer);
        self.emit(op(result));
        result
    }

    pub(super) fn combine(&mut self, op: Alu, size: Size, lhs: VReg, rhs: VReg) -> VReg {
        self.compute(|result| Op::Alu { op, result, lhs, rhs: Input::Register(rhs), size })
    }

    pub(super) fn shifted(&mut self, op: Shift, size: Size, lhs: VReg, count: u8) -> VReg {
        self.compute(|result| Op::Shift { op, result, lhs, count: Count::Immediate(count), size })
    }
}
