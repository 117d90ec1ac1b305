//! Selects both ends of the calling convention: calls, parameters and returns.

use smallvec::SmallVec;

use super::{Operands, Selector, class_of, operand};
use crate::base::Result;
use crate::ir::{AbiType, AggregateId, Block, Function, Inst, Slot, Terminator, Value, limits};
use crate::regalloc::{Class, RegSet, Role, VReg};
use crate::x64::abi::{Convention, Passing, Piece};
use crate::x64::assembler::Size;
use crate::x64::frame::STACK_ALIGN;
use crate::x64::machine::{Address, Base, Callee, Constant, Op};
use crate::x64::registers::{CALLER_SAVED, R11, RAX, RDI};

/// How control leaves for the callee.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Return,
    /// The frame is dropped first, and the callee returns to our caller.
    Jump,
}

/// Pieces of an aggregate that arrive in registers, and the pointer to where they belong.
type Arrivals = SmallVec<[(VReg, Piece, VReg); 2]>;

impl Selector<'_> {
    /// Parameters that the caller left in memory stay there, as constants.
    pub(super) fn prepare_parameters(&mut self) {
        let function = self.function;
        for (index, &param) in function[Block::ENTRY].params.iter().enumerate() {
            let vreg = match (function.signature.params[index], self.convention.params[index]) {
                (AbiType::Aggregate(_), Passing::Stack(offset)) => {
                    self.constant(Class::Integer, Constant::Address(Address::at(Base::Incoming, offset as i32)))
                }
                (AbiType::Aggregate(id), _) => self.room_for(id),
                (ty, Passing::Stack(offset)) => self.constant(class_of(ty.ty()), Constant::Argument(offset as i32)),
                _ => continue,
            };
            self.work.vregs[param] = Some(vreg);
        }
        self.hidden_result = self.convention.has_hidden_result().then(|| self.temporary(Class::Integer));
    }

    /// The address of a new slot that takes an aggregate's pieces as whole registers. Its size must be within limits.
    fn room_for(&mut self, id: AggregateId) -> VReg {
        let aggregate = &self.module.aggregates[id];
        let slot = Slot { size: aggregate.size.next_multiple_of(8) as u32, align: aggregate.align.max(8) };
        let slot = self.machine.slots.push(Some(slot));
        self.slot_address(slot, 0)
    }

    /// What a pointer points at, without a register if the pointer is a plain address.
    fn place_behind(&self, pointer: VReg) -> Address {
        match self.machine.constants[pointer] {
            Some(Constant::Address(address)) => address,
            _ => Address::behind(pointer),
        }
    }

    pub(super) fn receive_parameters(&mut self) {
        let (mut operands, mut arrivals) = (Operands::new(), Arrivals::new());
        operands.extend(self.hidden_result.map(|pointer| operand(pointer, Role::FixedDef(RDI))));
        for (index, &param) in self.function[Block::ENTRY].params.iter().enumerate() {
            if let Some(vreg) = self.work.vregs[param] {
                self.receive(vreg, self.convention.params[index], &mut operands, &mut arrivals);
            }
        }
        self.emit_with(Op::Label, &operands, RegSet::EMPTY);
        self.store_arrivals(arrivals);
    }

    fn receive(&mut self, vreg: VReg, passing: Passing, operands: &mut Operands, arrivals: &mut Arrivals) {
        match passing {
            Passing::Register(register) => operands.push(operand(vreg, Role::FixedDef(register))),
            Passing::Pieces(pieces) => {
                for piece in pieces.into_iter().flatten() {
                    let bits = self.temporary(piece.register.class());
                    operands.push(operand(bits, Role::FixedDef(piece.register)));
                    arrivals.push((bits, piece, vreg));
                }
            }
            Passing::Stack(_) | Passing::Hidden => {}
        }
    }

    fn store_arrivals(&mut self, arrivals: Arrivals) {
        for (bits, piece, pointer) in arrivals {
            self.store(Size::Qword, bits, self.place_behind(pointer).plus(piece.offset.into()));
        }
    }

    /// Puts an argument or a result where it travels.
    fn send(&mut self, value: Value, ty: AbiType, passing: Passing, operands: &mut Operands) {
        match (ty, passing) {
            (_, Passing::Pieces(pieces)) => {
                let from = self.base_address(value);
                for piece in pieces.into_iter().flatten() {
                    operands.push(operand(self.load_piece(piece, from), Role::FixedUse(piece.register)));
                }
            }
            (AbiType::Aggregate(id), _) => {
                let from = self.base_address(value);
                let to = match (passing, self.hidden_result) {
                    (Passing::Stack(offset), _) => Address::at(Base::Outgoing, offset as i32),
                    (_, pointer) => {
                        Address::behind(pointer.expect("an aggregate in memory is an argument or has a pointer"))
                    }
                };
                self.copy_memory(from, to, self.module.aggregates[id].size as u32);
            }
            (AbiType::Scalar(ty), Passing::Stack(offset)) => {
                self.store_value(ty.cell(), value, Address::at(Base::Outgoing, offset as i32))
            }
            (_, Passing::Stack(offset)) => {
                let vreg = self.widened(value, ty);
                self.store(Size::Qword, vreg, Address::at(Base::Outgoing, offset as i32));
            }
            (_, Passing::Register(register)) => {
                operands.push(operand(self.widened(value, ty), Role::FixedUse(register)))
            }
            (_, Passing::Hidden) => unreachable!("two scalars fit in registers"),
        }
    }

    fn widened(&mut self, value: Value, ty: AbiType) -> VReg {
        let vreg = self.vreg(value);
        match ty {
            AbiType::Narrow(cell, extension) => self.extended(Size::Dword, cell, extension, vreg),
            _ => vreg,
        }
    }

    pub(super) fn select_return(&mut self, results: &[Value]) {
        let mut operands = Operands::new();
        for (index, &result) in results.iter().enumerate() {
            self.send(result, self.function.signature.results[index], self.convention.results[index], &mut operands);
        }
        operands.extend(self.hidden_result.map(|pointer| operand(pointer, Role::FixedUse(RAX))));
        self.emit_with(Op::Return, &operands, RegSet::EMPTY);
    }

    pub(super) fn select_call(&mut self, call: Value, exit: Exit) -> Result<()> {
        let function = self.function;
        let Inst::Call { callee, args, signature, .. } = function[call] else { unreachable!("only a call is called") };
        let (signature, args) = (&function[signature], &function[args]);
        let convention = Convention::new(self.module, signature)?;
        let needs = &mut self.machine.needs;
        needs.outgoing_size = needs.outgoing_size.max(convention.stack_size);
        needs.has_calls |= exit == Exit::Return;
        needs.is_dynamic |= convention.stack_align > STACK_ALIGN;
        let saved_stack = (convention.stack_align > STACK_ALIGN).then(|| {
            let saved = self.compute(|result| Op::ReadStack { result });
            self.emit(Op::AlignStack { align: convention.stack_align });
            saved
        });

        // Memory is filled first, so that the registers' values are not kept waiting.
        let mut operands = Operands::new();
        for on_stack in [true, false] {
            for ((&arg, &ty), &passing) in args.iter().zip(&signature.params).zip(&convention.params) {
                if matches!(passing, Passing::Stack(_)) == on_stack {
                    self.send(arg, ty, passing, &mut operands);
                }
            }
        }
        if signature.variadic_after.is_some() && signature.params.first() != Some(&AbiType::Environment) {
            operands.push(operand(self.integer(convention.float_count as u64), Role::FixedUse(RAX)));
        }
        let callee = match function[callee] {
            Inst::Address { symbol, offset: 0 } => Callee::Symbol(symbol),
            _ => {
                operands.push(operand(self.vreg(callee), Role::FixedUse(R11)));
                Callee::Indirect
            }
        };
        if exit == Exit::Jump {
            self.emit_with(Op::TailCall { callee }, &operands, RegSet::EMPTY);
            return Ok(());
        }

        let mut arrivals = Arrivals::new();
        let mut room = None;
        if let [AbiType::Aggregate(id)] = signature.results[..] {
            limits::FRAME_SIZE.check(self.module.aggregates[id].size)?;
            let pointer = *room.insert(self.room_for(id));
            operands.extend(convention.has_hidden_result().then_some(operand(pointer, Role::FixedUse(RDI))));
            self.receive(pointer, convention.results[0], &mut operands, &mut arrivals);
        } else {
            for (&passing, index) in convention.results.iter().zip(0..) {
                if let Some(vreg) = self.wanted_result(call, index) {
                    self.receive(vreg, passing, &mut operands, &mut arrivals);
                }
            }
        }
        self.emit_with(Op::Call { callee }, &operands, CALLER_SAVED);
        self.store_arrivals(arrivals);
        if let Some(saved) = saved_stack {
            self.emit(Op::WriteStack { saved });
        }
        // The result's users were selected first, and took it for a computed value.
        if let (Some(room), Some(result)) = (room, self.work.vregs[call]) {
            self.machine.constants[result] = self.machine.constants[room];
            self.machine.program.vregs[result] = self.machine.program.vregs[room];
        }
        Ok(())
    }

    /// If a block ends by returning what a call gives, and the call needs nothing of the frame: the instructions before
    /// the call, and the call.
    pub(super) fn tail_call<'f>(&self, function: &'f Function, block: Block) -> Option<(&'f [Value], Value)> {
        let (&call, rest) = function[block].insts.split_last().filter(|_| self.settings.tail_calls)?;
        let Inst::Call { signature, .. } = function[call] else { return None };
        let returns_it = match function[block].terminator {
            Terminator::Return(results) => function[results].iter().all(|&result| result == call),
            Terminator::Jump(edge) if let Terminator::Return(results) = function[edge.block].terminator => {
                let target = &function[edge.block];
                let is_call =
                    |result: &Value| target.params.iter().zip(&function[edge.args]).any(|pair| pair == (result, &call));
                target.insts.is_empty() && function[results].iter().all(is_call)
            }
            _ => false,
        };
        let (own, callee) = (&function.signature, &function[signature]);
        let is_scalar = |ty: &AbiType| !matches!(ty, AbiType::Aggregate(_));
        let is_simple = returns_it
            && (own.results.is_empty() || own.results.len() == 1 && own.results == callee.results)
            && own.params.iter().chain(&callee.params).chain(&callee.results).all(is_scalar)
            && own.variadic_after.is_none()
            && !self.work.survey.has_frame_memory
            && !self.work.survey.shares_frame
            && !function.calls_setjmp();
        (is_simple && Convention::new(self.module, callee).ok()?.stack_size == 0).then_some((rest, call))
    }
}
