//! `--checks=schedule`: checks at constant offsets from one base against one length merge into the first, and checks
//! that an earlier one implies go.
//!
//! A merged check may trap earlier than the program would have, but only on a run that would have trapped anyway, and
//! never before an effect that this run would have shown. `plan` decides, `justify` proves the decision again with
//! none of the planner's reasoning, and only then does [`run`] change the function. The interpreter takes the same
//! [`Schedule`] and tests it against what the program goes on to do.

mod justify;
mod plan;
#[cfg(test)]
mod tests;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::Result;
use crate::ir::{BinaryOp, Block, Condition, Edge, Function, Inst, Terminator, Type, Value};

/// Bytes that are `start` away from the offset of a merge's first check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: i64,
    pub size: u64,
}

impl Span {
    fn end(self) -> i64 {
        self.start + self.size as i64
    }
}

/// Checks that one wider check replaces, where the first of them stood.
#[derive(Clone, Debug)]
pub struct Merge {
    /// In the order in which they run. There are at least two.
    pub members: Vec<(Value, Span)>,
    pub span: Span,
    pub on_failure: OnFailure,
}

/// What it means when the wide check fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// Some member would fail.
    Trap,
    /// The offsets may have wrapped past 2^64 in a gap between two members, which is no fault: the members decide.
    Recheck,
}

/// A check that cannot fail.
#[derive(Clone, Copy, Debug)]
pub struct Redundant {
    pub check: Value,
    /// An earlier check, or the first of a merge. Without one, the operands are constants.
    pub implied_by: Option<Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub merges: Vec<Merge>,
    pub redundant: Vec<Redundant>,
}

impl Schedule {
    pub fn new(function: &Function) -> Result<Self> {
        let is_check = |&value: &Value| matches!(function[value], Inst::Check { .. });
        if function.calls_setjmp() || !function.blocks.iter().any(|block| block.insts.iter().any(is_check)) {
            return Ok(Self::default());
        }
        let schedule = plan::plan(function);
        justify::justify(function, &schedule)?;
        Ok(schedule)
    }
}

pub fn run(function: &mut Function) -> Result<()> {
    let schedule = Schedule::new(function)?;
    let merges: FxHashMap<Value, &Merge> = schedule.merges.iter().map(|merge| (merge.members[0].0, merge)).collect();
    let later_members = schedule.merges.iter().flat_map(|merge| &merge.members[1..]).map(|&(check, _)| check);
    let dropped: FxHashSet<Value> = schedule.redundant.iter().map(|entry| entry.check).chain(later_members).collect();
    if dropped.is_empty() {
        return Ok(());
    }
    for mut block in function.blocks.indices() {
        for value in std::mem::take(&mut function[block].insts) {
            match merges.get(&value) {
                Some(merge) => block = append_merged(function, block, merge),
                None if dropped.contains(&value) => {}
                None => function[block].insts.push(value),
            }
        }
    }
    Ok(())
}

/// Gives the block in which the code goes on.
fn append_merged(function: &mut Function, block: Block, merge: &Merge) -> Block {
    let first = merge.members[0].0;
    let Inst::Check { offset, length, .. } = function[first] else { unreachable!("only checks merge") };
    let position = function.position_of(first);
    let displaced = |function: &mut Function, block, distance: i64| match function.as_constant(offset) {
        _ if distance == 0 => offset,
        Some(bits) => function.constant(Type::I64, bits.wrapping_add_signed(distance)),
        None => {
            let rhs = function.constant(Type::I64, distance as u64);
            function.append(block, Inst::binary(BinaryOp::Add, Type::I64, offset, rhs), position)
        }
    };
    let append_check = |function: &mut Function, block, (original, span): (Value, Span)| {
        let (offset, size) = (displaced(function, block, span.start), function.constant(Type::I64, span.size));
        function.append(block, Inst::Check { offset, size, length }, function.position_of(original));
    };
    if merge.on_failure == OnFailure::Trap {
        append_check(function, block, (first, merge.span));
        return block;
    }

    let [unwrapped, recheck, rest] = [(); 3].map(|()| function.add_block());
    function[rest].terminator = std::mem::take(&mut function[block].terminator);
    function[rest].position = function[block].position;
    let [start, end] = [merge.span.start, merge.span.end()].map(|distance| displaced(function, block, distance));
    for (test, lhs, rhs, next) in [(block, start, end, unwrapped), (unwrapped, end, length, rest)] {
        let in_order = Inst::Compare { condition: Condition::UnsignedLessEqual, ty: Type::I64, lhs, rhs };
        let condition = function.append(test, in_order, position);
        function[test].terminator = Terminator::branch(condition, [Edge::to(next), Edge::to(recheck)]);
        function[test].position = position;
    }
    merge.members.iter().for_each(|&member| append_check(function, recheck, member));
    function[recheck].terminator = Terminator::Jump(Edge::to(rest));
    function[recheck].position = position;
    rest
}
