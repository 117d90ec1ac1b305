//! Reads a relocatable file into an [`Object`] that borrows its names and contents.

use std::borrow::Cow;

use bstr::ByteSlice;
use object::elf::{self, Rela64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use smallvec::SmallVec;

use super::decompress::decompress;
use super::{Fault, Header, Parsed, executable_as_input, header, in_file};
use crate::base::{Position, Result};
use crate::obj::{Group, Object, Relocation, Section, SectionId, Symbol, SymbolId, SymbolPlace};

/// Where `-mcmodel=medium` puts large common symbols.
pub(super) const SHN_X86_64_LCOMMON: elf::SymbolSection = elf::SymbolSection(0xff02);

pub fn read_object<'a>(name: &str, bytes: &'a [u8]) -> Result<Object<'a>> {
    in_file(name, || {
        let mut reader = Reader::new(bytes)?;
        reader.object.name = name.to_owned();
        reader.read_sections()?;
        reader.read_symbols()?;
        reader.read_relocations_and_groups()?;
        Ok(reader.object)
    })
}

/// The tables of a relocatable file.
pub(super) struct Tables<'a> {
    pub sections: SectionTable<'a, Header>,
    pub symbols: SymbolTable<'a, Header>,
}

impl<'a> Tables<'a> {
    pub fn read(bytes: &'a [u8]) -> Parsed<Self> {
        let header = header(bytes)?;
        match header.e_type(LE) {
            elf::ET_REL => {}
            elf::ET_EXEC => return Err(executable_as_input()),
            _ => return Err(Fault::damaged("it is not a relocatable object")),
        }
        let sections = header.sections(LE, bytes)?;
        Ok(Self { symbols: sections.symbols(LE, bytes, elf::SHT_SYMTAB)?, sections })
    }

    pub fn symbol_name(&self, symbol: &Sym64<LE>) -> Parsed<&'a [u8]> {
        match self.symbols.symbol_name(LE, symbol)? {
            super::BYTECODE_MARK => Err(Fault::unsupported(
                "GCC's link-time bytecode",
                "compile without `-flto`, or add `-ffat-lto-objects`",
            )),
            name => Ok(name),
        }
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    /// By index in the file. The tables that describe other sections have none.
    section_ids: Vec<Option<SectionId>>,
    /// The symbol that stands for the null symbol, once a relocation has used that.
    zero: Option<SymbolId>,
    object: Object<'a>,
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8]) -> Parsed<Self> {
        let Tables { sections, symbols } = Tables::read(bytes)?;
        Ok(Self { bytes, sections, symbols, section_ids: Vec::new(), zero: None, object: Object::default() })
    }

    fn read_sections(&mut self) -> Parsed<()> {
        // Sections that share bytes could make a small file stand for a huge one.
        let mut unclaimed = self.bytes.len();
        self.section_ids.reserve_exact(self.sections.len());
        let has_contents = |it: &&SectionHeader64<LE>| !matches!(it.sh_type(LE), elf::SHT_RELA | elf::SHT_GROUP);
        self.object.sections.as_vec_mut().reserve_exact(self.sections.iter().filter(has_contents).count());
        for header in self.sections.iter() {
            let kind = header.sh_type(LE);
            let data = if kind == elf::SHT_NULL { &[] } else { header.data(LE, self.bytes)? };
            unclaimed = unclaimed.checked_sub(data.len()).ok_or_else(|| Fault::damaged("its sections overlap"))?;
            let id = match kind {
                elf::SHT_NULL | elf::SHT_SYMTAB | elf::SHT_SYMTAB_SHNDX | elf::SHT_STRTAB => None,
                elf::SHT_RELA | elf::SHT_GROUP => None,
                // clang's call graph profile has such a table, and is not part of the output.
                elf::SHT_REL if self.is_excluded(header.info_link(LE)) => None,
                elf::SHT_REL | elf::SHT_CREL => {
                    let help = "assemble it with the default relocation format, RELA";
                    return Err(Fault::unsupported("a relocation table in REL or CREL form", help));
                }
                _ => Some(self.read_section(header, data)?),
            };
            self.section_ids.push(id);
        }
        Ok(())
    }

    fn is_excluded(&self, index: SectionIndex) -> bool {
        self.sections.section(index).is_ok_and(|header| header.sh_flags(LE).contains(elf::SHF_EXCLUDE))
    }

    fn read_section(&mut self, header: &SectionHeader64<LE>, data: &'a [u8]) -> Parsed<SectionId> {
        let name = self.sections.section_name(LE, header)?;
        let mut section = Section {
            name: Cow::Borrowed(name),
            kind: header.sh_type(LE),
            flags: header.sh_flags(LE),
            align: alignment(header.sh_addralign(LE), name)?,
            entry_size: header.sh_entsize(LE),
            size: header.sh_size(LE),
            data: Cow::Borrowed(data),
            ..Section::default()
        };
        if section.flags.contains(elf::SHF_COMPRESSED) {
            let (data, align) = decompress(data)?;
            (section.size, section.data, section.align) = (data.len() as u64, data.into(), alignment(align, name)?);
            section.flags = section.flags.without(elf::SHF_COMPRESSED);
        }
        Ok(self.object.sections.push(section))
    }

    fn section_id(&self, index: SectionIndex) -> Parsed<Option<SectionId>> {
        self.section_ids.get(index.0).copied().ok_or_else(|| Fault::damaged(format!("it has no section {}", index.0)))
    }

    fn read_symbols(&mut self) -> Parsed<()> {
        self.object.symbols.as_vec_mut().reserve(self.symbols.len());
        for (index, symbol) in self.symbols.enumerate().skip(1) {
            let name = self.symbols.symbol_name(LE, symbol)?;
            self.object.symbols.push(Symbol {
                name: Cow::Borrowed(name),
                kind: symbol.st_type(),
                binding: symbol.st_bind(),
                visibility: symbol.st_visibility(),
                place: self.symbol_place(index, symbol, name)?,
                size: symbol.st_size(LE),
                position: Position::NONE,
            });
        }
        Ok(())
    }

    fn symbol_place(&self, index: SymbolIndex, symbol: &Sym64<LE>, name: &[u8]) -> Parsed<SymbolPlace> {
        let value = symbol.st_value(LE);
        let nowhere = || Fault::damaged(format!("the symbol `{}` is in no section", name.as_bstr()));
        Ok(match symbol.st_shndx(LE) {
            elf::SHN_UNDEF => SymbolPlace::Undefined,
            elf::SHN_ABS => SymbolPlace::Absolute(value),
            elf::SHN_COMMON | SHN_X86_64_LCOMMON => SymbolPlace::Common { align: alignment(value, name)? },
            _ => match self.section_id(self.symbols.symbol_section(LE, symbol, index)?.ok_or_else(nowhere)?)? {
                Some(section) => SymbolPlace::Section { section, offset: value },
                // An assembler puts a signature that names nothing else in the group's own section.
                None if symbol.is_local() => SymbolPlace::Undefined,
                None => return Err(nowhere()),
            },
        })
    }

    fn symbol_id(&mut self, index: u32) -> Parsed<SymbolId> {
        match index as usize {
            0 => Ok(*self.zero.get_or_insert_with(|| {
                self.object.symbols.push(Symbol {
                    name: Cow::Borrowed(b""),
                    kind: elf::STT_NOTYPE,
                    binding: elf::STB_LOCAL,
                    visibility: elf::STV_DEFAULT,
                    place: SymbolPlace::Absolute(0),
                    size: 0,
                    position: Position::NONE,
                })
            })),
            index if index < self.symbols.len() => Ok(SymbolId::new(index - 1)),
            index => Err(Fault::damaged(format!("it has no symbol {index}"))),
        }
    }

    fn read_relocations_and_groups(&mut self) -> Parsed<()> {
        for (index, header) in self.sections.enumerate() {
            if let Some((entries, _)) = header.rela(LE, self.bytes)? {
                let section = self.section_id(header.info_link(LE))?;
                let section = section.ok_or_else(|| Fault::damaged("it has relocations for no section"))?;
                self.add_relocations(section, entries)?;
            } else if let Some((elf::GRP_COMDAT, members)) = header.group(LE, self.bytes)? {
                let mut group = Group { signature: self.symbol_id(header.sh_info(LE))?, sections: SmallVec::new() };
                for member in members {
                    group.sections.extend(self.section_id(SectionIndex(member.get(LE) as usize))?);
                }
                self.object.groups.push(group);
            } else if header.sh_flags(LE).contains(elf::SHF_LINK_ORDER)
                && let Some(section) = self.section_id(index)?
            {
                self.object.sections[section].link = self.section_id(header.link(LE))?;
            }
        }
        Ok(())
    }

    fn add_relocations(&mut self, section: SectionId, entries: &'a [Rela64<LE>]) -> Parsed<()> {
        let mut relocations = std::mem::take(&mut self.object.sections[section].relocations);
        match borrow_relocations(entries, self.symbols.len()) {
            Some(table) if relocations.is_empty() => relocations = Cow::Borrowed(table),
            _ => {
                for entry in entries {
                    relocations.to_mut().push(Relocation {
                        offset: entry.r_offset.get(LE),
                        kind: entry.r_type(LE, false),
                        symbol: self.symbol_id(entry.r_sym(LE, false))?,
                        addend: entry.r_addend.get(LE),
                    });
                }
                relocations.to_mut().sort_by_key(|relocation| relocation.offset);
            }
        }
        self.object.sections[section].relocations = relocations;
        Ok(())
    }
}

/// The table itself, if it is in order and each entry names one of the file's symbols, as is usual.
fn borrow_relocations(entries: &[Rela64<LE>], symbol_count: usize) -> Option<&[Relocation]> {
    const { assert!(size_of::<Relocation>() == size_of::<Rela64<LE>>() && align_of::<Relocation>() == 1) };
    let mut previous = 0;
    let is_usual = |entry: &Rela64<LE>| {
        std::mem::replace(&mut previous, entry.r_offset.get(LE)) <= previous
            && (1..symbol_count).contains(&(entry.r_sym(LE, false) as usize))
    };
    if !cfg!(target_endian = "little") || !entries.iter().all(is_usual) {
        return None;
    }
    // SAFETY: a `Relocation` has an entry's size and fields, and any alignment will do. Only its symbol has a value that
    // is not valid, zero, which no entry has. A `SymbolId` is stored as its index plus one, which is the file's number.
    Some(unsafe { std::slice::from_raw_parts(entries.as_ptr().cast(), entries.len()) })
}

pub(super) fn alignment(value: u64, owner: &[u8]) -> Parsed<u64> {
    match value.max(1) {
        align if align.is_power_of_two() => Ok(align),
        align => Err(Fault::damaged(format!("the alignment of `{}`, {align}, is no power of two", owner.as_bstr()))),
    }
}
