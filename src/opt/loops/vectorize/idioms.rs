//! The selects that are really a minimum, a maximum, a clamp or a magnitude.

use super::range::Range;
use crate::ir::{BinaryOp, Condition, Function, Inst, Type, UnaryOp, Value, VectorOp};
use crate::opt::edit::constant_comparison;

/// A select as the lesser or the greater of two integers.
pub fn as_extreme(function: &Function, value: Value) -> Option<(VectorOp, Value, Value)> {
    let Inst::Select { condition, if_true, if_false, .. } = function[value] else { return None };
    extreme(function, condition, if_true, if_false)
}

fn extreme(function: &Function, condition: Value, if_true: Value, if_false: Value) -> Option<(VectorOp, Value, Value)> {
    use Condition::*;
    let Inst::Compare { condition, ty, lhs, rhs } = function[condition] else { return None };
    let (condition, other) = match lhs {
        _ if !ty.is_integer() => return None,
        _ if lhs == if_true => (condition, if_false),
        _ if lhs == if_false => (condition.negated()?, if_true),
        _ => return None,
    };
    // The select gives `lhs` if that is `condition` than `rhs`. Next to a constant, either side of the edge may be named.
    let (op, slack) = match condition {
        SignedLess => (VectorOp::Min, -1),
        SignedLessEqual => (VectorOp::Min, 1),
        SignedGreater => (VectorOp::Max, 1),
        SignedGreaterEqual => (VectorOp::Max, -1),
        UnsignedLess => (VectorOp::UnsignedMin, -1),
        UnsignedLessEqual => (VectorOp::UnsignedMin, 1),
        UnsignedGreater => (VectorOp::UnsignedMax, 1),
        UnsignedGreaterEqual => (VectorOp::UnsignedMax, -1),
        _ => return None,
    };
    let number = |value: Value| {
        let bits = function.as_constant(value)?;
        Some(if matches!(op, VectorOp::Min | VectorOp::Max) { i128::from(ty.signed(bits)) } else { bits.into() })
    };
    let is_next = number(rhs).zip(number(other)).is_some_and(|(edge, other)| edge + slack == other);
    (other == rhs || is_next).then_some((op, lhs, other))
}

/// The integer that a select is the absolute value of.
pub fn as_magnitude(function: &Function, value: Value) -> Option<Value> {
    use Condition::*;
    let Inst::Select { condition, if_true, if_false, .. } = function[value] else { return None };
    let Inst::Compare { condition, ty: ty @ (Type::I32 | Type::I64), lhs, rhs } = function[condition] else {
        return None;
    };
    let (kept, negated) = match (condition, ty.signed(function.as_constant(rhs)?)) {
        (SignedLess, 0 | 1) | (SignedLessEqual, -1 | 0) => (if_false, if_true),
        (SignedGreater, -1 | 0) | (SignedGreaterEqual, 0 | 1) => (if_true, if_false),
        _ => return None,
    };
    let is_opposite = match (function[negated], function[lhs]) {
        (Inst::Unary { op: UnaryOp::Negate, arg, .. }, _) => arg == lhs,
        (Inst::Binary { op: BinaryOp::Sub, lhs: a, rhs: b, .. }, Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. }) => {
            (a, b) == (rhs, lhs)
        }
        _ => false,
    };
    (kept == lhs && is_opposite).then_some(lhs)
}

/// A select as a signed number that is held between two constants.
pub fn as_clamp(function: &Function, value: Value) -> Option<(Value, Range)> {
    let Inst::Select { ty, condition, if_true, if_false } = function[value] else { return None };
    let bound = |(op, arg, limit): (VectorOp, Value, Value)| match (op, ty.signed(function.as_constant(limit)?)) {
        (VectorOp::Min, most) => Some((arg, Range(i64::MIN, most))),
        (VectorOp::Max, least) => Some((arg, Range(least, i64::MAX))),
        _ => None,
    };
    if let Some(clamp) = as_masked_clamp(function, condition, [if_true, if_false]) {
        return Some(clamp);
    }
    let Some((arg, inner)) = [if_true, if_false].into_iter().find_map(|arm| bound(as_extreme(function, arm)?)) else {
        return bound(as_extreme(function, value)?);
    };
    // The outer test may be of the inner select, or of its operand.
    let [a, b] = [if_true, if_false].map(|arm| if function.as_constant(arm).is_some() { arm } else { arg });
    let (_, outer) = bound(as_extreme(function, value).or_else(|| extreme(function, condition, a, b))?)?;
    let limit = ty.signed(function.as_constant(if_true).or(function.as_constant(if_false))?);
    (inner.0..=inner.1).contains(&limit).then_some((arg, Range(inner.0.max(outer.0), inner.1.min(outer.1))))
}

/// `x & ~most ? (x < 0 ? 0 : most) : x`, or the same with an unsigned comparison.
fn as_masked_clamp(function: &Function, condition: Value, arms: [Value; 2]) -> Option<(Value, Range)> {
    use Condition::*;
    let (test, tested, bits) = constant_comparison(function, condition)?;
    let ty = function.type_of(tested);
    let (arg, most) = match (test, function[tested]) {
        (Equal | NotEqual, Inst::Binary { op: BinaryOp::And, lhs, rhs, .. }) if bits == 0 => {
            (lhs, Some(!function.as_constant(rhs)? & ty.mask()).filter(|most| most.wrapping_add(1).is_power_of_two())?)
        }
        (UnsignedLessEqual | UnsignedGreater, _) => (tested, bits),
        (UnsignedLess | UnsignedGreaterEqual, _) => (tested, bits.checked_sub(1)?),
        _ => return None,
    };
    let is_within_first = matches!(test, Equal | UnsignedLessEqual | UnsignedLess);
    let [within, beyond] = if is_within_first { arms } else { [arms[1], arms[0]] };
    let Inst::Select { condition, if_true, if_false, .. } = function[beyond] else { return None };
    let limits = [if_true, if_false].map(|limit| function.as_constant(limit));
    let is_clamp =
        constant_comparison(function, condition) == Some((SignedLess, arg, 0)) && limits == [Some(0), Some(most)];
    (is_clamp && within == arg && ty.signed(most) >= 0).then_some((arg, Range(0, most as i64)))
}
