//! The verifier's own dominators, so that a fault in the passes' analysis cannot hide itself. It is Lengauer and
//! Tarjan's simple algorithm, on blocks numbered as a depth-first search finds them.

use crate::base::IndexVec;
use crate::ir::order::Visit;
use crate::ir::{Block, Function};

pub struct Dominance {
    /// The reachable blocks by number.
    pub blocks: Vec<Block>,
    numbers: IndexVec<Block, usize>,
    /// A block's range holds those of the blocks that it dominates.
    ranges: Vec<std::ops::Range<usize>>,
}

impl Dominance {
    pub fn new(function: &Function) -> Self {
        let (mut blocks, mut parents) = (vec![Block::ENTRY], vec![0]);
        let mut numbers = IndexVec::filled(0, function.blocks.len());
        function.search(|visit| {
            if let Visit::Enter { block, from } = visit {
                numbers[block] = blocks.len();
                blocks.push(block);
                parents.push(numbers[from]);
            }
        });
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (from, &block) in blocks.iter().enumerate() {
            let targets = function[block].terminator.edges().iter().filter_map(|edge| numbers.get(edge.block.index()));
            targets.for_each(|&target| predecessors[target].push(from));
        }
        let dominators = immediate_dominators(&parents, &predecessors);

        // A dominator has a lower number than what it dominates.
        let mut sizes = vec![1; blocks.len()];
        (1..blocks.len()).rev().for_each(|block| sizes[dominators[block]] += sizes[block]);
        let (mut ranges, mut free) = (vec![0..0; blocks.len()], vec![1; blocks.len()]);
        ranges[0] = 0..blocks.len();
        for block in 1..blocks.len() {
            let start = free[dominators[block]];
            free[dominators[block]] += sizes[block];
            (ranges[block], free[block]) = (start..start + sizes[block], start + 1);
        }
        Self { blocks, numbers, ranges }
    }

    /// Both must be reachable.
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        self.ranges[self.numbers[dominator]].contains(&self.ranges[self.numbers[block]].start)
    }
}

fn immediate_dominators(parents: &[usize], predecessors: &[Vec<usize>]) -> Vec<usize> {
    let count = parents.len();
    let mut forest = Forest {
        ancestors: vec![None; count],
        least: (0..count).collect(),
        semidominators: (0..count).collect(),
        path: Vec::new(),
    };
    let (mut dominators, mut buckets) = (vec![0; count], vec![Vec::new(); count]);
    for block in (1..count).rev() {
        for &predecessor in &predecessors[block] {
            let least = forest.least_above(predecessor);
            forest.semidominators[block] = forest.semidominators[block].min(forest.semidominators[least]);
        }
        buckets[forest.semidominators[block]].push(block);
        let parent = parents[block];
        forest.ancestors[block] = Some(parent);
        for member in std::mem::take(&mut buckets[parent]) {
            let least = forest.least_above(member);
            dominators[member] = if forest.semidominators[least] < parent { least } else { parent };
        }
    }
    for block in 1..count {
        if dominators[block] != forest.semidominators[block] {
            dominators[block] = dominators[dominators[block]];
        }
    }
    dominators
}

/// The part of the search tree that is done.
struct Forest {
    ancestors: Vec<Option<usize>>,
    least: Vec<usize>,
    semidominators: Vec<usize>,
    path: Vec<(usize, usize)>,
}

impl Forest {
    /// The block with the least semidominator from `start` up to just below its root.
    fn least_above(&mut self, start: usize) -> usize {
        let mut block = start;
        while let Some(ancestor) = self.ancestors[block].filter(|&ancestor| self.ancestors[ancestor].is_some()) {
            self.path.push((block, ancestor));
            block = ancestor;
        }
        while let Some((block, ancestor)) = self.path.pop() {
            if self.semidominators[self.least[ancestor]] < self.semidominators[self.least[block]] {
                self.least[block] = self.least[ancestor];
            }
            self.ancestors[block] = self.ancestors[ancestor];
        }
        self.least[start]
    }
}
