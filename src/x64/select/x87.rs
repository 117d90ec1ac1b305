//! Selects arithmetic on 80-bit floats.
//!
//! Such a value is kept like a vector of 128 bits, whose upper 48 are unspecified, so the allocator need not know of the
//! x87's stack. An expression is computed on that stack, which is empty between expressions, and the way there and back
//! leads through one slot. No move that the allocator adds disturbs either.

use super::Selector;
use crate::ir::{BinaryOp, Cell, Extension, Inst, Slot, Type, UnaryOp, Value, Wide, x87 as bits};
use crate::regalloc::VReg;
use crate::x64::assembler::{Alu, Cc, Opcode, Shift, Size, x87};
use crate::x64::machine::{Address, Base, Count, Flags, Input, Op, Test, TestKind};

/// How many levels of the stack's eight an expression may fill. A conversion or a second result takes the rest.
const LEVELS: u32 = 5;
/// How many operations one expression may have, which bounds the recursion.
const MOST_OPERATIONS: u32 = 32;
/// The bits of the control word that make it round toward zero.
const TRUNCATE: i32 = 0xc00;
/// 2^63 and 2^64, as singles.
const HALF_RANGE: i32 = 0x5f00_0000;
const WHOLE_RANGE: i32 = 0x5f80_0000;

impl Selector<'_> {
    pub(super) fn select_x87(&mut self, value: Value) {
        let (result, scratch) = (self.vreg(value), self.x87_scratch());
        match self.function[value] {
            Inst::Unary { op: UnaryOp::F80Truncate, ty, arg } => {
                self.push_x87(arg);
                self.x87_on(if ty == Type::F32 { &x87::POP_SINGLE } else { &x87::POP_DOUBLE }, scratch);
                self.load(result, ty.into(), ty.cell(), Extension::Zero, scratch);
            }
            Inst::Unary { op: UnaryOp::F80ToUnsigned, ty: Type::I64, arg } => self.truncate_unsigned(result, arg),
            Inst::Unary { op: op @ (UnaryOp::F80ToSigned | UnaryOp::F80ToUnsigned), ty, arg } => {
                self.push_x87(arg);
                self.pop_truncated(if (op, ty) == (UnaryOp::F80ToSigned, Type::I32) {
                    &x87::POP_I32
                } else {
                    &x87::POP_I64
                });
                self.load(result, ty.into(), ty.cell(), Extension::Zero, scratch);
            }
            _ => {
                self.compute_x87(value, LEVELS, &mut { MOST_OPERATIONS });
                self.pop_x87(Some(result));
            }
        }
    }

    /// The test of `lhs` against `rhs`, which it takes off the stack.
    pub(super) fn x87_test(&mut self, lhs: Value, rhs: Value, flags: Flags) -> Test {
        self.push_x87(rhs);
        self.push_x87(lhs);
        compare_top(flags)
    }

    pub(super) fn push_x87(&mut self, value: Value) {
        self.push_within(value, LEVELS, &mut { MOST_OPERATIONS });
    }

    /// Takes the top off the stack.
    pub(super) fn pop_x87(&mut self, result: Option<VReg>) {
        let Some(result) = result else { return self.x87(&x87::DROP) };
        let scratch = self.x87_scratch();
        self.x87_on(&x87::POP, scratch);
        self.emit(Op::LoadExtended { result, address: scratch });
    }

    pub(super) fn store_x87(&mut self, value: Value, to: Address) {
        self.push_x87(value);
        self.x87_on(&x87::POP, to);
    }

    /// Whether its one user may compute it, with the rounding mode that it would have had.
    pub(super) fn is_absorbable(&self, value: Value) -> bool {
        self.is_private(value) && self.work.survey.epoch(value) == self.epoch
    }

    fn push_within(&mut self, value: Value, levels: u32, budget: &mut u32) {
        match self.function.as_wide(value) {
            Some(Wide::ZERO) => self.x87(&x87::ZERO),
            Some(wide) if wide == bits::power_of_two(0).into() => self.x87(&x87::ONE),
            _ if let Some(load) = self.foldable(value) => {
                let from = self.address(load.address, load.offset);
                self.x87_on(&x87::LOAD, from);
            }
            _ if self.function[value].is_x87() && levels > 1 && *budget > 0 && self.is_absorbable(value) => {
                *budget -= 1;
                self.compute_x87(value, levels, budget);
            }
            _ => {
                let (value, scratch) = (self.vreg(value), self.x87_scratch());
                self.emit(Op::PushExtended { value, scratch });
            }
        }
    }

    /// Leaves an instruction's result on the stack.
    fn compute_x87(&mut self, value: Value, levels: u32, budget: &mut u32) {
        use UnaryOp::*;
        match self.function[value] {
            Inst::Binary { op, lhs, rhs, .. } => {
                self.push_within(lhs, levels, budget);
                self.push_within(rhs, levels - 1, budget);
                self.x87(match op {
                    BinaryOp::Add => &x87::ADD,
                    BinaryOp::Sub => &x87::SUBTRACT,
                    BinaryOp::Mul => &x87::MULTIPLY,
                    _ => &x87::DIVIDE,
                });
            }
            Inst::Unary { op: op @ (Copy | Negate | Abs | Sqrt), arg, .. } => {
                self.push_within(arg, levels, budget);
                match op {
                    Negate => self.x87(&x87::NEGATE),
                    Abs => self.x87(&x87::ABS),
                    Sqrt => self.x87(&x87::SQRT),
                    _ => {}
                }
            }
            Inst::Unary { op: FloatExtend, arg, .. } => self.push_converted(&x87::LOAD_SINGLE, arg),
            Inst::Unary { op: DoubleExtend, arg, .. } => self.push_converted(&x87::LOAD_DOUBLE, arg),
            Inst::Unary { op: Signed32ToFloat, arg, .. } => self.push_converted(&x87::LOAD_I32, arg),
            Inst::Unary { op: Signed64ToFloat, arg, .. } => self.push_converted(&x87::LOAD_I64, arg),
            Inst::Unary { op: Unsigned32ToFloat, arg, .. } => {
                let (arg, scratch) = (self.vreg(arg), self.x87_scratch());
                let wide = self.compute(|result| Op::ZeroExtend { result, arg, cell: Cell::I32 });
                self.store(Size::Qword, wide, scratch);
                self.x87_on(&x87::LOAD_I64, scratch);
            }
            // Read as signed, the upper half of the range is 2^64 too small.
            Inst::Unary { op: Unsigned64ToFloat, arg, .. } => {
                let (arg, scratch) = (self.vreg(arg), self.x87_scratch());
                self.store(Size::Qword, arg, scratch);
                self.x87_on(&x87::LOAD_I64, scratch);
                let is_upper = self.shifted_by_63(Shift::Right, arg);
                self.apply_if(&x87::ADD_SINGLE, is_upper, WHOLE_RANGE);
            }
            inst => unreachable!("{inst:?} gives no 80-bit float"),
        }
    }

    fn push_converted(&mut self, opcode: &'static Opcode, value: Value) {
        let from = match self.foldable_whole(value) {
            Some(load) => self.address(load.address, load.offset),
            None => {
                let scratch = self.x87_scratch();
                self.store_value(self.function.type_of(value).cell(), value, scratch);
                scratch
            }
        };
        self.x87_on(opcode, from);
    }

    /// Combines the top with a single if `flag` is 1, and with zero if it is 0.
    fn apply_if(&mut self, opcode: &'static Opcode, flag: VReg, single: i32) {
        let (lhs, scratch) = (Input::Register(flag), self.x87_scratch());
        let bits = self.compute(|result| Op::Scale { result, lhs, factor: single, size: Size::Dword });
        self.store(Size::Dword, bits, scratch);
        self.x87_on(opcode, scratch);
    }

    fn shifted_by_63(&mut self, op: Shift, lhs: VReg) -> VReg {
        self.compute(|result| Op::Shift { op, result, lhs, count: Count::Immediate(63), size: Size::Qword })
    }

    /// The upper half of the range is moved down to meet the signed conversion.
    fn truncate_unsigned(&mut self, result: VReg, arg: Value) {
        let scratch = self.x87_scratch();
        self.push_x87(arg);
        self.store_immediate(Size::Dword, HALF_RANGE, scratch);
        self.x87_on(&x87::LOAD_SINGLE, scratch);
        self.x87(&x87::COPY_SECOND);
        let is_upper =
            self.compute(|result| Op::Set { result, temporary: None, test: compare_top(Flags::One(Cc::AboveEqual)) });
        self.apply_if(&x87::SUBTRACT_SINGLE, is_upper, HALF_RANGE);
        self.pop_truncated(&x87::POP_I64);
        let lhs = self.shifted_by_63(Shift::Left, is_upper);
        self.emit(Op::Alu { op: Alu::Xor, result, lhs, rhs: Input::Memory(scratch), size: Size::Qword });
    }

    /// Pops an integer into the slot. The baseline can truncate only by changing the rounding mode for a moment.
    fn pop_truncated(&mut self, opcode: &'static Opcode) {
        let scratch = self.x87_scratch();
        let (usual, truncating) = (scratch.plus(8), scratch.plus(12));
        self.x87_on(&x87::READ_CONTROL, usual);
        let (lhs, rhs) = (self.load_cell(Cell::I16, usual), Input::Immediate(TRUNCATE));
        let control = self.compute(|result| Op::Alu { op: Alu::Or, result, lhs, rhs, size: Size::Dword });
        self.store(Size::Dword, control, truncating);
        self.x87_on(&x87::WRITE_CONTROL, truncating);
        self.x87_on(opcode, scratch);
        self.x87_on(&x87::WRITE_CONTROL, usual);
    }

    fn x87_scratch(&mut self) -> Address {
        let add = || self.machine.slots.push(Some(Slot { size: 16, align: 16 }));
        Address::at(Base::Slot(*self.x87_slot.get_or_insert_with(add)), 0)
    }

    fn x87(&mut self, opcode: &'static Opcode) {
        self.emit(Op::X87 { opcode, address: None });
    }

    fn x87_on(&mut self, opcode: &'static Opcode, address: Address) {
        self.emit(Op::X87 { opcode, address: Some(address) });
    }
}

fn compare_top(flags: Flags) -> Test {
    Test { kind: TestKind::X87, size: Size::Qword, lhs: Input::Immediate(0), rhs: Input::Immediate(0), flags }
}
