//! `invoke`, `landingpad` and `resume`.
//!
//! In the IR a landing pad belongs to one call. Each `invoke` gets its own, which passes the exception and the selector on
//! to the input's block as two more parameters.

use super::arithmetic::{Limbs, Number};
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{Attribute, Block, Edge, Inst, List, Terminator, Type, Value};
use crate::read::llvm::errors::{invalid, unsupported};
use crate::read::llvm::syntax::{Form, Instruction, Op, Operand};
use crate::read::llvm::types::{Scalar, Ty};

impl<'a> Legalizer<'a> {
    /// The `landingpad` that follows a block's phis.
    #[inline]
    pub(super) fn landing_pad(&self, block: Block) -> Option<&'a Instruction> {
        let first = self.instructions(block).iter().find(|it| !matches!(it.op, Op::Phi(_)));
        first.filter(|it| matches!(it.op, Op::LandingPad { .. }))
    }

    /// Whether the call of the `invoke` that ends a block can ever take its second label.
    pub(super) fn may_unwind(&self, block: Block) -> bool {
        let [.., instruction @ Instruction { op: Op::Call(call), .. }, _] = self.instructions(block) else {
            unreachable!("an `Invoke` follows a call")
        };
        let (call, callee) = (&self.body.calls[*call as usize], self.body[instruction.operands][0].form);
        let is_intrinsic = matches!(callee, Form::Symbol(symbol) if self.globals.list[symbol].intrinsic.is_some());
        !is_intrinsic && call.assembly.is_none() && !call.interface.traits.attributes.has(Attribute::NoUnwind)
    }

    /// Gives the block of a `landingpad` the parameters that stand for its result.
    pub(super) fn receive_exception(&mut self, block: Block, pad: &Instruction) -> Result<()> {
        self.out.position = pad.position;
        let (Op::LandingPad { ty, .. }, Some(result)) = (pad.op, pad.result) else { return Ok(()) };
        self.require_exception(ty)?;
        let parts = [Type::I64, Type::I32].map(|ty| self.out.function.add_param(block, ty));
        self.bind(result, &Datum { ty, parts: parts[..].into() });
        Ok(())
    }

    fn require_exception(&self, ty: Ty) -> Result<()> {
        if self.types.parts(ty)?[..] == [(Type::I64, 64), (Type::I32, 32)] {
            return Ok(());
        }
        let construct = format_args!("an exception of type `{}`", self.types.show(ty));
        Err(unsupported(construct, "use `{ ptr, i32 }`"))
    }

    /// Ends the block, whose last instruction is a call, and goes on in `normal`.
    pub(super) fn invoke(&mut self, normal: Block, unwind: Block) -> Result<()> {
        self.use_personality()?;
        let (own_pad, pad) = (self.out.function.add_block(), self.landing_pad(unwind).expect("the edge was checked"));
        self.out.terminate(Terminator::Invoke([normal, own_pad].map(Edge::to)));
        self.out.block = own_pad;
        let is_cleanup = matches!(pad.op, Op::LandingPad { is_cleanup: true, .. });
        let clauses = self.clauses(&self.body[pad.operands])?;
        let caught = self.out.emit(Inst::LandingPad { clauses, is_cleanup });
        let caught = self.out.function.append_results(own_pad, caught);
        let mut args = self.phi_inputs(self.source, unwind)?;
        args.extend(caught);
        self.out.jump(unwind, &args);
        self.out.block = normal;
        Ok(())
    }

    /// A function that never has an exception in hand does not name its personality.
    fn use_personality(&mut self) -> Result<()> {
        let operand =
            self.body.personality.ok_or_else(|| invalid("this needs the function to have a `personality`"))?;
        let routine = self.pointer(&operand)?;
        if !matches!(self.out.function[routine], Inst::Address { offset: 0, .. }) {
            return Err(invalid("a `personality` must be a function").at(operand.position));
        }
        self.out.function.personality = Some(routine);
        Ok(())
    }

    fn clauses(&mut self, operands: &[Operand]) -> Result<List> {
        let mut list = Limbs::new();
        for operand in operands {
            let types = self.datum(operand)?.parts;
            if !types.iter().all(|&ty| self.out.function.names_type(ty)) {
                return Err(invalid("a clause must name symbols, or be null").at(operand.position));
            } else if operand.ty != Ty::POINTER {
                list.push(self.out.constant(Type::I32, types.len() as u64));
            }
            list.extend(types);
        }
        self.passed_parts += list.len();
        self.check_growth()?;
        Ok(self.out.function.add_list(&list))
    }

    pub(super) fn resume(&mut self, exception: &Operand) -> Result<Terminator> {
        self.require_exception(exception.ty)?;
        self.use_personality()?;
        let mut list = self.datum(exception)?.parts;
        list.push(self.library_function(self.out.function.resume_routine().as_bytes()));
        Ok(Terminator::Resume(self.out.function.add_list(&list)))
    }

    /// `llvm.eh.typeid.for`.
    pub(super) fn type_id(&mut self, operand: &Operand) -> Result<Datum> {
        let info: Value = self.pointer(operand)?;
        if !self.out.function.names_type(info) {
            return Err(invalid("this must be a symbol, or null").at(operand.position));
        }
        self.use_personality()?;
        Ok(Number::single(Scalar::Int(32), self.out.emit(Inst::TypeId { info })).into())
    }
}
