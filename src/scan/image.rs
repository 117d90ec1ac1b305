//! Reads from an ELF file of any class or byte order which bytes can run, and where code starts in them.
//!
//! For a linked file only the program headers decide what can run, as they do for the loader. Sections and symbols
//! are hints. Headers that point outside the file are an error.

use std::borrow::Cow;
use std::ops::Range;

use object::read::elf::{FileHeader, ProgramHeader, Rel, Rela, SectionHeader, SectionTable, Sym};
use object::{Endianness, FileKind, SectionIndex, StringTable, SymbolIndex, elf};

use super::dynamic;
use super::listing::{Region, Starts};
use super::machine::{Machine, arm};

/// An error says why the file cannot be measured.
type Result<T> = std::result::Result<T, String>;

fn damaged(reason: impl std::fmt::Display) -> String {
    format!("it is truncated or damaged ({reason})")
}

/// Real files have one or two. The limit keeps a small file from describing a huge address space.
const MOST_EXECUTABLE_SEGMENTS: usize = 64;

pub struct Image<'a> {
    pub machine: Machine,
    /// One for a linked file, or one for each executable section of a relocatable object.
    pub spaces: Vec<Space<'a>>,
}

/// Code whose addresses refer to each other.
#[derive(Default)]
pub struct Space<'a> {
    pub section: Option<&'a [u8]>,
    pub regions: Vec<Region<'a>>,
    pub starts: Starts,
    /// In order of address. Of several at one address, the plainest comes last.
    pub symbols: Vec<Symbol<'a>>,
    /// The dynamic symbols that the file defines.
    pub exports: Vec<Symbol<'a>>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// Without the Thumb bit.
    pub address: u64,
    pub size: u64,
    /// An indirect function: it returns the address of the function that the name stands for.
    pub is_resolver: bool,
    role: Role,
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        matches!(self.role, Role::Function(_))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// With the address that a call would use.
    Function(u64),
    Label,
    Object,
    /// `$a`, `$t` or `$x`: code from here on, with the address that a jump would use.
    CodeMapping(u64),
    /// `$d`: data from here on.
    DataMapping,
}

pub(super) struct File<'a, Elf: FileHeader> {
    pub bytes: &'a [u8],
    pub endian: Endianness,
    pub header: &'a Elf,
    pub segments: &'a [Elf::ProgramHeader],
    sections: SectionTable<'a, Elf>,
    machine: Machine,
}

pub fn read(bytes: &[u8]) -> Result<Image<'_>> {
    match FileKind::parse(bytes) {
        Ok(FileKind::Elf32) => File::<elf::FileHeader32<Endianness>>::parse(bytes)?.image(),
        Ok(FileKind::Elf64) => File::<elf::FileHeader64<Endianness>>::parse(bytes)?.image(),
        _ if bytes.starts_with(&elf::ELFMAG) => Err(damaged("no whole ELF header")),
        _ => Err("it is not an ELF file".into()),
    }
}

impl<'a, Elf: FileHeader<Endian = Endianness>> File<'a, Elf> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = Elf::parse(bytes).map_err(damaged)?;
        let endian = header.endian().map_err(damaged)?;
        let machine = match header.e_machine(endian) {
            elf::EM_X86_64 => Machine::X86_64,
            elf::EM_386 => Machine::I386,
            elf::EM_AARCH64 => Machine::AArch64,
            elf::EM_ARM if header.is_big_endian() && !header.e_flags(endian).contains(elf::EF_ARM_BE8) => {
                return Err("its ARM instructions are big-endian".into());
            }
            elf::EM_ARM => Machine::Arm,
            elf::EM_RISCV if header.is_class_64() => Machine::RiscV64,
            elf::EM_RISCV => Machine::RiscV32,
            other => {
                return Err(format!("its machine, number {}, is not x86-64, i386, AArch64, ARM or RISC-V", other.0));
            }
        };
        let segments = header.program_headers(endian, bytes).map_err(damaged)?;
        let sections = header.sections(endian, bytes).map_err(damaged)?;
        let whole_segments = segments
            .iter()
            .all(|segment| segment.p_type(endian) == elf::PT_NULL || segment.data(endian, bytes).is_ok());
        if !whole_segments || sections.iter().skip(1).any(|section| section.data(endian, bytes).is_err()) {
            return Err(damaged("a segment or section ends past the file's end"));
        }
        Ok(Self { bytes, endian, header, segments, sections, machine })
    }

    fn image(&self) -> Result<Image<'a>> {
        let mut spaces = match self.header.e_type(self.endian) {
            elf::ET_REL => self.relocatable()?,
            elf::ET_EXEC | elf::ET_DYN => self.linked()?.into_iter().collect(),
            _ => return Err("it is not an executable, a shared library or a relocatable object".into()),
        };
        spaces.iter_mut().for_each(Space::apply_symbols);
        Ok(Image { machine: self.machine, spaces })
    }

    fn relocatable(&self) -> Result<Vec<Space<'a>>> {
        let Self { bytes, endian, sections, .. } = *self;
        let mut spaces = Vec::new();
        let mut total = 0;
        for (index, section) in sections.enumerate().skip(1).filter(|(_, section)| self.is_code(section)) {
            let code = section.data(endian, bytes).map_err(damaged)?;
            let region = Region { bytes: code.into(), code: Vec::from([const { 0..usize::MAX }]), ..Region::default() };
            let section = Some(sections.section_name(endian, section).map_err(damaged)?);
            spaces.push((index, Space { section, regions: vec![region], ..Space::default() }));
            total += code.len();
        }
        if total > bytes.len() {
            return Err(damaged("its sections overlap"));
        }
        let find = |spaces: &[(SectionIndex, _)], index: SectionIndex| {
            spaces.binary_search_by_key(&index.0, |(section, _)| section.0).ok()
        };

        let table = sections.symbols(endian, bytes, elf::SHT_SYMTAB).map_err(damaged)?;
        let home = |index| table.symbol_section(endian, table.symbol(index).ok()?, index).ok()?;
        for (index, symbol) in table.enumerate() {
            if symbol.name(endian, table.strings()) == Ok(crate::elf::BYTECODE_MARK) {
                return Err("its code is GCC's link-time bytecode".into());
            }
            if let Some(space) = home(index).and_then(|section| find(&spaces, section)) {
                spaces[space].1.symbols.extend(self.symbol(symbol, table.strings()));
            }
        }

        for section in sections.iter() {
            let patched = section.info_link(endian);
            if !sections.section(patched).is_ok_and(|patched| patched.sh_flags(endian).contains(elf::SHF_ALLOC)) {
                continue;
            }
            let patched = find(&spaces, patched);
            let implicit = section.rel(endian, bytes).map_err(damaged)?.map_or(&[][..], |(entries, _)| entries);
            let explicit = section.rela(endian, bytes).map_err(damaged)?.map_or(&[][..], |(entries, _)| entries);
            if let Some(space) = patched {
                let offsets = implicit.iter().map(|entry| entry.r_offset(endian).into());
                let offsets = offsets.chain(explicit.iter().map(|entry| entry.r_offset(endian).into()));
                spaces[space].1.regions[0].relocated.extend(offsets.map(|offset: u64| offset as usize));
            }
            for entry in explicit.iter().filter(|_| self.machine == Machine::X86_64) {
                let bias = match entry.r_type(endian, false) {
                    elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S => 0,
                    // An instruction's displacement counts from its end.
                    elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 if patched.is_some() => 4,
                    _ => continue,
                };
                let index = SymbolIndex(entry.r_sym(endian, false) as usize);
                if let (Ok(symbol), Some(space)) = (table.symbol(index), home(index).and_then(|at| find(&spaces, at))) {
                    let address = symbol.st_value(endian).into().wrapping_add_signed(entry.r_addend(endian).into());
                    spaces[space].1.starts.held.push(address.wrapping_add(bias));
                }
            }
        }
        Ok(spaces.into_iter().map(|(_, space)| space).collect())
    }

    fn linked(&self) -> Result<Option<Space<'a>>> {
        let Self { bytes, endian, sections, .. } = *self;
        let is_executable = |segment: &&Elf::ProgramHeader| segment.p_flags(endian).contains(elf::PF_X);
        let loads = || self.loads().filter(|segment| segment.p_filesz(endian).into() != 0);
        if !loads().any(|segment| is_executable(&segment)) {
            return Ok(None);
        }
        // Linux runs a 32-bit program that says nothing of its stack with all its readable pages executable.
        let all_run = matches!(self.machine, Machine::I386 | Machine::Arm)
            && self.segments.iter().all(|segment| segment.p_type(endian) != elf::PT_GNU_STACK);
        let mut running: Vec<_> = loads().filter(|segment| all_run || is_executable(segment)).collect();
        if running.len() > MOST_EXECUTABLE_SEGMENTS {
            return Err(format!("it has more than {MOST_EXECUTABLE_SEGMENTS} executable segments"));
        }
        running.sort_by_key(|segment| segment.p_vaddr(endian).into());

        let mut space = Space::default();
        for segment in running {
            space.add_region(self.mapping(segment)?)?;
        }
        space.starts.named.push(self.header.e_entry(endian).into());
        let table = sections.symbols(endian, bytes, elf::SHT_SYMTAB).map_err(damaged)?;
        space.symbols.extend(table.iter().filter_map(|symbol| self.symbol(symbol, table.strings())));
        space.exports = dynamic::read(self, &mut space.starts);
        space.symbols.extend(&space.exports);
        let runs = |address: &u64| space.regions.iter().any(|region| region.offset(*address).is_some());
        space.starts.guessed = dynamic::words(self).filter(runs).collect();
        if self.machine == Machine::Arm
            && !space.symbols.iter().any(|symbol| matches!(symbol.role, Role::CodeMapping(_)))
        {
            // Nothing tells the sweep which instruction set it is in, so it could step over an entry.
            space.starts.presumed =
                space.regions.iter().flat_map(|region| arm::usual_entries(&region.bytes, region.address)).collect();
        }
        Ok(Some(space))
    }

    pub fn loads(&self) -> impl Iterator<Item = &'a Elf::ProgramHeader> {
        self.segments.iter().filter(|segment| segment.p_type(self.endian) == elf::PT_LOAD)
    }

    /// The whole pages that the loader maps for a segment.
    fn mapping(&self, segment: &Elf::ProgramHeader) -> Result<Region<'a>> {
        let endian = self.endian;
        let page = match self.machine {
            Machine::AArch64 => segment.p_align(endian).into().clamp(1 << 12, 1 << 16).next_power_of_two(),
            _ => 1 << 12,
        };
        let (address, (offset, size)) = (segment.p_vaddr(endian).into(), segment.file_range(endian));
        if address % page != offset % page || address >= 1 << 63 {
            return Err(damaged("an executable segment cannot be mapped at its address"));
        }
        let start = offset - offset % page;
        let end = (offset + size).next_multiple_of(page).min(self.bytes.len() as u64);
        let bytes = Cow::Borrowed(&self.bytes[start as usize..end as usize]);
        let mut region = Region { address: address - address % page, bytes, ..Region::default() };

        let within = |(from, size): (u64, u64)| {
            let clamp = |at: u64| (at.clamp(start, end) - start) as usize;
            clamp(from)..clamp(from.saturating_add(size))
        };
        let header = self.header;
        region.data.push(within((0, size_of::<Elf>() as u64)));
        region.data.push(within((header.e_phoff(endian).into(), size_of_val(self.segments) as u64)));
        region.data.push(within((header.e_shoff(endian).into(), size_of_val(self.sections.iter().as_slice()) as u64)));
        for other in self.segments {
            let (from, length) = other.file_range(endian);
            let is_data = match other.p_type(endian) {
                elf::PT_LOAD if other.p_flags(endian).contains(elf::PF_X) => false,
                elf::PT_LOAD => std::ptr::eq(other, segment) || from >= offset + size || from + length <= offset,
                elf::PT_INTERP | elf::PT_NOTE | elf::PT_DYNAMIC | elf::PT_GNU_EH_FRAME => true,
                _ => false,
            };
            region.data.extend(is_data.then(|| within((from, length))));
        }
        for section in self.sections.iter().skip(1) {
            let spans = if self.is_code(section) { &mut region.code } else { &mut region.data };
            spans.extend(section.file_range(endian).map(within).filter(|span| !span.is_empty()));
        }
        Ok(region)
    }

    fn is_code(&self, section: &Elf::SectionHeader) -> bool {
        section.sh_flags(self.endian).contains(elf::SHF_EXECINSTR)
    }

    pub fn symbol(&self, symbol: &Elf::Sym, strings: StringTable<'a>) -> Option<Symbol<'a>> {
        let endian = self.endian;
        if symbol.is_undefined(endian) || symbol.is_absolute(endian) {
            return None;
        }
        let name = symbol.name(endian, strings).unwrap_or_default();
        let value = symbol.st_value(endian).into();
        let has_mappings = !matches!(self.machine, Machine::X86_64 | Machine::I386);
        let role = match (symbol.st_type(), name) {
            (elf::STT_FUNC | elf::STT_GNU_IFUNC, _) => Role::Function(value),
            (elf::STT_OBJECT, _) => Role::Object,
            (elf::STT_NOTYPE, [b'$', b'd'] | [b'$', b'd', b'.', ..]) if has_mappings => Role::DataMapping,
            (elf::STT_NOTYPE, [b'$', b't', ..]) if has_mappings => Role::CodeMapping(value | 1),
            (elf::STT_NOTYPE, [b'$', b'a' | b'x', ..]) if has_mappings => Role::CodeMapping(value),
            (elf::STT_NOTYPE, _) if self.machine != Machine::Arm => Role::Label,
            _ => return None,
        };
        let mode = if role == Role::Function(value) { self.machine.mode_mask() as u64 } else { 0 };
        Some(Symbol {
            name,
            address: value & !mode,
            size: symbol.st_size(endian).into(),
            is_resolver: symbol.st_type() == elf::STT_GNU_IFUNC,
            role,
        })
    }
}

impl<'a> Space<'a> {
    /// Joins pages that overlap or follow each other, because an instruction may straddle them.
    fn add_region(&mut self, region: Region<'a>) -> Result<()> {
        match self.regions.last_mut() {
            Some(last) if last.address + last.bytes.len() as u64 >= region.address => {
                let shift = (region.address - last.address) as usize;
                let (shared, new) = region.bytes.split_at(region.bytes.len().min(last.bytes.len() - shift));
                if !last.bytes[shift..].starts_with(shared) {
                    return Err("two of its executable segments map different bytes to one page".into());
                }
                let shifted = |span: Range<usize>| span.start + shift..span.end + shift;
                last.bytes.to_mut().extend_from_slice(new);
                last.data.extend(region.data.into_iter().map(shifted));
                last.code.extend(region.code.into_iter().map(shifted));
            }
            _ => self.regions.push(region),
        }
        Ok(())
    }

    /// Turns the symbols into starts, boundaries and islands, and keeps those that can name a site.
    fn apply_symbols(&mut self) {
        // Of several names for one place, the last is shown: a function's, and the plainest.
        self.symbols.sort_by_key(|symbol| {
            let underscores = symbol.name.iter().take_while(|&&byte| byte == b'_').count();
            (symbol.address, symbol.size != 0, std::cmp::Reverse((underscores, symbol.name.len())))
        });
        for region in &mut self.regions {
            region.code.sort_by_key(|span| span.start);
            region.boundaries.extend(region.code.iter().flat_map(|span| [span.start, span.end]));
            let (mut next_symbol, mut next_code) = (usize::MAX, usize::MAX);
            for place in self.symbols.chunk_by(|one, other| one.address == other.address).rev() {
                let Some(offset) = region.offset(place[0].address) else { continue };
                let section = region.code[..region.code.partition_point(|span| span.start <= offset)].last();
                let section_end = section.map(|span| span.end).filter(|&end| offset < end);
                let is_data = place.iter().any(|symbol| matches!(symbol.role, Role::Object | Role::DataMapping));
                for symbol in place {
                    let end = offset.saturating_add(symbol.size as usize);
                    let until = |next: usize| offset..next.min(section_end.unwrap_or(offset));
                    match symbol.role {
                        Role::Function(start) => {
                            self.starts.named.push(start);
                            region.boundaries.extend([offset, end]);
                        }
                        Role::CodeMapping(start) => {
                            self.starts.named.push(start);
                            region.boundaries.push(offset);
                            next_code = offset;
                        }
                        Role::Label if section_end.is_some() && !is_data => self.starts.held.push(symbol.address),
                        Role::Label => {}
                        Role::Object if symbol.size == 0 => region.islands.push(until(next_symbol)),
                        Role::Object => region.islands.push(offset..end),
                        Role::DataMapping => region.islands.push(until(next_code)),
                    }
                }
                next_symbol = offset;
            }
        }
        self.symbols.retain(|symbol| {
            matches!(symbol.role, Role::Function(_) | Role::Label | Role::Object)
                && !symbol.name.is_empty()
                && !symbol.name.starts_with(b".L")
        });
    }

    /// Whether something other than this code may know an address: data, another object, or another library.
    pub(super) fn exposes(&self, address: u64) -> bool {
        let exports = self.exports.iter().map(|symbol| &symbol.address);
        self.section.is_some() || exports.chain(&self.starts.guessed).any(|&known| known == address)
    }

    /// The symbol around an address, and the distance from its start.
    pub fn symbol_at(&self, address: u64) -> Option<(&'a [u8], u64)> {
        let symbol = self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)].last()?;
        let distance = address - symbol.address;
        (symbol.size == 0 || distance < symbol.size).then_some((symbol.name, distance))
    }
}

impl Region<'_> {
    pub fn offset(&self, address: u64) -> Option<usize> {
        usize::try_from(address.checked_sub(self.address)?).ok().filter(|&offset| offset < self.bytes.len())
    }
}
