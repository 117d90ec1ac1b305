//! Cuts a slot that is too large to promote into smaller ones, if the function only loads, stores and blits it at
//! constant offsets.
//!
//! The fields that loads and stores name are gathered in slots that `promote_slots` takes. What lies between them is
//! only ever copied, and is left in slots of its own, so that copies of it stay wide.

use rustc_hash::FxHashMap;

use super::context::{Change, Context};
use super::edit::{Writer, displaced};
use super::promote_slots::LARGEST_SLOT;
use crate::base::{BitSet, Budget};
use crate::ir::{BinaryOp, Block, Function, Inst, Ordering, SlotId, Type, Value, Values};

const LARGEST_SPLIT: Budget<u32> = Budget::new(512, 65..=65_536);
/// A blit is repeated for each part that it covers.
const MOST_BLITTED_PARTS: Budget<usize> = Budget::new(6, 2..=200);

#[derive(Default)]
struct Uses {
    /// Where each load or store starts and ends.
    fields: Vec<(u32, u32)>,
    is_blitted: bool,
}

/// Where each part starts in the old slot, and its address.
type Parts = Vec<(u32, Value)>;

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if !function.slots.iter().any(|slot| is_large(slot.size)) || function.calls_setjmp() {
        return Change::Nothing;
    }
    let blocks = context.analyses.cfg(function).order();
    let mut split: FxHashMap<SlotId, Parts> = FxHashMap::default();
    for (slot, uses) in survey(function, blocks) {
        let (is_blitted, old) = (uses.is_blitted, function.slots[slot]);
        let cuts = cuts(uses.fields, old.size, is_blitted);
        if cuts.len() > 2 && (!is_blitted || cuts.len() <= MOST_BLITTED_PARTS.get() + 1) {
            let part = |ends: &[u32]| (ends[0], function.add_slot(ends[1] - ends[0], old.align.min(16)));
            split.insert(slot, cuts.windows(2).map(part).collect());
        }
    }
    if split.is_empty() {
        return Change::Nothing;
    }
    for &block in blocks {
        let mut kept = Values::new();
        for value in std::mem::take(&mut function[block].insts) {
            rewrite(&mut Writer { position: function.position_of(value), function, insts: &mut kept }, value, &split);
        }
        function[block].insts = kept;
    }
    Change::Instructions
}

fn is_large(size: u32) -> bool {
    LARGEST_SLOT < size && size <= LARGEST_SPLIT.get()
}

/// The large slots that can be split, in order.
fn survey(function: &Function, blocks: &[Block]) -> Vec<(SlotId, Uses)> {
    let (mut all, mut whole) = (FxHashMap::<SlotId, Uses>::default(), BitSet::new(function.slots.len()));
    // Without a size, the address escapes.
    let mut note = |address: Value, offset: i32, size: Option<u32>, is_blit: bool| {
        let Inst::SlotAddress { slot, offset: own } = function[address] else { return };
        let room = function.slots[slot].size;
        let start = u32::try_from(i64::from(own) + i64::from(offset)).ok();
        match start.zip(size).and_then(|(start, size)| Some((start, start.checked_add(size)?))) {
            Some((start, end)) if is_large(room) && start < end && end <= room => {
                let uses = all.entry(slot).or_default();
                uses.is_blitted |= is_blit;
                uses.fields.extend((!is_blit).then_some((start, end)));
            }
            _ => _ = whole.insert(slot),
        }
    };
    for &block in blocks {
        for &value in &function[block].insts {
            match function[value] {
                Inst::Load { cell, ordering: Ordering::Plain, address, offset, .. } => {
                    note(address, offset, Some(cell.bytes()), false)
                }
                Inst::Store { cell, ordering: Ordering::Plain, value, address, offset } => {
                    note(address, offset, Some(cell.bytes()), false);
                    note(value, 0, None, false);
                }
                Inst::Blit { from, to, size } => [from, to].into_iter().for_each(|it| note(it, 0, Some(size), true)),
                _ => function.for_each_operand(value, |operand| note(operand, 0, None, false)),
            }
        }
        function.for_each_terminator_operand(block, |operand| note(operand, 0, None, false));
    }
    let mut all: Vec<_> = all.into_iter().filter(|&(slot, _)| !whole.contains(slot)).collect();
    all.sort_unstable_by_key(|&(slot, _)| slot);
    all
}

/// Where the parts start, and then where the last one ends. No field lies across a cut.
fn cuts(mut fields: Vec<(u32, u32)>, size: u32, is_blitted: bool) -> Vec<u32> {
    /// A gap that is shorter than this is taken for padding.
    const LEAST_GAP: u32 = 16;
    fields.sort_unstable();
    fields.dedup_by(|next, last| {
        let overlaps = next.0 < last.1;
        last.1 = if overlaps { last.1.max(next.1) } else { last.1 };
        overlaps
    });
    let (mut cuts, mut reached) = (vec![0], 0);
    for (start, end) in fields.into_iter().chain([(size, size)]) {
        if is_blitted && start - reached >= LEAST_GAP {
            cuts.extend([reached, start]);
        } else if end - cuts[cuts.len() - 1] > LARGEST_SLOT {
            cuts.push(if start == size { reached } else { start });
        }
        reached = end;
    }
    cuts.push(size);
    cuts.dedup();
    cuts
}

fn rewrite(writer: &mut Writer, value: Value, split: &FxHashMap<SlotId, Parts>) {
    // The address `distance` bytes on, if it is in a part, and how many bytes of that part are left.
    let place = |function: &mut Function, address: Value, distance: i32| {
        let Inst::SlotAddress { slot, offset } = function[address] else { return None };
        let (parts, offset) = (split.get(&slot)?, offset.wrapping_add(distance) as u32);
        let index = parts.partition_point(|part| part.0 <= offset);
        let (start, part) = parts[index - 1];
        let left = parts.get(index).map_or(u32::MAX, |next| next.0 - offset);
        Some((function.leaf(displaced(function[part], (offset - start).into())?), left))
    };
    let mut inst = writer.function[value];
    match &mut inst {
        Inst::Load { address, offset, .. } | Inst::Store { address, offset, .. }
            if let Some((part, _)) = place(writer.function, *address, *offset) =>
        {
            (*address, *offset) = (part, 0);
            writer.function[value] = inst;
        }
        &mut Inst::Blit { from, to, size } if [from, to].iter().any(|&it| place(writer.function, it, 0).is_some()) => {
            let mut done = 0;
            while done < size {
                let [(from, from_left), (to, to_left)] = [from, to].map(|address| {
                    place(writer.function, address, done as i32).unwrap_or_else(|| {
                        let distance = writer.function.constant(Type::I64, done.into());
                        (writer.binary(BinaryOp::Add, address, distance), u32::MAX)
                    })
                });
                let size = (size - done).min(from_left).min(to_left);
                writer.push(Inst::Blit { from, to, size });
                done += size;
            }
            return;
        }
        _ => {}
    }
    writer.insts.push(value);
}
