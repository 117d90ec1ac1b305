//! The one place that writes an entry into the kernel, and the thunk that stands in for it under `--rtl-libc`.

use super::assembler::{Alu, Assembler, Cc, Memory, Size, opcodes};
use super::frame::{link_frame, unlink_frame};
use super::registers::{INTEGER_ARGUMENTS, R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP, xmm};
use crate::ir::SymbolId;
use crate::kernel::{self, Return};
use crate::regalloc::{Reg, RegSet};

/// The number and then the arguments.
pub const ARGUMENTS: [Reg; 7] = [RAX, RDI, RSI, RDX, R10, R8, R9];
/// Both the instruction and the thunk keep every other register, so the code around them is the same.
pub const CLOBBERS: RegSet = RegSet::of(&[RAX, RCX, R11]);

/// Whether a call may also return in a child that has the same frame. `number` is `None` if it is not known.
pub fn may_share_frame(number: Option<u64>) -> bool {
    number.is_none_or(|number| matches!(unusual_return(number), Some(Return::InChild | Return::InChildFirst)))
}

/// Whether the kernel will look for a signal's frame at the stack pointer, which must thus be as the function found it.
pub fn ends_handler(number: Option<u64>) -> bool {
    number.and_then(unusual_return) == Some(Return::FromHandler)
}

fn unusual_return(number: u64) -> Option<Return> {
    kernel::unusual_return(kernel::syscall(number)?)
}

/// Enters the kernel: through the thunk if one is given, and otherwise by the instruction.
pub fn enter(assembler: &mut Assembler, thunk: Option<SymbolId>) {
    match thunk {
        Some(thunk) => assembler.transfer(&opcodes::CALL, thunk),
        None => assembler.bare(&opcodes::SYSCALL),
    }
}

/// Calls libc's `syscall`, gives -errno for -1, and leaves errno as it was.
///
/// An interposer may use any register that a callee may, so all of those are saved. Restoring errno keeps a signal
/// handler's failed call from showing through in the code that it interrupted.
pub fn write_thunk(assembler: &mut Assembler, syscall: SymbolId, errno_location: SymbolId) {
    // From the stack pointer up: the seventh argument, errno's address and old value, our own arguments, the floats.
    let [seventh, errno_address, old_errno] = [0, 8, 16].map(|offset| Memory::at(RSP, offset));
    let saved = |index: usize| Memory::at(RSP, 24 + 8 * index as i32);
    let floats = (0..16).map(|number| (xmm(number), Memory::at(RSP, 80 + 16 * i32::from(number))));

    link_frame(assembler);
    assembler.alu_immediate(Alu::And, Size::Qword, RSP, -16);
    assembler.alu_immediate(Alu::Sub, Size::Qword, RSP, 80 + 16 * 16);
    for (index, register) in ARGUMENTS.into_iter().enumerate() {
        assembler.store(Size::Qword, saved(index), register);
    }
    assembler.store(Size::Qword, seventh, R9);
    floats.clone().for_each(|(register, place)| assembler.write(&opcodes::STORE_VECTOR, Size::Dword, place, register));

    assembler.transfer(&opcodes::CALL, errno_location);
    assembler.store(Size::Qword, errno_address, RAX);
    assembler.load(Size::Dword, RAX, Memory::at(RAX, 0));
    assembler.store(Size::Dword, old_errno, RAX);
    for (index, register) in INTEGER_ARGUMENTS.into_iter().enumerate() {
        assembler.load(Size::Qword, register, saved(index));
    }
    assembler.load_integer(RAX, 0);
    assembler.transfer(&opcodes::CALL, syscall);

    let succeeded = assembler.new_label();
    assembler.load(Size::Qword, RCX, errno_address);
    assembler.alu_immediate(Alu::Compare, Size::Qword, RAX, -1);
    assembler.jump_if(Cc::NotEqual, succeeded);
    assembler.read(&opcodes::MOVSL, Size::Qword, RAX, Memory::at(RCX, 0));
    assembler.unary(&opcodes::NEG, Size::Qword, RAX);
    assembler.bind(succeeded);
    assembler.load(Size::Dword, R11, old_errno);
    assembler.store(Size::Dword, Memory::at(RCX, 0), R11);

    floats.for_each(|(register, place)| assembler.read(&opcodes::LOAD_VECTOR, Size::Dword, register, place));
    for (index, register) in ARGUMENTS.into_iter().enumerate().skip(1) {
        assembler.load(Size::Qword, register, saved(index));
    }
    unlink_frame(assembler);
    assembler.bare(&opcodes::RET);
}
