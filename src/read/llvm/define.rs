//! Turns each definition that a front end reads into IR, on as many threads as there are.

use super::assemble::{self, Defined, Duty};
use super::attributes::check_module_flags;
use super::errors::{invalid, placed, unsupported};
use super::legalize::{self, Context, Scratch, data};
use super::locations::{self, Locations};
use super::metadata::Metadata;
use super::syntax::{Body, Entity, Form, Global, Globals, Variable};
use super::types::Types;
use super::{copies, debug};
use crate::base::{Result, parallel};
use crate::ir::debug::with_source_line;
use crate::ir::{Attribute, Definition, Module, Section, Stub, SymbolId};

/// One thread's reader of text or of bitcode.
pub trait FrontEnd {
    fn read(&mut self, symbol: SymbolId) -> Result<Syntax<'_>>;

    fn metadata(&mut self) -> &mut dyn Metadata;
}

/// One definition, and all that it refers to.
pub struct Syntax<'a> {
    pub entity: Entity,
    pub types: &'a Types,
    pub body: &'a Body<'a>,
    pub metadata: &'a mut dyn Metadata,
}

pub fn module<Reader: FrontEnd>(globals: &Globals, reader: impl Fn() -> Reader + Sync) -> Result<Module> {
    check_module_flags(reader().metadata())?;
    let may_be_inlined = |it: &Global| globals.settings.inlines || it.traits.attributes.has(Attribute::AlwaysInline);
    let is_wanted = |it: &Global| it.is_defined || it.is_copy && may_be_inlined(it);
    let jobs: Vec<SymbolId> = globals.list.entries().filter(|(_, it)| is_wanted(it)).map(|(id, _)| id).collect();
    let state = || (reader(), Definer::default());
    let definitions = parallel::map(globals.settings.threads, jobs, state, |(reader, definer), symbol| {
        let defined = reader.read(symbol).and_then(|syntax| definer.define(globals, symbol, syntax));
        let global = &globals.list[symbol];
        let defined = defined.map_err(|error| placed(error, global.symbol.position));
        (!global.is_copy || copies::is_kept(global, &defined)).then_some(defined)
    });
    assemble::module(globals, definitions.into_iter().flatten(), reader().metadata())
}

#[derive(Default)]
struct Definer {
    scratch: Scratch,
    locations: Locations,
}

impl Definer {
    fn define(&mut self, globals: &Globals, symbol: SymbolId, syntax: Syntax) -> Result<Defined> {
        let Syntax { entity, types, body, metadata } = syntax;
        let (mut defined, context) = (Defined::new(symbol), Context { globals, types, body });
        match (entity, globals.list[symbol].intrinsic) {
            (Entity::Variable(variable), Some(name)) => defined.duties = duties(context, name, &variable)?,
            (_, Some(_)) => return Err(invalid("a name that starts with `llvm.` cannot be defined")),
            (Entity::Function { interface, location, section, group, extent }, None) => {
                defined.marks = self.locations.marks(metadata, body, location, extent);
                let outcome = legalize::function(context, symbol, interface, metadata, &mut self.scratch);
                let path = |file| locations::path(metadata, file);
                let (mut function, needs) = outcome.map_err(|error| with_source_line(error, &defined.marks, path))?;
                if let Some(subprogram) = location.filter(|_| globals.settings.debug_info) {
                    debug::describe(&mut function, metadata, subprogram, body, &self.scratch.sightings);
                }
                (defined.definition, defined.group) = (Definition::Function(function), group);
                defined.section = section.map(|section| with_flags(section, "ax"));
                (defined.needs, defined.is_naked) = (Some(Box::new(needs)), interface.traits.is_naked);
            }
            (Entity::Variable(variable), None) => {
                let mut data = data::variable(context, symbol, &variable)?;
                if globals.settings.debug_info {
                    data.debug_variables = variable.debug_nodes.iter().copied().map(debug::provisional).collect();
                }
                defined.definition = Definition::Data(data);
                let Variable { initializer, is_constant, is_common, mut section, group, is_large, traits, .. } =
                    variable;
                if traits.chooses_section && section.is_none() {
                    return Err(unsupported(
                        "a variable under `#pragma clang section`",
                        "give it the attribute `section`",
                    ));
                }
                let is_shared = !globals.list[symbol].symbol.is_thread_local;
                let is_zero = matches!(initializer.form, Form::Zero | Form::Undefined | Form::Bits(0));
                if is_common && !is_zero {
                    return Err(invalid("a `common` variable must be zero").at(initializer.position));
                }
                if !is_constant && section.as_ref().is_some_and(|section| section.is_in(".rodata")) {
                    return Err(unsupported("a variable in `.rodata` that is not `constant`", "name another section"));
                }
                if is_common && (is_constant || !is_shared || section.is_some() || group.is_some()) {
                    let message =
                        "a `common` variable cannot be constant or thread-local, or have a section or a comdat";
                    return Err(invalid(message));
                }
                // A note that is written as a variable is loaded, like any other.
                if let Some(note) = section.as_mut().filter(|section| section.is_in(".note")) {
                    note.flags = Some(if is_constant { "a" } else { "aw" }.into());
                }
                let (flags, usual) = match (is_constant, is_large && !is_common) {
                    _ if !is_shared => ("awT", None),
                    (true, true) => ("al", Some(".lrodata")),
                    (true, false) => ("a", Some(".rodata")),
                    (false, true) => ("awl", Some(if is_zero { ".lbss" } else { ".ldata" })),
                    (false, false) => ("aw", None),
                };
                let usual = || usual.map(|name| Section { name: name.into(), flags: None });
                defined.section = section.map(|section| with_flags(section, flags)).or_else(usual);
                defined.group = group;
            }
            (Entity::Indirect(resolver), None) => match data::evaluate(context, &resolver)? {
                data::Sum { plus: Some(resolver), minus: None, offset: 0 } => {
                    defined.definition = Definition::Stub(Stub::Indirect { resolver });
                }
                _ => return Err(invalid("an `ifunc` must name its resolver").at(resolver.position)),
            },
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

/// Spells out the flags of a section whose name implies none.
fn with_flags(section: Section, flags: &str) -> Section {
    if section.is_well_known() { section } else { Section { flags: Some(flags.into()), ..section } }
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
        if let [priority, function, rest @ ..] = members(entry.form) {
            let priority = data::evaluate(context, priority)?.offset as u16;
            let function = data::evaluate(context, function)?.plus;
            let key = rest.first().map(|key| data::evaluate(context, key)).transpose()?.and_then(|key| key.plus);
            // Whichever module defines the key runs the function.
            if let Some(function) = function.filter(|_| key.is_none_or(|key| context.globals.list[key].is_defined)) {
                duties.push(Duty::Run { section, priority, function, key, position: entry.position });
            }
        }
    }
    Ok(duties)
}
