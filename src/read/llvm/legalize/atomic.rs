//! Atomic accesses. On x86-64 every load acquires and every store releases, so only `seq_cst` stores and fences cost.
//!
//! One of 16 bytes is done by `cmpxchg16b`. One that is wider, or aligned to less than its size, calls libatomic, as LLVM's
//! and gcc's code does. They all then take the same lock.

use super::arithmetic::{Limbs, Number};
use super::memory::exact_cell;
use super::vector::Class;
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{
    AtomicOp, BinaryOp, Cell, Condition, Effect, Extension, Features, FenceKind, Inst, Ordering, Type, UnaryOp, Value,
};
use crate::read::llvm::errors::unsupported;
use crate::read::llvm::syntax::{Access, Instruction, Modification, Op, Operand};
use crate::read::llvm::types::{Scalar, Ty};

/// C's `memory_order_seq_cst`.
const SEQUENTIAL: u64 = 5;

/// The memory that one access is to.
#[derive(Clone, Copy)]
struct Place {
    address: Value,
    ty: Scalar,
    /// The integer cell of its size, if one instruction can access it.
    cell: Option<Cell>,
    /// `cmpxchg16b` can access it.
    is_pair: bool,
}

impl Legalizer<'_> {
    pub(super) fn atomic(&mut self, instruction: &Instruction) -> Result<Datum> {
        let operands = &self.body[instruction.operands];
        let mut place = |ty, address| self.place(ty, address, instruction.align.map(Into::into));
        match instruction.op {
            Op::Load(ty, _) => place(ty, &operands[0]).and_then(|place| self.load_atomic(place)).map(Datum::from),
            Op::Store(access) => {
                let place = place(operands[0].ty, &operands[1])?;
                let value = self.number_for(place, &operands[0])?;
                self.store_atomic(place, access, &value).map(|()| Datum::nothing())
            }
            Op::CompareExchange(ty) => {
                let place = place(operands[1].ty, &operands[0])?;
                let (expected, new) = (self.number_for(place, &operands[1])?, self.number_for(place, &operands[2])?);
                let (old, succeeded) = self.try_exchange(place, &expected, &new)?;
                Ok(Datum { ty, parts: old.limbs.into_iter().chain([succeeded]).collect() })
            }
            Op::Modify(modification) => {
                let place = place(operands[1].ty, &operands[0])?;
                let operand = self.number_for(place, &operands[1])?;
                self.modify(modification, place, &operand).map(Datum::from)
            }
            _ => unreachable!("no other instruction is atomic"),
        }
    }

    fn place(&mut self, ty: Ty, address: &Operand, align: Option<u32>) -> Result<Place> {
        let scalar = match ty {
            Ty::Scalar(scalar) if scalar.bits() >= 8 && scalar.bits().is_power_of_two() => scalar,
            _ => {
                let help = "use a scalar whose size is a power of two, or a lock";
                return Err(unsupported(format_args!("an atomic access to `{}`", self.types.show(ty)), help));
            }
        };
        let cell = exact_cell(Ty::Scalar(Scalar::Int(scalar.bits())));
        let cell = cell.filter(|cell| align.is_none_or(|align| align >= cell.bytes()));
        let is_pair = scalar.bits() == 128
            && align.is_none_or(|align| align >= 16)
            && self.out.function.features.has(Features::CX16);
        Ok(Place { address: self.pointer(address)?, ty: scalar, cell, is_pair })
    }

    fn number_for(&mut self, place: Place, operand: &Operand) -> Result<Number> {
        self.require(Ty::Scalar(place.ty), operand.ty).map_err(|error| error.at(operand.position))?;
        Ok(Number { ty: place.ty, limbs: self.datum(operand)?.parts })
    }

    fn number_in(&mut self, ty: Scalar, bits: Value) -> Number {
        Number::single(ty, self.out.reinterpret(bits, ty.part_type()))
    }

    /// Calls a function of libatomic with a buffer for each value. Gives its result, and the first buffer.
    fn call_atomic(&mut self, name: &[u8], place: Place, values: &[Option<&Number>]) -> Result<(Value, Value)> {
        let bytes = place.ty.bits() / 8;
        let mut args = Limbs::from_slice(&[self.out.constant(Type::I64, bytes.into()), place.address]);
        for value in values {
            let buffer = self.out.function.add_slot(bytes, bytes.min(16));
            value.map(|value| self.store(&value.clone().into(), Access::Plain, buffer)).transpose()?;
            args.push(buffer);
        }
        // An exchange that may fail has an ordering for each outcome.
        args.extend(values.iter().map(|_| self.out.constant(Type::I32, SEQUENTIAL)));
        Ok((self.call_library(name, &args, Type::I32), args[2]))
    }

    fn load_buffer(&mut self, place: Place, buffer: Value) -> Result<Number> {
        Ok(Number { ty: place.ty, limbs: self.load(Ty::Scalar(place.ty), Access::Plain, buffer)?.parts })
    }

    fn load_atomic(&mut self, place: Place) -> Result<Number> {
        if place.is_pair {
            let zero = self.out.number(place.ty, 0);
            return Ok(self.try_exchange(place, &zero, &zero)?.0);
        }
        let Some(cell) = place.cell else {
            let (_, buffer) = self.call_atomic(b"__atomic_load", place, &[None])?;
            return self.load_buffer(place, buffer);
        };
        let bits = self.out.load(cell, Ordering::Atomic, place.address, 0);
        Ok(self.number_in(place.ty, bits))
    }

    fn store_atomic(&mut self, place: Place, access: Access, value: &Number) -> Result<()> {
        if place.is_pair {
            return self.modify_in_loop(Modification::Exchange, place, value).map(drop);
        }
        let Place { address, cell: Some(cell), .. } = place else {
            return self.call_atomic(b"__atomic_store", place, &[Some(value)]).map(drop);
        };
        let value = self.out.reinterpret(value.low(), cell.ty());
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
    fn try_exchange(&mut self, place: Place, expected: &Number, new: &Number) -> Result<(Number, Value)> {
        if place.is_pair {
            let constraints = "={ax},={dx},0,1,{bx},{cx},r,~{memory},~{flags}";
            let args = [&expected.limbs[..], &new.limbs, &[place.address]].concat();
            let halves = self.out.machine("lock cmpxchg16b ($6)", constraints, Effect::Acts, &[Type::I64; 2], &args)?;
            let old = Number { ty: place.ty, limbs: halves[..].into() };
            let succeeded = self.out.compare(Condition::Equal, &old.as_integer(), &expected.as_integer());
            return Ok((old, succeeded));
        }
        let Place { address, cell: Some(cell), ty, .. } = place else {
            let (result, buffer) =
                self.call_atomic(b"__atomic_compare_exchange", place, &[Some(expected), Some(new)])?;
            return Ok((self.load_buffer(place, buffer)?, self.out.extend(result, 1, Extension::Zero)));
        };
        let [expected, new] = [expected, new].map(|number| self.out.reinterpret(number.low(), cell.ty()));
        let old = self.out.emit(Inst::CompareExchange { cell, expected, new, address });
        let old = self.out.with_width(old, 8 * cell.bytes());
        let expected = self.out.extend(expected, 8 * cell.bytes(), Extension::Zero);
        let succeeded = self.out.test(Condition::Equal, old, expected);
        Ok((self.number_in(ty, old), succeeded))
    }

    fn modify(&mut self, modification: Modification, place: Place, operand: &Number) -> Result<Number> {
        let class = match modification {
            Modification::Exchange => Class::Numbers,
            Modification::Integer(_) | Modification::Nand | Modification::Keep(_) => Class::Integers,
            Modification::Float(_) | Modification::FloatKeep(_) => Class::Floats,
        };
        self.lanes(Ty::Scalar(place.ty), class)?;
        let (op, cell, value) = match (modification, place.cell) {
            (Modification::Exchange, Some(cell)) => {
                (AtomicOp::Exchange, cell, self.out.reinterpret(operand.low(), cell.ty()))
            }
            (Modification::Integer(BinaryOp::Add), Some(cell)) => (AtomicOp::Add, cell, operand.low()),
            (Modification::Integer(BinaryOp::Sub), Some(cell)) => {
                (AtomicOp::Add, cell, self.out.unary(UnaryOp::Negate, cell.ty(), operand.low()))
            }
            _ => return self.modify_in_loop(modification, place, operand),
        };
        let old = self.out.emit(Inst::Atomic { op, cell, value, address: place.address });
        Ok(self.number_in(place.ty, old))
    }

    fn modify_in_loop(&mut self, modification: Modification, place: Place, operand: &Number) -> Result<Number> {
        let first = self.load_atomic(place)?.limbs;
        let (attempt, seen) = self.out.add_block_for(&first);
        self.out.jump(attempt, &first);
        self.out.block = attempt;
        let old = Number { ty: place.ty, limbs: seen[..].into() };
        let new = match modification {
            Modification::Exchange => operand.clone(),
            Modification::Integer(op) => self.out.integer(op, &old, operand),
            Modification::Nand => {
                let both = self.out.integer(BinaryOp::And, &old, operand);
                self.out.integer_with(BinaryOp::Xor, &both, -1)
            }
            Modification::Keep(condition) => self.out.keep(condition, &old, operand),
            Modification::Float(_) | Modification::FloatKeep(_) => {
                let operands = [&old, operand].map(|number| self.operand_for(&number.clone().into()));
                let new = match modification {
                    Modification::Float(op) => self.operation(Op::Float(op), &operands),
                    Modification::FloatKeep(Condition::FloatLess) => {
                        self.intrinsic(b"minnum", &operands, operands[0].ty)
                    }
                    _ => self.intrinsic(b"maxnum", &operands, operands[0].ty),
                };
                Number { ty: place.ty, limbs: new?.parts }
            }
        };
        let (found, succeeded) = self.try_exchange(place, &old, &new)?;
        let done = self.out.function.add_block();
        self.out.branch(succeeded, (done, &[]), (attempt, &found.limbs));
        self.out.block = done;
        Ok(old)
    }
}
