//! The instructions that are rows of a table, and the care that 256-bit registers need around calls.

use super::Expander;
use super::moves::Placed;
use crate::regalloc::{Role, VReg};
use crate::x64::assembler::simd::{self, Row};
use crate::x64::assembler::{Form, Operands, Size};
use crate::x64::machine::{Address, Single};

impl Expander<'_, '_> {
    pub(super) fn single(&mut self, single: &Single) {
        let &Single { row: Row { opcode, .. }, result, lhs, rhs, immediate, size, is_vex } = single;
        let (result, mut rhs) = (self.register(result), self.input(rhs).rm());
        let mut source = None;
        match lhs {
            Some(lhs) if is_vex => source = Some(self.register(lhs)),
            Some(lhs) => {
                let width = if self.machine.program.vregs[lhs].bytes < 16 { size } else { Size::Oword };
                rhs = self.tie(width, result, self.location(lhs), Placed::Rm(rhs)).rm()
            }
            None => {}
        }
        let form = match opcode.operands {
            Operands::Store => Form::FromRegister(Placed::Rm(rhs).register(), result.into()),
            Operands::Shift if !is_vex => {
                self.copy(Size::Oword, result, rhs);
                Form::Digit(opcode.digit, result.into())
            }
            Operands::Shift | Operands::BmiUnary => {
                source = Some(result);
                Form::Digit(opcode.digit, rhs)
            }
            _ => Form::ToRegister(result, rhs),
        };
        if is_vex {
            self.assembler.vex(opcode, size, form, source, immediate);
        } else {
            self.assembler.with_byte(opcode, size, form, immediate);
        }
    }

    pub(super) fn multiply_add(&mut self, row: &'static Row, size: Size, [result, lhs, rhs, addend]: [VReg; 4]) {
        let form = Form::ToRegister(self.result_in_place(size, result, addend), self.rm(rhs));
        self.assembler.vex(&row.opcode, size, form, Some(self.register(lhs)), None);
    }

    pub(super) fn blend(&mut self, row: &'static Row, size: Size, [result, mask, if_set, if_clear]: [VReg; 4]) {
        let (form, mask) = (Form::ToRegister(self.register(result), self.rm(if_set)), self.register(mask));
        self.assembler.vex(&row.opcode, size, form, Some(self.register(if_clear)), Some(mask.number() << 4));
    }

    pub(super) fn masked_store(&mut self, row: &'static Row, size: Size, value: VReg, mask: VReg, address: Address) {
        let form = Form::FromRegister(self.register(value), self.memory(address).into());
        self.assembler.vex(&row.opcode, size, form, Some(self.register(mask)), None);
    }

    /// Other code may use the older encodings, which are slow while the registers' upper halves are in use. So those are
    /// cleared when control leaves, unless one carries a value.
    #[inline]
    pub(super) fn clear_upper_halves(&mut self) {
        let program = &self.machine.program;
        if self.machine.has_long_vectors
            && !program
                .operands_of(self.inst)
                .iter()
                .any(|operand| matches!(operand.role, Role::FixedUse(_)) && program.vregs[operand.vreg].bytes > 16)
        {
            self.assembler.vex(&simd::ZEROUPPER.opcode, Size::Oword, Form::Bare, None, None);
        }
    }
}
