//! Calls, tail calls, and the table that says which calls have landing pads and roots.

use super::Expander;
use crate::obj::Unwind;
use crate::regalloc::Reg;
use crate::x64::abi::SAVED_FLOATS;
use crate::x64::assembler::{Alu, Assembler, Cc, Label, Memory, Size, opcodes};
use crate::x64::exception_table::{self, Site};
use crate::x64::frame::cfa;
use crate::x64::machine::{Address, Base, Callee};
use crate::x64::registers::{CYCLE_SCRATCH, FLOAT_ARGUMENTS, INTEGER_ARGUMENTS, R10, R11, RAX, RSP, SCRATCH, xmm};

/// More bytes of a tail call's arguments than this are moved by a loop.
const LONGEST_UNROLLED_MOVE: u32 = 128;
/// It carries no argument, so it is free at a tail call.
const SPARE: Reg = xmm(13);

/// The calls so far.
#[derive(Default)]
pub struct Sites {
    list: Vec<Site>,
    starts_with_plain_call: bool,
}

impl Expander<'_, '_> {
    pub(super) fn call(&mut self, callee: Callee, popped: u16, site: Option<u32>, pad: Option<Label>) {
        self.clear_upper_halves();
        let start = site.map(|site| (self.label_here(), &self.machine.call_sites[site as usize]));
        match callee {
            Callee::Symbol(symbol) => self.assembler.transfer(&opcodes::CALL, symbol),
            Callee::Indirect => self.assembler.unary(&opcodes::CALL_INDIRECT, Size::Qword, R11),
        }
        if let Some((start, site)) = start {
            let roots = site.roots.iter().map(|&(slot, words)| (self.frame.distance_to(slot), words)).collect();
            let end = self.label_here();
            self.sites.list.push(Site { start, end, pad, action: site.action, roots, precedes_plain_call: false });
        } else {
            self.note_plain_call();
        }
        if popped > 0 {
            self.assembler.alu_immediate(Alu::Sub, Size::Qword, RSP, popped.into());
        }
    }

    /// Lets an exception pass through the call that was just written.
    pub(super) fn note_plain_call(&mut self) {
        let Sites { list, starts_with_plain_call } = &mut self.sites;
        *list.last_mut().map_or(starts_with_plain_call, |site| &mut site.precedes_plain_call) = true;
    }

    pub(super) fn label_here(&mut self) -> Label {
        let label = self.assembler.new_label();
        self.assembler.bind(label);
        label
    }

    /// Call it at the function's end. `start` is at its start.
    pub(super) fn write_exception_table(&mut self, start: Label) {
        let (end, Sites { list, starts_with_plain_call }) = (self.label_here(), &self.sites);
        let table = match self.machine.personality {
            Some(_) => {
                exception_table::for_personality([start, end], *starts_with_plain_call, list, &self.machine.actions)
            }
            None => exception_table::for_runtime(start, list),
        };
        self.assembler.set_exception_table(self.machine.personality, table);
    }

    pub(super) fn tail_call(&mut self, callee: Callee, staged: u32, shift: i32, forwards: Option<(u8, u8)>) {
        self.clear_upper_halves();
        let jump = |assembler: &mut Assembler| match callee {
            Callee::Symbol(symbol) => assembler.transfer(&opcodes::JMP, symbol),
            Callee::Indirect => assembler.unary(&opcodes::JMP_INDIRECT, Size::Qword, R11),
        };
        if let Some((integers, floats)) = forwards {
            self.reload_arguments(integers.into(), floats.into());
        }
        if staged > 0 || shift != 0 {
            self.assembler.lea(Size::Qword, R10, self.memory(Address::at(Base::Incoming, shift)));
        }
        if shift == 0 {
            self.move_arguments(staged);
            return self.leave(jump);
        }
        // The arguments may cover the return address and the saved registers, so those are read first.
        self.assembler.unwind(Unwind::RememberState);
        if self.is_framed {
            self.frame.restore_registers(self.assembler, R10, -shift);
        }
        self.assembler.load(Size::Qword, CYCLE_SCRATCH, Memory::at(R10, -shift - 8));
        self.move_arguments(staged);
        self.assembler.store(Size::Qword, Memory::at(R10, -8), CYCLE_SCRATCH);
        self.assembler.lea(Size::Qword, RSP, Memory::at(R10, -8));
        self.assembler.unwind(cfa(RSP, 8));
        jump(self.assembler);
        self.assembler.unwind(Unwind::RestoreState);
    }

    fn reload_arguments(&mut self, integers: usize, floats: usize) {
        for (index, register) in INTEGER_ARGUMENTS.into_iter().enumerate().skip(integers) {
            self.assembler.load(Size::Qword, register, self.memory(Address::at(Base::SaveArea, 8 * index as i32)));
        }
        for (index, register) in FLOAT_ARGUMENTS.into_iter().enumerate().skip(floats) {
            let saved = self.memory(Address::at(Base::SaveArea, SAVED_FLOATS + 16 * index as i32));
            self.assembler.read(&opcodes::LOAD_VECTOR, Size::Dword, register, saved);
        }
    }

    /// Moves words from the stack pointer up to where `r10` points. The two may overlap, so the last goes first.
    fn move_arguments(&mut self, size: u32) {
        let move_word = |assembler: &mut Assembler, from: Memory, to: Memory| {
            assembler.load(Size::Qword, SCRATCH, from);
            assembler.store(Size::Qword, to, SCRATCH);
        };
        if size <= LONGEST_UNROLLED_MOVE {
            for offset in (0..size as i32).step_by(8).rev() {
                move_word(self.assembler, Memory::at(RSP, offset), Memory::at(R10, offset));
            }
            return;
        }
        self.assembler.load(Size::Qword, SPARE, RAX);
        self.assembler.load_integer(RAX, size.into());
        let again = self.label_here();
        self.assembler.alu_immediate(Alu::Sub, Size::Dword, RAX, 8);
        move_word(self.assembler, Memory::indexed(RSP, RAX, 0), Memory::indexed(R10, RAX, 0));
        self.assembler.jump_if(Cc::NotEqual, again);
        self.assembler.load(Size::Qword, RAX, SPARE);
    }
}
