//! What selection must know of values before it meets their definitions.

use rustc_hash::FxHashMap;

use crate::base::{Budget, IndexVec};
use crate::ir::{AbiType, BinaryOp, Block, Effect, Function, Inst, Slot, SlotId, Type, UnaryOp, Value};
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
    knows_params: bool,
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
        let (mut epoch, mut extends_param, mut allocates) = (0, false, false);
        self.shares_frame = false;
        self.results.clear();
        for &block in order {
            epoch += 1;
            let first = epoch;
            for &value in &function[block].insts {
                function.for_each_operand(value, |operand| self.facts[operand].uses += 1);
                self.facts[value].epoch = epoch;
                epoch += u32::from(function[value].effect() == Effect::Acts);
                epoch += if let Inst::Call { .. } = function[value] { NEARBY } else { 0 };
                match function[value] {
                    Inst::Unary { op: UnaryOp::ZeroExtend32, arg, .. } => {
                        extends_param |= matches!(function[arg], Inst::Param { .. })
                    }
                    Inst::Result { of, index, .. } => _ = self.results.entry((of, index)).or_insert(value),
                    Inst::Store { cell, address, offset, .. } => {
                        self.cover(function, address, i64::from(offset) + i64::from(cell.bytes()))
                    }
                    Inst::Blit { to, size, .. } => self.cover(function, to, size.into()),
                    Inst::Alloc { .. } => allocates = true,
                    Inst::Syscall { args, .. } => {
                        self.shares_frame |= kernel::may_share_frame(function.as_constant(function[args][0]))
                    }
                    Inst::Call { signature, .. } => {
                        allocates |= matches!(function[signature].results[..], [AbiType::Aggregate(_)])
                    }
                    _ => {}
                }
            }
            function.for_each_terminator_operand(block, |operand| self.facts[operand].uses += 1);
            self.epochs[block] = (first, epoch);
        }
        let is_used_slot = |leaf: Value| self.uses(leaf) > 0 && matches!(function[leaf], Inst::SlotAddress { .. });
        self.has_frame_memory = allocates || !function.slots.is_empty() && function.leaves().any(is_used_slot);
        self.knows_params = extends_param;
        if extends_param {
            self.knows_params = (0..MOST_SWEEPS.get()).any(|_| !self.taint_params(function, order));
        }
    }

    /// Gives room to a write that plainly runs a little past its slot. That is the program's fault, but Hare's standard
    /// library has one that does no harm in QBE's frames, and in ours would overwrite spilled values.
    fn cover(&mut self, function: &Function, address: Value, extent: i64) {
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

    /// Says whether it found another.
    fn taint_params(&mut self, function: &Function, order: &[Block]) -> bool {
        function[Block::ENTRY].params.iter().for_each(|&param| self.facts[param].is_tainted = true);
        let mut found = false;
        for edge in order.iter().flat_map(|&block| function[block].terminator.edges()) {
            for (&param, &arg) in function[edge.block].params.iter().zip(&function[edge.args]) {
                if function.type_of(param) == Type::I32
                    && !self.facts[param].is_tainted
                    && !self.is_zero_extended(function, arg)
                {
                    self.facts[param].is_tainted = true;
                    found = true;
                }
            }
        }
        found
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
