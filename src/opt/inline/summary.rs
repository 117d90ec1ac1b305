//! What a function's callers need to know of it, once no more passes will change it.

use super::site::depends_on_personality;
use crate::base::IndexVec;
use crate::ir::{AbiType, Block, Function, Inst, Query, Route, SlotId, SymbolId, Value};
use crate::opt::context::Analyses;
use crate::opt::edit::constant_comparison;
use crate::opt::float_environment::{FloatEnvironment, rounds};
use crate::opt::program::Program;
use crate::opt::promote_slots::LARGEST_SLOT;

/// A call and its share of the callee's prologue and epilogue, in instructions.
const CALL_SIZE: u32 = 4;
const COUNTED_PARAMS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub never_returns: bool,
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
    /// For each of its first parameters, how many branches depend on nothing else.
    pub tests: [u8; COUNTED_PARAMS],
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
        let blocks = analyses.cfg(function).order();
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
        Self {
            never_returns: !blocks.iter().any(|&block| function[block].terminator.returns()),
            sees_own_frame: insts().any(|inst| matches!(inst, Inst::Query { query } if query != Query::ThreadPointer)),
            personality: depends_on_personality(function, blocks)
                .then(|| function.personality.and_then(|routine| function.as_symbol(routine))),
            inline_size: is_inlinable.then(|| size_of(function, blocks)),
            call_size: CALL_SIZE + passed().map(|bytes| 1 + bytes.min(LARGEST_SLOT.into()) as u32 / 4).sum::<u32>(),
            frame_size: kept.iter().map(|slot| slot.0).chain(large).sum(),
            passed_size: small.iter().sum(),
            tests: count_tests(function, blocks),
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

fn count_tests(function: &Function, blocks: &[Block]) -> [u8; COUNTED_PARAMS] {
    let mut tests = [0u8; COUNTED_PARAMS];
    for selector in blocks.iter().filter_map(|&block| function[block].terminator.selector()) {
        let tested = constant_comparison(function, selector).map(|(_, tested, _)| tested);
        let mut counts = function[Block::ENTRY].params.iter().zip(&mut tests);
        if let Some((_, count)) = counts.find(|&(&param, _)| Some(param) == tested) {
            *count = count.saturating_add(1);
        }
    }
    tests
}
