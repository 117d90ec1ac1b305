//! What a function's builder hands out.

use crate::api::{Owner, Type};
use crate::ir;
use crate::read::draft::{Label, Operand};

/// A constant, or something that one function computes.
///
/// A constant serves in any function. Any other value serves anywhere in its own, and stands for what its instruction
/// gave when it last ran. It is unspecified if that has not run.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub(super) ty: ir::Type,
    pub(super) source: Source,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Constant(u64),
    Computed(Owner, Operand),
}

impl Value {
    /// What a call gives once the builder has failed. No code is made of it.
    pub(super) const FAILED: Value = Value::i64(0);

    /// An `I32` constant.
    pub const fn i32(value: i32) -> Self {
        Self { ty: ir::Type::I32, source: Source::Constant(value as u32 as u64) }
    }

    /// An `I64` constant.
    pub const fn i64(value: i64) -> Self {
        Self { ty: ir::Type::I64, source: Source::Constant(value as u64) }
    }

    /// An `F32` constant.
    pub const fn f32(value: f32) -> Self {
        Self { ty: ir::Type::F32, source: Source::Constant(value.to_bits() as u64) }
    }

    /// An `F64` constant.
    pub const fn f64(value: f64) -> Self {
        Self { ty: ir::Type::F64, source: Source::Constant(value.to_bits()) }
    }

    /// `I32`, `I64`, `F32` or `F64`.
    pub fn ty(self) -> Type {
        Type::of(self.ty)
    }
}

/// A local variable of one function, which can be assigned any number of times. It has no address.
#[derive(Clone, Copy, Debug)]
pub struct Variable(pub(super) Value);

/// A place in one function that control can go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub(super) owner: Owner,
    pub(super) label: Label,
}
