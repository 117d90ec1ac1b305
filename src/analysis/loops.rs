//! The forest of natural loops.
//!
//! A loop is a header and the blocks that can get back to it without leaving what it dominates. A cycle with several
//! entries is no loop of its own: its blocks belong to the loop around it, if there is one.

use std::ops::Index;

use super::{Cfg, Dominators};
use crate::base::{IndexVec, define_index};
use crate::ir::Block;

define_index!(
    /// A loop comes after the loops inside it.
    LoopId,
    "loop"
);

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub header: Block,
    pub parent: Option<LoopId>,
    /// In a preorder of the forest, this loop and those inside it are the `size` loops from `start` on.
    start: u32,
    size: u32,
    /// While loops are being found, some loop around this one, or itself if none is known.
    outer: LoopId,
}

#[derive(Clone, Debug, Default)]
pub struct Loops {
    loops: IndexVec<LoopId, Loop>,
    innermost: IndexVec<Block, Option<LoopId>>,
    pending: Vec<Block>,
}

impl Loops {
    pub fn compute(&mut self, cfg: &Cfg, dominators: &Dominators) {
        self.loops.as_vec_mut().clear();
        self.innermost.reset(None, cfg.block_count());
        for &header in cfg.order().iter().rev().filter(|&&block| cfg.closes_cycle(block)) {
            let sources = cfg.predecessors(header).iter().rev().map(|predecessor| predecessor.block);
            let retreating = sources.take_while(|&source| cfg.rank(source) >= cfg.rank(header));
            self.pending.extend(retreating.filter(|&source| dominators.dominates(header, source)));
            if !self.pending.is_empty() {
                self.gather(cfg, header);
            }
        }
        self.number();
    }

    /// Makes a loop of all that leads from `header` to the pending blocks. An inner loop is crossed in one step.
    fn gather(&mut self, cfg: &Cfg, header: Block) {
        let id = self.loops.next_index();
        self.loops.push(Loop { header, parent: None, start: 0, size: 1, outer: id });
        self.innermost[header] = Some(id);
        while let Some(mut block) = self.pending.pop() {
            match self.innermost[block].map(|inner| self.outermost(inner)) {
                None => self.innermost[block] = Some(id),
                Some(known) if known == id => continue,
                Some(inner) => {
                    let Loop { header, size, .. } = self.loops[inner];
                    let start = self.loops[id].size;
                    self.loops[inner] = Loop { parent: Some(id), outer: id, start, ..self.loops[inner] };
                    self.loops[id].size += size;
                    block = header;
                }
            }
            self.pending.extend(cfg.predecessors(block).iter().map(|predecessor| predecessor.block));
        }
    }

    fn outermost(&mut self, mut id: LoopId) -> LoopId {
        while self.loops[id].outer != id {
            let skip = self.loops[self.loops[id].outer].outer;
            self.loops[id].outer = skip;
            id = skip;
        }
        id
    }

    /// Makes each `start`, which is relative to the parent's so far, absolute.
    fn number(&mut self) {
        let mut total = 0;
        for id in self.loops.indices().rev() {
            if let Some(parent) = self.loops[id].parent {
                self.loops[id].start += self.loops[parent].start;
            } else {
                self.loops[id].start = total;
                total += self.loops[id].size;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.loops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, from the last header in the graph's order to the first, so inner ones before outer ones.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = LoopId> + use<> {
        self.loops.indices()
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<LoopId> {
        self.innermost[block]
    }

    /// The loop that a block is the header of.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<LoopId> {
        self.innermost[block].filter(|&id| self.loops[id].header == block)
    }

    #[inline]
    pub fn contains(&self, id: LoopId, block: Block) -> bool {
        self.innermost[block].is_some_and(|inner| self.encloses(id, inner))
    }

    /// Whether `inner` is `outer` or lies inside it.
    #[inline]
    pub fn encloses(&self, outer: LoopId, inner: LoopId) -> bool {
        self.loops[inner].start.wrapping_sub(self.loops[outer].start) < self.loops[outer].size
    }
}

impl Index<LoopId> for Loops {
    type Output = Loop;

    #[inline]
    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id]
    }
}
