//! Unites block parameters with their arguments into variables, where their live ranges do not overlap.
//!
//! A variable is named by one of its virtual registers, and takes over that one's live range.

use super::liveness::{Liveness, Segment};
use super::{Program, VReg};
use crate::base::IndexVec;

/// How many segments may be shifted for each instruction, so that merging stays linear.
const BUDGET: usize = 512;

#[derive(Default)]
pub struct Webs {
    /// Leads to the variable: at once, when `compute` is done.
    leaders: IndexVec<VReg, VReg>,
    /// Indexes `ranges`, for a variable that has more than one member.
    range_of: IndexVec<VReg, Option<u32>>,
    ranges: Vec<(VReg, Vec<Segment>)>,
    edges: Vec<u32>,
    smaller: Vec<Segment>,
}

impl Webs {
    #[inline]
    pub fn variable(&self, vreg: VReg) -> VReg {
        self.leaders[vreg]
    }

    pub fn compute(&mut self, program: &Program, liveness: &mut Liveness) {
        self.leaders.as_vec_mut().clear();
        self.leaders.as_vec_mut().extend(program.vregs.indices());
        self.edges.clear();
        self.edges.extend((0..program.edges.len() as u32).filter(|&edge| program.edges[edge as usize].args.len() > 0));
        if self.edges.is_empty() || program.calls_setjmp {
            return;
        }
        let frequency = |&edge: &u32| program.edges[edge as usize].frequency;
        self.edges.sort_by(|a, b| frequency(b).total_cmp(&frequency(a)));
        self.range_of.reset(None, program.vregs.len());
        let mut budget = BUDGET * program.insts.len();
        for index in 0..self.edges.len() {
            for (param, arg) in program.bindings(&program.edges[self.edges[index] as usize]) {
                let (param, arg) = (self.find(param), self.find(arg));
                if param != arg && !program.is_constant(arg) && budget > 0 {
                    budget = budget.saturating_sub(self.try_unite(liveness, param, arg));
                }
            }
        }
        for vreg in program.vregs.indices() {
            self.leaders[vreg] = self.find(vreg);
        }
        for (variable, segments) in self.ranges.drain(..) {
            if self.leaders[variable] == variable {
                liveness.replace(variable, &segments);
            }
        }
    }

    fn find(&mut self, mut vreg: VReg) -> VReg {
        while self.leaders[vreg] != vreg {
            self.leaders[vreg] = self.leaders[self.leaders[vreg]];
            vreg = self.leaders[vreg];
        }
        vreg
    }

    /// Says how much work it was.
    fn try_unite(&mut self, liveness: &Liveness, a: VReg, b: VReg) -> usize {
        let segments = |variable: VReg| match self.range_of[variable] {
            Some(index) => &self.ranges[index as usize].1[..],
            None => liveness.segments(variable),
        };
        let (large, small) = if segments(a).len() >= segments(b).len() { (a, b) } else { (b, a) };
        let mut work = segments(small).len();
        if segments(small).iter().any(|segment| overlaps(segments(large), *segment)) {
            return work;
        }
        self.smaller.clear();
        self.smaller.extend_from_slice(segments(small));
        let index = *self.range_of[large].get_or_insert_with(|| {
            self.ranges.push((large, liveness.segments(large).to_vec()));
            self.ranges.len() as u32 - 1
        });
        for &segment in &self.smaller {
            work += insert(&mut self.ranges[index as usize].1, segment) / 8;
        }
        self.leaders[small] = large;
        work
    }
}

fn overlaps(segments: &[Segment], segment: Segment) -> bool {
    segments
        .get(segments.partition_point(|other| other.end <= segment.start))
        .is_some_and(|next| next.start < segment.end)
}

/// Adds a segment, joined to those that it touches, and says how many come after it.
fn insert(segments: &mut Vec<Segment>, segment: Segment) -> usize {
    let at = segments.partition_point(|other| other.end <= segment.start);
    let touches_earlier = at > 0 && segments[at - 1].end == segment.start;
    let touches_later = segments.get(at).is_some_and(|later| later.start == segment.end);
    match (touches_earlier, touches_later) {
        (true, true) => segments[at - 1].end = segments.remove(at).end,
        (true, false) => segments[at - 1].end = segment.end,
        (false, true) => segments[at].start = segment.start,
        (false, false) => segments.insert(at, segment),
    }
    segments.len() - at
}
