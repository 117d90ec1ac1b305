//! Ends a block at a call that never returns. Its path then counts as cold, and nothing stays alive across the call.

use super::context::{Change, Context};
use crate::ir::{Edge, Function, Terminator};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let mut change = Change::Nothing;
    for &block in context.analyses.cfg(function).order() {
        let is_last = |&inst: &_| context.program.facts.never_returns(function, inst);
        let Some(index) = function[block].insts.iter().position(is_last) else { continue };
        let ends_block = function.ending_call(block) == Some(function[block].insts[index]);
        function[block].insts.truncate(index + 1);
        function[block].terminator = match function[block].terminator {
            Terminator::TailCall if ends_block => continue,
            Terminator::Invoke([_, unwind]) if ends_block => {
                Terminator::Invoke([Edge::to(function.add_block()), unwind])
            }
            _ => Terminator::Unreachable,
        };
        change = Change::Flow;
    }
    change
}
