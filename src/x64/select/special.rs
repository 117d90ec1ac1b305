//! Selects the rarer instructions: atomics, the stack, variable arguments and the kernel.

use super::{Operands, Selector, operand};
use crate::ir::{Cell, Extension, FenceKind, Inst, Value};
use crate::regalloc::{Class, Role, VReg};
use crate::x64::abi::{SAVED_FLOATS, va_list};
use crate::x64::assembler::Size;
use crate::x64::kernel;
use crate::x64::machine::{Address, Base, Op};
use crate::x64::registers::RAX;

impl Selector<'_> {
    pub(super) fn select_special(&mut self, value: Value, inst: Inst) {
        match inst {
            Inst::Atomic { op, cell, value: new, address } => {
                let old = self.temporary(Class::Integer);
                let (new, address) = (self.vreg(new), self.vreg(address));
                self.emit(Op::Atomic { op, old, value: new, address, size: cell.into() });
                self.give_old_contents(value, cell, old);
            }
            Inst::CompareExchange { cell, expected, new, address } => {
                let old = self.temporary(Class::Integer);
                let [new, address, expected] = [new, address, expected].map(|value| self.vreg(value));
                self.emit(Op::CompareExchange { old, expected, new, address, size: cell.into() });
                self.give_old_contents(value, cell, old);
            }
            // Nothing here moves an access past an effect.
            Inst::Fence { kind: FenceKind::Compiler } => {}
            Inst::Fence { kind } => self.emit(Op::Fence { kind }),
            Inst::Breakpoint => self.emit(Op::Breakpoint),
            Inst::Query { query } => self.select_query(value, query),
            // The block's label defines the first, and the second is a constant.
            Inst::LandingPad { .. } | Inst::TypeId { .. } => {}
            // Its instruction defines it, once that is asked for.
            Inst::Result { of, .. } => _ = self.vreg(of),
            Inst::Alloc { size, align } => {
                let (result, size) = (self.vreg(value), self.vreg(size));
                self.on_stack(Op::Allocate { result, size, align });
            }
            Inst::StackSave => {
                let result = self.vreg(value);
                self.on_stack(Op::ReadStack { result });
            }
            Inst::StackRestore { saved } => {
                let saved = self.vreg(saved);
                self.on_stack(Op::WriteStack { saved });
            }
            Inst::VaStart { list } => self.start_arguments(list),
            Inst::VaArg { ty, list } => {
                let [address, temporary] = [(); 2].map(|()| self.temporary(Class::Integer));
                let (result, list) = (self.vreg(value), self.vreg(list));
                self.emit(Op::NextArgument { address, temporary, list, ty });
                self.load(result, ty.into(), ty.cell(), Extension::Zero, Address::behind(address));
            }
            Inst::Syscall { route, args } => {
                let mut operands = self.operands([(value, Role::FixedDef(RAX))]);
                for (&arg, register) in self.function[args].iter().zip(kernel::ARGUMENTS) {
                    operands.push(operand(self.vreg(arg), Role::FixedUse(register)));
                }
                let is_last = kernel::ends_handler(self.function.as_constant(self.function[args][0]));
                self.emit_with(Op::EnterKernel { route, is_last }, &operands, kernel::CLOBBERS);
            }
            _ => unreachable!("{inst:?} is selected elsewhere, or is in no block"),
        }
    }

    fn operands<const N: usize>(&mut self, values: [(Value, Role); N]) -> Operands {
        values.into_iter().map(|(value, role)| operand(self.vreg(value), role)).collect()
    }

    fn on_stack(&mut self, op: Op) {
        self.machine.needs.is_dynamic = true;
        self.emit(op);
    }

    fn give_old_contents(&mut self, value: Value, cell: Cell, old: VReg) {
        if let Some(result) = self.work.vregs[value] {
            self.emit(Op::ZeroExtend { result, arg: old, cell });
        }
    }

    fn start_arguments(&mut self, list: Value) {
        self.machine.needs.has_save_area = true;
        let list = self.base_address(list);
        let field = |offset: i32| list.plus(offset as u32);
        let (integers, floats) = (self.convention.integer_count as i32, self.convention.float_count as i32);
        self.store_immediate(Size::Dword, 8 * integers, field(va_list::INTEGER_OFFSET));
        self.store_immediate(Size::Dword, SAVED_FLOATS + 16 * floats, field(va_list::FLOAT_OFFSET));
        let stack = self.pointer(Address::at(Base::Incoming, self.convention.stack_size as i32));
        self.store(Size::Qword, stack, field(va_list::STACK));
        let save_area = self.pointer(Address::at(Base::SaveArea, 0));
        self.store(Size::Qword, save_area, field(va_list::SAVE_AREA));
    }
}
