//! A short cut for most of any function: loads, stores and comparisons of values that fit one register.
//!
//! It writes what the general way would. It reports no errors, and leaves whatever is unusual or wrong to that.

use super::memory::exact_cell;
use super::{Binding, Legalizer};
use crate::ir::{Ordering, Value};
use crate::read::llvm::syntax::{Access, Form, Instruction, Op, Operand};
use crate::read::llvm::types::{Scalar, Ty};

impl Legalizer<'_> {
    /// `None` if the instruction is still to be done.
    #[inline]
    pub(super) fn plain_instruction(&mut self, instruction: &Instruction) -> Option<()> {
        let (ty, value) = match (instruction.op, &self.body[instruction.operands]) {
            (Op::Load(ty, Access::Plain), [address]) if address.ty == Ty::POINTER => {
                let (cell, address) = (exact_cell(ty)?, self.single(address)?);
                (ty, self.out.load(cell, Ordering::Plain, address, 0))
            }
            (Op::Store(Access::Plain), [value, address]) if address.ty == Ty::POINTER => {
                let (cell, value, address) = (exact_cell(value.ty)?, self.single(value)?, self.single(address)?);
                self.out.store(cell, Ordering::Plain, value, address, 0);
                return Some(());
            }
            (Op::IntegerCompare(condition), [a, b]) if a.ty == b.ty && is_word(a.ty) => {
                let (a, b) = (self.single(a)?, self.single(b)?);
                (Ty::BOOL, self.out.test(condition, a, b))
            }
            (Op::ElementPointer(source), operands) if operands.iter().all(|it| is_word(it.ty)) => {
                (Ty::POINTER, self.fixed_element_pointer(source, operands)?)
            }
            _ => return None,
        };
        self.bind_single(instruction, ty, value);
        Some(())
    }

    #[inline]
    pub(super) fn bind_single(&mut self, instruction: &Instruction, ty: Ty, value: Value) {
        if let Some(local) = instruction.result {
            let start = self.scratch.parts.len() as u32;
            self.scratch.parts.push(value);
            self.scratch.bindings[local] = Some(Binding { ty, start, end: start + 1, block: self.source });
        }
    }

    /// The only part of a local scalar, a word or an address.
    #[inline(always)]
    pub(super) fn single(&mut self, operand: &Operand) -> Option<Value> {
        match (operand.form, operand.ty) {
            (Form::Local(local), Ty::Scalar(_)) => {
                let Binding { ty, start, end, block } = self.scratch.bindings[local]?;
                let is_visible = block == self.source || self.scratch.dominators.dominates(block, self.source);
                (ty == operand.ty && end == start + 1 && is_visible).then(|| self.scratch.parts[start as usize])
            }
            (Form::Bits(bits), Ty::Scalar(scalar @ Scalar::Int(32 | 64))) => {
                Some(self.out.constant(scalar.part_type(), bits as u64 & scalar.part_type().mask()))
            }
            (Form::Symbol(symbol), _) => self.address_of(symbol).ok(),
            _ => None,
        }
    }

    /// The address of a field: the first index is zero, and the second a constant.
    #[inline]
    fn fixed_element_pointer(&mut self, source: Ty, operands: &[Operand]) -> Option<Value> {
        let [base, Operand { form: Form::Bits(0), .. }, Operand { form: Form::Bits(index @ 0..0x8000_0000), .. }] =
            operands
        else {
            return None;
        };
        let offset = self.types.member(source, *index as u64).ok().filter(|_| base.ty == Ty::POINTER)?.offset;
        let base = self.single(base)?;
        Some(self.out.displace(base, offset as i64))
    }
}

#[inline]
fn is_word(ty: Ty) -> bool {
    matches!(ty, Ty::Scalar(Scalar::Int(32 | 64)))
}
