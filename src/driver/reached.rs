//! Finds the IL that the program can reach, and merges that into one module.
//!
//! Modules may join while the search goes on, so that a part of the runtime is read only once it is needed.

use bstr::BString;
use rustc_hash::{FxHashMap, FxHashSet};

use super::unit::Unit;
use crate::base::{BitSet, IndexVec, Result};
use crate::ir::merge::{Fate, Merger, visit_references};
use crate::ir::{self, Binding, Module, Section, Symbol, SymbolId};
use crate::obj::{self, Strength};
use crate::symbols::{Definition, FileId, NameId, SymbolTable};

pub type Units<'a> = IndexVec<FileId, Unit<'a>>;

#[derive(Default)]
pub struct Reached {
    modules: FxHashMap<FileId, State>,
    names: FxHashSet<NameId>,
    /// The names that are reached, and that a later file may yet define.
    open: Vec<NameId>,
    /// Reached, but not yet looked into.
    pending: Vec<(FileId, SymbolId)>,
    /// The names that reached IL cannot do without.
    needed: FxHashSet<NameId>,
}

struct State {
    /// The name of each symbol that is not local.
    names: IndexVec<SymbolId, Option<NameId>>,
    /// What some reached definition names.
    seen: BitSet<SymbolId>,
    reached: BitSet<SymbolId>,
    /// The definitions that stay even if another prevails: the targets of aliases, and the entries of tables.
    held: BitSet<SymbolId>,
}

fn module_of<'u>(units: &'u Units, file: FileId) -> &'u Module {
    let Unit::Module(module) = &units[file] else { unreachable!("only modules have a state") };
    module
}

impl Reached {
    /// Adds a module that has joined. The entries of its tables are roots, and so is what `is_root` accepts.
    pub fn add(&mut self, file: FileId, module: &Module, table: &SymbolTable, is_root: impl Fn(&Symbol) -> bool) {
        let (mut names, empty) = (IndexVec::filled(None, module.symbols.len()), BitSet::new(module.symbols.len()));
        table.names_of(file).for_each(|(symbol, name)| names[SymbolId::new(symbol)] = Some(name));
        self.modules.insert(file, State { names, seen: empty.clone(), reached: empty.clone(), held: empty });
        let lost: FxHashSet<&[u8]> = table.lost_groups(file).map(|(_, signature)| signature).collect();
        let is_kept = |symbol: &Symbol| {
            symbol.is_defined() && symbol.group.as_ref().is_none_or(|it| !lost.contains(it.as_slice()))
        };
        for (id, symbol) in module.symbols.entries().filter(|(_, symbol)| is_kept(symbol)) {
            let is_entry = symbol.section.as_ref().is_some_and(Section::keeps_contents);
            if is_entry {
                self.hold(file, id);
            }
            if is_entry || is_root(symbol) {
                self.refer(file, id);
            }
        }
    }

    /// Makes roots of the modules' global definitions that `is_root` accepts.
    pub fn keep_names(&mut self, table: &SymbolTable, is_root: impl Fn(NameId) -> bool) {
        for &file in table.joined().iter().filter(|file| self.modules.contains_key(file)) {
            let names =
                table.names_of(file).map(|(_, name)| name).filter(|&name| table.strength(name) > Strength::Spare);
            self.open.extend(names.filter(|&name| is_root(name) && self.names.insert(name)));
        }
    }

    /// Makes a root of a name, which something must define.
    pub fn need(&mut self, name: NameId) {
        self.needed.insert(name);
        self.open.extend(self.names.insert(name).then_some(name));
    }

    fn refer(&mut self, file: FileId, id: SymbolId) {
        match self.modules[&file].names[id] {
            Some(name) => self.open.extend(self.names.insert(name).then_some(name)),
            None => self.reach(file, id),
        }
    }

    fn hold(&mut self, file: FileId, id: SymbolId) {
        self.modules.entry(file).and_modify(|state| _ = state.held.insert(id));
        self.reach(file, id);
    }

    fn reach(&mut self, file: FileId, id: SymbolId) {
        if self.modules.get_mut(&file).is_some_and(|state| state.reached.insert(id)) {
            self.pending.push((file, id));
        }
    }

    /// Follows the roots. Gives the names that they need and that no file defines.
    pub fn follow(&mut self, units: &Units, table: &SymbolTable) -> Vec<NameId> {
        let (mut still_open, mut targets) = (Vec::new(), Vec::new());
        loop {
            if let Some((file, id)) = self.pending.pop() {
                let symbols = &module_of(units, file).symbols;
                let (holds, state) = (symbols[id].definition.names_its_own_module(), self.modules.get_mut(&file));
                let seen = &mut state.expect("only modules are reached").seen;
                visit_references(&symbols[id].definition, |it| {
                    targets.extend((seen.insert(it) || holds).then_some(it))
                });
                for target in targets.drain(..) {
                    if holds {
                        self.hold(file, target);
                    }
                    self.refer(file, target);
                    if symbols[target].binding == Binding::Global && !symbols[target].is_defined() {
                        self.needed.extend(self.modules[&file].names[target]);
                    }
                }
            } else if let Some(name) = self.open.pop() {
                if let Some((file, symbol)) = table.symbol(name) {
                    self.reach(file, SymbolId::new(symbol));
                }
                still_open.extend((table.strength(name) != Strength::Strong).then_some(name));
            } else {
                break;
            }
        }
        still_open.reverse();
        self.open = still_open;
        self.open
            .iter()
            .copied()
            .filter(|&it| table.strength(it) <= Strength::Spare && self.needed.contains(&it))
            .collect()
    }

    /// Each definition that is reached, and each import.
    pub fn symbols<'u>(&self, units: &'u Units) -> impl Iterator<Item = &'u Symbol> {
        self.modules.iter().flat_map(|(&file, state)| {
            let is_reached =
                |id| state.reached.contains(id) || state.names[id].is_some_and(|it| self.names.contains(&it));
            module_of(units, file).symbols.entries().filter(move |&(id, _)| is_reached(id)).map(|(_, symbol)| symbol)
        })
    }

    /// Merges `modules`, which come with their places in the link's order. Also gives each global symbol's name.
    pub fn merge(
        self,
        mut modules: Vec<(FileId, u32, Module)>,
        table: &SymbolTable,
    ) -> Result<(Module, IndexVec<SymbolId, Option<NameId>>)> {
        spell_section_flags(&mut modules);
        let mut merger = Merger::with_capacity(modules.iter().map(|(.., module)| module.symbols.len()).sum());
        for (file, place, mut module) in modules {
            let State { names, reached, held, .. } = &self.modules[&file];
            let fate = |(id, symbol): (SymbolId, &mut Symbol)| {
                symbol.input = place;
                let Some(name) = names[id] else {
                    return if reached.contains(id) { Fate::Local } else { Fate::Dropped };
                };
                let is_own = |it| matches!(it, Definition::Symbol { file: owner, symbol, .. } if (owner, symbol) == (file, id.index()));
                match self.names.contains(&name) {
                    false => Fate::Dropped,
                    true if symbol.is_defined() && is_own(table.definition(name)) => Fate::Defines(name),
                    true => Fate::Refers { name, keeps_copy: held.contains(id) },
                }
            };
            let fates = module.symbols.entries_mut().map(fate).collect();
            merger.add(module, fates)?;
        }
        let (mut module, names) = merger.finish();
        for (symbol, name) in
            module.symbols.iter_mut().zip(names.iter()).filter_map(|(symbol, name)| Some((symbol, (*name)?)))
        {
            match &mut symbol.definition {
                // `--wrap` may have renamed it.
                ir::Definition::Undefined if symbol.name != table.name(name) => symbol.name = table.name(name).into(),
                ir::Definition::Data(data) if data.is_common => {
                    let (size, align) = table.common(name);
                    ir::limits::DATA_SIZE.check(size).map_err(|error| error.at(symbol.position))?;
                    data.align = ir::limits::alignment(align).map_err(|error| error.at(symbol.position))?;
                    data.items = Vec::from_iter((size > 0).then_some(ir::DataItem::Zeros(size)));
                }
                _ => {}
            }
        }
        Ok((module, names))
    }
}

/// A section without flags gets what its contents need. Another module's flags for that name must add to those, as they
/// would in a link, and not stand in for them.
fn spell_section_flags(modules: &mut [(FileId, u32, Module)]) {
    let spelled_in = |module: &Module| -> FxHashSet<BString> {
        let sections = module.symbols.iter().filter_map(|symbol| symbol.section.as_ref());
        let spelled = sections.filter(|it| it.flags.is_some() && obj::Section::implied_by(&it.name).is_none());
        spelled.map(|section| section.name.clone()).collect()
    };
    let spelled: Vec<_> = modules.iter().map(|(.., module)| spelled_in(module)).collect();
    let anywhere: FxHashSet<_> = spelled.iter().flatten().collect();
    for ((.., module), own) in modules.iter_mut().zip(&spelled).filter(|(_, own)| own.len() < anywhere.len()) {
        for Symbol { section, definition, is_thread_local, .. } in module.symbols.iter_mut() {
            if let Some(section) = section.as_mut().filter(|it| anywhere.contains(&it.name) && !own.contains(&it.name))
            {
                let flags = match definition {
                    ir::Definition::Data(_) if *is_thread_local => "awT",
                    ir::Definition::Data(_) => "aw",
                    _ => "ax",
                };
                section.flags = Some(flags.into());
            }
        }
    }
}
