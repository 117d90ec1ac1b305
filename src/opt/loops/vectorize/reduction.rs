//! Reductions: integers into which each round combines a term, by an operation whose order does not matter.
//!
//! The vector loop keeps one vector of partial results. Since any lane may take any term, sums can use the instructions
//! that widen and add at once.

use rustc_hash::FxHashMap;

use super::idioms::{as_extreme, as_magnitude};
use super::lanes::{Widener, lanewise};
use super::parts::{Emitter, Parts};
use super::range::{Range, Ranges};
use crate::ir::{BinaryOp, Cell, Condition, Extension, Inst, Lane, Type, UnaryOp, Value, VectorOp};
use crate::opt::loops::body::Carried;
use crate::opt::loops::draft::Draft;

#[derive(Clone, Copy)]
pub struct Reduction {
    op: VectorOp,
    /// All that one round contributes. It does not depend on the result so far.
    term: Value,
    /// The result is always this extension of its low bytes, as when C counts in a `char`. Only those are computed.
    kept: (usize, Extension),
    /// The result becomes this invariant if the term is 1 in any round.
    replacement: Option<Value>,
}

/// A reduction in the vector loop.
#[derive(Clone, Copy)]
pub struct Accumulator {
    reduction: Reduction,
    /// What combines lanes of this size. An extreme of narrow numbers stays narrow.
    op: VectorOp,
    size: usize,
    extension: Extension,
    param: Value,
    /// The terms of this pass through the vector loop. They are combined first, so that it waits for the last only once.
    terms: Option<Value>,
}

struct Finder<'d, 'f> {
    draft: &'d mut Draft<'f>,
    param: Value,
    ranges: Ranges,
    kept: usize,
    op: Option<VectorOp>,
    replacement: Option<Value>,
    terms: FxHashMap<Value, Value>,
}

impl Reduction {
    pub fn find(draft: &mut Draft, Carried { param, initial, next, .. }: Carried) -> Option<Self> {
        use Extension::{Sign, Zero};
        let whole = Some(draft.function.type_of(param)).filter(|ty| ty.is_integer())?.bits() as usize / 8;
        // By induction, the parameter stays within a range if it starts there, and no round takes it out.
        [(1, Zero), (1, Sign), (2, Zero), (2, Sign), (whole, Sign)].into_iter().find_map(|kept @ (size, extension)| {
            let mut ranges = Ranges::default();
            if ranges.of(draft.function, initial).fits(size, extension) {
                ranges.assume(param, Range::of(size, extension));
            }
            ranges.of(draft.function, next).fits(size, extension).then_some(())?;
            let terms = FxHashMap::default();
            let mut finder = Finder { draft, param, ranges, kept: size, op: None, replacement: None, terms };
            let term = finder.term(next)??;
            let (op, replacement) = (finder.op?, finder.replacement);
            Some(Self { op, term, kept, replacement })
        })
    }

    pub fn start(self, widener: &mut Widener) -> Accumulator {
        let size = match self.op {
            op if is_extreme(op) => widener.exact_size(&[self.term]),
            _ if self.replacement.is_some() => widener.natural_size(self.term),
            _ => widener.natural_size(self.term).max(self.kept.0),
        };
        let size = size.max(16 / widener.out.width);
        let op = widener.ordering(self.op, &[self.term], size);
        let extension = widener.range(self.term).extension(size).unwrap_or(Extension::Sign);
        let param = widener.out.draft.param(widener.out.ty, 0);
        Accumulator { reduction: self, op, size, extension, param, terms: None }
    }
}

impl Finder<'_, '_> {
    /// What is combined with the parameter to give a value's kept bytes. The inner `None` is nothing.
    fn term(&mut self, value: Value) -> Option<Option<Value>> {
        if value == self.param {
            return Some(None);
        } else if let Some(&term) = self.terms.get(&value) {
            return Some(Some(term));
        }
        let ty = self.draft.function.type_of(value);
        let term = match self.draft.function[value] {
            _ if !self.draft.varies(value) && (self.op.is_none() || self.replacement == Some(value)) => {
                (self.op, self.replacement) = (Some(VectorOp::Or), Some(value));
                self.draft.constant(ty, 1)
            }
            _ if !self.draft.depends_on(value, self.param) => return None,
            _ if let Some(arg) = self.without_wrap(value) => return self.term(arg),
            Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } if !self.draft.depends_on(rhs, self.param) => {
                let negated = self.draft.unary(UnaryOp::Negate, ty, rhs);
                self.step(VectorOp::Add, lhs, negated)?
            }
            Inst::Binary { op, lhs, rhs, .. } if op != BinaryOp::Sub => self.step(lanewise(op)?, lhs, rhs)?,
            Inst::Select { condition, if_true, if_false, .. } if !self.draft.depends_on(condition, self.param) => {
                let terms = [self.term(if_true)?, self.term(if_false)?];
                let nothing = self.draft.constant(ty, identity(self.op?, self.kept));
                let nothing = ordered(self.draft, self.op?, self.kept, nothing);
                let [a, b] = terms.map(|term| term.unwrap_or(nothing));
                self.draft.select(condition, a, b)
            }
            _ => {
                let (op, a, b) = as_extreme(self.draft.function, value)?;
                let range = self.ranges.of(self.draft.function, a).union(self.ranges.of(self.draft.function, b));
                let op = match (op, range.extension(self.kept).filter(|_| !range.fits(self.kept, Extension::Sign))) {
                    (_, None) => range.fits(self.kept, Extension::Sign).then_some(op)?,
                    (VectorOp::Min | VectorOp::UnsignedMin, _) => VectorOp::UnsignedMin,
                    _ => VectorOp::UnsignedMax,
                };
                self.step(op, a, b)?
            }
        };
        self.terms.insert(value, term);
        Some(Some(term))
    }

    /// The operand of a mask or an extension that changes none of the kept bytes.
    fn without_wrap(&self, value: Value) -> Option<Value> {
        let (function, kept) = (&*self.draft.function, Lane::of_bytes(self.kept).mask());
        match function[value] {
            Inst::Unary { op, ty: Type::I32, arg } if op.extension()?.0.bytes() as usize >= self.kept => Some(arg),
            Inst::Binary { op: BinaryOp::And, lhs, rhs, .. } if function.as_constant(rhs)? & kept == kept => Some(lhs),
            _ => None,
        }
    }

    fn step(&mut self, op: VectorOp, a: Value, b: Value) -> Option<Value> {
        let (chain, new) = if self.draft.depends_on(a, self.param) { (a, b) } else { (b, a) };
        if self.draft.depends_on(new, self.param) || *self.op.get_or_insert(op) != op || self.replacement.is_some() {
            return None;
        }
        let new = ordered(self.draft, op, self.kept, new);
        Some(self.term(chain)?.map_or(new, |earlier| combine(self.draft, op, earlier, new)))
    }
}

impl Accumulator {
    /// Takes in the current rounds, and gives the terms so far.
    pub fn accumulate(&mut self, widener: &mut Widener) -> Option<Value> {
        let (term, lane) = (self.reduction.term, Lane::of_bytes(self.size));
        let is_wide_sum = self.op == VectorOp::Add && self.size >= 4;
        let parts = if is_wide_sum { summands(widener, term, self.size)? } else { widener.lanes(term, self.size)? };
        self.terms =
            self.terms.into_iter().chain(parts).reduce(|all, part| widener.out.op(self.op, lane, &[all, part]));
        widener.out.cost += widener.out.cost_of(self.op, lane);
        widener.extra += if is_extreme(self.op) { 2 } else { 1 };
        self.terms
    }

    /// Gives the parameter with its first and its next value, and the scalar after the vector loop.
    pub fn finish(self, out: &mut Emitter, initial: Value) -> ([Value; 3], Value) {
        let (Reduction { op, kept: (kept, extension), replacement, .. }, lane) =
            (self.reduction, Lane::of_bytes(self.size));
        let next = out.op(self.op, lane, &[self.param, self.terms.expect("it has accumulated")]);
        let carried = [self.param, out.uniform(self.size, identity(self.op, self.size)), next];
        let reduce = VectorOp::ALL.iter().find(|it| it.reduces_by() == Some(self.op)).expect("each has a reduction");
        let (all, draft) = (out.op(*reduce, lane, &[next]), &mut *out.draft);
        let ty = draft.function.type_of(initial);
        let all = extended(draft, all, ty, self.size, self.extension);
        let result = match replacement {
            Some(replacement) => {
                let is_replaced = draft.compare_with(Condition::NotEqual, all, 0);
                draft.select(is_replaced, replacement, initial)
            }
            None => {
                let initial = ordered(draft, op, kept, initial);
                combine(draft, op, initial, all)
            }
        };
        (carried, extended(draft, result, ty, kept, extension))
    }
}

/// The low `size` bytes of an integer, as a `ty`.
fn extended(draft: &mut Draft, value: Value, ty: Type, size: usize, extension: Extension) -> Value {
    let Some(op) =
        UnaryOp::extend(Cell::widest_within(size as u32), extension).filter(|_| 8 * size < ty.bits() as usize)
    else {
        return value;
    };
    let low = draft.resize(value, Type::I32);
    draft.unary(op, ty, low)
}

/// For an extreme, a number that is in the same order as its low `size` bytes.
fn ordered(draft: &mut Draft, op: VectorOp, size: usize, value: Value) -> Value {
    let extension = if matches!(op, VectorOp::Min | VectorOp::Max) { Extension::Sign } else { Extension::Zero };
    if is_extreme(op) { extended(draft, value, draft.function.type_of(value), size, extension) } else { value }
}

/// Vectors whose lanes of `size` bytes add up to a term's sum over the rounds.
fn summands(widener: &mut Widener, term: Value, size: usize) -> Option<Parts> {
    let (range, natural) = (widener.range(term), widener.natural_size(term));
    let (op, lane, a, b) = match widener.inst(term) {
        _ if !widener.out.draft.varies(term) => return widener.lanes(term, size),
        Inst::Select { .. }
            if let Some(difference) = as_magnitude(widener.out.draft.function, term)
                && let Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } = widener.inst(difference)
                && widener.are_narrow(&[lhs, rhs], 1, Extension::Zero) =>
        {
            widener.extra += 4;
            (VectorOp::SumDifferences, Lane::I64, widener.lanes(lhs, 1)?, widener.lanes(rhs, 1)?)
        }
        _ if natural == 1 && range.fits(1, Extension::Zero) => {
            let zero = widener.out.uniform(1, 0);
            (VectorOp::SumDifferences, Lane::I64, widener.lanes(term, 1)?, widener.out.repeated(zero, 1))
        }
        Inst::Binary { op: BinaryOp::Mul, lhs, rhs, .. }
            if size == 4 && widener.are_narrow(&[lhs, rhs], 2, Extension::Sign) =>
        {
            widener.extra += 1;
            (VectorOp::DotProduct, Lane::I32, widener.lanes(lhs, 2)?, widener.lanes(rhs, 2)?)
        }
        _ if size == 4 && natural <= 2 && range.fits(2, Extension::Sign) => {
            let ones = widener.out.uniform(2, 1);
            (VectorOp::DotProduct, Lane::I32, widener.lanes(term, 2)?, widener.out.repeated(ones, 2))
        }
        _ => return widener.lanes(term, size),
    };
    let [a, b] = [a, b].map(|parts| widener.out.cleared(parts, if op == VectorOp::DotProduct { 2 } else { 1 }));
    Some(widener.out.each(op, lane, &[&a, &b]))
}

fn is_extreme(op: VectorOp) -> bool {
    matches!(op, VectorOp::Min | VectorOp::Max | VectorOp::UnsignedMin | VectorOp::UnsignedMax)
}

fn identity(op: VectorOp, size: usize) -> i64 {
    let greatest = i64::MAX >> (64 - 8 * size);
    match op {
        VectorOp::Mul => 1,
        VectorOp::And | VectorOp::UnsignedMin => -1,
        VectorOp::Min => greatest,
        VectorOp::Max => !greatest,
        _ => 0,
    }
}

/// The operation on two scalars.
fn combine(draft: &mut Draft, op: VectorOp, a: Value, b: Value) -> Value {
    let condition = match op {
        VectorOp::Min => Condition::SignedLess,
        VectorOp::Max => Condition::SignedGreater,
        VectorOp::UnsignedMin => Condition::UnsignedLess,
        VectorOp::UnsignedMax => Condition::UnsignedGreater,
        _ => {
            return draft.binary(
                *BinaryOp::ALL.iter().find(|&&it| lanewise(it) == Some(op)).expect("it is arithmetic"),
                a,
                b,
            );
        }
    };
    let takes_first = draft.compare(condition, a, b);
    draft.select(takes_first, a, b)
}
