//! Finds operands, and copies values between registers, slots and constants.

use super::Expander;
use crate::regalloc::{Class, Edit, Location, Reg, VReg};
use crate::x64::assembler::{Alu, Memory, Origin, Rm, Size, opcodes};
use crate::x64::frame::STACK_ALIGN;
use crate::x64::machine::{Address, Base, Constant, Input};
use crate::x64::registers::{RAX, RSP, SCRATCH};

/// An input, once its operands have their places.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    Rm(Rm),
    Immediate(i32),
}

impl Placed {
    pub fn rm(self) -> Rm {
        match self {
            Placed::Rm(rm) => rm,
            Placed::Immediate(_) => unreachable!("selection puts no immediate here"),
        }
    }

    pub fn register(self) -> Reg {
        match self {
            Placed::Rm(Rm::Register(register)) => register,
            _ => unreachable!("selection asks for a register here"),
        }
    }
}

impl Expander<'_, '_> {
    #[inline]
    pub(super) fn location(&self, operand: VReg) -> Location {
        self.operands.register_of(operand).map_or_else(|| self.allocation.home(operand), Location::Register)
    }

    #[inline]
    pub(super) fn register(&self, operand: VReg) -> Reg {
        self.operands.register_of(operand).expect("the operand's role asks for a register")
    }

    #[inline]
    pub(super) fn rm(&mut self, operand: VReg) -> Rm {
        let location = self.location(operand);
        self.as_rm(location).expect("the operand's role rules out a constant that is not in memory")
    }

    #[inline(always)]
    pub(super) fn as_rm(&mut self, location: Location) -> Option<Rm> {
        match location {
            Location::Register(register) => Some(register.into()),
            Location::Slot(slot) => Some(self.spill(slot).into()),
            Location::Constant(vreg) => self.stored(vreg).map(Rm::Memory),
        }
    }

    #[inline]
    fn spill(&self, slot: u32) -> Memory {
        self.in_frame(self.frame.spill(slot))
    }

    /// The memory that holds a constant, if any does.
    fn stored(&mut self, vreg: VReg) -> Option<Memory> {
        Some(match self.constant(vreg) {
            Constant::Float(bits @ 1..) => self.assembler.constant(bits, 8),
            Constant::Wide(index) => self
                .assembler
                .constant(self.machine.wides[index as usize], self.size_of(Location::Constant(vreg)).bytes()),
            Constant::Argument(offset) => self.memory(Address::at(Base::Incoming, offset)),
            _ => return None,
        })
    }

    /// How much there is to copy. A vector register may hold anything that the function has.
    #[inline]
    fn size_of(&self, location: Location) -> Size {
        match location {
            Location::Register(register) if register.class() == Class::Integer => Size::Qword,
            Location::Register(_) => {
                if self.machine.has_long_vectors {
                    Size::Yword
                } else {
                    Size::Oword
                }
            }
            Location::Slot(slot) => Size::of_slot(self.allocation.slots[slot as usize]),
            Location::Constant(vreg) => Size::of_slot(self.machine.program.vregs[vreg].bytes),
        }
    }

    fn constant(&self, vreg: VReg) -> Constant {
        self.machine.constants[vreg].expect("a value that is read has a place")
    }

    fn in_frame(&self, memory: Memory) -> Memory {
        assert!(self.is_framed, "the frame is built before it is used");
        memory
    }

    #[inline]
    pub(super) fn memory(&self, address: Address) -> Memory {
        let start = match address.base {
            Base::Register(base) => Memory::at(self.register(base), 0),
            Base::None => Memory::new(Origin::Zero, 0),
            Base::Symbol(symbol) => Memory::new(Origin::Symbol(symbol), 0),
            Base::Thread => Memory::new(Origin::ThreadPointer, 0),
            Base::Slot(slot) => self.in_frame(self.frame.slot(slot)),
            Base::Outgoing => self.in_frame(Memory::at(RSP, 0)),
            Base::SaveArea => self.in_frame(self.frame.save_area()),
            Base::Incoming if self.is_framed => self.frame.incoming(),
            Base::Incoming => Memory::at(RSP, 8),
        };
        let offset = start.offset.checked_add(address.offset).expect("the limits keep a frame's offsets in 32 bits");
        Memory { index: address.index.map(|index| (self.register(index), address.scale)), offset, ..start }
    }

    #[inline]
    pub(super) fn input(&mut self, input: Input) -> Placed {
        match input {
            Input::Register(operand) => Placed::Rm(self.rm(operand)),
            Input::Immediate(value) => Placed::Immediate(value),
            Input::Memory(address) => Placed::Rm(self.memory(address).into()),
        }
    }

    #[inline]
    pub(super) fn edits(&mut self, edits: &[Edit]) {
        edits.iter().for_each(|&edit| self.edit(edit));
    }

    #[inline(never)]
    fn edit(&mut self, edit: Edit) {
        self.track(super::Event::Edit(edit));
        self.zero_flag = None;
        let (from, to) = match edit {
            Edit::Move { from, to } => (from, to),
            Edit::Swap(a, b) => return self.assembler.swap(a, b),
        };
        match to {
            Location::Register(to) if to.class() == Class::Integer => self.fetch(Size::Qword, to, from),
            Location::Register(register) => self.fetch(self.size_of(from).min(self.size_of(to)), register, from),
            Location::Slot(slot) => self.deposit(self.size_of(from).min(self.size_of(to)), self.spill(slot), from),
            Location::Constant(_) => unreachable!("a move ends in a register or a slot"),
        }
    }

    /// Copies at least `size` into a register, unless it is there. It may change the flags.
    #[inline]
    pub(super) fn fetch(&mut self, size: Size, to: Reg, from: Location) {
        match from {
            Location::Register(from) => self.copy(size, to, from.into()),
            Location::Slot(slot) => self.assembler.load(size, to, self.spill(slot)),
            Location::Constant(vreg) => self.fetch_constant(size, to, vreg),
        }
    }

    fn fetch_constant(&mut self, size: Size, to: Reg, vreg: VReg) {
        match self.constant(vreg) {
            Constant::Integer(bits) => self.assembler.load_integer(to, bits),
            constant => match self.stored(vreg) {
                Some(memory) => self.assembler.load(size, to, memory),
                None => self.materialize(to, constant),
            },
        }
    }

    /// As [`Self::fetch`], and keeps the flags.
    #[inline]
    pub(super) fn copy(&mut self, size: Size, to: Reg, from: Rm) {
        if from != Rm::Register(to) {
            self.assembler.load(size, to, from);
        }
    }

    /// Fills a whole slot.
    fn deposit(&mut self, size: Size, to: Memory, from: Location) {
        let constant = match from {
            Location::Register(from) => return self.assembler.store(size, to, from),
            Location::Constant(vreg) if size == Size::Qword => Some(self.constant(vreg)),
            _ => None,
        };
        match constant {
            Some(Constant::Integer(bits) | Constant::Float(bits)) => match i32::try_from(bits as i64) {
                Ok(value) => self.assembler.store_immediate(Size::Qword, to, value),
                Err(_) => {
                    self.assembler.store_immediate(Size::Dword, to, bits as i32);
                    self.assembler.store_immediate(
                        Size::Dword,
                        Memory { offset: to.offset + 4, ..to },
                        (bits >> 32) as i32,
                    );
                }
            },
            None | Some(Constant::Argument(_)) => {
                self.fetch(size, SCRATCH, from);
                self.assembler.store(size, to, SCRATCH);
            }
            // An address takes an integer register to make, and none is set aside.
            Some(address) => {
                self.assembler.load(Size::Qword, SCRATCH, RAX);
                self.materialize(RAX, address);
                self.assembler.store(Size::Qword, to, RAX);
                self.assembler.load(Size::Qword, RAX, SCRATCH);
            }
        }
    }

    fn materialize(&mut self, to: Reg, constant: Constant) {
        let thread_pointer = Memory::new(Origin::ThreadPointer, 0);
        let rest = match constant {
            Constant::Float(0) if to.class() == Class::Float => {
                return self.assembler.read(&opcodes::XORPS, Size::Dword, to, to);
            }
            Constant::Integer(bits) | Constant::Float(bits) => return self.assembler.load_integer(to, bits),
            Constant::Address(address) => {
                return match self.memory(address) {
                    Memory { origin: Origin::Register(base), offset: 0, .. } => {
                        self.assembler.load(Size::Qword, to, base)
                    }
                    address => self.assembler.lea(Size::Qword, to, address),
                };
            }
            Constant::JumpTable(entry) => {
                return self.assembler.lea(Size::Qword, to, Memory::new(Origin::JumpTables, 8 * entry as i32));
            }
            Constant::ThreadLocal { symbol, offset } => {
                self.assembler.load(Size::Qword, to, thread_pointer);
                return self.assembler.lea(Size::Qword, to, Memory::new(Origin::ThreadOffset(to, symbol), offset));
            }
            Constant::Realigned { slot, offset } => {
                let align = self.machine.slots[slot].map_or(STACK_ALIGN, |slot| slot.align) as i32;
                let last_place = self.memory(Address::at(Base::Slot(slot), align - STACK_ALIGN as i32));
                self.assembler.lea(Size::Qword, to, last_place);
                self.assembler.alu_immediate(Alu::And, Size::Qword, to, -align);
                offset
            }
            Constant::Imported { symbol, offset } => {
                self.assembler.load(Size::Qword, to, Memory::new(Origin::Got(symbol), 0));
                offset
            }
            Constant::ThreadImported { symbol, offset } => {
                self.assembler.load(Size::Qword, to, Memory::new(Origin::ThreadGot(symbol), 0));
                self.assembler.alu(Alu::Add, Size::Qword, to, thread_pointer);
                offset
            }
            Constant::Argument(_) | Constant::Wide(_) => unreachable!("it is loaded"),
        };
        if rest != 0 {
            self.assembler.alu_immediate(Alu::Add, Size::Qword, to, rest);
        }
    }
}
