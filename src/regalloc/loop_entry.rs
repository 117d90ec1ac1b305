//! Decides what the registers hold at a loop's header: the variables that save the most by them, with room left for
//! the loop's temporaries.

use smallvec::SmallVec;

use super::state::{Mention, OpenLoop, Walk};
use super::{BlockId, Class, LoopSpan, Origin, Reg, RegSet, Span, VReg};
use crate::base::{Budget, IndexVec};

/// A loop with more levels of loops inside it is entered like any join, which bounds how often code is looked at.
const MOST_LEVELS: Budget<u32> = Budget::new(5, 0..=100);

/// A variable that is live at a loop's header.
#[derive(Clone, Copy)]
struct Candidate {
    variable: VReg,
    /// The loads and stores that a register would save.
    benefit: f32,
    /// The loads and stores that a caller-saved register would cost.
    call_cost: f32,
    is_written: bool,
    /// Where it is on arrival.
    register: Option<Reg>,
    is_dirty: bool,
}

/// What it costs a loop's temporaries to lose a first register of some class, a second one, and so on.
struct Crowding {
    costs: [f32; Reg::COUNT / 2],
    registers: usize,
    most: f32,
}

impl Crowding {
    /// Some code of the loop needs so many registers beside those of the header's variables.
    fn add(&mut self, temporaries: usize, frequency: f32) {
        self.costs[self.registers.saturating_sub(temporaries)..self.registers]
            .iter_mut()
            .for_each(|cost| *cost += frequency);
    }

    fn cost(&self, lost: usize) -> Option<f32> {
        self.costs[..self.registers].get(lost).map(|cost| cost.min(self.most))
    }
}

#[derive(Default)]
pub struct LoopPlanner {
    candidates: Vec<Candidate>,
    index_of: IndexVec<VReg, Option<u32>>,
    /// How many variables of each class are live before each instruction. Empty until a loop needs it.
    pressure: Vec<[i32; 2]>,
}

impl LoopPlanner {
    pub fn forget(&mut self) {
        self.pressure.clear();
    }
}

impl Walk<'_> {
    pub fn enter_loop(&mut self, span: LoopSpan) {
        let insts = self.program.loop_insts(self.block, span);
        if span.height <= MOST_LEVELS.get() {
            let mut planner = std::mem::take(&mut self.tables.planner);
            self.plan_loop(&mut planner, span, insts);
            self.tables.planner = planner;
        }
        let tables = &mut self.tables;
        tables.open_loops.push(OpenLoop { header: self.block, insts, undo_mark: tables.former_favourites.len() });
        for (register, variable) in self.registers.iter() {
            tables.former_favourites.push((variable, tables.variables[variable].favourite.replace(register)));
        }
        self.reserved = self.registers.occupied;
    }

    /// Gives the registers to the variables that save the most by them, and leaves room for the loop's temporaries.
    fn plan_loop(&mut self, planner: &mut LoopPlanner, span: LoopSpan, insts: Span) {
        if planner.pressure.is_empty() {
            self.measure_pressure(planner);
            planner.index_of.reset(None, self.program.vregs.len());
        }
        let block = self.block;
        let arrivals: f32 =
            self.program.incoming(block).filter(|edge| edge.from < block).map(|edge| edge.frequency).sum();
        let claimed = self.weigh_candidates(planner, span, arrivals);
        self.release_all(self.registers.occupied);

        let crowding = self.crowding(planner, span);
        let mut admitted = [0; 2];
        planner.candidates.sort_by(|a, b| b.benefit.total_cmp(&a.benefit));
        planner.candidates.retain_mut(|candidate| {
            let class = self.program.vregs[candidate.variable].class as usize;
            let admits = crowding[class].cost(admitted[class]).is_some_and(|cost| candidate.benefit > cost);
            if admits {
                let crossed = self.calls_crossed(candidate.variable, insts, 256);
                candidate.call_cost = if candidate.is_written { 2.0 * crossed } else { crossed };
                admitted[class] += 1;
            }
            admits
        });

        // Callee-saved registers go to those that they help most. A variable stays where it is if that will do.
        let help = |candidate: &Candidate| candidate.benefit.min(candidate.call_cost);
        planner.candidates.sort_by(|a, b| help(b).total_cmp(&help(a)));
        let callee_saved = self.program.callee_saved & self.program.allocatable;
        let mut left = callee_saved.len();
        let mut choices: SmallVec<[(Candidate, RegSet); 32]> = SmallVec::new();
        for &candidate in &planner.candidates {
            let class = self.program.vregs[candidate.variable].class;
            let is_there = candidate.register.is_some_and(|register| callee_saved.contains(register));
            let threshold = if is_there { 0.0 } else { 0.5 * arrivals };
            if class == Class::Integer && left > 0 && help(&candidate) > threshold {
                left -= 1;
                choices.push((candidate, callee_saved));
            } else if candidate.benefit > candidate.call_cost {
                choices.push((candidate, self.program.allocatable & RegSet::class(class)));
            }
        }
        let arrived_in: RegSet = choices.iter().filter_map(|(candidate, _)| candidate.register).collect();
        let mut stays = RegSet::EMPTY;
        let mut spare = left;
        for (candidate, allowed) in &choices {
            if let Some(register) = candidate.register.filter(|&register| (*allowed - claimed).contains(register)) {
                let takes_spare = callee_saved.contains(register) && *allowed != callee_saved;
                if !takes_spare || spare > 0 {
                    spare -= usize::from(takes_spare);
                    stays.insert(register);
                }
            }
        }
        for &(candidate, allowed) in &choices {
            let free = allowed - self.registers.occupied - stays;
            let favourite = RegSet::from_iter(self.tables.variables[candidate.variable].favourite);
            let best = free.shunning(claimed).shunning(self.unsaved()).preferring(favourite).shunning(callee_saved);
            let register = candidate.register.filter(|&register| stays.contains(register));
            let Some(register) = register.or(best.shunning(arrived_in).last()) else { continue };
            self.bind(candidate.variable, register);
            // What the calls in the loop would store again and again is stored once, on the way in.
            let is_stored_first = candidate.call_cost > arrivals && !callee_saved.contains(register);
            if candidate.is_written || candidate.is_dirty && !is_stored_first {
                self.registers.dirty.insert(register);
            }
        }
    }

    /// Lists the variables that are live at the header and either used in the loop or in a register now. Gives the
    /// registers that the loop's instructions, calls aside, often claim.
    fn weigh_candidates(&mut self, planner: &mut LoopPlanner, span: LoopSpan, arrivals: f32) -> RegSet {
        let (program, inside) = (self.program, self.block.index()..span.end as usize);
        planner.candidates.clear();
        for register in self.registers.occupied.iter() {
            self.weigh(planner, self.registers.occupant(register), arrivals, 0.0, false);
        }
        let mut claimed = RegSet::EMPTY;
        for block in inside.clone().map(|index| &program.blocks[BlockId::new(index)]) {
            let is_frequent = block.frequency > 0.2 * self.frequency;
            for inst in &program.insts[block.insts.start as usize + 1..block.insts.end as usize] {
                if is_frequent && !program.is_call(inst) {
                    claimed |= inst.claims;
                }
                for index in inst.operands.start..inst.uses.end {
                    let (Mention { variable, role, .. }, is_def) =
                        (self.tables.mentions[index as usize], index < inst.uses.start);
                    let weight = match self.tables.variables[variable].info.origin {
                        Origin::Computed => {
                            if is_def {
                                1.5
                            } else {
                                1.0
                            }
                        }
                        _ if role.is_placed_by_move() => continue,
                        _ => 0.6,
                    };
                    self.weigh(planner, variable, arrivals, weight * block.frequency, is_def);
                }
            }
            for index in block.edges.range() {
                let edge = &program.edges[index];
                for &(param, arg) in self.webs.copies_on(index).iter().filter(|_| inside.contains(&edge.to.index())) {
                    self.weigh(planner, param, arrivals, edge.frequency, true);
                    self.weigh(
                        planner,
                        arg,
                        arrivals,
                        if program.is_constant(arg) { 0.0 } else { edge.frequency },
                        false,
                    );
                }
            }
        }
        planner.candidates.iter().for_each(|candidate| planner.index_of[candidate.variable] = None);
        claimed
    }

    /// Adds to what a register would save a variable, if that is live at the header.
    #[inline(always)]
    fn weigh(&mut self, planner: &mut LoopPlanner, variable: VReg, arrivals: f32, benefit: f32, is_written: bool) {
        if let Some(index) = planner.index_of[variable] {
            let candidate = &mut planner.candidates[index as usize];
            candidate.benefit += benefit;
            candidate.is_written |= is_written;
        } else if self.is_live_after(variable) {
            let register = self.tables.variables[variable].register;
            let is_dirty = register.is_some_and(|register| self.registers.dirty.contains(register));
            // A variable that is not in a register yet must earn its load.
            let benefit = benefit + if register.is_some() { arrivals } else { -arrivals };
            planner.index_of[variable] = Some(planner.candidates.len() as u32);
            planner.candidates.push(Candidate { variable, benefit, call_cost: 0.0, is_written, register, is_dirty });
        }
    }

    /// For each class.
    fn crowding(&self, planner: &LoopPlanner, span: LoopSpan) -> [Crowding; 2] {
        let mut crowding = [Class::Integer, Class::Float].map(|class| Crowding {
            costs: Default::default(),
            registers: (self.program.allocatable & RegSet::class(class)).len(),
            most: 1.2 * self.frequency,
        });
        let at_header = planner.pressure[self.inst as usize + 1];
        let mut index = self.block.index();
        while index < span.end as usize {
            let (id, block) = (BlockId::new(index), &self.program.blocks[BlockId::new(index)]);
            // An inner loop makes room for itself once each time that it is entered.
            let (insts, frequency, next) = match block.heads.filter(|_| id != self.block) {
                Some(inner) => {
                    let arrivals = self.program.incoming(id).filter(|edge| edge.from < id).map(|edge| edge.frequency);
                    (self.program.loop_insts(id, inner), arrivals.sum(), inner.end as usize)
                }
                None => (block.insts, block.frequency, index + 1),
            };
            let pressures = planner.pressure[insts.range()].iter();
            let peak = pressures.fold(at_header, |peak, live| [peak[0].max(live[0]), peak[1].max(live[1])]);
            for (class, crowding) in crowding.iter_mut().enumerate() {
                // One more register serves for reloading whatever stays in memory.
                crowding.add((peak[class] - at_header[class]) as usize + 1, frequency);
            }
            index = next;
        }
        crowding
    }

    fn measure_pressure(&self, planner: &mut LoopPlanner) {
        planner.pressure.resize(self.program.insts.len() + 1, [0; 2]);
        for (vreg, info) in self.program.vregs.entries() {
            if self.webs.variable(vreg) == vreg && !self.program.is_constant(vreg) {
                for segment in self.liveness.segments(vreg) {
                    planner.pressure[segment.start.next_inst()][info.class as usize] += 1;
                    planner.pressure[segment.end.next_start()][info.class as usize] -= 1;
                }
            }
        }
        let mut live = [0; 2];
        for change in &mut planner.pressure {
            live = [live[0] + change[0], live[1] + change[1]];
            *change = live;
        }
    }
}
