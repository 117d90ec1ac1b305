//! Reads and writes x86-64 ELF files and `ar` archives.
//!
//! Readers borrow from the bytes that they are given and trust none of them: whatever they return has its indices in
//! range, and their memory is proportional to the file's size.

mod archive;
mod decompress;
mod read_interface;
mod read_object;
mod shared_library;
mod write_object;
mod writer;

use std::fmt::Display;

use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;

pub use archive::{Member, read_archive, thin_members};
pub use read_interface::read_interface;
pub use read_object::read_object;
pub use shared_library::{Export, SharedLibrary};
pub use write_object::write_object;
pub use writer::{ENCODER, FileWriter, Strings, SymbolEntry, SymbolSection, SymbolTable};

use crate::base::{Diagnostic, ErrorKind, Result};

/// The symbol that GCC puts in an object that has link-time bytecode in place of code.
pub const BYTECODE_MARK: &[u8] = b"__gnu_lto_slim";

type Header = FileHeader64<LittleEndian>;

/// What a file's first bytes say it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Any ELF file but a shared library. [`read_object`] says what is wrong with one that is not relocatable.
    Object,
    SharedLibrary,
    Archive,
}

pub fn identify(bytes: &[u8]) -> Option<Format> {
    if bytes.starts_with(&object::archive::MAGIC) || bytes.starts_with(&object::archive::THIN_MAGIC) {
        Some(Format::Archive)
    } else if bytes.starts_with(&elf::ELFMAG) {
        let is_shared = Header::parse(bytes).is_ok_and(|header| header.e_type(LittleEndian) == elf::ET_DYN);
        Some(if is_shared { Format::SharedLibrary } else { Format::Object })
    } else {
        None
    }
}

/// Why a file cannot be read. [`Fault::in_file`] adds its name.
enum Fault {
    Damaged(String),
    Unsupported { feature: String, help: &'static str },
}

type Parsed<T> = std::result::Result<T, Fault>;

impl Fault {
    fn damaged(reason: impl Display) -> Self {
        Fault::Damaged(reason.to_string())
    }

    fn unsupported(feature: impl Display, help: &'static str) -> Self {
        Fault::Unsupported { feature: feature.to_string(), help }
    }

    fn in_file(self, name: &str) -> Diagnostic {
        match self {
            Fault::Damaged(reason) => Diagnostic::new(ErrorKind::Syntax, format!("{name} is damaged: {reason}")),
            Fault::Unsupported { feature, help } => {
                Diagnostic::new(ErrorKind::Unsupported, format!("{name}: {feature} is not supported")).help(help)
            }
        }
    }
}

impl From<object::Error> for Fault {
    fn from(error: object::Error) -> Self {
        Fault::damaged(error)
    }
}

fn in_file<T>(name: &str, read: impl FnOnce() -> Parsed<T>) -> Result<T> {
    read().map_err(|fault| fault.in_file(name))
}

/// The header of an x86-64 file.
fn header(bytes: &[u8]) -> Parsed<&Header> {
    let foreign = |feature| Fault::unsupported(feature, "build it for x86-64 Linux");
    match bytes.get(4..6) {
        Some(&[class, _]) if class == elf::ELFCLASS32.0 => return Err(foreign("32-bit ELF")),
        Some(&[_, order]) if order == elf::ELFDATA2MSB.0 => return Err(foreign("big-endian ELF")),
        _ => {}
    }
    let header = Header::parse(bytes)?;
    if header.e_machine(LittleEndian) != elf::EM_X86_64 {
        return Err(foreign("code for a machine other than x86-64"));
    }
    Ok(header)
}

fn executable_as_input() -> Fault {
    Fault::unsupported("an executable as input", "give the objects that it was linked from")
}
