//! The reachable blocks in reverse postorder, and the edges into each.

use crate::base::IndexVec;
use crate::ir::{Block, Edge, Function, Terminator};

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
    /// Its edges' targets in [`Cfg::successors`].
    successors: (u32, u32),
}

/// A block on the search's path.
#[derive(Clone, Copy, Debug)]
struct Visit {
    block: Block,
    /// In [`Cfg::search_tree`].
    index: u32,
    /// The targets that are yet to be followed.
    left: (u32, u32),
}

#[derive(Clone, Debug, Default)]
pub struct Cfg {
    order: Vec<Block>,
    nodes: IndexVec<Block, Node>,
    predecessors: Vec<Predecessor>,
    /// The blocks as the search found them, each with the index here of the block that it was found from.
    pub(super) search_tree: Vec<(Block, u32)>,
    /// Copied from the terminators, each of which is thus looked at only once.
    successors: Vec<Block>,
    path: Vec<Visit>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self::default();
        cfg.compute(function);
        cfg
    }

    pub fn compute(&mut self, function: &Function) {
        self.search(function);
        self.predecessors.clear();
        self.predecessors.resize(self.successors.len(), Predecessor { block: Block::ENTRY, edge: 0 });
        let (nodes, predecessors) = (&mut *self.nodes, &mut self.predecessors[..]);
        let mut total = 0;
        for (&block, rank) in self.order.iter().zip(0..) {
            let node = &mut nodes[block.index()];
            (node.rank, node.first_predecessor) = (rank, total);
            total += std::mem::take(&mut node.predecessor_count);
        }
        for &block in &self.order {
            let (start, end) = nodes[block.index()].successors;
            for (target, edge) in self.successors[start as usize..end as usize].iter().zip(0..) {
                let node = &mut nodes[target.index()];
                predecessors[(node.first_predecessor + node.predecessor_count) as usize] = Predecessor { block, edge };
                node.predecessor_count += 1;
            }
        }
    }

    /// Finds the order and counts predecessors. Edges are followed last to first, so that the order has them first to
    /// last.
    fn search(&mut self, function: &Function) {
        let Self { order, nodes, search_tree, successors, path, .. } = self;
        let unreached = Node { rank: UNREACHED, first_predecessor: 0, predecessor_count: 0, successors: (0, 0) };
        nodes.reset(unreached, function.blocks.len());
        order.clear();
        search_tree.clear();
        successors.clear();
        let nodes = &mut **nodes;
        let (mut block, mut parent) = (Block::ENTRY, 0);
        loop {
            let start = successors.len() as u32;
            match &function[block].terminator {
                Terminator::Jump(edge) => successors.push(edge.block),
                Terminator::Branch { edges, .. } => successors.extend([edges[0].block, edges[1].block]),
                terminator => successors.extend(terminator.edges().iter().map(|edge| edge.block)),
            }
            let mut visit = Visit { block, index: search_tree.len() as u32, left: (start, successors.len() as u32) };
            (nodes[block.index()].rank, nodes[block.index()].successors) = (0, visit.left);
            search_tree.push((block, parent));
            loop {
                if visit.left.0 == visit.left.1 {
                    order.push(visit.block);
                    let Some(earlier) = path.pop() else { return order.reverse() };
                    visit = earlier;
                    continue;
                }
                visit.left.1 -= 1;
                block = successors[visit.left.1 as usize];
                nodes[block.index()].predecessor_count += 1;
                if nodes[block.index()].rank == UNREACHED {
                    break;
                }
            }
            parent = visit.index;
            path.push(visit);
        }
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
