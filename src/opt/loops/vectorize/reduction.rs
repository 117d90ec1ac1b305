//! Reductions: integers into which each round combines a term, by an operation whose order does not matter.
//!
//! The vector loop keeps one vector of partial results. Since any lane may take any term, sums can use the instructions
//! that widen and add at once.

use rustc_hash::FxHashMap;

use super::lanes::{Widener, lanewise};
use super::parts::{Emitter, Parts};
use super::range::{as_extreme, as_magnitude};
use crate::ir::{BinaryOp, Condition, Extension, Inst, Lane, UnaryOp, Value, VectorOp};
use crate::opt::loops::body::Carried;
use crate::opt::loops::draft::Draft;

#[derive(Clone, Copy)]
pub struct Reduction {
    op: VectorOp,
    initial: Value,
    /// All that one round contributes. It does not depend on the result so far.
    term: Value,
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
    op: Option<VectorOp>,
    terms: FxHashMap<Value, Option<Value>>,
}

impl Reduction {
    pub fn find(draft: &mut Draft, Carried { param, initial, next, .. }: Carried) -> Option<Self> {
        if !draft.function.type_of(param).is_integer() {
            return None;
        }
        let mut finder = Finder { draft, param, op: None, terms: FxHashMap::default() };
        let term = finder.term(next)??;
        Some(Self { op: finder.op?, initial, term })
    }

    pub fn start(self, widener: &mut Widener) -> Accumulator {
        let size = match is_extreme(self.op) {
            true => widener.exact_size(&[self.term]).max(16 / widener.out.width),
            false => widener.size_of(self.term),
        };
        let op = widener.ordering(self.op, &[self.term], size);
        let extension = widener.range(self.term).extension(size).unwrap_or(Extension::Sign);
        let param = widener.out.draft.param(widener.out.ty, 0);
        Accumulator { reduction: self, op, size, extension, param, terms: None }
    }
}

impl Finder<'_, '_> {
    /// What is combined with the parameter to give a value. The inner `None` is nothing.
    fn term(&mut self, value: Value) -> Option<Option<Value>> {
        if value == self.param {
            return Some(None);
        } else if let Some(&term) = self.terms.get(&value) {
            return Some(term);
        }
        let ty = self.draft.function.type_of(value);
        let term = match self.draft.function[value] {
            _ if !self.draft.depends_on(value, self.param) => return None,
            Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } if !self.draft.depends_on(rhs, self.param) => {
                let negated = self.draft.unary(UnaryOp::Negate, ty, rhs);
                self.step(VectorOp::Add, lhs, negated)?
            }
            Inst::Binary { op, lhs, rhs, .. } if op != BinaryOp::Sub => self.step(lanewise(op)?, lhs, rhs)?,
            Inst::Select { condition, if_true, if_false, .. } if !self.draft.depends_on(condition, self.param) => {
                let terms = [self.term(if_true)?, self.term(if_false)?];
                let nothing = self.draft.constant(ty, identity(self.op?, ty.bits() as usize / 8));
                let [a, b] = terms.map(|term| term.unwrap_or(nothing));
                self.draft.select(condition, a, b)
            }
            _ => as_extreme(self.draft.function, value).and_then(|(op, a, b)| self.step(op, a, b))?,
        };
        self.terms.insert(value, Some(term));
        Some(Some(term))
    }

    fn step(&mut self, op: VectorOp, a: Value, b: Value) -> Option<Value> {
        let (chain, new) = if self.draft.depends_on(a, self.param) { (a, b) } else { (b, a) };
        if self.draft.depends_on(new, self.param) || *self.op.get_or_insert(op) != op {
            return None;
        }
        Some(self.term(chain)?.map_or(new, |earlier| combine(self.draft, op, earlier, new)))
    }
}

impl Accumulator {
    /// Takes in the current rounds, and gives the terms so far.
    pub fn accumulate(&mut self, widener: &mut Widener) -> Option<Value> {
        let (term, lane) = (self.reduction.term, Lane::of_bytes(self.size));
        let parts = if self.op == VectorOp::Add {
            summands(widener, term, self.size)?
        } else {
            widener.lanes(term, self.size)?
        };
        self.terms =
            self.terms.into_iter().chain(parts).reduce(|all, part| widener.out.op(self.op, lane, &[all, part]));
        widener.out.cost += widener.out.cost_of(self.op, lane);
        widener.extra += if is_extreme(self.op) { 2 } else { 1 };
        self.terms
    }

    /// Gives the parameter with its first and its next value, and the scalar after the vector loop.
    pub fn finish(self, out: &mut Emitter) -> ([Value; 3], Value) {
        let (Reduction { op, initial, .. }, lane) = (self.reduction, Lane::of_bytes(self.size));
        let next = out.op(self.op, lane, &[self.param, self.terms.expect("it has accumulated")]);
        let reduce = VectorOp::ALL.iter().find(|it| it.reduces_by() == Some(self.op)).expect("each has a reduction");
        let (mut all, ty) = (out.op(*reduce, lane, &[next]), out.draft.function.type_of(initial));
        if let Some(extend) = UnaryOp::extend(lane.cell(), self.extension).filter(|_| lane.cell() != ty.cell()) {
            all = out.draft.unary(extend, ty, all);
        }
        ([self.param, out.uniform(self.size, identity(self.op, self.size)), next], combine(out.draft, op, initial, all))
    }
}

/// Vectors whose lanes of `size` bytes add up to a term's sum over the rounds.
fn summands(widener: &mut Widener, term: Value, size: usize) -> Option<Parts> {
    let (range, natural) = (widener.range(term), widener.natural_size(term));
    let are_narrow = |widener: &mut Widener, values: &[Value], size, extension| {
        widener.joint_range(values).fits(size, extension) && widener.exact_size(values) <= size
    };
    let (op, lane, a, b) = match widener.inst(term) {
        _ if !widener.out.draft.varies(term) => return widener.lanes(term, size),
        Inst::Select { .. }
            if let Some(difference) = as_magnitude(widener.out.draft.function, term)
                && let Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } = widener.inst(difference)
                && are_narrow(widener, &[lhs, rhs], 1, Extension::Zero) =>
        {
            widener.extra += 4;
            (VectorOp::SumDifferences, Lane::I64, widener.lanes(lhs, 1)?, widener.lanes(rhs, 1)?)
        }
        _ if natural == 1 && range.fits(1, Extension::Zero) => {
            let zero = widener.out.uniform(1, 0);
            (VectorOp::SumDifferences, Lane::I64, widener.lanes(term, 1)?, widener.out.repeated(zero, 1))
        }
        Inst::Binary { op: BinaryOp::Mul, lhs, rhs, .. }
            if size == 4 && are_narrow(widener, &[lhs, rhs], 2, Extension::Sign) =>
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
