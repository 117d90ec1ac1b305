//! The dynamic section, which tells the loader where everything else is.

use std::os::unix::ffi::OsStrExt;

use object::elf::{self, DynamicTag, SectionType};

use super::dynamic_symbols::DynamicSymbols;
use super::made::{
    DYNAMIC, DYNAMIC_STRINGS, DYNAMIC_SYMBOLS, FINI_ARRAY, INIT_ARRAY, INTERPRETER, Made, PREINIT_ARRAY, RELOCATIONS,
    Role,
};
use super::options::Output;
use super::program::Program;
use super::start_up::{self, PIECEWISE_FUNCTIONS};
use super::tables::{RELOCATION_SIZE, Tables};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::elf::{ENCODER, Strings};
use crate::symbols::{NameId, Symbolic};

const GLIBC_LOADER: &[u8] = b"/lib64/ld-linux-x86-64.so.2";
const MUSL_LOADER: &[u8] = b"/lib/ld-musl-x86_64.so.1";

pub struct Dynamic<'a> {
    pub symbols: DynamicSymbols<'a>,
    pub entries: Vec<(DynamicTag, Entry)>,
    strings: Strings,
    /// With a zero at its end, or empty.
    interpreter: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Entry {
    Number(u64),
    Made(Role),
    Symbol(NameId),
    SectionAddress(&'static [u8]),
    SectionSize(&'static [u8]),
}

/// A table whose bytes do not depend on the layout: its name, type, alignment, bytes and `sh_info`, and its tag.
type Filled<'t> = (&'static [u8], SectionType, u64, &'t [u8], u32, DynamicTag);

impl<'a> Dynamic<'a> {
    pub fn build(program: Program<'a>, tables: &Tables<'a>) -> Result<Option<Self>> {
        if !program.has_dynamic_section() {
            return Ok(None);
        }
        let mut strings = Strings::default();
        let symbols = DynamicSymbols::build(program, tables, &mut strings)?;
        let mut dynamic = Self { symbols, entries: Vec::new(), strings, interpreter: Vec::new() };
        dynamic.add_libraries(program);
        dynamic.add_tables();
        dynamic.add_relocations(tables);
        dynamic.add_initializers(program)?;
        dynamic.add_flags(program, tables);
        dynamic.add_number(elf::DT_NULL, 0);
        Ok(Some(dynamic))
    }

    pub fn pieces(&self) -> Vec<Made<'_>> {
        let size = (1 + self.symbols.symbols.len() as u64) * ENCODER.sym_size();
        let mut pieces = vec![
            Made::filled(INTERPRETER, elf::SHT_PROGBITS, 1, &self.interpreter),
            Made { info: 1, ..Made::table(Role::DynamicSymbols, DYNAMIC_SYMBOLS, elf::SHT_DYNSYM, 8, size) },
            Made::table(Role::Dynamic, DYNAMIC, elf::SHT_DYNAMIC, 8, self.entries.len() as u64 * ENCODER.dyn_size())
                .relro(),
        ];
        pieces.extend(
            self.filled()
                .map(|(name, kind, align, bytes, info, _)| Made { info, ..Made::filled(name, kind, align, bytes) }),
        );
        pieces.retain(|piece| piece.shape.size != 0);
        pieces
    }

    fn filled(&self) -> impl Iterator<Item = Filled<'_>> {
        let DynamicSymbols {
            gnu_hash,
            system_v_hash,
            version_indices,
            version_definitions: own,
            version_needs: needs,
            ..
        } = &self.symbols;
        let tables: [Filled; 6] = [
            (b".gnu.hash", elf::SHT_GNU_HASH, 8, gnu_hash, 0, elf::DT_GNU_HASH),
            (b".hash", elf::SHT_HASH, 8, system_v_hash, 0, elf::DT_HASH),
            (b".gnu.version", elf::SHT_GNU_VERSYM, 2, version_indices, 0, elf::DT_VERSYM),
            (b".gnu.version_d", elf::SHT_GNU_VERDEF, 8, &own.0, own.1, elf::DT_VERDEF),
            (b".gnu.version_r", elf::SHT_GNU_VERNEED, 8, &needs.0, needs.1, elf::DT_VERNEED),
            (DYNAMIC_STRINGS, elf::SHT_STRTAB, 1, self.strings.bytes(), 0, elf::DT_STRTAB),
        ];
        tables.into_iter().filter(|table| !table.3.is_empty())
    }

    fn add_number(&mut self, tag: DynamicTag, number: u64) {
        self.entries.push((tag, Entry::Number(number)));
    }

    fn add_string(&mut self, tag: DynamicTag, string: &[u8]) {
        let offset = self.strings.add(string);
        self.add_number(tag, offset.into());
    }

    fn add_libraries(&mut self, program: Program) {
        let options = program.options();
        program.needed_libraries().for_each(|library| self.add_string(elf::DT_NEEDED, library.soname()));
        let run_paths: Vec<_> = options.run_paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        // A static glibc asserts that there is none.
        if !run_paths.is_empty() && program.live.is_dynamic {
            self.add_string(
                if options.has_old_run_paths { elf::DT_RPATH } else { elf::DT_RUNPATH },
                &run_paths.join(&b':'),
            );
        }
        if let Output::SharedLibrary { soname } = &options.output {
            soname.iter().for_each(|soname| self.add_string(elf::DT_SONAME, soname));
            return;
        }
        // The loader puts its list of libraries here, for debuggers.
        self.add_number(elf::DT_DEBUG, 0);
        if program.live.is_dynamic {
            let is_musl =
                program.needed_libraries().any(|it| matches!(it.soname(), b"libc.so" | b"libc.musl-x86_64.so.1"));
            let default = if is_musl { MUSL_LOADER } else { GLIBC_LOADER };
            self.interpreter =
                [options.dynamic_linker.as_ref().map_or(default, |it| it.as_os_str().as_bytes()), b"\0"].concat();
        }
    }

    fn add_tables(&mut self) {
        let addresses: Vec<_> = self.filled().map(|(name, .., tag)| (tag, Entry::SectionAddress(name))).collect();
        self.entries.extend(addresses);
        self.entries.push((elf::DT_SYMTAB, Entry::Made(Role::DynamicSymbols)));
        self.add_number(elf::DT_SYMENT, ENCODER.sym_size());
        self.add_number(elf::DT_STRSZ, self.strings.bytes().len() as u64);
        let counts = [
            (elf::DT_VERDEFNUM, self.symbols.version_definitions.1),
            (elf::DT_VERNEEDNUM, self.symbols.version_needs.1),
        ];
        counts.into_iter().filter(|it| it.1 != 0).for_each(|(tag, count)| self.add_number(tag, count.into()));
    }

    fn add_relocations(&mut self, tables: &Tables) {
        if tables.relocation_count() != 0 {
            self.entries.extend([
                (elf::DT_RELA, Entry::SectionAddress(RELOCATIONS)),
                (elf::DT_RELASZ, Entry::SectionSize(RELOCATIONS)),
            ]);
            self.add_number(elf::DT_RELAENT, RELOCATION_SIZE);
            self.add_number(elf::DT_RELACOUNT, tables.count(elf::R_X86_64_RELATIVE) as u64);
        }
        if tables.lazy_count() != 0 {
            self.entries.extend([
                (elf::DT_PLTGOT, Entry::Made(Role::LazyGot)),
                (elf::DT_JMPREL, Entry::Made(Role::LazyRelocations)),
            ]);
            self.add_number(elf::DT_PLTRELSZ, tables.lazy_count() * RELOCATION_SIZE);
            self.add_number(elf::DT_PLTREL, elf::DT_RELA.0 as u64);
        }
    }

    fn add_initializers(&mut self, program: Program) -> Result<()> {
        if program.is_shared() && program.find_piece(PREINIT_ARRAY).is_some() {
            let message = "a shared library cannot have a `.preinit_array`: the loader runs only the executable's";
            return Err(Diagnostic::new(ErrorKind::Link, message).help("use `.init_array`"));
        }
        for (name, address, size) in [
            (PREINIT_ARRAY, elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            (INIT_ARRAY, elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (FINI_ARRAY, elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ] {
            if program.find_piece(name).is_some() {
                self.entries.extend([(address, Entry::SectionAddress(name)), (size, Entry::SectionSize(name))]);
            }
        }
        let chosen = [(elf::DT_INIT, &program.options().initializer), (elf::DT_FINI, &program.options().finalizer)];
        for (function, (tag, name)) in PIECEWISE_FUNCTIONS.into_iter().zip(chosen) {
            let start = match name {
                Some(name) => {
                    program.graph.global(name).filter(|(_, target)| target.is_defined_here()).map(|(id, _)| id)
                }
                None => start_up::start_of(program, function),
            };
            self.entries.extend(start.map(|start| (tag, Entry::Symbol(start))));
        }
        Ok(())
    }

    fn add_flags(&mut self, program: Program, tables: &Tables) {
        let (options, is_shared) = (program.options(), program.is_shared());
        let is_symbolic = is_shared && options.rules.symbolic == Symbolic::All && options.rules.dynamic_list.is_empty();
        let flags = [
            (!tables.is_lazy, elf::DF_BIND_NOW.0, elf::DF_1_NOW.0),
            (is_shared && tables.count(elf::R_X86_64_TPOFF64) != 0, elf::DF_STATIC_TLS.0, 0),
            (is_symbolic, elf::DF_SYMBOLIC.0, 0),
            (!is_shared && program.live.is_movable, 0, elf::DF_1_PIE.0),
            (options.loader_flags & elf::DF_1_ORIGIN.0 != 0, elf::DF_ORIGIN.0, 0),
        ];
        let set = flags.into_iter().filter(|flag| flag.0);
        let (flags, more_flags) = set.fold((0, options.loader_flags), |all, flag| (all.0 | flag.1, all.1 | flag.2));
        for (tag, bits) in [(elf::DT_FLAGS, flags), (elf::DT_FLAGS_1, more_flags)].into_iter().filter(|it| it.1 != 0) {
            self.add_number(tag, bits);
        }
    }
}
