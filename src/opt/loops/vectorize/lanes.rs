//! The vectors for an integer.
//!
//! C widens every byte to 32 bits, which would take four vectors for one. So a user asks only for the low bytes that it
//! needs, and each operation runs in the narrowest lanes that give those: no narrower than its operands come, and no wider
//! than its [range](super::range) needs.

use rustc_hash::{FxHashMap, FxHashSet};

use super::idioms::{as_extreme, as_magnitude};
use super::params::VectorParam;
use super::parts::{Emitter, Parts};
use super::range::{Range, Ranges};
use crate::ir::{BinaryOp, Extension, Features, Inst, Lane, UnaryOp, Value, VectorOp};
use crate::opt::loops::body::Body;

pub struct Widener<'d, 'f> {
    pub out: Emitter<'d, 'f>,
    pub body: &'d Body,
    /// What the body's parameters are when the vector loop starts.
    pub start: &'d [Value],
    /// 1 if the first lane is the earliest round, and -1 if it is the latest.
    pub direction: i64,
    /// How many rounds the same pass through the vector loop has done before these.
    pub first_round: usize,
    /// The scalar instructions that were replaced although no user asked for their lanes.
    pub extra: usize,
    pub ranges: Ranges,
    natural_sizes: FxHashMap<Value, usize>,
    /// By the scalar and the size of the lanes.
    vectors: FxHashMap<(Value, usize), Parts>,
    pub masks: FxHashMap<(Value, usize), Parts>,
    pub params: Vec<VectorParam>,
}

impl<'d, 'f> Widener<'d, 'f> {
    pub fn new(out: Emitter<'d, 'f>, body: &'d Body, start: &'d [Value], direction: i64) -> Self {
        let (ranges, natural_sizes, vectors, masks, params) = Default::default();
        Self { out, body, start, direction, first_round: 0, extra: 0, ranges, natural_sizes, vectors, masks, params }
    }

    pub fn start_at(&mut self, round: usize) {
        self.first_round = round;
        self.vectors.clear();
        self.masks.clear();
    }

    pub fn define(&mut self, load: Value, size: usize, parts: Parts) {
        self.vectors.insert((load, size), parts);
    }

    /// How many scalar instructions of one round have been replaced.
    pub fn replaced(&self) -> usize {
        let scalars = self.vectors.keys().chain(self.masks.keys()).map(|key| key.0);
        scalars.filter(|&scalar| self.out.draft.varies(scalar)).collect::<FxHashSet<_>>().len() + self.extra
    }

    pub fn inst(&self, value: Value) -> Inst {
        self.out.draft.function[value]
    }

    pub fn range(&mut self, value: Value) -> Range {
        self.ranges.of(self.out.draft.function, value)
    }

    pub fn size_of(&self, value: Value) -> usize {
        self.out.draft.function.type_of(value).bits() as usize / 8
    }

    /// The lanes in which a value comes without narrowing anything.
    pub fn natural_size(&mut self, value: Value) -> usize {
        use BinaryOp::*;
        if let Some(&size) = self.natural_sizes.get(&value) {
            return size;
        }
        let whole = self.size_of(value);
        let size = match self.inst(value) {
            _ if !self.out.draft.function.type_of(value).is_integer() => whole,
            _ if !self.out.draft.varies(value) => 1,
            Inst::Param { .. } => self.recurrence_size(value).unwrap_or(1),
            _ if let Some(narrow) = self.as_narrow(value) => narrow.size,
            Inst::Load { cell, .. } => cell.bytes() as usize,
            Inst::Compare { condition, lhs, rhs, .. } => self.comparison_size(condition, lhs, rhs),
            Inst::Binary { op: Add | Sub | And | Or | Xor, lhs, rhs, .. } => self.widest(lhs, rhs),
            Inst::Binary { op: Mul, lhs, rhs, .. } => self.widest(lhs, rhs).max(2),
            Inst::Binary { op: ShiftLeft, lhs, rhs, .. } if !self.out.draft.varies(rhs) => self.natural_size(lhs),
            Inst::Binary { op: op @ (ShiftRight | ShiftRightSigned), lhs, rhs, .. }
                if !self.out.draft.varies(rhs) && (op == ShiftRightSigned || self.range(lhs).0 >= 0) =>
            {
                self.exact_size(&[lhs])
            }
            Inst::Select { .. } if let Some((_, operands)) = self.as_one_operation(value) => self.exact_size(&operands),
            Inst::Select { if_true, if_false, .. } => self.widest(if_true, if_false),
            Inst::Unary { op, arg, .. }
                if matches!(op, UnaryOp::Truncate | UnaryOp::Negate) || op.extension().is_some() =>
            {
                self.natural_size(arg)
            }
            _ => whole,
        };
        let size = size.clamp(self.out.narrowest, whole);
        self.natural_sizes.insert(value, size);
        size
    }

    fn widest(&mut self, a: Value, b: Value) -> usize {
        self.natural_size(a).max(self.natural_size(b))
    }

    /// The lanes that hold all of each value, under one extension.
    pub fn exact_size(&mut self, values: &[Value]) -> usize {
        let natural = values.iter().map(|&value| self.natural_size(value)).max().unwrap_or(1);
        match self.out.draft.function.type_of(values[0]).is_integer() {
            true => natural.max(self.joint_range(values).size()),
            false => natural,
        }
    }

    pub fn joint_range(&mut self, values: &[Value]) -> Range {
        values.iter().map(|&value| self.range(value)).reduce(Range::union).expect("there are values")
    }

    /// A select as an operation that is no slower than a comparison and a blend of narrower lanes.
    fn as_one_operation(&mut self, value: Value) -> Option<(VectorOp, Parts)> {
        if let Some(arg) = as_magnitude(self.out.draft.function, value) {
            return Some((VectorOp::Abs, Parts::from_slice(&[arg])));
        }
        let (op, a, b) = as_extreme(self.out.draft.function, value)?;
        let size = self.exact_size(&[a, b]);
        let op = self.ordering(op, &[a, b], size);
        let is_quick = size == self.widest(a, b) || self.out.cost_of(op, Lane::of_bytes(size)) == 1;
        is_quick.then(|| (op, Parts::from_slice(&[a, b])))
    }

    /// What orders the low `size` bytes of some values as `op` orders the values. Those bytes must be exact.
    pub fn ordering(&mut self, op: VectorOp, values: &[Value], size: usize) -> VectorOp {
        use VectorOp::*;
        let range = self.joint_range(values);
        let Some(pair) = [[Min, UnsignedMin], [Max, UnsignedMax], [Greater, UnsignedGreater]]
            .into_iter()
            .find(|it| it.contains(&op))
        else {
            return op;
        };
        match range.fits(size, Extension::Sign) {
            false => pair[1],
            true if range.0 < 0 => op,
            true => pair.into_iter().min_by_key(|&op| self.out.cost_of(op, Lane::of_bytes(size))).unwrap_or(op),
        }
    }

    /// The low `size` bytes of a value in each round. A float is asked for whole.
    pub fn lanes(&mut self, value: Value, size: usize) -> Option<Parts> {
        if let Some(parts) = self.vectors.get(&(value, size)) {
            return Some(parts.clone());
        }
        let parts = if !self.out.draft.varies(value) {
            let vector = self.out.splat(value, size);
            self.out.repeated(vector, size)
        } else if self.out.draft.function.type_of(value).is_float() {
            self.float(value)?
        } else {
            let range = self.range(value);
            match self.natural_size(value).max(size.min(range.size())) {
                own if own == size => self.integer(value, size)?,
                8 if size == 4
                    && let Some(whole) = self.as_upper_half(value) =>
                {
                    let parts = self.lanes(whole, 8)?;
                    self.out.words_of(&parts, 1)
                }
                own => {
                    let parts = self.lanes(value, own)?;
                    self.out.resized(parts, own, size, range)
                }
            }
        };
        self.vectors.insert((value, size), parts.clone());
        Some(parts)
    }

    /// A value in the lanes in which it comes.
    pub fn whole(&mut self, value: Value) -> Option<Parts> {
        let size = self.natural_size(value);
        self.lanes(value, size)
    }

    fn as_upper_half(&self, value: Value) -> Option<Value> {
        let Inst::Binary { op: BinaryOp::ShiftRight, lhs, rhs, .. } = self.inst(value) else { return None };
        (self.out.draft.function.as_constant(rhs) == Some(32)).then_some(lhs)
    }

    fn integer(&mut self, value: Value, size: usize) -> Option<Parts> {
        let lane = Lane::of_bytes(size);
        Some(match self.inst(value) {
            Inst::Param { .. } => self.param(value, size)?,
            _ if let Some(narrow) = self.as_narrow(value) => self.narrow(narrow).filter(|_| narrow.size == size)?,
            Inst::Unary { op: UnaryOp::ByteSwap, arg, .. } => {
                let parts = self.lanes(arg, size)?;
                self.out.byte_swapped(&parts, size)
            }
            Inst::Unary { op: UnaryOp::CountOnes, arg, .. } => {
                self.extra += if self.out.has(Features::POPCNT) { 0 } else { 10 };
                let parts = self.lanes(arg, size)?;
                self.out.ones_counted(parts, size)
            }
            Inst::Compare { .. } => {
                let mask = self.mask(value, size)?;
                self.out.each_with_bits(VectorOp::And, size, &mask, 1)
            }
            Inst::Unary { op: UnaryOp::Truncate, arg, .. } => self.lanes(arg, size)?,
            Inst::Unary { op: UnaryOp::Negate, arg, .. } => {
                let (zero, arg) = (self.out.uniform(size, 0), self.lanes(arg, size)?);
                self.out.each(VectorOp::Sub, lane, &[&self.out.repeated(zero, size), &arg])
            }
            Inst::Unary { op, arg, .. } if let Some((cell, extension)) = op.extension() => {
                let (parts, kept) = (self.lanes(arg, size)?, cell.bytes() as usize);
                if size <= kept { parts } else { self.out.extended_within(&parts, size, kept, extension) }
            }
            Inst::Unary { op, arg, .. } => self.converted_float(op, arg, size)?,
            Inst::Binary { op, lhs, rhs, .. } if op.is_shift() => self.shift(op, lhs, rhs, size)?,
            Inst::Binary { op: BinaryOp::Mul, lhs, rhs, .. }
                if let Some(parts) = self.short_product(lhs, rhs, size) =>
            {
                parts
            }
            Inst::Binary { op, lhs, rhs, .. } => {
                let (op, a, b) = (lanewise(op)?, self.lanes(lhs, size)?, self.lanes(rhs, size)?);
                self.out.each(op, lane, &[&a, &b])
            }
            Inst::Select { .. } if let Some((op, operands)) = self.as_one_operation(value) => {
                let (a, b) = (self.lanes(operands[0], size)?, self.lanes(*operands.last()?, size)?);
                match op {
                    VectorOp::Abs if self.range(operands[0]).0 >= 0 => a,
                    VectorOp::Abs => self.out.each(op, lane, &[&a]),
                    _ => self.out.each(op, lane, &[&a, &b]),
                }
            }
            Inst::Select { condition, if_true, if_false, .. } => self.blend(condition, if_true, if_false, lane)?,
            _ => return None,
        })
    }

    fn shift(&mut self, op: BinaryOp, arg: Value, count: Value, size: usize) -> Option<Parts> {
        use VectorOp::*;
        let (lane, bits, parts) = (Lane::of_bytes(size), 8 * self.size_of(arg) as i64, self.lanes(arg, size)?);
        let [by_one, by_each] = match op {
            BinaryOp::ShiftLeft => [ShiftLeft, ShiftEachLeft],
            BinaryOp::ShiftRightSigned if self.range(arg).0 < 0 => [ShiftRightSigned, ShiftEachRightSigned],
            BinaryOp::ShiftRight | BinaryOp::ShiftRightSigned => [ShiftRight, ShiftEachRight],
            _ => {
                let count = self.out.draft.function.as_constant(count)? as usize % (8 * size);
                let left = if op == BinaryOp::RotateLeft { count } else { 8 * size - count };
                let high = self.out.shifted(ShiftLeft, size, &parts, left);
                let low = self.out.shifted(ShiftRight, size, &parts, 8 * size - left);
                return Some(self.out.each(Or, lane, &[&high, &low]));
            }
        };
        let count = self.out.draft.with_constant(BinaryOp::And, count, bits - 1);
        if !self.out.draft.varies(count) {
            return Some(self.out.each_with(by_one, lane, &parts, count));
        }
        let count = self.out.draft.resize(count, lane.ty());
        let counts = self.lanes(count, size)?;
        Some(self.out.each(by_each, lane, &[&parts, &counts]))
    }
}

/// The operation that does to each lane what a scalar one does, whatever the lane's size.
pub fn lanewise(op: BinaryOp) -> Option<VectorOp> {
    Some(match op {
        BinaryOp::Add => VectorOp::Add,
        BinaryOp::Sub => VectorOp::Sub,
        BinaryOp::Mul => VectorOp::Mul,
        BinaryOp::And => VectorOp::And,
        BinaryOp::Or => VectorOp::Or,
        BinaryOp::Xor => VectorOp::Xor,
        _ => return None,
    })
}
