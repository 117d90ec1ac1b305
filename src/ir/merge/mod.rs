//! Merges modules into one program, and leaves out what nothing reaches.
//!
//! Names that are not local resolve as they do in ELF, and each module keeps its own local names. Modules can be added
//! while the search for what is reached goes on, so that a caller can supply a definition only once it is needed.

mod references;

use std::hash::BuildHasher;

use bstr::BString;
use hashbrown::HashTable;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use self::references::{renumber as renumber_references, visit as visit_references};
use super::{
    Aggregate, AggregateId, Binding, DataItem, DebugFile, Definition, FieldType, LineMark, Module, Section, Shape,
    Symbol, SymbolId,
};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, define_index};

define_index!(UnitId, "unit");

/// Where an added module's symbols and aggregates went.
struct Unit {
    symbols: IndexVec<SymbolId, SymbolId>,
    aggregates: IndexVec<AggregateId, AggregateId>,
    /// The definitions that lost their name to another module's, and live on as local symbols for the aliases of them.
    displaced: FxHashMap<SymbolId, SymbolId>,
}

impl Unit {
    /// The merged symbol that a definition from this unit means by `symbol`.
    fn resolve(&self, is_alias: bool, symbol: SymbolId) -> SymbolId {
        let merged = self.symbols[symbol];
        if is_alias { self.displaced.get(&merged).copied().unwrap_or(merged) } else { merged }
    }
}

struct Entry {
    /// Its definition keeps the numbering of its unit until [`Merger::finish`].
    symbol: Symbol,
    unit: UnitId,
    is_reached: bool,
}

/// Of two definitions of a name the stronger wins, or else the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    WeakUse,
    Use,
    Weak,
    Common,
    Strong,
}

impl Strength {
    fn of(symbol: &Symbol) -> Self {
        match (&symbol.definition, symbol.binding) {
            (Definition::Undefined, Binding::Weak) => Strength::WeakUse,
            (Definition::Undefined, _) => Strength::Use,
            (_, Binding::Weak) => Strength::Weak,
            (Definition::Data(data), _) if data.is_common => Strength::Common,
            _ => Strength::Strong,
        }
    }
}

#[derive(Default)]
pub struct Merger {
    entries: IndexVec<SymbolId, Entry>,
    /// The entries that are not local, by name.
    globals: HashTable<SymbolId>,
    units: IndexVec<UnitId, Unit>,
    aggregates: IndexVec<AggregateId, Aggregate>,
    /// The latest aggregate with each name and layout, and the latest unit that uses it.
    known_aggregates: FxHashMap<(BString, Shape, u32), (AggregateId, UnitId)>,
    debug_files: IndexSet<BString, FxBuildHasher>,
    line_marks: Vec<LineMark>,
    debug_entries: super::debug::Entries,
    /// Reached, but not yet looked into.
    pending: Vec<SymbolId>,
}

impl Merger {
    pub fn add(&mut self, mut module: Module) -> Result<()> {
        let intern = |name| DebugFile::new(self.debug_files.insert_full(name).0);
        let files: IndexVec<DebugFile, _> = std::mem::take(&mut module.debug_files).into_iter().map(intern).collect();
        module.move_debug_entries(&mut self.debug_entries, |file| files[file]);
        let unit = self.units.next_index();
        let aggregates = self.add_aggregates(module.aggregates, unit);
        self.units.push(Unit { symbols: IndexVec::new(), aggregates, displaced: FxHashMap::default() });
        let symbols = module.symbols.into_iter().map(|symbol| self.add_symbol(symbol, unit)).collect::<Result<_>>()?;
        self.units[unit].symbols = symbols;

        let renumbered = |mark: LineMark| LineMark { file: mark.file.map(|file| files[file]), ..mark };
        self.line_marks.extend(module.line_marks.into_iter().map(renumbered));
        Ok(())
    }

    /// The symbol of this name that is not local.
    pub fn global(&self, name: &[u8]) -> Option<&Symbol> {
        self.find(name).map(|id| &self.entries[id].symbol)
    }

    /// Every symbol so far, and whether it is reached.
    pub fn symbols(&self) -> impl Iterator<Item = (&Symbol, bool)> {
        self.entries.iter().map(|entry| (&entry.symbol, entry.is_reached))
    }

    /// Makes the symbol of this name a root, if there is one that is not local.
    pub fn keep(&mut self, name: &[u8]) {
        if let Some(id) = self.find(name) {
            self.reach(id);
        }
    }

    /// Makes roots of the definitions so far that `is_root` accepts.
    pub fn keep_if(&mut self, is_root: impl Fn(&Symbol) -> bool) {
        for id in self.entries.indices() {
            if self.entries[id].symbol.is_defined() && is_root(&self.entries[id].symbol) {
                self.reach(id);
            }
        }
    }

    /// Follows the roots, and gives the undefined names that they turn out to need.
    pub fn follow(&mut self) -> Vec<BString> {
        let mut needed = Vec::new();
        let mut named = Vec::new();
        while let Some(id) = self.pending.pop() {
            let Entry { symbol, unit, .. } = &self.entries[id];
            if Strength::of(symbol) == Strength::Use {
                needed.push(symbol.name.clone());
            }
            let is_alias = matches!(symbol.definition, Definition::Alias { .. });
            references::visit(&symbol.definition, |target| named.push(self.units[*unit].resolve(is_alias, target)));
            named.drain(..).for_each(|target| self.reach(target));
        }
        needed
    }

    /// The module of what is reached, in the order of the inputs.
    pub fn finish(mut self) -> Module {
        self.follow();
        let mut ids = IndexVec::filled(None, self.entries.len());
        let mut kept: Vec<_> = self.entries.indices().zip(self.entries).filter(|(_, entry)| entry.is_reached).collect();
        kept.sort_by_cached_key(|(_, entry)| (entry.unit, entry.symbol.position));
        for (new, &(old, _)) in kept.iter().enumerate() {
            ids[old] = Some(SymbolId::new(new));
        }
        for (_, entry) in &mut kept {
            let unit = &self.units[entry.unit];
            let is_alias = matches!(entry.symbol.definition, Definition::Alias { .. });
            let symbols = |id| ids[unit.resolve(is_alias, id)].expect("what a reached symbol names is reached");
            references::renumber(&mut entry.symbol.definition, symbols, |id| unit.aggregates[id]);
        }
        self.line_marks.sort_by_key(|mark| mark.position);
        Module {
            symbols: kept.into_iter().map(|(_, entry)| entry.symbol).collect(),
            aggregates: self.aggregates,
            debug_files: self.debug_files.into_iter().collect(),
            line_marks: self.line_marks,
            debug_entries: self.debug_entries,
        }
    }

    fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.globals.find(FxBuildHasher.hash_one(name), |&id| self.entries[id].symbol.name == name).copied()
    }

    fn reach(&mut self, id: SymbolId) {
        if !std::mem::replace(&mut self.entries[id].is_reached, true) {
            self.pending.push(id);
        }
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

    fn add_symbol(&mut self, symbol: Symbol, unit: UnitId) -> Result<SymbolId> {
        let is_local = symbol.binding == Binding::Local;
        let is_root = symbol.is_defined() && symbol.section.as_ref().is_some_and(Section::keeps_contents);
        let id = if !is_local && let Some(id) = self.find(&symbol.name) {
            self.combine(id, Entry { symbol, unit, is_reached: false })?;
            id
        } else {
            let id = self.entries.push(Entry { symbol, unit, is_reached: false });
            if !is_local {
                let hash = |&id: &SymbolId| FxBuildHasher.hash_one(self.entries[id].symbol.name.as_slice());
                self.globals.insert_unique(hash(&id), id, hash);
            }
            id
        };
        if is_root {
            self.reach(id);
        }
        Ok(id)
    }

    fn combine(&mut self, id: SymbolId, mut other: Entry) -> Result<()> {
        let entry = &mut self.entries[id];
        let (first, second) = (Strength::of(&entry.symbol), Strength::of(&other.symbol));
        if (first, second) == (Strength::Strong, Strength::Strong) {
            return Err(defined_twice(&entry.symbol, &other.symbol));
        }
        if entry.symbol.is_thread_local != other.symbol.is_thread_local {
            return Err(thread_local_in_part(&entry.symbol, &other.symbol));
        }
        let visibility = entry.symbol.visibility.max(other.symbol.visibility);
        let is_initial_exec = entry.symbol.is_initial_exec || other.symbol.is_initial_exec;
        if second > first {
            other.is_reached = entry.is_reached;
            std::mem::swap(entry, &mut other);
            if entry.is_reached {
                self.pending.push(id);
            }
        }
        (entry.symbol.visibility, entry.symbol.is_initial_exec) = (visibility, is_initial_exec);

        if (first, second) == (Strength::Common, Strength::Common)
            && let (Definition::Data(kept), Definition::Data(data)) =
                (&mut entry.symbol.definition, &other.symbol.definition)
        {
            kept.align = kept.align.max(data.align);
            kept.items = vec![DataItem::Zeros(kept.size().max(data.size()))];
        } else if other.symbol.is_defined() {
            other.symbol.binding = Binding::Local;
            let (unit, was_reached) = (other.unit, std::mem::take(&mut other.is_reached));
            let local = self.entries.push(other);
            self.units[unit].displaced.insert(id, local);
            // An alias of it may have been followed already.
            if was_reached {
                self.reach(local);
            }
        }
        Ok(())
    }
}

fn defined_twice(first: &Symbol, second: &Symbol) -> Diagnostic {
    Diagnostic::new(ErrorKind::Link, format!("`${}` is defined twice", first.name))
        .label(second.position, "defined again here")
        .label(first.position, "first defined here")
        .help("rename one, or drop its `export` to make it local to its file")
}

fn thread_local_in_part(first: &Symbol, second: &Symbol) -> Diagnostic {
    let remark = |symbol: &Symbol| if symbol.is_thread_local { "thread-local here" } else { "not thread-local here" };
    Diagnostic::new(ErrorKind::Link, format!("`${}` is thread-local in one file but not in another", first.name))
        .label(second.position, remark(second))
        .label(first.position, remark(first))
        .help("write `thread` at its definition and at every use, or at none")
}
