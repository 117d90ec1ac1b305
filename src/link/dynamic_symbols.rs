//! The symbols that the loader sees, with their hash tables and their versions.

use bstr::{BString, ByteSlice};
use indexmap::IndexSet;
use object::elf::{self, VersionIndex, VersymIndex};
use object::write::elf::{GnuHashTable, Verdef, Vernaux, Verneed};
use rustc_hash::FxBuildHasher;

use super::liveness::Usage;
use super::options::{HashStyle, Output};
use super::program::{Address, Program};
use super::tables::Tables;
use super::targets::{Definition, Target, TargetId};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, parallel};
use crate::elf::{ENCODER, Strings};
use crate::symbols::{self, ExportedName, Import, NameId};

/// How many names a thread takes at a time.
const BATCH: usize = 4096;

pub struct DynamicSymbols<'a> {
    /// Without the null symbol.
    pub symbols: Vec<DynamicSymbol<'a>>,
    /// Each name's index in the table, or zero.
    pub indices: IndexVec<NameId, u32>,
    /// Each of these is empty if the output has none.
    pub gnu_hash: Vec<u8>,
    pub system_v_hash: Vec<u8>,
    pub version_indices: Vec<u8>,
    /// With the number of their entries.
    pub version_definitions: (Vec<u8>, u32),
    pub version_needs: (Vec<u8>, u32),
}

#[derive(Clone, Copy)]
pub struct DynamicSymbol<'a> {
    pub source: Source<'a>,
    pub name_offset: u32,
    name: ExportedName<'a>,
    /// The library that has its version, unless the output has.
    library: Option<usize>,
    /// Only what others may bind to is in the hash table.
    hash: Option<u32>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Name(NameId),
    /// Another name of a copied variable. glibc writes `__environ`, and programs read `environ`.
    Alias(Import<'a>),
}

impl<'a> DynamicSymbols<'a> {
    pub fn build(program: Program<'a>, tables: &Tables<'a>, strings: &mut Strings) -> Result<Self> {
        let mut symbols = gather(program, tables);
        let hashed = symbols.iter().filter(|symbol| symbol.hash.is_some()).count() as u32;
        let table = GnuHashTable {
            bucket_count: hashed / 4 + 1,
            // At least 12 bits a symbol, which rejects most absent names.
            bloom_count: (hashed / 5 + 1).next_power_of_two(),
            bloom_shift: 26,
            symbol_base: 1 + symbols.len() as u32 - hashed,
            symbol_count: hashed,
        };
        // The hashed symbols come last, in the order of their buckets.
        symbols.sort_by_cached_key(|symbol| symbol.hash.map(|hash| hash % table.bucket_count));
        let mut indices = IndexVec::filled(0, program.graph.targets.globals.len());
        for (index, symbol) in (1..).zip(&mut symbols) {
            symbol.name_offset = strings.add(symbol.name.name);
            if let Source::Name(name) = symbol.source {
                indices[name] = index;
            }
        }
        let (mut gnu_hash, mut system_v_hash) = (Vec::new(), Vec::new());
        if program.options().hash_style != HashStyle::SystemV {
            let hash = |index| symbols[(table.symbol_base + index) as usize - 1].hash.unwrap_or_default();
            ENCODER.gnu_hash_table(&mut gnu_hash, &table, hash);
        }
        if program.options().hash_style != HashStyle::Gnu {
            let count = symbols.len() as u32 + 1;
            let hash = |index: u32| Some(elf::hash(symbols[index.checked_sub(1)? as usize].name.name));
            ENCODER.hash_table(&mut system_v_hash, count / 2 + 1, count, hash);
        }
        let (version_indices, version_definitions, version_needs) = Default::default();
        let mut built =
            Self { symbols, indices, gnu_hash, system_v_hash, version_indices, version_definitions, version_needs };
        built.add_versions(program, strings)?;
        Ok(built)
    }

    /// Records the version of each export and import. Without one, glibc's loader would bind the oldest.
    fn add_versions(&mut self, program: Program<'a>, strings: &mut Strings) -> Result<()> {
        let defined = self.defined_versions(program)?;
        let mut needed: Vec<_> = self.symbols.iter().filter_map(|it| it.library.zip(it.name.version)).collect();
        needed.sort();
        needed.dedup();
        if defined.is_empty() && needed.is_empty() {
            return Ok(());
        }
        // Indices 0 and 1 mean local and unversioned.
        if 2 + defined.len() + needed.len() > usize::from(elf::VERSYM_VERSION) {
            return Err(Diagnostic::new(ErrorKind::Limit, "the output has more symbol versions than ELF can number"));
        }
        let index_of = |library: Option<usize>, version| {
            let found = match library {
                Some(library) => defined.len() + needed.partition_point(|&other| other < (library, version)),
                None => defined.get_index_of(version).unwrap_or_default(),
            };
            VersionIndex(2 + found as u16)
        };
        ENCODER.gnu_versym(&mut self.version_indices, elf::VER_NDX_LOCAL.into());
        for DynamicSymbol { name, library, .. } in &self.symbols {
            let index = VersymIndex::from(name.version.map_or(elf::VER_NDX_GLOBAL, |it| index_of(*library, it)));
            ENCODER.gnu_versym(
                &mut self.version_indices,
                if name.is_old { index.with(elf::VERSYM_HIDDEN) } else { index },
            );
        }

        if !defined.is_empty() {
            self.version_definitions = (definitions(program, &defined, strings), defined.len() as u32 + 1);
        }
        let by_library: Vec<_> = needed.chunk_by(|one, other| one.0 == other.0).collect();
        let (needs, count) = &mut self.version_needs;
        *count = by_library.len() as u32;
        for (position, group) in by_library.iter().enumerate() {
            let file = strings.add(program.graph.inputs.symbols.all_libraries()[group[0].0].soname());
            let need = Verneed { version: elf::VER_NEED_CURRENT, aux_count: group.len() as u16, file };
            ENCODER.gnu_verneed(needs, position + 1 < by_library.len(), &need);
            for (position, &(library, name)) in group.iter().enumerate() {
                let (index, hash, name) = (index_of(Some(library), name), elf::hash(name), strings.add(name));
                let version = Vernaux { flags: elf::VersionFlags::default(), index, name, hash };
                ENCODER.gnu_vernaux(needs, position + 1 < group.len(), &version);
            }
        }
        Ok(())
    }

    /// Those of the version script, and those that an executable's symbols state.
    fn defined_versions(&self, program: Program<'a>) -> Result<IndexSet<&'a [u8], FxBuildHasher>> {
        let rules = &program.options().rules;
        let named = rules.default_version.iter().chain(rules.version_script.nodes.iter().flat_map(|node| &node.name));
        let mut versions: IndexSet<_, _> = named.map(|name| name.as_slice()).collect();
        for symbol in self.symbols.iter().filter(|symbol| symbol.library.is_none()) {
            if let (Some(version), Source::Name(id)) = (symbol.name.version, symbol.source)
                && versions.insert(version)
                && program.is_shared()
            {
                let file =
                    program.graph.origin(TargetId::Global(id)).map_or("", |it| program.graph.inputs.file_name(it.0));
                let (name, version) = (symbol.name.name.as_bstr(), version.as_bstr());
                let message = format!("{file} gives `{name}` the version `{version}`, which no version script defines");
                return Err(Diagnostic::new(ErrorKind::Link, message).help("define it with `--version-script`"));
            }
        }
        Ok(versions)
    }
}

fn gather<'a>(program: Program<'a>, tables: &Tables<'a>) -> Vec<DynamicSymbol<'a>> {
    let (table, targets) = (program.graph.inputs.symbols, program.graph.targets);
    let symbol = |source, name: ExportedName<'a>, library, is_hashed: bool| DynamicSymbol {
        source,
        name_offset: 0,
        name,
        library,
        hash: is_hashed.then(|| elf::gnu_hash(name.name)),
    };
    let imported = |source, Import { library, export }: Import<'a>, is_hashed| {
        symbol(
            source,
            ExportedName { name: export.name, version: export.version, is_old: false },
            Some(library),
            is_hashed,
        )
    };
    let export = |(batch, targets): (usize, &[Target])| {
        let exported =
            (batch * BATCH..).map(NameId::new).zip(targets).filter(|(_, target)| program.is_exported(target));
        exported.map(|(id, _)| symbol(Source::Name(id), table.exported_name(id), None, true)).collect::<Vec<_>>()
    };
    let mut symbols =
        parallel::each(program.graph.inputs.threads, targets.globals.chunks(BATCH).enumerate(), export).concat();

    for &id in targets.outside_sections.iter().filter(|&&id| program.live.usage(id) != Usage::Unused) {
        let target = program.target(TargetId::Global(id));
        if let Some(import) = targets.import(&target) {
            let is_here = tables.copy_of(import).is_some() || tables.plt.get(&TargetId::Global(id)) == Some(&true);
            symbols.push(imported(Source::Name(id), *import, is_here));
        } else if target.definition == Definition::Undefined && program.address_of(&target) == Address::Dynamic {
            let name = ExportedName { name: table.name(id), version: None, is_old: false };
            symbols.push(symbol(Source::Name(id), name, None, false));
        }
    }
    for (library, it) in
        table.all_libraries().iter().enumerate().filter(|&(index, _)| tables.copies.keys().any(|it| it.0 == index))
    {
        for export in it.variables_at(|address| tables.copies.contains_key(&(library, address))) {
            let is_taken = |id: NameId| {
                matches!(table.definition(id), symbols::Definition::Symbol { .. })
                    || program.live.usage(id) != Usage::Unused
            };
            let import = Import { library, export };
            if !table.find(export.name).is_some_and(is_taken) && tables.copy_of(&import).is_some() {
                symbols.push(imported(Source::Alias(import), import, true));
            }
        }
    }
    symbols
}

/// The contents of `.gnu.version_d`. Its first entry names the file.
fn definitions(program: Program, versions: &IndexSet<&[u8], FxBuildHasher>, strings: &mut Strings) -> Vec<u8> {
    let options = program.options();
    let base =
        if let Output::SharedLibrary { soname: Some(name) } = &options.output { name } else { &*options.file_name };
    let mut bytes = Vec::new();
    for (position, name) in [base.as_slice()].into_iter().chain(versions.iter().copied()).enumerate() {
        let node = options.rules.version_script.find(name).filter(|_| position > 0);
        let parents: &[BString] = node.map_or(&[], |node| &node.parents);
        let definition = Verdef {
            version: elf::VER_DEF_CURRENT,
            flags: if position == 0 { elf::VER_FLG_BASE } else { elf::VersionFlags::default() },
            index: VersionIndex(position as u16 + 1),
            aux_count: 1 + parents.len() as u16,
            name: strings.add(name),
            hash: elf::hash(name),
        };
        ENCODER.gnu_verdef(&mut bytes, position < versions.len(), &definition);
        for (index, parent) in parents.iter().enumerate() {
            ENCODER.gnu_verdaux(&mut bytes, index + 1 < parents.len(), strings.add(parent));
        }
    }
    bytes
}
