//! Bitcode to syntax. It knows how LLVM numbers things, and nothing of how they are legalized.
//!
//! The module's tables are read first. A function's block, a large constant and a metadata node are only located, and
//! the thread that needs one decodes it. A position is the offset of the byte in which a record starts.

mod attributes;
mod call;
mod codes;
mod constant;
mod debug;
mod function;
mod global;
mod instruction;
mod metadata;
mod nodes;
mod outline;
mod stream;
mod types;

use std::num::NonZeroU32;
use std::sync::OnceLock;

use attributes::AttributeLists;
use constant::{AddressedLabels, Built, Constants, Value};
use nodes::Nodes;
use outline::Outline;
use rustc_hash::FxHashMap;
use stream::{Block, Extent, Record};
use types::TypeTable;

use super::declare::Linkage;
use super::define::{self, FrontEnd, Syntax};
use super::errors::syntax;
use super::metadata::Metadata;
use super::syntax::{Body, Globals, Operand, Span};
use super::types::Types;
use crate::base::{Diagnostic, Position, Result, SourceFile};
use crate::ir::{Binding, Module, SymbolId};
use crate::read::Settings;

pub fn read(file: &SourceFile, settings: Settings) -> Result<Module> {
    let outline = Outline::new(file)?;
    let mut types = Types::default();
    let (tables, mut globals) = Tables::read(&outline, &mut types)?;
    globals.settings = settings;
    define::module(&globals, || Decoder::new(&tables, &globals, types.clone()))
}

/// The names that bitcode defines for other files, even if it cannot be compiled, and its module-level assembly, which
/// may define more. `None` if there is no telling.
pub fn defined_names(file: &SourceFile) -> Option<(Vec<Vec<u8>>, Vec<u8>)> {
    let outline = Outline::new(file).ok()?;
    let (mut names, mut record) = (Vec::new(), Record::default());
    for global in outline.globals.iter() {
        outline.module.record_at(global.offset, &mut record).ok()?;
        if let Linkage::Own(Binding::Global | Binding::Weak) | Linkage::Common = global::storage(&record).ok()?.linkage
        {
            names.push(global.name.to_vec());
        }
    }
    Some((names, outline.assembly.map(|(text, _)| text).unwrap_or_default()))
}

#[cold]
fn damaged(what: &str) -> Diagnostic {
    syntax(format!("the bitcode is damaged: {what}"))
}

/// For a number that a later LLVM may have given a meaning.
#[cold]
fn unknown(what: &str, number: u64) -> Diagnostic {
    syntax(format!("{what} {number} is not known"))
        .note("the bitcode is damaged, or comes from a version of LLVM other than 15 to 22")
}

/// What all of a module's definitions refer to by number.
struct Tables<'a> {
    outline: &'a Outline<'a>,
    types: TypeTable,
    attributes: AttributeLists,
    /// The globals, and then the constants that initializers and metadata use.
    values: Vec<Value>,
    constants: Option<Constants<'a>>,
    metadata: metadata::Table<'a>,
    addressed_labels: OnceLock<Result<AddressedLabels>>,
}

impl<'a> Tables<'a> {
    fn read(outline: &'a Outline<'a>, all_types: &mut Types) -> Result<(Self, Globals<'a>)> {
        outline.check_target(all_types)?;
        let types = TypeTable::read(outline, all_types)?;
        let attributes = AttributeLists::read(outline, &types, all_types)?;
        let globals = global::declare(outline, &types, &attributes)?;
        let mut values: Vec<Value> = globals.list.indices().map(Value::symbol).collect();
        let constants = outline.find(codes::block::CONSTANTS).map(|block| Constants::read(block, &types, &mut values));
        let constants = constants.transpose()?;
        let metadata = metadata::Table::read(outline.find(codes::block::METADATA))?;
        let addressed_labels = OnceLock::new();
        Ok((Self { outline, types, attributes, values, constants, metadata, addressed_labels }, globals))
    }

    fn open(&self, extent: Extent) -> Block<'a> {
        self.outline.open(extent)
    }
}

/// What one thread needs to decode one definition after another.
struct Decoder<'a> {
    tables: &'a Tables<'a>,
    globals: &'a Globals<'a>,
    types: Types,
    body: Body<'a>,
    nodes: Nodes<'a>,
    /// What the instruction that is being read states, and the tag of an operand bundle for the next call.
    align: Option<NonZeroU32>,
    bundle: Option<Span>,
    /// How many instructions the function has had so far, and how many came before each terminator.
    instruction_count: u32,
    block_ends: Vec<u32>,
    /// The function's parameters, constants and results, whose numbers follow those of the module's values.
    values: Vec<Value>,
    constants: Option<Constants<'a>>,
    /// One more than the greatest number that was used before its definition.
    promised_values: usize,
    /// The large constants that are in the body already, by number.
    built: FxHashMap<u32, Built>,
    /// The operands of the lists that are open, innermost last.
    pending: Vec<Operand>,
    /// Of the record that is being read.
    position: Position,
    function: Option<SymbolId>,
}

impl<'a> Decoder<'a> {
    fn new(tables: &'a Tables<'a>, globals: &'a Globals<'a>, types: Types) -> Self {
        Self {
            tables,
            globals,
            types,
            body: Body::default(),
            nodes: Nodes::new(tables),
            align: None,
            bundle: None,
            instruction_count: 0,
            block_ends: Vec::new(),
            values: Vec::new(),
            constants: None,
            promised_values: 0,
            built: FxHashMap::default(),
            pending: Vec::new(),
            position: Position::NONE,
            function: None,
        }
    }

    /// Makes a list of the pending operands from `start` on.
    #[inline]
    fn close_list(&mut self, start: usize) -> Span {
        let first = self.body.operands.len();
        self.body.operands.extend_from_slice(&self.pending[start..]);
        self.pending.truncate(start);
        Span::new(first..self.body.operands.len())
    }
}

impl FrontEnd for Decoder<'_> {
    fn read(&mut self, symbol: SymbolId) -> Result<Syntax<'_>> {
        self.body.clear();
        self.values.clear();
        self.pending.clear();
        self.block_ends.clear();
        (self.align, self.bundle, self.instruction_count) = (None, None, 0);
        if !self.built.is_empty() {
            self.built = FxHashMap::default();
        }
        (self.constants, self.promised_values, self.function) = (None, 0, None);
        let entity = self.definition(symbol)?;
        Ok(Syntax { entity, types: &self.types, body: &self.body, metadata: &mut self.nodes })
    }

    fn metadata(&mut self) -> &mut dyn Metadata {
        &mut self.nodes
    }
}
