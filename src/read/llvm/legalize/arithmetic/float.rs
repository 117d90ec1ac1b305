//! Tests of floats, and the operations on them that the IR lacks.

use super::{Builder, Number};
use crate::ir::BinaryOp::*;
use crate::ir::{Condition, Type, UnaryOp, Value};
use crate::read::llvm::syntax::Outcomes;
use crate::read::llvm::types::{Scalar, Soft};

fn integer_like(float: Type) -> Type {
    if float == Type::F32 { Type::I32 } else { Type::I64 }
}

impl Builder {
    /// Gives 0 or 1.
    pub fn compare_floats(&mut self, outcomes: Outcomes, a: Value, b: Value) -> Value {
        let Outcomes { less, equal, greater, unordered } = outcomes;
        let condition = match (less, equal, greater, unordered) {
            (false, false, false, false) => return self.constant(Type::I32, 0),
            (false, false, false, true) => Condition::Unordered,
            (true, true, true, false) => Condition::Ordered,
            (false, true, false, false) => Condition::Equal,
            (true, false, true, true) => Condition::NotEqual,
            (true, false, false, false) => Condition::FloatLess,
            (true, true, false, false) => Condition::FloatLessEqual,
            (false, false, true, false) => Condition::FloatGreater,
            (false, true, true, false) => Condition::FloatGreaterEqual,
            (true, false, true, false) => {
                let [less, greater] = [Condition::FloatLess, Condition::FloatGreater].map(|it| self.test(it, a, b));
                return self.binary(Or, less, greater);
            }
            (.., true) => {
                let opposite = Outcomes { less: !less, equal: !equal, greater: !greater, unordered: false };
                let fails = self.compare_floats(opposite, a, b);
                return self.binary_with(Xor, fails, 1);
            }
        };
        self.test(condition, a, b)
    }

    /// Gives `a` if it compares so with `b`, and else `b`. A NaN gives way to a number.
    pub fn keep_number(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        let (holds, b_is_nan) = (self.test(condition, a, b), self.test(Condition::Unordered, b, b));
        let takes_a = self.binary(Or, holds, b_is_nan);
        self.pick(takes_a, a, b)
    }

    /// As [`Self::keep_number`], and -0 is less than +0.
    pub fn keep_signed_number(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        let tie = if ty == Type::F80 {
            let is_negative = self.x87_sign(if condition == Condition::FloatLess { a } else { b });
            self.pick(is_negative, a, b)
        } else {
            let [a_bits, b_bits] = [a, b].map(|value| self.reinterpret(value, integer_like(ty)));
            let bits = self.binary(if condition == Condition::FloatLess { Or } else { And }, a_bits, b_bits);
            self.reinterpret(bits, ty)
        };
        let kept = self.keep_number(condition, a, b);
        let is_tie = self.test(Condition::Equal, a, b);
        self.pick(is_tie, tie, kept)
    }

    /// As [`Self::keep_signed_number`], but a NaN wins.
    pub fn keep_nan(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        let (kept, nan) = (self.keep_signed_number(condition, a, b), self.binary(Add, a, b));
        let has_nan = self.test(Condition::Unordered, a, b);
        self.pick(has_nan, nan, kept)
    }

    pub fn copy_sign(&mut self, magnitude: Value, sign: Value) -> Value {
        let ty = self.type_of(magnitude);
        if ty == Type::F80 {
            return self.x87_copy_sign(magnitude, sign);
        }
        let [magnitude, sign] = [magnitude, sign].map(|value| self.reinterpret(value, integer_like(ty)));
        let magnitude = self.binary_with(And, magnitude, ty.mask() >> 1);
        let sign = self.binary_with(And, sign, !(ty.mask() >> 1));
        let bits = self.binary(Or, magnitude, sign);
        self.reinterpret(bits, ty)
    }

    /// Gives 1 if a float is in one of the classes, and else 0. From the least bit they are: signalling and quiet NaNs;
    /// negative infinity, normals, subnormals and zero; and the positive ones in reverse.
    pub fn is_in_class(&mut self, float: &Number, classes: u64) -> Value {
        let fraction_bits = match float.ty {
            Scalar::Soft(Soft::Brain) => 7,
            Scalar::Soft(Soft::Half) => 10,
            Scalar::Float => 23,
            Scalar::Double => 52,
            Scalar::X87 => return self.x87_is_in_class(float.low(), classes),
            _ => 112,
        };
        let (sign, least_normal) = (1 << (float.bits() - 1), 1u128 << fraction_bits);
        let infinity = sign - least_normal;
        let quiet = infinity + least_normal / 2;
        // As unsigned integers, the classes of each sign are neighbouring ranges.
        let starts = [0, 1, least_normal, infinity, infinity + 1, quiet, sign];
        let mut ranges: Vec<(u128, u128)> = Vec::new();
        for (base, order) in [(0, [6, 7, 8, 9, 0, 1]), (sign, [5, 4, 3, 2, 0, 1])] {
            for index in (0..order.len()).filter(|&index| classes >> order[index] & 1 == 1) {
                let (first, last) = (base + starts[index], base + (starts[index + 1] - 1));
                match ranges.last_mut() {
                    Some((_, previous)) if *previous + 1 == first => *previous = last,
                    _ => ranges.push((first, last)),
                }
            }
        }
        let mut bits = float.as_integer();
        bits.limbs[0] = self.reinterpret(bits.low(), bits.ty.part_type());
        ranges.into_iter().fold(self.constant(Type::I32, 0), |any, (first, last)| {
            let [first, length] = [first, last - first].map(|number| self.bits_of(bits.ty, number));
            let distance = self.integer(Sub, &bits, &first);
            let is_within = self.compare(Condition::UnsignedLessEqual, &distance, &length);
            self.binary(Or, any, is_within)
        })
    }

    pub fn resize_float(&mut self, value: Value, to: Type) -> Value {
        match (self.type_of(value), to) {
            (Type::F32, Type::F64 | Type::F80) => self.unary(UnaryOp::FloatExtend, to, value),
            (Type::F64, Type::F80) => self.unary(UnaryOp::DoubleExtend, to, value),
            (Type::F80, Type::F32 | Type::F64) => self.unary(UnaryOp::F80Truncate, to, value),
            (Type::F64, Type::F32) => self.unary(UnaryOp::FloatTruncate, to, value),
            _ => value,
        }
    }
}
