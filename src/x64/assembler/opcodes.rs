//! The instructions that the backend uses, by the names that GNU as gives them. All are in the x86-64 baseline.

use super::instruction::{Alu, Opcode, Operands, Shift, Size, Sizing};

pub(super) const fn implied(name: &'static str, code: u32) -> Opcode {
    Opcode {
        name,
        prefix: 0,
        code,
        digit: 0,
        sizing: Sizing::Implied,
        source_size: None,
        lead: "",
        operands: Operands::Plain,
    }
}

const fn integer(name: &'static str, code: u32) -> Opcode {
    Opcode { sizing: Sizing::Integer, ..implied(name, code) }
}

const fn group(name: &'static str, code: u32, digit: u8) -> Opcode {
    Opcode { digit, ..integer(name, code) }
}

const fn extending(name: &'static str, code: u32, from: Size) -> Opcode {
    Opcode { source_size: Some(from), ..integer(name, code) }
}

const fn prefixed(name: &'static str, prefix: u8, code: u32, sizing: Sizing) -> Opcode {
    Opcode { prefix, sizing, ..implied(name, code) }
}

const LOCK: u8 = 0xf0;

pub const LOAD: Opcode = integer("mov", 0x8b);
pub const STORE: Opcode = integer("mov", 0x89);
pub const LOAD_IMMEDIATE: Opcode = integer("mov", 0xb8);
pub const MOVABS: Opcode = integer("movabs", 0xb8);
pub const STORE_IMMEDIATE: Opcode = integer("mov", 0xc7);
pub const LEA: Opcode = integer("lea", 0x8d);
pub const MOVZB: Opcode = extending("movzb", 0x0fb6, Size::Byte);
pub const MOVZW: Opcode = extending("movzw", 0x0fb7, Size::Word);
pub const MOVSB: Opcode = extending("movsb", 0x0fbe, Size::Byte);
pub const MOVSW: Opcode = extending("movsw", 0x0fbf, Size::Word);
pub const MOVSL: Opcode = extending("movsl", 0x63, Size::Dword);
pub const XCHG: Opcode = integer("xchg", 0x87);
pub const XCHG_ACCUMULATOR: Opcode = Opcode { lead: "%rax, ", ..integer("xchg", 0x90) };
pub const PUSH: Opcode = implied("pushq", 0x50);
pub const POP: Opcode = implied("popq", 0x58);
pub const REP_MOVSB: Opcode = prefixed("rep movsb", 0xf3, 0xa4, Sizing::Implied);

pub const TEST: Opcode = integer("test", 0x85);
pub const TEST_IMMEDIATE: Opcode = integer("test", 0xf7);
pub const TEST_ACCUMULATOR: Opcode = integer("test", 0xa9);
pub const NOT: Opcode = group("not", 0xf7, 2);
pub const NEG: Opcode = group("neg", 0xf7, 3);
pub const MUL_WIDE: Opcode = group("mul", 0xf7, 4);
pub const IMUL_WIDE: Opcode = group("imul", 0xf7, 5);
pub const DIV: Opcode = group("div", 0xf7, 6);
pub const IDIV: Opcode = group("idiv", 0xf7, 7);
pub const IMUL: Opcode = integer("imul", 0x0faf);
pub const IMUL_SHORT: Opcode = integer("imul", 0x6b);
pub const IMUL_LONG: Opcode = integer("imul", 0x69);
pub const CLTD: Opcode = implied("cltd", 0x99);
pub const CQTO: Opcode = implied("cqto", 0x4899);
pub const BT: Opcode = integer("bt", 0x0fa3);
pub const BSF: Opcode = integer("bsf", 0x0fbc);
pub const BSR: Opcode = integer("bsr", 0x0fbd);
pub const BSWAP: Opcode = integer("bswap", 0x0fc8);

pub const LOCK_XADD: Opcode = prefixed("lock xadd", LOCK, 0x0fc1, Sizing::Integer);
pub const LOCK_CMPXCHG: Opcode = prefixed("lock cmpxchg", LOCK, 0x0fb1, Sizing::Integer);
pub const MFENCE: Opcode = implied("mfence", 0x0faef0);
pub const LFENCE: Opcode = implied("lfence", 0x0faee8);
pub const SFENCE: Opcode = implied("sfence", 0x0faef8);
pub const PAUSE: Opcode = implied("pause", 0xf390);
pub const SYSCALL: Opcode = implied("syscall", 0x0f05);

pub const CALL: Opcode = implied("call", 0xe8);
pub const JMP: Opcode = implied("jmp", 0xe9);
pub const CALL_INDIRECT: Opcode = Opcode { digit: 2, lead: "*", ..implied("call", 0xff) };
pub const JMP_INDIRECT: Opcode = Opcode { digit: 4, lead: "*", ..implied("jmp", 0xff) };
/// The psABI pads the general-dynamic sequence to 16 bytes, so that a linker can write another in its place.
pub const PADDED_LEA: Opcode = prefixed("data16 lea", 0x66, 0x8d, Sizing::Integer);
pub const PADDED_CALL: Opcode = prefixed(".value 0x6666; rex64; call", 0x66, 0x6648e8, Sizing::Implied);
pub const LEAVE: Opcode = implied("leave", 0xc9);
pub const RET: Opcode = implied("ret", 0xc3);
pub const RET_AND_POP: Opcode = implied("ret", 0xc2);
pub const INT3: Opcode = implied("int3", 0xcc);
pub const UD2: Opcode = implied("ud2", 0x0f0b);

/// An instruction's single-precision and double-precision forms.
pub struct Scalar([Opcode; 2]);

impl Scalar {
    pub fn of(&'static self, size: impl Into<Size>) -> &'static Opcode {
        &self.0[usize::from(size.into() == Size::Qword)]
    }
}

const fn sse(name: &'static str, prefix: u8, code: u32, sizing: Sizing, operands: Operands) -> Opcode {
    Opcode { operands, ..prefixed(name, prefix, code, sizing) }
}

const fn scalar([single, double]: [&'static str; 2], code: u32, sizing: Sizing, operands: Operands) -> Scalar {
    Scalar([sse(single, 0xf3, code, sizing, operands), sse(double, 0xf2, code, sizing, operands)])
}

const fn arithmetic(single: &'static str, double: &'static str, code: u32) -> Scalar {
    scalar([single, double], code, Sizing::Implied, Operands::Binary)
}

const fn bits(code: u32, operands: Operands) -> Scalar {
    Scalar([sse("movd", 0x66, code, Sizing::Wide, operands), sse("movq", 0x66, code, Sizing::Wide, operands)])
}

pub const MOVAPS: Opcode = sse("movaps", 0, 0x0f28, Sizing::Implied, Operands::Unary);
pub const MOVAPS_REVERSED: Opcode = sse("movaps", 0, 0x0f29, Sizing::Implied, Operands::Store);
pub const LOAD_VECTOR: Opcode = sse("movups", 0, 0x0f10, Sizing::Implied, Operands::Unary);
pub const STORE_VECTOR: Opcode = sse("movups", 0, 0x0f11, Sizing::Implied, Operands::Store);
pub const ANDPS: Opcode = sse("andps", 0, 0x0f54, Sizing::Implied, Operands::Commutative);
pub const XORPS: Opcode = sse("xorps", 0, 0x0f57, Sizing::Implied, Operands::Commutative);
pub const LOAD_FLOAT: Scalar = scalar(["movss", "movsd"], 0x0f10, Sizing::Implied, Operands::Unary);
pub const STORE_FLOAT: Scalar = scalar(["movss", "movsd"], 0x0f11, Sizing::Implied, Operands::Store);
pub const TO_FLOAT_BITS: Scalar = bits(0x0f6e, Operands::Unary);
pub const FROM_FLOAT_BITS: Scalar = bits(0x0f7e, Operands::Store);
pub const SQRT: Scalar = arithmetic("sqrtss", "sqrtsd", 0x0f51);
pub const FLOAT_ADD: Scalar = arithmetic("addss", "addsd", 0x0f58);
pub const FLOAT_MUL: Scalar = arithmetic("mulss", "mulsd", 0x0f59);
pub const FLOAT_SUB: Scalar = arithmetic("subss", "subsd", 0x0f5c);
pub const FLOAT_DIV: Scalar = arithmetic("divss", "divsd", 0x0f5e);
pub const FLOAT_COMPARE: Scalar = Scalar([
    sse("ucomiss", 0, 0x0f2e, Sizing::Implied, Operands::Unary),
    sse("ucomisd", 0x66, 0x0f2e, Sizing::Implied, Operands::Unary),
]);
/// Chosen by the operand's precision.
pub const CHANGE_PRECISION: Scalar = arithmetic("cvtss2sd", "cvtsd2ss", 0x0f5a);
pub const FROM_INTEGER: Scalar = scalar(["cvtsi2ss", "cvtsi2sd"], 0x0f2a, Sizing::Integer, Operands::Binary);
pub const TO_INTEGER: Scalar = scalar(["cvttss2si", "cvttsd2si"], 0x0f2c, Sizing::Wide, Operands::Unary);

/// One opcode for each condition, in the order of `Cc`.
macro_rules! conditional {
    ($stem:literal, $code:literal, $sizing:expr) => {
        conditional!($stem, $code, $sizing, "o" "no" "b" "ae" "e" "ne" "be" "a" "s" "ns" "p" "np" "l" "ge" "le" "g")
    };
    ($stem:literal, $code:literal, $sizing:expr, $($cc:literal)*) => {{
        let mut opcodes = [$(prefixed(concat!($stem, $cc), 0, $code, $sizing)),*];
        let mut cc = 0;
        while cc < 16 {
            opcodes[cc].code += cc as u32;
            cc += 1;
        }
        opcodes
    }};
}

pub static SET: [Opcode; 16] = conditional!("set", 0x0f90, Sizing::Implied);
pub static CMOV: [Opcode; 16] = conditional!("cmov", 0x0f40, Sizing::Integer);
pub static JCC: [Opcode; 16] = conditional!("j", 0x0f80, Sizing::Implied);

pub struct AluOpcodes {
    pub write: Opcode,
    pub read: Opcode,
    pub accumulator: Opcode,
    pub immediate: Opcode,
    pub short_immediate: Opcode,
}

impl Alu {
    pub fn opcodes(self) -> &'static AluOpcodes {
        const fn family(name: &'static str, op: Alu) -> AluOpcodes {
            let first = 8 * op as u32;
            AluOpcodes {
                write: integer(name, first + 1),
                read: integer(name, first + 3),
                accumulator: integer(name, first + 5),
                immediate: integer(name, 0x81),
                short_immediate: integer(name, 0x83),
            }
        }
        match self {
            Alu::Add => const { &family("add", Alu::Add) },
            Alu::Or => const { &family("or", Alu::Or) },
            Alu::And => const { &family("and", Alu::And) },
            Alu::Sub => const { &family("sub", Alu::Sub) },
            Alu::Xor => const { &family("xor", Alu::Xor) },
            Alu::Compare => const { &family("cmp", Alu::Compare) },
        }
    }
}

impl Shift {
    /// By one, by an immediate, and by `cl`.
    pub fn opcodes(self) -> &'static [Opcode; 3] {
        const fn family(name: &'static str, op: Shift) -> [Opcode; 3] {
            let digit = op as u8;
            [group(name, 0xd1, digit), group(name, 0xc1, digit), Opcode { lead: "%cl, ", ..group(name, 0xd3, digit) }]
        }
        match self {
            Shift::RotateLeft => const { &family("rol", Shift::RotateLeft) },
            Shift::RotateRight => const { &family("ror", Shift::RotateRight) },
            Shift::Left => const { &family("shl", Shift::Left) },
            Shift::Right => const { &family("shr", Shift::Right) },
            Shift::RightSigned => const { &family("sar", Shift::RightSigned) },
        }
    }
}
