//! The types of values, of memory cells, and of what crosses a call.

use super::AggregateId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    I32,
    I64,
    F32,
    F64,
    /// The x87's float, which is C's `long double`.
    F80,
    /// Bits in a vector register. Each operation says what its lanes are.
    V128,
    V256,
}

/// Which operations a type has, and which registers hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Float,
    Vector,
}

impl Type {
    pub const fn kind(self) -> Kind {
        match self {
            Type::I32 | Type::I64 => Kind::Integer,
            Type::F32 | Type::F64 | Type::F80 => Kind::Float,
            Type::V128 | Type::V256 => Kind::Vector,
        }
    }

    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Integer)
    }

    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether a `u64` is too small for it, so that its constants are [`super::Inst::Wide`].
    pub const fn is_wide(self) -> bool {
        self.bits() > 64
    }

    pub const fn bits(self) -> u32 {
        match self {
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
            Type::F80 => 80,
            Type::V128 => 128,
            Type::V256 => 256,
        }
    }

    /// All of the type's bits set, as far as a `u64` has them.
    pub const fn mask(self) -> u64 {
        if self.bits() == 32 { u32::MAX as u64 } else { u64::MAX }
    }

    /// Reads the type's bits as a signed integer.
    pub const fn signed(self, bits: u64) -> i64 {
        self.cell().extend(bits, Extension::Sign) as i64
    }

    /// The integer type of the same width. The type must not be wide.
    pub const fn integer(self) -> Type {
        if self.bits() == 32 { Type::I32 } else { Type::I64 }
    }

    /// The cell that holds exactly this type.
    pub const fn cell(self) -> Cell {
        match self {
            Type::I32 => Cell::I32,
            Type::I64 => Cell::I64,
            Type::F32 => Cell::F32,
            Type::F64 => Cell::F64,
            Type::F80 => Cell::F80,
            Type::V128 => Cell::V128,
            Type::V256 => Cell::V256,
        }
    }

    pub const fn letter(self) -> char {
        self.cell().letter()
    }
}

/// What one load or store moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    F80,
    V128,
    V256,
}

impl Cell {
    /// The widest integer cell that fits in `bytes`, which is not zero.
    pub const fn widest_within(bytes: u32) -> Cell {
        match bytes {
            0 | 1 => Cell::I8,
            2 | 3 => Cell::I16,
            4..8 => Cell::I32,
            8.. => Cell::I64,
        }
    }

    /// The fewest integer cells that make up `size` bytes, with their offsets.
    pub fn cover(size: u32) -> impl Iterator<Item = (Cell, u32)> {
        let at = move |offset: u32| (offset < size).then(|| (Cell::widest_within(size - offset), offset));
        std::iter::successors(at(0), move |&(cell, offset)| at(offset + cell.bytes()))
    }

    pub const fn bytes(self) -> u32 {
        match self {
            Cell::I8 => 1,
            Cell::I16 => 2,
            Cell::I32 | Cell::F32 => 4,
            Cell::I64 | Cell::F64 => 8,
            Cell::F80 => 10,
            Cell::V128 => 16,
            Cell::V256 => 32,
        }
    }

    /// Its size with padding, which is also its alignment.
    pub const fn room(self) -> u32 {
        self.bytes().next_power_of_two()
    }

    /// The type of the value that is stored into this cell.
    pub const fn ty(self) -> Type {
        match self {
            Cell::I8 | Cell::I16 | Cell::I32 => Type::I32,
            Cell::I64 => Type::I64,
            Cell::F32 => Type::F32,
            Cell::F64 => Type::F64,
            Cell::F80 => Type::F80,
            Cell::V128 => Type::V128,
            Cell::V256 => Type::V256,
        }
    }

    /// Widens the cell's low bits of `bits` to 64.
    pub const fn extend(self, bits: u64, extension: Extension) -> u64 {
        let spare = 64u32.saturating_sub(8 * self.bytes());
        match extension {
            Extension::Zero => bits << spare >> spare,
            Extension::Sign => ((bits << spare) as i64 >> spare) as u64,
        }
    }

    pub const fn letter(self) -> char {
        match self {
            Cell::I8 => 'b',
            Cell::I16 => 'h',
            Cell::I32 => 'w',
            Cell::I64 => 'l',
            Cell::F32 => 's',
            Cell::F64 => 'd',
            Cell::F80 => 't',
            Cell::V128 => 'x',
            Cell::V256 => 'y',
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extension {
    Zero,
    Sign,
}

/// How one argument or result crosses a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AbiType {
    Scalar(Type),
    /// An `I8` or `I16` in an `I32`. The sender extends it; the receiver assumes nothing of the upper bits.
    Narrow(Cell, Extension),
    /// Passed by value, and represented by its address. A callee gets its own copy of a parameter, and each call site
    /// has its own room for a result.
    Aggregate(AggregateId),
    /// An `I64` that C code does not see. Only ever the first parameter.
    Environment,
}

impl AbiType {
    /// The type of the value that represents it.
    pub const fn ty(self) -> Type {
        match self {
            AbiType::Scalar(ty) => ty,
            AbiType::Narrow(..) => Type::I32,
            AbiType::Aggregate(_) | AbiType::Environment => Type::I64,
        }
    }
}
