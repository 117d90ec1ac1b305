//! What was reached and by what, with the shortest paths through it.

use std::collections::VecDeque;
use std::fmt::Write;

use bstr::{BString, ByteSlice};
use serde::Serialize;
use syscalls::x86_64::Sysno;

use crate::base::{BitSet, IndexVec, define_index};

define_index!(NodeId, "node");

#[derive(Default)]
pub struct Graph {
    pub nodes: IndexVec<NodeId, Node>,
    /// What was asked for.
    pub roots: Vec<NodeId>,
    /// What runs unasked: the tables of constructors and destructors, or a finished program's data and its loader.
    pub implicit_roots: Vec<NodeId>,
    /// Of the syscalls that are reached.
    pub numbers: Vec<u32>,
    /// It is of a finished program, so its imports have been looked into.
    pub is_linked: bool,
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
    /// Libraries that glibc loads by itself.
    Plugin,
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
    pub(super) fn new(name: &[u8], kind: NodeKind, file: Option<String>) -> Self {
        Self { name: name.into(), aliases: Vec::new(), kind, file, edges: Vec::new() }
    }

    /// Its name, safe to show on a terminal.
    pub fn shown(&self) -> String {
        self.name.to_str_lossy().escape_debug().to_string()
    }

    /// Whether it starts another program.
    pub fn is_exec(&self) -> bool {
        self.kind == NodeKind::Syscall && (self.name == "execve" || self.name == "execveat")
    }

    pub fn is_named(&self, name: &[u8]) -> bool {
        self.name == name || self.aliases.iter().any(|alias| alias.as_bytes() == name)
    }

    /// Whether the program's own code ends here.
    pub fn is_boundary(&self) -> bool {
        !matches!(self.kind, NodeKind::Function | NodeKind::Data)
    }
}

pub fn is_syscall(name: &BString) -> bool {
    name.to_str().is_ok_and(|name| name.parse::<Sysno>().is_ok())
}

impl Graph {
    /// The reached nodes that a name stands for: a syscall before a symbol, and failing both, an unknown number.
    pub fn goals(&self, name: &BString) -> Vec<NodeId> {
        let candidates = [
            self.find(|node| node.kind == NodeKind::Syscall && node.is_named(name)),
            self.find(|node| node.is_named(name)),
            self.find(|node| node.kind == NodeKind::AnySyscall && is_syscall(name)),
        ];
        candidates.into_iter().find(|nodes| !nodes.is_empty()).unwrap_or_default()
    }

    /// The nodes of one kind, in order of name.
    pub fn sorted(&self, kind: NodeKind) -> Vec<&Node> {
        let mut nodes: Vec<_> = self.nodes.iter().filter(|node| node.kind == kind).collect();
        nodes.sort_by_key(|node| &node.name);
        nodes
    }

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

    /// A shortest path to one of `goals`, one step a line.
    pub fn explain(&self, goals: &[NodeId]) -> Option<String> {
        let (root, path) = self.shortest_path(goals)?;
        let place = |id: NodeId| match &self.nodes[id] {
            node @ Node { file: Some(file), .. } => format!("{}  ({})", node.shown(), file.escape_debug()),
            node => node.shown(),
        };
        let mut lines = vec![place(root)];
        for Edge { to, kind, through } in path {
            let verb = match (kind, self.nodes[to].kind) {
                (_, NodeKind::AnySyscall) => "can make",
                (_, NodeKind::Plugin) => "can load",
                (EdgeKind::Call, _) => "calls",
                (EdgeKind::Address, _) => "holds the address of",
                (EdgeKind::Syscall, _) => "makes the syscall",
            };
            let mut line = format!("  {verb} {}", place(to));
            through.inspect(|&wrapper| _ = write!(line, ", through {}", place(wrapper)));
            // An import leads to the function of its name.
            if lines.last().is_none_or(|last| !last.ends_with(&format!(" {}", place(to)))) {
                lines.push(line);
            }
        }
        Some(lines.join("\n") + "\n")
    }

    /// What leaves a finished program's answer open: each way in which it can run code that is in none of its files.
    pub fn gaps(&self) -> Vec<String> {
        let gap = |node: &Node| match node.kind {
            NodeKind::Syscall if node.is_exec() => Some(format!("{} can start other programs", node.shown())),
            NodeKind::Plugin => Some(format!("glibc can load {}", node.shown())),
            NodeKind::Import if node.file.is_none() => Some(format!("no file defines {}", node.shown())),
            NodeKind::Function => {
                let name = ["dlopen", "dlmopen"].into_iter().find(|name| node.is_named(name.as_bytes()))?;
                Some(format!("{name} can load other libraries"))
            }
            _ => None,
        };
        let mut gaps: Vec<_> = self.nodes.iter().filter(|_| self.is_linked).filter_map(gap).collect();
        gaps.sort();
        gaps.dedup();
        gaps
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
