//! Turns the walk's findings into an allocation: numbers the slots, keeps the cheaper stores, and orders the moves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::coalesce::Webs;
use super::liveness::{Liveness, Point};
use super::parallel_move::Sequencer;
use super::state::{Move, MoveKind, Place, Tables, Variable};
use super::{Allocation, Edit, Location, Program, Role, VReg};

#[derive(Default)]
pub struct Finisher {
    spilled: Vec<(Point, VReg)>,
    /// The slots of 8, 16 and 32 bytes, each with the point from which it is free.
    slots: [BinaryHeap<Reverse<(Point, u32)>>; 3],
    sequencer: Sequencer,
}

fn is_stored_eagerly(variable: &Variable) -> bool {
    variable.is_reloaded && variable.eager_cost <= variable.lazy_cost
}

impl Finisher {
    pub fn finish(
        &mut self,
        program: &Program,
        liveness: &Liveness,
        webs: &Webs,
        tables: &mut Tables,
        out: &mut Allocation,
    ) {
        self.number_slots(program, liveness, webs, tables, out);
        std::mem::swap(&mut out.registers, &mut tables.assigned);
        out.inst_count = program.insts.len();
        out.edits.clear();
        out.edit_starts.clear();

        let mut moves = &tables.moves[..];
        for inst in 0..program.insts.len() {
            out.edit_starts.push(out.edits.len() as u32);
            if inst > 0 && !out.slots.is_empty() {
                store_results(program, tables, inst - 1, out);
            }
            for step in take_site(&mut moves, inst) {
                let Some((from, to)) = resolve(step, tables, out) else { continue };
                if step.kind == MoveKind::Together {
                    self.sequencer.add(from, to);
                } else {
                    self.sequencer.flush(program, &mut out.edits);
                    out.edits.push(Edit::Move { from, to });
                }
            }
            self.sequencer.flush(program, &mut out.edits);
        }
        let mut moves = &tables.edge_moves[..];
        for edge in 0..program.edges.len() {
            out.edit_starts.push(out.edits.len() as u32);
            for (from, to) in take_site(&mut moves, edge).iter().filter_map(|step| resolve(step, tables, out)) {
                self.sequencer.add(from, to);
            }
            self.sequencer.flush(program, &mut out.edits);
        }
        out.edit_starts.push(out.edits.len() as u32);

        let moved_to = out.edits.iter().flat_map(|edit| edit.locations()).filter_map(Location::register);
        out.written = out.registers.iter().flatten().copied().chain(moved_to).collect();
        program.insts.iter().for_each(|inst| out.written |= inst.clobbers);
    }

    /// Two variables share a slot when one's range ends before the other's starts.
    fn number_slots(
        &mut self,
        program: &Program,
        liveness: &Liveness,
        webs: &Webs,
        tables: &Tables,
        out: &mut Allocation,
    ) {
        out.homes.as_vec_mut().clear();
        out.homes.as_vec_mut().extend(program.vregs.indices().map(Location::Constant));
        self.spilled.clear();
        for (vreg, variable) in tables.variables.entries() {
            if variable.is_reloaded && !program.is_constant(vreg) {
                self.spilled.push((liveness.segments(vreg)[0].start, vreg));
            }
        }
        self.spilled.sort_unstable();
        self.slots.iter_mut().for_each(BinaryHeap::clear);
        out.slots.clear();
        for &(start, variable) in &self.spilled {
            let bytes = program.vregs[variable].bytes;
            let slots = &mut self.slots[usize::from(bytes / 16)];
            let slot = match slots.peek() {
                Some(&Reverse((free_from, slot))) if free_from <= start && !program.calls_setjmp => {
                    slots.pop();
                    slot
                }
                _ => {
                    out.slots.push(bytes);
                    out.slots.len() as u32 - 1
                }
            };
            out.homes[variable] = Location::Slot(slot);
            let end = liveness.segments(variable).last().map_or(start, |segment| segment.end);
            slots.push(Reverse((end, slot)));
        }
        if !out.slots.is_empty() {
            for vreg in program.vregs.indices() {
                out.homes[vreg] = out.homes[webs.variable(vreg)];
            }
        }
    }
}

#[inline]
fn take_site<'a>(moves: &mut &'a [Move], site: usize) -> &'a [Move] {
    let count = moves.iter().take_while(|step| step.site as usize == site).count();
    let (taken, rest) = moves.split_at(count);
    *moves = rest;
    taken
}

/// A move's locations, unless it is a store that is not needed.
fn resolve(step: &Move, tables: &Tables, out: &Allocation) -> Option<(Location, Location)> {
    if let Place::Home(variable) = step.to {
        let variable = &tables.variables[variable];
        let is_needed = match step.kind {
            MoveKind::Lazy => !is_stored_eagerly(variable),
            MoveKind::Eager => is_stored_eagerly(variable),
            MoveKind::Alone | MoveKind::Together => true,
        };
        if !is_needed || !variable.is_reloaded {
            return None;
        }
    }
    let location = |place: Place| match place {
        Place::Register(register) => Location::Register(register),
        Place::Home(variable) => out.homes[variable],
    };
    Some((location(step.from), location(step.to)))
}

fn store_results(program: &Program, tables: &Tables, inst: usize, out: &mut Allocation) {
    for index in program.insts[inst].operands.range() {
        let mention = tables.mentions[index];
        if mention.role.is_def()
            && mention.role != Role::Param
            && is_stored_eagerly(&tables.variables[mention.variable])
        {
            out.edits.push(Edit::Move { from: out.location(program, index), to: out.homes[mention.variable] });
        }
    }
}
