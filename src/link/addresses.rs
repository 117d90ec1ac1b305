//! The value of each symbol and of each entry of a table, once everything has its place.

use object::elf;

use super::layout::{Layout, Place};
use super::liveness::Usage;
use super::made::{GOT, Role};
use super::markers::Marker;
use super::merge::Merged;
use super::output_sections::{OutputSection, Region};
use super::program::Program;
use super::reference::Value;
use super::sections::Treatment;
use super::tables::Tables;
use super::targets::{Definition, Target, TargetId};
use crate::elf::{SymbolEntry, SymbolSection};
use crate::obj::{Strength, Symbol};
use crate::symbols::{Import, Scope};

pub struct Addresses<'a> {
    pub program: Program<'a>,
    pub layout: &'a Layout<'a>,
    pub merged: &'a Merged<'a>,
    pub tables: &'a Tables<'a>,
    pools: Vec<Place>,
    pub got: u64,
    plt: Place,
}

impl<'a> Addresses<'a> {
    pub fn new(program: Program<'a>, layout: &'a Layout<'a>, merged: &'a Merged<'a>, tables: &'a Tables<'a>) -> Self {
        let pools = (0..merged.pool_count()).map(|pool| layout.place_of(Role::Pool(pool))).collect();
        let got = layout.section(GOT).map_or(layout.base, |(_, section)| section.address);
        Self { program, layout, merged, tables, pools, got, plt: layout.place_of(Role::Plt) }
    }

    /// `value + addend`. `None` if it is an entry that the GOT or the PLT does not have.
    #[inline(always)]
    pub fn evaluate(&self, value: Value, id: TargetId, target: &Target, addend: i64) -> Option<u64> {
        let base = match value {
            // A tool that reads the file sees where a relative relocation will point.
            Value::Address | Value::ImportedAddress | Value::AtLoad(elf::R_X86_64_RELATIVE) => {
                return Some(self.address_plus(id, target, addend));
            }
            Value::AtLoad(_) => 0,
            Value::Callee => self.plt_entry(self.tables.plt.get_index_of(&id)?),
            Value::Slot(slot) => self.got + self.tables.slot(slot, id)?,
            Value::Got => self.got,
            Value::Size => self.program.graph.size_of(id),
            Value::ThreadOffset if target.definition == Definition::Undefined => 0,
            Value::ThreadOffset => self.definition(target).1.wrapping_sub(self.layout.thread_pointer),
            Value::BlockOffset => self.block_offset(target),
        };
        Some(base.wrapping_add_signed(addend))
    }

    pub fn plt_entry(&self, index: usize) -> u64 {
        self.plt.address() + self.tables.plt_offset(index)
    }

    /// The PLT entry that is a function's address, if one is.
    fn canonical_entry(&self, id: TargetId) -> Option<u64> {
        self.tables.plt.get_full(&id).filter(|entry| *entry.2).map(|entry| self.plt_entry(entry.0))
    }

    /// The address that the program knows the target by.
    pub fn address(&self, id: TargetId) -> u64 {
        self.address_plus(id, &self.program.target(id), 0)
    }

    #[inline(always)]
    pub fn address_plus(&self, id: TargetId, target: &Target, addend: i64) -> u64 {
        let address = match target.definition {
            // Beside a section's own symbol, the addend says which string is meant.
            Definition::Piece { piece, offset }
                if target.treatment == Treatment::Merged && target.kind == elf::STT_SECTION =>
            {
                let (pool, offset) = self.merged.locate(piece, offset.wrapping_add_signed(addend));
                return self.pools[pool].address().wrapping_add(offset);
            }
            Definition::Piece { piece, offset }
                if target.treatment != Treatment::Merged && target.kind != elf::STT_GNU_IFUNC =>
            {
                self.layout.places[piece].address().wrapping_add(offset)
            }
            Definition::Piece { .. } if target.treatment == Treatment::Merged => self.definition(target).1,
            _ => self.canonical_entry(id).unwrap_or_else(|| self.definition(target).1),
        };
        address.wrapping_add_signed(addend)
    }

    pub fn block_offset(&self, target: &Target) -> u64 {
        match self.definition(target) {
            (SymbolSection::Undefined, _) => 0,
            (_, address) => address.wrapping_sub(self.layout.thread_block.start),
        }
    }

    /// Where in this image the target is defined. It must not have been dropped.
    pub fn definition(&self, target: &Target) -> (SymbolSection, u64) {
        let targets = self.program.graph.targets;
        let (place, offset) = match target.definition {
            Definition::Piece { piece, offset } if target.treatment == Treatment::Merged => {
                let (pool, offset) = self.merged.locate(piece, offset);
                (self.pools[pool], offset)
            }
            Definition::Piece { piece, offset } => (self.layout.places[piece], offset),
            Definition::Common { name, offset } => (self.layout.place_of(Role::Common(name)), offset),
            Definition::Absolute(value) => return (SymbolSection::Absolute, value),
            Definition::Marker { offset, .. } => {
                let (header, address) =
                    targets.marker(target).and_then(|it| self.marker(it)).unwrap_or((1, self.layout.base));
                return (SymbolSection::Index(header), address.wrapping_add(offset));
            }
            Definition::Undefined | Definition::Import(_) => {
                match targets.import(target).and_then(|it| self.tables.copy_of(it)) {
                    Some(copy) => (self.layout.place_of(copy), 0),
                    None => return (SymbolSection::Undefined, 0),
                }
            }
        };
        (SymbolSection::Index(place.header()), place.address().wrapping_add(offset))
    }

    /// The index of a section's header, and an address. `None` stands for the start of the image.
    fn marker(&self, marker: Marker) -> Option<(u32, u64)> {
        let layout = self.layout;
        let sections = || layout.sections.iter().enumerate().map(|(index, section)| (index as u32 + 1, section));
        let end_of = |last: Region| {
            let is_before = |(_, it): &(_, &OutputSection)| it.region <= last && it.region != Region::ThreadZeros;
            sections().rfind(is_before).map(|(header, section)| (header, section.end()))
        };
        let relro = || layout.segments.iter().find(|segment| segment.p_type == elf::PT_GNU_RELRO);
        match marker {
            Marker::Header => None,
            Marker::CodeEnd => end_of(Region::Code),
            Marker::RelroStart => Some((1, relro()?.p_vaddr)),
            Marker::RelroEnd => Some((1, relro()?.p_vaddr + relro()?.p_memsz)),
            Marker::DataStart => {
                let first = sections().find(|(_, it)| it.region.segment() == Region::Data);
                first.map(|(header, section)| (header, section.address)).or_else(|| end_of(Region::Data))
            }
            Marker::DataEnd => {
                [end_of(Region::Data), self.marker(Marker::DataStart)].into_iter().flatten().max_by_key(|it| it.1)
            }
            Marker::End => end_of(Region::Zeros),
            Marker::ThreadBlock => sections().find(|(_, it)| it.flags.contains(elf::SHF_TLS)).map(|(header, _)| {
                // An executable's code has been rewritten to count from the thread pointer.
                (header, if self.program.is_shared() { layout.thread_block.start } else { layout.thread_pointer })
            }),
            Marker::Start(name) => layout.section(name).map(|(header, section)| (header, section.address)),
            Marker::Stop(name) => layout.section(name).map(|(header, section)| (header, section.end())),
        }
    }

    /// The entry of a symbol table. `symbol` is the definition, if the caller has it at hand.
    pub fn symbol(&self, id: TargetId, symbol: Option<&Symbol>) -> SymbolEntry {
        let (graph, target) = (self.program.graph, self.program.target(id));
        let (section, address) = self.definition(&target);
        let size = if section == SymbolSection::Undefined {
            0
        } else {
            symbol.map_or_else(|| graph.size_of(id), |it| it.size)
        };
        let value = if target.kind == elf::STT_TLS { self.block_offset(&target) } else { address };
        let entry = SymbolEntry {
            kind: target.kind,
            binding: elf::STB_LOCAL,
            visibility: elf::STV_DEFAULT,
            section,
            value,
            size,
        };
        let TargetId::Global(name) = id else { return entry };
        let own = || symbol.or_else(|| Some(graph.inputs.symbol(graph.origin(id)?))).map(|symbol| symbol.binding);
        let binding = match target.definition {
            _ if target.scope == Scope::Local => elf::STB_LOCAL,
            Definition::Undefined | Definition::Import(_) if self.program.live.usage(name) == Usage::Weak => {
                elf::STB_WEAK
            }
            // The compiler was told that a weak definition prevails, and wrote a global one.
            _ if graph.inputs.symbols.strength(name) == Strength::Weak => {
                own().filter(|&it| it != elf::STB_GLOBAL).unwrap_or(elf::STB_WEAK)
            }
            _ => elf::STB_GLOBAL,
        };
        SymbolEntry { binding, visibility: graph.inputs.symbols.visibility(name), ..entry }
    }

    pub fn dynamic_symbol(&self, id: TargetId) -> SymbolEntry {
        let symbol = self.symbol(id, None);
        let Some(value) = self.canonical_entry(id) else { return symbol };
        // The loader takes the value of an undefined function as its address, for all but calls.
        let section = if symbol.section == SymbolSection::Undefined {
            symbol.section
        } else {
            SymbolSection::Index(self.plt.header())
        };
        SymbolEntry { kind: elf::STT_FUNC, section, value, size: 0, ..symbol }
    }

    /// Another name of a copied variable.
    pub fn alias(&self, Import { library, export }: Import) -> SymbolEntry {
        let place = self.layout.place_of(Role::Copy(library, export.address));
        let (section, value) = (SymbolSection::Index(place.header()), place.address());
        SymbolEntry {
            kind: export.kind,
            binding: elf::STB_GLOBAL,
            visibility: elf::STV_DEFAULT,
            section,
            value,
            size: export.size,
        }
    }
}
