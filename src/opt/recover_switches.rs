//! Turns a chain or a tree of comparisons between one value and constants into a switch.
//!
//! Order tests divide the value's range among the tree's leaves. The leaf with the widest range gives the default, and
//! every leaf that leads elsewhere must be narrow enough to list its keys. Equality tests give the other cases.

use super::context::{Change, Context};
use super::edit::{are_alike, constant_comparison, copy_edge};
use crate::analysis::Cfg;
use crate::base::{BitSet, Budget};
use crate::ir::{Block, Condition, Edge, Function, Inst, Switch, Terminator, Value};

/// Fewer tests are as fast as any switch, and their order may say what is likely.
const FEWEST_TESTS: Budget<usize> = Budget::new(4, 2..=40);
const WIDEST_LEAF: Budget<u64> = Budget::new(4, 1..=64);
/// A tree that fails is tried again from each of its subtrees. This bounds how often a block is looked at, on average.
const VISITS_PER_BLOCK: Budget<usize> = Budget::new(8, 1..=800);

/// Values are compared by *rank*, which is the value with its sign bit flipped if the order is signed.
#[derive(Clone, Copy)]
enum Test {
    Equal {
        key: u64,
        hit: Edge,
        miss: Edge,
    },
    /// `above` is for the ranks from `bound` on.
    Order {
        flip: u64,
        bound: u128,
        below: Edge,
        above: Edge,
    },
}

type Ranks = std::ops::Range<u128>;

#[derive(Default)]
struct Tree {
    /// Without the root, and each after its parent.
    blocks: Vec<Block>,
    /// Of two tests for one key, the one nearer the root comes first.
    cases: Vec<(u64, Edge)>,
    leaves: Vec<(Ranks, Edge)>,
    /// What the first order test flips. Those of the other order are no part of the tree.
    flip: Option<u64>,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.blocks.len() <= FEWEST_TESTS.get() {
        return Change::Nothing;
    }
    let cfg = context.analyses.cfg(function);
    let (mut used_up, mut budget) = (BitSet::new(function.blocks.len()), VISITS_PER_BLOCK.get() * cfg.order().len());
    let (mut tree, mut change) = (Tree::default(), Change::Nothing);
    for &root in cfg.order() {
        let Some((value, test)) = find_test(function, root).filter(|_| !used_up.contains(root) && budget > 0) else {
            continue;
        };
        tree.explore(function, cfg, value, test);
        budget = budget.saturating_sub(tree.blocks.len());
        if tree.blocks.len() + 1 >= FEWEST_TESTS.get()
            && let Some(switch) = tree.flatten(function, value)
        {
            // The comparisons move to the root, in case something else uses them.
            for &block in &tree.blocks {
                let insts = std::mem::take(&mut function[block].insts);
                function[root].insts.extend(insts);
                used_up.insert(block);
            }
            function[root].terminator = Terminator::Switch(Box::new(switch));
            change = Change::Flow;
        }
    }
    change
}

fn find_test(function: &Function, block: Block) -> Option<(Value, Test)> {
    use Condition::*;
    let (condition, [yes, no]) = match (&function[block].terminator, &function[block].insts[..]) {
        (&Terminator::Branch { condition, edges, .. }, _) => (condition, edges),
        // What is left of a test whose two edges were alike.
        (&Terminator::Jump(edge), &[test]) if matches!(function[test], Inst::Compare { .. }) => (test, [edge; 2]),
        _ => return None,
    };
    let (condition, value, bits) = constant_comparison(function, condition)?;
    let is_signed = matches!(condition, SignedLess | SignedLessEqual | SignedGreater | SignedGreaterEqual);
    let flip = u64::from(is_signed) << (function.type_of(value).bits() - 1);
    let rank = u128::from(bits ^ flip);
    let (bound, below, above) = match condition {
        Equal => return Some((value, Test::Equal { key: bits, hit: yes, miss: no })),
        NotEqual => return Some((value, Test::Equal { key: bits, hit: no, miss: yes })),
        SignedLess | UnsignedLess => (rank, yes, no),
        SignedLessEqual | UnsignedLessEqual => (rank + 1, yes, no),
        SignedGreater | UnsignedGreater => (rank + 1, no, yes),
        SignedGreaterEqual | UnsignedGreaterEqual => (rank, no, yes),
        _ => return None,
    };
    Some((value, Test::Order { flip, bound, below, above }))
}

impl Tree {
    fn explore(&mut self, function: &Function, cfg: &Cfg, value: Value, first: Test) {
        self.blocks.clear();
        self.cases.clear();
        self.leaves.clear();
        self.flip = None;
        let mut pending = smallvec::SmallVec::<[_; 8]>::new();
        self.divide(first, 0..1 << function.type_of(value).bits(), |side| pending.push(side));
        while let Some((ranks, edge)) = pending.pop() {
            let data = &function[edge.block];
            let is_bare = cfg.predecessors(edge.block).len() == 1
                && data.params.is_empty()
                && data.insts.len() <= 2
                && data.insts.iter().all(|&inst| matches!(function[inst], Inst::Compare { .. }));
            match is_bare.then(|| find_test(function, edge.block)).flatten() {
                Some((tested, test)) if tested == value && self.admits(test) => {
                    self.blocks.push(edge.block);
                    self.divide(test, ranks, |side| pending.push(side));
                }
                _ => self.leaves.push((ranks, edge)),
            }
        }
    }

    fn admits(&self, test: Test) -> bool {
        !matches!((test, self.flip), (Test::Order { flip, .. }, Some(own)) if flip != own)
    }

    /// Gives each side of a test that some of `ranks` can take.
    fn divide(&mut self, test: Test, ranks: Ranks, mut side: impl FnMut((Ranks, Edge))) {
        match test {
            Test::Equal { key, hit, miss } => {
                // Before the first order test, all ranks are there.
                self.cases.extend(ranks.contains(&(key ^ self.flip.unwrap_or(0)).into()).then_some((key, hit)));
                side((ranks, miss));
            }
            Test::Order { flip, bound, below, above } => {
                self.flip = Some(flip);
                let sides = [(ranks.start..ranks.end.min(bound), below), (ranks.start.max(bound)..ranks.end, above)];
                sides.into_iter().filter(|(ranks, _)| !ranks.is_empty()).for_each(side);
            }
        }
    }

    fn flatten(&mut self, function: &mut Function, value: Value) -> Option<Switch> {
        let default = self.leaves.iter().max_by_key(|(ranks, _)| ranks.end - ranks.start)?.1;
        for (ranks, edge) in self.leaves.iter().filter(|(_, edge)| !are_alike(function, *edge, default)) {
            if ranks.end - ranks.start > WIDEST_LEAF.get().into() {
                return None;
            }
            self.cases.extend(ranks.clone().map(|rank| (rank as u64 ^ self.flip.unwrap_or(0), *edge)));
        }
        self.cases.sort_by_key(|&(key, _)| key);
        self.cases.dedup_by_key(|&mut (key, _)| key);
        let keys = self.cases.iter().map(|&(key, _)| key).collect();
        let edges = self.cases.iter().map(|&(_, edge)| edge).chain([default]);
        let edges = edges.map(|edge| copy_edge(function, edge)).collect();
        Some(Switch::new(function.type_of(value), value, keys, edges))
    }
}
