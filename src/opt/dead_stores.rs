//! Removes the writes to slots that nothing reads. Forwarding leaves such slots behind, where a value was only copied
//! through one.
//!
//! A slot loses all of its writes or none, so a debugger never shows a variable with old contents.

use super::context::{Change, Context};
use crate::analysis::Writes;
use crate::base::{BitSet, Lists};
use crate::ir::{Function, Inst, SlotId, Value};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.slots.iter().all(|slot| slot.size == 0) {
        return Change::Nothing;
    }
    let blocks = context.analyses.cfg(function).order();
    let insts = || blocks.iter().flat_map(|&block| &function[block].insts).copied();
    if !insts().any(|inst| written_slot(function, inst).is_some()) {
        return Change::Nothing;
    }
    // For each slot, those that are needed if it is: what is copied into it, and those whose address it holds.
    let mut sources: Lists<SlotId, SlotId> = Lists::new(function.slots.len());
    let (mut written, mut pending) = (Vec::new(), Vec::new());
    for inst in insts() {
        match (function[inst], written_slot(function, inst)) {
            (Inst::Store { value: source, .. } | Inst::Blit { from: source, .. }, Some(target)) => {
                slot_of(function, source).into_iter().for_each(|source| sources.push(target, source));
                written.push(target);
            }
            _ => function.for_each_operand(inst, |operand| pending.extend(slot_of(function, operand))),
        }
    }
    for &block in blocks {
        function.for_each_terminator_operand(block, |operand| pending.extend(slot_of(function, operand)));
    }
    let mut needed = BitSet::new(function.slots.len());
    while let Some(slot) = pending.pop() {
        if needed.insert(slot) {
            pending.extend(sources.get(slot));
        }
    }
    let mut change = Change::Nothing;
    if written.iter().all(|&slot| needed.contains(slot)) {
        return change;
    }
    for &block in blocks {
        let mut insts = std::mem::take(&mut function[block].insts);
        let count = insts.len();
        insts.retain(|&mut inst| written_slot(function, inst).is_none_or(|slot| needed.contains(slot)));
        change = change.max(Change::Instructions.when(insts.len() < count));
        function[block].insts = insts;
    }
    change
}

fn slot_of(function: &Function, value: Value) -> Option<SlotId> {
    if let Inst::SlotAddress { slot, .. } = function[value] { Some(slot) } else { None }
}

#[inline]
fn written_slot(function: &Function, inst: Value) -> Option<SlotId> {
    let (Inst::Store { address, .. } | Inst::Blit { to: address, .. }) = function[inst] else { return None };
    slot_of(function, address)?;
    let Writes::At(location) = Writes::of(function, &function[inst]) else { return None };
    location.slot().filter(|_| location.is_in_frame(function))
}
