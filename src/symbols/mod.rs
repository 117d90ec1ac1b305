//! The one table of global names, for IL, objects, archives and shared libraries alike.
//!
//! The driver fills it in the order of the command line. It then says which files are part of the program and in what
//! order, and for each name which definition prevails, whether that is exported and whether it can be replaced. Every
//! later phase only asks.

mod archives;
mod exposure;
mod libraries;
mod patterns;
mod resolve;
mod rules;
mod version_script;

use std::collections::BTreeSet;

use object::elf::{self, SymbolVisibility};
use rustc_hash::FxHashMap;

use self::archives::{Archive, Offer, OfferId};
pub use self::exposure::{ExportedName, Scope};
use self::libraries::Standing;
pub use self::libraries::{Import, Presence};
pub use self::patterns::{Patterns, demangle};
pub use self::rules::{Assignment, Order, Rules, Symbolic, Wrap};
pub use self::version_script::VersionScript;
pub use crate::base::StringId as NameId;
use crate::base::{IndexVec, Interner, define_index};
use crate::elf::SharedLibrary;
use crate::obj::{Interface, Strength};

define_index!(FileId, "file");

pub struct SymbolTable<'a> {
    rules: &'a Rules,
    /// The output is a shared library.
    is_shared: bool,
    names: Interner<'a>,
    entries: IndexVec<NameId, Entry>,
    files: IndexVec<FileId, File<'a>>,
    /// In the order in which they joined the program.
    joined: Vec<FileId>,
    /// Counts the files, archives and libraries of the command line.
    inputs: u32,
    /// The names that were undefined when something first needed them.
    wanted: Vec<NameId>,
    commons: FxHashMap<NameId, Common>,
    /// What a use of a name means under `--wrap`.
    wraps: FxHashMap<NameId, NameId>,
    /// `NAME@VERSION`, and the `NAME` whose default version that is.
    synonyms: FxHashMap<NameId, NameId>,
    archives: Vec<Archive>,
    offers: IndexVec<OfferId, Offer>,
    /// The offers of names that are wanted, which a search of their archive will look at.
    promising: BTreeSet<OfferId>,
    /// How many names have been listed: see [`Entry::is_listed`].
    listed: usize,
    /// The names that had a definition, and that the latest files have made common or have hidden from its library.
    reopened: Vec<NameId>,
    libraries: Vec<SharedLibrary<'a>>,
    standings: Vec<Standing>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The file and the mention of the definition that prevails.
    definer: Option<(FileId, u32)>,
    last_offer: Option<OfferId>,
    /// That of the definition, if there is one.
    strength: Strength,
    /// The most restrictive of all its mentions.
    visibility: SymbolVisibility,
    /// Some file has a use of it that is not weak.
    is_used: bool,
    /// A library needs it, or `-u` names it. That brings in a member of an archive, but no other library.
    is_sought: bool,
    /// Something other than IL names it, so its definition must stay a global symbol.
    is_pinned: bool,
    /// A shared library uses or also defines it.
    is_known_to_library: bool,
    /// How many of the first libraries are known not to define it.
    libraries_without: u16,
    /// The strongest mention in the files that are sure to join.
    promised: Strength,
    is_thread_local: bool,
    is_assigned: bool,
    has_group: bool,
    /// Some file defines it weakly, whether or not that prevails.
    has_weak: bool,
    /// It would be on GNU ld's list of undefined names. Only a new entry of that makes ld search again.
    is_listed: bool,
}

/// What the common symbols of one name have between them.
#[derive(Clone, Copy)]
struct Common {
    /// These two are the largest.
    size: u64,
    align: u64,
    /// The input of the command line that brought the first.
    input: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// IL or LLVM IR.
    Module,
    Object,
    /// What the modules were compiled to.
    Generated,
}

/// A file that may join the program.
pub struct Candidate<'a> {
    pub name: String,
    pub kind: FileKind,
    pub interface: Interface<'a>,
    /// It is in an archive that `--exclude-libs` names.
    pub is_unexported: bool,
}

struct File<'a> {
    candidate: Candidate<'a>,
    /// What each mention means.
    names: Vec<NameId>,
    /// Once it has joined, the input of the command line at which it is laid out.
    input: Option<u32>,
    /// For each of its groups, whether an earlier file has one of that name.
    lost_groups: Vec<bool>,
}

/// The definition that prevails for a name.
#[derive(Clone, Copy)]
pub enum Definition<'a> {
    Undefined,
    Symbol {
        file: FileId,
        symbol: usize,
    },
    Import(Import<'a>),
    /// By `--defsym`.
    Assigned(&'a Assignment),
}

impl<'a> SymbolTable<'a> {
    pub fn new(rules: &'a Rules, is_shared: bool) -> Self {
        Self {
            rules,
            is_shared,
            names: Interner::default(),
            entries: IndexVec::new(),
            files: IndexVec::new(),
            joined: Vec::new(),
            inputs: 0,
            wanted: Vec::new(),
            commons: FxHashMap::default(),
            wraps: FxHashMap::default(),
            synonyms: FxHashMap::default(),
            archives: Vec::new(),
            offers: IndexVec::new(),
            promising: BTreeSet::new(),
            listed: 0,
            reopened: Vec::new(),
            libraries: Vec::new(),
            standings: Vec::new(),
        }
        .with_rules()
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    pub fn rules(&self) -> &'a Rules {
        self.rules
    }

    /// Every name's number, and a few that no name has. Those are undefined and unused.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NameId> + ExactSizeIterator + Clone + use<> {
        self.entries.indices()
    }

    pub fn find(&self, name: &[u8]) -> Option<NameId> {
        self.names.find(name)
    }

    pub fn name(&self, id: NameId) -> &'a [u8] {
        self.names.get(id)
    }

    pub fn definition(&self, id: NameId) -> Definition<'a> {
        let entry = &self.entries[id];
        if entry.is_assigned {
            let assignment = self.rules.assignments.iter().rfind(|it| it.name == self.name(id));
            return Definition::Assigned(assignment.expect("only the rules assign"));
        }
        match entry.definer {
            Some(_)
                if entry.strength == Strength::Common
                    && let Some(import) = self.variable_for_common(id) =>
            {
                Definition::Import(import)
            }
            Some((file, mention)) => {
                let symbol = self.files[file].candidate.interface.mentions[mention as usize].symbol as usize;
                Definition::Symbol { file, symbol }
            }
            None if entry.strength == Strength::Signature => Definition::Undefined,
            None => self.import(id).map_or(Definition::Undefined, Definition::Import),
        }
    }

    /// The file and the index of the symbol that prevails among the files' own.
    pub fn symbol(&self, id: NameId) -> Option<(FileId, usize)> {
        let (file, mention) = self.entries[id].definer.filter(|_| !self.entries[id].is_assigned)?;
        Some((file, self.files[file].candidate.interface.mentions[mention as usize].symbol as usize))
    }

    /// The file that has the prevailing definition of a name, if that is not a shared library.
    pub fn definer(&self, name: &[u8]) -> Option<FileId> {
        let entry = &self.entries[self.find(name)?];
        Some(entry.definer.filter(|_| entry.strength > Strength::Spare)?.0)
    }

    /// Whether any input defines `name`, be it a member that has not joined or a shared library.
    pub fn has(&self, name: &[u8]) -> bool {
        let is_defined = |entry: Entry| entry.strength > Strength::Spare || entry.last_offer.is_some();
        self.find(name).is_some_and(|id| is_defined(self.entries[id])) || self.libraries().any(|it| it.defines(name))
    }

    /// Whether a file of the program, or the command line, has the name in any way.
    pub fn is_mentioned(&self, id: NameId) -> bool {
        self.entries[id].strength > Strength::Signature
    }

    /// Whether an object or the command line names it. Its definition must then stay, as a global symbol.
    pub fn is_pinned(&self, id: NameId) -> bool {
        self.entries[id].is_pinned
    }

    /// Whether a shared library uses or also defines it.
    pub fn is_known_to_library(&self, id: NameId) -> bool {
        self.entries[id].is_known_to_library
    }

    /// That of the prevailing definition, or else of the strongest use.
    pub fn strength(&self, id: NameId) -> Strength {
        self.entries[id].strength
    }

    /// Whether some file says that it is.
    pub fn is_thread_local(&self, id: NameId) -> bool {
        self.entries[id].is_thread_local
    }

    pub fn visibility(&self, id: NameId) -> SymbolVisibility {
        self.entries[id].visibility
    }

    /// The names that some file has a common symbol for, in no order.
    pub fn common_names(&self) -> Vec<NameId> {
        self.commons.keys().copied().collect()
    }

    /// The size and alignment that suit all of a name's common symbols.
    pub fn common(&self, id: NameId) -> (u64, u64) {
        self.commons.get(&id).map_or((0, 1), |common| (common.size, common.align))
    }

    /// The names that the program uses, and for which none of its files has more than a spare.
    pub fn undefined(&self) -> impl Iterator<Item = NameId> {
        let is_open = |id: &NameId| self.entries[*id].is_used && self.entries[*id].strength <= Strength::Spare;
        self.wanted.iter().copied().filter(is_open).filter(|id| !self.synonyms.contains_key(id))
    }

    /// The files of the program, in the order in which they joined it.
    pub fn joined(&self) -> &[FileId] {
        &self.joined
    }

    /// The files of the program in the order of their layout: the members of an archive are at its place.
    pub fn in_order(&self) -> Vec<FileId> {
        let mut files = self.joined.clone();
        files.sort_by_key(|&file| self.files[file].input);
        files
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    pub fn file_name(&self, file: FileId) -> &str {
        &self.files[file].candidate.name
    }

    pub fn file_kind(&self, file: FileId) -> FileKind {
        self.files[file].candidate.kind
    }

    /// The index of each global symbol of a file, and the name that it stands for.
    pub fn names_of(&self, file: FileId) -> impl Iterator<Item = (usize, NameId)> {
        let File { candidate, names, .. } = &self.files[file];
        let mentions = candidate.interface.mentions.iter().zip(names);
        let symbols = mentions.filter(|(mention, _)| mention.strength != Strength::Signature);
        symbols.map(|(mention, id)| (mention.symbol as usize, *self.synonyms.get(id).unwrap_or(id)))
    }

    /// The index and the signature of each group of a file that gives way to an earlier one.
    pub fn lost_groups(&self, file: FileId) -> impl Iterator<Item = (usize, &'a [u8])> {
        let File { candidate: Candidate { interface, .. }, lost_groups, .. } = &self.files[file];
        let lost = interface.groups.iter().zip(lost_groups).enumerate().filter(|(_, (_, is_lost))| **is_lost);
        lost.filter_map(|(index, (mention, _))| Some((index, interface.mentions[(*mention)? as usize].name)))
    }
}

impl Entry {
    fn is_wanted(&self) -> bool {
        (self.is_used || self.is_sought) && self.strength <= Strength::Spare
    }

    fn may_be_imported(&self) -> bool {
        self.visibility == elf::STV_DEFAULT
    }
}
