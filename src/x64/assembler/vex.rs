//! The VEX prefix. A function that may use AVX has it on every vector and float instruction, because mixing it with the
//! older encoding stalls some processors.

use super::Assembler;
use super::instruction::{Form, Instruction, Opcode, Operands, Rm, Size};
use crate::regalloc::Reg;

impl Assembler<'_> {
    /// An instruction in its VEX encoding. `source` is the operand that the prefix names.
    pub fn vex(&mut self, opcode: &'static Opcode, size: Size, form: Form, source: Option<Reg>, immediate: Option<u8>) {
        let instruction =
            Instruction { opcode, size, form, immediate: immediate.map(|bits| (bits.into(), Size::Byte)) };
        match &mut self.listing {
            None => self.buffers.encode_vex(&instruction, source),
            Some(listing) => listing.vex_instruction(&instruction, source),
        }
    }

    /// An instruction that was asked for in its older form, where the destination is also a source.
    pub(super) fn put_as_vex(&mut self, opcode: &'static Opcode, size: Size, form: Form, immediate: Option<u8>) {
        let source = match (opcode.operands, form) {
            (Operands::Binary | Operands::Commutative | Operands::Registers, Form::ToRegister(to, _))
            | (Operands::Shift, Form::Digit(_, Rm::Register(to))) => Some(to),
            _ => None,
        };
        self.vex(opcode, size, form, source, immediate);
    }

    /// An instruction with an optional immediate byte, in whichever encoding the function uses.
    pub fn with_byte(&mut self, opcode: &'static Opcode, size: Size, form: Form, immediate: Option<u8>) {
        self.put(opcode, size, form, immediate.map(|bits| (bits.into(), Size::Byte)));
    }
}
