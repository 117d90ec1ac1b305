//! The table of intrinsics.

use super::arithmetic::{Builder, Limbs, Number};
use super::library::is_unary_math;
use super::memory::Transfer;
use super::soft::soft_lanes;
use super::vector::Class::{self, Floats, Integers};
use super::{Datum, Legalizer, literal};
use crate::base::{Diagnostic, Result};
use crate::ir::BinaryOp::{self, Add, Mul, Sub};
use crate::ir::Condition::{FloatGreater, FloatLess, SignedGreater, SignedLess, UnsignedGreater, UnsignedLess};
use crate::ir::Extension::{self, Sign, Zero};
use crate::ir::{Cell, FenceKind, Inst, Ordering, Query, Terminator, Type, UnaryOp, Value};
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::syntax::Operand;
use crate::read::llvm::types::{Scalar, Ty};

const VA_LIST_SIZE: u32 = 24;

fn exactly<const N: usize>(arguments: &[Operand]) -> Result<&[Operand; N]> {
    arguments.try_into().map_err(|_| invalid(format!("this intrinsic takes {N} arguments, not {}", arguments.len())))
}

fn first(arguments: &[Operand]) -> Result<&Operand> {
    arguments.first().ok_or_else(|| invalid("this intrinsic needs an argument"))
}

/// What a name's first letter says: `u` or `s`.
fn signedness(name: &[u8]) -> Extension {
    if name[0] == b'u' { Zero } else { Sign }
}

impl Legalizer<'_> {
    /// `name` lacks `llvm.` and the types. The caller checks that the result is a `result`.
    pub(super) fn intrinsic(&mut self, name: &[u8], args: &[Operand], result: Ty) -> Result<Datum> {
        match name {
            // Promises and hints.
            b"lifetime.start"
            | b"lifetime.end"
            | b"assume"
            | b"experimental.noalias.scope.decl"
            | b"prefetch"
            | b"dbg.declare"
            | b"dbg.value"
            | b"dbg.assign"
            | b"dbg.label"
            | b"donothing"
            | b"sideeffect"
            | b"invariant.end"
            | b"var.annotation"
            | b"fake.use"
            | b"va_end"
            | b"clear_cache" => Ok(Datum::nothing()),
            b"expect"
            | b"expect.with.probability"
            | b"threadlocal.address"
            | b"annotation"
            | b"ptr.annotation"
            | b"launder.invariant.group"
            | b"strip.invariant.group"
            | b"ssa.copy"
            | b"arithmetic.fence" => self.datum(first(args)?),
            b"is.constant" | b"invariant.start" => self.fixed_answer(0, result),
            b"objectsize" => self.fixed_answer(if literal(&exactly::<4>(args)?[1])? == 0 { -1 } else { 0 }, result),

            b"memcpy" => self.copy(Transfer::Plain, exactly(args)?),
            b"memcpy.inline" => self.copy(Transfer::Inline, exactly(args)?),
            b"memmove" => self.copy(Transfer::Overlapping, exactly(args)?),
            b"memset" => self.fill(Transfer::Plain, exactly(args)?),
            b"memset.inline" => self.fill(Transfer::Inline, exactly(args)?),
            b"load.relative" => self.load_relative(exactly(args)?),
            b"stacksave" => Ok(Datum::pointer(self.out.emit(Inst::StackSave))),
            b"stackrestore" => self.act_on(args, |[saved]| Inst::StackRestore { saved }),
            b"va_start" if self.interface.variadic_after.is_none() => Err(invalid("`va_start` needs a `...`")),
            b"va_start" => self.act_on(args, |[list]| Inst::VaStart { list }),
            b"va_copy" => self.act_on(args, |[to, from]| Inst::Blit { from, to, size: VA_LIST_SIZE }),
            b"eh.typeid.for" => self.type_id(first(args)?),
            b"thread.pointer" => Ok(Datum::pointer(self.out.emit(Inst::Query { query: Query::ThreadPointer }))),
            b"frameaddress" => self.frame(literal(first(args)?)?).map(Datum::pointer),
            b"returnaddress" => Ok(Datum::pointer(match literal(first(args)?)? {
                0 => self.out.emit(Inst::Query { query: Query::ReturnAddress }),
                depth => self.frame(depth).map(|frame| self.out.load(Cell::I64, Ordering::Plain, frame, 8))?,
            })),
            b"addressofreturnaddress" => self.frame(0).map(|frame| Datum::pointer(self.out.displace(frame, 8))),
            b"debugtrap" => self.act_on(args, |[]| Inst::Breakpoint),
            b"trap" | b"ubsantrap" => {
                self.out.terminate(Terminator::Trap);
                self.out.block = self.out.function.add_block();
                Ok(Datum::nothing())
            }

            b"x86.sse2.pause" => Ok(self.barrier(FenceKind::Pause)),
            b"x86.sse2.mfence" => Ok(self.barrier(FenceKind::Hardware)),
            b"x86.sse2.lfence" => Ok(self.barrier(FenceKind::Load)),
            b"x86.sse.sfence" => Ok(self.barrier(FenceKind::Store)),
            b"x86.xgetbv" => {
                let index = self.part(first(args)?, Ty::Scalar(Scalar::Int(32)))?;
                let (template, constraints) = crate::ir::assembly::XGETBV;
                let state = self.out.machine(template, constraints, crate::ir::Effect::Acts, &[Type::I64], &[index])?;
                Ok(Number::single(Scalar::Int(64), state[0]).into())
            }
            b"get.rounding" | b"flt.rounds" => self.get_rounding(),
            b"set.rounding" => self.set_rounding(first(args)?),
            _ if let Some(name) = name.strip_prefix(b"experimental.constrained.") => {
                self.constrained(name, args, result)
            }
            _ if let Some(soft) = args.first().and_then(|arg| soft_lanes(arg.ty)) => {
                self.soft_intrinsic(soft, name, args, result)
            }
            _ if let Some(operation) = name.strip_prefix(b"vector.reduce.") => self.reduce(operation, args),
            _ => self.integer_intrinsic(name, args, result),
        }
    }

    fn integer_intrinsic(&mut self, name: &[u8], args: &[Operand], result: Ty) -> Result<Datum> {
        match name {
            b"ptrmask" => self.lanewise(args, Integers, |out, [a, b]| out.integer(BinaryOp::And, a, b)),
            b"smin" | b"smax" | b"umin" | b"umax" => {
                self.lanewise(args, Integers, |out, [a, b]| combine(out, name, a, b))
            }
            b"abs" => self.lanewise(args, Integers, |out, [a]| out.magnitude(a)),
            b"ctlz" => self.lanewise(args, Integers, |out, [a]| out.count(UnaryOp::LeadingZeros, a)),
            b"cttz" => self.lanewise(args, Integers, |out, [a]| out.count(UnaryOp::TrailingZeros, a)),
            b"ctpop" => self.lanewise(args, Integers, |out, [a]| out.count(UnaryOp::CountOnes, a)),
            b"bswap" => self.lanewise(args, Integers, |out, [a]| out.reverse(a, &[])),
            b"bitreverse" => self.lanewise(args, Integers, |out, [a]| out.reverse(a, &[4, 2, 1])),
            b"fshl" | b"fshr" => self.lanewise(args, Integers, |out, [a, b, c]| out.funnel(name == b"fshl", a, b, c)),
            b"sadd.sat" | b"uadd.sat" | b"ssub.sat" | b"usub.sat" => {
                let op = if name[1] == b'a' { Add } else { Sub };
                self.lanewise(args, Integers, |out, [a, b]| out.saturating(op, signedness(name), a, b))
            }
            b"sadd.with.overflow" | b"uadd.with.overflow" => self.overflowing(Add, signedness(name), args, result),
            b"ssub.with.overflow" | b"usub.with.overflow" => self.overflowing(Sub, signedness(name), args, result),
            b"smul.with.overflow" | b"umul.with.overflow" => self.overflowing(Mul, signedness(name), args, result),
            b"scmp" | b"ucmp" => {
                let less = if signedness(name) == Sign { SignedLess } else { UnsignedLess };
                let bits = self.lanes(result, Integers)?.0.bits();
                self.lanewise(args, Integers, |out, [a, b]| out.order(less, a, b, bits))
            }
            _ => self.float_intrinsic(name, args, result),
        }
    }

    fn float_intrinsic(&mut self, name: &[u8], args: &[Operand], result: Ty) -> Result<Datum> {
        match name {
            b"fabs" => self.on_floats(args, |out, [a]| out.unary(UnaryOp::Abs, out.type_of(a), a)),
            b"sqrt" => self.on_floats(args, |out, [a]| out.unary(UnaryOp::Sqrt, out.type_of(a), a)),
            b"copysign" => self.on_floats(args, |out, [a, b]| out.copy_sign(a, b)),
            b"fmuladd" => self.on_floats(args, |out, [a, b, c]| {
                let product = out.binary(Mul, a, b);
                out.binary(Add, product, c)
            }),
            b"minnum" | b"maxnum" | b"minimum" | b"maximum" | b"minimumnum" | b"maximumnum" => {
                self.lanewise(args, Floats, |out, [a, b]| combine(out, name, a, b))
            }
            b"is.fpclass" => {
                let classes = literal(&exactly::<2>(args)?[1])? as u64;
                self.lanewise(args, Floats, |out, [a]| Number::bool(out.is_in_class(a, classes)))
            }
            b"fptosi.sat" | b"fptoui.sat" => {
                let (to, _) = self.lanes(result, Integers)?;
                super::check_x87_conversion(first(args)?.ty, result)?;
                self.lanewise(args, Floats, |out, [a]| out.saturated_from(a.low(), signedness(&name[4..]), to))
            }
            _ if is_unary_math(name) => self.call_math::<1>(name, args, None),
            b"pow" | b"atan2" => self.call_math::<2>(name, args, None),
            b"fma" => self.call_math::<3>(name, args, None),
            b"lround" | b"llround" | b"lrint" | b"llrint" => {
                self.call_math::<1>(name, args, Some(self.lanes(result, Integers)?.0))
            }
            b"ldexp" | b"powi" => self.call_with_exponent(name, exactly(args)?),
            b"frexp" | b"modf" => self.call_for_two(name, args, result),
            _ => Err(unknown(name)),
        }
    }

    /// Applies an operation that takes and gives floats of one type to each lane.
    pub(super) fn on_floats<const N: usize>(
        &mut self,
        operands: &[Operand],
        operation: impl Fn(&mut Builder, [Value; N]) -> Value,
    ) -> Result<Datum> {
        self.lanewise(operands, Floats, |out, lanes: &[Number; N]| {
            Number::single(lanes[0].ty, operation(out, lanes.each_ref().map(Number::low)))
        })
    }

    fn fixed_answer(&mut self, answer: i64, result: Ty) -> Result<Datum> {
        Ok(self.out.number(self.lanes(result, Integers)?.0, answer).into())
    }

    /// Emits an instruction that takes pointers and gives nothing.
    fn act_on<const N: usize>(&mut self, args: &[Operand], inst: fn([Value; N]) -> Inst) -> Result<Datum> {
        let pointers = exactly::<N>(args)?.iter().map(|arg| self.pointer(arg)).collect::<Result<Limbs>>()?;
        self.out.emit(inst(std::array::from_fn(|index| pointers[index])));
        Ok(Datum::nothing())
    }

    /// The frame that is `depth` links above the function's own.
    fn frame(&mut self, depth: i64) -> Result<Value> {
        let depth = u8::try_from(depth).map_err(|_| invalid("a frame's depth must be from 0 to 255"))?;
        let own = self.out.emit(Inst::Query { query: Query::FrameAddress });
        Ok((0..depth).fold(own, |frame, _| self.out.load(Cell::I64, Ordering::Plain, frame, 0)))
    }

    fn load_relative(&mut self, [table, offset]: &[Operand; 2]) -> Result<Datum> {
        let (table, offset) = (self.pointer(table)?, self.integer(offset)?);
        let offset = self.out.resize(&offset, 64, Sign).low();
        let entry = self.out.binary(Add, table, offset);
        let distance = self.out.load(Cell::I32, Ordering::Plain, entry, 0);
        let distance = self.out.unary(UnaryOp::SignExtend32, Type::I64, distance);
        Ok(Datum::pointer(self.out.binary(Add, table, distance)))
    }

    fn overflowing(&mut self, op: BinaryOp, extension: Extension, args: &[Operand], result: Ty) -> Result<Datum> {
        let mut parts = Limbs::new();
        let wrapped = self.lanewise(args, Integers, |out, [a, b]| {
            let (wrapped, overflows) = out.overflowing(op, extension, a, b);
            parts.push(overflows);
            wrapped
        })?;
        let flags = Datum { ty: wrapped.ty.with_lanes_of(Scalar::BOOL), parts };
        self.pair(wrapped, flags, result)
    }

    /// A struct of two members, which `ty` must be.
    pub(super) fn pair(&self, mut first: Datum, second: Datum, ty: Ty) -> Result<Datum> {
        if self.types.member_count(ty) != 2 {
            return Err(invalid("this intrinsic gives a struct of two members"));
        }
        self.require(self.types.member(ty, 0)?.ty, first.ty)?;
        self.require(self.types.member(ty, 1)?.ty, second.ty)?;
        first.parts.extend(second.parts);
        Ok(Datum { ty, parts: first.parts })
    }

    /// Combines the lanes from first to last. A sum or a product of floats starts from an argument of its own.
    fn reduce(&mut self, operation: &[u8], args: &[Operand]) -> Result<Datum> {
        let (class, has_start): (Class, _) = match operation {
            b"add" | b"mul" | b"and" | b"or" | b"xor" | b"smin" | b"smax" | b"umin" | b"umax" => (Integers, false),
            b"fadd" | b"fmul" => (Floats, true),
            b"fmin" | b"fmax" | b"fminimum" | b"fmaximum" => (Floats, false),
            _ => return Err(unknown(&[b"vector.reduce.", operation].concat())),
        };
        let ([vector], count) = self.alike(args.get(usize::from(has_start)..).unwrap_or(&[]), class)?;
        let mut whole = vector.lane(0);
        if has_start {
            whole.limbs[0] = self.part(&args[0], Ty::Scalar(whole.ty))?;
        }
        for lane in u32::from(!has_start)..count {
            whole = combine(&mut self.out, operation, &whole, &vector.lane(lane));
        }
        Ok(whole.into())
    }
}

/// The operations that are both intrinsics on two numbers and reductions, under either name.
fn combine(out: &mut Builder, name: &[u8], a: &Number, b: &Number) -> Number {
    let order = if name.windows(2).any(|letters| letters == b"ax") { FloatGreater } else { FloatLess };
    let float = match name {
        b"add" => return out.integer(Add, a, b),
        b"mul" => return out.integer(Mul, a, b),
        b"and" => return out.integer(BinaryOp::And, a, b),
        b"or" => return out.integer(BinaryOp::Or, a, b),
        b"xor" => return out.integer(BinaryOp::Xor, a, b),
        b"smin" => return out.keep(SignedLess, a, b),
        b"smax" => return out.keep(SignedGreater, a, b),
        b"umin" => return out.keep(UnsignedLess, a, b),
        b"umax" => return out.keep(UnsignedGreater, a, b),
        b"fadd" => out.binary(Add, a.low(), b.low()),
        b"fmul" => out.binary(Mul, a.low(), b.low()),
        b"minnum" | b"maxnum" | b"fmin" | b"fmax" => out.keep_number(order, a.low(), b.low()),
        b"minimumnum" | b"maximumnum" => out.keep_signed_number(order, a.low(), b.low()),
        _ => out.keep_nan(order, a.low(), b.low()),
    };
    Number::single(a.ty, float)
}

#[cold]
fn unknown(name: &[u8]) -> Diagnostic {
    let help = match name.split(|&byte| byte == b'.').next() {
        Some(b"x86") => "build for x86-64-v3 or less, without MMX, or link that code as an object",
        _ => LINK_AN_OBJECT,
    };
    unsupported(format_args!("the intrinsic `llvm.{}`", shown(name)), help)
}
