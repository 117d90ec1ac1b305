//! One machine instruction, described well enough to encode it and to print it.

use crate::ir::{Cell, SymbolId, Type};
use crate::regalloc::Reg;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    Byte,
    Word,
    Dword,
    Qword,
    /// An `xmm` register's 16 bytes, and a `ymm` register's 32.
    Oword,
    Yword,
}

impl Size {
    pub const fn bytes(self) -> usize {
        1 << self as usize
    }

    /// That of a spill slot.
    pub const fn of_slot(bytes: u8) -> Self {
        [Size::Qword, Size::Oword, Size::Yword][bytes as usize / 16]
    }

    /// An immediate operand's value and width. The processor extends 32 bits to 64.
    pub(super) fn immediate(self, value: i32) -> (i64, Size) {
        match self {
            Size::Byte => ((value as i8).into(), self),
            Size::Word => ((value as i16).into(), self),
            _ => (value.into(), Size::Dword),
        }
    }
}

impl From<Cell> for Size {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::I8 => Size::Byte,
            Cell::I16 => Size::Word,
            Cell::I32 | Cell::F32 => Size::Dword,
            Cell::I64 | Cell::F64 => Size::Qword,
            // That is the size of its register and of its spill slot. Only the x87 stores it elsewhere.
            Cell::F80 | Cell::V128 => Size::Oword,
            Cell::V256 => Size::Yword,
        }
    }
}

impl From<Type> for Size {
    fn from(ty: Type) -> Self {
        ty.cell().into()
    }
}

/// A condition on the flags, in the order of its encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cc {
    Overflow,
    NoOverflow,
    Below,
    AboveEqual,
    Equal,
    NotEqual,
    BelowEqual,
    Above,
    Sign,
    NoSign,
    Parity,
    NoParity,
    Less,
    GreaterEqual,
    LessEqual,
    Greater,
}

impl Cc {
    pub const fn negated(self) -> Self {
        use Cc::*;
        [
            NoOverflow,
            Overflow,
            AboveEqual,
            Below,
            NotEqual,
            Equal,
            Above,
            BelowEqual,
            NoSign,
            Sign,
            NoParity,
            Parity,
            GreaterEqual,
            Less,
            Greater,
            LessEqual,
        ][self as usize]
    }
}

/// The arithmetic that shares one set of encodings, numbered as in those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Xor = 6,
    Compare = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    RotateLeft = 0,
    RotateRight = 1,
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// What a memory operand's offset and index are added to. Only the first two take an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Register(Reg),
    Zero,
    Symbol(SymbolId),
    /// The GOT entry that holds a symbol's address.
    Got(SymbolId),
    /// The GOT entry that holds a thread-local symbol's distance from the thread pointer.
    ThreadGot(SymbolId),
    /// The pair of GOT entries by which `__tls_get_addr` finds a thread-local symbol.
    ThreadIndex(SymbolId),
    /// A register plus a thread-local symbol's distance from the thread pointer.
    ThreadOffset(Reg, SymbolId),
    /// The start of the `fs` segment, which holds its own address.
    ThreadPointer,
    Constants,
    JumpTables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub origin: Origin,
    /// A register, and how far it is shifted left.
    pub index: Option<(Reg, u8)>,
    pub offset: i32,
}

impl Memory {
    pub const fn new(origin: Origin, offset: i32) -> Self {
        Self { origin, index: None, offset }
    }

    pub const fn at(base: Reg, offset: i32) -> Self {
        Self::new(Origin::Register(base), offset)
    }

    pub const fn indexed(base: Reg, index: Reg, scale: u8) -> Self {
        Self { origin: Origin::Register(base), index: Some((index, scale)), offset: 0 }
    }
}

/// The operand that may be a register or memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    Register(Reg),
    Memory(Memory),
}

impl Rm {
    /// Whether reading it reads `register`.
    pub fn involves(self, register: Reg) -> bool {
        match self {
            Rm::Register(own) => own == register,
            Rm::Memory(memory) => {
                memory.origin == Origin::Register(register) || memory.index.is_some_and(|(index, _)| index == register)
            }
        }
    }
}

impl From<Reg> for Rm {
    fn from(register: Reg) -> Self {
        Rm::Register(register)
    }
}

impl From<Memory> for Rm {
    fn from(memory: Memory) -> Self {
        Rm::Memory(memory)
    }
}

/// How an instruction's size shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// In prefixes, in the opcode's low bit for a byte, and as a suffix to the name.
    Integer,
    /// As REX.W alone.
    Wide,
    /// Not at all: the opcode implies it.
    Implied,
    /// As `Implied`, and VEX.W is part of the opcode.
    AlwaysWide,
    /// As `Implied`, and the destination is an `xmm` register whatever the source is.
    Narrowing,
}

/// How an instruction takes its operands, beyond what its [`Form`] says. Without VEX, the first source of two is the
/// destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// It has no VEX form.
    Plain,
    Unary,
    /// As `Unary`, but not from memory.
    Register,
    /// From a register, to the operand that may be memory.
    Store,
    Binary,
    Commutative,
    /// As `Binary`, but not from memory.
    Registers,
    /// A register and an immediate. VEX names the destination.
    Shift,
    /// As `Binary`, and the immediate names a third source.
    Blend,
    /// These have only the VEX form, and no `v` in their names. VEX names the first source, the count, or the destination.
    Bmi,
    BmiShift,
    BmiUnary,
}

#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub name: &'static str,
    /// A byte that comes before REX, or zero.
    pub prefix: u8,
    /// One to three bytes, the first highest.
    pub code: u32,
    /// What stands for the register in an instruction that has only the other operand.
    pub digit: u8,
    pub sizing: Sizing,
    /// The size of the operand that may be memory, where it is not the instruction's.
    pub source_size: Option<Size>,
    /// What the text has before the operands.
    pub lead: &'static str,
    pub operands: Operands,
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Bare,
    /// Implicitly on `al`, `ax`, `eax` or `rax`.
    Accumulator,
    InOpcode(Reg),
    ToRegister(Reg, Rm),
    FromRegister(Reg, Rm),
    Digit(u8, Rm),
    Function(SymbolId),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub opcode: &'static Opcode,
    pub size: Size,
    pub form: Form,
    pub immediate: Option<(i64, Size)>,
}
