//! Decides which units join the program, so that IL, ELF objects and archives of either resolve against one another.
//!
//! Every required unit joins. A name that none of them defines comes from the first archive or shared library that has
//! it, wherever that stands on the command line.

use std::borrow::Cow;
use std::collections::VecDeque;

use bstr::BString;
use object::elf::{SHF_ALLOC, STB_LOCAL, STB_WEAK};
use rustc_hash::{FxHashMap, FxHashSet};

use super::input::{Body, Role, Unit};
use super::order;
use super::runtime::{self, Runtime, SyscallMode, Variant};
use crate::base::{BitSet, Diagnostic, Result};
use crate::elf::{self, Defined, SharedLibrary};
use crate::ir::merge::Merger;
use crate::ir::{Binding, Definition, Module, Symbol};
use crate::obj::{Object, Section, SectionId, SymbolId, SymbolPlace};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Provider {
    /// A unit that has joined.
    Program,
    /// An index into `waiting`.
    Unit(usize),
    /// An index into `libraries`.
    Library(usize),
}

struct Offer {
    unit: usize,
    libraries_before: usize,
}

/// The names that objects define or use, and that shared libraries use.
#[derive(Default)]
pub struct Pins<'a>(FxHashSet<Cow<'a, [u8]>>);

impl Pins<'_> {
    /// Whether something other than IL may use the IL's definition of `name`, or replace it. A library's calls to its
    /// own `malloc` go to the program's, if it has one.
    pub fn holds(&self, name: &[u8], libraries: &[SharedLibrary]) -> bool {
        self.0.contains(name) || libraries.iter().any(|library| library.defines(name))
    }
}

#[derive(Default)]
pub struct Resolver<'a> {
    /// An object built with `--rtl-libc` must not gain kernel entries because the link was not told so again.
    pub syscall_mode: SyscallMode,
    pub merger: Merger,
    pub objects: Vec<Object<'a>>,
    pub libraries: Vec<SharedLibrary<'a>>,
    /// How many objects came before the first module.
    pub objects_before_module: Option<usize>,
    pub warnings: Vec<Diagnostic>,
    pub pins: Pins<'a>,
    /// The units that may join, until they do.
    waiting: Vec<Option<Unit<'a>>>,
    /// The first waiting unit that defines each name.
    offers: FxHashMap<Cow<'a, [u8]>, Offer>,
    /// The first waiting unit that defines each variable, if that is more than weak or common.
    variables: FxHashMap<Cow<'a, [u8]>, usize>,
    /// With whether some definition is more than weak or common.
    defined_by_objects: FxHashMap<Cow<'a, [u8]>, bool>,
    /// The names and sizes of common symbols, for which a real definition is yet to be sought.
    commons: Vec<(BString, u64)>,
    /// Undefined names that any code has, reached or not. As in other linkers, these bring in members of archives.
    mentioned: VecDeque<BString>,
    /// Undefined names that the program cannot do without.
    needed: Vec<BString>,
    /// The libraries that give something.
    used_libraries: FxHashSet<usize>,
}

impl<'a> Resolver<'a> {
    pub fn new(syscall_mode: SyscallMode) -> Self {
        Self { syscall_mode, ..Self::default() }
    }

    pub fn add(&mut self, units: Vec<Unit<'a>>) -> Result<()> {
        for mut unit in units {
            if let (Role::Required, Body::Module(module), Some(place)) =
                (unit.role, &unit.body, self.objects_before_module)
                && place < self.objects.len()
            {
                self.warnings.extend(order::check(module, &self.objects[place..]));
            }
            if unit.role == Role::Required || matches!(unit.body, Body::Library(_)) {
                self.join(unit)?;
                continue;
            }
            for Defined { name, is_variable, is_weak_and_hidden } in std::mem::take(&mut unit.offers) {
                // A member's copy of the runtime is no reason to take the member, and gives way if it is taken.
                if is_weak_and_hidden
                    && runtime::is_reserved(&name)
                    && Runtime::new(Variant::Relocatable).defines(&name)
                {
                    continue;
                }
                if is_variable {
                    self.variables.entry(name.clone()).or_insert(self.waiting.len());
                }
                self.offers
                    .entry(name)
                    .or_insert(Offer { unit: self.waiting.len(), libraries_before: self.libraries.len() });
            }
            self.waiting.push(Some(unit));
        }
        Ok(())
    }

    pub fn add_module(&mut self, module: Module) -> Result<()> {
        let mut roots = Vec::new();
        for symbol in module.symbols.iter().filter(|symbol| symbol.binding != Binding::Local) {
            if !symbol.is_defined() && symbol.binding == Binding::Global {
                self.mentioned.push_back(symbol.name.clone());
            } else if symbol.is_defined() && self.pins.holds(&symbol.name, &self.libraries) {
                roots.push(symbol.name.clone());
            }
            self.commons.extend(common_size(symbol).map(|size| (symbol.name.clone(), size)));
        }
        self.objects_before_module.get_or_insert(self.objects.len());
        self.merger.add(module)?;
        roots.iter().for_each(|name| self.merger.keep(name));
        Ok(())
    }

    /// Makes a root of `name`, which something must define.
    pub fn need(&mut self, name: &[u8]) {
        self.needed.push(name.into());
    }

    /// Whether any input defines `name`, joined or not.
    pub fn has(&self, name: &[u8]) -> bool {
        self.provider(name).is_some()
    }

    pub fn is_in_archive(&self, name: &[u8]) -> bool {
        self.offers.contains_key(name)
    }

    /// Every name in the units that have joined, and those that the others offer.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let in_objects = self.objects.iter().flat_map(|object| object.symbols.iter()).map(|symbol| &*symbol.name);
        let in_il = self.merger.symbols().map(|(symbol, _)| symbol.name.as_slice());
        in_il.chain(in_objects).chain(self.offers.keys().map(|name| &**name))
    }

    /// Whether the roots have led to a shared library.
    pub fn imports(&self) -> bool {
        !self.used_libraries.is_empty()
    }

    /// Adds the members of archives that the code so far mentions.
    pub fn join_mentioned(&mut self) -> Result<()> {
        loop {
            if let Some(name) = self.mentioned.pop_front() {
                if self.is_in_archive(&name)
                    && let Some(Provider::Unit(index)) = self.provider(&name)
                {
                    self.join_waiting(index)?;
                }
            } else if let Some((name, size)) = self.commons.pop() {
                self.replace_common(&name, size)?;
            } else {
                return Ok(());
            }
        }
    }

    /// As with GNU ld, a common symbol gives way to a variable in an archive or a shared library.
    fn replace_common(&mut self, name: &[u8], size: u64) -> Result<()> {
        let is_real = |it: &Symbol| it.is_defined() && it.binding == Binding::Global && common_size(it).is_none();
        if self.merger.global(name).is_some_and(is_real) || self.defined_by_objects.get(name) == Some(&true) {
            return Ok(());
        }
        if let Some(&unit) = self.variables.get(name) {
            return self.join_waiting(unit);
        }
        if let Some(library) = self.libraries.iter().position(|library| library.defines_variable(name, size)) {
            self.use_library(library);
        }
        Ok(())
    }

    /// Follows the roots, adding what they need. Gives the names that no input defines, perhaps more than once.
    pub fn follow(&mut self) -> Result<Vec<BString>> {
        let mut missing = Vec::new();
        loop {
            self.join_mentioned()?;
            let mut needed = std::mem::take(&mut self.needed);
            needed.extend(self.merger.follow());
            if needed.is_empty() {
                return Ok(missing);
            }
            for name in needed {
                match self.provider(&name) {
                    Some(Provider::Program) => {}
                    Some(Provider::Unit(index)) => self.join_waiting(index)?,
                    Some(Provider::Library(index)) => self.use_library(index),
                    None => {
                        missing.push(name);
                        continue;
                    }
                }
                self.merger.keep(&name);
            }
        }
    }

    fn provider(&self, name: &[u8]) -> Option<Provider> {
        if self.merger.global(name).is_some_and(Symbol::is_defined) || self.defined_by_objects.contains_key(name) {
            return Some(Provider::Program);
        }
        let offer = self.offers.get(name);
        let earlier = &self.libraries[..offer.map_or(self.libraries.len(), |offer| offer.libraries_before)];
        let library = earlier.iter().position(|library| library.defines(name));
        library.map(Provider::Library).or(offer.map(|offer| Provider::Unit(offer.unit)))
    }

    fn join_waiting(&mut self, index: usize) -> Result<()> {
        self.waiting[index].take().map_or(Ok(()), |unit| self.join(unit))
    }

    fn join(&mut self, unit: Unit<'a>) -> Result<()> {
        match unit.body {
            Body::Module(module) => self.add_module(module)?,
            Body::Object(object) => self.add_object(object),
            Body::UnreadObject(bytes) => self.add_object(elf::read_object(&unit.name, bytes)?),
            Body::Library(library) => self.add_library(*library),
        }
        Ok(())
    }

    fn add_object(&mut self, object: Object<'a>) {
        let copy = RuntimeCopy::of(&object);
        for (id, symbol) in object.symbols.entries().filter(|(_, symbol)| symbol.binding != STB_LOCAL) {
            let is_undefined = symbol.place == SymbolPlace::Undefined;
            let is_thunk = *symbol.name == *runtime::THUNK;
            let is_replaceable = is_thunk || copy.as_ref().is_some_and(|copy| copy.holds(symbol.place));
            let is_used = copy.as_ref().is_none_or(|copy| copy.used_from_outside.contains(id));
            let is_common = matches!(symbol.place, SymbolPlace::Common { .. });
            if is_thunk {
                self.syscall_mode = SyscallMode::Libc;
            }
            self.commons.extend(is_common.then(|| (BString::from(&*symbol.name), symbol.size)));
            if !is_undefined && !is_replaceable {
                let is_real = self.defined_by_objects.entry(symbol.name.clone()).or_default();
                *is_real |= !is_common && symbol.binding != STB_WEAK;
            } else if is_used && (is_replaceable || symbol.binding != STB_WEAK) {
                self.need(&symbol.name);
            }
            self.pins.0.insert(symbol.name.clone());
            self.keep_definition(&symbol.name);
        }
        self.objects.push(object);
    }

    fn add_library(&mut self, library: SharedLibrary<'a>) {
        for name in library.references() {
            self.pins.0.insert(Cow::Borrowed(name));
            self.keep_definition(name);
        }
        self.merger.keep_if(|symbol| symbol.binding != Binding::Local && library.defines(&symbol.name));
        self.libraries.push(library);
    }

    fn use_library(&mut self, index: usize) {
        if self.used_libraries.insert(index) {
            self.mentioned.extend(self.libraries[index].needs().map(BString::from));
        }
    }

    fn keep_definition(&mut self, name: &[u8]) {
        if self.merger.global(name).is_some_and(Symbol::is_defined) {
            self.merger.keep(name);
        }
    }
}

fn common_size(symbol: &Symbol) -> Option<u64> {
    let Definition::Data(data) = &symbol.definition else { return None };
    data.is_common.then(|| data.size())
}

/// The runtime that `-c` put in an object, for other linkers' sake. Here it gives way to the variant that the whole
/// program needs, so what only the copy imports is not imported.
struct RuntimeCopy {
    sections: BitSet<SectionId>,
    used_from_outside: BitSet<SymbolId>,
}

impl RuntimeCopy {
    fn of(object: &Object) -> Option<Self> {
        let is_copy = |section: &Section| section.name.ends_with(runtime::SECTION_SUFFIX.as_bytes());
        object.sections.iter().find(|section| is_copy(section))?;
        let mut sections = BitSet::new(object.sections.len());
        let mut used_from_outside = BitSet::new(object.symbols.len());
        for (id, section) in object.sections.entries() {
            if is_copy(section) {
                sections.insert(id);
            } else if section.flags.contains(SHF_ALLOC) && *section.name != *b".eh_frame" {
                section.relocations.iter().for_each(|relocation| _ = used_from_outside.insert(relocation.symbol));
            }
        }
        Some(Self { sections, used_from_outside })
    }

    fn holds(&self, place: SymbolPlace) -> bool {
        matches!(place, SymbolPlace::Section { section, .. } if self.sections.contains(section))
    }
}
