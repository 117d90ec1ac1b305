//! Links objects and shared libraries into an executable or a shared library.
//!
//! [`link`] lists the phases. Each adds to one [`Link`] and reads what the earlier ones left there. The same inputs in
//! the same order give the same bytes, and whatever cannot be linked correctly is an error.

mod dynamic;
mod errors;
mod image;
mod layout;
mod liveness;
mod markers;
mod model;
mod plan;
mod script;
mod search;
mod sections;
mod self_relocation;
mod start_up;
mod symbols;
mod tables;
mod thread_locals;
mod unwind;

use std::path::PathBuf;

pub use markers::provides;
#[cfg(any(fuzzing, test))]
pub use script::inputs as script_inputs;
pub use script::is_script;
pub use search::{LibraryFile, LibrarySearch};

use crate::base::Result;
use crate::elf::SharedLibrary;
use crate::obj::Object;
use model::Link;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub output: Output,
    /// Leave out the symbol table and debug information.
    pub strip: bool,
    /// By default, the loader of the libc that is linked.
    pub dynamic_linker: Option<PathBuf>,
    /// Where the loader looks for the needed libraries, before the system's folders.
    pub run_paths: Vec<PathBuf>,
    /// A dynamic executable exports all that it may, as a shared library does, for what it loads with `dlopen`.
    pub export_dynamic: bool,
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
pub fn link(objects: &[Object], libraries: &[SharedLibrary], options: &Options) -> Result<Vec<u8>> {
    let mut link = Link::new(objects, libraries, options);
    sections::gather(&mut link)?;
    symbols::resolve(&mut link)?;
    let mut frames = unwind::Frames::split(&mut link)?;
    liveness::mark(&mut link)?;
    start_up::check(&link)?;
    frames.add_index(&mut link);
    let tables = tables::Tables::build(&mut link)?;
    let dynamic = dynamic::Dynamic::build(&mut link, &tables)?;
    let stub = self_relocation::Stub::add(&mut link, &tables);
    let layout = layout::Layout::assign(&link)?;

    let mut image = image::Image::new(&link, &layout);
    image.relocate(&tables)?;
    frames.write(&mut image)?;
    tables.write(&mut image)?;
    if let Some(dynamic) = dynamic {
        dynamic.write(&mut image);
    }
    let entry = match stub {
        Some(stub) => Some(stub.write(&mut image)?),
        None => link.entry,
    };
    Ok(image.finish(entry))
}
