//! Gives an edge its own copy of the block that it leads to.
//!
//! A value of that block then has two definitions. If another block uses it, it goes through a new slot, and
//! `promote_slots` must follow to make SSA of it again.

use super::debug;
use super::edit::{copy_edge, evaluated, plain_load, plain_store, taken_edge};
use crate::analysis::Predecessor;
use crate::base::IndexVec;
use crate::ir::debug::Expression;
use crate::ir::{Block, Edge, Function, Inst, Terminator, Value, Values};

/// Whether a block can be copied, and has at most `most` instructions.
pub fn is_copyable(function: &Function, block: Block, most: usize) -> bool {
    let data = &function[block];
    // Each call that gives an aggregate has its own room for it.
    let is_call = |&inst: &Value| matches!(function[inst], Inst::Call { .. });
    // Only one result of an instruction could reach other blocks through a slot.
    let gives_several = |&inst: &Value| function.result_types(inst).len() > 1;
    data.insts.len() <= most
        && data.params.len() <= 64
        && !data.insts.iter().any(|it| is_call(it) || gives_several(it) || function.is_unique(function[*it]))
}

/// The index of the edge by which control leaves the target of `from`, if the constants that it passes decide that.
pub fn evaluated_edge(function: &Function, from: Predecessor) -> Option<usize> {
    let (data, args) = (&function[from.edge(function).block], &function[from.edge(function).args]);
    let passed = |value: Value| data.params.iter().position(|&param| param == value).map_or(value, |index| args[index]);
    Some(taken_edge(&data.terminator, evaluated(function, data.terminator.selector()?, &passed, 3)?))
}

/// Makes the values of `copied` blocks reach other blocks through slots. `blocks` are all that are reachable.
pub fn isolate(function: &mut Function, blocks: &[Block], copied: impl IntoIterator<Item = Block>) {
    let mut homes: IndexVec<Value, Option<Block>> = IndexVec::filled(None, function.value_count());
    for block in copied {
        function[block].params.iter().chain(&function[block].insts).for_each(|&value| homes[value] = Some(block));
    }
    let mut slots: IndexVec<Value, Option<Value>> = IndexVec::filled(None, function.value_count());
    let mut stored = Vec::new();
    for &block in blocks {
        reload(
            function,
            block,
            |value| homes[value].is_some_and(|home| home != block),
            |function, value| {
                *slots[value].get_or_insert_with(|| {
                    let room = function.type_of(value).cell().room();
                    stored.push(value);
                    function.add_slot(room, room)
                })
            },
        );
    }
    for value in stored {
        let (home, slot) = homes[value].zip(slots[value]).expect("it was given a slot");
        function.append(home, plain_store(function.type_of(value).cell(), value, slot, 0), function[home].position);
    }
    for &block in blocks {
        debug::redirect(function, block, |function, value| {
            let slot = slots[value].filter(|_| homes[value] != Some(block))?;
            Expression::of(function, slot)?.load(0)
        });
    }
}

/// Makes a block load its foreign operands from their slots, at its start.
pub fn reload(
    function: &mut Function,
    block: Block,
    is_foreign: impl Fn(Value) -> bool,
    mut slot_of: impl FnMut(&mut Function, Value) -> Value,
) {
    let mut foreign = Values::new();
    let mut note = |operand: Value| {
        if is_foreign(operand) {
            foreign.push(operand);
        }
    };
    function[block].insts.iter().for_each(|&inst| function.for_each_operand(inst, &mut note));
    function.for_each_terminator_operand(block, &mut note);
    if foreign.is_empty() {
        return;
    }
    foreign.sort_unstable();
    foreign.dedup();
    let mut loads = Values::new();
    for &value in &foreign {
        let load = plain_load(function.type_of(value).cell(), slot_of(function, value), 0);
        loads.push(function.create(load, function[block].position));
    }
    let loaded = |operand: Value| foreign.binary_search(&operand).map_or(operand, |index| loads[index]);
    for index in 0..function[block].insts.len() {
        function.map_operands(function[block].insts[index], loaded);
    }
    function.map_terminator_operands(block, loaded);
    function[block].insts.insert_from_slice(0, &loads);
}

/// Sends an edge to a new copy of its target, which must be isolated. If `taken` is given, the copy ends with a jump
/// along the edge of that index.
pub fn copy_target(function: &mut Function, from: Predecessor, taken: Option<usize>) {
    let Edge { block: original, args } = from.edge(function);
    let block = function.add_block();
    let mut copies = Vec::new();
    for param in function[original].params.clone() {
        copies.push((param, function.add_param(block, function.type_of(param))));
    }
    let copy_of = |copies: &[(Value, Value)], value: Value| {
        copies.iter().find(|pair| pair.0 == value).map_or(value, |pair| pair.1)
    };
    for value in function[original].insts.clone() {
        let mut inst = function[value];
        if let Some(args) = inst.list_mut() {
            *args = function.copy_list(*args);
        }
        let copy = function.append(block, inst, function.position_of(value));
        function.map_operands(copy, |operand| copy_of(&copies, operand));
        copies.push((value, copy));
    }
    let mut terminator = match (taken, &function[original].terminator) {
        (Some(index), terminator) => Terminator::Jump(terminator.edges()[index]),
        (None, terminator) => terminator.clone(),
    };
    terminator.edges_mut().iter_mut().for_each(|edge| *edge = copy_edge(function, *edge));
    (function[block].terminator, function[block].position) = (terminator, function[original].position);
    function.map_terminator_operands(block, |operand| copy_of(&copies, operand));
    debug::redirect(function, block, |function, value| Expression::of(function, copy_of(&copies, value)));
    *from.edge_mut(function) = Edge { block, args };
}
