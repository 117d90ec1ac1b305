//! What a module says of its target and its symbols, whichever front end read it.

use std::borrow::Cow;

use super::attributes::Traits;
use super::errors::{invalid, shown, unsupported};
use super::syntax::{Global, Globals, Passing};
use super::types::Types;
use crate::base::{Position, Result};
use crate::ir::{Attribute, Binding, Section, Symbol, SymbolId, Visibility, returns_twice};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// As the binding says, and a variable has an initializer.
    Own(Binding),
    Common,
    /// A variable has no initializer.
    Declared(Binding),
    /// The definition here is a copy of one that is elsewhere.
    Copy,
}

/// What the words at the start of a definition or a declaration say of its symbol.
#[derive(Clone, Copy)]
pub struct Storage {
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub is_thread_local: bool,
    /// Its model is `initialexec` or `localexec`.
    pub is_initial_exec: bool,
    /// A definition that takes its place may do something else.
    pub is_inexact: bool,
    /// Something may change a variable before the program starts, even if it is `constant`.
    pub is_patched: bool,
}

impl Default for Storage {
    fn default() -> Self {
        let (linkage, visibility) = (Linkage::Own(Binding::Global), Visibility::Default);
        Self {
            linkage,
            visibility,
            is_thread_local: false,
            is_initial_exec: false,
            is_inexact: false,
            is_patched: false,
        }
    }
}

impl Storage {
    /// Says whether the word is one of those.
    pub fn add(&mut self, word: &[u8]) -> bool {
        match word {
            b"private" | b"internal" | b"appending" => self.linkage = Linkage::Own(Binding::Local),
            b"weak_odr" | b"linkonce_odr" => self.linkage = Linkage::Own(Binding::Weak),
            b"weak" | b"linkonce" => (self.linkage, self.is_inexact) = (Linkage::Own(Binding::Weak), true),
            b"common" => self.linkage = Linkage::Common,
            b"external" => self.linkage = Linkage::Declared(Binding::Global),
            b"extern_weak" => self.linkage = Linkage::Declared(Binding::Weak),
            b"available_externally" => self.linkage = Linkage::Copy,
            b"externally_initialized" => self.is_patched = true,
            b"hidden" => self.visibility = Visibility::Hidden,
            b"protected" => self.visibility = Visibility::Protected,
            b"thread_local" => self.is_thread_local = true,
            b"initialexec" | b"localexec" => self.is_initial_exec = true,
            b"default"
            | b"localdynamic"
            | b"dso_local"
            | b"dso_preemptable"
            | b"unnamed_addr"
            | b"local_unnamed_addr"
            | b"dllimport"
            | b"dllexport" => {}
            _ => return false,
        }
        true
    }

    /// Settles the linkage of something that shows by other means whether it is defined, as a function does by a body.
    pub fn defined_if(mut self, is_defined: bool) -> Self {
        self.linkage = match (self.linkage, is_defined) {
            (Linkage::Declared(binding), true) => Linkage::Own(binding),
            (linkage @ Linkage::Declared(_), false) | (linkage, true) => linkage,
            (_, false) => Linkage::Declared(Binding::Global),
        };
        self
    }
}

pub struct Declaration<'a> {
    /// As the linker sees it.
    pub name: Cow<'a, [u8]>,
    pub position: Position,
    pub storage: Storage,
    /// A function's, and those of its result and its parameters.
    pub traits: Traits,
    pub passings: Vec<Passing>,
}

impl<'a> Globals<'a> {
    pub fn declare(&mut self, declaration: Declaration<'a>) -> Result<SymbolId> {
        let Declaration { name, position, storage, mut traits, mut passings } = declaration;
        if name.is_empty() || name.contains(&0) {
            return Err(invalid("a name cannot be empty or hold a zero byte").at(position));
        }
        let (binding, is_defined) = match storage.linkage {
            Linkage::Own(binding) => (binding, true),
            Linkage::Common => (Binding::Global, true),
            Linkage::Declared(binding) => (binding, false),
            Linkage::Copy => (Binding::Global, false),
        };
        let symbol = Symbol {
            binding,
            visibility: if binding == Binding::Local { Visibility::Default } else { storage.visibility },
            is_thread_local: storage.is_thread_local,
            is_initial_exec: storage.is_initial_exec,
            ..Symbol::undefined(name.as_ref().into(), position)
        };
        // Under `-fno-builtin`, clang does not mark `setjmp`.
        if returns_twice(&name) {
            traits.attributes.set(Attribute::ReturnsTwice, true);
        }
        if storage.is_inexact {
            traits.attributes.set(Attribute::AlwaysInline, false);
        }
        if passings.iter().all(|passing| matches!(passing, Passing::Direct | Passing::Unaliased)) {
            passings = Vec::new();
        }
        let intrinsic =
            if let Cow::Borrowed(name) = name { name.strip_prefix(b"llvm.").map(without_types) } else { None };
        if let Some(earlier) = self.by_name.insert(name, self.list.next_index()) {
            let error = invalid(format!("`@{}` is defined or declared twice", shown(&symbol.name))).at(position);
            return Err(error.label(self.list[earlier].symbol.position, "the first is here"));
        }
        Ok(self.list.push(Global {
            symbol,
            is_defined,
            is_copy: storage.linkage == Linkage::Copy,
            intrinsic,
            traits,
            passings,
        }))
    }
}

fn has_field(text: &[u8], wanted: &[u8]) -> bool {
    text.split(|&byte| byte == b'-').any(|field| field.starts_with(wanted))
}

fn refuse_target_if(is_foreign: bool, text: &[u8]) -> Result<()> {
    if is_foreign && !text.is_empty() {
        return Err(unsupported(
            format_args!("the target `{}`", shown(text)),
            "compile for `x86_64-unknown-linux-gnu`",
        ));
    }
    Ok(())
}

pub fn triple(text: &[u8]) -> Result<()> {
    let has = |wanted| has_field(text, wanted);
    let is_elf = has(b"linux") || has(b"none") || has(b"elf");
    refuse_target_if(!has(b"x86_64") || !is_elf || text.ends_with(b"x32"), text)
}

pub fn data_layout(text: &[u8], types: &mut Types) -> Result<()> {
    let has = |wanted| has_field(text, wanted);
    types.has_old_layout = !has(b"i128:128");
    refuse_target_if(has(b"E") || has(b"p:32") || has(b"p:16"), text)
}

pub fn section(name: &[u8]) -> Result<Option<Section>> {
    if name.contains(&0) {
        return Err(invalid("a section's name cannot hold a zero byte"));
    }
    Ok((!name.is_empty()).then(|| Section { name: name.into(), flags: None }))
}

/// Takes the suffixes that name types, such as `.i32`, `.p0` and `.v4f32`, off an intrinsic's name.
fn without_types(mut name: &[u8]) -> &[u8] {
    while let Some(dot) = memchr::memrchr(b'.', name)
        && matches!(name[dot + 1..], [b'i' | b'f' | b'p' | b'v', b'0'..=b'9', ..] | [b'b', b'f', b'1', b'6'])
    {
        name = &name[..dot];
    }
    name
}
