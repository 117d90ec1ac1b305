//! What attributes and calling conventions mean. Both front ends give each by the name that the text has for it.
//!
//! Most attributes are promises that only an optimizer could use, and each release of LLVM adds some, so an unknown one
//! is skipped. Those that change how a value travels are obeyed or refused.

use bstr::ByteSlice;

use super::errors::{LINK_AN_OBJECT, shown, unsupported};
use super::syntax::{Convention, Passing, Traits};
use super::types::{Ty, Types};
use crate::base::Result;
use crate::ir::{Extension, limits};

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

/// What follows an attribute's name.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// Also one that nothing reads, such as a range.
    None,
    Number(u64),
    Type(Ty),
    Text(&'a [u8]),
}

/// Gathers the attributes of one argument or result.
#[derive(Clone, Copy, Default)]
pub struct Parameter {
    passing: Passing,
    stated_align: Option<u64>,
}

impl Parameter {
    pub fn add(&mut self, name: &[u8], argument: Argument, types: &Types) -> Result<()> {
        match (name, argument) {
            (b"zeroext", _) => self.passing = Passing::Extended(Extension::Zero),
            (b"signext", _) => self.passing = Passing::Extended(Extension::Sign),
            (b"sret", _) => self.passing = Passing::Result,
            (b"align", Argument::Number(bytes)) => self.stated_align = Some(bytes),
            (b"byval", Argument::Type(ty)) => {
                let layout = types.layout(ty)?;
                self.passing = Passing::Copied { size: limits::FRAME_SIZE.check(layout.size)?, align: layout.align };
            }
            _ => refuse_if_foreign(name)?,
        }
        Ok(())
    }

    #[inline]
    pub fn passing(self) -> Result<Passing> {
        match (self.passing, self.stated_align) {
            (Passing::Copied { size, .. }, Some(bytes)) => {
                Ok(Passing::Copied { size, align: limits::alignment(bytes)? })
            }
            (passing, _) => Ok(passing),
        }
    }
}

impl Traits {
    /// Takes an attribute of a function, a call or a variable.
    pub fn add(&mut self, name: &[u8], argument: Argument) -> Result<()> {
        match (name, argument) {
            (b"returns_twice", _) => self.returns_twice = true,
            (b"naked", _) => self.is_naked = true,
            (b"ssp" | b"sspstrong" | b"sspreq", _) => self.guards_stack = true,
            (b"bss-section" | b"data-section" | b"rodata-section" | b"relro-section", _) => self.chooses_section = true,
            // Every function starts at an even address, which is all that C++ asks.
            (b"align", Argument::Number(3..)) => self.unheeded = Some("align"),
            (b"target-features", Argument::Text(features)) => {
                let hardening = HARDENING_FEATURES.into_iter().find(|known| features.contains_str(known));
                self.unheeded = self.unheeded.or(hardening);
            }
            _ => {
                self.unheeded = self.unheeded.or(UNHEEDED.into_iter().find(|known| known.as_bytes() == name));
                refuse_if_foreign(name)?;
            }
        }
        Ok(())
    }
}

fn refuse_if_foreign(name: &[u8]) -> Result<()> {
    match name {
        b"inreg" | b"nest" | b"inalloca" | b"preallocated" | b"swiftself" | b"swiftasync" | b"swifterror" | b"gc"
        | b"prefix" | b"prologue" | b"byval" => {
            Err(unsupported(format_args!("the attribute `{}`", shown(name)), LINK_AN_OBJECT))
        }
        _ => Ok(()),
    }
}

impl Convention {
    pub fn named(name: &[u8]) -> Result<Self> {
        match name {
            b"ccc" | b"x86_64_sysvcc" => Ok(Self::C),
            b"fastcc" | b"coldcc" => Ok(Self::Private),
            b"preserve_mostcc" | b"preserve_allcc" => Ok(Self::Preserving),
            _ => Err(unsupported(format_args!("the calling convention `{}`", shown(name)), LINK_AN_OBJECT)),
        }
    }
}

/// Only the usual address space is known.
pub fn address_space(number: u64) -> Result<()> {
    if number == 0 { Ok(()) } else { Err(unsupported(format_args!("address space {number}"), LINK_AN_OBJECT)) }
}
