//! Chooses what `.symtab` lists. Each object has its own part of it, so that the parts can be written at once.

use object::elf::{self, SectionFlags};

use super::inputs::{Input, ObjectId};
use super::liveness::Usage;
use super::made::{Made, Role, STRINGS};
use super::options::Strip;
use super::program::Program;
use super::self_relocation;
use super::targets::{Definition, Target, TargetId};
use crate::elf::ENCODER;
use crate::obj::SymbolPlace;
use crate::symbols::Scope;

#[derive(Default)]
pub struct SymbolList<'a> {
    pub parts: Vec<Part<'a>>,
    pub has_gnu_extensions: bool,
}

#[derive(Default)]
pub struct Part<'a> {
    pub locals: Vec<Listed<'a>>,
    pub globals: Vec<Listed<'a>>,
    /// The locals' names come first.
    pub local_names_size: u64,
    global_names_size: u64,
    has_gnu_extensions: bool,
}

#[derive(Clone, Copy)]
pub struct Listed<'a> {
    pub name: &'a [u8],
    /// `None` is the stub that relocates a static program.
    pub id: Option<TargetId>,
    /// The symbol of the part's object that defines it.
    pub symbol: Option<&'a crate::obj::Symbol<'a>>,
}

impl<'a> SymbolList<'a> {
    pub fn gather(program: Program<'a>, has_stub: bool) -> Self {
        if program.options().strip == Strip::All {
            return Self::default();
        }
        let mut parts: Vec<_> =
            program.graph.inputs.each(|object, input| of_object(program, object, input)).into_iter().collect();
        let mut rest = Part::default();
        for &name in &program.graph.targets.outside_sections {
            let (id, target) = (TargetId::Global(name), program.target(TargetId::Global(name)));
            let is_listed = match target.definition {
                Definition::Undefined => target.scope != Scope::Local && program.live.usage(name) != Usage::Unused,
                Definition::Import(_) | Definition::Marker { .. } => program.live.usage(name) != Usage::Unused,
                _ => !program.is_dropped(&target),
            };
            if is_listed {
                rest.add(Listed { name: program.graph.inputs.symbols.name(name), id: Some(id), symbol: None }, &target);
            }
        }
        if has_stub {
            rest.add(Listed { name: self_relocation::NAME, id: None, symbol: None }, &Target::UNDEFINED);
        }
        parts.push(rest);
        Self { has_gnu_extensions: parts.iter().any(|part| part.has_gnu_extensions), parts }
    }

    pub fn pieces(&self) -> Vec<Made<'a>> {
        if self.parts.is_empty() {
            return Vec::new();
        }
        let unloaded = |role, name, kind, align, size| {
            Made::table(role, name, kind, align, size).with_flags(SectionFlags::default())
        };
        let symbols =
            |role, count: usize| unloaded(role, b".symtab", elf::SHT_SYMTAB, 8, count as u64 * ENCODER.sym_size());
        let names = |role, size| unloaded(role, STRINGS, elf::SHT_STRTAB, 1, size);
        let parts = || self.parts.iter().enumerate();
        let first_global = 1 + parts().map(|(_, part)| part.locals.len() as u32).sum::<u32>();
        let mut pieces = vec![Made { info: first_global, ..symbols(Role::Fixed, 1) }, names(Role::Fixed, 1)];
        pieces.extend(parts().map(|(index, part)| symbols(Role::LocalSymbols(index), part.locals.len())));
        pieces.extend(parts().map(|(index, part)| symbols(Role::GlobalSymbols(index), part.globals.len())));
        pieces.extend(
            parts().map(|(index, it)| names(Role::SymbolNames(index), it.local_names_size + it.global_names_size)),
        );
        pieces
    }
}

impl<'a> Part<'a> {
    fn add(&mut self, listed: Listed<'a>, target: &Target) {
        let (list, size) = match target.scope {
            Scope::Local => (&mut self.locals, &mut self.local_names_size),
            _ => (&mut self.globals, &mut self.global_names_size),
        };
        list.push(listed);
        *size += listed.name.len() as u64 + 1;
        self.has_gnu_extensions |=
            target.kind == elf::STT_GNU_IFUNC || listed.symbol.is_some_and(|it| it.binding == elf::STB_GNU_UNIQUE);
    }
}

fn of_object<'a>(program: Program<'a>, object: ObjectId, input: &Input<'a>) -> Part<'a> {
    let mut part = Part::default();
    for (symbol_id, symbol) in input.object.symbols.entries() {
        let id = program.graph.target_id(object, symbol_id);
        let is_own = match (id, symbol.place) {
            (_, SymbolPlace::Undefined | SymbolPlace::Common { .. }) => false,
            (TargetId::Local(..), _) => {
                !symbol.name.is_empty() && symbol.kind != elf::STT_SECTION && !symbol.name.starts_with(b".L")
            }
            (TargetId::Global(_), SymbolPlace::Section { .. }) => program.graph.origin(id) == Some((object, symbol_id)),
            (TargetId::Global(_), SymbolPlace::Absolute(_)) => false,
        };
        if is_own
            && let target = program.graph.target(id)
            && !program.is_dropped(&target)
        {
            part.add(Listed { name: &symbol.name, id: Some(id), symbol: Some(symbol) }, &target);
        }
    }
    part
}
