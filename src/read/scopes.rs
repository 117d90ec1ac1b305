//! Collects what a frontend says of a function's scopes and variables, and interns the function's locations from that.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::analysis::{self, Assignment, Cfg, Dominators, Key};
use crate::base::{Lists, Position};
use crate::ir::debug::{
    Bytes, CallSite, DebugInfo, DebugLoc, EntryId, Expression, Fragment, FragmentId, FragmentList, MOST_FRAGMENTS,
    ScopeId,
};
use crate::ir::{Block, Function};

/// How many ways one variable may be cut. Further ones only make it unknown.
const MOST_CUTS: usize = 32;

/// A variable of one scope.
pub type Local = (ScopeId, EntryId);

pub struct Scopes {
    info: DebugInfo,
    blocks: FxHashMap<(ScopeId, EntryId), Option<ScopeId>>,
    /// The scope of the input from each position on, in order.
    stretches: Vec<(Position, ScopeId)>,
    keys: IndexSet<(Local, Bytes), FxBuildHasher>,
    cuts: FxHashMap<Local, SmallVec<[Key; 1]>>,
    values: Vec<(Block, u32, Local, Bytes, Option<Expression>)>,
}

impl Scopes {
    pub fn new(subprogram: EntryId) -> Self {
        let (blocks, stretches, keys, cuts, values) = Default::default();
        Self { info: DebugInfo::new(subprogram), blocks, stretches, keys, cuts, values }
    }

    pub fn entry(&self, scope: ScopeId) -> EntryId {
        self.info.scopes[scope].entry
    }

    /// The scope of a lexical block. `None` if it is too deep.
    pub fn block(&mut self, parent: ScopeId, block: EntryId) -> Option<ScopeId> {
        *self.blocks.entry((parent, block)).or_insert_with(|| self.info.add_scope(block, parent, None))
    }

    /// A new scope for a subprogram that the frontend has inlined. `None` if it is too deep.
    pub fn inlined(&mut self, parent: ScopeId, subprogram: EntryId, call: CallSite) -> Option<ScopeId> {
        self.info.add_scope(subprogram, parent, Some(call))
    }

    /// Puts the instructions from `position` on into a scope. Positions must not decrease.
    pub fn enter(&mut self, position: Position, scope: ScopeId) {
        if self.stretches.last().is_none_or(|last| last.1 != scope) {
            self.stretches.push((position, scope));
        }
    }

    /// Says where bytes of a variable are throughout its scope. The expression must not be based on a value.
    pub fn declare(&mut self, (scope, variable): Local, bytes: Bytes, expression: Expression) {
        let fragment = self.info.fragments.push(Fragment { variable, scope, bytes, expression });
        self.info.homes.push(fragment);
    }

    /// Says what they are from the instruction with the index `before` on. Those of a block must come in order.
    pub fn assign(&mut self, block: Block, before: u32, local: Local, bytes: Bytes, expression: Option<Expression>) {
        let cuts = self.cuts.entry(local).or_default();
        if expression.is_some() && cuts.len() < MOST_CUTS {
            let (index, is_new) = self.keys.insert_full((local, bytes));
            cuts.extend(is_new.then(|| Key::new(index)));
        }
        self.values.push((block, before, local, bytes, expression));
    }

    pub fn finish(mut self, function: &mut Function) {
        let cfg = Cfg::new(function);
        let dominators = Dominators::new(&cfg);
        let assignments = self.assignments(&cfg);
        let mut keys_in = Lists::new(self.info.scopes.len());
        self.keys.iter().enumerate().for_each(|(index, &((scope, _), _))| keys_in.push(scope, Key::new(index)));

        let (Self { mut info, stretches, keys, .. }, mut list) = (self, Vec::new());
        let mut previous = (0, ScopeId::ROOT, FragmentList::default());
        analysis::propagate(function, (&cfg, &dominators), &assignments, keys.len(), |origin, reaching| {
            let stretch = stretches.partition_point(|stretch| stretch.0 <= origin).checked_sub(1);
            let scope = stretch.map_or(ScopeId::ROOT, |index| stretches[index].1);
            if (reaching.version, scope) != (previous.0, previous.1) && !keys.is_empty() {
                let in_scope = info.enclosing(scope).flat_map(|scope| keys_in.get(scope));
                list.clear();
                list.extend(in_scope.take(4 * MOST_FRAGMENTS).filter_map(|key| reaching.values[key]));
                previous = (reaching.version, scope, info.add_list(&list));
            }
            info.intern(DebugLoc { origin, scope, fragments: previous.2 })
        });
        function.debug = Some(Box::new(info));
        analysis::drop_lost_values(function);
    }

    /// An assignment to some bytes makes all that overlaps them unknown.
    fn assignments(&mut self, cfg: &Cfg) -> Vec<Assignment<FragmentId>> {
        let mut assignments = Vec::with_capacity(self.values.len());
        for &(block, before, local @ (scope, variable), bytes, expression) in &self.values {
            for &key in self.cuts[&local].iter().filter(|_| cfg.is_reachable(block)) {
                let cut = self.keys[key.index()].1;
                if cut.overlaps(bytes) {
                    let fragment = |expression| Fragment { variable, scope, bytes, expression };
                    let value = expression.filter(|_| cut == bytes).map(|it| self.info.fragments.push(fragment(it)));
                    assignments.push(Assignment { block, before, key, value });
                }
            }
        }
        assignments
    }
}
