//! What attributes and calling conventions mean. Both front ends give each by the name that the text has for it.
//!
//! An attribute is obeyed here, or is on the list of [`advice`], or is refused.

use bstr::ByteSlice;

use super::advice;
use super::errors::{LINK_AN_OBJECT, shown, unsupported};
use super::metadata::{Field, Metadata};
use super::syntax::{Convention, Passing};
use super::target::Target;
use super::types::{Ty, Types};
use crate::base::{Diagnostic, Result};
use crate::ir::{Attribute, Attributes, Extension, limits};

/// The target features that harden code or forbid registers. The others only permit instructions.
const BINDING_FEATURES: [&str; 11] = [
    "+retpoline",
    "+retpoline-indirect-calls",
    "+retpoline-indirect-branches",
    "+lvi-cfi",
    "+lvi-load-hardening",
    "+harden-sls-ret",
    "+harden-sls-ijmp",
    "+seses",
    "+soft-float",
    "-sse",
    "-sse2",
];

/// The number of a `memory` attribute has two bits for each kind of memory, and those of the arguments' are lowest.
pub mod memory {
    pub const READ: u64 = 1;
    pub const WRITE: u64 = 2;
    pub const BITS: u32 = 2;
    /// The lower bit of each kind. The top byte is a version.
    pub(super) const EACH: u64 = 0x55_5555_5555_5555;
}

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
            (b"noalias", _) if self.passing == Passing::Direct => self.passing = Passing::Unaliased,
            (b"noalias", _) => {}
            (b"align", Argument::Number(bytes)) => self.stated_align = Some(bytes),
            (b"byval", Argument::Type(ty)) => {
                let layout = types.layout(ty)?;
                self.passing = Passing::Copied { size: limits::FRAME_SIZE.check(layout.size)?, align: layout.align };
            }
            _ if advice::of_parameter(name) => {}
            _ => return Err(refused(name)),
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

/// Which functions get a stack protector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    #[default]
    None,
    /// Those with a large enough buffer in their frame.
    Buffers,
    /// Those with any memory in their frame that can be overrun.
    Strong,
    Always,
}

/// Which functions keep `rbp` for a link to their caller's frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FramePointer {
    #[default]
    None,
    Callers,
    All,
}

/// What attributes say about a function or a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// Those that the IR has too.
    pub attributes: Attributes,
    pub is_naked: bool,
    pub has_no_tail_calls: bool,
    /// A function's calls mean no more than their callees' definitions.
    pub has_no_builtins: bool,
    pub protection: Protection,
    /// The least size of what [`Protection::Buffers`] counts.
    pub buffer_size: Option<u8>,
    pub frame_pointer: FramePointer,
    pub align: Option<u32>,
    pub target: Target,
    /// For a variable: its section depends on its contents, as `#pragma clang section` asks.
    pub chooses_section: bool,
}

impl std::ops::BitOrAssign for Traits {
    fn bitor_assign(&mut self, other: Self) {
        self.attributes |= other.attributes;
        self.is_naked |= other.is_naked;
        self.has_no_tail_calls |= other.has_no_tail_calls;
        self.has_no_builtins |= other.has_no_builtins;
        self.protection = self.protection.max(other.protection);
        self.buffer_size = self.buffer_size.or(other.buffer_size);
        self.frame_pointer = self.frame_pointer.max(other.frame_pointer);
        self.align = self.align.max(other.align);
        self.target |= other.target;
        self.chooses_section |= other.chooses_section;
    }
}

impl Traits {
    /// Takes an attribute of a function, a call or a variable.
    pub fn add(&mut self, name: &[u8], argument: Argument) -> Result<()> {
        let text = if let Argument::Text(text) = argument { text } else { &[] };
        match (name, argument) {
            _ if let Some(attribute) = counterpart(name) => self.attributes.set(attribute, true),
            (b"readnone", _) => self.add_memory(0),
            (b"memory", Argument::Number(effects)) => self.add_memory(effects),
            (b"naked", _) => self.is_naked = true,
            (b"disable-tail-calls", _) => self.has_no_tail_calls = text == b"true",
            _ if name.starts_with(b"no-builtin") => self.has_no_builtins = true,
            (b"ssp", _) => self.protection = self.protection.max(Protection::Buffers),
            (b"sspstrong", _) => self.protection = self.protection.max(Protection::Strong),
            (b"sspreq", _) => self.protection = Protection::Always,
            (b"stack-protector-buffer-size", _) => self.buffer_size = text.to_str_lossy().parse().ok(),
            (b"frame-pointer", Argument::Text(b"none")) => {}
            (b"frame-pointer", Argument::Text(b"all" | b"reserved" | b"non-leaf")) => {
                self.frame_pointer = if text == b"non-leaf" { FramePointer::Callers } else { FramePointer::All };
            }
            (b"frame-pointer", Argument::Text(b"non-leaf-no-reserve")) => self.frame_pointer = FramePointer::Callers,
            (b"align", Argument::Number(bytes)) => self.align = Some(limits::alignment(bytes)?),
            (b"bss-section" | b"data-section" | b"rodata-section" | b"relro-section", _) => self.chooses_section = true,
            (b"target-cpu", _) => self.target.set_processor(text),
            (b"target-features", _) => {
                self.target.add_features(text);
                let rank = |feature| BINDING_FEATURES.iter().position(|known| known.as_bytes() == feature);
                if let Some(first) = text.split(|&byte| byte == b',').filter_map(rank).min() {
                    let feature = BINDING_FEATURES[first];
                    return Err(unsupported(format_args!("the target feature `{feature}`"), LINK_AN_OBJECT));
                }
            }
            _ if advice::of_function(name, text) => {}
            _ => return Err(refused(name)),
        }
        Ok(())
    }

    fn add_memory(&mut self, effects: u64) {
        let may = |access: u64| effects & (access * memory::EACH) != 0;
        let elsewhere = (effects & ((memory::READ | memory::WRITE) * memory::EACH)) >> memory::BITS;
        self.attributes.set(Attribute::NoRead, !may(memory::READ));
        self.attributes.set(Attribute::NoWrite, !may(memory::WRITE));
        self.attributes.set(Attribute::ArgumentMemory, elsewhere == 0 && may(memory::READ | memory::WRITE));
    }
}

/// The IR's attribute that means what this one does.
fn counterpart(name: &[u8]) -> Option<Attribute> {
    Some(match name {
        b"nounwind" => Attribute::NoUnwind,
        b"noreturn" => Attribute::NoReturn,
        b"noinline" | b"optnone" => Attribute::NoInline,
        b"alwaysinline" => Attribute::AlwaysInline,
        b"inlinehint" => Attribute::InlineHint,
        b"cold" => Attribute::Cold,
        b"returns_twice" => Attribute::ReturnsTwice,
        b"builtin" => Attribute::Builtin,
        // A call that must heed the rounding mode cannot be worked out early.
        b"nobuiltin" | b"strictfp" => Attribute::NoBuiltin,
        b"readonly" => Attribute::NoWrite,
        b"writeonly" => Attribute::NoRead,
        b"argmemonly" => Attribute::ArgumentMemory,
        _ => return None,
    })
}

fn refused(name: &[u8]) -> Diagnostic {
    unsupported(format_args!("the attribute `{}`", shown(name)), LINK_AN_OBJECT)
}

/// Refuses a module whose flags ask for other code than elfsmith's.
pub fn check_module_flags(metadata: &mut dyn Metadata) -> Result<()> {
    for flag in metadata.module_flags() {
        let Some(node) = metadata.node(flag) else { continue };
        let [_, (_, Field::Text(name)), (_, value)] = &node.fields[..] else { continue };
        let is_advice = match value {
            Field::Text(text) => advice::of_module(name, text, 0),
            &Field::Number(number) => advice::of_module(name, b"", number),
            _ => true,
        };
        if !is_advice {
            let help = if name.starts_with(b"cf-") { "build with `-fcf-protection=none`" } else { LINK_AN_OBJECT };
            return Err(unsupported(format_args!("the module flag `{}`", shown(name)), help));
        }
    }
    Ok(())
}

impl Convention {
    pub fn named(name: &[u8]) -> Result<Self> {
        match name {
            b"ccc" | b"x86_64_sysvcc" | b"fastcc" => Ok(Self::C),
            b"tailcc" => Ok(Self::Tail),
            b"coldcc" => Ok(Self::Preserving("coldcc")),
            b"preserve_mostcc" => Ok(Self::Preserving("preserve_mostcc")),
            b"preserve_allcc" => Ok(Self::Preserving("preserve_allcc")),
            _ => Err(unsupported(format_args!("the calling convention `{}`", shown(name)), LINK_AN_OBJECT)),
        }
    }
}

/// Only the usual address space is known.
pub fn address_space(number: u64) -> Result<()> {
    if number == 0 { Ok(()) } else { Err(unsupported(format_args!("address space {number}"), LINK_AN_OBJECT)) }
}
