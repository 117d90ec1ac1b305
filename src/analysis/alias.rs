//! Which accesses can touch the same bytes.
//!
//! The IL has no types in memory, so there are three ways to tell accesses apart: different offsets from one address,
//! constant offsets into different slots or data definitions, and a slot whose address the function keeps to itself.

use crate::base::{BitSet, Budget};
use crate::ir::{
    AbiType, Attribute, BinaryOp, Block, Effect, Function, Inst, Ordering, Signature, SlotId, SymbolId, Value,
};

/// How many additions are followed from an address to the object that it is in.
const MOST_STEPS: Budget<u32> = Budget::new(4, 0..=8);

/// The bytes that one access touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    base: Base,
    offset: i64,
    size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    Slot(SlotId),
    Symbol(SymbolId),
    Pointer(Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Object {
    Slot(SlotId),
    /// Data that no other symbol names.
    Data(SymbolId),
    /// Anything but a private slot.
    Shared,
    Unknown,
}

/// What an instruction may write, as far as a plain load can tell.
#[derive(Clone, Copy)]
pub enum Writes {
    Nothing,
    At(Location),
    /// Anything but a private slot.
    Shared,
}

impl Location {
    #[inline]
    pub fn new(function: &Function, address: Value, offset: i32, size: u32) -> Self {
        let (base, own) = match function[address] {
            Inst::SlotAddress { slot, offset } => (Base::Slot(slot), offset.into()),
            Inst::Address { symbol, offset } => (Base::Symbol(symbol), offset),
            _ => (Base::Pointer(address), 0),
        };
        Self { base, offset: own.wrapping_add(offset.into()), size }
    }

    /// Whether it lies within a slot, and so can be read at any time.
    pub fn is_in_frame(self, function: &Function) -> bool {
        let Base::Slot(slot) = self.base else { return false };
        self.offset >= 0 && self.offset + i64::from(self.size) <= function.slots[slot].size.into()
    }

    /// How far into this location another one starts, if it lies wholly inside.
    #[inline]
    pub fn offset_of(self, inner: Self) -> Option<u32> {
        let distance = u32::try_from(inner.offset.wrapping_sub(self.offset)).ok()?;
        (self.base == inner.base && distance <= self.size.checked_sub(inner.size)?).then_some(distance)
    }
}

impl Writes {
    #[inline]
    pub fn of(function: &Function, inst: &Inst) -> Self {
        match *inst {
            Inst::Store { cell, ordering: Ordering::Plain, address, offset, .. } => {
                Writes::At(Location::new(function, address, offset, cell.bytes()))
            }
            Inst::Blit { to, size, .. } => Writes::At(Location::new(function, to, 0, size)),
            Inst::Check { .. } | Inst::LandingPad { .. } | Inst::Query { .. } => Writes::Nothing,
            Inst::Call { signature, .. } if writes_nothing(&function[signature]) => Writes::Nothing,
            _ if inst.effect() == Effect::Acts => Writes::Shared,
            _ => Writes::Nothing,
        }
    }
}

/// The call itself writes an aggregate result, and a collector the roots.
fn writes_nothing(call: &Signature) -> bool {
    call.has(Attribute::NoWrite) && call.roots == 0 && !matches!(call.results[..], [AbiType::Aggregate(_)])
}

pub struct Aliases<'a> {
    /// The data definitions that no other symbol names or adjoins on purpose.
    separate_data: &'a BitSet<SymbolId>,
    /// The slots that only plain loads, stores and blits of this function can reach.
    private_slots: BitSet<SlotId>,
}

impl<'a> Aliases<'a> {
    /// Takes no time, and finds no slot private.
    pub fn without_escapes(function: &Function, separate_data: &'a BitSet<SymbolId>) -> Self {
        Self { separate_data, private_slots: BitSet::new(function.slots.len()) }
    }

    /// `blocks` must have each definition before its uses.
    pub fn new(function: &Function, blocks: &[Block], separate_data: &'a BitSet<SymbolId>) -> Self {
        let mut aliases = Self::without_escapes(function, separate_data);
        if !function.slots.is_empty() && !function.calls_setjmp() {
            function.slots.indices().for_each(|slot| _ = aliases.private_slots.insert(slot));
            aliases.find_escapes(function, blocks);
        }
        aliases
    }

    fn find_escapes(&mut self, function: &Function, blocks: &[Block]) {
        let mut derived: Vec<Option<SlotId>> = vec![None; function.value_count()];
        for &block in blocks {
            for &value in &function[block].insts {
                let slot_of = |operand: Value| match function[operand] {
                    Inst::SlotAddress { slot, .. } => Some(slot),
                    _ => derived[operand.index()],
                };
                let mut escape =
                    |operand| slot_of(operand).into_iter().for_each(|slot| self.private_slots.remove(slot));
                match function[value] {
                    Inst::Load { ordering: Ordering::Plain, .. } | Inst::Blit { .. } => {}
                    Inst::Store { ordering: Ordering::Plain, value, .. } => escape(value),
                    Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. }
                        if slot_of(lhs).is_none() || slot_of(rhs).is_none() =>
                    {
                        derived[value.index()] = slot_of(lhs).or(slot_of(rhs));
                    }
                    _ => function.for_each_operand(value, escape),
                }
            }
            function.for_each_terminator_operand(block, |operand| {
                match (function[operand], derived[operand.index()]) {
                    (Inst::SlotAddress { slot, .. }, _) | (_, Some(slot)) => self.private_slots.remove(slot),
                    _ => {}
                }
            });
        }
    }

    /// The private slot that a location is sure to be in.
    fn private_slot(&self, function: &Function, location: Location) -> Option<SlotId> {
        match self.object(function, location.base) {
            Object::Slot(slot) if self.private_slots.contains(slot) => Some(slot),
            _ => None,
        }
    }

    #[inline]
    pub fn may_change(&self, function: &Function, writes: Writes, location: Location) -> bool {
        match writes {
            Writes::Nothing => false,
            Writes::At(written) => self.may_overlap(function, written, location),
            Writes::Shared => self.private_slot(function, location).is_none(),
        }
    }

    fn may_overlap(&self, function: &Function, a: Location, b: Location) -> bool {
        if a.base == b.base {
            let starts_in = |a: Location, b: Location| (a.offset.wrapping_sub(b.offset) as u64) < b.size.into();
            return starts_in(a, b) || starts_in(b, a);
        }
        match (self.object(function, a.base), self.object(function, b.base)) {
            (Object::Unknown, _) | (_, Object::Unknown) => true,
            (Object::Slot(slot), Object::Shared) | (Object::Shared, Object::Slot(slot)) => {
                !self.private_slots.contains(slot)
            }
            (Object::Shared, _) | (_, Object::Shared) => true,
            (a, b) => a == b,
        }
    }

    #[inline]
    fn object(&self, function: &Function, base: Base) -> Object {
        match base {
            Base::Slot(slot) => Object::Slot(slot),
            Base::Symbol(symbol) if self.separate_data.contains(symbol) => Object::Data(symbol),
            Base::Symbol(_) => Object::Shared,
            Base::Pointer(pointer) => self.object_behind(function, pointer, MOST_STEPS.get()),
        }
    }

    /// A distance that varies could be the difference between two objects, unless one's address is known to no one.
    fn object_behind(&self, function: &Function, pointer: Value, steps: u32) -> Object {
        match function[pointer] {
            Inst::SlotAddress { slot, .. } if self.private_slots.contains(slot) => Object::Slot(slot),
            Inst::Binary { op: BinaryOp::Add | BinaryOp::Sub, .. } if steps == 0 => Object::Unknown,
            Inst::Binary { op: BinaryOp::Add | BinaryOp::Sub, lhs, rhs, .. } => {
                match [lhs, rhs].map(|part| self.object_behind(function, part, steps - 1)) {
                    [object, Object::Shared] | [Object::Shared, object] => object,
                    _ => Object::Unknown,
                }
            }
            _ => Object::Shared,
        }
    }
}
