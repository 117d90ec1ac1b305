//! Finds the moves that turn the state at the end of a block into the state at the start of its successor.

use super::state::{Move, MoveKind, Place, Walk, cost};
use super::{Edge, Reg, VReg};
use crate::base::IndexVec;

/// What the successor expects of a variable.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    register: Option<Reg>,
    /// It is a parameter, and its argument is another variable.
    is_replaced: bool,
}

impl Walk<'_> {
    pub fn connect_edges(&mut self) {
        let mut expected = std::mem::take(&mut self.tables.expected);
        expected.reset(Expected::default(), self.program.vregs.len());
        for (index, edge) in self.program.edges.iter().enumerate() {
            let target = &self.program.blocks[edge.to];
            // Such a block took over its predecessor's state as it was.
            if (target.incoming.len() > 1 || edge.args.len() > 0) && !self.agrees(edge) {
                self.connect(index as u32, edge, &mut expected);
            }
        }
        self.tables.expected = expected;
    }

    /// Whether the two states are plainly the same, as they mostly are.
    #[inline]
    fn agrees(&self, edge: &Edge) -> bool {
        let (exit, entry) = (&self.tables.exits[edge.from], &self.tables.entries[edge.to]);
        (entry.occupied - exit.occupied).is_empty()
            && entry.iter().all(|(register, variable)| exit.occupant(register) == variable)
            && self.program.bindings(edge).all(|(param, arg)| self.webs.variable(param) == self.webs.variable(arg))
            && (exit.dirty - entry.dirty).iter().all(|register| !self.is_live_in(exit.occupant(register), edge.to))
    }

    fn connect(&mut self, site: u32, edge: &Edge, expected: &mut IndexVec<VReg, Expected>) {
        let (exit, entry) = (self.tables.exits[edge.from], self.tables.entries[edge.to]);
        self.restore(exit);
        for (register, variable) in entry.iter() {
            expected[variable].register = Some(register);
        }
        let needs_slot = |expected: Expected| expected.register.is_none_or(|register| !entry.dirty.contains(register));
        let push = |walk: &mut Self, from: Place, to: Place, kind: MoveKind| {
            if from != to {
                walk.tables.edge_moves.push(Move { site, from, to, kind });
            }
        };

        for (param, arg) in self.program.bindings(edge) {
            let (param, arg) = (self.webs.variable(param), self.webs.variable(arg));
            if param == arg || !self.is_live_in(param, edge.to) {
                continue;
            }
            expected[param].is_replaced = true;
            let from = self.read(arg);
            if let Some(register) = expected[param].register {
                push(self, from, Place::Register(register), MoveKind::Together);
            }
            if needs_slot(expected[param]) {
                push(self, from, Place::Home(param), MoveKind::Together);
            } else {
                self.tables.variables[param].eager_cost += cost(edge.frequency);
                push(self, from, Place::Home(param), MoveKind::Eager);
            }
        }
        for (register, variable) in entry.iter().filter(|&(_, variable)| !expected[variable].is_replaced) {
            let from = self.read(variable);
            push(self, from, Place::Register(register), MoveKind::Together);
        }
        for register in exit.dirty.iter() {
            let variable = exit.occupant(register);
            if !expected[variable].is_replaced && needs_slot(expected[variable]) && self.is_live_in(variable, edge.to) {
                self.tables.variables[variable].lazy_cost += cost(edge.frequency);
                push(self, Place::Register(register), Place::Home(variable), MoveKind::Lazy);
            }
        }

        entry.iter().for_each(|(_, variable)| expected[variable] = Expected::default());
        for param in self.program.params(edge.to) {
            expected[self.webs.variable(param.vreg)] = Expected::default();
        }
    }
}
