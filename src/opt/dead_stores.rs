//! Removes stores to private slots that nothing reads, and stores that their own block overwrites before any read.

use smallvec::SmallVec;

use super::context::{Change, Context};
use crate::analysis::{Aliases, Location, Writes};
use crate::base::BitSet;
use crate::ir::{Effect, Function, Inst, Ordering, Value};

/// How many later stores each store is compared with.
const MOST_REMEMBERED: usize = 8;

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let blocks = context.analyses.cfg(function).order();
    let aliases = Aliases::new(function, blocks, &context.program.facts.separate_data);
    let mut read_slots = BitSet::new(function.slots.len());
    let mut reads = blocks.iter().flat_map(|&block| &function[block].insts).filter_map(|&inst| read_by(function, inst));
    let knows_reads = reads.all(|location| aliases.visit_slot(function, location, |slot| _ = read_slots.insert(slot)));

    let mut change = Change::Nothing;
    for &block in blocks {
        let mut overwritten: SmallVec<[Location; MOST_REMEMBERED]> = SmallVec::new();
        let mut insts = std::mem::take(&mut function[block].insts);
        insts.reverse();
        insts.retain(|&mut inst| {
            if let Writes::At(written) = Writes::of(function, &function[inst]) {
                let is_unread = knows_reads
                    && aliases.private_slot(function, written).is_some_and(|slot| !read_slots.contains(slot));
                if is_unread || overwritten.iter().any(|later| later.offset_of(written).is_some()) {
                    change = Change::Instructions;
                    return false;
                }
                if overwritten.len() == MOST_REMEMBERED {
                    overwritten.remove(0);
                }
                overwritten.push(written);
            } else if matches!(function[inst].effect(), Effect::Acts | Effect::MayTrap) {
                // A signal's handler may look at memory after a trap.
                overwritten.clear();
            }
            if let Some(read) = read_by(function, inst) {
                overwritten.retain(|later| !aliases.may_overlap(function, *later, read));
            }
            true
        });
        insts.reverse();
        function[block].insts = insts;
    }
    change
}

fn read_by(function: &Function, inst: Value) -> Option<Location> {
    match function[inst] {
        Inst::Load { cell, ordering: Ordering::Plain, address, offset, .. } => {
            Some(Location::new(function, address, offset, cell.bytes()))
        }
        Inst::Blit { from, size, .. } => Some(Location::new(function, from, 0, size)),
        _ => None,
    }
}
