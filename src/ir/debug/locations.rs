//! A function's scopes and interned locations.

use super::{Base, EntryId, Expression};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Position, Result, define_index};
use crate::ir::{Block, DebugFile, Function, SymbolId};

define_index!(ScopeId, "scope");
define_index!(FragmentId, "fragment");

/// How many fragments one location lists. The rest are "optimized out", which keeps the work for each instruction bounded.
pub const MOST_FRAGMENTS: usize = 256;

impl ScopeId {
    /// That of the function's own subprogram.
    pub const ROOT: ScopeId = ScopeId::new(0);
}

/// A subprogram or a lexical block, once for each place that it was inlined at.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub entry: EntryId,
    /// It has a lesser number.
    pub parent: Option<ScopeId>,
    /// Only for a subprogram that was inlined, into `parent`.
    pub call: Option<CallSite>,
    pub depth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallSite {
    /// The origin of a call that was in the input.
    Origin(Position),
    /// The frontend inlined it.
    Line { file: DebugFile, line: u32, column: u32 },
}

/// Some of a variable's bytes. Those beyond its size mean nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes {
    pub start: u32,
    pub end: u32,
}

impl Bytes {
    pub const ALL: Bytes = Bytes { start: 0, end: u32::MAX };

    pub fn new(start: u32, size: u32) -> Self {
        Self { start, end: start.saturating_add(size) }
    }

    /// Those that a frontend gives.
    pub fn checked(start: u64, size: u64) -> Result<Self> {
        let end = start.checked_add(size).and_then(|end| u32::try_from(end).ok()).filter(|_| size > 0);
        let error = || Diagnostic::new(ErrorKind::Invalid, "a part of a variable must have bytes, and end below 2^32");
        Ok(Self { start: start as u32, end: end.ok_or_else(error)? })
    }

    pub fn size(self) -> u32 {
        self.end - self.start
    }

    pub fn overlaps(self, other: Bytes) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// Says where some bytes of a variable are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    pub variable: EntryId,
    /// The one whose entry is the variable's parent.
    pub scope: ScopeId,
    pub bytes: Bytes,
    pub expression: Expression,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FragmentList {
    start: u32,
    end: u32,
}

/// What holds just before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugLoc {
    /// In the input, whose line marks give the source line.
    pub origin: Position,
    pub scope: ScopeId,
    /// Of the variables in scope, those of the callers that it was inlined into too.
    pub fragments: FragmentList,
}

/// The tables only grow. What no instruction names any more is garbage.
#[derive(Clone, Debug)]
pub struct DebugInfo {
    pub scopes: IndexVec<ScopeId, Scope>,
    pub fragments: IndexVec<FragmentId, Fragment>,
    /// The fragments that hold throughout their scopes. None is based on a value.
    pub homes: Vec<FragmentId>,
    /// The source has no such function. Inlined, its own code counts as part of the call.
    pub is_helper: bool,
    locations: Vec<DebugLoc>,
    lists: Vec<FragmentId>,
}

impl DebugInfo {
    pub fn new(subprogram: EntryId) -> Self {
        let scopes = vec![Scope { entry: subprogram, parent: None, call: None, depth: 0 }].into();
        Self {
            scopes,
            fragments: IndexVec::new(),
            homes: Vec::new(),
            is_helper: false,
            locations: Vec::new(),
            lists: Vec::new(),
        }
    }

    /// `None` if it would be too deep.
    pub fn add_scope(&mut self, entry: EntryId, parent: ScopeId, call: Option<CallSite>) -> Option<ScopeId> {
        let depth = self.scopes[parent].depth + 1;
        (depth < super::MOST_DEPTH).then(|| self.scopes.push(Scope { entry, parent: Some(parent), call, depth }))
    }

    /// A scope, its parent, and so on up to the root.
    pub fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent)
    }

    /// Gives only the origin when there is no room for more.
    pub fn intern(&mut self, location: DebugLoc) -> Position {
        if self.locations.last() != Some(&location) {
            self.locations.push(location);
        }
        Position::interned(self.locations.len() - 1).unwrap_or(location.origin)
    }

    /// A position that was never interned is in the root scope, where it knows of no variable.
    pub fn location(&self, position: Position) -> DebugLoc {
        let plain = DebugLoc { origin: position, scope: ScopeId::ROOT, fragments: FragmentList::default() };
        position.interned_index().map_or(plain, |index| self.locations[index])
    }

    pub fn location_count(&self) -> usize {
        self.locations.len()
    }

    pub fn add_list(&mut self, fragments: &[FragmentId]) -> FragmentList {
        let fragments = &fragments[..fragments.len().min(MOST_FRAGMENTS)];
        if !self.lists.ends_with(fragments) {
            self.lists.extend(fragments);
        }
        let end = if fragments.is_empty() { 0 } else { self.lists.len() as u32 };
        FragmentList { start: end - fragments.len() as u32, end }
    }

    pub fn list(&self, list: FragmentList) -> &[FragmentId] {
        &self.lists[list.start as usize..list.end as usize]
    }

    /// The position that differs from this one only in its fragments.
    pub fn with_fragments(&mut self, position: Position, fragments: FragmentList) -> Position {
        let location = self.location(position);
        if location.fragments == fragments { position } else { self.intern(DebugLoc { fragments, ..location }) }
    }

    pub fn renumber(
        &mut self,
        mut entries: impl FnMut(EntryId) -> EntryId,
        mut files: impl FnMut(DebugFile) -> DebugFile,
    ) {
        for scope in self.scopes.iter_mut() {
            scope.entry = entries(scope.entry);
            if let Some(CallSite::Line { file, .. }) = &mut scope.call {
                *file = files(*file);
            }
        }
        self.fragments.iter_mut().for_each(|fragment| fragment.variable = entries(fragment.variable));
    }

    pub fn renumber_symbols(&mut self, symbols: impl Fn(SymbolId) -> SymbolId) {
        for fragment in self.fragments.iter_mut() {
            if let Base::Symbol(symbol) = &mut fragment.expression.base {
                *symbol = symbols(*symbol);
            }
        }
    }

    /// See [`Position::shifted`].
    pub fn shift_positions(&mut self, distance: u32) {
        self.locations.iter_mut().for_each(|location| location.origin = location.origin.shifted(distance));
        for scope in self.scopes.iter_mut() {
            if let Some(CallSite::Origin(origin)) = &mut scope.call {
                *origin = origin.shifted(distance);
            }
        }
    }
}

impl Function {
    /// The place in the input that one of the function's positions stands for.
    pub fn origin(&self, position: Position) -> Position {
        self.debug.as_ref().map_or(position, |debug| debug.location(position).origin)
    }

    /// That of one of a block's instructions or, after the last, of its terminator.
    pub fn position_at(&self, block: Block, index: usize) -> Position {
        self[block].insts.get(index).map_or(self[block].position, |&value| self.position_of(value))
    }

    pub fn set_position_at(&mut self, block: Block, index: usize, position: Position) {
        match self[block].insts.get(index) {
            Some(&value) => self.set_position(value, position),
            None => self[block].position = position,
        }
    }

    /// Changes the positions of a block's instructions and terminator, which `map` gets with their indices.
    pub fn map_positions(&mut self, block: Block, mut map: impl FnMut(usize, Position) -> Position) {
        for index in 0..=self[block].insts.len() {
            self.set_position_at(block, index, map(index, self.position_at(block, index)));
        }
    }

    pub fn strip_debug_info(&mut self) {
        let Some(debug) = self.debug.take() else { return };
        for block in self.blocks.indices() {
            self.map_positions(block, |_, position| debug.location(position).origin);
        }
    }
}
