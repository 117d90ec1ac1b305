//! The instructions for each operation within a block.

use super::moves::Placed;
use super::{Expander, Trap};
use crate::ir::{AtomicOp, BinaryOp, Cell, Extension, FenceKind, OverflowOp, Route, Type};
use crate::regalloc::{Class, Location, Reg, VReg};
use crate::x64::abi::{SAVE_AREA_SIZE, SAVED_FLOATS, va_list};
use crate::x64::assembler::{Alu, Assembler, Cc, Memory, Rm, Shift, Size, opcodes, x87};
use crate::x64::frame::{PAGE, STACK_ALIGN, probe};
use crate::x64::kernel;
use crate::x64::machine::{Count, Flags, Input, Op, Test, TestKind};
use crate::x64::registers::{RAX, RDX, RSP, SCRATCH};

impl Expander<'_, '_> {
    pub(super) fn operation(&mut self, op: &Op) {
        if !matches!(op, Op::Set { .. } | Op::Select { .. } | Op::TrapIf { .. }) {
            self.zero_flag = None;
        }
        match *op {
            Op::ZeroExtend { result, arg, cell } => {
                let (result, arg) = (self.register(result), self.rm(arg));
                self.extend(cell.ty().into(), cell, Extension::Zero, result, arg);
            }
            Op::Load { result, from, size, cell, extension } => {
                let (result, from) = (self.register(result), self.input(from).rm());
                self.extend(size, cell, extension, result, from);
            }
            Op::LoadAddress { result, address, size } => {
                let (result, address) = (self.register(result), self.memory(address));
                self.assembler.lea(size, result, address);
            }
            Op::Store { size, value, address } => match (self.input(value), self.memory(address)) {
                (Placed::Immediate(value), to) => self.assembler.store_immediate(size, to, value),
                (value, to) => self.assembler.store(size, to, value.register()),
            },
            Op::Modify { op, size, value, address } => {
                let (value, cell) = (self.input(value), self.memory(address));
                self.alu(op, size, cell.into(), value);
            }
            Op::CopyChunk { from, to } => {
                let (from, to) = (self.memory(from), self.memory(to));
                self.assembler.read(&opcodes::LOAD_VECTOR, Size::Dword, SCRATCH, from);
                self.assembler.write(&opcodes::STORE_VECTOR, Size::Dword, to, SCRATCH);
            }
            Op::CopyBytes { .. } => self.assembler.bare(&opcodes::REP_MOVSB),

            Op::Alu { op, result, lhs, rhs, size } => self.arithmetic(op, size, result, lhs, rhs),
            Op::Multiply { result, lhs, rhs, size } => {
                let (result, lhs, rhs) = (self.register(result), self.location(lhs), self.input(rhs));
                let other = self.tie(size, result, lhs, rhs).rm();
                self.assembler.read(&opcodes::IMUL, size, result, other);
            }
            Op::Scale { result, lhs, factor, size } => {
                let (result, lhs) = (self.register(result), self.input(lhs).rm());
                self.assembler.multiply_immediate(size, result, lhs, factor);
            }
            Op::Shift { op, result, lhs, count, size } => match (self.register(result), self.location(lhs), count) {
                (result, Location::Register(lhs), Count::Immediate(1)) if op == Shift::Left && result != lhs => {
                    self.assembler.lea(size, result, Memory::indexed(lhs, lhs, 0));
                }
                (result, lhs, count) => {
                    self.fetch(size, result, lhs);
                    self.assembler.shift(
                        op,
                        size,
                        result,
                        if let Count::Immediate(count) = count { Some(count) } else { None },
                    );
                }
            },
            Op::Not { result, arg, size } => {
                let result = self.result_in_place(size, result, arg);
                self.assembler.unary(&opcodes::NOT, size, result);
            }
            Op::Unary { op, result, arg, temporaries, ty } => self.unary(op, ty, result, arg, temporaries),
            Op::WideMultiply { rhs, size, extension, .. } => {
                let opcode = if extension == Extension::Sign { &opcodes::IMUL_WIDE } else { &opcodes::MUL_WIDE };
                let rhs = self.rm(rhs);
                self.assembler.unary(opcode, size, rhs);
            }
            Op::Divide { divisor, size, extension, .. } => self.divide(size, extension, divisor),
            Op::Float { op, result, lhs, rhs, ty } => {
                let (result, lhs, rhs) = (self.register(result), self.location(lhs), self.input(rhs));
                let other = self.tie(ty.into(), result, lhs, rhs).rm();
                let opcode = match op {
                    BinaryOp::Add => opcodes::FLOAT_ADD.of(ty),
                    BinaryOp::Sub => opcodes::FLOAT_SUB.of(ty),
                    BinaryOp::Mul => opcodes::FLOAT_MUL.of(ty),
                    BinaryOp::Div => opcodes::FLOAT_DIV.of(ty),
                    _ => unreachable!("{op:?} takes no floats"),
                };
                self.assembler.read(opcode, Size::Dword, result, other);
            }
            Op::MaskFloat { op, result, arg, mask, ty } => {
                let (result, mask) = (self.result_in_place(ty.into(), result, arg), self.register(mask));
                let opcode = if op == BinaryOp::And { &opcodes::ANDPS } else { &opcodes::XORPS };
                self.assembler.read(opcode, Size::Dword, result, mask);
            }

            Op::Single(ref single) => self.single(single),
            Op::Copy { result, arg, size } => _ = self.result_in_place(size, result, arg),
            Op::MultiplyAdd { row, result, lhs, rhs, addend, size } => {
                self.multiply_add(row, size, [result, lhs, rhs, addend])
            }
            Op::Blend { row, result, mask, if_set, if_clear, size } => {
                self.blend(row, size, [result, mask, if_set, if_clear])
            }
            Op::MaskedStore { row, value, mask, address, size } => self.masked_store(row, size, value, mask, address),

            Op::Set { result, temporary, ref test } => self.set(result, temporary, test),
            Op::Select { result, ref test, if_true, if_false, size } => {
                self.select(size, result, test, if_true, if_false)
            }
            Op::TrapIf { ref test, handler } => {
                let trap = self.assembler.new_label();
                self.test(test);
                self.jump_if(test.flags, trap);
                let position = self.machine.positions[self.inst];
                self.traps.push(Trap { label: trap, position, is_framed: self.is_framed, handler });
            }

            Op::Atomic { op, old, value, address, size } => {
                let (result, cell) =
                    (self.result_in_place(Size::Qword, old, value), Memory::at(self.register(address), 0));
                self.assembler.write(
                    if op == AtomicOp::Add { &opcodes::LOCK_XADD } else { &opcodes::XCHG },
                    size,
                    cell,
                    result,
                );
            }
            Op::CompareExchange { new, address, size, .. } => {
                let (new, cell) = (self.register(new), Memory::at(self.register(address), 0));
                self.assembler.write(&opcodes::LOCK_CMPXCHG, size, cell, new);
            }
            Op::Fence { kind: FenceKind::Compiler } => {}
            Op::Fence { kind: FenceKind::Hardware } => self.assembler.bare(&opcodes::MFENCE),
            Op::Fence { kind: FenceKind::Load } => self.assembler.bare(&opcodes::LFENCE),
            Op::Fence { kind: FenceKind::Store } => self.assembler.bare(&opcodes::SFENCE),
            Op::Fence { kind: FenceKind::Pause } => self.assembler.bare(&opcodes::PAUSE),
            Op::Breakpoint => self.assembler.bare(&opcodes::INT3),
            Op::X87 { opcode, address: None } => self.assembler.bare(opcode),
            Op::X87 { opcode, address: Some(address) } => {
                self.assembler.unary(opcode, Size::Dword, self.memory(address))
            }
            Op::LoadExtended { result, address } => self.load_extended(result, address),
            Op::PushExtended { value, scratch } => self.push_extended(value, scratch),
            Op::Template { index, .. } => self.template(&self.machine.templates[index as usize]),

            Op::Allocate { result, size, align } => self.allocate(result, size, align),
            Op::ReadStack { result } => {
                let result = self.register(result);
                self.assembler.load(Size::Qword, result, RSP);
            }
            Op::WriteStack { saved } => {
                let saved = self.rm(saved);
                self.assembler.load(Size::Qword, RSP, saved);
            }
            Op::AlignStack { align } => self.assembler.alu_immediate(Alu::And, Size::Qword, RSP, -(align as i32)),
            Op::NextArgument { address, temporary, list, ty } => {
                self.next_argument([address, temporary, list].map(|operand| self.register(operand)), ty)
            }
            Op::Call { callee, popped, site } => self.call(callee, popped, site, None),
            Op::EnterKernel { route, is_last } => {
                let thunk = self.settings.syscall_thunk.filter(|_| route == Route::ByMode);
                let enter = |assembler: &mut Assembler| kernel::enter(assembler, thunk);
                if is_last {
                    self.leave(enter)
                } else {
                    enter(self.assembler)
                }
                self.note_plain_call();
            }
            Op::Label
            | Op::Jump
            | Op::Branch { .. }
            | Op::JumpTable { .. }
            | Op::Invoke { .. }
            | Op::Return
            | Op::TailCall { .. }
            | Op::Trap => {
                unreachable!("{op:?} starts or ends a block")
            }
        }
    }

    fn extend(&mut self, size: Size, cell: Cell, extension: Extension, result: Reg, from: Rm) {
        match (cell, extension) {
            (Cell::I8, Extension::Zero) => self.assembler.read(&opcodes::MOVZB, Size::Dword, result, from),
            (Cell::I16, Extension::Zero) => self.assembler.read(&opcodes::MOVZW, Size::Dword, result, from),
            (Cell::I8, Extension::Sign) => self.assembler.read(&opcodes::MOVSB, size, result, from),
            (Cell::I16, Extension::Sign) => self.assembler.read(&opcodes::MOVSW, size, result, from),
            (Cell::I32, Extension::Sign) if size == Size::Qword => {
                self.assembler.read(&opcodes::MOVSL, size, result, from)
            }
            // Even onto itself, this move clears the upper half.
            (Cell::I32, _) => self.assembler.load(Size::Dword, result, from),
            _ => self.copy(cell.into(), result, from),
        }
    }

    /// A result's register, filled with the operand that it starts as.
    pub(super) fn result_in_place(&mut self, size: Size, result: VReg, from: VReg) -> Reg {
        let (result, from) = (self.register(result), self.location(from));
        self.fetch(size, result, from);
        result
    }

    /// Puts one operand into the result's register, and gives the other. They change places only where the right one
    /// depends on that register, which its role rules out unless the operation is commutative.
    pub(super) fn tie(&mut self, size: Size, result: Reg, lhs: Location, rhs: Placed) -> Placed {
        match rhs {
            Placed::Rm(rhs) if rhs.involves(result) && lhs != Location::Register(result) => {
                self.copy(size, result, rhs);
                Placed::Rm(self.as_rm(lhs).expect("a commuted operand is a register or memory"))
            }
            _ => {
                self.fetch(size, result, lhs);
                rhs
            }
        }
    }

    fn arithmetic(&mut self, op: Alu, size: Size, result: VReg, lhs: VReg, rhs: Input) {
        let (result, lhs, rhs) = (self.register(result), self.location(lhs), self.input(rhs));
        let sum = match (op, lhs.register().filter(|&lhs| lhs != result), rhs) {
            (Alu::Add, Some(lhs), Placed::Immediate(amount)) => Some(Memory::at(lhs, amount)),
            (Alu::Sub, Some(lhs), Placed::Immediate(amount)) => {
                amount.checked_neg().map(|amount| Memory::at(lhs, amount))
            }
            (Alu::Add, Some(lhs), Placed::Rm(Rm::Register(rhs))) if rhs != result => Some(Memory::indexed(lhs, rhs, 0)),
            _ => None,
        };
        if let Some(sum) = sum {
            return self.assembler.lea(size, result, sum);
        }
        // A mask without high bits clears the upper half anyway, and the 32-bit form is shorter.
        let size = if matches!((op, rhs), (Alu::And, Placed::Immediate(0..))) { Size::Dword } else { size };
        let other = self.tie(size, result, lhs, rhs);
        self.alu(op, size, result.into(), other);
        self.zero_flag = Some((result, size));
    }

    fn alu(&mut self, op: Alu, size: Size, lhs: Rm, rhs: Placed) {
        match (lhs, rhs) {
            (_, Placed::Immediate(value)) => self.assembler.alu_immediate(op, size, lhs, value),
            (Rm::Register(lhs), Placed::Rm(rhs)) => self.assembler.alu(op, size, lhs, rhs),
            (Rm::Memory(_), _) => self.assembler.write(&op.opcodes().write, size, lhs, rhs.register()),
        }
    }

    fn divide(&mut self, size: Size, extension: Extension, divisor: VReg) {
        let divisor = self.rm(divisor);
        // Before Ice Lake a 64-bit division takes three times as long, whatever its operands.
        let shortcut = (size == Size::Qword && self.settings.optimize).then(|| {
            let [wide, done] = [(); 2].map(|()| self.assembler.new_label());
            self.assembler.load(size, RDX, RAX);
            self.assembler.alu(Alu::Or, size, RDX, divisor);
            self.assembler.shift(Shift::Right, size, RDX, Some(32));
            self.assembler.jump_if(Cc::NotEqual, wide);
            self.assembler.unary(&opcodes::DIV, Size::Dword, divisor);
            self.assembler.jump(done);
            self.assembler.bind(wide);
            done
        });
        if extension == Extension::Sign {
            self.assembler.bare(if size == Size::Qword { &opcodes::CQTO } else { &opcodes::CLTD });
            self.assembler.unary(&opcodes::IDIV, size, divisor);
        } else {
            self.assembler.load_integer(RDX, 0);
            self.assembler.unary(&opcodes::DIV, size, divisor);
        }
        shortcut.into_iter().for_each(|done| self.assembler.bind(done));
    }

    fn overflowing(&mut self, op: OverflowOp, result: VReg, &Test { size, lhs, rhs, .. }: &Test) {
        let (Input::Register(lhs), rhs) = (lhs, self.input(rhs)) else { unreachable!("it starts from a register") };
        if op == OverflowOp::UnsignedMul {
            return self.assembler.unary(&opcodes::MUL_WIDE, size, rhs.rm());
        }
        let result = self.result_in_place(size, result, lhs);
        match (op.wrapping(), rhs) {
            (BinaryOp::Add, _) => self.alu(Alu::Add, size, result.into(), rhs),
            (BinaryOp::Sub, _) => self.alu(Alu::Sub, size, result.into(), rhs),
            (_, Placed::Immediate(factor)) => self.assembler.multiply_immediate(size, result, result.into(), factor),
            _ => self.assembler.read(&opcodes::IMUL, size, result, rhs.rm()),
        }
    }

    /// Sets the flags.
    pub(super) fn test(&mut self, test: &Test) {
        let (size, zero_flag) = (test.size, self.zero_flag.take());
        if let TestKind::Arithmetic(op, result) = test.kind {
            return self.overflowing(op, result, test);
        } else if test.kind == TestKind::X87 {
            return [&x87::COMPARE, &x87::DROP].into_iter().for_each(|opcode| self.assembler.bare(opcode));
        }
        let (lhs, rhs) = (self.input(test.lhs).rm(), self.input(test.rhs));
        let left = || Placed::Rm(lhs).register();
        match (test.kind, lhs, rhs) {
            (TestKind::Compare, Rm::Register(lhs), Placed::Immediate(0)) => {
                if zero_flag != Some((lhs, size)) || !matches!(test.flags, Flags::One(Cc::Equal | Cc::NotEqual)) {
                    self.assembler.write(&opcodes::TEST, size, lhs, lhs);
                }
            }
            (TestKind::Compare, ..) => self.alu(Alu::Compare, size, lhs, rhs),
            (TestKind::And, _, Placed::Immediate(mask)) => self.assembler.test_immediate(size, lhs, mask),
            (TestKind::And, ..) => self.assembler.write(&opcodes::TEST, size, lhs, rhs.register()),
            (TestKind::Bit, ..) => self.assembler.write(&opcodes::BT, size, left(), rhs.register()),
            (TestKind::Arithmetic(..) | TestKind::X87, ..) => unreachable!("it was written above"),
            (TestKind::Float, ..) => {
                self.assembler.read(opcodes::FLOAT_COMPARE.of(size), Size::Dword, left(), rhs.rm())
            }
        }
    }

    fn set(&mut self, result: VReg, temporary: Option<VReg>, test: &Test) {
        let result = self.register(result);
        let (cc, second) = match test.flags {
            Flags::One(cc) => (cc, None),
            Flags::FloatEqual => (Cc::Equal, Some((Cc::NoParity, Alu::And))),
            Flags::FloatNotEqual => (Cc::NotEqual, Some((Cc::Parity, Alu::Or))),
        };
        self.test(test);
        self.assembler.set(cc, result);
        if let Some(((cc, op), temporary)) = second.zip(temporary) {
            let temporary = self.register(temporary);
            self.assembler.set(cc, temporary);
            self.assembler.alu(op, Size::Byte, result, temporary);
        }
        self.assembler.read(&opcodes::MOVZB, Size::Dword, result, result);
    }

    fn select(&mut self, size: Size, result: VReg, test: &Test, if_true: VReg, if_false: VReg) {
        let Flags::One(cc) = test.flags else { unreachable!("selection lets one flag decide") };
        let result = self.register(result);
        self.test(test);
        let (if_true, if_false) = (self.rm(if_true), self.rm(if_false));
        let (cc, first, second) =
            if if_true == result.into() { (cc.negated(), if_true, if_false) } else { (cc, if_false, if_true) };
        self.copy(size, result, first);
        if result.class() == Class::Integer {
            return self.assembler.move_if(cc, size, result, second);
        }
        let done = self.assembler.new_label();
        self.assembler.jump_if(cc.negated(), done);
        self.copy(size, result, second);
        self.assembler.bind(done);
    }

    /// The new block takes over the room for outgoing arguments, which moves below it.
    fn allocate(&mut self, result: VReg, size: VReg, align: u32) {
        let (result, size, outgoing) = (self.register(result), self.rm(size), self.frame.outgoing_size);
        let again = self.assembler.new_label();
        self.assembler.lea(Size::Qword, result, Memory::at(RSP, outgoing));
        self.assembler.alu(Alu::Sub, Size::Qword, result, size);
        self.assembler.alu_immediate(Alu::And, Size::Qword, result, -(align.max(STACK_ALIGN) as i32));
        if outgoing > 0 {
            self.assembler.alu_immediate(Alu::Sub, Size::Qword, result, outgoing);
        }
        self.assembler.bind(again);
        probe(self.assembler);
        self.assembler.alu_immediate(Alu::Sub, Size::Qword, RSP, PAGE);
        self.assembler.alu(Alu::Compare, Size::Qword, RSP, result);
        self.assembler.jump_if(Cc::Above, again);
        self.assembler.load(Size::Qword, RSP, result);
        probe(self.assembler);
        if outgoing > 0 {
            self.assembler.alu_immediate(Alu::Add, Size::Qword, result, outgoing);
        }
    }

    fn next_argument(&mut self, [address, offset, list]: [Reg; 3], ty: Type) {
        let (field, end, step) = if !ty.is_integer() {
            (va_list::FLOAT_OFFSET, SAVE_AREA_SIZE, 16)
        } else {
            (va_list::INTEGER_OFFSET, SAVED_FLOATS, 8)
        };
        let [on_stack, done] = [(); 2].map(|()| self.assembler.new_label());
        if !matches!(ty, Type::F80 | Type::V256) {
            self.assembler.load(Size::Dword, offset, Memory::at(list, field));
            self.assembler.alu_immediate(Alu::Compare, Size::Dword, offset, end);
            self.assembler.jump_if(Cc::AboveEqual, on_stack);
            self.assembler.load(Size::Qword, address, Memory::at(list, va_list::SAVE_AREA));
            self.assembler.alu(Alu::Add, Size::Qword, address, offset);
            self.assembler.alu_immediate(Alu::Add, Size::Dword, Memory::at(list, field), step);
            self.assembler.jump(done);
        }
        self.assembler.bind(on_stack);
        let (stack, size) = (Memory::at(list, va_list::STACK), ty.cell().room().max(8) as i32);
        if size > 8 {
            self.assembler.alu_immediate(Alu::Add, Size::Qword, stack, size - 1);
            self.assembler.alu_immediate(Alu::And, Size::Qword, stack, -size);
        }
        self.assembler.load(Size::Qword, address, stack);
        self.assembler.alu_immediate(Alu::Add, Size::Qword, stack, size);
        self.assembler.bind(done);
    }
}
