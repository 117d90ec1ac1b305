//! What `x86_fp80` does otherwise than the narrower floats, whose bits fit an integer register.

use smallvec::smallvec;

use super::{Builder, Number};
use crate::ir::BinaryOp::*;
use crate::ir::{Cell, Condition, Extension, Ordering, Type, UnaryOp, Value, x87};
use crate::read::llvm::types::Scalar;

const EXPONENT: u64 = 0x7fff;

impl Builder {
    pub fn x87_constant(&mut self, bits: u128) -> Value {
        self.function.wide_constant(Type::F80, bits.into())
    }

    /// As an `i80`. The way leads through memory.
    pub fn x87_bits(&mut self, value: Value) -> Number {
        let room = self.function.add_slot(16, 16);
        self.store(Cell::F80, Ordering::Plain, value, room, 0);
        let [significand, exponent] =
            [(Cell::I64, 0), (Cell::I16, 8)].map(|(cell, at)| self.load(cell, Ordering::Plain, room, at));
        Number { ty: Scalar::Int(80), limbs: smallvec![significand, self.reinterpret(exponent, Type::I64)] }
    }

    pub fn x87_from_bits(&mut self, limbs: &[Value]) -> Value {
        let room = self.function.add_slot(16, 16);
        self.store(Cell::I64, Ordering::Plain, limbs[0], room, 0);
        self.store(Cell::I16, Ordering::Plain, limbs[1], room, 8);
        self.load(Cell::F80, Ordering::Plain, room, 0)
    }

    /// Gives 0 or 1.
    pub(super) fn x87_sign(&mut self, value: Value) -> Value {
        let top = self.x87_bits(value).top();
        self.test_with(Condition::UnsignedGreater, top, EXPONENT)
    }

    pub(super) fn x87_copy_sign(&mut self, magnitude: Value, sign: Value) -> Value {
        let (is_negative, positive) = (self.x87_sign(sign), self.unary(UnaryOp::Abs, Type::F80, magnitude));
        let negative = self.unary(UnaryOp::Negate, Type::F80, positive);
        self.pick(is_negative, negative, positive)
    }

    /// See [`Self::is_in_class`]. An encoding that the processor refuses counts as a signalling NaN.
    pub(super) fn x87_is_in_class(&mut self, value: Value, classes: u64) -> Value {
        let bits = self.x87_bits(value);
        let (significand, exponent) = (bits.low(), self.binary_with(And, bits.top(), EXPONENT));
        let is_negative = self.test_with(Condition::UnsignedGreater, bits.top(), EXPONENT);
        let is_wanted = |this: &mut Self, class: u32| this.constant(Type::I32, classes >> class & 1);
        let [infinite, normal, subnormal, zero] = [9, 8, 7, 6].map(|class| {
            let [positive, negative] = [class, 11 - class].map(|class| is_wanted(self, class));
            self.pick(is_negative, negative, positive)
        });
        let [signalling, quiet] = [0, 1].map(|class| is_wanted(self, class));
        let when = |this: &mut Self, condition, value, constant, then, otherwise| {
            let holds = this.test_with(condition, value, constant);
            this.pick(holds, then, otherwise)
        };
        let nan = when(self, Condition::UnsignedGreaterEqual, significand, 3 << 62, quiet, signalling);
        let special = when(self, Condition::Equal, significand, 1 << 63, infinite, nan);
        let large = when(self, Condition::SignedLess, significand, 0, normal, signalling);
        let large = when(self, Condition::Equal, exponent, EXPONENT, special, large);
        let small = when(self, Condition::Equal, significand, 0, zero, subnormal);
        when(self, Condition::Equal, exponent, 0, small, large)
    }

    /// Both halves of an integer of two limbs convert exactly, so only their sum is rounded.
    pub(super) fn x87_from_pair(&mut self, number: &Number, extension: Extension) -> Value {
        let op = if extension == Extension::Sign { UnaryOp::Signed64ToFloat } else { UnaryOp::Unsigned64ToFloat };
        let (high, scale) = (self.unary(op, Type::F80, number.top()), self.x87_constant(x87::power_of_two(64)));
        let (high, low) =
            (self.binary(Mul, high, scale), self.unary(UnaryOp::Unsigned64ToFloat, Type::F80, number.low()));
        self.binary(Add, high, low)
    }

    pub(super) fn x87_to_pair(&mut self, value: Value, to: Scalar) -> Number {
        let (magnitude, scale) = (self.unary(UnaryOp::Abs, Type::F80, value), self.x87_constant(x87::power_of_two(64)));
        let quotient = self.binary(Div, magnitude, scale);
        let high = self.unary(UnaryOp::F80ToUnsigned, Type::I64, quotient);
        let whole = self.unary(UnaryOp::Unsigned64ToFloat, Type::F80, high);
        let whole = self.binary(Mul, whole, scale);
        let rest = self.binary(Sub, magnitude, whole);
        let magnitude = Number { ty: to, limbs: smallvec![self.unary(UnaryOp::F80ToUnsigned, Type::I64, rest), high] };
        let is_negative = self.test_with(Condition::FloatLess, value, 0);
        self.negate_if(is_negative, &magnitude)
    }
}
