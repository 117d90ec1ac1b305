//! The numbers that an integer can be.

use rustc_hash::FxHashMap;

use super::idioms::{as_clamp, as_extreme, as_magnitude};
use crate::ir::{BinaryOp, Cell, Extension, Function, Inst, UnaryOp, Value, VectorOp};

/// How many operations are looked through.
const DEPTH: u32 = 24;

/// Both ends are included, and read as signed numbers of the value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Range(pub i64, pub i64);

#[derive(Default)]
pub struct Ranges(FxHashMap<Value, Range>);

impl Range {
    pub const MASK: Self = Self(-1, 0);

    /// All that extending so many bytes can give, as far as an `i64` holds it.
    pub fn of(bytes: usize, extension: Extension) -> Self {
        let most = i64::MAX >> (64 - 8 * bytes);
        if extension == Extension::Sign { Self(!most, most) } else { Self(0, most.saturating_mul(2) | 1) }
    }

    /// Whether each number is the extension of its low bytes.
    pub fn fits(self, bytes: usize, extension: Extension) -> bool {
        self.union(Self::of(bytes, extension)) == Self::of(bytes, extension)
    }

    /// How the numbers follow from their low bytes, if they do.
    pub fn extension(self, bytes: usize) -> Option<Extension> {
        [Extension::Zero, Extension::Sign].into_iter().find(|&extension| self.fits(bytes, extension))
    }

    /// The fewest bytes from which the numbers follow.
    pub fn size(self) -> usize {
        [1, 2, 4].into_iter().find(|&bytes| self.extension(bytes).is_some()).unwrap_or(8)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}

impl Ranges {
    pub fn of(&mut self, function: &Function, value: Value) -> Range {
        self.within(function, value, DEPTH)
    }

    /// Takes a parameter to stay within a range.
    pub fn assume(&mut self, param: Value, range: Range) {
        self.0.insert(param, range);
    }

    fn within(&mut self, function: &Function, value: Value, depth: u32) -> Range {
        if let Some(&range) = self.0.get(&value) {
            return range;
        }
        let all = Range::of(function.type_of(value).bits() as usize / 8, Extension::Sign);
        let derived = depth.checked_sub(1).and_then(|depth| self.derive(function, value, depth));
        let range = derived.filter(|range| range.union(all) == all).unwrap_or(all);
        self.0.insert(value, range);
        range
    }

    /// The result may exceed the type, if the operation can wrap.
    fn derive(&mut self, function: &Function, value: Value, depth: u32) -> Option<Range> {
        use BinaryOp::*;
        let mut of = |operand: Value| self.within(function, operand, depth);
        Some(match function[value] {
            Inst::Const { ty, bits } => Range(ty.signed(bits), ty.signed(bits)),
            Inst::Compare { .. } => Range(0, 1),
            Inst::Load { cell: cell @ (Cell::I8 | Cell::I16 | Cell::I32), extension, .. } => {
                Range::of(cell.bytes() as usize, extension)
            }
            Inst::Unary { op, arg, .. } if let Some((cell, extension)) = op.extension() => {
                let (range, bytes) = (of(arg), cell.bytes() as usize);
                if range.fits(bytes, extension) { range } else { Range::of(bytes, extension) }
            }
            Inst::Unary { op: UnaryOp::Truncate, arg, .. } => of(arg),
            Inst::Unary { op: UnaryOp::Negate, arg, .. } => Range(of(arg).1.checked_neg()?, of(arg).0.checked_neg()?),
            Inst::Select { .. } if let Some(arg) = as_magnitude(function, value) => {
                Range(0, of(arg).1.max(of(arg).0.checked_neg()?))
            }
            Inst::Select { .. } if let Some((arg, Range(least, most))) = as_clamp(function, value) => {
                Range(of(arg).0.clamp(least, most), of(arg).1.clamp(least, most))
            }
            Inst::Select { if_true, if_false, .. } => match (as_extreme(function, value), of(if_true), of(if_false)) {
                (Some((VectorOp::Min, ..)), a, b) => Range(a.0.min(b.0), a.1.min(b.1)),
                (Some((VectorOp::Max, ..)), a, b) => Range(a.0.max(b.0), a.1.max(b.1)),
                (Some((VectorOp::UnsignedMin, ..)), a, b) if a.0 >= 0 || b.0 >= 0 => {
                    Range(0, [a, b].iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?)
                }
                (_, a, b) => a.union(b),
            },
            Inst::Binary { op, ty, lhs, rhs, .. } => {
                let (a, b) = (of(lhs), of(rhs));
                let count = function.as_constant(rhs).map(|count| count as u32 % ty.bits());
                let product = |b: Range| {
                    let corners =
                        [a.0.checked_mul(b.0)?, a.0.checked_mul(b.1)?, a.1.checked_mul(b.0)?, a.1.checked_mul(b.1)?];
                    corners.map(|corner| Range(corner, corner)).into_iter().reduce(Range::union)
                };
                match op {
                    Add => Range(a.0.checked_add(b.0)?, a.1.checked_add(b.1)?),
                    Sub => Range(a.0.checked_sub(b.1)?, a.1.checked_sub(b.0)?),
                    Mul => product(b)?,
                    ShiftLeft => {
                        product(count.filter(|&count| count < 63).map(|count| Range(1 << count, 1 << count))?)?
                    }
                    And if a.0 >= 0 || b.0 >= 0 => Range(0, [a, b].iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?),
                    And | Or | Xor => {
                        let Range(least, most) = a.union(b);
                        let ones = u64::MAX.unbounded_shr(most.max(!least).leading_zeros()) as i64;
                        Range(if least < 0 { !ones } else { 0 }, ones)
                    }
                    ShiftRight if a.0 < 0 => Range(0, (ty.mask() >> count.filter(|&count| count > 0)?) as i64),
                    ShiftRight | ShiftRightSigned => {
                        count.map_or(a.union(Range(0, 0)), |count| Range(a.0 >> count, a.1 >> count))
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }
}
