//! What each symbol stands for. The symbol table says which definition prevails; this says where that is.

use bstr::ByteSlice;
use object::elf::{self, SymbolType};

use super::inputs::{Inputs, ObjectId, PieceId};
use super::made::{MAX_ALIGN, Made, Role, Shape};
use super::markers::{Marker, SEEN_BY_LIBRARIES};
use super::sections::{Sections, Treatment, unsupported};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, parallel};
use crate::obj::{SymbolId, SymbolPlace};
use crate::symbols::{self, Assignment, Import, NameId, Scope};

/// How many names a thread takes at a time.
const BATCH: usize = 4096;

pub struct Targets<'a> {
    pub globals: IndexVec<NameId, Target>,
    imports: Vec<Import<'a>>,
    markers: Vec<Marker<'a>>,
    /// The names that no section defines, but the program has, in alphabetical order.
    pub outside_sections: Vec<NameId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TargetId {
    Global(NameId),
    Local(ObjectId, SymbolId),
}

#[derive(Clone, Copy)]
pub struct Target {
    pub definition: Definition,
    pub kind: SymbolType,
    pub scope: Scope,
    pub is_thread_local: bool,
    /// These two are its piece's, if it has one.
    pub is_loaded: bool,
    pub treatment: Treatment,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Definition {
    Undefined,
    Piece { piece: PieceId, offset: u64 },
    Absolute(u64),
    Common { name: NameId, offset: u64 },
    Marker { index: u32, offset: u64 },
    Import(u32),
}

impl Target {
    pub const UNDEFINED: Target = Target {
        definition: Definition::Undefined,
        kind: elf::STT_NOTYPE,
        scope: Scope::Local,
        is_thread_local: false,
        is_loaded: true,
        treatment: Treatment::Plain,
    };

    /// What an object's own symbol says.
    #[inline]
    pub fn of_symbol(inputs: &Inputs, sections: &Sections, origin @ (object, _): (ObjectId, SymbolId)) -> Self {
        let symbol = inputs.symbol(origin);
        let target = Self { kind: symbol.kind, is_thread_local: symbol.kind == elf::STT_TLS, ..Self::UNDEFINED };
        match symbol.place {
            SymbolPlace::Section { section, offset } => {
                let piece = PieceId { object, section };
                let (shape, treatment) = (&sections.pieces[piece].shape, sections.pieces[piece].treatment);
                let (is_loaded, is_thread_local) = (shape.is_loaded(), shape.flags.contains(elf::SHF_TLS));
                Self {
                    definition: Definition::Piece { piece, offset },
                    is_loaded,
                    is_thread_local,
                    treatment,
                    ..target
                }
            }
            SymbolPlace::Absolute(value) => Self { definition: Definition::Absolute(value), ..target },
            SymbolPlace::Undefined | SymbolPlace::Common { .. } => target,
        }
    }

    pub fn is_defined_here(&self) -> bool {
        !matches!(self.definition, Definition::Undefined | Definition::Import(_))
    }
}

impl<'a> Targets<'a> {
    pub fn resolve(inputs: &Inputs<'a>, sections: &Sections<'a>) -> Result<Self> {
        let symbols = inputs.symbols;
        let mut globals = IndexVec::filled(Target::UNDEFINED, symbols.ids().len());
        let resolve_batch = |(batch, targets): (usize, &mut [Target])| {
            let mut rest = Vec::new();
            for (id, target) in (batch * BATCH..).map(NameId::new).zip(targets) {
                let definition = symbols.definition(id);
                match origin(inputs, definition).map(|origin| Target::of_symbol(inputs, sections, origin)) {
                    Some(found @ Target { definition: Definition::Piece { .. }, .. }) => {
                        *target =
                            Target { scope: if found.is_loaded { symbols.scope(id) } else { Scope::Local }, ..found };
                    }
                    _ if symbols.is_mentioned(id) || symbols.is_known_to_library(id) => rest.push((id, definition)),
                    _ => {}
                }
            }
            rest
        };
        let mut rest = parallel::each(inputs.threads, globals.chunks_mut(BATCH).enumerate(), resolve_batch).concat();
        rest.sort_unstable_by_key(|&(id, _)| symbols.name(id));
        let outside_sections = rest.iter().map(|&(id, _)| id).collect();
        let mut targets = Self { globals, imports: Vec::new(), markers: Vec::new(), outside_sections };
        for &(id, definition) in &rest {
            targets.globals[id] = targets.outside_section(inputs, sections, id, definition)?;
        }
        for (id, definition) in rest {
            if let symbols::Definition::Assigned(assignment) = definition {
                targets.globals[id] = Target { scope: symbols.scope(id), ..targets.assigned(inputs, assignment)? };
            }
        }
        Ok(targets)
    }

    fn outside_section(
        &mut self,
        inputs: &Inputs<'a>,
        sections: &Sections,
        id: NameId,
        definition: symbols::Definition<'a>,
    ) -> Result<Target> {
        let (symbols, name) = (inputs.symbols, inputs.symbols.name(id));
        if let Some(origin) = origin(inputs, definition) {
            let target = Target { scope: symbols.scope(id), ..Target::of_symbol(inputs, sections, origin) };
            if !matches!(inputs.symbol(origin).place, SymbolPlace::Common { .. }) {
                return Ok(target);
            }
            if symbols.common(id).1 > MAX_ALIGN {
                return Err(unsupported(inputs.file_name(origin.0), "a common symbol aligned to more than 16 MiB"));
            }
            let kind = if target.is_thread_local { elf::STT_TLS } else { elf::STT_OBJECT };
            return Ok(Target { definition: Definition::Common { name: id, offset: 0 }, kind, ..target });
        }
        let bound = || Marker::bound(name).filter(|(_, section)| !sections.enumerated(section).is_empty());
        let is_shared = inputs.options.is_shared();
        // A library may have a function or a variable that is simply called `end`.
        let is_taken =
            || !name.starts_with(b"_") && symbols.import(id).is_some_and(|it| it.export.kind != elf::STT_NOTYPE);
        if let Some(marker) = Marker::named(name).or_else(|| Some(bound()?.0)).filter(|_| !is_taken()) {
            let is_seen = if is_shared { symbols.is_mentioned(id) } else { symbols.is_known_to_library(id) };
            let is_public = SEEN_BY_LIBRARIES.contains(&name) || !is_shared && bound().is_some();
            self.markers.push(marker);
            return Ok(Target {
                definition: Definition::Marker { index: self.markers.len() as u32 - 1, offset: 0 },
                scope: if is_seen && is_public { symbols.scope(id) } else { Scope::Local },
                is_thread_local: marker == Marker::ThreadBlock,
                ..Target::UNDEFINED
            });
        }
        let scope = if symbols.visibility(id) == elf::STV_DEFAULT { Scope::Interposable } else { Scope::Local };
        let symbols::Definition::Import(import) = definition else {
            let kind = if symbols.is_thread_local(id) { elf::STT_TLS } else { elf::STT_NOTYPE };
            return Ok(Target { scope, kind, ..Target::UNDEFINED });
        };
        let kind = if import.export.kind == elf::STT_GNU_IFUNC { elf::STT_FUNC } else { import.export.kind };
        self.imports.push(import);
        let definition = Definition::Import(self.imports.len() as u32 - 1);
        Ok(Target { definition, kind, scope, is_thread_local: kind == elf::STT_TLS, ..Target::UNDEFINED })
    }

    fn assigned(&self, inputs: &Inputs<'a>, first: &'a Assignment) -> Result<Target> {
        let error = |reason| Diagnostic::new(ErrorKind::Link, format!("`--defsym={}=...`: {reason}", first.name));
        let (mut assignment, mut distance) = (first, 0_u64);
        // No chain without a cycle is longer.
        for _ in &inputs.options.rules.assignments {
            distance = distance.wrapping_add(assignment.offset);
            let Some(base) = assignment.base.as_ref().and_then(|name| inputs.symbols.find(name)) else {
                return Ok(Target { definition: Definition::Absolute(distance), ..Target::UNDEFINED });
            };
            if let symbols::Definition::Assigned(next) = inputs.symbols.definition(base) {
                assignment = next;
                continue;
            }
            let mut target = self.globals[base];
            let (Definition::Piece { offset, .. }
            | Definition::Common { offset, .. }
            | Definition::Marker { offset, .. }
            | Definition::Absolute(offset)) = &mut target.definition
            else {
                return Err(error(format!("no object defines `{}`", inputs.symbols.name(base).as_bstr())));
            };
            *offset = offset.wrapping_add(distance);
            return Ok(target);
        }
        Err(error("it leads to itself".into()))
    }

    pub fn import(&self, target: &Target) -> Option<&Import<'a>> {
        if let Definition::Import(index) = target.definition { self.imports.get(index as usize) } else { None }
    }

    pub fn marker(&self, target: &Target) -> Option<Marker<'a>> {
        if let Definition::Marker { index, .. } = target.definition { Some(self.markers[index as usize]) } else { None }
    }

    /// Room for each common symbol that `is_kept`.
    pub fn common_pieces(&self, inputs: &Inputs, is_kept: impl Fn(NameId) -> bool) -> Vec<Made<'a>> {
        let is_common = |&&id: &&NameId| self.globals[id].definition == Definition::Common { name: id, offset: 0 };
        let piece = |&id: &NameId| {
            let (size, align) = inputs.symbols.common(id);
            let (section, flags): (&[u8], _) =
                if self.globals[id].is_thread_local { (b".tbss", elf::SHF_TLS) } else { (b".bss", elf::SHF_WRITE) };
            let shape = Shape::new(elf::SHT_NOBITS, flags | elf::SHF_ALLOC | elf::SHF_WRITE, align, size);
            Made::joining(Role::Common(id), section, shape)
        };
        self.outside_sections.iter().filter(is_common).filter(|&&id| is_kept(id)).map(piece).collect()
    }
}

/// The object's symbol that is the definition, if one is.
pub fn origin(inputs: &Inputs, definition: symbols::Definition) -> Option<(ObjectId, SymbolId)> {
    let symbols::Definition::Symbol { file, symbol, .. } = definition else { return None };
    Some((inputs.object_of(file)?, SymbolId::new(symbol)))
}
