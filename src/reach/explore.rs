//! Builds the graph: first everything that the roots lead to, and then the numbers of its syscalls.
//!
//! The numbers come second because one may be a parameter, as it is for libc's `syscall`. Each reached caller is then
//! asked what it passes, and the syscall is put down to the function that chooses the number.

use std::ops::Range;

use bstr::{BString, ByteSlice};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Edge, EdgeKind, Graph, Node, NodeId, NodeKind};
use super::layout::{Layout, is_code};
use super::machine_code::MachineCode;
use super::names::{Arrival, Names};
use super::{Contents, How, Item, Link, Numbers, Site, Subject, il};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::ir::{self, Definition};
use crate::scan::x86::{ARGUMENT_REGISTERS, RAX};
use crate::scan::{Entry, Machine};

/// The numbers of the x32 ABI, under which the same calls are found again.
const X32_NUMBERS: Range<u32> = 1 << 30..1 << 31;

struct Explorer<'a> {
    subject: Subject<'a>,
    layouts: &'a [Layout<'a>],
    names: Names<'a>,
    machine_code: MachineCode<'a>,
    bodies: FxHashMap<ir::SymbolId, il::Body<'a>>,
    graph: Graph,
    /// The nodes that are not syscalls, which come first.
    items: IndexVec<NodeId, (Item<'a>, Vec<Caller>)>,
    nodes: FxHashMap<Item<'a>, NodeId>,
    /// `None` is any syscall.
    syscalls: FxHashMap<Option<u32>, NodeId>,
    entered_libraries: FxHashSet<&'a [u8]>,
}

/// One way into an item.
#[derive(Clone, Copy)]
struct Caller {
    /// `None` if it may be anywhere.
    entry: Option<u64>,
    /// `None` if the arguments cannot be looked at.
    call: Option<(NodeId, Site)>,
}

/// Fails only if the program does not define one of the names.
pub fn explore(subject: Subject<'_>, from: &[BString]) -> Result<Graph> {
    let layouts: Vec<_> = subject.objects.iter().zip(0..).map(|(object, index)| Layout::new(object, index)).collect();
    let mut explorer = Explorer {
        subject,
        layouts: &layouts,
        names: Names::new(subject, &layouts),
        machine_code: MachineCode::new(&layouts),
        bodies: FxHashMap::default(),
        graph: Graph::default(),
        items: IndexVec::new(),
        nodes: FxHashMap::default(),
        syscalls: FxHashMap::default(),
        entered_libraries: FxHashSet::default(),
    };
    for name in from {
        let arrivals = explorer.names.defined(name);
        if arrivals.is_empty() {
            return Err(not_defined(name, &explorer.names));
        }
        let roots: Vec<_> = arrivals.into_iter().map(|arrival| explorer.arrive(arrival, None)).collect();
        explorer.graph.roots.extend(roots);
    }
    let unasked = explorer.names.run_unasked().into_iter();
    explorer.graph.implicit_roots = unasked.map(|arrival| explorer.arrive(arrival, None)).collect();

    let mut numbers = Vec::new();
    while numbers.len() < explorer.items.len() {
        numbers.push(explorer.visit(NodeId::new(numbers.len())));
    }
    explorer.add_syscalls(numbers);
    for node in explorer.graph.nodes.iter_mut() {
        node.edges.sort_by_key(|edge| (edge.to, edge.kind, edge.through));
        node.edges.dedup_by_key(|edge| edge.to);
    }
    Ok(explorer.graph)
}

fn not_defined(name: &BString, names: &Names) -> Diagnostic {
    let error = Diagnostic::new(ErrorKind::Link, format!("the inputs define no `{name}` to start from"));
    let error = match names.library_of(name) {
        Some(library) => error.note(format!("{} has one, but shared libraries are not looked into", library.name)),
        None => error,
    };
    error.help("give `--from` a function of the IL, the objects or the archives")
}

/// An object can import `NAME@VERSION`.
fn without_version(name: &[u8]) -> &[u8] {
    name.split_once_str("@").map_or(name, |(name, _)| name)
}

impl<'a> Explorer<'a> {
    fn arrive(&mut self, Arrival { item, entry, name }: Arrival<'a>, call: Option<(NodeId, Site)>) -> NodeId {
        let node = self.nodes.get(&item).copied().unwrap_or_else(|| {
            let node = self.describe(item, name);
            self.items.push((item, Vec::new()));
            *self.nodes.entry(item).or_insert(self.graph.nodes.push(node))
        });
        if let Some(name) = name.filter(|name| matches!(item, Item::Il(_)) && !self.graph.nodes[node].is_named(name)) {
            self.graph.nodes[node].aliases.push(name.into());
        }
        self.items[node].1.push(Caller { entry, call: call.filter(|_| entry.is_some()) });
        node
    }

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
        let name = name.unwrap_or(names[0]).into();
        Node { name, aliases: names.into_iter().map(BString::from).collect(), kind, file, edges: Vec::new() }
    }

    /// Adds what a node leads to, and gives the numbers of its kernel entries.
    fn visit(&mut self, node: NodeId) -> Numbers {
        let item = self.items[node].0;
        let passing = |register| Contents {
            numbers: Numbers { incoming: vec![(0, register)], ..Numbers::default() },
            ..Contents::default()
        };
        let Contents { links, numbers } = match item {
            Item::Il(id) => match &self.subject.module.symbols[id].definition {
                Definition::Function(function) => self.bodies.entry(id).or_insert(il::Body::new(function)).contents(),
                other => il::contents(other),
            },
            Item::Piece(piece) => self.machine_code.contents(piece),
            Item::Import(name) if without_version(name) == b"syscall" => passing(ARGUMENT_REGISTERS[0]),
            Item::Import(_) => Contents::default(),
            Item::SyscallThunk => passing(RAX),
        };
        for Link { target, offset, how } in links {
            self.names.resolve(target, offset).into_iter().for_each(|arrival| self.connect(node, arrival, how));
        }
        if let Item::Import(name) = item {
            self.enter_library(node, name);
        }
        numbers
    }

    /// Connects an import to what its library, and the libraries that that one uses, can call in the program.
    fn enter_library(&mut self, node: NodeId, import: &[u8]) {
        let mut pending = Vec::from_iter(self.names.library_of(import));
        while let Some(library) = pending.pop() {
            if self.entered_libraries.insert(library.soname()) {
                self.names.exported_to(library).into_iter().for_each(|arrival| self.connect(node, arrival, How::Hold));
                pending.extend(self.subject.libraries.iter().filter(|other| library.depends_on(other)));
                pending.extend(library.references().filter_map(|name| self.names.library_of(name)));
            }
        }
    }

    fn connect(&mut self, from: NodeId, arrival: Arrival<'a>, how: How) {
        let to = self.arrive(arrival, if let How::CallAt(site) = how { Some((from, site)) } else { None });
        let kind = if how == How::Hold { EdgeKind::Address } else { EdgeKind::Call };
        // A function holds its own address for each `switch`.
        if from != to || kind == EdgeKind::Call {
            self.graph.nodes[from].edges.push(Edge { to, kind, through: None });
        }
    }

    /// `numbers` are those of each node's own kernel entries.
    fn add_syscalls(&mut self, numbers: Vec<Numbers>) {
        let mut asked = FxHashSet::default();
        let mut pending: Vec<_> = self.items.indices().zip(numbers).map(|(node, own)| (node, None, own)).collect();
        pending.reverse();
        while let Some((node, through, Numbers { constants, incoming, mut is_open })) = pending.pop() {
            for (entry, register) in incoming.into_iter().filter(|&question| asked.insert((node, question))) {
                let callers = self.items[node].1.iter().filter(|caller| caller.entry.is_none_or(|at| at == entry));
                for call in callers.map(|caller| caller.call).collect::<Vec<_>>() {
                    match call {
                        Some((caller, site)) => {
                            pending.push((caller, through.or(Some(node)), self.argument(caller, site, register)));
                        }
                        None => is_open = true,
                    }
                }
            }
            let known = constants.into_iter().map(|number| Some(number).filter(|number| !X32_NUMBERS.contains(number)));
            for number in known.chain(is_open.then_some(None)) {
                let to = self.syscall(number);
                self.graph.nodes[node].edges.push(Edge { to, kind: EdgeKind::Syscall, through });
            }
        }
    }

    fn argument(&mut self, caller: NodeId, site: Site, register: u8) -> Numbers {
        match self.items[caller].0 {
            Item::Il(id) => self.bodies.get_mut(&id).map_or_else(Numbers::open, |body| body.argument(site, register)),
            Item::Piece(piece) => self.machine_code.register(piece, site, register),
            Item::Import(_) | Item::SyscallThunk => Numbers::open(),
        }
    }

    fn syscall(&mut self, number: Option<u32>) -> NodeId {
        *self.syscalls.entry(number).or_insert_with(|| {
            let (name, kind) = match number {
                Some(number) => (Machine::X86_64.syscall_name(Entry::Syscall, number), NodeKind::Syscall),
                None => ("any syscall".into(), NodeKind::AnySyscall),
            };
            self.graph.nodes.push(Node { name: name.into(), aliases: Vec::new(), kind, file: None, edges: Vec::new() })
        })
    }
}
