//! What the x87 computes with its 80-bit floats, when it rounds to the nearest and at full precision.
//!
//! A value is its 64-bit significand, and above that its exponent and its sign.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Single, X87DoubleExtended as Extended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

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

/// An operation that takes or gives an `F80`. `ty` is the result's.
pub fn unary(op: UnaryOp, ty: Type, arg: u128) -> u128 {
    use UnaryOp::*;
    let number = decode(arg).unwrap_or(Extended::from_bits(DEFAULT_NAN));
    match op {
        Copy => arg,
        Negate => arg ^ SIGN,
        Abs => arg & !SIGN,
        Sqrt => square_root(number),
        FloatExtend => convert::<_, Extended>(Single::from_bits(arg)),
        DoubleExtend => convert::<_, Extended>(Double::from_bits(arg)),
        F80Truncate if ty == Type::F32 => convert::<_, Single>(number),
        F80Truncate => convert::<_, Double>(number),
        Signed32ToFloat => Extended::from_i128((arg as i32).into()).value.to_bits(),
        Signed64ToFloat => Extended::from_i128((arg as i64).into()).value.to_bits(),
        Unsigned32ToFloat | Unsigned64ToFloat => Extended::from_u128(arg).value.to_bits(),
        F80ToSigned => to_signed(number, ty.bits()).into(),
        // The processor has only the signed conversion, so the upper half of the range is moved down to meet it.
        F80ToUnsigned => match Extended::from_bits(power_of_two(63)) {
            half if ty == Type::I64 && number >= half => (to_signed((number - half).value, 64) ^ 1 << 63).into(),
            _ => (to_signed(number, 64) & ty.mask()).into(),
        },
        _ => unreachable!("{op:?} has no 80-bit form"),
    }
}

fn convert<From: FloatConvert<To>, To: Float>(number: From) -> u128 {
    number.convert(&mut false).value.to_bits()
}

/// Anything out of range becomes the least integer.
fn to_signed(number: Extended, bits: u32) -> u64 {
    let integer = number.to_i128_r(bits as usize, Round::TowardZero, &mut false);
    if integer.status.contains(Status::INVALID_OP) {
        1 << (bits - 1)
    } else {
        integer.value as u64 & u64::MAX >> (64 - bits)
    }
}

fn square_root(number: Extended) -> u128 {
    match number.to_bits() {
        bits if number.is_nan() => bits | QUIET,
        bits if number.is_zero() || number.is_pos_infinity() => bits,
        _ if number.is_negative() => DEFAULT_NAN,
        _ => {
            let exponent = number.ilogb();
            let significand = u128::from(number.scalbn(-exponent).to_bits() as u64);
            let square = significand << (63 + exponent.rem_euclid(2));
            let root = square.isqrt();
            let rounded = Extended::from_u128(root + u128::from(square - root * root > root)).value;
            rounded.scalbn(exponent.div_euclid(2) - 63).to_bits()
        }
    }
}

pub fn binary(op: BinaryOp, lhs: u128, rhs: u128) -> u128 {
    let Some((a, b)) = decode(lhs).zip(decode(rhs)) else { return DEFAULT_NAN };
    // Of two NaNs the one with the greater significand wins, and then the positive one.
    let nans = [(a, lhs), (b, rhs)].into_iter().filter(|(number, _)| number.is_nan()).map(|(_, bits)| bits);
    if let Some(nan) = nans.max_by_key(|&bits| (bits as u64, bits & SIGN == 0)) {
        return nan | QUIET;
    }
    let result = match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        _ => unreachable!("{op:?} takes no floats"),
    };
    if result.value.is_nan() { DEFAULT_NAN } else { result.value.to_bits() }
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
