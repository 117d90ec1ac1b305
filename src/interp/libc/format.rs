//! `printf`'s conversions, as glibc does them in the C locale.

use bstr::{BStr, ByteSlice};

use crate::base::{Diagnostic, ErrorKind, Result};
use crate::interp::convention::VaList;
use crate::interp::fault::unsupported;
use crate::interp::memory::Memory;
use crate::ir::{Cell, Extension, Type};

const WIDEST_FIELD: usize = 1 << 24;
/// No double has more digits, before or after its point.
const EXACT_DIGITS: usize = 1100;

/// What stands between a `%` and its conversion's letter.
struct Field<'a> {
    flags: &'a [u8],
    is_left_aligned: bool,
    width: usize,
    precision: Option<usize>,
    cell: Cell,
}

/// A converted argument. Zeros that pad it go between its two parts.
struct Converted {
    prefix: &'static str,
    body: Vec<u8>,
    takes_zeros: bool,
}

impl Converted {
    fn plain(body: &[u8]) -> Self {
        Self { prefix: "", body: body.to_vec(), takes_zeros: false }
    }
}

pub fn format(memory: &Memory, template: u64, mut arguments: VaList) -> Result<Vec<u8>> {
    let mut next = |ty| arguments.next(memory, ty);
    let (mut rest, mut text) = (memory.string(template)?, Vec::new());
    while let Some((literal, after)) = rest.split_once_str("%") {
        text.extend_from_slice(literal);
        rest = after;
        let field = Field::parse(&mut rest, &mut next)?;
        let converted = match rest.split_off_first().copied() {
            Some(b'%') => Converted::plain(b"%"),
            Some(b'c') => Converted::plain(&[next(Type::I32)? as u8]),
            Some(b's') if field.cell == Cell::I32 => match next(Type::I64)? {
                0 => Converted::plain(if field.precision.is_none_or(|most| most >= 6) { b"(null)" } else { b"" }),
                string => {
                    Converted::plain(memory.bytes_until(string, 0, field.precision.unwrap_or(usize::MAX) as u64)?)
                }
            },
            Some(b'p') => match next(Type::I64)? {
                0 => Converted::plain(b"(nil)"),
                address => Converted { prefix: "0x", body: format!("{address:x}").into(), takes_zeros: true },
            },
            Some(letter @ (b'd' | b'i' | b'u' | b'o' | b'x' | b'X')) => field.integer(letter, next(Type::I64)?),
            Some(letter @ (b'e' | b'E' | b'f' | b'F' | b'g' | b'G')) => {
                field.float(letter, f64::from_bits(next(Type::F64)?))
            }
            _ => {
                let spelling = BStr::new(&after[..after.len() - rest.len()]);
                return Err(unsupported(format_args!("the conversion `%{spelling}`")));
            }
        };
        field.pad(converted, &mut text);
    }
    text.extend_from_slice(rest);
    Ok(text)
}

fn take_while<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.find_not_byteset(set).unwrap_or(rest.len()));
    taken
}

impl<'a> Field<'a> {
    fn parse(rest: &mut &'a [u8], next: &mut impl FnMut(Type) -> Result<u64>) -> Result<Self> {
        let mut number = |rest: &mut &[u8]| {
            let digit = |sum: i64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
            let number = match take_while(rest, b"*") {
                [] => take_while(rest, b"0123456789").iter().fold(0, digit),
                _ => Type::I32.signed(next(Type::I32)?),
            };
            if number.unsigned_abs() > WIDEST_FIELD as u64 {
                return Err(Diagnostic::new(ErrorKind::Limit, format!("a field is limited to {WIDEST_FIELD} bytes")));
            }
            Ok(number)
        };
        let flags = take_while(rest, b"-+ #0'");
        let width = number(rest)?;
        let precision = if take_while(rest, b".").is_empty() { None } else { usize::try_from(number(rest)?).ok() };
        let cell = match take_while(rest, b"hljzt") {
            b"" => Cell::I32,
            b"h" => Cell::I16,
            b"hh" => Cell::I8,
            _ => Cell::I64,
        };
        let is_left_aligned = width < 0 || flags.contains(&b'-');
        Ok(Self { flags, is_left_aligned, width: width.unsigned_abs() as usize, precision, cell })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let signs = [(is_negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")];
        signs.iter().find(|(applies, _)| *applies).map_or("", |&(_, sign)| sign)
    }

    fn integer(&self, letter: u8, bits: u64) -> Converted {
        let (signed, unsigned) =
            (self.cell.extend(bits, Extension::Sign) as i64, self.cell.extend(bits, Extension::Zero));
        let marked = |prefix| if self.has(b'#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match letter {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'o' => ("", format!("{unsigned:o}")),
            b'x' => (marked("0x"), format!("{unsigned:x}")),
            b'X' => (marked("0X"), format!("{unsigned:X}")),
            _ => ("", unsigned.to_string()),
        };
        let digits = digits.trim_start_matches('0');
        let octal_mark = usize::from(letter == b'o' && self.has(b'#'));
        let zeros = self.precision.unwrap_or(1).saturating_sub(digits.len()).max(octal_mark);
        Converted { prefix, body: ("0".repeat(zeros) + digits).into(), takes_zeros: self.precision.is_none() }
    }

    fn float(&self, letter: u8, value: f64) -> Converted {
        let (magnitude, precision) = (value.abs(), self.precision.unwrap_or(6));
        let mut body = if value.is_finite() {
            let (mut digits, exponent) = match letter.to_ascii_lowercase() {
                b'f' => (fixed(magnitude, precision), None),
                b'e' => scientific(magnitude, precision),
                _ => match scientific(magnitude, precision.max(1) - 1) {
                    (_, Some(exponent)) if (-4..precision.max(1) as i32).contains(&exponent) => {
                        (fixed(magnitude, (precision.max(1) as i32 - 1 - exponent) as usize), None)
                    }
                    large_or_small => large_or_small,
                },
            };
            match (self.has(b'#'), digits.contains('.')) {
                (true, false) => digits.push('.'),
                (false, true) if letter.eq_ignore_ascii_case(&b'g') => {
                    digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
                }
                _ => {}
            }
            digits + &exponent.map_or(String::new(), |exponent| format!("e{exponent:+03}"))
        } else {
            if value.is_nan() { "nan" } else { "inf" }.into()
        };
        if letter.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        Converted { prefix: self.sign(value.is_sign_negative()), body: body.into(), takes_zeros: value.is_finite() }
    }

    fn pad(&self, Converted { prefix, body, takes_zeros }: Converted, text: &mut Vec<u8>) {
        let padding = |byte| vec![byte; self.width.saturating_sub(prefix.len() + body.len())];
        let parts = match (self.is_left_aligned, takes_zeros && self.has(b'0')) {
            (true, _) => [prefix.as_bytes(), &body, &padding(b' ')],
            (false, true) => [prefix.as_bytes(), &padding(b'0'), &body],
            (false, false) => [&padding(b' '), prefix.as_bytes(), &body],
        };
        parts.iter().for_each(|part| text.extend_from_slice(part));
    }
}

fn fixed(value: f64, precision: usize) -> String {
    let exact = precision.min(EXACT_DIGITS);
    format!("{value:.exact$}{}", "0".repeat(precision - exact))
}

/// The digits and the exponent.
fn scientific(value: f64, precision: usize) -> (String, Option<i32>) {
    let exact = precision.min(EXACT_DIGITS);
    let text = format!("{value:.exact$e}");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    (format!("{digits}{}", "0".repeat(precision - exact)), exponent.parse().ok())
}
