//! Shared libraries. Their names are not copied into the table: each library has a hash table of its own, and a small
//! link touches only a few pages of that.

use super::{Common, Entry, NameId, Order, SymbolTable};
use crate::base::Result;
use crate::elf::{Export, SharedLibrary};
use crate::obj::Strength;

/// A look-up costs as much as hashing its name, and this many bytes more.
const LOOK_UP_BYTES: usize = 48;
const USUAL_NAME_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// Only another library asks for it, so the program can import nothing from it.
    Indirect,
    /// The output records it if live code imports something from it.
    IfUsed,
    Always,
}

pub(super) struct Standing {
    input: u32,
    presence: Presence,
    /// What it leaves undefined is sought in archives.
    is_used: bool,
}

#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub library: usize,
    pub export: Export<'a>,
}

impl<'a> SymbolTable<'a> {
    /// Adds a library as the next input of the command line, and gives its index. One that is named twice counts once.
    pub fn add_library(&mut self, library: SharedLibrary<'a>, presence: Presence) -> Result<usize> {
        self.inputs += 1;
        let index = self.libraries.iter().position(|known| known.soname() == library.soname()).unwrap_or_else(|| {
            self.libraries.push(library);
            self.standings.push(Standing { input: self.inputs, presence: Presence::Indirect, is_used: false });
            self.libraries.len() - 1
        });
        self.standings[index].presence = self.standings[index].presence.max(presence);
        if presence == Presence::IfUsed && self.rules.order == Order::Sequential && self.gives_something(index) {
            self.standings[index].presence = Presence::Always;
        }
        if self.standings[index].presence == Presence::Always {
            self.use_library(index);
        }
        self.search_if_order_is_free()?;
        Ok(index)
    }

    fn gives_something(&mut self, index: usize) -> bool {
        self.wanted.retain(|&id| self.entries[id].strength <= Strength::Spare);
        let library = &self.libraries[index];
        let gives = |&id: &NameId| {
            self.entries[id].may_be_imported()
                && library.defines(self.name(id))
                && !self.is_supplied_before(id, u32::MAX)
        };
        let replaces = |(&id, common): (&NameId, &Common)| {
            self.may_yield(id)
                && library.defines_variable(self.name(id), common.size)
                && self.variable_for_common(id).is_none()
        };
        // A library may use another without recording that, and count on the program to bring it.
        let users = self.used_libraries().filter(|(_, user)| !user.depends_on(library));
        let mut needs = users.flat_map(|(_, user)| user.needs()).filter_map(|(name, _)| self.find(name));
        self.wanted.iter().any(gives)
            || self.commons.iter().any(replaces)
            || needs.any(|id| self.entries[id].is_wanted() && gives(&id))
    }

    /// Says that the program will load a library. Gives whether that is news.
    pub fn use_library(&mut self, index: usize) -> bool {
        if std::mem::replace(&mut self.standings[index].is_used, true) {
            return false;
        }
        // To GNU ld, a name with a version is another name.
        let needs = self.libraries[index].needs().filter(|(_, it)| it.is_none() || self.rules.order == Order::Anywhere);
        for (name, _) in needs.collect::<Vec<_>>() {
            let id = self.intern(name);
            if !std::mem::replace(&mut self.entries[id].is_sought, true) && self.entries[id].is_wanted() {
                self.list(id);
                self.consider_offers(id);
            }
        }
        true
    }

    /// Finds the names that an executable must export: those that its libraries use, and those that they would otherwise
    /// take from themselves, as with `malloc`. `provided` are the names that the linker could define.
    pub fn find_names_known_to_libraries(&mut self, provided: &[&'static [u8]]) {
        let libraries = std::mem::take(&mut self.libraries);
        for (library, index) in libraries.iter().zip(0..) {
            if self.is_passed_over(index) {
                continue;
            }
            let own = provided.iter().copied().filter(|name| library.defines(name));
            for name in library.references().chain(own) {
                let id = self.intern(name);
                self.entries[id].is_known_to_library = true;
            }
            let is_open = |entry: &Entry| {
                entry.strength >= Strength::Spare
                    && !entry.is_known_to_library
                    && usize::from(entry.libraries_without) <= index
            };
            let open: Vec<NameId> =
                self.entries.entries().filter(|(_, entry)| is_open(entry)).map(|(id, _)| id).collect();
            // Whichever has less to hash looks its names up in the other.
            let bytes: usize = open.iter().map(|&id| self.names.get(id).len() + LOOK_UP_BYTES).sum();
            if bytes < library.symbol_count() * (USUAL_NAME_BYTES + LOOK_UP_BYTES) {
                open.iter().for_each(|&id| self.entries[id].is_known_to_library = library.defines(self.names.get(id)));
            } else {
                for id in library.defined_names().filter_map(|name| self.names.find(name)) {
                    self.entries[id].is_known_to_library = true;
                }
            }
            for id in open {
                let count = &mut self.entries[id].libraries_without;
                *count = count.saturating_add((usize::from(*count) == index).into());
            }
        }
        self.libraries = libraries;
    }

    /// In the order in which they were added, the indirect ones included.
    pub fn all_libraries(&self) -> &[SharedLibrary<'a>] {
        &self.libraries
    }

    /// Those that the program can import from.
    pub fn libraries(&self) -> impl Iterator<Item = &SharedLibrary<'a>> {
        self.libraries_where(|it| it.presence > Presence::Indirect).map(|(_, library)| library)
    }

    /// Those that the program is known to load.
    pub fn used_libraries(&self) -> impl Iterator<Item = (usize, &SharedLibrary<'a>)> {
        self.libraries_where(|it| it.is_used)
    }

    pub fn presence(&self, library: usize) -> Presence {
        self.standings[library].presence
    }

    fn libraries_where(
        &self,
        accepts: impl Fn(&Standing) -> bool,
    ) -> impl Iterator<Item = (usize, &SharedLibrary<'a>)> {
        self.libraries.iter().enumerate().filter(move |&(index, _)| accepts(&self.standings[index]))
    }

    /// Whether the output will not load it, so that it must have no effect.
    pub fn is_passed_over(&self, library: usize) -> bool {
        let Standing { presence, is_used, .. } = self.standings[library];
        self.rules.order == Order::Sequential && presence == Presence::IfUsed && !is_used
    }

    /// In sequence, a library that gave nothing in its turn is as good as absent.
    fn least_presence(&self) -> Presence {
        if self.rules.order == Order::Sequential { Presence::Always } else { Presence::IfUsed }
    }

    pub(super) fn is_supplied_before(&self, id: NameId, input: u32) -> bool {
        let mut earlier = self.libraries_where(|it| it.presence >= self.least_presence() && it.input < input);
        self.entries[id].may_be_imported() && earlier.any(|(_, library)| library.defines(self.name(id)))
    }

    /// What a library would give for a name, were no file to define it.
    pub fn import(&self, id: NameId) -> Option<Import<'a>> {
        let least = self.least_presence();
        let passed_over = self.libraries_where(|it| it.presence == Presence::IfUsed && it.presence < least);
        let mut libraries = self.libraries_where(|it| it.presence >= least).chain(passed_over);
        let name = Some(self.name(id)).filter(|_| self.entries[id].may_be_imported())?;
        libraries.find_map(|(library, it)| Some(Import { library, export: it.find(name)? }))
    }

    /// As with GNU ld, a common symbol gives way to a library's variable. Of the libraries that came before it, only the
    /// first that has the name counts.
    pub(super) fn variable_for_common(&self, id: NameId) -> Option<Import<'a>> {
        let (name, common) = (self.name(id), self.commons.get(&id).filter(|_| self.may_yield(id))?);
        let present = self.libraries_where(|it| it.presence >= self.least_presence());
        let imports = present.filter_map(|(library, it)| Some(Import { library, export: it.find(name)? }));
        let is_later =
            |library: usize| self.rules.order == Order::Sequential && self.standings[library].input > common.input;
        let mut counted = imports.enumerate().filter(|(rank, it)| *rank == 0 || is_later(it.library)).map(|it| it.1);
        counted.find(|it| self.libraries[it.library].defines_variable(name, common.size))
    }

    /// Whether it is common, and a library could take its place. A weak definition has already beaten every library.
    fn may_yield(&self, id: NameId) -> bool {
        let entry = &self.entries[id];
        entry.strength == Strength::Common && entry.may_be_imported() && !entry.has_weak
    }
}
