//! Proves an allocation right, by running it on symbols.
//!
//! The state is a set of facts, each saying that a location holds a virtual register's current value. A fact holds at a
//! join if it holds on every edge. Every operand must be backed by a fact and meet its constraint. The checker uses
//! neither live ranges nor variables, so it does not share the allocator's mistakes.

use std::collections::BTreeSet;

use smallvec::{SmallVec, smallvec};

use super::slot_facts::{Contents, SlotFacts};
use super::{Allocation, BlockId, Edge, Edit, Inst, Location, Program, Reg, RegSet, Role, VReg};
use crate::base::IndexVec;

#[derive(Clone)]
struct Facts {
    registers: Vec<(Reg, VReg)>,
    slots: SlotFacts,
}

impl Facts {
    fn contents(&self, location: Location) -> Contents {
        match location {
            Location::Constant(vreg) => smallvec![vreg],
            Location::Slot(slot) => self.slots.get(slot).into(),
            Location::Register(register) => {
                self.registers.iter().filter(|fact| fact.0 == register).map(|fact| fact.1).collect()
            }
        }
    }

    fn set(&mut self, location: Location, contents: &[VReg]) {
        match location {
            Location::Constant(_) => {}
            Location::Slot(slot) => self.slots.set(slot, contents),
            Location::Register(register) => {
                self.registers.retain(|fact| fact.0 != register);
                self.registers.extend(contents.iter().map(|&vreg| (register, vreg)));
            }
        }
    }

    fn destroy(&mut self, registers: RegSet) {
        if !registers.is_empty() {
            self.registers.retain(|fact| !registers.contains(fact.0));
        }
    }

    /// What is not allocatable lasts only as long as the edits do.
    fn apply(&mut self, program: &Program, edits: &[Edit]) {
        let mut written = RegSet::EMPTY;
        for &edit in edits {
            let [from, to] = edit.locations();
            let moved = self.contents(from);
            if let Edit::Swap(a, _) = edit {
                self.set(from, &self.contents(to));
                written.insert(a);
            }
            self.set(to, &moved);
            written |= to.register().into_iter().collect();
        }
        self.destroy(written - program.allocatable);
    }

    /// Gives the parameters their arguments' locations, all at once.
    ///
    /// Of the slots, only a parameter's home is looked at. A stale fact about another does not survive the join, because
    /// the first edge to arrive there has none.
    fn pass(&mut self, program: &Program, allocation: &Allocation, edge: &Edge) {
        let mut passed: SmallVec<[(Location, VReg); 16]> = SmallVec::new();
        let mut params: SmallVec<[VReg; 16]> = SmallVec::new();
        for (param, arg) in program.bindings(edge) {
            let registers = self.registers.iter().filter(|fact| fact.1 == arg).map(|fact| Location::Register(fact.0));
            let home = Some(allocation.homes[param]).filter(|&home| self.contents(home).contains(&arg));
            passed.extend(registers.chain(home).map(|location| (location, param)));
            params.push(param);
        }
        params.sort_unstable();
        let is_stale = |vreg: &VReg| params.binary_search(vreg).is_ok();
        self.registers.retain(|fact| !is_stale(&fact.1));
        for home in params.iter().map(|&param| allocation.homes[param]) {
            self.set(home, &self.contents(home).into_iter().filter(|vreg| !is_stale(vreg)).collect::<Contents>());
        }
        for (location, param) in passed {
            self.set(location, &self.contents(location).into_iter().chain([param]).collect::<Contents>());
        }
    }

    /// Keeps what `other` has too, and says whether anything was lost.
    fn meet(&mut self, other: &Facts) -> bool {
        let count = self.registers.len();
        self.registers.retain(|fact| other.registers.contains(fact));
        self.slots.meet(&other.slots) || self.registers.len() < count
    }
}

/// Says what is wrong, if anything.
pub fn check(program: &Program, allocation: &Allocation) -> Result<(), String> {
    let edited = allocation.edits.iter().flat_map(|edit| edit.locations()).filter_map(Location::register);
    let mut written: RegSet = allocation.registers.iter().flatten().copied().chain(edited).collect();
    program.insts.iter().for_each(|inst| written |= inst.clobbers);
    if let Some(register) = ((written & program.callee_saved) - allocation.written).first() {
        return Err(format!("{register:?} is not saved"));
    }
    let mut entries: IndexVec<BlockId, Option<Facts>> = program.blocks.iter().map(|_| None).collect();
    entries[BlockId::new(0)] =
        Some(Facts { registers: Vec::new(), slots: SlotFacts::new(allocation.slots.len() as u32) });
    let mut pending = BTreeSet::from([BlockId::new(0)]);
    while let Some(block) = pending.pop_first() {
        let mut facts = entries[block].clone().expect("an edge has arrived");
        for inst in program.blocks[block].insts.range() {
            facts.apply(program, allocation.edits_before(inst..inst + 1));
            step(program, allocation, inst, &mut facts)
                .map_err(|why| format!("instruction {inst} of {block:?}: {why}"))?;
        }
        for index in program.blocks[block].edges.range() {
            let edge = &program.edges[index];
            let mut arriving = facts.clone();
            arriving.apply(program, allocation.edits_on(index));
            arriving.pass(program, allocation, edge);
            let has_changed = match &mut entries[edge.to] {
                Some(known) => known.meet(&arriving),
                unknown => unknown.replace(arriving).is_none(),
            };
            if has_changed {
                pending.insert(edge.to);
            }
        }
    }
    Ok(())
}

fn step(program: &Program, allocation: &Allocation, inst: usize, facts: &mut Facts) -> Result<(), String> {
    let Inst { operands, uses, clobbers, .. } = program.insts[inst];
    for (index, operand) in (operands.start..).zip(program.operands_of(inst)) {
        if operand.role.is_def() != (index < uses.start) || (operand.role == Role::Pass) != (index >= uses.end) {
            return Err(format!("{operand:?} is out of order"));
        }
    }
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
        let has_room = |home| !matches!(home, Location::Slot(slot) if allocation.slots[slot as usize] != info.bytes);
        let fits = fits && has_room(allocation.homes[operand.vreg]);
        let collides = |(other_index, other, other_location): (usize, super::Operand, Location)| {
            let must_differ = role == Role::EarlyDef || other.role.is_def() || other.role.is_late();
            other_index != index && other_location == location && must_differ
        };
        let is_named = role.fixed().is_some()
            || allocation.operands(program, &program.insts[inst]).register_of(operand.vreg) == location.register();
        if !fits || !is_named || role.is_def() && placed.clone().any(collides) {
            return Err(format!("{operand:?} must not be in {location:?}"));
        }
        if !role.is_def() && !facts.contents(location).contains(&operand.vreg) {
            return Err(format!("{operand:?} is not in {location:?}"));
        }
    }
    facts.destroy(clobbers);
    // No fact about a result's earlier value gets here for good, since some path arrives without having defined it.
    for (_, operand, location) in placed.filter(|(_, operand, _)| operand.role.is_def()) {
        facts.set(location, &[operand.vreg]);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::{Allocator, Block, Class, Operand, Origin, Span, VRegInfo};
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
        let values = [(); 3]
            .map(|()| program.vregs.push(VRegInfo { class: Class::Integer, bytes: 8, origin: Origin::Computed }));
        let mut add = |operands: &[Operand], clobbers: RegSet| {
            let start = program.operands.len();
            program.operands.extend(operands);
            let (first_use, end) =
                (start + operands.iter().filter(|it| it.role.is_def()).count(), program.operands.len());
            let (operands, uses) = (Span::new(start, end), Span::new(first_use, end));
            program.insts.push(Inst { operands, uses, clobbers, claims: clobbers });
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
        assert_eq!(allocation.slots, [8, 8]);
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
