//! Division by a constant, as a multiplication by its scaled reciprocal (Granlund and Montgomery, 1994).
//!
//! A divisor that can make the processor trap, 0 or a signed -1, is left alone.

use super::{Rewrite, Simplifier};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Condition, Inst, Type, UnaryOp, Value};

/// The least `shift` from `from` on, and its `multiplier`, for which `n * multiplier >> shift` is `n / divisor` for every
/// `n` up to `most`. `divisor` is below 2^63 and no power of two.
fn reciprocal(divisor: u64, most: u64, from: u32) -> (u128, u32) {
    let exact = |shift: u32| {
        let multiplier = (1u128 << shift) / u128::from(divisor) + 1;
        let excess = multiplier * u128::from(divisor) - (1 << shift);
        (excess * u128::from(most) < 1 << shift).then_some((multiplier, shift))
    };
    (from..128).find_map(exact).expect("the width plus the divisor's length is always enough")
}

impl Simplifier<'_> {
    pub(super) fn rewrite_division(&mut self, op: BinaryOp, ty: Type, lhs: Value, divisor: u64) -> Rewrite {
        let is_signed = matches!(op, Div | Rem);
        let inst = match op {
            _ if divisor == 0 || is_signed && divisor == ty.mask() => return Rewrite::Keep,
            Div | Rem if ty.signed(divisor) > 0 && self.is_non_negative(lhs) => {
                self.with_constant(if op == Div { UnsignedDiv } else { UnsignedRem }, lhs, divisor)
            }
            UnsignedRem if divisor.is_power_of_two() => self.with_constant(And, lhs, divisor - 1),
            Rem | UnsignedRem => {
                let quotient = self.make_with_constant(if is_signed { Div } else { UnsignedDiv }, lhs, divisor);
                Inst::binary(Sub, ty, lhs, self.make_with_constant(Mul, quotient, divisor))
            }
            Div if ty.signed(divisor) < 0 => {
                let arg = self.signed_quotient(ty, lhs, ty.signed(divisor).unsigned_abs());
                Inst::Unary { op: UnaryOp::Negate, ty, arg }
            }
            Div => return Rewrite::To(self.signed_quotient(ty, lhs, divisor)),
            _ => return Rewrite::To(self.unsigned_quotient(ty, lhs, divisor)),
        };
        Rewrite::Into(inst)
    }

    fn unsigned_quotient(&mut self, ty: Type, lhs: Value, divisor: u64) -> Value {
        if divisor.is_power_of_two() {
            return self.make_with_constant(ShiftRight, lhs, divisor.ilog2().into());
        }
        if divisor > ty.mask() >> 1 {
            let test = self.compare_with(Condition::UnsignedGreaterEqual, lhs, divisor);
            let holds = self.make(test);
            return if ty == Type::I64 { self.unary(UnaryOp::ZeroExtend32, ty, holds) } else { holds };
        }
        let most = self.bits(lhs);
        let wide = if ty == Type::I32 { self.unary(UnaryOp::ZeroExtend32, Type::I64, lhs) } else { lhs };
        let (multiplier, shift) = reciprocal(divisor, most, 0);
        let quotient = if shift < 64 && multiplier.checked_mul(most.into()).is_some_and(|product| product >> 64 == 0) {
            let product = self.make_with_constant(Mul, wide, multiplier as u64);
            self.make_with_constant(ShiftRight, product, shift.into())
        } else {
            let (multiplier, shift) = reciprocal(divisor, most, 64);
            let high = self.make_with_constant(UnsignedMulHigh, wide, multiplier as u64);
            if multiplier >> 64 == 0 {
                self.make_with_constant(ShiftRight, high, (shift - 64).into())
            } else {
                // The multiplier's 65th bit adds the dividend, which is halved first so that the sum cannot overflow.
                let difference = self.binary(Sub, wide, high);
                let half = self.make_with_constant(ShiftRight, difference, 1);
                let sum = self.binary(Add, half, high);
                self.make_with_constant(ShiftRight, sum, (shift - 65).into())
            }
        };
        if ty == Type::I32 { self.unary(UnaryOp::Truncate, ty, quotient) } else { quotient }
    }

    /// `magnitude` is from 1 to 2^(width - 1).
    fn signed_quotient(&mut self, ty: Type, lhs: Value, magnitude: u64) -> Value {
        let width = u64::from(ty.bits());
        if magnitude == 1 {
            return lhs;
        }
        if magnitude.is_power_of_two() {
            // A negative dividend is first raised by the divisor less one, so that the shift rounds towards zero.
            let count = u64::from(magnitude.ilog2());
            let signs = if count == 1 { lhs } else { self.make_with_constant(ShiftRightSigned, lhs, width - 1) };
            let bias = self.make_with_constant(ShiftRight, signs, width - count);
            let raised = self.binary(Add, lhs, bias);
            return self.make_with_constant(ShiftRightSigned, raised, count);
        }
        let (multiplier, shift) = reciprocal(magnitude, 1 << (width - 1), ty.bits());
        let floor = if ty == Type::I32 {
            let wide = self.unary(UnaryOp::SignExtend32, Type::I64, lhs);
            let product = self.make_with_constant(Mul, wide, multiplier as u64);
            let shifted = self.make_with_constant(ShiftRightSigned, product, shift.into());
            self.unary(UnaryOp::Truncate, ty, shifted)
        } else {
            let mut high = self.make_with_constant(MulHigh, lhs, multiplier as u64);
            if multiplier >> 63 != 0 {
                // As a signed number the multiplier is 2^64 too small.
                high = self.binary(Add, high, lhs);
            }
            self.make_with_constant(ShiftRightSigned, high, (shift - 64).into())
        };
        let is_negative = self.make_with_constant(ShiftRight, lhs, width - 1);
        self.binary(Add, floor, is_negative)
    }
}
