//! Matches text several bytes at a time. A loop over single bytes would take longer, and mispredict each end.

/// May say no if `text` has fewer than eight bytes.
#[inline(always)]
pub fn starts_with<const N: usize>(text: &[u8], start: &[u8; N]) -> bool {
    let mut padded = [0; 8];
    padded[..N.min(8)].copy_from_slice(&start[..N.min(8)]);
    let wanted = u64::from_le_bytes(padded);
    // The compiler would piece these lengths together from several loads.
    match N {
        3 => text.first_chunk().is_some_and(|&bytes| u32::from_le_bytes(bytes) << 8 == (wanted as u32) << 8),
        5..8 => text.first_chunk().is_some_and(|&bytes| (u64::from_le_bytes(bytes) ^ wanted) << (64 - 8 * N) == 0),
        _ => text.first_chunk() == Some(start),
    }
}

/// How many of the first bytes of `text` are ones that `belongs` accepts. That should not branch, so that it vectorizes.
#[inline(always)]
pub fn run_len(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    let mut rest = text;
    while let Some((chunk, after)) = rest.split_first_chunk::<16>() {
        let mut ends = [0; 16];
        for (end, &byte) in ends.iter_mut().zip(chunk) {
            *end = if belongs(byte) { 0 } else { 0xff };
        }
        let ends = u128::from_le_bytes(ends);
        if ends != 0 {
            return text.len() - rest.len() + ends.trailing_zeros() as usize / 8;
        }
        rest = after;
    }
    text.len() - rest.len() + rest.iter().take_while(|&&byte| belongs(byte)).count()
}

/// What a `const fn` says of each byte. It is a macro because a constant cannot call a function that it is given.
macro_rules! table_of {
    ($belongs:path) => {{
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < table.len() {
            table[byte] = $belongs(byte as u8);
            byte += 1;
        }
        table
    }};
}
pub(super) use table_of;

/// The value of the decimal digits that `text` starts with, and their number. That is zero unless it is from 1 to 19.
#[inline(always)]
pub fn leading_decimal(text: &[u8]) -> (u64, usize) {
    let Some(&bytes) = text.first_chunk() else { return long_decimal(text) };
    let digits = u32::from_le_bytes(bytes) ^ 0x3030_3030;
    let others = (digits.wrapping_add(0x7676_7676) | digits) & 0x8080_8080;
    let bits = match others {
        0 if text.get(4).is_some_and(u8::is_ascii_digit) => return long_decimal(text),
        0 => 32,
        _ => others.trailing_zeros() & !7,
    };
    let pairs = ((u64::from(digits) << 32 >> bits) as u32).wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff;
    ((pairs.wrapping_mul(100 << 16 | 1) >> 16).into(), bits as usize / 8)
}

#[cold]
#[inline(never)]
fn long_decimal(text: &[u8]) -> (u64, usize) {
    let (mut value, mut len) = (0u64, 0);
    while let Some(digit @ 0..10) = text.get(len).map(|byte| byte.wrapping_sub(b'0')) {
        (value, len) = (value.wrapping_mul(10).wrapping_add(digit.into()), len + 1);
    }
    if len < 20 { (value, len) } else { (0, 0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_at_any_length() {
        for (len, more) in (0..50).flat_map(|len| (0..20).map(move |more| (len, more))) {
            assert_eq!(run_len(&[vec![1; len], vec![0; more], vec![1; more]].concat(), |byte| byte == 1), len);
        }
    }

    #[test]
    fn a_number_ends_at_each_byte_that_is_no_digit() {
        for digits in ["90817263549081726354", "00999999999999999999", "99999999999999999999"] {
            for (len, end) in (0..=20).flat_map(|len| (0..=u8::MAX).map(move |end| (len, end))) {
                let expected = digits[..len].parse().ok().filter(|_| len < 20).map_or((0, 0), |value| (value, len));
                for after in [&[][..], &[end], &[end, b'1', b'2', b'3', b'4']] {
                    let text = [&digits.as_bytes()[..len], after].concat();
                    assert!(end.is_ascii_digit() || leading_decimal(&text) == expected, "{text:?}");
                }
            }
        }
    }
}
