//! What the allocator sees of a function.
//!
//! Blocks are in an order where each comes after its dominators and one predecessor, and where a loop is one stretch.
//! A block's first instruction is its label, which defines its parameters. Its last is its terminator, which passes the
//! arguments of its edges.

use std::ops::Range;

use super::{Class, Reg, RegSet};
use crate::base::{IndexVec, define_index};

define_index!(
    /// A virtual register. It has one definition, or none if it is a constant.
    VReg,
    "v"
);
define_index!(BlockId, "b");

/// A stretch of some array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Computed,
    /// The target can make it in any location at any time.
    Constant,
    /// A constant that is also a memory operand.
    Stored,
}

#[derive(Clone, Copy, Debug)]
pub struct VRegInfo {
    pub class: Class,
    /// The size of its slot: 8, 16 or 32.
    pub bytes: u8,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Read from a register.
    Use,
    /// Read from a register that no result shares.
    LateUse,
    /// Read from a register or from memory.
    Any,
    /// As `Any`, but no result shares its register.
    LateAny,
    /// As `Any`, and a result that takes over its register saves a move.
    Commuted,
    /// Copied to the result from wherever it is, unless the result takes over its register.
    Source,
    FixedUse(Reg),
    /// An edge's argument.
    Pass,
    /// Written after all but the late operands have been read.
    Def,
    /// Written to a register that no other operand has.
    EarlyDef,
    FixedDef(Reg),
    /// A block's parameter.
    Param,
}

impl Role {
    #[inline]
    pub fn is_def(self) -> bool {
        matches!(self, Role::Def | Role::EarlyDef | Role::FixedDef(_) | Role::Param)
    }

    /// Whether it costs a move anyway, so that a constant gains nothing from being in a register.
    #[inline]
    pub fn is_placed_by_move(self) -> bool {
        matches!(self, Role::Pass | Role::FixedUse(_) | Role::Source)
    }

    #[inline]
    pub fn is_late(self) -> bool {
        matches!(self, Role::LateUse | Role::LateAny)
    }

    #[inline]
    pub fn fixed(self) -> Option<Reg> {
        match self {
            Role::FixedUse(register) | Role::FixedDef(register) => Some(register),
            _ => None,
        }
    }

    /// Whether a virtual register of this origin may be read from its home.
    #[inline]
    pub fn accepts_home(self, origin: Origin) -> bool {
        match self {
            Role::Any | Role::LateAny | Role::Commuted => origin != Origin::Constant,
            Role::Source => true,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub vreg: VReg,
    pub role: Role,
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    /// Its results, then its `uses`, and then its edges' arguments.
    pub operands: Span,
    pub uses: Span,
    /// What it destroys, its fixed results included. No operand of the allocator's choosing is put there.
    pub clobbers: RegSet,
    /// The clobbers and the registers of its fixed operands.
    pub claims: RegSet,
}

impl Inst {
    #[inline]
    pub fn defs(&self) -> Span {
        Span { start: self.operands.start, end: self.uses.start }
    }

    #[inline]
    pub fn args(&self) -> Span {
        Span { start: self.uses.end, end: self.operands.end }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LoopSpan {
    /// The index after the loop's last block.
    pub end: u32,
    /// How many levels of loops lie inside it.
    pub height: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub insts: Span,
    pub edges: Span,
    /// In `Program::incoming`.
    pub incoming: Span,
    /// Runs for each call of the function.
    pub frequency: f32,
    /// The loop that it is the header of.
    pub heads: Option<LoopSpan>,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: BlockId,
    pub to: BlockId,
    /// In `Program::operands`, one for each parameter of `to`.
    pub args: Span,
    pub frequency: f32,
}

#[derive(Default)]
pub struct Program {
    pub vregs: IndexVec<VReg, VRegInfo>,
    pub operands: Vec<Operand>,
    pub insts: Vec<Inst>,
    pub blocks: IndexVec<BlockId, Block>,
    pub edges: Vec<Edge>,
    /// The edges' indices, by target and then by source.
    incoming: Vec<u32>,
    pub allocatable: RegSet,
    pub callee_saved: RegSet,
    /// A register outside `allocatable` for breaking cycles of moves.
    pub scratch: Option<Reg>,
    /// Some call may return twice, so a slot must not be reused on the way.
    pub calls_setjmp: bool,
}

impl Program {
    pub fn clear(&mut self) {
        self.vregs.as_vec_mut().clear();
        self.operands.clear();
        self.insts.clear();
        self.blocks.as_vec_mut().clear();
        self.edges.clear();
    }

    /// Fills in each block's `incoming`, once all edges are there.
    pub fn index_edges(&mut self) {
        for edge in &self.edges {
            self.blocks[edge.to].incoming.end += 1;
        }
        let mut total = 0;
        for block in self.blocks.iter_mut() {
            let count = block.incoming.end;
            block.incoming = Span { start: total, end: total };
            total += count;
        }
        self.incoming.resize(self.edges.len(), 0);
        for (index, edge) in self.edges.iter().enumerate() {
            let incoming = &mut self.blocks[edge.to].incoming;
            self.incoming[incoming.end as usize] = index as u32;
            incoming.end += 1;
        }
    }

    #[inline]
    pub fn incoming(&self, block: BlockId) -> impl Iterator<Item = &Edge> + Clone {
        self.incoming_indices(block).iter().map(|&edge| &self.edges[edge as usize])
    }

    #[inline]
    pub fn incoming_indices(&self, block: BlockId) -> &[u32] {
        &self.incoming[self.blocks[block].incoming.range()]
    }

    #[inline]
    pub fn operands_of(&self, inst: usize) -> &[Operand] {
        &self.operands[self.insts[inst].operands.range()]
    }

    #[inline]
    pub fn params(&self, block: BlockId) -> &[Operand] {
        self.operands_of(self.blocks[block].insts.start as usize)
    }

    /// Each parameter of an edge's target, with its argument.
    #[inline]
    pub fn bindings(&self, edge: &Edge) -> impl Iterator<Item = (VReg, VReg)> {
        self.params(edge.to).iter().zip(&self.operands[edge.args.range()]).map(|(param, arg)| (param.vreg, arg.vreg))
    }

    /// Whether an instruction destroys all that a callee may.
    #[inline]
    pub fn is_call(&self, inst: &Inst) -> bool {
        (self.allocatable - self.callee_saved - inst.clobbers).is_empty()
    }

    /// The instructions of the loop that `header` heads.
    pub fn loop_insts(&self, header: BlockId, span: LoopSpan) -> Span {
        Span { start: self.blocks[header].insts.start, end: self.blocks[BlockId::new(span.end as usize - 1)].insts.end }
    }

    #[inline]
    pub fn is_constant(&self, vreg: VReg) -> bool {
        self.vregs[vreg].origin != Origin::Computed
    }
}
