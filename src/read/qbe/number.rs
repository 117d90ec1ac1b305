//! The values of integer and float literals.

use crate::ir::Type;
use crate::read::scan::leading_decimal;

/// The decimal or hexadecimal integer at the start of `text`, modulo 2^64, and its length.
#[inline]
pub fn integer(text: &[u8]) -> Option<(u64, usize)> {
    let is_negative = text.first() == Some(&b'-');
    let mut start = usize::from(is_negative);
    let (value, len) = if let [b'0', b'x' | b'X', hex @ ..] = &text[start..] {
        start += 2;
        digits(hex, 16)
    } else {
        match leading_decimal(&text[start..]) {
            (_, 0) => digits(&text[start..], 10),
            found => found,
        }
    };
    (len > 0).then_some((if is_negative { value.wrapping_neg() } else { value }, start + len))
}

#[inline]
fn digits(text: &[u8], radix: u32) -> (u64, usize) {
    let digits = text.iter().map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, len), digit| (value.wrapping_mul(radix.into()).wrapping_add(digit.into()), len + 1))
}

/// Whether an integer without a sign is 2^64 or more.
pub fn wraps(text: &[u8]) -> bool {
    let (digits, radix) = if let [b'0', b'x' | b'X', hex @ ..] = text { (hex, 16) } else { (text, 10) };
    digits.len() > 16 && str::from_utf8(digits).is_ok_and(|digits| u64::from_str_radix(digits, radix).is_err())
}

/// The bits of `s_` or `d_` and then whatever C's `strtod` takes.
pub fn float(token: &[u8]) -> Option<u64> {
    let (ty, text) = match token {
        [b's', b'_', text @ ..] => (Type::F32, text),
        [b'd', b'_', text @ ..] => (Type::F64, text),
        _ => return None,
    };
    let text = str::from_utf8(text).ok()?;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let magnitude = match unsigned.as_bytes() {
        [b'+' | b'-', ..] => return None,
        [b'0', b'x' | b'X', ..] => hexadecimal(ty, &unsigned[2..])?,
        [b'n' | b'N', b'a' | b'A', b'n' | b'N', rest @ ..] => nan(ty, rest)?,
        _ if ty == Type::F32 => unsigned.parse::<f32>().ok()?.to_bits().into(),
        _ => unsigned.parse::<f64>().ok()?.to_bits(),
    };
    Some(u64::from(text.starts_with('-')) << (ty.bits() - 1) | magnitude)
}

/// The width of the stored fraction, and the exponent's bias.
fn format(ty: Type) -> (u32, i64) {
    if ty == Type::F32 { (23, 127) } else { (52, 1023) }
}

fn infinity(ty: Type) -> u64 {
    let (fraction_bits, bias) = format(ty);
    (2 * bias as u64 + 1) << fraction_bits
}

/// `suffix` is nothing, or a payload in parentheses.
fn nan(ty: Type, suffix: &[u8]) -> Option<u64> {
    let payload = match suffix {
        [] => 0,
        [b'(', inner @ .., b')'] => integer(inner).filter(|&(_, len)| len == inner.len()).map_or(0, |(value, _)| value),
        _ => return None,
    };
    let quiet = 1 << (format(ty).0 - 1);
    Some(infinity(ty) | quiet | payload & (quiet - 1))
}

/// What follows `0x`, rounded to the nearest and then to even.
fn hexadecimal(ty: Type, text: &str) -> Option<u64> {
    let (digits, power) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.len() + fraction.len() == 0 || !power.ends_with(|last: char| last.is_ascii_digit()) {
        return None;
    }
    // A power of any length parses as a float, and the cast saturates.
    let is_integer = power.bytes().skip(1).all(|byte| byte.is_ascii_digit()) && !power.starts_with('.');
    let power = power.parse::<f64>().ok().filter(|_| is_integer)?.clamp(-1e12, 1e12) as i64;
    // The value is `significand * 2^exponent`. Digits that do not fit survive as a lowest bit, which breaks a tie.
    let (mut significand, mut exponent) = (0u64, power - 4 * fraction.len() as i64);
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if significand >> 60 == 0 {
            significand = significand << 4 | digit;
        } else {
            significand |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    if significand == 0 {
        return Some(0);
    }
    let (fraction_bits, bias) = format(ty);
    let leading = exponent + i64::from(significand.ilog2());
    if leading > bias {
        return Some(infinity(ty));
    }
    let scale = leading.max(1 - bias);
    // With 64 bits of room below it, the significand only ever shifts right.
    let dropped = scale - i64::from(fraction_bits) - exponent + 64;
    let wide = u128::from(significand) << 64;
    let kept = match dropped {
        129.. => 0,
        _ => {
            let with_half = wide >> (dropped - 1);
            let is_above_half = with_half << (dropped - 1) != wide;
            let kept = (with_half >> 1) as u64;
            kept + u64::from(with_half & 1 != 0 && (is_above_half || kept & 1 != 0))
        }
    };
    // The leading bit, or a carry out of rounding, adds to the exponent's field.
    Some((((scale + bias - 1) as u64) << fraction_bits) + kept)
}
