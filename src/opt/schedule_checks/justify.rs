//! The verifier of a schedule. It derives every fact again from the function, so that a fault in the planner stops
//! the build instead of weakening a check.

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::CHAIN_BUDGET;
use super::{Merge, OnFailure, Redundant, Schedule};
use crate::analysis::{Cfg, Dominators};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{BinaryOp, Block, Effect, Function, Inst, Ordering, Terminator, Type, UnaryOp, Value, evaluate};

/// A check, and where it stands.
#[derive(Clone, Copy)]
struct Site {
    block: Block,
    /// Checks that have the same stretch run one after the other, with nothing observable between them.
    stretch: u32,
    sequence: usize,
    /// The offset is `root + constant`.
    root: Option<Value>,
    constant: u64,
    size: Value,
    length: Value,
}

struct Judge<'a> {
    function: &'a Function,
    dominators: Dominators,
    sites: FxHashMap<Value, Site>,
    /// The merges that prove their whole span, by their first check.
    widened: FxHashMap<Value, &'a Merge>,
}

pub fn justify(function: &Function, schedule: &Schedule) -> Result<()> {
    let cfg = Cfg::new(function);
    let trapping = schedule.merges.iter().filter(|merge| merge.on_failure == OnFailure::Trap);
    let widened = trapping.map(|merge| (merge.members[0].0, merge)).collect();
    let judge = Judge { function, dominators: Dominators::new(&cfg), sites: sites(function, &cfg), widened };
    let refuse = |check, reason| {
        Diagnostic::new(ErrorKind::Internal, format!("a scheduled check is not justified: {reason}"))
            .at(function.position_of(check))
            .help("build without `--checks=schedule`, and report this")
    };
    let mut changed = FxHashSet::default();
    let members = schedule.merges.iter().flat_map(|merge| &merge.members).map(|&(check, _)| check);
    for check in members.chain(schedule.redundant.iter().map(|entry| entry.check)) {
        if function.calls_setjmp() || !judge.sites.contains_key(&check) || !changed.insert(check) {
            return Err(refuse(check, "it may not be changed"));
        }
    }
    for merge in &schedule.merges {
        judge.merge(merge).map_err(|reason| refuse(merge.members[0].0, reason))?;
    }
    match schedule.redundant.iter().find(|&&entry| judge.cannot_fail(entry) != Some(true)) {
        Some(entry) => Err(refuse(entry.check, "nothing implies it")),
        None => Ok(()),
    }
}

fn sites(function: &Function, cfg: &Cfg) -> FxHashMap<Value, Site> {
    let (mut sites, mut stretch, mut previous) = (FxHashMap::default(), 0, None);
    for &block in cfg.order() {
        let falls_in = matches!(cfg.predecessors(block), [only] if Some(only.block) == previous
            && matches!(function[only.block].terminator, Terminator::Jump(_)));
        stretch += u32::from(!falls_in);
        previous = Some(block);
        for &value in &function[block].insts {
            match function[value] {
                Inst::Check { offset, size, length } => {
                    let (root, constant) = root_and_constant(function, offset);
                    sites.insert(value, Site { block, stretch, sequence: sites.len(), root, constant, size, length });
                }
                Inst::Binary { op, ty, rhs, .. } if op.may_trap(ty) => {
                    let is_safe =
                        function.as_constant(rhs).is_some_and(|divisor| !matches!(ty.signed(divisor), 0 | -1));
                    stretch += u32::from(!is_safe);
                }
                Inst::Unary { .. } | Inst::Binary { .. } | Inst::Compare { .. } | Inst::Select { .. } => {}
                Inst::Assembly { effect: Effect::Pure, .. } => {}
                Inst::Vector { op, .. } if op.effect() == Effect::Pure => {}
                Inst::Overflow { .. } | Inst::Result { .. } | Inst::Load { ordering: Ordering::Plain, .. } => {}
                _ => stretch += 1,
            }
        }
    }
    sites
}

fn root_and_constant(function: &Function, offset: Value) -> (Option<Value>, u64) {
    let (mut root, mut constant) = (offset, 0);
    for _ in 0..CHAIN_BUDGET {
        let (op, inner, operand) = match function[root] {
            Inst::Const { bits, .. } => return (None, bits.wrapping_add(constant)),
            Inst::Unary { op: UnaryOp::Copy, arg, .. } => (BinaryOp::Add, arg, Some(0)),
            Inst::Binary { op: op @ BinaryOp::Add, lhs, rhs, .. } if function.as_constant(rhs).is_none() => {
                (op, rhs, function.as_constant(lhs))
            }
            Inst::Binary { op: op @ (BinaryOp::Add | BinaryOp::Sub), lhs, rhs, .. } => {
                (op, lhs, function.as_constant(rhs))
            }
            _ => break,
        };
        let Some(sum) = operand.and_then(|bits| evaluate::binary(op, Type::I64, constant, bits)) else {
            break;
        };
        (root, constant) = (inner, sum);
    }
    (Some(root), constant)
}

impl Judge<'_> {
    /// The wide check must pass only if every member does, and trap only if one of them would.
    fn merge(&self, merge: &Merge) -> std::result::Result<(), &'static str> {
        let first = self.sites[&merge.members[0].0];
        let mut ranges = Vec::new();
        for &(check, span) in &merge.members {
            let site = self.sites[&check];
            if site.stretch != first.stretch || site.sequence < first.sequence {
                return Err("it would trap before an effect or a branch");
            }
            let is_at_span = site.constant == first.constant.wrapping_add_signed(span.start)
                && self.function.as_constant(site.size) == Some(span.size);
            if (site.root, site.length) != (first.root, first.length) || !is_at_span {
                return Err("a member checks other bytes");
            }
            ranges.push((i128::from(span.start), i128::from(span.start) + i128::from(span.size)));
        }
        ranges.sort_unstable();
        let (low, high) = (ranges[0].0, ranges.iter().map(|range| range.1).fold(i128::MIN, i128::max));
        if (low, high - low) != (merge.span.start.into(), merge.span.size.into()) {
            return Err("it is not exactly as wide as its members");
        }
        // Members that touch cannot pass on both sides of 2^64, because no length reaches that far.
        let touch = ranges.iter().try_fold(low, |reach, &(start, end)| (start <= reach).then_some(reach.max(end)));
        let greatest_start = match (first.root, self.function[first.length]) {
            (_, Inst::Unary { op: UnaryOp::ZeroExtend32, .. }) => u32::MAX.into(),
            (None, Inst::Const { bits, .. }) => bits.min(first.constant.wrapping_add_signed(merge.span.start)),
            (None, _) => first.constant.wrapping_add_signed(merge.span.start),
            (_, Inst::Const { bits, .. }) => bits,
            _ => u64::MAX,
        };
        let may_wrap = touch.is_none() && greatest_start.checked_add(merge.span.size).is_none();
        if may_wrap && merge.on_failure == OnFailure::Trap {
            return Err("its offsets may wrap between two members");
        }
        Ok(())
    }

    fn cannot_fail(&self, Redundant { check, implied_by }: Redundant) -> Option<bool> {
        let constant = |value| self.function.as_constant(value);
        let site = self.sites[&check];
        let Some(implied_by) = implied_by else {
            return Some(
                site.root.is_none() && evaluate::in_bounds(site.constant, constant(site.size)?, constant(site.length)?),
            );
        };
        let proof = *self.sites.get(&implied_by)?;
        let comes_first = proof.sequence < site.sequence && self.dominators.dominates(proof.block, site.block);
        if !comes_first || (proof.root, proof.length) != (site.root, site.length) {
            return Some(false);
        }
        let (start, size) = match self.widened.get(&implied_by) {
            Some(merge) => (proof.constant.wrapping_add_signed(merge.span.start), merge.span.size),
            None if (proof.constant, proof.size) == (site.constant, site.size) => return Some(true),
            None => (proof.constant, constant(proof.size)?),
        };
        Some(evaluate::in_bounds(site.constant.wrapping_sub(start), constant(site.size)?, size))
    }
}
