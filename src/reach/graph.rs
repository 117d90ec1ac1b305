//! What was reached and by what, with the shortest paths through it.

use std::collections::VecDeque;

use bstr::{BString, ByteSlice};
use serde::Serialize;

use crate::base::{BitSet, IndexVec, define_index};

define_index!(NodeId, "node");

#[derive(Default)]
pub struct Graph {
    pub nodes: IndexVec<NodeId, Node>,
    /// What was asked for.
    pub roots: Vec<NodeId>,
    /// What runs unasked: the tables of constructors and destructors.
    pub implicit_roots: Vec<NodeId>,
}

pub struct Node {
    /// The name by which it was first reached.
    pub name: BString,
    /// Its other names.
    pub aliases: Vec<BString>,
    pub kind: NodeKind,
    /// The input that defines it, or the library that an import comes from.
    pub file: Option<String>,
    /// At most one to each node.
    pub edges: Vec<Edge>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeKind {
    Function,
    Data,
    Import,
    Syscall,
    AnySyscall,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: NodeId,
    pub kind: EdgeKind,
    /// For a syscall whose number is an argument: the function that enters the kernel with it.
    pub through: Option<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    Call,
    Address,
    Syscall,
}

impl Node {
    pub fn is_named(&self, name: &[u8]) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias.as_bytes() == name)
    }

    /// Whether the program's own code ends here.
    pub fn is_boundary(&self) -> bool {
        !matches!(self.kind, NodeKind::Function | NodeKind::Data)
    }
}

impl Graph {
    pub fn find(&self, wanted: impl Fn(&Node) -> bool) -> Vec<NodeId> {
        self.nodes.entries().filter(|(_, node)| wanted(node)).map(|(id, _)| id).collect()
    }

    /// A root, and the fewest edges from it to one of `goals`. An implicit root serves only if no other does.
    pub fn shortest_path(&self, goals: &[NodeId]) -> Option<(NodeId, Vec<Edge>)> {
        [&self.roots, &self.implicit_roots].into_iter().find_map(|roots| {
            let mut arrivals: IndexVec<NodeId, Option<(NodeId, Edge)>> = IndexVec::filled(None, self.nodes.len());
            let mut seen = BitSet::new(self.nodes.len());
            let mut queue: VecDeque<_> = roots.iter().copied().filter(|&root| seen.insert(root)).collect();
            let mut node = loop {
                let node = queue.pop_front()?;
                if goals.contains(&node) {
                    break node;
                }
                for &edge in self.nodes[node].edges.iter().filter(|edge| seen.insert(edge.to)) {
                    arrivals[edge.to] = Some((node, edge));
                    queue.push_back(edge.to);
                }
            };
            let mut path = Vec::new();
            while let Some((from, edge)) = arrivals[node] {
                path.push(edge);
                node = from;
            }
            path.reverse();
            Some((node, path))
        })
    }

    /// `goals`, and every node that has a path to one.
    pub fn leading_to(&self, goals: &[NodeId]) -> BitSet<NodeId> {
        let mut sources = IndexVec::filled(Vec::new(), self.nodes.len());
        for (id, node) in self.nodes.entries() {
            node.edges.iter().for_each(|edge| sources[edge.to].push(id));
        }
        let mut found = BitSet::new(self.nodes.len());
        let mut pending = goals.to_vec();
        while let Some(node) = pending.pop() {
            if found.insert(node) {
                pending.append(&mut sources[node]);
            }
        }
        found
    }
}
