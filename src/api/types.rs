//! The types of values, of memory, and of what crosses a call.

use super::error::misuse;
use super::{Attribute, Owner};
use crate::base::Result;
use crate::ir::{self, AbiType, AggregateId, Cell, Extension, FieldType};

/// The type of a value, of a piece of memory, or of a parameter or result.
///
/// A [`Value`](super::Value) is always an `I32`, `I64`, `F32`, `F64` or a vector. Whether those integers are signed is up to each
/// operation, and an address is an `I64`. The other types describe memory and calls: a narrow integer is held in an
/// `I32`, and an aggregate by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A signed byte.
    I8,
    /// An unsigned byte, or C's `bool`.
    U8,
    /// A signed 16-bit integer.
    I16,
    /// An unsigned 16-bit integer.
    U16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer or an address.
    I64,
    /// C's `float`.
    F32,
    /// C's `double`.
    F64,
    /// C's `long double`, which the x87 computes with. It takes 16 bytes in memory, of which 10 are read and written.
    F80,
    /// A vector of 128 bits, such as C's `__m128i`. Each operation says what its lanes are.
    V128,
    /// A vector of 256 bits, for a function that may use AVX.
    V256,
    /// A struct or union, passed and returned by value as C does.
    Aggregate(Aggregate),
}

/// A struct or union of one [`ModuleBuilder`](super::ModuleBuilder). It is needed only to pass one by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub(super) owner: Owner,
    pub(super) id: AggregateId,
    pub(super) size: u64,
    pub(super) align: u32,
}

impl Aggregate {
    /// Its size in bytes, padding included.
    pub fn size(self) -> u64 {
        self.size
    }

    /// Its alignment in bytes.
    pub fn align(self) -> u32 {
        self.align
    }
}

/// The parameters and the result of a function. It follows C's calling convention, unless an attribute says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub(super) params: Vec<Type>,
    pub(super) results: Vec<Type>,
    pub(super) has_environment: bool,
    pub(super) is_variadic: bool,
    pub(super) attributes: ir::Attributes,
    pub(super) no_alias: Vec<usize>,
}

impl Signature {
    /// That of a function with exactly these parameters.
    pub fn new(params: &[Type], result: Option<Type>) -> Self {
        Self {
            params: params.to_vec(),
            results: result.into_iter().collect(),
            has_environment: false,
            is_variadic: false,
            attributes: ir::Attributes::NONE,
            no_alias: Vec::new(),
        }
    }

    /// That of a function like `printf`, which takes any further values after these parameters.
    pub fn variadic(params: &[Type], result: Option<Type>) -> Self {
        Self { is_variadic: true, ..Self::new(params, result) }
    }

    /// With these results instead, which come back in registers: at most three integers and two floats. None of
    /// several is narrow or an aggregate.
    ///
    /// [`call_all`](super::FunctionBuilder::call_all) and [`ret_all`](super::FunctionBuilder::ret_all) pass them.
    #[must_use]
    pub fn with_results(self, results: &[Type]) -> Self {
        Self { results: results.to_vec(), ..self }
    }

    /// With one more attribute.
    #[must_use]
    pub fn with(mut self, attribute: Attribute) -> Self {
        self.attributes.set(attribute.lower(), true);
        self
    }

    /// With the promise of C's `restrict` for an `I64` parameter, counted from 0 without the environment.
    #[must_use]
    pub fn with_no_alias(mut self, param: usize) -> Self {
        self.no_alias.push(param);
        self
    }

    /// With an `I64` before the parameters, such as a closure's environment. It travels in a register that C ignores,
    /// so a caller may leave it out. It cannot be combined with variable arguments.
    #[must_use]
    pub fn with_environment(self) -> Self {
        Self { has_environment: true, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.has_environment && self.is_variadic {
            return Err(misuse("an environment and variable arguments need the same register"));
        }
        if self.results.len() > 1 && !self.results.iter().all(|ty| matches!(ty.abi(), AbiType::Scalar(_))) {
            return Err(misuse("one of several results cannot be narrow or an aggregate"));
        }
        if !ir::Signature::can_give(self.results.iter().map(|ty| ty.abi().ty())) {
            return Err(misuse("a function gives at most three integers and two floats"));
        }
        if let Some(param) = self.no_alias.iter().find(|&&param| self.params.get(param) != Some(&Type::I64)) {
            return Err(misuse(format!("parameter {param} cannot be `no_alias`, because it is no I64")));
        }
        Ok(())
    }
}

impl Type {
    pub(super) fn of(ty: ir::Type) -> Self {
        match ty {
            ir::Type::I32 => Type::I32,
            ir::Type::I64 => Type::I64,
            ir::Type::F32 => Type::F32,
            ir::Type::F64 => Type::F64,
            ir::Type::F80 => Type::F80,
            ir::Type::V128 => Type::V128,
            ir::Type::V256 => Type::V256,
        }
    }

    pub(super) fn abi(self) -> AbiType {
        match self {
            Type::I8 => AbiType::Narrow(Cell::I8, Extension::Sign),
            Type::U8 => AbiType::Narrow(Cell::I8, Extension::Zero),
            Type::I16 => AbiType::Narrow(Cell::I16, Extension::Sign),
            Type::U16 => AbiType::Narrow(Cell::I16, Extension::Zero),
            Type::I32 => AbiType::Scalar(ir::Type::I32),
            Type::I64 => AbiType::Scalar(ir::Type::I64),
            Type::F32 => AbiType::Scalar(ir::Type::F32),
            Type::F64 => AbiType::Scalar(ir::Type::F64),
            Type::F80 => AbiType::Scalar(ir::Type::F80),
            Type::V128 => AbiType::Scalar(ir::Type::V128),
            Type::V256 => AbiType::Scalar(ir::Type::V256),
            Type::Aggregate(aggregate) => AbiType::Aggregate(aggregate.id),
        }
    }

    pub(super) fn field(self) -> FieldType {
        match self.abi() {
            AbiType::Narrow(cell, _) => FieldType::Cell(cell),
            AbiType::Aggregate(id) => FieldType::Aggregate(id),
            scalar => FieldType::Cell(scalar.ty().cell()),
        }
    }
}
