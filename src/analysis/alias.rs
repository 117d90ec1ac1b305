//! Which accesses can touch the same bytes.
//!
//! The IL has no types in memory, so accesses are told apart by their offsets from one address, or by their objects: data
//! definitions, slots, and what `noalias` parameters point to.

use super::escapes::{Borrowing, Escapes, Local};
use crate::base::{BitSet, Budget};
use crate::ir::{
    AbiType, Attribute, BinaryOp, Block, Effect, Function, Inst, Ordering, Signature, SlotId, SymbolId, Value,
};

/// How many additions are followed from a new address to the object that it is in.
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
    Local(Local),
    /// Data that no other symbol names.
    Data(SymbolId),
    /// Anything but a local object.
    Outside,
    /// Anything but a local object that is not captured.
    Shared,
    Unknown,
}

/// What an instruction may write, as far as a plain load can tell.
#[derive(Clone, Copy)]
pub enum Writes {
    Nothing,
    At(Location),
    /// Anything but a private object.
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

    pub fn slot(self) -> Option<SlotId> {
        if let Base::Slot(slot) = self.base { Some(slot) } else { None }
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
    escapes: Option<Escapes>,
}

impl<'a> Aliases<'a> {
    /// Takes no time, and finds no object private.
    pub fn without_escapes(separate_data: &'a BitSet<SymbolId>) -> Self {
        Self { separate_data, escapes: None }
    }

    /// `blocks` must be in reverse postorder. `calls` says what each call does with its arguments.
    pub fn new(
        function: &Function,
        blocks: &[Block],
        separate_data: &'a BitSet<SymbolId>,
        calls: &dyn Fn(Value) -> Borrowing,
    ) -> Self {
        Self {
            separate_data,
            escapes: if function.calls_setjmp() { None } else { Escapes::new(function, blocks, calls) },
        }
    }

    #[inline]
    fn is_private(&self, local: Local) -> bool {
        self.escapes.as_ref().is_some_and(|escapes| escapes.is_private(local))
    }

    #[inline]
    pub fn may_change(&self, function: &Function, writes: Writes, location: Location) -> bool {
        match writes {
            Writes::Nothing => false,
            Writes::At(written) => self.may_overlap(function, written, location),
            Writes::Shared => !matches!(self.object(function, location.base), Object::Local(it) if self.is_private(it)),
        }
    }

    fn may_overlap(&self, function: &Function, a: Location, b: Location) -> bool {
        if a.base == b.base {
            let starts_in = |a: Location, b: Location| (a.offset.wrapping_sub(b.offset) as u64) < b.size.into();
            return starts_in(a, b) || starts_in(b, a);
        }
        match (self.object(function, a.base), self.object(function, b.base)) {
            (Object::Unknown, _) | (_, Object::Unknown) => true,
            (Object::Local(local), Object::Shared) | (Object::Shared, Object::Local(local)) => {
                self.escapes.as_ref().is_none_or(|escapes| escapes.is_captured(local))
            }
            (a @ Object::Local(_), b) | (a, b @ Object::Local(_)) | (a @ Object::Data(_), b @ Object::Data(_)) => {
                a == b
            }
            _ => true,
        }
    }

    #[inline]
    fn object(&self, function: &Function, base: Base) -> Object {
        match base {
            Base::Slot(slot) => Object::Local(Local::Slot(slot)),
            Base::Symbol(symbol) if self.separate_data.contains(symbol) => Object::Data(symbol),
            Base::Symbol(_) => Object::Outside,
            Base::Pointer(pointer)
                if let Inst::Param { .. } = function[pointer]
                    && let Some(index) =
                        function[Block::ENTRY].params.iter().take(32).position(|&it| it == pointer) =>
            {
                let is_local = function.signature.is_no_alias(index);
                if is_local { Object::Local(Local::Parameter(index as u8)) } else { Object::Outside }
            }
            Base::Pointer(pointer) => self.object_behind(function, pointer, MOST_STEPS.get()),
        }
    }

    /// A distance that varies could be the difference between two objects, unless one's address is known to no one.
    fn object_behind(&self, function: &Function, pointer: Value, steps: u32) -> Object {
        let Some(escapes) = &self.escapes else { return Object::Shared };
        match (escapes.origin(function, pointer), function[pointer]) {
            (Some(Some(local)), _) if !escapes.is_captured(local) => Object::Local(local),
            (Some(_), _) | (_, Inst::Load { .. } | Inst::Unary { .. }) => Object::Shared,
            (_, Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. }) if steps > 0 => {
                match [lhs, rhs].map(|part| self.object_behind(function, part, steps - 1)) {
                    [object, Object::Shared] | [Object::Shared, object] => object,
                    _ => Object::Unknown,
                }
            }
            (_, Inst::Binary { op: BinaryOp::Mul | BinaryOp::ShiftLeft, .. }) => Object::Shared,
            _ => Object::Unknown,
        }
    }
}
