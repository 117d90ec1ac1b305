//! Moves lanes about, and changes their type.

use smallvec::SmallVec;

use super::{Layout, Packed, is_mask, lane_of};
use crate::base::Result;
use crate::ir::{BinaryOp, Extension, Lane, Lanes, Type, Value, VectorOp, Wide};
use crate::read::llvm::legalize::arithmetic::{Builder, Limbs};
use crate::read::llvm::legalize::vector::total_bits;
use crate::read::llvm::legalize::{Datum, Legalizer};
use crate::read::llvm::syntax::{Cast, Form, Operand};
use crate::read::llvm::types::{Scalar, Ty};

/// A part, and one of its lanes. Without one, any value will do.
type Pick = Option<(Value, usize)>;

impl Packed {
    pub(super) fn pick(&self, index: usize) -> Pick {
        let each = self.layout.lanes.count();
        (index < self.layout.count).then(|| (self.parts[index / each], index % each))
    }
}

impl Builder {
    pub(super) fn rearrange(&mut self, layout: Layout, pick: impl Fn(usize) -> Pick) -> Packed {
        let each = layout.lanes.count();
        let part = |part: usize| {
            let picks =
                (part * each..(part + 1) * each).map(|index| if index < layout.count { pick(index) } else { None });
            self.part_from(layout.lanes, picks.collect())
        };
        Packed { layout, parts: (0..layout.part_count()).map(part).collect() }
    }

    /// The sources may be of the other width.
    fn part_from(&mut self, lanes: Lanes, mut picks: SmallVec<[Pick; 32]>) -> Value {
        let (count, long) = (lanes.count(), Lanes::new(lanes.lane, Type::V256));
        if lanes == long && picks.iter().flatten().any(|&(source, _)| self.type_of(source) == Type::V128) {
            let short = Lanes::new(lanes.lane, Type::V128);
            let (low, high) = picks.split_at(count / 2);
            let first = self.part_from(short, low.into());
            let second = if low == high { first } else { self.part_from(short, high.into()) };
            return self.vector(VectorOp::Join, lanes, &[first, second]);
        }
        let mut halves: SmallVec<[((Value, usize), Value); 4]> = SmallVec::new();
        let mut sources = Limbs::new();
        for (source, index) in picks.iter_mut().flatten() {
            if self.type_of(*source) != lanes.ty {
                let key = (*source, *index / count);
                let known = halves.iter().find(|half| half.0 == key).map(|half| half.1);
                *source = known.unwrap_or_else(|| self.vector([VectorOp::Low, VectorOp::High][key.1], long, &[key.0]));
                *index %= count;
                halves.extend(known.is_none().then_some((key, *source)));
            }
            if !sources.contains(source) {
                sources.push(*source);
            }
        }
        // Each shuffle takes in one more source.
        let Some(&first) = sources.first() else { return self.constant(lanes.ty, 0) };
        let mut whole = first;
        for step in 1..sources.len().max(2) {
            let next = *sources.get(step).unwrap_or(&first);
            let indices = picks.iter().enumerate().map(|(place, pick)| match *pick {
                Some((source, index)) if step == 1 && source == first => index,
                Some((source, index)) if source == next => count + index,
                Some((source, _)) if sources[..step].contains(&source) => place,
                _ => 2 * count,
            });
            let indices =
                self.function.wide_constant(lanes.ty, Wide::from_lanes(lanes.lane, indices.map(|index| index as u64)));
            whole = self.vector(VectorOp::Shuffle, lanes, &[whole, next, indices]);
        }
        whole
    }

    /// The same bytes, cut into other lanes.
    pub(super) fn recut(&self, vector: Packed, lane: Lane) -> Packed {
        Packed { layout: self.layout(lane, vector.layout.bytes() / lane.bytes()), parts: vector.parts }
    }

    /// Applies an operation that makes lanes twice as wide.
    fn widen(&mut self, op: VectorOp, vector: &Packed, lane: Lane) -> Packed {
        let (layout, short) = (self.layout(lane, vector.layout.count), Lanes::new(vector.layout.lane(), Type::V128));
        let each = layout.lanes.count();
        let part = |part: usize| {
            let pick = |index: usize| vector.pick(part * each + index).filter(|_| index < each);
            if op == VectorOp::ZeroExtend && layout.lanes.ty == Type::V128 && part % 2 == 1 {
                // Interleaving with zeros is one instruction for the upper half too.
                let zero = self.constant(Type::V128, 0);
                return self.part_from(short, (0..each).flat_map(|index| [pick(index), Some((zero, 0))]).collect());
            }
            let narrow = self.part_from(short, (0..short.count()).map(pick).collect());
            self.vector(op, layout.lanes, &[narrow])
        };
        Packed { layout, parts: (0..layout.part_count()).map(part).collect() }
    }

    /// Applies an operation that makes lanes half as wide.
    fn narrow(&mut self, op: VectorOp, vector: &Packed, lane: Lane) -> Packed {
        let (halves, each) = (self.each(op, &[vector]).parts, vector.layout.lanes.count());
        self.rearrange(self.layout(lane, vector.layout.count), |index| Some((halves[index / each], index % each)))
    }

    fn resize_lanes(&mut self, mut vector: Packed, lane: Lane, extension: Extension) -> Packed {
        while vector.layout.lane().bytes() < lane.bytes() {
            let op = if extension == Extension::Sign { VectorOp::SignExtend } else { VectorOp::ZeroExtend };
            vector = self.widen(op, &vector, Lane::of_bytes(2 * vector.layout.lane().bytes()));
        }
        while vector.layout.lane().bytes() > lane.bytes() {
            let (count, half) = (vector.layout.count, Lane::of_bytes(vector.layout.lane().bytes() / 2));
            let halves = self.recut(vector, half);
            vector = self.rearrange(self.layout(half, count), |index| halves.pick(2 * index));
        }
        self.recut(vector, lane)
    }

    pub(super) fn resize_mask(&mut self, mask: Packed, lane: Lane) -> Packed {
        self.resize_lanes(mask, lane, Extension::Sign)
    }

    /// A bit for each of at most 64 lanes.
    pub(super) fn mask_bits(&mut self, mask: &Packed) -> Value {
        let (lanes, ty) = (mask.layout.lanes, Scalar::Int(mask.layout.count as u32).part_type());
        let mut whole = self.constant(ty, 0);
        for (index, &part) in mask.parts.iter().enumerate() {
            let signs = self.vector(VectorOp::Signs, lanes, &[part]);
            let signs = self.with_width(signs, lanes.count() as u32);
            let signs = self.reinterpret(signs, ty);
            let placed = self.binary_with(BinaryOp::ShiftLeft, signs, (index * lanes.count()) as u64);
            whole = self.binary(BinaryOp::Or, whole, placed);
        }
        whole
    }
}

impl Legalizer<'_> {
    pub(super) fn packed_shuffle(&mut self, [first, second, indices]: &[Operand; 3]) -> Result<Option<Datum>> {
        let (Ty::Vector(scalar, _), Ty::Vector(Scalar::Int(32), count)) = (first.ty, indices.ty) else {
            return Ok(None);
        };
        let ty = Ty::Vector(scalar, count);
        if first.ty != second.ty || [ty, first.ty].iter().any(|&ty| self.out.layout_of(ty).is_none()) {
            return Ok(None);
        }
        let first = self.packed(first)?;
        let second = self.packed(second)?;
        let second = self.out.resize_mask(second, first.layout.lane());
        let mut picks = Vec::with_capacity(count as usize);
        for (place, index) in self.datum(indices)?.parts.into_iter().enumerate() {
            let Some(index) =
                self.out.known(index).map(|index| index as usize).filter(|&index| index < 2 * first.layout.count)
            else {
                return Ok(None);
            };
            let is_undefined = matches!(indices.form, Form::Members(members) if matches!(self.body[members][place].form, Form::Undefined));
            picks.push(first.pick(index).or_else(|| second.pick(index - first.layout.count)).filter(|_| !is_undefined));
        }
        let layout = self.out.layout(first.layout.lane(), count as usize);
        let shuffled = self.out.rearrange(layout, |index| picks[index]);
        Ok(Some(self.finished(ty, shuffled)))
    }

    pub(super) fn packed_cast(&mut self, cast: Cast, operand: &Operand, to: Ty) -> Result<Option<Datum>> {
        use Extension::{Sign, Zero};
        use VectorOp::*;
        if cast == Cast::Bits {
            return self.packed_bits(operand, to);
        }
        let layouts = self.out.layout_of(operand.ty).zip(self.out.layout_of(to));
        let Some((from, lane)) = layouts.filter(|(a, b)| a.count == b.count).map(|(a, b)| (a.lane(), b.lane())) else {
            return Ok(None);
        };
        let mut vector = self.packed(operand)?;
        let out = &mut self.out;
        if is_mask(operand.ty) {
            let (Cast::Resize(extension) | Cast::IntegerToFloat(extension)) = cast else { return Ok(None) };
            vector = out.resize_mask(vector, if lane.is_float() { Lane::I32 } else { lane });
            if extension == Zero {
                vector = out.each_with(And, &vector, 1);
            }
        }
        let result = match (cast, from, lane) {
            (Cast::Resize(_), ..) if from.is_float() || lane.is_float() => return Ok(None),
            (Cast::Resize(_), ..) if is_mask(to) => out.odd_lanes(&vector),
            _ if is_mask(to) => return Ok(None),
            (Cast::Resize(extension), ..) => out.resize_lanes(vector, lane, extension),
            (Cast::FloatResize, Lane::F32, Lane::F64) => out.widen(FloatExtend, &vector, lane),
            (Cast::FloatResize, Lane::F64, Lane::F32) => out.narrow(FloatTruncate, &vector, lane),
            (Cast::IntegerToFloat(extension), _, Lane::F32 | Lane::F64)
                if is_mask(operand.ty) || fits_word(from, extension) =>
            {
                let words = out.resize_lanes(vector, Lane::I32, extension);
                match lane {
                    Lane::F64 => out.widen(WordsToDoubles, &words, lane),
                    _ => out.each(WordsToSingles, &[&out.recut(words, lane)]),
                }
            }
            (Cast::FloatToInteger(extension), Lane::F32 | Lane::F64, _) if fits_word(lane, extension) => {
                let words = match from {
                    Lane::F64 => out.narrow(DoublesToWords, &vector, Lane::I32),
                    _ => out.each(SinglesToWords, &[&vector]),
                };
                out.resize_lanes(words, lane, Sign)
            }
            _ => return Ok(None),
        };
        Ok(Some(self.finished(to, result)))
    }

    fn packed_bits(&mut self, operand: &Operand, to: Ty) -> Result<Option<Datum>> {
        // A scalar's parts, as a vector's lanes.
        let as_lanes = |ty: Ty| match ty {
            Ty::Scalar(Scalar::Int(bits)) if bits % 64 == 0 => Some(Lane::I64),
            Ty::Scalar(scalar) => lane_of(scalar),
            _ => None,
        };
        let parts = match (self.out.layout_of(operand.ty), self.out.layout_of(to)) {
            _ if total_bits(operand.ty) != total_bits(to) || is_mask(to) => return Ok(None),
            (Some(_), _) if is_mask(operand.ty) => {
                let Ty::Scalar(Scalar::Int(..=64)) = to else { return Ok(None) };
                let mask = self.packed(operand)?;
                Limbs::from_slice(&[self.out.mask_bits(&mask)])
            }
            (Some(_), Some(_)) => self.packed(operand)?.parts,
            (Some(_), None) if let Some(lane) = as_lanes(to) => {
                let vector = self.packed(operand)?;
                self.out.scatter(&self.out.recut(vector, lane))
            }
            (None, Some(layout)) if let Some(lane) = as_lanes(operand.ty) => {
                let scalars = self.datum(operand)?.parts;
                self.out.gather(self.out.layout(lane, layout.bytes() / lane.bytes()), &scalars).parts
            }
            _ => return Ok(None),
        };
        Ok(Some(Datum { ty: to, parts }))
    }
}

/// Whether a signed 32-bit integer holds every value of a lane.
fn fits_word(lane: Lane, extension: Extension) -> bool {
    lane.bytes() < 4 || (lane, extension) == (Lane::I32, Extension::Sign)
}
