//! Live ranges, as sorted segments of the instructions' linear order.
//!
//! A value that is used only in the block that defines it has one segment. The others go through [`super::dataflow`], in
//! batches. That is exact, but costs the sum of all live sets. Once a budget is spent, each remaining value gets a short
//! try of its own. If that does not end, the range is one segment that covers every block where it could be live.

use super::dataflow::Dataflow;
use super::occurrences::Occurrences;
use super::{BlockId, Program, Span, VReg};
use crate::base::{Budget, IndexVec};

/// A moment in the linear order. Each instruction has four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(u32);

impl Point {
    const LAST: Point = Point(u32::MAX);

    pub const fn before(inst: u32) -> Self {
        Self(4 * inst)
    }

    /// The operands have been read, and no result is written yet. What is live here outlives the instruction.
    pub const fn during(inst: u32) -> Self {
        Self(4 * inst + 2)
    }

    pub const fn written(inst: u32) -> Self {
        Self(4 * inst + 3)
    }

    /// The first instruction whose `during` is not before this point.
    pub const fn next_inst(self) -> usize {
        (self.0 as usize + 1) / 4
    }

    /// The first instruction whose `before` is not before this point.
    pub const fn next_start(self) -> usize {
        (self.0 as usize).div_ceil(4)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub start: Point,
    pub end: Point,
}

/// A place in a live range, for questions whose points never go back.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// The first segment that ends after the latest point.
    current: Segment,
    rest: Span,
}

const STEPS_PER_OPERAND: Budget<usize> = Budget::new(8, 0..=2400);
const STEPS_PER_FUNCTION: Budget<usize> = Budget::new(200_000, 0..=20_000_000);
/// The steps that a value may take for each block that mentions it, even once the budget is spent.
const SHORT_TRY: Budget<usize> = Budget::new(16, 0..=1600);
/// An estimate that has grown over this many backward edges in a row takes the rest of the function.
const MOST_WIDENINGS: Budget<u32> = Budget::new(16, 0..=1600);

#[derive(Default)]
pub struct Liveness {
    segments: Vec<Segment>,
    ranges: IndexVec<VReg, Span>,
    occurrences: Occurrences,
    dataflow: Dataflow,
    /// The values that are used outside the block that defines them.
    globals: Vec<VReg>,
    /// A segment tree over the blocks: the last block with a backward edge to any of them.
    latches: Vec<usize>,
}

impl Liveness {
    pub fn compute(&mut self, program: &Program) {
        self.occurrences.compute(program);
        self.segments.clear();
        self.ranges.as_vec_mut().clear();
        self.latches.clear();
        let mut globals = std::mem::take(&mut self.globals);
        globals.clear();
        for vreg in program.vregs.indices() {
            let start = self.segments.len();
            match self.occurrences.only_segment(vreg) {
                Some(segment) => self.segments.push(segment),
                None if self.occurrences.is_defined(vreg) => globals.push(vreg),
                None => self.keep_constant(vreg),
            }
            self.ranges.push(Span::new(start, self.segments.len()));
        }
        let mut budget = STEPS_PER_OPERAND.get() * program.operands.len() + STEPS_PER_FUNCTION.get();
        for batch in globals.chunks(Dataflow::LANES) {
            if budget > 0
                && let Some(steps) = self.solve(program, batch, budget)
            {
                budget = budget.saturating_sub(steps);
                continue;
            }
            budget = 0;
            for &vreg in batch {
                if self.solve(program, &[vreg], SHORT_TRY.get() * self.occurrences.of(vreg).count()).is_none() {
                    self.overestimate(program, vreg);
                }
            }
        }
        self.globals = globals;
    }

    #[inline]
    pub fn segments(&self, vreg: VReg) -> &[Segment] {
        &self.segments[self.ranges[vreg].range()]
    }

    /// The segments that end after `point`.
    #[inline]
    pub fn segments_from(&self, vreg: VReg, point: Point) -> &[Segment] {
        let segments = self.segments(vreg);
        &segments[segments.partition_point(|segment| segment.end <= point)..]
    }

    #[inline]
    pub fn is_live(&self, vreg: VReg, point: Point) -> bool {
        match self.segments(vreg) {
            [only] => (only.start <= point) & (point < only.end),
            _ => self.segments_from(vreg, point).first().is_some_and(|segment| segment.start <= point),
        }
    }

    /// A cursor at the start of a range, and where the range ends.
    #[inline]
    pub fn cursor(&self, vreg: VReg) -> (Cursor, Point) {
        let Span { start, end } = self.ranges[vreg];
        let cursor = Cursor { current: self.segments[start as usize], rest: Span { start: start + 1, end } };
        (cursor, self.segments[end as usize - 1].end)
    }

    /// Moves a cursor on to `point`, and says whether its range is live there.
    #[inline]
    pub fn advance(&self, cursor: &mut Cursor, point: Point) -> bool {
        while cursor.current.end <= point {
            if cursor.rest.is_empty() {
                cursor.current = Segment { start: Point::LAST, end: Point::LAST };
                return false;
            }
            cursor.current = self.segments[cursor.rest.start as usize];
            cursor.rest.start += 1;
        }
        cursor.current.start <= point
    }

    /// The segments that a cursor has not passed. Once it has passed all, there is an empty one after every other point.
    #[inline]
    pub fn ahead_of(&self, cursor: Cursor) -> impl Iterator<Item = Segment> {
        std::iter::once(cursor.current).chain(self.segments[cursor.rest.range()].iter().copied())
    }

    pub fn replace(&mut self, vreg: VReg, segments: impl Iterator<Item = Segment>) {
        let start = self.segments.len();
        self.segments.extend(segments);
        self.ranges[vreg] = Span::new(start, self.segments.len());
    }

    fn keep_constant(&mut self, vreg: VReg) {
        let start = self.segments.len();
        for occurrence in self.occurrences.of(vreg) {
            let mut segment = occurrence.segment;
            while self.segments.len() > start
                && let Some(later) = self.segments.pop_if(|later| later.start <= segment.end)
            {
                segment = Segment { start: segment.start.min(later.start), end: segment.end.max(later.end) };
            }
            self.segments.push(segment);
        }
        self.segments[start..].reverse();
    }

    /// Gives each value its exact range, and says how many steps that took. Gives none if it would take more than `most`.
    fn solve(&mut self, program: &Program, batch: &[VReg], most: usize) -> Option<usize> {
        let (steps, first) = (self.dataflow.solve(program, &self.occurrences, batch, most)?, self.segments.len());
        for (lane, &vreg) in batch.iter().enumerate() {
            let start = self.segments.len();
            self.segments.extend(self.dataflow.segments(lane));
            self.ranges[vreg] = Span::new(start, self.segments.len());
        }
        Some(steps + self.segments.len() - first)
    }

    /// A value is live only after its definition, and only where a backward edge can still lead to a use. One that leads
    /// to the definition or before it does not count, so a value that dies within a round of a loop stays short.
    fn overestimate(&mut self, program: &Program, vreg: VReg) {
        let definition = self.occurrences.of(vreg).last().expect("a global value has a definition");
        let (home, start) = (definition.block, definition.segment.start);
        let last_use = self.occurrences.last(vreg);
        if self.latches.is_empty() {
            self.find_latches(program);
        }
        let (mut last, mut end) = (last_use.block.index(), last_use.segment.end);
        for round in 0.. {
            let latch = self.last_latch(home.index() + 1, last + 1);
            if latch < last {
                break;
            }
            let has_grown = latch > last;
            last = if has_grown && round >= MOST_WIDENINGS.get() { program.blocks.len() - 1 } else { latch };
            end = Point::before(program.blocks[BlockId::new(last)].insts.end);
            if !has_grown {
                break;
            }
        }
        self.replace(vreg, std::iter::once(Segment { start, end }));
    }

    fn find_latches(&mut self, program: &Program) {
        let count = program.blocks.len();
        self.latches.resize(2 * count, 0);
        for edge in program.edges.iter().filter(|edge| edge.from >= edge.to) {
            let latch = &mut self.latches[count + edge.to.index()];
            *latch = edge.from.index().max(*latch);
        }
        for node in (1..count).rev() {
            self.latches[node] = self.latches[2 * node].max(self.latches[2 * node + 1]);
        }
    }

    /// The last block with a backward edge to one in `start..end`, or 0.
    fn last_latch(&self, start: usize, end: usize) -> usize {
        let leaves = self.latches.len() / 2;
        let (mut start, mut end, mut last) = (leaves + start, leaves + end, 0);
        while start < end {
            last = last.max(self.latches[start]).max(self.latches[end - 1]);
            (start, end) = (start.div_ceil(2), end / 2);
        }
        last
    }
}
