//! Ends a block at a call that never returns. Its path then counts as cold, and nothing stays alive across the call.

use super::context::{Change, Context};
use super::program::direct_callee;
use crate::ir::{Function, Inst, Terminator};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let mut change = Change::Nothing;
    for &block in context.analyses.cfg(function).order() {
        let is_last = |&inst: &_| {
            direct_callee(function, inst).is_some_and(|id| context.program.facts.symbols[id].never_returns())
        };
        let Some(index) = function[block].insts.iter().position(is_last) else { continue };
        let has_second = |&inst: &_| matches!(function[inst], Inst::SecondResult { .. });
        let len = index + 1 + usize::from(function[block].insts.get(index + 1).is_some_and(has_second));
        function[block].insts.truncate(len);
        function[block].terminator = Terminator::Unreachable;
        change = Change::Flow;
    }
    change
}
