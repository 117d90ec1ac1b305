//! Reads the textual LLVM IR of clang and rustc.

use crate::base::{Diagnostic, ErrorKind, Result, SourceFile};
use crate::ir::Module;

/// Reads one module, and adds to `warnings` what the user should know about it.
pub fn read(file: &SourceFile, _threads: usize, _warnings: &mut Vec<Diagnostic>) -> Result<Module> {
    Err(Diagnostic::new(ErrorKind::Unsupported, "LLVM IR cannot be read yet").at(file.position(0)))
}
