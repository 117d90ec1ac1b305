//! The output's bytes. The file is cut into parts that fit a core's cache, and each thread fills one at a time and
//! hands it on.

use std::io;
use std::ops::Range;

use object::elf;
use object::write::elf::SectionHeader;

use super::addresses::Addresses;
use super::dynamic::{Dynamic, Entry};
use super::dynamic_symbols::Source as DynamicSource;
use super::made::{DYNAMIC_STRINGS, DYNAMIC_SYMBOLS, Made, Role, STRINGS};
use super::output_sections::{Member, OutputSection, Region, Source};
use super::symbol_list::{Listed, SymbolList};
use super::targets::TargetId;
use super::{build_id, self_relocation};
use crate::base::{Artifact, Result, Sink, parallel};
use crate::elf::{ENCODER, FileWriter, SymbolEntry, SymbolSection};

const INT3: u8 = 0xcc;
const NOP: u8 = 0x90;
/// A part ends at the first piece that starts this far into it.
const PART_SIZE: u64 = 256 << 10;

pub struct Image<'a> {
    pub(super) addresses: Addresses<'a>,
    pub(super) dynamic: Option<&'a Dynamic<'a>>,
    pub(super) list: &'a SymbolList<'a>,
}

/// A stretch of the file, and the pieces in it.
struct Part<'a> {
    range: Range<u64>,
    runs: Vec<(&'a OutputSection<'a>, &'a [Member])>,
}

impl Artifact for Image<'_> {
    fn size(&self) -> u64 {
        self.addresses.layout.end + self.headers().1.len() as u64
    }

    fn write_to(&self, sink: &Sink) -> Result<io::Result<()>> {
        let (layout, options) = (self.addresses.layout, self.addresses.program.options());
        let (start, end) = self.headers();
        let write_part = |bytes: &mut Vec<u8>, part: Part| {
            self.fill(&part, bytes)?;
            if part.range.start == 0 {
                bytes[..start.len()].copy_from_slice(&start);
            }
            Ok(sink(bytes, part.range.start).map(|()| build_id::hash_part(options, bytes)))
        };
        let written = parallel::map(self.addresses.program.graph.inputs.threads, self.parts(), Vec::new, write_part);
        let hashes: io::Result<Vec<u64>> = written.into_iter().collect::<Result<Vec<_>>>()?.into_iter().collect();
        Ok(hashes.and_then(|mut hashes| {
            hashes.push(build_id::hash_part(options, &end));
            let note = layout.place_of(Role::BuildId);
            if note.header() != 0 {
                sink(&build_id::note(&options.build_id, &hashes), note.address() - layout.base)?;
            }
            sink(&end, layout.end)
        }))
    }
}

impl<'a> Image<'a> {
    fn parts(&self) -> Vec<Part<'a>> {
        let layout = self.addresses.layout;
        let mut parts = vec![Part { range: 0..layout.end, runs: Vec::new() }];
        for section in layout.sections.iter().filter(|section| section.kind != elf::SHT_NOBITS) {
            let mut members = &section.members[..];
            while let Some(part) = parts.last_mut() {
                let run;
                (run, members) = members
                    .split_at(members.partition_point(|it| section.offset + it.offset < part.range.start + PART_SIZE));
                part.runs.push((section, run));
                let Some(next) = members.first() else { break };
                part.range.end = section.offset + next.offset;
                parts.push(Part { range: section.offset + next.offset..layout.end, runs: Vec::new() });
            }
        }
        parts
    }

    fn fill(&self, Part { range, runs }: &Part, bytes: &mut Vec<u8>) -> Result<()> {
        let within =
            |start: u64, end: u64| [start, end].map(|it| (it.clamp(range.start, range.end) - range.start) as usize);
        let code = &self.addresses.layout.code_pages;
        let [code_start, code_end] = within(code.start, code.end);
        bytes.clear();
        [(code_start, 0), (code_end, INT3), ((range.end - range.start) as usize, 0)]
            .into_iter()
            .for_each(|(end, byte)| bytes.resize(end, byte));
        for &(section, members) in runs {
            // Each of these is one function, which runs on from one object's part into the next.
            if section.region == Region::Code && matches!(section.name, b".init" | b".fini") {
                let [start, end] = within(section.offset, section.offset + section.size);
                bytes[start..end].fill(NOP);
            }
            for member in members {
                let bytes =
                    &mut bytes[(section.offset + member.offset - range.start) as usize..][..member.shape.size as usize];
                match member.source {
                    Source::Input(piece) => self.addresses.write_piece(piece, bytes)?,
                    Source::Made(index) => self.write_made(&self.addresses.layout.made[index as usize], bytes)?,
                }
            }
        }
        Ok(())
    }

    fn write_made(&self, made: &Made, bytes: &mut [u8]) -> Result<()> {
        let (addresses, layout) = (&self.addresses, self.addresses.layout);
        let symbols = self.dynamic.map(|dynamic| &dynamic.symbols);
        let names_of = |part| layout.place_of(Role::SymbolNames(part)).address();
        bytes[..made.bytes.len()].copy_from_slice(made.bytes);
        match made.role {
            Role::Fixed | Role::BuildId | Role::Common(_) | Role::Copy(..) => {}
            Role::Pool(pool) => addresses.merged.write(pool, bytes),
            Role::FrameIndex => bytes.copy_from_slice(&addresses.write_frame_index()?),
            Role::Got => addresses.write_got(bytes),
            Role::Plt => bytes.copy_from_slice(&addresses.write_plt()?),
            Role::LazyGot => bytes.copy_from_slice(&addresses.write_lazy_got()),
            Role::LazyRelocations => addresses.write_lazy_relocations(symbols, bytes),
            Role::RelativeRelocations(object) => addresses.write_relative_relocations(object, bytes),
            Role::OtherRelocations => addresses.write_other_relocations(symbols, bytes),
            Role::Dynamic => self.write_dynamic(bytes),
            Role::DynamicSymbols => self.write_dynamic_symbols(bytes),
            Role::Stub => {
                let table =
                    layout.section(addresses.tables.relocation_section()).map_or(0..0, |(_, it)| it.address..it.end());
                self_relocation::write(bytes, layout.place_of(Role::Stub).address(), table, self.own_entry())?;
            }
            Role::LocalSymbols(part) => self.write_symbols(&self.list.parts[part].locals, names_of(part), bytes),
            Role::GlobalSymbols(index) => {
                let part = &self.list.parts[index];
                self.write_symbols(&part.globals, names_of(index) + part.local_names_size, bytes);
            }
            Role::SymbolNames(part) => {
                let mut offset = 0;
                for Listed { name, .. } in self.list.parts[part].locals.iter().chain(&self.list.parts[part].globals) {
                    bytes[offset..][..name.len()].copy_from_slice(name);
                    offset += name.len() + 1;
                }
            }
        }
        Ok(())
    }

    fn write_dynamic(&self, mut bytes: &mut [u8]) {
        let layout = self.addresses.layout;
        for &(tag, entry) in self.dynamic.iter().flat_map(|dynamic| &dynamic.entries) {
            let value = match entry {
                Entry::Number(number) => number,
                Entry::Made(role) => layout.place_of(role).address(),
                Entry::Symbol(name) => self.addresses.address(TargetId::Global(name)),
                Entry::SectionAddress(name) => layout.section(name).map_or(0, |(_, section)| section.address),
                Entry::SectionSize(name) => layout.section(name).map_or(0, |(_, section)| section.size),
            };
            ENCODER.dynamic(&mut bytes, tag, value).expect("a 64-bit entry holds any value");
        }
    }

    fn write_dynamic_symbols(&self, mut bytes: &mut [u8]) {
        ENCODER.null_symbol(&mut bytes);
        for symbol in self.dynamic.iter().flat_map(|dynamic| &dynamic.symbols.symbols) {
            let entry = match symbol.source {
                DynamicSource::Name(name) => self.addresses.dynamic_symbol(TargetId::Global(name)),
                DynamicSource::Alias(import) => self.addresses.alias(import),
            };
            entry.encode(symbol.name_offset, &mut bytes);
        }
    }

    /// `name` is the offset of the first one's name.
    fn write_symbols(&self, symbols: &[Listed], mut name: u64, mut bytes: &mut [u8]) {
        for listed in symbols {
            let entry = listed.id.map_or_else(|| self.stub_symbol(), |id| self.addresses.symbol(id, listed.symbol));
            entry.encode(name as u32, &mut bytes);
            name += listed.name.len() as u64 + 1;
        }
    }

    fn stub_symbol(&self) -> SymbolEntry {
        let place = self.addresses.layout.place_of(Role::Stub);
        let (section, value, size) =
            (SymbolSection::Index(place.header()), place.address(), self_relocation::CODE.len() as u64);
        SymbolEntry { kind: elf::STT_FUNC, binding: elf::STB_LOCAL, visibility: elf::STV_HIDDEN, section, value, size }
    }

    /// The entry point that the program names, which a stub may precede.
    fn own_entry(&self) -> u64 {
        self.addresses.program.live.entry.map_or(0, |entry| self.addresses.address(TargetId::Global(entry)))
    }

    fn section_header(&self, section: &OutputSection) -> SectionHeader {
        let layout = self.addresses.layout;
        let index_of = |name| layout.section(name).map_or(0, |(header, _)| header);
        let (sh_link, sh_entsize) = match section.kind {
            elf::SHT_SYMTAB => (index_of(STRINGS), ENCODER.sym_size()),
            elf::SHT_DYNSYM => (index_of(DYNAMIC_STRINGS), ENCODER.sym_size()),
            elf::SHT_DYNAMIC => (index_of(DYNAMIC_STRINGS), ENCODER.dyn_size()),
            elf::SHT_GNU_VERNEED | elf::SHT_GNU_VERDEF => (index_of(DYNAMIC_STRINGS), 0),
            elf::SHT_GNU_HASH => (index_of(DYNAMIC_SYMBOLS), 0),
            elf::SHT_HASH => (index_of(DYNAMIC_SYMBOLS), 4),
            elf::SHT_GNU_VERSYM => (index_of(DYNAMIC_SYMBOLS), 2),
            elf::SHT_RELA => (index_of(DYNAMIC_SYMBOLS), ENCODER.rel_size(true)),
            elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => (0, 8),
            _ => (0, 0),
        };
        SectionHeader {
            sh_name: 0,
            sh_type: section.kind,
            sh_flags: section.flags,
            sh_addr: section.address,
            sh_offset: section.offset,
            sh_size: section.size,
            sh_link,
            sh_info: if let Source::Made(index) = section.members[0].source {
                layout.made[index as usize].info
            } else {
                0
            },
            sh_addralign: section.align,
            sh_entsize,
        }
    }

    /// What the file starts with, and what follows its sections.
    fn headers(&self) -> (Vec<u8>, Vec<u8>) {
        let layout = self.addresses.layout;
        let mut file = FileWriter::after(layout.end, self.list.has_gnu_extensions);
        layout.sections.iter().for_each(|section| file.describe(section.name, self.section_header(section)));
        let kind = if self.addresses.program.live.is_movable { elf::ET_DYN } else { elf::ET_EXEC };
        let stub = Some(layout.place_of(Role::Stub)).filter(|stub| stub.header() != 0);
        file.finish(kind, stub.map_or_else(|| self.own_entry(), |stub| stub.address()), &layout.segments)
    }
}
