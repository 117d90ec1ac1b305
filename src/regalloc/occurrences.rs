//! For each virtual register, the blocks that define or use it: all that liveness needs to know of the instructions.

use super::liveness::{Point, Segment};
use super::{BlockId, Operand, Program, Span, VReg};
use crate::base::{IndexVec, define_index};

define_index!(OccurrenceId, "occurrence");

/// A virtual register in one block.
#[derive(Clone, Copy)]
pub struct Occurrence {
    pub block: BlockId,
    /// From the definition or the first use to the last use. For a constant, what it should be kept for.
    pub segment: Segment,
    previous: Option<OccurrenceId>,
}

impl Occurrence {
    /// That of a computed value has its definition.
    pub fn is_first(&self) -> bool {
        self.previous.is_none()
    }
}

#[derive(Clone, Copy, Default)]
struct Summary {
    last: Option<Occurrence>,
    is_defined: bool,
}

#[derive(Default)]
pub struct Occurrences {
    summaries: IndexVec<VReg, Summary>,
    earlier: IndexVec<OccurrenceId, Occurrence>,
    open_loops: Vec<Span>,
}

impl Occurrences {
    pub fn compute(&mut self, program: &Program) {
        self.summaries.reset(Summary::default(), program.vregs.len());
        self.earlier.as_vec_mut().clear();
        self.open_loops.clear();
        for (id, block) in program.blocks.entries() {
            while self.open_loops.pop_if(|insts| insts.end <= block.insts.start).is_some() {}
            if let Some(span) = block.heads {
                self.open_loops.push(program.loop_insts(id, span));
            }
            for (inst, index) in program.insts[block.insts.range()].iter().zip(block.insts.start..) {
                if inst.operands.is_empty() {
                    continue;
                }
                for operand in &program.operands[inst.defs().range()] {
                    let segment = Segment { start: Point::written(index), end: Point::before(index + 1) };
                    let last = Some(Occurrence { block: id, segment, previous: None });
                    self.summaries[operand.vreg] = Summary { last, is_defined: true };
                }
                for operand in &program.operands[inst.uses.range()] {
                    self.add_use(id, operand, Segment { start: Point::before(index), end: Point::during(index) });
                }
            }
            let last = block.insts.end - 1;
            for operand in &program.operands[program.insts[last as usize].args().range()] {
                self.add_use(id, operand, Segment { start: Point::before(last), end: Point::before(last + 1) });
            }
        }
    }

    #[inline(always)]
    fn add_use(&mut self, block: BlockId, operand: &Operand, mut segment: Segment) {
        let summary = &mut self.summaries[operand.vreg];
        let previous = match &mut summary.last {
            Some(last) if last.block == block => return last.segment.end = last.segment.end.max(segment.end),
            Some(last) => Some(self.earlier.push(*last)),
            None => None,
        };
        // A constant is worth a spare register all through the loop that uses it.
        if !summary.is_defined
            && let Some(insts) = self.open_loops.last()
            && !operand.role.is_placed_by_move()
        {
            segment = Segment { start: Point::before(insts.start), end: Point::before(insts.end) };
        }
        summary.last = Some(Occurrence { block, segment, previous });
    }

    #[inline]
    pub fn is_defined(&self, vreg: VReg) -> bool {
        self.summaries[vreg].is_defined
    }

    /// Its whole range, unless it occurs in several blocks.
    #[inline]
    pub fn only_segment(&self, vreg: VReg) -> Option<Segment> {
        match self.summaries[vreg].last {
            Some(last) => last.is_first().then_some(last.segment),
            None => Some(Segment::default()),
        }
    }

    #[inline]
    pub fn last(&self, vreg: VReg) -> Occurrence {
        self.summaries[vreg].last.expect("it occurs somewhere")
    }

    #[inline]
    pub fn before(&self, occurrence: &Occurrence) -> Option<Occurrence> {
        occurrence.previous.map(|index| self.earlier[index])
    }

    /// From the last to the first.
    #[inline]
    pub fn of(&self, vreg: VReg) -> impl Iterator<Item = Occurrence> {
        std::iter::successors(self.summaries[vreg].last, |occurrence| self.before(occurrence))
    }
}
