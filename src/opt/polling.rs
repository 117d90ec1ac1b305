//! Finds the loads that a loop may be waiting for.
//!
//! QBE IL has no `volatile`, so its frontends wait for a signal handler or another thread with plain loads. Reading such
//! a place once instead of in every round goes unnoticed only if the loop ends by itself, whatever it reads there.

use crate::analysis::{Aliases, Cfg, Location, LoopId, Loops, Writes};
use crate::base::{BitSet, Budget, IndexVec};
use crate::ir::{Block, Effect, Function, Inst, Value};

/// In a nest of loops with more stores, a load is taken to read from them all.
const MOST_STORES: Budget<usize> = Budget::new(32, 0..=3200);

pub struct Polling {
    /// The values that a branch or a check in a loop depends on: directly, as an address, or through memory.
    steering: BitSet<Value>,
    /// The loops with an exit that depends on a value which the loop itself carries from round to round.
    advancing: BitSet<LoopId>,
}

impl Polling {
    /// It looks only at `blocks`, which are all those of some `nests`: the outermost loops around each loop.
    pub fn new(
        function: &Function,
        (cfg, loops): (&Cfg, &Loops),
        (blocks, nests): (&[Block], &IndexVec<LoopId, Option<LoopId>>),
        homes: &IndexVec<Value, Option<Block>>,
        aliases: &Aliases,
    ) -> Self {
        let nest_of = |block: Block| nests[loops.innermost(block)?];
        let mut stores: IndexVec<LoopId, Vec<Value>> = IndexVec::filled(Vec::new(), loops.len());
        let (mut pending, mut params) = (Vec::new(), IndexVec::filled(0, function.value_count()));
        for (block, nest) in blocks.iter().filter_map(|&block| Some((block, nest_of(block)?))) {
            pending.extend(function[block].terminator.selector());
            function[block].params.iter().zip(0u32..).for_each(|(&param, index)| params[param] = index);
            for &inst in &function[block].insts {
                match function[inst] {
                    Inst::Store { .. } | Inst::Blit { .. } => stores[nest].push(inst),
                    Inst::Check { .. } => pending.push(inst),
                    _ => {}
                }
            }
        }
        let mut steering = BitSet::new(function.value_count());
        while let Some(value) = pending.pop() {
            let Some((home, nest)) = homes[value].and_then(|home| Some((home, nest_of(home)?))) else { continue };
            if !steering.insert(value) {
                continue;
            }
            if let Inst::Param { .. } = function[value] {
                let index = params[value] as usize;
                pending.extend(cfg.predecessors(home).iter().map(|from| function[from.edge(function).args][index]));
            }
            function.for_each_operand(value, |operand| pending.push(operand));
            let read = match function[value] {
                Inst::Load { cell, address, offset, .. } => Location::new(function, address, offset, cell.bytes()),
                Inst::Blit { from, size, .. } => Location::new(function, from, 0, size),
                _ => continue,
            };
            let takes_all = stores[nest].len() > MOST_STORES.get();
            let feeds = |store: &mut Value| aliases.may_change(function, Writes::of(function, &function[*store]), read);
            pending.extend(stores[nest].extract_if(.., |store| takes_all || feeds(store)));
        }
        Self { steering, advancing: find_advancing(function, blocks, loops) }
    }

    pub fn may_wait_for(&self, id: LoopId, load: Value) -> bool {
        self.steering.contains(load) || !self.advancing.contains(id)
    }
}

fn find_advancing(function: &Function, blocks: &[Block], loops: &Loops) -> BitSet<LoopId> {
    let mut advancing = BitSet::new(loops.len());
    // The loop of each value that is computed from the parameters of that loop's header.
    let mut carried: IndexVec<Value, Option<LoopId>> = IndexVec::filled(None, function.value_count());
    for &block in blocks {
        let Some(id) = loops.innermost(block) else { continue };
        if loops[id].header == block {
            function[block].params.iter().for_each(|&param| carried[param] = Some(id));
        }
        for &inst in function[block].insts.iter().filter(|&&inst| function[inst].effect() != Effect::Acts) {
            let mut is_carried = false;
            function.for_each_operand(inst, |operand| is_carried |= carried[operand] == Some(id));
            carried[inst] = is_carried.then_some(id);
        }
        let terminator = &function[block].terminator;
        if terminator.selector().is_some_and(|selector| carried[selector] == Some(id))
            && terminator.edges().iter().any(|edge| !loops.contains(id, edge.block))
        {
            advancing.insert(id);
        }
    }
    advancing
}
