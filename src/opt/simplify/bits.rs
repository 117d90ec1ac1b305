//! Which bits of an integer may be set. That one mask removes most extensions, masks and range checks.

use super::Simplifier;
use crate::ir::{BinaryOp, Cell, Extension, Inst, Type, UnaryOp, Value, VectorOp, evaluate};

/// All the bits up to the highest one of `most`.
#[inline]
pub fn up_to(most: u64) -> u64 {
    u64::MAX.unbounded_shr(most.leading_zeros())
}

#[inline]
pub fn cell_mask(cell: Cell) -> u64 {
    cell.extend(u64::MAX, Extension::Zero)
}

impl Simplifier<'_> {
    /// The bits that may be set, which is also the greatest unsigned number that the value can be.
    #[inline]
    pub(super) fn bits(&self, value: Value) -> u64 {
        match self.function[value] {
            Inst::Const { bits, .. } => bits,
            inst => {
                self.known.get(value.index()).map_or(u64::MAX, |known| known.bits) & inst.ty().map_or(0, Type::mask)
            }
        }
    }

    pub(super) fn is_non_negative(&self, value: Value) -> bool {
        self.bits(value) <= self.function.type_of(value).mask() >> 1
    }

    #[inline]
    pub(super) fn bits_of(&self, inst: &Inst) -> u64 {
        match *inst {
            Inst::Load { cell, extension: Extension::Zero, .. } => cell_mask(cell),
            Inst::Compare { .. } => 1,
            Inst::Vector { op: VectorOp::Signs, lanes, .. } => (1 << lanes.count()) - 1,
            Inst::Vector { op: VectorOp::Extract, lanes, .. } => lanes.lane.mask(),
            Inst::Result { of, .. } if matches!(self.function[of], Inst::Overflow { .. }) => 1,
            Inst::Select { if_true, if_false, .. } => self.bits(if_true) | self.bits(if_false),
            Inst::Unary { op: UnaryOp::LeadingZeros | UnaryOp::TrailingZeros | UnaryOp::CountOnes, .. } => 127,
            Inst::Unary { op, ty, arg }
                if op == UnaryOp::Truncate || op == UnaryOp::ByteSwap || op.extension().is_some() =>
            {
                evaluate::unary(op, ty, self.bits(arg))
            }
            Inst::Binary { op, ty, lhs, rhs, .. } if ty.is_integer() => self.bits_of_binary(op, ty, lhs, rhs),
            _ => u64::MAX,
        }
    }

    #[inline]
    fn bits_of_binary(&self, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) -> u64 {
        use BinaryOp::*;
        let (a, b) = (self.bits(lhs), self.bits(rhs));
        let above = |zeros: u32| u64::MAX.unbounded_shl(zeros);
        match op {
            And => a & b,
            Or | Xor => a | b,
            Add => up_to(a.saturating_add(b)) & above((a | b).trailing_zeros()),
            Mul => up_to(a.saturating_mul(b)) & above(a.trailing_zeros() + b.trailing_zeros()),
            _ if op.is_shift() && self.function.as_constant(rhs).is_some() => {
                evaluate::binary(op, ty, a, b).unwrap_or(u64::MAX)
            }
            ShiftRight | UnsignedDiv => up_to(a),
            UnsignedRem => up_to(a.min(b)),
            _ => u64::MAX,
        }
    }

    /// The bits of an argument on an edge that the walk has not reached, from the look of its instruction alone.
    pub(super) fn bits_ahead(&self, arg: Value) -> u64 {
        match self.function[arg] {
            Inst::Const { bits, .. } => bits,
            Inst::Compare { .. } => 1,
            Inst::Load { cell, extension: Extension::Zero, .. } => cell_mask(cell),
            Inst::Unary { op, .. } if let Some((cell, Extension::Zero)) = op.extension() => cell_mask(cell),
            Inst::Binary { op: BinaryOp::And, rhs, .. } => self.function.as_constant(rhs).unwrap_or(u64::MAX),
            _ => u64::MAX,
        }
    }

    /// The narrowest cell that a value is known to be the sign extension of.
    pub(super) fn signed_cell(&self, value: Value) -> Option<Cell> {
        match self.function[value] {
            Inst::Load { cell, extension: Extension::Sign, .. } => Some(cell),
            Inst::Unary { op, .. } if let Some((cell, Extension::Sign)) = op.extension() => Some(cell),
            _ => None,
        }
    }
}
