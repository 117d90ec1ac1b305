//! Reaching definitions for debug information: what each of some variables was last assigned, at each instruction.
//!
//! It makes no phis. Where different assignments meet, a variable is unknown until it is assigned again.

use super::{Cfg, Dominators};
use crate::base::{Budget, IndexVec, Lists, Position, define_index};
use crate::ir::{Block, Function};

/// Joins can be quadratic in a function's size. Variables that would take more steps than this for each value and block
/// are never known.
const STEPS_PER_UNIT: Budget<usize> = Budget::new(64, 1..=4000);

define_index!(
    /// What is assigned to.
    Key,
    "key"
);

#[derive(Clone, Copy)]
pub struct Assignment<T> {
    pub block: Block,
    /// The index of the first instruction that sees it.
    pub before: u32,
    pub key: Key,
    pub value: Option<T>,
}

/// What reaches one instruction.
pub struct Reaching<T> {
    pub values: IndexVec<Key, Option<T>>,
    /// It changes whenever a value does.
    pub version: u32,
    undo: Vec<(Key, Option<T>)>,
}

impl<T: Copy> Reaching<T> {
    fn assign(&mut self, key: Key, value: Option<T>) {
        self.undo.push((key, std::mem::replace(&mut self.values[key], value)));
        self.version += 1;
    }

    fn rewind(&mut self, mark: usize) {
        self.version += u32::from(mark < self.undo.len());
        self.undo.drain(mark..).rev().for_each(|(key, value)| self.values[key] = value);
    }
}

/// Gives each reachable instruction the position that `locate` makes of its own. A block's assignments are in order.
pub fn propagate<T: Copy>(
    function: &mut Function,
    (cfg, dominators): (&Cfg, &Dominators),
    assignments: &[Assignment<T>],
    key_count: usize,
    mut locate: impl FnMut(Position, &Reaching<T>) -> Position,
) {
    let budget = STEPS_PER_UNIT.get() * (function.value_count() + function.blocks.len() + assignments.len());
    let (joins, known_keys) = find_joins(cfg, dominators, assignments, key_count, budget);
    let mut by_block = Lists::new(function.blocks.len());
    assignments.iter().rev().filter(|it| it.key.index() < known_keys).for_each(|it| by_block.push(it.block, it));
    let mut reaching = Reaching { values: IndexVec::filled(None, key_count), version: 0, undo: Vec::new() };
    // The length of `undo` at the start of each block on the path from the entry.
    let mut marks = Vec::new();
    for &block in dominators.preorder() {
        let depth = dominators.depth(block) as usize;
        marks.get(depth).into_iter().for_each(|&mark| reaching.rewind(mark));
        marks.truncate(depth);
        marks.push(reaching.undo.len());
        joins.get(block).for_each(|key| reaching.assign(key, None));
        let mut own = by_block.get(block).peekable();
        function.map_positions(block, |index, position| {
            while let Some(assignment) = own.next_if(|it| it.before as usize <= index) {
                reaching.assign(assignment.key, assignment.value);
            }
            locate(position, &reaching)
        });
        own.for_each(|assignment| reaching.assign(assignment.key, assignment.value));
    }
}

/// The iterated dominance frontier of each key's assignments, and for how many of the keys the budget sufficed.
fn find_joins<T>(
    cfg: &Cfg,
    dominators: &Dominators,
    assignments: &[Assignment<T>],
    key_count: usize,
    mut budget: usize,
) -> (Lists<Block, Key>, usize) {
    let frontiers = dominators.frontiers(cfg, &mut budget);
    let (mut joins, mut blocks) = (Lists::new(cfg.block_count()), Lists::new(key_count));
    for assignment in assignments {
        if blocks.get(assignment.key).next() != Some(assignment.block) {
            blocks.push(assignment.key, assignment.block);
        }
    }
    let mut pending = Vec::new();
    for key in (0..key_count).map(Key::new) {
        pending.extend(blocks.get(key));
        while budget > 0
            && let Some(block) = pending.pop()
        {
            for join in frontiers.get(block) {
                budget = budget.saturating_sub(1);
                if joins.get(join).next() != Some(key) {
                    joins.push(join, key);
                    pending.push(join);
                }
            }
        }
        if budget == 0 {
            return (joins, key.index());
        }
    }
    (joins, key_count)
}
