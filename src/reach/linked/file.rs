//! What the loader reads of an executable or a shared library. Section headers are only hints.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64, Rela64, Relr64, Sym64};
use object::pod::{self, Pod};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rela, RelrIterator, SectionHeader, SectionTable, Sym};

use crate::base::{Diagnostic, ErrorKind, Result};

type Header = FileHeader64<LE>;

pub struct File<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
    header: &'a Header,
    pub segments: &'a [ProgramHeader64<LE>],
    sections: SectionTable<'a, Header>,
    dynamic: &'a [Dyn64<LE>],
}

/// What the loader, or the linker before it, puts in a word.
#[derive(Clone, Copy)]
pub enum Pointee<'a> {
    Address(u64),
    /// What the function at this address returns. It is called as the file is loaded.
    Resolved(u64),
    Symbol {
        name: &'a [u8],
        addend: i64,
        is_optional: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub place: u64,
    pub pointee: Pointee<'a>,
    /// It is an entry of the GOT, which only the instructions that name it can read.
    pub is_got_entry: bool,
}

/// Whether a file is an executable or a shared library, for any machine.
pub fn is_linked(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG) && matches!(bytes.get(16..18), Some([2 | 3, 0] | [0, 2 | 3]))
}

impl<'a> File<'a> {
    pub fn read(name: &'a str, bytes: &'a [u8]) -> Result<Self> {
        let header = Header::parse(bytes).ok().filter(|it| it.is_little_endian() && it.e_machine(LE) == elf::EM_X86_64);
        let Some(header) = header.filter(|_| is_linked(bytes)) else {
            let message = format!("{name} is not an x86-64 executable or shared library");
            return Err(Diagnostic::new(ErrorKind::Unsupported, message));
        };
        let damaged = |error: object::Error| damaged(name, error);
        let segments = header.program_headers(LE, bytes).map_err(damaged)?;
        let sections = header.sections(LE, bytes).map_err(damaged)?;
        let dynamic = segments.iter().find_map(|segment| segment.dynamic(LE, bytes).transpose());
        let dynamic = dynamic.transpose().map_err(damaged)?.unwrap_or_default();
        let dynamic = dynamic.split(|entry| entry.d_tag(LE) == elf::DT_NULL).next().unwrap_or_default();
        let file = Self { name, bytes, header, segments, sections, dynamic };
        if file.loads().any(|(start, _)| start >= 1 << 62) {
            return Err(self::damaged(name, "a segment lies outside a program's addresses"));
        }
        // Real files have a handful. The limit keeps a small file from describing a huge address space.
        if file.loads().nth(256).is_some() {
            return Err(Diagnostic::new(ErrorKind::Limit, format!("{name} has more than 256 loaded segments")));
        }
        Ok(file)
    }

    /// Whether it is loaded where it was linked, so that nothing marks its pointers.
    pub fn is_fixed(&self) -> bool {
        self.header.e_type(LE) == elf::ET_EXEC
    }

    /// libc has a loader and an entry point too, but a program has no soname.
    pub fn is_library(&self) -> bool {
        let is_pie = self.value(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0);
        !self.is_fixed() && !is_pie && (self.soname().is_some() || self.interpreter().is_none())
    }

    pub fn entry(&self) -> u64 {
        self.header.e_entry(LE)
    }

    pub fn interpreter(&self) -> Option<&'a [u8]> {
        self.segments.iter().find_map(|segment| segment.interpreter(LE, self.bytes).ok()?)
    }

    pub fn soname(&self) -> Option<&'a [u8]> {
        self.strings(elf::DT_SONAME).next()
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.dynamic.iter().find(|entry| entry.d_tag(LE) == tag).map(|entry| entry.val(LE))
    }

    /// The strings that the dynamic entries of one kind name.
    pub fn strings(&self, tag: DynamicTag) -> impl Iterator<Item = &'a [u8]> {
        let table = self.value(elf::DT_STRTAB).unwrap_or_default();
        let entries = self.dynamic.iter().filter(move |entry| entry.d_tag(LE) == tag);
        entries.map(move |entry| self.string(table.wrapping_add(entry.val(LE))))
    }

    /// The text at an address, up to its zero byte.
    pub fn string(&self, address: u64) -> &'a [u8] {
        let rest = self.at(address);
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    }

    /// The address and the bytes of each loaded segment.
    pub fn loads(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        let loads = self.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
        loads.map(|segment| (segment.p_vaddr(LE), segment.data(LE, self.bytes).unwrap_or_default()))
    }

    /// From an address to the end of its segment.
    pub fn at(&self, address: u64) -> &'a [u8] {
        let rest = |(start, bytes): (u64, &'a [u8])| bytes.get(address.checked_sub(start)? as usize..);
        self.loads().filter_map(rest).find(|rest| !rest.is_empty()).unwrap_or_default()
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.at(address).first_chunk().copied().map(u64::from_le_bytes)
    }

    /// The addresses of the loaded sections that `wanted` accepts by their name, type and flags.
    pub fn sections(&self, wanted: impl Fn(&[u8], elf::SectionType, elf::SectionFlags) -> bool) -> Vec<Range<u64>> {
        let loaded = self.sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_ALLOC));
        let name = |section| self.sections.section_name(LE, section).unwrap_or_default();
        let chosen = loaded.filter(|section| wanted(name(section), section.sh_type(LE), section.sh_flags(LE)));
        chosen.map(|section| section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE))).collect()
    }

    /// Where the file's header and its program headers are loaded.
    pub fn headers(&self) -> Range<u64> {
        let first = self.loads().find(|(_, bytes)| std::ptr::eq(bytes.as_ptr(), self.bytes.as_ptr()));
        let follow = self.header.e_phoff(LE) == size_of::<Header>() as u64;
        let size = size_of::<Header>() + if follow { size_of_val(self.segments) } else { 0 };
        first.map_or(0..0, |(start, _)| start..start + size as u64)
    }

    pub fn got(&self) -> Vec<Range<u64>> {
        self.sections(|name, _, _| matches!(name, b".got" | b".got.plt")).into_iter().take(2).collect()
    }

    /// The words that the loader fills with addresses.
    pub fn relocated(&self) -> Result<Vec<Pointer<'a>>> {
        if [elf::DT_REL, elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELR].into_iter().any(|tag| self.value(tag).is_some()) {
            let message = format!("{} has relocations in a format that x86-64 Linux does not use", self.name);
            return Err(Diagnostic::new(ErrorKind::Unsupported, message));
        }
        let got = self.got();
        let pointer =
            |place, pointee| Pointer { place, pointee, is_got_entry: got.iter().any(|it| it.contains(&place)) };
        let packed = RelrIterator::<Header>::new(LE, self.table::<Relr64<LE>>(elf::DT_RELR, elf::DT_RELRSZ)?);
        let packed = packed.take(self.bytes.len() / 8).filter_map(|place| Some((place, self.word(place)?)));
        let mut pointers: Vec<_> = packed.map(|(place, address)| pointer(place, Pointee::Address(address))).collect();

        let tables =
            [self.table::<Rela64<LE>>(elf::DT_RELA, elf::DT_RELASZ)?, self.table(elf::DT_JMPREL, elf::DT_PLTRELSZ)?];
        let [symbols, names] = [elf::DT_SYMTAB, elf::DT_STRTAB].map(|tag| self.value(tag).unwrap_or_default());
        for relocation in tables.into_iter().flatten() {
            let (place, addend, kind) =
                (relocation.r_offset(LE), relocation.r_addend(LE), relocation.r_type(LE, false));
            let is_got_entry = matches!(kind, elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT);
            match kind {
                elf::R_X86_64_RELATIVE => pointers.push(pointer(place, Pointee::Address(addend as u64))),
                elf::R_X86_64_IRELATIVE => pointers.push(pointer(place, Pointee::Resolved(addend as u64))),
                _ if is_got_entry || matches!(kind, elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_PC32) => {
                    let at =
                        symbols.wrapping_add(u64::from(relocation.r_sym(LE, false)) * size_of::<Sym64<LE>>() as u64);
                    let Ok((symbol, _)) = pod::from_bytes::<Sym64<LE>>(self.at(at)) else {
                        return Err(damaged(self.name, "a relocation names no symbol"));
                    };
                    // An instruction's displacement counts from its end.
                    let addend = addend.wrapping_add(if kind == elf::R_X86_64_PC32 { 4 } else { 0 });
                    let pointee = if symbol.is_local() {
                        Pointee::Address(symbol.st_value(LE).wrapping_add_signed(addend))
                    } else {
                        let name = self.string(names.wrapping_add(symbol.st_name(LE).into()));
                        Pointee::Symbol { name, addend, is_optional: symbol.is_weak() || !symbol.is_undefined(LE) }
                    };
                    pointers.push(Pointer { place, pointee, is_got_entry });
                }
                _ => {}
            }
        }
        Ok(pointers)
    }

    fn table<Entry: Pod>(&self, address: DynamicTag, size: DynamicTag) -> Result<&'a [Entry]> {
        let Some((address, size)) = self.value(address).zip(self.value(size)) else { return Ok(&[]) };
        let entries = pod::slice_from_bytes(self.at(address), size as usize / size_of::<Entry>());
        entries.map(|(entries, _)| entries).map_err(|()| damaged(self.name, "its relocations end outside it"))
    }
}

pub fn damaged(name: &str, reason: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(ErrorKind::Syntax, format!("{name} is damaged: {reason}"))
}
