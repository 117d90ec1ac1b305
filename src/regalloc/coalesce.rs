//! Unites block parameters with their arguments into variables, where their live ranges do not overlap.
//!
//! A variable is named by one of its virtual registers, and takes over that one's live range.

use std::collections::BTreeMap;

use super::liveness::{Liveness, Point, Segment};
use super::{Program, VReg};
use crate::base::{Budget, IndexVec};

/// How many segments may be compared for each operand, so that failing to unite stays linear.
const BUDGET: Budget<usize> = Budget::new(32, 0..=6400);

/// A live range that grows: each segment's end, by its start.
type Range = BTreeMap<Point, Point>;

#[derive(Default)]
pub struct Webs {
    /// Leads to the variable: at once, when `compute` is done.
    leaders: IndexVec<VReg, VReg>,
    /// Indexes `ranges`, for a variable that has more than one member.
    range_of: IndexVec<VReg, Option<u32>>,
    ranges: Vec<(VReg, Range)>,
    edges: Vec<u32>,
    segments: Vec<Segment>,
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
        let mut budget = BUDGET.get() * program.operands.len();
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
        for (variable, range) in self.ranges.drain(..) {
            if self.leaders[variable] == variable {
                liveness.replace(variable, segments_of(&range));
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
        let range = |variable: VReg| self.range_of[variable].map(|index| &self.ranges[index as usize].1);
        let len = |variable: VReg| range(variable).map_or_else(|| liveness.segments(variable).len(), Range::len);
        let (large, small) = if len(a) >= len(b) { (a, b) } else { (b, a) };
        self.segments.clear();
        match range(small) {
            Some(range) => self.segments.extend(segments_of(range)),
            None => self.segments.extend_from_slice(liveness.segments(small)),
        }
        let overlaps = |segment: &Segment| match range(large) {
            Some(range) => range.range(..segment.end).next_back().is_some_and(|(_, &end)| end > segment.start),
            None => liveness.segments_from(large, segment.start).first().is_some_and(|next| next.start < segment.end),
        };
        if !self.segments.iter().any(overlaps) {
            let index = *self.range_of[large].get_or_insert_with(|| {
                let mut range = Range::new();
                range.extend(liveness.segments(large).iter().map(|segment| (segment.start, segment.end)));
                self.ranges.push((large, range));
                self.ranges.len() as u32 - 1
            });
            self.segments.iter().for_each(|&segment| insert(&mut self.ranges[index as usize].1, segment));
            self.leaders[small] = large;
        }
        self.segments.len()
    }
}

fn segments_of(range: &Range) -> impl Iterator<Item = Segment> {
    range.iter().map(|(&start, &end)| Segment { start, end })
}

/// Adds a segment, joined to those that it touches.
fn insert(range: &mut Range, segment: Segment) {
    let end = range.remove(&segment.end).unwrap_or(segment.end);
    match range.range_mut(..segment.start).next_back() {
        Some((_, earlier_end)) if *earlier_end == segment.start => *earlier_end = end,
        _ => _ = range.insert(segment.start, end),
    }
}
