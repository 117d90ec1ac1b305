//! Addresses, loads and stores.

use super::{FunctionBuilder, Value};
use crate::api::Type;
use crate::api::error::misuse;
use crate::api::module_builder::{Use, check_name, partly_thread_local};
use crate::base::Result;
use crate::ir::Type::I64;
use crate::ir::{AbiType, Cell, Extension, Inst, Ordering, SymbolId, limits, returns_twice};

/// # Memory
impl FunctionBuilder {
    /// The address of a function or data: one of this module, of another input, of the runtime or of a library.
    #[track_caller]
    pub fn address(&mut self, symbol: &str) -> Value {
        self.value_step(|this| {
            let id = this.symbol(symbol, false)?;
            let address = this.draft.leaf(Inst::Address { symbol: id, offset: 0 });
            if returns_twice(symbol.as_bytes()) {
                this.returning_twice.insert(address);
            }
            Ok(this.handle(address, I64))
        })
    }

    /// The address of the running thread's copy of thread-local data.
    #[track_caller]
    pub fn thread_address(&mut self, symbol: &str) -> Value {
        self.value_step(|this| {
            let symbol = this.symbol(symbol, true)?;
            let address = this.draft.leaf(Inst::ThreadAddress { symbol, offset: 0 });
            Ok(this.handle(address, I64))
        })
    }

    /// The address of `size` bytes in the function's frame, at a multiple of `align`, which is a power of two.
    ///
    /// They last for the whole call and start unspecified. A slot that is made in a loop is the same in every round.
    #[track_caller]
    pub fn slot(&mut self, size: u64, align: u32) -> Value {
        self.value_step(|this| {
            let address = this.draft.slot(limits::FRAME_SIZE.check(size)? as u32, limits::alignment(align.into())?);
            Ok(this.handle(address, I64))
        })
    }

    /// As [`slot`](Self::slot), but `size` is an `I64` value, and each time that this runs it takes fresh memory.
    #[track_caller]
    pub fn allocate(&mut self, size: Value, align: u32) -> Value {
        self.value_step(|this| {
            let (size, align) = (this.read(size, I64, "the size")?, limits::alignment(align.into())?);
            Ok(this.compute(Inst::Alloc { size, align }))
        })
    }

    /// Reads a `ty` from memory, which need not be aligned. A narrow integer is extended to an `I32`.
    #[track_caller]
    pub fn load(&mut self, ty: Type, address: Value) -> Value {
        self.ordered_load(Ordering::Plain, ty, address)
    }

    #[track_caller]
    pub(super) fn ordered_load(&mut self, ordering: Ordering, ty: Type, address: Value) -> Value {
        self.value_step(|this| {
            let ((cell, extension), address) = (cell_of(ty)?, this.read(address, I64, "the address")?);
            let ty = cell.ty();
            Ok(this.compute(Inst::Load { ty, cell, extension, ordering, address, offset: 0 }))
        })
    }

    /// Writes a `ty` to memory, which need not be aligned. A narrow integer is the low bits of an `I32`.
    #[track_caller]
    pub fn store(&mut self, ty: Type, address: Value, value: Value) {
        self.ordered_store(Ordering::Plain, ty, address, value);
    }

    #[track_caller]
    pub(super) fn ordered_store(&mut self, ordering: Ordering, ty: Type, address: Value, value: Value) {
        self.step(|this| {
            let ((cell, _), address) = (cell_of(ty)?, this.read(address, I64, "the address")?);
            let value = this.read(value, cell.ty(), "the stored value")?;
            this.perform(Inst::Store { cell, ordering, value, address, offset: 0 });
            Ok(())
        });
    }

    /// Copies `size` bytes between two spans that are either disjoint or the same.
    #[track_caller]
    pub fn copy_memory(&mut self, to: Value, from: Value, size: u64) {
        self.step(|this| {
            let (to, from) = (this.read(to, I64, "the destination")?, this.read(from, I64, "the source")?);
            this.perform(Inst::Blit { from, to, size: limits::BLIT_SIZE.check(size)? as u32 });
            Ok(())
        });
    }

    /// Raises SIGILL unless `offset + size <= length`, as unsigned `I64`s and without wrapping.
    #[track_caller]
    pub fn check(&mut self, offset: Value, size: Value, length: Value) {
        self.step(|this| {
            let (offset, size) = (this.read(offset, I64, "the offset")?, this.read(size, I64, "the size")?);
            let length = this.read(length, I64, "the length")?;
            this.perform(Inst::Check { offset, size, length });
            Ok(())
        });
    }

    pub(super) fn symbol(&mut self, name: &str, is_thread_local: bool) -> Result<SymbolId> {
        check_name(name)?;
        let index = match self.symbols.get_full(name) {
            Some((_, _, used)) if used.is_thread_local != is_thread_local => return Err(partly_thread_local(name)),
            Some((index, ..)) => index,
            None => self.symbols.insert_full(name.into(), Use { is_thread_local, first: self.position() }).0,
        };
        Ok(SymbolId::new(index))
    }
}

pub(super) fn cell_of(ty: Type) -> Result<(Cell, Extension)> {
    match ty.abi() {
        AbiType::Scalar(ty) => Ok((ty.cell(), Extension::Zero)),
        AbiType::Narrow(cell, extension) => Ok((cell, extension)),
        _ => Err(misuse("an aggregate cannot be loaded or stored").help("use its address, or `copy_memory`")),
    }
}
