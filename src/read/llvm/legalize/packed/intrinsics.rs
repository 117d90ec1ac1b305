//! The general intrinsics that have a vector form, and those on scalars that an extension has an instruction for.

use super::memory::Spread;
use super::{Packed, is_mask, lane_of};
use crate::base::Result;
use crate::ir::{BinaryOp, Condition, Extension, Features, Lane, Lanes, UnaryOp, VectorOp};
use crate::read::llvm::legalize::arithmetic::{Builder, Limbs, Number};
use crate::read::llvm::legalize::{Datum, Legalizer};
use crate::read::llvm::syntax::Operand;
use crate::read::llvm::types::{Scalar, Ty};

/// The one operation that an intrinsic is.
fn operation(name: &[u8]) -> Option<VectorOp> {
    use VectorOp::*;
    Some(match name {
        b"smin" => Min,
        b"smax" => Max,
        b"umin" => UnsignedMin,
        b"umax" => UnsignedMax,
        b"sadd.sat" => AddSaturated,
        b"ssub.sat" => SubSaturated,
        b"uadd.sat" => UnsignedAddSaturated,
        b"usub.sat" => UnsignedSubSaturated,
        b"abs" | b"fabs" => Abs,
        b"sqrt" => Sqrt,
        b"fma" | b"fmuladd" => MulAdd,
        b"roundeven" => Nearest,
        b"floor" => Floor,
        b"ceil" => Ceiling,
        b"trunc" => Truncate,
        _ => return None,
    })
}

impl Legalizer<'_> {
    /// Gives `None` for what must go lane by lane.
    #[inline]
    pub(in crate::read::llvm::legalize) fn packed_intrinsic(
        &mut self,
        name: &[u8],
        args: &[Operand],
        result: Ty,
    ) -> Result<Option<Datum>> {
        Ok(match (name.strip_prefix(b"masked."), args.first().map(|arg| arg.ty)) {
            (Some(b"load"), _) => Some(self.masked_load(Spread::InPlace, args)?),
            (Some(b"expandload"), _) => Some(self.masked_load(Spread::Dense, args)?),
            (Some(b"gather"), _) => Some(self.masked_load(Spread::Scattered, args)?),
            (Some(b"store"), _) => Some(self.masked_store(Spread::InPlace, args)?),
            (Some(b"compressstore"), _) => Some(self.masked_store(Spread::Dense, args)?),
            (Some(b"scatter"), _) => Some(self.masked_store(Spread::Scattered, args)?),
            _ if let Some(name) = name.strip_prefix(b"x86.") => self.x86_intrinsic(name, args, result)?,
            (_, Some(Ty::Scalar(scalar @ (Scalar::Float | Scalar::Double)))) => {
                self.on_one_float(name, scalar, args)?
            }
            (_, Some(ty)) if self.out.layout_of(ty).is_some() => match name.strip_prefix(b"vector.reduce.") {
                Some(name) => self.packed_reduction(name, &args[0])?,
                None => self.on_lanes(name, args)?.map(|vector| Datum { ty, parts: vector.parts }),
            },
            _ => None,
        })
    }

    fn available(&self, name: &[u8], lanes: Lanes) -> Option<VectorOp> {
        let is_of_integers = matches!(name, b"smin" | b"smax" | b"abs");
        let op = operation(name).filter(|&op| op.accepts(lanes) && self.out.function.features.has(op.needs()))?;
        (!matches!(op, VectorOp::Min | VectorOp::Max | VectorOp::Abs) || is_of_integers != lanes.lane.is_float())
            .then_some(op)
    }

    fn on_one_float(&mut self, name: &[u8], scalar: Scalar, args: &[Operand]) -> Result<Option<Datum>> {
        let Some(lanes) = lane_of(scalar).map(|lane| Lanes::new(lane, lane.ty())) else { return Ok(None) };
        let Some(op) = self.available(name, lanes).filter(|op| op.operands().len() == args.len()) else {
            return Ok(None);
        };
        let args = args.iter().map(|arg| self.part(arg, Ty::Scalar(scalar))).collect::<Result<Limbs>>()?;
        Ok(Some(Number::single(scalar, self.out.vector(op, lanes, &args)).into()))
    }

    fn on_lanes(&mut self, name: &[u8], args: &[Operand]) -> Result<Option<Packed>> {
        use VectorOp::*;
        let Some([first]) = self.packed_alike(args)? else { return Ok(None) };
        let lane = first.layout.lane();
        if let Some(op) = self.available(name, first.layout.lanes) {
            return Ok(match op.operands().len() {
                1 => Some(self.out.each(op, &[&first])),
                2 => self.packed_alike(args)?.map(|[a, b]| self.out.each(op, &[&a, &b])),
                _ => self.packed_alike(args)?.map(|[a, b, c]| self.out.each(op, &[&a, &b, &c])),
            });
        }
        Ok(match name {
            b"fmuladd" => self.packed_of(args, true)?.map(|[a, b, c]| {
                let product = self.out.each(Mul, &[&a, &b]);
                self.out.each(Add, &[&product, &c])
            }),
            b"copysign" => self.packed_of(args, true)?.map(|[a, b]| {
                let signs = self.out.packed_constant(a.layout, |_| lane.sign_bit());
                self.out.each(Blend, &[&signs, &b, &a])
            }),
            b"minnum" | b"maxnum" => self.packed_of(args, true)?.map(|[a, b]| {
                let chosen = self.out.each(if name == b"minnum" { Min } else { Max }, &[&b, &a]);
                let is_nan = self.out.each(Unordered, &[&a, &a]);
                self.out.each(Blend, &[&is_nan, &b, &chosen])
            }),
            _ if lane.is_float() => None,
            b"uadd.sat" => self.packed_alike(args)?.map(|[a, b]| {
                let room = self.out.each_with(Xor, &b, u64::MAX);
                let most = self.out.each(UnsignedMin, &[&a, &room]);
                self.out.each(Add, &[&most, &b])
            }),
            b"usub.sat" => self.packed_alike(args)?.map(|[a, b]| {
                let least = self.out.each(UnsignedMax, &[&a, &b]);
                self.out.each(Sub, &[&least, &b])
            }),
            b"bswap" => Some(self.out.within_lanes(first, |byte| lane.bytes() - 1 - byte)),
            b"fshl" | b"fshr" => self
                .packed_alike(args)?
                .and_then(|[a, b, counts]| self.out.funnel_lanes(name == b"fshl", a, &b, &counts)),
            _ => None,
        })
    }

    fn packed_reduction(&mut self, name: &[u8], operand: &Operand) -> Result<Option<Datum>> {
        use VectorOp::*;
        let (Some((scalar @ Scalar::Int(_), count)), vector) = (operand.ty.lanes(), self.packed(operand)?) else {
            return Ok(None);
        };
        let (layout, lane) = (vector.layout, vector.layout.lane());
        if is_mask(operand.ty) {
            if count > 64 || !matches!(name, b"and" | b"or" | b"xor") {
                return Ok(None);
            }
            let bits = self.out.mask_bits(&vector);
            let bits = self.out.extend(bits, count, Extension::Zero);
            let verdict = match name {
                b"and" => self.out.test_with(Condition::Equal, bits, u64::MAX >> (64 - count)),
                b"or" => self.out.test_with(Condition::NotEqual, bits, 0),
                _ => self.out.unary(UnaryOp::CountOnes, self.out.type_of(bits), bits),
            };
            return Ok(Some(Number::bool(self.out.reinterpret(verdict, scalar.part_type())).into()));
        }
        let (op, neutral) = match name {
            b"add" => (ReduceAdd, 0),
            b"mul" => (ReduceMul, 1),
            b"and" => (ReduceAnd, u64::MAX),
            b"or" => (ReduceOr, 0),
            b"xor" => (ReduceXor, 0),
            b"smin" => (ReduceMin, lane.sign_bit() - 1),
            b"smax" => (ReduceMax, lane.sign_bit()),
            b"umin" => (ReduceUnsignedMin, u64::MAX),
            b"umax" => (ReduceUnsignedMax, 0),
            _ => return Ok(None),
        };
        let real = self.out.packed_constant(layout, |index| if index < layout.count { u64::MAX } else { 0 });
        let filler = self.out.packed_constant(layout, |_| neutral);
        let parts = self.out.each(Blend, &[&real, &vector, &filler]).parts;
        let step = op.reduces_by().expect("it is a reduction");
        let whole =
            parts[1..].iter().fold(parts[0], |whole, &part| self.out.vector(step, layout.lanes, &[whole, part]));
        Ok(Some(Number::single(scalar, self.out.vector(op, layout.lanes, &[whole])).into()))
    }
}

impl Builder {
    /// Rearranges the bytes of each lane alike.
    fn within_lanes(&mut self, vector: Packed, from: impl Fn(usize) -> usize) -> Packed {
        let lane = vector.layout.lane();
        let (bytes, size) = (self.recut(vector, Lane::I8), lane.bytes());
        let moved = self.rearrange(bytes.layout, |index| bytes.pick(index / size * size + from(index % size)));
        self.recut(moved, lane)
    }

    fn funnel_lanes(&mut self, is_left: bool, high: Packed, low: &Packed, counts: &Packed) -> Option<Packed> {
        let (width, size) = (u64::from(high.layout.lane().bits()), high.layout.lane().bytes());
        let counts = self.each_with(VectorOp::And, counts, width - 1);
        // A shift by the whole width gives zero.
        let widths = self.packed_constant(high.layout, |_| width);
        let rest = self.each(VectorOp::Sub, &[&widths, &counts]);
        let (up, down) = if is_left { (counts, rest) } else { (rest, counts) };
        let unit = if self.function.features.has(Features::SSSE3) { 8 } else { 16 };
        if let Some(bits) = self.uniform(&down).filter(|bits| bits % unit == 0 && high.parts == low.parts) {
            return Some(self.within_lanes(high, |byte| (byte + bits as usize / 8) % size));
        }
        let (upper, lower) =
            (self.on_integers(BinaryOp::ShiftLeft, &high, &up)?, self.on_integers(BinaryOp::ShiftRight, low, &down)?);
        Some(self.each(VectorOp::Or, &[&upper, &lower]))
    }
}
