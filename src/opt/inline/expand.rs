//! Puts each chosen call's body in its place, and that body's results in the place of the call's.

use rustc_hash::FxHashMap;

use super::graft::graft;
use super::site::Site;
use crate::base::BitSet;
use crate::ir::{Block, Function, Inst, Module, Value, Values};
use crate::opt::context::Change;
use crate::opt::edit::Replacements;
use crate::opt::program::direct_callee;

struct Expander<'a> {
    function: &'a mut Function,
    module: &'a Module,
    chosen: &'a BitSet<Value>,
    replacements: Replacements,
    /// The results of the calls and landing pads that are gone, if they had more than one.
    several: FxHashMap<Value, Values>,
    change: Change,
}

/// `blocks` must be in reverse postorder, so that what replaces a result is known before any use of it is met.
pub fn expand(function: &mut Function, module: &Module, blocks: &[Block], chosen: &BitSet<Value>) -> Change {
    let (replacements, several) = (Replacements::new(function), FxHashMap::default());
    let mut expander = Expander { function, module, chosen, replacements, several, change: Change::Nothing };
    blocks.iter().for_each(|&block| expander.visit(block));
    expander.replacements.apply_to_variables(expander.function);
    expander.change
}

impl Expander<'_> {
    fn visit(&mut self, mut block: Block) {
        let ending_call = self.function.ending_call(block);
        let mut insts = std::mem::take(&mut self.function[block].insts);
        if !insts.iter().any(|&inst| self.chosen.contains(inst) || self.further_result(inst).is_some()) {
            for &inst in insts.iter().filter(|_| self.change != Change::Nothing) {
                self.function.map_operands(inst, |operand| self.replacements.get(operand));
            }
            std::mem::swap(&mut self.function[block].insts, &mut insts);
        }
        for &inst in &insts {
            if let Some(result) = self.further_result(inst) {
                self.replacements.set(inst, result);
                continue;
            }
            self.function.map_operands(inst, |operand| self.replacements.get(operand));
            if self.chosen.contains(inst) {
                block = self.inline(block, inst, ending_call == Some(inst));
            } else {
                self.function[block].insts.push(inst);
            }
        }
        self.function.map_terminator_operands(block, |operand| self.replacements.get(operand));
    }

    /// Gives the block in which the caller goes on.
    fn inline(&mut self, block: Block, call: Value, ends_block: bool) -> Block {
        let callee = direct_callee(self.function, call).and_then(|id| self.module.symbols[id].function());
        let site = Site::open(self.function, block, call, ends_block);
        if let Some(handler) = &site.handler {
            self.replace(handler.pad, self.function[handler.block].params.clone());
        }
        let returns = graft(self.function, self.module, callee.expect("a chosen call has a known callee"), &site);
        let (rest, results) = site.close(self.function, returns);
        self.replace(call, results);
        self.change = Change::Flow;
        rest
    }

    fn replace(&mut self, value: Value, results: Values) {
        results.first().into_iter().for_each(|&first| self.replacements.set(value, first));
        if results.len() > 1 {
            self.several.insert(value, results);
        }
    }

    /// What stands for an instruction that names a further result of something that is gone.
    #[inline]
    fn further_result(&self, inst: Value) -> Option<Value> {
        let Inst::Result { of, index, .. } = self.function[inst] else { return None };
        Some(self.several.get(&of)?[usize::from(index)])
    }
}
