//! Holds the values that variables name to the rule for operands: a definition dominates its uses.

use rustc_hash::FxHashMap;

use super::{Cfg, Dominators};
use crate::base::IndexVec;
use crate::ir::debug::{Base, Fragment, FragmentId, FragmentList};
use crate::ir::{Block, Function, Value};

/// How many operations are looked through for a value that is still there.
const MOST_SALVAGED: usize = 4;

/// Removes from each location the fragments whose value is gone or no longer dominates it, unless an operand can stand in.
///
/// It must run between a change of flow and a replacement of values, which is sound only where the old value dominates.
pub fn drop_lost_values(function: &mut Function) {
    let names_value = |fragment: &Fragment| matches!(fragment.expression.base, Base::Value(_));
    let Some(mut debug) = function.debug.take_if(|debug| debug.fragments.iter().any(names_value)) else { return };
    let cfg = Cfg::new(function);
    let dominators = Dominators::new(&cfg);
    let mut homes: IndexVec<Value, Option<Block>> = IndexVec::filled(None, function.value_count());
    for &block in cfg.order() {
        function[block].params.iter().chain(&function[block].insts).for_each(|&value| homes[value] = Some(block));
    }
    let mut salvaged: FxHashMap<FragmentId, Option<FragmentId>> = FxHashMap::default();
    let mut kept = Vec::new();
    for &block in cfg.order() {
        let mut previous = (FragmentList::default(), FragmentList::default());
        for index in 0..=function[block].insts.len() {
            let position = function.position_at(block, index);
            let list = debug.location(position).fragments;
            if list != previous.0 {
                kept.clear();
                kept.extend_from_slice(debug.list(list));
                kept.retain_mut(|id| {
                    for _ in 0..=MOST_SALVAGED {
                        let fragment = debug.fragments[*id];
                        let Base::Value(value) = fragment.expression.base else { return true };
                        if homes[value].is_some_and(|home| dominators.dominates(home, block)) {
                            return true;
                        }
                        let salvage = || {
                            let expression = fragment.expression.salvaged(function, fragment.bytes.size())?;
                            Some(debug.fragments.push(Fragment { expression, ..fragment }))
                        };
                        let Some(next) = *salvaged.entry(*id).or_insert_with(salvage) else { break };
                        *id = next;
                    }
                    false
                });
                previous = (list, if kept == debug.list(list) { list } else { debug.add_list(&kept) });
            }
            function.set_position_at(block, index, debug.with_fragments(position, previous.1));
        }
    }
    function.debug = Some(debug);
}
