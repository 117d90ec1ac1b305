//! Merges modules into one.
//!
//! The caller has resolved their names and found what is reached, and says for each symbol what becomes of it. Each
//! module keeps its own local names.

mod references;

use bstr::BString;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use self::references::{renumber as renumber_references, visit as visit_references};
use super::{
    Aggregate, AggregateId, Binding, DebugFile, FieldType, LineMark, Module, Shape, Symbol, SymbolId, Visibility,
};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, StringId, define_index};

define_index!(UnitId, "unit");

/// What becomes of a symbol. The symbols that stand for one name become one.
#[derive(Clone, Copy)]
pub enum Fate {
    /// Nothing that stays names it.
    Dropped,
    Local,
    /// It is the definition that prevails.
    Defines(StringId),
    /// It only uses the name. With `keeps_copy`, its own definition lives on as a local symbol, for its module's
    /// aliases of it or as an entry of a table.
    Refers {
        name: StringId,
        keeps_copy: bool,
    },
}

/// Where an added module's symbols and aggregates went.
struct Unit {
    symbols: IndexVec<SymbolId, Option<SymbolId>>,
    aggregates: IndexVec<AggregateId, AggregateId>,
    /// The local copies of the definitions that lost their names, by the unit's own numbers.
    copies: FxHashMap<SymbolId, SymbolId>,
}

struct Entry {
    /// Its definition keeps the numbering of its unit until [`Merger::finish`].
    symbol: Symbol,
    unit: UnitId,
    name: Option<StringId>,
}

#[derive(Default)]
pub struct Merger {
    entries: IndexVec<SymbolId, Entry>,
    globals: FxHashMap<StringId, SymbolId>,
    units: IndexVec<UnitId, Unit>,
    aggregates: IndexVec<AggregateId, Aggregate>,
    /// The latest aggregate with each name and layout, and the latest unit that uses it.
    known_aggregates: FxHashMap<(BString, Shape, u32), (AggregateId, UnitId)>,
    debug_files: IndexSet<BString, FxBuildHasher>,
    line_marks: Vec<LineMark>,
    debug_entries: super::debug::Entries,
}

impl Merger {
    /// With room for this many symbols.
    pub fn with_capacity(symbols: usize) -> Self {
        Self { entries: IndexVec::with_capacity(symbols), ..Self::default() }
    }

    pub fn add(&mut self, mut module: Module, fates: Vec<Fate>) -> Result<()> {
        let intern = |name| DebugFile::new(self.debug_files.insert_full(name).0);
        let files: IndexVec<DebugFile, _> = std::mem::take(&mut module.debug_files).into_iter().map(intern).collect();
        module.move_debug_entries(&mut self.debug_entries, |file| files[file]);
        let unit = self.units.next_index();
        let aggregates = self.add_aggregates(module.aggregates, unit);
        let (mut symbols, mut copies) = (IndexVec::with_capacity(fates.len()), FxHashMap::default());
        for (symbol, fate) in module.symbols.into_iter().zip(fates) {
            let merged = match fate {
                Fate::Dropped => None,
                Fate::Local => Some(self.entries.push(Entry { symbol, unit, name: None })),
                Fate::Refers { name, keeps_copy } if symbol.is_defined() => {
                    let Symbol { binding, visibility, is_thread_local, is_initial_exec, position, .. } = symbol;
                    let import = Symbol {
                        binding,
                        visibility,
                        is_thread_local,
                        is_initial_exec,
                        ..Symbol::undefined(symbol.name.clone(), position)
                    };
                    if keeps_copy {
                        let symbol = Symbol { binding: Binding::Local, visibility: Visibility::Default, ..symbol };
                        copies.insert(symbols.next_index(), self.entries.push(Entry { symbol, unit, name: None }));
                    }
                    Some(self.add_global(import, unit, name)?)
                }
                Fate::Defines(name) | Fate::Refers { name, .. } => Some(self.add_global(symbol, unit, name)?),
            };
            symbols.push(merged);
        }
        self.units.push(Unit { symbols, aggregates, copies });

        let renumbered = |mark: LineMark| LineMark { file: mark.file.map(|file| files[file]), ..mark };
        self.line_marks.extend(module.line_marks.into_iter().map(renumbered));
        Ok(())
    }

    /// The module, in the order of the inputs, and the name that each of its global symbols stands for.
    pub fn finish(mut self) -> (Module, IndexVec<SymbolId, Option<StringId>>) {
        let mut ids = IndexVec::filled(SymbolId::new(0), self.entries.len());
        let mut order: Vec<_> = self.entries.entries().map(|(id, it)| (it.unit, it.symbol.position, id)).collect();
        order.sort();
        for (new, &(.., old)) in order.iter().enumerate() {
            ids[old] = SymbolId::new(new);
        }
        for Entry { symbol, unit, .. } in self.entries.iter_mut() {
            let (unit, means_own) = (&self.units[*unit], symbol.definition.names_its_own_module());
            let copy = |id| means_own.then(|| unit.copies.get(&id).copied()).flatten();
            let symbols = |id| ids[copy(id).or(unit.symbols[id]).expect("what a reached symbol names is reached")];
            references::renumber(&mut symbol.definition, symbols, |id| unit.aggregates[id]);
        }
        self.line_marks.sort_by_key(|mark| mark.position);
        let names = order.iter().map(|&(.., id)| self.entries[id].name).collect();
        let module = Module {
            symbols: order.iter().map(|&(.., id)| self.entries[id].symbol.take()).collect(),
            aggregates: self.aggregates,
            debug_files: self.debug_files.into_iter().collect(),
            line_marks: self.line_marks,
            debug_entries: self.debug_entries,
        };
        (module, names)
    }

    /// Modules that share a header share its types, so that their calls agree with one another's definitions.
    fn add_aggregates(
        &mut self,
        aggregates: IndexVec<AggregateId, Aggregate>,
        unit: UnitId,
    ) -> IndexVec<AggregateId, AggregateId> {
        let mut ids = IndexVec::with_capacity(aggregates.len());
        for mut aggregate in aggregates {
            if let Shape::Variants(variants) = &mut aggregate.shape {
                for field in variants.iter_mut().flatten() {
                    if let FieldType::Aggregate(id) = &mut field.ty {
                        *id = ids[*id];
                    }
                }
            }
            let key = (aggregate.name.clone(), aggregate.shape.clone(), aggregate.align);
            // One module's aggregates stay distinct, as renumbering requires.
            let id = match self.known_aggregates.get(&key) {
                Some(&(id, user)) if user != unit => id,
                _ => self.aggregates.push(aggregate),
            };
            self.known_aggregates.insert(key, (id, unit));
            ids.push(id);
        }
        ids
    }

    fn add_global(&mut self, symbol: Symbol, unit: UnitId, name: StringId) -> Result<SymbolId> {
        let other = Entry { symbol, unit, name: Some(name) };
        let Some(&id) = self.globals.get(&name) else {
            self.globals.insert(name, self.entries.next_index());
            return Ok(self.entries.push(other));
        };
        let entry = &mut self.entries[id];
        if entry.symbol.is_thread_local != other.symbol.is_thread_local {
            return Err(thread_local_in_part(&entry.symbol, &other.symbol));
        }
        let visibility = entry.symbol.visibility.max(other.symbol.visibility);
        let is_initial_exec = entry.symbol.is_initial_exec || other.symbol.is_initial_exec;
        let rank = |symbol: &Symbol| (symbol.is_defined(), symbol.binding == Binding::Global);
        if rank(&other.symbol) > rank(&entry.symbol) {
            *entry = other;
        }
        (entry.symbol.visibility, entry.symbol.is_initial_exec) = (visibility, is_initial_exec);
        Ok(id)
    }
}

fn thread_local_in_part(first: &Symbol, second: &Symbol) -> Diagnostic {
    let remark = |symbol: &Symbol| if symbol.is_thread_local { "thread-local here" } else { "not thread-local here" };
    Diagnostic::new(ErrorKind::Link, format!("`${}` is thread-local in one file but not in another", first.name))
        .label(second.position, remark(second))
        .label(first.position, remark(first))
        .help("write `thread` at its definition and at every use, or at none")
}
