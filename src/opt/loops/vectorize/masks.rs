//! The vectors for a condition: masks, with all ones in the lanes of the rounds in which it holds.

use super::lanes::{Widener, lanewise};
use super::parts::Parts;
use super::range::Range;
use crate::ir::{BinaryOp, Condition, Inst, Lane, Type, UnaryOp, Value, VectorOp};

impl Widener<'_, '_> {
    /// The rounds in which an integer is not zero, in lanes of `size` bytes.
    pub fn mask(&mut self, value: Value, size: usize) -> Option<Parts> {
        if let Some(parts) = self.masks.get(&(value, size)) {
            return Some(parts.clone());
        }
        let parts = match self.inst(value) {
            _ if !self.out.draft.varies(value) => {
                let holds = self.out.draft.compare_with(Condition::NotEqual, value, 0);
                let ones = self.out.draft.unary(UnaryOp::Negate, Type::I32, holds);
                let vector = self.out.splat(ones, 4);
                self.out.repeated(vector, size)
            }
            Inst::Compare { condition, ty, lhs, rhs } => {
                let own = self.comparison_size(condition, lhs, rhs);
                let (parts, is_negated) = self.comparison(condition, ty, [lhs, rhs], own)?;
                let parts = self.out.resized(parts, own, size, Range::MASK);
                if is_negated { self.out.each_with_bits(VectorOp::Xor, size, &parts, -1) } else { parts }
            }
            Inst::Binary { op: op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Xor), lhs, rhs, .. }
                if self.is_flag(lhs) && self.is_flag(rhs) =>
            {
                let (a, b) = (self.mask(lhs, size)?, self.mask(rhs, size)?);
                self.out.each(lanewise(op)?, Lane::of_bytes(size), &[&a, &b])
            }
            _ => {
                let comparison = self.out.draft.compare_with(Condition::NotEqual, value, 0);
                self.mask(comparison, size)?
            }
        };
        self.masks.insert((value, size), parts.clone());
        Some(parts)
    }

    /// The narrowest lanes that decide a comparison. In a range check, `x - low < span`, the difference may wrap.
    pub fn comparison_size(&mut self, condition: Condition, lhs: Value, rhs: Value) -> usize {
        use Condition::*;
        let (exact, limit) = (self.exact_size(&[lhs, rhs]), self.out.draft.function.as_constant(rhs));
        let (UnsignedLess | UnsignedLessEqual | UnsignedGreater | UnsignedGreaterEqual, Some(limit @ ..=0xffff)) =
            (condition, limit)
        else {
            return exact;
        };
        let (Range(least, most), limit) = (self.range(lhs), limit as i64);
        let decides = |&size: &usize| most.max(limit) < 1 << (8 * size) && least > limit - (1 << (8 * size));
        [1, 2].into_iter().filter(decides).find(|size| (self.natural_size(lhs)..exact).contains(size)).unwrap_or(exact)
    }

    fn is_flag(&mut self, value: Value) -> bool {
        self.range(value).union(Range(0, 1)) == Range(0, 1)
    }

    /// Gives a mask, and whether it is the opposite of the one that was asked for.
    fn comparison(
        &mut self,
        condition: Condition,
        ty: Type,
        operands: [Value; 2],
        size: usize,
    ) -> Option<(Parts, bool)> {
        use Condition::*;
        let (op, is_swapped, is_negated) = match condition {
            Equal => (VectorOp::Equal, false, false),
            NotEqual => (VectorOp::Equal, false, true),
            SignedGreater | FloatGreater => (VectorOp::Greater, false, false),
            SignedLess | FloatLess => (VectorOp::Greater, true, false),
            SignedLessEqual => (VectorOp::Greater, false, true),
            SignedGreaterEqual => (VectorOp::Greater, true, true),
            UnsignedGreater => (VectorOp::UnsignedGreater, false, false),
            UnsignedLess => (VectorOp::UnsignedGreater, true, false),
            UnsignedLessEqual => (VectorOp::UnsignedGreater, false, true),
            UnsignedGreaterEqual => (VectorOp::UnsignedGreater, true, true),
            FloatGreaterEqual => (VectorOp::GreaterEqual, false, false),
            FloatLessEqual => (VectorOp::GreaterEqual, true, false),
            Ordered => (VectorOp::Ordered, false, false),
            Unordered => (VectorOp::Unordered, false, false),
        };
        let (op, lane) = match ty {
            Type::F32 => (op, Lane::F32),
            Type::F64 => (op, Lane::F64),
            _ if size < self.exact_size(&operands) => (op, Lane::of_bytes(size)),
            _ => (self.ordering(op, &operands, size), Lane::of_bytes(size)),
        };
        let (mut a, mut b, mut op) = (self.lanes(operands[0], size)?, self.lanes(operands[1], size)?, op);
        // There are only signed comparisons. Done here, an invariant's sign is flipped before the loop.
        if op == VectorOp::UnsignedGreater {
            [a, b] = [a, b].map(|parts| self.out.each_with_bits(VectorOp::Xor, size, &parts, lane.sign_bit() as i64));
            op = VectorOp::Greater;
        }
        Some((self.out.each(op, lane, &if is_swapped { [&b, &a] } else { [&a, &b] }), is_negated))
    }

    pub fn blend(&mut self, condition: Value, if_true: Value, if_false: Value, lane: Lane) -> Option<Parts> {
        let size = lane.bytes();
        let (mask, a, b) = (self.mask(condition, size)?, self.lanes(if_true, size)?, self.lanes(if_false, size)?);
        let [zero, ones] = [0, -1].map(|bits| self.out.uniform(size, bits));
        Some(if b[0] == zero {
            self.out.each(VectorOp::And, lane, &[&mask, &a])
        } else if a[0] == zero {
            let opposite = self.out.each_with(VectorOp::Xor, lane, &mask, ones);
            self.out.each(VectorOp::And, lane, &[&opposite, &b])
        } else if a[0] == ones {
            self.out.each(VectorOp::Or, lane, &[&mask, &b])
        } else {
            self.out.each(VectorOp::Blend, lane, &[&mask, &a, &b])
        })
    }
}
