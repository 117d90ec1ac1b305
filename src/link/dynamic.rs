//! What the loader reads: the dynamic symbols with their hash table and versions, and the dynamic section.

use std::os::unix::ffi::OsStrExt;

use object::elf::{self, DynamicTag, VersionIndex};
use object::write::elf::{GnuHashTable, Vernaux, Verneed};

use super::Output;
use super::image::Image;
use super::model::{Address, Link, Piece, PieceId, Target, TargetId, Usage};
use super::sections::{FINI_ARRAY, INIT_ARRAY, PREINIT_ARRAY};
use super::start_up::{self, PIECEWISE_FUNCTIONS};
use super::tables::Tables;
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::elf::{ENCODER, Strings};

pub const SECTION: &[u8] = b".dynamic";
pub const INTERPRETER: &[u8] = b".interp";
pub const SYMBOLS: &[u8] = b".dynsym";
pub const STRINGS: &[u8] = b".dynstr";

const GLIBC_LOADER: &[u8] = b"/lib64/ld-linux-x86-64.so.2";
const MUSL_LOADER: &[u8] = b"/lib/ld-musl-x86_64.so.1";

pub struct Dynamic {
    /// With the offsets of their names, and without the null symbol.
    symbols: Vec<(TargetId, u32)>,
    symbol_table: PieceId,
    entries: Vec<(DynamicTag, Entry)>,
    section: PieceId,
}

#[derive(Clone, Copy)]
enum Entry {
    Number(u64),
    Piece(PieceId),
    Target(TargetId),
    SectionAddress(&'static [u8]),
    SectionSize(&'static [u8]),
}

struct Builder<'l, 'a> {
    link: &'l mut Link<'a>,
    strings: Strings,
    entries: Vec<(DynamicTag, Entry)>,
}

impl Dynamic {
    pub fn build(link: &mut Link, tables: &Tables) -> Result<Option<Self>> {
        if !link.has_dynamic_section() {
            return Ok(None);
        }
        let mut builder = Builder { link, strings: Strings::default(), entries: Vec::new() };
        builder.add_libraries();
        let (symbols, symbol_table) = builder.add_symbols();
        builder.add_versions(&symbols)?;
        builder.add_relocations(tables);
        builder.add_initializers()?;
        builder.add_flags(tables);

        let strings = builder.strings.bytes().to_vec();
        builder.add_number(elf::DT_STRSZ, strings.len() as u64);
        builder.add_table(elf::DT_STRTAB, Piece::filled_table(STRINGS, elf::SHT_STRTAB, 1, strings));
        builder.add_number(elf::DT_NULL, 0);
        let Builder { link, entries, .. } = builder;
        let section = Piece::table(SECTION, elf::SHT_DYNAMIC, 8, entries.len() as u64 * ENCODER.dyn_size());
        let section = link.pieces.push(Piece { flags: section.flags | elf::SHF_WRITE, is_relro: true, ..section });
        Ok(Some(Self { symbols, symbol_table, entries, section }))
    }

    pub fn write(&self, image: &mut Image) {
        let (link, layout) = (image.link, image.layout);
        let mut bytes = Vec::new();
        ENCODER.null_symbol(&mut bytes);
        for &(id, name) in &self.symbols {
            image.dynamic_symbol(&link.targets[id]).encode(name, &mut bytes);
        }
        image.contents(self.symbol_table).copy_from_slice(&bytes);

        bytes.clear();
        for &(tag, entry) in &self.entries {
            let value = match entry {
                Entry::Number(number) => number,
                Entry::Piece(piece) => layout.address(piece),
                Entry::Target(target) => image.address(&link.targets[target]),
                Entry::SectionAddress(name) => layout.section(name).map_or(0, |section| section.address),
                Entry::SectionSize(name) => layout.section(name).map_or(0, |section| section.size),
            };
            ENCODER.dynamic(&mut bytes, tag, value).expect("a 64-bit entry holds any value");
        }
        image.contents(self.section).copy_from_slice(&bytes);
    }
}

impl<'a> Builder<'_, 'a> {
    fn add_number(&mut self, tag: DynamicTag, number: u64) {
        self.entries.push((tag, Entry::Number(number)));
    }

    fn add_string(&mut self, tag: DynamicTag, string: &[u8]) {
        let offset = self.strings.add(string);
        self.add_number(tag, offset.into());
    }

    fn add_table(&mut self, tag: DynamicTag, table: Piece<'a>) -> PieceId {
        let piece = self.link.pieces.push(table);
        self.entries.push((tag, Entry::Piece(piece)));
        piece
    }

    fn add_libraries(&mut self) {
        let sonames: Vec<_> = self.link.needed_libraries().map(|(_, library)| library.soname()).collect();
        for soname in &sonames {
            self.add_string(elf::DT_NEEDED, soname);
        }
        let run_paths: Vec<_> = self.link.options.run_paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        // A static glibc asserts that there is none.
        if !run_paths.is_empty() && self.link.is_dynamic() {
            self.add_string(elf::DT_RUNPATH, &run_paths.join(&b':'));
        }
        if let Output::SharedLibrary { soname } = &self.link.options.output {
            soname.iter().for_each(|soname| self.add_string(elf::DT_SONAME, soname));
            return;
        }
        // The loader puts its list of libraries here, for debuggers.
        self.add_number(elf::DT_DEBUG, 0);
        if self.link.is_dynamic() {
            let is_musl = sonames.iter().any(|&soname| matches!(soname, b"libc.so" | b"libc.musl-x86_64.so.1"));
            let default = if is_musl { MUSL_LOADER } else { GLIBC_LOADER };
            let path = self.link.options.dynamic_linker.as_ref().map_or(default, |path| path.as_os_str().as_bytes());
            self.link.pieces.push(Piece::filled_table(INTERPRETER, elf::SHT_PROGBITS, 1, [path, b"\0"].concat()));
        }
    }

    fn add_symbols(&mut self) -> (Vec<(TargetId, u32)>, PieceId) {
        // What others may bind to is in the hash table, at the end of the symbol table and in the order of its buckets.
        let (mut ids, mut hashed) = (Vec::new(), Vec::new());
        for (id, target) in self.link.targets.entries() {
            let is_imported = target.usage != Usage::Unused && self.link.address_of(target) == Address::Dynamic;
            if target.is_exported || is_imported && (target.copy.is_some() || target.plt_is_address) {
                hashed.push((id, elf::gnu_hash(loader_name(target))));
            } else if is_imported {
                ids.push(id);
            }
        }
        let symbol_count = hashed.len() as u32;
        let table = GnuHashTable {
            bucket_count: symbol_count / 4 + 1,
            // At least 12 bits a symbol, which rejects most absent names.
            bloom_count: (symbol_count / 5 + 1).next_power_of_two(),
            bloom_shift: 26,
            symbol_base: 1 + ids.len() as u32,
            symbol_count,
        };
        hashed.sort_by_key(|&(_, hash)| hash % table.bucket_count);
        let mut bytes = Vec::new();
        ENCODER.gnu_hash_table(&mut bytes, &table, |index| hashed[index as usize].1);
        self.add_table(elf::DT_GNU_HASH, Piece::filled_table(b".gnu.hash", elf::SHT_GNU_HASH, 8, bytes));

        ids.extend(hashed.into_iter().map(|(id, _)| id));
        let mut symbols = Vec::with_capacity(ids.len());
        for (index, id) in (1..).zip(ids) {
            self.link.targets[id].dynamic_index = index;
            symbols.push((id, self.strings.add(loader_name(&self.link.targets[id]))));
        }
        let size = (1 + symbols.len() as u64) * ENCODER.sym_size();
        self.add_number(elf::DT_SYMENT, ENCODER.sym_size());
        (symbols, self.add_table(elf::DT_SYMTAB, Piece { info: 1, ..Piece::table(SYMBOLS, elf::SHT_DYNSYM, 8, size) }))
    }

    /// Records the version of each import. Without one, glibc's loader would bind the oldest.
    fn add_versions(&mut self, symbols: &[(TargetId, u32)]) -> Result<()> {
        let version_of = |&(id, _): &(TargetId, u32)| {
            self.link.targets[id].import().and_then(|import| Some((import.library, import.export.version?)))
        };
        let mut versions: Vec<_> = symbols.iter().filter_map(version_of).collect();
        versions.sort();
        versions.dedup();
        if versions.is_empty() {
            return Ok(());
        }
        if versions.len() + 2 > usize::from(elf::VERSYM_VERSION) {
            return Err(Diagnostic::new(ErrorKind::Limit, "the imports have more symbol versions than ELF can number"));
        }
        // Indices 0 and 1 mean local and unversioned.
        let index_of = |version| VersionIndex(2 + versions.partition_point(|&other| other < version) as u16);

        let mut indices = Vec::new();
        ENCODER.gnu_versym(&mut indices, elf::VER_NDX_LOCAL.into());
        for symbol in symbols {
            ENCODER.gnu_versym(&mut indices, version_of(symbol).map_or(elf::VER_NDX_GLOBAL, index_of).into());
        }
        let mut needs = Vec::new();
        let by_library: Vec<_> = versions.chunk_by(|one, other| one.0 == other.0).collect();
        for (position, group) in by_library.iter().enumerate() {
            let file = self.strings.add(self.link.libraries[group[0].0].soname());
            let need = Verneed { version: elf::VER_NEED_CURRENT, aux_count: group.len() as u16, file };
            ENCODER.gnu_verneed(&mut needs, position + 1 < by_library.len(), &need);
            for (position, &version @ (_, name)) in group.iter().enumerate() {
                let (index, hash, name) = (index_of(version), elf::hash(name), self.strings.add(name));
                let version = Vernaux { flags: elf::VersionFlags::default(), index, name, hash };
                ENCODER.gnu_vernaux(&mut needs, position + 1 < group.len(), &version);
            }
        }
        self.add_table(elf::DT_VERSYM, Piece::filled_table(b".gnu.version", elf::SHT_GNU_VERSYM, 2, indices));
        let needs = Piece::filled_table(b".gnu.version_r", elf::SHT_GNU_VERNEED, 8, needs);
        self.add_table(elf::DT_VERNEED, Piece { info: by_library.len() as u32, ..needs });
        self.add_number(elf::DT_VERNEEDNUM, by_library.len() as u64);
        Ok(())
    }

    fn add_relocations(&mut self, tables: &Tables) {
        if let Some(table) = tables.relocation_table {
            self.entries.push((elf::DT_RELA, Entry::Piece(table)));
            self.add_number(elf::DT_RELASZ, self.link.pieces[table].size);
            self.add_number(elf::DT_RELAENT, ENCODER.rel_size(true));
            self.add_number(elf::DT_RELACOUNT, tables.count(elf::R_X86_64_RELATIVE) as u64);
        }
    }

    fn add_initializers(&mut self) -> Result<()> {
        let link = &*self.link;
        let exists = |name| link.live_pieces().any(|(_, piece)| piece.output_name == name && piece.size != 0);
        if link.is_shared() && exists(PREINIT_ARRAY) {
            let message = "a shared library cannot have a `.preinit_array`: the loader runs only the executable's";
            return Err(Diagnostic::new(ErrorKind::Link, message).help("use `.init_array`"));
        }
        for (name, address, size) in [
            (PREINIT_ARRAY, elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            (INIT_ARRAY, elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (FINI_ARRAY, elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ] {
            if exists(name) {
                self.entries.extend([(address, Entry::SectionAddress(name)), (size, Entry::SectionSize(name))]);
            }
        }
        for (function, tag) in PIECEWISE_FUNCTIONS.into_iter().zip([elf::DT_INIT, elf::DT_FINI]) {
            self.entries.extend(start_up::start_of(link, function).map(|start| (tag, Entry::Target(start))));
        }
        Ok(())
    }

    fn add_flags(&mut self, tables: &Tables) {
        let (mut flags, mut more_flags) = (elf::DF_BIND_NOW, elf::DF_1_NOW);
        if self.link.is_shared() {
            if tables.count(elf::R_X86_64_TPOFF64) != 0 {
                flags |= elf::DF_STATIC_TLS;
            }
        } else if self.link.is_movable() {
            more_flags |= elf::DF_1_PIE;
        }
        self.add_number(elf::DT_FLAGS, flags.0);
        self.add_number(elf::DT_FLAGS_1, more_flags.0);
    }
}

/// An import's own name may have a version after it.
fn loader_name<'a>(target: &Target<'a>) -> &'a [u8] {
    target.import().map_or(target.name, |import| import.export.name)
}
