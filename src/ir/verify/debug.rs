//! Debug information: each number names something, and of the right kind.

use super::{Verdict, require};
use crate::ir::debug::{Attribute, Base, EntryId, MOST_DEPTH};
use crate::ir::{Function, Module};

pub fn check_entries(module: &Module) -> Verdict {
    let entries = &module.debug_entries;
    let exists = |id: EntryId| id.index() < entries.len();
    for entry in entries.iter() {
        let is_sound = |(_, attribute): &(_, Attribute)| match *attribute {
            Attribute::Entry(id) => exists(id),
            Attribute::File(file) => file.index() < module.debug_files.len(),
            _ => true,
        };
        require(
            entry.attributes.iter().all(is_sound) && entry.parent.is_none_or(exists),
            "a debug entry names nothing",
        )?;
        require(entry.parent.is_none() == (entry.tag == gimli::DW_TAG_compile_unit), "a debug entry is in no unit")?;
    }
    require(
        entries.indices().all(|id| entries.ancestors(id).nth(MOST_DEPTH as usize).is_none()),
        "debug entries nest too deeply",
    )
}

pub fn check_function(module: &Module, function: &Function) -> Verdict {
    let blocks = function.reverse_postorder().into_iter();
    let mut positions =
        blocks.flat_map(|block| (0..=function[block].insts.len()).map(move |it| function.position_at(block, it)));
    let count = function.debug.as_ref().map_or(0, |debug| debug.location_count());
    require(
        positions.all(|it| it.interned_index().is_none_or(|index| index < count)),
        "a location is another function's",
    )?;
    let Some(debug) = &function.debug else { return Ok(()) };
    let entry = |id: EntryId| module.debug_entries.get(id.index());
    for (id, scope) in debug.scopes.entries() {
        require(
            entry(scope.entry).is_some_and(|it| it.is_scope()) && scope.parent < Some(id),
            "a scope is out of place",
        )?;
    }
    for fragment in debug.fragments.iter() {
        let has_base = match fragment.expression.base {
            Base::Value(value) => value.index() < function.value_count(),
            Base::Slot(slot) => slot.index() < function.slots.len(),
            Base::Symbol(symbol) => symbol.index() < module.symbols.len(),
            Base::Bits(_) | Base::Lost => true,
        };
        let has_variable = entry(fragment.variable).is_some_and(|it| it.is_variable());
        require(
            has_base && has_variable && fragment.scope.index() < debug.scopes.len(),
            "a variable's fragment names nothing",
        )?;
    }
    Ok(())
}
