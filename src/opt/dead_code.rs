//! Removes the instructions and block parameters that no effect, branch or result depends on.

use rustc_hash::FxHashMap;

use super::context::{Change, Context};
use super::edit::retain;
use crate::analysis::Cfg;
use crate::base::IndexVec;
use crate::ir::{Block, Effect, Function, Value};

struct Liveness {
    is_live: IndexVec<Value, bool>,
    /// The blocks in which the sweep passed over something.
    doubtful: Vec<Block>,
    /// The block and index of each parameter that it passed over.
    params: FxHashMap<Value, (Block, usize)>,
    /// What is live, although the sweep may have passed over it.
    pending: Vec<Value>,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let (cfg, is_live) = (context.analyses.cfg(function), IndexVec::filled(false, function.value_count()));
    let mut liveness = Liveness { is_live, doubtful: Vec::new(), params: FxHashMap::default(), pending: Vec::new() };
    cfg.order().iter().rev().for_each(|&block| liveness.sweep(function, cfg, block));
    liveness.follow_back_edges(function, cfg);
    let (is_live, mut has_changed) = (|value| liveness.is_live[value], false);
    for &block in &liveness.doubtful {
        has_changed |= retain(&mut function[block].insts, is_live);
        if block != Block::ENTRY && !function[block].params.iter().copied().all(is_live) {
            retain_params(function, cfg, block, is_live);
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

impl Liveness {
    /// Going backwards, each use is met before its definition, unless it is on an edge that closes a cycle.
    fn sweep(&mut self, function: &Function, cfg: &Cfg, block: Block) {
        let (data, is_live, mut is_doubtful) = (&function[block], &mut self.is_live, false);
        data.terminator.selector().iter().chain(&function[data.terminator.list()]).for_each(|&it| is_live[it] = true);
        for &inst in data.insts.iter().rev() {
            if is_live[inst] || function[inst].effect() == Effect::Acts {
                is_live[inst] = true;
                function.for_each_operand(inst, |operand| is_live[operand] = true);
            } else {
                is_doubtful = true;
            }
        }
        for (index, &param) in data.params.iter().enumerate().filter(|_| block != Block::ENTRY) {
            if !is_live[param] {
                self.params.insert(param, (block, index));
                is_doubtful = true;
                continue;
            }
            for from in cfg.predecessors(block) {
                let arg = function[from.edge(function).args][index];
                if cfg.rank(from.block) < cfg.rank(block) {
                    is_live[arg] = true;
                } else {
                    self.pending.push(arg);
                }
            }
        }
        self.doubtful.extend(is_doubtful.then_some(block));
    }

    fn follow_back_edges(&mut self, function: &Function, cfg: &Cfg) {
        while let Some(value) = self.pending.pop() {
            if std::mem::replace(&mut self.is_live[value], true) {
                continue;
            }
            function.for_each_operand(value, |operand| self.pending.push(operand));
            if let Some(&(block, index)) = self.params.get(&value) {
                let args = cfg.predecessors(block).iter().map(|from| function[from.edge(function).args][index]);
                self.pending.extend(args);
            }
        }
    }
}
