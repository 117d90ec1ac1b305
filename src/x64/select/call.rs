//! Selects both ends of the calling convention: calls, parameters and returns.

use smallvec::SmallVec;

use super::{Operands, Selector, operand};
use crate::base::Result;
use crate::ir::{AbiType, AggregateId, Attribute, Block, Inst, Signature, Slot, Type, Value, limits};
use crate::regalloc::{Class, RegSet, Role, VReg};
use crate::x64::abi::{Convention, Passing, Piece};
use crate::x64::assembler::Size;
use crate::x64::frame::STACK_ALIGN;
use crate::x64::machine::{Address, Base, CallSite, Callee, Constant, Op};
use crate::x64::registers::{CALLER_SAVED, FLOAT_ARGUMENTS, R11, RAX, RDI, RDX};

/// A call whose arguments are in place.
struct Prepared<'a> {
    convention: &'a Convention,
    callee: Callee,
    /// Where an aggregate result goes.
    room: Option<VReg>,
    /// The stack pointer before the call, if it does not come back by itself.
    saved_stack: Option<VReg>,
}

/// Pieces of an aggregate that arrive in registers, and the pointer to where they belong.
type Arrivals = SmallVec<[(VReg, Piece, VReg); 2]>;

impl<'a> Selector<'a> {
    /// Parameters that the caller left in memory stay there, as constants.
    pub(super) fn prepare_parameters(&mut self) {
        let function = self.function;
        for (index, &param) in function[Block::ENTRY].params.iter().enumerate() {
            let vreg = match (function.signature.params[index], self.convention.params[index]) {
                (AbiType::Aggregate(_), Passing::Stack(offset)) => {
                    self.constant(Type::I64, Constant::Address(Address::at(Base::Incoming, offset as i32)))
                }
                (AbiType::Aggregate(id), _) => self.room_for(id),
                (ty, Passing::Stack(offset)) => self.constant(ty.ty(), Constant::Argument(offset as i32)),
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
        self.store_arrivals(&arrivals);
        self.set_canary();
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
            Passing::Stack(_) | Passing::X87 | Passing::Hidden => {}
        }
    }

    fn store_arrivals(&mut self, arrivals: &Arrivals) {
        for &(bits, piece, pointer) in arrivals {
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
            (_, Passing::X87) => self.push_x87(value),
            (_, Passing::Hidden) => unreachable!("two scalars fit in registers"),
        }
    }

    #[inline]
    fn widened(&mut self, value: Value, ty: AbiType) -> VReg {
        let vreg = self.vreg(value);
        match ty {
            AbiType::Narrow(cell, extension) => self.extended(Size::Dword, cell, extension, vreg),
            _ => vreg,
        }
    }

    pub(super) fn select_return(&mut self, results: &[Value]) {
        let mut operands = Operands::new();
        for (index, &result) in results.iter().enumerate().rev() {
            self.send(result, self.function.signature.results[index], self.convention.results[index], &mut operands);
        }
        if let Some(pointer) = self.hidden_result {
            operands.push(operand(pointer, Role::FixedUse(RAX)));
        }
        self.check_canary();
        self.emit_with(Op::Return, &operands, RegSet::EMPTY);
    }

    pub(super) fn select_call(&mut self, call: Value) -> Result<()> {
        let (convention, mut arguments) = (&Convention::new(self.module, self.signature_of(call))?, Operands::new());
        let prepared = self.prepare_call(call, convention, &mut arguments, false)?;
        let (mut results, mut arrivals) = (Operands::new(), Arrivals::new());
        self.receive_results(call, &prepared, &mut results, &mut arrivals);
        let site = (self.signature_of(call).roots > 0).then(|| self.add_call_site(call, 0));
        let op = Op::Call { callee: prepared.callee, popped: prepared.convention.popped, site };
        self.emit_with_results(op, &results, &arguments, CALLER_SAVED);
        self.finish_call(call, &prepared, &arrivals);
        Ok(())
    }

    /// Each edge gets a block whose label defines what arrives along it.
    pub(super) fn select_invoke(&mut self, call: Value) -> Result<()> {
        let (convention, mut arguments) = (&Convention::new(self.module, self.signature_of(call))?, Operands::new());
        let prepared = self.prepare_call(call, convention, &mut arguments, true)?;
        let ([normal, unwind], function) = ([0, 1].map(|index| self.exit(index)), self.function);
        let as_pad = |&inst: &Value| match function[inst] {
            Inst::LandingPad { clauses, is_cleanup } => Some((inst, clauses, is_cleanup)),
            _ => None,
        };
        let (pad, clauses, is_cleanup) =
            function[unwind.0.block].insts.iter().find_map(as_pad).expect("it has a landing pad");
        // The normal edge may pass the result on, and must ask for it before it is defined.
        if function[normal.0.args].contains(&call) {
            self.vreg(call);
        }
        let action = self.machine.actions.action(function, clauses, is_cleanup);
        let (site, popped) = (self.add_call_site(call, action), prepared.convention.popped);
        let (returned, unwound) = (self.new_block(normal.1), self.new_block(unwind.1));
        let op = Op::Invoke { callee: prepared.callee, popped, site };
        self.terminate_with(op, &arguments, CALLER_SAVED, &[returned, unwound]);

        let (mut operands, mut arrivals) = (Operands::new(), Arrivals::new());
        self.receive_results(call, &prepared, &mut operands, &mut arrivals);
        self.open_block_with(returned.0.block, &operands);
        self.finish_call(call, &prepared, &arrivals);
        self.terminate(Op::Jump, &[normal]);

        let caught = [RAX, RDX].into_iter().zip(0..);
        let caught: Operands = caught
            .filter_map(|(register, index)| Some(operand(self.wanted_result(pad, index)?, Role::FixedDef(register))))
            .collect();
        self.open_block_with(unwound.0.block, &caught);
        prepared.saved_stack.into_iter().for_each(|saved| self.emit(Op::WriteStack { saved }));
        self.terminate(Op::Jump, &[unwind]);
        Ok(())
    }

    pub(super) fn select_tail_call(&mut self, call: Value) -> Result<()> {
        let convention = Convention::new(self.module, self.signature_of(call))?;
        self.check_tail_call(&convention)?;
        let mut operands = Operands::new();
        let callee = self.send_arguments(call, &convention, &mut operands);
        operands.extend(self.hidden_result.map(|pointer| operand(pointer, Role::FixedUse(RDI))));
        self.check_canary();
        let forwards = self.signature_of(call).has(Attribute::Forward);
        self.machine.needs.has_save_area |= forwards;
        let op = Op::TailCall {
            callee,
            staged: convention.stack_size,
            shift: i32::from(self.convention.popped) - i32::from(convention.popped),
            forwards: forwards.then_some((convention.integer_count as u8, convention.float_count as u8)),
        };
        self.emit_with(op, &operands, RegSet::EMPTY);
        Ok(())
    }

    pub(super) fn select_resume(&mut self, exception: Value, routine: Value) {
        let callee = Callee::Symbol(self.function.as_symbol(routine).expect("`resume` names its routine"));
        let exception = operand(self.vreg(exception), Role::FixedUse(RDI));
        self.machine.needs.has_calls = true;
        self.emit_with(Op::Call { callee, popped: 0, site: None }, &[exception], CALLER_SAVED);
        self.emit(Op::Trap);
    }

    fn signature_of(&self, call: Value) -> &'a Signature {
        let Inst::Call { signature, .. } = self.function[call] else { unreachable!("only a call is called") };
        &self.function[signature]
    }

    fn add_call_site(&mut self, call: Value, action: u32) -> u32 {
        let function = self.function;
        let roots = function[function[call].list()][self.signature_of(call).params.len()..].iter().map(|&root| {
            let Inst::SlotAddress { slot, .. } = function[root] else { unreachable!("roots are in slots") };
            self.machine.slots[slot] = Some(self.work.survey.slots[slot]);
            (slot, function.slots[slot].size / 8)
        });
        let mut roots: Vec<_> = roots.filter(|&(_, words)| words > 0).collect();
        // A collector must not move one object twice.
        roots.sort_unstable();
        roots.dedup();
        self.machine.call_sites.push(CallSite { action, roots });
        self.machine.call_sites.len() as u32 - 1
    }

    fn prepare_call<'c>(
        &mut self,
        call: Value,
        convention: &'c Convention,
        operands: &mut Operands,
        may_unwind: bool,
    ) -> Result<Prepared<'c>> {
        let signature = self.signature_of(call);
        let (realigns, pops) = (convention.stack_align > STACK_ALIGN, convention.popped > 0);
        // Tail calls under `tailcc` move the return address, so an unwinder cannot tell where the stack pointer was.
        self.machine.needs.is_dynamic |= realigns || pops;
        self.machine.needs.has_calls = true;
        let saved_stack = (realigns || pops && may_unwind).then(|| self.compute(|result| Op::ReadStack { result }));
        if realigns {
            self.emit(Op::AlignStack { align: convention.stack_align });
        }
        let callee = self.send_arguments(call, convention, operands);
        let mut room = None;
        if let [AbiType::Aggregate(id)] = signature.results[..] {
            limits::FRAME_SIZE.check(self.module.aggregates[id].size)?;
            let pointer = *room.insert(self.room_for(id));
            operands.extend(convention.has_hidden_result().then_some(operand(pointer, Role::FixedUse(RDI))));
        }
        Ok(Prepared { convention, callee, room, saved_stack })
    }

    fn send_arguments(&mut self, call: Value, convention: &Convention, operands: &mut Operands) -> Callee {
        let (function, signature) = (self.function, self.signature_of(call));
        let Inst::Call { callee, args, .. } = function[call] else { unreachable!("only a call is called") };
        let needs = &mut self.machine.needs;
        needs.outgoing_size = needs.outgoing_size.max(convention.stack_size).max(convention.popped.into());

        // Memory is filled first, so that the registers' values are not kept waiting.
        let all = function[args].iter().zip(signature.params.as_slice()).zip(convention.params.as_slice());
        if convention.stack_size > 0 {
            for ((&arg, &ty), &passing) in all.clone().filter(|(_, passing)| matches!(passing, Passing::Stack(_))) {
                self.send(arg, ty, passing, operands);
            }
        }
        for ((&arg, &ty), &passing) in all {
            match passing {
                Passing::Stack(_) => {}
                Passing::Register(register) => operands.push(operand(self.widened(arg, ty), Role::FixedUse(register))),
                _ => self.send(arg, ty, passing, operands),
            }
        }
        if signature.variadic_after.is_some() && signature.params.first() != Some(&AbiType::Environment) {
            let floats = if signature.has(Attribute::Forward) { FLOAT_ARGUMENTS.len() } else { convention.float_count };
            operands.push(operand(self.integer(floats as u64), Role::FixedUse(RAX)));
        }
        let Some(symbol) = function.as_symbol(callee) else {
            operands.push(operand(self.vreg(callee), Role::FixedUse(R11)));
            return Callee::Indirect;
        };
        Callee::Symbol(symbol)
    }

    fn receive_results(&mut self, call: Value, prepared: &Prepared, operands: &mut Operands, arrivals: &mut Arrivals) {
        for (&passing, index) in prepared.convention.results.iter().zip(0..) {
            if let Some(vreg) = prepared.room.or_else(|| self.wanted_result(call, index)) {
                self.receive(vreg, passing, operands, arrivals);
            }
        }
    }

    fn finish_call(&mut self, call: Value, prepared: &Prepared, arrivals: &Arrivals) {
        self.store_arrivals(arrivals);
        for (_, index) in
            prepared.convention.results.iter().zip(0..).filter(|(passing, _)| matches!(passing, Passing::X87))
        {
            self.pop_x87(self.wanted_result(call, index));
        }
        prepared.saved_stack.into_iter().for_each(|saved| self.emit(Op::WriteStack { saved }));
        // The result's users were selected first, and took it for a computed value.
        if let (Some(room), Some(result)) = (prepared.room, self.work.vregs[call]) {
            self.machine.constants[result] = self.machine.constants[room];
            self.machine.program.vregs[result] = self.machine.program.vregs[room];
        }
    }
}
