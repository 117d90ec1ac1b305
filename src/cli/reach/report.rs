//! What `reach` prints, as text and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use bstr::{BString, ByteSlice};
use serde::Serialize;

use crate::reach::{EdgeKind, Graph, Node, NodeId, NodeKind};

pub const GIVE_FILES: &str = "Give the programs and libraries that it will use as further inputs, to count them too.";

fn note(graph: &Graph) -> &'static str {
    match graph.is_linked {
        true => "Code that the program loads, starts or writes as it runs is not looked into.",
        false => "Imported code is not looked into: it can make syscalls that are not listed here.",
    }
}

fn text(name: &BString) -> String {
    name.to_str_lossy().into_owned()
}

pub fn summary(graph: &Graph) -> String {
    // A library has thousands.
    let mut roots: Vec<_> = graph.roots.iter().take(8).map(|&root| graph.nodes[root].shown()).collect();
    roots.extend((graph.roots.len() > 8).then(|| format!("and {} more", graph.roots.len() - 8)));
    let mut report = format!("from {}\n", roots.join(", "));
    let mut list = |title: &str, names: Vec<String>| {
        _ = writeln!(report, "\n{title}:{}", if names.is_empty() { " none" } else { "" });
        names.iter().for_each(|name| _ = writeln!(report, "  {name}"));
    };

    let mut syscalls: Vec<_> = graph.sorted(NodeKind::Syscall).into_iter().map(Node::shown).collect();
    let is_open = |node: &&Node| node.edges.iter().any(|edge| graph.nodes[edge.to].kind == NodeKind::AnySyscall);
    let open: Vec<_> = graph.nodes.iter().filter(is_open).map(Node::shown).collect();
    syscalls.extend((!open.is_empty()).then(|| format!("any syscall: the number is unknown in {}", open.join(", "))));
    list("syscalls", syscalls);

    let mut libraries: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for import in graph.sorted(NodeKind::Import) {
        libraries.entry(import.file.as_deref()).or_default().push(import.shown());
    }
    if libraries.is_empty() {
        list("imports", Vec::new());
    }
    for (library, names) in libraries {
        list(
            &library.map_or("imports that no library given defines".into(), |it| {
                format!("imports from {}", it.escape_debug())
            }),
            names,
        );
    }
    let gaps = graph.gaps();
    if gaps.is_empty() {
        return format!("{report}\n{}\n", note(graph));
    }
    list("the answer is open", gaps);
    format!("{report}\n{} {GIVE_FILES}\n", note(graph))
}

/// A shortest path to a name, one step a line.
pub fn explanation(graph: &Graph, name: &BString) -> String {
    let unreached = || format!("{} is not reached.\n{}\n", text(name).escape_debug(), note(graph));
    graph.explain(&graph.goals(name)).unwrap_or_else(unreached)
}

#[derive(Serialize)]
pub struct Report<'a> {
    syscalls: Vec<String>,
    any_syscall: bool,
    imports: Vec<Import<'a>>,
    open: Vec<String>,
    note: &'static str,
    denied: Vec<String>,
    why: Option<Vec<usize>>,
    roots: Vec<usize>,
    nodes: Vec<ReportNode<'a>>,
    edges: Vec<ReportEdge>,
}

#[derive(Serialize)]
struct Import<'a> {
    name: String,
    library: Option<&'a str>,
}

#[derive(Serialize)]
struct ReportNode<'a> {
    name: String,
    kind: NodeKind,
    file: Option<&'a str>,
}

#[derive(Serialize)]
struct ReportEdge {
    from: usize,
    to: usize,
    kind: EdgeKind,
}

impl<'a> Report<'a> {
    pub fn new(graph: &'a Graph, why: Option<&BString>, denied: &[&BString]) -> Self {
        let import = |node: &'a Node| Import { name: text(&node.name), library: node.file.as_deref() };
        let node = |node: &'a Node| ReportNode { name: text(&node.name), kind: node.kind, file: node.file.as_deref() };
        let edges = graph.nodes.iter().enumerate().flat_map(|(from, node)| {
            node.edges.iter().map(move |edge| ReportEdge { from, to: edge.to.index(), kind: edge.kind })
        });
        let path = why.and_then(|name| graph.shortest_path(&graph.goals(name)));
        Self {
            syscalls: graph.sorted(NodeKind::Syscall).into_iter().map(|node| text(&node.name)).collect(),
            any_syscall: graph.nodes.iter().any(|node| node.kind == NodeKind::AnySyscall),
            imports: graph.sorted(NodeKind::Import).into_iter().map(import).collect(),
            open: graph.gaps(),
            note: note(graph),
            denied: denied.iter().copied().map(text).collect(),
            why: path.map(|(root, path)| {
                [root].into_iter().chain(path.iter().map(|edge| edge.to)).map(NodeId::index).collect()
            }),
            roots: graph.roots.iter().chain(&graph.implicit_roots).map(|root| root.index()).collect(),
            nodes: graph.nodes.iter().map(node).collect(),
            edges: edges.collect(),
        }
    }
}
