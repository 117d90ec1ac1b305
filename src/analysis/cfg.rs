//! The reachable blocks in reverse postorder, and the edges into each.

use crate::base::IndexVec;
use crate::ir::{Block, Edge, Function};

/// An edge, named by the block that it leaves and its index among that block's edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub block: Block,
    pub edge: u32,
}

impl Predecessor {
    #[inline]
    pub fn edge(self, function: &Function) -> Edge {
        function[self.block].terminator.edges()[self.edge as usize]
    }

    #[inline]
    pub fn edge_mut(self, function: &mut Function) -> &mut Edge {
        &mut function[self.block].terminator.edges_mut()[self.edge as usize]
    }
}

const UNREACHED: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Node {
    rank: u32,
    first_predecessor: u32,
    predecessor_count: u32,
}

/// A block on the path of the search, with the edges that are yet to be followed.
struct Step<'a> {
    block: Block,
    edges: &'a [Edge],
}

#[derive(Clone, Debug, Default)]
pub struct Cfg {
    order: Vec<Block>,
    nodes: IndexVec<Block, Node>,
    predecessors: Vec<Predecessor>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self::default();
        cfg.compute(function);
        cfg
    }

    pub fn compute(&mut self, function: &Function) {
        self.nodes.reset(Node { rank: UNREACHED, first_predecessor: 0, predecessor_count: 0 }, function.blocks.len());
        self.search(function);
        let (nodes, mut total) = (&mut *self.nodes, 0);
        for (&block, rank) in self.order.iter().zip(0..) {
            let node = &mut nodes[block.index()];
            (node.rank, node.first_predecessor) = (rank, total);
            total += std::mem::take(&mut node.predecessor_count);
        }
        self.predecessors.resize(total as usize, Predecessor { block: Block::ENTRY, edge: 0 });
        let predecessors = &mut *self.predecessors;
        for &block in &self.order {
            for (target, edge) in function[block].terminator.edges().iter().zip(0..) {
                let node = &mut nodes[target.block.index()];
                predecessors[(node.first_predecessor + node.predecessor_count) as usize] = Predecessor { block, edge };
                node.predecessor_count += 1;
            }
        }
    }

    /// Finds the order and counts predecessors. Edges are followed last to first, so that the order has them first to
    /// last.
    fn search(&mut self, function: &Function) {
        let (nodes, count) = (&mut *self.nodes, function.blocks.len());
        let start = |block: Block| Step { block, edges: function[block].terminator.edges() };
        self.order.resize(count, Block::ENTRY);
        let (order, mut first) = (&mut *self.order, count);
        let (mut path, mut step) = (Vec::with_capacity(count), start(Block::ENTRY));
        loop {
            if let Some(edge) = step.edges.split_off_last() {
                let node = &mut nodes[edge.block.index()];
                node.predecessor_count += 1;
                if node.predecessor_count == 1 && edge.block != Block::ENTRY {
                    path.push(std::mem::replace(&mut step, start(edge.block)));
                }
                continue;
            }
            first -= 1;
            order[first] = step.block;
            let Some(parent) = path.pop() else { break };
            step = parent;
        }
        self.order.drain(..first);
    }

    /// Follows a change in which each of `joined` became the end of its only predecessor, whose only edge led to it.
    pub fn join(&mut self, joined: &[Block]) {
        joined.iter().for_each(|&block| self.nodes[block].predecessor_count = 0);
        // Such a block comes right after its predecessor, so it takes that one's rank for now.
        let mut last = 0;
        for index in 1..self.order.len() {
            let block = self.order[index];
            self.order[last + 1] = block;
            last += usize::from(self.nodes[block].predecessor_count != 0);
            self.nodes[block].rank = last as u32;
        }
        self.order.truncate(last + 1);
        self.predecessors.iter_mut().for_each(|from| from.block = self.order[self.nodes[from.block].rank as usize]);
        joined.iter().for_each(|&block| self.nodes[block].rank = UNREACHED);
    }

    /// The reachable blocks in reverse postorder: only an edge that closes a cycle leads to an earlier one.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A block's index in [`Self::order`]. That of an unreachable block is greater than any other.
    #[inline]
    pub fn rank(&self, block: Block) -> u32 {
        self.nodes[block].rank
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.rank(block) != UNREACHED
    }

    /// The edges from reachable blocks, by rank and then by index. Edges that close a cycle thus come last.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Predecessor] {
        let node = self.nodes[block];
        &self.predecessors[node.first_predecessor as usize..][..node.predecessor_count as usize]
    }

    /// Whether an edge leads here from this block or a later one.
    #[inline]
    pub fn closes_cycle(&self, block: Block) -> bool {
        self.predecessors(block).last().is_some_and(|from| self.rank(from.block) >= self.rank(block))
    }

    /// How many blocks the function had, reachable or not.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.nodes.len()
    }
}
