//! Finds the calls that must take their caller's place: `musttail`, and `tail` under `tailcc` where a return follows.

use super::Legalizer;
use super::memory::exact_cell;
use crate::base::Result;
use crate::ir::Block;
use crate::read::llvm::errors::invalid;
use crate::read::llvm::syntax::{
    Call, Convention, Form, Instruction, Interface, Local, Op, Operand, Passing, TailMark,
};
use crate::read::llvm::types::Ty;

impl Legalizer<'_> {
    /// `rest` follows the call in its block.
    #[inline]
    pub(super) fn is_tail_call(&self, instruction: &Instruction, call: &Call, rest: &[Instruction]) -> Result<bool> {
        let is_under_tailcc = [call.interface.convention, self.interface.convention] == [Convention::Tail; 2];
        match call.mark {
            TailMark::MustTail if !self.returns_at_once(instruction.result, rest) => {
                Err(invalid("a `ret` of its result must follow a `musttail` call"))
            }
            TailMark::MustTail => Ok(self.is_real_call(instruction, call)),
            TailMark::Tail if is_under_tailcc => Ok(self.is_real_call(instruction, call)
                && self.returns_at_once(instruction.result, rest)
                && self.gives_the_same(call)),
            _ => Ok(false),
        }
    }

    fn is_real_call(&self, instruction: &Instruction, call: &Call) -> bool {
        call.assembly.is_none() && self.intrinsic_of(instruction).is_none()
    }

    pub(super) fn intrinsic_of(&self, instruction: &Instruction) -> Option<&[u8]> {
        match (instruction.op, self.body[instruction.operands].first()?.form) {
            (Op::Call(_), Form::Symbol(symbol)) => self.globals.list[symbol].intrinsic,
            _ => None,
        }
    }

    /// Whether the callee would leave in the result's registers all that the function promises to.
    fn gives_the_same(&self, call: &Call) -> bool {
        let [(own, own_params), (callees, params)] = [&self.interface, &call.interface].map(|it| self.passings(it));
        let is_small =
            |it: &Interface| it.result == Ty::Void || exact_cell(it.result).is_some() || it.result == Ty::BOOL;
        (own == callees || !matches!(own, Passing::Extended(_)))
            && (call.interface.result == self.interface.result || [call.interface, self.interface].iter().all(is_small))
            && own_params.contains(&Passing::Result) == params.contains(&Passing::Result)
    }

    /// Whether nothing is left to do but to return `result`, here or in the next block.
    fn returns_at_once(&self, result: Option<Local>, rest: &[Instruction]) -> bool {
        let is = |operand: &Operand, local| matches!(operand.form, Form::Local(own) if Some(own) == local);
        match self.first_deed(rest) {
            (Op::Return, returned) => returned.iter().all(|it| is(it, result) || matches!(it.form, Form::Undefined)),
            (Op::Unreachable, _) => true,
            (Op::Jump, [label]) if let Ok(next) = self.block_of(label) => {
                let phis = self.phis(next);
                let passes_result = |phi: &Instruction| {
                    let is_from_here = |label| self.block_of(label).ok() == Some::<Block>(self.source);
                    self.body[phi.operands].as_chunks().0.iter().any(|[it, from]| is(it, result) && is_from_here(from))
                };
                let stands_for_result = |operand| phis.iter().any(|phi| is(operand, phi.result) && passes_result(phi));
                let (op, returned) = self.first_deed(&self.instructions(next)[phis.len()..]);
                matches!(op, Op::Return) && returned.iter().all(|it| is(it, result) || stands_for_result(it))
            }
            _ => false,
        }
    }

    /// The first instruction of a block's end that is more than a remark.
    fn first_deed(&self, instructions: &[Instruction]) -> (Op, &[Operand]) {
        let is_remark = |name: &[u8]| matches!(name, b"lifetime.end" | b"assume") || name.starts_with(b"dbg.");
        let deed = instructions.iter().find(|it| !self.intrinsic_of(it).is_some_and(is_remark));
        deed.map(|deed| (deed.op, &self.body[deed.operands])).expect("a block has a terminator")
    }
}
