//! What a function's callers need to know of it, once no more passes will change it.

use super::arguments::{LARGEST_WALKED, deciding_params};
use super::site::depends_on_personality;
use crate::analysis::Borrowing;
use crate::base::IndexVec;
use crate::ir::{AbiType, Attributes, Block, Function, Inst, Query, Route, SlotId, SymbolId, Value};
use crate::opt::call_effects::promises;
use crate::opt::context::Analyses;
use crate::opt::float_environment::{FloatEnvironment, rounds};
use crate::opt::program::Program;
use crate::opt::promote_slots::LARGEST_SLOT;

/// A call and its share of the callee's prologue and epilogue, in instructions.
const CALL_SIZE: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// What holds of every call to it.
    pub promises: Attributes,
    pub borrowing: Borrowing,
    /// Its size in instructions, if it can be inlined at all.
    pub inline_size: Option<u32>,
    /// It asks for its frame or return address, which inlining would change.
    pub sees_own_frame: bool,
    /// If its body means what it does only under one personality, or under none: which.
    pub personality: Option<Option<SymbolId>>,
    /// The size of a call to it.
    pub call_size: u32,
    /// The bytes that it adds to a caller's frame.
    pub frame_size: u64,
    /// The bytes of the small aggregates that it passes, most of which are promoted once it is inlined.
    pub passed_size: u64,
    /// A bit for each of its first parameters that helps to decide a branch.
    pub deciding_params: u32,
}

/// Roughly the number of machine instructions.
pub fn size_of(function: &Function, blocks: &[Block]) -> u32 {
    let size = |block: &Block| {
        let data = &function[*block];
        let operands: usize = data.insts.iter().map(|&inst| function[function[inst].list()].len()).sum();
        data.insts.len() + operands + data.terminator.edges().len().saturating_sub(1)
    };
    blocks.iter().map(size).sum::<usize>() as u32
}

impl Summary {
    pub fn new(function: &Function, program: &Program, analyses: &mut Analyses) -> Self {
        let module = program.module;
        let cfg = analyses.cfg(function);
        let blocks = cfg.order();
        let insts = || blocks.iter().flat_map(|&block| &function[block].insts).map(|&inst| function[inst]);
        let needs_own_frame = |inst: Inst| {
            matches!(
                inst,
                Inst::Alloc { .. }
                    | Inst::StackSave
                    | Inst::StackRestore { .. }
                    | Inst::Syscall { route: Route::Raw, .. }
            )
        };
        // An unused result would take its exception flags with it.
        let raises_flags =
            program.facts.float_environment == FloatEnvironment::Accessed && insts().any(|it| rounds(&it));
        let is_inlinable = !raises_flags
            && function.signature.variadic_after.is_none()
            && !function.calls_setjmp()
            && !insts().any(|inst| needs_own_frame(inst) || function.is_unique(inst));
        let bytes = |ty: &AbiType| match *ty {
            AbiType::Aggregate(id) => module.aggregates[id].size.max(module.aggregates[id].align.into()),
            _ => 0,
        };
        let passed = || function.signature.params.iter().chain(&function.signature.results).map(bytes);
        let received = insts().filter_map(|inst| match inst {
            Inst::Call { signature, .. } => function[signature].results.first().map(bytes),
            _ => None,
        });
        let (returned, kept): (Vec<_>, Vec<_>) = used_slots(function, blocks).into_iter().partition(|slot| slot.1);
        let aggregates = passed().chain(received).chain(returned.iter().map(|slot| slot.0));
        let (small, large): (Vec<u64>, Vec<u64>) = aggregates.partition(|&bytes| bytes <= LARGEST_SLOT.into());
        let size = size_of(function, blocks);
        // An aggregate result would be read as the address that is returned.
        let is_plain = !function.calls_setjmp()
            && function.signature.variadic_after.is_none()
            && function.signature.results.iter().all(|ty| matches!(ty, AbiType::Scalar(_)));
        Self {
            promises: promises(function, cfg),
            borrowing: match size > CALL_SIZE && is_plain {
                true => Borrowing::of(function, blocks, &|call| program.borrowing(function, call)),
                false => Borrowing::default(),
            },
            sees_own_frame: insts().any(|inst| matches!(inst, Inst::Query { query } if query != Query::ThreadPointer)),
            personality: depends_on_personality(function, blocks)
                .then(|| function.personality.and_then(|routine| function.as_symbol(routine))),
            inline_size: is_inlinable.then_some(size),
            call_size: CALL_SIZE + passed().map(|bytes| 1 + bytes.min(LARGEST_SLOT.into()) as u32 / 4).sum::<u32>(),
            frame_size: kept.iter().map(|slot| slot.0).chain(large).sum(),
            passed_size: small.iter().sum(),
            deciding_params: if size <= LARGEST_WALKED.get() { deciding_params(function, blocks) } else { 0 },
        }
    }
}

/// The room that each takes, and whether it is returned by value.
fn used_slots(function: &Function, blocks: &[Block]) -> Vec<(u64, bool)> {
    let mut slots: IndexVec<SlotId, Option<bool>> = IndexVec::filled(None, function.slots.len());
    let mut note = |operand: Value, is_returned: bool| {
        if let Inst::SlotAddress { slot, .. } = function[operand] {
            slots[slot] = slots[slot].max(Some(is_returned));
        }
    };
    let is_aggregate = |ty: &AbiType| matches!(ty, AbiType::Aggregate(_));
    for &block in blocks {
        function[block].insts.iter().for_each(|&inst| function.for_each_operand(inst, |operand| note(operand, false)));
        let is_returned = function.signature.results.iter().any(is_aggregate);
        function.for_each_terminator_operand(block, |operand| note(operand, is_returned));
    }
    let size = |slot: SlotId| function.slots[slot].size.max(function.slots[slot].align).into();
    slots.entries().filter_map(|(slot, &is_returned)| Some((size(slot), is_returned?))).collect()
}
