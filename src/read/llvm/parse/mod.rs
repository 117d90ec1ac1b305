//! Text to syntax. It knows how LLVM spells things, and nothing of how they are legalized.

mod attributes;
mod call;
mod constant;
mod function;
mod global;
mod instruction;
mod memory;
mod metadata;
mod outline;
mod plain;
mod record;
mod token;
mod types;

use rustc_hash::FxHashMap;

use metadata::Nodes;
use outline::Outline;
use token::Tokens;

use super::define::{self, FrontEnd, Syntax};
use super::errors::placed;
use super::metadata::Metadata;
use super::syntax::{Body, Globals, Local, Operand, Span};
use super::types::{Ty, Types};
use crate::base::{Result, SourceFile};
use crate::ir::{Module, SymbolId, limits};
use crate::read::Settings;

/// One scan finds the module's entities, and a pass over their headers gives every name a symbol.
pub fn read(file: &SourceFile, settings: Settings) -> Result<Module> {
    let outline = Outline::new(file)?;
    let mut first = Workspace::default();
    let mut globals = global::declare(file, &outline, &mut first)?;
    globals.settings = settings;
    let nodes = || Nodes { file, offsets: &outline.nodes, module_flags: outline.module_flags };
    let reader = || Reader { entities: &outline.globals, globals: &globals, work: first.fork(), nodes: nodes() };
    define::module(&globals, reader)
}

struct Reader<'a, 'g> {
    entities: &'g [Span],
    globals: &'g Globals<'a>,
    work: Workspace<'a>,
    nodes: Nodes<'a>,
}

impl FrontEnd for Reader<'_, '_> {
    fn read(&mut self, symbol: SymbolId) -> Result<Syntax<'_>> {
        let Self { entities, globals, work, nodes } = self;
        let entity = Parser::new(nodes.file, entities[symbol.index()], globals, work).definition(symbol)?;
        Ok(Syntax { entity, types: &work.types, body: &work.body, metadata: nodes })
    }

    fn metadata(&mut self) -> &mut dyn Metadata {
        &mut self.nodes
    }
}

#[derive(Clone, Copy)]
enum NamedType {
    Unread(Span),
    Read(Ty),
}

/// What one thread needs to parse one entity after another.
#[derive(Default)]
pub struct Workspace<'a> {
    pub types: Types,
    pub body: Body<'a>,
    /// [`Outline::nodes`].
    pub nodes: &'a [(u32, u32)],
    /// `llvm.lifetime.start.p0` and `llvm.lifetime.end.p0` are both declared.
    declares_lifetimes: bool,
    /// The function that is being read.
    function: Option<SymbolId>,
    named_types: FxHashMap<&'a [u8], NamedType>,
    named_locals: FxHashMap<&'a [u8], Local>,
    numbered_locals: Vec<Option<Local>>,
    /// The operands of the lists that are open, innermost last.
    pending: Vec<Operand>,
}

impl Workspace<'_> {
    /// A workspace for another thread, in which the types so far mean the same.
    pub fn fork(&self) -> Self {
        let (types, named_types) = (self.types.clone(), self.named_types.clone());
        Self { types, named_types, nodes: self.nodes, declares_lifetimes: self.declares_lifetimes, ..Self::default() }
    }

    /// Forgets the entity that was being read.
    fn clear(&mut self) {
        self.body.clear();
        self.numbered_locals.clear();
        self.pending.clear();
        // Clearing a table takes time in proportion to its capacity, which one large function would set for all.
        self.named_locals.shrink_to(self.named_locals.len());
        self.named_locals.clear();
    }
}

pub struct Parser<'a, 'w> {
    tokens: Tokens<'a>,
    globals: &'w Globals<'a>,
    work: &'w mut Workspace<'a>,
    depth: u64,
    /// What the next value or block is called if it has no name.
    next_number: u64,
    /// Numbers below this index `numbered_locals`. It follows the entity's size, so that the table does too.
    dense_numbers: u64,
}

impl<'a, 'w> Parser<'a, 'w> {
    pub fn new(file: &'a SourceFile, entity: Span, globals: &'w Globals<'a>, work: &'w mut Workspace<'a>) -> Self {
        work.clear();
        let dense_numbers = entity.range().len() as u64;
        Self { tokens: Tokens::new(file, entity), globals, work, depth: 0, next_number: 0, dense_numbers }
    }

    /// Reads something that may hold its own kind.
    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let position = self.tokens.position();
        self.depth += 1;
        let result = limits::NESTING.check(self.depth).and_then(|_| read(self));
        self.depth -= 1;
        result.map_err(|error| placed(error, position))
    }

    /// Reads items that commas separate, and the mark that ends them.
    #[inline]
    fn list(&mut self, end: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.tokens.eat(end) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.tokens.eat(b',') {
                return self.tokens.expect(end);
            }
        }
    }

    /// Makes a list of the pending operands from `start` on.
    #[inline]
    fn close_list(&mut self, start: usize) -> Span {
        let Workspace { body, pending, .. } = &mut *self.work;
        let first = body.operands.len();
        body.operands.extend_from_slice(&pending[start..]);
        pending.truncate(start);
        Span::new(first..body.operands.len())
    }
}
