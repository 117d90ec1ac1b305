//! Instructions that are in no block yet.
//!
//! A pass writes what it would need, looks at the result, and then places only what its effects depend on. Equal
//! instructions are one value, constants are folded, and each value knows whether it changes from round to round.

use rustc_hash::FxHashMap;

use crate::base::Position;
use crate::ir::vector::{self, Simpler};
use crate::ir::{
    BinaryOp, Block, Condition, Effect, Function, Inst, Lanes, Type, UnaryOp, Value, Values, VectorOp, evaluate,
};

#[derive(Clone, Copy, Default)]
struct State {
    /// A bit for each parameter that it depends on.
    params: u32,
    is_pending: bool,
}

pub struct Draft<'a> {
    pub function: &'a mut Function,
    pub position: Position,
    /// Earlier values are not the draft's, and count as invariant.
    first: usize,
    states: Vec<State>,
    numbered: FxHashMap<Inst, Value>,
}

impl<'a> Draft<'a> {
    pub fn new(function: &'a mut Function, position: Position) -> Self {
        Self { first: function.value_count(), function, position, states: Vec::new(), numbered: FxHashMap::default() }
    }

    fn state(&self, value: Value) -> State {
        self.states.get(value.index().wrapping_sub(self.first)).copied().unwrap_or_default()
    }

    fn add(&mut self, inst: Inst, state: State) -> Value {
        let value = self.function.create(inst, self.position);
        self.states.resize(value.index() - self.first, State::default());
        self.states.push(state);
        value
    }

    pub fn varies(&self, value: Value) -> bool {
        self.state(value).params != 0
    }

    pub fn is_pending(&self, value: Value) -> bool {
        self.state(value).is_pending
    }

    pub fn depends_on(&self, value: Value, param: Value) -> bool {
        self.state(value).params & self.state(param).params != 0
    }

    /// A value that varies. [`Self::depends_on`] tells those of different numbers apart.
    pub fn param(&mut self, ty: Type, number: usize) -> Value {
        self.add(Inst::Param { ty }, State { params: 1 << number, is_pending: false })
    }

    /// Loads of one invariant address are one value, so the caller must see that no store changes it.
    pub fn make(&mut self, inst: Inst) -> Value {
        if let Some(value) = self.fold(inst).or_else(|| self.numbered.get(&inst).copied()) {
            return value;
        }
        let mut params = 0;
        inst.for_each_own_operand(|operand| params |= self.state(operand).params);
        let value = self.add(inst, State { params, is_pending: true });
        if inst.effect() < Effect::Reads || inst.effect() == Effect::Reads && params == 0 {
            self.numbered.insert(inst, value);
        }
        value
    }

    /// An access that happens in each round, even if folding has made its address invariant.
    pub fn make_anew(&mut self, inst: Inst) -> Value {
        self.add(inst, State { params: 1, is_pending: true })
    }

    fn fold(&mut self, inst: Inst) -> Option<Value> {
        let bits = |value: Value| self.function.as_constant(value);
        match inst {
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. }
                if self.is_pending(lhs)
                    && let Inst::Binary { op: BinaryOp::Add, ty, lhs: inner, rhs: first, .. } = self.function[lhs]
                    && let Some((first, second)) = bits(first).zip(bits(rhs)).filter(|_| ty.is_integer()) =>
            {
                Some(self.with_constant(BinaryOp::Add, inner, first.wrapping_add(second) as i64))
            }
            Inst::Vector { op, lanes, args } => Some(match vector::simplify(self.function, op, lanes, args)? {
                Simpler::Value(value) => value,
                Simpler::Inst(inst) => self.make(inst),
            }),
            _ => folded_integer(self.function, inst),
        }
    }

    pub fn constant(&mut self, ty: Type, number: i64) -> Value {
        self.function.constant(ty, number as u64)
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Type, arg: Value) -> Value {
        self.make(Inst::Unary { op, ty, arg })
    }

    pub fn binary(&mut self, op: BinaryOp, lhs: Value, rhs: Value) -> Value {
        self.make(Inst::binary(op, self.function.type_of(lhs), lhs, rhs))
    }

    pub fn with_constant(&mut self, op: BinaryOp, lhs: Value, number: i64) -> Value {
        let (op, number) = match op {
            BinaryOp::Mul if number == -1 => return self.unary(UnaryOp::Negate, self.function.type_of(lhs), lhs),
            BinaryOp::Mul if number > 0 && number.count_ones() == 1 => (BinaryOp::ShiftLeft, number.ilog2().into()),
            BinaryOp::UnsignedDiv if number.count_ones() == 1 => (BinaryOp::ShiftRight, number.trailing_zeros().into()),
            _ => (op, number),
        };
        let rhs = self.constant(op.rhs_type(self.function.type_of(lhs)), number);
        self.binary(op, lhs, rhs)
    }

    pub fn compare(&mut self, condition: Condition, lhs: Value, rhs: Value) -> Value {
        self.make(Inst::Compare { condition, ty: self.function.type_of(lhs), lhs, rhs })
    }

    pub fn compare_with(&mut self, condition: Condition, lhs: Value, number: i64) -> Value {
        let rhs = self.constant(self.function.type_of(lhs), number);
        self.compare(condition, lhs, rhs)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.make(Inst::Select { ty: self.function.type_of(if_true), condition, if_true, if_false })
    }

    /// An integer as one of another type, truncated or with zeros added.
    pub fn resize(&mut self, value: Value, ty: Type) -> Value {
        match (self.function.type_of(value), ty) {
            (Type::I64, Type::I32) => self.unary(UnaryOp::Truncate, ty, value),
            (Type::I32, Type::I64) => self.unary(UnaryOp::ZeroExtend32, ty, value),
            _ => value,
        }
    }

    pub fn vector(&mut self, op: VectorOp, lanes: Lanes, operands: &[Value]) -> Value {
        self.make(Inst::vector(op, lanes, operands))
    }

    /// Appends a value and what it still needs to `block`, but what is invariant to `preheader`.
    pub fn place(&mut self, value: Value, preheader: Block, block: Block) {
        let state = self.state(value);
        if !state.is_pending {
            return;
        }
        self.states[value.index() - self.first].is_pending = false;
        let mut operands = Values::new();
        self.function.for_each_operand(value, |operand| operands.push(operand));
        operands.into_iter().for_each(|operand| self.place(operand, preheader, block));
        let stays = state.params != 0 || self.function[value].effect() == Effect::Acts;
        self.function[if stays { block } else { preheader }].insts.push(value);
    }
}

/// The constant or the operand that arithmetic on integers gives, where that is plain to see.
pub fn folded_integer(function: &mut Function, inst: Inst) -> Option<Value> {
    use BinaryOp::*;
    let bits = |value: Value| function.as_constant(value);
    let (ty, bits) = match inst {
        Inst::Unary { op: UnaryOp::Copy, arg, .. } => return Some(arg),
        Inst::Unary { op, ty, arg } if ty.is_integer() => (ty, evaluate::unary(op, ty, bits(arg)?)),
        Inst::Binary { op, ty, lhs, rhs, .. } if ty.is_integer() => match (op, bits(lhs), bits(rhs)) {
            (_, Some(a), Some(b)) => (ty, evaluate::binary(op, ty, a, b)?),
            (Add | Sub | Or | Xor | ShiftLeft | ShiftRight, _, Some(0)) | (Mul, _, Some(1)) => return Some(lhs),
            (Add | Or, Some(0), _) | (Mul, Some(1), _) => return Some(rhs),
            (Mul, _, Some(0)) => (ty, 0),
            (Sub, ..) if lhs == rhs => (ty, 0),
            _ => return None,
        },
        Inst::Compare { condition, ty, lhs, rhs } if ty.is_integer() => {
            (Type::I32, evaluate::compare(condition, ty, bits(lhs)?, bits(rhs)?).into())
        }
        Inst::Select { if_true, if_false, .. } if if_true == if_false => return Some(if_true),
        Inst::Select { condition, if_true, if_false, .. } => {
            return Some(if bits(condition)? != 0 { if_true } else { if_false });
        }
        _ => return None,
    };
    Some(function.constant(ty, bits))
}
