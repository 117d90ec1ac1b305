//! The form of loop that these passes take: no cycle inside it, one edge into it, and one edge back.

use smallvec::{SmallVec, smallvec};

use crate::analysis::{Cfg, LoopId, Loops, Predecessor};
use crate::ir::{BinaryOp, Block, Function, Inst, NoWrap, Terminator, Value};

pub struct Shape {
    pub id: LoopId,
    /// In reverse postorder, so the header is first and the latch last. There are at most 64.
    pub blocks: SmallVec<[Block; 4]>,
    pub entry: Predecessor,
    pub latch: Predecessor,
    /// Its instructions and terminators.
    pub size: usize,
}

/// A parameter of the header to which each round adds a constant.
#[derive(Clone, Copy)]
pub struct Counter {
    pub step: i64,
    /// What all of the additions promise.
    pub no_wrap: NoWrap,
}

impl Shape {
    /// Gives up as soon as the loop is larger than `largest`, or has an instruction that is not `accepted`.
    pub fn find(
        function: &Function,
        cfg: &Cfg,
        loops: &Loops,
        id: LoopId,
        largest: usize,
        accepted: impl Fn(&Inst) -> bool,
    ) -> Option<Self> {
        let header = loops[id].header;
        let &[entry, latch] = cfg.predecessors(header) else { return None };
        let mut shape = Self { id, blocks: smallvec![latch.block], entry, latch, size: 0 };
        let mut visited = 0;
        while let Some(&block) = shape.blocks.get(visited) {
            visited += 1;
            shape.size += function[block].insts.len() + 1;
            if shape.size > largest
                || shape.blocks.len() > 64
                || loops.innermost(block) != Some(id)
                || !matches!(function[block].terminator, Terminator::Jump(_) | Terminator::Branch { .. })
                || !function[block].insts.iter().all(|&inst| accepted(&function[inst]))
            {
                return None;
            }
            for from in cfg.predecessors(block).iter().filter(|_| block != header) {
                if cfg.rank(from.block) >= cfg.rank(block) {
                    return None;
                } else if !shape.blocks.contains(&from.block) {
                    shape.blocks.push(from.block);
                }
            }
        }
        shape.blocks.sort_unstable_by_key(|&block| cfg.rank(block));
        (function[header].params.len() <= 32).then_some(shape)
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    pub fn index_of(&self, block: Block) -> Option<usize> {
        self.blocks.iter().position(|&own| own == block)
    }

    pub fn values(&self, function: &Function) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|&block| function[block].params.iter().chain(&function[block].insts)).copied()
    }

    /// The edges that leave the loop.
    pub fn exits(&self, function: &Function) -> impl Iterator<Item = Predecessor> {
        self.blocks.iter().flat_map(move |&block| {
            let edges = function[block].terminator.edges().iter().zip(0..);
            edges
                .filter(|(edge, _)| !self.blocks.contains(&edge.block))
                .map(move |(_, edge)| Predecessor { block, edge })
        })
    }

    /// The one edge that leaves the loop, if it is the latch's.
    pub fn bottom_exit(&self, function: &Function) -> Option<Predecessor> {
        // The latch has at most one, and comes last.
        self.exits(function).next().filter(|exit| exit.block == self.latch.block)
    }

    /// Whether every round that goes back to the header runs one of `blocks`, which has a bit for each index.
    pub fn always_runs(&self, function: &Function, blocks: u64) -> bool {
        let mut reached = 1u64;
        for (index, &block) in self.blocks.iter().enumerate() {
            if (reached & !blocks) >> index & 1 == 1 {
                let targets = function[block].terminator.edges().iter().filter_map(|edge| self.index_of(edge.block));
                reached |= targets.fold(0, |all, target| all | 1 << target);
            }
        }
        (reached & !blocks) >> (self.blocks.len() - 1) == 0
    }

    /// What the header's parameter of this index counts by, if it does.
    pub fn counter(&self, function: &Function, index: usize) -> Option<Counter> {
        let param = function[self.header()].params[index];
        Counter::between(function, param, function[self.latch.edge(function).args][index])
    }
}

impl Counter {
    /// The constants that are added to `start` to give `end`.
    pub fn between(function: &Function, start: Value, mut end: Value) -> Option<Self> {
        let mut counter = Self { step: 0, no_wrap: NoWrap { signed: true, unsigned: true } };
        for _ in 0..8 {
            let Inst::Binary { op: BinaryOp::Add, ty, no_wrap, lhs, rhs } = function[end] else { break };
            let step = counter.step.checked_add(ty.signed(function.as_constant(rhs).filter(|_| ty.is_integer())?))?;
            (counter, end) = (Self { step, no_wrap: counter.no_wrap.shared_with(no_wrap) }, lhs);
            if end == start {
                return (1..1 << 30).contains(&step.unsigned_abs()).then_some(counter);
            }
        }
        None
    }
}
