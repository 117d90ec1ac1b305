//! Vectors, lane by lane, for what has no [`super::packed`] form. A scalar is treated as a vector of one lane.

use super::arithmetic::{Builder, Limbs, Number};
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{BinaryOp, Condition, Extension, Type};
use crate::read::llvm::errors::invalid;
use crate::read::llvm::syntax::Operand;
use crate::read::llvm::types::{Scalar, Ty};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integers,
    Floats,
    Numbers,
}

impl Datum {
    /// It must be a scalar or a vector.
    #[inline]
    pub(super) fn lane(&self, index: u32) -> Number {
        let (ty, _) = self.ty.lanes().expect("only a scalar or a vector has lanes");
        Number { ty, limbs: Limbs::from_slice(&self.parts[index as usize * ty.parts()..][..ty.parts()]) }
    }
}

impl Legalizer<'_> {
    /// The type and number of the lanes, which must be of the class.
    #[inline]
    pub(super) fn lanes(&self, ty: Ty, class: Class) -> Result<(Scalar, u32)> {
        match ty.lanes() {
            Some((scalar, count)) if class == Class::Numbers || scalar.is_int() == (class == Class::Integers) => {
                Ok((scalar, count))
            }
            _ => {
                let wanted = match class {
                    Class::Integers => "an integer",
                    Class::Floats => "a float",
                    Class::Numbers => "a number",
                };
                Err(invalid(format!("expected {wanted} or a vector of them, found `{}`", self.types.show(ty))))
            }
        }
    }

    /// The first `N` operands, which must have one type, and their number of lanes.
    #[inline]
    pub(super) fn alike<const N: usize>(&mut self, operands: &[Operand], class: Class) -> Result<([Datum; N], u32)> {
        let operands = operands.get(..N).ok_or_else(|| invalid(format!("this needs {N} or more arguments")))?;
        let mut data = std::array::from_fn(|_| Datum::nothing());
        for (datum, operand) in data.iter_mut().zip(operands) {
            self.require(operands[0].ty, operand.ty).map_err(|error| error.at(operand.position))?;
            *datum = self.datum(operand)?;
        }
        Ok((data, self.lanes(operands[0].ty, class)?.1))
    }

    /// Applies an operation to each lane of the first `N` operands.
    #[inline]
    pub(super) fn lanewise<const N: usize>(
        &mut self,
        operands: &[Operand],
        class: Class,
        mut operation: impl FnMut(&mut Builder, &[Number; N]) -> Number,
    ) -> Result<Datum> {
        let (data, count) = self.alike::<N>(operands, class)?;
        let ty = data[0].ty;
        if let Ty::Scalar(ty) = ty {
            return Ok(operation(&mut self.out, &data.map(|datum| Number { ty, limbs: datum.parts })).into());
        }
        let mut result = Datum::nothing();
        for index in 0..count {
            let lane = operation(&mut self.out, &data.each_ref().map(|datum| datum.lane(index)));
            result.ty = ty.with_lanes_of(lane.ty);
            result.parts.extend_from_slice(&lane.limbs);
            self.types.check(result.ty)?;
            self.check_growth()?;
        }
        Ok(result)
    }

    pub(super) fn select(&mut self, operands: &[Operand]) -> Result<Datum> {
        let (mut result, other) = (self.datum(&operands[1])?, self.datum(&operands[2])?);
        self.require(result.ty, other.ty)?;
        let conditions = self.datum(&operands[0])?;
        if conditions.ty != Ty::BOOL {
            self.require(result.ty.with_lanes_of(Scalar::BOOL), conditions.ty)?;
        }
        let each = result.parts.len() / conditions.parts.len();
        for (lane, &condition) in conditions.parts.iter().enumerate() {
            let condition = self.out.extend(condition, 1, Extension::Zero);
            for index in lane * each..(lane + 1) * each {
                result.parts[index] = self.out.pick(condition, result.parts[index], other.parts[index]);
            }
        }
        Ok(result)
    }

    pub(super) fn extract_element(&mut self, operands: &[Operand]) -> Result<Datum> {
        let ([vector], count) = self.alike(operands, Class::Numbers)?;
        let index = self.amount(&operands[1])?;
        if let Some(known) = self.out.known(index).filter(|&known| known < count.into()) {
            return Ok(vector.lane(known as u32).into());
        }
        let chosen = (1..count).fold(vector.lane(0), |otherwise, lane| {
            let is_chosen = self.out.test_with(Condition::Equal, index, lane.into());
            self.out.choose(is_chosen, &vector.lane(lane), &otherwise)
        });
        Ok(chosen.into())
    }

    pub(super) fn insert_element(&mut self, operands: &[Operand]) -> Result<Datum> {
        let ([mut vector], _) = self.alike(operands, Class::Numbers)?;
        let (element, index) = (self.datum(&operands[1])?, self.amount(&operands[2])?);
        self.require(Ty::Scalar(vector.lane(0).ty), element.ty)?;
        for (lane, parts) in vector.parts.chunks_mut(element.parts.len()).enumerate() {
            let is_chosen = self.out.test_with(Condition::Equal, index, lane as u64);
            parts.iter_mut().zip(&element.parts).for_each(|(old, &new)| *old = self.out.pick(is_chosen, new, *old));
        }
        Ok(vector)
    }

    pub(super) fn shuffle(&mut self, operands: &[Operand]) -> Result<Datum> {
        let (sources, count) = self.alike::<2>(operands, Class::Numbers)?;
        let mask = self.datum(&operands[2])?;
        self.require(mask.ty.with_lanes_of(Scalar::Int(32)), mask.ty)?;
        let mut result = Datum { ty: mask.ty.with_lanes_of(sources[0].lane(0).ty), parts: Limbs::new() };
        self.types.check(result.ty)?;
        for index in mask.parts {
            let index = self.out.known(index).filter(|&index| index < 2 * u64::from(count));
            let index =
                index.ok_or_else(|| invalid("a mask's lanes must be constants that name the vectors' lanes"))?;
            result.parts.extend_from_slice(&sources[index as usize / count as usize].lane(index as u32 % count).limbs);
        }
        Ok(result)
    }

    /// The same bits as another scalar or vector, lane 0 being the least. Any that are missing are zero.
    pub(super) fn repack(&mut self, datum: &Datum, to: Ty) -> Result<Datum> {
        let ((from, _), (scalar, _)) = (self.lanes(datum.ty, Class::Numbers)?, self.lanes(to, Class::Numbers)?);
        if datum.ty == to {
            return Ok(datum.clone());
        } else if from == Scalar::X87 {
            let parts = datum.parts.iter().flat_map(|&part| self.out.x87_bits(part).limbs).collect();
            return self.repack(&Datum { ty: datum.ty.with_lanes_of(Scalar::Int(80)), parts }, to);
        } else if scalar == Scalar::X87 {
            let bits = self.repack(datum, to.with_lanes_of(Scalar::Int(80)))?;
            return Ok(Datum {
                ty: to,
                parts: bits.parts.chunks(2).map(|limbs| self.out.x87_from_bits(limbs)).collect(),
            });
        }
        let (sources, targets) = (self.types.parts(datum.ty)?, self.types.parts(to)?);
        let out = &mut self.out;
        if from.bits() == scalar.bits() && sources.len() == targets.len() {
            let parts = datum.parts.iter().map(|&part| out.reinterpret(part, scalar.part_type()));
            return Ok(Datum { ty: to, parts: parts.collect() });
        }
        let word = if from.bits().max(scalar.bits()) <= 32 { Type::I32 } else { Type::I64 };
        // Each source's value, its first bit in the whole, and the bit after its last.
        let mut pieces = Vec::with_capacity(sources.len());
        for (&part, &(ty, bits)) in datum.parts.iter().zip(&sources) {
            let start = pieces.last().map_or(0, |&(_, _, end)| end);
            let part = out.reinterpret(part, if ty.bits() == 32 { Type::I32 } else { Type::I64 });
            let part = out.extend(part, bits, Extension::Zero);
            pieces.push((out.reinterpret(part, word), start, start + bits));
        }
        let (mut parts, mut start) = (Limbs::new(), 0);
        for (ty, bits) in targets {
            let first = pieces.partition_point(|&(_, _, end)| end <= start);
            let mut whole = out.constant(word, 0);
            for &(piece, from, _) in pieces[first..].iter().take_while(|&&(_, from, _)| from < start + bits) {
                let op = if from < start { BinaryOp::ShiftRight } else { BinaryOp::ShiftLeft };
                let placed = out.binary_with(op, piece, from.abs_diff(start).into());
                whole = out.binary(BinaryOp::Or, whole, placed);
            }
            parts.push(out.reinterpret(whole, ty));
            start += bits;
        }
        Ok(Datum { ty: to, parts })
    }
}

/// How many bits a scalar or a vector has.
pub fn total_bits(ty: Ty) -> u32 {
    ty.lanes().map_or(0, |(scalar, count)| scalar.bits() * count)
}
