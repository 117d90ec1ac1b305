//! Decides what the registers hold when a block starts. The moves that make it so are added later, on the edges.

use super::choose::Purpose;
use super::state::{NEVER, Walk};
use super::{Edge, Reg, RegSet, VReg};

impl Walk<'_> {
    pub fn enter(&mut self) {
        let (program, block) = (self.program, self.block);
        self.leave_loops();
        let known = program.incoming(block).take_while(move |edge| edge.from < block);
        let likeliest = known.clone().reduce(|best, edge| if edge.frequency > best.frequency { edge } else { best });
        let likeliest = likeliest.expect("a block comes after one of its predecessors");
        self.follow(likeliest);
        if known.clone().nth(1).is_some() {
            self.reconcile(known);
        }
        if likeliest.args.len() > 0 {
            self.place_params(likeliest);
        }
        if let Some(span) = program.blocks[block].heads {
            self.enter_loop(span);
        }
    }

    fn leave_loops(&mut self) {
        let tables = &mut *self.tables;
        while let Some(left) = tables.open_loops.pop_if(|open| open.insts.end <= self.inst) {
            for (variable, favourite) in tables.former_favourites.drain(left.undo_mark..).rev() {
                tables.variables[variable].favourite = favourite;
            }
            self.reserved = tables.open_loops.last().map_or(RegSet::EMPTY, |open| tables.entries[open.header].occupied);
        }
    }

    /// Takes over the live part of a predecessor's state, with parameters in their dying arguments' registers.
    fn follow(&mut self, edge: &Edge) {
        if edge.from.index() + 1 != self.block.index() {
            self.restore(self.tables.exits[edge.from]);
        }
        if edge.args.len() > 0 {
            self.hand_over_args(edge);
        }
        for register in self.registers.occupied.iter() {
            if !self.is_live_in(self.registers.occupant(register), self.block) {
                self.release(register);
            }
        }
    }

    fn hand_over_args(&mut self, edge: &Edge) {
        for (param, arg) in self.program.bindings(edge) {
            let (param, arg) = (self.webs.variable(param), self.webs.variable(arg));
            if let Some(stale) = self.tables.variables[param].register.filter(|_| param != arg) {
                self.release(stale);
            }
        }
        for (param, arg) in self.program.bindings(edge) {
            let (param, arg) = (self.webs.variable(param), self.webs.variable(arg));
            if let Some(register) = self.tables.variables[arg].register
                && param != arg
                && self.tables.variables[param].favourite.is_none_or(|favourite| favourite == register)
                && !self.is_live_in(arg, self.block)
            {
                self.release(register);
                self.bind(param, register);
                self.registers.dirty.insert(register);
            }
        }
    }

    /// Drops what the other predecessors would have to load for little gain.
    fn reconcile<'e>(&mut self, edges: impl Iterator<Item = &'e Edge>) {
        let (mut total, mut supplied) = (0.0, [0.0f32; Reg::COUNT]);
        for edge in edges {
            total += edge.frequency;
            let exit = &self.tables.exits[edge.from];
            self.registers.is_framed |= exit.is_framed;
            let mut has = RegSet::EMPTY;
            let mut supply = |variable: VReg, is_dirty: bool| {
                if let Some(register) = self.tables.variables[variable].register {
                    has.insert(register);
                    if is_dirty {
                        self.registers.dirty.insert(register);
                    }
                }
            };
            for (register, variable) in exit.iter() {
                supply(variable, exit.dirty.contains(register));
            }
            for (param, arg) in self.program.bindings(edge) {
                if self.webs.variable(param) != self.webs.variable(arg) {
                    supply(self.webs.variable(param), true);
                }
            }
            has.iter().for_each(|register| supplied[register.index()] += edge.frequency);
        }
        for register in self.registers.occupied.iter() {
            let share = supplied[register.index()] / total;
            if share < 0.999 && share < self.least_share(register) {
                self.release(register);
            }
        }
    }

    /// The share of arrivals that must have a variable in a register for the others to load it.
    fn least_share(&self, register: Reg) -> f32 {
        let variable = self.registers.occupant(register);
        let end = self.program.blocks[self.block].insts.end;
        let next_use = self.tables.variables[variable].next_use;
        let calls_before = &self.tables.calls_before;
        let meets_call = calls_before[next_use.min(end) as usize] > calls_before[self.inst as usize];
        if meets_call && !self.program.callee_saved.contains(register) {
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
        for (index, (param, arg)) in self.program.bindings(edge).enumerate() {
            let variable = self.webs.variable(param);
            let operand = self.program.insts[self.inst as usize].operands.start as usize + index;
            self.tables.variables[variable].next_use = self.tables.mentions[operand].next_use;
            if self.tables.variables[variable].register.is_none()
                && variable != self.webs.variable(arg)
                && self.is_live_in(variable, self.block)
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
