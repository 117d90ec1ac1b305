//! Reads the textual LLVM IR of clang and rustc.
//!
//! One scan finds the module's entities, and a pass over their headers gives every name a symbol. After that each
//! definition stands alone: a thread parses it into flat arrays that it reuses, and legalizes those into the IR. What
//! cannot be compiled faithfully is an error or a warning, with its place.

mod assemble;
mod errors;
mod legalize;
mod locations;
mod metadata;
mod parse;
mod syntax;
mod types;

use assemble::{Defined, Duty};
use errors::{invalid, placed};
use legalize::{Context, Scratch, data};
use locations::Locations;
use parse::{Entity, Nodes, Outline, Parser, Variable, Workspace};
use syntax::{Form, Globals, Span};

use crate::base::{Diagnostic, Result, SourceFile, parallel};
use crate::ir::{Definition, Module, Section, SymbolId};

/// Reads one module, and adds to `warnings` what the user should know about it.
pub fn read(file: &SourceFile, threads: usize, warnings: &mut Vec<Diagnostic>) -> Result<Module> {
    let outline = Outline::new(file)?;
    let mut first = Workspace::default();
    let globals = parse::declare(file, &outline, &mut first)?;
    let nodes = || Nodes { file, offsets: &outline.nodes };
    let reader = || Reader {
        file,
        globals: &globals,
        work: first.fork(),
        scratch: Scratch::default(),
        nodes: nodes(),
        locations: Locations::default(),
    };
    let jobs: Vec<SymbolId> = globals.list.entries().filter(|(_, it)| it.is_defined).map(|(id, _)| id).collect();
    let definitions = parallel::map(threads, jobs, reader, |reader, symbol| {
        let defined = reader.define(symbol, outline.globals[symbol.index()]);
        defined.map_err(|error| placed(error, globals.list[symbol].symbol.position))
    });
    assemble::module(globals, definitions, &mut nodes(), warnings)
}

/// One thread's state.
struct Reader<'a, 'g> {
    file: &'a SourceFile,
    globals: &'g Globals<'a>,
    work: Workspace<'a>,
    scratch: Scratch,
    nodes: Nodes<'a>,
    locations: Locations,
}

impl Reader<'_, '_> {
    fn define(&mut self, symbol: SymbolId, entity: Span) -> Result<Defined> {
        let (file, globals) = (self.file, self.globals);
        let parsed = Parser::new(file, entity, globals, &mut self.work).definition(symbol);
        let mut defined = Defined::new(symbol, std::mem::take(&mut self.work.warnings));
        let context = Context { globals, types: &self.work.types, body: &self.work.body };
        match (parsed?, globals.list[symbol].intrinsic) {
            (Entity::Variable(variable), Some(name)) => defined.duties = duties(context, name, &variable)?,
            (_, Some(_)) => return Err(invalid("a name that starts with `llvm.` cannot be defined")),
            (Entity::Function { interface, location, section }, None) => {
                let (function, needs) = legalize::function(context, symbol, interface, &mut self.scratch)?;
                let extent = [entity.start, entity.end].map(|offset| file.position(offset as usize));
                defined.marks = self.locations.marks(&mut self.nodes, context.body, location, extent);
                (defined.definition, defined.section) = (Definition::Function(function), section);
                defined.needs = Some(Box::new(needs));
            }
            (Entity::Variable(variable), None) => {
                defined.definition = Definition::Data(data::variable(context, symbol, &variable)?);
                let Variable { initializer, is_constant, is_common, mut section, .. } = variable;
                let is_shared = !globals.list[symbol].symbol.is_thread_local;
                let is_zero = matches!(initializer.form, Form::Zero | Form::Bits(0));
                if is_common && !is_zero {
                    return Err(invalid("a `common` variable must be zero").at(initializer.position));
                }
                if !is_constant && section.as_ref().is_some_and(|section| section.is_in(".rodata")) {
                    let warning = invalid("a variable in `.rodata` cannot be written, though it is not `constant`");
                    defined.warnings.push(warning.at(initializer.position).help("name another section"));
                }
                if is_common && (is_constant || !is_shared || section.is_some()) {
                    return Err(invalid("a `common` variable cannot be constant or thread-local, or have a section"));
                }
                // A note that is written as a variable is loaded, like any other.
                if let Some(note) = section.as_mut().filter(|section| section.is_in(".note")) {
                    note.flags = Some(if is_constant { "a" } else { "aw" }.into());
                }
                let read_only = || Section { name: ".rodata".into(), flags: None };
                defined.section = section.or_else(|| (is_constant && is_shared).then(read_only));
            }
            (Entity::Alias(aliasee), None) => match data::evaluate(context, &aliasee)? {
                data::Sum { plus: Some(target), minus: None, offset } => {
                    defined.definition = Definition::Alias { target, offset };
                }
                _ => return Err(invalid("an alias must name a place in a definition").at(aliasee.position)),
            },
        }
        Ok(defined)
    }
}

/// Reads one of the arrays that tell the backend to do something with symbols.
fn duties(context: Context, name: &[u8], variable: &Variable) -> Result<Vec<Duty>> {
    let members = |form| if let Form::Members(members) = form { &context.body[members] } else { &[] };
    let mut duties = Vec::new();
    for entry in members(variable.initializer.form) {
        let section = match name {
            b"global_ctors" => ".init_array",
            b"global_dtors" => ".fini_array",
            b"used" | b"compiler.used" => {
                duties.extend(data::evaluate(context, entry)?.plus.map(Duty::Keep));
                continue;
            }
            // The other arrays hold annotations for tools.
            _ => break,
        };
        if let [priority, function, ..] = members(entry.form) {
            let priority = data::evaluate(context, priority)?.offset as u16;
            let function = data::evaluate(context, function)?.plus;
            duties.extend(function.map(|function| Duty::Run { section, priority, function, position: entry.position }));
        }
    }
    Ok(duties)
}
