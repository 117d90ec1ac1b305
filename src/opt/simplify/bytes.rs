//! Recognizes a number that is put together byte by byte: a wider load, a byte swap, or both.

use super::{Rewrite, Simplifier};
use crate::analysis::Location;
use crate::base::Budget;
use crate::ir::{BinaryOp, Cell, Extension, Inst, Ordering, Type, UnaryOp, Value};
use crate::opt::edit::plain_load;

/// How many instructions are looked at. Eight bytes take about thirty.
const MOST_STEPS: Budget<u32> = Budget::new(40, 1..=400);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Zero,
    /// One of a value's bytes, from the least significant.
    Of(Value, i32),
    /// What is now at an offset from an address.
    At(Value, i32),
}

type Bytes = [Byte; 8];

impl Simplifier<'_> {
    /// `lhs` and `rhs` have no bit in common.
    pub(super) fn rewrite_bytes(&mut self, ty: Type, lhs: Value, rhs: Value) -> Rewrite {
        let Some(bytes) = self.united_bytes(lhs, rhs, &mut MOST_STEPS.get()) else { return Rewrite::Keep };
        let start = bytes.iter().take_while(|&&byte| byte == Byte::Zero).count();
        let count = bytes[start..].iter().take_while(|&&byte| byte != Byte::Zero).count();
        let (run, rest) = bytes[start..].split_at(count);
        if !matches!(count, 2 | 4 | 8) || rest.iter().any(|&byte| byte != Byte::Zero) {
            return Rewrite::Keep;
        }
        let is_run = |step: i32| {
            run.windows(2).all(|pair| match *pair {
                [Byte::Of(a, i), Byte::Of(b, j)] => a == b && i + step == j,
                [Byte::At(a, i), Byte::At(b, j)] => {
                    i.checked_add(step).is_some_and(|next| self.byte_at(a, next) == self.byte_at(b, j))
                }
                _ => false,
            })
        };
        let (cell, is_reversed) = (Cell::widest_within(count as u32), is_run(-1));
        let mut value = match run[if is_reversed { count - 1 } else { 0 }] {
            Byte::At(address, offset) if is_reversed || is_run(1) => self.make(plain_load(cell, address, offset)),
            Byte::Of(value, 0) if is_reversed && self.function.type_of(value) == cell.ty() => value,
            _ => return Rewrite::Keep,
        };
        if is_reversed {
            value = self.unary(UnaryOp::ByteSwap, cell.ty(), value);
            value = self.make_with_constant(BinaryOp::ShiftRight, value, if count == 2 { 16 } else { 0 });
        }
        if cell.ty() != ty {
            value = self.unary(UnaryOp::ZeroExtend32, ty, value);
        }
        Rewrite::Into(self.with_constant(BinaryOp::ShiftLeft, value, 8 * start as u64))
    }

    fn byte_at(&self, address: Value, offset: i32) -> Location {
        Location::new(self.function, address, offset, 1)
    }

    fn united_bytes(&self, lhs: Value, rhs: Value, steps: &mut u32) -> Option<Bytes> {
        let (mut bytes, others) = (self.bytes(lhs, steps)?, self.bytes(rhs, steps)?);
        for (byte, other) in bytes.iter_mut().zip(others).filter(|(_, other)| *other != Byte::Zero) {
            if std::mem::replace(byte, other) != Byte::Zero {
                return None;
            }
        }
        Some(bytes)
    }

    /// The bytes above the value's width are zero.
    fn bytes(&self, value: Value, steps: &mut u32) -> Option<Bytes> {
        use BinaryOp::*;
        *steps = steps.checked_sub(1)?;
        let width = self.function.type_of(value).bits() as usize / 8;
        let from = |count: usize, byte: &dyn Fn(usize) -> Byte| {
            std::array::from_fn(|index| if index < count { byte(index) } else { Byte::Zero })
        };
        let is_bytewise = |mask: u64| mask.to_le_bytes().iter().all(|&byte| byte == 0 || byte == 0xff);
        let parts = match (self.function[value], self.as_with_constant(value)) {
            (_, Some((op @ (ShiftLeft | ShiftRight), arg, count))) if count % 8 == 0 && count < 8 * width as u64 => {
                let (bytes, count) = (self.bytes(arg, steps)?, count as usize / 8);
                let source = |index: usize| if op == ShiftLeft { index.wrapping_sub(count) } else { index + count };
                Some(from(width, &|index| bytes.get(source(index)).copied().unwrap_or(Byte::Zero)))
            }
            (_, Some((And, arg, mask))) if is_bytewise(mask) => {
                let bytes = self.bytes(arg, steps)?;
                Some(from(width, &|index| if mask >> (8 * index) & 1 == 0 { Byte::Zero } else { bytes[index] }))
            }
            (Inst::Binary { op: Or | Add | Xor, lhs, rhs, .. }, None) => self.united_bytes(lhs, rhs, steps),
            (Inst::Unary { op: UnaryOp::ZeroExtend32, arg, .. }, _) => self.bytes(arg, steps),
            (Inst::Unary { op: UnaryOp::ByteSwap, arg, .. }, _) => {
                let bytes = self.bytes(arg, steps)?;
                Some(from(width, &|index| bytes[width - 1 - index]))
            }
            (Inst::Load { cell, extension: Extension::Zero, ordering: Ordering::Plain, address, offset, .. }, _)
                if offset.checked_add(8).is_some()
                    && self.known[value].memory
                        == self.last_change(Location::new(self.function, address, offset, cell.bytes())) =>
            {
                Some(from(cell.bytes() as usize, &|index| Byte::At(address, offset + index as i32)))
            }
            _ => None,
        };
        Some(parts.unwrap_or_else(|| from(width, &|index| Byte::Of(value, index as i32))))
    }
}
