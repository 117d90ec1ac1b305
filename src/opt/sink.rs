//! Moves arithmetic down to where it is needed.
//!
//! An instruction that only some paths use goes to the block that those share, unless that runs more often. A step such
//! as `p + 1` goes just before its first use: `p` is then dead by the time the sum needs a register.

use smallvec::SmallVec;

use super::context::{Change, Context};
use super::edit::retain;
use crate::analysis::{Cfg, Dominators, Loops};
use crate::base::{BitSet, Budget, IndexVec, Lists};
use crate::ir::{BinaryOp, Block, Edge, Effect, Function, Inst, List, Terminator, Value, Values};

/// How far up the dominator tree two uses are followed to find a block that they share.
const MOST_STEPS: Budget<u32> = Budget::new(16, 1..=1000);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    None,
    Within(Block),
    /// Too far apart to tell.
    Scattered,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.calls_setjmp() {
        return Change::Nothing;
    }
    let change = Change::Flow.when(give_steps_their_edges(function, context.analyses.cfg(function)));
    if change == Change::Flow {
        context.analyses.forget();
    }
    let (cfg, dominators, loops) = context.analyses.dominators_and_loops(function);
    let is_movable =
        |inst: &Inst| inst.effect() == Effect::Pure && !context.program.facts.float_environment.affects(inst);
    let mut needs = IndexVec::filled(Need::None, function.value_count());
    let mut arriving: Lists<Block, Value> = Lists::new(function.blocks.len());
    let note = |needs: &mut IndexVec<Value, Need>, operand: Value, block: Block| {
        needs[operand] = match needs[operand] {
            Need::None => Need::Within(block),
            Need::Within(other) if other != block => widen(other, block, dominators),
            need => need,
        };
    };
    // A leaf is made wherever it is needed.
    function.leaves().for_each(|leaf| needs[leaf] = Need::Scattered);
    let (mut has_moved, mut unsettled) = (BitSet::new(function.value_count()), BitSet::new(function.blocks.len()));
    // Backwards, so that each use has found its block before the definition looks for one.
    for &block in cfg.order().iter().rev() {
        function.for_each_terminator_operand(block, |operand| note(&mut needs, operand, block));
        for &value in function[block].insts.iter().rev() {
            let home = match needs[value] {
                Need::Within(target) if target != block && is_movable(&function[value]) => {
                    destination(block, target, dominators, loops)
                }
                _ => block,
            };
            function.for_each_operand(value, |operand| note(&mut needs, operand, home));
            if home != block {
                arriving.push(home, value);
                has_moved.insert(value);
            }
            if home != block || is_step(function, value) {
                [home, block].into_iter().for_each(|changed| _ = unsettled.insert(changed));
            }
        }
    }
    let mut is_held = IndexVec::filled(false, function.value_count());
    for &block in cfg.order().iter().filter(|&&block| unsettled.contains(block)) {
        let mut insts = std::mem::take(&mut function[block].insts);
        retain(&mut insts, |value| !has_moved.contains(value));
        let ending_call = if function[block].terminator.ends_in_call() { insts.pop() } else { None };
        function[block].insts = delay_steps(function, arriving.get(block).chain(insts), &mut is_held);
        function[block].insts.extend(ending_call);
    }
    change.max(Change::Instructions)
}

/// Where a branch passes `x + 1` to a join that gets `x` along another edge, as in `if (c) x++`, puts a block on the edge
/// for the step to sink to. All three can then share a register. Says whether it did.
fn give_steps_their_edges(function: &mut Function, cfg: &Cfg) -> bool {
    let count = function.blocks.len();
    for &join in cfg.order() {
        let edges @ ([_, _] | [_, _, _]) = cfg.predecessors(join) else { continue };
        if function[join].params.is_empty() || cfg.closes_cycle(join) {
            continue;
        }
        let lists: SmallVec<[List; 3]> = edges.iter().map(|from| from.edge(function).args).collect();
        for (from, &args) in edges.iter().zip(&lists) {
            let is_step = |(index, &arg): (usize, &Value)| {
                matches!(function[arg], Inst::Binary { op: BinaryOp::Add, ty, lhs, rhs, .. }
                    if ty.is_integer() && function[rhs].is_leaf() && lists.iter().any(|&other| function[other][index] == lhs))
            };
            if matches!(function[from.block].terminator, Terminator::Branch { .. })
                && function[args].iter().enumerate().any(is_step)
            {
                let between = function.add_block();
                function[between].terminator =
                    Terminator::Jump(std::mem::replace(from.edge_mut(function), Edge::to(between)));
                function[between].position = function[from.block].position;
            }
        }
    }
    function.blocks.len() > count
}

fn widen(other: Block, mut block: Block, dominators: &Dominators) -> Need {
    if dominators.dominates(other, block) {
        return Need::Within(other);
    }
    for _ in 0..MOST_STEPS.get() {
        if dominators.dominates(block, other) {
            return Need::Within(block);
        }
        block = dominators.parent(block).unwrap_or(Block::ENTRY);
    }
    Need::Scattered
}

/// The last block on the way from `home` to `target` that is in no other loop than `home` is.
fn destination(home: Block, target: Block, dominators: &Dominators, loops: &Loops) -> Block {
    let way = std::iter::successors(Some(target), |&block| dominators.parent(block).filter(|_| block != home));
    way.take(MOST_STEPS.get() as usize).find(|&block| loops.innermost(block) == loops.innermost(home)).unwrap_or(home)
}

#[inline]
fn is_step(function: &Function, value: Value) -> bool {
    matches!(function[value], Inst::Binary { op: BinaryOp::Add, ty, rhs, .. } if ty.is_integer() && function[rhs].is_leaf())
}

fn delay_steps(function: &Function, insts: impl Iterator<Item = Value>, is_held: &mut IndexVec<Value, bool>) -> Values {
    let (mut placed, mut held) = (Values::new(), Values::new());
    for value in insts {
        function.for_each_operand(value, |operand| {
            if std::mem::take(&mut is_held[operand]) {
                placed.push(operand);
            }
        });
        is_held[value] = is_step(function, value);
        if is_held[value] { &mut held } else { &mut placed }.push(value);
    }
    placed.extend(held.into_iter().filter(|&value| std::mem::take(&mut is_held[value])));
    placed
}
