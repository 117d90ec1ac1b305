//! Moves 80-bit floats between vector registers, memory and the x87's stack.

use super::Expander;
use crate::ir::Lane;
use crate::regalloc::VReg;
use crate::x64::assembler::{Form, Memory, Rm, Size, simd, x87};
use crate::x64::machine::Address;

impl Expander<'_, '_> {
    /// It reads the two parts that `fstpt` writes, so neither load waits for the store to finish.
    pub(super) fn load_extended(&mut self, result: VReg, address: Address) {
        let (result, from) = (self.register(result), self.memory(address));
        self.assembler.load(Size::Qword, result, from);
        let insert = &simd::INSERT.of(Lane::I16).opcode;
        let form = Form::ToRegister(result, Memory { offset: from.offset + 8, ..from }.into());
        if self.assembler.uses_vex {
            self.assembler.vex(insert, Size::Dword, form, Some(result), Some(4));
        } else {
            self.assembler.with_byte(insert, Size::Dword, form, Some(4));
        }
    }

    pub(super) fn push_extended(&mut self, value: VReg, scratch: Address) {
        let from = match self.rm(value) {
            Rm::Memory(from) => from,
            Rm::Register(register) => {
                let scratch = self.memory(scratch);
                self.assembler.store(Size::Oword, scratch, register);
                scratch
            }
        };
        self.assembler.unary(&x87::LOAD, Size::Dword, from);
    }
}
