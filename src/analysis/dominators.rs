//! The dominator tree, by Lengauer and Tarjan's algorithm with path compression.

use super::Cfg;
use crate::base::{IndexVec, Lists};
use crate::ir::Block;

#[derive(Clone, Copy, Debug)]
struct Node {
    parent: Option<Block>,
    depth: u32,
    /// The block's index in the preorder, where it and all that it dominates are the next `size` blocks.
    start: u32,
    size: u32,
}

/// A block during the computation. It and its fields are indices into the search tree.
#[derive(Clone, Copy, Debug)]
struct Vertex {
    semidominator: u32,
    /// Its parent in the search tree at first, and a higher ancestor once paths are compressed.
    ancestor: u32,
    /// The vertex with the least semidominator on the path from here to just below `ancestor`.
    least: u32,
    dominator: u32,
    /// The vertices that this one semidominates, linked through `next_in_bucket`. The root, 0, ends the list.
    bucket: u32,
    next_in_bucket: u32,
}

/// An unreachable block dominates nothing and nothing dominates it.
#[derive(Clone, Debug, Default)]
pub struct Dominators {
    nodes: IndexVec<Block, Node>,
    preorder: Vec<Block>,
    vertices: Vec<Vertex>,
    path: Vec<u32>,
}

impl Dominators {
    pub fn new(cfg: &Cfg) -> Self {
        let mut dominators = Self::default();
        dominators.compute(cfg);
        dominators
    }

    pub fn compute(&mut self, cfg: &Cfg) {
        self.nodes.reset(Node { parent: None, depth: 0, start: u32::MAX, size: 0 }, cfg.block_count());
        self.find_parents(cfg);
        self.number(cfg);
    }

    fn find_parents(&mut self, cfg: &Cfg) {
        let tree = &cfg.search_tree;
        self.vertices.clear();
        for (index, &(block, parent)) in (0..).zip(tree) {
            // Until the tree is numbered, `start` is the block's vertex.
            self.nodes[block].start = index;
            self.vertices.push(Vertex {
                semidominator: parent,
                ancestor: parent,
                least: index,
                dominator: parent,
                bucket: 0,
                next_in_bucket: 0,
            });
        }
        for index in (0..tree.len() as u32).rev() {
            let mut member = self.vertices[index as usize].bucket;
            while member != 0 {
                let least = self.least_on_path(member, index);
                let is_dominator = self.vertices[least as usize].semidominator >= index;
                let vertex = &mut self.vertices[member as usize];
                vertex.dominator = if is_dominator { index } else { least };
                member = vertex.next_in_bucket;
            }
            let (block, parent) = tree[index as usize];
            let mut semidominator = parent;
            for predecessor in cfg.predecessors(block) {
                let mut candidate = self.nodes[predecessor.block].start;
                if candidate > index {
                    let least = self.least_on_path(candidate, index);
                    candidate = self.vertices[least as usize].semidominator;
                }
                semidominator = semidominator.min(candidate);
            }
            if semidominator != parent {
                let next = std::mem::replace(&mut self.vertices[semidominator as usize].bucket, index);
                let vertex = &mut self.vertices[index as usize];
                (vertex.semidominator, vertex.next_in_bucket) = (semidominator, next);
            }
        }
        for index in 1..tree.len() {
            let Vertex { mut dominator, semidominator, .. } = self.vertices[index];
            if dominator != semidominator {
                dominator = self.vertices[dominator as usize].dominator;
                self.vertices[index].dominator = dominator;
            }
            self.nodes[tree[index].0].parent = Some(tree[dominator as usize].0);
        }
    }

    /// Among `start` and its ancestors that come after `current`, the one with the least semidominator.
    fn least_on_path(&mut self, start: u32, current: u32) -> u32 {
        let vertices = &mut self.vertices[..];
        let mut top = start;
        while vertices[top as usize].ancestor > current {
            self.path.push(top);
            top = vertices[top as usize].ancestor;
        }
        let Vertex { ancestor, mut least, .. } = vertices[top as usize];
        while let Some(below) = self.path.pop() {
            let own = vertices[below as usize].least;
            if vertices[own as usize].semidominator <= vertices[least as usize].semidominator {
                least = own;
            }
            let vertex = &mut vertices[below as usize];
            (vertex.ancestor, vertex.least) = (ancestor, least);
        }
        least
    }

    fn number(&mut self, cfg: &Cfg) {
        // Backwards, a block's children are all sized before it is. `start` becomes the distance from the block to the
        // end of its parent's range.
        for &block in cfg.order().iter().rev() {
            self.nodes[block].size += 1;
            let Node { parent, size, .. } = self.nodes[block];
            if let Some(parent) = parent {
                self.nodes[parent].size += size;
                self.nodes[block].start = self.nodes[parent].size;
            }
        }
        self.preorder.clear();
        self.preorder.resize(cfg.order().len(), Block::ENTRY);
        for &block in cfg.order() {
            let Some(parent) = self.nodes[block].parent else { continue };
            let parent = self.nodes[parent];
            let node = &mut self.nodes[block];
            node.start = parent.start + parent.size - node.start;
            node.depth = parent.depth + 1;
            self.preorder[node.start as usize] = block;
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
