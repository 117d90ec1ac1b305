//! Selects arithmetic that gives its overflow: one instruction, and a branch on its flags or a `setcc`.

use super::Selector;
use crate::ir::{BinaryOp, Extension, Inst, OverflowOp, Value};
use crate::x64::assembler::Cc;
use crate::x64::machine::{Flags, Op, Test, TestKind};

/// How many instructions may lie between the arithmetic and a branch that absorbs it.
const MOST_BETWEEN: usize = 8;

impl Selector<'_> {
    pub(super) fn select_overflow(&mut self, value: Value) {
        let Inst::Overflow { op, ty, lhs, rhs } = self.function[value] else { unreachable!("it gives an overflow") };
        match self.wanted_result(value, 1) {
            _ if self.absorbed == Some(value) => {}
            Some(result) => {
                let test = self.overflow_test(value);
                self.emit(Op::Set { result, temporary: None, test });
            }
            None => self.select_integer(value, op.wrapping(), ty, lhs, rhs),
        }
    }

    /// The test of the block's branch, if that can do the arithmetic whose overflow it asks for.
    pub(super) fn absorb_overflow(&mut self, condition: Value) -> Option<Test> {
        let function = self.function;
        let Inst::Result { of, .. } = function[condition] else { return None };
        let insts = &function[self.block].insts;
        let after = &insts[insts.len() - insts.iter().rev().take(MOST_BETWEEN).position(|&inst| inst == of)?..];
        let mut can_wait = matches!(function[of], Inst::Overflow { .. }) && self.work.survey.uses(condition) == 1;
        for &inst in after.iter().filter(|&&inst| inst != condition) {
            function.for_each_operand(inst, |operand| can_wait &= operand != of);
        }
        can_wait &= self.work.survey.result(of, 1) == Some(condition) && self.work.vregs[condition].is_none();
        self.absorbed = Some(of).filter(|_| can_wait);
        can_wait.then(|| self.overflow_test(of))
    }

    fn overflow_test(&mut self, value: Value) -> Test {
        let Inst::Overflow { op, ty, lhs, rhs } = self.function[value] else { unreachable!("it gives an overflow") };
        let (lhs, rhs) = self.commute(op.wrapping(), lhs, rhs);
        let kind = TestKind::Arithmetic(op, self.vreg(value));
        let lhs = self.register_input(lhs);
        let rhs = if op == OverflowOp::UnsignedMul { self.input(rhs) } else { self.any_input(rhs) };
        let is_carry = op.extension() == Extension::Zero && op.wrapping() != BinaryOp::Mul;
        Test { kind, size: ty.into(), lhs, rhs, flags: Flags::One(if is_carry { Cc::Below } else { Cc::Overflow }) }
    }
}
