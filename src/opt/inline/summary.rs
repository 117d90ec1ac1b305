//! What a function's callers need to know of it, once no more passes will change it.

use crate::base::BitSet;
use crate::ir::{AbiType, Block, Function, Inst, Module, Route, Terminator, Value};
use crate::opt::context::Analyses;
use crate::opt::edit::constant_comparison;
use crate::opt::promote_slots::LARGEST_SLOT;

/// A call and its share of the callee's prologue and epilogue, in instructions.
const CALL_SIZE: u32 = 4;
const COUNTED_PARAMS: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub never_returns: bool,
    /// Its size in instructions, if it can be inlined at all.
    pub inline_size: Option<u32>,
    /// The size of a call to it.
    pub call_size: u32,
    /// The bytes that it is expected to add to a caller's frame.
    pub frame_size: u64,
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
    pub fn new(function: &Function, module: &Module, analyses: &mut Analyses) -> Self {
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
        let is_inlinable =
            function.signature.variadic_after.is_none() && !function.calls_setjmp() && !insts().any(needs_own_frame);
        let bytes = |ty: &AbiType| match *ty {
            AbiType::Aggregate(id) => module.aggregates[id].size.max(module.aggregates[id].align.into()),
            _ => 0,
        };
        let passed = || function.signature.params.iter().chain(&function.signature.results).map(bytes);
        let received = insts().filter_map(|inst| match inst {
            Inst::Call { signature, .. } => function[signature].results.first().map(bytes),
            _ => None,
        });
        // Most small slots are promoted once they are inlined.
        let expected = |bytes: u64| if bytes <= LARGEST_SLOT.into() { bytes / 8 } else { bytes };
        Self {
            never_returns: !blocks.iter().any(|&block| matches!(function[block].terminator, Terminator::Return(_))),
            inline_size: is_inlinable.then(|| size_of(function, blocks)),
            call_size: CALL_SIZE + passed().map(|bytes| 1 + bytes.min(LARGEST_SLOT.into()) as u32 / 4).sum::<u32>(),
            frame_size: used_slots(function, blocks).into_iter().chain(passed()).chain(received).map(expected).sum(),
            tests: count_tests(function, blocks),
        }
    }
}

/// The room that each takes.
fn used_slots(function: &Function, blocks: &[Block]) -> Vec<u64> {
    let (mut seen, mut sizes) = (BitSet::new(function.slots.len()), Vec::new());
    let mut note = |operand: Value| match function[operand] {
        Inst::SlotAddress { slot, .. } if seen.insert(slot) => {
            sizes.push(function.slots[slot].size.max(function.slots[slot].align).into())
        }
        _ => {}
    };
    for &block in blocks {
        function[block].insts.iter().for_each(|&inst| function.for_each_operand(inst, &mut note));
        function.for_each_terminator_operand(block, &mut note);
    }
    sizes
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
