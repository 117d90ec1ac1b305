//! Live ranges, as sorted segments of the instructions' linear order.
//!
//! A range is found by walking back from each use to the definition. That is exact, but costs the sum of all live sets.
//! Once a budget is spent, the remaining ranges are single segments that cover every block where they could be live.

use super::{BlockId, Program, Role, Span, VReg};
use crate::base::IndexVec;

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

/// Walk steps for each instruction, and on top of those.
const BUDGET: (usize, usize) = (48, 200_000);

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
    /// For each block, the end of the cycles that it may be part of.
    cycle_ends: IndexVec<BlockId, Point>,
    open_loops: Vec<Span>,
}

impl Liveness {
    pub fn compute(&mut self, program: &Program) {
        self.summarize(program);
        self.segments.clear();
        self.ranges.as_vec_mut().clear();
        self.cycle_ends.as_vec_mut().clear();
        self.reached.clear();
        self.reached.resize(program.blocks.len().div_ceil(64), 0);
        self.ends.reset(Point::default(), program.blocks.len());
        let mut budget = BUDGET.0 * program.insts.len() + BUDGET.1;
        for vreg in program.vregs.indices() {
            let (summary, start) = (self.summaries[vreg], self.segments.len());
            match (summary.defined_in, summary.last_far_use) {
                (_, None) => self.segments.push(summary.local),
                (None, Some(_)) => self.keep_constant(summary),
                (Some(home), Some(_)) if budget > 0 => {
                    budget = budget.saturating_sub(self.walk(program, home, summary))
                }
                (Some(_), Some(last)) => self.overestimate(program, summary, self.far_uses[last as usize]),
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

    /// Adds the exact segments, and says how many steps that took.
    fn walk(&mut self, program: &Program, home: BlockId, summary: Summary) -> usize {
        let bit = |block: BlockId| (block.index() / 64, 1u64 << (block.index() % 64));
        self.reached[bit(home).0] |= bit(home).1;
        self.ends[home] = summary.local.end;
        let (mut last, mut steps) = (home, 0);
        for far_use in far_uses(&self.far_uses, summary) {
            self.reached[bit(far_use.block).0] |= bit(far_use.block).1;
            self.ends[far_use.block] = far_use.segment.end;
            self.pending.push(far_use.block);
        }
        while let Some(block) = self.pending.pop() {
            last = last.max(block);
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
        steps + bit(last).0 - bit(home).0
    }

    /// A value is live only after its definition, and only where some backward edge can still lead to a use.
    fn overestimate(&mut self, program: &Program, summary: Summary, last_use: FarUse) {
        if self.cycle_ends.is_empty() {
            self.find_cycle_ends(program);
        }
        let end = last_use.segment.end.max(self.cycle_ends[last_use.block]);
        self.segments.push(Segment { start: summary.local.start, end });
    }

    fn find_cycle_ends(&mut self, program: &Program) {
        self.cycle_ends.reset(Point::default(), program.blocks.len());
        let (mut first, mut last) = (0, None);
        for block in program.blocks.indices() {
            if last.is_none() {
                first = block.index();
            }
            last = last.max(program.incoming(block).map(|edge| edge.from).filter(|&from| from >= block).max());
            if last.take_if(|last| *last == block).is_some() {
                let ends: &mut [Point] = &mut self.cycle_ends;
                ends[first..=block.index()].fill(Point::before(program.blocks[block].insts.end));
            }
        }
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
