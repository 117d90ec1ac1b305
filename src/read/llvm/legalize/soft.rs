//! `half`, `bfloat` and `fp128`, which the processor cannot compute with. Their parts are integers that hold the bits.
//!
//! As in LLVM, the narrow two compute as `float`s and round each result, and `fp128` calls libgcc and libm.

use smallvec::SmallVec;

use super::arithmetic::{Builder, Number};
use super::library::is_unary_math;
use super::vector::Class;
use super::{Datum, Legalizer, literal};
use crate::base::{Diagnostic, Result};
use crate::ir::{BinaryOp, Cell, Condition, Extension, Ordering, Type, Value};
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::syntax::{Cast, Op, Operand, Outcomes};
use crate::read::llvm::types::{Scalar, Soft, Ty};

const QUAD: Scalar = Scalar::Soft(Soft::Quad);
const INT: Scalar = Scalar::Int(32);

#[inline]
pub fn soft_lanes(ty: Ty) -> Option<Soft> {
    if let Some((Scalar::Soft(soft), _)) = ty.lanes() { Some(soft) } else { None }
}

/// How the names of libgcc's routines spell a type.
fn mode(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Int(..=64) => "di",
        Scalar::Int(_) => "ti",
        Scalar::Soft(Soft::Half) => "hf",
        Scalar::Soft(Soft::Brain) => "bf",
        Scalar::Float => "sf",
        Scalar::Double => "df",
        QUAD => "tf",
        _ => "xf",
    }
}

#[cold]
fn refused(name: &[u8], soft: Soft) -> Diagnostic {
    unsupported(format_args!("the intrinsic `llvm.{}` on `{}`", shown(name), Scalar::Soft(soft)), LINK_AN_OBJECT)
}

impl Legalizer<'_> {
    /// Arithmetic, a comparison or a conversion, with one of these types among its operands or as its result.
    pub(super) fn soft_operation(&mut self, op: Op, operands: &[Operand]) -> Result<Datum> {
        match (op, soft_lanes(operands[0].ty)) {
            (Op::Negate, _) => self.lanewise(operands, Class::Floats, |out, [a]| {
                let sign = out.sign_mask(a.ty);
                Number { ty: a.ty, ..out.integer(BinaryOp::Xor, &a.as_integer(), &sign) }
            }),
            (Op::Cast(Cast::FloatResize, to), _) => self.convert_floats(&operands[0], self.lanes(to, Class::Floats)?.0),
            (Op::Cast(Cast::IntegerToFloat(extension), to), _) => self.soft_from_integer(&operands[0], extension, to),
            (Op::Cast(Cast::FloatToInteger(extension), to), Some(Soft::Quad)) => {
                let to = self.lanes(to, Class::Integers)?.0;
                let (callee, wide) = self.quad_to_integer(extension, to)?;
                self.lanewise(operands, Class::Floats, |out, lanes: &[Number; 1]| {
                    let integer = out.call_with_numbers(callee, lanes, wide);
                    out.resize(&integer, to.bits(), extension)
                })
            }
            (Op::Float(op), Some(Soft::Quad)) => self.call_on_lanes::<2>(quad_routine(op), operands, QUAD),
            (Op::FloatCompare(outcomes), Some(Soft::Quad)) => self.compare_quads(outcomes, operands),
            (_, None) => Err(invalid("a conversion to an integer cannot give a float")),
            _ => self.promoted(operands, Scalar::Float, |this, operands| this.operation(op, operands)),
        }
    }

    /// An intrinsic of floats, whose first argument is of one of these types.
    pub(super) fn soft_intrinsic(&mut self, soft: Soft, name: &[u8], args: &[Operand], result: Ty) -> Result<Datum> {
        match (name, soft) {
            (b"fabs", _) => self.lanewise(args, Class::Floats, |out, [a]| Number { ty: a.ty, ..out.split_sign(a).1 }),
            (b"copysign", _) => self.lanewise(args, Class::Floats, |out, [a, b]| {
                let (magnitude, sign) = (out.split_sign(a).1, out.split_sign(b).0);
                Number { ty: a.ty, ..out.integer(BinaryOp::Or, &magnitude, &sign) }
            }),
            (b"is.fpclass", _) => {
                let classes = literal(args.get(1).ok_or_else(|| invalid("this intrinsic takes 2 arguments"))?)? as u64;
                self.lanewise(args, Class::Floats, |out, [a]| Number::bool(out.is_in_class(a, classes)))
            }
            (b"vector.reduce.fadd" | b"vector.reduce.fmul", _) => Err(refused(name, soft)),
            (_, Soft::Quad) => self.quad_intrinsic(name, args, result),
            (b"frexp" | b"modf", _) => Err(refused(name, soft)),
            _ => {
                // Only a double holds the sum exactly enough to be rounded again.
                let wider = if name == b"fma" { Scalar::Double } else { Scalar::Float };
                self.promoted(args, wider, |this, args| this.intrinsic(name, args, result))
            }
        }
    }

    /// Computes with `wider` in place of the first operand's type, and rounds a result of that type back.
    fn promoted(
        &mut self,
        operands: &[Operand],
        wider: Scalar,
        compute: impl FnOnce(&mut Self, &[Operand]) -> Result<Datum>,
    ) -> Result<Datum> {
        let (narrow, mut widened) = (operands[0].ty, SmallVec::<[Operand; 3]>::from_slice(operands));
        for operand in widened.iter_mut().filter(|operand| operand.ty == narrow) {
            let datum = self.convert_floats(operand, wider)?;
            *operand = self.operand_for(&datum);
        }
        let result = compute(self, &widened)?;
        if result.ty.lanes().is_none_or(|(lane, _)| lane != wider) {
            return Ok(result);
        }
        let result = self.operand_for(&result);
        self.convert_floats(&result, self.lanes(narrow, Class::Floats)?.0)
    }

    fn convert_floats(&mut self, operand: &Operand, to: Scalar) -> Result<Datum> {
        let (from, operands) = (self.lanes(operand.ty, Class::Floats)?.0, std::slice::from_ref(operand));
        match (from, to) {
            _ if from == to => self.datum(operand),
            (Scalar::Soft(Soft::Brain), Scalar::Float) => self.lanewise(operands, Class::Floats, |out, [a]| {
                let bits = out.binary_with(BinaryOp::ShiftLeft, a.low(), 16);
                Number::single(to, out.reinterpret(bits, Type::F32))
            }),
            // Everything that these hold, a float does.
            (Scalar::Soft(Soft::Half | Soft::Brain), _) if to != Scalar::Float => {
                let float = self.convert_floats(operand, Scalar::Float)?;
                let float = self.operand_for(&float);
                self.operation(Op::Cast(Cast::FloatResize, operand.ty.with_lanes_of(to)), &[float])
            }
            _ => {
                let verb = if from.bits() < to.bits() { "extend" } else { "trunc" };
                self.call_on_lanes::<1>(&format!("__{verb}{}{}2", mode(from), mode(to)), operands, to)
            }
        }
    }

    fn soft_from_integer(&mut self, operand: &Operand, extension: Extension, to: Ty) -> Result<Datum> {
        let (from, lane) = (self.lanes(operand.ty, Class::Integers)?.0, self.lanes(to, Class::Floats)?.0);
        if lane != QUAD {
            // An integer that a float must round is too large for a half.
            let float = self
                .operation(Op::Cast(Cast::IntegerToFloat(extension), to.with_lanes_of(Scalar::Float)), &[*operand])?;
            let float = self.operand_for(&float);
            return self.convert_floats(&float, lane);
        }
        let (wide, sign) = (libgcc_integer(from)?, if extension == Extension::Zero { "un" } else { "" });
        let callee = self.routine(format!("__float{sign}{}tf", mode(wide)).as_bytes())?;
        self.lanewise(&[*operand], Class::Integers, |out, [a]| {
            let integer = out.resize(a, wide.bits(), extension);
            out.call_with_numbers(callee, &[integer], QUAD)
        })
    }

    /// The routine, and the type that it gives.
    fn quad_to_integer(&mut self, extension: Extension, to: Scalar) -> Result<(Value, Scalar)> {
        let (wide, sign) = (libgcc_integer(to)?, if extension == Extension::Zero { "uns" } else { "" });
        Ok((self.routine(format!("__fix{sign}tf{}", mode(wide)).as_bytes())?, wide))
    }

    fn compare_quads(&mut self, outcomes: Outcomes, operands: &[Operand]) -> Result<Datum> {
        // Each routine gives an `int` that compares so with zero. What holds for a NaN is the opposite of what does not.
        let Outcomes { less, equal, greater, unordered } = outcomes;
        let tests: &[(&str, Condition)] = match [less, equal, greater].map(|holds| holds != unordered) {
            [false, false, false] => &[],
            [true, true, true] => &[("__unordtf2", Condition::Equal)],
            [false, true, false] => &[("__eqtf2", Condition::Equal)],
            [true, false, true] => &[("__unordtf2", Condition::Equal), ("__netf2", Condition::NotEqual)],
            [true, false, false] => &[("__lttf2", Condition::SignedLess)],
            [true, true, false] => &[("__letf2", Condition::SignedLessEqual)],
            [false, false, true] => &[("__gttf2", Condition::SignedGreater)],
            [false, true, true] => &[("__getf2", Condition::SignedGreaterEqual)],
        };
        let resolve = |&(name, condition): &(&str, _)| Ok((self.routine(name.as_bytes())?, condition));
        let tests = tests.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        self.lanewise(operands, Class::Floats, |out, lanes: &[Number; 2]| {
            let all =
                tests.iter().fold(out.constant(Type::I32, (!tests.is_empty()).into()), |all, &(callee, condition)| {
                    let order = out.call_with_numbers(callee, lanes, INT).low();
                    let holds = out.test_with(condition, order, 0);
                    out.binary(BinaryOp::And, all, holds)
                });
            Number::bool(out.binary_with(BinaryOp::Xor, all, unordered.into()))
        })
    }

    fn quad_intrinsic(&mut self, name: &[u8], args: &[Operand], result: Ty) -> Result<Datum> {
        let in_libm = |name: &[u8]| format!("{}f128", shown(name));
        match name {
            b"fmuladd" if let [a, b, c] = *args => {
                let product = self.operation(Op::Float(BinaryOp::Mul), &[a, b])?;
                let product = self.operand_for(&product);
                self.operation(Op::Float(BinaryOp::Add), &[product, c])
            }
            b"fma" => self.call_on_lanes::<3>("fmaf128", args, QUAD),
            b"pow" | b"atan2" => self.call_on_lanes::<2>(&in_libm(name), args, QUAD),
            b"minnum" => self.call_on_lanes::<2>("fminf128", args, QUAD),
            b"maxnum" => self.call_on_lanes::<2>("fmaxf128", args, QUAD),
            b"minimum" | b"maximum" => self.call_on_lanes::<2>(&format!("f{}", in_libm(name)), args, QUAD),
            b"minimumnum" => self.call_on_lanes::<2>("fminimum_numf128", args, QUAD),
            b"maximumnum" => self.call_on_lanes::<2>("fmaximum_numf128", args, QUAD),
            b"lround" | b"llround" | b"lrint" | b"llrint" => {
                let long = self.call_on_lanes::<1>(&in_libm(name), args, Scalar::Int(64))?;
                let long = self.operand_for(&long);
                self.operation(Op::Cast(Cast::Resize(Extension::Sign), result), &[long])
            }
            b"ldexp" | b"powi" if let [number, exponent] = args => {
                let callee = self.routine(if name == b"powi" { b"__powitf2" } else { b"ldexpf128" })?;
                let exponent = Number::single(INT, self.part(exponent, Ty::Scalar(INT))?);
                self.lanewise(&[*number], Class::Floats, |out, [a]| {
                    out.call_with_numbers(callee, &[a.clone(), exponent.clone()], QUAD)
                })
            }
            b"frexp" if args[0].ty == Ty::Scalar(QUAD) => {
                let (callee, room) = (self.routine(b"frexpf128")?, self.out.function.add_slot(4, 4));
                let fraction = self.lanewise(args, Class::Floats, |out, [a]| {
                    out.call_with_numbers(callee, &[a.clone(), Number::single(Scalar::POINTER, room)], QUAD)
                })?;
                let exponent = Number::single(INT, self.out.load(Cell::I32, Ordering::Plain, room, 0));
                self.pair(fraction, exponent.into(), result)
            }
            b"fptosi.sat" => self.saturated_from_quad(args, Extension::Sign, result),
            b"fptoui.sat" => self.saturated_from_quad(args, Extension::Zero, result),
            _ if name == b"sqrt" || is_unary_math(name) => self.call_on_lanes::<1>(&in_libm(name), args, QUAD),
            _ => Err(refused(name, Soft::Quad)),
        }
    }

    /// Floats of one sign are in the order of their bits, so the bits say whether one is out of range.
    fn saturated_from_quad(&mut self, args: &[Operand], extension: Extension, result: Ty) -> Result<Datum> {
        let to = self.lanes(result, Class::Integers)?.0;
        let (callee, wide) = self.quad_to_integer(extension, to)?;
        let power = to.bits() - u32::from(extension == Extension::Sign);
        self.lanewise(args, Class::Floats, |out, [a]| {
            let exact = out.call_with_numbers(callee, std::slice::from_ref(a), wide);
            let (exact, zero) = (out.resize(&exact, to.bits(), extension), out.number(to, 0));
            let (least, greatest) = match extension {
                Extension::Zero => (zero.clone(), out.number(to, -1)),
                Extension::Sign => (out.signed_limit(to, |limb| limb), out.signed_limit(to, |limb| !limb)),
            };
            let (magnitude, limit) = (out.split_sign(a).1, out.bits_of(QUAD, u128::from(0x3fff + power) << 112));
            let is_negative = out.test_with(Condition::SignedLess, a.top(), 0);
            let mut is_beyond = out.compare(Condition::UnsignedGreaterEqual, &magnitude, &limit);
            if extension == Extension::Zero {
                is_beyond = out.binary(BinaryOp::Or, is_beyond, is_negative);
            }
            let (bound, is_nan) = (out.choose(is_negative, &least, &greatest), out.is_in_class(a, 0b11));
            let saturated = out.choose(is_beyond, &bound, &exact);
            out.choose(is_nan, &zero, &saturated)
        })
    }

    fn call_on_lanes<const N: usize>(&mut self, name: &str, operands: &[Operand], result: Scalar) -> Result<Datum> {
        let callee = self.routine(name.as_bytes())?;
        self.lanewise(operands, Class::Floats, |out, lanes: &[Number; N]| out.call_with_numbers(callee, lanes, result))
    }
}

fn quad_routine(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "__addtf3",
        BinaryOp::Sub => "__subtf3",
        BinaryOp::Mul => "__multf3",
        BinaryOp::Div => "__divtf3",
        _ => "fmodf128",
    }
}

/// The narrowest integer that holds this one, of those that libgcc converts.
fn libgcc_integer(integer: Scalar) -> Result<Scalar> {
    match integer.bits() {
        bits @ ..=128 => Ok(Scalar::Int(bits.next_multiple_of(64))),
        _ => Err(unsupported(format_args!("a conversion between `fp128` and `{integer}`"), "go through `i128`")),
    }
}

impl Builder {
    /// An integer as wide as `ty`.
    pub fn bits_of(&mut self, ty: Scalar, bits: u128) -> Number {
        self.number_of(Scalar::Int(ty.bits()), |index| (bits >> (64 * index)) as u64)
    }

    fn sign_mask(&mut self, ty: Scalar) -> Number {
        self.bits_of(ty, 1 << (ty.bits() - 1))
    }

    /// A float's sign and its magnitude, as integers.
    fn split_sign(&mut self, float: &Number) -> (Number, Number) {
        let masks = [self.sign_mask(float.ty), self.bits_of(float.ty, (1 << (float.bits() - 1)) - 1)];
        masks.map(|mask| self.integer(BinaryOp::And, &float.as_integer(), &mask)).into()
    }
}
