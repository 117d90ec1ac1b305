//! Finds the blocks where different assignments to a variable may meet: the iterated dominance frontier of its writes.
//!
//! A write that dominates every other access to its variable bounds the search to the blocks that it dominates. That
//! spares most of the work for the short-lived variables of a large function.

use super::Variable;
use super::survey::Survey;
use crate::analysis::{Cfg, Dominators};
use crate::base::{Budget, IndexVec, Lists};
use crate::ir::{Block, Function};

/// Frontiers and joins can be quadratic in a function's size. Slots that would take more steps than this for each instruction
/// and edge stay in memory.
const STEPS_PER_UNIT: Budget<usize> = Budget::new(32, 0..=3000);
/// Each argument of an edge may become a move, so these bound the code. They count those that are there already.
const ARGS_PER_UNIT: Budget<usize> = Budget::new(4, 0..=400);
const ARGS_PER_FUNCTION: Budget<usize> = Budget::new(2000, 4..=200_000);

#[derive(Clone, Copy, Default)]
struct Usage {
    /// No value of the variable matters in this block's parameters, or outside what it dominates.
    scope: Option<Block>,
    last_written: Option<Block>,
    is_written_in_many: bool,
    is_read_across_blocks: bool,
}

/// For each block, the variables that may need a parameter there.
pub fn find(function: &Function, cfg: &Cfg, dominators: &Dominators, survey: &mut Survey) -> Lists<Block, Variable> {
    let mut joins = Lists::new(function.blocks.len());
    if cfg.order().len() == 1 {
        return joins;
    }
    let (usages, writes) = find_usage(dominators, survey);
    let needs_joins = |usage: &Usage| {
        usage.is_read_across_blocks
            && usage.last_written.is_some()
            && (usage.is_written_in_many || usage.scope != usage.last_written)
    };
    if !usages.iter().any(needs_joins) {
        return joins;
    }
    let (mut units, mut args) = (0, 0);
    for &block in cfg.order() {
        units += function[block].insts.len() + cfg.predecessors(block).len();
        args += function[block].params.len() * cfg.predecessors(block).len();
    }
    let mut budget = STEPS_PER_UNIT.get() * units;
    let most_args = (ARGS_PER_UNIT.get() * units + ARGS_PER_FUNCTION.get()).max(args);
    let frontiers = dominators.frontiers(cfg, &mut budget);
    let mut visited: IndexVec<Block, Option<Variable>> = IndexVec::filled(None, function.blocks.len());
    let (mut pending, mut found) = (Vec::new(), Vec::new());
    for (variable, usage) in usages.entries().filter(|(_, usage)| needs_joins(usage)) {
        let scope = usage.scope.expect("a variable that is read has a scope");
        let mut more_args = 0;
        found.clear();
        pending.clear();
        pending.extend(writes.get(variable));
        while budget > 0
            && args + more_args <= most_args
            && let Some(block) = pending.pop()
        {
            for join in frontiers.get(block) {
                budget = budget.saturating_sub(1);
                if join != scope
                    && dominators.dominates(scope, join)
                    && visited[join].replace(variable) != Some(variable)
                {
                    more_args += cfg.predecessors(join).len();
                    found.push(join);
                    pending.push(join);
                }
            }
        }
        if budget == 0 || args + more_args > most_args {
            // The next ones are likely to fail too.
            budget -= budget / 4;
            survey.keep_in_memory(survey.pieces[variable].slot);
        } else {
            args += more_args;
            found.iter().for_each(|&join| joins.push(join, variable));
        }
    }
    joins
}

/// Also gives the blocks that write each variable.
fn find_usage(dominators: &Dominators, survey: &Survey) -> (IndexVec<Variable, Usage>, Lists<Variable, Block>) {
    let mut usages = IndexVec::filled(Usage::default(), survey.pieces.len());
    let mut writes = Lists::new(survey.pieces.len());
    for access in survey.accesses.iter().filter(|access| survey.is_promoted(access.span.slot)) {
        for variable in survey.variables(access.span).map(Variable::new) {
            let (usage, block) = (&mut usages[variable], access.block);
            usage.scope = Some(match usage.scope {
                None if access.is_write => block,
                Some(scope) if dominators.dominates(scope, block) => scope,
                _ => Block::ENTRY,
            });
            if usage.last_written == Some(block) {
                continue;
            }
            if access.is_write {
                usage.is_written_in_many = usage.last_written.replace(block).is_some();
                writes.push(variable, block);
            } else {
                usage.is_read_across_blocks = true;
            }
        }
    }
    (usages, writes)
}
