//! Unites block parameters with their arguments into variables, where their live ranges do not overlap.
//!
//! A variable is named by one of its virtual registers, and takes over that one's live range.

use std::collections::BTreeMap;

use super::liveness::{Liveness, Point, Segment};
use super::{Program, VReg};
use crate::base::{Budget, IndexVec};

/// How many segments may be compared for each operand, so that failing to unite stays linear.
const BUDGET: Budget<usize> = Budget::new(32, 0..=6400);
/// A range with more segments grows in a tree, since merging copies all of it.
const MOST_MERGED: Budget<usize> = Budget::new(48, 0..=4800);

/// A long live range that grows: each segment's end, by its start.
type Range = BTreeMap<Point, Point>;

#[derive(Default)]
pub struct Webs {
    /// Leads to the variable: at once, when `compute` is done.
    leaders: IndexVec<VReg, VReg>,
    followers: Vec<VReg>,
    /// Indexes `ranges`, for a variable that has its range there.
    range_of: IndexVec<VReg, Option<u32>>,
    ranges: Vec<(VReg, Range)>,
    /// For each of `copies` that is not of a constant, a key that ends in its index and sorts the likeliest first.
    by_frequency: Vec<u64>,
    segments: Vec<Segment>,
    merged: Vec<Segment>,
    copies: Vec<(VReg, VReg)>,
    /// Where those of each edge start, and where they all end.
    copy_starts: Vec<u32>,
}

impl Webs {
    #[inline]
    pub fn variable(&self, vreg: VReg) -> VReg {
        self.leaders[vreg]
    }

    /// The virtual registers that do not name their variable.
    pub fn followers(&self) -> &[VReg] {
        &self.followers
    }

    /// The variables of an edge's parameters and arguments, where the two differ.
    #[inline]
    pub fn copies_on(&self, edge: usize) -> &[(VReg, VReg)] {
        &self.copies[self.copy_starts[edge] as usize..self.copy_starts[edge + 1] as usize]
    }

    /// Those of all edges, in their order.
    pub fn copies(&self) -> &[(VReg, VReg)] {
        &self.copies
    }

    pub fn compute(&mut self, program: &Program, liveness: &mut Liveness) {
        self.leaders.as_vec_mut().clear();
        self.leaders.as_vec_mut().extend(program.vregs.indices());
        self.followers.clear();
        self.list_copies(program);
        if !self.by_frequency.is_empty() && !program.calls_setjmp {
            self.unite_all(program, liveness);
            self.drop_united_copies();
        }
    }

    fn list_copies(&mut self, program: &Program) {
        self.copies.clear();
        self.copy_starts.clear();
        self.by_frequency.clear();
        for edge in &program.edges {
            self.copy_starts.push(self.copies.len() as u32);
            if edge.args.is_empty() {
                continue;
            }
            for (param, arg) in program.bindings(edge).filter(|(param, arg)| param != arg) {
                if !program.is_constant(arg) {
                    self.by_frequency.push(u64::from(!edge.frequency.to_bits()) << 32 | self.copies.len() as u64);
                }
                self.copies.push((param, arg));
            }
        }
        self.copy_starts.push(self.copies.len() as u32);
    }

    fn drop_united_copies(&mut self) {
        let (mut next, mut kept) = (0, 0);
        for start in &mut self.copy_starts {
            while next < *start {
                let (param, arg) = self.copies[next as usize];
                let (param, arg) = (self.leaders[param], self.leaders[arg]);
                self.copies[kept as usize] = (param, arg);
                (next, kept) = (next + 1, kept + u32::from(param != arg));
            }
            *start = kept;
        }
        self.copies.truncate(kept as usize);
    }

    fn unite_all(&mut self, program: &Program, liveness: &mut Liveness) {
        self.by_frequency.sort_unstable();
        self.range_of.reset(None, program.vregs.len());
        let mut budget = BUDGET.get() * program.operands.len();
        for index in 0..self.by_frequency.len() {
            let (param, arg) = self.copies[self.by_frequency[index] as u32 as usize];
            let (param, arg) = (self.find(param), self.find(arg));
            if param != arg && budget > 0 {
                budget = budget.saturating_sub(self.try_unite(liveness, param, arg));
            }
        }
        for &follower in self.followers.iter().rev() {
            // Its leader was united later if at all, and so leads straight to the variable by now.
            self.leaders[follower] = self.leaders[self.leaders[follower]];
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
    fn try_unite(&mut self, liveness: &mut Liveness, a: VReg, b: VReg) -> usize {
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
        if self.segments.iter().any(overlaps) {
            return self.segments.len();
        }
        if range(large).is_none() && liveness.segments(large).len() <= MOST_MERGED.get() {
            merge(liveness.segments(large), &self.segments, &mut self.merged);
            liveness.replace(large, self.merged.drain(..));
        } else {
            let index = *self.range_of[large].get_or_insert_with(|| {
                let range = liveness.segments(large).iter().map(|segment| (segment.start, segment.end)).collect();
                self.ranges.push((large, range));
                self.ranges.len() as u32 - 1
            });
            self.segments.iter().for_each(|&segment| insert(&mut self.ranges[index as usize].1, segment));
        }
        self.leaders[small] = large;
        self.followers.push(small);
        self.segments.len()
    }
}

/// Merges two ranges that do not overlap, and joins the segments that touch.
fn merge<'a>(mut a: &'a [Segment], mut b: &'a [Segment], merged: &mut Vec<Segment>) {
    loop {
        let is_first = b.first().is_none_or(|b| a.first().is_some_and(|a| a.start < b.start));
        let Some(&next) = (if is_first { a.split_off_first() } else { b.split_off_first() }) else { return };
        match merged.last_mut() {
            Some(last) if last.end == next.start => last.end = next.end,
            _ => merged.push(next),
        }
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
