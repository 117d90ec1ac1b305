//! Arithmetic that also gives its overflow.

use super::Simplifier;
use crate::ir::{BinaryOp, Extension, Inst, OverflowOp, Type, Value, evaluate};

impl Simplifier<'_> {
    /// The simplest form of an [`Inst::Overflow`]. If that is plain arithmetic, its flag is noted as decided.
    pub(super) fn decide_overflow(&mut self, value: Value, op: OverflowOp, ty: Type, lhs: Value, rhs: Value) -> Inst {
        let is_reversed = op.wrapping().is_commutative() && self.function.as_constant(lhs).is_some();
        let (lhs, rhs) = if is_reversed { (rhs, lhs) } else { (lhs, rhs) };
        let Some(overflows) = self.known_overflow(op, ty, lhs, rhs) else { return Inst::Overflow { op, ty, lhs, rhs } };
        let flag = self.constant(Type::I32, overflows.into());
        self.decided_flags.insert(value, flag);
        Inst::binary(op.wrapping(), ty, lhs, rhs)
    }

    fn known_overflow(&self, op: OverflowOp, ty: Type, lhs: Value, rhs: Value) -> Option<bool> {
        let are_plain = op.extension() == Extension::Zero || self.is_non_negative(lhs) && self.is_non_negative(rhs);
        let never = match (op.wrapping(), self.function.as_constant(lhs), self.function.as_constant(rhs)) {
            (_, Some(a), Some(b)) => return Some(evaluate::overflows(op, ty, a, b)),
            (_, _, Some(0)) | (BinaryOp::Mul, _, Some(1)) => true,
            (BinaryOp::Sub, ..) => are_plain && op.extension() == Extension::Sign,
            _ => are_plain && !evaluate::overflows(op, ty, self.bits(lhs), self.bits(rhs)),
        };
        never.then_some(false)
    }
}
