//! Arithmetic that C does in wide numbers, and that has its own instructions for narrow lanes.

use super::idioms::as_clamp;
use super::lanes::Widener;
use super::parts::Parts;
use super::range::Range;
use crate::ir::{BinaryOp, Extension, Features, Inst, Lane, Value, VectorOp};

/// An instruction that gives a value exactly, in lanes of `size` bytes.
#[derive(Clone, Copy)]
pub struct Narrow {
    pub size: usize,
    op: VectorOp,
    operands: [Value; 2],
}

impl Widener<'_, '_> {
    pub fn as_narrow(&mut self, value: Value) -> Option<Narrow> {
        match self.inst(value) {
            Inst::Select { .. } => self.as_saturation(value),
            Inst::Binary { op: BinaryOp::ShiftRight | BinaryOp::ShiftRightSigned, lhs, rhs, .. } if self.is(rhs, 1) => {
                self.as_average(lhs)
            }
            _ => None,
        }
        .filter(|narrow| narrow.size >= self.out.narrowest)
    }

    pub fn narrow(&mut self, Narrow { size, op, operands }: Narrow) -> Option<Parts> {
        self.extra += 2;
        if matches!(op, VectorOp::Pack | VectorOp::UnsignedPack) {
            let own = self.natural_size(operands[0]).max(if self.range(operands[0]).fits(2, Extension::Sign) {
                2
            } else {
                4
            });
            let parts = self.lanes(operands[0], own.max(2 * size))?;
            return Some(self.out.packed(parts, own.max(2 * size), size, op));
        }
        let (a, b) = (self.lanes(operands[0], size)?, self.lanes(operands[1], size)?);
        Some(self.out.each(op, Lane::of_bytes(size), &[&a, &b]))
    }

    fn is(&self, value: Value, bits: u64) -> bool {
        self.out.draft.function.as_constant(value) == Some(bits)
    }

    /// Whether values are at hand in lanes of `size` bytes, which hold all of them.
    pub fn are_narrow(&mut self, values: &[Value], size: usize, extension: Extension) -> bool {
        self.joint_range(values).fits(size, extension) && self.exact_size(values) <= size
    }

    fn as_saturation(&mut self, value: Value) -> Option<Narrow> {
        use Extension::{Sign, Zero};
        let (arg, Range(least, most)) =
            as_clamp(self.out.draft.function, value).filter(|_| self.size_of(value) == 4)?;
        let own = self.range(arg);
        let saturates = |&(size, extension): &(usize, Extension)| {
            let lane = Range::of(size, extension);
            own.union(lane) != lane && least.max(own.0) == lane.0.max(own.0) && most.min(own.1) == lane.1.min(own.1)
        };
        let (size, extension) = [(1, Zero), (1, Sign), (2, Zero), (2, Sign)].into_iter().find(saturates)?;
        let (op, operands) = match (self.inst(arg), extension) {
            (Inst::Binary { op: op @ (BinaryOp::Add | BinaryOp::Sub), lhs, rhs, .. }, _)
                if self.are_narrow(&[lhs, rhs], size, extension) =>
            {
                let op = match (op, extension) {
                    (BinaryOp::Add, Sign) => VectorOp::AddSaturated,
                    (BinaryOp::Add, Zero) => VectorOp::UnsignedAddSaturated,
                    (_, Sign) => VectorOp::SubSaturated,
                    (_, Zero) => VectorOp::UnsignedSubSaturated,
                };
                (op, [lhs, rhs])
            }
            (_, Sign) => (VectorOp::Pack, [arg; 2]),
            (_, Zero) if size == 1 => (VectorOp::UnsignedPack, [arg; 2]),
            _ => return None,
        };
        Some(Narrow { size, op, operands })
    }

    /// `a + b + 1`, which is about to be halved.
    fn as_average(&mut self, sum: Value) -> Option<Narrow> {
        let Inst::Binary { op: BinaryOp::Add, lhs: both, rhs: one, .. } = self.inst(sum) else { return None };
        let Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } = self.inst(both) else { return None };
        let size =
            [1, 2].into_iter().find(|&size| self.is(one, 1) && self.are_narrow(&[lhs, rhs], size, Extension::Zero))?;
        Some(Narrow { size, op: VectorOp::Average, operands: [lhs, rhs] })
    }

    /// A product of factors that fit half of its lanes, for which there are quicker instructions.
    pub fn short_product(&mut self, a: Value, b: Value, size: usize) -> Option<Parts> {
        let range = self.joint_range(&[a, b]);
        if size == 8 && range.fits(4, Extension::Zero) {
            let [a, b] = [self.lanes(a, 8)?, self.lanes(b, 8)?];
            let cost = self.out.cost + a.len();
            // Selection takes these masks as the sign that one `pmuludq` will do.
            let [a, b] = [a, b].map(|parts| self.out.extended_within(&parts, 8, 4, Extension::Zero));
            let product = self.out.each(VectorOp::Mul, Lane::I64, &[&a, &b]);
            self.out.cost = cost;
            return Some(product);
        }
        if size != 4 || !range.fits(2, Extension::Sign) || self.out.has(Features::AVX2) && range.0 < 0 {
            return None;
        }
        // Of the two products in each lane, the upper is zero.
        let (a, b) = if self.range(a).0 < 0 { (b, a) } else { (a, b) };
        let (mut low, other) = (self.lanes(a, 4)?, self.lanes(b, 4)?);
        if self.range(a).0 < 0 {
            low = self.out.extended_within(&low, 4, 2, Extension::Zero);
        }
        Some(self.out.each(VectorOp::DotProduct, Lane::I32, &[&low, &other]))
    }
}
