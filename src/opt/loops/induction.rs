//! Induction variables and trip counts.
//!
//! Arithmetic wraps, so an index that is extended to 64 bits is linear only as long as it does not. That is taken from `nsw`
//! or `nuw` where a counter has it, and otherwise becomes a test before the loop.

use rustc_hash::FxHashMap;

use super::body::{Body, Test};
use super::draft::Draft;
use super::shape::Counter;
use crate::ir::{BinaryOp, Cell, Condition, Extension, Function, Inst, Type, UnaryOp, Value};

/// In round `k`, counted from zero, a value is `base + constant + step * k` in the arithmetic of its type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Linear {
    /// Invariant.
    pub base: Value,
    pub constant: i64,
    pub step: i64,
}

/// How often one exit lets the loop go on, at least.
pub struct Bound {
    /// Without this, the exit is taken in the first round.
    pub holds_if: Option<Value>,
    /// An unsigned `I64`.
    pub rounds: Value,
}

#[derive(Default)]
pub struct Inductions {
    known: FxHashMap<Value, Option<Linear>>,
    /// The extensions of 32-bit values that were taken not to wrap.
    assumed: Vec<(Linear, Extension)>,
}

impl Linear {
    pub fn first(self, draft: &mut Draft) -> Value {
        draft.with_constant(BinaryOp::Add, self.base, self.constant)
    }

    /// Its value in the round of a number, which is an `I64`.
    pub fn at(self, draft: &mut Draft, round: Value) -> Value {
        let round = draft.resize(round, draft.function.type_of(self.base));
        let distance = draft.with_constant(BinaryOp::Mul, round, self.step.wrapping_abs());
        let moved = draft.binary(if self.step < 0 { BinaryOp::Sub } else { BinaryOp::Add }, self.base, distance);
        draft.with_constant(BinaryOp::Add, moved, self.constant)
    }

    /// Its value in the last of so many rounds.
    pub fn last(self, draft: &mut Draft, rounds: Value) -> Value {
        Self { constant: self.constant.wrapping_sub(self.step), ..self }.at(draft, rounds)
    }

    fn scaled(self, draft: &mut Draft, factor: i64) -> Self {
        let base = draft.with_constant(BinaryOp::Mul, self.base, factor);
        Self { base, constant: self.constant.wrapping_mul(factor), step: self.step.wrapping_mul(factor) }
    }
}

impl Inductions {
    pub fn linear(&mut self, draft: &mut Draft, body: &Body, value: Value) -> Option<Linear> {
        if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let ty = draft.function.type_of(value);
        let found = ty.is_integer().then(|| self.derive(draft, body, value)).flatten().map(|linear| {
            let [constant, step] = [linear.constant, linear.step].map(|number| ty.signed(number as u64));
            Linear { constant, step, ..linear }
        });
        let found = found.filter(|linear| linear.step.unsigned_abs() < 1 << 30);
        self.known.insert(value, found);
        found
    }

    fn derive(&mut self, draft: &mut Draft, body: &Body, value: Value) -> Option<Linear> {
        use BinaryOp::*;
        let (inst, ty) = (draft.function[value], draft.function.type_of(value));
        let mut linear = |draft: &mut Draft, operand| self.linear(draft, body, operand);
        let fixed = |base, constant| Linear { base, constant, step: 0 };
        Some(match inst {
            Inst::Const { bits, .. } => fixed(draft.constant(ty, 0), bits as i64),
            Inst::Address { symbol, offset } => fixed(draft.function.leaf(Inst::Address { symbol, offset: 0 }), offset),
            Inst::SlotAddress { slot, offset } => {
                fixed(draft.function.leaf(Inst::SlotAddress { slot, offset: 0 }), offset.into())
            }
            _ if !draft.varies(value) => fixed(value, 0),
            Inst::Param { .. } => {
                let carried = body.carried.iter().find(|carried| carried.param == value)?;
                Linear { step: carried.counter?.step, ..linear(draft, carried.initial)? }
            }
            Inst::Binary { op: op @ (Add | Sub), lhs, rhs, .. } => {
                let (a, b) = (linear(draft, lhs)?, linear(draft, rhs)?);
                let combine = if op == Add { i64::wrapping_add } else { i64::wrapping_sub };
                let base = draft.binary(op, a.base, b.base);
                Linear { base, constant: combine(a.constant, b.constant), step: combine(a.step, b.step) }
            }
            Inst::Binary { op: op @ (Mul | ShiftLeft), lhs, rhs, .. } => {
                let bits = draft.function.as_constant(rhs)?;
                let factor = if op == Mul { bits } else { 1 << (bits % u64::from(ty.bits())) };
                linear(draft, lhs)?.scaled(draft, ty.signed(factor))
            }
            Inst::Unary { op: UnaryOp::Negate, arg, .. } => linear(draft, arg)?.scaled(draft, -1),
            Inst::Unary { op: UnaryOp::Truncate, arg, .. } => {
                let wide = linear(draft, arg)?;
                Linear { base: draft.resize(wide.base, ty), ..wide }
            }
            Inst::Unary { op, arg, .. } if let Some((Cell::I32, extension)) = op.extension() => {
                let narrow = linear(draft, arg)?;
                let mut wide = Linear { base: draft.unary(op, ty, narrow.base), ..narrow };
                if draft.function.as_constant(narrow.base) == Some(0) {
                    wide.constant = Cell::I32.extend(narrow.constant as u64, extension) as i64;
                }
                if !never_wraps(draft.function, body, arg, extension) && !self.assumed.contains(&(wide, extension)) {
                    self.assumed.push((wide, extension));
                }
                wide
            }
            _ => return None,
        })
    }

    pub fn bound(&mut self, draft: &mut Draft, body: &Body, test: Test) -> Option<Bound> {
        use Condition::*;
        let (lhs, rhs) = (self.linear(draft, body, test.lhs)?, self.linear(draft, body, test.rhs)?);
        // The test becomes one of a value that the other gains on.
        let closing = lhs.step - rhs.step;
        let (condition, low, high) = match closing {
            _ if (lhs.step == 0) == (rhs.step == 0) => return None,
            1.. => (test.condition, lhs, rhs),
            _ => (test.condition.swapped(), rhs, lhs),
        };
        let (is_at_most, slack) = match condition {
            NotEqual => (None, 0),
            SignedLess => (Some(SignedLessEqual), closing.abs() - 1),
            UnsignedLess => (Some(UnsignedLessEqual), closing.abs() - 1),
            SignedLessEqual | UnsignedLessEqual => (Some(condition), closing.abs()),
            _ => return None,
        };
        let holds_if = is_at_most.map(|condition| {
            let (low, high) = (low.first(draft), high.first(draft));
            draft.compare(condition.swapped(), high, low)
        });
        let gap = match draft.function[high.base] {
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if lhs == low.base && draft.function[rhs].is_leaf() => rhs,
            _ => draft.binary(BinaryOp::Sub, high.base, low.base),
        };
        let gap = draft.with_constant(BinaryOp::Add, gap, high.constant.wrapping_sub(low.constant));
        let gap = draft.resize(gap, Type::I64);
        // Should this sum wrap, the bound is only lower than it could be.
        let gap = draft.with_constant(BinaryOp::Add, gap, slack);
        Some(Bound { holds_if, rounds: draft.with_constant(BinaryOp::UnsignedDiv, gap, closing.abs()) })
    }

    pub fn assumes_anything(&self) -> bool {
        !self.assumed.is_empty()
    }

    /// The condition under which all that was found holds for so many rounds. It also holds them below 2^32 if
    /// `limits_rounds` is set, so that no product of them and a step wraps.
    pub fn condition(&self, draft: &mut Draft, rounds: Value, limits_rounds: bool) -> Value {
        let mut all = if limits_rounds || !self.assumed.is_empty() { rounds } else { draft.constant(Type::I64, 0) };
        for &(linear, extension) in &self.assumed {
            let bias = if extension == Extension::Sign { 1 << 31 } else { 0 };
            let biased = Linear { constant: linear.constant + bias, ..linear };
            let first = (linear.constant != 0).then(|| biased.first(draft));
            for end in first.into_iter().chain([biased.last(draft, rounds)]) {
                all = draft.binary(BinaryOp::Or, all, end);
            }
        }
        let excess = draft.with_constant(BinaryOp::ShiftRight, all, 32);
        draft.compare_with(Condition::Equal, excess, 0)
    }
}

/// Whether a value is a counter that promises not to wrap, or that an exit stops before it can.
fn never_wraps(function: &Function, body: &Body, value: Value, extension: Extension) -> bool {
    let Some(carried) = body.carried.iter().find(|carried| carried.param == value) else { return false };
    let Some(Counter { step, no_wrap }) = carried.counter else { return false };
    let is_natural = step > 0 && function.as_constant(carried.initial).is_some_and(|bits| bits < 1 << 30);
    let stops = |test: &Test| test.condition == Condition::SignedLess && [value, carried.next].contains(&test.lhs);
    is_natural && (no_wrap.signed || step == 1 && body.tests.iter().any(stops))
        || if extension == Extension::Sign { no_wrap.signed } else { no_wrap.unsigned && step > 0 }
}
