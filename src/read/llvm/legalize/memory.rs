//! Addresses, loads and stores. An access touches exactly the bytes that its type has.

use super::arithmetic::{Builder, Limbs, Number};
use super::vector::{Class, total_bits};
use super::{Datum, Legalizer, literal};
use crate::base::Result;
use crate::ir::{BinaryOp, Block, Cell, Condition, Extension, Inst, Ordering, Type, Value, limits};
use crate::read::llvm::errors::invalid;
use crate::read::llvm::syntax::{Access, Form, Operand};
use crate::read::llvm::types::{Scalar, Soft, Ty};

/// Copies and fills of up to this many bytes are written out. Longer ones call the C library.
const MOST_INLINE_BYTES: u64 = 128;
/// The same, where all that is read must be held until the first write.
const MOST_HELD_BYTES: u64 = 64;

/// What the name of an intrinsic that copies or fills says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Plain,
    /// It calls no function.
    Inline,
    Overlapping,
}

/// The cell that holds exactly a scalar, if there is one.
#[inline]
pub fn exact_cell(ty: Ty) -> Option<Cell> {
    match ty {
        Ty::Scalar(Scalar::Int(8)) => Some(Cell::I8),
        Ty::Scalar(Scalar::Int(16) | Scalar::Soft(Soft::Half | Soft::Brain)) => Some(Cell::I16),
        Ty::Scalar(scalar @ (Scalar::Int(32 | 64) | Scalar::Float | Scalar::Double | Scalar::X87)) => {
            Some(scalar.part_type().cell())
        }
        _ => None,
    }
}

/// The fewest integer cells that cover some bytes, and their offsets.
fn cells(bytes: u32) -> impl Iterator<Item = (Cell, u32)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let cell = [Cell::I64, Cell::I32, Cell::I16, Cell::I8].into_iter().find(|it| it.bytes() <= bytes - offset)?;
        offset += cell.bytes();
        Some((cell, offset - cell.bytes()))
    })
}

pub fn ordering_of(access: Access) -> Ordering {
    if access == Access::Plain { Ordering::Plain } else { Ordering::Volatile }
}

impl Legalizer<'_> {
    pub(super) fn alloca(&mut self, ty: Ty, align: Option<u32>, count: &Operand) -> Result<Datum> {
        let (layout, is_literal) = (self.types.layout(ty)?, !matches!(count.form, Form::Local(_)));
        let (align, count) = (align.unwrap_or(layout.align), self.amount(count)?);
        Ok(Datum::pointer(match self.out.known(count) {
            Some(count) if self.source == Block::ENTRY && is_literal => {
                let size = limits::FRAME_SIZE.check(count.saturating_mul(layout.size))?;
                self.out.function.add_slot(size.max(1) as u32, align)
            }
            _ => {
                let size = self.out.binary_with(BinaryOp::Mul, count, layout.size);
                self.out.emit(Inst::Alloc { size, align })
            }
        }))
    }

    pub(super) fn element_pointer(&mut self, source: Ty, operands: &[Operand]) -> Result<Datum> {
        // If any operand is a vector, the others stand for each lane.
        let vector = operands.iter().map(|operand| operand.ty).find(|ty| matches!(ty, Ty::Vector(..)));
        let Some(shape @ Ty::Vector(_, count)) = vector else {
            let (base, offset) = self.scalar_pointer(source, operands)?;
            return Ok(Datum::pointer(self.out.displace(base, offset)));
        };
        let pointers = (0..count).map(|lane| {
            self.check_growth()?;
            let (base, offset) = self.lane_pointer(source, operands, |this, operand| {
                let ((scalar, lanes), datum) = (this.lanes(operand.ty, Class::Integers)?, this.datum(operand)?);
                if lanes > 1 {
                    this.require(shape.with_lanes_of(scalar), operand.ty)?;
                }
                Ok(datum.lane(lane % lanes))
            })?;
            Ok(self.out.displace(base, offset))
        });
        Ok(Datum { ty: shape.with_lanes_of(Scalar::POINTER), parts: pointers.collect::<Result<_>>()? })
    }

    /// A `getelementptr` without vectors, as an address and a constant that is yet to be added.
    pub(super) fn scalar_pointer(&mut self, source: Ty, operands: &[Operand]) -> Result<(Value, i64)> {
        self.lane_pointer(source, operands, Self::integer)
    }

    #[inline]
    fn lane_pointer(
        &mut self,
        mut ty: Ty,
        operands: &[Operand],
        number: impl Fn(&mut Self, &Operand) -> Result<Number>,
    ) -> Result<(Value, i64)> {
        let base = number(self, &operands[0])?;
        self.require(Ty::POINTER, Ty::Scalar(base.ty))?;
        let (mut address, mut offset) = (base.low(), 0u64);
        for (depth, operand) in operands[1..].iter().enumerate() {
            let index = match (operand.form, operand.ty) {
                (Form::Bits(bits), Ty::POINTER) => Ok(bits as u64),
                (Form::Bits(bits), Ty::Scalar(Scalar::Int(32))) => Ok(bits as i32 as u64),
                _ => {
                    let index = number(self, operand)?;
                    let index = self.out.resize(&index, 64, Extension::Sign).low();
                    self.out.known(index).ok_or(index)
                }
            };
            let Some(element) = (if depth == 0 { Some(ty) } else { self.types.element(ty) }) else {
                let field = self.types.member(ty, index.map_err(|_| invalid("a field's index must be a constant"))?)?;
                (ty, offset) = (field.ty, offset.wrapping_add(field.offset));
                continue;
            };
            let stride = self.types.layout(element)?.size;
            ty = element;
            match index {
                Ok(index) => offset = offset.wrapping_add(index.wrapping_mul(stride)),
                Err(index) => {
                    let distance = match stride.is_power_of_two() {
                        true => self.out.binary_with(BinaryOp::ShiftLeft, index, stride.ilog2().into()),
                        false => self.out.binary_with(BinaryOp::Mul, index, stride),
                    };
                    address = self.out.binary(BinaryOp::Add, address, distance);
                }
            }
        }
        Ok((address, offset as i64))
    }

    pub(super) fn load(&mut self, ty: Ty, access: Access, address: Value) -> Result<Datum> {
        let (ordering, mut parts) = (ordering_of(access), Limbs::new());
        if let Some(cell) = exact_cell(ty) {
            parts.push(self.out.load(cell, ordering, address, 0));
            return Ok(Datum { ty, parts });
        }
        for leaf in self.types.leaves(ty)? {
            let stored = stored_form(leaf.ty);
            let (mut limbs, mut offset) = (Limbs::new(), leaf.offset as u32);
            for (ty, bits) in self.types.parts(stored)? {
                limbs.push(match ty.is_integer() {
                    true => self.load_bytes(ty, bits.div_ceil(8), ordering, address, offset),
                    false => self.out.load(ty.cell(), ordering, address, offset as i32),
                });
                offset += bits.div_ceil(8);
            }
            parts.extend_from_slice(&self.repack(&Datum { ty: stored, parts: limbs }, leaf.ty)?.parts);
        }
        Ok(Datum { ty, parts })
    }

    fn load_bytes(&mut self, ty: Type, bytes: u32, ordering: Ordering, address: Value, start: u32) -> Value {
        cells(bytes).fold(self.out.constant(ty, 0), |whole, (cell, offset)| {
            let piece = self.out.load(cell, ordering, address, (start + offset) as i32);
            let piece = self.out.reinterpret(piece, ty);
            let piece = self.out.binary_with(BinaryOp::ShiftLeft, piece, 8 * u64::from(offset));
            self.out.binary(BinaryOp::Or, whole, piece)
        })
    }

    pub(super) fn store(&mut self, datum: &Datum, access: Access, address: Value) -> Result<()> {
        let ordering = ordering_of(access);
        if let Some(cell) = exact_cell(datum.ty) {
            self.out.store(cell, ordering, datum.parts[0], address, 0);
            return Ok(());
        }
        for leaf in self.types.leaves(datum.ty)? {
            let parts = &datum.parts[leaf.first_part as usize..][..self.types.layout(leaf.ty)?.parts as usize];
            // Constant lanes cost nothing to pack, and then take fewer stores.
            let is_constant = parts.len() > 1 && parts.iter().all(|&part| self.out.known(part).is_some());
            let stored = if is_constant { Ty::Scalar(Scalar::Int(total_bits(leaf.ty))) } else { stored_form(leaf.ty) };
            let limbs = self.repack(&Datum { ty: leaf.ty, parts: Limbs::from_slice(parts) }, stored)?.parts;
            let mut start = leaf.offset as u32;
            for (limb, (ty, bits)) in limbs.into_iter().zip(self.types.parts(stored)?) {
                let limb = if bits % 8 == 0 { limb } else { self.out.extend(limb, bits, Extension::Zero) };
                if ty.is_integer() {
                    for (cell, offset) in cells(bits.div_ceil(8)) {
                        let piece = self.out.binary_with(BinaryOp::ShiftRight, limb, 8 * u64::from(offset));
                        self.out.store(cell, ordering, piece, address, (start + offset) as i32);
                    }
                } else {
                    self.out.store(ty.cell(), ordering, limb, address, start as i32);
                }
                start += bits.div_ceil(8);
            }
        }
        Ok(())
    }

    /// `llvm.memcpy` and its relatives.
    pub(super) fn copy(&mut self, kind: Transfer, [to, from, size, is_volatile]: &[Operand; 4]) -> Result<Datum> {
        let (to, from, size) = (self.pointer(to)?, self.pointer(from)?, self.amount(size)?);
        let ordering = if literal(is_volatile)? == 0 { Ordering::Plain } else { Ordering::Volatile };
        match self.out.known(size) {
            Some(0) => {}
            Some(size @ ..=MOST_INLINE_BYTES) if kind != Transfer::Overlapping && ordering == Ordering::Plain => {
                self.out.emit(Inst::Blit { from, to, size: size as u32 });
            }
            Some(size @ ..=MOST_HELD_BYTES) => {
                let held: Limbs =
                    cells(size as u32).map(|(it, at)| self.out.load(it, ordering, from, at as i32)).collect();
                for ((cell, offset), value) in cells(size as u32).zip(held) {
                    self.out.store(cell, ordering, value, to, offset as i32);
                }
            }
            _ if kind == Transfer::Inline => self.for_each_cell(size, |out, cell, offset| {
                let [to, from] = [to, from].map(|start| out.binary(BinaryOp::Add, start, offset));
                let value = out.load(cell, ordering, from, 0);
                out.store(cell, ordering, value, to, 0);
            }),
            _ => {
                let name: &[u8] = if kind == Transfer::Overlapping { b"memmove" } else { b"memcpy" };
                self.call_transfer(name, [to, from, size], ordering);
            }
        }
        Ok(Datum::nothing())
    }

    /// `llvm.memset`.
    pub(super) fn fill(&mut self, kind: Transfer, [to, byte, size, is_volatile]: &[Operand; 4]) -> Result<Datum> {
        let (to, byte, size) = (self.pointer(to)?, self.part(byte, Ty::Scalar(Scalar::Int(8)))?, self.amount(size)?);
        let ordering = if literal(is_volatile)? == 0 { Ordering::Plain } else { Ordering::Volatile };
        let small = self.out.known(size).filter(|&size| size <= MOST_INLINE_BYTES);
        if small.is_none() && kind != Transfer::Inline {
            self.call_transfer(b"memset", [to, byte, size], ordering);
            return Ok(Datum::nothing());
        }
        let byte = self.out.resize(&Number::single(Scalar::Int(8), byte), 64, Extension::Zero).low();
        let pattern = self.out.binary_with(BinaryOp::Mul, byte, u64::MAX / 0xff);
        match small {
            Some(size) => {
                cells(size as u32).for_each(|(cell, at)| self.out.store(cell, ordering, pattern, to, at as i32))
            }
            None => self.for_each_cell(size, |out, cell, offset| {
                let address = out.binary(BinaryOp::Add, to, offset);
                out.store(cell, ordering, pattern, address, 0);
            }),
        }
        Ok(Datum::nothing())
    }

    /// Emits a loop over the whole words in `size` bytes, and then one over the bytes that are left.
    fn for_each_cell(&mut self, size: Value, visit: impl Fn(&mut Builder, Cell, Value)) {
        let out = &mut self.out;
        let (mut start, words_end) = (out.constant(Type::I64, 0), out.binary_with(BinaryOp::And, size, !7));
        for (cell, end) in [(Cell::I64, words_end), (Cell::I8, size)] {
            let ((head, offset), [body, done]) =
                (out.add_block_for(&[start]), [(); 2].map(|()| out.function.add_block()));
            out.jump(head, &[start]);
            out.block = head;
            let has_more = out.test(Condition::UnsignedLess, offset[0], end);
            out.branch(has_more, (body, &[]), (done, &[]));
            out.block = body;
            visit(out, cell, offset[0]);
            let next = out.binary_with(BinaryOp::Add, offset[0], cell.bytes().into());
            out.jump(head, &[next]);
            (out.block, start) = (done, end);
        }
    }
}

/// Lanes that are not whole bytes lie in memory without gaps, as one integer does.
fn stored_form(ty: Ty) -> Ty {
    match ty {
        Ty::Vector(scalar, _) if !scalar.bits().is_multiple_of(8) => Ty::Scalar(Scalar::Int(total_bits(ty))),
        _ => ty,
    }
}
