//! Finds the choices by which a loop steers itself through memory, as the walk down a heap or a tree does.
//!
//! There each round's choice gives the address of the load that decides the next. With a select every load waits for the
//! one before. With a branch the processor guesses and starts it early, which hides most of a miss in the cache.

use std::cell::OnceCell;

use smallvec::{SmallVec, smallvec};

use crate::analysis::{Cfg, Loops};
use crate::base::{Budget, IndexVec};
use crate::ir::{BinaryOp, Block, Definition, Function, Inst, Module, Value};

/// How many values the search from one condition looks at.
const MOST_STEPS: Budget<usize> = Budget::new(48, 1..=1000);
/// A table of up to this many bytes is taken to stay in the cache.
const SMALL_TABLE: u64 = 32 << 10;

pub struct Chases<'a> {
    module: &'a Module,
    cfg: &'a Cfg,
    loops: &'a Loops,
    /// The block of each value, and for a parameter its index there.
    homes: OnceCell<IndexVec<Value, Option<(Block, u32)>>>,
}

impl<'a> Chases<'a> {
    pub fn new(module: &'a Module, cfg: &'a Cfg, loops: &'a Loops) -> Self {
        Self { module, cfg, loops, homes: OnceCell::new() }
    }

    /// Whether a condition in `block` depends on a load whose address depends on one of the values that it chooses.
    pub fn steers_itself(&self, function: &Function, block: Block, condition: Value, chosen: &[Value]) -> bool {
        let Some(id) = self.loops.innermost(block) else { return false };
        let homes = self.homes.get_or_init(|| self.find_homes(function));
        // Each value comes with whether the way to it has passed such a load.
        let mut seen: SmallVec<[(Value, bool); 32]> = smallvec![(condition, false)];
        for index in 0..MOST_STEPS.get() {
            let Some(&(value, mut is_address)) = seen.get(index) else { break };
            if is_address && chosen.contains(&value) {
                return true;
            }
            let home = homes.get(value.index()).copied().flatten();
            if home.is_some_and(|(home, _)| self.loops.innermost(home) != Some(id)) {
                continue;
            }
            is_address |= matches!(function[value], Inst::Load { address, .. } if !self.is_cached(function, address));
            let mut reach = |operand: Value| {
                if seen.len() < MOST_STEPS.get()
                    && !function[operand].is_leaf()
                    && !seen.contains(&(operand, is_address))
                {
                    seen.push((operand, is_address));
                }
            };
            match (function[value], home) {
                (Inst::Param { .. }, Some((home, place))) => {
                    for from in self.cfg.predecessors(home).iter().take(MOST_STEPS.get()) {
                        // A branch that has become a jump has lost an edge.
                        let edge = function[from.block].terminator.edges().get(from.edge as usize);
                        edge.filter(|edge| edge.block == home)
                            .inspect(|edge| reach(function[edge.args][place as usize]));
                    }
                }
                (Inst::Call { .. }, _) => {}
                _ => function.for_each_operand(value, reach),
            }
        }
        false
    }

    fn find_homes(&self, function: &Function) -> IndexVec<Value, Option<(Block, u32)>> {
        let mut homes = IndexVec::filled(None, function.value_count());
        for &block in self.cfg.order() {
            let values = function[block].params.iter().chain(&function[block].insts);
            values.zip(0..).for_each(|(&value, index)| homes[value] = Some((block, index)));
        }
        homes
    }

    fn is_cached(&self, function: &Function, address: Value) -> bool {
        let is_small = |leaf: Value| match function[leaf] {
            Inst::SlotAddress { slot, .. } => u64::from(function.slots[slot].size) <= SMALL_TABLE,
            Inst::Address { symbol, .. } if let Definition::Data(data) = &self.module.symbols[symbol].definition => {
                data.items.len() <= MOST_STEPS.get() && data.size() <= SMALL_TABLE
            }
            _ => false,
        };
        matches!(function[address], Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if is_small(lhs) || is_small(rhs))
    }
}
