//! Reads the records of variables, functions and aliases: first what each declares, and later what each defines.

use std::borrow::Cow;

use bstr::BString;

use super::attributes::{AttributeLists, convention};
use super::codes::module;
use super::outline::Outline;
use super::stream::{Extent, Record};
use super::types::TypeTable;
use super::{Decoder, damaged, unknown};
use crate::base::Result;
use crate::ir::{Section, SymbolId, limits};
use crate::read::llvm::attributes::{Argument, Traits, address_space};
use crate::read::llvm::declare::{self, Declaration, Linkage, Storage};
use crate::read::llvm::errors::placed;
use crate::read::llvm::syntax::{Entity, Globals, Interface, Span, Variable};
use crate::read::llvm::types::Ty;

// Where things are in each of these records.
const TYPE: usize = 2;
const LINKAGE: usize = 5;

mod variable {
    /// Whether it is constant, whether its type is stated, and its address space.
    pub const FLAGS: usize = 3;
    pub const INITIALIZER: usize = 4;
    pub const ALIGN: usize = 6;
    pub const SECTION: usize = 7;
    pub const VISIBILITY: usize = 8;
    pub const THREAD_LOCAL: usize = 9;
    pub const IS_PATCHED: usize = 11;
    pub const COMDAT: usize = 13;
    pub const ATTRIBUTES: usize = 14;
    pub const CODE_MODEL: usize = 19;
}

mod function {
    pub const CONVENTION: usize = 3;
    pub const IS_DECLARATION: usize = 4;
    pub const ATTRIBUTES: usize = 6;
    pub const ALIGN: usize = 7;
    pub const SECTION: usize = 8;
    pub const VISIBILITY: usize = 9;
    pub const COMDAT: usize = 14;
    /// The text spells these as attributes.
    pub const NAMED: [(usize, &str); 3] = [(10, "gc"), (12, "prologue"), (15, "prefix")];
    pub const PERSONALITY: usize = 16;
    pub const ADDRESS_SPACE: usize = 18;
}

/// An `ifunc` starts alike.
mod alias {
    pub const ADDRESS_SPACE: usize = 3;
    pub const TARGET: usize = 4;
    pub const VISIBILITY: usize = 6;
    pub const THREAD_LOCAL: usize = 8;
}

/// The code model of a variable that may lie beyond 2 GiB.
const LARGE: u64 = 5;
/// The first model of thread-local storage that calls nothing.
const INITIAL_EXEC: u64 = 3;

pub fn has_body(record: &Record) -> bool {
    record.code == module::FUNCTION && record.field(function::IS_DECLARATION) == 0
}

pub fn declare<'a>(outline: &Outline<'a>, types: &TypeTable, lists: &AttributeLists) -> Result<Globals<'a>> {
    let (mut globals, mut record) =
        (Globals { assembly: outline.assembly.clone(), ..Globals::default() }, Record::default());
    globals.by_name.reserve(outline.globals.len());
    globals.list.as_vec_mut().reserve_exact(outline.globals.len());
    let mut unnamed = 0u32..;
    for global in outline.globals.iter() {
        outline.module.record_at(global.offset, &mut record)?;
        let name = match global.name {
            // The text numbers them too.
            [] => unnamed.next().unwrap_or_default().to_string().into_bytes().into(),
            name => Cow::Borrowed(name),
        };
        let mut declaration = declaration(name, &record, types, lists).map_err(|it| placed(it, record.position))?;
        declaration.position = global.body.map_or(record.position, |body| outline.file.position(body.bytes().start));
        globals.declare(declaration)?;
    }
    Ok(globals)
}

fn declaration<'a>(
    name: Cow<'a, [u8]>,
    record: &Record,
    types: &TypeTable,
    lists: &AttributeLists,
) -> Result<Declaration<'a>> {
    let (mut traits, mut passings) = (Traits::default(), Vec::new());
    // What cannot be called is refused where it is called.
    if record.code == module::FUNCTION
        && let Ok(ty) = types.function(record.field(TYPE))
    {
        let attributes = lists.get(record.field(function::ATTRIBUTES))?;
        attributes.add_passings(ty.params.len(), &mut passings);
        traits = attributes.traits;
    }
    Ok(Declaration { name, position: record.position, storage: storage(record)?, traits, passings })
}

pub fn storage(record: &Record) -> Result<Storage> {
    let is_set = |index| record.field(index) != 0;
    let (is_defined, visibility, model, space) = match record.code {
        module::VARIABLE => {
            use variable::*;
            (is_set(INITIALIZER), VISIBILITY, record.field(THREAD_LOCAL), record.field(FLAGS) >> 2)
        }
        module::FUNCTION => (has_body(record), function::VISIBILITY, 0, record.field(function::ADDRESS_SPACE)),
        module::ALIAS => {
            (true, alias::VISIBILITY, record.field(alias::THREAD_LOCAL), record.field(alias::ADDRESS_SPACE))
        }
        _ => (true, alias::VISIBILITY, 0, record.field(alias::ADDRESS_SPACE)),
    };
    address_space(space)?;
    let linkage = match record.field(LINKAGE) {
        0 => "external",
        2 => "appending",
        3 => "internal",
        7 => "extern_weak",
        8 => "common",
        9 => "private",
        12 => "available_externally",
        16 => "weak",
        17 => "weak_odr",
        18 => "linkonce",
        19 => "linkonce_odr",
        number => return Err(unknown("the linkage", number)),
    };
    let visibility = match record.field(visibility) {
        0 => "default",
        1 => "hidden",
        2 => "protected",
        number => return Err(unknown("the visibility", number)),
    };
    let mut storage =
        Storage { is_thread_local: model != 0, is_initial_exec: model >= INITIAL_EXEC, ..Storage::default() };
    for word in [linkage, visibility] {
        storage.add(word.as_bytes());
    }
    Ok(storage.defined_if(is_defined))
}

/// An alignment is stored as one more than its logarithm, and as zero if none is stated.
pub fn alignment(field: u64) -> Result<Option<u32>> {
    field.checked_sub(1).map(|logarithm| limits::alignment(1 << logarithm.min(63))).transpose()
}

impl Decoder<'_> {
    /// Reads the whole of a global that is defined.
    pub(super) fn definition(&mut self, symbol: SymbolId) -> Result<Entity> {
        let (outline, mut record) = (self.tables.outline, Record::default());
        outline.module.record_at(outline.globals[symbol].offset, &mut record)?;
        self.position = self.globals.list[symbol].symbol.position;
        match outline.globals[symbol].body {
            Some(body) => self.function_definition(symbol, &record, body),
            None if record.code == module::VARIABLE => self.variable(symbol, &record).map(Entity::Variable),
            None => {
                let entity = if record.code == module::ALIAS { Entity::Alias } else { Entity::Indirect };
                self.constant_of(record.field(alias::TARGET), Ty::POINTER).map(entity)
            }
        }
    }

    fn variable(&mut self, symbol: SymbolId, record: &Record) -> Result<Variable> {
        let ty = self.tables.types.get(record.field(TYPE))?;
        let debug_nodes = self.tables.metadata.debug_nodes.get(&(symbol.index() as u64)).into_iter().flatten();
        Ok(Variable {
            debug_nodes: debug_nodes.filter_map(|&number| self.nodes.id(number)).collect(),
            initializer: self.constant_of(record.field(variable::INITIALIZER) - 1, ty)?,
            is_constant: record.field(variable::FLAGS) & 1 != 0 && record.field(variable::IS_PATCHED) == 0,
            is_common: storage(record)?.linkage == Linkage::Common,
            align: alignment(record.field(variable::ALIGN))?,
            section: self.section(record.field(variable::SECTION))?,
            group: self.group(record.field(variable::COMDAT))?,
            is_large: record.field(variable::CODE_MODEL) == LARGE,
            traits: self.tables.attributes.get(record.field(variable::ATTRIBUTES))?.traits,
        })
    }

    fn function_definition(&mut self, symbol: SymbolId, record: &Record, body: Extent) -> Result<Entity> {
        let ty = self.tables.types.function(record.field(TYPE))?;
        let attributes = self.tables.attributes.get(record.field(function::ATTRIBUTES))?;
        attributes.add_passings(ty.params.len(), &mut self.body.passings);
        let mut traits = attributes.traits;
        if let Some(bytes) = alignment(record.field(function::ALIGN))? {
            traits.add(b"align", Argument::Number(bytes.into()))?;
        }
        for (_, name) in function::NAMED.into_iter().filter(|&(index, _)| record.field(index) != 0) {
            traits.add(name.as_bytes(), Argument::None)?;
        }
        let interface = Interface {
            result: ty.result,
            passings: Span::new(0..self.body.passings.len()),
            variadic_after: ty.variadic_after(),
            convention: convention(record.field(function::CONVENTION))?,
            traits,
        };
        let section = self.section(record.field(function::SECTION))?;
        let group = self.group(record.field(function::COMDAT))?;
        if let Some(number) = record.field(function::PERSONALITY).checked_sub(1) {
            self.body.personality = Some(self.constant_of(number, Ty::POINTER)?);
        }
        self.function = Some(symbol);
        let location = self.function_body(body, ty)?;
        let extent = [body.bytes().start, body.bytes().end].map(|offset| self.tables.outline.file.position(offset));
        Ok(Entity::Function { interface, location, section, group, extent })
    }

    fn group(&self, field: u64) -> Result<Option<BString>> {
        let Some(index) = field.checked_sub(1) else { return Ok(None) };
        let comdat = self.tables.outline.comdats.get(index as usize).ok_or_else(|| damaged("a comdat is missing"))?;
        Ok(comdat.map(BString::from))
    }

    fn section(&self, field: u64) -> Result<Option<Section>> {
        let Some(index) = field.checked_sub(1) else { return Ok(None) };
        let name = self.tables.outline.sections.get(index as usize);
        declare::section(name.ok_or_else(|| damaged("a section's name is missing"))?)
    }
}
