//! Where arguments and results travel, by section 3.2.3 of the System V psABI.

use smallvec::SmallVec;

use super::registers::{FLOAT_ARGUMENTS, FLOAT_RESULTS, INTEGER_ARGUMENTS, INTEGER_RESULTS, RAX};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{AbiType, Aggregate, Attribute, Content, Kind, Module, Shape, Signature, Type, limits};
use crate::regalloc::{Class, Reg};

/// A variadic function saves the argument registers: the integer ones, and from here on the float ones, 16 bytes apart.
pub const SAVED_FLOATS: i32 = 48;
pub const SAVE_AREA_SIZE: i32 = 176;

/// The fields of a `va_list`.
pub mod va_list {
    pub const INTEGER_OFFSET: i32 = 0;
    pub const FLOAT_OFFSET: i32 = 4;
    pub const STACK: i32 = 8;
    pub const SAVE_AREA: i32 = 16;
}

/// Up to eight bytes of an aggregate, in a register.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub register: Reg,
    pub offset: u8,
    pub size: u8,
}

#[derive(Clone, Copy, Debug)]
pub enum Passing {
    /// A scalar.
    Register(Reg),
    /// An aggregate. Eight bytes of nothing but padding take no register.
    Pieces([Option<Piece>; 2]),
    /// At this offset among the stack arguments.
    Stack(u32),
    /// A result on the x87's stack. The first is on top.
    X87,
    /// A result that is written where a hidden first argument points. That address is returned too.
    Hidden,
}

#[derive(Debug)]
pub struct Convention {
    pub params: SmallVec<[Passing; 8]>,
    pub results: SmallVec<[Passing; 2]>,
    pub integer_count: usize,
    pub float_count: usize,
    pub stack_size: u32,
    pub stack_align: u32,
    /// How many bytes the callee takes off the stack.
    pub popped: u16,
}

pub const fn class_of(ty: Type) -> Class {
    match ty.kind() {
        Kind::Integer => Class::Integer,
        Kind::Float | Kind::Vector => Class::Float,
    }
}

/// The registers that are not taken yet.
#[derive(Clone, Copy)]
struct Supply {
    integers: &'static [Reg],
    floats: &'static [Reg],
}

impl Supply {
    fn take(&mut self, class: Class) -> Option<Reg> {
        match class {
            Class::Integer => self.integers.split_off_first().copied(),
            Class::Float => self.floats.split_off_first().copied(),
        }
    }

    /// Takes registers for all of a value, or none.
    #[inline(always)]
    fn place(&mut self, module: &Module, ty: AbiType) -> Option<Passing> {
        match ty {
            AbiType::Scalar(Type::I32 | Type::I64) => self.take(Class::Integer).map(Passing::Register),
            AbiType::Scalar(Type::F80) => None,
            AbiType::Environment => Some(Passing::Register(RAX)),
            AbiType::Aggregate(id) => self.place_pieces(&module.aggregates[id]),
            _ => self.take(class_of(ty.ty())).map(Passing::Register),
        }
    }

    fn place_pieces(&mut self, aggregate: &Aggregate) -> Option<Passing> {
        if let Shape::Opaque { .. } = aggregate.shape {
            return None;
        }
        let (mut rest, mut pieces) = (*self, [None; 2]);
        for (index, bytes) in aggregate.head.get(..usize::try_from(aggregate.size).ok()?)?.chunks(8).enumerate() {
            let class = match bytes.iter().max()? {
                Content::Padding => continue,
                Content::Float => Class::Float,
                Content::Integer => Class::Integer,
                Content::Opaque => return None,
            };
            pieces[index] =
                Some(Piece { register: rest.take(class)?, offset: 8 * index as u8, size: bytes.len() as u8 });
        }
        *self = rest;
        Some(Passing::Pieces(pieces))
    }
}

/// Under `tailcc` the arguments are padded as LLVM pads them: with the return address, to a multiple of 16. Whichever
/// function they are for, the stack is then aligned.
fn popped(signature: &Signature, stack_size: u64, stack_align: u32) -> Result<u16> {
    let refuse = |what: &str| Diagnostic::new(ErrorKind::Unsupported, format!("`tailcc` cannot pass {what}"));
    if signature.variadic_after.is_some() {
        return Err(refuse("variable arguments"));
    } else if stack_align > 16 {
        return Err(refuse("an argument on the stack that is aligned to more than 16 bytes"));
    }
    u16::try_from((stack_size + 8).next_multiple_of(16) - 8).map_err(|_| refuse("more than 64 KiB on the stack"))
}

impl Convention {
    pub fn new(module: &Module, signature: &Signature) -> Result<Self> {
        let mut supply = Supply { integers: &INTEGER_RESULTS, floats: &FLOAT_RESULTS };
        let mut results = SmallVec::new();
        for &ty in &signature.results {
            let passing = supply.place(module, ty);
            results.push(passing.unwrap_or_else(|| if ty.ty() == Type::F80 { Passing::X87 } else { Passing::Hidden }));
        }
        let hidden = usize::from(matches!(results[..], [Passing::Hidden]));

        let mut supply = Supply { integers: &INTEGER_ARGUMENTS[hidden..], floats: &FLOAT_ARGUMENTS };
        let (mut params, mut stack_size, mut stack_align) = (SmallVec::new(), 0u64, 16);
        for (&ty, index) in signature.params.iter().zip(0..) {
            // A variadic function saves only 128 bits of each register.
            let is_unsaved =
                ty == AbiType::Scalar(Type::V256) && signature.variadic_after.is_some_and(|named| index >= named);
            if !is_unsaved && let Some(passing) = supply.place(module, ty) {
                params.push(passing);
                continue;
            }
            let (size, align) = match ty {
                AbiType::Aggregate(id) => (module.aggregates[id].size, module.aggregates[id].align.max(8)),
                AbiType::Scalar(ty) if ty.is_wide() => (ty.cell().room().into(), ty.cell().room()),
                _ => (8, 8),
            };
            let offset = stack_size.next_multiple_of(align.into());
            stack_size = limits::FRAME_SIZE.check(offset + size.next_multiple_of(8))?;
            stack_align = stack_align.max(align);
            params.push(Passing::Stack(offset as u32));
        }
        Ok(Self {
            popped: if signature.has(Attribute::TailConvention) {
                popped(signature, stack_size, stack_align)?
            } else {
                0
            },
            params,
            results,
            integer_count: INTEGER_ARGUMENTS.len() - supply.integers.len(),
            float_count: FLOAT_ARGUMENTS.len() - supply.floats.len(),
            stack_size: stack_size as u32,
            stack_align,
        })
    }

    pub fn has_hidden_result(&self) -> bool {
        matches!(self.results[..], [Passing::Hidden])
    }
}
