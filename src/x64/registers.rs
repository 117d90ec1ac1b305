//! The registers, numbered as instructions encode them, and their roles in the System V ABI.

use crate::regalloc::{Class, Reg, RegSet};

const fn integer(number: u8) -> Reg {
    Reg::new(Class::Integer, number)
}

pub const fn xmm(number: u8) -> Reg {
    Reg::new(Class::Float, number)
}

pub const RAX: Reg = integer(0);
pub const RCX: Reg = integer(1);
pub const RDX: Reg = integer(2);
pub const RBX: Reg = integer(3);
pub const RSP: Reg = integer(4);
pub const RBP: Reg = integer(5);
pub const RSI: Reg = integer(6);
pub const RDI: Reg = integer(7);
pub const R8: Reg = integer(8);
pub const R9: Reg = integer(9);
pub const R10: Reg = integer(10);
pub const R11: Reg = integer(11);

/// Never allocated: it breaks cycles of moves.
pub const CYCLE_SCRATCH: Reg = xmm(15);
/// Never allocated: any one instruction or move may use it.
pub const SCRATCH: Reg = xmm(14);

pub const ALLOCATABLE: RegSet = RegSet::of(&[RSP, SCRATCH, CYCLE_SCRATCH]).complement();
pub const CALLEE_SAVED: RegSet = RegSet::of(&[RBX, RBP, integer(12), integer(13), integer(14), integer(15)]);
pub const CALLER_SAVED: RegSet = CALLEE_SAVED.complement();

pub const INTEGER_ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, R8, R9];
pub const FLOAT_ARGUMENTS: [Reg; 8] = [xmm(0), xmm(1), xmm(2), xmm(3), xmm(4), xmm(5), xmm(6), xmm(7)];
pub const INTEGER_RESULTS: [Reg; 3] = [RAX, RDX, RCX];
pub const FLOAT_RESULTS: [Reg; 2] = [xmm(0), xmm(1)];

/// A register's number in unwind tables and debug information.
pub const fn dwarf_number(register: Reg) -> u8 {
    if let Class::Float = register.class() {
        return 17 + register.number();
    }
    [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15][register.number() as usize]
}
