//! Ends a block at a call that never returns. Its path then counts as cold, and nothing stays alive across the call.

use super::context::{Change, Context};
use super::program::direct_callee;
use crate::ir::{Attribute, Function, Inst, Terminator};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let mut change = Change::Nothing;
    for &block in context.analyses.cfg(function).order() {
        let is_last = |&inst: &_| {
            matches!(function[inst], Inst::Call { signature, .. } if function[signature].has(Attribute::NoReturn))
                || direct_callee(function, inst).is_some_and(|id| context.program.facts.symbols[id].never_returns())
        };
        let Some(index) = function[block].insts.iter().position(is_last) else { continue };
        function[block].insts.truncate(index + 1);
        function[block].terminator = Terminator::Unreachable;
        change = Change::Flow;
    }
    change
}
