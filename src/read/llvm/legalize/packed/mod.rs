//! Vectors in vector registers.
//!
//! A vector of two or more ordinary lanes is *packed*: its parts are `V128`s, or `V256`s in a function that may use AVX,
//! and the lanes that fill up the last one may hold anything. A vector of `i1` is a *mask*, whose lanes are all ones or
//! all zeros and about fill 128 bits. That is how LLVM passes both.
//!
//! An operation that has no vector form sees a part for each lane instead, as does an aggregate that holds a vector.
//! Taking a vector apart and packing it again cancel out, so only those operations pay.

mod convert;
mod intrinsics;
mod memory;
mod operations;
mod x86;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::arithmetic::{Builder, Limbs};
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::vector::{Simpler, simplify};
use crate::ir::{Features, Inst, Lane, Lanes, Type, Value, VectorOp, Wide, limits};
use crate::read::llvm::syntax::{Form, Operand};
use crate::read::llvm::types::{Scalar, Ty};

/// How a vector lies in its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// Those of one part.
    pub lanes: Lanes,
    pub count: usize,
}

#[derive(Clone)]
pub struct Packed {
    pub layout: Layout,
    pub parts: Limbs,
}

/// For a mask's parts and its number of lanes: the same mask with the lanes of the comparison that made it.
pub type MaskSources = FxHashMap<(Limbs, usize), Packed>;

impl Layout {
    pub fn part_count(self) -> usize {
        self.count.div_ceil(self.lanes.count())
    }

    fn lane(self) -> Lane {
        self.lanes.lane
    }

    fn bytes(self) -> usize {
        self.count * self.lane().bytes()
    }
}

pub fn is_mask(ty: Ty) -> bool {
    matches!(ty, Ty::Vector(Scalar::BOOL, _))
}

fn lane_of(scalar: Scalar) -> Option<Lane> {
    match scalar {
        Scalar::Int(bits @ (8 | 16 | 32 | 64)) => Some(Lane::of_bytes(bits as usize / 8)),
        Scalar::Float => Some(Lane::F32),
        Scalar::Double => Some(Lane::F64),
        _ => None,
    }
}

impl Builder {
    pub fn vector(&mut self, op: VectorOp, lanes: Lanes, operands: &[Value]) -> Value {
        let mut inst = Inst::vector(op, lanes, operands);
        while let Inst::Vector { op, lanes, args } = inst {
            match simplify(&mut self.function, op, lanes, args) {
                Some(Simpler::Value(value)) => return value,
                Some(Simpler::Inst(simpler)) => inst = simpler,
                None => break,
            }
        }
        self.emit(inst)
    }

    fn splat_constant(&mut self, lanes: Lanes, bits: u64) -> Value {
        self.function.wide_constant(lanes.ty, lanes.splat(bits))
    }

    fn extract(&mut self, lanes: Lanes, vector: Value, index: usize) -> Value {
        let index = self.constant(Type::I32, index as u64);
        let scalar = self.vector(VectorOp::Extract, lanes, &[vector, index]);
        if self.known(scalar).is_some() { scalar } else { self.with_width(scalar, lanes.lane.bits()) }
    }

    fn insert(&mut self, lanes: Lanes, vector: Value, scalar: Value, index: usize) -> Value {
        let index = self.constant(Type::I32, index as u64);
        self.vector(VectorOp::Insert, lanes, &[vector, scalar, index])
    }

    /// Applies an operation to the parts of vectors that have one layout.
    fn each(&mut self, op: VectorOp, operands: &[&Packed]) -> Packed {
        let layout = operands[0].layout;
        let part = |index: usize| {
            let args: Limbs = operands.iter().map(|operand| operand.parts[index]).collect();
            self.vector(op, layout.lanes, &args)
        };
        Packed { layout, parts: (0..layout.part_count()).map(part).collect() }
    }

    /// Applies an operation to each part and one more value.
    fn each_and(&mut self, op: VectorOp, vector: &Packed, other: Value) -> Packed {
        let parts = vector.parts.iter().map(|&part| self.vector(op, vector.layout.lanes, &[part, other]));
        Packed { layout: vector.layout, parts: parts.collect() }
    }

    /// [`Self::each_and`] with a constant in every lane.
    fn each_with(&mut self, op: VectorOp, vector: &Packed, bits: u64) -> Packed {
        let constant = self.splat_constant(vector.layout.lanes, bits);
        self.each_and(op, vector, constant)
    }

    fn packed_constant(&mut self, layout: Layout, lane: impl Fn(usize) -> u64) -> Packed {
        let each = layout.lanes.count();
        let part = |index: usize| {
            self.function.wide_constant(
                layout.lanes.ty,
                Wide::from_lanes(layout.lane(), (index * each..(index + 1) * each).map(&lane)),
            )
        };
        Packed { layout, parts: (0..layout.part_count()).map(part).collect() }
    }

    fn layout(&self, lane: Lane, count: usize) -> Layout {
        let is_long = count * lane.bytes() > 16 && self.function.features.has(Features::AVX);
        Layout { lanes: Lanes::new(lane, if is_long { Type::V256 } else { Type::V128 }), count }
    }

    /// The layout of a type that is packed.
    #[inline]
    pub fn layout_of(&self, ty: Ty) -> Option<Layout> {
        let Ty::Vector(scalar, count @ 2..) = ty else { return None };
        let lane = match scalar {
            _ if u64::from(count) > limits::VALUE_PARTS.most => return None,
            Scalar::BOOL => Lane::of_bytes((16 / count.next_power_of_two() as usize).max(1)),
            _ => lane_of(scalar)?,
        };
        Some(self.layout(lane, count as usize))
    }

    /// A part for each lane.
    fn scatter(&mut self, vector: &Packed) -> Limbs {
        let (lanes, each) = (vector.layout.lanes, vector.layout.lanes.count());
        (0..vector.layout.count).map(|index| self.extract(lanes, vector.parts[index / each], index % each)).collect()
    }

    fn gather(&mut self, layout: Layout, scalars: &[Value]) -> Packed {
        let lanes = layout.lanes;
        let part = |scalars: &[Value]| {
            // Lanes that were only taken apart go back where they came from.
            let start = match self.function[scalars[0]] {
                Inst::Vector { op: VectorOp::Extract, lanes: own, args }
                    if own == lanes && scalars.len() < lanes.count() =>
                {
                    args[0]
                }
                _ => self.constant(lanes.ty, 0),
            };
            let known: Option<Vec<u64>> = scalars.iter().map(|&scalar| self.known(scalar)).collect();
            match known {
                // Filling up with the first lane keeps a splat a splat.
                Some(known) => {
                    let filled = (0..lanes.count()).map(|index| *known.get(index).unwrap_or(&known[0]));
                    self.function.wide_constant(lanes.ty, Wide::from_lanes(lanes.lane, filled))
                }
                None => scalars
                    .iter()
                    .enumerate()
                    .fold(start, |vector, (index, &scalar)| self.insert(lanes, vector, scalar, index)),
            }
        };
        Packed { layout, parts: scalars.chunks(lanes.count()).map(part).collect() }
    }

    /// A mask of the lanes whose lowest bit is set.
    fn odd_lanes(&mut self, vector: &Packed) -> Packed {
        let lowest = self.each_with(VectorOp::And, vector, 1);
        self.each_with(VectorOp::Equal, &lowest, 1)
    }

    /// A value in the form that it keeps between instructions. It may have either form now.
    #[cold]
    pub fn pack(&mut self, datum: &Datum) -> Datum {
        let Some(layout) = self.layout_of(datum.ty).filter(|layout| self.type_of(datum.parts[0]) != layout.lanes.ty)
        else {
            return datum.clone();
        };
        if !is_mask(datum.ty) {
            return Datum { ty: datum.ty, parts: self.gather(layout, &datum.parts).parts };
        }
        let bits: Limbs = datum.parts.iter().map(|&bit| self.reinterpret(bit, layout.lane().ty())).collect();
        let gathered = self.gather(layout, &bits);
        Datum { ty: datum.ty, parts: self.odd_lanes(&gathered).parts }
    }

    /// A value with a part for each lane. It may have either form now.
    #[cold]
    pub fn unpack(&mut self, datum: Datum) -> Datum {
        let Some(layout) = self.layout_of(datum.ty).filter(|layout| self.type_of(datum.parts[0]) == layout.lanes.ty)
        else {
            return datum;
        };
        let mut parts = self.scatter(&Packed { layout, parts: datum.parts });
        if is_mask(datum.ty) {
            parts.iter_mut().for_each(|bit| *bit = self.reinterpret(*bit, Type::I32));
        }
        Datum { ty: datum.ty, parts }
    }
}

impl Legalizer<'_> {
    /// As [`Self::datum`], but a vector is packed if its type is.
    #[inline]
    pub(super) fn packed_datum(&mut self, operand: &Operand) -> Result<Datum> {
        match (operand.form, operand.ty) {
            (Form::Local(local), ty) => Ok(Datum { ty, parts: Limbs::from_slice(self.bound(local, operand)?) }),
            (_, Ty::Vector(..)) => self.datum(operand).map(|datum| self.out.pack(&datum)),
            _ => self.datum(operand),
        }
    }

    /// As `Types::parts`, for the parts that [`Self::packed_datum`] gives.
    pub(super) fn packed_parts(&self, ty: Ty) -> Result<SmallVec<[(Type, u32); 4]>> {
        match self.out.layout_of(ty) {
            Some(layout) => Ok(smallvec![(layout.lanes.ty, layout.lanes.ty.bits()); layout.part_count()]),
            None => self.types.parts(ty),
        }
    }

    /// An operand of a type that is packed. A mask has whichever lanes are at hand.
    fn packed(&mut self, operand: &Operand) -> Result<Packed> {
        let layout = self.out.layout_of(operand.ty).expect("the caller has seen its type");
        let key = (self.packed_datum(operand)?.parts, layout.count);
        let source = self.scratch.mask_sources.get(&key).filter(|_| is_mask(operand.ty));
        Ok(source.cloned().unwrap_or(Packed { layout, parts: key.0 }))
    }

    /// The first `N` operands, if they have one type, and that is packed and no mask.
    fn packed_alike<const N: usize>(&mut self, operands: &[Operand]) -> Result<Option<[Packed; N]>> {
        let is_fit = |ty: Ty| self.out.layout_of(ty).is_some() && !is_mask(ty) && ty == operands[0].ty;
        let Some(operands) = operands.get(..N).filter(|operands| operands.iter().all(|operand| is_fit(operand.ty)))
        else {
            return Ok(None);
        };
        let vectors = operands.iter().map(|operand| self.packed(operand)).collect::<Result<Vec<_>>>()?;
        Ok(vectors.try_into().ok())
    }

    /// A mask that can choose among the lanes of a layout.
    fn mask_for(&mut self, operand: &Operand, layout: Layout) -> Result<Packed> {
        self.require(Ty::Vector(Scalar::BOOL, layout.count as u32), operand.ty)
            .map_err(|error| error.at(operand.position))?;
        let mask = self.packed(operand)?;
        Ok(Packed { layout, parts: self.out.resize_mask(mask, layout.lane()).parts })
    }

    /// A vector as a value of a type. A mask may have any lanes.
    fn finished(&mut self, ty: Ty, vector: Packed) -> Datum {
        let Some(layout) = self.out.layout_of(ty).filter(|_| is_mask(ty)) else {
            return Datum { ty, parts: vector.parts };
        };
        let first_new = self.out.function.value_count();
        let parts = self.out.resize_mask(vector.clone(), layout.lane()).parts;
        // Only new instructions are sure to be out of reach wherever their sources are.
        if parts.iter().any(|&part| part.index() >= first_new && !self.out.function[part].is_leaf()) {
            self.scratch.mask_sources.insert((parts.clone(), layout.count), vector);
        }
        Datum { ty, parts }
    }
}
