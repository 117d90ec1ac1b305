//! Proves an allocation right, by running it on symbols.
//!
//! The state is a set of facts, each saying that a location holds a virtual register's current value. A fact holds at a
//! join if it holds on every edge. Every operand must be backed by a fact and meet its constraint. The checker uses
//! neither live ranges nor variables, so it does not share the allocator's mistakes.

use std::collections::BTreeSet;

use super::{Allocation, BlockId, Edge, Edit, Location, Program, RegSet, Role, VReg};
use crate::base::IndexVec;

#[derive(Clone, Default)]
struct Facts(Vec<(Location, VReg)>);

impl Facts {
    fn holds(&self, location: Location, vreg: VReg) -> bool {
        location == Location::Constant(vreg) || self.0.contains(&(location, vreg))
    }

    fn destroy(&mut self, registers: RegSet) {
        self.0
            .retain(|&(location, _)| !matches!(location, Location::Register(register) if registers.contains(register)));
    }

    fn apply(&mut self, edits: &[Edit]) {
        for &edit in edits {
            match edit {
                Edit::Move { from, to } => {
                    self.0.retain(|&(location, _)| location != to);
                    for index in 0..self.0.len() {
                        if self.0[index].0 == from {
                            self.0.push((to, self.0[index].1));
                        }
                    }
                    if let Location::Constant(vreg) = from {
                        self.0.push((to, vreg));
                    }
                }
                Edit::Swap(a, b) => {
                    let (a, b) = (Location::Register(a), Location::Register(b));
                    for (location, _) in self.0.iter_mut().filter(|(location, _)| [a, b].contains(location)) {
                        *location = if *location == a { b } else { a };
                    }
                }
            }
        }
    }

    /// Gives the parameters their arguments' locations, all at once.
    fn pass(&mut self, program: &Program, edge: &Edge) {
        let mut passed = Vec::new();
        for (param, arg) in program.bindings(edge) {
            passed.extend(self.0.iter().filter(|fact| fact.1 == arg).map(|&(location, _)| (location, param)));
        }
        self.0.retain(|fact| program.bindings(edge).all(|(param, _)| param != fact.1));
        self.0.append(&mut passed);
    }
}

/// Says what is wrong, if anything.
pub fn check(program: &Program, allocation: &Allocation) -> Result<(), String> {
    let mut entries: IndexVec<BlockId, Option<Facts>> = IndexVec::filled(None, program.blocks.len());
    entries[BlockId::new(0)] = Some(Facts::default());
    let mut pending = BTreeSet::from([BlockId::new(0)]);
    while let Some(block) = pending.pop_first() {
        let mut facts = entries[block].clone().unwrap_or_default();
        for inst in program.blocks[block].insts.range() {
            facts.apply(allocation.edits_before(inst..inst + 1));
            step(program, allocation, inst, &mut facts)
                .map_err(|why| format!("instruction {inst} of {block:?}: {why}"))?;
        }
        for index in program.blocks[block].edges.range() {
            let (edge, mut arriving) = (&program.edges[index], facts.clone());
            arriving.apply(allocation.edits_on(index));
            arriving.destroy(program.allocatable.complement());
            arriving.pass(program, edge);
            let count = entries[edge.to].as_ref().map(|known| known.0.len());
            let known = entries[edge.to].get_or_insert_with(|| arriving.clone());
            known.0.retain(|fact| arriving.0.contains(fact));
            if count != Some(known.0.len()) {
                pending.insert(edge.to);
            }
        }
    }
    Ok(())
}

fn step(program: &Program, allocation: &Allocation, inst: usize, facts: &mut Facts) -> Result<(), String> {
    let clobbers = program.insts[inst].clobbers;
    let placed = program.insts[inst].operands.range().filter_map(|index| {
        let operand = program.operands[index];
        (!matches!(operand.role, Role::Pass | Role::Param))
            .then(|| (index, operand, allocation.location(program, index)))
    });
    for (index, operand, location) in placed.clone() {
        let (info, role) = (program.vregs[operand.vreg], operand.role);
        let fits = match (location, role.fixed()) {
            (_, Some(register)) => location == Location::Register(register),
            (Location::Register(register), None) => {
                register.class() == info.class && (program.allocatable - clobbers).contains(register)
            }
            (_, None) => role.accepts_home(info.origin),
        };
        let collides = |(other_index, other, other_location): (usize, super::Operand, Location)| {
            let must_differ = role == Role::EarlyDef || other.role.is_def() || other.role.is_late();
            other_index != index && other_location == location && must_differ
        };
        if !fits || role.is_def() && placed.clone().any(collides) {
            return Err(format!("{operand:?} must not be in {location:?}"));
        }
        if !role.is_def() && !facts.holds(location, operand.vreg) {
            return Err(format!("{operand:?} is not in {location:?}"));
        }
    }
    facts.destroy(clobbers | program.allocatable.complement());
    for (_, operand, location) in placed.filter(|(_, operand, _)| operand.role.is_def()) {
        facts.0.retain(|fact| fact.0 != location && fact.1 != operand.vreg);
        facts.0.push((location, operand.vreg));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::{Allocator, Block, Class, Inst, Operand, Origin, Reg, Span, VRegInfo};
    use super::*;

    const fn register(number: u8) -> Reg {
        Reg::new(Class::Integer, number)
    }

    /// One block that defines three values on three registers, loses two of those to a call, and then uses each value.
    fn program() -> Program {
        let mut program = Program::default();
        program.allocatable = RegSet::of(&[register(0), register(1), register(2)]);
        program.callee_saved = RegSet::of(&[register(2)]);
        program.scratch = Some(Reg::new(Class::Float, 0));
        let values = [(); 3].map(|()| program.vregs.push(VRegInfo { class: Class::Integer, origin: Origin::Computed }));
        let mut add = |operands: &[Operand], clobbers: RegSet| {
            let start = program.operands.len();
            program.operands.extend(operands);
            program.insts.push(Inst { operands: Span::new(start, program.operands.len()), clobbers, claims: clobbers });
        };
        add(&[], RegSet::EMPTY);
        values.iter().for_each(|&vreg| add(&[Operand { vreg, role: Role::Def }], RegSet::EMPTY));
        add(&[], RegSet::of(&[register(0), register(1)]));
        values.iter().for_each(|&vreg| add(&[Operand { vreg, role: Role::Use }], RegSet::EMPTY));
        let (insts, none) = (Span::new(0, program.insts.len()), Span::default());
        program.blocks.push(Block { insts, edges: none, incoming: none, frequency: 1.0, heads: None });
        program
    }

    #[test]
    fn any_wrong_register_or_lost_move_is_found() {
        let (program, mut allocator) = (program(), Allocator::default());
        assert_eq!(check(&program, allocator.allocate(&program)), Ok(()));
        let allocation = &mut allocator.allocation;
        assert_eq!(allocation.slot_count, 2);
        for operand in 0..allocation.registers.len() {
            let right = allocation.registers[operand];
            for wrong in program.allocatable.iter().map(Some).chain([None]).filter(|&wrong| wrong != right) {
                allocation.registers[operand] = wrong;
                assert!(check(&program, allocation).is_err(), "operand {operand} in {wrong:?}");
            }
            allocation.registers[operand] = right;
        }
        for index in 0..allocation.edits.len() {
            let right = std::mem::replace(&mut allocation.edits[index], Edit::Swap(register(0), register(0)));
            assert!(check(&program, allocation).is_err(), "without {right:?}");
            allocation.edits[index] = right;
        }
    }
}
