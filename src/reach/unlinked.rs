//! A program as its inputs give it: IL before any optimization, and relocatable objects. It ends at its imports.

use bstr::{BString, ByteSlice};
use rustc_hash::{FxHashMap, FxHashSet};

use super::explore::{self, Code, Destination, How, Site};
use super::graph::{Graph, Node, NodeKind};
use super::il;
use super::layout::{Layout, is_code};
use super::machine_code::MachineCode;
use super::names::Names;
use crate::base::{Diagnostic, ErrorKind, Result, Sources};
use crate::ir::{self, Definition, Module};
use crate::obj::{self, Object, SectionId};
use crate::scan::x86::{ARGUMENT_REGISTERS, RAX};
use crate::scan::{Origins, Place};
use crate::symbols::{FileId, SymbolTable};

/// A loaded program.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub module: &'a Module,
    pub objects: &'a [Object<'a>],
    /// What the symbol table calls each of those.
    pub object_files: &'a [FileId],
    pub symbols: &'a SymbolTable<'a>,
    pub sources: &'a Sources,
    /// The name of the function that objects built with `--rtl-libc` call in place of the instruction.
    pub syscall_thunk: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Item<'a> {
    Il(ir::SymbolId),
    Piece(Piece),
    Import(&'a [u8]),
    SyscallThunk,
}

/// A function, a variable or a whole section of an object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Piece {
    pub object: usize,
    pub section: SectionId,
    pub start: u64,
    pub end: u64,
}

/// What a reference names, before names are resolved.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Il(ir::SymbolId),
    Symbol { object: usize, symbol: obj::SymbolId },
    Section { object: usize, section: SectionId },
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub target: Target,
    pub offset: i64,
    pub how: How,
}

/// What an item does.
#[derive(Default)]
pub(super) struct Contents {
    pub links: Vec<Link>,
    /// What the numbers of all its kernel entries can be.
    pub numbers: Origins,
}

struct Unlinked<'a> {
    subject: Subject<'a>,
    layouts: &'a [Layout<'a>],
    names: Names<'a>,
    machine_code: MachineCode<'a>,
    bodies: FxHashMap<ir::SymbolId, il::Body<'a>>,
    entered_libraries: FxHashSet<&'a [u8]>,
}

/// Fails only if the program does not define one of the names.
pub fn explore(subject: Subject<'_>, from: &[BString]) -> Result<Graph> {
    let layouts: Vec<_> = subject.objects.iter().zip(0..).map(|(object, index)| Layout::new(object, index)).collect();
    let names = Names::new(subject, &layouts);
    let mut roots = Vec::new();
    for name in from {
        let defined = names.defined(name);
        if defined.is_empty() {
            return Err(not_defined(name, &names));
        }
        roots.extend(defined);
    }
    let unasked = names.run_unasked();
    let program = Unlinked {
        subject,
        layouts: &layouts,
        names,
        machine_code: MachineCode::new(&layouts),
        bodies: FxHashMap::default(),
        entered_libraries: FxHashSet::default(),
    };
    Ok(explore::explore(program, roots, unasked))
}

fn not_defined(name: &BString, names: &Names) -> Diagnostic {
    let error = Diagnostic::new(ErrorKind::Link, format!("the inputs define no `{name}` to start from"));
    match names.library_of(name) {
        Some(library) => error
            .note(format!("{} has one, but what IL and objects import is not looked into", library.name))
            .help("give the library alone"),
        None => error.help("give `--from` a function of the IL, the objects or the archives"),
    }
}

/// An object can import `NAME@VERSION`.
fn without_version(name: &[u8]) -> &[u8] {
    name.split_once_str("@").map_or(name, |(name, _)| name)
}

impl<'a> Code<'a> for Unlinked<'a> {
    type Item = Item<'a>;

    fn describe(&self, item: Item<'a>, name: Option<&[u8]>) -> Node {
        let (names, kind, file) = match item {
            Item::Il(id) => {
                let symbol = &self.subject.module.symbols[id];
                let is_data = matches!(symbol.definition, Definition::Data(_));
                let file = self.subject.sources.file(symbol.position).map(|file| file.name.clone());
                (vec![symbol.name.as_slice()], if is_data { NodeKind::Data } else { NodeKind::Function }, file)
            }
            Item::Piece(piece) => {
                let layout = &self.layouts[piece.object];
                let is_data = !is_code(&layout.object.sections[piece.section]);
                let names = [layout.label(piece)].into_iter().chain(layout.names(piece)).collect();
                (names, if is_data { NodeKind::Data } else { NodeKind::Function }, Some(layout.object.name.clone()))
            }
            Item::Import(name) => {
                let library = self.names.library_of(name).map(|library| library.soname().to_str_lossy().into());
                (vec![name, without_version(name)], NodeKind::Import, library)
            }
            Item::SyscallThunk => (vec![self.subject.syscall_thunk], NodeKind::Function, None),
        };
        Node {
            aliases: names.iter().copied().map(BString::from).collect(),
            ..Node::new(name.unwrap_or(names[0]), kind, file)
        }
    }

    fn visit(&mut self, item: Item<'a>) -> (Vec<(Destination<'a, Item<'a>>, How)>, Origins) {
        let passing = |register| Contents {
            numbers: Origins { incoming: vec![(0, Place::Register(register))], ..Origins::default() },
            ..Contents::default()
        };
        let Contents { links, numbers } = match item {
            Item::Il(id) => match &self.subject.module.symbols[id].definition {
                Definition::Function(function) => self.bodies.entry(id).or_insert(il::Body::new(function)).contents(),
                _ => il::contents(&self.subject.module.symbols[id]),
            },
            Item::Piece(piece) => self.machine_code.contents(piece),
            Item::Import(name) if without_version(name) == b"syscall" => passing(ARGUMENT_REGISTERS[0]),
            Item::Import(_) => Contents::default(),
            Item::SyscallThunk => passing(RAX),
        };
        let resolve =
            |link: Link| self.names.resolve(link.target, link.offset).into_iter().map(move |to| (to, link.how));
        let mut links: Vec<_> = links.into_iter().flat_map(resolve).collect();
        if let Item::Import(name) = item {
            links.extend(self.called_back(name).into_iter().map(|to| (to, How::Hold(None))));
        }
        (links, numbers)
    }

    fn argument(&mut self, item: Item<'a>, site: Site, place: Place) -> Origins {
        match item {
            Item::Il(id) => self.bodies.get_mut(&id).map_or_else(Origins::open, |body| body.argument(site, place)),
            Item::Piece(piece) => self.machine_code.argument(piece, site, place),
            Item::Import(_) | Item::SyscallThunk => Origins::open(),
        }
    }
}

impl<'a> Unlinked<'a> {
    /// What an import's library, and the libraries that that one uses, can call in the program. Each counts once.
    fn called_back(&mut self, import: &[u8]) -> Vec<Destination<'a, Item<'a>>> {
        let mut found = Vec::new();
        let mut pending = Vec::from_iter(self.names.library_of(import));
        while let Some(library) = pending.pop() {
            if self.entered_libraries.insert(library.soname()) {
                found.extend(self.names.exported_to(library));
                pending.extend(self.subject.symbols.all_libraries().iter().filter(|other| library.depends_on(other)));
                pending.extend(library.references().filter_map(|name| self.names.library_of(name)));
            }
        }
        found
    }
}
