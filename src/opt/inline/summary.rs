//! What a function's callers need to know of it, once no more passes will change it.

use super::arguments::{LARGEST_WALKED, deciding_params};
use super::site::asks_personality;
use crate::analysis::{Borrowing, Cfg};
use crate::base::IndexVec;
use crate::ir::{
    AbiType, Attribute, Attributes, Block, Function, Inst, Query, Route, Signature, SlotId, SymbolId, Terminator, Type,
    Value,
};
use crate::opt::call_effects::promises;
use crate::opt::float_environment::{FloatEnvironment, rounds};
use crate::opt::program::Program;
use crate::opt::promote_slots::LARGEST_SLOT;

/// A call and its share of the callee's prologue and epilogue, in instructions.
const CALL_SIZE: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// What holds of every call to it.
    pub promises: Attributes,
    /// It holds for the calls whose signature has this [`shape`].
    borrowing: Borrowing,
    shape: Option<u64>,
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
    pub has_loop: bool,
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

/// A number that differs for two signatures unless both have their pointers in the same places. Only a short one of
/// plain scalars has one.
fn shape(signature: &Signature) -> Option<u64> {
    let append = |shape: u64, digit: u64| shape.checked_mul(8).map(|shape| shape + digit);
    let add = |shape: u64, ty: &AbiType| match *ty {
        AbiType::Scalar(Type::I64) => append(shape, 2),
        AbiType::Scalar(Type::I32) | AbiType::Narrow(..) => append(shape, 3),
        AbiType::Scalar(Type::F32 | Type::F64) => append(shape, 4),
        _ => None,
    };
    let params = signature.params.iter().try_fold(1, add).filter(|_| signature.variadic_after.is_none())?;
    signature.results.iter().try_fold(append(params, 1)?, add)
}

impl Summary {
    /// Only what inlining must know.
    pub fn of_body(function: &Function, program: &Program, blocks: &[Block]) -> Self {
        let bytes = |ty: &AbiType| match *ty {
            AbiType::Aggregate(id) => {
                let aggregate = &program.module.aggregates[id];
                aggregate.size.max(aggregate.align.into())
            }
            _ => 0,
        };
        let passed = || function.signature.params.iter().chain(&function.signature.results).map(bytes);
        let mut summary = Self {
            promises: Attributes::NONE,
            borrowing: Borrowing::default(),
            shape: shape(&function.signature),
            inline_size: None,
            sees_own_frame: false,
            personality: None,
            call_size: CALL_SIZE + passed().map(|bytes| 1 + bytes.min(LARGEST_SLOT.into()) as u32 / 4).sum::<u32>(),
            frame_size: 0,
            has_loop: false,
            passed_size: 0,
            deciding_params: 0,
        };
        let (mut size, mut can_move) = (0, function.signature.variadic_after.is_none() && !function.calls_setjmp());
        // An unused result would take its exception flags with it.
        let watches_flags = program.facts.float_environment == FloatEnvironment::Accessed;
        let mut needs_personality = false;
        for data in blocks.iter().map(|&block| &function[block]) {
            size += data.insts.len() + data.terminator.edges().len().saturating_sub(1);
            needs_personality |= matches!(data.terminator, Terminator::Resume(_));
            for inst in data.insts.iter().map(|&inst| &function[inst]) {
                size += function[inst.list()].len();
                needs_personality |= asks_personality(function, inst);
                match *inst {
                    Inst::Call { signature, .. } => {
                        summary.add_passed(function[signature].results.first().map_or(0, bytes))
                    }
                    Inst::Query { query } => summary.sees_own_frame |= query != Query::ThreadPointer,
                    Inst::Alloc { .. }
                    | Inst::StackSave
                    | Inst::StackRestore { .. }
                    | Inst::Syscall { route: Route::Raw, .. } => can_move = false,
                    _ => can_move &= !(watches_flags && rounds(inst) || function.is_unique(*inst)),
                }
            }
        }
        summary.inline_size = can_move.then_some(size as u32);
        summary.personality = needs_personality.then(|| function.personality.and_then(|it| function.as_symbol(it)));
        passed().for_each(|bytes| summary.add_passed(bytes));
        if function.slots.iter().any(|slot| slot.size > 0) {
            summary.add_slots(function, blocks);
        }
        summary
    }

    pub fn new(function: &Function, program: &Program, cfg: &Cfg) -> Self {
        let blocks = cfg.order();
        let mut summary = Self { promises: promises(function, cfg), ..Self::of_body(function, program, blocks) };
        if summary.inline_size.is_some_and(|size| size <= LARGEST_WALKED.get()) {
            summary.deciding_params = deciding_params(function, blocks);
        }
        summary.has_loop = blocks.iter().any(|&block| cfg.closes_cycle(block));
        let will_vanish = summary.inline_size.is_some_and(|size| size <= summary.call_size)
            && !function.signature.has(Attribute::NoInline);
        if summary.shape.is_some() && !function.calls_setjmp() && !will_vanish {
            summary.borrowing = Borrowing::of(function, blocks, &|call| program.borrowing(function, call));
        }
        summary
    }

    /// What a call of this signature does with its arguments.
    pub fn borrowing(&self, call: &Signature) -> Borrowing {
        if self.shape == shape(call) { self.borrowing } else { Borrowing::default() }
    }

    fn add_passed(&mut self, bytes: u64) {
        *if bytes <= LARGEST_SLOT.into() { &mut self.passed_size } else { &mut self.frame_size } += bytes;
    }

    fn add_slots(&mut self, function: &Function, blocks: &[Block]) {
        // For each slot that is used, whether it is returned by value.
        let mut slots: IndexVec<SlotId, Option<bool>> = IndexVec::filled(None, function.slots.len());
        let mut note = |operand: Value, is_returned: bool| {
            if let Inst::SlotAddress { slot, .. } = function[operand] {
                slots[slot] = slots[slot].max(Some(is_returned));
            }
        };
        let is_returned = function.signature.results.iter().any(|ty| matches!(ty, AbiType::Aggregate(_)));
        for &block in blocks {
            function[block]
                .insts
                .iter()
                .for_each(|&inst| function.for_each_operand(inst, |operand| note(operand, false)));
            function.for_each_terminator_operand(block, |operand| note(operand, is_returned));
        }
        for (slot, is_returned) in function.slots.iter().zip(slots) {
            match is_returned {
                Some(true) => self.add_passed(slot.size.max(slot.align).into()),
                Some(false) => self.frame_size += u64::from(slot.size.max(slot.align)),
                None => {}
            }
        }
    }
}
