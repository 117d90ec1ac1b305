//! Groups the live pieces into output sections and those into segments, and gives each its address.
//!
//! The segments are read-only data, code, RELRO and writable data. Each starts a page, in memory and in the file, so
//! no page of code holds anything else and RELRO covers whole pages. A loaded byte's address is `base` plus its offset
//! in the file.

use std::ops::Range;

use bstr::ByteSlice;
use object::elf::{self, ProgramFlags, ProgramType, SectionFlags, SectionType};
use object::write::elf::ProgramHeader;
use rustc_hash::FxHashMap;

use super::model::{Link, Piece, PieceId, Source};
use super::{dynamic, errors, self_relocation, unwind};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::elf::ENCODER;

const PAGE: u64 = 4096;
const FIXED_BASE: u64 = 0x40_0000;
const MAX_FILE_SIZE: u64 = 1 << 31;
const MAX_MEMORY_SIZE: u64 = 1 << 46;
/// Dynamic symbols cannot name a section with a reserved index, and the symbol tables come after these.
const MAX_SECTIONS: usize = elf::SHN_LORESERVE as usize - 1;
/// What musl gives each thread, in place of its 128 KiB. glibc and the kernel do not read it.
const THREAD_STACK_SIZE: u64 = 8 << 20;
/// Zeros of this size go last, so that they do not push small variables beyond a 32-bit displacement.
const HUGE: u64 = 1 << 26;

pub struct Layout<'a> {
    pub base: u64,
    /// In the order of the section headers, after the null one.
    pub sections: Vec<OutputSection<'a>>,
    /// A table that the linker made wins over an input's section of the same name.
    by_name: FxHashMap<&'a [u8], usize>,
    /// Each live piece's section and address.
    places: IndexVec<PieceId, (usize, u64)>,
    pub segments: Vec<ProgramHeader>,
    /// The pages of code.
    pub code_pages: Range<u64>,
    pub thread_block: Range<u64>,
    /// The thread pointer, were the thread-local block at its address in the image.
    pub thread_pointer: u64,
    pub file_size: u64,
}

pub struct OutputSection<'a> {
    pub name: &'a [u8],
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    pub region: Region,
    /// Zero if it is not loaded.
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub pieces: Vec<PieceId>,
}

/// The kinds of section, in the order that they are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    Tables,
    Notes,
    ReadOnly,
    Code,
    ThreadData,
    ThreadZeros,
    Relro,
    Data,
    Zeros,
    Unloaded,
}

impl Region {
    /// The first region of the segment that holds this one.
    fn segment(self) -> Region {
        match self {
            Region::Tables | Region::Notes | Region::ReadOnly => Region::Tables,
            Region::ThreadData | Region::ThreadZeros | Region::Relro => Region::ThreadData,
            Region::Data | Region::Zeros => Region::Data,
            Region::Code | Region::Unloaded => self,
        }
    }

    fn is_thread_local(self) -> bool {
        matches!(self, Region::ThreadData | Region::ThreadZeros)
    }
}

impl<'a> OutputSection<'a> {
    fn new(link: &Link<'a>, mut pieces: Vec<PieceId>) -> Result<Self> {
        let members = || pieces.iter().map(|&id| &link.pieces[id]);
        let first = &link.pieces[pieces[0]];
        let name = first.output_name;
        let kept_flags = elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS;
        let mut flags = members().fold(SectionFlags::default(), |flags, piece| flags | piece.flags) & kept_flags;
        let mut kind = if members().all(|piece| piece.kind == first.kind) { first.kind } else { elf::SHT_PROGBITS };
        let is_written = members().any(|piece| piece.flags.contains(elf::SHF_WRITE) && !piece.is_relro);
        let is_relro = members().any(|piece| piece.is_relro);
        let region = match kind {
            _ if !flags.contains(elf::SHF_ALLOC) => Region::Unloaded,
            _ if flags.contains(elf::SHF_EXECINSTR) => Region::Code,
            elf::SHT_NOBITS if flags.contains(elf::SHF_TLS) => Region::ThreadZeros,
            _ if flags.contains(elf::SHF_TLS) => Region::ThreadData,
            elf::SHT_NOBITS if is_written => Region::Zeros,
            _ if is_written => Region::Data,
            _ if is_relro => Region::Relro,
            elf::SHT_NOTE => Region::Notes,
            _ if first.source == Source::Table => Region::Tables,
            _ => Region::ReadOnly,
        };
        let is_mixed = |flag| members().any(|piece| piece.flags.contains(flag) != flags.contains(flag));
        if region == Region::Code && flags.intersects(elf::SHF_WRITE | elf::SHF_TLS)
            || is_mixed(elf::SHF_TLS)
            || is_mixed(elf::SHF_ALLOC)
        {
            return Err(conflict(link, &pieces));
        }
        if kind == elf::SHT_NOBITS && !matches!(region, Region::Zeros | Region::ThreadZeros) {
            kind = elf::SHT_PROGBITS;
        }
        if region.segment() == Region::ThreadData {
            flags |= elf::SHF_WRITE;
        }
        let align = members().map(|piece| piece.align).fold(1, u64::max);
        match kind {
            elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => pieces.sort_by_key(|&id| priority(link, id)),
            elf::SHT_NOBITS => pieces.sort_by_key(|&id| link.pieces[id].size >= HUGE),
            _ => {}
        }
        Ok(Self { name, kind, flags, align, region, address: 0, offset: 0, size: 0, pieces })
    }

    pub fn end(&self) -> u64 {
        self.address + self.size
    }
}

/// `.init_array.101` comes before `.init_array.200`, and both before a plain `.init_array`.
fn priority(link: &Link, piece: PieceId) -> u32 {
    let suffix = errors::section_name(link, piece).rsplit_str(".").next();
    suffix.and_then(|suffix| suffix.to_str().ok()?.parse().ok()).unwrap_or(u32::MAX)
}

fn conflict(link: &Link, pieces: &[PieceId]) -> Diagnostic {
    let name = link.pieces[pieces[0]].output_name.as_bstr();
    let message = format!("the parts of the section `{name}` cannot share one kind of memory");
    let mut pieces: Vec<&Piece> = pieces.iter().map(|&id| &link.pieces[id]).collect();
    pieces.sort_by_key(|piece| piece.flags);
    pieces.dedup_by_key(|piece| piece.flags);
    let mut error = Diagnostic::new(ErrorKind::Link, message).help("keep code and data in sections of different names");
    for piece in pieces {
        if let Source::Input(object, _) = piece.source {
            let kind = if piece.is_code() { "code" } else { "data" };
            error = error.note(format!(
                "it holds {kind} with the flags {:#x} in {}",
                piece.flags, link.inputs[object].object.name
            ));
        }
    }
    error
}

fn group<'a>(link: &Link<'a>) -> Result<Vec<OutputSection<'a>>> {
    let mut groups: Vec<Vec<PieceId>> = Vec::new();
    let mut indices = FxHashMap::default();
    for (id, piece) in link.live_pieces() {
        let index = *indices.entry((piece.output_name, piece.source == Source::Table)).or_insert(groups.len());
        groups.resize_with(groups.len().max(index + 1), Vec::new);
        groups[index].push(id);
    }
    if groups.len() > MAX_SECTIONS {
        return Err(Diagnostic::new(ErrorKind::Limit, format!("the output has more than {MAX_SECTIONS} sections")));
    }
    let mut sections = groups.into_iter().map(|pieces| OutputSection::new(link, pieces)).collect::<Result<Vec<_>>>()?;
    sections.sort_by_key(|section| (section.region, section.name != dynamic::INTERPRETER, section.name == b".lbss"));
    Ok(sections)
}

impl<'a> Layout<'a> {
    pub fn assign(link: &Link<'a>) -> Result<Self> {
        let mut sections = group(link)?;
        // The thread-local block keeps its members aligned only if it starts as aligned as the strictest.
        let mut thread_locals = sections.iter_mut().filter(|section| section.region.is_thread_local());
        if let Some(first) = thread_locals.next() {
            first.align = thread_locals.map(|section| section.align).fold(first.align, u64::max);
        }
        let mut by_name = FxHashMap::default();
        for (index, section) in sections.iter().enumerate() {
            if link.pieces[section.pieces[0]].source == Source::Table || !by_name.contains_key(section.name) {
                by_name.insert(section.name, index);
            }
        }
        let base = sections.iter().map(|section| section.align).fold(FIXED_BASE, u64::max);
        let mut layout = Self {
            base: if link.is_movable() { 0 } else { base },
            sections,
            by_name,
            places: IndexVec::filled((0, 0), link.pieces.len()),
            segments: Vec::new(),
            code_pages: 0..0,
            thread_block: 0..0,
            thread_pointer: 0,
            file_size: 0,
        };
        // How many program headers there are does not depend on any address.
        let headers_size = layout.program_headers(link, 0).len() as u64 * ENCODER.program_header_size();
        layout.place(link, ENCODER.file_header_size() + headers_size)?;
        layout.segments = layout.program_headers(link, headers_size);
        if let Some(block) = layout.segments.iter().find(|segment| segment.p_type == elf::PT_TLS) {
            layout.thread_block = block.p_vaddr..block.p_vaddr + block.p_memsz;
            layout.thread_pointer = block.p_vaddr + block.p_memsz.next_multiple_of(block.p_align);
        }
        Ok(layout)
    }

    fn place(&mut self, link: &Link, headers_end: u64) -> Result<()> {
        self.file_size = headers_end;
        let mut next_address = self.base + headers_end;
        let mut segment = Region::Tables;
        for (index, section) in self.sections.iter_mut().enumerate() {
            if segment != section.region.segment() {
                segment = section.region.segment();
                next_address = next_address.next_multiple_of(PAGE);
            }
            if section.region == Region::Unloaded {
                section.offset = self.file_size.next_multiple_of(section.align.min(PAGE));
            } else {
                section.address = next_address.next_multiple_of(section.align);
                section.offset = section.address - self.base;
            }
            for &id in &section.pieces {
                let start = section.size.next_multiple_of(link.pieces[id].align);
                self.places[id] = (index, section.address + start);
                section.size = start.saturating_add(link.pieces[id].size);
                let limit = if section.kind == elf::SHT_NOBITS { MAX_MEMORY_SIZE } else { MAX_FILE_SIZE };
                if section.offset.saturating_add(section.size) > limit {
                    return Err(too_large(link, id, limit));
                }
            }
            // Thread-local zeros exist only in each thread's block.
            next_address = if section.region == Region::ThreadZeros { section.address } else { section.end() };
            if section.kind != elf::SHT_NOBITS {
                self.file_size = section.offset + section.size;
            }
            if section.region == Region::Code {
                let start =
                    if self.code_pages.is_empty() { section.offset / PAGE * PAGE } else { self.code_pages.start };
                self.file_size = self.file_size.next_multiple_of(PAGE);
                self.code_pages = start..self.file_size;
            } else if segment == Region::ThreadData && section.kind != elf::SHT_NOBITS {
                self.file_size = self.file_size.next_multiple_of(PAGE);
            }
        }
        Ok(())
    }

    fn program_headers(&self, link: &Link, own_size: u64) -> Vec<ProgramHeader> {
        let header = |p_type, p_flags, p_offset, p_filesz, p_memsz, p_align| {
            let address = self.base + p_offset;
            ProgramHeader { p_type, p_flags, p_offset, p_vaddr: address, p_paddr: address, p_filesz, p_memsz, p_align }
        };
        let span = |kind: ProgramType, flags: ProgramFlags, sections: &[OutputSection]| {
            let start = sections[0].offset;
            let size = |section: &OutputSection| section.offset + section.size - start;
            let in_file = sections.iter().filter(|section| section.kind != elf::SHT_NOBITS).map(size).fold(0, u64::max);
            let in_memory = sections.iter().map(size).fold(0, u64::max);
            header(kind, flags, start, in_file, in_memory, sections.iter().map(|it| it.align).fold(1, u64::max))
        };
        let table = |name, kind, flags| {
            let section =
                self.section(name).filter(|section| link.pieces[section.pieces[0]].source == Source::Table)?;
            Some(span(kind, flags, std::slice::from_ref(section)))
        };
        let (read, write) = (elf::PF_R, elf::PF_R | elf::PF_W);

        let mut headers = vec![header(elf::PT_PHDR, read, ENCODER.file_header_size(), own_size, own_size, 8)];
        headers.extend(table(dynamic::INTERPRETER, elf::PT_INTERP, read));
        let read_only = self.sections.iter().take_while(|section| section.region <= Region::ReadOnly);
        let end = read_only.clone().map(|it| it.offset + it.size).fold(ENCODER.file_header_size() + own_size, u64::max);
        let align =
            self.sections.iter().filter(|it| it.region != Region::Unloaded).map(|it| it.align).fold(PAGE, u64::max);
        headers.push(header(elf::PT_LOAD, read, 0, end, end, align));

        let mut relro = None;
        for sections in self.sections[read_only.count()..].chunk_by(|a, b| a.region.segment() == b.region.segment()) {
            let load = |flags| ProgramHeader { p_align: PAGE, ..span(elf::PT_LOAD, flags, sections) };
            match sections[0].region.segment() {
                Region::Code => headers.push(load(read | elf::PF_X)),
                Region::Data => headers.push(load(write)),
                Region::ThreadData if sections.iter().any(|section| section.kind != elf::SHT_NOBITS) => {
                    // The loader protects only whole pages. With nothing to write there, they start out protected.
                    let unpadded = load(write);
                    let start = unpadded.p_offset / PAGE * PAGE;
                    let size = (unpadded.p_offset + unpadded.p_filesz).next_multiple_of(PAGE) - start;
                    let is_written = link.has_dynamic_section()
                        || self_relocation::has_own_start_up(link)
                        || self.sections.iter().any(|section| section.kind == elf::SHT_RELA);
                    headers.push(header(elf::PT_LOAD, if is_written { write } else { read }, start, size, size, PAGE));
                    relro = Some(header(elf::PT_GNU_RELRO, read, start, size, size, 1));
                }
                _ => {}
            }
        }
        headers.extend(table(dynamic::SECTION, elf::PT_DYNAMIC, write));
        for sections in self.sections.chunk_by(|a, b| a.region.is_thread_local() && b.region.is_thread_local()) {
            match sections[0].region {
                Region::Notes => headers.push(span(elf::PT_NOTE, read, sections)),
                Region::ThreadData | Region::ThreadZeros => headers.push(span(elf::PT_TLS, read, sections)),
                _ => {}
            }
        }
        headers.extend(table(unwind::INDEX, elf::PT_GNU_EH_FRAME, read));
        headers.push(ProgramHeader {
            p_vaddr: 0,
            p_paddr: 0,
            ..header(elf::PT_GNU_STACK, write, 0, 0, THREAD_STACK_SIZE, 16)
        });
        headers.extend(relro);
        headers
    }

    pub fn address(&self, piece: PieceId) -> u64 {
        self.places[piece].1
    }

    pub fn section_of(&self, piece: PieceId) -> &OutputSection<'a> {
        &self.sections[self.places[piece].0]
    }

    /// The index of the section's header.
    pub fn header_of(&self, piece: PieceId) -> u32 {
        self.places[piece].0 as u32 + 1
    }

    pub fn section(&self, name: &[u8]) -> Option<&OutputSection<'a>> {
        self.by_name.get(name).map(|&index| &self.sections[index])
    }
}

fn too_large(link: &Link, piece: PieceId, limit: u64) -> Diagnostic {
    let (name, gibibytes) = (errors::section_name(link, piece), limit >> 30);
    let error =
        Diagnostic::new(ErrorKind::Limit, format!("the section `{name}` takes the output past {gibibytes} GiB"));
    match link.pieces[piece].source {
        Source::Input(object, _) => error.note(format!("it is in {}", link.inputs[object].object.name)),
        Source::Linker | Source::Table => error,
    }
}
