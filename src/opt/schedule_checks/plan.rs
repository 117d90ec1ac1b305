//! Decides which checks merge and which go, in one walk in reverse postorder.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Merge, OnFailure, Redundant, Schedule, Span};
use crate::analysis::{Cfg, Dominators};
use crate::ir::{BinaryOp, Block, Effect, Function, Inst, Terminator, UnaryOp, Value, evaluate};

/// Sizes and distances below this merge, so that no sum of them overflows.
const NEAR: u64 = 1 << 30;
/// How many additions of constants are looked through.
pub(super) const CHAIN_BUDGET: usize = 256;
/// How many earlier checks of the same base and length are tried as a proof.
const PROOF_BUDGET: usize = 32;

/// The base, if the offset is not a constant, and the length.
type Buffer = (Option<Value>, Value);

type Members = Vec<(Value, Span)>;

/// A check that has passed wherever its block dominates.
#[derive(Clone, Copy)]
struct Fact {
    check: Value,
    block: Block,
    displacement: u64,
    size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Known(u64),
    Unknown(Value),
}

impl Fact {
    fn implies(self, other: Fact) -> bool {
        let distance = other.displacement.wrapping_sub(self.displacement);
        match (self.size, other.size) {
            (Size::Known(size), Size::Known(other_size)) => evaluate::in_bounds(distance, other_size, size),
            (size, other_size) => distance == 0 && size == other_size,
        }
    }
}

struct Planner<'a> {
    function: &'a Function,
    dominators: Dominators,
    facts: FxHashMap<Buffer, Vec<Fact>>,
    /// The first check of each buffer since the last effect or branch, and those that will merge into it.
    open: IndexMap<Buffer, (Fact, Members), FxBuildHasher>,
    schedule: Schedule,
}

pub fn plan(function: &Function) -> Schedule {
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let (facts, open, schedule) = Default::default();
    let mut planner = Planner { function, dominators, facts, open, schedule };
    for &block in cfg.order() {
        for &value in &function[block].insts {
            match function[value] {
                Inst::Check { offset, size, length } => planner.visit(block, value, [offset, size, length]),
                inst if shows(function, inst) => planner.close(),
                _ => {}
            }
        }
        // A block that only this jump leads to is the next in the order.
        if !matches!(function[block].terminator, Terminator::Jump(edge) if cfg.predecessors(edge.block).len() == 1) {
            planner.close();
        }
    }
    planner.schedule
}

/// Whether a run could tell that the instruction was skipped. A division may end it with another signal.
fn shows(function: &Function, inst: Inst) -> bool {
    match (inst.effect(), inst) {
        (Effect::MayTrap, Inst::Binary { ty, rhs, .. }) => {
            function.as_constant(rhs).is_none_or(|divisor| divisor == 0 || divisor == ty.mask())
        }
        (Effect::MayTrap, Inst::Assembly { .. }) => true,
        (effect, _) => effect == Effect::Acts,
    }
}

/// Splits a value into a base and a constant that is added to it, modulo 2^64.
fn split(function: &Function, mut value: Value) -> (Option<Value>, u64) {
    let mut sum: u64 = 0;
    for _ in 0..CHAIN_BUDGET {
        let constant = |operand| function.as_constant(operand);
        let (inner, addend) = match function[value] {
            Inst::Const { bits, .. } => return (None, sum.wrapping_add(bits)),
            Inst::Unary { op: UnaryOp::Copy, arg, .. } => (arg, 0),
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if let Some(bits) = constant(rhs) => (lhs, bits),
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if let Some(bits) = constant(lhs) => (rhs, bits),
            Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } if let Some(bits) = constant(rhs) => {
                (lhs, bits.wrapping_neg())
            }
            _ => break,
        };
        (value, sum) = (inner, sum.wrapping_add(addend));
    }
    (Some(value), sum)
}

impl Planner<'_> {
    fn visit(&mut self, block: Block, check: Value, [offset, size, length]: [Value; 3]) {
        let (base, displacement) = split(self.function, offset);
        let size = self.function.as_constant(size).map_or(Size::Unknown(size), Size::Known);
        if let (None, Size::Known(size), Some(length)) = (base, size, self.function.as_constant(length))
            && evaluate::in_bounds(displacement, size, length)
        {
            return self.schedule.redundant.push(Redundant { check, implied_by: None });
        }
        let fact = Fact { check, block, displacement, size };
        let facts = self.facts.entry((base, length)).or_default();
        let mut recent = facts.iter().rev().take(PROOF_BUDGET);
        if let Some(proof) = recent.find(|known| known.implies(fact) && self.dominators.dominates(known.block, block)) {
            return self.schedule.redundant.push(Redundant { check, implied_by: Some(proof.check) });
        }
        facts.push(fact);
        if let Size::Known(size @ ..NEAR) = size {
            let (first, members) = self.open.entry((base, length)).or_insert((fact, Vec::new()));
            let start = displacement.wrapping_sub(first.displacement) as i64;
            if start.unsigned_abs() < NEAR {
                members.push((check, Span { start, size }));
            }
        }
    }

    fn close(&mut self) {
        while let Some((buffer, (first, members))) = self.open.pop() {
            if members.len() < 2 {
                continue;
            }
            let mut spans: Vec<Span> = members.iter().map(|&(_, span)| span).collect();
            spans.sort_by_key(|span| span.start);
            let (start, mut end, mut has_gap) = (spans[0].start, spans[0].start, false);
            for span in spans {
                has_gap |= span.start > end;
                end = end.max(span.end());
            }
            let span = Span { start, size: end.abs_diff(start) };
            let displacement = first.displacement.wrapping_add_signed(start);
            // Once the lowest member has passed, its offset is at most the length.
            let starts_low = (buffer.0.is_none() && displacement < 1 << 63) || self.is_low(buffer.1);
            let on_failure = if has_gap && !starts_low { OnFailure::Recheck } else { OnFailure::Trap };
            if on_failure == OnFailure::Trap {
                let widened = Fact { displacement, size: Size::Known(span.size), ..first };
                self.facts.entry(buffer).or_default().push(widened);
            }
            self.schedule.merges.push(Merge { members, span, on_failure });
        }
    }

    /// Whether a value is surely below 2^63.
    fn is_low(&self, value: Value) -> bool {
        matches!(
            self.function[value],
            Inst::Const { bits: ..0x8000_0000_0000_0000, .. } | Inst::Unary { op: UnaryOp::ZeroExtend32, .. }
        )
    }
}
