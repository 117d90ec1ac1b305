//! Live ranges, as sorted segments of the instructions' linear order.
//!
//! A range is found by walking back from each use to the definition. That is exact, but costs the sum of all live sets.
//! Once a budget is spent, each remaining range gets a short walk. If that does not end, the range is one segment that
//! covers every block where it could be live.

use super::{BlockId, Program, Role, Span, VReg};
use crate::base::{Budget, IndexVec};

/// A moment in the linear order. Each instruction has four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point(u32);

impl Point {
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

/// The uses of a virtual register in one block other than that of its definition.
#[derive(Clone, Copy)]
struct FarUse {
    block: BlockId,
    /// From the first use to the last. For a constant, what it should be kept for.
    segment: Segment,
    earlier: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Summary {
    defined_in: Option<BlockId>,
    /// From the definition to the last use in the same block.
    local: Segment,
    last_far_use: Option<u32>,
}

const STEPS_PER_OPERAND: Budget<usize> = Budget::new(24, 0..=2400);
const STEPS_PER_FUNCTION: Budget<usize> = Budget::new(200_000, 0..=20_000_000);
/// The steps that a walk may take for each block that uses the value, even once the budget is spent.
const SHORT_WALK: Budget<usize> = Budget::new(16, 0..=1600);
/// An estimate that has grown over this many backward edges in a row takes the rest of the function.
const MOST_WIDENINGS: Budget<u32> = Budget::new(16, 0..=1600);

#[derive(Default)]
pub struct Liveness {
    segments: Vec<Segment>,
    ranges: IndexVec<VReg, Span>,
    summaries: IndexVec<VReg, Summary>,
    far_uses: Vec<FarUse>,
    /// The blocks that the walk has reached, as bits, and how far the range goes in each.
    reached: Vec<u64>,
    ends: IndexVec<BlockId, Point>,
    pending: Vec<BlockId>,
    /// A segment tree over the blocks: the last block with a backward edge to any of them.
    latches: Vec<usize>,
    open_loops: Vec<Span>,
}

impl Liveness {
    pub fn compute(&mut self, program: &Program) {
        self.summarize(program);
        self.segments.clear();
        self.ranges.as_vec_mut().clear();
        self.latches.clear();
        self.reached.clear();
        self.reached.resize(program.blocks.len().div_ceil(64), 0);
        self.ends.reset(Point::default(), program.blocks.len());
        let mut budget = STEPS_PER_OPERAND.get() * program.operands.len() + STEPS_PER_FUNCTION.get();
        for vreg in program.vregs.indices() {
            let (summary, start) = (self.summaries[vreg], self.segments.len());
            match (summary.defined_in, summary.last_far_use) {
                (_, None) => self.segments.push(summary.local),
                (None, Some(_)) => self.keep_constant(summary),
                (Some(home), Some(last)) => match self.walk(program, home, summary, budget) {
                    Some(steps) => budget = budget.saturating_sub(steps),
                    None => {
                        budget = 0;
                        self.overestimate(program, home, summary, self.far_uses[last as usize]);
                    }
                },
            }
            self.ranges.push(Span::new(start, self.segments.len()));
        }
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
            [only] => only.start <= point && point < only.end,
            _ => self.segments_from(vreg, point).first().is_some_and(|segment| segment.start <= point),
        }
    }

    pub fn replace(&mut self, vreg: VReg, segments: impl Iterator<Item = Segment>) {
        let start = self.segments.len();
        self.segments.extend(segments);
        self.ranges[vreg] = Span::new(start, self.segments.len());
    }

    fn summarize(&mut self, program: &Program) {
        self.summaries.reset(Summary::default(), program.vregs.len());
        self.far_uses.clear();
        self.open_loops.clear();
        for (id, block) in program.blocks.entries() {
            while self.open_loops.pop_if(|insts| insts.end <= block.insts.start).is_some() {}
            self.open_loops.extend(block.heads.map(|span| program.loop_insts(id, span)));
            for inst in block.insts.start..block.insts.end {
                for operand in program.operands_of(inst as usize) {
                    let summary = &mut self.summaries[operand.vreg];
                    let end = if operand.role == Role::Pass { Point::before(inst + 1) } else { Point::during(inst) };
                    if operand.role.is_def() {
                        summary.defined_in = Some(id);
                        summary.local = Segment { start: Point::written(inst), end: Point::before(inst + 1) };
                    } else if summary.defined_in == Some(id) {
                        summary.local.end = end;
                    } else if let Some(last) = summary.last_far_use.map(|last| &mut self.far_uses[last as usize])
                        && last.block == id
                    {
                        last.segment.end = last.segment.end.max(end);
                    } else {
                        // A constant is worth a spare register all through the loop that uses it.
                        let segment = match self.open_loops.last() {
                            Some(insts) if summary.defined_in.is_none() && !is_placed_by_move(operand.role) => {
                                Segment { start: Point::before(insts.start), end: Point::before(insts.end) }
                            }
                            _ => Segment { start: Point::before(inst), end },
                        };
                        let earlier = summary.last_far_use.replace(self.far_uses.len() as u32);
                        self.far_uses.push(FarUse { block: id, segment, earlier });
                    }
                }
            }
        }
    }

    fn keep_constant(&mut self, summary: Summary) {
        let start = self.segments.len();
        for far_use in far_uses(&self.far_uses, summary) {
            let mut segment = far_use.segment;
            while self.segments.len() > start
                && let Some(later) = self.segments.pop_if(|later| later.start <= segment.end)
            {
                segment = Segment { start: segment.start.min(later.start), end: segment.end.max(later.end) };
            }
            self.segments.push(segment);
        }
        self.segments[start..].reverse();
    }

    /// Adds the exact segments, and says how many steps that took. Adds nothing if it would take more than `most`.
    fn walk(&mut self, program: &Program, home: BlockId, summary: Summary, mut most: usize) -> Option<usize> {
        let bit = |block: BlockId| (block.index() / 64, 1u64 << (block.index() % 64));
        self.reached[bit(home).0] |= bit(home).1;
        self.ends[home] = summary.local.end;
        let (mut last, mut steps) = (home, 0);
        for far_use in far_uses(&self.far_uses, summary) {
            self.reached[bit(far_use.block).0] |= bit(far_use.block).1;
            self.ends[far_use.block] = far_use.segment.end;
            self.pending.push(far_use.block);
            most += SHORT_WALK.get();
        }
        let mut visited = 0;
        while let Some(&block) = self.pending.get(visited) {
            visited += 1;
            last = last.max(block);
            if steps + program.blocks[block].incoming.len() + bit(last).0 - bit(home).0 > most {
                self.pending.drain(..).chain([home]).for_each(|block| self.reached[bit(block).0] = 0);
                return None;
            }
            for edge in program.incoming(block) {
                steps += 1;
                self.ends[edge.from] = Point::before(program.blocks[edge.from].insts.end);
                let (word, mask) = bit(edge.from);
                if self.reached[word] & mask == 0 {
                    self.reached[word] |= mask;
                    self.pending.push(edge.from);
                }
            }
        }

        self.pending.clear();
        self.reached[bit(home).0] &= !bit(home).1;
        let mut open = Segment { start: summary.local.start, end: self.ends[home] };
        for word in bit(home).0..=bit(last).0 {
            let mut bits = std::mem::take(&mut self.reached[word]);
            while bits != 0 {
                let block = BlockId::new(word * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
                let start = Point::before(program.blocks[block].insts.start);
                if open.end != start {
                    self.segments.push(open);
                    open.start = start;
                }
                open.end = self.ends[block];
            }
        }
        self.segments.push(open);
        Some(steps + bit(last).0 - bit(home).0)
    }

    /// A value is live only after its definition, and only where a backward edge can still lead to a use. One that leads
    /// to the definition or before it does not count, so a value that dies within a round of a loop stays short.
    fn overestimate(&mut self, program: &Program, home: BlockId, summary: Summary, last_use: FarUse) {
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
        self.segments.push(Segment { start: summary.local.start, end });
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

/// Whether an operand costs a move anyway, so that a constant gains nothing from being in a register.
pub fn is_placed_by_move(role: Role) -> bool {
    matches!(role, Role::Pass | Role::FixedUse(_) | Role::Source)
}

/// From the last to the first.
fn far_uses(all: &[FarUse], summary: Summary) -> impl Iterator<Item = FarUse> {
    let at = |index: Option<u32>| index.map(|index| all[index as usize]);
    std::iter::successors(at(summary.last_far_use), move |far_use| at(far_use.earlier))
}
