//! Identities of comparisons.

use super::{Rewrite, Simplifier};
use crate::ir::Condition::{self, *};
use crate::ir::{BinaryOp, Binding, Inst, Type, UnaryOp, Value, evaluate};

/// The same order on numbers that have no sign.
fn unsigned(condition: Condition) -> Condition {
    match condition {
        SignedLess => UnsignedLess,
        SignedLessEqual => UnsignedLessEqual,
        SignedGreater => UnsignedGreater,
        SignedGreaterEqual => UnsignedGreaterEqual,
        _ => condition,
    }
}

impl Simplifier<'_> {
    pub(super) fn rewrite_comparison(&mut self, condition: Condition, ty: Type, lhs: Value, rhs: Value) -> Rewrite {
        match (self.function.as_constant(lhs), self.function.as_constant(rhs)) {
            (Some(a), Some(b)) => self.fold_to_truth(evaluate::compare(condition, ty, a, b)),
            (Some(_), None) => Rewrite::Into(Inst::Compare { condition: condition.swapped(), ty, lhs: rhs, rhs: lhs }),
            _ if ty.is_float() => Rewrite::Keep,
            _ if lhs == rhs => self.fold_to_truth(evaluate::compare(condition, ty, 0, 0)),
            _ if let Some(holds) = self.truth_of(condition, lhs, rhs) => self.fold_to_truth(holds),
            (None, Some(constant)) => self.rewrite_constant_comparison(condition, ty, lhs, constant),
            _ => match (self.function[lhs], self.function[rhs]) {
                (Inst::Unary { op, arg: lhs, .. }, Inst::Unary { op: other, arg: rhs, .. }) if op == other => {
                    match op {
                        UnaryOp::SignExtend32 => Rewrite::Into(Inst::Compare { condition, ty: Type::I32, lhs, rhs }),
                        UnaryOp::ZeroExtend32 => {
                            Rewrite::Into(Inst::Compare { condition: unsigned(condition), ty: Type::I32, lhs, rhs })
                        }
                        UnaryOp::ByteSwap if matches!(condition, Equal | NotEqual) => {
                            Rewrite::Into(Inst::Compare { condition, ty, lhs, rhs })
                        }
                        _ => Rewrite::Keep,
                    }
                }
                _ => Rewrite::Keep,
            },
        }
    }

    fn fold_to_truth(&mut self, holds: bool) -> Rewrite {
        self.fold_to(Type::I32, holds.into())
    }

    fn rewrite_constant_comparison(&mut self, condition: Condition, ty: Type, lhs: Value, constant: u64) -> Rewrite {
        let (bits, is_equality) = (self.bits(lhs), matches!(condition, Equal | NotEqual));
        let holds = |value: u64| evaluate::compare(condition, ty, value, constant);
        let (least, most) = match unsigned(condition) != condition && !self.is_non_negative(lhs) {
            true => (ty.mask() ^ ty.mask() >> 1, ty.mask() >> 1),
            false => (0, bits),
        };
        if if is_equality { constant & !bits != 0 } else { holds(least) == holds(most) } {
            return self.fold_to_truth(holds(least));
        }
        let inst = match (condition, constant, self.function[lhs]) {
            (UnsignedLess, 1, _) | (UnsignedLessEqual, 0, _) => self.compare_with(Equal, lhs, 0),
            (UnsignedGreaterEqual, 1, _) | (UnsignedGreater, 0, _) => self.compare_with(NotEqual, lhs, 0),
            (Equal, ..) if bits == constant && constant.is_power_of_two() => self.compare_with(NotEqual, lhs, 0),
            (NotEqual, ..) if bits == constant && constant.is_power_of_two() => self.compare_with(Equal, lhs, 0),
            (NotEqual, 0, _) if ty == Type::I32 && bits == 1 => return Rewrite::To(lhs),
            (Equal, 0, _) if let Some(negated) = self.negated(lhs) => negated,
            (Equal | NotEqual, 0, Inst::Binary { op: BinaryOp::Xor, lhs, rhs, .. }) => {
                Inst::Compare { condition, ty, lhs, rhs }
            }
            (Equal | NotEqual, 0, Inst::Binary { op: BinaryOp::And, lhs, rhs, .. })
                if let Some(mask) = self.function.as_constant(rhs)
                    && let Some((BinaryOp::ShiftRight, whole, count @ 0..31)) = self.as_with_constant(lhs)
                    && mask < 1 << (31 - count) =>
            {
                let masked = self.make_with_constant(BinaryOp::And, whole, mask << count);
                self.compare_with(condition, masked, 0)
            }
            (Equal | NotEqual, _, Inst::Unary { op: op @ UnaryOp::ByteSwap, arg, .. }) => {
                self.compare_with(condition, arg, evaluate::unary(op, ty, constant))
            }
            (Equal | NotEqual, 0, leaf) if self.is_never_null(leaf) => {
                return self.fold_to_truth(condition == NotEqual);
            }
            (_, _, Inst::Unary { op: UnaryOp::SignExtend32, arg, .. }) if i32::try_from(constant as i64).is_ok() => {
                self.compare_with(condition, arg, constant)
            }
            (_, _, Inst::Unary { op: UnaryOp::ZeroExtend32, arg, .. }) if constant <= u32::MAX.into() => {
                self.compare_with(unsigned(condition), arg, constant)
            }
            (_, _, Inst::Select { condition: test, if_true, if_false, .. })
                if let (Some(yes), Some(no)) =
                    (self.function.as_constant(if_true), self.function.as_constant(if_false)) =>
            {
                let [if_true, if_false] = [yes, no].map(|value| self.constant(Type::I32, holds(value).into()));
                Inst::Select { ty: Type::I32, condition: test, if_true, if_false }
            }
            (_, _, Inst::Unary { .. } | Inst::Binary { .. } | Inst::Select { .. })
                if let Some(direct) = self.as_one_comparison(condition, lhs, constant) =>
            {
                direct
            }
            _ => return Rewrite::Keep,
        };
        Rewrite::Into(inst)
    }

    fn is_never_null(&self, leaf: Inst) -> bool {
        match leaf {
            Inst::SlotAddress { offset, .. } => offset >= 0,
            Inst::Address { symbol, offset: 0 } => self.module.symbols[symbol].binding == Binding::Local,
            _ => false,
        }
    }

    /// The opposite of a value that is a comparison.
    pub(super) fn negated(&self, value: Value) -> Option<Inst> {
        let Inst::Compare { condition, ty, lhs, rhs } = self.function[value] else { return None };
        Some(Inst::Compare { condition: condition.negated()?, ty, lhs, rhs })
    }
}
