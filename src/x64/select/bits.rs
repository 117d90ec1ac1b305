//! Selects the scalar instructions that POPCNT, LZCNT and BMI add.

use super::Selector;
use crate::ir::{BinaryOp, Features, Inst, Type, UnaryOp, Value};
use crate::regalloc::VReg;
use crate::x64::assembler::simd::{self, Row};
use crate::x64::assembler::{Operands, Shift};
use crate::x64::machine::{Input, Op, Single};

impl Selector<'_> {
    fn emit_scalar(&mut self, row: &'static Row, result: VReg, lhs: Option<VReg>, rhs: Input, ty: Type) {
        let is_vex = row.opcode.operands != Operands::Plain;
        self.emit(Op::Single(Single { row, result, lhs, rhs, immediate: None, size: ty.into(), is_vex }));
    }

    /// Each of these says whether it found an instruction.
    pub(super) fn select_count(&mut self, result: VReg, op: UnaryOp, ty: Type, arg: Value) -> bool {
        let row = match op {
            UnaryOp::CountOnes if self.machine.features.has(Features::POPCNT) => &simd::POPCNT,
            UnaryOp::LeadingZeros if self.machine.features.has(Features::LZCNT) => &simd::LZCNT,
            UnaryOp::TrailingZeros if self.machine.features.has(Features::BMI) => &simd::TZCNT,
            _ => return false,
        };
        let arg = self.input(arg);
        self.emit_scalar(row, result, None, arg, ty);
        true
    }

    /// A shift whose count need not be in `cl`.
    pub(super) fn select_free_shift(&mut self, result: VReg, op: Shift, ty: Type, arg: Value, count: Value) -> bool {
        let row = match op {
            _ if !self.machine.features.has(Features::BMI2) => return false,
            Shift::Left => &simd::SHLX,
            Shift::Right => &simd::SHRX,
            Shift::RightSigned => &simd::SARX,
            Shift::RotateLeft | Shift::RotateRight => return false,
        };
        let (count, arg) = (self.vreg(count), self.input(arg));
        self.emit_scalar(row, result, Some(count), arg, ty);
        true
    }

    /// `~a & b`, and the three operations on the lowest set bit.
    pub(super) fn select_bit_idiom(&mut self, result: VReg, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) -> bool {
        use BinaryOp::*;
        for (inner, other) in [(lhs, rhs), (rhs, lhs)] {
            let (row, complemented) = match (op, self.function[inner]) {
                _ if self.function[inner].is_leaf() || !self.is_private(inner) => continue,
                (And, Inst::Unary { op: UnaryOp::Negate, arg, .. }) if arg == other => (&simd::BLSI, None),
                (_, Inst::Binary { op: step, lhs, rhs, .. }) => match (op, step, self.immediate(rhs)) {
                    (And, Xor, Some(-1)) if self.immediate(other).is_none() => (&simd::ANDN, Some(lhs)),
                    (And, Add, Some(-1)) | (And, Sub, Some(1)) if lhs == other => (&simd::BLSR, None),
                    (Xor, Add, Some(-1)) | (Xor, Sub, Some(1)) if lhs == other => (&simd::BLSMSK, None),
                    _ => continue,
                },
                _ => continue,
            };
            let (complemented, other) = (complemented.map(|value| self.vreg(value)), self.input(other));
            self.emit_scalar(row, result, complemented, other, ty);
            return true;
        }
        false
    }
}
