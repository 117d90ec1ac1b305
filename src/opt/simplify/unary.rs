//! Identities of extensions, truncations and the other operations on one value.
//!
//! A zero extension within 32 bits is written as `and`, and a sign extension of what cannot be negative as a zero
//! extension, which costs nothing on x86-64.

use super::bits::cell_mask;
use super::{Rewrite, Simplifier};
use crate::ir::{BinaryOp, Cell, Extension, Inst, Type, UnaryOp, Value, evaluate};

impl Simplifier<'_> {
    pub(super) fn rewrite_unary(&mut self, op: UnaryOp, ty: Type, arg: Value) -> Rewrite {
        use UnaryOp::*;
        match (op, self.function[arg]) {
            (Copy, _) => Rewrite::To(arg),
            (_, Inst::Const { bits, .. }) if !ty.is_wide() => self.fold_to(ty, evaluate::unary(op, ty, bits)),
            _ if let Some((cell, extension)) = op.extension() => self.rewrite_extension(ty, cell, extension, arg),
            (Negate | ByteSwap | Bitcast, Inst::Unary { op: inner, arg, .. }) if inner == op => Rewrite::To(arg),
            (Negate, Inst::Binary { op: op @ BinaryOp::Sub, lhs, rhs, .. }) if ty.is_integer() => {
                Rewrite::Into(Inst::binary(op, ty, rhs, lhs))
            }
            (Truncate, _) if self.bits(arg) as u32 == 0 => self.fold_to(ty, 0),
            (Truncate, _) if let Some(arg) = self.without_other_field(arg, u32::MAX.into()) => {
                Rewrite::Into(Inst::Unary { op, ty, arg })
            }
            (Truncate, _) => self.truncated(arg).map_or_else(|| self.narrow_operation(arg), Rewrite::To),
            (Signed64ToFloat, Inst::Unary { op: SignExtend32, arg, .. }) => {
                Rewrite::Into(Inst::Unary { op: Signed32ToFloat, ty, arg })
            }
            (Unsigned32ToFloat, _) if self.is_non_negative(arg) => {
                Rewrite::Into(Inst::Unary { op: Signed32ToFloat, ty, arg })
            }
            (Unsigned64ToFloat, _) if self.is_non_negative(arg) => {
                Rewrite::Into(Inst::Unary { op: Signed64ToFloat, ty, arg })
            }
            _ => Rewrite::Keep,
        }
    }

    /// The low half of an `I64`, if that takes no instruction.
    fn truncated(&mut self, value: Value) -> Option<Value> {
        match self.function[value] {
            Inst::Const { bits, .. } => Some(self.constant(Type::I32, bits)),
            Inst::Unary { op: UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32, arg, .. } => Some(arg),
            _ => None,
        }
    }

    /// The low half of a sum of extensions is a sum of 32 bits.
    fn narrow_operation(&mut self, value: Value) -> Rewrite {
        use BinaryOp::*;
        if let Inst::Binary { op: op @ (Add | Sub | Mul | And | Or | Xor), lhs, rhs, .. } = self.function[value]
            && let Some(lhs) = self.truncated(lhs)
            && let Some(rhs) = self.truncated(rhs)
        {
            return Rewrite::Into(Inst::binary(op, Type::I32, lhs, rhs));
        }
        Rewrite::Keep
    }

    fn rewrite_extension(&mut self, ty: Type, cell: Cell, extension: Extension, arg: Value) -> Rewrite {
        let mask = cell_mask(cell);
        let extend =
            |cell, extension, arg| Inst::Unary { op: UnaryOp::extend(cell, extension).expect("it is narrow"), ty, arg };
        let is_extended = match extension {
            Extension::Zero => self.bits(arg) <= mask,
            Extension::Sign => self.signed_cell(arg).is_some_and(|inner| inner.bytes() <= cell.bytes()),
        };
        match (cell, extension, self.function[arg]) {
            (_, Extension::Sign, _) if self.bits(arg) & (mask ^ mask >> 1) == 0 => {
                Rewrite::Into(extend(cell, Extension::Zero, arg))
            }
            (Cell::I32, Extension::Zero, Inst::Unary { op: UnaryOp::Truncate, arg, .. }) if self.bits(arg) <= mask => {
                Rewrite::To(arg)
            }
            (Cell::I32, Extension::Sign, Inst::Unary { op, arg, .. })
                if let Some((inner, Extension::Sign)) = op.extension() =>
            {
                Rewrite::Into(extend(inner, extension, arg))
            }
            (Cell::I32, ..) => Rewrite::Keep,
            _ if is_extended && ty == Type::I32 => Rewrite::To(arg),
            _ if is_extended && extension == Extension::Zero => Rewrite::Into(extend(Cell::I32, extension, arg)),
            (_, Extension::Zero, _) if ty == Type::I32 => Rewrite::Into(self.with_constant(BinaryOp::And, arg, mask)),
            (_, Extension::Zero, _) => {
                let masked = self.make_with_constant(BinaryOp::And, arg, mask);
                Rewrite::Into(extend(Cell::I32, extension, masked))
            }
            _ => match self.without_excess(arg, mask) {
                Some(arg) => Rewrite::Into(extend(cell, extension, arg)),
                None => Rewrite::Keep,
            },
        }
    }

    /// The operand of an `or` that gives all of its `wanted` bits.
    pub(super) fn without_other_field(&self, value: Value, wanted: u64) -> Option<Value> {
        let Inst::Binary { op: BinaryOp::Or, lhs, rhs, .. } = self.function[value] else { return None };
        [(lhs, rhs), (rhs, lhs)].into_iter().find(|&(_, other)| self.bits(other) & wanted == 0).map(|pair| pair.0)
    }

    /// The operand of a mask or an extension that changes none of the `wanted` bits.
    pub(super) fn without_excess(&self, value: Value, wanted: u64) -> Option<Value> {
        let (arg, spared) = match self.function[value] {
            Inst::Unary { op, ty: Type::I32, arg } => (arg, cell_mask(op.extension()?.0)),
            Inst::Binary { op: BinaryOp::And, lhs, rhs, .. } => (lhs, self.function.as_constant(rhs)?),
            _ => return None,
        };
        (wanted & !spared == 0).then_some(arg)
    }
}
