//! Decides what the registers hold when a block starts. The moves that make it so are added later, on the edges.

use super::choose::Purpose;
use super::state::{NEVER, Walk};
use super::{Edge, Reg, RegSet};

impl Walk<'_> {
    pub fn enter(&mut self) {
        let (program, block) = (self.program, self.block);
        self.leave_loops();
        let incoming = program.incoming_indices(block);
        let (mut likeliest, mut known) = (incoming[0] as usize, 1);
        debug_assert!(program.edges[likeliest].from < block, "a block comes after one of its predecessors");
        for index in incoming[1..].iter().map(|&index| index as usize) {
            let edge = &program.edges[index];
            if edge.from >= block {
                break;
            } else if edge.frequency > program.edges[likeliest].frequency {
                likeliest = index;
            }
            known += 1;
        }
        self.follow(likeliest);
        if known > 1 {
            self.reconcile(&incoming[..known], likeliest);
        }
        if !program.edges[likeliest].args.is_empty() {
            self.place_params(&program.edges[likeliest]);
        }
        if let Some(span) = program.blocks[block].heads {
            self.enter_loop(span);
        }
    }

    fn leave_loops(&mut self) {
        let tables = &mut self.tables;
        while let Some(left) = tables.open_loops.pop_if(|open| open.insts.end <= self.inst) {
            for (variable, favourite) in tables.former_favourites.drain(left.undo_mark..).rev() {
                tables.variables[variable].favourite = favourite;
            }
            self.reserved = tables.open_loops.last().map_or(RegSet::EMPTY, |open| tables.entries[open.header].occupied);
        }
    }

    /// Takes over the live part of a predecessor's state, with parameters in their dying arguments' registers.
    fn follow(&mut self, index: usize) {
        let edge = &self.program.edges[index];
        if edge.from.index() + 1 != self.block.index() {
            self.resume(edge.from);
        }
        if !edge.args.is_empty() {
            self.hand_over_args(index);
        }
        let dead = self.registers.occupied.filter(|register| !self.is_live_after(self.registers.occupant(register)));
        self.release_all(dead);
    }

    fn hand_over_args(&mut self, edge: usize) {
        let copies = self.webs.copies_on(edge);
        for &(param, _) in copies {
            if let Some(stale) = self.tables.variables[param].register {
                self.release(stale);
            }
        }
        for &(param, arg) in copies {
            if let Some(register) = self.tables.variables[arg].register
                && self.tables.variables[param].favourite.is_none_or(|favourite| favourite == register)
                && !self.is_live_after(arg)
            {
                self.release(register);
                self.bind(param, register);
                self.registers.dirty.insert(register);
            }
        }
    }

    /// Drops what the predecessors other than the one that was followed would have to load for little gain.
    fn reconcile(&mut self, edges: &[u32], followed: usize) {
        // How often each register's variable arrives in a register, for those where it does not always.
        let (mut total, mut partial, mut supplied) = (0.0, RegSet::EMPTY, [0.0f32; Reg::COUNT]);
        for index in edges.iter().map(|&index| index as usize) {
            let has = if index == followed { self.registers.occupied } else { self.take_in(index) };
            let (lacking, frequency) = (self.registers.occupied - has, self.program.edges[index].frequency);
            (partial & has).iter().for_each(|register| supplied[register.index()] += frequency);
            (lacking - partial).iter().for_each(|register| supplied[register.index()] = total);
            partial |= lacking;
            total += frequency;
        }
        for register in partial.iter() {
            let share = supplied[register.index()] / total;
            if share < 0.999 && share < self.least_share(register) {
                self.release(register);
            }
        }
    }

    /// Allows for what is out of date along an edge. Gives the registers whose variables it brings in some register.
    fn take_in(&mut self, edge: usize) -> RegSet {
        let (exit, mut has) = (&self.tables.exits[self.program.edges[edge].from], RegSet::EMPTY);
        self.registers.is_framed |= exit.is_framed;
        let held = exit.iter().map(|(register, variable)| (variable, exit.dirty.contains(register)));
        let passed = self.webs.copies_on(edge).iter().map(|&(param, _)| (param, true));
        held.chain(passed).for_each(|(variable, is_dirty)| {
            if let Some(register) = self.tables.variables[variable].register {
                has.insert(register);
                self.registers.dirty.insert_if(is_dirty, register);
            }
        });
        has
    }

    /// The share of arrivals that must have a variable in a register for the others to load it.
    fn least_share(&self, register: Reg) -> f32 {
        let variable = self.registers.occupant(register);
        let (next_use, end) = (self.tables.variables[variable].next_use, self.block_end);
        if self.meets_call(next_use.min(end)) && !self.program.callee_saved.contains(register) {
            1.0
        } else if next_use < end || self.resident_register(variable).is_some() {
            0.0
        } else if next_use == NEVER || self.registers.dirty.contains(register) {
            0.5
        } else {
            0.8
        }
    }

    /// Finds registers for the parameters that get a new value on the likeliest edge.
    fn place_params(&mut self, edge: &Edge) {
        for (param, arg) in self.program.bindings(edge) {
            let variable = self.webs.variable(param);
            if self.tables.variables[variable].register.is_none()
                && variable != self.webs.variable(arg)
                && self.is_live_after(variable)
                && let Some(register) = self.free_register(variable, Purpose::Define(RegSet::EMPTY))
            {
                self.bind(variable, register);
                self.registers.dirty.insert(register);
            }
            let state = &mut self.tables.variables[variable];
            state.favourite = state.favourite.or(state.register);
        }
    }
}
