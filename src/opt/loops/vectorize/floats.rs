//! The vectors for a float, and for conversions. Each lane gets exactly the operations and roundings of its round.

use super::lanes::{Widener, lanewise};
use super::parts::Parts;
use crate::ir::{BinaryOp, Extension, Inst, Lane, Type, UnaryOp, Value, VectorOp};

impl Widener<'_, '_> {
    pub fn float(&mut self, value: Value) -> Option<Parts> {
        let size = self.size_of(value);
        let lane = if size == 4 { Lane::F32 } else { Lane::F64 };
        let (op, operands) = match self.inst(value) {
            Inst::Binary { op: BinaryOp::Div, lhs, rhs, .. } => (VectorOp::Div, vec![lhs, rhs]),
            Inst::Binary { op, lhs, rhs, .. } => (lanewise(op)?, vec![lhs, rhs]),
            Inst::Unary { op: UnaryOp::Abs, arg, .. } => (VectorOp::Abs, vec![arg]),
            Inst::Unary { op: UnaryOp::Sqrt, arg, .. } => (VectorOp::Sqrt, vec![arg]),
            Inst::Vector { op, args, .. } => (op, args[..op.operands().len()].to_vec()),
            Inst::Unary { op: UnaryOp::Negate, arg, .. } => {
                let (parts, signs) = (self.lanes(arg, size)?, self.out.uniform(size, lane.sign_bit() as i64));
                return Some(self.out.each_with(VectorOp::Xor, lane, &parts, signs));
            }
            Inst::Param { .. } => return self.param(value, size),
            Inst::Unary { op, arg, .. } => return self.converted_to_float(op, arg, lane),
            Inst::Select { condition, if_true, if_false, .. } => return self.blend(condition, if_true, if_false, lane),
            _ => return None,
        };
        let operands: Vec<Parts> = operands.into_iter().map(|it| self.lanes(it, size)).collect::<Option<_>>()?;
        Some(self.out.each(op, lane, &operands.iter().collect::<Vec<_>>()))
    }

    fn converted_to_float(&mut self, op: UnaryOp, arg: Value, lane: Lane) -> Option<Parts> {
        use UnaryOp::*;
        let is_word = match op {
            Signed32ToFloat => true,
            Signed64ToFloat => self.range(arg).fits(4, Extension::Sign),
            Unsigned32ToFloat | Unsigned64ToFloat => self.range(arg).fits(4, Extension::Sign) && self.range(arg).0 >= 0,
            _ => false,
        };
        match (op, lane) {
            (Bitcast, _) => self.lanes(arg, lane.bytes()),
            (FloatExtend, _) => self.doubles_from(VectorOp::FloatExtend, arg),
            (FloatTruncate, _) => self.halved_doubles(VectorOp::FloatTruncate, arg),
            (_, Lane::F64) if is_word => self.doubles_from(VectorOp::WordsToDoubles, arg),
            _ if is_word => self.lanes(arg, 4).map(|words| self.out.each(VectorOp::WordsToSingles, lane, &[&words])),
            _ => None,
        }
    }

    /// The integer that an operation makes of a float, in lanes of its whole `size`.
    pub fn converted_float(&mut self, op: UnaryOp, arg: Value, size: usize) -> Option<Parts> {
        match (op, Lane::of_bytes(size).ty()) {
            (UnaryOp::Bitcast, _) => self.lanes(arg, size),
            (UnaryOp::F32ToSigned, Type::I32) => {
                self.lanes(arg, 4).map(|singles| self.out.each(VectorOp::SinglesToWords, Lane::F32, &[&singles]))
            }
            (UnaryOp::F64ToSigned, Type::I32) => self.halved_doubles(VectorOp::DoublesToWords, arg),
            _ => None,
        }
    }

    fn doubles_from(&mut self, op: VectorOp, arg: Value) -> Option<Parts> {
        let halves: Parts = self.lanes(arg, 4)?.into_iter().flat_map(|part| self.out.halves(part)).collect();
        Some(self.out.each(op, Lane::F64, &[&halves]))
    }

    fn halved_doubles(&mut self, op: VectorOp, arg: Value) -> Option<Parts> {
        let doubles = self.lanes(arg, 8)?;
        let halves = self.out.each(op, Lane::F64, &[&doubles]);
        Some(halves.chunks(2).map(|pair| self.out.joined(pair[0], pair[1])).collect())
    }
}
