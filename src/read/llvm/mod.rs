//! Reads the textual LLVM IR of clang and rustc.
//!
//! One scan finds the module's entities, and a pass over their headers gives every name a symbol. After that each
//! definition stands alone: a thread parses it into flat arrays that it reuses, and legalizes those into the IR. What
//! cannot be compiled faithfully is an error or a warning, with its place.

mod assemble;
mod attributes;
mod declare;
mod define;
mod errors;
mod legalize;
mod locations;
mod metadata;
mod parse;
mod syntax;
mod types;

use crate::base::{Diagnostic, Result, SourceFile};
use crate::ir::Module;

/// Reads one module, and adds to `warnings` what the user should know about it.
pub fn read(file: &SourceFile, threads: usize, warnings: &mut Vec<Diagnostic>) -> Result<Module> {
    parse::read(file, threads, warnings)
}
