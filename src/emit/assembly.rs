//! A module as GNU assembly. The backend prints each function; sections, linkage, data and line numbers come from here.
//!
//! The text assumes nothing of what precedes it, and ends in `.text`, so it can be assembled together with other files.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write as _;

use object::elf;

use super::names::{self, Names};
use super::sections::{self, CODE_PADDING, Plan};
use super::{Settings, compile_all, debug_text, definitions};
use crate::asm::Instance;
use crate::base::{Position, Result, Sources};
use crate::dwarf::{Described, Fallback, Lines, Row, Rows};
use crate::ir::assembly::ModuleAssembly;
use crate::ir::{Binding, Data, DataItem, Definition, Function, Module, SymbolId, Visibility};
use crate::obj::{Assembled, FLAG_LETTERS, SectionId};
use crate::x64::{self, AssemblyFile};

/// The frontend's lines become `.loc` even without `-g`, as they do in QBE.
pub fn assembly(module: &Module, sources: &Sources, settings: &Settings) -> Result<Vec<u8>> {
    let definitions = definitions(module);
    let plan = Plan::new(module, &definitions)?;
    let names = Names::new(module, &plan);
    let fallback = if settings.debug_info { Fallback::InputLines } else { Fallback::Nothing };
    let lines = Lines::new(module, sources, fallback);
    let positions = settings.debug_info || !module.line_marks.is_empty();
    let backend_settings = x64::Settings { positions, ..settings.backend };
    let functions = compile_all(module, &definitions, settings.threads, |backend, id| {
        let file = FunctionView {
            function: module.symbols[id].function(),
            module,
            names: &names,
            lines: &lines,
            rows: RefCell::default(),
            repeat_rows: settings.repeat_rows,
            debug_info: settings.debug_info,
        };
        backend.assembly(module, id, &backend_settings, &file).map(|(text, coverage)| (text, id, coverage))
    })?;

    let mut printer = Printer { module, plan: &plan, names: &names, section: None, text: Vec::new() };
    printer.text.reserve(functions.iter().map(|function| function.0.len()).sum());
    let mut texts = functions.iter().map(|function| &function.0);
    for &id in &definitions {
        match module.symbols[id].definition {
            Definition::Data(ref data) => printer.data(id, data),
            Definition::Alias { .. } => printer.alias(id)?,
            Definition::Assembly(ref own) => {
                printer.assembly(id, own).map_err(|error| error.at(module.symbols[id].position))?
            }
            Definition::Label { .. } => {}
            _ => printer.function(id, texts.next().expect("every function was compiled")),
        }
    }
    printer.personalities();
    if settings.debug_info {
        let described =
            functions.iter().filter_map(|(_, id, coverage)| Described::new(module, *id, coverage.as_ref()?));
        debug_text::append(&mut printer.text, module, &described.collect::<Vec<_>>(), &lines, &names)?;
    }
    printer.text.extend_from_slice(b".section .note.GNU-stack,\"\",@progbits\n.text\n");

    // What must come first is known last: only now can unused symbols be told from the rest.
    let body = std::mem::take(&mut printer.text);
    if positions {
        printer.files(&lines);
    }
    for id in names.used(module)? {
        printer.declare(id);
    }
    printer.text.extend_from_slice(&body);
    Ok(printer.text)
}

fn personality_cell(names: &Names, routine: SymbolId) -> String {
    names.local_label_prefix(routine) + "personality"
}

/// The file as one function sees it.
struct FunctionView<'a> {
    function: Option<&'a Function>,
    module: &'a Module,
    names: &'a Names<'a>,
    lines: &'a Lines<'a>,
    rows: RefCell<Rows>,
    repeat_rows: bool,
    debug_info: bool,
}

impl AssemblyFile for FunctionView<'_> {
    fn symbol(&self, symbol: SymbolId) -> &[u8] {
        self.names.operand(symbol)
    }

    fn definition(&self, symbol: SymbolId) -> &[u8] {
        self.names.label(symbol)
    }

    fn template(&self, owner: SymbolId, instance: &Instance, assembled: &Assembled, prefix: &str) -> Result<Vec<u8>> {
        self.names.template(self.module, owner, instance, assembled, prefix)
    }

    fn label_prefix(&self, function: SymbolId) -> String {
        self.names.local_label_prefix(function)
    }

    fn personality_cell(&self, routine: SymbolId) -> String {
        personality_cell(self.names, routine)
    }

    fn location(&self, position: Position, text: &mut Vec<u8>) {
        let origin = self.function.map_or(position, |function| function.origin(position));
        if let Some(Row { location, ends_prologue, is_statement }) = self.rows.borrow_mut().next(self.lines, origin) {
            let flag = if ends_prologue { " prologue_end" } else { "" };
            // as keeps this flag from one `.loc` to the next, whatever came between.
            let statement = match (self.debug_info, is_statement) {
                (false, _) => "",
                (true, true) => " is_stmt 1",
                (true, false) => " is_stmt 0",
            };
            let start = text.len();
            append!(text, "\t.loc {} {} {}{flag}{statement}\n", location.file + 1, location.line, location.column);
            if self.repeat_rows {
                text.extend_from_within(start..);
            }
        }
    }
}

struct Printer<'a> {
    module: &'a Module,
    plan: &'a Plan<'a>,
    names: &'a Names<'a>,
    section: Option<SectionId>,
    text: Vec<u8>,
}

impl Printer<'_> {
    fn push(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.text.extend_from_slice(part));
    }

    /// A word for each personality routine, which unwind information points to.
    fn personalities(&mut self) {
        let routines = self.module.functions().filter_map(|(_, function)| function.as_symbol(function.personality?));
        for routine in routines.collect::<BTreeSet<_>>() {
            append!(
                self.text,
                "\n.section .data.rel.ro,\"aw\"\n.balign 8\n{}:\n",
                personality_cell(self.names, routine)
            );
            self.push(&[b"\t.quad ", self.names.operand(routine), b"\n"]);
        }
    }

    fn files(&mut self, lines: &Lines<'_>) {
        for (number, name) in (1..).zip(lines.files()) {
            append!(self.text, ".file {number} ");
            names::push_string(&mut self.text, name);
            self.text.push(b'\n');
        }
    }

    fn declare(&mut self, id: SymbolId) {
        let (symbol, label) = (&self.module.symbols[id], self.names.label(id));
        let stand_in = self.names.stand_in(id);
        if let Some(stand_in) = stand_in {
            self.push(&[b".weakref ", stand_in.as_bytes(), b", ", label, b"\n"]);
        }
        // An undefined symbol is global as it is, unless only `.weakref` names it.
        if !symbol.is_defined() && (stand_in.is_some() || symbol.binding != Binding::Global) {
            self.binding(id);
        }
        match symbol.visibility {
            Visibility::Default | Visibility::Interposable => {}
            Visibility::Protected => self.push(&[b".protected ", label, b"\n"]),
            Visibility::Hidden => self.push(&[b".hidden ", label, b"\n"]),
        }
    }

    fn binding(&mut self, id: SymbolId) {
        match self.module.symbols[id].binding {
            Binding::Local => {}
            Binding::Global => self.push(&[b".globl ", self.names.label(id), b"\n"]),
            Binding::Weak => self.push(&[b".weak ", self.names.label(id), b"\n"]),
        }
    }

    fn enter_section(&mut self, id: SectionId) {
        if self.section.replace(id) == Some(id) {
            return;
        }
        let section = &self.plan.sections[id];
        let signature = self.plan.groups[id];
        self.push(&[b".section "]);
        names::push_section_name(&mut self.text, &section.name);
        self.push(&[b",\""]);
        self.text
            .extend(FLAG_LETTERS.iter().filter(|(_, flag)| section.flags.contains(*flag)).map(|(letter, _)| letter));
        self.text.extend(signature.map(|_| b'G'));
        let kind: &[u8] = match section.kind {
            elf::SHT_NOBITS => b"nobits",
            elf::SHT_NOTE => b"note",
            elf::SHT_INIT_ARRAY => b"init_array",
            elf::SHT_FINI_ARRAY => b"fini_array",
            elf::SHT_PREINIT_ARRAY => b"preinit_array",
            _ => b"progbits",
        };
        self.push(&[b"\",@", kind]);
        if let Some(signature) = signature {
            self.text.push(b',');
            names::push_section_name(&mut self.text, signature);
            self.push(&[b",comdat"]);
        }
        self.text.push(b'\n');
    }

    /// Prints what precedes a definition in `home`.
    fn begin(&mut self, id: SymbolId, home: SectionId) {
        self.text.push(b'\n');
        self.enter_section(home);
        self.binding(id);
        let kind: &[u8] = match self.plan.symbol_kind(id, &self.module.symbols[id]) {
            elf::STT_FUNC => b"function",
            elf::STT_GNU_IFUNC => b"gnu_indirect_function",
            elf::STT_TLS => b"tls_object",
            _ => b"object",
        };
        self.push(&[b".type ", self.names.label(id), b", @", kind, b"\n"]);
    }

    fn function(&mut self, id: SymbolId, text: &[u8]) {
        self.begin(id, self.plan.homes[id].expect("code is in a section"));
        self.push(&[text, b".size ", self.names.label(id), b", . - ", self.names.operand(id), b"\n"]);
    }

    fn data(&mut self, id: SymbolId, data: &Data) {
        let (label, size, align) = (self.names.label(id), data.size(), data.align.max(1));
        let Some(home) = self.plan.homes[id] else {
            self.push(&[b"\n.comm ", label]);
            return append!(self.text, ", {size}, {align}\n");
        };
        let align = self.plan.align(home, data);
        self.begin(id, home);
        self.push(&[b".size ", label]);
        let is_among_code = self.plan.sections[home].flags.contains(elf::SHF_EXECINSTR);
        append!(self.text, ", {size}\n.balign {align}, {}\n", if is_among_code { CODE_PADDING } else { 0 });
        self.push(&[label, b":\n"]);
        data.items.iter().filter(|item| item.size() > 0).for_each(|item| self.item(item));
    }

    fn item(&mut self, item: &DataItem) {
        match *item {
            DataItem::Bytes(ref bytes) if !sections::is_zeros(item) => debug_text::append_bytes(&mut self.text, bytes),
            DataItem::Bytes(_) | DataItem::Zeros(_) => append!(self.text, "\t.zero {}\n", item.size()),
            DataItem::Address { cell, symbol, offset } | DataItem::Relative { cell, symbol, offset } => {
                let directive: &[u8] = match cell.bytes() {
                    1 => b"\t.byte ",
                    2 => b"\t.short ",
                    4 => b"\t.long ",
                    _ => b"\t.quad ",
                };
                self.push(&[directive, self.names.operand(symbol)]);
                let origin = if let DataItem::Relative { .. } = item { "-." } else { "" };
                append!(self.text, "{offset:+}{origin}\n");
            }
        }
    }

    fn assembly(&mut self, id: SymbolId, own: &ModuleAssembly) -> Result<()> {
        let (instance, prefix) = (Instance::of_module(own), self.names.local_label_prefix(id));
        let text = self.names.template(self.module, id, &instance, &instance.assemble()?, &prefix)?;
        self.push(&[b"\n.text\n", &text]);
        self.section = None;
        Ok(())
    }

    /// as copies the type and size from the target.
    fn alias(&mut self, id: SymbolId) -> Result<()> {
        let (target, offset) = sections::resolve_alias(self.module, id)?;
        self.text.push(b'\n');
        self.binding(id);
        self.push(&[b".set ", self.names.label(id), b", ", self.names.operand(target)]);
        append!(self.text, "{offset:+}\n");
        Ok(())
    }
}
