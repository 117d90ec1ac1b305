//! Writes an [`Object`] as a relocatable file.
//!
//! The sections come in this order: the groups, which ELF wants before their members; the object's own; their
//! relocations; the symbol table.

use object::elf::{self, SectionFlags};
use object::write::elf::{Rel, SectionHeader};

use super::{ENCODER, FileWriter, SymbolEntry, SymbolSection, SymbolTable};
use crate::base::IndexVec;
use crate::obj::{Object, Section, SectionId, SymbolId, SymbolPlace};

/// Without this section, other linkers make the stack executable.
const STACK_NOTE: &[u8] = b".note.GNU-stack";

pub fn write_object(object: &Object) -> Vec<u8> {
    let indices = Indices::new(object);
    let (symbols, symbol_indices) = symbol_table(object, &indices);
    let mut file = FileWriter::after(ENCODER.file_header_size(), false);

    let mut group_flags = IndexVec::filled(SectionFlags::default(), object.sections.len());
    for group in &object.groups {
        let mut words = vec![elf::GRP_COMDAT.0];
        for &member in &group.sections {
            group_flags[member] = elf::SHF_GROUP;
            words.push(indices.section(member));
            words.extend(indices.relocations[member]);
        }
        let (sh_link, sh_info) = (indices.symbol_table, symbol_indices[group.signature]);
        let contents: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        file.append(b".group", SectionHeader { sh_link, sh_info, ..ENCODER.comdat_section_header() }, &contents);
    }
    for (id, section) in object.sections.entries() {
        let header = SectionHeader {
            sh_type: section.kind,
            sh_flags: section.flags.without(elf::SHF_GROUP) | group_flags[id],
            sh_size: section.size,
            sh_addralign: section.align,
            sh_entsize: section.entry_size,
            sh_link: section.link.map_or(0, |link| indices.section(link)),
            ..SectionHeader::default()
        };
        file.append(&section.name, header, &section.data);
    }
    for (id, section) in object.sections.entries().filter(|&(id, _)| indices.relocations[id].is_some()) {
        let header = SectionHeader {
            sh_flags: elf::SHF_INFO_LINK | group_flags[id],
            sh_link: indices.symbol_table,
            sh_info: indices.section(id),
            ..ENCODER.relocation_section_header(true)
        };
        file.append(&[b".rela", &*section.name].concat(), header, &relocation_table(section, &symbol_indices));
    }
    file.append_symbols(symbols);
    if !object.sections.iter().any(|section| *section.name == *STACK_NOTE) {
        let header = SectionHeader { sh_type: elf::SHT_PROGBITS, sh_addralign: 1, ..SectionHeader::default() };
        file.append(STACK_NOTE, header, &[]);
    }
    let (header, rest) = file.finish(elf::ET_REL, 0, &[]);
    [header, rest].concat()
}

/// Where sections will be in the file's table.
struct Indices {
    first_section: u32,
    relocations: IndexVec<SectionId, Option<u32>>,
    symbol_table: u32,
}

impl Indices {
    fn new(object: &Object) -> Self {
        let first_section = 1 + object.groups.len() as u32;
        let mut free = first_section + object.sections.len() as u32..;
        let table_for = |section: &Section| if section.relocations.is_empty() { None } else { free.next() };
        let relocations = object.sections.iter().map(table_for).collect();
        Self { first_section, relocations, symbol_table: free.start }
    }

    fn section(&self, id: SectionId) -> u32 {
        self.first_section + id.index() as u32
    }
}

fn symbol_table(object: &Object, indices: &Indices) -> (SymbolTable, IndexVec<SymbolId, u32>) {
    let mut table = SymbolTable::default();
    let mut symbol_indices = IndexVec::filled(0, object.symbols.len());
    let mut order: Vec<_> = object.symbols.entries().collect();
    order.sort_by_key(|(_, symbol)| (symbol.binding != elf::STB_LOCAL, symbol.kind != elf::STT_FILE));
    for (id, symbol) in order {
        let (section, value) = match symbol.place {
            SymbolPlace::Undefined => (SymbolSection::Undefined, 0),
            SymbolPlace::Section { section, offset } => (SymbolSection::Index(indices.section(section)), offset),
            SymbolPlace::Absolute(value) => (SymbolSection::Absolute, value),
            SymbolPlace::Common { align } => (SymbolSection::Common, align),
        };
        let (kind, binding, visibility, size) = (symbol.kind, symbol.binding, symbol.visibility, symbol.size);
        symbol_indices[id] = table.add(&symbol.name, SymbolEntry { kind, binding, visibility, section, value, size });
    }
    (table, symbol_indices)
}

fn relocation_table(section: &Section, symbol_indices: &IndexVec<SymbolId, u32>) -> Vec<u8> {
    let mut table = Vec::with_capacity(section.relocations.len() * ENCODER.rel_size(true) as usize);
    for relocation in section.relocations.iter() {
        let entry = Rel {
            r_offset: relocation.offset,
            r_sym: symbol_indices[relocation.symbol],
            r_type: relocation.kind,
            r_addend: relocation.addend,
        };
        ENCODER.relocation(&mut table, true, &entry);
    }
    table
}
