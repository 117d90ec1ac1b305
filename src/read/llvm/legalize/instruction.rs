//! Sends each instruction that is not a phi or a terminator to its legalization.

use super::arithmetic::{Limbs, Number};
use super::soft::soft_lanes;
use super::vector::{Class, total_bits};
use super::{Datum, Legalizer, literal};
use crate::base::Result;
use crate::ir::{BinaryOp, UnaryOp};
use crate::read::llvm::errors::invalid;
use crate::read::llvm::syntax::{Access, Cast, Instruction, Op, Operand};
use crate::read::llvm::types::{Member, Ty};

impl Legalizer<'_> {
    #[inline]
    pub(super) fn instruction(&mut self, instruction: &Instruction) -> Result<Datum> {
        let operands = &self.body[instruction.operands];
        if let Some(datum) = self.packed_instruction(instruction.op, operands)? {
            return Ok(datum);
        }
        match instruction.op {
            Op::Alloca(ty) => self.alloca(ty, instruction.align.map(Into::into), &operands[0]),
            Op::Load(_, Access::Atomic | Access::Sequential)
            | Op::Store(Access::Atomic | Access::Sequential)
            | Op::CompareExchange(_)
            | Op::Modify(_) => self.atomic(instruction),
            Op::Load(ty, access) => self.pointer(&operands[0]).and_then(|address| self.load(ty, access, address)),
            Op::Store(access) => {
                let (datum, address) = (self.datum(&operands[0])?, self.pointer(&operands[1])?);
                self.store(&datum, access, address).map(|()| Datum::nothing())
            }
            op => self.operation(op, operands),
        }
    }

    /// What needs nothing of an instruction but its operands.
    pub(super) fn operation(&mut self, op: Op, operands: &[Operand]) -> Result<Datum> {
        match op {
            Op::Float(_) | Op::FloatCompare(_) | Op::Negate if soft_lanes(operands[0].ty).is_some() => {
                self.soft_operation(op, operands)
            }
            Op::Cast(Cast::FloatResize | Cast::FloatToInteger(_) | Cast::IntegerToFloat(_), to)
                if soft_lanes(operands[0].ty).or(soft_lanes(to)).is_some() =>
            {
                self.soft_operation(op, operands).and_then(|datum| self.require(to, datum.ty).map(|()| datum))
            }
            Op::Integer(op, no_wrap) => {
                self.lanewise(operands, Class::Integers, |out, [a, b]| out.integer_promising(op, no_wrap, a, b))
            }
            Op::IntegerCompare(condition) => {
                self.lanewise(operands, Class::Integers, |out, [a, b]| Number::bool(out.compare(condition, a, b)))
            }
            Op::Float(BinaryOp::Rem) => self.call_math::<2>(b"fmod", operands, None),
            Op::Float(op) => self.on_floats(operands, |out, [a, b]| out.binary(op, a, b)),
            Op::FloatCompare(outcomes) => self.lanewise(operands, Class::Floats, |out, [a, b]| {
                Number::bool(out.compare_floats(outcomes, a.low(), b.low()))
            }),
            Op::Negate => self.on_floats(operands, |out, [a]| out.unary(UnaryOp::Negate, out.type_of(a), a)),
            Op::Cast(cast, to) => self.cast(cast, operands, to),
            // What LLVM leaves undefined already has some one value here.
            Op::Freeze => {
                self.freezes_number |= operands[0].ty != Ty::BOOL;
                self.datum(&operands[0])
            }
            Op::Select => self.select(operands),
            Op::ElementPointer(ty) => self.element_pointer(ty, operands),
            Op::Alloca(_) | Op::Load(..) | Op::Store(_) | Op::CompareExchange(_) | Op::Modify(_) => {
                unreachable!("an access has an alignment")
            }
            Op::Fence(access) => Ok(self.fence(access)),
            Op::ExtractValue => {
                let whole = self.datum(&operands[0])?;
                let (ty, range) = self.member_parts(whole.ty, &operands[1..])?;
                Ok(Datum { ty, parts: Limbs::from_slice(&whole.parts[range]) })
            }
            Op::InsertValue => {
                let (mut whole, member) = (self.datum(&operands[0])?, self.datum(&operands[1])?);
                let (ty, range) = self.member_parts(whole.ty, &operands[2..])?;
                self.require(ty, member.ty)?;
                whole.parts[range].copy_from_slice(&member.parts);
                Ok(whole)
            }
            Op::ExtractElement => self.extract_element(operands),
            Op::InsertElement => self.insert_element(operands),
            Op::Shuffle => self.shuffle(operands),
            Op::VaArg(ty) => self.va_arg(ty, &operands[0]),
            Op::Phi(_) => Err(invalid("a phi must come before its block's other instructions")),
            Op::LandingPad { .. } => Err(invalid("only phis can come before a `landingpad`")),
            Op::Call(_)
            | Op::Return
            | Op::Jump
            | Op::Branch
            | Op::Switch
            | Op::IndirectBranch
            | Op::Invoke
            | Op::Resume
            | Op::Unreachable => unreachable!("a block reads its own calls and its terminator"),
        }
    }

    fn cast(&mut self, cast: Cast, operands: &[Operand], to: Ty) -> Result<Datum> {
        let gives = match cast {
            Cast::Resize(_) | Cast::FloatToInteger(_) => Class::Integers,
            Cast::FloatResize | Cast::IntegerToFloat(_) => Class::Floats,
            Cast::Bits => Class::Numbers,
        };
        let (lane, _) = self.lanes(to, gives)?;
        if cast != Cast::Bits {
            super::check_x87_conversion(operands[0].ty, to)?;
        }
        let result = match cast {
            Cast::Resize(how) => self.lanewise(operands, Class::Integers, |out, [a]| out.resize(a, lane.bits(), how)),
            Cast::FloatResize => self.lanewise(operands, Class::Floats, |out, [a]| {
                Number::single(lane, out.resize_float(a.low(), lane.part_type()))
            }),
            Cast::FloatToInteger(extension) => {
                self.lanewise(operands, Class::Floats, |out, [a]| out.integer_from(a.low(), extension, lane))
            }
            Cast::IntegerToFloat(extension) => self.lanewise(operands, Class::Integers, |out, [a]| {
                Number::single(lane, out.float_from(a, extension, lane.part_type()))
            }),
            Cast::Bits if total_bits(operands[0].ty) != total_bits(to) => {
                Err(invalid("a `bitcast` must keep the size"))
            }
            Cast::Bits => self.datum(&operands[0]).and_then(|datum| self.repack(&datum, to)),
        }?;
        self.require(to, result.ty).map(|()| result)
    }

    /// The type of the member that the indices lead to, and which of a value's parts are its.
    fn member_parts(&self, mut ty: Ty, indices: &[Operand]) -> Result<(Ty, std::ops::Range<usize>)> {
        let mut start = 0;
        for index in indices {
            let Member { ty: inner, first_part, .. } = self.types.member(ty, literal(index)? as u64)?;
            (ty, start) = (inner, start + first_part as usize);
        }
        Ok((ty, start..start + self.types.layout(ty)?.parts as usize))
    }
}
