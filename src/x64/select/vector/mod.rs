//! Selects vector operations. This file looks at the IR, for what one instruction can do of several operations. The others
//! see only virtual registers.

mod arithmetic;
mod emit;
mod lanes;
mod shuffle;

use smallvec::SmallVec;

use super::Selector;
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{Cell, Extension, Features, Inst, Lane, Lanes, Type, Value, VectorOp, Wide};
use crate::regalloc::VReg;
use crate::x64::assembler::{Operands, Size, simd};
use crate::x64::machine::{Count, Input, Op};
use emit::Emitter;
use shuffle::Pick;

/// How many bitwise operations are searched for the comparisons that a mask comes from.
const MASK_DEPTH: u32 = 3;

#[cold]
pub fn lacking(what: impl std::fmt::Display, features: Features) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, format!("{what} needs `{features}`, which this function may not use"))
        .help(format!("write `target \"{features}\"` after its parameters, or build with `-march=x86-64-v3`"))
}

impl Selector<'_> {
    pub(super) fn select_vector(&mut self, value: Value, op: VectorOp, lanes: Lanes, args: [Value; 3]) -> Result<()> {
        let needs = op.needs() | if lanes.ty == Type::V256 { Features::AVX } else { Features::BASELINE };
        if !self.machine.features.has(needs) {
            return Err(lacking(format_args!("`{}.{lanes}`", op.spelling()), needs).at(self.position));
        }
        let mut emitter = Emitter { selector: self, ty: lanes.ty, is_float: lanes.lane.is_float() };
        let Some(ty) = op.result_type(lanes) else {
            let (stored, mask) = (emitter.vreg(args[0]), emitter.vreg(args[1]));
            let address = emitter.selector.address(args[2], 0);
            emitter.masked_store(lanes.lane, stored, mask, address);
            return Ok(());
        };
        // The allocator gives both the same register, so the copy costs nothing.
        let (arg, result) = (emitter.operation(op, lanes, args), self.vreg(value));
        self.emit(Op::Copy { result, arg, size: ty.into() });
        Ok(())
    }
}

impl Emitter<'_, '_> {
    fn vreg(&mut self, value: Value) -> VReg {
        self.selector.vreg(value)
    }

    /// The older encodings fault on memory that is not aligned, so only VEX absorbs a load.
    fn input(&mut self, value: Value) -> Input {
        if self.has(Features::AVX) { self.selector.input(value) } else { self.selector.register_input(value) }
    }

    fn made_by(&self, value: Value, wanted: VectorOp) -> Option<(Lane, [Value; 3])> {
        match self.selector.function[value] {
            Inst::Vector { op, lanes, args } if op == wanted => Some((lanes.lane, args)),
            _ => None,
        }
    }

    fn is_splat_of(&self, value: Value, lane: Lane, bits: u64) -> bool {
        self.selector.function.as_wide(value) == Some(Lanes::new(lane, self.ty).splat(bits))
    }

    /// What a value is the complement of.
    fn complemented(&self, value: Value) -> Option<Value> {
        let (_, [arg, bits, _]) = self.made_by(value, VectorOp::Xor)?;
        self.is_splat_of(bits, Lane::I64, u64::MAX).then_some(arg)
    }

    /// The narrowest lanes within which all of a value's bits are known to be the same.
    fn mask_lane(&self, value: Value, depth: u32) -> Option<Lane> {
        use VectorOp::*;
        match self.selector.function[value] {
            Inst::Vector { op, lanes, .. } if op.is_comparison() => Some(lanes.lane),
            Inst::Vector { op: And | Or | Xor, args: [a, b, _], .. } => {
                let depth = depth.checked_sub(1)?;
                [self.mask_lane(a, depth)?, self.mask_lane(b, depth)?].into_iter().min_by_key(|lane| lane.bytes())
            }
            _ => self.is_splat_of(value, Lane::I64, u64::MAX).then_some(Lane::I64),
        }
    }

    fn operation(&mut self, op: VectorOp, lanes: Lanes, [a, b, c]: [Value; 3]) -> VReg {
        use VectorOp::*;
        let (lane, function, size) = (lanes.lane, self.selector.function, Size::from(lanes.ty));
        let index = |value: Value| function.as_constant(value).expect("a lane's number is a constant") as usize;
        match op {
            Splat => {
                let scalar = self.vreg(a);
                self.broadcast(lane, scalar)
            }
            Insert => self.insertions(lanes, a, b, index(c)),
            Shuffle => {
                let (count, indices) = (lanes.count(), function.as_wide(c).expect("a shuffle's lanes are constants"));
                let is_used = |source: usize| lanes.of(indices).any(|from| from as usize / count == source);
                let sources = [0, 1].map(|source| is_used(source).then(|| self.vreg([a, b][source])));
                self.shuffle_lanes(lane, |place| {
                    let from = indices.lane(lane, place) as usize;
                    match sources.get(from / count) {
                        Some(_)
                            if function
                                .as_wide([a, b][from / count])
                                .is_some_and(|it| it.lane(lane, from % count) == 0) =>
                        {
                            Pick::Zero
                        }
                        Some(&Some(source)) => Pick::From(source, from % count),
                        _ => Pick::Any,
                    }
                })
            }
            SignExtend | ZeroExtend => {
                let (mut from, mut arg) = (lane, a);
                while let Some((inner, args)) = self.made_by(arg, op)
                    && 2 * inner.bytes() == from.bytes()
                    && self.selector.is_private(arg)
                {
                    (from, arg) = (inner, args[0]);
                }
                let (arg, extension) =
                    (self.vreg(arg), if op == SignExtend { Extension::Sign } else { Extension::Zero });
                self.extend(extension, Lane::of_bytes(from.bytes() / 2), lane, arg)
            }
            ShiftLeft | ShiftRight | ShiftRightSigned => {
                let count = match function.as_constant(b) {
                    Some(count) => Count::Immediate(count.min(64) as u8),
                    None => {
                        let count = self.vreg(b);
                        Count::Register(self.seed(Lane::I32, count))
                    }
                };
                let vector = self.vreg(a);
                self.shift(op, lane, vector, count)
            }
            MulAdd => {
                let row = if lanes.count() == 1 { &simd::MUL_ADD_SCALAR } else { &simd::MUL_ADD }.of(lane);
                let ([lhs, rhs, addend], result) =
                    ([a, b, c].map(|arg| self.vreg(arg)), self.selector.temporary_of(self.ty));
                self.selector.emit(Op::MultiplyAdd { row, result, lhs, rhs, addend, size });
                result
            }
            Blend => {
                let (a, b, c) = self.complemented(a).map_or((a, b, c), |opposite| (opposite, c, b));
                let [mask, if_set, if_clear] = [a, b, c].map(|arg| self.vreg(arg));
                self.blend(self.mask_lane(a, MASK_DEPTH), mask, if_set, if_clear)
            }
            MaskedLoad => {
                let (mask, address) = (self.vreg(a), self.selector.address(b, 0));
                self.masked_load(lane, mask, address)
            }
            Extract => {
                let vector = self.vreg(a);
                self.extract(lane, vector, index(b))
            }
            // The sign is all that this comparison looks at.
            Signs
                if let Some((own, [zero, arg, _])) = self.made_by(a, Greater)
                    && own == lane
                    && !own.is_float()
                    && self.is_splat_of(zero, lane, 0) =>
            {
                let vector = self.vreg(arg);
                self.signs(lane, vector)
            }
            _ if op.operands().len() == 1 => {
                let vector = self.vreg(a);
                self.of_one(op, lanes, vector)
            }
            _ => self.of_two(op, lane, a, b),
        }
    }

    fn of_one(&mut self, op: VectorOp, lanes: Lanes, vector: VReg) -> VReg {
        use VectorOp::*;
        let lane = lanes.lane;
        match op {
            Abs => self.magnitude(lane, vector),
            Sqrt => self.unary(simd::SQRT.of(lane), vector),
            Nearest | Floor | Ceiling | Truncate => {
                // They are in the order of their encodings, and the next bit keeps the inexact flag clear.
                let mode = (op as u8 - Nearest as u8) | 8;
                match lanes.count() {
                    1 => {
                        let whole = self.seed(lane, vector);
                        self.short().binary_with(simd::ROUND_SCALAR.of(lane), whole, whole, mode)
                    }
                    _ => self.unary_with(simd::ROUND.of(lane), vector, mode),
                }
            }
            Signs => self.signs(lane, vector),
            FloatExtend => self.unary(&simd::CVTPS2PD, vector),
            WordsToSingles => self.unary(&simd::CVTDQ2PS, vector),
            WordsToDoubles => self.unary(&simd::CVTDQ2PD, vector),
            SinglesToWords => self.unary(&simd::CVTTPS2DQ, vector),
            FloatTruncate => self.narrowing(&simd::CVTPD2PS, vector, None),
            DoublesToWords => self.narrowing(&simd::CVTTPD2DQ, vector, None),
            Low => vector,
            High => self.high(vector),
            _ => self.reduce(op.reduces_by().expect("the rest are reductions"), lane, vector),
        }
    }

    fn of_two(&mut self, op: VectorOp, lane: Lane, mut a: Value, mut b: Value) -> VReg {
        use VectorOp::*;
        match op {
            And if let Some((absent, present)) =
                self.complemented(a).zip(Some(b)).or(self.complemented(b).zip(Some(a))) =>
            {
                let (absent, present) = (self.vreg(absent), self.input(present));
                return self.bitwise(&simd::AND_NOT, absent, present);
            }
            Xor if let Inst::Vector { op, lanes, args } = self.selector.function[a]
                && op.is_comparison()
                && lanes.lane.is_float()
                && self.is_splat_of(b, Lane::I64, u64::MAX)
                && self.selector.is_private(a) =>
            {
                let (a, b) = (self.vreg(args[0]), self.vreg(args[1]));
                return self.compare_floats(op, lanes.lane, a, b, true);
            }
            Pack | UnsignedPack => {
                let (a, b) = (self.vreg(a), self.vreg(b));
                let packed = self.binary(if op == Pack { &simd::PACK } else { &simd::UNSIGNED_PACK }.of(lane), a, b);
                // The instruction packs each 128 bits by themselves.
                let order = if self.is_long() { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
                return self.shuffle_lanes(Lane::I64, |place| Pick::From(packed, order[place]));
            }
            Mul if lane == Lane::I64 => {
                let signed = self.has(Features::SSE41).then_some((Extension::Sign, &simd::PMULDQ));
                for (extension, row) in [(Extension::Zero, &simd::PMULUDQ)].into_iter().chain(signed) {
                    if let Some((a, b)) = self.lower_halves(a, extension).zip(self.lower_halves(b, extension)) {
                        let (a, b) = (self.vreg(a), self.vreg(b));
                        return self.binary(row, a, b);
                    }
                }
            }
            _ => {}
        }
        let Some(row) = self.instruction_for(op, lane) else {
            let (a, b) = (self.vreg(a), self.vreg(b));
            return if op == Join { self.join(a, b) } else { self.lanewise(op, lane, a, b) };
        };
        if row.opcode.operands == Operands::Commutative && self.selector.foldable_whole(a).is_some() {
            (a, b) = (b, a);
        }
        let (lhs, rhs) = (self.vreg(a), self.input(b));
        self.binary(row, lhs, rhs)
    }

    /// If each 64-bit lane of a value is the extension of 32 bits: a vector that has those in the same places.
    fn lower_halves(&self, value: Value, extension: Extension) -> Option<Value> {
        use VectorOp::*;
        let function = self.selector.function;
        if let Some(wide) = function.as_wide(value) {
            return wide.0.iter().all(|&bits| Cell::I32.extend(bits, extension) == bits).then_some(value);
        }
        let Inst::Vector { op, lanes, args: [arg, other, _] } = function[value] else { return None };
        let count = |count: Value| function.as_constant(count).unwrap_or(0);
        match (op, extension) {
            (And, Extension::Zero) if self.is_splat_of(other, Lane::I64, u32::MAX.into()) => Some(arg),
            (And, Extension::Zero) => {
                function.as_wide(other).and_then(|_| self.lower_halves(other, extension)).and(Some(value))
            }
            _ if lanes.lane != Lane::I64 => None,
            (ShiftRightSigned, Extension::Sign)
                if let Some((Lane::I64, [inner, by, _])) = self.made_by(arg, ShiftLeft)
                    && [count(by), count(other)] == [32; 2] =>
            {
                Some(inner)
            }
            (ShiftRight, Extension::Zero) | (ShiftRightSigned, Extension::Sign) => {
                (count(other) >= 32).then_some(value)
            }
            (ZeroExtend, Extension::Zero) | (SignExtend, Extension::Sign) => Some(value),
            _ => None,
        }
    }

    /// An insertion, together with those before it if they make a whole vector.
    fn insertions(&mut self, lanes: Lanes, vector: Value, scalar: Value, index: usize) -> VReg {
        let (lane, function) = (lanes.lane, self.selector.function);
        if index == 0 && !self.is_long() && lane.bytes() >= 4 && function.as_wide(vector) == Some(Wide::ZERO) {
            // These moves clear the rest of the register.
            let (cell, from) = (if lane.bytes() == 4 { Cell::F32 } else { Cell::F64 }, self.selector.input(scalar));
            match from {
                Input::Memory(address) => {
                    let result = self.selector.temporary_of(self.ty);
                    self.selector.load(result, cell.into(), cell, Extension::Zero, address);
                    return result;
                }
                Input::Register(scalar) if !lane.is_float() => return self.seed(lane, scalar),
                _ => {}
            }
        }
        let (mut scalars, mut rest) = (SmallVec::<[Value; 32]>::from_slice(&[scalar]), vector);
        while let Some((own, [earlier, scalar, at])) = self.made_by(rest, VectorOp::Insert)
            && own == lane
            && function.as_constant(at) == index.checked_sub(scalars.len()).map(|place| place as u64)
            && self.selector.is_private(rest)
        {
            scalars.push(scalar);
            rest = earlier;
        }
        if scalars.len() == lanes.count()
            && (self.is_long() || self.find(&simd::INSERT, lane).is_none() || lane.bytes() == 8)
        {
            let scalars: SmallVec<[VReg; 32]> = scalars.iter().rev().map(|&scalar| self.vreg(scalar)).collect();
            return self.build(lane, &scalars);
        }
        let (vector, scalar) = (self.vreg(vector), self.vreg(scalar));
        self.insert(lane, vector, scalar, index)
    }
}
