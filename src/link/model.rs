//! The state that the phases of a link share: pieces of the output, and the targets that relocations refer to.

use std::borrow::Cow;

use object::elf::{self, SectionFlags, SectionType, SymbolBind, SymbolType, SymbolVisibility};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::markers::Marker;
use super::{Options, Output};
use crate::base::{IndexVec, define_index};
use crate::elf::{Export, SharedLibrary};
use crate::obj::{Object, Relocation, SectionId, Symbol, SymbolId};

define_index!(ObjectId, "object");
define_index!(PieceId, "piece");
define_index!(TargetId, "target");

pub struct Link<'a> {
    pub options: &'a Options,
    pub inputs: IndexVec<ObjectId, Input<'a>>,
    pub libraries: &'a [SharedLibrary<'a>],
    /// For each library, whether the output asks the loader for it.
    pub needed: Vec<bool>,
    pub pieces: IndexVec<PieceId, Piece<'a>>,
    pub targets: IndexVec<TargetId, Target<'a>>,
    pub globals: FxHashMap<&'a [u8], TargetId>,
    /// The pieces that must be kept with a piece although none of its relocations refers to them.
    pub companions: FxHashMap<PieceId, SmallVec<[PieceId; 2]>>,
    /// The pieces of each section whose name is a C identifier, which `__start_NAME` and `__stop_NAME` enclose.
    pub enumerable: FxHashMap<&'a [u8], Vec<PieceId>>,
    pub entry: Option<TargetId>,
}

pub struct Input<'a> {
    pub object: &'a Object<'a>,
    pub pieces: IndexVec<SectionId, PieceId>,
    pub targets: IndexVec<SymbolId, TargetId>,
}

/// Bytes that are kept or dropped, and placed, as one: an input section, a record of `.eh_frame`, or something that the
/// linker makes.
pub struct Piece<'a> {
    pub source: Source,
    pub state: State,
    /// The output section that it goes to.
    pub output_name: &'a [u8],
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    /// Bytes past the end of `data` are zero, or written after layout.
    pub size: u64,
    pub data: Cow<'a, [u8]>,
    pub relocations: &'a [Relocation],
    /// Where it starts in its input section, from which the offsets of `relocations` count.
    pub start: u64,
    /// Start-up writes to it although the program does not.
    pub is_relro: bool,
    /// The `sh_info` of a table.
    pub info: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Input(ObjectId, SectionId),
    /// Made by the linker, to join the inputs' sections of its name.
    Linker,
    /// Made by the linker as a whole section.
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Never part of the output: a later copy of a group, or a section that only tells the linker something.
    Discarded,
    Unused,
    Live,
}

/// A local symbol of one object, or a global name with the definition that won.
pub struct Target<'a> {
    pub name: &'a [u8],
    pub definition: Definition<'a>,
    /// The symbol that defines it, or else the first that names it.
    pub origin: Option<(ObjectId, SymbolId)>,
    pub kind: SymbolType,
    pub binding: SymbolBind,
    pub visibility: SymbolVisibility,
    pub size: u64,
    pub usage: Usage,
    /// It is defined here, and the loader may bind others' references to it.
    pub is_exported: bool,
    /// Its entry in the PLT, as a piece and an offset.
    pub plt: Option<(PieceId, u64)>,
    /// That entry is the function's address as far as the whole process can tell.
    pub plt_is_address: bool,
    /// The executable's copy of an imported variable.
    pub copy: Option<PieceId>,
    /// Its index in `.dynsym`, or zero.
    pub dynamic_index: u32,
}

pub enum Definition<'a> {
    Undefined,
    Piece { piece: PieceId, offset: u64 },
    Absolute(u64),
    Marker(Marker<'a>),
    Import(Box<Import<'a>>),
}

#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub library: usize,
    pub export: Export<'a>,
}

/// The strongest reference from a live piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Unused,
    Weak,
    Strong,
}

/// Who knows a target's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// It is the same wherever the image is loaded. A missing weak symbol is the constant zero.
    Constant,
    /// It is at a known distance from the rest of the image.
    InImage,
    /// Only the loader knows, because it is imported or may be interposed.
    Dynamic,
}

impl<'a> Link<'a> {
    pub fn new(objects: &'a [Object<'a>], libraries: &'a [SharedLibrary<'a>], options: &'a Options) -> Self {
        let input = |object| Input { object, pieces: IndexVec::new(), targets: IndexVec::new() };
        Self {
            options,
            inputs: objects.iter().map(input).collect(),
            libraries,
            needed: vec![false; libraries.len()],
            pieces: IndexVec::with_capacity(objects.iter().map(|object| object.sections.len()).sum()),
            targets: IndexVec::with_capacity(objects.iter().map(|object| object.symbols.len()).sum()),
            globals: FxHashMap::default(),
            companions: FxHashMap::default(),
            enumerable: FxHashMap::default(),
            entry: None,
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.options.output, Output::SharedLibrary { .. })
    }

    /// Whether the dynamic loader loads the output. Known once liveness has run.
    pub fn is_dynamic(&self) -> bool {
        self.is_shared() || self.needed.contains(&true)
    }

    /// Whether the output may be loaded at any address. Known once liveness has run.
    pub fn is_movable(&self) -> bool {
        match self.options.output {
            Output::Executable => self.is_dynamic(),
            Output::FixedAddressExecutable => false,
            Output::PositionIndependentExecutable | Output::SharedLibrary { .. } => true,
        }
    }

    pub fn has_dynamic_section(&self) -> bool {
        self.is_dynamic() || self.is_movable()
    }

    pub fn needed_libraries(&self) -> impl Iterator<Item = (usize, &'a SharedLibrary<'a>)> {
        self.libraries.iter().enumerate().filter(|&(index, _)| self.needed[index])
    }

    pub fn global(&self, name: &[u8]) -> Option<&Target<'a>> {
        self.globals.get(name).map(|&id| &self.targets[id])
    }

    pub fn symbol(&self, (object, symbol): (ObjectId, SymbolId)) -> &'a Symbol<'a> {
        &self.inputs[object].object.symbols[symbol]
    }

    pub fn live_pieces(&self) -> impl Iterator<Item = (PieceId, &Piece<'a>)> {
        self.pieces.entries().filter(|(_, piece)| piece.state == State::Live)
    }

    pub fn address_of(&self, target: &Target) -> Address {
        let may_be_interposed = self.is_shared() && target.is_global() && target.visibility == elf::STV_DEFAULT;
        match target.definition {
            Definition::Import(_) => Address::Dynamic,
            Definition::Undefined | Definition::Piece { .. } if may_be_interposed => Address::Dynamic,
            Definition::Piece { piece, .. } if !self.pieces[piece].is_loaded() => Address::Constant,
            Definition::Piece { .. } | Definition::Marker(_) => Address::InImage,
            Definition::Undefined | Definition::Absolute(_) => Address::Constant,
        }
    }

    pub fn is_thread_local(&self, target: &Target) -> bool {
        match &target.definition {
            Definition::Piece { piece, .. } => self.pieces[*piece].flags.contains(elf::SHF_TLS),
            Definition::Marker(marker) => *marker == Marker::ThreadBlock,
            _ => target.kind == elf::STT_TLS,
        }
    }

    /// Whether it is defined in a piece that is not part of the output.
    pub fn is_dropped(&self, target: &Target) -> bool {
        matches!(target.definition, Definition::Piece { piece, .. } if self.pieces[piece].state != State::Live)
    }
}

impl<'a> Piece<'a> {
    /// Zeros that join the section `name`.
    pub fn zeros(name: &'a [u8], kind: SectionType, flags: SectionFlags, align: u64, size: u64) -> Self {
        Self {
            source: Source::Linker,
            state: State::Live,
            output_name: name,
            kind,
            flags: flags | elf::SHF_ALLOC,
            align,
            size,
            data: Cow::Borrowed(&[]),
            relocations: &[],
            start: 0,
            is_relro: false,
            info: 0,
        }
    }

    /// A read-only section of its own, to be filled in after layout.
    pub fn table(name: &'a [u8], kind: SectionType, align: u64, size: u64) -> Self {
        Self { source: Source::Table, ..Self::zeros(name, kind, SectionFlags::default(), align, size) }
    }

    /// A read-only section of its own, whose contents do not depend on the layout.
    pub fn filled_table(name: &'a [u8], kind: SectionType, align: u64, data: Vec<u8>) -> Self {
        Self { size: data.len() as u64, data: Cow::Owned(data), ..Self::table(name, kind, align, 0) }
    }

    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }
}

impl<'a> Target<'a> {
    /// A global with the default visibility.
    pub fn new(name: &'a [u8], kind: SymbolType, size: u64, definition: Definition<'a>) -> Self {
        Self {
            name,
            definition,
            origin: None,
            kind,
            binding: elf::STB_GLOBAL,
            visibility: elf::STV_DEFAULT,
            size,
            usage: Usage::Unused,
            is_exported: false,
            plt: None,
            plt_is_address: false,
            copy: None,
            dynamic_index: 0,
        }
    }

    /// Whether other modules can see it.
    pub fn is_global(&self) -> bool {
        self.binding != elf::STB_LOCAL && matches!(self.visibility, elf::STV_DEFAULT | elf::STV_PROTECTED)
    }

    pub fn import(&self) -> Option<&Import<'a>> {
        match &self.definition {
            Definition::Import(import) => Some(import),
            _ => None,
        }
    }
}
