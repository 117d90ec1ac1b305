//! A relocatable object, whether compiled here or read from a file. Types and flags are ELF's own.

use std::borrow::Cow;

use ::object::elf::{RelocationType, SectionFlags, SectionType, SymbolBind, SymbolType, SymbolVisibility};
use smallvec::SmallVec;

use crate::base::{IndexVec, Position, define_index};

define_index!(SectionId, "section");
define_index!(SymbolId, "symbol");

#[derive(Clone, Debug, Default)]
pub struct Object<'a> {
    /// For messages: `main.o`, `libz.a(crc32.o)`.
    pub name: String,
    pub sections: IndexVec<SectionId, Section<'a>>,
    /// In any order, with no null symbol.
    pub symbols: IndexVec<SymbolId, Symbol<'a>>,
    pub groups: Vec<Group>,
}

impl Object<'_> {
    /// The name of the one object that all the IL and LLVM IR becomes.
    pub const COMPILED: &'static str = "the compiled code";
}

/// Several sections of an object may have one name.
#[derive(Clone, Debug, Default)]
pub struct Section<'a> {
    pub name: Cow<'a, [u8]>,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    pub entry_size: u64,
    /// Bytes past the end of `data` are zero.
    pub size: u64,
    pub data: Cow<'a, [u8]>,
    /// In order of offset.
    pub relocations: Cow<'a, [Relocation]>,
    /// With `SHF_LINK_ORDER`, the section that this one describes. It is kept and ordered as that one is.
    pub link: Option<SectionId>,
    /// In the object that a link compiles, the place of the input that it came from.
    pub input: u32,
}

/// It has the layout of an `Elf64_Rela` at any address, so a file's tables are used where they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationType,
    pub symbol: SymbolId,
    pub addend: i64,
}

impl Relocation {
    /// Whether the next one is a call of `__tls_get_addr`, which the link of an executable rewrites away.
    pub fn starts_thread_local_search(&self) -> bool {
        matches!({ self.kind }, object::elf::R_X86_64_TLSGD | object::elf::R_X86_64_TLSLD)
    }
}

#[derive(Clone, Debug)]
pub struct Symbol<'a> {
    pub name: Cow<'a, [u8]>,
    pub kind: SymbolType,
    pub binding: SymbolBind,
    pub visibility: SymbolVisibility,
    pub place: SymbolPlace,
    pub size: u64,
    /// Its definition or first use in IL, for messages.
    pub position: Position,
}

impl Symbol<'_> {
    /// The nameless symbol for the start of a section.
    pub fn for_section(section: SectionId) -> Self {
        Self {
            name: Cow::Borrowed(b""),
            kind: ::object::elf::STT_SECTION,
            binding: ::object::elf::STB_LOCAL,
            visibility: ::object::elf::STV_DEFAULT,
            place: SymbolPlace::Section { section, offset: 0 },
            size: 0,
            position: Position::NONE,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolPlace {
    Undefined,
    Section { section: SectionId, offset: u64 },
    Absolute(u64),
    Common { align: u64 },
}

/// A COMDAT group: of all groups with one signature, a link keeps the first.
#[derive(Clone, Debug)]
pub struct Group {
    pub signature: SymbolId,
    pub sections: SmallVec<[SectionId; 4]>,
}
