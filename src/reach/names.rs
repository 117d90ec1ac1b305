//! Finds the items that a reference leads to. Which definition of a global name prevails, the symbol table says.

use object::elf::{self, STB_LOCAL, STB_WEAK};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::explore;
use super::layout::{Layout, is_code};
use super::unlinked::{Item, Piece, Subject, Target};
use crate::elf::SharedLibrary;
use crate::ir::{self, Binding, Definition};
use crate::link;
use crate::obj::{self, SymbolPlace};
use crate::symbols::{self, FileId, Scope};

/// Sections whose contents run before or after `main`. Each may have a priority after its name.
const RUN_UNASKED: [&[u8]; 7] =
    [b".init_array", b".fini_array", b".preinit_array", b".ctors", b".dtors", b".init", b".fini"];

/// The functions that libc lets a program replace for libc's own use too.
const ALLOCATOR: [&[u8]; 10] = [
    b"malloc",
    b"calloc",
    b"realloc",
    b"free",
    b"aligned_alloc",
    b"memalign",
    b"posix_memalign",
    b"pvalloc",
    b"valloc",
    b"malloc_usable_size",
];

type Destination<'a> = explore::Destination<'a, Item<'a>>;
type Destinations<'a> = SmallVec<[Destination<'a>; 2]>;

pub(super) struct Names<'a> {
    subject: Subject<'a>,
    layouts: &'a [Layout<'a>],
    /// The module's definitions that are not local. Each has prevailed over the others of its name.
    in_module: FxHashMap<&'a [u8], ir::SymbolId>,
    /// The index of each object.
    objects: FxHashMap<FileId, usize>,
}

impl<'a> Names<'a> {
    pub fn new(subject: Subject<'a>, layouts: &'a [Layout<'a>]) -> Self {
        let globals =
            subject.module.symbols.entries().filter(|(_, it)| it.is_defined() && it.binding != Binding::Local);
        let in_module = globals.map(|(id, symbol)| (symbol.name.as_slice(), id)).collect();
        Self { subject, layouts, in_module, objects: subject.object_files.iter().copied().zip(0..).collect() }
    }

    /// The program's own definition of a global name.
    fn global(&self, name: &[u8]) -> Option<Target> {
        let table = self.subject.symbols;
        let symbols::Definition::Symbol { file, symbol, .. } = table.definition(table.find(name)?) else { return None };
        match self.objects.get(&file) {
            Some(&object) => Some(Target::Symbol { object, symbol: obj::SymbolId::new(symbol) }),
            None => self.in_module.get(name).copied().map(Target::Il),
        }
    }

    /// The global of a name, or else every local one.
    pub fn defined(&self, name: &[u8]) -> Vec<Destination<'a>> {
        if let Some(global) = self.global(name) {
            return self.at(global, 0).into_vec();
        }
        let in_il = self.subject.module.symbols.entries().filter(|(_, it)| it.name == name && it.is_defined());
        let in_objects = self.subject.objects.iter().enumerate().flat_map(|(object, file)| {
            let symbols = file.symbols.entries().filter(|(_, symbol)| *symbol.name == *name);
            symbols.map(move |(symbol, _)| Target::Symbol { object, symbol })
        });
        in_il.map(|(id, _)| Target::Il(id)).chain(in_objects).flat_map(|local| self.at(local, 0)).collect()
    }

    pub fn library_of(&self, name: &[u8]) -> Option<&'a SharedLibrary<'a>> {
        let table = self.subject.symbols;
        match table.find(name) {
            Some(id) => table.import(id).map(|import| &table.all_libraries()[import.library]),
            None => table.all_libraries().iter().find(|library| library.defines(name)),
        }
    }

    /// The program's definitions that a library may call by name.
    pub fn exported_to(&self, library: &SharedLibrary<'a>) -> Vec<Destination<'a>> {
        let is_libc = library.defines(b"__libc_start_main");
        let replaces = |name: &&[u8]| (!is_libc || ALLOCATOR.contains(name)) && library.defines(name);
        let table = self.subject.symbols;
        let own = table.ids().filter(|&id| table.scope(id) >= Scope::Exported).map(|id| table.name(id));
        let mut names: Vec<_> = library.references().chain(own.filter(replaces)).collect();
        names.sort_unstable();
        names.into_iter().filter_map(|name| self.global(name)).flat_map(|global| self.at(global, 0)).collect()
    }

    pub fn run_unasked(&self) -> Vec<Destination<'a>> {
        self.in_sections(|name| {
            RUN_UNASKED.iter().any(|&family| matches!(name.strip_prefix(family), Some([] | [b'.', ..])))
        })
    }

    fn in_sections(&self, wanted: impl Fn(&[u8]) -> bool) -> Vec<Destination<'a>> {
        let symbols = self.subject.module.symbols.entries();
        let symbols =
            symbols.filter(|(_, symbol)| symbol.section.as_ref().is_some_and(|section| wanted(&section.name)));
        let mut items: Vec<_> = symbols.map(|(id, _)| Item::Il(id)).collect();
        for layout in self.layouts {
            for (id, _) in layout.object.sections.entries().filter(|(_, section)| wanted(&section.name)) {
                items.extend(layout.pieces(id).map(Item::Piece));
            }
        }
        items.into_iter().map(|item| Destination { item, entry: None, name: None }).collect()
    }

    pub fn resolve(&self, target: Target, offset: i64) -> Destinations<'a> {
        let (name, binding) = match target {
            Target::Il(id) => {
                (self.subject.module.symbols[id].name.as_slice(), self.subject.module.symbols[id].binding)
            }
            Target::Symbol { object, symbol } => {
                let symbol = &self.subject.objects[object].symbols[symbol];
                (&*symbol.name, binding(symbol.binding))
            }
            Target::Section { .. } => return self.at(target, offset),
        };
        let destination = |item| smallvec![Destination { item, entry: (offset == 0).then_some(0), name: Some(name) }];
        if binding == Binding::Local {
            self.at(target, offset)
        } else if name == self.subject.syscall_thunk {
            destination(Item::SyscallThunk)
        } else if let Some(global) = self.global(name) {
            self.at(global, offset)
        } else if let Some(section) = name.strip_prefix(b"__start_").or(name.strip_prefix(b"__stop_")) {
            self.in_sections(|name| name == section).into()
        } else if link::provides(name) || (binding == Binding::Weak && self.library_of(name).is_none()) {
            Destinations::new()
        } else {
            destination(Item::Import(name))
        }
    }

    /// The items at an offset from a definition.
    fn at(&self, target: Target, distance: i64) -> Destinations<'a> {
        let (object, section, base, symbol) = match target {
            Target::Il(id) => {
                let symbols = &self.subject.module.symbols;
                let item = match symbols[id].definition {
                    Definition::Alias { target, offset: 0 } => Item::Il(target),
                    _ => Item::Il(id),
                };
                return smallvec![Destination {
                    item,
                    entry: (distance == 0).then_some(0),
                    name: Some(&symbols[id].name)
                }];
            }
            Target::Section { object, section } => (object, section, 0, None),
            Target::Symbol { object, symbol } => {
                let symbol = &self.subject.objects[object].symbols[symbol];
                let SymbolPlace::Section { section, offset } = symbol.place else { return Destinations::new() };
                (object, section, offset, Some(symbol).filter(|symbol| symbol.kind != elf::STT_SECTION))
            }
        };
        let layout = &self.layouts[object];
        let destination = |piece, entry, name| Destination { item: Item::Piece(piece), entry, name };
        let name = symbol.map(|symbol| &*symbol.name).filter(|name| !name.starts_with(b".L"));
        if !is_code(&layout.object.sections[section]) {
            return smallvec![match symbol.filter(|symbol| symbol.size != 0) {
                Some(symbol) => destination(
                    Piece { object, section, start: base, end: base.saturating_add(symbol.size) },
                    None,
                    name
                ),
                None => destination(layout.piece_at(section, 0), None, name),
            }];
        }
        let offset = base.saturating_add_signed(distance);
        match symbol {
            // The symbol is a resolver, which the loader calls, and what it returns is called in its place.
            Some(symbol) if symbol.kind == elf::STT_GNU_IFUNC => {
                smallvec![destination(layout.piece_at(section, base), None, name)]
            }
            Some(_) if offset != base => {
                smallvec![
                    destination(layout.piece_at(section, base), None, name),
                    destination(layout.piece_at(section, offset), None, None)
                ]
            }
            _ => smallvec![destination(layout.piece_at(section, offset), Some(offset as usize), name)],
        }
    }
}

fn binding(binding: elf::SymbolBind) -> Binding {
    match binding {
        STB_LOCAL => Binding::Local,
        STB_WEAK => Binding::Weak,
        _ => Binding::Global,
    }
}
