//! Where a string ends, and the bytes that it stands for.

/// The offset after the string whose opening quote is at `start`.
pub fn end_of_string(text: &[u8], start: usize) -> Option<usize> {
    let mut offset = start + 1;
    loop {
        match *text.get(offset)? {
            b'"' => return Some(offset + 1),
            b'\n' => return None,
            b'\\' if text.get(offset + 1) != Some(&b'\n') => offset += 2,
            _ => offset += 1,
        }
    }
}

/// Decodes GNU as's escapes.
pub fn unescape(mut text: &[u8], bytes: &mut Vec<u8>) {
    while let Some(plain) = text.iter().position(|&byte| byte == b'\\') {
        bytes.extend_from_slice(&text[..plain]);
        let escape = &text[plain + 1..];
        let digits = |digits: &[u8], radix: u8, is_digit: fn(&u8) -> bool| {
            let values =
                digits.iter().take_while(|byte| is_digit(byte)).flat_map(|&byte| char::from(byte).to_digit(16));
            values.fold((0u8, 0), |(low, len), digit| (low.wrapping_mul(radix).wrapping_add(digit as u8), len + 1))
        };
        let (byte, len) = match escape[0] {
            b'n' => (b'\n', 1),
            b't' => (b'\t', 1),
            b'r' => (b'\r', 1),
            b'b' => (8, 1),
            b'f' => (12, 1),
            b'v' => (11, 1),
            // The assembler lets 8 and 9 pass as octal digits.
            b'0'..=b'9' => digits(&escape[..escape.len().min(3)], 8, u8::is_ascii_digit),
            b'x' | b'X' => {
                let (byte, len) = digits(&escape[1..], 16, u8::is_ascii_hexdigit);
                (byte, len + 1)
            }
            other => (other, 1),
        };
        bytes.push(byte);
        text = &escape[len..];
    }
    bytes.extend_from_slice(text);
}
