//! Makes SSA values of each `alloca` that is only ever loaded and stored as its own scalar type.
//!
//! Such accesses are close to half of what clang writes. One that a debug record names stays a slot, so that the
//! optimizer can follow its variable as it promotes it.
//!
//! The same survey finds the addresses that are only loaded from and stored to, whose offsets the accesses can take.

use super::memory::exact_cell;
use super::{Legalizer, Scratch};
use crate::base::Result;
use crate::ir::{Attribute, Block, Extension, Value};
use crate::read::llvm::syntax::{Access, Call, Form, Instruction, Local, Op, Operand, RecordKind};
use crate::read::llvm::types::{Scalar, Soft, Ty};
use crate::ssa::Variable;

/// What is known of a local.
#[derive(Clone, Copy)]
pub enum Role {
    Unused,
    /// It is no `alloca`, and so far only the address of loads and stores of scalars.
    Address,
    Scalar(Variable, Scalar),
    Other,
}

impl Scratch {
    #[inline(always)]
    fn note_other_use(&mut self, operand: &Operand) {
        if let Form::Local(local) = operand.form
            && let Role::Scalar(variable, _) = std::mem::replace(&mut self.roles[local], Role::Other)
        {
            self.ssa.drop_variable(variable);
        }
    }

    #[inline(always)]
    fn note_access(&mut self, block: Block, address: &Operand, ty: Ty, is_write: bool) {
        match address.form {
            Form::Local(local)
                if let Role::Scalar(variable, own) = self.roles[local]
                    && matches!((ty, address.ty), (Ty::Scalar(accessed), Ty::POINTER) if accessed == own) =>
            {
                self.ssa.note(&self.dominators, block, variable, is_write);
            }
            Form::Local(local)
                if matches!(self.roles[local], Role::Unused | Role::Address)
                    && address.ty == Ty::POINTER
                    && exact_cell(ty).is_some() =>
            {
                self.roles[local] = Role::Address;
            }
            _ => self.note_other_use(address),
        }
    }

    #[inline(always)]
    pub(super) fn is_only_accessed(&self, local: Local) -> bool {
        matches!(self.roles.get(local.index()), Some(Role::Address))
    }

    #[inline(always)]
    pub(super) fn scalar_at(&self, address: Form) -> Option<(Variable, Scalar)> {
        let Form::Local(local) = address else { return None };
        let &Role::Scalar(variable, scalar) = self.roles.get(local.index())? else { return None };
        (!self.ssa.is_dropped(variable)).then_some((variable, scalar))
    }
}

impl Legalizer<'_> {
    pub(super) fn find_scalars(&mut self) {
        let body = self.body;
        self.scratch.ssa.clear();
        self.scratch.roles.as_vec_mut().clear();
        let returns_twice = |call: &Call| call.interface.traits.attributes.has(Attribute::ReturnsTwice);
        if !self.globals.settings.builds_ssa
            || !self.instructions(Block::ENTRY).iter().any(|it| matches!(it.op, Op::Alloca(Ty::Scalar(_))))
            || body.calls.iter().any(returns_twice)
        {
            return;
        }
        self.scratch.roles.reset(Role::Unused, body.locals.len());
        let declarations = body.records.iter().filter(|record| matches!(record.kind, RecordKind::Declare));
        declarations.filter_map(|record| record.operand).for_each(|address| self.scratch.note_other_use(&address));
        for block in body.blocks.indices() {
            if self.scratch.cfg.is_reachable(block) {
                for instruction in self.instructions(block) {
                    self.survey(block, instruction);
                }
            }
        }
        let Scratch { ssa, cfg, dominators, .. } = &mut *self.scratch;
        ssa.place_joins(&mut self.out.function, (cfg, dominators), body.instructions.len());
    }

    #[inline(always)]
    fn survey(&mut self, block: Block, instruction: &Instruction) {
        match (instruction.op, &self.body[instruction.operands]) {
            (Op::Load(ty, Access::Plain), [address]) => self.scratch.note_access(block, address, ty, false),
            (Op::Store(Access::Plain), [value, address]) => {
                self.scratch.note_other_use(value);
                self.scratch.note_access(block, address, value.ty, true);
            }
            (
                Op::Alloca(ty @ Ty::Scalar(scalar)),
                [Operand { form: Form::Bits(1), ty: Ty::Scalar(Scalar::Int(2..)), .. }],
            ) if let Some(local) = instruction.result.filter(|_| block == Block::ENTRY && exact_cell(ty).is_some())
                && let Role::Unused = self.scratch.roles[local] =>
            {
                self.scratch.roles[local] = Role::Scalar(self.scratch.ssa.add_variable(scalar.part_type()), scalar);
            }
            (Op::Call(_), _) if matches!(self.intrinsic_of(instruction), Some(b"lifetime.start" | b"lifetime.end")) => {
            }
            (_, operands) => operands.iter().for_each(|operand| self.scratch.note_other_use(operand)),
        }
    }

    #[inline(always)]
    pub(super) fn load_scalar(&mut self, (variable, scalar): (Variable, Scalar)) -> Value {
        let value = self.scratch.ssa.read(&mut self.out.function, variable);
        if let Some(bits) = narrow_width(scalar)
            && self.out.width(value) > bits
        {
            self.out.with_width(value, bits);
        }
        value
    }

    #[inline(always)]
    pub(super) fn store_scalar(&mut self, (variable, scalar): (Variable, Scalar), value: &Operand) -> Result<()> {
        let mut value = self.only_part(value)?;
        if let Some(bits) = narrow_width(scalar) {
            value = self.out.extend(value, bits, Extension::Zero);
        }
        self.scratch.ssa.write(variable, value);
        Ok(())
    }
}

/// The width of a scalar that does not fill its part.
#[inline(always)]
fn narrow_width(scalar: Scalar) -> Option<u32> {
    match scalar {
        Scalar::Int(bits @ ..32) => Some(bits),
        Scalar::Soft(Soft::Half | Soft::Brain) => Some(16),
        _ => None,
    }
}
