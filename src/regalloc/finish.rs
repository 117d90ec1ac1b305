//! Turns the walk's findings into an allocation: numbers the slots, keeps the cheaper stores, and orders the moves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::coalesce::Webs;
use super::liveness::{Liveness, Point};
use super::parallel_move::Sequencer;
use super::state::{Definition, Move, MoveKind, Place, Tables, Variable};
use super::{Allocation, Edit, Location, Origin, Program, VReg};
use crate::base::IndexVec;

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
        // Each site notes where its edits end, as the start of the next. Those without any are filled in afterwards.
        out.edit_starts.clear();
        out.edit_starts.resize(program.insts.len() + program.edges.len() + 1, 0);
        self.sequencer.prepare(out.slots.len());

        let Tables { moves, definitions, variables, .. } = tables;
        moves.retain(|step| is_needed(step, variables));
        if out.slots.is_empty() {
            definitions.clear();
        }
        definitions.retain(|definition| is_stored_eagerly(&variables[definition.variable]));
        let mut stores = &definitions[..];
        for steps in moves.chunk_by(|a, b| a.site == b.site) {
            let site = steps[0].site;
            store_results(&mut stores, site, out);
            for step in steps {
                let [from, to] = [step.from, step.to].map(|place| match place {
                    Place::Register(register) => Location::Register(register),
                    Place::Home(variable) => out.homes[variable],
                });
                if step.is_parallel && steps.len() > 1 {
                    self.sequencer.add(from, to);
                } else if from != to {
                    self.sequencer.flush(program, &mut out.edits);
                    out.edits.push(Edit::Move { from, to });
                }
            }
            self.sequencer.flush(program, &mut out.edits);
            out.edit_starts[site as usize + 1] = out.edits.len() as u32;
        }
        store_results(&mut stores, u32::MAX, out);
        let mut latest = 0;
        for start in &mut out.edit_starts {
            latest = latest.max(*start);
            *start = latest;
        }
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
            if variable.is_reloaded & (variable.info.origin == Origin::Computed) {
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
            slots.push(Reverse((tables.variables[variable].end, slot)));
        }
        for &vreg in webs.followers() {
            out.homes[vreg] = out.homes[webs.variable(vreg)];
        }
    }
}

/// Only a store may turn out not to be.
#[inline]
fn is_needed(step: &Move, variables: &IndexVec<VReg, Variable>) -> bool {
    let Place::Home(variable) = step.to else { return true };
    let variable = &variables[variable];
    match step.kind {
        MoveKind::Lazy => variable.is_reloaded && !is_stored_eagerly(variable),
        MoveKind::Eager => is_stored_eagerly(variable),
        MoveKind::Always => variable.is_reloaded,
    }
}

/// Stores the results of the instructions before `site`.
#[inline]
fn store_results(definitions: &mut &[Definition], site: u32, out: &mut Allocation) {
    while let [Definition { inst, variable, register }, ref rest @ ..] = **definitions
        && inst < site
    {
        out.edits.push(Edit::Move { from: Location::Register(register), to: out.homes[variable] });
        out.edit_starts[inst as usize + 2] = out.edits.len() as u32;
        *definitions = rest;
    }
}
