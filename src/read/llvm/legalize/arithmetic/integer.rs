//! The basic operations on integers of any width.

use super::{Builder, Limbs, Number};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Condition, Extension, Inst, NoWrap, Type, UnaryOp, Value};
use crate::read::llvm::types::Scalar;

impl Builder {
    /// A constant: `bits`, sign-extended as far as the type needs.
    #[inline]
    pub fn number(&mut self, ty: Scalar, bits: i64) -> Number {
        self.number_of(ty, |index| if index == 0 { bits } else { bits >> 63 } as u64)
    }

    /// A constant with the given limbs.
    #[inline]
    pub fn number_of(&mut self, ty: Scalar, limb: impl Fn(usize) -> u64) -> Number {
        if ty == Scalar::X87 {
            return Number::single(ty, self.x87_constant(u128::from(limb(1)) << 64 | u128::from(limb(0))));
        }
        let mask = |index: usize| u64::MAX >> (64 * (index as u32 + 1)).saturating_sub(ty.bits());
        let limbs = (0..ty.parts()).map(|index| self.constant(ty.part_type(), limb(index) & mask(index)));
        Number { ty, limbs: limbs.collect() }
    }

    /// The least signed integer, or with `!`, the greatest.
    pub fn signed_limit(&mut self, ty: Scalar, flip: fn(u64) -> u64) -> Number {
        let top = ty.parts() - 1;
        self.number_of(ty, |index| flip(u64::from(index == top) << ((ty.bits() - 1) % 64)))
    }

    /// The same number, as wide as its limbs are.
    #[inline]
    pub fn filled(&mut self, number: &Number, extension: Extension) -> Number {
        let mut limbs = number.limbs.clone();
        limbs[number.limbs.len() - 1] = self.extend(number.top(), number.top_bits(), extension);
        Number { ty: Scalar::Int(number.room()), limbs }
    }

    pub fn resize(&mut self, number: &Number, bits: u32, extension: Extension) -> Number {
        let ty = Scalar::Int(bits);
        if let (&[limb], ..=64) = (&number.limbs[..], bits) {
            return Number::single(ty, self.resize_limb(limb, number.bits(), bits, extension));
        }
        let mut limbs = if bits > number.bits() { self.filled(number, extension).limbs } else { number.limbs.clone() };
        limbs[0] = self.retyped(limbs[0], ty.part_type(), extension);
        limbs.truncate(ty.parts());
        if limbs.len() < ty.parts() {
            let fill = self.beyond(limbs[limbs.len() - 1], extension);
            limbs.resize(ty.parts(), fill);
        }
        Number { ty, limbs }
    }

    /// [`Self::resize`] between widths of at most 64 bits.
    #[inline]
    pub fn resize_limb(&mut self, limb: Value, from: u32, to: u32, extension: Extension) -> Value {
        let filled = if to > from { self.extend(limb, from, extension) } else { limb };
        self.retyped(filled, Scalar::Int(to).part_type(), extension)
    }

    #[inline]
    fn retyped(&mut self, limb: Value, to: Type, extension: Extension) -> Value {
        match (self.type_of(limb), to, extension) {
            (Type::I32, Type::I64, Extension::Sign) => self.unary(UnaryOp::SignExtend32, Type::I64, limb),
            (from, ..) if from == to => limb,
            _ => self.reinterpret(limb, to),
        }
    }

    /// The limb that would come after a full top one.
    fn beyond(&mut self, top: Value, extension: Extension) -> Value {
        match extension {
            Extension::Zero => self.constant(Type::I64, 0),
            Extension::Sign => self.binary_with(ShiftRightSigned, top, 63),
        }
    }

    /// Any of LLVM's operations on two integers of one type.
    pub fn integer(&mut self, op: BinaryOp, a: &Number, b: &Number) -> Number {
        match op {
            ShiftLeft | ShiftRight | ShiftRightSigned => {
                let count = self.reinterpret(b.low(), Type::I32);
                // The IR looks at five bits of a count, or six if it shifts an `I64`.
                let count = if b.bits() < 5 { self.extend(count, b.bits(), Extension::Zero) } else { count };
                self.shift(op, a, count)
            }
            Div | Rem | UnsignedDiv | UnsignedRem => self.divide(op, a, b),
            _ if a.limbs.len() == 1 => Number::single(a.ty, self.binary(op, a.low(), b.low())),
            Add | Sub => Number { ty: a.ty, limbs: self.carry_through(op, &a.limbs, &b.limbs) },
            Mul => self.multiply(a, b),
            _ => {
                Number { ty: a.ty, limbs: a.limbs.iter().zip(&b.limbs).map(|(&a, &b)| self.binary(op, a, b)).collect() }
            }
        }
    }

    /// [`Self::integer`], with a promise that the IR can keep where one instruction has just the number's width.
    #[inline]
    pub fn integer_promising(&mut self, op: BinaryOp, promise: NoWrap, a: &Number, b: &Number) -> Number {
        let first_new = self.function.value_count();
        let result = self.integer(op, a, b);
        if promise != NoWrap::NONE
            && a.is_native()
            && result.low().index() >= first_new
            && let Inst::Binary { op: made, ty, no_wrap, .. } = &mut self.function[result.low()]
            && *made == op
            && promise.suits(op, *ty)
        {
            *no_wrap = promise;
        }
        result
    }

    /// Takes back what [`Self::integer_promising`] has promised so far.
    pub fn drop_promises(&mut self) {
        for value in (0..self.function.value_count()).map(Value::new) {
            if let Inst::Binary { no_wrap, .. } = &mut self.function[value] {
                *no_wrap = NoWrap::NONE;
            }
        }
    }

    /// [`Self::integer`] with a constant on the right.
    pub fn integer_with(&mut self, op: BinaryOp, a: &Number, b: i64) -> Number {
        let b = self.number(a.ty, b);
        self.integer(op, a, &b)
    }

    /// The negative of a number if `condition` holds, and else the number.
    pub fn negate_if(&mut self, condition: Value, number: &Number) -> Number {
        let zero = self.number(number.ty, 0);
        let negative = self.integer(Sub, &zero, number);
        self.choose(condition, &negative, number)
    }

    /// Adds or subtracts.
    fn carry_through(&mut self, op: BinaryOp, a: &[Value], b: &[Value]) -> Limbs {
        let (mut limbs, mut carry) = (Limbs::new(), self.constant(Type::I64, 0));
        for (&x, &y) in a.iter().zip(b) {
            let partial = self.binary(op, x, y);
            let whole = self.binary(op, partial, carry);
            limbs.push(whole);
            if limbs.len() < a.len() {
                let wraps = if op == Add { [(partial, y), (whole, carry)] } else { [(x, y), (partial, carry)] };
                let [first, second] = wraps.map(|(lhs, rhs)| self.test(Condition::UnsignedLess, lhs, rhs));
                let either = self.binary(Or, first, second);
                carry = self.reinterpret(either, Type::I64);
            }
        }
        limbs
    }

    fn multiply(&mut self, a: &Number, b: &Number) -> Number {
        let mut product = self.number(a.ty, 0);
        for (index, &factor) in a.limbs.iter().enumerate() {
            for (op, start) in [(Mul, index), (UnsignedMulHigh, index + 1)] {
                let upper = &mut product.limbs[start..];
                let row: Limbs = b.limbs[..upper.len()].iter().map(|&limb| self.binary(op, factor, limb)).collect();
                let sum = self.carry_through(Add, upper, &row);
                upper.copy_from_slice(&sum);
            }
        }
        product
    }

    /// Shifts by an `I32`. If that is not below the limbs' room, the result is arbitrary.
    pub fn shift(&mut self, op: BinaryOp, number: &Number, count: Value) -> Number {
        let extension = if op == ShiftRightSigned { Extension::Sign } else { Extension::Zero };
        let mut limbs = if op == ShiftLeft { number.limbs.clone() } else { self.filled(number, extension).limbs };
        if let [limb] = limbs[..] {
            return Number::single(number.ty, self.binary(op, limb, count));
        }
        let fill = self.beyond(limbs[limbs.len() - 1], extension);
        // In this order, each limb takes from those after it.
        if op == ShiftLeft {
            limbs.reverse();
        }
        for step in (0..limbs.len().next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            let is_taken = self.binary_with(And, count, 64 * step as u64);
            for index in 0..limbs.len() {
                limbs[index] = self.pick(is_taken, limbs.get(index + step).copied().unwrap_or(fill), limbs[index]);
            }
        }
        for index in 0..limbs.len() {
            limbs[index] = match limbs.get(index + 1) {
                Some(&next) => self.shift_in(op == ShiftLeft, limbs[index], next, count),
                None => self.binary(op, limbs[index], count),
            };
        }
        if op == ShiftLeft {
            limbs.reverse();
        }
        Number { ty: number.ty, limbs }
    }

    /// Shifts a whole value by `count` modulo its width, and fills the gap from its neighbour.
    pub(super) fn shift_in(&mut self, is_left: bool, value: Value, neighbour: Value, count: Value) -> Value {
        let (forth, back) = if is_left { (ShiftLeft, ShiftRight) } else { (ShiftRight, ShiftLeft) };
        let bits = u64::from(self.type_of(value).bits());
        let (kept, entering) = match self.known(count).map(|count| count % bits) {
            Some(0) => return value,
            Some(count) => (self.binary_with(forth, value, count), self.binary_with(back, neighbour, bits - count)),
            // In two steps, because one by the whole width would do nothing.
            None => {
                let (first, rest) = (self.binary_with(back, neighbour, 1), self.binary_with(Xor, count, bits - 1));
                (self.binary(forth, value, count), self.binary(back, first, rest))
            }
        };
        self.binary(Or, kept, entering)
    }

    /// Gives 0 or 1.
    pub fn compare(&mut self, condition: Condition, a: &Number, b: &Number) -> Value {
        use Condition::*;
        let unsigned = match condition {
            SignedLess => UnsignedLess,
            SignedLessEqual => UnsignedLessEqual,
            SignedGreater => UnsignedGreater,
            SignedGreaterEqual => UnsignedGreaterEqual,
            _ => condition,
        };
        let extension = if unsigned == condition { Extension::Zero } else { Extension::Sign };
        let [a_top, b_top] = [a, b].map(|number| self.extend(number.top(), number.top_bits(), extension));
        if a.limbs.len() == 1 {
            return self.test(condition, a_top, b_top);
        }
        let lower = a.limbs.iter().zip(&b.limbs).map(|(&a, &b)| (a, b, unsigned)).take(a.limbs.len() - 1);
        let pairs = lower.chain([(a_top, b_top, condition)]);
        if matches!(condition, Equal | NotEqual) {
            let differences: Limbs = pairs.map(|(a, b, _)| self.binary(Xor, a, b)).collect();
            let any = self.any_of(&differences);
            return self.test_with(condition, any, 0);
        }
        let mut holds = self.test(unsigned, a.low(), b.low());
        for (a, b, condition) in pairs.skip(1) {
            let (is_tie, here) = (self.test(Equal, a, b), self.test(condition, a, b));
            holds = self.pick(is_tie, holds, here);
        }
        holds
    }

    /// [`Self::compare`] with a constant on the right.
    pub fn compare_with(&mut self, condition: Condition, a: &Number, b: i64) -> Value {
        let b = self.number(a.ty, b);
        self.compare(condition, a, &b)
    }

    /// The union of the bits of one or more values.
    pub(super) fn any_of(&mut self, values: &[Value]) -> Value {
        values[1..].iter().fold(values[0], |any, &value| self.binary(Or, any, value))
    }

    /// `condition` is true when it is not zero.
    pub fn choose(&mut self, condition: Value, if_true: &Number, if_false: &Number) -> Number {
        let limbs = if_true.limbs.iter().zip(&if_false.limbs).map(|(&a, &b)| self.pick(condition, a, b));
        Number { ty: if_true.ty, limbs: limbs.collect() }
    }

    /// Gives `a` if it compares so with `b`, and else `b`.
    pub fn keep(&mut self, condition: Condition, a: &Number, b: &Number) -> Number {
        let holds = self.compare(condition, a, b);
        self.choose(holds, a, b)
    }
}
