//! What the x87 computes with its 80-bit floats, at their full precision.
//!
//! A value is its 64-bit significand, and above that its exponent and its sign.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended as Extended};
use rustc_apfloat::{Float, FloatConvert, Round, Status, StatusAnd};

use super::{BinaryOp, Condition, Type, UnaryOp};

pub const SIGN: u128 = 1 << 79;
pub const EXPONENT_BIAS: u32 = 16383;
const EXPONENT: u128 = 0x7fff << 64;
/// Unlike in other formats, the bit before the point is stored.
const INTEGER_BIT: u128 = 1 << 63;
const QUIET: u128 = 1 << 62;
/// What an invalid operation gives.
const DEFAULT_NAN: u128 = SIGN | EXPONENT | INTEGER_BIT | QUIET;

pub const fn power_of_two(exponent: u32) -> u128 {
    ((EXPONENT_BIAS + exponent) as u128) << 64 | INTEGER_BIT
}

/// Gives `None` for the encodings that the processor refuses: those whose exponent asks for an integer bit they lack.
fn decode(bits: u128) -> Option<Extended> {
    match (bits & EXPONENT != 0, bits & INTEGER_BIT != 0) {
        (true, false) => None,
        (false, true) => Some(Extended::from_bits(bits | 1 << 64)),
        _ => Some(Extended::from_bits(bits)),
    }
}

/// A decimal or hexadecimal number, `inf` or `nan`.
pub fn parse(text: &str) -> Option<u128> {
    // No number needs more digits than the least subnormal one has.
    (text.len() < 17_000)
        .then(|| Extended::from_str_r(text, Round::NearestTiesToEven).ok())?
        .map(|it| it.value.to_bits())
}

/// Text that [`parse`] reads as the same bits, if there is any and it is quick to find.
pub fn show(bits: u128) -> Option<String> {
    Some(
        decode(bits).filter(|number| number.is_zero() || number.is_finite() && number.ilogb().abs() < 100)?.to_string(),
    )
    .filter(|text| parse(text) == Some(bits))
}

/// An operation that takes or gives an `F80`, and the exceptions that it raises. `ty` is the result's.
pub fn unary(op: UnaryOp, ty: Type, arg: u128, round: Round) -> StatusAnd<u128> {
    use UnaryOp::*;
    let number = decode(arg).unwrap_or(Extended::from_bits(DEFAULT_NAN));
    match op {
        Copy => Status::OK.and(arg),
        Negate => Status::OK.and(arg ^ SIGN),
        Abs => Status::OK.and(arg & !SIGN),
        Sqrt => square_root(number, round),
        FloatExtend => convert::<_, Extended>(Single::from_bits(arg), round),
        DoubleExtend => convert::<_, Extended>(Double::from_bits(arg), round),
        F80Truncate if ty == Type::F32 => convert::<_, Single>(number, round),
        F80Truncate => convert::<_, Double>(number, round),
        Signed32ToFloat => Extended::from_i128((arg as i32).into()).map(Float::to_bits),
        Signed64ToFloat => Extended::from_i128((arg as i64).into()).map(Float::to_bits),
        Unsigned32ToFloat | Unsigned64ToFloat => Extended::from_u128(arg).map(Float::to_bits),
        F80ToSigned => to_signed(number, ty.bits()),
        // The processor has only the signed conversion, so the upper half of the range is moved down to meet it.
        F80ToUnsigned => match Extended::from_bits(power_of_two(63)) {
            half if ty == Type::I64 && number >= half => to_signed((number - half).value, 64).map(|low| low ^ 1 << 63),
            _ => to_signed(number, 64).map(|bits| bits & u128::from(ty.mask())),
        },
        _ => unreachable!("{op:?} has no 80-bit form"),
    }
}

/// Past the greatest number is an overflow even where rounding gives that number. `halved` is half of the result.
fn with_overflow<F: Float>(mut result: StatusAnd<F>, halved: impl FnOnce() -> F) -> StatusAnd<u128> {
    if result.value.is_largest() && result.status.contains(Status::INEXACT) && halved().ilogb() >= F::MAX_EXP {
        result.status |= Status::OVERFLOW;
    }
    result.map(Float::to_bits)
}

fn convert<From: FloatConvert<To>, To: Float>(number: From, round: Round) -> StatusAnd<u128> {
    with_overflow(number.convert_r(round, &mut false), || number.scalbn(-1).convert_r(round, &mut false).value)
}

/// Anything out of range becomes the least integer.
fn to_signed(number: Extended, bits: u32) -> StatusAnd<u128> {
    let integer = number.to_i128_r(bits as usize, Round::TowardZero, &mut false);
    integer.map(
        |value| if integer.status.contains(Status::INVALID_OP) { 1 << (bits - 1) } else { value as u128 % (1 << bits) },
    )
}

/// A NaN operand comes back quiet.
fn propagated(nan: u128, is_signalling: bool) -> StatusAnd<u128> {
    if is_signalling { Status::INVALID_OP } else { Status::OK }.and(nan | QUIET)
}

fn square_root(number: Extended, round: Round) -> StatusAnd<u128> {
    match number.to_bits() {
        bits if number.is_nan() => propagated(bits, number.is_signaling()),
        bits if number.is_zero() || number.is_pos_infinity() => Status::OK.and(bits),
        _ if number.is_negative() => Status::INVALID_OP.and(DEFAULT_NAN),
        _ => {
            let exponent = number.ilogb();
            let significand = u128::from(number.scalbn(-exponent).to_bits() as u64);
            let square = significand << (63 + exponent.rem_euclid(2));
            let (root, rest) = (square.isqrt(), square - square.isqrt().pow(2));
            // Two more bits say whether the true root is past the half, and whether it is past the whole.
            let finer = Extended::from_u128_r(root << 2 | u128::from(rest > root) << 1 | u128::from(rest > 0), round);
            finer.map(|root| root.scalbn(exponent.div_euclid(2) - 65).to_bits())
        }
    }
}

pub fn binary(op: BinaryOp, lhs: u128, rhs: u128, round: Round) -> StatusAnd<u128> {
    let Some((a, b)) = decode(lhs).zip(decode(rhs)) else { return Status::INVALID_OP.and(DEFAULT_NAN) };
    // Of two NaNs the one with the greater significand wins, and then the positive one.
    let nans = [(a, lhs), (b, rhs)].into_iter().filter(|(number, _)| number.is_nan()).map(|(_, bits)| bits);
    if let Some(nan) = nans.max_by_key(|&bits| (bits as u64, bits & SIGN == 0)) {
        return propagated(nan, a.is_signaling() || b.is_signaling());
    }
    let scaled = |power| match op {
        BinaryOp::Add => a.scalbn(power).add_r(b.scalbn(power), round),
        BinaryOp::Sub => a.scalbn(power).sub_r(b.scalbn(power), round),
        BinaryOp::Mul => a.scalbn(power).mul_r(b, round),
        BinaryOp::Div => a.scalbn(power).div_r(b, round),
        _ => unreachable!("{op:?} takes no floats"),
    };
    match scaled(0) {
        result if result.value.is_nan() => result.map(|_| DEFAULT_NAN),
        result => with_overflow(result, || scaled(-1).value),
    }
}

pub fn compare(condition: Condition, lhs: u128, rhs: u128) -> bool {
    let order = decode(lhs).zip(decode(rhs)).and_then(|(a, b)| a.partial_cmp(&b));
    match condition {
        Condition::Equal => order.is_some_and(Ordering::is_eq),
        Condition::NotEqual => order.is_none_or(Ordering::is_ne),
        Condition::FloatLess => order.is_some_and(Ordering::is_lt),
        Condition::FloatLessEqual => order.is_some_and(Ordering::is_le),
        Condition::FloatGreater => order.is_some_and(Ordering::is_gt),
        Condition::FloatGreaterEqual => order.is_some_and(Ordering::is_ge),
        Condition::Ordered => order.is_some(),
        Condition::Unordered => order.is_none(),
        _ => unreachable!("{condition:?} takes no floats"),
    }
}
