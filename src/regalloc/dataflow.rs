//! Exact liveness for up to 64 values at once, by backward dataflow. Each value has a *lane*: one bit of every live set.
//!
//! Only blocks where some value of the batch is live are visited, so a batch of short ranges is cheap in any function.

use super::liveness::{Point, Segment};
use super::occurrences::{Occurrence, Occurrences};
use super::{BlockId, Program, VReg};
use crate::base::{IndexVec, Lists, define_index};

define_index!(Lane, "lane");

#[derive(Clone, Copy, Default)]
struct LiveSets {
    live_in: u64,
    /// What is live to the block's very end, as an edge's argument is.
    live_out: u64,
    defined: u64,
}

/// A set of blocks that gives up the last one first.
#[derive(Default)]
struct Worklist {
    words: Vec<u64>,
    /// No word from here on has a bit set.
    end: usize,
    len: usize,
}

impl Worklist {
    #[inline]
    fn insert(&mut self, block: BlockId) {
        let (index, bit) = (block.index() / 64, 1u64 << (block.index() % 64));
        self.len += usize::from(self.words[index] & bit == 0);
        self.words[index] |= bit;
        self.end = self.end.max(index + 1);
    }

    /// Adds to `steps` for the empty words that it passes.
    #[inline]
    fn pop(&mut self, steps: &mut usize) -> Option<BlockId> {
        if self.len == 0 {
            self.end = 0;
            return None;
        }
        self.len -= 1;
        loop {
            let word = &mut self.words[self.end - 1];
            if let Some(bit) = word.checked_ilog2() {
                *word ^= 1 << bit;
                return Some(BlockId::new(64 * (self.end - 1) + bit as usize));
            }
            self.end -= 1;
            *steps += 1;
        }
    }
}

/// Between batches, every set is empty.
#[derive(Default)]
pub struct Dataflow {
    sets: IndexVec<BlockId, LiveSets>,
    /// The blocks whose predecessors have yet to learn of their `live_in`.
    pending: Worklist,
    /// With those, the blocks that have anything in their sets.
    reached: Worklist,
    /// For each lane, its last occurrence that `find_segments` has not passed.
    occurrences: Vec<Occurrence>,
    /// For each lane, where it is defined.
    starts: Vec<Point>,
    segments: Lists<Lane, Segment>,
}

impl Dataflow {
    pub const LANES: usize = u64::BITS as usize;

    /// Finds each value's segments and says how many steps that took, unless it would take more than `most`.
    pub fn solve(
        &mut self,
        program: &Program,
        occurrences: &Occurrences,
        batch: &[VReg],
        most: usize,
    ) -> Option<usize> {
        if self.sets.len() < program.blocks.len() {
            self.sets.reset(LiveSets::default(), program.blocks.len());
            self.pending.words.resize(program.blocks.len().div_ceil(64), 0);
            self.reached.words.resize(program.blocks.len().div_ceil(64), 0);
        }
        self.seed(program, occurrences, batch);
        let mut steps = 0;
        while let Some(block) = self.pending.pop(&mut steps) {
            let (live, incoming) = (self.sets[block].live_in, program.incoming_indices(block));
            self.reached.insert(block);
            steps += incoming.len();
            if steps > most {
                self.abandon();
                return None;
            }
            for from in incoming.iter().map(|&edge| program.edges[edge as usize].from) {
                let sets = &mut self.sets[from];
                let new = live & !(sets.live_in | sets.defined);
                sets.live_out |= live;
                sets.live_in |= new;
                if new != 0 {
                    self.pending.insert(from);
                }
            }
        }
        self.find_segments(program, occurrences, batch, &mut steps);
        Some(steps)
    }

    /// Those of one value of the latest batch, in order.
    pub fn segments(&self, lane: usize) -> impl Iterator<Item = Segment> {
        self.segments.get(Lane::new(lane))
    }

    fn seed(&mut self, program: &Program, occurrences: &Occurrences, batch: &[VReg]) {
        self.starts.resize(batch.len(), Point::default());
        for (lane, &vreg) in batch.iter().enumerate() {
            for occurrence @ Occurrence { block, segment, .. } in occurrences.of(vreg) {
                let sets = &mut self.sets[block];
                sets.live_out |= u64::from(segment.end == Point::before(program.blocks[block].insts.end)) << lane;
                if occurrence.is_first() {
                    self.starts[lane] = segment.start;
                    sets.defined |= 1 << lane;
                    self.reached.insert(block);
                } else {
                    sets.live_in |= 1 << lane;
                    self.pending.insert(block);
                }
            }
        }
    }

    fn abandon(&mut self) {
        while let Some(block) = self.pending.pop(&mut 0).or_else(|| self.reached.pop(&mut 0)) {
            self.sets[block] = LiveSets::default();
        }
    }

    /// Goes through the blocks backwards, so each segment's end is known by the time that its start is found.
    fn find_segments(&mut self, program: &Program, occurrences: &Occurrences, batch: &[VReg], steps: &mut usize) {
        self.segments.reset(batch.len());
        self.occurrences.clear();
        self.occurrences.extend(batch.iter().map(|&vreg| occurrences.last(vreg)));
        let mut ends = [Point::default(); Self::LANES];
        let (mut later_live, mut later_start) = (0, Point::default());
        while let Some(block) = self.reached.pop(steps) {
            let LiveSets { live_in, live_out, defined } = std::mem::take(&mut self.sets[block]);
            let insts = program.blocks[block].insts;
            let through = if Point::before(insts.end) == later_start { later_live & live_out } else { 0 };
            for lane in lanes(later_live & !through) {
                self.segments.push(Lane::new(lane), Segment { start: later_start, end: ends[lane] });
            }
            for lane in lanes(live_out & !through) {
                ends[lane] = Point::before(insts.end);
            }
            for lane in lanes((live_in | defined) & !live_out) {
                let occurrence = &mut self.occurrences[lane];
                while occurrence.block != block {
                    *occurrence = occurrences.before(occurrence).expect("a value occurs where it dies");
                }
                ends[lane] = occurrence.segment.end;
            }
            (later_live, later_start) = (live_in, Point::before(insts.start));
        }
        assert!(later_live == 0, "a value is defined before it is used");
        for (lane, (&start, end)) in self.starts.iter().zip(ends).enumerate() {
            self.segments.push(Lane::new(lane), Segment { start, end });
        }
    }
}

#[inline]
fn lanes(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lane)
    })
}
