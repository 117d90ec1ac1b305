//! Replaces stack slots by SSA values.
//!
//! A small slot qualifies if the function only loads, stores and blits it at constant offsets. It is cut into *pieces*
//! wherever an access starts or ends, and each piece becomes a variable: [`survey`] finds those, and [`rename`] rewrites
//! the function. The readers have mostly done so already for the slots that hold one scalar.

mod rename;
mod survey;
mod unions;

pub use self::survey::LARGEST_SLOT;
use super::context::{Change, Context};
use super::edit::Replacements;
use crate::ir::Function;
use crate::ssa::{Ssa, Variable};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if !function.slots.iter().any(|slot| (1..=LARGEST_SLOT).contains(&slot.size)) || function.calls_setjmp() {
        return Change::Nothing;
    }
    let (cfg, dominators) = context.analyses.dominators(function);
    let mut replacements = Replacements::new(function);
    let mut survey = survey::Survey::new(function, dominators.preorder(), &mut replacements);
    replacements.apply_to_variables(function);
    if survey.pieces.is_empty() {
        return Change::Instructions.when(survey.has_folded);
    }
    let mut ssa = Ssa::default();
    survey.pieces.iter().for_each(|piece| _ = ssa.add_variable(piece.cell.ty()));
    for access in survey.accesses.iter().filter(|access| survey.is_promoted(access.span.slot)) {
        for variable in survey.variables(access.span) {
            ssa.note(dominators, access.block, Variable::new(variable), access.is_write);
        }
    }
    let size = cfg.order().iter().map(|&block| function[block].insts.len()).sum();
    ssa.place_joins(function, (cfg, dominators), size);
    for variable in survey.pieces.indices().filter(|&variable| ssa.is_dropped(variable)) {
        survey.keep_in_memory(survey.pieces[variable].slot);
    }
    rename::rename(function, (cfg, dominators), &survey, ssa, replacements);
    // Nothing names these any more, and the next run need not look for them.
    let promoted = survey.pieces.iter().map(|piece| piece.slot).filter(|&slot| survey.is_promoted(slot));
    promoted.for_each(|slot| function.slots[slot].size = 0);
    Change::Instructions
}
