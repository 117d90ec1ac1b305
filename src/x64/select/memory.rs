//! Selects loads, stores and copies.

use super::Selector;
use super::arithmetic::alu_op;
use crate::ir::{Cell, Extension, Inst, Ordering, Value, VectorOp};
use crate::regalloc::{Class, VReg};
use crate::x64::abi::Piece;
use crate::x64::assembler::{Alu, Shift, Size};
use crate::x64::machine::{Address, Input, Op};

/// A small aggregate was often just written field by field, and a load that spans two recent stores waits for both.
const LONGEST_NARROW_COPY: u32 = 48;
/// Above this size, `rep movsb` has made up for its slow start.
const LONGEST_UNROLLED_COPY: u32 = 256;

impl Selector<'_> {
    pub(super) fn load(&mut self, result: VReg, size: Size, cell: Cell, extension: Extension, from: Address) {
        self.emit(match cell {
            Cell::F80 => Op::LoadExtended { result, address: from },
            _ => Op::Load { result, from: Input::Memory(from), size, cell, extension },
        });
    }

    pub(super) fn load_cell(&mut self, cell: Cell, from: Address) -> VReg {
        let result = self.temporary_of(cell.ty());
        self.load(result, cell.ty().into(), cell, Extension::Zero, from);
        result
    }

    pub(super) fn store(&mut self, size: Size, value: VReg, to: Address) {
        self.emit(Op::Store { value: Input::Register(value), address: to, size });
    }

    pub(super) fn store_immediate(&mut self, size: Size, value: i32, to: Address) {
        self.emit(Op::Store { value: Input::Immediate(value), address: to, size });
    }

    pub(super) fn store_value(&mut self, cell: Cell, value: Value, to: Address) {
        if cell == Cell::F80 {
            return self.store_x87(value, to);
        }
        let bits = self.function.as_constant(value);
        if let Some(immediate) = bits.and_then(|bits| i32::try_from(cell.extend(bits, Extension::Sign) as i64).ok()) {
            return self.store_immediate(cell.into(), immediate, to);
        }
        // The first lane is stored from where it is.
        let value = match self.function[value] {
            Inst::Vector { op: VectorOp::Extract, lanes, args: [vector, index, _] }
                if lanes.lane.bytes() >= 4 && lanes.lane.cell() == cell && self.immediate(index) == Some(0) =>
            {
                vector
            }
            _ => value,
        };
        let value = self.vreg(value);
        self.store(cell.into(), value, to);
    }

    pub(super) fn select_store(
        &mut self,
        cell: Cell,
        ordering: Ordering,
        mut value: Value,
        address: Value,
        offset: i32,
    ) {
        // The store drops whatever an extension adds.
        let mut is_private = self.is_private(value);
        if let Inst::Unary { op, arg, .. } = self.function[value]
            && op.extension().is_some_and(|(from, _)| from.bytes() >= cell.bytes())
        {
            (value, is_private) = (arg, is_private && self.is_private(arg));
        }
        let to = self.address(address, offset);
        let is_old_contents = |operand: Value| {
            self.foldable(operand).is_some_and(|load| (load.cell, load.address, load.offset) == (cell, address, offset))
        };
        if let Inst::Binary { op, ty, lhs, rhs, .. } = self.function[value]
            && is_private
            && ty.is_integer()
            && ordering == Ordering::Plain
            && let Some(alu) = alu_op(op)
            && let Some(other) =
                is_old_contents(lhs).then_some(rhs).or((op.is_commutative() && is_old_contents(rhs)).then_some(lhs))
        {
            let value = self.direct_input(other);
            return self.emit(Op::Modify { op: alu, value, address: to, size: cell.into() });
        }
        self.store_value(cell, value, to);
    }

    pub(super) fn copy_memory(&mut self, from: Address, to: Address, size: u32) {
        match size {
            0..=LONGEST_NARROW_COPY => {
                for (cell, offset) in Cell::cover(size) {
                    let value = self.load_cell(cell, from.plus(offset));
                    self.store(cell.into(), value, to.plus(offset));
                }
            }
            _ if size <= LONGEST_UNROLLED_COPY => {
                // The last chunk overlaps the one before rather than pass the end.
                for offset in (0..size).step_by(16).map(|offset| offset.min(size - 16)) {
                    self.emit(Op::CopyChunk { from: from.plus(offset), to: to.plus(offset) });
                }
            }
            _ => {
                let (from, to, count) = (self.pointer(from), self.pointer(to), self.integer(size.into()));
                self.emit(Op::CopyBytes { from, to, count });
            }
        }
    }

    /// Loads a piece of an aggregate without reading past it.
    pub(super) fn load_piece(&mut self, piece: Piece, aggregate: Address) -> VReg {
        let (from, size) = (aggregate.plus(piece.offset.into()), u32::from(piece.size));
        if piece.register.class() == Class::Float {
            return self.load_cell(if size == 8 { Cell::F64 } else { Cell::F32 }, from);
        }
        let cell = Cell::widest_within(size);
        let low = self.load_cell(cell, from);
        let rest = size - cell.bytes();
        if rest == 0 {
            return low;
        }
        // The bytes that both loads cover are the same, so `or` leaves them alone.
        let high = self.load_cell(cell, from.plus(rest));
        let high = self.shifted(Shift::Left, Size::Qword, high, 8 * rest as u8);
        self.combine(Alu::Or, Size::Qword, low, high)
    }
}
