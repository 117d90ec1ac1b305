//! Atomic accesses. On x86-64 every load acquires and every store releases, so only `seq_cst` stores and fences cost.

use super::arithmetic::Number;
use super::memory::exact_cell;
use super::vector::Class;
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{AtomicOp, BinaryOp, Cell, Condition, Extension, FenceKind, Inst, Ordering, UnaryOp, Value};
use crate::read::llvm::errors::unsupported;
use crate::read::llvm::syntax::{Access, Modification, Operand};
use crate::read::llvm::types::{Scalar, Ty};

impl Legalizer<'_> {
    /// The scalar that an atomic access moves, and the integer cell of its size.
    fn atomic_cell(&self, ty: Ty) -> Result<(Scalar, Cell)> {
        match (ty, exact_cell(ty)) {
            (Ty::Scalar(scalar), Some(Cell::F32)) => Ok((scalar, Cell::I32)),
            (Ty::Scalar(scalar), Some(Cell::F64)) => Ok((scalar, Cell::I64)),
            (Ty::Scalar(scalar), Some(cell)) => Ok((scalar, cell)),
            _ => {
                let help = "use a scalar of 1, 2, 4 or 8 bytes, or a lock";
                Err(unsupported(format_args!("an atomic access to `{}`", self.types.show(ty)), help))
            }
        }
    }

    fn number_in(&mut self, ty: Scalar, bits: Value) -> Number {
        Number::single(ty, self.out.reinterpret(bits, ty.part_type()))
    }

    pub(super) fn load_atomic(&mut self, ty: Ty, address: Value) -> Result<Datum> {
        let (scalar, cell) = self.atomic_cell(ty)?;
        let bits = self.out.load(cell, Ordering::Atomic, address, 0);
        Ok(self.number_in(scalar, bits).into())
    }

    pub(super) fn store_atomic(&mut self, datum: &Datum, access: Access, address: Value) -> Result<()> {
        let (_, cell) = self.atomic_cell(datum.ty)?;
        let value = self.out.reinterpret(datum.parts[0], cell.ty());
        match access {
            Access::Sequential => _ = self.out.emit(Inst::Atomic { op: AtomicOp::Exchange, cell, value, address }),
            _ => self.out.store(cell, Ordering::Atomic, value, address, 0),
        }
        Ok(())
    }

    pub(super) fn fence(&mut self, access: Access) -> Datum {
        self.barrier(if access == Access::Sequential { FenceKind::Hardware } else { FenceKind::Compiler })
    }

    pub(super) fn barrier(&mut self, kind: FenceKind) -> Datum {
        self.out.emit(Inst::Fence { kind });
        Datum::nothing()
    }

    /// Gives the old contents, and whether they were as expected.
    fn try_exchange(&mut self, cell: Cell, address: Value, expected: Value, new: Value) -> (Value, Value) {
        let [expected, new] = [expected, new].map(|value| self.out.reinterpret(value, cell.ty()));
        let old = self.out.emit(Inst::CompareExchange { cell, expected, new, address });
        let old = self.out.with_width(old, 8 * cell.bytes());
        let expected = self.out.extend(expected, 8 * cell.bytes(), Extension::Zero);
        (old, self.out.test(Condition::Equal, old, expected))
    }

    pub(super) fn compare_exchange(&mut self, operands: &[Operand], result: Ty) -> Result<Datum> {
        let ty = operands[1].ty;
        let ((scalar, cell), address) = (self.atomic_cell(ty)?, self.pointer(&operands[0])?);
        let (expected, new) = (self.part(&operands[1], ty)?, self.part(&operands[2], ty)?);
        let (old, succeeded) = self.try_exchange(cell, address, expected, new);
        Ok(Datum { ty: result, parts: [self.number_in(scalar, old).low(), succeeded][..].into() })
    }

    pub(super) fn modify(&mut self, modification: Modification, operands: &[Operand]) -> Result<Datum> {
        let ty = operands[1].ty;
        let ((scalar, cell), address) = (self.atomic_cell(ty)?, self.pointer(&operands[0])?);
        let operand = Number::single(scalar, self.part(&operands[1], ty)?);
        let class = match modification {
            Modification::Exchange => Class::Numbers,
            Modification::Integer(_) | Modification::Nand | Modification::Keep(_) => Class::Integers,
            Modification::Float(_) | Modification::FloatKeep(_) => Class::Floats,
        };
        self.lanes(ty, class)?;
        let (op, value) = match modification {
            Modification::Exchange => (AtomicOp::Exchange, self.out.reinterpret(operand.low(), cell.ty())),
            Modification::Integer(BinaryOp::Add) => (AtomicOp::Add, operand.low()),
            Modification::Integer(BinaryOp::Sub) => {
                (AtomicOp::Add, self.out.unary(UnaryOp::Negate, cell.ty(), operand.low()))
            }
            _ => return Ok(self.modify_in_loop(modification, cell, address, &operand).into()),
        };
        let old = self.out.emit(Inst::Atomic { op, cell, value, address });
        Ok(self.number_in(scalar, old).into())
    }

    fn modify_in_loop(&mut self, modification: Modification, cell: Cell, address: Value, operand: &Number) -> Number {
        let first = [self.out.load(cell, Ordering::Atomic, address, 0)];
        let (attempt, seen) = self.out.add_block_for(&first);
        self.out.jump(attempt, &first);
        self.out.block = attempt;
        let old = self.number_in(operand.ty, seen[0]);
        let new = match modification {
            Modification::Exchange => operand.low(),
            Modification::Integer(op) | Modification::Float(op) => self.out.binary(op, old.low(), operand.low()),
            Modification::Nand => {
                let both = self.out.binary(BinaryOp::And, old.low(), operand.low());
                self.out.binary_with(BinaryOp::Xor, both, u64::MAX)
            }
            Modification::Keep(condition) => self.out.keep(condition, &old, operand).low(),
            Modification::FloatKeep(condition) => self.out.keep_number(condition, old.low(), operand.low()),
        };
        let (found, succeeded) = self.try_exchange(cell, address, seen[0], new);
        let done = self.out.function.add_block();
        self.out.branch(succeeded, (done, &[]), (attempt, &[found]));
        self.out.block = done;
        old
    }
}
