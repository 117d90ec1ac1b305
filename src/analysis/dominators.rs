//! The dominator tree.
//!
//! In a reducible graph, a block's parent is the nearest common ancestor of its predecessors on forward edges, so one pass
//! in reverse postorder builds the tree. [Semidominators](super::semidominators) serve where that is wrong or slow.

use super::Cfg;
use super::semidominators::immediate_dominators;
use crate::base::{Budget, IndexVec, Lists};
use crate::ir::Block;

/// How many steps the searches for common ancestors may take, for each block.
const STEPS_PER_BLOCK: Budget<usize> = Budget::new(16, 0..=1000);

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: Option<Block>,
    depth: u32,
    /// The block's index in the preorder, where it and all that it dominates are the next `size` blocks.
    start: u32,
    size: u32,
}

/// An unreachable block dominates nothing and nothing dominates it.
#[derive(Clone, Debug, Default)]
pub struct Dominators {
    nodes: IndexVec<Block, Node>,
    preorder: Vec<Block>,
    /// The edges that close a cycle, each as its source and its target.
    retreating: Vec<(Block, Block)>,
}

const UNREACHED: Node = Node { parent: None, depth: 0, start: u32::MAX, size: 0 };

impl Dominators {
    pub fn new(cfg: &Cfg) -> Self {
        let mut dominators = Self::default();
        dominators.compute(cfg);
        dominators
    }

    pub fn compute(&mut self, cfg: &Cfg) {
        self.nodes.reset(UNREACHED, cfg.block_count());
        if self.follow_forward_edges(cfg).is_some() {
            self.number(cfg);
            // An edge changes nothing if its target's parent dominates its source already.
            let is_harmless = |&(from, to): &_| self.parent(to).is_none_or(|parent| self.dominates(parent, from));
            if self.retreating.iter().all(is_harmless) {
                return;
            }
        }
        self.nodes.reset(UNREACHED, cfg.block_count());
        for (block, parent) in immediate_dominators(cfg) {
            self.nodes[block] = Node { parent: Some(parent), depth: self.nodes[parent].depth + 1, ..UNREACHED };
        }
        self.number(cfg);
    }

    /// Finds each block's parent and depth as if no edge closed a cycle. `None` if that takes too long.
    fn follow_forward_edges(&mut self, cfg: &Cfg) -> Option<()> {
        let (nodes, mut budget) = (&mut *self.nodes, STEPS_PER_BLOCK.get() * cfg.order().len());
        self.retreating.clear();
        for (&block, rank) in cfg.order()[1..].iter().zip(1..) {
            let mut sources = cfg.predecessors(block);
            while let [earlier @ .., last] = sources
                && !earlier.is_empty()
                && cfg.rank(last.block) >= rank
            {
                self.retreating.push((last.block, block));
                sources = earlier;
            }
            // From the latest on, so that a long row of tests is climbed only once.
            let mut parent = sources.split_off_last()?.block;
            for mut other in sources.iter().rev().map(|from| from.block) {
                while parent != other {
                    budget = budget.checked_sub(1)?;
                    let [own, others] = [nodes[parent.index()], nodes[other.index()]];
                    if own.depth >= others.depth { parent = own.parent? } else { other = others.parent? }
                }
            }
            nodes[block.index()] = Node { parent: Some(parent), depth: nodes[parent.index()].depth + 1, ..UNREACHED };
        }
        Some(())
    }

    fn number(&mut self, cfg: &Cfg) {
        let (nodes, others) = (&mut *self.nodes, &cfg.order()[1..]);
        // Backwards, a block's children are all sized before it is. `start` becomes the distance from the block to the
        // end of its parent's range.
        for &block in others.iter().rev() {
            let node = nodes[block.index()];
            let parent = &mut nodes[node.parent.unwrap_or(Block::ENTRY).index()];
            parent.size += node.size + 1;
            nodes[block.index()] = Node { start: parent.size, size: node.size + 1, ..node };
        }
        (nodes[0].start, nodes[0].size) = (0, cfg.order().len() as u32);
        self.preorder.resize(cfg.order().len(), Block::ENTRY);
        let preorder = &mut *self.preorder;
        for &block in others {
            let parent = nodes[nodes[block.index()].parent.unwrap_or(Block::ENTRY).index()];
            let node = &mut nodes[block.index()];
            node.start = parent.start + parent.size - node.start;
            preorder[node.start as usize] = block;
        }
    }

    /// The immediate dominator. The entry has none.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent
    }

    /// How many other blocks dominate this one.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.nodes[block].depth
    }

    /// A block dominates itself.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let node = self.nodes[dominator];
        self.nodes[block].start.wrapping_sub(node.start) < node.size
    }

    /// Each reachable block, followed by all that it dominates. Siblings come by rank, so in a reducible graph only a
    /// loop's back edge leads to an earlier block.
    #[inline]
    pub fn preorder(&self) -> &[Block] {
        &self.preorder
    }

    /// A reachable block's index in [`Self::preorder`].
    #[inline]
    pub fn preorder_index(&self, block: Block) -> u32 {
        self.nodes[block].start
    }

    /// Each block's dominance frontier. They are incomplete if they use up the budget.
    pub fn frontiers(&self, cfg: &Cfg, budget: &mut usize) -> Lists<Block, Block> {
        let mut frontiers = Lists::new(cfg.block_count());
        for &join in cfg.order().iter().filter(|&&block| cfg.predecessors(block).len() > 1) {
            for from in cfg.predecessors(join) {
                let mut runner = Some(from.block);
                while let Some(block) = runner
                    && runner != self.parent(join)
                    && frontiers.get(block).next() != Some(join)
                    && *budget > 0
                {
                    *budget -= 1;
                    frontiers.push(block, join);
                    runner = self.parent(block);
                }
            }
        }
        frontiers
    }
}
