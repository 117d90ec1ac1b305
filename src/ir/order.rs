//! A walk of the control flow for the printer and the verifier, which rely on no analysis.

use super::{Block, Function};
use crate::base::BitSet;

/// A step of a depth-first search.
pub(super) enum Visit {
    Enter { block: Block, from: Block },
    Leave(Block),
}

impl Function {
    /// Searches from the entry block, which is left but never entered, and follows each block's edges last to first.
    /// It skips an edge that leads to no block.
    pub(super) fn search(&self, mut visit: impl FnMut(Visit)) {
        let mut seen = BitSet::new(self.blocks.len());
        let mut path = vec![(Block::ENTRY, self[Block::ENTRY].terminator.edges().iter())];
        seen.insert(Block::ENTRY);
        while let Some((from, edges)) = path.last_mut() {
            match edges.rfind(|edge| edge.block.index() < self.blocks.len() && seen.insert(edge.block)) {
                Some(edge) => {
                    visit(Visit::Enter { block: edge.block, from: *from });
                    path.push((edge.block, self[edge.block].terminator.edges().iter()));
                }
                None => {
                    visit(Visit::Leave(*from));
                    path.pop();
                }
            }
        }
    }

    /// The reachable blocks, so that only an edge that closes a cycle leads to an earlier one.
    pub(super) fn reverse_postorder(&self) -> Vec<Block> {
        let mut order = Vec::new();
        self.search(|visit| {
            if let Visit::Leave(block) = visit {
                order.push(block);
            }
        });
        order.reverse();
        order
    }
}
