//! A template of assembly, with what selection made of its operands.

use std::sync::Arc;

use super::Address;
use crate::asm::Argument;
use crate::ir::SymbolId;
use crate::ir::assembly::Assembly;

/// An index counts among the operands that the allocator sees of its operation.
pub struct Template {
    pub assembly: Arc<Assembly>,
    /// One for each of the assembly's operands.
    pub operands: Vec<TemplateOperand>,
    /// One for each of the assembly's names.
    pub symbols: Vec<SymbolId>,
    /// The outputs that start as a copy of an input, in the order of those copies: the output's index and the input's.
    pub ties: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub enum TemplateOperand {
    Known(Argument),
    Register(usize),
    /// Memory at an offset from a register.
    Behind(usize, i32),
    /// Memory that takes no register.
    Memory(Address),
    /// A level of the x87's stack, and the slot that it comes from or goes to.
    X87(u8, Address),
}

impl Template {
    /// Roughly how many more instructions than one it has. One that must not be repeated is larger than any budget.
    pub fn size(&self) -> usize {
        if self.assembly.is_unique { 1 << 16 } else { self.assembly.template.len() / 24 }
    }
}
