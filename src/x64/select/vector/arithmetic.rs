//! Arithmetic, shifts and comparisons of lanes: one instruction where there is one, and otherwise a few on whole vectors.

use super::emit::Emitter;
use crate::ir::{Extension, Features, Lane, Lanes, VectorOp};
use crate::regalloc::VReg;
use crate::x64::assembler::simd::{self, Family, Row};
use crate::x64::machine::{Count, Input};

/// For `pshufd`: the upper half of each 64 bits twice, and the two halves exchanged.
const UPPER_HALVES: u8 = 0b11_11_01_01;
const SWAPPED_HALVES: u8 = 0b10_11_00_01;

fn family(op: VectorOp, lane: Lane) -> Option<&'static Family> {
    use VectorOp::*;
    Some(match op {
        Add => &simd::ADD,
        Sub => &simd::SUB,
        Mul => &simd::MUL,
        Div => &simd::DIV,
        Average => &simd::AVERAGE,
        DotProduct => &simd::DOT_PRODUCT,
        SumDifferences => &simd::SUM_DIFFERENCES,
        AddSaturated => &simd::ADD_SATURATED,
        SubSaturated => &simd::SUB_SATURATED,
        UnsignedAddSaturated => &simd::UNSIGNED_ADD_SATURATED,
        UnsignedSubSaturated => &simd::UNSIGNED_SUB_SATURATED,
        Min if lane.is_float() => &simd::FLOAT_MIN,
        Max if lane.is_float() => &simd::FLOAT_MAX,
        Min => &simd::MIN,
        Max => &simd::MAX,
        UnsignedMin => &simd::UNSIGNED_MIN,
        UnsignedMax => &simd::UNSIGNED_MAX,
        ShiftEachLeft => &simd::EACH_LEFT,
        ShiftEachRight => &simd::EACH_RIGHT,
        Equal => &simd::EQUAL,
        Greater => &simd::GREATER,
        _ => return None,
    })
}

impl Emitter<'_, '_> {
    /// The one instruction for an operation on two vectors, if there is one.
    pub fn instruction_for(&self, op: VectorOp, lane: Lane) -> Option<&'static Row> {
        let bits = if self.prefers_floats() { Lane::F32 } else { Lane::I64 };
        match op {
            VectorOp::And => Some(simd::AND.of(bits)),
            VectorOp::Or => Some(simd::OR.of(bits)),
            VectorOp::Xor => Some(simd::XOR.of(bits)),
            VectorOp::ShiftEachRightSigned if lane == Lane::I32 && self.has(Features::AVX2) => Some(&simd::PSRAVD),
            _ => self.find(family(op, lane)?, lane),
        }
    }

    /// Any operation that makes each lane from the same lane of two vectors.
    pub fn lanewise(&mut self, op: VectorOp, lane: Lane, a: VReg, b: VReg) -> VReg {
        use VectorOp::*;
        if let Some(row) = self.instruction_for(op, lane) {
            return self.binary(row, a, b);
        }
        match op {
            _ if lane.is_float() => self.compare_floats(op, lane, a, b, false),
            Mul => self.multiply(lane, a, b),
            UnsignedMin | UnsignedMax if lane == Lane::I16 => {
                let excess = self.lanewise(UnsignedSubSaturated, lane, a, b);
                if op == UnsignedMin {
                    self.lanewise(Sub, lane, a, excess)
                } else {
                    self.lanewise(Add, lane, excess, b)
                }
            }
            Min | Max | UnsignedMin | UnsignedMax => {
                let is_greater =
                    self.lanewise(if matches!(op, Min | Max) { Greater } else { UnsignedGreater }, lane, a, b);
                let (if_set, if_clear) = if matches!(op, Max | UnsignedMax) { (a, b) } else { (b, a) };
                self.blend(Some(lane), is_greater, if_set, if_clear)
            }
            ShiftEachRightSigned => {
                self.with_signs_flipped(lane, a, |this, a| this.lanewise(ShiftEachRight, lane, a, b))
            }
            ShiftEachLeft => self.shift_each(ShiftLeft, lane, a, b),
            ShiftEachRight => self.shift_each(ShiftRight, lane, a, b),
            _ => self.compare_integers(op, lane, a, b),
        }
    }

    pub fn compare_floats(&mut self, op: VectorOp, lane: Lane, a: VReg, b: VReg, is_negated: bool) -> VReg {
        let (predicate, a, b) = match op {
            VectorOp::Equal => (0, a, b),
            VectorOp::Greater => (1, b, a),
            VectorOp::GreaterEqual => (2, b, a),
            VectorOp::Unordered => (3, a, b),
            VectorOp::NotEqual => (4, a, b),
            VectorOp::Ordered => (7, a, b),
            _ => unreachable!("{op:?} has an instruction for floats"),
        };
        self.binary_with(simd::COMPARE.of(lane), a, b, if is_negated { predicate ^ 4 } else { predicate })
    }

    fn compare_integers(&mut self, op: VectorOp, lane: Lane, a: VReg, b: VReg) -> VReg {
        use VectorOp::*;
        let opposite = match op {
            Equal => {
                let halves = self.lanewise(Equal, Lane::I32, a, b);
                let swapped = self.unary_with(&simd::PSHUFD, halves, SWAPPED_HALVES);
                return self.and(halves, swapped);
            }
            // Where the upper halves are equal, the subtraction's borrow fills them.
            Greater => {
                let (is_equal, borrow) = (self.lanewise(Equal, Lane::I32, a, b), self.lanewise(Sub, lane, b, a));
                let (by_lower, by_upper) = (self.and(is_equal, borrow), self.lanewise(Greater, Lane::I32, a, b));
                let verdict = self.or(by_lower, by_upper);
                return self.unary_with(&simd::PSHUFD, verdict, UPPER_HALVES);
            }
            UnsignedGreater => {
                let [a, b] = [a, b].map(|operand| self.flip(lane, operand, lane.sign_bit()));
                return self.lanewise(Greater, lane, a, b);
            }
            UnsignedGreaterEqual if let Some(row) = self.instruction_for(UnsignedMax, lane) => {
                let greatest = self.binary(row, a, b);
                return self.lanewise(Equal, lane, greatest, a);
            }
            NotEqual => self.lanewise(Equal, lane, a, b),
            GreaterEqual => self.lanewise(Greater, lane, b, a),
            UnsignedGreaterEqual => self.lanewise(UnsignedGreater, lane, b, a),
            _ => unreachable!("{op:?} has an instruction"),
        };
        self.not(opposite)
    }

    fn multiply(&mut self, lane: Lane, a: VReg, b: VReg) -> VReg {
        use VectorOp::*;
        match lane {
            // The even and the odd bytes take turns.
            Lane::I8 => {
                let even = self.lanewise(Mul, Lane::I16, a, b);
                let (a, b) = (self.shift_by(ShiftRight, Lane::I16, a, 8), self.keep(Lane::I16, b, 0xff00));
                let (even, odd) = (self.keep(Lane::I16, even, 0xff), self.lanewise(Mul, Lane::I16, a, b));
                self.or(even, odd)
            }
            Lane::I32 => {
                let even = self.binary(&simd::PMULUDQ, a, b);
                let [a, b] = [a, b].map(|operand| self.unary_with(&simd::PSHUFD, operand, UPPER_HALVES));
                let odd = self.binary(&simd::PMULUDQ, a, b);
                let [even, odd] = [even, odd].map(|products| self.unary_with(&simd::PSHUFD, products, 0b10_00));
                self.binary(simd::UNPACK_LOW.of(lane), even, odd)
            }
            _ => {
                let [first, second] = [(a, b), (b, a)].map(|(upper, lower)| {
                    let upper = self.shift_by(ShiftRight, lane, upper, 32);
                    self.binary(&simd::PMULUDQ, upper, lower)
                });
                let cross = self.lanewise(Add, lane, first, second);
                let (cross, low) = (self.shift_by(ShiftLeft, lane, cross, 32), self.binary(&simd::PMULUDQ, a, b));
                self.lanewise(Add, lane, cross, low)
            }
        }
    }

    /// A mask of the negative lanes.
    pub fn negative(&mut self, lane: Lane, vector: VReg) -> VReg {
        if let Some(greater) = self.find(&simd::GREATER, lane) {
            let zero = self.zero();
            return self.binary(greater, zero, vector);
        }
        let halves = self.unary_with(&simd::PSHUFD, vector, UPPER_HALVES);
        self.shift_by(VectorOp::ShiftRightSigned, Lane::I32, halves, 31)
    }

    pub fn magnitude(&mut self, lane: Lane, vector: VReg) -> VReg {
        if lane.is_float() {
            return self.keep(lane, vector, !lane.sign_bit());
        } else if let Some(row) = self.find(&simd::ABS, lane) {
            return self.unary(row, vector);
        }
        let negative = self.negative(lane, vector);
        let flipped = self.xor(vector, negative);
        self.lanewise(VectorOp::Sub, lane, flipped, negative)
    }

    /// Turns a logical shift into an arithmetic one.
    fn with_signs_flipped(&mut self, lane: Lane, vector: VReg, shift: impl FnOnce(&mut Self, VReg) -> VReg) -> VReg {
        let negative = self.negative(lane, vector);
        let flipped = self.xor(vector, negative);
        let shifted = shift(self, flipped);
        self.xor(shifted, negative)
    }

    pub fn shift_by(&mut self, op: VectorOp, lane: Lane, vector: VReg, count: u8) -> VReg {
        self.shift(op, lane, vector, Count::Immediate(count))
    }

    /// A count in a register is the low 64 bits of a vector.
    pub fn shift(&mut self, op: VectorOp, lane: Lane, vector: VReg, count: Count) -> VReg {
        use VectorOp::*;
        let (by_register, by_immediate) = match op {
            ShiftLeft => (&simd::LEFT, &simd::LEFT_BY),
            ShiftRight => (&simd::RIGHT, &simd::RIGHT_BY),
            _ => (&simd::RIGHT_SIGNED, &simd::RIGHT_SIGNED_BY),
        };
        match count {
            Count::Immediate(count) if let Some(row) = self.find(by_immediate, lane) => {
                self.unary_with(row, vector, count)
            }
            Count::Register(count) if let Some(row) = self.find(by_register, lane) => self.binary(row, vector, count),
            Count::Immediate(count) if op == ShiftRightSigned && u32::from(count) >= lane.bits() - 1 => {
                self.negative(lane, vector)
            }
            _ if op == ShiftRightSigned => {
                self.with_signs_flipped(lane, vector, |this, vector| this.shift(ShiftRight, lane, vector, count))
            }
            // Bytes move in pairs, and then lose what came from their neighbours.
            Count::Immediate(bits) => {
                let pairs = self.shift(op, Lane::I16, vector, count);
                let kept = if op == ShiftLeft {
                    u8::MAX.unbounded_shl(bits.into())
                } else {
                    u8::MAX.unbounded_shr(bits.into())
                };
                self.keep(lane, pairs, kept.into())
            }
            Count::Register(_) => {
                let unspoiled = if op == ShiftLeft { 0x00ff } else { 0xff00 };
                let (first, second) =
                    (self.shift(op, Lane::I16, vector, count), self.keep(Lane::I16, vector, !unspoiled));
                let (first, second) =
                    (self.keep(Lane::I16, first, unspoiled), self.shift(op, Lane::I16, second, count));
                self.or(first, second)
            }
        }
    }

    /// A logical shift of each lane by its own count.
    fn shift_each(&mut self, op: VectorOp, lane: Lane, mut vector: VReg, counts: VReg) -> VReg {
        let known = self.selector.wide_bits(counts).map(|wide| Lanes::new(lane, self.ty).of(wide));
        if let Some(known) = known.filter(|_| op == VectorOp::ShiftLeft) {
            let factors = known.map(|count| 1u64.unbounded_shl(count.min(64) as u32));
            let factors = self.constant(crate::ir::Wide::from_lanes(lane, factors));
            return self.lanewise(VectorOp::Mul, lane, vector, factors);
        }
        // A barrel shifter: each bit of a count decides on one step.
        let lacks = |this: &mut Self, bits: u64| {
            let (masked, zero) = (this.keep(lane, counts, bits), this.zero());
            this.lanewise(VectorOp::Equal, lane, masked, zero)
        };
        for step in (0..lane.bits().ilog2()).map(|bit| 1 << bit) {
            let (stays, shifted) = (lacks(self, step.into()), self.shift_by(op, lane, vector, step));
            vector = self.blend(Some(lane), stays, vector, shifted);
        }
        let is_within = lacks(self, !u64::from(lane.bits() - 1));
        self.and(vector, is_within)
    }

    /// Widens the first lanes of a 128-bit vector.
    pub fn extend(&mut self, extension: Extension, from: Lane, to: Lane, vector: VReg) -> VReg {
        if self.lacks_integers() {
            let mut short = self.short();
            let rest = short.unary_with(&simd::PSRLDQ, vector, (16 / to.bytes() * from.bytes()) as u8);
            let [low, high] = [vector, rest].map(|half| short.extend(extension, from, to, half));
            return self.join(low, high);
        } else if self.has(Features::SSE41) {
            return self.unary(extending(extension, from, to), Input::Register(vector));
        } else if from == to {
            return vector;
        }
        let upper = if extension == Extension::Sign { self.negative(from, vector) } else { self.zero() };
        let wider = self.binary(simd::UNPACK_LOW.of(from), vector, upper);
        self.extend(extension, Lane::of_bytes(2 * from.bytes()), to, wider)
    }
}

fn extending(extension: Extension, from: Lane, to: Lane) -> &'static Row {
    let families = match extension {
        Extension::Sign => [&simd::SIGN_EXTEND_BYTES, &simd::SIGN_EXTEND_HALVES, &simd::SIGN_EXTEND_WORDS],
        Extension::Zero => [&simd::ZERO_EXTEND_BYTES, &simd::ZERO_EXTEND_HALVES, &simd::ZERO_EXTEND_WORDS],
    };
    families[from as usize].of(to)
}
