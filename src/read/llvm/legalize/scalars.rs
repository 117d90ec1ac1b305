//! Makes SSA values of each `alloca` that is only ever loaded and stored as its own scalar type.
//!
//! Such accesses are close to half of what clang writes. One that a debug record names stays a slot, so that the
//! optimizer can follow its variable as it promotes it.

use super::memory::exact_cell;
use super::{Legalizer, Scratch};
use crate::base::Result;
use crate::ir::{Attribute, Block, Extension};
use crate::read::llvm::syntax::{Access, Call, Form, Instruction, Op, Operand, RecordKind};
use crate::read::llvm::types::{Scalar, Ty};
use crate::ssa::Variable;

/// What is known of a local.
#[derive(Clone, Copy)]
pub enum Alloca {
    Unused,
    Scalar(Variable, Scalar),
    /// It is no `alloca`, or has to be in memory.
    Other,
}

impl Scratch {
    #[inline]
    fn keep_in_memory(&mut self, operand: &Operand) {
        if let Form::Local(local) = operand.form
            && let Alloca::Scalar(variable, _) = std::mem::replace(&mut self.allocas[local], Alloca::Other)
        {
            self.ssa.drop_variable(variable);
        }
    }

    #[inline]
    fn note_access(&mut self, block: Block, address: &Operand, ty: Ty, is_write: bool) {
        match address.form {
            Form::Local(local)
                if let Alloca::Scalar(variable, own) = self.allocas[local]
                    && (ty, address.ty) == (Ty::Scalar(own), Ty::POINTER) =>
            {
                self.ssa.note(&self.dominators, block, variable, is_write);
            }
            _ => self.keep_in_memory(address),
        }
    }

    #[inline]
    fn scalar_at(&self, address: Form) -> Option<(Variable, Scalar)> {
        let Form::Local(local) = address else { return None };
        let &Alloca::Scalar(variable, scalar) = self.allocas.get(local.index())? else { return None };
        (!self.ssa.is_dropped(variable)).then_some((variable, scalar))
    }
}

impl Legalizer<'_> {
    pub(super) fn find_scalars(&mut self) {
        let body = self.body;
        self.scratch.ssa.clear();
        self.scratch.allocas.as_vec_mut().clear();
        let returns_twice = |call: &Call| call.interface.traits.attributes.has(Attribute::ReturnsTwice);
        if !self.globals.settings.builds_ssa
            || !self.instructions(Block::ENTRY).iter().any(|it| matches!(it.op, Op::Alloca(Ty::Scalar(_))))
            || body.calls.iter().any(returns_twice)
        {
            return;
        }
        self.scratch.allocas.reset(Alloca::Unused, body.locals.len());
        let declarations = body.records.iter().filter(|record| matches!(record.kind, RecordKind::Declare));
        declarations.filter_map(|record| record.operand).for_each(|address| self.scratch.keep_in_memory(&address));
        for block in body.blocks.indices() {
            if self.scratch.cfg.is_reachable(block) {
                self.instructions(block).iter().for_each(|instruction| self.survey(block, instruction));
            }
        }
        let Scratch { ssa, cfg, dominators, .. } = &mut *self.scratch;
        ssa.place_joins(&mut self.out.function, (cfg, dominators), body.instructions.len());
    }

    #[inline]
    fn survey(&mut self, block: Block, instruction: &Instruction) {
        match (instruction.op, &self.body[instruction.operands]) {
            (Op::Load(ty, Access::Plain), [address]) => self.scratch.note_access(block, address, ty, false),
            (Op::Store(Access::Plain), [value, address]) => {
                self.scratch.keep_in_memory(value);
                self.scratch.note_access(block, address, value.ty, true);
            }
            (
                Op::Alloca(ty @ Ty::Scalar(scalar)),
                [Operand { form: Form::Bits(1), ty: Ty::Scalar(Scalar::Int(2..)), .. }],
            ) if let Some(local) = instruction.result.filter(|_| block == Block::ENTRY && exact_cell(ty).is_some())
                && let Alloca::Unused = self.scratch.allocas[local] =>
            {
                self.scratch.allocas[local] = Alloca::Scalar(self.scratch.ssa.add_variable(scalar.part_type()), scalar);
            }
            (Op::Call(_), _) if matches!(self.intrinsic_of(instruction), Some(b"lifetime.start" | b"lifetime.end")) => {
            }
            (_, operands) => operands.iter().for_each(|operand| self.scratch.keep_in_memory(operand)),
        }
    }

    /// Legalizes an instruction that makes or accesses such an `alloca`, and says whether it was one.
    #[inline]
    pub(super) fn scalar_instruction(&mut self, instruction: &Instruction) -> Result<bool> {
        match (instruction.op, &self.body[instruction.operands]) {
            (Op::Load(ty, _), [address]) if let Some((variable, scalar)) = self.scratch.scalar_at(address.form) => {
                let value = self.scratch.ssa.read(&mut self.out.function, variable);
                if scalar.bits() < 32 && self.out.width(value) > scalar.bits() {
                    self.out.with_width(value, scalar.bits());
                }
                self.bind_single(instruction, ty, value);
            }
            (Op::Store(_), [value, address]) if let Some((variable, scalar)) = self.scratch.scalar_at(address.form) => {
                let mut value = self.part(value, value.ty)?;
                if scalar.bits() < 32 {
                    value = self.out.extend(value, scalar.bits(), Extension::Zero);
                }
                self.scratch.ssa.write(variable, value);
            }
            (Op::Alloca(_), _)
                if instruction.result.is_some_and(|it| self.scratch.scalar_at(Form::Local(it)).is_some()) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }
}
