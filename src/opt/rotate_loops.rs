//! Copies the test at the top of a loop to the loop's entry, so that the loop itself tests at the bottom.
//!
//! Whatever comes first in the body then runs whenever the loop does, and can be hoisted. The first test is left out
//! if constants decide it.

use super::context::{Change, Context};
use super::duplicate::{copy_target, evaluated_edge, is_copyable, isolate};
use crate::base::Budget;
use crate::ir::{Block, Function, Terminator};

const LARGEST_COPY: Budget<usize> = Budget::new(10, 1..=200);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let Some((cfg, _, loops)) = context.analyses.loops(function).filter(|_| !function.calls_setjmp()) else {
        return Change::Nothing;
    };
    let mut entries = Vec::new();
    for id in loops.ids() {
        let header = loops[id].header;
        let exits =
            |block: Block| function[block].terminator.edges().iter().any(|edge| !loops.contains(id, edge.block));
        let &[entry, ref latches @ ..] = cfg.predecessors(header) else { continue };
        if matches!(function[header].terminator, Terminator::Branch { .. })
            && exits(header)
            && latches.iter().all(|latch| loops.contains(id, latch.block))
            && !latches.iter().all(|latch| exits(latch.block))
            && is_copyable(function, header, LARGEST_COPY.get())
        {
            entries.push((entry, header, evaluated_edge(function, entry)));
        }
    }
    if entries.is_empty() {
        return Change::Nothing;
    }
    isolate(function, cfg.order(), entries.iter().map(|&(_, header, _)| header));
    entries.into_iter().for_each(|(entry, _, taken)| copy_target(function, entry, taken));
    Change::Flow
}
