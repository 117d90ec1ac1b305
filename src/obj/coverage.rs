//! Which stretches of a function's code are in which scope, and where the variables are in them.

use crate::ir;
use crate::ir::debug::{Expression, FragmentId, ScopeId};

/// Stretches start and end at *marks*, which are indices into `marks`. The first is the function's start, and the last
/// its end.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// In the order of the code: an offset or, in assembly, a label's number; and whether one byte after that is meant.
    pub marks: Vec<(u32, bool)>,
    /// The scope from each mark on.
    pub scopes: Vec<(u32, ScopeId)>,
    pub residences: Vec<Residence>,
}

/// Where a fragment of a variable is, from one mark up to another.
#[derive(Clone, Copy, Debug)]
pub struct Residence {
    pub fragment: FragmentId,
    pub start: u32,
    pub end: u32,
    /// It stands for the expression's base.
    pub storage: Storage,
    pub expression: Expression,
}

/// Where a value is. Offsets are from the canonical frame address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// By its DWARF number.
    Register(u8),
    Frame(i32),
    /// The value is this address, rounded down to a multiple of `align`.
    FrameAddress {
        offset: i32,
        align: u32,
    },
    Bits(u64),
    /// The value is its address.
    Symbol(ir::SymbolId),
}
