//! Register allocation for machine code in SSA form. It knows instructions only by their operands' constraints.
//!
//! 1. [`liveness`] gives each virtual register its exact live range, as segments of the linear order.
//! 2. [`coalesce`] unites a block parameter with those of its arguments that are never live at the same time. Each such
//!    web, and each other virtual register, is a *variable*. A variable has one stack slot and a favourite register.
//! 3. [`assign`] walks the blocks once, in order, and tracks which variable each register holds. A live variable that is
//!    in no register is in its slot. When registers run out, the one that [`lookahead`] found to be needed last is evicted.
//!    A call moves what lives across it to callee-saved registers, or else to memory. Constants are made again instead of
//!    being spilled.
//! 4. [`entry`] decides what the registers hold when a block starts. A join follows its likeliest predecessor, so cold
//!    paths pay for their own calls. At a loop's header, [`loop_entry`] weighs every variable that the loop uses.
//! 5. [`edges`] adds the moves that turn each predecessor's last state into its successor's first.
//! 6. [`finish`] stores each spilled variable either where it is defined or where it is evicted, whichever runs less
//!    often, shares slots, and orders simultaneous moves with [`parallel_move`].
//!
//! Steps 3 and 4 are heuristics: any choice that they make is correct, because step 5 compares states and not
//! intentions. [`checker`] proves a result right without using any of the above.

mod assign;
mod checker;
mod choose;
mod coalesce;
mod contents;
mod dataflow;
mod edges;
mod entry;
mod finish;
mod liveness;
mod lookahead;
mod loop_entry;
mod occurrences;
mod parallel_move;
mod program;
mod register;
mod slot_facts;
mod state;

use std::ops::Range;

pub use checker::check;
pub use contents::{Contents, Flow};
pub use program::{Block, BlockId, Edge, Inst, LoopSpan, Operand, Origin, Program, Role, Span, VReg, VRegInfo};
pub use register::{Class, Reg, RegSet};

use crate::base::IndexVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Register(Reg),
    /// One of [`Allocation::slots`].
    Slot(u32),
    /// Nowhere: the target knows how to make it.
    Constant(VReg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Copies a whole slot or register, between classes too.
    Move { from: Location, to: Location },
    /// Exchanges two integer registers.
    Swap(Reg, Reg),
}

impl Location {
    pub fn register(self) -> Option<Reg> {
        if let Location::Register(register) = self { Some(register) } else { None }
    }
}

impl Edit {
    pub fn locations(self) -> [Location; 2] {
        match self {
            Edit::Move { from, to } => [from, to],
            Edit::Swap(a, b) => [a, b].map(Location::Register),
        }
    }
}

/// Where each operand is, and the moves that get it there.
#[derive(Default)]
pub struct Allocation {
    /// For each operand. Without one, it is in its virtual register's home.
    registers: Vec<Option<Reg>>,
    homes: IndexVec<VReg, Location>,
    edits: Vec<Edit>,
    /// Where the edits start for each instruction and then for each edge, and where they all end.
    edit_starts: Vec<u32>,
    inst_count: usize,
    /// The size of each slot. Only variables of that size share it.
    pub slots: Vec<u8>,
    /// Every register that the function uses or destroys.
    pub written: RegSet,
}

/// One instruction's operands, with their registers.
#[derive(Clone, Copy, Default)]
pub struct PlacedOperands<'a> {
    operands: &'a [Operand],
    registers: &'a [Option<Reg>],
}

impl PlacedOperands<'_> {
    /// The register that the allocator chose, unless the operand is read from its home. It is one place, however often the
    /// virtual register is an operand.
    #[inline(always)]
    pub fn register_of(self, vreg: VReg) -> Option<Reg> {
        let mut placed = self.operands.iter().zip(self.registers);
        let found = placed.find(|(operand, _)| operand.vreg == vreg && operand.role.fixed().is_none());
        *found.expect("an operation lists all its operands").1
    }
}

impl Allocation {
    #[inline]
    pub fn location(&self, program: &Program, operand: usize) -> Location {
        self.registers[operand].map_or_else(|| self.homes[program.operands[operand].vreg], Location::Register)
    }

    #[inline]
    pub fn operands<'a>(&'a self, program: &'a Program, inst: &Inst) -> PlacedOperands<'a> {
        let range = inst.operands.range();
        PlacedOperands { operands: &program.operands[range.clone()], registers: &self.registers[range] }
    }

    /// Where a virtual register is when it is in no register.
    #[inline]
    pub fn home(&self, vreg: VReg) -> Location {
        self.homes[vreg]
    }

    /// The edits that come before any of these instructions.
    #[inline]
    pub fn edits_before(&self, insts: Range<usize>) -> &[Edit] {
        &self.edits[self.edit_starts[insts.start] as usize..self.edit_starts[insts.end] as usize]
    }

    #[inline]
    pub fn count_edits_before(&self, insts: Range<usize>) -> usize {
        (self.edit_starts[insts.end] - self.edit_starts[insts.start]) as usize
    }

    #[inline]
    pub fn count_edits_on(&self, edge: usize) -> usize {
        self.count_edits_before(self.inst_count + edge..self.inst_count + edge + 1)
    }

    /// The edits that must run when, and only when, an edge is taken.
    #[inline]
    pub fn edits_on(&self, edge: usize) -> &[Edit] {
        self.edits_before(self.inst_count + edge..self.inst_count + edge + 1)
    }
}

/// The allocator's working memory, reused from function to function.
#[derive(Default)]
pub struct Allocator {
    liveness: liveness::Liveness,
    webs: coalesce::Webs,
    tables: state::Tables,
    finisher: finish::Finisher,
    allocation: Allocation,
}

impl Allocator {
    pub fn allocate(&mut self, program: &Program) -> &Allocation {
        self.liveness.compute(program);
        self.webs.compute(program, &mut self.liveness);
        let mut walk = state::Walk::new(program, &self.liveness, &self.webs, std::mem::take(&mut self.tables));
        walk.assign_all();
        walk.connect_edges();
        (self.allocation.written, self.tables) = (walk.used | walk.claimed, walk.tables);
        self.finisher.finish(program, &self.liveness, &self.webs, &mut self.tables, &mut self.allocation);
        &self.allocation
    }
}
