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

#[derive(Clone, Debug, Default)]
pub struct Cfg {
    order: Vec<Block>,
    nodes: IndexVec<Block, Node>,
    predecessors: Vec<Predecessor>,
    /// The blocks as the search found them, each with the index here of the block that it was found from.
    pub(super) search_tree: Vec<(Block, u32)>,
    /// The search's path: an index into `search_tree`, and how many of that block's edges are left.
    path: Vec<(u32, u32)>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let mut cfg = Self::default();
        cfg.compute(function);
        cfg
    }

    pub fn compute(&mut self, function: &Function) {
        self.search(function);
        let mut total = 0;
        for (rank, &block) in self.order.iter().enumerate() {
            let node = &mut self.nodes[block];
            node.rank = rank as u32;
            node.first_predecessor = total;
            total += std::mem::take(&mut node.predecessor_count);
        }
        self.predecessors.clear();
        self.predecessors.resize(total as usize, Predecessor { block: Block::ENTRY, edge: 0 });
        for &block in &self.order {
            for (index, edge) in function[block].terminator.edges().iter().enumerate() {
                let node = &mut self.nodes[edge.block];
                let place = node.first_predecessor + node.predecessor_count;
                self.predecessors[place as usize] = Predecessor { block, edge: index as u32 };
                node.predecessor_count += 1;
            }
        }
    }

    /// Finds the order and counts predecessors. Edges are followed last to first, so that the order has them first to
    /// last.
    fn search(&mut self, function: &Function) {
        self.nodes.reset(Node { rank: UNREACHED, first_predecessor: 0, predecessor_count: 0 }, function.blocks.len());
        self.order.clear();
        self.search_tree.clear();
        self.search_tree.push((Block::ENTRY, 0));
        self.nodes[Block::ENTRY].rank = 0;
        self.path.push((0, function[Block::ENTRY].terminator.edges().len() as u32));
        'path: while let Some((index, edges_left)) = self.path.last_mut() {
            let block = self.search_tree[*index as usize].0;
            let edges = function[block].terminator.edges();
            while *edges_left > 0 {
                *edges_left -= 1;
                let target = edges[*edges_left as usize].block;
                let node = &mut self.nodes[target];
                node.predecessor_count += 1;
                if node.rank == UNREACHED {
                    node.rank = 0;
                    self.search_tree.push((target, *index));
                    let edge_count = function[target].terminator.edges().len();
                    self.path.push((self.search_tree.len() as u32 - 1, edge_count as u32));
                    continue 'path;
                }
            }
            self.order.push(block);
            self.path.pop();
        }
        self.order.reverse();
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
