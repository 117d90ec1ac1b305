//! A walk of the control flow for the printer and the verifier, which rely on no analysis.

use super::{Block, Function};
use crate::base::BitSet;

impl Function {
    /// The reachable blocks, each after all that a depth-first search finds from it. Every edge must lead to a block.
    pub(super) fn postorder(&self) -> Vec<Block> {
        let (mut order, mut seen) = (Vec::new(), BitSet::new(self.blocks.len()));
        let mut path = vec![(Block::ENTRY, self[Block::ENTRY].terminator.edges().iter())];
        seen.insert(Block::ENTRY);
        while let Some((block, edges)) = path.last_mut() {
            match edges.find(|edge| seen.insert(edge.block)) {
                Some(edge) => path.push((edge.block, self[edge.block].terminator.edges().iter())),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order
    }
}
