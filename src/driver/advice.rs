//! What to do about an undefined symbol. Only a failed link comes here, so none of it needs to be quick.

use bstr::{BString, ByteSlice};

use super::runtime::{Runtime, Variant};
use crate::base::{Diagnostic, nearest};
use crate::elf::SharedLibrary;
use crate::link::{LibrarySearch, SearchPaths};
use crate::symbols::{Definition, SymbolTable};

/// The parts of the C library that some systems keep apart from it.
const COMPANIONS: [&str; 5] = ["m", "pthread", "dl", "rt", "stdc++"];

/// `locals` are the names that the program's modules keep to themselves.
#[cold]
pub fn add_to(mut error: Diagnostic, symbols: &SymbolTable, locals: &[BString]) -> Diagnostic {
    let mut given = Vec::new();
    for (index, name) in error.undefined_names.clone().iter().enumerate() {
        let Some(advice) = advice(name, symbols, locals).filter(|advice| !given.contains(advice)) else { continue };
        error = if index == 0 { error.help(&advice) } else { error.note(format!("as for `{name}`, {advice}")) };
        given.push(advice);
    }
    error
}

fn advice(name: &BString, symbols: &SymbolTable, locals: &[BString]) -> Option<String> {
    if locals.contains(name) {
        return Some("another file defines it, but keeps it local: write `export` before that definition".into());
    }
    if let Some(library) = COMPANIONS.into_iter().find(|library| defines(library, name)) {
        return Some(format!("lib{library} defines it: add `-l{library}`"));
    }
    let defined = symbols.ids().filter(|&id| !matches!(symbols.definition(id), Definition::Undefined));
    let own = defined.map(|id| symbols.name(id)).chain(locals.iter().map(|name| name.as_bytes()));
    let runtime = Runtime::new(Variant::Raw);
    let imports = symbols.all_libraries().iter().flat_map(SharedLibrary::defined_names);
    let near = nearest(name, own.chain(runtime.names().map(|name| name.as_bytes())).chain(imports))?;
    Some(format!("did you mean `{}`?", near.as_bstr()))
}

fn defines(library: &str, name: &[u8]) -> bool {
    let files = LibrarySearch::new(&SearchPaths::default()).library(library, false).unwrap_or_default();
    files.iter().any(|file| SharedLibrary::read(&file.name, file.contents.as_ref()).is_ok_and(|it| it.defines(name)))
}
