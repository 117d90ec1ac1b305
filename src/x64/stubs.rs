//! The few routines that IL cannot express. [`Stub`] says what each must do.

use syscalls::x86_64::Sysno;

use super::assembler::{Alu, Assembler, Cc, Memory, Origin, Size, opcodes};
use super::frame::{link_frame, unlink_frame};
use super::kernel;
use super::registers::{CALLEE_SAVED, R10, RAX, RBP, RCX, RDI, RDX, RSI, RSP, dwarf_number};
use crate::ir::Stub;
use crate::obj::Unwind;
use crate::regalloc::Reg;

/// Where the runtime's record of registers has these, after those that a callee keeps.
const RETURN_ADDRESS: i32 = 48;
const STACK_POINTER: i32 = 56;

fn kept_registers() -> impl Iterator<Item = (Reg, i32)> {
    CALLEE_SAVED.iter().zip((0..).step_by(8))
}

pub fn write(assembler: &mut Assembler, stub: Stub) {
    match stub {
        Stub::Entry { start } => {
            end_backtraces(assembler);
            assembler.load(Size::Qword, RDI, RSP);
            assembler.load(Size::Qword, RSI, RDX);
            assembler.alu_immediate(Alu::And, Size::Qword, RSP, -16);
            assembler.transfer(&opcodes::CALL, start);
            assembler.bare(&opcodes::UD2);
        }
        Stub::SyscallThunk { syscall, errno_location } => kernel::write_thunk(assembler, syscall, errno_location),
        Stub::Indirect { resolver } => assembler.transfer(&opcodes::JMP, resolver),
        Stub::Clone => {
            let child = assembler.new_label();
            assembler.load(Size::Qword, R10, RCX);
            assembler.load_integer(RAX, Sysno::clone as u64);
            kernel::enter(assembler, None);
            assembler.write(&opcodes::TEST, Size::Qword, RAX, RAX);
            assembler.jump_if(Cc::Equal, child);
            assembler.bare(&opcodes::RET);
            assembler.bind(child);
            end_backtraces(assembler);
            assembler.short(&opcodes::POP, Size::Qword, RAX);
            assembler.short(&opcodes::POP, Size::Qword, RDI);
            assembler.unary(&opcodes::CALL_INDIRECT, Size::Qword, RAX);
            assembler.bare(&opcodes::UD2);
        }
        Stub::Capture => {
            for (register, offset) in kept_registers() {
                assembler.store(Size::Qword, Memory::at(RDI, offset), register);
            }
            assembler.load(Size::Qword, RAX, Memory::at(RSP, 0));
            assembler.store(Size::Qword, Memory::at(RDI, RETURN_ADDRESS), RAX);
            assembler.lea(Size::Qword, RAX, Memory::at(RSP, 8));
            assembler.store(Size::Qword, Memory::at(RDI, STACK_POINTER), RAX);
            assembler.ret(0);
        }
        Stub::Land => {
            for (register, offset) in kept_registers().chain([(RCX, RETURN_ADDRESS)]) {
                assembler.load(Size::Qword, register, Memory::at(RDI, offset));
            }
            assembler.load(Size::Qword, RAX, RSI);
            assembler.load_integer(RDX, 0);
            // Last, because a signal may then overwrite the registers in memory.
            assembler.load(Size::Qword, RSP, Memory::at(RDI, STACK_POINTER));
            assembler.unary(&opcodes::JMP_INDIRECT, Size::Qword, RCX);
        }
        Stub::Switch => {
            assembler.alu_immediate(Alu::Sub, Size::Qword, RSP, RETURN_ADDRESS);
            assembler.unwind(Unwind::CfaOffset(STACK_POINTER));
            for (register, offset) in kept_registers() {
                assembler.store(Size::Qword, Memory::at(RSP, offset), register);
                assembler.unwind(Unwind::Saved { register: dwarf_number(register), offset: offset - STACK_POINTER });
            }
            assembler.load(Size::Qword, RAX, Memory::at(RDI, 0));
            assembler.store(Size::Qword, Memory::at(RDI, 0), RSP);
            assembler.load(Size::Qword, RSP, RAX);
            for (register, offset) in kept_registers() {
                assembler.load(Size::Qword, register, Memory::at(RSP, offset));
            }
            assembler.load(Size::Qword, RAX, RSI);
            assembler.alu_immediate(Alu::Add, Size::Qword, RSP, RETURN_ADDRESS);
            assembler.unwind(Unwind::CfaOffset(8));
            assembler.ret(0);
        }
        Stub::SignalReturn => {
            // Debuggers know a signal frame by this very encoding of the move.
            assembler.store_immediate(Size::Qword, RAX, Sysno::rt_sigreturn as i32);
            kernel::enter(assembler, None);
        }
        Stub::ThreadAddress { variable, look_up } => {
            link_frame(assembler);
            assembler.read(&opcodes::PADDED_LEA, Size::Qword, RDI, Memory::new(Origin::ThreadIndex(variable), 0));
            assembler.transfer(&opcodes::PADDED_CALL, look_up);
            unlink_frame(assembler);
            assembler.bare(&opcodes::RET);
        }
    }
}

/// Marks the outermost frame, both for unwind tables and for those who follow `rbp`.
fn end_backtraces(assembler: &mut Assembler) {
    assembler.unwind(Unwind::Outermost);
    assembler.load_integer(RBP, 0);
}
