//! The optimizer: a table of passes, and one file for each.
//!
//! It takes a valid module and leaves a valid one. Symbols keep their numbers. A local function that nothing can reach
//! any more loses its definition. The result never depends on the number of threads.

mod call_effects;
mod call_graph;
mod chase;
mod clean_flow;
mod constant_data;
mod context;
mod convert_branches;
mod dead_code;
mod dead_stores;
mod debug;
mod duplicate;
mod edit;
mod expand_calls;
mod float_environment;
mod fuse_dispatch;
mod hoist;
mod inline;
mod loops;
mod merge_tests;
mod passes;
mod pipeline;
mod polling;
mod program;
mod promote_slots;
mod recover_switches;
mod rotate_loops;
pub mod schedule_checks;
mod simplify;
mod sink;
mod split_slots;
mod thread_jumps;

use std::time::Duration;

pub use passes::pass_names;
pub use pipeline::optimize;

use crate::ir::{self, SymbolId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    O0,
    #[default]
    O1,
    O2,
}

/// What code outside the module can do with the symbols that are not local.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exposure {
    /// It may use them, and all of it is known: what no input defines comes from a shared library.
    Program,
    /// It may use them.
    #[default]
    Object,
    /// It may also replace those that are not hidden.
    SharedLibrary,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub level: Level,
    pub threads: usize,
    pub exposure: Exposure,
    /// The symbols that the runtime defines, and those that no input does. Only these can be the C library's `memcpy`.
    pub system_symbols: Vec<SymbolId>,
    /// The program also has machine code.
    pub has_objects: bool,
    /// `--checks=schedule`.
    pub schedule_checks: bool,
    /// Verify each function after each pass.
    pub verify: bool,
    /// Print the module after each run of the passes with these names.
    pub dump_after: Vec<String>,
    pub dump_view: ir::print::View,
    pub time_passes: bool,
}

/// What the settings asked to see.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// A pass's name and the module's IL after it, in the order of the table.
    pub dumps: Vec<(&'static str, Vec<u8>)>,
    /// Each pass that ran, once, with its time summed over all threads. The analyses that it asked for are included.
    pub times: Vec<(&'static str, Duration)>,
}
