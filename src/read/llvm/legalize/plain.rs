//! A short cut for most of any function: accesses, addresses and arithmetic, on values that fit one register.
//!
//! It writes what the general way would, except that accesses may take an address's offset. It leaves whatever is
//! unusual or wrong to that.

use super::arithmetic::Number;
use super::memory::exact_cell;
use super::{Binding, Legalizer, Parts};
use crate::base::Result;
use crate::ir::{BinaryOp, Condition, Extension, NoWrap, Ordering, Value};
use crate::read::FARTHEST;
use crate::read::llvm::syntax::{Access, Cast, Form, Instruction, Local, Op, Operand};
use crate::read::llvm::types::{Scalar, Ty};

impl Legalizer<'_> {
    /// Says whether the instruction is done. One that makes or accesses a [scalar](super::scalars) always is.
    #[inline(always)]
    pub(super) fn plain_instruction(&mut self, instruction: &Instruction) -> Result<bool> {
        let result = match (instruction.op, &self.body[instruction.operands]) {
            (Op::Load(ty, access), [address]) => match self.scratch.scalar_at(address.form) {
                Some(scalar) => Some((ty, self.load_scalar(scalar))),
                None => self.plain_load(ty, access, address).map(|value| (ty, value)),
            },
            (Op::Store(access), [value, address]) => {
                return match self.scratch.scalar_at(address.form) {
                    Some(scalar) => self.store_scalar(scalar, value).map(|()| true),
                    None => Ok(self.plain_store(access, value, address).is_some()),
                };
            }
            (Op::Alloca(_), _) => {
                return Ok(instruction.result.is_some_and(|it| self.scratch.scalar_at(Form::Local(it)).is_some()));
            }
            (Op::ElementPointer(source), operands) if operands.iter().all(|it| is_word(it.ty)) => {
                let (base, offset) = self.plain_element_pointer(source, operands)?;
                if let Some(local) = instruction.result.filter(|&it| self.scratch.is_only_accessed(it))
                    && (1..FARTHEST.into()).contains(&offset)
                    && !self.out.function[base].is_leaf()
                {
                    let parts = Parts::Displaced(base, offset as i32);
                    self.scratch.bindings[local] = Some(Binding { ty: Ty::POINTER, parts, block: self.source });
                    return Ok(true);
                }
                Some((Ty::POINTER, self.out.displace(base, offset)))
            }
            (Op::IntegerCompare(condition), [a, b]) => self.plain_test(condition, a, b).map(|holds| (Ty::BOOL, holds)),
            (Op::Integer(op, no_wrap), [a, b]) => self.plain_arithmetic(op, no_wrap, a, b).map(|value| (a.ty, value)),
            (Op::Cast(Cast::Resize(how), to), [a]) => self.plain_resize(how, a, to).map(|value| (to, value)),
            _ => None,
        };
        if let (Some(local), Some((ty, value))) = (instruction.result, result) {
            self.bind_single(local, ty, value);
        }
        Ok(result.is_some())
    }

    #[inline]
    pub(super) fn bind_single(&mut self, local: Local, ty: Ty, value: Value) {
        self.scratch.bindings[local] = Some(Binding { ty, parts: Parts::One(value), block: self.source });
    }

    /// The only part of a local scalar, a number or an address.
    #[inline(always)]
    pub(super) fn single(&mut self, operand: &Operand) -> Option<Value> {
        let (Form::Local(local), Ty::Scalar(scalar)) = (operand.form, operand.ty) else { return self.leaf(operand) };
        let Some(Binding { ty: Ty::Scalar(own), parts: Parts::One(value), block }) = self.scratch.bindings[local]
        else {
            return None;
        };
        (own == scalar && self.is_visible(block)).then_some(value)
    }

    #[inline(always)]
    pub(super) fn displaced(&self, address: &Operand) -> Option<(Value, i32)> {
        let Form::Local(local) = address.form else { return None };
        let Some(Binding { parts: Parts::Displaced(base, offset), block, .. }) = self.scratch.bindings[local] else {
            return None;
        };
        self.is_visible(block).then_some((base, offset))
    }

    #[inline(always)]
    fn base_and_offset(&mut self, address: &Operand) -> Option<(Value, i32)> {
        self.displaced(address).or_else(|| Some((self.single(address)?, 0)))
    }

    #[inline(never)]
    fn leaf(&mut self, operand: &Operand) -> Option<Value> {
        let (bits, scalar) = match (operand.form, operand.ty) {
            (Form::Bits(bits), Ty::Scalar(scalar @ (Scalar::Int(..=64) | Scalar::Float | Scalar::Double))) => {
                (bits, scalar)
            }
            (Form::Zero, Ty::POINTER) => (0, Scalar::POINTER),
            (Form::Symbol(symbol), _) => return self.address_of(symbol).ok(),
            _ => return None,
        };
        Some(self.out.constant(scalar.part_type(), bits as u64 & u64::MAX >> (64 - scalar.bits())))
    }

    #[inline(always)]
    fn plain_load(&mut self, ty: Ty, access: Access, address: &Operand) -> Option<Value> {
        let cell = exact_cell(ty).filter(|_| access == Access::Plain && address.ty == Ty::POINTER)?;
        let (base, offset) = self.base_and_offset(address)?;
        Some(self.out.load(cell, Ordering::Plain, base, offset))
    }

    #[inline(always)]
    fn plain_store(&mut self, access: Access, value: &Operand, address: &Operand) -> Option<()> {
        let cell = exact_cell(value.ty).filter(|_| access == Access::Plain && address.ty == Ty::POINTER)?;
        let (value, (base, offset)) = (self.single(value)?, self.base_and_offset(address)?);
        self.out.store(cell, Ordering::Plain, value, base, offset);
        Some(())
    }

    #[inline(always)]
    fn plain_element_pointer(&mut self, source: Ty, operands: &[Operand]) -> Result<(Value, i64)> {
        if let [base, zero, field] = operands
            && let (Ty::POINTER, Form::Bits(0), Form::Bits(index @ 0..0x8000_0000)) = (base.ty, zero.form, field.form)
            && let Some(offset) = self.types.field_offset(source, index as usize)
            && let Some(base) = self.single(base)
        {
            return Ok((base, offset as i64));
        }
        self.scalar_pointer(source, operands)
    }

    #[inline(always)]
    fn plain_test(&mut self, condition: Condition, a: &Operand, b: &Operand) -> Option<Value> {
        let [a, b] = self.words(a, b)?;
        Some(self.out.test(condition, a, b))
    }

    #[inline(never)]
    fn plain_arithmetic(&mut self, op: BinaryOp, no_wrap: NoWrap, a: &Operand, b: &Operand) -> Option<Value> {
        let Ty::Scalar(scalar) = a.ty else { return None };
        let [lhs, rhs] = self.words(a, b)?;
        Some(self.out.integer_promising(op, no_wrap, &Number::single(scalar, lhs), &Number::single(scalar, rhs)).low())
    }

    #[inline(never)]
    fn plain_resize(&mut self, how: Extension, operand: &Operand, to: Ty) -> Option<Value> {
        let (Ty::Scalar(Scalar::Int(from @ ..=64)), Ty::Scalar(Scalar::Int(to @ ..=64))) = (operand.ty, to) else {
            return None;
        };
        let value = self.single(operand)?;
        Some(self.out.resize_limb(value, from, to, how))
    }

    #[inline(always)]
    fn words(&mut self, a: &Operand, b: &Operand) -> Option<[Value; 2]> {
        (is_word(a.ty) && a.ty == b.ty).then_some(())?;
        Some([self.single(a)?, self.single(b)?])
    }
}

#[inline]
fn is_word(ty: Ty) -> bool {
    matches!(ty, Ty::Scalar(Scalar::Int(32 | 64)))
}
