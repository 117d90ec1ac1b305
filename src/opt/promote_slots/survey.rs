//! Finds the slots that can be promoted, and cuts them into pieces.

use std::ops::Range;

use super::Variable;
use super::unions::widen_accesses;
use crate::base::{Budget, IndexVec};
use crate::ir::{BinaryOp, Block, Cell, Extension, Function, Inst, Ordering, SlotId, UnaryOp, Value};
use crate::opt::edit::{Replacements, displaced, retain};

/// A slot's bytes are the bits of a `u64`.
pub const LARGEST_SLOT: u32 = 64;
/// A blit moves a slot piece by piece, so more pieces would make it longer than it is worth.
const MOST_BLITTED_PIECES: Budget<u32> = Budget::new(16, 1..=64);

/// Some bytes of a slot.
#[derive(Clone, Copy)]
pub struct Span {
    pub slot: SlotId,
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub block: Block,
    pub span: Span,
    pub is_write: bool,
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub slot: SlotId,
    pub offset: u32,
    pub cell: Cell,
    /// How a narrow piece fills its `I32`.
    pub extension: Extension,
}

/// Each mask has a bit for each byte.
#[derive(Clone, Copy, Default)]
struct Shape {
    stays_in_memory: bool,
    is_blitted: bool,
    touched: u64,
    /// Where an access starts or ends, and in the end where a piece starts.
    cuts: u64,
    /// The cuts that are not just the end of a narrow integer at the start of a word.
    firm_cuts: u64,
    /// What accesses of a word or more read.
    read_whole: u64,
    written: u64,
    /// Where a 64-bit integer starts.
    longs: u64,
    /// Where a float of each size starts.
    singles: u64,
    doubles: u64,
    extendeds: u64,
    /// Where a wide value starts, and the bytes that follow such a start.
    wides: u64,
    within_wides: u64,
    /// Where a load that extends the sign starts.
    signed: u64,
    first_variable: u32,
}

pub struct Survey {
    shapes: IndexVec<SlotId, Shape>,
    pub pieces: IndexVec<Variable, Piece>,
    /// In the order of the walk.
    pub accesses: Vec<Access>,
    pub has_folded: bool,
}

/// The bits below `count`, which is at most 64.
fn below(count: u32) -> u64 {
    1u64.unbounded_shl(count).wrapping_sub(1)
}

impl Survey {
    /// On the way it folds copies and constant offsets into slots' addresses, which would otherwise look like escapes.
    pub fn new(function: &mut Function, blocks: &[Block], replacements: &mut Replacements) -> Self {
        let shapes = IndexVec::filled(Shape::default(), function.slots.len());
        let mut survey = Self {
            shapes,
            pieces: IndexVec::with_capacity(function.slots.len()),
            accesses: Vec::new(),
            has_folded: false,
        };
        // The slots' addresses, and what has been folded. Most instructions use none of these.
        let mut is_marked = IndexVec::filled(false, function.value_count());
        function.leaves().for_each(|leaf| is_marked[leaf] = matches!(function[leaf], Inst::SlotAddress { .. }));
        for &block in blocks {
            let mut has_folded = false;
            for index in 0..function[block].insts.len() {
                let value = function[block].insts[index];
                let mut matters = matches!(function[value], Inst::Unary { op: UnaryOp::Copy, .. });
                function.for_each_operand(value, |operand| matters |= is_marked[operand]);
                if !matters {
                    continue;
                }
                function.map_operands(value, |operand| replacements.get(operand));
                if let Some(by) = fold(function, value) {
                    replacements.set(value, by);
                    (is_marked[value], has_folded) = (true, true);
                } else {
                    survey.note(function, block, value);
                }
            }
            if has_folded {
                retain(&mut function[block].insts, |value| !is_marked[value]);
                survey.has_folded = true;
            }
            if survey.has_folded {
                function.map_terminator_operands(block, |operand| replacements.get(operand));
            }
            function.for_each_terminator_operand(block, |operand| survey.escape(function, operand));
        }
        if survey.shapes.iter().any(|shape| shape.unions() != 0) {
            let is_union = |slot: SlotId, offset: u32| survey.shapes[slot].unions().unbounded_shr(offset) & 1 != 0;
            let accesses = survey.accesses.iter().filter(|it| is_union(it.span.slot, it.span.offset));
            let mut homes: Vec<Block> = accesses.map(|access| access.block).collect();
            homes.dedup();
            let written = |slot, offset| is_union(slot, offset).then(|| (survey.shapes[slot].written >> offset) as u8);
            homes.into_iter().for_each(|block| widen_accesses(function, block, written));
            replacements.apply_to_variables(function);
            *replacements = Replacements::new(function);
            return Self { has_folded: true, ..Self::new(function, blocks, replacements) };
        }
        survey.shapes.indices().for_each(|slot| survey.cut(slot));
        survey
    }

    #[inline]
    fn escape(&mut self, function: &Function, operand: Value) {
        if let Inst::SlotAddress { slot, .. } = function[operand] {
            self.keep_in_memory(slot);
        }
    }

    pub fn keep_in_memory(&mut self, slot: SlotId) {
        self.shapes[slot].stays_in_memory = true;
    }

    #[inline]
    fn note(&mut self, function: &Function, block: Block, value: Value) {
        match function[value] {
            Inst::Load { cell, extension, ordering: Ordering::Plain, address, offset, .. } => {
                if let Some((shape, bit)) = self.touch(function, block, address, offset, cell.bytes(), false) {
                    shape.note_cell(cell, bit);
                    shape.signed |= if extension == Extension::Sign { bit } else { 0 };
                }
            }
            Inst::Store { cell, ordering: Ordering::Plain, value, address, offset } => {
                self.escape(function, value);
                if let Some((shape, bit)) = self.touch(function, block, address, offset, cell.bytes(), true) {
                    shape.note_cell(cell, bit);
                }
            }
            Inst::Blit { from, to, size } => {
                for (address, is_write) in [(from, false), (to, true)] {
                    if let Some((shape, bit)) = self.touch(function, block, address, 0, size, is_write) {
                        shape.is_blitted = true;
                        shape.firm_cuts |= bit.unbounded_shl(size);
                    }
                }
            }
            _ => function.for_each_operand(value, |operand| self.escape(function, operand)),
        }
    }

    /// Gives the slot's shape, and the bit of the access's first byte.
    #[inline]
    fn touch(
        &mut self,
        function: &Function,
        block: Block,
        address: Value,
        offset: i32,
        size: u32,
        is_write: bool,
    ) -> Option<(&mut Shape, u64)> {
        let Inst::SlotAddress { slot, offset: own } = function[address] else { return None };
        let (shape, room) = (&mut self.shapes[slot], function.slots[slot].size);
        let start = i64::from(own) + i64::from(offset);
        if room > LARGEST_SLOT || size == 0 || start < 0 || start + i64::from(size) > room.into() {
            shape.stays_in_memory = true;
            return None;
        }
        let offset = start as u32;
        shape.touched |= below(size) << offset;
        shape.cuts |= 1 << offset | 1u64.unbounded_shl(offset + size);
        shape.firm_cuts |=
            1 << offset | if offset.is_multiple_of(8) && size < 8 { 0 } else { 1u64.unbounded_shl(offset + size) };
        shape.read_whole |= if size >= 8 && !is_write { below(size) << offset } else { 0 };
        shape.written |= if is_write { below(size) << offset } else { 0 };
        self.accesses.push(Access { block, span: Span { slot, offset, size }, is_write });
        Some((shape, 1 << offset))
    }

    /// Cuts further, until each piece is a cell.
    fn cut(&mut self, slot: SlotId) {
        let (shape, first) = (&mut self.shapes[slot], self.pieces.len());
        // Memory is as good a way as any between a vector and its lanes.
        shape.stays_in_memory |= shape.cuts & shape.within_wides != 0;
        // Nothing takes an 80-bit float apart, as a copy between slots might have to.
        shape.stays_in_memory |= shape.is_blitted && shape.extendeds != 0;
        let (mut rest, mut starts) = (if shape.stays_in_memory { 0 } else { shape.touched }, 0);
        while rest != 0 {
            let offset = rest.trailing_zeros();
            let room = ((shape.cuts >> offset >> 1).trailing_zeros() + 1).min(LARGEST_SLOT - offset);
            let is_set = |mask: u64| mask >> offset & 1 != 0;
            let cell = match room {
                32.. if is_set(shape.wides) => Cell::V256,
                16.. if is_set(shape.wides) => Cell::V128,
                10.. if is_set(shape.extendeds) => Cell::F80,
                8.. if is_set(shape.doubles & !shape.longs) => Cell::F64,
                4..8 if is_set(shape.singles) => Cell::F32,
                1 | 2 | 4 | 8 => Cell::widest_within(room),
                // No load or store names it, and other slots are likely to be cut where their fields are aligned.
                _ => Cell::widest_within(room.min(1 << (offset | 8).trailing_zeros())),
            };
            let extension = if is_set(shape.signed) { Extension::Sign } else { Extension::Zero };
            self.pieces.push(Piece { slot, offset, cell, extension });
            starts |= 1 << offset;
            rest &= !below(offset + cell.bytes());
        }
        (shape.cuts, shape.first_variable) = (starts, first as u32);
        if shape.is_blitted && starts.count_ones() > MOST_BLITTED_PIECES.get() {
            shape.stays_in_memory = true;
            self.pieces.as_vec_mut().truncate(first);
        }
    }

    /// The bytes that an access touches, if they are in a slot that is promoted.
    #[inline]
    pub fn span(&self, function: &Function, address: Value, offset: i32, size: u32) -> Option<Span> {
        let Inst::SlotAddress { slot, offset: own } = function[address] else { return None };
        self.is_promoted(slot).then(|| Span { slot, offset: own.wrapping_add(offset) as u32, size })
    }

    #[inline]
    pub fn is_promoted(&self, slot: SlotId) -> bool {
        !self.shapes[slot].stays_in_memory
    }

    /// The indices of the variables that make up a span of a promoted slot.
    #[inline]
    pub fn variables(&self, span: Span) -> Range<usize> {
        let Shape { cuts, first_variable, .. } = self.shapes[span.slot];
        let first = first_variable as usize;
        if cuts == 1 {
            return first..first + 1;
        }
        let index = |offset: u32| first + (cuts & below(offset)).count_ones() as usize;
        index(span.offset)..index(span.offset + span.size)
    }
}

impl Shape {
    /// The starts of the words that are read whole, and otherwise only used at their low end.
    #[inline]
    fn unions(&self) -> u64 {
        const STARTS: u64 = u64::MAX / 0xff;
        let soft_cuts = self.cuts & !self.firm_cuts & !STARTS;
        if soft_cuts == 0 || self.stays_in_memory {
            return 0;
        }
        // For each word, whether a mask has a bit in it.
        let any = |mask: u64| u64::from_le_bytes(mask.to_le_bytes().map(|byte| u8::from(byte != 0)));
        let others = self.firm_cuts & !STARTS | self.singles | self.within_wides;
        any(soft_cuts) & !any(others) & self.read_whole
    }

    #[inline]
    fn note_cell(&mut self, cell: Cell, bit: u64) {
        match cell {
            Cell::F32 => self.singles |= bit,
            Cell::F64 => self.doubles |= bit,
            Cell::F80 | Cell::V128 | Cell::V256 => {
                *if cell == Cell::F80 { &mut self.extendeds } else { &mut self.wides } |= bit;
                self.within_wides |= bit * (below(cell.bytes()) - 1);
            }
            Cell::I64 => self.longs |= bit,
            Cell::I8 | Cell::I16 | Cell::I32 => {}
        }
    }
}

#[inline]
fn fold(function: &mut Function, value: Value) -> Option<Value> {
    match function[value] {
        Inst::Unary { op: UnaryOp::Copy, arg, .. } => Some(arg),
        Inst::Binary { op: BinaryOp::Add, ty, lhs, rhs, .. } if ty.is_integer() => match function.as_constant(rhs)? {
            0 => Some(lhs),
            distance => Some(function.leaf(displaced(function[lhs], distance as i64)?)),
        },
        _ => None,
    }
}
