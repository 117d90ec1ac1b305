//! Addresses for DWARF: offsets into an object's sections, or labels in assembly.

use gimli::write::Address;

use super::PlacedCode;
use crate::base::{BitSet, IndexVec};
use crate::ir::debug::{DebugInfo, ScopeId};
use crate::ir::{self, Module};
use crate::obj::{self, Coverage};

/// A place in one function's code. A later place has a greater number: its offset, if that is known.
pub type Point = u32;

/// A compiled function that has debug information.
pub struct Described<'a> {
    pub symbol: ir::SymbolId,
    pub debug: &'a DebugInfo,
    pub coverage: &'a Coverage,
    /// `None` in assembly.
    pub placed: Option<&'a PlacedCode<'a>>,
}

impl<'a> Described<'a> {
    pub fn new(module: &'a Module, symbol: ir::SymbolId, coverage: &'a Coverage) -> Option<Self> {
        let debug = module.symbols[symbol].function()?.debug.as_deref()?;
        Some(Self { symbol, debug, coverage, placed: None })
    }

    pub(super) fn point(&self, mark: u32) -> Point {
        let (offset, is_inside) = self.coverage.marks[mark as usize];
        self.placed.map_or(mark, |placed| (offset + u32::from(is_inside)).min(placed.size() as u32))
    }

    pub(super) fn extent(&self) -> [Point; 2] {
        [0, self.point(self.coverage.marks.len() as u32 - 1)]
    }

    /// The stretches of the code in order, each with its innermost scope.
    pub(super) fn stretches(&self) -> impl Iterator<Item = (ScopeId, [Point; 2])> {
        let starts = self.coverage.scopes.iter().map(|&(mark, scope)| (scope, self.point(mark)));
        let ends = starts.clone().skip(1).map(|next| next.1).chain([self.extent()[1]]);
        starts.zip(ends).filter(|&((_, start), end)| start < end).map(|((scope, start), end)| (scope, [start, end]))
    }

    pub(super) fn scopes_with_code(&self) -> BitSet<ScopeId> {
        let mut has_code = BitSet::new(self.debug.scopes.len());
        for (scope, _) in self.stretches() {
            self.debug.enclosing(scope).find(|&scope| !has_code.insert(scope));
        }
        has_code
    }
}

/// A symbol, or one of the local labels of a function.
#[derive(Clone, Copy)]
pub struct Label {
    pub symbol: ir::SymbolId,
    pub local: Option<u32>,
}

pub enum Addresses<'a> {
    /// The object's symbol for each that is defined.
    Object(&'a dyn Fn(ir::SymbolId) -> Option<obj::SymbolId>),
    /// An address names an index into the labels, which are added as they are needed.
    Labels(Labels<'a>),
}

pub struct Labels<'a> {
    pub symbols: &'a IndexVec<ir::SymbolId, ir::Symbol>,
    pub all: Vec<Label>,
}

impl Labels<'_> {
    fn add(&mut self, label: Label, addend: i64) -> Address {
        self.all.push(label);
        Address::Symbol { symbol: self.all.len() - 1, addend }
    }
}

impl Addresses<'_> {
    pub(super) fn code(&mut self, function: &Described, point: Point) -> Address {
        match (self, function.placed) {
            (_, Some(placed)) => placed.address(point),
            (Addresses::Labels(labels), None) => {
                let (local, is_inside) = function.coverage.marks[point as usize];
                labels.add(Label { symbol: function.symbol, local: Some(local) }, is_inside.into())
            }
            (Addresses::Object(_), None) => unreachable!("the code of an object has its place"),
        }
    }

    /// `None` unless it is defined here, so that debug information imports nothing.
    pub(super) fn symbol(&mut self, symbol: ir::SymbolId) -> Option<Address> {
        match self {
            Addresses::Object(defined) => Some(Address::Symbol { symbol: defined(symbol)?.index(), addend: 0 }),
            Addresses::Labels(labels) => {
                labels.symbols[symbol].is_defined().then(|| labels.add(Label { symbol, local: None }, 0))
            }
        }
    }
}
