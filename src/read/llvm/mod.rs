//! Reads the LLVM IR of clang and rustc, as text or as bitcode.
//!
//! Each form has a front end, `parse` or `bitcode`, which first gives every global a symbol. After that each definition
//! stands alone: a thread reads it into the flat arrays of `syntax`, which it reuses, and legalizes those into the IR.
//! What cannot be compiled faithfully is an error, with its place.

mod advice;
mod assemble;
mod attributes;
mod bitcode;
mod copies;
mod debug;
mod declare;
mod define;
mod errors;
mod legalize;
mod locations;
mod metadata;
mod parse;
mod syntax;
mod target;
mod types;

pub use bitcode::defined_names;

use super::Settings;
use crate::base::{Result, SourceFile};
use crate::ir::Module;

pub fn read(file: &SourceFile, settings: Settings) -> Result<Module> {
    let read = if file.is_bitcode() { bitcode::read } else { parse::read };
    read(file, settings)
}
