//! The x87's instructions. Each takes memory, or names its levels of the stack itself.

use super::instruction::Opcode;
use super::opcodes::implied;

const fn on_memory(name: &'static str, code: u32, digit: u8) -> Opcode {
    Opcode { digit, ..implied(name, code) }
}

pub const LOAD_SINGLE: Opcode = on_memory("flds", 0xd9, 0);
pub const LOAD_DOUBLE: Opcode = on_memory("fldl", 0xdd, 0);
pub const LOAD: Opcode = on_memory("fldt", 0xdb, 5);
pub const LOAD_I32: Opcode = on_memory("fildl", 0xdb, 0);
pub const LOAD_I64: Opcode = on_memory("fildll", 0xdf, 5);
pub const POP_SINGLE: Opcode = on_memory("fstps", 0xd9, 3);
pub const POP_DOUBLE: Opcode = on_memory("fstpl", 0xdd, 3);
pub const POP: Opcode = on_memory("fstpt", 0xdb, 7);
pub const POP_I32: Opcode = on_memory("fistpl", 0xdb, 3);
pub const POP_I64: Opcode = on_memory("fistpll", 0xdf, 7);
pub const ADD_SINGLE: Opcode = on_memory("fadds", 0xd8, 0);
pub const SUBTRACT_SINGLE: Opcode = on_memory("fsubs", 0xd8, 4);
pub const READ_CONTROL: Opcode = on_memory("fnstcw", 0xd9, 7);
pub const WRITE_CONTROL: Opcode = on_memory("fldcw", 0xd9, 5);

pub const ZERO: Opcode = implied("fldz", 0xd9ee);
pub const ONE: Opcode = implied("fld1", 0xd9e8);
pub const COPY_SECOND: Opcode = implied("fld %st(1)", 0xd9c1);
pub const DROP: Opcode = implied("fstp %st(0)", 0xddd8);
pub const NEGATE: Opcode = implied("fchs", 0xd9e0);
pub const ABS: Opcode = implied("fabs", 0xd9e1);
pub const SQRT: Opcode = implied("fsqrt", 0xd9fa);
/// Compares the top with the level below, and pops the top.
pub const COMPARE: Opcode = implied("fucomip %st(1), %st", 0xdfe9);
/// These replace two levels by the lower one combined with the top. AT&T's syntax calls that order reversed.
pub const ADD: Opcode = implied("faddp %st, %st(1)", 0xdec1);
pub const SUBTRACT: Opcode = implied("fsubrp %st, %st(1)", 0xdee9);
pub const MULTIPLY: Opcode = implied("fmulp %st, %st(1)", 0xdec9);
pub const DIVIDE: Opcode = implied("fdivrp %st, %st(1)", 0xdef9);
