//! The rounding mode and the exception flags, and the arithmetic that follows the one and sets the others.
//!
//! A result is first worked out in 128 bits, whose last says that more were lost. Rounding that to a narrower format
//! gives what rounding the exact result would.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

use crate::ir::{BinaryOp, Function, Inst, Type, UnaryOp, Value, VectorOp};

#[derive(Clone, Copy)]
pub struct FloatEnvironment {
    pub round: Round,
    pub flags: Status,
    /// Whether the program can tell. If not, the host's arithmetic does the work.
    pub is_observed: bool,
}

impl FloatEnvironment {
    pub fn new(is_observed: bool) -> Self {
        Self { round: Round::NearestTiesToEven, flags: Status::OK, is_observed }
    }

    pub fn note<T>(&mut self, outcome: StatusAnd<T>) -> T {
        self.flags |= outcome.status;
        outcome.value
    }

    /// Sets an instruction's flags, and gives its result if that may depend on the mode.
    #[cold]
    pub fn evaluate(&mut self, function: &Function, inst: Inst, values: &[u64]) -> Option<u64> {
        use UnaryOp::*;
        let bits = |value: Value| values[value.index()];
        let mut float = |value: Value| match function.type_of(value) {
            Type::F32 => self.widen::<Single>(bits(value).into()),
            _ => self.widen::<Double>(bits(value).into()),
        };
        let (ty, exact) = match inst {
            Inst::Binary { op, ty: ty @ (Type::F32 | Type::F64), lhs, rhs, .. } => {
                let (a, b) = (float(lhs), float(rhs));
                (ty, self.unrounded(|round| arithmetic(op, a, b, round)))
            }
            Inst::Compare { ty: Type::F32 | Type::F64, lhs, rhs, .. } => {
                _ = [lhs, rhs].map(float);
                return None;
            }
            Inst::Unary { op, ty, arg } if function.type_of(arg).bits().max(ty.bits()) <= 64 => match op {
                FloatExtend | FloatTruncate => (ty, float(arg)),
                Sqrt => {
                    let square = float(arg);
                    (ty, self.note(square_root(square)))
                }
                Signed32ToFloat => (ty, Quad::from_i128((bits(arg) as i32).into()).value),
                Signed64ToFloat => (ty, Quad::from_i128((bits(arg) as i64).into()).value),
                Unsigned32ToFloat | Unsigned64ToFloat => (ty, Quad::from_u128(bits(arg).into()).value),
                F32ToSigned | F64ToSigned | F32ToUnsigned | F64ToUnsigned => {
                    let (number, width) = (float(arg), ty.bits() as usize);
                    let is_signed = matches!(op, F32ToSigned | F64ToSigned);
                    self.flags |= if is_signed { number.to_i128(width).status } else { number.to_u128(width).status };
                    return None;
                }
                _ => return None,
            },
            _ => return None,
        };
        let rounded = if ty == Type::F32 { self.narrow::<Single>(exact) } else { self.narrow::<Double>(exact) };
        // Which NaN it is does not depend on the mode.
        (!exact.is_nan()).then_some(rounded as u64)
    }

    /// Reading a signalling NaN is invalid.
    pub fn widen<F: FloatConvert<Quad>>(&mut self, bits: u128) -> Quad {
        self.note(F::from_bits(bits).convert(&mut false))
    }

    fn unrounded(&mut self, operation: impl Fn(Round) -> StatusAnd<Quad>) -> Quad {
        match operation(Round::TowardZero) {
            StatusAnd { status: Status::INEXACT, value } => Quad::from_bits(value.to_bits() | 1),
            // The sign of an exact zero depends on the mode.
            _ => self.note(operation(self.round)),
        }
    }

    /// The processor judges overflow and underflow by the result as it would be rounded with no limit on the exponent.
    pub fn narrow<F: Float>(&mut self, exact: Quad) -> u128
    where
        Quad: FloatConvert<F>,
    {
        let convert = |number: Quad| -> StatusAnd<F> { number.convert_r(self.round, &mut false) };
        let StatusAnd { mut status, value } = convert(exact);
        if status.contains(Status::INEXACT) {
            let exponent = exact.ilogb() + convert(exact.scalbn(-exact.ilogb())).value.ilogb();
            status.set(Status::OVERFLOW, exponent > F::MAX_EXP);
            status.set(Status::UNDERFLOW, exponent < F::MIN_EXP);
        }
        self.note(status.and(value.to_bits()))
    }
}

/// Whether an instruction on vectors would have to follow the mode and set flags.
pub fn is_unmodelled(inst: Inst) -> bool {
    use VectorOp::*;
    match inst {
        Inst::Vector { op: Add | Sub | Mul | Div | Sqrt | MulAdd, lanes, .. } => lanes.lane.ty().is_float(),
        Inst::Vector { op, .. } => matches!(op, Nearest | FloatTruncate | WordsToSingles),
        _ => false,
    }
}

pub fn arithmetic(op: BinaryOp, a: Quad, b: Quad, round: Round) -> StatusAnd<Quad> {
    match op {
        BinaryOp::Add => a.add_r(b, round),
        BinaryOp::Sub => a.sub_r(b, round),
        BinaryOp::Mul => a.mul_r(b, round),
        _ => a.div_r(b, round),
    }
}

/// Of a number that a double can hold. The host's root is the nearest, and its square says on which side the true one is.
fn square_root(square: Quad) -> StatusAnd<Quad> {
    let double: Double = square.convert(&mut false).value;
    let root = f64::from_bits(double.to_bits() as u64).sqrt();
    let root: Quad = Double::from_bits(root.to_bits().into()).convert(&mut false).value;
    match (root * root).value.partial_cmp(&square) {
        Some(Ordering::Less) => root.next_up(),
        Some(Ordering::Greater) => root.next_down(),
        None if !square.is_nan() => Status::INVALID_OP.and(root),
        _ => Status::OK.and(root),
    }
}
