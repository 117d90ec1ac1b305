//! Collects what gimli writes, and turns it into a section of an object.

use gimli::LittleEndian;
use gimli::write::{EndianVec, RelocateWriter, Relocation, RelocationTarget};
use object::elf;

use crate::obj::{self, Section, SymbolId};

#[derive(Clone)]
pub struct SectionWriter {
    bytes: EndianVec<LittleEndian>,
    relocations: Vec<Relocation>,
}

impl SectionWriter {
    pub fn new() -> Self {
        Self { bytes: EndianVec::new(LittleEndian), relocations: Vec::new() }
    }

    pub fn take(&mut self) -> (Vec<u8>, Vec<Relocation>) {
        (self.bytes.take(), std::mem::take(&mut self.relocations))
    }

    /// Moves the bytes and relocations into `section`. `start_of` gives the symbol of another table's section.
    pub fn fill(&mut self, section: &mut Section<'_>, start_of: impl Fn(gimli::SectionId) -> SymbolId) {
        let convert = |relocation: &Relocation| obj::Relocation {
            offset: relocation.offset as u64,
            kind: if relocation.size == 4 { elf::R_X86_64_32 } else { elf::R_X86_64_64 },
            symbol: match relocation.target {
                RelocationTarget::Symbol(index) => SymbolId::new(index),
                RelocationTarget::Section(table) => start_of(table),
            },
            addend: relocation.addend,
        };
        self.relocations.sort_by_key(|relocation| relocation.offset);
        section.relocations = self.relocations.iter().map(convert).collect();
        section.data = self.bytes.take().into();
        section.size = section.data.len() as u64;
    }
}

impl RelocateWriter for SectionWriter {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}
