//! What each operation computes, for constant folding and the interpreter alike.
//!
//! Operands and results are bit patterns that are zero above their type's width. Where the IL leaves a result open
//! (which NaN, a float out of an integer's range), it is what the generated code gives on x86-64.

use super::{BinaryOp, Cell, Condition, Extension, OverflowOp, Type, UnaryOp};

pub fn unary(op: UnaryOp, ty: Type, arg: u64) -> u64 {
    use UnaryOp::*;
    let spare = 64u32.saturating_sub(ty.bits());
    let result = match op {
        Copy | Truncate | Bitcast | ZeroExtend32 => arg,
        Negate if ty.is_float() => arg ^ sign_bit(ty),
        Negate => arg.wrapping_neg(),
        Abs => arg & !sign_bit(ty),
        Sqrt => float_result(ty, &[arg], widen(ty, arg).sqrt()),
        LeadingZeros => (arg.leading_zeros() - spare).into(),
        TrailingZeros => arg.trailing_zeros().min(ty.bits()).into(),
        CountOnes => arg.count_ones().into(),
        ByteSwap => arg.swap_bytes() >> spare,
        SignExtend8 => Cell::I8.extend(arg, Extension::Sign),
        ZeroExtend8 => Cell::I8.extend(arg, Extension::Zero),
        SignExtend16 => Cell::I16.extend(arg, Extension::Sign),
        ZeroExtend16 => Cell::I16.extend(arg, Extension::Zero),
        SignExtend32 => Cell::I32.extend(arg, Extension::Sign),
        FloatExtend => widen(Type::F32, arg).to_bits(),
        FloatTruncate => narrow(Type::F32, f64::from_bits(arg)),
        DoubleExtend | F80Truncate | F80ToSigned | F80ToUnsigned => unreachable!("`x87` evaluates {op:?}"),
        F32ToSigned => to_signed(ty, widen(Type::F32, arg)),
        F64ToSigned => to_signed(ty, f64::from_bits(arg)),
        F32ToUnsigned => to_unsigned(ty, widen(Type::F32, arg)),
        F64ToUnsigned => to_unsigned(ty, f64::from_bits(arg)),
        Signed32ToFloat => narrow(ty, (arg as i32).into()),
        Unsigned32ToFloat => narrow(ty, (arg as u32).into()),
        // A 64-bit integer would be rounded twice on its way through a double.
        Signed64ToFloat if ty == Type::F32 => (arg as i64 as f32).to_bits().into(),
        Unsigned64ToFloat if ty == Type::F32 => (arg as f32).to_bits().into(),
        Signed64ToFloat => (arg as i64 as f64).to_bits(),
        Unsigned64ToFloat => (arg as f64).to_bits(),
    };
    result & ty.mask()
}

/// Gives `None` where the processor raises SIGFPE.
pub fn binary(op: BinaryOp, ty: Type, lhs: u64, rhs: u64) -> Option<u64> {
    use BinaryOp::*;
    if ty.is_float() {
        // A double is wide enough that rounding these results again to a single changes nothing.
        let (a, b) = (widen(ty, lhs), widen(ty, rhs));
        let result = match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            _ => unreachable!("{op:?} takes no floats"),
        };
        return Some(float_result(ty, &[lhs, rhs], result));
    }
    let (a, b, width) = (ty.signed(lhs), ty.signed(rhs), ty.bits());
    let count = rhs as u32 % width;
    let result = match op {
        Add => lhs.wrapping_add(rhs),
        Sub => lhs.wrapping_sub(rhs),
        Mul => lhs.wrapping_mul(rhs),
        Div | Rem if lhs == sign_bit(ty) && b == -1 => return None,
        Div => a.checked_div(b)? as u64,
        Rem => a.checked_rem(b)? as u64,
        UnsignedDiv => lhs.checked_div(rhs)?,
        UnsignedRem => lhs.checked_rem(rhs)?,
        MulHigh => ((i128::from(a) * i128::from(b)) >> width) as u64,
        UnsignedMulHigh => ((u128::from(lhs) * u128::from(rhs)) >> width) as u64,
        And => lhs & rhs,
        Or => lhs | rhs,
        Xor => lhs ^ rhs,
        ShiftLeft => lhs << count,
        ShiftRight => lhs >> count,
        ShiftRightSigned => (a >> count) as u64,
        RotateLeft => lhs << count | lhs >> ((width - count) % width),
        RotateRight => lhs >> count | lhs << ((width - count) % width),
    };
    Some(result & ty.mask())
}

pub fn compare(condition: Condition, ty: Type, lhs: u64, rhs: u64) -> bool {
    use Condition::*;
    let (a, b) = (ty.signed(lhs), ty.signed(rhs));
    let (x, y) = (widen(ty, lhs), widen(ty, rhs));
    match condition {
        Equal if ty.is_float() => x == y,
        NotEqual if ty.is_float() => x != y,
        Equal => lhs == rhs,
        NotEqual => lhs != rhs,
        SignedLess => a < b,
        SignedLessEqual => a <= b,
        SignedGreater => a > b,
        SignedGreaterEqual => a >= b,
        UnsignedLess => lhs < rhs,
        UnsignedLessEqual => lhs <= rhs,
        UnsignedGreater => lhs > rhs,
        UnsignedGreaterEqual => lhs >= rhs,
        FloatLess => x < y,
        FloatLessEqual => x <= y,
        FloatGreater => x > y,
        FloatGreaterEqual => x >= y,
        Ordered => !x.is_nan() && !y.is_nan(),
        Unordered => x.is_nan() || y.is_nan(),
    }
}

/// Whether the exact result does not fit.
pub fn overflows(op: OverflowOp, ty: Type, lhs: u64, rhs: u64) -> bool {
    let widened = |bits: u64| match op.extension() {
        Extension::Sign => i128::from(ty.signed(bits)),
        Extension::Zero => i128::from(bits & ty.mask()),
    };
    let exact = match op.wrapping() {
        BinaryOp::Add => widened(lhs).checked_add(widened(rhs)),
        BinaryOp::Sub => widened(lhs).checked_sub(widened(rhs)),
        _ => widened(lhs).checked_mul(widened(rhs)),
    };
    exact.is_none_or(|exact| exact != widened(exact as u64))
}

/// Whether a `check` passes.
pub fn in_bounds(offset: u64, size: u64, length: u64) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= length)
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

pub(super) fn widen(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn narrow(ty: Type, value: f64) -> u64 {
    if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

/// Rust leaves open which NaN arithmetic gives. The processor takes the first NaN operand, made quiet, or else its own.
pub(super) fn float_result(ty: Type, operands: &[u64], result: f64) -> u64 {
    if !result.is_nan() {
        return narrow(ty, result);
    }
    let quiet_nan = if ty == Type::F32 { 0x7fc0_0000 } else { 0x7ff8 << 48 };
    operands.iter().copied().find(|&operand| widen(ty, operand).is_nan()).unwrap_or(sign_bit(ty)) | quiet_nan
}

/// Anything out of range becomes the least integer.
fn to_signed(ty: Type, value: f64) -> u64 {
    let limit = sign_bit(ty) as f64;
    if value >= -limit && value < limit { value as i64 as u64 } else { sign_bit(ty) }
}

/// The processor has only the signed conversion, so the upper half of the range is moved down to meet it.
fn to_unsigned(ty: Type, value: f64) -> u64 {
    let direct = to_signed(Type::I64, value);
    if ty == Type::I32 || (direct as i64) >= 0 {
        return direct;
    }
    direct | to_signed(Type::I64, value - sign_bit(ty) as f64)
}
