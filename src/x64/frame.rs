//! The stack frame: its layout, and the code that builds it and takes it down.
//!
//! From high addresses to low: the caller's arguments, the return address, `rbp` if it is the frame pointer, the other
//! saved registers, the locals, dynamic allocations, and the arguments for callees. Nothing lies below the stack
//! pointer, so a call to the syscall thunk is safe anywhere.

use super::Settings;
use super::abi::{SAVE_AREA_SIZE, SAVED_FLOATS};
use super::assembler::{Alu, Assembler, Cc, Memory, Size, opcodes};
use super::machine::Machine;
use super::registers::{FLOAT_ARGUMENTS, INTEGER_ARGUMENTS, R11, RAX, RBP, RSP, dwarf_number};
use crate::base::{IndexVec, Result};
use crate::ir::{SlotId, limits};
use crate::obj::Unwind;
use crate::regalloc::{Allocation, Reg, RegSet};

pub const STACK_ALIGN: u32 = 16;
/// The least that a guard below a stack spans. The stack pointer never moves further without touching memory.
pub const PAGE: i32 = 4096;

#[derive(Default)]
pub struct Frame {
    pub has_pointer: bool,
    /// Without the frame pointer.
    saved: RegSet,
    /// What is subtracted from the stack pointer after the pushes.
    size: i32,
    pub outgoing_size: i32,
    /// Roughly, in bytes, with the `ret`.
    pub epilogue_size: usize,
    /// These offsets are from the frame pointer if there is one, and otherwise from the stack pointer.
    spills: Vec<i32>,
    save_area: Option<i32>,
    slots: IndexVec<SlotId, i32>,
    by_size: Vec<SlotId>,
}

impl Frame {
    pub fn lay_out(&mut self, machine: &Machine, allocation: &Allocation, settings: &Settings) -> Result<()> {
        let needs = machine.needs;
        // A leaf that leaves `rbp` alone costs a backtrace only its caller, and only if the leaf itself faults.
        self.has_pointer = settings.keep_frame_pointer && (needs.has_calls || !settings.optimize)
            || needs.is_dynamic
            || needs.keeps_pointer;
        self.has_pointer &= !needs.gives_up_frame_pointer;
        self.saved = allocation.written & machine.program.callee_saved;
        let (pushed, outgoing) =
            (8 * self.saved.len() as u64, u64::from(needs.outgoing_size.next_multiple_of(STACK_ALIGN)));

        // What is placed first is nearest to the register that addresses it, and gets the short offsets.
        let (has_pointer, mut needs_alignment) = (self.has_pointer, needs.has_calls);
        let mut used = if has_pointer { pushed } else { outgoing };
        let mut place = |size: u64, align: u32| {
            needs_alignment |= align >= STACK_ALIGN;
            let offset = if has_pointer {
                (used + size).next_multiple_of(align.into())
            } else {
                used.next_multiple_of(align.into())
            };
            used = limits::FRAME_SIZE.check(if has_pointer { offset } else { offset + size })?;
            Ok(if has_pointer { -(offset as i32) } else { offset as i32 })
        };
        // An overrun goes upwards, so above the slots there may be only a canary, and the largest lies next to that.
        let is_reversed = has_pointer && needs.canary.is_some();
        let (mut spills_start, mut spills_size) = (0, 0u64);
        let spills_align = allocation.slots.iter().max().map_or(8, |&bytes| STACK_ALIGN.min(bytes.into()));
        self.spills.clear();
        for &bytes in &allocation.slots {
            let offset = spills_size.next_multiple_of(bytes.min(16).into());
            self.spills.push(offset as i32);
            spills_size = offset + u64::from(bytes);
        }
        if !is_reversed {
            spills_start = place(spills_size, spills_align)?;
        }
        self.slots.reset(0, machine.slots.len());
        self.by_size.clear();
        self.by_size.extend(machine.slots.indices().filter(|&id| machine.slots[id].is_some()));
        self.by_size.sort_by_key(|&id| (needs.canary == Some(id), machine.slots[id].map(|slot| slot.size)));
        if is_reversed {
            self.by_size.reverse();
        }
        for (id, slot) in self.by_size.iter().filter_map(|&id| Some((id, machine.slots[id]?))) {
            // A slot that is aligned more strictly than the stack finds its place within the slack at run time.
            let slack = slot.align.saturating_sub(STACK_ALIGN);
            self.slots[id] = place(u64::from(slot.size.max(1)) + u64::from(slack), slot.align.min(STACK_ALIGN))?;
        }
        if is_reversed {
            spills_start = place(spills_size, spills_align)?;
        }
        self.spills.iter_mut().for_each(|offset| *offset += spills_start);
        self.save_area = needs.has_save_area.then(|| place(SAVE_AREA_SIZE as u64, STACK_ALIGN)).transpose()?;

        let size = match (has_pointer, needs_alignment) {
            (true, _) => (used + outgoing).next_multiple_of(16) - pushed,
            (false, true) => (used + pushed + 8).next_multiple_of(16) - pushed - 8,
            (false, false) => used.next_multiple_of(8),
        };
        (self.size, self.outgoing_size) = (limits::FRAME_SIZE.check(size)? as i32, outgoing as i32);
        self.epilogue_size = self.measure_epilogue();
        Ok(())
    }

    /// Whether the prologue may run later than at the entry, where it must not disturb any register.
    pub fn can_wait(&self) -> bool {
        !self.has_pointer && self.save_area.is_none() && self.size < PAGE
    }

    pub fn is_empty(&self) -> bool {
        !self.has_pointer && self.size == 0 && self.saved.is_empty()
    }

    fn measure_epilogue(&self) -> usize {
        1 + usize::from(self.has_pointer)
            + if self.size > 0 { 4 } else { 0 }
            + self.saved.iter().map(|register| 1 + usize::from(register.number() / 8)).sum::<usize>()
    }

    fn local(&self, offset: i32) -> Memory {
        Memory::at(if self.has_pointer { RBP } else { RSP }, offset)
    }

    pub fn spill(&self, slot: u32) -> Memory {
        self.local(self.spills[slot as usize])
    }

    pub fn slot(&self, slot: SlotId) -> Memory {
        self.local(self.slots[slot])
    }

    /// How far a slot is from the canonical frame address.
    pub fn distance_to(&self, slot: SlotId) -> i32 {
        self.slots[slot] - self.incoming().offset
    }

    pub fn save_area(&self) -> Memory {
        self.local(self.save_area.expect("a function that starts a va_list has a save area"))
    }

    /// The first argument on the stack, which is also the canonical frame address.
    pub fn incoming(&self) -> Memory {
        self.local(if self.has_pointer { 16 } else { self.size + self.pushed() })
    }

    /// The bytes from the canonical frame address down to the last saved register.
    fn pushed(&self) -> i32 {
        8 * (1 + i32::from(self.has_pointer) + self.saved.len() as i32)
    }

    /// The registers that are pushed after the frame pointer, with their offsets from the canonical frame address.
    fn pushes(&self) -> impl Iterator<Item = (Reg, i32)> {
        let first = -16 - 8 * i32::from(self.has_pointer);
        self.saved.iter().zip(0..).map(move |(register, index)| (register, first - 8 * index))
    }

    pub fn prologue(&self, assembler: &mut Assembler) {
        if self.has_pointer {
            link_frame(assembler);
        }
        for (register, offset) in self.pushes() {
            assembler.short(&opcodes::PUSH, Size::Qword, register);
            self.track(assembler, Unwind::CfaOffset(-offset));
            assembler.unwind(Unwind::Saved { register: dwarf_number(register), offset });
        }
        let probed = self.size / PAGE * PAGE;
        if probed > 0 {
            // `r11` carries no argument, and holds the frame's bearings while the stack pointer moves.
            let again = assembler.new_label();
            assembler.lea(Size::Qword, R11, Memory::at(RSP, -probed));
            self.track(assembler, cfa(R11, self.pushed() + probed));
            assembler.bind(again);
            assembler.alu_immediate(Alu::Sub, Size::Qword, RSP, PAGE);
            probe(assembler);
            assembler.alu(Alu::Compare, Size::Qword, RSP, R11);
            assembler.jump_if(Cc::NotEqual, again);
            self.track(assembler, cfa(RSP, self.pushed() + probed));
        }
        if self.size > probed {
            assembler.alu_immediate(Alu::Sub, Size::Qword, RSP, self.size - probed);
            self.track(assembler, Unwind::CfaOffset(self.pushed() + self.size));
        }
        if let Some(start) = self.save_area {
            for (index, register) in INTEGER_ARGUMENTS.into_iter().enumerate() {
                assembler.store(Size::Qword, self.local(start + 8 * index as i32), register);
            }
            for (index, register) in FLOAT_ARGUMENTS.into_iter().enumerate() {
                assembler.write(
                    &opcodes::STORE_VECTOR,
                    Size::Dword,
                    self.local(start + SAVED_FLOATS + 16 * index as i32),
                    register,
                );
            }
        }
    }

    /// Takes the frame down, up to but without the `ret`.
    pub fn epilogue(&self, assembler: &mut Assembler) {
        if self.has_pointer && !self.saved.is_empty() {
            assembler.lea(Size::Qword, RSP, Memory::at(RBP, 16 - self.pushed()));
        } else if !self.has_pointer && self.size > 0 {
            assembler.alu_immediate(Alu::Add, Size::Qword, RSP, self.size);
            assembler.unwind(Unwind::CfaOffset(self.pushed()));
        }
        let (mut left, mut pushed) = (self.saved, self.pushed());
        while let Some(register) = left.last() {
            left.remove(register);
            pushed -= 8;
            assembler.short(&opcodes::POP, Size::Qword, register);
            self.track(assembler, Unwind::CfaOffset(pushed));
        }
        if self.has_pointer {
            unlink_frame(assembler);
        }
    }

    /// Gives the saved registers their values back, and leaves the stack pointer alone. The canonical frame address is
    /// `offset` from `base`, which is none of them.
    pub fn restore_registers(&self, assembler: &mut Assembler, base: Reg, offset: i32) {
        assembler.unwind(cfa(base, offset));
        for (register, place) in self.pushes().chain(self.has_pointer.then_some((RBP, -16))) {
            assembler.load(Size::Qword, register, Memory::at(base, offset + place));
            assembler.unwind(Unwind::Restored { register: dwarf_number(register) });
        }
    }

    /// Tells the unwinder that the code from here on runs with the frame, or without it. The frame must be one that
    /// [can wait](Self::can_wait).
    pub fn describe(&self, assembler: &mut Assembler, is_built: bool) {
        assembler.unwind(Unwind::CfaOffset(if is_built { self.pushed() + self.size } else { 8 }));
        for (register, offset) in self.pushes() {
            let register = dwarf_number(register);
            assembler.unwind(if is_built { Unwind::Saved { register, offset } } else { Unwind::Restored { register } });
        }
    }

    /// A change to the frame address's rule, which a frame pointer makes needless.
    fn track(&self, assembler: &mut Assembler, step: Unwind) {
        if !self.has_pointer {
            assembler.unwind(step);
        }
    }
}

pub fn cfa(register: Reg, offset: i32) -> Unwind {
    Unwind::Cfa { register: dwarf_number(register), offset }
}

/// Touches the top of the stack, so that a guard page there faults.
pub fn probe(assembler: &mut Assembler) {
    assembler.write(&opcodes::TEST, Size::Dword, Memory::at(RSP, 0), RAX);
}

/// Makes `rbp` the frame pointer.
pub fn link_frame(assembler: &mut Assembler) {
    assembler.short(&opcodes::PUSH, Size::Qword, RBP);
    assembler.unwind(Unwind::CfaOffset(16));
    assembler.unwind(Unwind::Saved { register: dwarf_number(RBP), offset: -16 });
    assembler.load(Size::Qword, RBP, RSP);
    assembler.unwind(cfa(RBP, 16));
}

pub fn unlink_frame(assembler: &mut Assembler) {
    assembler.bare(&opcodes::LEAVE);
    assembler.unwind(cfa(RSP, 8));
}
