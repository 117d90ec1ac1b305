//! Links objects and shared libraries into an executable or a shared library.

mod script;
mod search;

use std::path::PathBuf;

pub use script::is_script;
pub use search::{LibraryFile, LibrarySearch};

use crate::base::{Diagnostic, ErrorKind, Result};
use crate::elf::SharedLibrary;
use crate::obj::Object;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub output: Output,
    /// Leave out the symbol table and debug information.
    pub strip: bool,
    /// By default, the loader of the libc that is linked.
    pub dynamic_linker: Option<PathBuf>,
}

/// An executable starts at `_start`, and is static if it imports nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// At a fixed address if it is static, and position-independent otherwise.
    #[default]
    Executable,
    PositionIndependentExecutable,
    FixedAddressExecutable,
    SharedLibrary {
        soname: Option<Vec<u8>>,
    },
}

/// Links all of `objects`, dropping the sections that nothing uses. A name that they leave undefined comes from the
/// first of `libraries` that defines it; a library that gives nothing is not recorded in the output.
pub fn link(_objects: &[Object], _libraries: &[SharedLibrary], _options: &Options) -> Result<Vec<u8>> {
    Err(Diagnostic::new(ErrorKind::Unsupported, "linking is not implemented"))
}

/// Whether the linker defines `name` when no object does, so that using it imports nothing.
pub fn provides(_name: &[u8]) -> bool {
    false
}
