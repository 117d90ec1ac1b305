//! Lowers a switch to a binary search over clusters of keys. A cluster is a range, a bit mask or a jump table.

use rustc_hash::FxHashMap;

use super::Selector;
use super::condition::register_test;
use crate::base::Budget;
use crate::ir::{BinaryOp, Cell, Edge, Extension, Inst, Switch, Terminator, Type};
use crate::regalloc::VReg;
use crate::x64::assembler::{Alu, Cc, Size};
use crate::x64::machine::{Constant, Flags, Input, Op, Test, TestKind};

/// The fewest ranges that are worth a table, and the most entries that a table may spend on each.
const LEAST_FOR_TABLE: Budget<usize> = Budget::new(5, 2..=500);
const MOST_ENTRIES_A_RANGE: Budget<u64> = Budget::new(10, 1..=200);
const LEAST_FOR_MASK: Budget<usize> = Budget::new(3, 2..=100);
/// Up to this many clusters are tried in turn.
const MOST_IN_TURN: Budget<usize> = Budget::new(3, 1..=100);

type Exit = (Edge, f32);

/// Consecutive keys with one destination.
#[derive(Clone, Copy)]
struct Range {
    low: u64,
    high: u64,
    edge: Edge,
    frequency: f32,
}

/// One switch on its way to branches.
struct Lowering {
    size: Size,
    /// Zero-extended.
    value: VReg,
    default: Edge,
    default_frequency: f32,
}

/// The least and the greatest key that the value can still be.
type Bounds = (u64, u64);

fn frequency(ranges: &[Range]) -> f32 {
    ranges.iter().map(|range| range.frequency).sum()
}

fn span(ranges: &[Range]) -> Bounds {
    (ranges[0].low, ranges[ranges.len() - 1].high)
}

fn fits_mask(ranges: &[Range]) -> bool {
    let (low, high) = span(ranges);
    high - low < 64 && ranges.iter().all(|range| range.edge == ranges[0].edge)
}

/// Takes the longest dense run each time. The search gives up where a run is far too sparse, which keeps it linear.
fn cluster(mut ranges: &[Range]) -> Vec<&[Range]> {
    let mut clusters = Vec::new();
    while let Some(first) = ranges.first() {
        let entries = |count: usize| ranges[count - 1].high - first.low;
        let room = |count: usize| MOST_ENTRIES_A_RANGE.get() * count as u64;
        let tried = (1..=ranges.len()).take_while(|&count| entries(count) < room(count) + 256);
        let table = tried.filter(|&count| count >= LEAST_FOR_TABLE.get() && entries(count) < room(count)).last();
        let mask = (1..=ranges.len()).take_while(|&count| fits_mask(&ranges[..count])).last();
        let count = table.max(mask.filter(|&count| count >= LEAST_FOR_MASK.get())).unwrap_or(1);
        clusters.extend(ranges.split_off(..count));
    }
    clusters
}

impl Selector<'_> {
    pub(super) fn select_switch(&mut self, switch: &Switch) {
        let (ranges, (default, default_frequency)) = self.ranges(switch);
        if ranges.is_empty() {
            return self.terminate(Op::Jump, &[(default, default_frequency)]);
        }
        let value = if switch.ty == Type::I32 { self.zero_extended(switch.value) } else { self.vreg(switch.value) };
        let target = &self.function[default.block];
        let is_exhaustive = target.insts.is_empty() && target.terminator == Terminator::Unreachable;
        let bounds = if is_exhaustive { span(&ranges) } else { (0, self.greatest(switch)) };
        let clusters = cluster(&ranges);
        let default_frequency = default_frequency / clusters.len() as f32;
        self.search(&Lowering { size: switch.ty.into(), value, default, default_frequency }, &clusters, bounds);
    }

    fn greatest(&self, switch: &Switch) -> u64 {
        match self.function[switch.value] {
            Inst::Binary { op: BinaryOp::And, rhs, .. } if let Some(mask) = self.function.as_constant(rhs) => mask,
            Inst::Load { cell: Cell::I8, extension: Extension::Zero, .. } => 0xff,
            _ => switch.ty.mask(),
        }
    }

    /// The keys that do not lead to the default, and the default. Edges that do the same become equal.
    fn ranges(&self, switch: &Switch) -> (Vec<Range>, Exit) {
        let mut distinct = FxHashMap::default();
        let mut canonical = |edge: Edge| *distinct.entry((edge.block, &self.function[edge.args])).or_insert(edge);
        let mut default = self.exit(switch.keys.len());
        canonical(default.0);
        let mut ranges: Vec<Range> = Vec::new();
        for (index, &key) in switch.keys.iter().enumerate() {
            let (edge, frequency) = self.exit(index);
            let edge = canonical(edge);
            match ranges.last_mut() {
                _ if edge == default.0 => default.1 += frequency,
                Some(last) if last.edge == edge && last.high + 1 == key => {
                    (last.high, last.frequency) = (key, last.frequency + frequency);
                }
                _ => ranges.push(Range { low: key, high: key, edge, frequency }),
            }
        }
        (ranges, default)
    }

    /// Each level halves the clusters, so the recursion is shallow.
    fn search(&mut self, switch: &Lowering, clusters: &[&[Range]], bounds: Bounds) {
        let total =
            |clusters: &[&[Range]]| clusters.iter().map(|ranges| frequency(ranges) + switch.default_frequency).sum();
        if clusters.len() <= MOST_IN_TURN.get() {
            let (first, rest) = (clusters[0], &clusters[1..]);
            let miss =
                if rest.is_empty() { (switch.default, switch.default_frequency) } else { self.new_block(total(rest)) };
            self.try_cluster(switch, first, bounds, miss, rest.is_empty());
            if !rest.is_empty() {
                self.open_block(miss.0.block);
                self.search(switch, rest, bounds);
            }
            return;
        }
        let (lower, upper) = clusters.split_at(clusters.len() / 2);
        let (pivot, exits) = (upper[0][0].low, [self.new_block(total(lower)), self.new_block(total(upper))]);
        self.branch(switch.size, switch.value, Cc::Below, pivot, exits);
        self.open_block(exits[0].0.block);
        self.search(switch, lower, (bounds.0, pivot - 1));
        self.open_block(exits[1].0.block);
        self.search(switch, upper, (pivot, bounds.1));
    }

    /// Goes to a cluster's destinations, or to `miss` for a key outside its span.
    fn try_cluster(&mut self, switch: &Lowering, ranges: &[Range], bounds: Bounds, miss: Exit, is_last: bool) {
        let (mut low, mut high) = span(ranges);
        let hit = (ranges[0].edge, frequency(ranges));
        if ranges.len() == 1 && low == high {
            return self.branch(switch.size, switch.value, Cc::Equal, low, [hit, miss]);
        }
        let is_mask = ranges.len() > 1 && fits_mask(ranges);
        if is_last && ranges.len() > 1 {
            // A few more entries, which lead to the default, save the subtraction or the range check.
            let slack = if is_mask { 63 - (high - low) } else { (high - low).max(8) };
            if bounds.1.saturating_sub(high).saturating_add(low) <= slack && !is_mask {
                high = high.max(bounds.1);
            }
            if low <= slack {
                low = 0;
            }
        }
        let index = self.rebased(switch, low);
        if ranges.len() == 1 {
            return self.branch(switch.size, index, Cc::BelowEqual, high - low, [hit, miss]);
        }
        let is_checked = !is_last || bounds.0 < low || bounds.1 > high;
        if !is_mask {
            // Without the check the edge stays, never taken, so that its target keeps a predecessor.
            let miss = if is_checked { miss } else { (miss.0, 0.0) };
            return self.jump_table(switch, ranges, (low, high), index, miss, is_checked);
        }
        if is_checked {
            let inside = self.new_block(hit.1 + switch.default_frequency);
            self.branch(switch.size, index, Cc::BelowEqual, high - low, [inside, miss]);
            self.open_block(inside.0.block);
        }
        let mask = ranges.iter().flat_map(|range| range.low..=range.high).fold(0, |mask, key| mask | 1 << (key - low));
        let (lhs, rhs) = (Input::Register(self.integer(mask)), Input::Register(index));
        let test = Test { kind: TestKind::Bit, size: Size::Qword, lhs, rhs, flags: Flags::One(Cc::Below) };
        self.terminate(Op::Branch { test }, &[hit, (switch.default, switch.default_frequency)]);
    }

    /// The value less `low`.
    fn rebased(&mut self, switch: &Lowering, low: u64) -> VReg {
        match key_immediate(switch.size, low.wrapping_neg()) {
            Some(0) => switch.value,
            Some(amount) => {
                let (lhs, rhs) = (switch.value, Input::Immediate(amount));
                self.compute(|result| Op::Alu { op: Alu::Add, result, lhs, rhs, size: switch.size })
            }
            None => {
                let amount = self.integer(low.wrapping_neg());
                self.combine(Alu::Add, switch.size, switch.value, amount)
            }
        }
    }

    fn branch(&mut self, size: Size, value: VReg, cc: Cc, key: u64, exits: [Exit; 2]) {
        let test = match key_immediate(size, key) {
            Some(key) => register_test(cc, size, value, key),
            None => {
                let (lhs, rhs) = (Input::Register(value), Input::Register(self.integer(key)));
                Test { kind: TestKind::Compare, size, lhs, rhs, flags: Flags::One(cc) }
            }
        };
        self.terminate(Op::Branch { test }, &exits);
    }

    fn jump_table(
        &mut self,
        switch: &Lowering,
        ranges: &[Range],
        (low, high): Bounds,
        index: VReg,
        miss: Exit,
        is_checked: bool,
    ) {
        let mut exits = vec![miss];
        let mut numbers: FxHashMap<_, u32> = exits.iter().map(|exit| ((exit.0.block, exit.0.args), 0)).collect();
        let mut number = |edge: Edge, frequency: f32| {
            let number = *numbers.entry((edge.block, edge.args)).or_insert_with(|| {
                exits.push((edge, 0.0));
                exits.len() as u32 - 1
            });
            exits[number as usize].1 += frequency;
            number
        };
        let table = &mut self.machine.jump_tables;
        let (first, len) = (table.len(), (high - low) as usize + 1);
        for (start, end, range) in
            ranges.iter().map(|range| ((range.low - low) as usize, (range.high - low) as usize + 1, range))
        {
            if table.len() < first + start {
                table.resize(first + start, number(switch.default, switch.default_frequency / len as f32));
            }
            table.resize(first + end, number(range.edge, range.frequency));
        }
        if table.len() < first + len {
            table.resize(first + len, number(switch.default, switch.default_frequency / len as f32));
        }
        let table = self.constant(Type::I64, Constant::JumpTable(first as u32));
        self.terminate(Op::JumpTable { index, table, first: first as u32, len: len as u32, is_checked }, &exits);
    }
}

fn key_immediate(size: Size, key: u64) -> Option<i32> {
    if size == Size::Dword { Some(key as i32) } else { i32::try_from(key as i64).ok() }
}
