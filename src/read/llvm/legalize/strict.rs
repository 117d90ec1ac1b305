//! Constrained floats, which heed the rounding mode and raise their exceptions where they are written.
//!
//! Each is the ordinary operation between two barriers: its operands come out of empty assembly, and its result goes
//! into some. The optimizer can then neither fold, merge, drop nor move it, and it costs no instruction.

use smallvec::SmallVec;

use super::arithmetic::Number;
use super::soft::soft_lanes;
use super::vector::Class;
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{BinaryOp, Cell, Condition, Effect, Extension, Ordering, Type, Value};
use crate::read::llvm::errors::{invalid, shown};
use crate::read::llvm::syntax::{Cast, Form, Op, Operand, Outcomes};
use crate::read::llvm::types::{Scalar, Ty};

/// The bits of MXCSR and of the x87's control word that hold the rounding mode start here.
const SSE_MODE_SHIFT: u64 = 13;
const X87_MODE_SHIFT: u64 = 10;

impl Legalizer<'_> {
    /// `name` follows `llvm.experimental.constrained.`. Strings of metadata follow the values among the arguments.
    pub(super) fn constrained(&mut self, name: &[u8], args: &[Operand], result: Ty) -> Result<Datum> {
        let (values, strings) = args.split_at(args.iter().take_while(|arg| arg.ty != Ty::Unsized).count());
        let body = self.body;
        let text = |arg: &Operand| if let Form::Bytes(span) = arg.form { &body.bytes[span.range()] } else { &[] };
        let says =
            |prefix: &[u8], usual: &[u8]| strings.iter().map(text).any(|it| it.starts_with(prefix) && it != usual);
        let raises = says(b"fpexcept.", b"fpexcept.ignore");
        let is_pinned = raises || says(b"round.", b"round.tonearest");

        let op = match name {
            b"fadd" => Some(Op::Float(BinaryOp::Add)),
            b"fsub" => Some(Op::Float(BinaryOp::Sub)),
            b"fmul" => Some(Op::Float(BinaryOp::Mul)),
            b"fdiv" => Some(Op::Float(BinaryOp::Div)),
            b"frem" => Some(Op::Float(BinaryOp::Rem)),
            b"fptrunc" | b"fpext" => Some(Op::Cast(Cast::FloatResize, result)),
            b"fptoui" => Some(Op::Cast(Cast::FloatToInteger(Extension::Zero), result)),
            b"fptosi" => Some(Op::Cast(Cast::FloatToInteger(Extension::Sign), result)),
            b"uitofp" => Some(Op::Cast(Cast::IntegerToFloat(Extension::Zero), result)),
            b"sitofp" => Some(Op::Cast(Cast::IntegerToFloat(Extension::Sign), result)),
            b"fcmp" | b"fcmps" => {
                let predicate = strings.first().map_or(&[][..], text);
                let outcomes = Outcomes::named(predicate);
                Some(Op::FloatCompare(
                    outcomes.ok_or_else(|| invalid(format!("`{}` is no comparison", shown(predicate))))?,
                ))
            }
            _ => None,
        };
        let count = op.map_or(values.len().max(1), |op| if let Op::Cast(..) = op { 1 } else { 2 });
        if values.len() != count {
            return Err(invalid(format!("this intrinsic takes {count} values, not {}", values.len())));
        }
        let mut operands = SmallVec::<[Operand; 3]>::from_slice(values);
        for operand in operands.iter_mut().filter(|_| is_pinned) {
            let datum = self.datum(operand)?;
            let datum = self.pinned(datum)?;
            *operand = self.operand_for(&datum);
        }
        let datum = match op {
            Some(op) if is_pinned => self.exactly_signalling(op, name == b"fcmps" && raises, &operands)?,
            Some(op) => self.operation(op, &operands)?,
            None => self.intrinsic(name, &operands, result)?,
        };
        if is_pinned { self.pinned(datum) } else { Ok(datum) }
    }

    fn pinned(&mut self, mut datum: Datum) -> Result<Datum> {
        for part in &mut datum.parts {
            *part = self.pin(*part)?;
        }
        Ok(datum)
    }

    fn pin(&mut self, value: Value) -> Result<Value> {
        let ty = self.out.type_of(value);
        let constraints = if ty.is_integer() { "=r,0" } else { "=x,0" };
        Ok(self.out.machine("", constraints, Effect::Acts, &[ty], &[value])?[0])
    }

    /// The ordinary operation, but for those whose usual instructions would raise too much or too little.
    fn exactly_signalling(&mut self, op: Op, signals: bool, operands: &[Operand]) -> Result<Datum> {
        match op {
            _ if soft_lanes(operands[0].ty).is_some() => {}
            // Infinity less infinity is invalid, as a signalling comparison with a NaN is.
            Op::FloatCompare(_) if signals => {
                let invalid = self.lanewise(operands, Class::Floats, |out, [a, b]| {
                    let is_unordered = out.test(Condition::Unordered, a.low(), b.low());
                    let [infinity, zero] = [f32::INFINITY, 0.0].map(|it| out.constant(Type::F32, it.to_bits().into()));
                    let number = out.pick(is_unordered, infinity, zero);
                    Number::single(Scalar::Float, out.binary(BinaryOp::Sub, number, infinity))
                })?;
                self.pinned(invalid)?;
            }
            // Only one conversion may run, so the upper half of the range first moves down, which is exact.
            Op::Cast(Cast::FloatToInteger(Extension::Zero), to)
                if to == operands[0].ty.with_lanes_of(Scalar::Int(64))
                    && matches!(operands[0].ty.lanes(), Some((Scalar::Float | Scalar::Double, _))) =>
            {
                return self.lanewise(operands, Class::Floats, |out, [a]| {
                    let double = out.resize_float(a.low(), Type::F64);
                    let [half, zero] = [(1u64 << 63) as f64, 0.0].map(|it| out.constant(Type::F64, it.to_bits()));
                    let is_high = out.test(Condition::FloatGreaterEqual, double, half);
                    let offset = out.pick(is_high, half, zero);
                    let lowered = out.binary(BinaryOp::Sub, double, offset);
                    let low = out.integer_from(lowered, Extension::Sign, Scalar::Int(64)).low();
                    let is_high = out.reinterpret(is_high, Type::I64);
                    let top = out.binary_with(BinaryOp::ShiftLeft, is_high, 63);
                    Number::single(Scalar::Int(64), out.binary(BinaryOp::Xor, low, top))
                });
            }
            _ => {}
        }
        self.operation(op, operands)
    }

    /// LLVM numbers the modes as `FLT_ROUNDS` does: to zero, to nearest, up, down. The processor has nearest, down, up, zero.
    pub(super) fn get_rounding(&mut self) -> Result<Datum> {
        let room = self.out.function.add_slot(4, 4);
        let word = self.control_word("stmxcsr $0", room)?;
        let mode = self.out.binary_with(BinaryOp::ShiftRight, word, SSE_MODE_SHIFT);
        Ok(Number::single(Scalar::Int(32), self.translated(mode, 0b00_10_11_01)).into())
    }

    pub(super) fn set_rounding(&mut self, mode: &Operand) -> Result<Datum> {
        let (mode, room) = (self.part(mode, Ty::Scalar(Scalar::Int(32)))?, self.out.function.add_slot(4, 4));
        let mode = self.translated(mode, 0b01_10_00_11);
        for (store, load, shift) in
            [("stmxcsr $0", "ldmxcsr $0", SSE_MODE_SHIFT), ("fnstcw $0", "fldcw $0", X87_MODE_SHIFT)]
        {
            let word = self.control_word(store, room)?;
            let (rest, bits) = (
                self.out.binary_with(BinaryOp::And, word, !(3 << shift)),
                self.out.binary_with(BinaryOp::ShiftLeft, mode, shift),
            );
            let word = self.out.binary(BinaryOp::Or, rest, bits);
            self.out.store(Cell::I32, Ordering::Volatile, word, room, 0);
            self.out.machine(load, "*m,~{memory}", Effect::Acts, &[], &[room])?;
        }
        Ok(Datum::nothing())
    }

    fn control_word(&mut self, store: &str, room: Value) -> Result<Value> {
        self.out.machine(store, "*m,~{memory}", Effect::Acts, &[], &[room])?;
        Ok(self.out.load(Cell::I32, Ordering::Volatile, room, 0))
    }

    /// Looks the low two bits of `mode` up in a table of four entries, of two bits each.
    fn translated(&mut self, mode: Value, table: u64) -> Value {
        let (table, index) = (self.out.constant(Type::I32, table), self.out.binary_with(BinaryOp::And, mode, 3));
        let shift = self.out.binary_with(BinaryOp::ShiftLeft, index, 1);
        let entry = self.out.binary(BinaryOp::ShiftRight, table, shift);
        self.out.binary_with(BinaryOp::And, entry, 3)
    }
}
