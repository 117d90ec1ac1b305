//! Reads attributes, linkage and calling conventions.
//!
//! Most attributes are promises that only an optimizer could use, and each release of LLVM adds some, so an unknown one
//! is skipped. Those that change how a value travels are obeyed or refused.

use bstr::ByteSlice;

use super::Parser;
use super::constant::starts_constant;
use super::metadata::numbered;
use super::token::{Kind, decimal};
use super::types::is_type;
use crate::base::Result;
use crate::ir::{Binding, Extension, Visibility, limits};
use crate::read::llvm::errors::{LINK_AN_OBJECT, placed, shown, unsupported};
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Convention, Passing, Traits};

/// A function's attributes that ask LLVM's backend for more code: to realign the stack, to profile, or to harden.
const UNHEEDED: [&str; 13] = [
    "alignstack",
    "stackrealign",
    "no_caller_saved_registers",
    "instrument-function-entry-inlined",
    "fentry-call",
    "function-instrument",
    "patchable-function-entry",
    "split-stack",
    "safestack",
    "shadowcallstack",
    "speculative_load_hardening",
    "zero-call-used-regs",
    "fn_ret_thunk_extern",
];

/// The target features that harden code. The others only permit instructions.
const HARDENING_FEATURES: [&str; 7] = [
    "+retpoline-indirect-calls",
    "+retpoline-indirect-branches",
    "+lvi-cfi",
    "+lvi-load-hardening",
    "+harden-sls-ret",
    "+harden-sls-ijmp",
    "+seses",
];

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

/// All that can stand before a type at the start of a definition, a declaration or a call.
pub struct Prefix {
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub is_thread_local: bool,
    pub convention: Convention,
    pub result: Passing,
}

impl Parser<'_, '_> {
    pub(super) fn prefix(&mut self) -> Result<Prefix> {
        let mut prefix = Prefix {
            linkage: Linkage::Own(Binding::Global),
            visibility: Visibility::Default,
            is_thread_local: false,
            convention: Convention::C,
            result: Passing::Direct,
        };
        loop {
            match self.tokens.word() {
                b"" if self.tokens.next.kind == Kind::Text => {}
                b"" | b"global" | b"constant" | b"alias" | b"ifunc" => return Ok(prefix),
                word if is_type(word) => return Ok(prefix),
                b"private" | b"internal" | b"appending" => prefix.linkage = Linkage::Own(Binding::Local),
                b"weak" | b"weak_odr" | b"linkonce" | b"linkonce_odr" => prefix.linkage = Linkage::Own(Binding::Weak),
                b"common" => prefix.linkage = Linkage::Common,
                b"external" => prefix.linkage = Linkage::Declared(Binding::Global),
                b"extern_weak" => prefix.linkage = Linkage::Declared(Binding::Weak),
                b"available_externally" => prefix.linkage = Linkage::Copy,
                b"hidden" => prefix.visibility = Visibility::Hidden,
                b"thread_local" => prefix.is_thread_local = true,
                b"zeroext" => prefix.result = Passing::Extended(Extension::Zero),
                b"signext" => prefix.result = Passing::Extended(Extension::Sign),
                b"ccc" | b"x86_64_sysvcc" => {}
                b"fastcc" | b"coldcc" => prefix.convention = Convention::Private,
                b"preserve_mostcc" | b"preserve_allcc" => prefix.convention = Convention::Preserving,
                word if word.ends_with(b"cc") || matches!(word, [b'c', b'c', b'0'..=b'9', ..]) => {
                    let error = unsupported(format_args!("the calling convention `{}`", shown(word)), LINK_AN_OBJECT);
                    return Err(error.at(self.tokens.position()));
                }
                _ => {}
            }
            self.skip_attribute()?;
        }
    }

    /// Reads the attributes between an argument's type and its value.
    #[inline]
    pub(super) fn passing(&mut self) -> Result<Passing> {
        let (mut passing, mut stated_align) = (Passing::Direct, None);
        loop {
            match self.tokens.word() {
                b"" if self.tokens.next.kind != Kind::Text => break,
                b"noundef" | b"nonnull" => {
                    self.tokens.advance();
                    continue;
                }
                b"zeroext" => passing = Passing::Extended(Extension::Zero),
                b"signext" => passing = Passing::Extended(Extension::Sign),
                b"sret" => passing = Passing::Result,
                b"align" => {
                    self.tokens.advance();
                    stated_align = Some((self.tokens.position(), self.tokens.unsigned()?));
                    continue;
                }
                b"byval" => {
                    passing = self.copied()?;
                    continue;
                }
                word if starts_constant(word) => break,
                _ => {}
            }
            self.skip_attribute()?;
        }
        if let (Passing::Copied { align, .. }, Some((position, stated))) = (&mut passing, stated_align) {
            *align = limits::alignment(stated).map_err(|error| error.at(position))?;
        }
        Ok(passing)
    }

    fn copied(&mut self) -> Result<Passing> {
        let position = self.tokens.position();
        self.tokens.advance();
        self.tokens.expect(b'(')?;
        let ty = self.ty()?;
        self.tokens.expect(b')')?;
        let layout = self.work.types.layout(ty).map_err(|error| placed(error, position))?;
        let size = limits::FRAME_SIZE.check(layout.size).map_err(|error| error.at(position))?;
        Ok(Passing::Copied { size, align: layout.align })
    }

    /// Reads one of a function's or a call's attributes, if one is next.
    pub(super) fn add_trait(&mut self, traits: &mut Traits) -> Result<bool> {
        match (self.tokens.next.kind, self.tokens.next.text) {
            (Kind::Group, number) => *traits |= self.globals.groups.get(number).copied().unwrap_or_default(),
            (Kind::Word, b"returns_twice") => traits.returns_twice = true,
            (Kind::Word, b"naked") => traits.is_naked = true,
            (Kind::Word, b"ssp" | b"sspstrong" | b"sspreq") => traits.guards_stack = true,
            (Kind::Text, b"bss-section" | b"data-section" | b"rodata-section" | b"relro-section") => {
                traits.chooses_section = true;
            }
            (Kind::Text, b"target-features") if self.tokens.peek().kind == Kind::Mark(b'=') => {
                self.tokens.advance();
                self.tokens.advance();
                let features = self.tokens.next.text;
                let hardening = HARDENING_FEATURES.into_iter().find(|known| features.contains_str(known));
                traits.unheeded = traits.unheeded.or(hardening);
            }
            (Kind::Word | Kind::Text, name) => {
                traits.unheeded = traits.unheeded.or(UNHEEDED.into_iter().find(|known| known.as_bytes() == name));
            }
            _ => return Ok(false),
        }
        self.skip_attribute()?;
        Ok(true)
    }

    /// Moves past a word or a string, and its arguments.
    pub(super) fn skip_attribute(&mut self) -> Result<()> {
        match self.tokens.word() {
            b"addrspace" => return self.address_space(),
            word @ (b"inreg" | b"nest" | b"inalloca" | b"preallocated" | b"swiftself" | b"swiftasync"
            | b"swifterror" | b"gc" | b"prefix" | b"prologue") => {
                let error = unsupported(format_args!("the attribute `{}`", shown(word)), LINK_AN_OBJECT);
                return Err(error.at(self.tokens.position()));
            }
            b"align" if self.tokens.peek().kind == Kind::Number => self.tokens.advance(),
            _ => {}
        }
        self.tokens.advance();
        if self.tokens.eat(b'=') || self.tokens.is_at(b'(') {
            self.tokens.skip_balanced()?;
        }
        Ok(())
    }

    /// Reads the number after `align`.
    pub(super) fn alignment(&mut self) -> Result<u32> {
        let position = self.tokens.position();
        limits::alignment(self.tokens.unsigned()?).map_err(|error| error.at(position))
    }

    /// Reads `!name !node`, and gives the node if the name is `dbg`.
    #[inline]
    pub(super) fn attachment(&mut self) -> Result<Option<NodeId>> {
        let name = self.tokens.expect_kind(Kind::Metadata, "metadata")?.text;
        self.tokens.eat_word("distinct");
        let node = self.tokens.expect_kind(Kind::Metadata, "a metadata node")?.text;
        if decimal(node).is_none() {
            self.tokens.skip_balanced()?;
        }
        Ok(if name == b"dbg" { numbered(self.work.nodes, node) } else { None })
    }
}
