//! Finds the blocks where different assignments to a variable may meet: the iterated dominance frontier of its writes.
//!
//! A write that dominates every other access to its variable bounds the search to the blocks that it dominates. That
//! spares most of the work for the short-lived variables of a large function.

use super::{Candidate, Ssa, State, Variable};
use crate::analysis::{Cfg, Dominators};
use crate::base::{Budget, IndexVec, Lists};
use crate::ir::{Block, Function, Inst};

/// Frontiers and joins can be quadratic in a function's size. Variables that would take more steps than this for each
/// instruction and edge are dropped.
const STEPS_PER_UNIT: Budget<usize> = Budget::new(32, 0..=3000);
/// Each argument of an edge may become a move, so these bound the code. They count those that are there already.
const ARGS_PER_UNIT: Budget<usize> = Budget::new(4, 0..=400);
const ARGS_PER_FUNCTION: Budget<usize> = Budget::new(2000, 4..=200_000);
/// A variable that would be passed along far more edges than it has accesses is as well off in memory.
const ARGS_PER_VARIABLE: Budget<usize> = Budget::new(4000, 4..=400_000);
const ARGS_PER_ACCESS: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// No value of the variable matters in this block's parameters, or outside what it dominates.
    scope: Option<Block>,
    last_written: Option<Block>,
    accesses: u32,
    is_written_in_many: bool,
    is_read_across_blocks: bool,
}

#[derive(Default)]
pub struct Tables {
    writes: Lists<Variable, Block>,
    /// For each block, the variables that may need a parameter there.
    found: Lists<Block, Variable>,
    visited: IndexVec<Block, Option<Variable>>,
    reached: Vec<Block>,
}

impl Tables {
    pub fn clear(&mut self) {
        self.writes.reset(0);
    }

    #[inline]
    pub fn add_variable(&mut self) {
        self.writes.add_list();
    }
}

impl State {
    fn needs_joins(&self) -> bool {
        let usage = &self.usage;
        !self.is_dropped
            && usage.is_read_across_blocks
            && usage.last_written.is_some()
            && (usage.is_written_in_many || usage.scope != usage.last_written)
    }
}

impl Ssa {
    /// Notes an access in a reachable block. Those of one block come together, and in order.
    #[inline]
    pub fn note(&mut self, dominators: &Dominators, block: Block, variable: Variable, is_write: bool) {
        let usage = &mut self.variables[variable].usage;
        usage.accesses += 1;
        if usage.last_written == Some(block) {
            return;
        }
        usage.scope = Some(match usage.scope {
            None if is_write => block,
            Some(scope) if scope == Block::ENTRY || dominators.dominates(scope, block) => scope,
            _ => Block::ENTRY,
        });
        if is_write {
            usage.is_written_in_many = usage.last_written.replace(block).is_some();
            self.joins.writes.push(variable, block);
        } else {
            usage.is_read_across_blocks = true;
        }
    }

    /// Makes the candidates, and drops the variables that would need too many. `size` is the number of instructions.
    pub fn place_joins(&mut self, function: &mut Function, (cfg, dominators): (&Cfg, &Dominators), size: usize) {
        if cfg.order().len() == 1 || !self.variables.iter().any(State::needs_joins) {
            return;
        }
        self.find_joins(function, cfg, dominators, size);
        self.first_candidate = function.value_count();
        self.ranges.resize(function.blocks.len(), (0, 0));
        self.incoming.reset(function.blocks.len());
        for &block in dominators.preorder() {
            let start = self.candidates.len() as u32;
            for variable in self.joins.found.get(block) {
                function.create(Inst::Param { ty: self.variables[variable].ty }, function.position);
                self.candidates.push(Candidate { block, variable, is_wanted: false });
            }
            self.ranges[block.index()] = (start, self.candidates.len() as u32);
        }
    }

    fn find_joins(&mut self, function: &Function, cfg: &Cfg, dominators: &Dominators, size: usize) {
        let Tables { writes, found, visited, reached } = &mut self.joins;
        found.reset(function.blocks.len());
        visited.reset(None, function.blocks.len());
        let (mut units, mut args) = (size, 0);
        for &block in cfg.order() {
            units += cfg.predecessors(block).len();
            args += function[block].params.len() * cfg.predecessors(block).len();
        }
        let mut budget = STEPS_PER_UNIT.get() * units;
        let most_args = (ARGS_PER_UNIT.get() * units + ARGS_PER_FUNCTION.get()).max(args);
        let frontiers = dominators.frontiers(cfg, &mut budget);
        for (variable, state) in self.variables.entries_mut().filter(|(_, state)| state.needs_joins()) {
            let scope = state.usage.scope.expect("a variable that is read has a scope");
            let worth = ARGS_PER_VARIABLE.get() + ARGS_PER_ACCESS * state.usage.accesses as usize;
            let room = worth.min(most_args - args);
            reached.clear();
            reached.extend(writes.get(variable));
            let (first_join, mut next, mut more_args) = (reached.len(), 0, 0);
            while budget > 0
                && more_args <= room
                && let Some(&block) = reached.get(next)
            {
                next += 1;
                for join in frontiers.get(block) {
                    budget = budget.saturating_sub(1);
                    if join != scope
                        && dominators.dominates(scope, join)
                        && visited[join].replace(variable) != Some(variable)
                    {
                        more_args += cfg.predecessors(join).len();
                        reached.push(join);
                    }
                    if more_args > room {
                        break;
                    }
                }
            }
            if budget == 0 || more_args > room {
                // The next ones are likely to fail too.
                budget -= budget / 4;
                state.is_dropped = true;
            } else {
                args += more_args;
                reached[first_join..].iter().for_each(|&join| found.push(join, variable));
            }
        }
    }
}
