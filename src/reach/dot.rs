//! Draws the graph for Graphviz.

use std::fmt::Write;

use bstr::ByteSlice;

use super::{EdgeKind, Graph, NodeId, NodeKind};

/// Draws the roots and whatever leads to `goals`. The rest would only hide them.
pub fn dot(graph: &Graph, goals: &[NodeId]) -> String {
    let mut shown = graph.leading_to(goals);
    graph.roots.iter().for_each(|&root| _ = shown.insert(root));
    let imports = if graph.is_linked { "Imports are blue." } else { "Imported code (blue) is not looked into." };
    let mut text = format!(
        "digraph reach {{
  rankdir=LR;
  fontname=Helvetica;
  label=\"A dashed arrow is an address that is held. {imports}\";
  node [fontname=Helvetica, shape=box, style=\"rounded,filled\", fillcolor=white];
",
    );
    for (id, node) in graph.nodes.entries().filter(|&(id, _)| shown.contains(id)) {
        let mut label = escaped(&node.name);
        if let (NodeKind::Import, Some(library)) = (node.kind, &node.file) {
            label = format!("{label}\\n{}", escaped(library.as_bytes()));
        }
        let style = match node.kind {
            NodeKind::Function => "",
            NodeKind::Data => ", shape=note, fillcolor=gray92",
            NodeKind::Import | NodeKind::Plugin => ", fillcolor=lightblue",
            NodeKind::Syscall => ", shape=ellipse, fillcolor=gold",
            NodeKind::AnySyscall => ", shape=ellipse, fillcolor=tomato",
        };
        let weight = if graph.roots.contains(&id) { ", penwidth=3" } else { "" };
        _ = writeln!(text, "  n{} [label=\"{label}\"{style}{weight}];", id.index());
        for edge in node.edges.iter().filter(|edge| shown.contains(edge.to)) {
            let style = if edge.kind == EdgeKind::Address { " [style=dashed]" } else { "" };
            _ = writeln!(text, "  n{} -> n{}{style};", id.index(), edge.to.index());
        }
    }
    text + "}\n"
}

/// A label gives a meaning to backslashes and to HTML entities.
fn escaped(name: &[u8]) -> String {
    let visible = |character: char| if character.is_control() { char::REPLACEMENT_CHARACTER } else { character };
    let name: String = name.chars().map(visible).collect();
    name.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
