//! Dumps: all of a module or one function, as IL or as a Graphviz graph of the control flow.

use bstr::{BString, ByteSlice};

use super::names::Names;
use super::{Printer, body};
use crate::ir::{Module, Symbol};

#[derive(Clone, Debug, Default)]
pub struct View {
    /// Only the functions of this name.
    pub function: Option<BString>,
    pub as_graph: bool,
}

impl View {
    pub fn shows(&self, symbol: &Symbol) -> bool {
        self.function.as_ref().is_none_or(|name| *name == symbol.name)
    }

    pub fn print(&self, module: &Module) -> Vec<u8> {
        if self.function.is_none() && !self.as_graph {
            return super::module(module);
        }
        let names = Names::new(module);
        let mut printer = Printer::new(module, &names);
        for (id, function) in module.functions().filter(|&(id, _)| self.shows(&module.symbols[id])) {
            if !self.as_graph {
                printer.definition(id, &module.symbols[id]);
                continue;
            }
            let (name, out) = (escaped(names.symbol(id).to_string().as_bytes()), &mut printer.out);
            put!(out, "digraph \"{name}\" {{\n\tlabel = \"{name}\"\n\tnode [shape = box, fontname = monospace]\n");
            for (block, text) in body::blocks(module, &names, function) {
                put!(out, "\t{} [label = \"{}\"]\n", block.index(), escaped(&text));
                let edges = function[block].terminator.edges();
                for (index, edge) in edges.iter().enumerate() {
                    let style = if index == 1 && edges.len() == 2 { " [style = dashed]" } else { "" };
                    put!(out, "\t{} -> {}{style}\n", block.index(), edge.block.index());
                }
            }
            put!(out, "}}\n");
        }
        printer.out
    }
}

/// For a quoted label, with each line to the left.
fn escaped(text: &[u8]) -> String {
    let escape = |character| match character {
        '\n' => "\\l".into(),
        '\t' => "    ".into(),
        '&' => "&amp;".into(),
        '"' | '\\' => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
