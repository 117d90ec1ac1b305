//! How a debugger gets at a variable's bytes.

use crate::ir::{BinaryOp, Function, Inst, SlotId, SymbolId, Type, UnaryOp, Value};

/// Leaves are spelled out, because making one would renumber the function's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// Not a leaf. It is no use of the value, which may therefore go.
    Value(Value),
    Bits(u64),
    /// Its address.
    Slot(SlotId),
    /// Its address.
    Symbol(SymbolId),
    /// What it was is gone.
    Lost,
}

/// `base + offset`, `[base + offset]`, `[[base + offset] + offset]` and so on, where brackets load from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expression {
    pub base: Base,
    pub loads: u8,
    /// What is added before each load. With no load, the first is added all the same.
    offsets: [i32; 3],
}

impl Expression {
    pub fn new(base: Base) -> Self {
        Self { base, loads: 0, offsets: [0; 3] }
    }

    pub fn of(function: &Function, value: Value) -> Option<Self> {
        match function[value] {
            Inst::Const { bits, .. } => Some(Self::new(Base::Bits(bits))),
            Inst::SlotAddress { slot, offset } => Self::new(Base::Slot(slot)).plus(offset.into()),
            Inst::Address { symbol, offset } => Self::new(Base::Symbol(symbol)).plus(offset),
            inst => (!inst.is_leaf()).then(|| Self::new(Base::Value(value))),
        }
    }

    /// What is added to the base.
    pub fn offset(&self) -> i32 {
        self.offsets[0]
    }

    /// One for each load, and at least one.
    pub fn offsets(&self) -> &[i32] {
        &self.offsets[..usize::from(self.loads).max(1)]
    }

    /// With `distance` added to the base.
    pub fn plus(mut self, distance: i64) -> Option<Self> {
        self.offsets[0] = self.offsets[0].checked_add(distance.try_into().ok()?)?;
        Some(self)
    }

    /// `[self + offset]`.
    pub fn load(mut self, offset: i64) -> Option<Self> {
        let last = self.offsets.get_mut(usize::from(self.loads))?;
        *last = last.checked_add(offset.try_into().ok()?)?;
        self.loads += 1;
        Some(self)
    }

    /// With `inner` in place of the base.
    pub fn on(self, inner: Self) -> Option<Self> {
        match (self.loads, self.offset()) {
            (0, 0) => Some(inner),
            (0, offset) => inner.plus(offset.into()).filter(|_| inner.loads == 0),
            _ => self.offsets().iter().try_fold(inner, |inner, &offset| inner.load(offset.into())),
        }
    }

    /// With `loaded` in place of what the first load gives.
    pub fn after_load(self, loaded: Self) -> Option<Self> {
        self.offsets()[1..].iter().try_fold(loaded, |inner, &offset| inner.load(offset.into()))
    }

    /// The same `size` bytes in terms of an operand of the base, for when the base itself is not at hand.
    pub fn salvaged(self, function: &Function, size: u32) -> Option<Self> {
        use UnaryOp::*;
        let Base::Value(value) = self.base else { return None };
        let size = if self.loads > 0 { 8 } else { size };
        let inner = match function[value] {
            Inst::Unary { op: Copy | Truncate | Bitcast, arg, .. } => Self::of(function, arg)?,
            Inst::Unary { op: ZeroExtend8 | SignExtend8, arg, .. } if size <= 1 => Self::of(function, arg)?,
            Inst::Unary { op: ZeroExtend16 | SignExtend16, arg, .. } if size <= 2 => Self::of(function, arg)?,
            Inst::Unary { op: ZeroExtend32 | SignExtend32, arg, .. } if size <= 4 => Self::of(function, arg)?,
            Inst::Binary { op: BinaryOp::Add, ty, lhs, rhs, .. } if matches!(ty, Type::I32 | Type::I64) => {
                Self::of(function, lhs)?.plus(ty.signed(function.as_constant(rhs)?))?
            }
            _ => return None,
        };
        self.on(inner)
    }
}
