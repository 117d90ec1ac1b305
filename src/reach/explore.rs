//! Builds the graph: first everything that the roots lead to, and then the numbers of its syscalls.
//!
//! The numbers come second because one may be a parameter, as it is for libc's `syscall`. Each reached caller is then
//! asked what it passes, and the syscall is put down to the function that chooses the number.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Edge, EdgeKind, Graph, Node, NodeId, NodeKind};
use crate::base::IndexVec;
use crate::scan::{Entry, Machine, Origins, Place};

/// The numbers of the x32 ABI, under which the same calls are found again.
const X32_NUMBERS: Range<u32> = 1 << 30..1 << 31;

pub(super) type Links<'a, Item> = Vec<(Destination<'a, Item>, How)>;

/// A program, before or after it is linked.
pub(super) trait Code<'a> {
    /// What becomes one node of the graph.
    type Item: Copy + Eq + Hash;

    /// A node with no edges. `name` is the one that the first reference used.
    fn describe(&self, item: Self::Item, name: Option<&[u8]>) -> Node;

    /// What an item leads to, and what the numbers of its own kernel entries can be.
    fn visit(&mut self, item: Self::Item) -> (Links<'a, Self::Item>, Origins);

    /// What is in a place when control goes to the address that an item mentions at a site.
    fn argument(&mut self, item: Self::Item, site: Site, place: Place) -> Origins;
}

/// An instruction of an item: an IL value's index, or a position in machine code.
pub(super) type Site = usize;

/// Where a reference leads.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a, Item> {
    pub item: Item,
    /// The position in the item. `None` if a call would not go straight there.
    pub entry: Option<usize>,
    /// The name that the reference used.
    pub name: Option<&'a [u8]>,
}

/// How a reference uses its destination. A site says where to look at the arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum How {
    Call(Option<Site>),
    Hold(Option<Site>),
}

/// One way into an item.
#[derive(Clone, Copy)]
struct Caller {
    /// `None` if it may be anywhere.
    entry: Option<usize>,
    /// `None` if the arguments cannot be looked at.
    call: Option<(NodeId, Site)>,
}

struct Explorer<'a, C: Code<'a>> {
    code: C,
    graph: Graph,
    /// The nodes that are not syscalls, which come first.
    items: IndexVec<NodeId, (C::Item, Vec<Caller>)>,
    nodes: FxHashMap<C::Item, NodeId>,
    /// `None` is any syscall.
    syscalls: FxHashMap<Option<u32>, NodeId>,
}

/// `unasked` is what runs whatever the roots are.
pub(super) fn explore<'a, C: Code<'a>>(
    code: C,
    roots: Vec<Destination<'a, C::Item>>,
    unasked: Vec<Destination<'a, C::Item>>,
) -> Graph {
    let (graph, items) = (Graph::default(), IndexVec::new());
    let mut explorer = Explorer { code, graph, items, nodes: FxHashMap::default(), syscalls: FxHashMap::default() };
    explorer.graph.roots = explorer.add_roots(roots);
    explorer.graph.implicit_roots = explorer.add_roots(unasked);

    let mut numbers = Vec::new();
    while numbers.len() < explorer.items.len() {
        let node = NodeId::new(numbers.len());
        let (links, own) = explorer.code.visit(explorer.items[node].0);
        links.into_iter().for_each(|(destination, how)| explorer.connect(node, destination, how));
        numbers.push(own);
    }
    explorer.add_syscalls(numbers);
    for node in explorer.graph.nodes.iter_mut() {
        node.edges.sort_by_key(|edge| (edge.to, edge.kind, edge.through));
        node.edges.dedup_by_key(|edge| edge.to);
    }
    explorer.graph
}

impl<'a, C: Code<'a>> Explorer<'a, C> {
    fn add_roots(&mut self, roots: Vec<Destination<'a, C::Item>>) -> Vec<NodeId> {
        let mut seen = FxHashSet::default();
        roots.into_iter().map(|root| self.arrive(root, None)).filter(|&node| seen.insert(node)).collect()
    }

    fn arrive(
        &mut self,
        Destination { item, entry, name }: Destination<C::Item>,
        call: Option<(NodeId, Site)>,
    ) -> NodeId {
        let node = *self.nodes.entry(item).or_insert_with(|| {
            self.items.push((item, Vec::new()));
            self.graph.nodes.push(self.code.describe(item, name))
        });
        let described = &mut self.graph.nodes[node];
        if let Some(name) = name.filter(|name| described.aliases.len() < 64 && !described.is_named(name)) {
            described.aliases.push(name.into());
        }
        self.items[node].1.push(Caller { entry, call: call.filter(|_| entry.is_some()) });
        node
    }

    fn connect(&mut self, from: NodeId, destination: Destination<C::Item>, how: How) {
        let (kind, site) = match how {
            How::Call(site) => (EdgeKind::Call, site),
            How::Hold(site) => (EdgeKind::Address, site),
        };
        let to = self.arrive(destination, site.map(|site| (from, site)));
        // A function holds its own address for each `switch`.
        if from != to || kind == EdgeKind::Call {
            self.graph.nodes[from].edges.push(Edge { to, kind, through: None });
        }
    }

    /// `numbers` are those of each node's own kernel entries.
    fn add_syscalls(&mut self, numbers: Vec<Origins>) {
        let mut asked = FxHashSet::default();
        let mut pending: Vec<_> = self.items.indices().zip(numbers).map(|(node, own)| (node, None, own)).collect();
        pending.reverse();
        while let Some((node, through, Origins { constants, incoming, mut is_open })) = pending.pop() {
            for (entry, place) in incoming.into_iter().filter(|&question| asked.insert((node, question))) {
                // A stack slot moves with each call, so recursion could ask about ever more of them.
                if matches!(place, Place::Slot(slot) if !(0..1024).contains(&slot.offset)) {
                    is_open = true;
                    continue;
                }
                for caller in self.items[node].1.iter().filter(|caller| caller.entry.is_none_or(|at| at == entry)) {
                    match caller.call {
                        Some((caller, site)) => {
                            let passed = self.code.argument(self.items[caller].0, site, place);
                            pending.push((caller, through.or(Some(node)), passed));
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

    fn syscall(&mut self, number: Option<u32>) -> NodeId {
        *self.syscalls.entry(number).or_insert_with(|| {
            let (name, kind) = match number {
                Some(number) => (Machine::X86_64.syscall_name(Entry::Syscall, number), NodeKind::Syscall),
                None => ("any syscall".into(), NodeKind::AnySyscall),
            };
            self.graph.numbers.extend(number);
            self.graph.nodes.push(Node::new(name.as_bytes(), kind, None))
        })
    }
}
