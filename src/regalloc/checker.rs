//! Proves an allocation right, by running it on symbols.
//!
//! The state is a set of facts, each saying that a location holds a virtual register's current value. A fact holds at a
//! join if it holds on every edge. Every operand must be backed by a fact and meet its constraint. The checker uses
//! neither live ranges nor variables, so it does not share the allocator's mistakes.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{Allocation, BlockId, Edge, Edit, Location, Program, Reg, RegSet, Role, VReg};
use crate::base::IndexVec;

/// A location's number in the upper half, and a virtual register that it holds in the lower.
type Fact = u64;

/// The least fact about a location. Registers come before slots, and constants, which hold only themselves, come last.
fn first_fact(location: Location) -> Fact {
    let number = match location {
        Location::Register(register) => register.index() as u64,
        Location::Slot(slot) => Reg::COUNT as u64 + u64::from(slot),
        Location::Constant(_) => u32::MAX.into(),
    };
    number << 32
}

fn vreg_of(fact: Fact) -> VReg {
    VReg::new(fact as u32 as usize)
}

/// In order.
#[derive(Default)]
struct Facts(Vec<Fact>);

type Contents = SmallVec<[VReg; 4]>;

impl Facts {
    fn holds(&self, location: Location, vreg: VReg) -> bool {
        location == Location::Constant(vreg)
            || self.0.binary_search(&(first_fact(location) | vreg.index() as u64)).is_ok()
    }

    fn about(&self, location: Location) -> Range<usize> {
        let first = first_fact(location);
        let start = self.0.partition_point(|&fact| fact < first);
        start..start + self.0[start..].iter().take_while(|&&fact| fact >> 32 == first >> 32).count()
    }

    fn contents(&self, location: Location) -> Contents {
        match location {
            Location::Constant(vreg) => smallvec![vreg],
            _ => self.0[self.about(location)].iter().copied().map(vreg_of).collect(),
        }
    }

    fn set(&mut self, location: Location, contents: &[VReg]) {
        let facts = contents.iter().map(|vreg| first_fact(location) | vreg.index() as u64);
        match self.about(location) {
            old if old.len() == contents.len() => self.0[old].iter_mut().zip(facts).for_each(|(old, new)| *old = new),
            old => drop(self.0.splice(old, facts)),
        }
    }

    fn destroy(&mut self, registers: RegSet) {
        let lost = registers.iter().fold(0u64, |bits, register| bits | 1 << register.index());
        if lost != 0 {
            self.0.retain(|&fact| lost >> (fact >> 32).min(63) & 1 == 0);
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
    fn pass(&mut self, program: &Program, edge: &Edge) {
        let mut bindings: SmallVec<[_; 16]> = program.bindings(edge).map(|(param, arg)| (arg, param)).collect();
        if bindings.is_empty() {
            return;
        }
        let mut params: SmallVec<[VReg; 16]> = bindings.iter().map(|binding| binding.1).collect();
        bindings.sort_unstable();
        params.sort_unstable();
        let mut passed: SmallVec<[Fact; 32]> = SmallVec::new();
        self.0.retain(|&fact| {
            let vreg = vreg_of(fact);
            let takers = bindings[bindings.partition_point(|binding| binding.0 < vreg)..].iter();
            let takers = takers.take_while(|binding| binding.0 == vreg);
            passed.extend(takers.map(|binding| fact >> 32 << 32 | binding.1.index() as u64));
            params.binary_search(&vreg).is_err()
        });
        self.0.extend(passed);
        self.0.sort_unstable();
    }

    /// Keeps what `other` has too, and says whether anything was lost.
    fn meet(&mut self, other: &Facts) -> bool {
        let (count, mut rest) = (self.0.len(), other.0.iter().peekable());
        self.0.retain(|fact| {
            while rest.next_if(|&other| other < fact).is_some() {}
            rest.peek() == Some(&fact)
        });
        self.0.len() < count
    }
}

/// Says what is wrong, if anything.
pub fn check(program: &Program, allocation: &Allocation) -> Result<(), String> {
    let mut entries: IndexVec<BlockId, Option<Facts>> = program.blocks.iter().map(|_| None).collect();
    let (mut facts, mut arriving) = (Facts::default(), Facts::default());
    entries[BlockId::new(0)] = Some(Facts::default());
    let mut pending = BTreeSet::from([BlockId::new(0)]);
    while let Some(block) = pending.pop_first() {
        facts.0.clone_from(&entries[block].as_ref().expect("an edge has arrived").0);
        for inst in program.blocks[block].insts.range() {
            facts.apply(program, allocation.edits_before(inst..inst + 1));
            step(program, allocation, inst, &mut facts)
                .map_err(|why| format!("instruction {inst} of {block:?}: {why}"))?;
        }
        for index in program.blocks[block].edges.range() {
            let edge = &program.edges[index];
            arriving.0.clone_from(&facts.0);
            arriving.apply(program, allocation.edits_on(index));
            arriving.pass(program, edge);
            let has_changed = match &mut entries[edge.to] {
                Some(known) => known.meet(&arriving),
                unknown => unknown.replace(Facts(arriving.0.clone())).is_none(),
            };
            if has_changed {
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
        let is_named = role.fixed().is_some() || allocation.location_of(program, inst, operand.vreg) == location;
        if !fits || !is_named || role.is_def() && placed.clone().any(collides) {
            return Err(format!("{operand:?} must not be in {location:?}"));
        }
        if !role.is_def() && !facts.holds(location, operand.vreg) {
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
    use super::super::{Allocator, Block, Class, Inst, Operand, Origin, Span, VRegInfo};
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
