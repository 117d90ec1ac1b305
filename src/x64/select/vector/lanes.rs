//! Moves single lanes in and out of vectors, and in and out of memory.

use super::emit::Emitter;
use super::shuffle::{Pick, bytes_of};
use crate::ir::{Cell, Extension, Features, Lane, Lanes, Slot, VectorOp};
use crate::regalloc::VReg;
use crate::x64::assembler::{Alu, Cc, Shift, Size, simd};
use crate::x64::machine::{Address, Base, Flags, Input, Op, Test, TestKind};

impl Emitter<'_, '_> {
    fn count(&self, lane: Lane) -> usize {
        Lanes::new(lane, self.ty).count()
    }

    pub fn shuffle_lanes(&mut self, lane: Lane, pick: impl Fn(usize) -> Pick) -> VReg {
        self.shuffle(&bytes_of((0..self.count(lane)).map(pick), lane.bytes()))
    }

    pub fn broadcast(&mut self, lane: Lane, scalar: VReg) -> VReg {
        let mut seed = self.seed(lane, scalar);
        if let Some(row) = self.find(&simd::BROADCAST, lane.integer()) {
            return self.unary(row, seed);
        }
        let (mut short, mut lane) = (self.short(), lane);
        if lane == Lane::I8 && !short.has(Features::SSSE3) {
            (seed, lane) = (short.binary(simd::UNPACK_LOW.of(lane), seed, seed), Lane::I16);
        }
        if lane == Lane::I16 && !short.has(Features::SSSE3) {
            (seed, lane) = (short.unary_with(&simd::PSHUFLW, seed, 0), Lane::I32);
        }
        let half = short.shuffle_lanes(lane, |_| Pick::From(seed, 0));
        if self.is_long() { self.join(half, half) } else { half }
    }

    /// A vector of these lanes, by interleaving ever longer runs of them.
    pub fn build(&mut self, lane: Lane, scalars: &[VReg]) -> VReg {
        let (low, high) = match scalars {
            [only] => return self.seed(lane, *only),
            _ => scalars.split_at(scalars.len() / 2),
        };
        let run = low.len() * lane.bytes();
        let (low, high) = (self.short().build(lane, low), self.short().build(lane, high));
        match run {
            16 => self.join(low, high),
            _ => self.short().shuffle_lanes(Lane::of_bytes(run), |index| {
                [Pick::From(low, 0), Pick::From(high, 0), Pick::Any][index.min(2)]
            }),
        }
    }

    pub fn extract(&mut self, lane: Lane, vector: VReg, index: usize) -> VReg {
        if self.is_long() {
            let each = self.count(lane) / 2;
            let half = if index < each { vector } else { self.high(vector) };
            return self.short().extract(lane, half, index % each);
        }
        let size = Size::from(lane.ty());
        match (lane, self.find(&simd::EXTRACT, lane)) {
            (Lane::I16, _) => self.gather(&simd::PEXTRW, size, vector, Some(index as u8)),
            (_, Some(row)) if index > 0 || lane == Lane::I8 => self.gather(row, size, vector, Some(index as u8)),
            (Lane::I8, _) => match self.extract(Lane::I16, vector, index / 2) {
                pair if index % 2 == 1 => self.selector.shifted(Shift::Right, size, pair, 8),
                pair => self.selector.extended(size, Cell::I8, Extension::Zero, pair),
            },
            _ => {
                let first =
                    self.shuffle_lanes(lane, |place| if place == 0 { Pick::From(vector, index) } else { Pick::Any });
                if lane.is_float() { first } else { self.selector.extended(size, lane.cell(), Extension::Zero, first) }
            }
        }
    }

    pub fn insert(&mut self, lane: Lane, vector: VReg, scalar: VReg, index: usize) -> VReg {
        if self.is_long() {
            let each = self.count(lane) / 2;
            let half = if index < each { vector } else { self.high(vector) };
            let half = self.short().insert(lane, half, scalar, index % each);
            return self.binary_with(&simd::INSERTF128, vector, half, (index / each) as u8);
        }
        if let Some(row) = self.find(&simd::INSERT, lane) {
            let result = self.selector.temporary_of(self.ty);
            return self.emit_to(result, lane.ty().into(), row, Some(vector), scalar.into(), Some(index as u8));
        }
        let seed = self.seed(lane, scalar);
        self.shuffle_lanes(lane, |place| if place == index { Pick::From(seed, 0) } else { Pick::From(vector, place) })
    }

    pub fn signs(&mut self, lane: Lane, vector: VReg) -> VReg {
        match lane.bytes() {
            1 if self.lacks_integers() => {
                let high = self.high(vector);
                let (low, high) = (self.short().signs(lane, vector), self.short().signs(lane, high));
                let high = self.selector.shifted(Shift::Left, Size::Dword, high, 16);
                self.selector.combine(Alu::Or, Size::Dword, low, high)
            }
            2 => {
                let high = if self.is_long() { self.high(vector) } else { self.zero() };
                let bytes = self.short().binary(simd::PACK.of(lane), vector, high);
                self.short().signs(Lane::I8, bytes)
            }
            _ => self.gather(simd::SIGNS.of(as_float(lane).unwrap_or(lane)), self.ty.into(), vector, None),
        }
    }

    /// Combines the upper half with the lower until one lane is left.
    pub fn reduce(&mut self, step: VectorOp, lane: Lane, mut vector: VReg) -> VReg {
        if self.is_long() {
            let high = self.high(vector);
            vector = self.short().lanewise(step, lane, high, vector);
        }
        let mut short = self.short();
        for bytes in [8, 4, 2, 1].into_iter().filter(|&bytes| bytes >= lane.bytes()) {
            let upper =
                short.shuffle_lanes(
                    Lane::of_bytes(bytes),
                    |place| if place == 0 { Pick::From(vector, 1) } else { Pick::Any },
                );
            vector = short.lanewise(step, lane, upper, vector);
        }
        short.extract(lane, vector, 0)
    }

    pub fn masked_load(&mut self, lane: Lane, mask: VReg, address: Address) -> VReg {
        if let Some(lane) = as_float(lane).filter(|_| self.has(Features::AVX)) {
            return self.binary(simd::MASKED_LOAD.of(lane), mask, Input::Memory(address));
        }
        let zero = self.zero();
        let room = self.copy_lanes(lane, zero, mask, address, |outside, inside| (outside, inside));
        self.selector.load_cell(self.ty.cell(), room)
    }

    pub fn masked_store(&mut self, lane: Lane, value: VReg, mask: VReg, address: Address) {
        if let Some(lane) = as_float(lane).filter(|_| self.has(Features::AVX)) {
            let (row, size) = (simd::MASKED_STORE.of(lane), self.ty.into());
            return self.selector.emit(Op::MaskedStore { row, value, mask, address, size });
        }
        self.copy_lanes(lane, value, mask, address, |outside, inside| (inside, outside));
    }

    /// Puts a vector in a new slot, and copies each lane between that and `address`, in the direction that `order` gives.
    /// A lane that the mask leaves out is copied onto itself in the slot, which takes no branch.
    fn copy_lanes(
        &mut self,
        lane: Lane,
        vector: VReg,
        mask: VReg,
        address: Address,
        order: fn(Address, Address) -> (Address, Address),
    ) -> Address {
        let (signs, count, size, cell) =
            (self.signs(lane, mask), self.count(lane), Size::from(self.ty), lane.integer().cell());
        let selector = &mut *self.selector;
        let slot = selector.machine.slots.push(Some(Slot { size: size.bytes() as u32, align: 16 }));
        let room = Address::at(Base::Slot(slot), 0);
        selector.store(size, vector, room);
        let (if_true, if_false) = (selector.pointer(address), selector.pointer(room));
        for index in 0..count as u32 {
            let (lhs, rhs, flags) = (signs.into(), Input::Immediate(1 << index), Flags::One(Cc::NotEqual));
            let test = Test { kind: TestKind::And, size: Size::Dword, lhs, rhs, flags };
            let base = selector.compute(|result| Op::Select { result, test, if_true, if_false, size: Size::Qword });
            let (from, to) = order(Address::behind(base).plus(index * cell.bytes()), room.plus(index * cell.bytes()));
            let bits = selector.load_cell(cell, from);
            selector.store(cell.into(), bits, to);
        }
        room
    }
}

/// The float of a lane's width.
fn as_float(lane: Lane) -> Option<Lane> {
    [Lane::F32, Lane::F64].into_iter().find(|float| float.bytes() == lane.bytes())
}
