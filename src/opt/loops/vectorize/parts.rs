//! Drafts operations on a row of vectors, which together have one lane for each round, and counts what they cost.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::range::Range;
use crate::ir::{Extension, Features, Inst, Lane, Lanes, Type, Value, VectorOp, Wide};
use crate::opt::loops::draft::Draft;

pub type Parts = SmallVec<[Value; 4]>;

#[derive(Clone, Copy)]
pub struct Format {
    pub ty: Type,
    /// How many rounds run side by side. Where that leaves lanes over, they hold anything, but those of floats never do.
    pub width: usize,
    /// No lanes are narrower.
    pub narrowest: usize,
}

/// Lanes of integers are named by their size in bytes.
pub struct Emitter<'d, 'f> {
    pub draft: &'d mut Draft<'f>,
    pub ty: Type,
    pub width: usize,
    pub narrowest: usize,
    /// About how many instructions each pass through the vector loop takes so far.
    pub cost: usize,
    counted: FxHashSet<Value>,
}

impl<'d, 'f> Emitter<'d, 'f> {
    pub fn new(draft: &'d mut Draft<'f>, Format { ty, width, narrowest }: Format) -> Self {
        Self { draft, ty, width, narrowest, cost: 0, counted: FxHashSet::default() }
    }

    pub fn has(&self, features: Features) -> bool {
        self.draft.function.features.has(features)
    }

    /// How many vectors it takes for lanes of a size.
    pub fn count(&self, size: usize) -> usize {
        (8 * size * self.width).div_ceil(self.ty.bits() as usize)
    }

    /// With zeros in the lanes that are left over.
    pub fn cleared(&mut self, parts: Parts, size: usize) -> Parts {
        let used = size * self.width;
        let mask = self.constant(1, (0..).map(|byte| -i64::from(byte < used)));
        self.each_with(VectorOp::And, Lane::I64, &parts, mask)
    }

    pub fn op(&mut self, op: VectorOp, lane: Lane, operands: &[Value]) -> Value {
        let value = self.draft.vector(op, Lanes::new(lane, self.ty), operands);
        if self.draft.varies(value)
            && let Inst::Vector { op, lanes, .. } = self.draft.function[value]
            && self.counted.insert(value)
        {
            self.cost += self.cost_of(op, lanes.lane);
        }
        value
    }

    /// How many instructions selection makes of an operation.
    pub fn cost_of(&self, op: VectorOp, lane: Lane) -> usize {
        use VectorOp::*;
        let unless = |features: Features, cost: usize| if self.has(features) { 1 } else { cost };
        match (op, lane) {
            (Low, _) => 0,
            (Shuffle, _) if self.ty == Type::V256 => 3,
            (Blend, _) => 1 + unless(Features::AVX2, 2),
            (_, Lane::F32 | Lane::F64) | (Min | Max, Lane::I16) | (UnsignedMin | UnsignedMax, Lane::I8) => 1,
            (Mul, Lane::I32) => 1 + unless(Features::SSE41, 6),
            (Mul, Lane::I8 | Lane::I64) => 8,
            (Min | Max | UnsignedMin | UnsignedMax, Lane::I64) => 4 + self.cost_of(Greater, lane),
            (Min | Max | UnsignedMin | UnsignedMax, _) => unless(Features::SSE41, 4),
            (Abs, Lane::I64) | (ShiftRightSigned, Lane::I8 | Lane::I64) => 4,
            (Abs, _) => unless(Features::SSSE3, 3),
            (ShiftLeft | ShiftRight, Lane::I8) => 2,
            (ShiftEachLeft | ShiftEachRight | ShiftEachRightSigned, _) => unless(Features::AVX2, 30),
            (Equal, Lane::I64) => unless(Features::SSE41, 3),
            (Greater, Lane::I64) => unless(Features::SSE42, 7),
            (UnsignedGreater, _) => 1 + self.cost_of(Greater, lane),
            _ => 1,
        }
    }

    pub fn constant(&mut self, size: usize, lanes: impl IntoIterator<Item = i64>) -> Value {
        let bits = Wide::from_lanes(Lane::of_bytes(size), lanes.into_iter().take(32 / size).map(|it| it as u64));
        self.draft.function.wide_constant(self.ty, bits)
    }

    pub fn uniform(&mut self, size: usize, number: i64) -> Value {
        self.constant(size, std::iter::repeat(number))
    }

    /// The low bits of an invariant, in each lane.
    pub fn splat(&mut self, scalar: Value, size: usize) -> Value {
        match self.draft.function.type_of(scalar) {
            Type::F32 => self.op(VectorOp::Splat, Lane::F32, &[scalar]),
            Type::F64 => self.op(VectorOp::Splat, Lane::F64, &[scalar]),
            _ => {
                let scalar = self.draft.resize(scalar, Lane::of_bytes(size).ty());
                self.op(VectorOp::Splat, Lane::of_bytes(size), &[scalar])
            }
        }
    }

    pub fn repeated(&self, vector: Value, size: usize) -> Parts {
        Parts::from_elem(vector, self.count(size))
    }

    /// One operation for each part of its operands.
    pub fn each(&mut self, op: VectorOp, lane: Lane, operands: &[&Parts]) -> Parts {
        let part = |index: usize| self.op(op, lane, &operands.iter().map(|parts| parts[index]).collect::<Parts>());
        (0..operands[0].len()).map(part).collect()
    }

    /// One operation on each part, with the same second operand.
    pub fn each_with(&mut self, op: VectorOp, lane: Lane, parts: &[Value], operand: Value) -> Parts {
        parts.iter().map(|&part| self.op(op, lane, &[part, operand])).collect()
    }

    pub fn each_with_bits(&mut self, op: VectorOp, size: usize, parts: &[Value], bits: i64) -> Parts {
        let operand = self.uniform(size, bits);
        self.each_with(op, Lane::of_bytes(size), parts, operand)
    }

    pub fn shifted(&mut self, op: VectorOp, size: usize, parts: &[Value], count: usize) -> Parts {
        let count = self.draft.constant(Type::I32, count as i64);
        self.each_with(op, Lane::of_bytes(size), parts, count)
    }

    /// Each lane as the extension of its low `kept` bytes.
    pub fn extended_within(&mut self, parts: &[Value], size: usize, kept: usize, extension: Extension) -> Parts {
        if extension == Extension::Zero {
            return self.each_with_bits(VectorOp::And, size, parts, Lane::of_bytes(kept).mask() as i64);
        }
        let raised = self.shifted(VectorOp::ShiftLeft, size, parts, 8 * (size - kept));
        self.shifted(VectorOp::ShiftRightSigned, size, &raised, 8 * (size - kept))
    }

    pub fn shuffle(&mut self, size: usize, a: Value, b: Value, pick: impl Fn(usize, usize) -> usize) -> Value {
        let count = self.ty.bits() as usize / 8 / size;
        let indices = self.constant(size, (0..count).map(|place| pick(place, count) as i64));
        self.op(VectorOp::Shuffle, Lane::of_bytes(size), &[a, b, indices])
    }

    pub fn reversed(&mut self, parts: &[Value], size: usize) -> Parts {
        self.cost += parts.len() * if self.has(Features::SSSE3) { 1 } else { [6, 2, 0, 0][size.ilog2() as usize] };
        parts.iter().rev().map(|&part| self.shuffle(size, part, part, |place, count| count - 1 - place)).collect()
    }

    /// A vector's first half and its second, each at the start of a `V128`.
    pub fn halves(&mut self, vector: Value) -> [Value; 2] {
        match self.ty {
            Type::V256 => [VectorOp::Low, VectorOp::High].map(|op| self.op(op, Lane::I64, &[vector])),
            _ => [vector, self.shuffle(8, vector, vector, |_, _| 1)],
        }
    }

    /// The inverse of [`Self::halves`].
    pub fn joined(&mut self, low: Value, high: Value) -> Value {
        match self.ty {
            Type::V256 => self.op(VectorOp::Join, Lane::I64, &[low, high]),
            _ => self.shuffle(8, low, high, |place, _| 2 * place),
        }
    }

    /// The same numbers in lanes of another size, or their low bytes. To be widened, they must follow from `from` bytes.
    pub fn resized(&mut self, mut parts: Parts, from: usize, to: usize, range: Range) -> Parts {
        if to < from {
            return self.narrowed(parts, from, to, range);
        }
        for size in [1, 2, 4].into_iter().filter(|size| (from..to).contains(size)) {
            parts = parts.into_iter().flat_map(|part| self.widened(part, size, range)).collect();
        }
        parts
    }

    fn widened(&mut self, part: Value, size: usize, range: Range) -> Parts {
        let is_signed = range.0 < 0;
        if self.ty == Type::V256 {
            let op = if is_signed { VectorOp::SignExtend } else { VectorOp::ZeroExtend };
            return self.halves(part).into_iter().map(|half| self.op(op, Lane::of_bytes(2 * size), &[half])).collect();
        }
        let upper = match self.uniform(size, 0) {
            _ if range == Range::MASK => part,
            zero if is_signed => self.op(VectorOp::Greater, Lane::of_bytes(size), &[zero, part]),
            zero => zero,
        };
        self.interleaved(part, upper, size)
    }

    /// The lanes of two vectors in turn.
    pub fn interleaved(&mut self, low: Value, high: Value, size: usize) -> Parts {
        let halves = 0..self.count(2 * size).min(2);
        let pick = |half: usize| move |place: usize, count: usize| place % 2 * count + (half * count + place) / 2;
        halves.map(|half| self.shuffle(size, low, high, pick(half))).collect()
    }

    /// The lower halves of 64-bit lanes, or with `half` 1 the upper ones.
    pub fn words_of(&mut self, parts: &[Value], half: usize) -> Parts {
        parts.chunks(2).map(|pair| self.shuffle(4, pair[0], pair[1], |place, _| 2 * place + half)).collect()
    }

    pub fn byte_swapped(&mut self, parts: &[Value], size: usize) -> Parts {
        let unit = if self.has(Features::SSSE3) { 1 } else { 2 };
        let swapped: Parts =
            parts.iter().map(|&it| self.shuffle(unit, it, it, |place, _| place ^ (size / unit - 1))).collect();
        if unit == 1 {
            return swapped;
        }
        let [high, low] = [VectorOp::ShiftLeft, VectorOp::ShiftRight].map(|op| self.shifted(op, 2, &swapped, 8));
        self.each(VectorOp::Or, Lane::I16, &[&high, &low])
    }

    /// Adds up the bits of ever wider fields.
    pub fn ones_counted(&mut self, mut parts: Parts, size: usize) -> Parts {
        let steps = if size == 8 { 3 } else { 5 };
        for (step, mask) in
            [0x5555_5555, 0x3333_3333, 0x0f0f_0f0f, 0x00ff_00ff, 0xffff].into_iter().enumerate().take(steps)
        {
            let shifted = self.shifted(VectorOp::ShiftRight, 4, &parts, 1 << step);
            let [low, high] = [parts, shifted].map(|it| self.each_with_bits(VectorOp::And, 4, &it, mask));
            parts = self.each(VectorOp::Add, Lane::I32, &[&low, &high]);
        }
        if size == 8 { self.each_with_bits(VectorOp::SumDifferences, 8, &parts, 0) } else { parts }
    }

    /// Packing saturates, so the numbers are first made to fit.
    fn narrowed(&mut self, mut parts: Parts, mut from: usize, to: usize, range: Range) -> Parts {
        if from == 8 {
            parts = self.words_of(&parts, 0);
            from = 4;
        }
        if from == to {
            return parts;
        }
        let extension = if to == 2 || range.fits(1, Extension::Sign) { Extension::Sign } else { Extension::Zero };
        if !range.fits(to, extension) {
            parts = self.extended_within(&parts, from, to, extension);
        }
        self.packed(parts, from, to, if extension == Extension::Zero { VectorOp::UnsignedPack } else { VectorOp::Pack })
    }

    /// Signed numbers as the nearest that fit narrower lanes, where `last` makes the step to bytes.
    pub fn packed(&mut self, mut parts: Parts, from: usize, to: usize, last: VectorOp) -> Parts {
        for size in [4, 2].into_iter().filter(|&size| to < size && size <= from) {
            let op = if size == 2 { last } else { VectorOp::Pack };
            parts = parts
                .chunks(2)
                .map(|pair| self.op(op, Lane::of_bytes(size), &[pair[0], pair[pair.len() - 1]]))
                .collect();
        }
        parts
    }
}
