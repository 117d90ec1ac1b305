//! The tables that describe code to unwinders and debuggers: `.eh_frame`, and DWARF's lines, types, scopes and variables.
//!
//! They are added to an object whose code already has its place. Nothing in them depends on the working folder or the
//! time: file names stay as the input spelled them.

mod addresses;
mod debug_info;
mod defaults;
mod lines;
mod scopes;
mod section;
mod sizes;
mod tables;
mod unwind;
mod variables;

use gimli::write::Address;

pub use addresses::{Described, Label};
pub use defaults::describe_remaining_functions;
pub use lines::{Fallback, Lines, Row, Rows};
pub use tables::{add_debug_info, tables_for_assembly};
pub use unwind::add_eh_frame;

use crate::base::{Diagnostic, ErrorKind};
use crate::ir;
use crate::obj::{Code, SymbolId};

/// A function's code, and where in the object it is.
pub struct PlacedCode<'a> {
    pub id: ir::SymbolId,
    pub code: &'a Code,
    /// The section's own symbol, because the function's may come to mean another definition.
    pub section: SymbolId,
    pub offset: u64,
    /// Where its exception table is, and the word that holds the address of its personality routine.
    pub exception_table: Option<Place>,
    pub personality: Option<Place>,
}

/// An offset from a section's symbol.
pub type Place = (SymbolId, u64);

fn address((section, offset): Place) -> Address {
    Address::Symbol { symbol: section.index(), addend: offset as i64 }
}

impl PlacedCode<'_> {
    fn address(&self, offset: u32) -> Address {
        address((self.section, self.offset + u64::from(offset)))
    }

    fn size(&self) -> u64 {
        self.code.bytes.len() as u64
    }
}

fn internal(error: gimli::write::Error) -> Diagnostic {
    Diagnostic::new(ErrorKind::Internal, format!("cannot write the debug tables: {error}"))
}
