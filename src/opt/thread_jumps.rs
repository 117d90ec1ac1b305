//! Where an edge already decides the branch of the small block that it leads to, gives the edge a copy of that block
//! without the branch. Inlining makes many of these: a callee returns a constant, and its caller tests it.

use super::context::{Change, Context};
use super::duplicate::{copy_target, evaluated_edge, is_copyable, isolate};
use super::edit::constant_comparison;
use crate::analysis::{Cfg, Predecessor};
use crate::base::{BitSet, Budget, IndexVec};
use crate::ir::{Block, Condition, Function, Inst, Terminator, Value, evaluate};

const LARGEST_COPY: Budget<usize> = Budget::new(8, 1..=200);
/// How many branches before an edge are searched for the same test.
const MOST_EARLIER_TESTS: Budget<usize> = Budget::new(4, 1..=100);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.calls_setjmp() {
        return Change::Nothing;
    }
    let cfg = context.analyses.cfg(function);
    let mut threads = Vec::new();
    let mut copied = BitSet::new(function.blocks.len());
    for &block in cfg.order() {
        // A copy of a loop's first block would be a second way into the loop.
        if function[block].terminator.selector().is_none()
            || cfg.predecessors(block).len() < 2
            || cfg.closes_cycle(block)
            || !is_copyable(function, block, LARGEST_COPY.get())
        {
            continue;
        }
        for &from in cfg.predecessors(block) {
            let taken = decide(function, cfg, from, block);
            if taken.is_some() || passes_its_test(function, from, block) {
                threads.push((from, taken));
                copied.insert(block);
            }
        }
    }
    if threads.is_empty() {
        return Change::Nothing;
    }
    context.has_new_constants |= exposes_constants(function, cfg, threads.iter().map(|&(from, _)| from));
    isolate(function, cfg.order(), cfg.order().iter().copied().filter(|&block| copied.contains(block)));
    // Last first, so that the copy of a block inherits the edges that were threaded from it.
    for (from, taken) in threads.into_iter().rev() {
        copy_target(function, from, taken);
    }
    Change::Flow
}

/// Whether one of the edges passes a constant that more than its target's own test computes with.
fn exposes_constants(function: &Function, cfg: &Cfg, edges: impl Iterator<Item = Predecessor>) -> bool {
    let mut homes: IndexVec<Value, Option<Block>> = IndexVec::new();
    for edge in edges.map(|from| from.edge(function)) {
        let bindings = function[edge.block].params.iter().zip(&function[edge.args]);
        for (&param, _) in bindings.filter(|&(_, &arg)| function.as_constant(arg).is_some()) {
            homes.as_vec_mut().resize(function.value_count(), None);
            homes[param] = Some(edge.block);
        }
    }
    let computes_with_one = |&block: &Block| {
        let selector = function[block].terminator.selector();
        let is_exposed = |operand: Value, is_test: bool| homes[operand].is_some_and(|home| home != block || !is_test);
        selector.is_some_and(|it| is_exposed(it, true))
            || function[block].insts.iter().any(|&inst| match function[inst] {
                Inst::Binary { lhs, rhs, .. } | Inst::Compare { lhs, rhs, .. } => {
                    [lhs, rhs].into_iter().any(|operand| is_exposed(operand, selector == Some(inst)))
                }
                _ => false,
            })
    };
    !homes.is_empty() && cfg.order().iter().any(computes_with_one)
}

/// Whether the edge passes a comparison for `block` to branch on. A copy could then branch on the flags.
fn passes_its_test(function: &Function, from: Predecessor, block: Block) -> bool {
    let Terminator::Branch { condition, .. } = function[block].terminator else { return false };
    let tested = constant_comparison(function, condition).map(|(_, tested, _)| tested);
    let mut bindings = function[block].params.iter().zip(&function[from.edge(function).args]);
    bindings.any(|(&param, &arg)| Some(param) == tested && matches!(function[arg], Inst::Compare { .. }))
}

/// The index of the edge that `block` is left by, after it was entered by `from`.
fn decide(function: &Function, cfg: &Cfg, from: Predecessor, block: Block) -> Option<usize> {
    evaluated_edge(function, from).or_else(|| {
        let (data, args) = (&function[block], &function[from.edge(function).args]);
        let Terminator::Branch { condition, .. } = data.terminator else { return None };
        let (condition, tested, bits) =
            constant_comparison(function, condition).filter(|it| !data.insts.contains(&it.1))?;
        let passed = data.params.iter().position(|&param| param == tested).map_or(tested, |index| args[index]);
        Some(usize::from(!known_outcome(function, cfg, from, (condition, passed, bits))?))
    })
}

/// Looks for the answer to a test among the branches on the one path that leads to an edge.
fn known_outcome(function: &Function, cfg: &Cfg, mut from: Predecessor, test: (Condition, Value, u64)) -> Option<bool> {
    let (condition, value, bits) = test;
    let is_null_test = bits == 0 && matches!(condition, Condition::Equal | Condition::NotEqual);
    if is_null_test && matches!(function[value], Inst::SlotAddress { offset: 0.., .. }) {
        return Some(condition == Condition::NotEqual);
    }
    for _ in 0..MOST_EARLIER_TESTS.get() {
        if let Terminator::Branch { condition: earlier, .. } = function[from.block].terminator
            && let Some((earlier, tested, key)) = constant_comparison(function, earlier)
            && tested == value
            && let Some(known) = if from.edge == 0 { Some(earlier) } else { earlier.negated() }
        {
            if known == Condition::Equal {
                return Some(evaluate::compare(condition, function.type_of(value), key, bits));
            }
            if key == bits && (known == condition || known.negated() == Some(condition)) {
                return Some(known == condition);
            }
        }
        let &[only] = cfg.predecessors(from.block) else { return None };
        from = only;
    }
    None
}
