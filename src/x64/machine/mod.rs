//! Machine code before registers are allocated.
//!
//! An operation stands for one instruction or a short fixed sequence. None leaves anything in the flags for another, so
//! the allocator may put any move between two of them. Operands are virtual registers in named fields: [`visit`] tells the
//! allocator of them, and expansion asks where each one ended up.

mod op;
mod print;
mod template;
mod visit;

pub use op::{Callee, Count, Op, Single};
pub use template::{Template, TemplateOperand};
pub use visit::Visitor;

use super::assembler::{Cc, Size};
use super::exception_table::Actions;
use crate::base::{IndexVec, Position};
use crate::ir::{Features, OverflowOp, Slot, SlotId, SymbolId, Wide};
use crate::regalloc::{Inst, Program, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Register(VReg),
    /// Only an index.
    None,
    Slot(SlotId),
    /// One that is reached directly. It takes no index.
    Symbol(SymbolId),
    /// The arguments on the stack, for a callee and from the caller.
    Outgoing,
    Incoming,
    /// Where a variadic function has saved the argument registers.
    SaveArea,
    /// The thread's control block.
    Thread,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    pub index: Option<VReg>,
    /// How far the index is shifted left.
    pub scale: u8,
    pub offset: i32,
}

impl Address {
    pub const fn is_in_frame(self) -> bool {
        matches!(self.base, Base::Slot(_) | Base::Outgoing | Base::SaveArea)
    }

    pub const fn at(base: Base, offset: i32) -> Self {
        Self { base, index: None, scale: 0, offset }
    }

    pub const fn behind(pointer: VReg) -> Self {
        Self::at(Base::Register(pointer), 0)
    }

    pub const fn indexed(self, index: VReg, scale: u8) -> Self {
        Self { index: Some(index), scale, ..self }
    }

    /// `offset` must be small.
    pub const fn plus(self, offset: u32) -> Self {
        Self { offset: self.offset + offset as i32, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// Where the operation allows, the allocator may leave it in memory.
    Register(VReg),
    Immediate(i32),
    Memory(Address),
}

impl From<VReg> for Input {
    fn from(vreg: VReg) -> Self {
        Input::Register(vreg)
    }
}

/// A value that is made again wherever it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    Integer(u64),
    Float(u64),
    /// This entry of `Machine::wides`.
    Wide(u32),
    /// What `lea` gives.
    Address(Address),
    /// An address in a slot that is aligned more strictly than the stack.
    Realigned {
        slot: SlotId,
        offset: i32,
    },
    /// A symbol's address, read from the GOT.
    Imported {
        symbol: SymbolId,
        offset: i32,
    },
    /// At a fixed distance from the thread pointer.
    ThreadLocal {
        symbol: SymbolId,
        offset: i32,
    },
    /// At a distance from the thread pointer that the GOT holds.
    ThreadImported {
        symbol: SymbolId,
        offset: i32,
    },
    /// A parameter, at this offset among the stack arguments.
    Argument(i32),
    /// The address of this entry of `Machine::jump_tables`.
    JumpTable(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestKind {
    Compare,
    And,
    /// The bit of the left operand that the right one numbers.
    Bit,
    Float,
    /// The top of the x87's stack against the level below. It pops both, and has no other operands.
    X87,
    /// Whether the operation overflows, with the register for its result. The left operand is a register.
    Arithmetic(OverflowOp, VReg),
}

/// When a test counts as true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flags {
    One(Cc),
    /// Equal and ordered.
    FloatEqual,
    FloatNotEqual,
}

impl Flags {
    pub const fn negated(self) -> Self {
        match self {
            Flags::One(cc) => Flags::One(cc.negated()),
            Flags::FloatEqual => Flags::FloatNotEqual,
            Flags::FloatNotEqual => Flags::FloatEqual,
        }
    }
}

/// At most one side is in memory.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub kind: TestKind,
    pub size: Size,
    pub lhs: Input,
    pub rhs: Input,
    pub flags: Flags,
}

/// What the frame must offer, as far as that is known before allocation.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameNeeds {
    pub outgoing_size: u32,
    /// The stack pointer moves within the body.
    pub is_dynamic: bool,
    pub has_save_area: bool,
    pub has_calls: bool,
    /// A template uses `rbp` as an ordinary register.
    pub gives_up_frame_pointer: bool,
    pub keeps_pointer: bool,
    /// The slot that must lie above all other memory of the frame.
    pub canary: Option<SlotId>,
    /// How many bytes of arguments a return takes off the stack.
    pub popped: u16,
}

/// What the function's exception table says of a call, besides where it and its landing pad are.
#[derive(Clone, Debug, Default)]
pub struct CallSite {
    /// What [`Actions::action`] gave for the landing pad.
    pub action: u32,
    /// Each slot of roots, with its number of words.
    pub roots: Vec<(SlotId, u32)>,
}

#[derive(Default)]
pub struct Machine {
    pub program: Program,
    /// For each of the program's instructions, from the last to the first: they are large, and selected in that order.
    ops: Vec<Op>,
    /// For each of the program's instructions.
    pub positions: Vec<Position>,
    /// For each virtual register.
    pub constants: IndexVec<VReg, Option<Constant>>,
    /// The function's own slots and then those that lowering added, each if it is used.
    pub slots: IndexVec<SlotId, Option<Slot>>,
    /// Each entry counts among the edges of the block that jumps through it.
    pub jump_tables: Vec<u32>,
    pub templates: Vec<Template>,
    pub needs: FrameNeeds,
    pub wides: Vec<Wide>,
    pub features: Features,
    /// Whether any virtual register has 256 bits.
    pub has_long_vectors: bool,
    pub call_sites: Vec<CallSite>,
    pub actions: Actions,
    pub personality: Option<SymbolId>,
}

impl Machine {
    pub fn clear_code(&mut self) {
        self.program.clear();
        self.ops.clear();
        self.positions.clear();
    }

    #[inline]
    pub fn op(&self, inst: usize) -> &Op {
        &self.ops[self.ops.len() - 1 - inst]
    }

    /// Adds an operation before those that are there. All is last to first until [`Self::finish_code`].
    #[inline(always)]
    pub fn push(&mut self, op: Op, inst: Inst, position: Position) {
        self.ops.push(op);
        self.program.insts.push(inst);
        self.positions.push(position);
    }

    /// Turns round the operations from `start` on. Their operands stay where they are.
    #[inline]
    pub fn reverse_from(&mut self, start: usize) {
        if self.ops.len() > start + 1 {
            self.ops[start..].reverse();
            self.program.insts[start..].reverse();
            self.positions[start..].reverse();
        }
    }

    pub fn finish_code(&mut self) {
        self.program.insts.reverse();
        self.positions.reverse();
    }
}
