//! The table of passes. `docs/optimizer.md` says what each does.

use super::Level::{self, O0, O1, O2};
use super::context::{Change, Context};
use super::{
    call_effects, clean_flow, convert_branches, dead_code, dead_stores, expand_calls, fuse_dispatch, hoist, inline,
    loops, merge_tests, promote_slots, recover_switches, rotate_loops, simplify, sink, split_slots, thread_jumps,
};
use crate::ir::Function;

pub struct Pass {
    pub name: &'static str,
    pub from: Level,
    pub run: fn(&mut Function, &mut Context) -> Change,
}

/// `--checks=schedule`, which runs at any level, after the passes in [`ALONE`].
pub const SCHEDULE_CHECKS: &str = "schedule-checks";

/// For what is `alwaysinline` and what calls that, callees first.
pub const FORCED: &[Pass] = &[Pass { name: "always-inline", from: O0, run: inline::run_forced }];

/// For each function alone. A pass is skipped if nothing has changed since it last ran.
pub const ALONE: &[Pass] = &[
    Pass { name: "clean-flow", from: O1, run: clean_flow::run },
    Pass { name: "expand-calls", from: O1, run: expand_calls::run },
    Pass { name: "promote-slots", from: O1, run: promote_slots::run },
    Pass { name: "recover-switches", from: O1, run: recover_switches::run },
    Pass { name: "simplify", from: O1, run: simplify::run },
    Pass { name: "dead-code", from: O1, run: dead_code::run },
    Pass { name: "clean-flow", from: O2, run: clean_flow::run },
];

/// The passes at the end of [`ALONE`]. They do not run again until something else has changed the function.
pub const SETTLED_ALONE: [&str; 3] = ["simplify", "dead-code", "clean-flow"];

/// For each function after those that it calls.
pub const AFTER_CALLEES: &[Pass] = &[
    Pass { name: "fuse-dispatch", from: O2, run: fuse_dispatch::run },
    Pass { name: "call-effects", from: O2, run: call_effects::run },
    Pass { name: "inline", from: O2, run: inline::run },
    Pass { name: "clean-flow", from: O2, run: clean_flow::run },
    Pass { name: "promote-slots", from: O2, run: promote_slots::run },
    Pass { name: "simplify", from: O2, run: simplify::run },
    Pass { name: "expand-calls", from: O2, run: expand_calls::run_again },
    Pass { name: "dead-code", from: O2, run: dead_code::run },
    Pass { name: "dead-stores", from: O2, run: dead_stores::run },
    Pass { name: "split-slots", from: O2, run: split_slots::run },
    Pass { name: "clean-flow", from: O2, run: clean_flow::run },
    Pass { name: "preheaders", from: O2, run: loops::preheaders::run },
    Pass { name: "unroll", from: O2, run: loops::unroll::run },
    Pass { name: "thread-jumps", from: O2, run: thread_jumps::run },
    Pass { name: "rotate-loops", from: O2, run: rotate_loops::run },
    Pass { name: "promote-slots", from: O2, run: promote_slots::run },
    Pass { name: "simplify", from: O2, run: simplify::run },
    Pass { name: "merge-tests", from: O2, run: merge_tests::run },
    Pass { name: "dead-code", from: O2, run: dead_code::run },
    Pass { name: "clean-flow", from: O2, run: clean_flow::run },
];

/// For each function that is still needed. What these passes do suits the backend, and would hinder the others.
pub const LAST: &[Pass] = &[
    Pass { name: "convert-branches", from: O2, run: convert_branches::run },
    Pass { name: "preheaders", from: O2, run: loops::preheaders::run },
    Pass { name: "hoist", from: O2, run: hoist::run },
    Pass { name: "reduce-strength", from: O2, run: loops::reduce_strength::run },
    Pass { name: "vectorize", from: O2, run: loops::vectorize::run },
    Pass { name: "sink", from: O2, run: sink::run },
];

/// Each name once, in the order of the tables.
pub fn pass_names() -> Vec<&'static str> {
    let names = |table: &'static [Pass]| table.iter().map(|pass| pass.name);
    let all = names(FORCED).chain(names(ALONE)).chain([SCHEDULE_CHECKS]).chain(names(AFTER_CALLEES)).chain(names(LAST));
    all.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
