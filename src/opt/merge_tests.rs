//! Makes one range check of two branches in a row that compare one integer with constants, as `'0' <= c && c <= '9'` does.

use super::context::{Change, Context};
use super::edit::{are_alike, constant_comparison};
use crate::ir::{BinaryOp, Block, Condition, Function, Inst, Odds, Terminator, Type, Value};

/// So many integers in a row, which may wrap round.
#[derive(Clone, Copy)]
struct Run {
    start: u64,
    len: u128,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let cfg = context.analyses.cfg(function);
    let mut change = Change::Nothing;
    // Backwards, so that a longer row of tests merges from its end.
    for &block in cfg.order().iter().rev() {
        let Terminator::Branch { edges, odds: Odds::UNKNOWN, .. } = function[block].terminator else { continue };
        for side in (0..2).filter(|&side| cfg.predecessors(edges[side].block).len() == 1) {
            if merge(function, block, side).is_some() {
                change = Change::Flow;
                break;
            }
        }
    }
    change
}

/// Takes in the block that the edge of index `side` leads to.
fn merge(function: &mut Function, block: Block, side: usize) -> Option<()> {
    let Terminator::Branch { condition: first, edges, .. } = function[block].terminator else { return None };
    let (next, miss) = (edges[side].block, edges[1 - side]);
    let data = &function[next];
    let Terminator::Branch { condition: second, edges: later, odds: Odds::UNKNOWN } = data.terminator else {
        return None;
    };
    let hit = (0..2).find(|&hit| are_alike(function, later[1 - hit], miss))?;
    let is_test = |&inst: &Value| matches!(function[inst], Inst::Compare { ty, .. } | Inst::Binary { op: BinaryOp::Add, ty, .. } if ty.is_integer());
    if !data.params.is_empty() || data.insts.len() > 4 || !data.insts.iter().all(is_test) {
        return None;
    }
    let (value, both) = joint_run(function, [(first, side), (second, hit)])?;
    let moved = std::mem::take(&mut function[next].insts);
    moved.iter().for_each(|&inst| function.set_position(inst, function[block].position));
    function[block].insts.extend(moved);
    let condition = append_check(function, block, value, both, Condition::UnsignedLess);
    function[block].terminator = Terminator::branch(condition, [later[hit], miss]);
    Some(())
}

/// Appends one range check that gives what a select would, if that chooses between a test and 0 or 1.
pub fn merge_choice(function: &mut Function, block: Block, condition: Value, choices: [Value; 2]) -> Option<Value> {
    let side = choices.iter().position(|&choice| matches!(function[choice], Inst::Compare { .. }))?;
    let otherwise = function.as_constant(choices[1 - side]).filter(|&bits| bits <= 1)? as usize;
    let (value, run) = joint_run(function, [(condition, side), (choices[side], otherwise)])?;
    Some(append_check(
        function,
        block,
        value,
        run,
        [Condition::UnsignedLess, Condition::UnsignedGreaterEqual][otherwise],
    ))
}

/// The integer that two conditions test, and its values for which branches on them take the edges of these indices.
fn joint_run(function: &Function, tests: [(Value, usize); 2]) -> Option<(Value, Run)> {
    let [first, second] = tests.map(|(condition, side)| tested_run(function, condition, side));
    let ((value, outer), (other, inner)) = (first?, second?);
    Some((value, intersection(function.type_of(value), outer, inner).filter(|_| value == other)?))
}

fn append_check(function: &mut Function, block: Block, value: Value, run: Run, condition: Condition) -> Value {
    let (ty, position) = (function.type_of(value), function[block].position);
    let [distance, rhs] = [run.start.wrapping_neg(), run.len as u64].map(|bits| function.constant(ty, bits));
    let lhs = match run.start {
        0 => value,
        _ => function.append(block, Inst::binary(BinaryOp::Add, ty, value, distance), position),
    };
    function.append(block, Inst::Compare { condition, ty, lhs, rhs }, position)
}

/// The integer that a condition tests, and its values for which a branch takes the edge of index `side`.
fn tested_run(function: &Function, condition: Value, side: usize) -> Option<(Value, Run)> {
    use Condition::*;
    let (condition, mut value, bits) = constant_comparison(function, condition)?;
    let (ty, condition) = (function.type_of(value), if side == 0 { condition } else { condition.negated()? });
    let (mask, count) = (ty.mask(), u128::from(ty.mask()) + 1);
    let is_signed = matches!(condition, SignedLess | SignedLessEqual | SignedGreater | SignedGreaterEqual);
    let least = if is_signed { mask ^ mask >> 1 } else { 0 };
    let below = u128::from(bits ^ least);
    let (mut start, len) = match condition {
        Equal => (bits, 1),
        NotEqual => (bits.wrapping_add(1), count - 1),
        SignedLess | UnsignedLess => (least, below),
        SignedLessEqual | UnsignedLessEqual => (least, below + 1),
        SignedGreater | UnsignedGreater => (bits.wrapping_add(1), count - below - 1),
        _ => (bits, count - below),
    };
    if let Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } = function[value]
        && let Some(distance) = function.as_constant(rhs)
    {
        (value, start) = (lhs, start.wrapping_sub(distance));
    }
    Some((value, Run { start: start & mask, len }))
}

/// `None` unless it is one run, with some integers outside it.
fn intersection(ty: Type, a: Run, b: Run) -> Option<Run> {
    let count = u128::from(ty.mask()) + 1;
    // Counted from the start of `a`.
    let start = u128::from(b.start.wrapping_sub(a.start) & ty.mask());
    let (before_wrap, after_wrap) =
        (start..a.len.min(start + b.len), 0..a.len.min((start + b.len).saturating_sub(count)));
    let only = if after_wrap.is_empty() { before_wrap } else { Some(after_wrap).filter(|_| before_wrap.is_empty())? };
    (!only.is_empty() && only.end - only.start < count)
        .then(|| Run { start: a.start.wrapping_add(only.start as u64) & ty.mask(), len: only.end - only.start })
}
