//! One function's machine code, before it has a place in a section.

use super::{Object, SectionId, SymbolId, Unwind};
use crate::base::{IndexVec, Position};
use crate::ir;

#[derive(Clone, Debug, Default)]
pub struct Code {
    pub bytes: Vec<u8>,
    pub align: u32,
    pub relocations: Vec<CodeRelocation>,
    /// Read-only bytes that the code refers to. They need `constants_align`.
    pub constants: Vec<u8>,
    pub constants_align: u32,
    /// The jump tables, end to end. Each entry is an offset into `bytes`, to be stored as a 64-bit address.
    pub jump_tables: Vec<u32>,
    /// The templates of assembly that are more than their bytes, each with its offset.
    pub templates: Vec<(u32, Assembled)>,
    /// How the frame changes, as [`Unwind::encode`] gives it. At first the frame is that of any function just called.
    pub unwind: Vec<u8>,
    pub exception_table: Option<Box<ExceptionTable>>,
    /// The input that the code from each offset on was made from. Empty unless it was asked for.
    pub positions: Vec<(u32, Position)>,
    /// Only for a function with debug information.
    pub coverage: Option<Box<super::Coverage>>,
}

/// What an unwinder finds through a function's unwind information.
#[derive(Clone, Debug, Default)]
pub struct ExceptionTable {
    pub personality: Option<ir::SymbolId>,
    pub bytes: Vec<u8>,
    /// Where the table holds its own distance from a symbol's GOT entry.
    pub types: Vec<(u32, ir::SymbolId)>,
}

/// What a template of assembly became.
#[derive(Clone, Debug)]
pub struct Assembled {
    pub object: Object<'static>,
    /// For each of the object's symbols, the module's that it is.
    pub symbols: IndexVec<SymbolId, Option<ir::SymbolId>>,
    /// How it changes the frame of the function that it is in.
    pub unwind: Vec<(u32, Unwind)>,
}

impl Assembled {
    /// The section that the template starts in. Within a function, it is part of that function's code.
    pub const CODE: SectionId = SectionId::new(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeRelocation {
    pub offset: u32,
    /// An `R_X86_64_*` number.
    pub kind: u32,
    pub target: CodeTarget,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeTarget {
    Symbol(ir::SymbolId),
    /// The start of this function's constants.
    Constants,
    /// The start of this function's jump tables.
    JumpTables,
}
