//! The instructions that have a vector form. Each function gives `None` for what must go lane by lane, and that includes
//! what is wrong, so that one place reports it.

use super::{Packed, is_mask};
use crate::base::Result;
use crate::ir::{BinaryOp, Condition, Extension, Inst, Ordering, Type, VectorOp};
use crate::read::llvm::legalize::arithmetic::Builder;
use crate::read::llvm::legalize::{Datum, Legalizer};
use crate::read::llvm::syntax::{Access, Op, Operand, Outcomes};
use crate::read::llvm::types::{Scalar, Ty};

impl Legalizer<'_> {
    #[inline]
    pub(in crate::read::llvm::legalize) fn packed_instruction(
        &mut self,
        op: Op,
        operands: &[Operand],
    ) -> Result<Option<Datum>> {
        match (op, operands) {
            (Op::Load(Ty::Vector(..), _) | Op::Cast(_, Ty::Vector(..)), _)
            | (_, [Operand { ty: Ty::Vector(..), .. }, ..])
            | (Op::Select, [_, Operand { ty: Ty::Vector(..), .. }, _]) => self.on_vectors(op, operands),
            _ => Ok(None),
        }
    }

    #[inline(never)]
    fn on_vectors(&mut self, op: Op, operands: &[Operand]) -> Result<Option<Datum>> {
        let mut ty = operands[0].ty;
        let vector = match (op, operands) {
            (Op::Load(ty, access @ (Access::Plain | Access::Volatile)), [address]) => {
                return self.packed_load(ty, access, address);
            }
            (Op::Store(access @ (Access::Plain | Access::Volatile)), [value, address]) => {
                return self.packed_store(value, access, address);
            }
            (Op::Cast(cast, to), [operand]) => return self.packed_cast(cast, operand, to),
            (Op::Shuffle, &[first, second, indices]) => return self.packed_shuffle(&[first, second, indices]),
            (Op::Freeze, [operand]) => return self.packed_datum(operand).map(Some),
            (Op::ExtractElement, [vector, index]) => return self.packed_lane(vector, index),
            (Op::InsertElement, [vector, element, index]) => self.with_lane(vector, element, index)?,
            (Op::Select, [condition, if_true, if_false]) => {
                ty = if_true.ty;
                self.packed_select(condition, if_true, if_false)?
            }
            (Op::Integer(op, _), [a, b]) if is_mask(ty) => self.on_masks(op, a, b)?,
            (Op::Integer(op, _), _) => {
                self.packed_of(operands, false)?.and_then(|[a, b]| self.out.on_integers(op, &a, &b))
            }
            (Op::Float(op), _) => match (arithmetic(op), self.packed_of(operands, true)?) {
                (Some(op), Some([a, b])) => Some(self.out.each(op, &[&a, &b])),
                _ => None,
            },
            (Op::Negate, _) => self
                .packed_of(operands, true)?
                .map(|[a]| self.out.each_with(VectorOp::Xor, &a, a.layout.lane().sign_bit())),
            (Op::IntegerCompare(condition), _) => {
                ty = ty.with_lanes_of(Scalar::BOOL);
                self.packed_of(operands, false)?.map(|[a, b]| self.out.compare_lanes(condition, &a, &b))
            }
            (Op::FloatCompare(outcomes), _) => {
                ty = ty.with_lanes_of(Scalar::BOOL);
                self.packed_of(operands, true)?.map(|[a, b]| self.out.compare_float_lanes(outcomes, &a, &b))
            }
            _ => None,
        };
        Ok(vector.map(|vector| self.finished(ty, vector)))
    }

    /// As [`Self::packed_alike`], for floats or for integers.
    pub(super) fn packed_of<const N: usize>(
        &mut self,
        operands: &[Operand],
        is_float: bool,
    ) -> Result<Option<[Packed; N]>> {
        Ok(self.packed_alike::<N>(operands)?.filter(|vectors| vectors[0].layout.lane().is_float() == is_float))
    }

    fn on_masks(&mut self, op: BinaryOp, a: &Operand, b: &Operand) -> Result<Option<Packed>> {
        let is_bitwise = matches!(op, BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
        let Some(op) = arithmetic(op).filter(|_| is_bitwise && self.out.layout_of(a.ty).is_some()) else {
            return Ok(None);
        };
        let a = self.packed(a)?;
        let b = self.mask_for(b, a.layout)?;
        Ok(Some(self.out.each(op, &[&a, &b])))
    }

    fn packed_select(&mut self, condition: &Operand, if_true: &Operand, if_false: &Operand) -> Result<Option<Packed>> {
        if if_true.ty != if_false.ty || self.out.layout_of(if_true.ty).is_none() {
            return Ok(None);
        }
        let (if_true, if_false) = (self.packed(if_true)?, self.packed(if_false)?);
        let if_false = self.out.resize_mask(if_false, if_true.layout.lane());
        if condition.ty == Ty::BOOL {
            let condition = self.condition(condition)?;
            let parts = if_true.parts.iter().zip(&if_false.parts).map(|(&a, &b)| self.out.pick(condition, a, b));
            return Ok(Some(Packed { layout: if_true.layout, parts: parts.collect() }));
        }
        let mask = self.mask_for(condition, if_true.layout)?;
        Ok(Some(self.out.each(VectorOp::Blend, &[&mask, &if_true, &if_false])))
    }

    fn packed_lane(&mut self, operand: &Operand, index: &Operand) -> Result<Option<Datum>> {
        let (Some(_), Some((scalar, _))) = (self.out.layout_of(operand.ty), operand.ty.lanes()) else {
            return Ok(None);
        };
        let (vector, index) = (self.packed(operand)?, self.amount(index)?);
        let lane = match self.out.known(index).and_then(|index| vector.pick(index.try_into().ok()?)) {
            Some((part, index)) => self.out.extract(vector.layout.lanes, part, index),
            None => {
                let (_, address) = self.spilled(&vector, index);
                self.out.load(vector.layout.lane().cell(), Ordering::Plain, address, 0)
            }
        };
        Ok(Some(Datum { ty: Ty::Scalar(scalar), parts: [self.out.reinterpret(lane, scalar.part_type())][..].into() }))
    }

    fn with_lane(&mut self, operand: &Operand, element: &Operand, index: &Operand) -> Result<Option<Packed>> {
        let (Some(layout), Some((scalar, _))) = (self.out.layout_of(operand.ty), operand.ty.lanes()) else {
            return Ok(None);
        };
        let mut vector = Packed { layout, parts: self.packed_datum(operand)?.parts };
        let (mut element, index, each) =
            (self.part(element, Ty::Scalar(scalar))?, self.amount(index)?, layout.lanes.count());
        if is_mask(operand.ty) {
            element = self.out.reinterpret(element, layout.lane().ty());
            element = self.out.extend(element, 1, Extension::Sign);
        }
        match self.out.known(index).filter(|&index| index < layout.count as u64) {
            Some(index) => {
                let part = &mut vector.parts[index as usize / each];
                *part = self.out.insert(layout.lanes, *part, element, index as usize % each);
            }
            None => {
                let (room, address) = self.spilled(&vector, index);
                self.out.store(layout.lane().cell(), Ordering::Plain, element, address, 0);
                vector = self.out.load_packed(layout, Ordering::Plain, room);
            }
        }
        Ok(Some(vector))
    }
}

fn arithmetic(op: BinaryOp) -> Option<VectorOp> {
    Some(match op {
        BinaryOp::Add => VectorOp::Add,
        BinaryOp::Sub => VectorOp::Sub,
        BinaryOp::Mul => VectorOp::Mul,
        BinaryOp::Div => VectorOp::Div,
        BinaryOp::And => VectorOp::And,
        BinaryOp::Or => VectorOp::Or,
        BinaryOp::Xor => VectorOp::Xor,
        _ => return None,
    })
}

impl Builder {
    pub(super) fn on_integers(&mut self, op: BinaryOp, a: &Packed, b: &Packed) -> Option<Packed> {
        let (all, each) = match op {
            BinaryOp::ShiftLeft => (VectorOp::ShiftLeft, VectorOp::ShiftEachLeft),
            BinaryOp::ShiftRight => (VectorOp::ShiftRight, VectorOp::ShiftEachRight),
            BinaryOp::ShiftRightSigned => (VectorOp::ShiftRightSigned, VectorOp::ShiftEachRightSigned),
            _ => return arithmetic(op).filter(|&op| op != VectorOp::Div).map(|op| self.each(op, &[a, b])),
        };
        let (lanes, first) = (b.layout.lanes, b.parts[0]);
        let count = match self.function[first] {
            Inst::Vector { op: VectorOp::Splat, lanes: own, args }
                if own == lanes && b.parts.iter().all(|&part| self.function[part] == self.function[first]) =>
            {
                let count = self.extend(args[0], lanes.lane.bits(), Extension::Zero);
                self.reinterpret(count, Type::I32)
            }
            _ if let Some(count) = self.uniform(b) => self.constant(Type::I32, count),
            _ => return Some(self.each(each, &[a, b])),
        };
        Some(self.each_and(all, a, count))
    }

    /// The constant that is in every lane.
    pub(super) fn uniform(&self, vector: &Packed) -> Option<u64> {
        let first =
            self.function.as_wide(vector.parts[0]).filter(|_| vector.parts.iter().all(|&part| part == vector.parts[0]));
        vector.layout.lanes.uniform(first?)
    }

    fn compare_lanes(&mut self, condition: Condition, a: &Packed, b: &Packed) -> Packed {
        let op = match condition {
            Condition::Equal => VectorOp::Equal,
            Condition::NotEqual => VectorOp::NotEqual,
            Condition::SignedGreater => VectorOp::Greater,
            Condition::SignedGreaterEqual => VectorOp::GreaterEqual,
            Condition::UnsignedGreater => VectorOp::UnsignedGreater,
            Condition::UnsignedGreaterEqual => VectorOp::UnsignedGreaterEqual,
            less => return self.compare_lanes(less.swapped(), b, a),
        };
        self.each(op, &[a, b])
    }

    pub(super) fn compare_float_lanes(&mut self, outcomes: Outcomes, a: &Packed, b: &Packed) -> Packed {
        use VectorOp::*;
        let Outcomes { less, equal, greater, unordered } = outcomes;
        if unordered {
            let opposite = Outcomes { less: !less, equal: !equal, greater: !greater, unordered: false };
            let opposite = self.compare_float_lanes(opposite, a, b);
            return self.each_with(Xor, &opposite, u64::MAX);
        }
        match (less, equal, greater) {
            (false, false, false) => self.packed_constant(a.layout, |_| 0),
            (false, true, false) => self.each(Equal, &[a, b]),
            (true, true, true) => self.each(Ordered, &[a, b]),
            (true, false, true) => {
                let (above, below) = (self.each(Greater, &[a, b]), self.each(Greater, &[b, a]));
                self.each(Or, &[&above, &below])
            }
            _ => self.each(if equal { GreaterEqual } else { Greater }, &if greater { [a, b] } else { [b, a] }),
        }
    }
}
