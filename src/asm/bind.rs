//! Ties the names in a module's templates to its symbols, so that every later phase sees what they use and define.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::instance::{Instance, OPERAND_SYMBOL};
use super::statement::statements;
use super::symbols::Meaning;
use super::template::Argument;
use super::{Assembler, Options};
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::assembly::{Assembly, Registers, Role};
use crate::ir::{Binding, Definition, Function, Inst, Module, Symbol, SymbolId, Value, Values, Visibility};

/// Where a template is: in a function, or on its own.
#[derive(Clone, Copy)]
struct Site {
    owner: SymbolId,
    value: Option<Value>,
    position: Position,
}

/// A name in a template, and what the template says of it.
struct Mention {
    name: BString,
    /// The symbol that the reader or an operand gave it.
    given: Option<SymbolId>,
    symbol: super::symbols::Symbol,
    is_thread_local: bool,
    /// The name outside the template that it is set to, and the distance from that.
    alias_of: Option<(BString, i64)>,
}

impl Mention {
    fn is_label(&self) -> bool {
        self.symbol.is_defined() && self.alias_of.is_none()
    }
}

struct Survey {
    site: Site,
    mentions: Vec<Mention>,
    versions: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Every reader calls it last. A template's other mistakes wait until it is compiled, as it may never be.
pub fn bind(module: &mut Module) -> Result<()> {
    let mut surveys = Vec::new();
    for (owner, symbol) in module.symbols.entries_mut() {
        match &mut symbol.definition {
            Definition::Assembly(own) => {
                let site = Site { owner, value: None, position: symbol.position };
                surveys.extend(survey(site, &Instance::of_module(own)));
            }
            Definition::Function(function) if function.assemblies().len() > 0 => {
                super::syscall::convert_lone_syscalls(function);
                for &value in function.blocks.iter().flat_map(|block| &block.insts) {
                    if matches!(function[value], Inst::Assembly { assembly, .. } if !function[assembly].is_blank()) {
                        let site = Site { owner, value: Some(value), position: function.position_of(value) };
                        surveys.extend(survey(site, &stand_in(function, value)));
                    }
                }
            }
            _ => {}
        }
    }
    if surveys.is_empty() {
        return Ok(());
    }
    let by_name = module.symbols.entries().map(|(id, symbol)| (symbol.name.clone(), id)).collect();
    let wanted = surveys.iter().flat_map(|survey| &survey.mentions).filter(|it| !it.symbol.is_defined());
    let mut binder = Binder { wanted: wanted.map(|mention| mention.name.clone()).collect(), by_name, module };
    for survey in &surveys {
        binder.bind(survey).map_err(|error| error.at(survey.site.position))?;
    }
    for survey in &surveys {
        binder.add_aliases(survey).map_err(|error| error.at(survey.site.position))?;
    }
    Ok(())
}

/// Operands of the right kinds. An immediate may not be a constant until the function is optimized.
fn stand_in(function: &Function, value: Value) -> Instance<'_> {
    let Inst::Assembly { assembly, args, .. } = function[value] else { unreachable!("the site is assembly") };
    let (assembly, args) = (&*function[assembly], &function[args]);
    let address = super::Address { base: Some(0), ..Default::default() };
    let arguments =
        assembly.operands.iter().zip(Instance::constants(function, assembly, args)).map(|(operand, constant)| {
            constant.unwrap_or(Some(Argument::Immediate(1))).unwrap_or(match operand.role {
                Role::Memory { .. } => Argument::Memory(address),
                _ if operand.registers.meets(Registers::X87) => Argument::X87(0, address),
                _ => Argument::Register(if operand.registers.meets(Registers::VECTOR) {
                    Registers::FIRST_VECTOR
                } else {
                    0
                }),
            })
        });
    let symbols = Instance::named_symbols(function, assembly, args);
    Instance { assembly, arguments: arguments.collect(), symbols, frame_offset: Some(8) }
}

/// Gives nothing for a template without names.
fn survey(site: Site, instance: &Instance) -> Option<Survey> {
    let mut assembler = Assembler::new(Options { frame_offset: instance.frame_offset });
    assembler.is_survey = true;
    // What is wrong with it will be said when it is assembled.
    let _ = assembler.run(&instance.render().ok()?.text, 0);
    let mut mentions = Vec::new();
    for (id, symbol) in assembler.symbols.all.entries().filter(|(_, symbol)| !symbol.name.is_empty()) {
        let alias_of = match (&symbol.meaning, assembler.target_of(id)) {
            (Meaning::Equated(_), Ok((Some(target), offset))) if !assembler.symbols[target].is_defined() => {
                Some((assembler.symbols[target].name.clone().into(), offset))
            }
            _ => None,
        };
        let is_thread_local = symbol.kind == elf::STT_TLS
            || matches!(symbol.meaning, Meaning::Label(at) if assembler.sections[at.section].header.flags.contains(elf::SHF_TLS));
        let (name, given) = (symbol.name.clone().into(), instance.symbol(&symbol.name));
        // A group's signature is only a word.
        let is_signature =
            !symbol.is_defined() && !symbol.is_used && assembler.sections.iter().any(|it| it.group == Some(id));
        if !is_signature {
            mentions.push(Mention { name, given, symbol: symbol.clone(), is_thread_local, alias_of });
        }
    }
    mentions.sort_by(|a, b| a.name.cmp(&b.name));
    (!mentions.is_empty()).then_some(Survey { site, mentions, versions: assembler.versions })
}

struct Binder<'a> {
    module: &'a mut Module,
    by_name: FxHashMap<BString, SymbolId>,
    /// The names that some template uses without defining them.
    wanted: FxHashSet<BString>,
}

impl Binder<'_> {
    fn intern(&mut self, name: &BString, position: Position) -> SymbolId {
        let add = || self.module.symbols.push(Symbol::undefined(name.clone(), position));
        *self.by_name.entry(name.clone()).or_insert_with(add)
    }

    /// A label is its template's own, unless something else could mean it.
    fn is_private(&self, mention: &Mention, site: Site) -> bool {
        let known = mention.given.or(self.by_name.get(&mention.name).copied()).map(|id| &self.module.symbols[id]);
        let is_listed = site.value.is_none()
            && matches!(mention.symbol.meaning, Meaning::Label(_))
            && !mention.name.starts_with(b".L");
        let is_shared = known.map_or(is_listed || self.wanted.contains(&mention.name), |symbol| !symbol.is_defined());
        mention.symbol.is_defined() && !mention.symbol.is_public() && !is_shared
    }

    fn bind(&mut self, survey: &Survey) -> Result<()> {
        let (site, mut named, mut is_unique) = (survey.site, Vec::new(), false);
        for mention in &survey.mentions {
            if self.is_private(mention, site) {
                continue;
            }
            let is_new = mention.given.is_none() && !self.by_name.contains_key(&mention.name);
            let id = mention.given.unwrap_or_else(|| self.intern(&mention.name, site.position));
            let symbol = &mut self.module.symbols[id];
            symbol.is_thread_local |= is_new && mention.is_thread_local;
            let is_weak = mention.symbol.binding == Some(elf::STB_WEAK);
            if mention.is_label() && !symbol.is_defined() {
                symbol.definition = Definition::Label { owner: site.owner };
                symbol.binding = if mention.symbol.is_public() { symbol.binding } else { Binding::Local };
                is_unique |= !is_weak;
            } else if mention.is_label() && !is_weak {
                let error = Diagnostic::new(ErrorKind::Invalid, format!("`{}` is defined twice", symbol.name));
                return Err(error.note("a template defines it, and so does something else in its file"));
            } else if mention.symbol.kind == elf::STT_GNU_IFUNC && !mention.is_label() {
                let message = "only a label of the same template can be made an indirect function";
                return Err(Diagnostic::new(ErrorKind::Unsupported, message));
            }
            if mention.symbol.is_public() && (is_weak || symbol.binding == Binding::Local) {
                symbol.binding = if is_weak { Binding::Weak } else { Binding::Global };
            }
            symbol.visibility = symbol.visibility.max(match mention.symbol.visibility {
                elf::STV_HIDDEN => Visibility::Hidden,
                elf::STV_PROTECTED => Visibility::Protected,
                _ => Visibility::Default,
            });
            if !mention.name.starts_with(OPERAND_SYMBOL.as_bytes()) {
                named.push((mention.name.clone(), id, symbol.is_thread_local));
            }
        }

        let names = named.iter().map(|(name, ..)| name.clone()).collect();
        let bound =
            |old: &Assembly| Assembly { names, is_unique, template: without_versions(&old.template), ..old.clone() };
        match (&mut self.module.symbols[site.owner].definition, site.value) {
            (Definition::Assembly(own), _) => {
                (own.assembly, own.symbols) = (bound(&own.assembly), named.iter().map(|&(_, id, _)| id).collect());
            }
            (Definition::Function(function), Some(value)) => {
                let Inst::Assembly { ty, effect, assembly, args } = function[value] else {
                    unreachable!("it was surveyed")
                };
                let mut args = Values::from_slice(&function[args]);
                args.truncate(args.len() - function[assembly].names.len());
                args.extend(named.iter().map(|&(_, symbol, is_thread_local)| {
                    function.leaf(if is_thread_local {
                        Inst::ThreadAddress { symbol, offset: 0 }
                    } else {
                        Inst::Address { symbol, offset: 0 }
                    })
                }));
                let assembly = function.add_assembly(Arc::new(bound(&function[assembly])));
                let effect = if is_unique { crate::ir::Effect::Acts } else { effect };
                function[value] = Inst::Assembly { ty, effect, assembly, args: function.add_list(&args) };
            }
            _ => unreachable!("a site is in a function or in assembly"),
        }
        Ok(())
    }

    /// `.set` and `.symver` give other names to what is defined elsewhere in the module.
    fn add_aliases(&mut self, survey: &Survey) -> Result<()> {
        let find = |binder: &Self, name: &[u8]| {
            let given = survey.mentions.iter().find(|mention| mention.name == name).and_then(|mention| mention.given);
            given.or(binder.by_name.get(name.as_bstr()).copied())
        };
        for mention in &survey.mentions {
            let (Some((target, offset)), Some(id)) = (&mention.alias_of, find(self, &mention.name)) else { continue };
            let target = find(self, target).filter(|&target| self.module.symbols[target].is_defined());
            if !self.module.symbols[id].is_defined() {
                let message = format!("`{}` can be set only to what this file defines", mention.name);
                self.alias(id, target.ok_or_else(|| Diagnostic::new(ErrorKind::Unsupported, message))?, *offset);
                if !mention.symbol.is_public() {
                    self.module.symbols[id].binding = Binding::Local;
                }
            }
        }
        for (name, versioned) in &survey.versions {
            let Some(target) = find(self, name) else { continue };
            let is_defined = self.module.symbols[target].is_defined();
            let versioned = BString::from(versioned.replace("@@@", if is_defined { "@@" } else { "@" }));
            if is_defined {
                let id = self.intern(&versioned, survey.site.position);
                self.alias(id, target, 0);
                let Symbol { binding, visibility, .. } = self.module.symbols[target];
                (self.module.symbols[id].binding, self.module.symbols[id].visibility) = (binding, visibility);
            } else {
                self.module.symbols[target].name = versioned;
            }
        }
        Ok(())
    }

    fn alias(&mut self, id: SymbolId, target: SymbolId, offset: i64) {
        self.module.symbols[id].is_thread_local = self.module.symbols[target].is_thread_local;
        self.module.symbols[id].definition = match self.module.symbols[target].definition {
            Definition::Alias { target, offset: more } => {
                Definition::Alias { target, offset: offset.wrapping_add(more) }
            }
            _ => Definition::Alias { target, offset },
        };
    }
}

/// The module's symbols now say what `.symver` did.
fn without_versions(template: &BString) -> BString {
    let mut template = template.clone();
    for statement in statements(&template).iter().filter(|statement| statement.split().0 == ".symver") {
        template[statement.span.clone()].fill(b' ');
    }
    template
}
