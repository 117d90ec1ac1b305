//! Appends the IR's instructions to a function, except those whose result it already knows.

use crate::base::Position;
use crate::ir::{
    BinaryOp, Block, Cell, Condition, Edge, Extension, Function, Inst, Ordering, Terminator, Type, UnaryOp, Value,
    Values, evaluate,
};

pub struct Builder {
    pub function: Function,
    pub block: Block,
    pub position: Position,
    /// For each value, how many of its top bits are known to be zero. It may be shorter than the function.
    zeros: Vec<u8>,
}

impl Builder {
    pub fn new(function: Function) -> Self {
        Self { position: function.position, function, block: Block::ENTRY, zeros: Vec::new() }
    }

    #[inline]
    pub fn emit(&mut self, inst: Inst) -> Value {
        self.function.append(self.block, inst, self.position)
    }

    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    #[inline]
    pub fn known(&self, value: Value) -> Option<u64> {
        self.function.as_constant(value)
    }

    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        self.function.type_of(value)
    }

    /// How many of an integer's low bits may be set.
    #[inline]
    pub fn width(&self, value: Value) -> u32 {
        match self.known(value) {
            Some(bits) => 64 - bits.leading_zeros(),
            None => self.type_of(value).bits() - u32::from(self.zeros.get(value.index()).copied().unwrap_or(0)),
        }
    }

    /// Records that no more than the low `width` bits of a new value may be set.
    #[inline]
    pub fn with_width(&mut self, value: Value, width: u32) -> Value {
        if width < 64
            && let room = self.type_of(value).bits()
            && width < room
        {
            if self.zeros.len() <= value.index() {
                self.zeros.resize(value.index() + 64, 0);
            }
            self.zeros[value.index()] = (room - width) as u8;
        }
        value
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Type, arg: Value) -> Value {
        use UnaryOp::*;
        match (op, self.function[arg]) {
            (_, Inst::Const { bits, .. }) if !ty.is_wide() => return self.constant(ty, evaluate::unary(op, ty, bits)),
            (Truncate, Inst::Unary { op: ZeroExtend32 | SignExtend32, arg, .. })
            | (Bitcast, Inst::Unary { op: Bitcast, arg, .. }) => return arg,
            _ => {}
        }
        let width = match op {
            ZeroExtend8 => 8,
            ZeroExtend16 => 16,
            ZeroExtend32 | Truncate => self.width(arg),
            LeadingZeros | TrailingZeros | CountOnes => 7,
            _ => 64,
        };
        let value = self.emit(Inst::Unary { op, ty, arg });
        self.with_width(value, width)
    }

    pub fn binary(&mut self, op: BinaryOp, lhs: Value, rhs: Value) -> Value {
        use BinaryOp::*;
        let ty = self.type_of(lhs);
        if ty.is_float() {
            return self.emit(Inst::binary(op, ty, lhs, rhs));
        }
        let (left, right) = (self.known(lhs), self.known(rhs));
        let count = right.map(|count| count as u32 % ty.bits());
        match (op, left, right) {
            (_, Some(a), Some(b)) if let Some(bits) = evaluate::binary(op, ty, a, b) => return self.constant(ty, bits),
            (_, Some(_), None) if op.is_commutative() => return self.binary(op, rhs, lhs),
            (Add | Sub | Or | Xor, _, Some(0)) | (Mul, _, Some(1)) => return lhs,
            (Mul | And | UnsignedMulHigh, _, Some(0)) => return rhs,
            (And, _, Some(mask)) if mask.trailing_ones() >= self.width(lhs) => return lhs,
            _ if op.is_shift() && (count == Some(0) || left == Some(0)) => return lhs,
            _ => {}
        }
        let width = match (op, count) {
            (And, _) => self.width(lhs).min(self.width(rhs)),
            (Or | Xor, _) => self.width(lhs).max(self.width(rhs)),
            (ShiftRight, _) => self.width(lhs).saturating_sub(count.unwrap_or(0)),
            (ShiftLeft, Some(count)) => self.width(lhs) + count,
            (UnsignedDiv | UnsignedRem, _) => self.width(lhs),
            _ => 64,
        };
        if width == 0 && !op.may_trap(ty) {
            return self.constant(ty, 0);
        }
        let value = self.emit(Inst::binary(op, ty, lhs, rhs));
        self.with_width(value, width)
    }

    /// [`Self::binary`] with a constant on the right.
    #[inline]
    pub fn binary_with(&mut self, op: BinaryOp, lhs: Value, rhs: u64) -> Value {
        let rhs = self.constant(op.rhs_type(self.type_of(lhs)), rhs);
        self.binary(op, lhs, rhs)
    }

    pub fn test(&mut self, condition: Condition, lhs: Value, rhs: Value) -> Value {
        let ty = self.type_of(lhs);
        let holds = match (condition, self.known(lhs), self.known(rhs)) {
            (_, Some(lhs), Some(rhs)) => evaluate::compare(condition, ty, lhs, rhs),
            (Condition::UnsignedLess, _, right) if lhs == rhs || right == Some(0) => false,
            _ => {
                let value = self.emit(Inst::Compare { condition, ty, lhs, rhs });
                return self.with_width(value, 1);
            }
        };
        self.constant(Type::I32, holds.into())
    }

    /// [`Self::test`] with a constant on the right.
    pub fn test_with(&mut self, condition: Condition, lhs: Value, rhs: u64) -> Value {
        let rhs = self.constant(self.type_of(lhs), rhs);
        self.test(condition, lhs, rhs)
    }

    /// `condition` is true when it is not zero.
    pub fn pick(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        match self.known(condition) {
            Some(0) => if_false,
            None if if_true != if_false => {
                let width = self.width(if_true).max(self.width(if_false));
                let value = self.emit(Inst::Select { ty: self.type_of(if_true), condition, if_true, if_false });
                self.with_width(value, width)
            }
            _ => if_true,
        }
    }

    /// Fills the rest of a value from its low `bits`.
    #[inline]
    pub fn extend(&mut self, value: Value, bits: u32, extension: Extension) -> Value {
        let (ty, width) = (self.type_of(value), self.width(value));
        if bits >= ty.bits() || width < bits || width == bits && extension == Extension::Zero {
            return value;
        }
        match (ty, bits, extension) {
            (Type::I32, 8, Extension::Zero) => self.unary(UnaryOp::ZeroExtend8, ty, value),
            (Type::I32, 8, Extension::Sign) => self.unary(UnaryOp::SignExtend8, ty, value),
            (Type::I32, 16, Extension::Zero) => self.unary(UnaryOp::ZeroExtend16, ty, value),
            (Type::I32, 16, Extension::Sign) => self.unary(UnaryOp::SignExtend16, ty, value),
            (_, _, Extension::Zero) => self.binary_with(BinaryOp::And, value, (1 << bits) - 1),
            _ if width == 1 => self.unary(UnaryOp::Negate, ty, value),
            _ => {
                let spare = (ty.bits() - bits).into();
                let high = self.binary_with(BinaryOp::ShiftLeft, value, spare);
                self.binary_with(BinaryOp::ShiftRightSigned, high, spare)
            }
        }
    }

    /// The same bits in another type. An integer is truncated or zero-extended to fit.
    pub fn reinterpret(&mut self, value: Value, to: Type) -> Value {
        let (op, ty) = match (self.type_of(value), to) {
            (from, _) if from == to => return value,
            (Type::F80 | Type::V128 | Type::V256, _) | (_, Type::F80 | Type::V128 | Type::V256) => {
                unreachable!("a vector is read by its lanes")
            }
            (Type::F32, _) => (UnaryOp::Bitcast, Type::I32),
            (Type::F64, _) => (UnaryOp::Bitcast, Type::I64),
            (Type::I32, Type::F32) | (Type::I64, Type::F64) => (UnaryOp::Bitcast, to),
            (Type::I32, _) => (UnaryOp::ZeroExtend32, Type::I64),
            (Type::I64, _) => (UnaryOp::Truncate, Type::I32),
        };
        let value = self.unary(op, ty, value);
        self.reinterpret(value, to)
    }

    /// Adds to an address, within its leaf if it is one.
    pub fn displace(&mut self, address: Value, by: i64) -> Value {
        let mut leaf = self.function[address];
        match (&mut leaf, i32::try_from(by)) {
            (_, Ok(0)) => return address,
            (Inst::Address { offset, .. } | Inst::ThreadAddress { offset, .. }, Ok(by)) => *offset += i64::from(by),
            (Inst::SlotAddress { slot, offset }, Ok(by))
                if u32::try_from(offset.saturating_add(by)).is_ok_and(|sum| sum <= self.function.slots[*slot].size) =>
            {
                *offset += by;
            }
            (Inst::Const { .. }, _) => return self.binary_with(BinaryOp::Add, address, by as u64),
            _ => {
                let distance = self.constant(Type::I64, by as u64);
                return self.emit(Inst::binary(BinaryOp::Add, Type::I64, address, distance));
            }
        }
        self.function.leaf(leaf)
    }

    /// Gives a `cell.ty()`, zero-extended.
    #[inline]
    pub fn load(&mut self, cell: Cell, ordering: Ordering, address: Value, offset: i32) -> Value {
        let value =
            self.emit(Inst::Load { ty: cell.ty(), cell, extension: Extension::Zero, ordering, address, offset });
        if let Cell::I8 | Cell::I16 = cell { self.with_width(value, 8 * cell.bytes()) } else { value }
    }

    #[inline]
    pub fn store(&mut self, cell: Cell, ordering: Ordering, value: Value, address: Value, offset: i32) {
        let value = self.reinterpret(value, cell.ty());
        self.emit(Inst::Store { cell, ordering, value, address, offset });
    }

    /// A new block, and its parameters: one of each of these values' types.
    pub fn add_block_for(&mut self, values: &[Value]) -> (Block, Values) {
        let block = self.function.add_block();
        (block, values.iter().map(|&value| self.function.add_param(block, self.function.type_of(value))).collect())
    }

    pub fn edge(&mut self, block: Block, args: &[Value]) -> Edge {
        Edge { block, args: self.function.add_list(args) }
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        let block = &mut self.function[self.block];
        (block.terminator, block.position) = (terminator, self.position);
    }

    pub fn jump(&mut self, block: Block, args: &[Value]) {
        let edge = self.edge(block, args);
        self.terminate(Terminator::Jump(edge));
    }

    pub fn branch(&mut self, condition: Value, if_true: (Block, &[Value]), if_false: (Block, &[Value])) {
        let edges = [if_true, if_false].map(|(block, args)| self.edge(block, args));
        self.terminate(Terminator::branch(condition, edges));
    }
}
