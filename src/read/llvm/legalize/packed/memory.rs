//! Loads and stores of vectors, which touch exactly the bytes of the lanes that they name.

use super::{Layout, Packed, is_mask};
use crate::base::Result;
use crate::ir::{BinaryOp, Cell, Condition, Extension, Lane, Lanes, Ordering, Type, Value, VectorOp};
use crate::read::llvm::errors::invalid;
use crate::read::llvm::legalize::arithmetic::{Builder, Limbs};
use crate::read::llvm::legalize::memory::ordering_of;
use crate::read::llvm::legalize::vector::Class;
use crate::read::llvm::legalize::{Datum, Legalizer};
use crate::read::llvm::syntax::{Access, Operand};
use crate::read::llvm::types::{Scalar, Ty};

const HALVES: Lanes = Lanes::new(Lane::I64, Type::V256);

/// The lanes that make up fewer than 16 bytes, with their offsets. Floats go straight between memory and a vector.
fn pieces(bytes: u32) -> impl Iterator<Item = (Lanes, u32)> {
    Cell::cover(bytes).map(|(cell, offset)| {
        let lane = match cell.bytes() {
            8 => Lane::F64,
            4 if offset == 0 => Lane::F32,
            bytes => Lane::of_bytes(bytes as usize),
        };
        (Lanes::new(lane, Type::V128), offset)
    })
}

/// Each part's offset, and how many of its bytes are the vector's.
fn extents(layout: Layout) -> impl Iterator<Item = (u32, u32)> {
    let (total, each) = (layout.bytes() as u32, layout.lanes.ty.cell().bytes());
    (0..total).step_by(each as usize).map(move |start| (start, each.min(total - start)))
}

impl Builder {
    pub(super) fn load_packed(&mut self, layout: Layout, ordering: Ordering, address: Value) -> Packed {
        let parts =
            extents(layout).map(|(start, bytes)| self.load_part(layout.lanes.ty, bytes, ordering, address, start));
        Packed { layout, parts: parts.collect() }
    }

    fn load_part(&mut self, ty: Type, bytes: u32, ordering: Ordering, address: Value, start: u32) -> Value {
        if bytes == ty.cell().bytes() {
            return self.load(ty.cell(), ordering, address, start as i32);
        } else if ty == Type::V256 {
            let low = self.load_part(Type::V128, bytes.min(16), ordering, address, start);
            let high = self.load_part(Type::V128, bytes.saturating_sub(16), ordering, address, start + 16);
            return self.vector(VectorOp::Join, HALVES, &[low, high]);
        }
        pieces(bytes).fold(self.constant(ty, 0), |vector, (lanes, offset)| {
            let piece = self.load(lanes.lane.cell(), ordering, address, (start + offset) as i32);
            self.insert(lanes, vector, piece, offset as usize / lanes.lane.bytes())
        })
    }

    fn store_packed(&mut self, vector: &Packed, ordering: Ordering, address: Value) {
        for (&part, (start, bytes)) in vector.parts.iter().zip(extents(vector.layout)) {
            self.store_part(part, bytes, ordering, address, start);
        }
    }

    fn store_part(&mut self, part: Value, bytes: u32, ordering: Ordering, address: Value, start: u32) {
        let ty = self.type_of(part);
        if bytes == ty.cell().bytes() {
            return self.store(ty.cell(), ordering, part, address, start as i32);
        } else if ty == Type::V256 {
            let [low, high] = [VectorOp::Low, VectorOp::High].map(|half| self.vector(half, HALVES, &[part]));
            self.store_part(low, bytes.min(16), ordering, address, start);
            return self.store_part(high, bytes.saturating_sub(16), ordering, address, start + 16);
        }
        for (lanes, offset) in pieces(bytes) {
            let piece = self.extract(lanes, part, offset as usize / lanes.lane.bytes());
            self.store(lanes.lane.cell(), ordering, piece, address, (start + offset) as i32);
        }
    }
}

/// Where a masked intrinsic finds the lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    /// Each in its place.
    InPlace,
    /// Those that the mask chooses, without gaps.
    Dense,
    /// Each behind its own pointer.
    Scattered,
}

impl Legalizer<'_> {
    pub(super) fn packed_load(&mut self, ty: Ty, access: Access, address: &Operand) -> Result<Option<Datum>> {
        let Some(layout) = self.out.layout_of(ty).filter(|_| !is_mask(ty)) else { return Ok(None) };
        let address = self.pointer(address)?;
        Ok(Some(Datum { ty, parts: self.out.load_packed(layout, ordering_of(access), address).parts }))
    }

    pub(super) fn packed_store(&mut self, value: &Operand, access: Access, address: &Operand) -> Result<Option<Datum>> {
        let Some([vector]) = self.packed_alike(&[*value])? else { return Ok(None) };
        let address = self.pointer(address)?;
        self.out.store_packed(&vector, ordering_of(access), address);
        Ok(Some(Datum::nothing()))
    }

    /// Puts a vector in a new slot. Gives the slot, and the address of a lane, which is within it whatever the index is.
    pub(super) fn spilled(&mut self, vector: &Packed, index: Value) -> (Value, Value) {
        let (count, bytes) = (vector.layout.count.next_power_of_two() as u64, vector.layout.lane().bytes() as u64);
        let room = self.out.function.add_slot((count * bytes) as u32, 16);
        self.out.store_packed(vector, Ordering::Plain, room);
        let index = self.out.binary_with(BinaryOp::And, index, count - 1);
        let offset = self.out.binary_with(BinaryOp::Mul, index, bytes);
        (room, self.out.binary(BinaryOp::Add, room, offset))
    }

    /// Before LLVM 22, an alignment comes after the address.
    pub(super) fn masked_load(&mut self, spread: Spread, args: &[Operand]) -> Result<Datum> {
        let [address, .., mask, otherwise] = args else {
            return Err(invalid("this needs an address, a mask and a vector"));
        };
        if let (Spread::InPlace, Some([rest])) = (spread, self.packed_alike(&[*otherwise])?) {
            let (mask, addresses) = self.masked_parts(address, mask, rest.layout)?;
            let load = |(&mask, address)| self.out.vector(VectorOp::MaskedLoad, rest.layout.lanes, &[mask, address]);
            let loaded = Packed { layout: rest.layout, parts: mask.parts.iter().zip(addresses).map(load).collect() };
            let is_blended = self.out.uniform(&rest) != Some(0);
            let vector = if is_blended { self.out.each(VectorOp::Blend, &[&mask, &loaded, &rest]) } else { loaded };
            return Ok(Datum { ty: otherwise.ty, parts: vector.parts });
        }
        let mut result = self.datum(otherwise)?;
        let (scalar, places) = self.lane_places(spread, address, mask, otherwise.ty)?;
        for (lane, (is_chosen, address)) in result.parts.chunks_mut(scalar.parts()).zip(places) {
            let loaded = self.load(Ty::Scalar(scalar), Access::Plain, address)?;
            lane.iter_mut().zip(loaded.parts).for_each(|(old, new)| *old = self.out.pick(is_chosen, new, *old));
        }
        Ok(result)
    }

    pub(super) fn masked_store(&mut self, spread: Spread, args: &[Operand]) -> Result<Datum> {
        let [value, address, .., mask] = args else {
            return Err(invalid("this needs a vector, an address and a mask"));
        };
        if let (Spread::InPlace, Some([vector])) = (spread, self.packed_alike(&[*value])?) {
            let (mask, addresses) = self.masked_parts(address, mask, vector.layout)?;
            for ((&part, &mask), address) in vector.parts.iter().zip(&mask.parts).zip(addresses) {
                self.out.vector(VectorOp::MaskedStore, vector.layout.lanes, &[part, mask, address]);
            }
            return Ok(Datum::nothing());
        }
        let lanes = self.datum(value)?;
        for (index, (_, address)) in (0..).zip(self.lane_places(spread, address, mask, value.ty)?.1) {
            self.store(&lanes.lane(index).into(), Access::Plain, address)?;
        }
        Ok(Datum::nothing())
    }

    /// A mask that leaves out the lanes that only fill up the last part, and each part's address.
    fn masked_parts(&mut self, address: &Operand, mask: &Operand, layout: Layout) -> Result<(Packed, Limbs)> {
        let (address, mask) = (self.pointer(address)?, self.mask_for(mask, layout)?);
        let real = self.out.packed_constant(layout, |index| if index < layout.count { u64::MAX } else { 0 });
        let addresses = extents(layout).map(|(start, _)| self.out.displace(address, start.into())).collect();
        Ok((self.out.each(VectorOp::And, &[&mask, &real]), addresses))
    }

    /// The lanes' type, and for each whether it is chosen and its address. One that is not has the address of a spare
    /// slot, which saves a branch.
    fn lane_places(
        &mut self,
        spread: Spread,
        address: &Operand,
        mask: &Operand,
        ty: Ty,
    ) -> Result<(Scalar, Vec<(Value, Value)>)> {
        let (scalar, _) = self.lanes(ty, Class::Numbers)?;
        let size = self.types.layout(Ty::Scalar(scalar))?.size;
        if spread != Spread::Scattered && 8 * size != u64::from(scalar.bits()) {
            return Err(invalid(format!("the lanes of `{}` do not have addresses of their own", self.types.show(ty))));
        }
        self.require(ty.with_lanes_of(Scalar::BOOL), mask.ty)?;
        self.require(
            if spread == Spread::Scattered { ty.with_lanes_of(Scalar::POINTER) } else { Ty::POINTER },
            address.ty,
        )?;
        let (pointers, spare) = (self.datum(address)?.parts, self.out.function.add_slot(size as u32, 16));
        let (mut next, mut places) = (pointers[0], Vec::new());
        for (index, bit) in self.datum(mask)?.parts.into_iter().enumerate() {
            let bit = self.out.extend(bit, 1, Extension::Zero);
            let is_chosen = self.out.test_with(Condition::NotEqual, bit, 0);
            let own = if spread == Spread::Scattered { pointers[index] } else { next };
            places.push((is_chosen, self.out.pick(is_chosen, own, spare)));
            let after = self.out.displace(next, size as i64);
            next = if spread == Spread::Dense { self.out.pick(is_chosen, after, next) } else { after };
        }
        Ok((scalar, places))
    }
}
