//! What a landing pad asks its function's personality routine to stop for.
//!
//! Clauses are a list of leaves. An `I64` is a type to catch. An `I32` is the length of a filter, whose types follow it.

use super::{Function, Inst, List, Type, Value};

/// A type is the address of the frontend's description of it, or null for any type.
#[derive(Clone, Copy, Debug)]
pub enum Clause<'a> {
    Catch(Value),
    /// Stops for any exception that has none of these types.
    Filter(&'a [Value]),
}

impl Function {
    pub fn clauses(&self, list: List) -> impl Iterator<Item = Clause<'_>> {
        let mut rest = &self[list];
        std::iter::from_fn(move || {
            let &first = rest.split_off_first()?;
            match self[first] {
                Inst::Const { ty: Type::I32, bits } => rest.split_off(..bits as usize).map(Clause::Filter),
                _ => Some(Clause::Catch(first)),
            }
        })
    }

    /// Whether a value can stand for a type in a clause or an [`Inst::TypeId`].
    pub fn names_type(&self, value: Value) -> bool {
        matches!(self[value], Inst::Address { offset: 0, .. } | Inst::Const { ty: Type::I64, bits: 0 })
    }
}
