//! Selects what reads or guards the frame itself: its address, the return address, and the stack protector's canary.

use super::Selector;
use super::condition::integer_test;
use crate::ir::{Cell, Extension, Query, Slot, Value};
use crate::regalloc::VReg;
use crate::x64::assembler::{Cc, Size};
use crate::x64::machine::{Address, Base, Input, Op, TestKind};

/// Where glibc, musl and the runtime keep the canary in a thread's control block.
const CANARY: Address = Address::at(Base::Thread, 0x28);

impl Selector<'_> {
    pub(super) fn select_query(&mut self, value: Value, query: Query) {
        let result = self.vreg(value);
        let from = match query {
            Query::ReturnAddress => Address::at(Base::Incoming, -8),
            Query::ThreadPointer => Address::at(Base::Thread, 0),
            Query::FrameAddress => {
                self.machine.needs.keeps_pointer = true;
                let address = Address::at(Base::Incoming, -16);
                return self.emit(Op::LoadAddress { result, address, size: Size::Qword });
            }
        };
        self.load(result, Size::Qword, Cell::I64, Extension::Zero, from);
    }

    /// A frame that no pointer leads into cannot be overrun, and gets no canary.
    pub(super) fn prepare_canary(&mut self) {
        if self.function.canary_handler.is_some() && self.work.survey.has_frame_memory {
            self.machine.needs.canary = Some(self.machine.slots.push(Some(Slot { size: 8, align: 8 })));
            self.machine.needs.has_calls = true;
        }
    }

    pub(super) fn set_canary(&mut self) {
        let Some(slot) = self.machine.needs.canary else { return };
        let canary = self.read_canary();
        self.store(Size::Qword, canary, Address::at(Base::Slot(slot), 0));
    }

    pub(super) fn check_canary(&mut self) {
        let Some(slot) = self.machine.needs.canary else { return };
        let (canary, kept) = (Input::Register(self.read_canary()), Input::Memory(Address::at(Base::Slot(slot), 0)));
        let test = integer_test(TestKind::Compare, Size::Qword, canary, kept, Cc::NotEqual);
        let handler = self.function.canary_handler.and_then(|handler| self.function.as_symbol(handler));
        self.emit(Op::TrapIf { test, handler });
    }

    fn read_canary(&mut self) -> VReg {
        let (from, extension) = (Input::Memory(CANARY), Extension::Zero);
        self.compute(|result| Op::Load { result, from, size: Size::Qword, cell: Cell::I64, extension })
    }
}
