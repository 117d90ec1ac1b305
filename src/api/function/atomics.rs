//! Accesses that other threads, signal handlers and devices see.

use super::memory::cell_of;
use super::{FunctionBuilder, Value};
use crate::api::Type;
use crate::api::error::misuse;
use crate::base::Result;
use crate::ir::Type::I64;
use crate::ir::{AtomicOp, Cell, FenceKind, Inst, Ordering};

/// # Volatile and atomic accesses
///
/// An atomic access must be naturally aligned. Those that both read and write take an integer type, are sequentially
/// consistent, and give what was there, with a narrow one zero-extended.
impl FunctionBuilder {
    /// A [`load`](Self::load) that happens exactly once, at its width, and in order with other effects.
    #[track_caller]
    pub fn volatile_load(&mut self, ty: Type, address: Value) -> Value {
        self.ordered_load(Ordering::Volatile, ty, address)
    }

    /// A [`store`](Self::store) that happens exactly once, at its width, and in order with other effects.
    #[track_caller]
    pub fn volatile_store(&mut self, ty: Type, address: Value, value: Value) {
        self.ordered_store(Ordering::Volatile, ty, address, value);
    }

    /// A volatile load that acquires.
    #[track_caller]
    pub fn atomic_load(&mut self, ty: Type, address: Value) -> Value {
        self.ordered_load(Ordering::Atomic, ty, address)
    }

    /// A volatile store that releases. For a sequentially consistent one, use [`exchange`](Self::exchange).
    #[track_caller]
    pub fn atomic_store(&mut self, ty: Type, address: Value, value: Value) {
        self.ordered_store(Ordering::Atomic, ty, address, value);
    }

    /// Stores `value`.
    #[track_caller]
    pub fn exchange(&mut self, ty: Type, address: Value, value: Value) -> Value {
        self.value_step(|this| this.modify(AtomicOp::Exchange, ty, address, value))
    }

    /// Adds `value`.
    #[track_caller]
    pub fn fetch_add(&mut self, ty: Type, address: Value, value: Value) -> Value {
        self.value_step(|this| this.modify(AtomicOp::Add, ty, address, value))
    }

    /// Stores `new` if `expected` is there.
    #[track_caller]
    pub fn compare_exchange(&mut self, ty: Type, address: Value, expected: Value, new: Value) -> Value {
        self.value_step(|this| {
            let (cell, address) = (integer_cell(ty)?, this.read(address, I64, "the address")?);
            let expected = this.read(expected, cell.ty(), "the expected value")?;
            let new = this.read(new, cell.ty(), "the new value")?;
            Ok(this.compute(Inst::CompareExchange { cell, expected, new, address }))
        })
    }

    /// Orders memory accesses in the compiler and in the processor.
    pub fn fence(&mut self) {
        self.perform(Inst::Fence { kind: FenceKind::Hardware });
    }

    /// A [`barrier`](Self::barrier) that is also `lfence`: nothing after it starts before all that came before is done.
    pub fn load_fence(&mut self) {
        self.perform(Inst::Fence { kind: FenceKind::Load });
    }

    /// A [`barrier`](Self::barrier) that is also `sfence`, which orders non-temporal stores.
    pub fn store_fence(&mut self) {
        self.perform(Inst::Fence { kind: FenceKind::Store });
    }

    /// Orders memory accesses in the compiler only.
    pub fn barrier(&mut self) {
        self.perform(Inst::Fence { kind: FenceKind::Compiler });
    }

    /// A [`barrier`](Self::barrier) that tells the processor that it is in a spin loop.
    pub fn pause(&mut self) {
        self.perform(Inst::Fence { kind: FenceKind::Pause });
    }

    fn modify(&mut self, op: AtomicOp, ty: Type, address: Value, value: Value) -> Result<Value> {
        let (cell, address) = (integer_cell(ty)?, self.read(address, I64, "the address")?);
        let value = self.read(value, cell.ty(), "the operand")?;
        Ok(self.compute(Inst::Atomic { op, cell, value, address }))
    }
}

fn integer_cell(ty: Type) -> Result<Cell> {
    match cell_of(ty)? {
        (cell @ (Cell::I8 | Cell::I16 | Cell::I32 | Cell::I64), _) => Ok(cell),
        _ => Err(misuse(format!("an atomic operation needs an integer, not an {ty:?}"))),
    }
}
