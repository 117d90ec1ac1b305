//! Division. One that is wider than the processor's is written out in place, so it needs no library.

use super::{Builder, Limbs, Number};
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Condition, Extension, Type, UnaryOp, Value};

impl Builder {
    pub(super) fn divide(&mut self, op: BinaryOp, a: &Number, b: &Number) -> Number {
        let (ty, is_signed) = (a.ty, matches!(op, Div | Rem));
        let [a, b] = [a, b].map(|it| self.filled(it, if is_signed { Extension::Sign } else { Extension::Zero }));
        if a.limbs.len() == 1 {
            return Number::single(ty, self.binary(op, a.low(), b.low()));
        }
        let [a_sign, b_sign] = [&a, &b].map(|number| match is_signed {
            true => self.test_with(Condition::SignedLess, number.top(), 0),
            false => self.constant(Type::I32, 0),
        });
        let (a, b) = (self.negate_if(a_sign, &a), self.negate_if(b_sign, &b));
        let wants_quotient = matches!(op, Div | UnsignedDiv);
        let wanted = |(quotient, remainder): (Number, Number)| if wants_quotient { quotient } else { remainder };

        let upper = self.any_of(&b.limbs[1..]);
        let is_long = self.test_with(Condition::NotEqual, upper, 0);
        let magnitude = if self.known(is_long) == Some(0) {
            wanted(self.divide_by_limb(&a, b.low()))
        } else {
            let [long, short] = [(); 2].map(|()| self.function.add_block());
            let (join, limbs) = self.add_block_for(&a.limbs);
            self.branch(is_long, (long, &[]), (short, &[]));
            for block in [long, short] {
                self.block = block;
                let both = if block == long { self.divide_by_bits(&a, &b) } else { self.divide_by_limb(&a, b.low()) };
                self.jump(join, &wanted(both).limbs);
            }
            self.block = join;
            Number { ty: a.ty, limbs }
        };
        let sign = if wants_quotient { self.binary(Xor, a_sign, b_sign) } else { a_sign };
        Number { ty, ..self.negate_if(sign, &magnitude) }
    }

    /// Gives the quotient and the remainder, as long division by one digit does.
    fn divide_by_limb(&mut self, a: &Number, divisor: Value) -> (Number, Number) {
        let mut quotient = a.clone();
        let top = a.limbs.len() - 1;
        quotient.limbs[top] = self.binary(UnsignedDiv, a.top(), divisor);
        let mut rest = self.binary(UnsignedRem, a.top(), divisor);
        // Each step needs a divisor whose top bit is set.
        let zeros = self.unary(UnaryOp::LeadingZeros, Type::I64, divisor);
        let zeros = self.reinterpret(zeros, Type::I32);
        let divisor = self.binary(ShiftLeft, divisor, zeros);
        for index in (0..top).rev() {
            let high = self.shift_in(true, rest, a.limbs[index], zeros);
            let low = self.binary(ShiftLeft, a.limbs[index], zeros);
            let digits = [self.binary_with(ShiftRight, low, 32), self.binary_with(And, low, u32::MAX.into())];
            let (first, partial) = self.divide_step(high, digits[0], divisor);
            let (second, scaled) = self.divide_step(partial, digits[1], divisor);
            let first = self.binary_with(ShiftLeft, first, 32);
            quotient.limbs[index] = self.binary(Or, first, second);
            rest = self.binary(ShiftRight, scaled, zeros);
        }
        let mut remainder = self.number(a.ty, 0);
        remainder.limbs[0] = rest;
        (quotient, remainder)
    }

    /// Divides `high * 2^32 + digit`, where `high` is below `divisor`. Gives a 32-bit quotient and the remainder.
    fn divide_step(&mut self, high: Value, digit: Value, divisor: Value) -> (Value, Value) {
        let upper = self.binary_with(ShiftRight, divisor, 32);
        let lower = self.binary_with(And, divisor, u32::MAX.into());
        // An estimate from the divisor's upper half is at most two too great.
        let estimate = self.binary(UnsignedDiv, high, upper);
        let rest = self.binary(UnsignedRem, high, upper);
        let rest = self.binary_with(ShiftLeft, rest, 32);
        let available = self.binary(Or, rest, digit);
        let owed = self.binary(Mul, estimate, lower);
        let (is_short, deficit) =
            (self.test(Condition::UnsignedLess, available, owed), self.binary(Sub, owed, available));
        let is_far_short = self.test(Condition::UnsignedGreater, deficit, divisor);
        let is_far_short = self.binary(And, is_far_short, is_short);
        let excess = self.binary(Add, is_short, is_far_short);
        let excess = self.reinterpret(excess, Type::I64);
        let returned = self.binary(Mul, excess, divisor);
        (self.binary(Sub, estimate, excess), self.binary(Sub, returned, deficit))
    }

    /// Gives the quotient and the remainder, by a loop that takes a turn for each bit of the quotient.
    fn divide_by_bits(&mut self, a: &Number, b: &Number) -> (Number, Number) {
        let [a_zeros, b_zeros] = [a, b].map(|number| self.count_zeros(UnaryOp::LeadingZeros, number));
        let (is_smaller, gap) =
            (self.test(Condition::UnsignedLess, b_zeros, a_zeros), self.binary(Sub, b_zeros, a_zeros));
        let zero = self.constant(Type::I32, 0);
        let gap = self.pick(is_smaller, zero, gap);
        let (aligned, nothing) = (self.shift(ShiftLeft, b, gap), self.number(a.ty, 0));
        let first = [&nothing.limbs[..], &a.limbs, &aligned.limbs, &[gap]].concat();
        let (turn, state) = self.add_block_for(&first);
        self.jump(turn, &first);

        self.block = turn;
        let count = a.limbs.len();
        let [quotient, rest, aligned] =
            [0, 1, 2].map(|index| Number { ty: a.ty, limbs: Limbs::from_slice(&state[index * count..][..count]) });
        let fits = self.compare(Condition::UnsignedGreaterEqual, &rest, &aligned);
        let reduced = self.integer(Sub, &rest, &aligned);
        let rest = self.choose(fits, &reduced, &rest);
        let mut quotient = self.integer_with(ShiftLeft, &quotient, 1);
        let bit = self.reinterpret(fits, Type::I64);
        quotient.limbs[0] = self.binary(Or, quotient.low(), bit);
        let (aligned, gap) = (self.integer_with(ShiftRight, &aligned, 1), state[3 * count]);
        let next = [&quotient.limbs[..], &rest.limbs, &aligned.limbs, &[self.binary_with(Sub, gap, 1)]].concat();
        let done = self.function.add_block();
        self.branch(gap, (turn, &next), (done, &[]));
        self.block = done;
        (quotient, rest)
    }
}
