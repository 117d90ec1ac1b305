//! The table of passes. `docs/optimizer.md` says what each does.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Level::{self, O0, O1, O2};
use super::context::{Change, Context};
use super::{
    call_effects, clean_flow, convert_branches, dead_code, dead_stores, expand_calls, fuse_dispatch, hoist, inline,
    loops, merge_tests, promote_slots, recover_switches, rotate_loops, simplify, sink, split_slots, thread_jumps,
};
use crate::ir::Function;

type Run = fn(&mut Function, &mut Context) -> Change;

pub struct Pass {
    pub name: &'static str,
    pub from: Level,
    pub run: Run,
    when: When,
    /// It also runs if the context [has new constants](Context::has_new_constants).
    pub folds: bool,
}

enum When {
    Always,
    /// Something has changed the function since this pass's last row, or else since the start of the table.
    Changed,
    /// The last row of one of these passes has.
    ChangedBy(&'static [&'static str]),
}

const fn pass(name: &'static str, from: Level, run: Run) -> Pass {
    Pass { name, from, run, when: When::Always, folds: false }
}

/// A pass that has already run on the function.
const fn again(name: &'static str, from: Level, run: Run) -> Pass {
    Pass { name, from, run, when: When::Changed, folds: false }
}

impl Pass {
    const fn only_to_fold_after(self, names: &'static [&'static str]) -> Self {
        Self { when: When::ChangedBy(names), folds: true, ..self }
    }
}

/// `--checks=schedule`, which runs at any level, after the passes in [`ALONE`].
pub const SCHEDULE_CHECKS: &str = "schedule-checks";

/// For what is `alwaysinline` and what calls that, callees first.
pub const FORCED: &[Pass] = &[pass("always-inline", O0, inline::run_forced)];

/// For each function alone.
pub const ALONE: &[Pass] = &[
    pass("clean-flow", O1, clean_flow::run),
    pass("expand-calls", O1, expand_calls::run),
    pass("promote-slots", O1, promote_slots::run),
    pass("recover-switches", O1, recover_switches::run),
    pass("simplify", O1, simplify::run),
    pass("dead-code", O1, dead_code::run),
    again("clean-flow", O1, clean_flow::run),
];

/// For each function after those that it calls.
pub const AFTER_CALLEES: &[Pass] = &[
    pass("fuse-dispatch", O2, fuse_dispatch::run),
    pass("call-effects", O2, call_effects::run),
    pass("inline", O2, inline::run),
    again("clean-flow", O2, clean_flow::run),
    pass("promote-slots", O2, promote_slots::run),
    again("simplify", O2, simplify::run),
    pass("expand-calls", O2, expand_calls::run_again),
    again("dead-code", O2, dead_code::run),
    pass("dead-stores", O2, dead_stores::run),
    pass("split-slots", O2, split_slots::run),
    again("clean-flow", O2, clean_flow::run),
    pass("preheaders", O2, loops::preheaders::run),
    pass("unroll", O2, loops::unroll::run),
    pass("thread-jumps", O2, thread_jumps::run),
    pass("rotate-loops", O2, rotate_loops::run),
    again("promote-slots", O2, promote_slots::run),
    // Nearly every large function has a jump to thread or a loop to rotate, and those seldom leave anything to fold.
    again("simplify", O2, simplify::run).only_to_fold_after(&["expand-calls", "split-slots", "unroll"]),
    pass("merge-tests", O2, merge_tests::run),
    again("dead-code", O2, dead_code::run),
    again("clean-flow", O2, clean_flow::run),
];

/// For each function that is still needed. What these passes do suits the backend, and would hinder the others.
pub const LAST: &[Pass] = &[
    pass("convert-branches", O2, convert_branches::run),
    pass("preheaders", O2, loops::preheaders::run),
    pass("hoist", O2, hoist::run),
    pass("reduce-strength", O2, loops::reduce_strength::run),
    pass("vectorize", O2, loops::vectorize::run),
    pass("sink", O2, sink::run),
];

/// For each row that does not always run, a bit for each of the rows that make it run if they change the function.
pub fn triggers(table: &[Pass]) -> Vec<Option<u32>> {
    let rows = |(row, pass): (usize, &Pass)| {
        let last = |name: &str| table[..row].iter().rposition(|it| it.name == name);
        match pass.when {
            When::Always => None,
            When::Changed => Some(u32::MAX << last(pass.name).map_or(0, |last| last + 1)),
            When::ChangedBy(names) => Some(names.iter().map(|it| 1 << last(it).expect("it comes earlier")).sum()),
        }
    };
    table.iter().enumerate().map(rows).collect()
}

/// Each name once, in the order of the tables.
pub fn pass_names() -> Vec<&'static str> {
    let names = |table: &'static [Pass]| table.iter().map(|pass| pass.name);
    let all = names(FORCED).chain(names(ALONE)).chain([SCHEDULE_CHECKS]).chain(names(AFTER_CALLEES)).chain(names(LAST));
    all.collect::<IndexSet<_, FxBuildHasher>>().into_iter().collect()
}
