//! Conversions between floats and integers of any width.

use super::{Builder, Number};
use crate::ir::BinaryOp::*;
use crate::ir::{Condition, Extension, Type, UnaryOp, Value};
use crate::read::llvm::types::Scalar;

const FRACTION_BITS: u64 = 52;
const EXPONENT_BIAS: u64 = 1023;

impl Builder {
    pub fn float_from(&mut self, number: &Number, extension: Extension, to: Type) -> Value {
        let number = self.filled(number, extension);
        if let [value] = number.limbs[..] {
            let is_unsigned = extension == Extension::Zero && self.width(value) == number.bits();
            let op = match (number.bits(), is_unsigned) {
                (32, false) => UnaryOp::Signed32ToFloat,
                (32, true) => UnaryOp::Unsigned32ToFloat,
                (_, false) => UnaryOp::Signed64ToFloat,
                (_, true) => UnaryOp::Unsigned64ToFloat,
            };
            return self.unary(op, to, value);
        } else if to == Type::F80 {
            return self.x87_from_pair(&number, extension);
        }
        let is_negative = match extension {
            Extension::Sign => self.test_with(Condition::SignedLess, number.top(), 0),
            Extension::Zero => self.constant(Type::I32, 0),
        };
        let magnitude = self.negate_if(is_negative, &number);
        // The leading 63 bits round as the whole would, if the last of them says whether any further bit is set.
        let zeros = self.count_zeros(UnaryOp::LeadingZeros, &magnitude);
        let normal = self.shift(ShiftLeft, &magnitude, zeros);
        let further = self.any_of(&normal.limbs[..normal.limbs.len() - 1]);
        let is_inexact = self.test_with(Condition::NotEqual, further, 0);
        let is_inexact = self.reinterpret(is_inexact, Type::I64);
        let (leading, last) = (self.binary_with(ShiftRight, normal.top(), 1), self.binary_with(And, normal.top(), 1));
        let is_inexact = self.binary(Or, is_inexact, last);
        let leading = self.binary(Or, leading, is_inexact);
        // The sign comes before the rounding, which may be towards an infinity.
        let leading = self.negate_if(is_negative, &Number::single(Scalar::Int(64), leading)).low();
        let rounded = self.unary(UnaryOp::Signed64ToFloat, to, leading);

        let [unshifted, most] = [EXPONENT_BIAS + u64::from(number.bits()) - 63, 2 * EXPONENT_BIAS]
            .map(|exponent| self.constant(Type::I32, exponent));
        let exponent = self.binary(Sub, unshifted, zeros);
        let exponent = self.at_most(exponent, most);
        let exponent = self.reinterpret(exponent, Type::I64);
        let scale = self.binary_with(ShiftLeft, exponent, FRACTION_BITS);
        let (rounded, scale) = (self.resize_float(rounded, Type::F64), self.reinterpret(scale, Type::F64));
        let scaled = self.binary(Mul, rounded, scale);
        self.resize_float(scaled, to)
    }

    /// The result is arbitrary if the float is out of range.
    pub fn integer_from(&mut self, value: Value, extension: Extension, to: Scalar) -> Number {
        if to.parts() == 1 {
            let is_unsigned = extension == Extension::Zero && to.bits() == to.part_type().bits();
            let op = match (self.type_of(value), is_unsigned) {
                (Type::F32, false) => UnaryOp::F32ToSigned,
                (Type::F32, true) => UnaryOp::F32ToUnsigned,
                (Type::F80, false) => UnaryOp::F80ToSigned,
                (Type::F80, true) => UnaryOp::F80ToUnsigned,
                (_, false) => UnaryOp::F64ToSigned,
                (_, true) => UnaryOp::F64ToUnsigned,
            };
            return Number::single(to, self.unary(op, to.part_type(), value));
        } else if self.type_of(value) == Type::F80 {
            return self.x87_to_pair(value, to);
        }
        let double = self.resize_float(value, Type::F64);
        let bits = self.reinterpret(double, Type::I64);
        let fraction = self.binary_with(And, bits, (1 << FRACTION_BITS) - 1);
        let significand = self.binary_with(Or, fraction, 1 << FRACTION_BITS);
        let exponent = self.binary_with(ShiftRight, bits, FRACTION_BITS);
        let exponent = self.reinterpret(exponent, Type::I32);
        let exponent = self.binary_with(And, exponent, 2 * EXPONENT_BIAS + 1);

        // At this exponent the significand is the integer. One of the two shifts is by zero.
        let [whole, all] = [EXPONENT_BIAS + FRACTION_BITS, 63].map(|number| self.constant(Type::I32, number));
        let least = self.at_most(exponent, whole);
        let (down, up) = (self.binary(Sub, whole, least), self.binary(Sub, exponent, least));
        let down = self.at_most(down, all);
        let mut magnitude = self.number(to, 0);
        magnitude.limbs[0] = self.binary(ShiftRight, significand, down);
        let magnitude = self.shift(ShiftLeft, &magnitude, up);
        if extension == Extension::Zero {
            return magnitude;
        }
        let is_negative = self.test_with(Condition::SignedLess, bits, 0);
        self.negate_if(is_negative, &magnitude)
    }

    /// A float that is out of range gives the nearest integer, and a NaN gives zero.
    pub fn saturated_from(&mut self, value: Value, extension: Extension, to: Scalar) -> Number {
        let (exact, zero) = (self.integer_from(value, extension, to), self.number(to, 0));
        let power = u64::from(to.bits() - u32::from(extension == Extension::Sign));
        let (wide, limit) = if self.type_of(value) == Type::F80 {
            (value, self.x87_constant(crate::ir::x87::power_of_two(power as u32)))
        } else {
            let limit = (EXPONENT_BIAS + power).min(2 * EXPONENT_BIAS + 1) << FRACTION_BITS;
            (self.resize_float(value, Type::F64), self.constant(Type::F64, limit))
        };
        let ty = self.type_of(wide);
        let (floor, least, greatest) = match extension {
            Extension::Zero => (self.constant(ty, 0), zero.clone(), self.number(to, -1)),
            Extension::Sign => {
                let floor = self.unary(UnaryOp::Negate, ty, limit);
                (floor, self.signed_limit(to, |limb| limb), self.signed_limit(to, |limb| !limb))
            }
        };
        let cases = [
            (self.test(Condition::FloatLessEqual, wide, floor), least),
            (self.test(Condition::FloatGreaterEqual, wide, limit), greatest),
            (self.test(Condition::Unordered, value, value), zero),
        ];
        cases.into_iter().fold(exact, |otherwise, (holds, result)| self.choose(holds, &result, &otherwise))
    }

    fn at_most(&mut self, value: Value, most: Value) -> Value {
        let is_less = self.test(Condition::UnsignedLess, value, most);
        self.pick(is_less, value, most)
    }
}
