//! The values of loops that are used outside them.

use rustc_hash::FxHashMap;

use crate::analysis::{Cfg, LoopId, Loops};
use crate::base::BitSet;
use crate::ir::debug::Expression;
use crate::ir::{Block, Function, Value};
use crate::opt::debug;
use crate::opt::edit::find_homes;

pub struct LiveOuts {
    is_live_out: BitSet<Value>,
    /// The parameters that have taken over the uses outside a loop.
    replacements: FxHashMap<Value, (LoopId, Value)>,
    old_blocks: usize,
}

impl LiveOuts {
    pub fn new(function: &Function, cfg: &Cfg, loops: &Loops) -> Self {
        let homes = find_homes(function, cfg.order());
        let mut is_live_out = BitSet::new(function.value_count());
        for &block in cfg.order() {
            let mut note = |operand: Value, user: Block| {
                if homes[operand].is_some_and(|home| loops.innermost(home) != loops.innermost(user)) {
                    is_live_out.insert(operand);
                }
            };
            function[block].insts.iter().for_each(|&inst| function.for_each_operand(inst, |it| note(it, block)));
            function.for_each_terminator_operand(block, |operand| note(operand, block));
            for edge in function[block].terminator.edges() {
                function[edge.args].iter().for_each(|&arg| note(arg, edge.block));
            }
        }
        Self { is_live_out, replacements: FxHashMap::default(), old_blocks: function.blocks.len() }
    }

    /// Whether a value is used in another loop than its own, or passed to one.
    pub fn contains(&self, value: Value) -> bool {
        self.is_live_out.has(value)
    }

    pub fn set(&mut self, value: Value, home: LoopId, replacement: Value) {
        self.replacements.insert(value, (home, replacement));
    }

    /// To be called once all loops are done, which must have been taken last to first.
    pub fn replace(self, function: &mut Function, cfg: &Cfg, loops: &Loops) {
        let old = cfg.order().iter().map(|&block| (block, loops.innermost(block)));
        let new = (self.old_blocks..function.blocks.len()).map(|index| (Block::new(index), None));
        for (block, within) in old.chain(new).filter(|_| !self.replacements.is_empty()) {
            let replaced = |value: Value| match self.replacements.get(&value) {
                Some(&(home, param)) if Some(home) != within => param,
                _ => value,
            };
            for index in 0..function[block].insts.len() {
                function.map_operands(function[block].insts[index], replaced);
            }
            function.map_terminator_operands(block, replaced);
            debug::redirect(function, block, |function, value| Expression::of(function, replaced(value)));
        }
        debug::drop_lost_values(function);
    }
}
