//! What selection must know of values before it meets their definitions.

use rustc_hash::FxHashMap;

use crate::base::{Budget, IndexVec};
use crate::ir::{
    AbiType, BinaryOp, Block, Effect, Function, Inst, List, Ordering, Slot, SlotId, Terminator, Type, UnaryOp, Value,
};
use crate::x64::kernel;

/// If parameters are still losing their zero upper half after this many sweeps, none is taken to have one.
const MOST_SWEEPS: Budget<usize> = Budget::new(4, 1..=100);
/// How far past its end a slot grows to cover a store.
const MOST_OVERRUN: i64 = 256;

/// How many epochs apart two instructions can be and still be near. A call counts for that many more.
pub const NEARBY: u32 = 6;

#[derive(Clone, Copy, Default)]
struct Facts {
    uses: u32,
    /// How many effects and blocks come before it. Memory is the same for two instructions of one epoch.
    epoch: u32,
    /// For a parameter: some argument may have bits set in its upper half.
    is_tainted: bool,
}

#[derive(Default)]
pub struct Survey {
    facts: IndexVec<Value, Facts>,
    /// Each block's first and last epoch.
    epochs: IndexVec<Block, (u32, u32)>,
    /// Whether `is_tainted` is known. It is looked for only if some parameter is extended.
    knows_params: bool,
    /// Each `I32` parameter, with each of its arguments.
    bindings: Vec<(Value, Value)>,
    /// The first [`Inst::Result`] that names each further result of an instruction.
    results: FxHashMap<(Value, u8), Value>,
    /// The function's slots, as large as its stores need them.
    pub slots: IndexVec<SlotId, Slot>,
    /// Whether some pointer may lead into the frame.
    pub has_frame_memory: bool,
    /// Whether a child process or thread may run on in the frame, as after vfork.
    pub shares_frame: bool,
}

impl Survey {
    pub fn compute(&mut self, function: &Function, order: &[Block]) {
        self.facts.reset(Facts::default(), function.value_count());
        self.epochs.reset((0, 0), function.blocks.len());
        self.slots.as_vec_mut().clear();
        self.slots.as_vec_mut().extend(function.slots.iter());
        (self.shares_frame, self.has_frame_memory, self.knows_params) = (false, false, false);
        self.results.clear();
        let mut epoch = 0;
        for &block in order {
            epoch += 1;
            let first = epoch;
            for &value in &function[block].insts {
                self.facts[value].epoch = epoch;
                epoch += self.look_at(function, value);
            }
            match function[block].terminator {
                Terminator::Branch { condition, edges: [yes, no], .. }
                    if (yes.args == List::EMPTY) & (no.args == List::EMPTY) =>
                {
                    self.count(condition)
                }
                Terminator::Jump(edge) => function[edge.args].iter().for_each(|&arg| self.count(arg)),
                _ => function.for_each_terminator_operand(block, |operand| self.count(operand)),
            }
            self.epochs[block] = (first, epoch);
        }
        let is_used_slot = |leaf: Value| self.uses(leaf) > 0 && matches!(function[leaf], Inst::SlotAddress { .. });
        self.has_frame_memory |= !function.slots.is_empty() && function.leaves().any(is_used_slot);
        if self.knows_params {
            self.knows_params = self.taint_params(function, order);
        }
    }

    #[inline]
    fn count(&mut self, operand: Value) {
        self.facts[operand].uses += 1;
    }

    /// Counts an instruction's uses, and says how many epochs it takes.
    #[inline]
    fn look_at(&mut self, function: &Function, value: Value) -> u32 {
        match function[value] {
            Inst::Load { address, ordering: Ordering::Plain, .. } => self.count(address),
            Inst::Binary { lhs, rhs, .. } | Inst::Compare { lhs, rhs, .. } => {
                self.count(lhs);
                self.count(rhs);
            }
            Inst::Unary { op, arg, .. } => {
                self.count(arg);
                self.knows_params |= op == UnaryOp::ZeroExtend32 && matches!(function[arg], Inst::Param { .. });
            }
            Inst::Store { cell, value, address, offset, .. } => {
                self.count(value);
                self.count(address);
                self.cover(function, address, i64::from(offset) + i64::from(cell.bytes()));
                return 1;
            }
            _ => return self.look_at_other(function, value),
        }
        0
    }

    fn look_at_other(&mut self, function: &Function, value: Value) -> u32 {
        function.for_each_operand(value, |operand| self.count(operand));
        match function[value] {
            Inst::Call { signature, .. } => {
                self.has_frame_memory |= matches!(function[signature].results[..], [AbiType::Aggregate(_)]);
                return 1 + NEARBY;
            }
            Inst::Result { of, index, .. } => _ = self.results.entry((of, index)).or_insert(value),
            Inst::Blit { to, size, .. } => self.cover(function, to, size.into()),
            Inst::Alloc { .. } => self.has_frame_memory = true,
            Inst::Syscall { args, .. } => {
                self.shares_frame |= kernel::may_share_frame(function.as_constant(function[args][0]))
            }
            _ => {}
        }
        u32::from(function[value].effect() == Effect::Acts)
    }

    /// Gives room to a write that plainly runs a little past its slot. That is the program's fault, but Hare's standard
    /// library has one that does no harm in QBE's frames, and in ours would overwrite spilled values.
    fn cover(&mut self, function: &Function, address: Value, extent: i64) {
        if self.slots.is_empty() {
            return;
        }
        let (address, extent) = match function[address] {
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if let Inst::Const { bits, .. } = function[rhs] => {
                (lhs, extent.saturating_add(bits as i64))
            }
            _ => (address, extent),
        };
        if let Inst::SlotAddress { slot, offset } = function[address] {
            let end = extent.saturating_add(offset.into());
            if end > self.slots[slot].size.into() && end <= i64::from(function.slots[slot].size) + MOST_OVERRUN {
                self.slots[slot].size = end as u32;
            }
        }
    }

    /// Says whether it has found all.
    fn taint_params(&mut self, function: &Function, order: &[Block]) -> bool {
        function[Block::ENTRY].params.iter().for_each(|&param| self.facts[param].is_tainted = true);
        let mut bindings = std::mem::take(&mut self.bindings);
        bindings.clear();
        for &block in order {
            for edge in function[block].terminator.edges().iter().filter(|edge| edge.args != List::EMPTY) {
                let all = function[edge.block].params.iter().copied().zip(function[edge.args].iter().copied());
                bindings.extend(all.filter(|&(param, _)| matches!(function[param], Inst::Param { ty: Type::I32 })));
            }
        }
        let is_settled = (0..MOST_SWEEPS.get()).any(|_| {
            let mut found = false;
            for &(param, arg) in &bindings {
                if !self.facts[param].is_tainted && !self.is_zero_extended(function, arg) {
                    (self.facts[param].is_tainted, found) = (true, true);
                }
            }
            !found
        });
        self.bindings = bindings;
        is_settled
    }

    /// Whether an `I32`'s register is sure to be zero in its upper half. Every 32-bit instruction leaves it so.
    pub fn is_zero_extended(&self, function: &Function, value: Value) -> bool {
        match function[value] {
            Inst::Unary { op, .. } => !matches!(op, UnaryOp::Copy | UnaryOp::Truncate),
            Inst::Const { .. }
            | Inst::Binary { .. }
            | Inst::Overflow { .. }
            | Inst::Compare { .. }
            | Inst::Select { .. }
            | Inst::Load { .. } => true,
            Inst::Param { .. } => self.knows_params && !self.facts[value].is_tainted,
            _ => false,
        }
    }

    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.facts[value].uses
    }

    #[inline]
    pub fn epoch(&self, value: Value) -> u32 {
        self.facts[value].epoch
    }

    /// The value whose register takes one of an instruction's results, if anything names that.
    pub fn result(&self, of: Value, index: u8) -> Option<Value> {
        if index == 0 { Some(of) } else { self.results.get(&(of, index)).copied() }
    }

    pub fn last_epoch(&self, block: Block) -> u32 {
        self.epochs[block].1
    }

    /// Whether an instruction that dominates `block`'s end is in that block. One that comes later counts too.
    #[inline]
    pub fn is_in(&self, value: Value, block: Block) -> bool {
        self.epoch(value) >= self.epochs[block].0
    }
}
