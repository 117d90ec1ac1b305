//! Small edits and questions that several passes share.

use super::float_environment::rounds;
use crate::base::{IndexVec, Position};
use crate::ir::{
    BinaryOp, Block, Cell, Condition, Edge, Extension, Function, Inst, Ordering, Terminator, Type, UnaryOp, Value,
    Values, evaluate,
};

/// Values that others stand in for. There are no use lists, so a pass notes them here and rewrites operands as it meets
/// them.
pub struct Replacements(Vec<Option<Value>>);

impl Replacements {
    pub fn new(function: &Function) -> Self {
        Self(vec![None; function.value_count()])
    }

    /// `value` must have existed when the table was made.
    #[inline]
    pub fn set(&mut self, value: Value, by: Value) {
        self.0[value.index()] = Some(by);
    }

    /// What stands in for `value`, where nothing that stands in was itself replaced later.
    #[inline]
    pub fn get(&self, value: Value) -> Value {
        self.0.get(value.index()).copied().flatten().unwrap_or(value)
    }

    /// As [`Self::get`], but follows a chain of replacements, and shortens it.
    #[inline]
    pub fn resolve(&mut self, mut value: Value) -> Value {
        while let Some(&Some(next)) = self.0.get(value.index()) {
            let after = self.get(next);
            self.set(value, after);
            value = after;
        }
        value
    }

    pub fn apply(&mut self, function: &mut Function, blocks: impl IntoIterator<Item = Block>) {
        for block in blocks {
            for index in 0..function[block].insts.len() {
                function.map_operands(function[block].insts[index], |operand| self.resolve(operand));
            }
            function.map_terminator_operands(block, |operand| self.resolve(operand));
        }
        self.apply_to_variables(function);
    }

    /// For a pass that rewrites the operands itself. Without it, a debugger loses the variables with replaced values.
    pub fn apply_to_variables(&mut self, function: &mut Function) {
        super::debug::replace(function, |value| self.resolve(value));
    }
}

/// Keeps the values that `keep` accepts, and says whether there were others. It is quicker than `SmallVec`'s own.
#[inline]
pub fn retain(values: &mut Values, mut keep: impl FnMut(Value) -> bool) -> bool {
    let (all, mut len) = (&mut values[..], 0);
    for index in 0..all.len() {
        all[len] = all[index];
        len += usize::from(keep(all[index]));
    }
    let has_others = len < all.len();
    values.truncate(len);
    has_others
}

/// How often the instructions and terminators of `blocks` use each value.
pub fn count_uses(function: &Function, blocks: &[Block]) -> IndexVec<Value, u32> {
    let mut uses = IndexVec::filled(0, function.value_count());
    for &block in blocks {
        function[block].insts.iter().for_each(|&inst| function.for_each_operand(inst, |operand| uses[operand] += 1));
        function.for_each_terminator_operand(block, |operand| uses[operand] += 1);
    }
    uses
}

/// The block of each parameter and instruction of `blocks`.
pub fn find_homes(function: &Function, blocks: &[Block]) -> IndexVec<Value, Option<Block>> {
    let mut homes = IndexVec::filled(None, function.value_count());
    for &block in blocks {
        function[block].params.iter().chain(&function[block].insts).for_each(|&value| homes[value] = Some(block));
    }
    homes
}

/// An edge like this one, with a list of its own.
pub fn copy_edge(function: &mut Function, edge: Edge) -> Edge {
    Edge { block: edge.block, args: function.copy_list(edge.args) }
}

pub fn are_alike(function: &Function, a: Edge, b: Edge) -> bool {
    a.block == b.block && function[a.args] == function[b.args]
}

/// Gives a block's terminator to a new block, which has nothing else yet.
pub fn split_off_terminator(function: &mut Function, block: Block) -> Block {
    let rest = function.add_block();
    function[rest].terminator = std::mem::take(&mut function[block].terminator);
    function[rest].position = function[block].position;
    rest
}

/// The leaf that is `distance` bytes after an address leaf.
#[inline]
pub fn displaced(leaf: Inst, distance: i64) -> Option<Inst> {
    Some(match leaf {
        Inst::SlotAddress { slot, offset } => {
            Inst::SlotAddress { slot, offset: offset.checked_add(distance.try_into().ok()?)? }
        }
        Inst::Address { symbol, offset } => Inst::Address { symbol, offset: offset.wrapping_add(distance) },
        Inst::ThreadAddress { symbol, offset } => Inst::ThreadAddress { symbol, offset: offset.wrapping_add(distance) },
        _ => return None,
    })
}

/// A branch's condition as a comparison of an integer with a constant.
pub fn constant_comparison(function: &Function, condition: Value) -> Option<(Condition, Value, u64)> {
    match function[condition] {
        Inst::Compare { ty, .. } if ty.is_float() => None,
        Inst::Compare { condition, lhs, rhs, .. } => match (function.as_constant(lhs), function.as_constant(rhs)) {
            (None, Some(bits)) => Some((condition, lhs, bits)),
            (Some(bits), None) => Some((condition.swapped(), rhs, bits)),
            _ => None,
        },
        _ => Some((Condition::NotEqual, condition, 0)),
    }
}

/// The index of the edge that a branch or a switch takes when its selector has these bits.
pub fn taken_edge(terminator: &Terminator, bits: u64) -> usize {
    if let Terminator::Switch(switch) = terminator { switch.edge_index(bits) } else { usize::from(bits == 0) }
}

/// What a select gives, if its choices are one value, or are equal whenever it makes one of them.
pub fn either(function: &Function, condition: Value, if_true: Value, if_false: Value) -> Option<Value> {
    match function[condition] {
        _ if if_true == if_false => Some(if_true),
        Inst::Compare { condition: condition @ (Condition::Equal | Condition::NotEqual), ty, lhs, rhs }
            if ty.is_integer() && ([lhs, rhs] == [if_true, if_false] || [rhs, lhs] == [if_true, if_false]) =>
        {
            Some(if condition == Condition::Equal { if_false } else { if_true })
        }
        _ => None,
    }
}

/// The constant that at most `depth` levels of arithmetic give, where `passed` says what other values stand for.
pub fn evaluated(function: &Function, value: Value, passed: &impl Fn(Value) -> Value, depth: u32) -> Option<u64> {
    evaluated_from(function, value, &|value| function.as_constant(passed(value)), depth)
}

/// As [`evaluated`], where `known` gives the bits of the values that are no arithmetic.
pub fn evaluated_from(
    function: &Function,
    value: Value,
    known: &impl Fn(Value) -> Option<u64>,
    depth: u32,
) -> Option<u64> {
    let operand = |operand: Value| evaluated_from(function, operand, known, depth.checked_sub(1)?);
    match function[value] {
        inst if rounds(&inst) => None,
        Inst::Unary { op, ty, arg } if !ty.is_wide() => Some(evaluate::unary(op, ty, operand(arg)?)),
        Inst::Binary { op, ty, lhs, rhs, .. } => evaluate::binary(op, ty, operand(lhs)?, operand(rhs)?),
        Inst::Compare { condition, ty, lhs, rhs } => {
            Some(evaluate::compare(condition, ty, operand(lhs)?, operand(rhs)?).into())
        }
        _ => known(value),
    }
}

pub fn plain_load(cell: Cell, address: Value, offset: i32) -> Inst {
    Inst::Load { ty: cell.ty(), cell, extension: Extension::Zero, ordering: Ordering::Plain, address, offset }
}

pub fn plain_store(cell: Cell, value: Value, address: Value, offset: i32) -> Inst {
    Inst::Store { cell, ordering: Ordering::Plain, value, address, offset }
}

/// Writes new instructions to the end of a list, without simplifying them.
pub struct Writer<'a> {
    pub function: &'a mut Function,
    pub insts: &'a mut Values,
    pub position: Position,
}

impl Writer<'_> {
    pub fn push(&mut self, inst: Inst) -> Value {
        let value = self.function.create(inst, self.position);
        self.insts.push(value);
        value
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Type, arg: Value) -> Value {
        self.push(Inst::Unary { op, ty, arg })
    }

    pub fn binary(&mut self, op: BinaryOp, lhs: Value, rhs: Value) -> Value {
        self.push(Inst::binary(op, self.function.type_of(lhs), lhs, rhs))
    }

    pub fn shift(&mut self, op: BinaryOp, value: Value, count: u32) -> Value {
        if count == 0 {
            return value;
        }
        let count = self.function.constant(Type::I32, count.into());
        self.binary(op, value, count)
    }

    /// The same low bits as another type. An `I32` gains zeros.
    pub fn reinterpret(&mut self, mut value: Value, ty: Type) -> Value {
        let own = self.function.type_of(value);
        if own == ty {
            return value;
        }
        if own.is_float() {
            value = self.unary(UnaryOp::Bitcast, own.integer(), value);
        }
        match (own.integer(), ty.integer()) {
            (Type::I32, Type::I64) => value = self.unary(UnaryOp::ZeroExtend32, Type::I64, value),
            (Type::I64, Type::I32) => value = self.unary(UnaryOp::Truncate, Type::I32, value),
            _ => {}
        }
        if ty.is_float() { self.unary(UnaryOp::Bitcast, ty, value) } else { value }
    }
}
