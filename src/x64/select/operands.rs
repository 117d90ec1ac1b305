//! Turns values into operands: virtual registers, immediates, addresses and memory.

use super::survey::NEARBY;
use super::{Selector, Workspace};
use crate::ir::{
    BinaryOp, Binding, Cell, Definition, Extension, Inst, Ordering, Slot, SlotId, Stub, SymbolId, Type, UnaryOp, Value,
};
use crate::regalloc::VReg;
use crate::x64::assembler::{Alu, Size};
use crate::x64::frame::STACK_ALIGN;
use crate::x64::machine::{Address, Base, Constant, Input, Op};

/// How far an address may stray from a symbol or a slot and still leave room in 32 bits for the distance to it.
const NEAR: i64 = 1 << 28;

fn near(offset: i64) -> Option<i32> {
    (-NEAR..NEAR).contains(&offset).then_some(offset as i32)
}

/// A load that its only user may perform.
#[derive(Clone, Copy)]
pub struct Foldable {
    pub cell: Cell,
    pub extension: Extension,
    pub address: Value,
    pub offset: i32,
}

impl Selector<'_> {
    /// The value whose register serves for this one too.
    #[inline(always)]
    fn alias_of(&self, value: Value) -> Option<Value> {
        match self.function[value] {
            Inst::Unary { op: UnaryOp::Copy | UnaryOp::Truncate, arg, .. } => Some(arg),
            Inst::Unary { op: UnaryOp::ZeroExtend32, arg, .. }
                if self.work.survey.is_zero_extended(self.function, arg) =>
            {
                Some(arg)
            }
            Inst::Result { of, index, .. } => self.work.survey.result(of, index).filter(|&first| first != value),
            _ => None,
        }
    }

    pub(super) fn is_alias(&self, value: Value) -> bool {
        self.alias_of(value).is_some()
    }

    /// The virtual register for one of an instruction's results, if a user has asked for it.
    pub(super) fn wanted_result(&self, of: Value, index: u8) -> Option<VReg> {
        self.work.vregs[self.work.survey.result(of, index)?]
    }

    /// Asks for a value in a virtual register. It may emit operations, so call it before emitting the user.
    #[inline]
    pub(super) fn vreg(&mut self, value: Value) -> VReg {
        self.work.vregs[value].unwrap_or_else(|| self.new_vreg(value))
    }

    #[inline(never)]
    fn new_vreg(&mut self, value: Value) -> VReg {
        let vreg = match self.function[value] {
            Inst::Load { ty, .. } | Inst::Binary { ty, .. } | Inst::Param { ty } => self.temporary_of(ty),
            Inst::Const { ty: Type::I32 | Type::I64, bits } => self.integer(bits),
            _ if self.is_alias(value) => return self.alias_vreg(value),
            Inst::Const { bits, .. } => self.constant(Type::F64, Constant::Float(bits)),
            Inst::Wide { ty, .. } => self.wide_constant(ty, self.function.as_wide(value).unwrap_or_default()),
            Inst::TypeId { info } => {
                let selector = self.machine.actions.type_id(self.function, info);
                self.integer(selector.into())
            }
            leaf @ (Inst::Address { offset, .. } | Inst::ThreadAddress { offset, .. }) if near(offset).is_none() => {
                return self.far_address(leaf, offset);
            }
            leaf @ Inst::SlotAddress { offset, .. } if near(offset.into()).is_none() => {
                return self.far_address(leaf, offset.into());
            }
            leaf @ (Inst::Address { offset, .. } | Inst::ThreadAddress { offset, .. }) => {
                self.leaf_address(leaf, offset as i32)
            }
            leaf @ Inst::SlotAddress { offset, .. } => self.leaf_address(leaf, offset),
            inst => self.temporary_of(inst.ty().unwrap_or(Type::I64)),
        };
        self.work.vregs[value] = Some(vreg);
        vreg
    }

    /// Asks for the value at the end of a chain of aliases, and gives each of them its register.
    fn alias_vreg(&mut self, alias: Value) -> VReg {
        let onward =
            |selector: &Self, value: Value| selector.alias_of(value).filter(|_| selector.work.vregs[value].is_none());
        let mut original = alias;
        while let Some(next) = onward(self, original) {
            original = next;
        }
        let (vreg, mut value) = (self.vreg(original), alias);
        // A far address is made again for each use.
        while let Some(next) = onward(self, value).filter(|_| self.work.vregs[original].is_some()) {
            self.work.vregs[value] = Some(vreg);
            value = next;
        }
        vreg
    }

    /// The address of what a leaf names, plus `offset` instead of the leaf's own.
    fn leaf_address(&mut self, leaf: Inst, offset: i32) -> VReg {
        let constant = match leaf {
            Inst::SlotAddress { slot, .. } => {
                self.machine.slots[slot] = Some(self.work.survey.slots[slot]);
                return self.slot_address(slot, offset);
            }
            Inst::Address { symbol, .. } if self.is_direct(symbol) => {
                Constant::Address(Address::at(Base::Symbol(symbol), offset))
            }
            Inst::Address { symbol, .. } => Constant::Imported { symbol, offset },
            Inst::ThreadAddress { symbol, .. } if self.is_direct(symbol) && !self.settings.shared => {
                Constant::ThreadLocal { symbol, offset }
            }
            Inst::ThreadAddress { symbol, .. } => Constant::ThreadImported { symbol, offset },
            _ => unreachable!("{leaf:?} is no address"),
        };
        self.constant(Type::I64, constant)
    }

    fn far_address(&mut self, leaf: Inst, offset: i64) -> VReg {
        let (start, offset) = (self.leaf_address(leaf, 0), self.integer(offset as u64));
        self.combine(Alu::Add, Size::Qword, start, offset)
    }

    /// Whether a symbol is sure to end up in the same file as this code.
    fn is_direct(&self, symbol: SymbolId) -> bool {
        let symbol = &self.module.symbols[symbol];
        let place = if let Definition::Alias { target, .. } = symbol.definition {
            &self.module.symbols[target]
        } else {
            symbol
        };
        if let Definition::Stub(Stub::Indirect { .. }) = place.definition {
            return false;
        }
        let is_presumed_near =
            self.settings.direct_imports && symbol.binding == Binding::Global && !symbol.is_thread_local;
        !place.is_large() && (symbol.is_defined() || is_presumed_near) && !symbol.is_interposable(self.settings.shared)
    }

    pub(super) fn slot_address(&mut self, slot: SlotId, offset: i32) -> VReg {
        let constant = match self.machine.slots[slot] {
            Some(Slot { align, .. }) if align > STACK_ALIGN => Constant::Realigned { slot, offset },
            _ => Constant::Address(Address::at(Base::Slot(slot), offset)),
        };
        self.constant(Type::I64, constant)
    }

    /// An integer constant that fits an instruction.
    #[inline]
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        match self.function[value] {
            Inst::Const { ty: Type::I32, bits } => Some(bits as i32),
            Inst::Const { ty: Type::I64, bits } => i32::try_from(bits as i64).ok(),
            _ => None,
        }
    }

    /// Whether nothing but the instruction being selected needs a value, and it is computed in this block.
    #[inline]
    pub(super) fn is_private(&self, value: Value) -> bool {
        self.work.survey.uses(value) == 1 && self.work.survey.is_in(value, self.block)
    }

    #[inline]
    pub(super) fn foldable(&self, value: Value) -> Option<Foldable> {
        let Inst::Load { cell, extension, ordering: Ordering::Plain, address, offset, .. } = self.function[value]
        else {
            return None;
        };
        let survey = &self.work.survey;
        (survey.uses(value) == 1 && survey.epoch(value) == self.epoch).then_some(Foldable {
            cell,
            extension,
            address,
            offset,
        })
    }

    /// As [`Self::foldable`], for a load that does not extend.
    #[inline]
    pub(super) fn foldable_whole(&self, value: Value) -> Option<Foldable> {
        self.foldable(value).filter(|load| load.cell == self.function.type_of(value).cell())
    }

    /// A value as a register or as memory.
    pub(super) fn input(&mut self, value: Value) -> Input {
        match self.foldable_whole(value) {
            Some(load) => self.memory_input(load),
            None => self.register_input(value),
        }
    }

    pub(super) fn memory_input(&mut self, load: Foldable) -> Input {
        Input::Memory(self.address(load.address, load.offset))
    }

    pub(super) fn register_input(&mut self, value: Value) -> Input {
        Input::Register(self.vreg(value))
    }

    /// As [`Self::input`], or as an immediate.
    pub(super) fn any_input(&mut self, value: Value) -> Input {
        self.immediate(value).map_or_else(|| self.input(value), Input::Immediate)
    }

    /// A value as an immediate or in a register.
    pub(super) fn direct_input(&mut self, value: Value) -> Input {
        self.immediate(value).map_or_else(|| self.register_input(value), Input::Immediate)
    }

    /// The operands of an addition that an address may absorb without keeping both alive for long.
    fn summands(&self, value: Value) -> Option<(Value, Value)> {
        let Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } = self.function[value] else { return None };
        let Workspace { survey, loops, vregs, .. } = &*self.work;
        // What was computed before a loop stays out of it.
        let is_near = || {
            self.epoch - survey.epoch(value) <= NEARBY
                && loops.innermost(self.block).is_none_or(|id| survey.is_in(value, loops[id].header))
        };
        (vregs[value].is_none() && (survey.is_in(value, self.block) || is_near())).then_some((lhs, rhs))
    }

    /// A value as an index and a scale.
    pub(super) fn scaled(&self, value: Value) -> Option<(Value, u8)> {
        let Inst::Binary { op, lhs, rhs, .. } = self.function[value] else { return None };
        match (op, self.function.as_constant(rhs)?) {
            _ if self.work.vregs[value].is_some() => None,
            (BinaryOp::ShiftLeft, count @ 1..=3) => Some((lhs, count as u8)),
            (BinaryOp::Mul, factor @ (2 | 4 | 8)) => Some((lhs, factor.ilog2() as u8)),
            _ => None,
        }
    }

    /// Moves a constant that is added to `value`, shifted left by `scale`, into `offset`.
    fn strip_constant(&self, value: Value, scale: u8, offset: &mut i32) -> Value {
        if let Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } = self.function[value]
            && self.work.vregs[value].is_none()
            && let Some(sum) =
                self.immediate(rhs).and_then(|amount| near(i64::from(*offset) + (i64::from(amount) << scale)))
        {
            *offset = sum;
            return lhs;
        }
        value
    }

    /// The address `value + offset`. For `lea`, the value may also be an `I32`.
    pub(super) fn address(&mut self, value: Value, mut offset: i32) -> Address {
        let value = self.strip_constant(value, 0, &mut offset);
        match self.summands(value) {
            Some((lhs, rhs)) if self.immediate(rhs).is_none() => self.sum(lhs, rhs, offset),
            _ => self.unindexed(value, offset, true),
        }
    }

    /// The address `lhs + rhs + offset`.
    pub(super) fn sum(&mut self, lhs: Value, rhs: Value, mut offset: i32) -> Address {
        let is_index = |value: Value| self.scaled(value).is_some();
        let is_base = |value: Value| matches!(self.function[value], Inst::SlotAddress { .. });
        let (base, index) = if is_index(lhs) && !is_index(rhs) || is_base(rhs) { (rhs, lhs) } else { (lhs, rhs) };
        let (index, scale) = self.scaled(index).unwrap_or((index, 0));
        let base = self.strip_constant(base, 0, &mut offset);
        let index = self.strip_constant(index, scale, &mut offset);
        self.unindexed(base, offset, false).indexed(self.vreg(index), scale)
    }

    /// An address to which small offsets can be added.
    pub(super) fn base_address(&mut self, value: Value) -> Address {
        let mut offset = 0;
        let value = self.strip_constant(value, 0, &mut offset);
        self.unindexed(value, offset, true)
    }

    fn unindexed(&mut self, value: Value, offset: i32, allows_symbol: bool) -> Address {
        match self.function[value] {
            Inst::SlotAddress { slot, offset: own } if self.function.slots[slot].align <= STACK_ALIGN => {
                if let Some(offset) = near(i64::from(own) + i64::from(offset)) {
                    self.machine.slots[slot] = Some(self.work.survey.slots[slot]);
                    return Address::at(Base::Slot(slot), offset);
                }
            }
            // An aggregate that the caller put on the stack.
            Inst::Param { .. } => {
                if let Some(Constant::Address(own)) = self.work.vregs[value].and_then(|it| self.machine.constants[it])
                    && own.base == Base::Incoming
                    && let Some(offset) = near(i64::from(own.offset) + i64::from(offset))
                {
                    return Address::at(Base::Incoming, offset);
                }
            }
            Inst::Address { symbol, offset: own } if allows_symbol && self.is_direct(symbol) => {
                if let Some(offset) = near(own.wrapping_add(offset.into())) {
                    return Address::at(Base::Symbol(symbol), offset);
                }
            }
            _ => {}
        }
        Address::at(Base::Register(self.vreg(value)), offset)
    }

    /// An address in a virtual register.
    pub(super) fn pointer(&mut self, address: Address) -> VReg {
        match (address.base, address.index) {
            (Base::Register(base), None) if address.offset == 0 => base,
            (Base::Register(_), _) | (_, Some(_)) => {
                self.compute(|result| Op::LoadAddress { result, address, size: Size::Qword })
            }
            _ => self.constant(Type::I64, Constant::Address(address)),
        }
    }
}
