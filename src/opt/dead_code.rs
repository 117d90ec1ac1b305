//! Removes the instructions and block parameters that no effect, branch or result depends on.

use super::context::{Change, Context};
use crate::analysis::Cfg;
use crate::base::{BitSet, IndexVec};
use crate::ir::{Block, Effect, Function, Inst, Value};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let cfg = context.analyses.cfg(function);
    let live = find_live(function, cfg);
    let mut has_changed = false;
    for &block in cfg.order() {
        let count = function[block].insts.len();
        function[block].insts.retain(|&mut inst| live.contains(inst));
        has_changed |= function[block].insts.len() < count;
        if block != Block::ENTRY && !function[block].params.iter().all(|&param| live.contains(param)) {
            retain_params(function, cfg, block, |param| live.contains(param));
            has_changed = true;
        }
    }
    Change::Instructions.when(has_changed)
}

/// Removes some of a block's parameters, and their arguments.
pub fn retain_params(function: &mut Function, cfg: &Cfg, block: Block, keep: impl Fn(Value) -> bool) {
    let mut params = std::mem::take(&mut function[block].params);
    for from in cfg.predecessors(block) {
        let (args, mut len) = (from.edge(function).args, 0);
        for index in (0..params.len()).filter(|&index| keep(params[index])) {
            function[args][len] = function[args][index];
            len += 1;
        }
        function.truncate_list(args, len);
    }
    params.retain(|&mut param| keep(param));
    function[block].params = params;
}

fn find_live(function: &Function, cfg: &Cfg) -> BitSet<Value> {
    let mut live = BitSet::new(function.value_count());
    // Each parameter's block and index.
    let mut places = IndexVec::filled((Block::ENTRY, 0), function.value_count());
    let mut pending = Vec::with_capacity(function.value_count());
    for &block in cfg.order() {
        let data = &function[block];
        data.params.iter().zip(0u32..).for_each(|(&param, index)| places[param] = (block, index));
        pending.extend(data.insts.iter().filter(|&&inst| function[inst].effect() == Effect::Acts));
        pending.extend(data.terminator.selector());
        pending.extend(&function[data.terminator.list()]);
    }
    pending.retain(|&root| live.insert(root));
    while let Some(value) = pending.pop() {
        let mut reach = |operand: Value| pending.extend(live.insert(operand).then_some(operand));
        if let Inst::Param { .. } = function[value] {
            let (block, index) = places[value];
            cfg.predecessors(block).iter().for_each(|from| reach(function[from.edge(function).args][index as usize]));
        } else {
            function.for_each_operand(value, reach);
        }
    }
    live
}
