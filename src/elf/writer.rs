//! What relocatable files and linked images share: string tables, symbol tables and the headers.

use object::LittleEndian;
use object::elf::{self, FileType, SymbolBind, SymbolInfo, SymbolOther, SymbolType, SymbolVisibility};
use object::write::WritableBuffer;
use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader, Sym};
use std::sync::LazyLock;

pub static ENCODER: LazyLock<Encoder<LittleEndian>> =
    LazyLock::new(|| Encoder::new(LittleEndian, true, elf::EM_X86_64));

/// A string table. Equal strings are not shared, which would cost a hash of every name and save little.
pub struct Strings(Vec<u8>);

impl Default for Strings {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Strings {
    pub fn add(&mut self, string: &[u8]) -> u32 {
        if string.is_empty() {
            return 0;
        }
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(string);
        self.0.push(0);
        offset
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolSection {
    Undefined,
    Absolute,
    Common,
    Index(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct SymbolEntry {
    pub kind: SymbolType,
    pub binding: SymbolBind,
    pub visibility: SymbolVisibility,
    pub section: SymbolSection,
    pub value: u64,
    pub size: u64,
}

impl SymbolEntry {
    /// Appends the entry. Returns its section's index if that needs more bits than the entry has.
    pub fn encode(&self, name: u32, table: &mut impl WritableBuffer) -> Option<u32> {
        let (section, st_shndx) = match self.section {
            SymbolSection::Undefined => (None, elf::SHN_UNDEF),
            SymbolSection::Absolute => (None, elf::SHN_ABS),
            SymbolSection::Common => (None, elf::SHN_COMMON),
            SymbolSection::Index(index) => (Some(index), elf::SHN_UNDEF),
        };
        let symbol = Sym {
            section,
            st_name: name,
            st_info: SymbolInfo::new(self.binding, self.kind),
            st_other: SymbolOther::default().with_visibility(self.visibility),
            st_shndx,
            st_value: self.value,
            st_size: self.size,
        };
        ENCODER.symbol(table, &symbol)
    }
}

/// `.symtab` and the tables that go with it.
pub struct SymbolTable {
    entries: Vec<u8>,
    names: Strings,
    /// Empty while every section index fits its entry.
    extended_indices: Vec<u8>,
    len: u32,
    locals: u32,
    has_gnu_extensions: bool,
}

impl Default for SymbolTable {
    fn default() -> Self {
        let mut entries = Vec::new();
        ENCODER.null_symbol(&mut entries);
        let names = Strings::default();
        Self { entries, names, extended_indices: Vec::new(), len: 1, locals: 1, has_gnu_extensions: false }
    }
}

impl SymbolTable {
    /// Local symbols must come first. Returns the symbol's index.
    pub fn add(&mut self, name: &[u8], entry: SymbolEntry) -> u32 {
        let index = self.len;
        if let Some(section) = entry.encode(self.names.add(name), &mut self.entries) {
            self.extended_indices.resize(4 * index as usize, 0);
            self.extended_indices.extend(section.to_le_bytes());
        }
        self.len += 1;
        self.locals += u32::from(entry.binding == elf::STB_LOCAL);
        self.has_gnu_extensions |= entry.kind == elf::STT_GNU_IFUNC || entry.binding == elf::STB_GNU_UNIQUE;
        index
    }
}

/// Collects a file's sections, and then writes its headers.
pub struct FileWriter {
    /// The offset in the file of `bytes`.
    start: u64,
    bytes: Vec<u8>,
    sections: Vec<SectionHeader>,
    section_names: Strings,
    has_gnu_extensions: bool,
}

impl FileWriter {
    /// The caller has the first `start` bytes of the file, with room for the file header and the program headers.
    pub fn after(start: u64, has_gnu_extensions: bool) -> Self {
        Self { start, bytes: Vec::new(), sections: Vec::new(), section_names: Strings::default(), has_gnu_extensions }
    }

    pub fn next_section_index(&self) -> u32 {
        self.sections.len() as u32 + 1
    }

    /// Adds the header of a section that is in the file already.
    pub fn describe(&mut self, name: &[u8], header: SectionHeader) {
        self.has_gnu_extensions |= header.sh_flags.contains(elf::SHF_GNU_RETAIN);
        self.sections.push(SectionHeader { sh_name: self.section_names.add(name), ..header });
    }

    /// Adds a section at the end of the file. Zeros follow `contents` if `header` gives a larger size.
    pub fn append(&mut self, name: &[u8], header: SectionHeader, contents: &[u8]) {
        let sh_size = header.sh_size.max(contents.len() as u64);
        // Nothing maps these sections, so the file need only align the fields in them.
        let offset = self.align(header.sh_addralign.clamp(1, 16));
        if header.sh_type != elf::SHT_NOBITS {
            self.bytes.extend_from_slice(contents);
            self.bytes.resize((offset - self.start + sh_size) as usize, 0);
        }
        self.describe(name, SectionHeader { sh_offset: offset, sh_size, ..header });
    }

    /// Adds `.symtab` as the next section, and its other tables after it.
    pub fn append_symbols(&mut self, mut symbols: SymbolTable) {
        let index = self.next_section_index();
        self.has_gnu_extensions |= symbols.has_gnu_extensions;
        self.append(b".symtab", ENCODER.symtab_section_header(index + 1, symbols.locals), &symbols.entries);
        self.append(b".strtab", ENCODER.strtab_section_header(), symbols.names.bytes());
        if !symbols.extended_indices.is_empty() {
            symbols.extended_indices.resize(4 * symbols.len as usize, 0);
            self.append(b".symtab_shndx", ENCODER.symtab_shndx_section_header(index), &symbols.extended_indices);
        }
    }

    /// Pads the file, and gives its size.
    fn align(&mut self, align: u64) -> u64 {
        let size = (self.start + self.bytes.len() as u64).next_multiple_of(align);
        self.bytes.resize((size - self.start) as usize, 0);
        size
    }

    /// Gives the headers that start the file, and all that follows the caller's part.
    pub fn finish(mut self, e_type: FileType, e_entry: u64, segments: &[ProgramHeader]) -> (Vec<u8>, Vec<u8>) {
        let shstrtab_index = self.next_section_index();
        let sh_name = self.section_names.add(b".shstrtab");
        let (sh_offset, sh_size) = (self.align(1), self.section_names.bytes().len() as u64);
        self.sections.push(SectionHeader { sh_name, sh_offset, sh_size, ..ENCODER.strtab_section_header() });
        self.bytes.extend_from_slice(self.section_names.bytes());

        let layout = FileHeaderLayout {
            e_phoff: if segments.is_empty() { 0 } else { ENCODER.file_header_size() },
            segment_num: segments.len() as u32,
            e_shoff: self.align(8),
            section_num: self.next_section_index(),
            shstrtab_index,
        };
        ENCODER.null_section_header(&mut self.bytes, &layout);
        for section in &self.sections {
            ENCODER.section_header(&mut self.bytes, section);
        }

        let os_abi = if self.has_gnu_extensions { elf::ELFOSABI_GNU } else { elf::ELFOSABI_NONE };
        let header = FileHeader { os_abi, e_type, e_machine: elf::EM_X86_64, e_entry, ..FileHeader::default() };
        let mut start = Vec::new();
        ENCODER.file_header(&mut start, &header, &layout).expect("a file with section headers can give any count");
        for segment in segments {
            ENCODER.program_header(&mut start, segment);
        }
        (start, self.bytes)
    }
}
