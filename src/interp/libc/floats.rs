//! `<fenv.h>`, and the routines of libgcc that compute with floats of 16 and 128 bits.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, Round, Status};

use super::Routine;
use crate::interp::convention::Registers;
use crate::interp::floats::{FloatEnvironment, arithmetic};
use crate::ir::{BinaryOp, Wide};

/// In the order of their numbers, which are multiples of [`MODE_UNIT`].
const MODES: [Round; 4] = [Round::NearestTiesToEven, Round::TowardNegative, Round::TowardPositive, Round::TowardZero];
const MODE_UNIT: u32 = 0x400;

const FLAGS: [(Status, u64); 5] = [
    (Status::INVALID_OP, 0x01),
    (Status::DIV_BY_ZERO, 0x04),
    (Status::OVERFLOW, 0x08),
    (Status::UNDERFLOW, 0x10),
    (Status::INEXACT, 0x20),
];

fn flags_in(mask: u64) -> Status {
    FLAGS.into_iter().filter(|&(_, bit)| mask & bit != 0).map(|(flag, _)| flag).collect()
}

pub fn environment_routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"fegetround" => |context, _| {
            let index = MODES.iter().position(|&mode| mode == context.library.floats.round);
            Ok(index.unwrap_or(0) as u64 * u64::from(MODE_UNIT))
        },
        b"fesetround" => |context, [number, ..]| {
            let number = number as u32;
            let mode = MODES.get((number / MODE_UNIT) as usize).filter(|_| number.is_multiple_of(MODE_UNIT));
            Ok(mode.map(|&mode| context.library.floats.round = mode).is_none().into())
        },
        b"fetestexcept" => |context, [mask, ..]| {
            let raised = FLAGS.into_iter().filter(|&(flag, _)| context.library.floats.flags.contains(flag));
            Ok(raised.map(|(_, bit)| bit & mask).sum())
        },
        b"feclearexcept" => |context, [mask, ..]| {
            context.library.floats.flags -= flags_in(mask);
            Ok(0)
        },
        b"feraiseexcept" => |context, [mask, ..]| {
            context.library.floats.flags |= flags_in(mask);
            Ok(0)
        },
        _ => return None,
    })
}

/// A format, as the names of libgcc's routines spell it.
#[derive(Clone, Copy)]
pub enum Format {
    Half,
    Brain,
    Single,
    Double,
    Quad,
}

#[derive(Clone, Copy)]
pub enum SoftFloat {
    Arithmetic(BinaryOp),
    /// Gives -1, 0 or 1, or this if there is a NaN. All but equality find a NaN invalid.
    Compare {
        unordered: i64,
        signals: bool,
    },
    IsUnordered,
    Convert(Format, Format),
    ToInteger {
        bits: usize,
        is_signed: bool,
    },
    FromInteger {
        bits: usize,
        is_signed: bool,
    },
}

impl SoftFloat {
    pub fn named(name: &[u8]) -> Option<Self> {
        let format = |letter| match letter {
            b'h' => Some(Format::Half),
            b'b' => Some(Format::Brain),
            b's' => Some(Format::Single),
            b'd' => Some(Format::Double),
            b't' => Some(Format::Quad),
            _ => None,
        };
        let name = name.strip_prefix(b"__")?;
        let bits = if name.windows(2).any(|letters| letters == b"ti") { 128 } else { 64 };
        Some(match name {
            b"addtf3" => Self::Arithmetic(BinaryOp::Add),
            b"subtf3" => Self::Arithmetic(BinaryOp::Sub),
            b"multf3" => Self::Arithmetic(BinaryOp::Mul),
            b"divtf3" => Self::Arithmetic(BinaryOp::Div),
            b"eqtf2" | b"netf2" => Self::Compare { unordered: 1, signals: false },
            b"lttf2" | b"letf2" => Self::Compare { unordered: 1, signals: true },
            b"gttf2" | b"getf2" => Self::Compare { unordered: -1, signals: true },
            b"unordtf2" => Self::IsUnordered,
            b"fixtfdi" | b"fixtfti" => Self::ToInteger { bits, is_signed: true },
            b"fixunstfdi" | b"fixunstfti" => Self::ToInteger { bits, is_signed: false },
            b"floatditf" | b"floattitf" => Self::FromInteger { bits, is_signed: true },
            b"floatunditf" | b"floatuntitf" => Self::FromInteger { bits, is_signed: false },
            _ => match *name.strip_prefix(b"extend").or(name.strip_prefix(b"trunc"))? {
                [from, b'f', to, b'f', b'2'] => Self::Convert(format(from)?, format(to)?),
                _ => return None,
            },
        })
    }

    /// Leaves the result in the registers.
    pub fn run(self, registers: &mut Registers, floats: &mut FloatEnvironment) {
        let join = |words: &[u64]| u128::from(words[0]) | u128::from(words[1]) << 64;
        let [first, second] = [0, 1].map(|index| join(&registers.floats[index].0));
        let (a, b) = (Quad::from_bits(first), Quad::from_bits(second));
        let result = match self {
            Self::Arithmetic(op) => floats.note(arithmetic(op, a, b, floats.round)).to_bits(),
            Self::Compare { unordered, signals } => {
                let order = a.partial_cmp(&b);
                if a.is_signaling() || b.is_signaling() || signals && order.is_none() {
                    floats.flags |= Status::INVALID_OP;
                }
                order.map_or(unordered, |order| order as i64) as u128
            }
            Self::IsUnordered => (a.is_nan() || b.is_nan()).into(),
            Self::Convert(from, to) => {
                let exact = match from {
                    Format::Half => floats.widen::<Half>(first & 0xffff),
                    Format::Brain => floats.widen::<BFloat>(first & 0xffff),
                    Format::Single => floats.widen::<Single>(first & u128::from(u32::MAX)),
                    Format::Double => floats.widen::<Double>(first & u128::from(u64::MAX)),
                    Format::Quad => a,
                };
                match to {
                    Format::Half => floats.narrow::<Half>(exact),
                    Format::Brain => floats.narrow::<BFloat>(exact),
                    Format::Single => floats.narrow::<Single>(exact),
                    Format::Double => floats.narrow::<Double>(exact),
                    Format::Quad => exact.to_bits(),
                }
            }
            Self::ToInteger { bits, is_signed: true } => floats.note(a.to_i128(bits)) as u128,
            Self::ToInteger { bits, is_signed: false } => floats.note(a.to_u128(bits)),
            Self::FromInteger { bits, is_signed } => {
                let (high, spare) = (join(&registers.integers) << (128 - bits), 128 - bits);
                let number = match is_signed {
                    true => Quad::from_i128_r(high as i128 >> spare, floats.round),
                    false => Quad::from_u128_r(high >> spare, floats.round),
                };
                floats.note(number).to_bits()
            }
        };
        let words = [result as u64, (result >> 64) as u64];
        registers.integers[..2].copy_from_slice(&words);
        registers.floats[0] = Wide([words[0], words[1], 0, 0]);
    }
}
