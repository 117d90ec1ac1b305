//! Finds the moves that turn the state at the end of a block into the state at the start of its successor.

use super::liveness::Point;
use super::state::{Move, MoveKind, Place, Tables, Walk, cost};
use super::{Edge, Reg, VReg};

impl Walk<'_> {
    pub fn connect_edges(&mut self) {
        for (index, edge) in self.program.edges.iter().enumerate() {
            // Only the state at the start of a join can differ from that of its predecessor.
            if (self.program.blocks[edge.to].incoming.len() > 1) | !edge.args.is_empty() {
                self.connect(index, edge);
            }
        }
    }

    fn connect(&mut self, index: usize, edge: &Edge) {
        let Tables { exits, entries, variables, moves, .. } = &mut self.tables;
        let (exit, entry) = (&exits[edge.from], &entries[edge.to]);
        let kept = (entry.occupied & exit.occupied).filter(|it| exit.occupant(it) == entry.occupant(it));
        // The successor's registers that are yet to be filled, and the predecessor's that may have to be stored.
        let (mut unfilled, mut unstored) = (entry.occupied - kept, exit.dirty - (kept & entry.dirty));

        let start = Point::before(self.program.blocks[edge.to].insts.start + 1);
        let is_live = |variable: VReg| self.liveness.is_live(variable, start);
        let needs_slot = |register: Option<Reg>| register.is_none_or(|register| !entry.dirty.contains(register));
        let place = |variable: VReg| exit.find(variable).map_or(Place::Home(variable), Place::Register);
        let site = (self.program.insts.len() + index) as u32;
        let mut push = |from: Place, to: Place, kind: MoveKind| {
            if from != to {
                moves.push(Move { site, from, to, kind, is_parallel: true });
            }
        };

        for &(param, arg) in self.webs.copies_on(index).iter().filter(|&&(param, _)| is_live(param)) {
            let (from, register) = (place(arg), entry.find(param));
            variables[arg].is_reloaded |= from == Place::Home(arg);
            unstored = unstored.filter(|register| exit.occupant(register) != param);
            if let Some(register) = register {
                unfilled.remove(register);
                push(from, Place::Register(register), MoveKind::Always);
            }
            if needs_slot(register) {
                push(from, Place::Home(param), MoveKind::Always);
            } else {
                variables[param].eager_cost += cost(edge.frequency);
                push(from, Place::Home(param), MoveKind::Eager);
            }
        }
        for register in unfilled.iter() {
            let variable = entry.occupant(register);
            let from = place(variable);
            variables[variable].is_reloaded |= from == Place::Home(variable);
            push(from, Place::Register(register), MoveKind::Always);
        }
        for register in unstored.iter() {
            let variable = exit.occupant(register);
            if needs_slot(entry.find(variable)) && is_live(variable) {
                variables[variable].lazy_cost += cost(edge.frequency);
                push(Place::Register(register), Place::Home(variable), MoveKind::Lazy);
            }
        }
    }
}
