//! What the intrinsics do to integers of any width: count and reorder bits, detect overflow, and saturate.

use super::{Builder, Number};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Condition, Extension, Inst, OverflowOp, Type, UnaryOp, Value};
use crate::read::llvm::types::Scalar;

impl Builder {
    /// Counts the leading or the trailing zeros, as an `I32`.
    pub fn count_zeros(&mut self, op: UnaryOp, number: &Number) -> Value {
        let (ty, spare) = (number.ty.part_type(), number.room() - number.bits());
        let mut limbs = number.limbs.clone();
        if op == UnaryOp::LeadingZeros {
            limbs = self.filled(number, Extension::Zero).limbs;
        } else {
            limbs.reverse();
            if spare > 0 {
                limbs[0] = self.binary_with(Or, limbs[0], 1 << number.top_bits());
            }
        }
        // The limb that the count starts from comes last, so that it has the last word.
        let mut count = None;
        for (index, &limb) in limbs.iter().enumerate() {
            let within = self.unary(op, ty, limb);
            let within = self.reinterpret(within, Type::I32);
            let here = self.binary_with(Add, within, 64 * (limbs.len() - 1 - index) as u64);
            count = Some(count.map_or(here, |further| {
                let has_one = self.test_with(Condition::NotEqual, limb, 0);
                self.pick(has_one, here, further)
            }));
        }
        let count = count.expect("a number has a limb");
        self.binary_with(Sub, count, if op == UnaryOp::LeadingZeros { spare.into() } else { 0 })
    }

    /// Counts zeros or ones, in the number's own type.
    pub fn count(&mut self, op: UnaryOp, number: &Number) -> Number {
        if number.is_native() {
            return Number::single(number.ty, self.unary(op, number.ty.part_type(), number.low()));
        }
        let count = if op == UnaryOp::CountOnes {
            self.filled(number, Extension::Zero).limbs.into_iter().fold(self.constant(Type::I32, 0), |sum, limb| {
                let ones = self.unary(op, number.ty.part_type(), limb);
                let ones = self.reinterpret(ones, Type::I32);
                self.binary(Add, sum, ones)
            })
        } else {
            self.count_zeros(op, number)
        };
        self.resize(&Number::single(Scalar::Int(32), count), number.bits(), Extension::Zero)
    }

    /// Reverses the order of the bytes, and then swaps neighbouring groups of each of these sizes within them.
    pub fn reverse(&mut self, number: &Number, groups: &[u32]) -> Number {
        let limbs = number.limbs.iter().rev().map(|&limb| {
            let swapped = self.unary(UnaryOp::ByteSwap, number.ty.part_type(), limb);
            groups.iter().fold(swapped, |value, &size| {
                let mask = u64::MAX / ((1 << size) + 1);
                let (lower, upper) =
                    (self.binary_with(And, value, mask), self.binary_with(ShiftRight, value, size.into()));
                let (up, down) = (self.binary_with(ShiftLeft, lower, size.into()), self.binary_with(And, upper, mask));
                self.binary(Or, up, down)
            })
        });
        let whole = Number { ty: Scalar::Int(number.room()), limbs: limbs.collect() };
        Number { ty: number.ty, ..self.integer_with(ShiftRight, &whole, (number.room() - number.bits()).into()) }
    }

    /// Shifts the two numbers as one, and gives the upper half for a shift to the left, or else the lower.
    pub fn funnel(&mut self, is_left: bool, high: &Number, low: &Number, count: &Number) -> Number {
        let (ty, bits) = (high.ty, high.bits());
        let (own, neighbour) = if is_left { (high, low) } else { (low, high) };
        let count = match bits.is_power_of_two() {
            true => count.low(),
            false => self.integer_with(UnsignedRem, count, bits.into()).low(),
        };
        let count = self.reinterpret(count, Type::I32);
        if high.is_native() && high.low() == low.low() {
            return Number::single(ty, self.binary(if is_left { RotateLeft } else { RotateRight }, own.low(), count));
        } else if high.is_native() {
            return Number::single(ty, self.shift_in(is_left, own.low(), neighbour.low(), count));
        }
        let count = self.binary_with(And, count, (bits.next_power_of_two() - 1).into());
        let (forth, back) = if is_left { (ShiftLeft, ShiftRight) } else { (ShiftRight, ShiftLeft) };
        let [one, most] = [1, bits - 1].map(|count| self.constant(Type::I32, count.into()));
        let (first, rest) = (self.shift(back, neighbour, one), self.binary(Sub, most, count));
        let (kept, entering) = (self.shift(forth, own, count), self.shift(back, &first, rest));
        self.integer(Or, &kept, &entering)
    }

    /// Adds, subtracts or multiplies. Also gives 1 if the exact result does not fit, and else 0.
    pub fn overflowing(&mut self, op: BinaryOp, extension: Extension, a: &Number, b: &Number) -> (Number, Value) {
        use Condition::*;
        if let Some(op) = OverflowOp::new(op, extension).filter(|_| a.is_native()) {
            let of = self.emit(Inst::Overflow { op, ty: a.ty.part_type(), lhs: a.low(), rhs: b.low() });
            let flag = self.emit(Inst::Result { ty: Type::I32, of, index: 1 });
            return (Number::single(a.ty, of), self.with_width(flag, 1));
        }
        let result = self.integer(op, a, b);
        let overflows = match (op, extension) {
            (Sub, Extension::Zero) => self.compare(UnsignedLess, a, b),
            (Add, Extension::Zero) => self.compare(UnsignedLess, &result, a),
            _ => {
                let bits = if op == Mul { 2 * a.bits() } else { a.bits() + 1 };
                let [a, b, kept] = [a, b, &result].map(|number| self.resize(number, bits, extension));
                let exact = self.integer(op, &a, &b);
                self.compare(NotEqual, &exact, &kept)
            }
        };
        (result, overflows)
    }

    /// Adds or subtracts.
    pub fn saturating(&mut self, op: BinaryOp, extension: Extension, a: &Number, b: &Number) -> Number {
        let (result, overflows) = self.overflowing(op, extension, a, b);
        let limit = if extension == Extension::Zero {
            self.number(a.ty, if op == Add { -1 } else { 0 })
        } else {
            let sign = self.integer_with(ShiftRightSigned, a, i64::from(a.bits()) - 1);
            let greatest = self.signed_limit(a.ty, |limb| !limb);
            self.integer(Xor, &sign, &greatest)
        };
        self.choose(overflows, &limit, &result)
    }

    pub fn magnitude(&mut self, number: &Number) -> Number {
        let is_negative = self.compare_with(Condition::SignedLess, number, 0);
        self.negate_if(is_negative, number)
    }

    /// Gives -1, 0 or 1 as an integer of `bits` bits.
    pub fn order(&mut self, less: Condition, a: &Number, b: &Number, bits: u32) -> Number {
        let (is_less, is_greater) = (self.compare(less, a, b), self.compare(less, b, a));
        let order = Number::single(Scalar::Int(32), self.binary(Sub, is_greater, is_less));
        self.resize(&order, bits, Extension::Sign)
    }
}
