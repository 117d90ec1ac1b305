//! How GNU as must see each name, so that it stays a name however it is spelled.
//!
//! A label or a directive takes any quoted name that has no newline. An operand does not: as looks for `@`, commas and
//! registers inside the quotes. Operands thus use a plain stand-in, which `.weakref` ties to the real name without
//! leaving a trace in the object.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::{FxHashSet, FxHasher};

use super::sections::{self, Plan};
use crate::asm::{Instance, Spellings};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::ir::{Binding, Definition, Module, SymbolId};
use crate::obj::Assembled;

/// as makes these whether or not the input names them, and each section is also a symbol to it.
const IMPLICIT_SECTIONS: &[&[u8]] = &[
    b".text",
    b".data",
    b".bss",
    sections::CONSTANTS,
    sections::RELOCATED_CONSTANTS,
    b".eh_frame",
    b".note.GNU-stack",
    b".debug_abbrev",
    b".debug_aranges",
    b".debug_info",
    b".debug_line",
    b".debug_ranges",
    b".debug_str",
];

pub struct Names<'a> {
    spellings: IndexVec<SymbolId, Spelling<'a>>,
    /// Starts every label that we make up. It differs between modules, so that their texts can be assembled together.
    label_prefix: String,
}

struct Spelling<'a> {
    label: Cow<'a, [u8]>,
    stand_in: Option<String>,
    /// Why as cannot take it. That matters only if the text needs it.
    obstacle: Option<&'static str>,
    is_used: AtomicBool,
}

impl<'a> Names<'a> {
    /// A local symbol is renamed if another has its name, or as cannot take it.
    pub fn new(module: &'a Module, plan: &Plan<'_>) -> Self {
        let label_prefix = label_prefix(module);
        let planned = plan.sections.iter().map(|section| &*section.name);
        let sections: FxHashSet<&[u8]> = planned.chain(IMPLICIT_SECTIONS.iter().copied()).collect();
        let globals = module.symbols.iter().filter(|symbol| symbol.binding != Binding::Local);
        let mut taken: FxHashSet<&[u8]> = globals.map(|symbol| symbol.name.as_slice()).collect();

        let spell = |id: SymbolId| {
            let symbol = &module.symbols[id];
            let mut name = Cow::Borrowed(symbol.name.as_slice());
            let mut obstacle = obstacle(&name, &sections);
            if symbol.binding == Binding::Local && (obstacle.take().is_some() || !taken.insert(&symbol.name)) {
                name.to_mut().retain(|byte| !b"\0\n".contains(byte));
                name.to_mut().extend(format!("{label_prefix}{}", id.index()).bytes());
            }
            let stand_in = (!is_plain(&name)).then(|| format!("{label_prefix}{}_name", id.index()));
            let label = if stand_in.is_some() { quote_symbol(&name).into() } else { name };
            Spelling { label, stand_in, obstacle, is_used: AtomicBool::new(symbol.is_defined()) }
        };
        Self { spellings: module.symbols.indices().map(spell).collect(), label_prefix }
    }

    /// The symbol as a label or a directive takes it.
    pub fn label(&self, id: SymbolId) -> &[u8] {
        &self.spellings[id].label
    }

    /// The symbol as an expression takes it.
    pub fn operand(&self, id: SymbolId) -> &[u8] {
        let spelling = &self.spellings[id];
        spelling.is_used.store(true, Ordering::Relaxed);
        spelling.stand_in.as_ref().map_or(&spelling.label, |stand_in| stand_in.as_bytes())
    }

    pub fn stand_in(&self, id: SymbolId) -> Option<&str> {
        self.spellings[id].stand_in.as_deref()
    }

    pub fn local_label_prefix(&self, function: SymbolId) -> String {
        format!("{}{}_", self.label_prefix, function.index())
    }

    /// The text of a template within `owner`, with its names as this file spells them.
    pub fn template(
        &self,
        module: &Module,
        owner: SymbolId,
        instance: &Instance,
        assembled: &Assembled,
        prefix: &str,
    ) -> Result<Vec<u8>> {
        let symbol =
            |id, is_defined_here: bool| if is_defined_here { self.label(id) } else { self.operand(id) }.to_vec();
        let is_own = |id: SymbolId| matches!(module.symbols[id].definition, Definition::Label { owner: definer } if definer == owner);
        instance.text(assembled, &Spellings { symbol: &symbol, is_own: &is_own, prefix })
    }

    /// The symbols that are defined or have been an operand. It is an error if as cannot take one of them.
    pub fn used(&self, module: &Module) -> Result<Vec<SymbolId>> {
        let used = self.spellings.entries().filter(|(_, spelling)| spelling.is_used.load(Ordering::Relaxed));
        used.map(|(id, spelling)| {
            let Some(obstacle) = spelling.obstacle else { return Ok(id) };
            let symbol = &module.symbols[id];
            let message = format!("GNU as cannot take the symbol {:?}, because {obstacle}", symbol.name);
            let help = "rename it, or write an object file with `elfsmith build -c`";
            Err(Diagnostic::new(ErrorKind::Unsupported, message).at(symbol.position).help(help))
        })
        .collect()
    }
}

/// Made from every name in the module, and found in none.
fn label_prefix(module: &Module) -> String {
    let mut hasher = FxHasher::default();
    module.symbols.iter().for_each(|symbol| (&symbol.name, symbol.is_defined()).hash(&mut hasher));
    let mut prefix = format!(".L{:08x}.", hasher.finish() as u32);
    while module.symbols.iter().any(|symbol| bstr::ByteSlice::contains_str(symbol.name.as_slice(), &prefix)) {
        hasher.write_u8(1);
        prefix = format!(".L{:016x}.", hasher.finish());
    }
    prefix
}

fn obstacle(name: &[u8], sections: &FxHashSet<&[u8]>) -> Option<&'static str> {
    if name.is_empty() {
        Some("it is empty")
    } else if name.iter().any(|byte| b"\0\n".contains(byte)) {
        Some("it holds a newline or a zero byte")
    } else {
        sections.contains(name).then_some("a section has the same name")
    }
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(byte)
}

/// Whether it means only itself wherever it stands. Some names that start with a dot are operators.
fn is_plain(name: &[u8]) -> bool {
    matches!(name, [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] | [b'.', b'L', ..]) && name.iter().all(is_word_byte)
}

/// Unlike a string, a quoted symbol has no escapes but these two.
fn quote_symbol(name: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in name {
        if matches!(byte, b'"' | b'\\') {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}

pub fn push_section_name(text: &mut Vec<u8>, name: &[u8]) {
    if name.iter().all(is_word_byte) { text.extend_from_slice(name) } else { push_string(text, name) }
}

/// Appends any bytes as a string literal of printable ASCII.
pub fn push_string(text: &mut Vec<u8>, bytes: &[u8]) {
    text.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => text.extend([b'\\', byte]),
            b' '..=b'~' => text.push(byte),
            _ => text.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
    text.push(b'"');
}
