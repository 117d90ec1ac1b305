//! Replaces stack slots by SSA values.
//!
//! A small slot qualifies if the function only loads, stores and blits it at constant offsets. It is cut into *pieces*
//! wherever an access starts or ends, and each piece becomes a variable: [`survey`] finds those, [`joins`] finds where
//! they may need a block parameter, and [`rename`] rewrites the function. Reading what was never written gives zero.

mod joins;
mod rename;
mod survey;

pub use self::survey::LARGEST_SLOT;
use super::context::{Change, Context};
use super::edit::Replacements;
use crate::base::define_index;
use crate::ir::Function;

define_index!(
    /// One piece of a slot.
    Variable,
    "variable"
);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.slots.is_empty() || function.calls_setjmp() {
        return Change::Nothing;
    }
    let (cfg, dominators) = context.analyses.dominators(function);
    let mut replacements = Replacements::new(function);
    let mut survey = survey::Survey::new(function, dominators.preorder(), &mut replacements);
    replacements.apply_to_variables(function);
    if survey.pieces.is_empty() {
        return Change::Instructions.when(survey.has_folded);
    }
    let joins = joins::find(function, cfg, dominators, &mut survey);
    rename::rename(function, (cfg, dominators), &survey, joins, replacements);
    Change::Instructions
}
