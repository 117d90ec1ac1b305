//! Prints IR as IL that reads back with the same meaning.
//!
//! Unreachable blocks and unused slots are left out, and values and blocks are numbered as they appear, so the text
//! does not show what a pass left behind. An addition to QBE's IL appears only where the module needs it. A stub has no
//! spelling, and becomes a comment: the runtime supplies it again.

/// Appends formatted text to a `Vec<u8>`.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {
        std::io::Write::write_fmt(&mut *$out, format_args!($($format)*)).expect("a vector takes every write")
    };
}

mod assembly;
mod body;
mod data;
mod debug;
mod instruction;
mod names;
#[cfg(test)]
mod tests;
mod view;

use self::names::{Names, Quoted};
pub use self::view::View;
use super::{
    Aggregate, AggregateId, Binding, DebugFile, Definition, FieldType, Module, Shape, Stub, Symbol, SymbolId,
    Visibility,
};

pub fn module(module: &Module) -> Vec<u8> {
    let names = Names::new(module);
    let mut printer = Printer::new(module, &names);
    module.aggregates.entries().for_each(|(id, aggregate)| printer.aggregate(id, aggregate));
    printer.debug_entries();
    let mut follows_function = !printer.out.is_empty();
    for (id, symbol) in module.symbols.entries().filter(|(_, symbol)| needs_mention(symbol)) {
        let is_function = symbol.function().is_some();
        if (is_function || follows_function) && !printer.out.is_empty() {
            printer.out.push(b'\n');
        }
        printer.definition(id, symbol);
        follows_function = is_function;
    }
    printer.out
}

/// Its uses say all that there is to know about a plain import.
fn needs_mention(symbol: &Symbol) -> bool {
    symbol.is_defined() || symbol.binding == Binding::Weak || symbol.visibility >= Visibility::Protected
}

struct Printer<'a> {
    module: &'a Module,
    names: &'a Names<'a>,
    out: Vec<u8>,
    /// That of the latest `dbgfile` outside a function.
    debug_file: Option<DebugFile>,
}

impl<'a> Printer<'a> {
    fn new(module: &'a Module, names: &'a Names<'a>) -> Self {
        Self { module, names, out: Vec::new(), debug_file: None }
    }

    fn aggregate(&mut self, id: AggregateId, aggregate: &Aggregate) {
        let out = &mut self.out;
        put!(out, "type {} = ", self.names.aggregate(id));
        let variants = match &aggregate.shape {
            Shape::Opaque { size } => return put!(out, "align {} {{ {size} }}\n", aggregate.align),
            Shape::Variants(variants) => variants,
        };
        let align_of = |ty| match ty {
            FieldType::Cell(cell) => cell.bytes(),
            FieldType::Aggregate(id) => self.module.aggregates[id].align,
        };
        if aggregate.align > variants.iter().flatten().map(|field| align_of(field.ty)).max().unwrap_or(1) {
            put!(out, "align {} ", aggregate.align);
        }
        let (open, close) = if variants.len() > 1 { (" {", " }") } else { ("", "") };
        put!(out, "{{");
        for fields in variants {
            put!(out, "{open}");
            for (index, field) in fields.iter().enumerate() {
                put!(out, "{}", if index == 0 { " " } else { ", " });
                match field.ty {
                    FieldType::Cell(cell) => put!(out, "{}", cell.letter()),
                    FieldType::Aggregate(id) => put!(out, "{}", self.names.aggregate(id)),
                }
                if field.count != 1 {
                    put!(out, " {}", field.count);
                }
            }
            put!(out, "{close}");
        }
        put!(out, " }}\n");
    }

    fn definition(&mut self, id: SymbolId, symbol: &Symbol) {
        let name = self.names.symbol(id);
        match &symbol.definition {
            Definition::Function(function) => body::print(self, id, function),
            Definition::Data(contents) => {
                // Once a build has made a tentative definition local, it is the only one.
                if contents.is_common && symbol.binding == Binding::Global {
                    put!(&mut self.out, "common ");
                }
                self.linkage(symbol);
                put!(&mut self.out, "data {name} = ");
                data::print(&mut self.out, contents, self.names);
                contents
                    .debug_variables
                    .iter()
                    .for_each(|variable| put!(&mut self.out, "dbgvar {variable:?}, {name}\n"));
            }
            &Definition::Alias { target, offset } => {
                self.binding(symbol);
                put!(&mut self.out, "alias {name} = {}\n", data::Sum(self.names.symbol(target), offset));
            }
            Definition::Undefined => {
                self.binding(symbol);
                put!(&mut self.out, "declare {name}\n");
            }
            Definition::Assembly(own) => assembly::print(&mut self.out, own, self.names),
            Definition::Label { .. } => put!(&mut self.out, "# A template defines {name}.\n"),
            &Definition::Stub(Stub::Indirect { resolver }) => {
                self.linkage(symbol);
                put!(&mut self.out, "ifunc {name} = {}\n", self.names.symbol(resolver));
            }
            Definition::Stub(_) => put!(&mut self.out, "# The backend writes {name}.\n"),
        }
    }

    fn binding(&mut self, symbol: &Symbol) {
        let words = match (symbol.binding, symbol.visibility) {
            (Binding::Local, _) => "",
            (Binding::Global, Visibility::Hidden) => "hidden ",
            (Binding::Global, Visibility::Protected) => "protected ",
            (Binding::Global, _) => "export ",
            (Binding::Weak, Visibility::Hidden) => "weak hidden ",
            (Binding::Weak, Visibility::Protected) => "weak protected ",
            (Binding::Weak, _) => "weak ",
        };
        put!(&mut self.out, "{words}{}", if symbol.is_initial_exec { "initialexec " } else { "" });
    }

    fn linkage(&mut self, symbol: &Symbol) {
        self.binding(symbol);
        let out = &mut self.out;
        if symbol.is_thread_local {
            put!(out, "thread ");
        }
        if let Some(group) = &symbol.group {
            put!(out, "comdat {} ", Quoted(group));
        }
        if let Some(section) = &symbol.section {
            put!(out, "section {} ", Quoted(&section.name));
            section.flags.iter().for_each(|flags| put!(out, "{} ", Quoted(flags)));
        }
    }
}
