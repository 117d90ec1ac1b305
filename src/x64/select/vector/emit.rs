//! Writes vector instructions on virtual registers, one call for each.

use super::Selector;
use crate::ir::{Cell, Extension, Features, Lane, Lanes, Type, Wide};
use crate::regalloc::{Class, VReg};
use crate::x64::assembler::Size;
use crate::x64::assembler::simd::{self, Family, Row};
use crate::x64::machine::{Input, Op, Single};

/// Every vector that it makes is a `ty`. A 128-bit instruction may read a wider one, and sees its low half.
pub struct Emitter<'s, 'a> {
    pub selector: &'s mut Selector<'a>,
    pub ty: Type,
    /// The lanes are floats, whose instructions are then preferred: crossing over costs a cycle.
    pub is_float: bool,
}

impl<'a> Emitter<'_, 'a> {
    pub fn has(&self, features: Features) -> bool {
        self.selector.machine.features.has(features)
    }

    pub fn find(&self, family: &'static Family, lane: Lane) -> Option<&'static Row> {
        family.get(lane, self.selector.machine.features)
    }

    pub fn is_long(&self) -> bool {
        self.ty == Type::V256
    }

    /// AVX alone has 256-bit instructions for floats, but not for integers.
    pub fn lacks_integers(&self) -> bool {
        self.is_long() && !self.has(Features::AVX2)
    }

    pub fn prefers_floats(&self) -> bool {
        self.is_float || self.lacks_integers()
    }

    /// One for 128 bits.
    pub fn short(&mut self) -> Emitter<'_, 'a> {
        Emitter { selector: self.selector, ty: Type::V128, is_float: self.is_float }
    }

    pub fn constant(&mut self, wide: Wide) -> VReg {
        self.selector.wide_constant(self.ty, wide)
    }

    pub fn splat(&mut self, lane: Lane, bits: u64) -> VReg {
        self.constant(Lanes::new(lane, self.ty).splat(bits))
    }

    pub fn zero(&mut self) -> VReg {
        self.constant(Wide::ZERO)
    }

    /// One instruction, or one for each half where the processor has none for the whole.
    pub fn emit(&mut self, row: &'static Row, lhs: Option<VReg>, rhs: Input, immediate: Option<u8>) -> VReg {
        if row.is_integer && self.lacks_integers() {
            let upper = match rhs {
                _ if row.opcode.source_size.is_some() => rhs,
                Input::Memory(address) => Input::Memory(address.plus(16)),
                Input::Register(whole) => self.high(whole).into(),
                Input::Immediate(_) => unreachable!("a vector is no immediate"),
            };
            let upper_lhs = lhs.map(|whole| self.high(whole));
            let high = self.short().emit(row, upper_lhs, upper, immediate);
            let low = self.short().emit(row, lhs, rhs, immediate);
            return self.join(low, high);
        }
        let result = self.selector.temporary_of(self.ty);
        self.emit_to(result, self.ty.into(), row, lhs, rhs, immediate)
    }

    pub fn emit_to(
        &mut self,
        result: VReg,
        size: Size,
        row: &'static Row,
        lhs: Option<VReg>,
        rhs: Input,
        immediate: Option<u8>,
    ) -> VReg {
        let is_vex = self.has(Features::AVX);
        self.selector.emit(Op::Single(Single { row, result, lhs, rhs, immediate, size, is_vex }));
        result
    }

    pub fn unary(&mut self, row: &'static Row, arg: impl Into<Input>) -> VReg {
        self.emit(row, None, arg.into(), None)
    }

    pub fn unary_with(&mut self, row: &'static Row, arg: VReg, immediate: u8) -> VReg {
        self.emit(row, None, arg.into(), Some(immediate))
    }

    pub fn binary(&mut self, row: &'static Row, lhs: VReg, rhs: impl Into<Input>) -> VReg {
        self.emit(row, Some(lhs), rhs.into(), None)
    }

    pub fn binary_with(&mut self, row: &'static Row, lhs: VReg, rhs: VReg, immediate: u8) -> VReg {
        self.emit(row, Some(lhs), rhs.into(), Some(immediate))
    }

    /// An instruction that gives a 128-bit vector, whatever it reads.
    pub fn narrowing(&mut self, row: &'static Row, arg: VReg, immediate: Option<u8>) -> VReg {
        let result = self.selector.temporary_of(Type::V128);
        self.emit_to(result, self.ty.into(), row, None, arg.into(), immediate)
    }

    /// An instruction that gives an integer.
    pub fn gather(&mut self, row: &'static Row, size: Size, arg: VReg, immediate: Option<u8>) -> VReg {
        let result = self.selector.temporary(Class::Integer);
        self.emit_to(result, size, row, None, arg.into(), immediate)
    }

    pub fn high(&mut self, whole: VReg) -> VReg {
        match self.selector.wide_bits(whole) {
            Some(Wide([_, _, low, high])) => self.short().constant(Wide([low, high, 0, 0])),
            None => self.narrowing(&simd::EXTRACTF128, whole, Some(1)),
        }
    }

    pub fn join(&mut self, low: VReg, high: VReg) -> VReg {
        self.binary_with(&simd::INSERTF128, low, high, 1)
    }

    /// A vector whose first lane is a scalar. Above an integer, the rest is zero.
    pub fn seed(&mut self, lane: Lane, scalar: VReg) -> VReg {
        let (result, size) = (self.selector.temporary_of(Type::V128), lane.ty().into());
        self.selector.emit(match lane {
            Lane::F32 | Lane::F64 => Op::Copy { result, arg: scalar, size },
            _ => {
                let cell = if lane == Lane::I64 { Cell::F64 } else { Cell::F32 };
                Op::Load { result, from: scalar.into(), size, cell, extension: Extension::Zero }
            }
        });
        result
    }

    pub fn bitwise(&mut self, family: &'static Family, lhs: VReg, rhs: impl Into<Input>) -> VReg {
        self.binary(family.of(if self.prefers_floats() { Lane::F32 } else { Lane::I64 }), lhs, rhs)
    }

    pub fn and(&mut self, lhs: VReg, rhs: VReg) -> VReg {
        self.bitwise(&simd::AND, lhs, rhs)
    }

    pub fn or(&mut self, lhs: VReg, rhs: VReg) -> VReg {
        self.bitwise(&simd::OR, lhs, rhs)
    }

    pub fn xor(&mut self, lhs: VReg, rhs: VReg) -> VReg {
        self.bitwise(&simd::XOR, lhs, rhs)
    }

    /// `and` with the same bits in each lane.
    pub fn keep(&mut self, lane: Lane, vector: VReg, bits: u64) -> VReg {
        let mask = self.splat(lane, bits);
        self.and(vector, mask)
    }

    pub fn flip(&mut self, lane: Lane, vector: VReg, bits: u64) -> VReg {
        let mask = self.splat(lane, bits);
        self.xor(vector, mask)
    }

    pub fn not(&mut self, vector: VReg) -> VReg {
        self.flip(Lane::I64, vector, u64::MAX)
    }

    /// Chooses bits. With `mask_lane`, each such lane of the mask is all ones or all zeros.
    pub fn blend(&mut self, mask_lane: Option<Lane>, mask: VReg, if_set: VReg, if_clear: VReg) -> VReg {
        let by = mask_lane.map(|lane| if lane.bytes() >= 4 && self.prefers_floats() { Lane::F32 } else { Lane::I8 });
        if let Some(row) = by.and_then(|lane| self.find(&simd::BLEND_BY_MASK, lane)) {
            let result = self.selector.temporary_of(self.ty);
            self.selector.emit(Op::Blend { row, result, mask, if_set, if_clear, size: self.ty.into() });
            return result;
        }
        let (set, clear) = (self.and(if_set, mask), self.bitwise(&simd::AND_NOT, mask, if_clear));
        self.or(set, clear)
    }
}
