//! A guess at how often each block and edge runs, and an order of the blocks that keeps each loop together.

use super::{Cfg, Dominators, LoopId, Loops};
use crate::base::{Budget, IndexVec};
use crate::ir::{Attribute, Block, Condition, Function, Inst, SignatureId, Terminator, Type, Value};

/// How often a loop is taken to go round.
const TRIPS: f32 = 8.0;
/// A loop around a switch interprets something, and goes round until each case has run this often.
const TRIPS_A_CASE: f32 = 0.75;
/// The weight of an edge that can only end in a trap or a cold call, where an ordinary edge weighs 1.
const DOOMED: f32 = 1.0 / 2048.0;
/// The odds of an overflow or a NaN.
const RARELY: f32 = 0.05;
/// Frequencies stay in this range, however deep the nesting.
const LEAST: f32 = 1e-6;
const MOST: f32 = 1e9;
/// An edge that leaves more loops than this at once is taken to leave only the innermost ones.
const MOST_LOOPS_LEFT: Budget<usize> = Budget::new(8, 1..=100);

#[derive(Clone, Copy, Default)]
struct BlockProfile {
    frequency: f32,
    first_edge: u32,
    edge_count: u32,
    /// That of all its edges.
    weight: f32,
    /// One if it calls, and less the further down the dominator tree the nearest call is.
    calling: f32,
    is_doomed: bool,
    returns: bool,
}

#[derive(Clone, Copy)]
struct EdgeProfile {
    to: Block,
    weight: f32,
    /// Zero and `None` until its block has a frequency.
    frequency: f32,
    outermost_left: Option<LoopId>,
}

#[derive(Clone, Copy, Default)]
struct LoopProfile {
    size: u32,
    /// Where its next block goes in the order, and in the end where it stops.
    cursor: u32,
    height: u32,
    entries: f32,
    exits: f32,
    /// How many edges its widest switch has.
    cases: u32,
}

#[derive(Default)]
pub struct Profile {
    order: Vec<Block>,
    blocks: IndexVec<Block, BlockProfile>,
    loops: IndexVec<LoopId, LoopProfile>,
    edges: Vec<EdgeProfile>,
}

impl Profile {
    pub fn compute(&mut self, function: &Function, cfg: &Cfg, dominators: &Dominators, loops: &Loops) {
        self.blocks.reset(BlockProfile::default(), function.blocks.len());
        self.loops.reset(LoopProfile::default(), loops.len());
        self.edges.clear();
        self.arrange(cfg, loops);
        for index in (0..self.order.len()).rev() {
            let block = self.order[index];
            self.weigh_edges(function, cfg, loops, block);
            self.find_calls(function, dominators, block);
        }
        for index in 0..self.order.len() {
            let block = self.order[index];
            self.blocks[block].frequency = self.arrivals(cfg, loops, block);
            self.share_out(loops, block);
        }
    }

    /// The reachable blocks. Only an edge that closes a cycle leads to an earlier one, and each loop is one stretch.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The index in [`Self::order`] after a loop's last block.
    pub fn loop_end(&self, id: LoopId) -> usize {
        self.loops[id].cursor as usize
    }

    /// How many levels of loops lie inside this one.
    pub fn loop_height(&self, id: LoopId) -> u32 {
        self.loops[id].height
    }

    /// Runs for each call of the function.
    pub fn frequency(&self, block: Block) -> f32 {
        self.blocks[block].frequency
    }

    pub fn edge_frequency(&self, block: Block, edge: usize) -> f32 {
        self.edges[self.blocks[block].first_edge as usize + edge].frequency
    }

    /// Keeps reverse postorder, except that a loop's header sets aside room for the whole loop.
    fn arrange(&mut self, cfg: &Cfg, loops: &Loops) {
        self.order.clear();
        self.order.extend_from_slice(cfg.order());
        if loops.is_empty() {
            return;
        }
        for id in cfg.order().iter().filter_map(|&block| loops.innermost(block)) {
            self.loops[id].size += 1;
        }
        for id in loops.ids() {
            if let Some(parent) = loops[id].parent {
                let LoopProfile { size, height, .. } = self.loops[id];
                self.loops[parent].size += size;
                self.loops[parent].height = self.loops[parent].height.max(height + 1);
            }
        }
        let mut outside = 0;
        for &block in cfg.order() {
            let mut claim = |all: &mut IndexVec<LoopId, LoopProfile>, within: Option<LoopId>, count: u32| {
                let cursor = within.map_or(&mut outside, |id| &mut all[id].cursor);
                *cursor += count;
                *cursor - count
            };
            if let Some(id) = loops.headed_by(block) {
                let size = self.loops[id].size;
                self.loops[id].cursor = claim(&mut self.loops, loops[id].parent, size);
            }
            self.order[claim(&mut self.loops, loops.innermost(block), 1) as usize] = block;
        }
    }

    /// The blocks after this one are done.
    fn weigh_edges(&mut self, function: &Function, cfg: &Cfg, loops: &Loops, block: Block) {
        let (terminator, first) = (&function[block].terminator, self.edges.len());
        let stated = |weight: u32| (weight as f32).max(DOOMED);
        let is_doomed = match *terminator {
            Terminator::Jump(edge) => self.add_edge(block, edge.block, 1.0),
            Terminator::Branch { condition, edges, odds } => {
                let [yes, no] = [edges[0].block, edges[1].block];
                let weights = odds.weights().map(|weights| weights.map(stated)).unwrap_or_else(|| {
                    let weight = |to: Block| self.weight(function, cfg, loops, block, to);
                    [weight(yes) * guess_odds(function, condition), weight(no)]
                });
                self.add_edge(block, yes, weights[0]) & self.add_edge(block, no, weights[1])
            }
            Terminator::Invoke([normal, unwind]) => {
                let is_doomed = self.add_edge(block, normal.block, 1.0);
                self.add_edge(block, unwind.block, DOOMED);
                is_doomed
            }
            Terminator::Switch(ref switch) => {
                if let Some(id) = loops.innermost(block) {
                    self.loops[id].cases = self.loops[id].cases.max(switch.edges.len() as u32);
                }
                let mut is_doomed = true;
                for (index, edge) in switch.edges.iter().enumerate() {
                    let weight = switch.weights.get(index).copied().map(stated);
                    let weight = weight.unwrap_or_else(|| self.weight(function, cfg, loops, block, edge.block));
                    is_doomed &= self.add_edge(block, edge.block, weight);
                }
                is_doomed
            }
            _ => !terminator.returns(),
        };
        let profile = &mut self.blocks[block];
        (profile.first_edge, profile.edge_count) = (first as u32, (self.edges.len() - first) as u32);
        (profile.is_doomed, profile.returns) = (is_doomed, terminator.returns());
    }

    /// Says whether its target is doomed.
    #[inline(always)]
    fn add_edge(&mut self, from: Block, to: Block, weight: f32) -> bool {
        self.edges.push(EdgeProfile { to, weight, frequency: 0.0, outermost_left: None });
        self.blocks[from].weight += weight;
        self.blocks[to].is_doomed
    }

    fn find_calls(&mut self, function: &Function, dominators: &Dominators, block: Block) {
        let calls = function[block].insts.iter().filter_map(|&inst| match function[inst] {
            Inst::Call { signature, .. } => Some(signature),
            _ => None,
        });
        let profile = &mut self.blocks[block];
        if calls.clone().next().is_some() {
            profile.calling = 1.0;
            let is_cold = |signature: SignatureId| function[signature].has(Attribute::Cold);
            profile.is_doomed |= function.has_call(Attribute::Cold) && calls.into_iter().any(is_cold);
        }
        let calling = if profile.is_doomed { 0.0 } else { 0.8 * profile.calling };
        if let Some(parent) = dominators.parent(block).map(|parent| &mut self.blocks[parent]) {
            parent.calling = if calling > parent.calling { calling } else { parent.calling };
        }
    }

    fn arrivals(&mut self, cfg: &Cfg, loops: &Loops, block: Block) -> f32 {
        let mut total = if block == Block::ENTRY { 1.0 } else { 0.0 };
        for from in cfg.predecessors(block) {
            let edge = &mut self.edges[(self.blocks[from.block].first_edge + from.edge) as usize];
            // A loop is left as often as it is entered.
            if let Some(left) = edge.outermost_left {
                edge.frequency *= self.loops[left].entries / self.loops[left].exits;
            }
            total += edge.frequency;
        }
        if let Some(id) = loops.headed_by(block) {
            self.loops[id].entries = total;
            total *= TRIPS.max(TRIPS_A_CASE * self.loops[id].cases as f32);
        }
        total.clamp(LEAST, MOST)
    }

    /// Divides a block's frequency among its edges.
    fn share_out(&mut self, loops: &Loops, block: Block) {
        let BlockProfile { frequency, first_edge, edge_count, weight, .. } = self.blocks[block];
        let (scale, is_in_loop) = (frequency / weight, loops.innermost(block).is_some());
        for edge in &mut self.edges[first_edge as usize..][..edge_count as usize] {
            edge.frequency = edge.weight * scale;
            if is_in_loop && let Some(left) = outermost_left(loops, block, edge.to) {
                edge.outermost_left = Some(left);
                self.loops[left].exits += edge.frequency;
            }
        }
    }

    #[inline]
    fn weight(&self, function: &Function, cfg: &Cfg, loops: &Loops, from: Block, to: Block) -> f32 {
        let BlockProfile { is_doomed, calling, returns, .. } = self.blocks[to];
        if is_doomed {
            DOOMED
        } else if loops.innermost(from).is_some_and(|id| !loops.contains(id, to)) {
            1.0 / (TRIPS - 1.0)
        } else if cfg.predecessors(to).len() > 1 {
            1.0
        } else if calling == 1.0 {
            0.45
        } else if is_optional(function, cfg, from) {
            1.0 - 0.55 * calling
        } else if returns {
            0.6
        } else {
            1.0
        }
    }
}

/// Whether a block's branch can go straight to a join, as that of an `if` without an `else` does.
fn is_optional(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let Terminator::Branch { edges, .. } = &function[block].terminator else { return false };
    edges.iter().any(|edge| cfg.predecessors(edge.block).len() > 1 && function[edge.block].terminator.edges().len() > 1)
}

/// The outermost loop that an edge leaves.
fn outermost_left(loops: &Loops, from: Block, to: Block) -> Option<LoopId> {
    let around = std::iter::successors(loops.innermost(from), |&id| loops[id].parent);
    around.take(MOST_LOOPS_LEFT.get()).take_while(|&id| !loops.contains(id, to)).last()
}

/// How much likelier a condition is to hold than to fail: pointers differ, numbers are not negative and do not overflow.
fn guess_odds(function: &Function, condition: Value) -> f32 {
    use Condition::*;
    let (condition, ty, rhs) = match function[condition] {
        Inst::Compare { condition, ty, rhs, .. } => (condition, ty, rhs),
        Inst::Result { of, .. } if matches!(function[of], Inst::Overflow { .. }) => return RARELY,
        _ => return 1.0,
    };
    let with_zero = function.as_constant(rhs) == Some(0);
    match condition {
        Equal if ty != Type::I32 => 0.55,
        NotEqual if ty != Type::I32 => 1.0 / 0.55,
        SignedLess | SignedLessEqual if with_zero => 0.5,
        SignedGreater | SignedGreaterEqual if with_zero => 2.0,
        Unordered => RARELY,
        _ => 1.0,
    }
}
