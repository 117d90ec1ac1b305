//! Tells the members of libc's archive from the program's own objects.

use crate::symbols::{FileId, SymbolTable};

/// Every libc has it, and the thunk needs it.
const MARK: &[u8] = b"__errno_location";

/// Whether a file is a member of libc's archive. An archive may be named twice, so this goes by name.
pub fn has(symbols: &SymbolTable, file: FileId) -> bool {
    let archive = |file| Some(symbols.file_name(file).strip_suffix(')')?.rsplit_once('(')?.0);
    archive(file).is_some_and(|own| symbols.first_member_with(MARK).and_then(archive) == Some(own))
}

/// Whether a use of a name gets libc's definition from its archive.
pub fn gives(symbols: &SymbolTable, name: &[u8]) -> bool {
    symbols.definer(name).or_else(|| symbols.first_member_with(name)).is_some_and(|file| has(symbols, file))
}
