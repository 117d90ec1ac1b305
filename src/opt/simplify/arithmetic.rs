//! Identities of the operations on two values.
//!
//! A constant goes on the right, and is added rather than subtracted. Floats keep their order and their roundings.

use super::{Rewrite, Simplifier};
use crate::ir::{BinaryOp, Condition, Inst, NoWrap, Type, UnaryOp, Value, evaluate};
use crate::opt::edit::{displaced, either};

impl Simplifier<'_> {
    pub(super) fn rewrite_binary(&mut self, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) -> Rewrite {
        match (self.function.as_constant(lhs), self.function.as_constant(rhs)) {
            (Some(a), Some(b)) => evaluate::binary(op, ty, a, b).map_or(Rewrite::Keep, |bits| self.fold_to(ty, bits)),
            (_, Some(divisor)) if ty.is_float() && op == BinaryOp::Div => self.rewrite_float_division(ty, lhs, divisor),
            _ if ty.is_float() => Rewrite::Keep,
            (Some(_), None) if op.is_commutative() => Rewrite::Into(Inst::binary(op, ty, rhs, lhs)),
            (Some(0), None) if op == BinaryOp::Sub => Rewrite::Into(Inst::Unary { op: UnaryOp::Negate, ty, arg: rhs }),
            (None, Some(constant)) => self.rewrite_with_constant(op, ty, lhs, constant),
            _ => self.rewrite_variables(op, ty, lhs, rhs),
        }
    }

    /// Hands on a promise not to wrap, where `simpler` only spells the same operation in another way.
    pub(super) fn with_promise_of(&self, original: Inst, mut simpler: Inst) -> Inst {
        use BinaryOp::*;
        let Inst::Binary { op, ty, no_wrap: promise, lhs, rhs } = original else { return simpler };
        if let Inst::Binary { op: new_op, no_wrap, lhs: new_lhs, rhs: new_rhs, .. } = &mut simpler {
            // The least number has no opposite, and as a factor it is no power of two.
            let is_ordinary = self.function.as_constant(rhs).is_some_and(|bits| bits != ty.mask() ^ ty.mask() >> 1);
            let signed = promise.signed && is_ordinary;
            match (op, *new_op) {
                (Add, Add) | (Mul, Mul) if (lhs, rhs) == (*new_rhs, *new_lhs) => *no_wrap = promise,
                (Sub, Add) if lhs == *new_lhs => no_wrap.signed = signed,
                (Mul, ShiftLeft) if lhs == *new_lhs => *no_wrap = NoWrap { signed, ..promise },
                _ => {}
            }
        }
        simpler
    }

    fn rewrite_with_constant(&mut self, op: BinaryOp, ty: Type, lhs: Value, constant: u64) -> Rewrite {
        use BinaryOp::*;
        let (ones, width) = (ty.mask(), u64::from(ty.bits()));
        let inst = match (op, constant) {
            (Add | Sub | Or | Xor, 0) | (Mul, 1) => return Rewrite::To(lhs),
            (Mul, 0) => return self.fold_to(ty, 0),
            (_, 0) if op.is_shift() => return Rewrite::To(lhs),
            (_, count) if op.is_shift() && count >= width => self.with_constant(op, lhs, count % width),
            (Add, distance) if let Some(leaf) = displaced(self.function[lhs], distance as i64) => {
                return Rewrite::To(self.function.leaf(leaf));
            }
            (Sub, _) => self.with_constant(Add, lhs, constant.wrapping_neg()),
            (Mul, _) if constant == ones => Inst::Unary { op: UnaryOp::Negate, ty, arg: lhs },
            (Mul, _) if constant.is_power_of_two() => self.with_constant(ShiftLeft, lhs, constant.ilog2().into()),
            (And, _) if self.bits(lhs) & !constant == 0 => return Rewrite::To(lhs),
            (And, _) if self.bits(lhs) & constant == 0 => return self.fold_to(ty, 0),
            (And, _) if let Some(arg) = self.without_excess(lhs, constant) => self.with_constant(And, arg, constant),
            (And, _) if let Some(part) = self.without_other_field(lhs, constant) => {
                self.with_constant(op, part, constant)
            }
            (ShiftRight, _) if let Some(part) = self.without_other_field(lhs, ones << constant) => {
                self.with_constant(op, part, constant)
            }
            (Or, _) if self.bits(lhs) & !constant == 0 => return self.fold_to(ty, constant),
            (Xor, 1) if let Some(negated) = self.negated(lhs) => negated,
            (ShiftRightSigned, _) if self.is_non_negative(lhs) => self.with_constant(ShiftRight, lhs, constant),
            (ShiftRight, _) if self.bits(lhs) >> constant == 0 => return self.fold_to(ty, 0),
            (RotateRight, _) => self.with_constant(RotateLeft, lhs, width - constant),
            (Div | Rem, _) if ty.signed(constant) > 1 && self.is_found_non_negative(lhs) => {
                self.with_constant(if op == Div { UnsignedDiv } else { UnsignedRem }, lhs, constant)
            }
            (Div | Rem | UnsignedDiv | UnsignedRem, _) => return self.rewrite_division(op, ty, lhs, constant),
            _ => return self.merge_constants(op, ty, lhs, constant),
        };
        Rewrite::Into(inst)
    }

    /// `(x inner first) op second`.
    fn merge_constants(&mut self, op: BinaryOp, ty: Type, lhs: Value, second: u64) -> Rewrite {
        use BinaryOp::*;
        if let (Add, Inst::Binary { op: Sub, lhs: first, rhs, .. }) = (op, self.function[lhs])
            && let Some(first) = self.function.as_constant(first)
        {
            return Rewrite::Into(Inst::binary(Sub, ty, self.constant(ty, first.wrapping_add(second)), rhs));
        }
        let Some((inner, x, first)) = self.as_with_constant(lhs) else { return Rewrite::Keep };
        let (ones, width) = (ty.mask(), u64::from(ty.bits()));
        if inner.is_shift() && first >= width {
            return Rewrite::Keep;
        }
        let (op, constant) = match (inner, op) {
            (Add, Add) if !self.steps.has(lhs) => (Add, first.wrapping_add(second)),
            (Mul, Mul) => (Mul, first.wrapping_mul(second)),
            (And, And) => (And, first & second),
            (Or, Or) => (Or, first | second),
            (Xor, Xor) => (Xor, first ^ second),
            (Or | Xor, And) if first & second == 0 => (And, second),
            (Mul, ShiftLeft) => (Mul, first << second),
            (ShiftLeft, Mul) => (Mul, second << first),
            // An address absorbs the second shift, but not both.
            (ShiftLeft, ShiftLeft) if ty == Type::I64 && second <= 3 && first + second > 3 => return Rewrite::Keep,
            (ShiftLeft, ShiftLeft) | (ShiftRight, ShiftRight) if first + second >= width => (And, 0),
            (ShiftLeft, ShiftLeft) | (ShiftRight, ShiftRight) | (RotateLeft, RotateLeft) => (op, first + second),
            (ShiftRightSigned, ShiftRightSigned) => (op, (first + second).min(width - 1)),
            (ShiftRight | ShiftRightSigned, ShiftLeft) if first == second => (And, ones << first),
            (ShiftLeft, ShiftRight) if first == second => (And, ones >> first),
            (ShiftRightSigned, And) if second <= ones >> first => {
                let shifted = self.make_with_constant(ShiftRight, x, first);
                return Rewrite::Into(self.with_constant(And, shifted, second));
            }
            (ShiftLeft, ShiftRightSigned) if first == second => return self.rewrite_shifted_back(ty, x, width - first),
            _ => return Rewrite::Keep,
        };
        Rewrite::Into(self.with_constant(op, x, constant))
    }

    /// The sign extension of the low `kept` bits.
    fn rewrite_shifted_back(&mut self, ty: Type, value: Value, kept: u64) -> Rewrite {
        let op = match kept {
            8 => UnaryOp::SignExtend8,
            16 => UnaryOp::SignExtend16,
            32 if ty == Type::I64 => UnaryOp::SignExtend32,
            _ => return Rewrite::Keep,
        };
        let arg = if ty == Type::I64 { self.unary(UnaryOp::Truncate, Type::I32, value) } else { value };
        Rewrite::Into(Inst::Unary { op, ty, arg })
    }

    fn rewrite_variables(&mut self, op: BinaryOp, ty: Type, lhs: Value, rhs: Value) -> Rewrite {
        use BinaryOp::*;
        let binary = |op, lhs, rhs| Rewrite::Into(Inst::binary(op, ty, lhs, rhs));
        match (op, self.function[lhs], self.function[rhs]) {
            (Sub | Xor, ..) if lhs == rhs => self.fold_to(ty, 0),
            (And | Or, ..) if lhs == rhs => Rewrite::To(lhs),
            (Add, _, Inst::Unary { op: UnaryOp::Negate, arg, .. }) => binary(Sub, lhs, arg),
            (Sub, _, Inst::Unary { op: UnaryOp::Negate, arg, .. }) => binary(Add, lhs, arg),
            (Sub, Inst::Binary { op: Add, lhs: a, rhs: b, .. }, _) if rhs == a || rhs == b => {
                Rewrite::To(if rhs == a { b } else { a })
            }
            (Add, Inst::Binary { op: Sub, lhs: a, rhs: b, .. }, _) if rhs == b => Rewrite::To(a),
            (Add, _, Inst::Binary { op: Sub, lhs: a, rhs: b, .. }) if lhs == b => Rewrite::To(a),
            (ShiftRightSigned, ..) if self.is_non_negative(lhs) => binary(ShiftRight, lhs, rhs),
            (Div | Rem, ..) if self.is_non_negative(lhs) && self.is_non_negative(rhs) => {
                binary(if op == Div { UnsignedDiv } else { UnsignedRem }, lhs, rhs)
            }
            _ if op.is_shift()
                && let Some(count) = self.without_excess(rhs, u64::from(ty.bits() - 1)) =>
            {
                binary(op, lhs, count)
            }
            (Or | Add | Xor, ..)
                if let Some(rotation) = self.rotation(op, lhs, rhs).or_else(|| self.rotation(op, rhs, lhs)) =>
            {
                Rewrite::Into(rotation)
            }
            (Or, ..) if let Some(whole) = self.rejoined(lhs, rhs) => Rewrite::To(whole),
            (Or | Add | Xor, ..) if self.bits(lhs) & self.bits(rhs) == 0 => self.rewrite_bytes(ty, lhs, rhs),
            _ => Rewrite::Keep,
        }
    }

    /// The `I64` that two values are the upper and the lower half of.
    fn rejoined(&self, high: Value, low: Value) -> Option<Value> {
        let (BinaryOp::And, whole, 0xffff_ffff_0000_0000) = self.as_with_constant(high)? else { return None };
        let Inst::Unary { op: UnaryOp::ZeroExtend32, arg, .. } = self.function[low] else { return None };
        (self.function[arg] == Inst::Unary { op: UnaryOp::Truncate, ty: Type::I32, arg: whole }).then_some(whole)
    }

    /// `(x << n) op (x >> (width - n))`.
    fn rotation(&self, op: BinaryOp, left: Value, right: Value) -> Option<Inst> {
        let Inst::Binary { op: BinaryOp::ShiftLeft, ty, lhs, rhs: up, .. } = self.function[left] else { return None };
        let Inst::Binary { op: BinaryOp::ShiftRight, lhs: other, rhs: down, .. } = self.function[right] else {
            return None;
        };
        let width = u64::from(ty.bits());
        let is_opposite = |count: Value, of: Value| match self.function[count] {
            Inst::Unary { op: UnaryOp::Negate, arg, .. } => arg == of,
            Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } => {
                rhs == of && self.function.as_constant(lhs).is_some_and(|whole| whole % width == 0)
            }
            _ => false,
        };
        let (op, rhs) = match (self.function.as_constant(up), self.function.as_constant(down)) {
            (Some(left @ 1..), Some(right @ 1..)) if left + right == width => (BinaryOp::RotateLeft, up),
            // With a count of zero both halves are `x`, which only `or` makes `x` again.
            _ if op == BinaryOp::Or && is_opposite(down, up) => (BinaryOp::RotateLeft, up),
            _ if op == BinaryOp::Or && is_opposite(up, down) => (BinaryOp::RotateRight, down),
            _ => return None,
        };
        (lhs == other).then_some(Inst::binary(op, ty, lhs, rhs))
    }

    /// Only a power of two has an exact reciprocal.
    fn rewrite_float_division(&mut self, ty: Type, lhs: Value, divisor: u64) -> Rewrite {
        let (fraction, one) = match ty {
            Type::F32 => ((1 << 23) - 1, 1f32.to_bits().into()),
            _ => ((1 << 52) - 1, 1f64.to_bits()),
        };
        let is_normal_power = |bits: u64| match ty {
            _ if bits & fraction != 0 => false,
            Type::F32 => f32::from_bits(bits as u32).is_normal(),
            _ => f64::from_bits(bits).is_normal(),
        };
        match evaluate::binary(BinaryOp::Div, ty, one, divisor) {
            Some(reciprocal) if is_normal_power(divisor) && is_normal_power(reciprocal) => {
                Rewrite::Into(self.with_constant(BinaryOp::Mul, lhs, reciprocal))
            }
            _ => Rewrite::Keep,
        }
    }

    pub(super) fn rewrite_select(&mut self, ty: Type, condition: Value, if_true: Value, if_false: Value) -> Rewrite {
        if let Some(holds) = self.truth(condition) {
            return Rewrite::To(if holds { if_true } else { if_false });
        }
        if let Some(value) = either(self.function, condition, if_true, if_false) {
            return Rewrite::To(value);
        }
        let test = match (self.function.as_constant(if_true), self.function.as_constant(if_false)) {
            (Some(1), Some(0)) if ty.is_integer() => self.compare_with(Condition::NotEqual, condition, 0),
            (Some(0), Some(1)) if ty.is_integer() => self.compare_with(Condition::Equal, condition, 0),
            _ => return Rewrite::Keep,
        };
        Rewrite::Into(if ty == Type::I32 {
            test
        } else {
            Inst::Unary { op: UnaryOp::ZeroExtend32, ty, arg: self.make(test) }
        })
    }
}
