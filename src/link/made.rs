//! The pieces that the linker makes itself. Each phase lists its own, and the layout places them among the inputs'.

use object::elf::{self, SectionFlags, SectionType};

use super::inputs::ObjectId;
use crate::symbols::NameId;

pub const RELRO_DATA: &[u8] = b".data.rel.ro";
pub const EH_FRAME: &[u8] = b".eh_frame";
pub const EH_FRAME_INDEX: &[u8] = b".eh_frame_hdr";
pub const PREINIT_ARRAY: &[u8] = b".preinit_array";
pub const INIT_ARRAY: &[u8] = b".init_array";
pub const FINI_ARRAY: &[u8] = b".fini_array";
pub const GOT: &[u8] = b".got";
pub const RELOCATIONS: &[u8] = b".rela.dyn";
/// The dynamic relocations of a program with no dynamic section, which are those of its IFUNCs.
pub const STATIC_RELOCATIONS: &[u8] = b".rela.iplt";
pub const DYNAMIC: &[u8] = b".dynamic";
pub const INTERPRETER: &[u8] = b".interp";
pub const DYNAMIC_SYMBOLS: &[u8] = b".dynsym";
pub const DYNAMIC_STRINGS: &[u8] = b".dynstr";
pub const STRINGS: &[u8] = b".strtab";

/// The file holds the padding, so this bounds what one section can add to it.
pub const MAX_ALIGN: u64 = 1 << 24;

/// Names a piece, and says what fills it once addresses are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Its bytes are known already.
    Fixed,
    BuildId,
    Common(NameId),
    /// The executable's copy of the variable at this address in this library.
    Copy(usize, u64),
    /// Merged strings or constants.
    Pool(usize),
    FrameIndex,
    Got,
    Plt,
    /// The GOT entries and the relocations of the functions that are bound at their first call.
    LazyGot,
    LazyRelocations,
    /// The `RELATIVE` relocations of one object's sections.
    RelativeRelocations(ObjectId),
    OtherRelocations,
    Dynamic,
    DynamicSymbols,
    Stub,
    /// One part of the symbol table's list.
    LocalSymbols(usize),
    GlobalSymbols(usize),
    SymbolNames(usize),
}

/// What the layout needs to know of any piece.
#[derive(Clone, Copy)]
pub struct Shape {
    pub size: u64,
    pub flags: SectionFlags,
    pub kind: SectionType,
    pub align_log: u8,
    /// Start-up writes to it although the program does not.
    pub is_relro: bool,
}

pub struct Made<'a> {
    pub role: Role,
    pub section: &'a [u8],
    pub shape: Shape,
    /// It does not join the inputs' sections of its name.
    pub is_table: bool,
    /// The `sh_info` of a table.
    pub info: u32,
    /// The rest is zeros, or is written as the role says.
    pub bytes: &'a [u8],
}

impl Shape {
    pub fn new(kind: SectionType, flags: SectionFlags, align: u64, size: u64) -> Self {
        Self { size, flags, kind, align_log: align.max(1).ilog2() as u8, is_relro: false }
    }

    pub fn align(&self) -> u64 {
        1 << self.align_log
    }

    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }
}

impl<'a> Made<'a> {
    /// A piece that joins the inputs' sections of this name.
    pub fn joining(role: Role, section: &'a [u8], shape: Shape) -> Self {
        Self { role, section, shape, is_table: false, info: 0, bytes: &[] }
    }

    /// A read-only section of the linker's own.
    pub fn table(role: Role, section: &'a [u8], kind: SectionType, align: u64, size: u64) -> Self {
        Self { is_table: true, ..Self::joining(role, section, Shape::new(kind, elf::SHF_ALLOC, align, size)) }
    }

    /// The same, with contents that do not depend on the layout.
    pub fn filled(section: &'a [u8], kind: SectionType, align: u64, bytes: &'a [u8]) -> Self {
        Self { bytes, ..Self::table(Role::Fixed, section, kind, align, bytes.len() as u64) }
    }

    pub fn with_flags(self, flags: SectionFlags) -> Self {
        Self { shape: Shape { flags, ..self.shape }, ..self }
    }

    pub fn relro(self) -> Self {
        Self { shape: Shape { flags: elf::SHF_ALLOC | elf::SHF_WRITE, is_relro: true, ..self.shape }, ..self }
    }
}
