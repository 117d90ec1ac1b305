//! What happens when a file joins the program: its groups are kept or lost, and its definitions prevail or yield.

use std::ops::Range;

use bstr::ByteSlice;
use object::elf::{self, SymbolVisibility};

use super::{Candidate, Common, Entry, File, FileId, FileKind, NameId, Order, SymbolTable};
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::obj::{Interface, Mention, MentionKind, Object, Strength, SymbolPlace};

impl<'a> SymbolTable<'a> {
    pub(super) fn with_rules(mut self) -> Self {
        let rules = self.rules;
        for wrap in &rules.wraps {
            let [name, wrapper, real] = [&wrap.name, &wrap.wrapper, &wrap.real].map(|name| self.intern(name));
            self.wraps.extend([(name, wrapper), (real, name)]);
        }
        for assignment in &rules.assignments {
            let id = self.intern(&assignment.name);
            (self.entries[id].is_assigned, self.entries[id].strength) = (true, Strength::Strong);
        }
        for name in &rules.required {
            let id = self.intern(name);
            self.note_use(id, Strength::WeakUse);
            (self.entries[id].is_sought, self.entries[id].is_pinned) = (true, true);
        }
        for name in rules.assignments.iter().flat_map(|it| &it.base) {
            self.require(name);
        }
        self
    }

    pub fn intern(&mut self, name: &'a [u8]) -> NameId {
        let id = self.names.intern(name);
        if id.index() >= self.entries.len() {
            self.entries.as_vec_mut().resize(self.names.limit(), Entry::default());
        }
        id
    }

    /// Uses a name, as a module would.
    pub fn want(&mut self, name: &'a [u8]) -> NameId {
        let id = self.intern(name);
        self.note_use(id, Strength::Use);
        id
    }

    /// Uses a name, as an object would.
    pub fn require(&mut self, name: &'a [u8]) {
        let id = self.want(name);
        self.entries[id].is_pinned = true;
    }

    /// Takes a name from whatever defines it, so that the next definition prevails.
    pub fn withdraw(&mut self, name: &[u8]) {
        if let Some(entry) = self.find(name).map(|id| &mut self.entries[id]) {
            (entry.definer, entry.strength) = (None, entry.strength.min(Strength::Use));
        }
    }

    /// Numbers the files and their names. None of them joins yet.
    pub fn register(&mut self, candidates: Vec<Candidate<'a>>, threads: usize) -> Range<usize> {
        let first = self.files.len();
        let lists: Vec<_> = candidates.iter().map(|candidate| &candidate.interface.mentions[..]).collect();
        let names = self.names.intern_all(threads, &lists, |mention| (mention.name, mention.hash));
        self.entries.as_vec_mut().resize(self.names.limit(), Entry::default());
        for (candidate, names) in candidates.into_iter().zip(names) {
            self.files.push(File { candidate, names, input: None, lost_groups: Vec::new() });
        }
        first..self.files.len()
    }

    /// Says that a file will join, so that no archive before it is searched for what it defines.
    pub fn promise(&mut self, file: FileId) {
        if self.rules.order == Order::Anywhere {
            let File { candidate, names, .. } = &self.files[file];
            for (mention, &id) in candidate.interface.mentions.iter().zip(names) {
                self.entries[id].promised = self.entries[id].promised.max(mention.strength);
            }
        }
    }

    /// Adds a file as the next input of the command line.
    pub fn add_file(&mut self, file: FileId) -> Result<()> {
        self.inputs += 1;
        self.join(file, self.inputs)?;
        self.search_if_order_is_free()
    }

    /// Adds an object that was made of the modules, or for them. Its definitions take the place of theirs.
    pub fn add_generated(&mut self, object: &'a Object<'a>) -> FileId {
        let mut interface = Interface::default();
        for (id, symbol) in object.symbols.entries().filter(|(_, symbol)| symbol.binding != elf::STB_LOCAL) {
            let strength = if symbol.place == SymbolPlace::Undefined { Strength::WeakUse } else { Strength::Strong };
            let (_, mention) = interface.mention(&symbol.name, id.index(), strength);
            mention.kind = MentionKind::of(symbol.kind);
        }
        let candidate =
            Candidate { name: object.name.clone(), kind: FileKind::Generated, interface, is_unexported: false };
        let file = FileId::new(self.register(vec![candidate], 1).start);
        let File { candidate, names, .. } = &self.files[file];
        for (index, (mention, &id)) in (0..).zip(candidate.interface.mentions.iter().zip(names)) {
            let entry = &mut self.entries[id];
            if entry.definer.is_none() {
                entry.strength = entry.strength.max(mention.strength);
            }
            // Assembly defines its labels whether or not they prevail.
            let is_free = entry.definer.is_none_or(|(other, _)| self.files[other].candidate.kind != FileKind::Object);
            if mention.strength == Strength::Strong && is_free {
                entry.definer = Some((file, index));
            }
        }
        file
    }

    pub(super) fn join(&mut self, file: FileId, input: u32) -> Result<()> {
        self.joined.push(file);
        let File { candidate, names, lost_groups, input: place } = &mut self.files[file];
        *place = Some(input);
        if candidate.interface.is_guess {
            return Ok(());
        }
        let claim = |mention: &Option<u32>| {
            mention.is_some_and(|it| std::mem::replace(&mut self.entries[names[it as usize]].has_group, true))
        };
        *lost_groups = candidate.interface.groups.iter().map(claim).collect();

        let (is_object, mut commons) = (candidate.kind == FileKind::Object, 0);
        for index in 0..self.files[file].names.len() {
            let File { candidate, names, lost_groups, .. } = &mut self.files[file];
            let Mention { mut strength, group, mut visibility, is_thread_local, .. } =
                candidate.interface.mentions[index];
            match strength {
                Strength::Signature => continue,
                Strength::WeakUse | Strength::Use if !self.wraps.is_empty() => {
                    names[index] = *self.wraps.get(&names[index]).unwrap_or(&names[index]);
                }
                Strength::Common => {
                    let (size, align) = candidate.interface.commons[commons];
                    let common = self.commons.entry(names[index]).or_insert(Common { size, align, input: self.inputs });
                    (common.size, common.align, commons) =
                        (size.max(common.size), align.max(common.align), commons + 1);
                }
                // A symbol of a lost group refers to the copy that was kept.
                Strength::Strong if lost_groups.get(group as usize) == Some(&true) => strength = Strength::Use,
                Strength::Weak if lost_groups.get(group as usize) == Some(&true) => strength = Strength::WeakUse,
                _ => {}
            }
            // As in GNU ld, even a definition that does not prevail hides the name.
            if candidate.is_unexported && strength > Strength::Use {
                visibility = elf::STV_HIDDEN;
            }
            let id = names[index];
            let entry = &mut self.entries[id];
            entry.is_pinned |= is_object;
            entry.is_thread_local |= is_thread_local;
            if visibility != entry.visibility && visibility != elf::STV_DEFAULT {
                self.restrict(id, visibility, strength);
            }
            if strength <= Strength::Use { self.note_use(id, strength) } else { self.define(id, file, index as u32)? }
        }
        Ok(())
    }

    /// Gives a name the visibility of a mention, so that no library can supply it any more.
    fn restrict(&mut self, id: NameId, visibility: SymbolVisibility, strength: Strength) {
        let is_open = strength <= Strength::Use && self.entries[id].strength <= Strength::Spare;
        if is_open && self.is_supplied_before(id, u32::MAX) {
            self.reopened.push(id);
        }
        self.entries[id].visibility = most_restrictive(self.entries[id].visibility, visibility);
        if is_open && self.entries[id].is_wanted() {
            self.list(id);
            self.consider_offers(id);
        }
    }

    #[inline]
    fn note_use(&mut self, id: NameId, strength: Strength) {
        let entry = &mut self.entries[id];
        entry.strength = entry.strength.max(strength);
        if strength == Strength::Use && !std::mem::replace(&mut entry.is_used, true) && entry.is_wanted() {
            self.wanted.push(id);
            self.list(id);
            self.consider_offers(id);
        }
    }

    #[inline]
    fn define(&mut self, id: NameId, file: FileId, mention: u32) -> Result<()> {
        let interface = &self.files[file].candidate.interface;
        let (entry, strength) = (self.entries[id], interface.mentions[mention as usize].strength);
        match entry.definer {
            _ if strength > entry.strength => {
                (self.entries[id].definer, self.entries[id].strength) = (Some((file, mention)), strength);
                if strength == Strength::Common {
                    self.become_common(id, entry.strength);
                }
            }
            // Any file's definition beats a library's, even if that has taken the place of a common symbol.
            _ if strength == Strength::Weak
                && entry.strength == Strength::Common
                && self.rules.order == Order::Sequential
                && self.variable_for_common(id).is_some() =>
            {
                (self.entries[id].definer, self.entries[id].strength) = (Some((file, mention)), strength);
            }
            // `.symver f, f@@V` leaves `f` beside `f@@V`, and the two are one definition.
            Some((other, first))
                if other == file
                    && interface.default_version(first).is_some() != interface.default_version(mention).is_some() =>
            {
                let versioned = if interface.default_version(first).is_some() { first } else { mention };
                self.entries[id].definer = Some((file, versioned));
            }
            Some(first) if strength == Strength::Strong && !self.rules.allows_duplicates => {
                return Err(self.defined_twice(id, [first, (file, mention)]));
            }
            _ => {}
        }
        self.entries[id].has_weak |= strength == Strength::Weak;
        Ok(())
    }

    /// A member of an archive that has a real variable of this name is now worth taking.
    fn become_common(&mut self, id: NameId, before: Strength) {
        if before == Strength::Weak || self.is_supplied_before(id, u32::MAX) {
            self.reopened.push(id);
        } else if before == Strength::Signature {
            self.list(id);
        }
        self.consider_offers(id);
    }

    /// To be called whenever files have been added, before the table is asked anything.
    pub fn settle(&mut self) -> Result<()> {
        if self.rules.order == Order::Anywhere || !self.is_shared {
            self.search_earlier_archives()?;
        }
        self.wanted.retain(|&id| self.entries[id].strength <= Strength::Common);
        let synonym = |&id: &NameId| {
            let (name, version) = self.name(id).split_once_str("@")?;
            let plain = self.find(name)?;
            (self.default_version(plain) == Some(version)).then_some((id, plain))
        };
        for (id, plain) in self.wanted.iter().filter_map(synonym).collect::<Vec<_>>() {
            self.entries[plain].is_pinned |= self.entries[id].is_pinned;
            self.synonyms.insert(id, plain);
        }
        Ok(())
    }

    /// The version in the prevailing definition's `NAME@@VERSION`.
    pub(super) fn default_version(&self, id: NameId) -> Option<&'a [u8]> {
        let (file, mention) = self.entries[id].definer?;
        self.files[file].candidate.interface.default_version(mention)
    }

    #[cold]
    fn defined_twice(&self, id: NameId, definers: [(FileId, u32); 2]) -> Diagnostic {
        let places = definers.map(|(file, mention)| {
            let Candidate { name, interface, .. } = &self.files[file].candidate;
            let position = interface.positions.get(interface.mentions[mention as usize].symbol as usize);
            (name, position.copied())
        });
        let name = self.name(id).as_bstr();
        if let [(_, Some(first)), (_, Some(second))] = places {
            return Diagnostic::new(ErrorKind::Link, format!("`${name}` is defined twice"))
                .label(second, "defined again here")
                .label(first, "first defined here")
                .help("rename one, or drop its `export` to make it local to its file");
        }
        let mut error = Diagnostic::new(ErrorKind::Link, format!("`{name}` is defined twice"));
        for ((file, position), which) in places.into_iter().zip(["first", "again"]) {
            error = match position.unwrap_or_default() {
                Position::NONE => error.note(format!("defined {which} in {file}")),
                position => error.label(position, format!("defined {which} here")),
            };
        }
        error.help("rename one of them, or make it local to its file")
    }
}

fn most_restrictive(one: SymbolVisibility, other: SymbolVisibility) -> SymbolVisibility {
    // The numbers run internal, hidden, protected; the default is zero.
    if one == elf::STV_DEFAULT || other == elf::STV_DEFAULT { one.max(other) } else { one.min(other) }
}
