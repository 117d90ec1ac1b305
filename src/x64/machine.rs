//! Machine code before registers are allocated.
//!
//! An operation stands for one instruction or a short fixed sequence. None leaves anything in the flags for another, so
//! the allocator may put any move between two of them. Each one's comment lists its operands in order, where an
//! [`Address`], an [`Input`] or a [`Test`] stands for as many as it has.

use super::assembler::{Alu, Cc, Shift, Size};
use crate::base::{IndexVec, Position};
use crate::ir::{AtomicOp, BinaryOp, Cell, Extension, Route, Slot, SlotId, SymbolId, Type, UnaryOp};
use crate::regalloc::{Program, VReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The next operand.
    Operand,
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
}

/// Operands: the base, if it is one, and then the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    /// How far the index is shifted left, if there is one.
    pub scale: Option<u8>,
    pub offset: i32,
}

impl Address {
    pub const fn is_in_frame(self) -> bool {
        matches!(self.base, Base::Slot(_) | Base::Outgoing | Base::SaveArea)
    }

    pub const fn at(base: Base, offset: i32) -> Self {
        Self { base, scale: None, offset }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Operand,
    Immediate(i32),
    Memory(Address),
}

/// A value that is made again wherever it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    Integer(u64),
    Float(u64),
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
    /// Whether the operation overflows. A temporary comes before the other operands.
    Add,
    Multiply,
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

/// Operands: those of `lhs` and then of `rhs`, of which at most one is in memory.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    pub kind: TestKind,
    pub size: Size,
    pub lhs: Input,
    pub rhs: Input,
    pub flags: Flags,
}

#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Symbol(SymbolId),
    /// In `r11`.
    Indirect,
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// The block's parameters.
    Label,
    /// Result, `from`. Also extends from a register, and moves bits between the classes.
    Load {
        size: Size,
        cell: Cell,
        extension: Extension,
        from: Input,
    },
    /// Result, `address`.
    LoadAddress {
        size: Size,
        address: Address,
    },
    /// `value`, `address`.
    Store {
        size: Size,
        value: Input,
        address: Address,
    },
    /// `value`, `address`. Combines a cell with a value in place.
    Modify {
        op: Alu,
        size: Size,
        value: Input,
        address: Address,
    },
    /// `from`, `to`. Copies 16 bytes.
    CopyChunk {
        from: Address,
        to: Address,
    },
    /// `rep movsb`, on its fixed registers.
    CopyBytes,

    /// Result, left, `rhs`.
    Alu {
        op: Alu,
        size: Size,
        rhs: Input,
    },
    /// Result, left, `rhs`.
    Multiply {
        size: Size,
        rhs: Input,
    },
    /// Result, `lhs`.
    Scale {
        size: Size,
        lhs: Input,
        factor: i32,
    },
    /// Result, left. Without a count, `cl` has it.
    Shift {
        op: Shift,
        size: Size,
        count: Option<u8>,
    },
    /// Result, operand.
    Not {
        size: Size,
    },
    /// Result, operand, and temporaries for some.
    Unary {
        op: UnaryOp,
        ty: Type,
    },
    /// The right operand, and then the fixed ones in `rax` and `rdx`.
    WideMultiply {
        size: Size,
        extension: Extension,
    },
    Divide {
        size: Size,
        extension: Extension,
    },
    /// Result, left, `rhs`. `And` and `Xor` work on the bits.
    Float {
        op: BinaryOp,
        ty: Type,
        rhs: Input,
    },

    /// Result, a temporary if two flags decide, `test`.
    Set {
        test: Test,
    },
    /// Result, `test`, the value if it is true, the value if it is not. One flag decides.
    Select {
        size: Size,
        test: Test,
    },
    /// `test`.
    TrapIf {
        test: Test,
    },

    /// Result, value, address.
    Atomic {
        op: AtomicOp,
        size: Size,
    },
    /// New value, address, and then the fixed ones in `rax`.
    CompareExchange {
        size: Size,
    },
    Fence,
    Pause,
    Cpuid,
    Xgetbv,

    /// Result, size.
    Allocate {
        align: u32,
    },
    /// Result.
    ReadStack,
    /// The new stack pointer.
    WriteStack,
    AlignStack {
        align: u32,
    },
    /// The argument's address, a temporary, the list.
    NextArgument {
        is_float: bool,
    },
    Call {
        callee: Callee,
    },
    EnterKernel {
        route: Route,
        /// The frame is taken down first, and control does not come back.
        is_last: bool,
    },

    Jump,
    /// `test`. The first edge is taken when it is true.
    Branch {
        test: Test,
    },
    /// Index, table. With `is_checked`, the first edge is taken for an index past the table's end.
    JumpTable {
        first: u32,
        len: u32,
        is_checked: bool,
    },
    Return,
    TailCall {
        callee: Callee,
    },
    Trap,
}

impl Op {
    /// The memory that it names.
    pub fn addresses(&self) -> [Option<Address>; 2] {
        let memory = |input: Input| if let Input::Memory(address) = input { Some(address) } else { None };
        match *self {
            Op::LoadAddress { address, .. } | Op::Store { address, .. } | Op::Modify { address, .. } => {
                [Some(address), None]
            }
            Op::CopyChunk { from, to } => [Some(from), Some(to)],
            Op::Load { from: input, .. }
            | Op::Alu { rhs: input, .. }
            | Op::Multiply { rhs: input, .. }
            | Op::Scale { lhs: input, .. }
            | Op::Float { rhs: input, .. } => [memory(input), None],
            Op::Set { test } | Op::Select { test, .. } | Op::TrapIf { test } | Op::Branch { test } => {
                [memory(test.lhs), memory(test.rhs)]
            }
            _ => [None; 2],
        }
    }
}

/// What the frame must offer, as far as that is known before allocation.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameNeeds {
    pub outgoing_size: u32,
    /// The stack pointer moves within the body.
    pub is_dynamic: bool,
    pub has_save_area: bool,
    pub has_calls: bool,
}

#[derive(Default)]
pub struct Machine {
    pub program: Program,
    /// For each of the program's instructions.
    pub ops: Vec<Op>,
    pub positions: Vec<Position>,
    /// For each virtual register.
    pub constants: IndexVec<VReg, Option<Constant>>,
    /// The function's own slots and then those that lowering added, each if it is used.
    pub slots: IndexVec<SlotId, Option<Slot>>,
    /// Each entry counts among the edges of the block that jumps through it.
    pub jump_tables: Vec<u32>,
    pub needs: FrameNeeds,
}
