//! Gives each output section and each piece its address. A loaded byte's address is `base` plus its offset in the file.

use std::ops::Range;

use bstr::ByteSlice;
use object::elf;
use object::write::elf::ProgramHeader;
use rustc_hash::FxHashMap;

use super::inputs::PerPiece;
use super::made::{Made, Role};
use super::output_sections::{self, Member, OutputSection, Region, Source};
use super::program::Program;
use super::segments::{PAGE, program_headers};
use super::tables::Tables;
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::elf::ENCODER;

const FIXED_BASE: u64 = 0x40_0000;
const MAX_FILE_SIZE: u64 = 1 << 31;
const MAX_MEMORY_SIZE: u64 = 1 << 46;

pub struct Layout<'a> {
    pub base: u64,
    /// In the order of the section headers, after the null one.
    pub sections: Vec<OutputSection<'a>>,
    /// A table that the linker made wins over an input's section of the same name.
    by_name: FxHashMap<&'a [u8], usize>,
    pub made: Vec<Made<'a>>,
    pub places: PerPiece<Place>,
    made_places: FxHashMap<Role, Place>,
    pub segments: Vec<ProgramHeader>,
    /// The pages of code, as offsets in the file.
    pub code_pages: Range<u64>,
    pub thread_block: Range<u64>,
    /// The thread pointer, were the thread-local block at its address in the image.
    pub thread_pointer: u64,
    /// Where the sections end in the file.
    pub end: u64,
}

/// An address, and the index of its section's header. That is zero for a piece that the output does not have.
#[derive(Clone, Copy, Default)]
pub struct Place(u64);

impl Place {
    const ADDRESS_BITS: u32 = 48;

    fn new(header: usize, address: u64) -> Self {
        Self((header as u64) << Self::ADDRESS_BITS | address)
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }

    #[inline]
    pub fn header(self) -> u32 {
        (self.0 >> Self::ADDRESS_BITS) as u32
    }
}

impl<'a> Layout<'a> {
    pub fn assign(program: Program<'a>, made: Vec<Made<'a>>, tables: &Tables) -> Result<Self> {
        let mut sections = output_sections::group(program, &made, tables)?;
        // The thread-local block keeps its members aligned only if it starts as aligned as the strictest.
        let mut thread_locals = sections.iter_mut().filter(|section| section.region.is_thread_local());
        if let Some(first) = thread_locals.next() {
            first.align = thread_locals.map(|section| section.align).fold(first.align, u64::max);
        }
        let mut by_name = FxHashMap::default();
        for (index, section) in sections.iter().enumerate() {
            if section.is_table || !by_name.contains_key(section.name) {
                by_name.insert(section.name, index);
            }
        }
        let base = sections.iter().map(|section| section.align).fold(FIXED_BASE, u64::max);
        let places = program.graph.inputs.each(|_, it| IndexVec::filled(Place::default(), it.object.sections.len()));
        let mut layout = Self {
            base: if program.live.is_movable { 0 } else { base },
            sections,
            by_name,
            made,
            places: PerPiece(places),
            made_places: FxHashMap::default(),
            segments: Vec::new(),
            code_pages: 0..0,
            thread_block: 0..0,
            thread_pointer: 0,
            end: 0,
        };
        let headers_size =
            program_headers(program, &layout.sections, 0, 0).len() as u64 * ENCODER.program_header_size();
        layout.place(program, ENCODER.file_header_size() + headers_size)?;
        layout.segments = program_headers(program, &layout.sections, layout.base, headers_size);
        if let Some(block) = layout.segments.iter().find(|segment| segment.p_type == elf::PT_TLS) {
            layout.thread_block = block.p_vaddr..block.p_vaddr + block.p_memsz;
            layout.thread_pointer = block.p_vaddr + block.p_memsz.next_multiple_of(block.p_align);
        }
        Ok(layout)
    }

    fn place(&mut self, program: Program, headers_end: u64) -> Result<()> {
        self.end = headers_end;
        let mut next_address = self.base + headers_end;
        let mut segment = Region::Tables;
        for (index, section) in self.sections.iter_mut().enumerate() {
            if segment != section.region.segment() {
                segment = section.region.segment();
                next_address = next_address.next_multiple_of(PAGE);
            }
            if section.region == Region::Unloaded {
                section.offset = self.end.next_multiple_of(section.align.min(PAGE));
            } else {
                section.address = next_address.next_multiple_of(section.align);
                section.offset = section.address - self.base;
            }
            let limit = if section.kind == elf::SHT_NOBITS { MAX_MEMORY_SIZE } else { MAX_FILE_SIZE };
            for member in &mut section.members {
                member.offset = (section.size + member.shape.align() - 1) & !(member.shape.align() - 1);
                let place = Place::new(index + 1, section.address + member.offset);
                match member.source {
                    Source::Input(piece) => self.places[piece] = place,
                    Source::Made(made) => _ = self.made_places.insert(self.made[made as usize].role, place),
                }
                section.size = member.offset.saturating_add(member.shape.size);
                if section.offset.saturating_add(section.size) > limit {
                    return Err(too_large(program, section.name, member, limit));
                }
            }
            // Thread-local zeros exist only in each thread's block.
            next_address = if section.region == Region::ThreadZeros { section.address } else { section.end() };
            if section.kind != elf::SHT_NOBITS {
                self.end = section.offset + section.size;
            }
            if section.region == Region::Code {
                let start =
                    if self.code_pages.is_empty() { section.offset / PAGE * PAGE } else { self.code_pages.start };
                self.end = self.end.next_multiple_of(PAGE);
                self.code_pages = start..self.end;
            } else if segment == Region::ThreadData && section.kind != elf::SHT_NOBITS {
                self.end = self.end.next_multiple_of(PAGE);
            }
        }
        Ok(())
    }

    pub fn place_of(&self, role: Role) -> Place {
        self.made_places.get(&role).copied().unwrap_or_default()
    }

    /// The section of this name, and the index of its header.
    pub fn section(&self, name: &[u8]) -> Option<(u32, &OutputSection<'a>)> {
        self.by_name.get(name).map(|&index| (index as u32 + 1, &self.sections[index]))
    }
}

fn too_large(program: Program, section: &[u8], member: &Member, limit: u64) -> Diagnostic {
    let name = member.input().map_or(section, |piece| &program.graph.inputs.section(piece).name).as_bstr();
    let error =
        Diagnostic::new(ErrorKind::Limit, format!("the section `{name}` takes the output past {} GiB", limit >> 30));
    member
        .input()
        .into_iter()
        .fold(error, |error, piece| error.note(format!("it is in {}", program.graph.inputs.file_name(piece.object))))
}
