//! Says which code of a program that goes through libc still enters the kernel itself.
//!
//! `syscall_raw` asks for that, and a static libc must. Anything else is machine code that elfsmith cannot redirect.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use bstr::ByteSlice;
use object::elf::{SHF_EXECINSTR, STT_FUNC, STT_NOTYPE};

use super::{runtime, static_libc};
use crate::base::{Diagnostic, ErrorKind, Sources};
use crate::ir::Module;
use crate::link::Image;
use crate::obj::{Object, SectionId, Symbol, SymbolPlace};
use crate::reach;
use crate::scan::{self, Machine, Region, Starts};
use crate::symbols::{FileKind, SymbolTable};

/// How many files a warning lists, and how many functions of each.
const MOST_LISTED: usize = 12;

/// The functions of each file.
#[derive(Default)]
pub struct OwnEntries(BTreeMap<String, BTreeSet<String>>);

impl OwnEntries {
    /// Inline assembly, and data that is executable.
    pub fn in_module(module: &Module, sources: &Sources) -> Self {
        let mut entries = Self::default();
        for symbol in module.symbols.iter().filter(|symbol| reach::has_embedded_entry(symbol)) {
            let file = sources.file(symbol.position).map_or("", |file| &file.name);
            entries.add(file, if symbol.name.is_empty() { b"its assembly" } else { &symbol.name });
        }
        entries
    }

    /// The code that a link keeps of its objects.
    pub fn with_objects(mut self, image: &Image, symbols: &SymbolTable) -> Self {
        for (file, object, kept) in image.kept_sections() {
            if symbols.file_kind(file) != FileKind::Object || static_libc::has(symbols, file) {
                continue;
            }
            let code = kept.filter(|&id| object.sections[id].flags.contains(SHF_EXECINSTR));
            let mut code =
                code.filter(|&id| !Machine::X86_64.patterns(&object.sections[id].data).is_empty()).peekable();
            // In an object that was itself built to go through libc, each entry was asked for.
            if code.peek().is_some() && !object.symbols.iter().any(|symbol| *symbol.name == *runtime::THUNK) {
                code.for_each(|section| self.add_section(object, section));
            }
        }
        self
    }

    fn add_section(&mut self, object: &Object, id: SectionId) {
        let section = &object.sections[id];
        let start = |symbol: &Symbol| match symbol.place {
            SymbolPlace::Section { section, offset } if section == id => Some(offset),
            _ => None,
        };
        let code =
            object.symbols.iter().filter(|it| [STT_FUNC, STT_NOTYPE].contains(&it.kind) && !it.name.starts_with(b".L"));
        let mut names: Vec<_> = code.filter_map(|symbol| Some((start(symbol)?, &*symbol.name))).collect();
        names.sort_unstable();
        let relocated = section.relocations.iter().map(|relocation| relocation.offset as usize).collect();
        let region = Region { bytes: (*section.data).into(), relocated, ..Region::default() };
        let starts = Starts { named: names.iter().map(|&(offset, _)| offset).collect(), ..Starts::default() };
        for (position, _) in scan::decode(Machine::X86_64, slice::from_ref(&region), &starts).remove(0).entries() {
            let before = &names[..names.partition_point(|&(offset, _)| offset <= position as u64)];
            self.add(&object.name, before.last().map_or(&section.name, |&(_, name)| name));
        }
    }

    fn add(&mut self, file: &str, function: &[u8]) {
        self.0.entry(file.into()).or_default().insert(function.to_str_lossy().escape_debug().to_string());
    }

    pub fn warning(self) -> Option<Diagnostic> {
        let shortened = |mut items: Vec<String>| {
            let rest = items.split_off(items.len().min(MOST_LISTED)).len();
            items.into_iter().chain((rest > 0).then(|| format!("and {rest} more"))).collect::<Vec<_>>()
        };
        let line = |(file, functions): (String, BTreeSet<_>)| {
            format!("in {file}: {}", shortened(Vec::from_iter(functions)).join(", "))
        };
        let lines = shortened(self.0.into_iter().map(line).collect());
        let message = "some code enters the kernel itself, and not through libc";
        let help =
            "`--rtl-libc` redirects only `syscall` in IL and LLVM IR: build this code from those, or have it call libc";
        let warning = Diagnostic::new(ErrorKind::Link, message).help(help);
        (!lines.is_empty()).then(|| lines.into_iter().fold(warning, Diagnostic::note))
    }
}
