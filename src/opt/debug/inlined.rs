//! Puts the locations of an inlined body inside that of its call.

use rustc_hash::FxHashMap;

use crate::base::Position;
use crate::ir::Function;
use crate::ir::debug::{Base, CallSite, DebugInfo, DebugLoc, Expression, Fragment, FragmentId, FragmentList, ScopeId};

/// Copies only what the body's instructions name, so a callee that was optimized to little costs little.
pub struct Inlined {
    call: Position,
    /// The caller's fragments from this one on still name the callee's values and slots.
    first_fragment: usize,
    scopes: FxHashMap<ScopeId, Option<ScopeId>>,
    fragments: FxHashMap<FragmentId, Option<FragmentId>>,
    previous: Option<(FragmentList, FragmentList)>,
}

impl Inlined {
    pub fn new(caller: &Function, call: Position) -> Self {
        let first_fragment = caller.debug.as_ref().map_or(0, |debug| debug.fragments.len());
        Self { call, first_fragment, scopes: FxHashMap::default(), fragments: FxHashMap::default(), previous: None }
    }

    /// What one of the callee's positions is in the caller.
    #[inline]
    pub fn position(&mut self, caller: &mut Function, callee: &Function, position: Position) -> Position {
        match (&mut caller.debug, &callee.debug) {
            (None, _) => callee.origin(position),
            (Some(_), None) => self.call,
            (Some(caller), Some(callee)) => self.location(caller, callee, position).unwrap_or(self.call),
        }
    }

    /// `bases` says what the callee's values and slots have become.
    pub fn finish(
        mut self,
        caller: &mut Function,
        callee: &Function,
        bases: impl Fn(&Function, Base) -> Option<Expression>,
    ) {
        let Some(callee) = &callee.debug else { return };
        let Some(mut debug) = caller.debug.take() else { return };
        let mut copied_homes = Vec::new();
        for &home in &callee.homes {
            let is_copied = self.scopes.contains_key(&callee.fragments[home].scope);
            let copy = is_copied.then(|| self.fragment(&mut debug, callee, home)).flatten();
            copied_homes.extend(copy);
        }
        for Fragment { expression, .. } in debug.fragments.iter_mut().skip(self.first_fragment) {
            let copy = bases(caller, expression.base).and_then(|base| expression.on(base));
            *expression = copy.unwrap_or(Expression::new(Base::Lost));
        }
        let DebugInfo { homes, fragments, .. } = &mut *debug;
        homes.extend(copied_homes.into_iter().filter(|&home| fragments[home].expression.base != Base::Lost));
        caller.debug = Some(debug);
    }

    fn location(&mut self, caller: &mut DebugInfo, callee: &DebugInfo, position: Position) -> Option<Position> {
        let DebugLoc { origin, scope, fragments: own } = callee.location(position);
        let scope = self.scope(caller, callee, scope)?;
        if self.previous.is_none_or(|previous| previous.0 != own) {
            let mut list: Vec<_> =
                callee.list(own).iter().filter_map(|&id| self.fragment(caller, callee, id)).collect();
            list.extend(caller.list(caller.location(self.call).fragments));
            self.previous = Some((own, caller.add_list(&list)));
        }
        Some(caller.intern(DebugLoc { origin, scope, fragments: self.previous?.1 }))
    }

    /// `None` for a helper's own scope, and for one that would be too deep.
    fn scope(&mut self, caller: &mut DebugInfo, callee: &DebugInfo, id: ScopeId) -> Option<ScopeId> {
        if let Some(&copy) = self.scopes.get(&id) {
            return copy;
        }
        let (scope, call) = (callee.scopes[id], caller.location(self.call));
        let copy = match scope.parent {
            Some(parent) if parent != ScopeId::ROOT || !callee.is_helper => {
                self.scope(caller, callee, parent).and_then(|it| caller.add_scope(scope.entry, it, scope.call))
            }
            None if callee.is_helper => None,
            _ => caller.add_scope(scope.entry, call.scope, Some(CallSite::Origin(call.origin))),
        };
        *self.scopes.entry(id).or_insert(copy)
    }

    fn fragment(&mut self, caller: &mut DebugInfo, callee: &DebugInfo, id: FragmentId) -> Option<FragmentId> {
        if let Some(&copy) = self.fragments.get(&id) {
            return copy;
        }
        let fragment = callee.fragments[id];
        let copy = self
            .scope(caller, callee, fragment.scope)
            .map(|scope| caller.fragments.push(Fragment { scope, ..fragment }));
        *self.fragments.entry(id).or_insert(copy)
    }
}
