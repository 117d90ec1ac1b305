//! What a shared library defines and needs. Names are found through the library's own hash table, so a link touches
//! only a few of its pages.

use bstr::ByteSlice;
use object::elf::{self, Sym64, SymbolType};
use object::read::elf::{
    FileHeader, GnuHashTable, HashTable, SectionHeader, SectionTable, Sym, SymbolTable, Version, VersionTable,
};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

use super::{Fault, Header, executable_as_input, header, in_file};
use crate::base::Result;

pub struct SharedLibrary<'a> {
    /// For messages.
    pub name: String,
    soname: Option<&'a [u8]>,
    /// The names of the libraries that the loader brings with it.
    pub dependencies: Vec<&'a [u8]>,
    /// The folders, between colons, in which the loader looks for those.
    pub run_path: Option<&'a [u8]>,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    versions: VersionTable<'a, Header>,
    hash: Hash<'a>,
}

enum Hash<'a> {
    Gnu(GnuHashTable<'a, Header>),
    SystemV(HashTable<'a, Header>),
}

/// A symbol that a shared library defines.
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    pub kind: SymbolType,
    pub address: u64,
    pub size: u64,
    /// The library's own references go to its own copy, whoever else defines the name.
    pub is_protected: bool,
    is_weak: bool,
    section: SectionIndex,
}

impl<'a> SharedLibrary<'a> {
    /// If the library has no soname, programs will ask the loader for `name`.
    pub fn read(name: &str, bytes: &'a [u8]) -> Result<Self> {
        in_file(name, || {
            let sections = header(bytes)?.sections(LE, bytes)?;
            if sections.is_empty() {
                let help = "link against a copy that still has them";
                return Err(Fault::unsupported("a shared library without section headers", help));
            }
            let (mut soname, mut run_path, mut dependencies) = (None, None, Vec::new());
            let dynamic = sections.dynamic_table(LE, bytes)?;
            for entry in &dynamic {
                match entry.tag {
                    elf::DT_SONAME => soname = Some(dynamic.string(entry)?),
                    elf::DT_NEEDED => dependencies.push(dynamic.string(entry)?),
                    elf::DT_RUNPATH | elf::DT_RPATH => run_path = Some(dynamic.string(entry)?),
                    elf::DT_FLAGS_1 if entry.val & elf::DF_1_PIE.0 != 0 => return Err(executable_as_input()),
                    _ => {}
                }
            }
            let hash = match sections.gnu_hash(LE, bytes)? {
                Some((table, _)) => Hash::Gnu(table),
                None => Hash::SystemV(sections.hash(LE, bytes)?.ok_or_else(|| Fault::damaged("no hash table"))?.0),
            };
            let symbols = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
            let versions = sections.versions(LE, bytes)?.unwrap_or_default();
            Ok(Self { name: name.to_owned(), soname, dependencies, run_path, sections, symbols, versions, hash })
        })
    }

    /// The name that the loader knows it by.
    pub fn soname(&self) -> &[u8] {
        self.soname.unwrap_or(self.name.as_bytes())
    }

    /// Whether loading this library loads `other` too.
    pub fn depends_on(&self, other: &SharedLibrary) -> bool {
        self.dependencies.contains(&other.soname())
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.find(name).is_some()
    }

    /// Whether it has a variable that can stand for a common symbol of this name and size. As in GNU ld, one that is weak
    /// or only zeros, and so may have been common itself, cannot.
    pub fn defines_variable(&self, name: &[u8], size: u64) -> bool {
        let is_stored =
            |it: &Export| self.sections.section(it.section).is_ok_and(|it| it.sh_type(LE) != elf::SHT_NOBITS);
        self.find(name).is_some_and(|it| it.kind == elf::STT_OBJECT && it.size >= size && !it.is_weak && is_stored(&it))
    }

    /// Whether it is glibc's or musl's `libc` or `libm`.
    pub fn is_standard(&self) -> bool {
        let file = self.soname().rsplit_str("/").next().unwrap_or_default();
        file.starts_with(b"libc.") || file.starts_with(b"libm.")
    }

    /// The default version of `name`, or the one that `name@VERSION` asks for.
    pub fn find(&self, name: &[u8]) -> Option<Export<'a>> {
        self.find_version(name, None).or_else(|| {
            let (name, wanted) = name.split_once_str("@")?;
            self.find_version(name, Some(self.all_versions().find(|version| version.name() == wanted)?))
        })
    }

    fn find_version(&self, name: &[u8], version: Option<&Version>) -> Option<Export<'a>> {
        let (index, symbol) = match &self.hash {
            Hash::Gnu(table) => table.find(LE, name, elf::gnu_hash(name), version, &self.symbols, &self.versions),
            Hash::SystemV(table) => table.find(LE, name, elf::hash(name), version, &self.symbols, &self.versions),
        }?;
        self.export(index, symbol)
    }

    fn export(&self, index: SymbolIndex, symbol: &Sym64<LE>) -> Option<Export<'a>> {
        if symbol.is_undefined(LE) || symbol.is_local() {
            return None;
        }
        Some(Export {
            name: self.symbols.symbol_name(LE, symbol).ok()?,
            version: self.versions.version(self.versions.version_index(LE, index).index()).ok()?.map(Version::name),
            kind: symbol.st_type(),
            address: symbol.st_value(LE),
            size: symbol.st_size(LE),
            is_protected: symbol.st_visibility() == elf::STV_PROTECTED,
            is_weak: symbol.is_weak(),
            section: SectionIndex(symbol.st_shndx(LE).0.into()),
        })
    }

    /// The variables at the addresses that `wanted` accepts, under all of their names.
    pub fn variables_at(&self, wanted: impl Fn(u64) -> bool) -> impl Iterator<Item = Export<'a>> {
        self.symbols
            .enumerate()
            .filter(move |(_, symbol)| symbol.st_type() == elf::STT_OBJECT && wanted(symbol.st_value(LE)))
            .filter(|&(index, _)| !self.versions.version_index(LE, index).is_hidden())
            .filter_map(|(index, symbol)| self.export(index, symbol))
    }

    /// The alignment that a copy of the variable needs. ELF does not record it, so this is the most it can have had.
    pub fn alignment(&self, variable: &Export) -> u64 {
        let of_section = self.sections.section(variable.section).map_or(1, |section| section.sh_addralign(LE));
        1 << (variable.address | of_section.max(1)).trailing_zeros()
    }

    pub fn is_read_only(&self, variable: &Export) -> bool {
        self.sections.section(variable.section).is_ok_and(|section| {
            !section.sh_flags(LE).contains(elf::SHF_WRITE)
                || self.sections.section_name(LE, section) == Ok(b".data.rel.ro")
        })
    }

    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    /// The names that [`Self::defines`] accepts, without their versions.
    pub fn defined_names(&self) -> impl Iterator<Item = &'a [u8]> {
        let current =
            self.symbols.enumerate().filter(|&(index, _)| !self.versions.version_index(LE, index).is_hidden());
        current.filter_map(|(index, symbol)| Some(self.export(index, symbol)?.name))
    }

    /// The names that the library cannot do without and leaves to others to define, each with the version it asks for.
    pub fn needs(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        self.undefined().filter(|(_, symbol)| !symbol.is_weak()).filter_map(|(index, symbol)| {
            let version = self.versions.version(self.versions.version_index(LE, index).index()).ok().flatten();
            Some((self.symbols.symbol_name(LE, symbol).ok()?, version.map(Version::name)))
        })
    }

    /// Whether the loader could bind one of another library's [`Self::needs`] to it.
    pub fn supplies(&self, (name, version): (&[u8], Option<&[u8]>)) -> bool {
        let mut versions = self.all_versions().filter(|it| version.is_none_or(|wanted| it.name() == wanted));
        self.defines(name) || versions.any(|version| self.find_version(name, Some(version)).is_some())
    }

    fn all_versions(&self) -> impl Iterator<Item = &Version<'a>> {
        (2..).map_while(|index| self.versions.version(elf::VersionIndex(index)).ok()?)
    }

    /// The names that the library leaves to others to define, weak ones included.
    pub fn references(&self) -> impl Iterator<Item = &'a [u8]> {
        self.undefined().flat_map(|(_, symbol)| self.symbols.symbol_name(LE, symbol))
    }

    fn undefined(&self) -> impl Iterator<Item = (SymbolIndex, &'a Sym64<LE>)> {
        // Undefined symbols come before those in a GNU hash table. An empty table may give any base.
        let end = match &self.hash {
            Hash::Gnu(table) if table.symbol_base() > 1 => table.symbol_base() as usize,
            _ => self.symbols.len(),
        };
        self.symbols.enumerate().take(end).skip(1).filter(|(_, symbol)| symbol.is_undefined(LE))
    }
}
