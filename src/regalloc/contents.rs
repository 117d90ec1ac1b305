//! Which registers and slots hold some chosen virtual registers, for debug information.
//!
//! It follows the moves, as the checker does, and so also finds a value after its last use, until that is overwritten.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::{Allocation, BlockId, Edit, Location, Program, Role, VReg};
use crate::base::{BitSet, IndexVec};

/// Once this many copies are known, no more are followed into slots.
const MOST_COPIES: usize = 256;

/// In order of virtual register.
#[derive(Clone, Default)]
pub struct Contents(Vec<(VReg, Location)>);

/// What holds on every path to the start and to the end of each block.
pub struct Flow<'a> {
    program: &'a Program,
    allocation: &'a Allocation,
    watched: BitSet<VReg>,
    pub entries: IndexVec<BlockId, Option<Contents>>,
    pub exits: IndexVec<BlockId, Contents>,
}

impl Contents {
    pub fn locations(&self, vreg: VReg) -> impl Iterator<Item = Location> {
        let rest = &self.0[self.0.partition_point(|copy| copy.0 < vreg)..];
        rest.iter().take_while(move |copy| copy.0 == vreg).map(|copy| copy.1)
    }

    pub fn forget(&mut self, is_lost: impl Fn(Location) -> bool) {
        self.0.retain(|copy| !is_lost(copy.1));
    }

    fn add(&mut self, vreg: VReg, location: Location) {
        if self.0.len() < MOST_COPIES || location.register().is_some() {
            self.0.insert(self.0.partition_point(|copy| copy.0 <= vreg), (vreg, location));
        }
    }

    fn held_in(&self, location: Location) -> SmallVec<[VReg; 4]> {
        match location {
            Location::Constant(vreg) => [vreg].into_iter().collect(),
            _ => self.0.iter().filter(|copy| copy.1 == location).map(|copy| copy.0).collect(),
        }
    }

    /// Keeps what `other` has too, and says whether anything was lost.
    fn meet(&mut self, other: &Contents) -> bool {
        let count = self.0.len();
        self.0.retain(|&(vreg, location)| other.locations(vreg).any(|theirs| theirs == location));
        self.0.len() < count
    }
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program, allocation: &'a Allocation, mut watched: BitSet<VReg>) -> Self {
        // A parameter is wherever its arguments are.
        let passed = program.operands.iter().filter(|operand| matches!(operand.role, Role::Pass | Role::Param));
        passed.for_each(|operand| _ = watched.insert(operand.vreg));
        let (entries, exits) = (IndexVec::filled(None, program.blocks.len()), Default::default());
        let mut flow = Self { program, allocation, watched, entries, exits };
        flow.solve();
        flow
    }

    fn solve(&mut self) {
        let Self { program, allocation, .. } = *self;
        self.exits.reset(Contents::default(), program.blocks.len());
        self.entries[BlockId::new(0)] = Some(Contents::default());
        let mut pending = BTreeSet::from([BlockId::new(0)]);
        while let Some(block) = pending.pop_first() {
            let mut contents = self.entries[block].clone().expect("an edge has arrived");
            for inst in program.blocks[block].insts.range() {
                allocation.edits_before(inst..inst + 1).iter().for_each(|&edit| self.edit(&mut contents, edit));
                self.run(&mut contents, inst);
            }
            for index in program.blocks[block].edges.range() {
                let (arriving, to) = (self.follow(&contents, index), program.edges[index].to);
                let has_changed = match &mut self.entries[to] {
                    Some(known) => known.meet(&arriving),
                    unknown => unknown.replace(arriving).is_none(),
                };
                pending.extend(has_changed.then_some(to));
            }
            self.exits[block] = contents;
        }
    }

    /// Whether an edit overwrites a location.
    pub fn is_edited(&self, edit: Edit, location: Location) -> bool {
        let [from, to] = edit.locations();
        location == to || location == from && matches!(edit, Edit::Swap(..))
    }

    pub fn edit(&self, contents: &mut Contents, edit: Edit) {
        let [from, to] = edit.locations();
        let moved = contents.held_in(from);
        let returned = if let Edit::Swap(..) = edit { contents.held_in(to) } else { SmallVec::new() };
        contents.forget(|location| self.is_edited(edit, location));
        moved.into_iter().filter(|&vreg| self.watched.contains(vreg)).for_each(|vreg| contents.add(vreg, to));
        returned.into_iter().for_each(|vreg| contents.add(vreg, from));
    }

    /// Whether an instruction may overwrite a location. Any may use the registers that are never allocated.
    pub fn is_written(&self, inst: usize, location: Location) -> bool {
        let spared = self.program.allocatable - self.program.insts[inst].clobbers;
        location.register().is_some_and(|register| !spared.contains(register))
            || self.results(inst).any(|result| result.1 == location)
    }

    pub fn run(&self, contents: &mut Contents, inst: usize) {
        let spared = self.program.allocatable - self.program.insts[inst].clobbers;
        contents.forget(|location| location.register().is_some_and(|register| !spared.contains(register)));
        for (vreg, location) in self.results(inst) {
            contents.0.retain(|copy| copy.0 != vreg && copy.1 != location);
            if self.watched.contains(vreg) {
                contents.add(vreg, location);
            }
        }
    }

    fn results(&self, inst: usize) -> impl Iterator<Item = (VReg, Location)> {
        self.program.insts[inst].operands.range().filter_map(|index| {
            let operand = self.program.operands[index];
            let is_result = operand.role.is_def() && operand.role != Role::Param;
            is_result.then(|| (operand.vreg, self.allocation.location(self.program, index)))
        })
    }

    /// Runs an edge's edits, and gives the parameters their arguments' locations, all at once.
    fn follow(&self, contents: &Contents, edge: usize) -> Contents {
        let mut before = contents.clone();
        self.allocation.edits_on(edge).iter().for_each(|&edit| self.edit(&mut before, edit));
        let bindings = self.program.bindings(&self.program.edges[edge]).filter(|it| self.watched.contains(it.0));
        let mut bindings: SmallVec<[_; 16]> = bindings.collect();
        bindings.sort_unstable();
        let mut after = before.clone();
        after.0.retain(|copy| bindings.binary_search_by_key(&copy.0, |binding| binding.0).is_err());
        for (param, arg) in bindings {
            before.locations(arg).for_each(|location| after.add(param, location));
        }
        after
    }
}
