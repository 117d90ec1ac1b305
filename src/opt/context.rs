//! What a pass gets besides its function, and what it says in return.

use super::Level;
use super::program::Program;
use crate::analysis::{Cfg, Dominators, Loops, Profile};
use crate::ir::{Block, Function, SymbolId};

/// The most that a pass did to a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Nothing,
    /// Every edge still leads where the [`Analyses`] say.
    Instructions,
    Flow,
}

impl Change {
    pub fn when(self, happened: bool) -> Self {
        if happened { self } else { Self::Nothing }
    }
}

pub struct Context<'a> {
    pub program: &'a Program<'a>,
    pub symbol: SymbolId,
    pub level: Level,
    /// The function holds no other's code yet.
    pub is_before_inlining: bool,
    /// A pass that mostly leaves nothing to fold has done so this time.
    pub has_new_constants: bool,
    pub analyses: &'a mut Analyses,
}

/// Each needs those before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    #[default]
    Nothing,
    Cfg,
    Dominators,
    Loops,
    Profile,
}

/// The analyses of one function, computed when first asked for, and again after its flow has changed.
#[derive(Default)]
pub struct Analyses {
    known: Known,
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    profile: Profile,
}

impl Analyses {
    /// The pipeline calls this for a pass that returns [`Change::Flow`].
    pub fn forget(&mut self) {
        self.known = Known::Nothing;
    }

    /// See [`Cfg::join`]. A pass that calls this has changed no flow that the analyses do not know of.
    pub fn join(&mut self, joined: &[Block]) {
        self.cfg.join(joined);
        self.known = self.known.min(Known::Cfg);
    }

    pub fn cfg(&mut self, function: &Function) -> &Cfg {
        self.learn(function, Known::Cfg);
        &self.cfg
    }

    pub fn dominators(&mut self, function: &Function) -> (&Cfg, &Dominators) {
        self.learn(function, Known::Dominators);
        (&self.cfg, &self.dominators)
    }

    /// `None` if the function has no cycle, which takes no dominators to see.
    pub fn loops(&mut self, function: &Function) -> Option<(&Cfg, &Dominators, &Loops)> {
        let cfg = self.cfg(function);
        cfg.order().iter().find(|&&block| cfg.closes_cycle(block))?;
        self.learn(function, Known::Loops);
        Some((&self.cfg, &self.dominators, &self.loops))
    }

    /// As [`Self::loops`], for a pass that needs the dominators in any case.
    pub fn dominators_and_loops(&mut self, function: &Function) -> (&Cfg, &Dominators, &Loops) {
        self.learn(function, Known::Loops);
        (&self.cfg, &self.dominators, &self.loops)
    }

    pub fn profile(&mut self, function: &Function) -> (&Cfg, &Dominators, &Loops, &Profile) {
        self.learn(function, Known::Profile);
        (&self.cfg, &self.dominators, &self.loops, &self.profile)
    }

    fn learn(&mut self, function: &Function, wanted: Known) {
        let is_missing = |step: Known| self.known < step && step <= wanted;
        if is_missing(Known::Cfg) {
            self.cfg.compute(function);
        }
        if is_missing(Known::Dominators) {
            self.dominators.compute(&self.cfg);
        }
        if is_missing(Known::Loops) {
            self.loops.compute(&self.cfg, &self.dominators);
        }
        if is_missing(Known::Profile) {
            self.profile.compute(function, &self.cfg, &self.dominators, &self.loops);
        }
        self.known = self.known.max(wanted);
    }
}
