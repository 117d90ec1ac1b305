//! Replaces calls by the bodies of their callees, which have been optimized already.
//!
//! A call is inlined if the callee is no larger than the call would save, which grows with how often the call runs and
//! how many of its arguments are constant. A function with one caller may be much larger, because it moves rather than
//! doubles. The call and the callee must agree on the signature.

mod graft;
mod summary;

use rustc_hash::FxHashMap;

pub use self::summary::Summary;
use self::summary::size_of;
use super::context::{Change, Context};
use super::edit::{Replacements, split_off_terminator};
use super::program::{SymbolFacts, direct_callee};
use crate::base::{BitSet, Budget};
use crate::ir::{Block, Function, Inst, Value};

/// The size that is worth it for a call that runs as often as its caller.
const SIZE_PER_RUN: Budget<f32> = Budget::new(40.0, 1.0..=4000.0);
const SIZE_PER_CONSTANT: f32 = 10.0;
/// For each of the callee's branches that a constant decides.
const SIZE_PER_TEST: f32 = 12.0;
/// Calls in deep loops count as running no more often than this.
const MOST_RUNS: f32 = 3.0;
const SIZE_WITH_ONE_CALLER: Budget<f32> = Budget::new(400.0, 1.0..=40_000.0);
/// A function may grow by this much, and by its own size.
const GROWTH: Budget<u32> = Budget::new(2000, 1..=20_000);
/// Slots are not shared, so these bound what inlining adds to each frame of a recursion.
const FRAME_GROWTH: Budget<u64> = Budget::new(64, 0..=6400);
const MOST_PASSED: Budget<u64> = Budget::new(4096, 0..=40_000);

struct Site {
    call: Value,
    summary: Summary,
    /// The callee's size over what the call is worth.
    price: f32,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let program = context.program;
    let inlinable = |function: &Function, call: Value| {
        let id = direct_callee(function, call)?;
        let Inst::Call { signature, .. } = function[call] else { return None };
        let (facts, callee) = (program.facts.symbols[id], program.module.symbols[id].function()?);
        (facts.summary?.inline_size.is_some() && callee.signature.agrees_with(&function[signature]))
            .then_some((facts, callee))
    };
    let blocks = context.analyses.cfg(function).order();
    let mut insts = blocks.iter().flat_map(|&block| &function[block].insts);
    if !insts.any(|&call| inlinable(function, call).is_some()) || function.calls_setjmp() {
        return Change::Nothing;
    }
    let (cfg, .., profile) = context.analyses.profile(function);
    let mut sites = Vec::new();
    for &block in cfg.order() {
        for &call in &function[block].insts {
            sites.extend(
                inlinable(function, call)
                    .and_then(|(facts, _)| appraise(function, call, facts, profile.frequency(block))),
            );
        }
    }
    let chosen = choose(function, cfg.order(), sites);

    let (first_new, mut replacements) = (function.blocks.len(), Replacements::new(function));
    let mut several = FxHashMap::default();
    for &(mut block) in cfg.order() {
        if !function[block].insts.iter().any(|&inst| chosen.contains(inst)) {
            continue;
        }
        for inst in std::mem::take(&mut function[block].insts) {
            let Some((_, callee)) = inlinable(function, inst).filter(|_| chosen.contains(inst)) else {
                function[block].insts.push(inst);
                continue;
            };
            let rest = split_off_terminator(function, block);
            let results = graft::graft(function, program.module, callee, inst, block, rest);
            results.first().into_iter().for_each(|&first| replacements.set(inst, first));
            if results.len() > 1 {
                several.insert(inst, results);
            }
            block = rest;
        }
    }
    if function.blocks.len() == first_new {
        return Change::Nothing;
    }
    let blocks = cfg.order().iter().copied().chain((first_new..function.blocks.len()).map(Block::new));
    for block in blocks.clone().filter(|_| !several.is_empty()) {
        let mut insts = std::mem::take(&mut function[block].insts);
        insts.retain(|&mut value| {
            let Inst::Result { of, index, .. } = function[value] else { return true };
            several.get(&of).inspect(|results| replacements.set(value, results[usize::from(index)])).is_none()
        });
        function[block].insts = insts;
    }
    replacements.apply(function, blocks);
    Change::Flow
}

fn appraise(function: &Function, call: Value, facts: SymbolFacts, runs: f32) -> Option<Site> {
    let summary = facts.summary?;
    let args = &function[function[call].list()];
    let constants = args.iter().filter(|&&arg| function[arg].is_leaf()).count() as f32;
    let decided = args.iter().zip(summary.tests).filter(|&(&arg, _)| function[arg].is_leaf());
    let decided: f32 = decided.map(|(_, tests)| f32::from(tests)).sum();
    let mut worth = summary.call_size as f32;
    if !summary.never_returns {
        worth += decided * SIZE_PER_TEST;
        worth += runs.min(MOST_RUNS) * (SIZE_PER_RUN.get() + constants * SIZE_PER_CONSTANT);
        if facts.has_one_caller {
            worth += (runs * runs).min(1.0) * SIZE_WITH_ONE_CALLER.get() + SIZE_PER_RUN.get();
        }
    }
    let price = summary.inline_size? as f32 / worth;
    (price <= 1.0).then_some(Site { call, summary, price })
}

/// The best calls that the budgets allow.
fn choose(function: &Function, blocks: &[Block], mut sites: Vec<Site>) -> BitSet<Value> {
    let (mut room, mut frame_room, mut passing_room) =
        (GROWTH.get() + size_of(function, blocks), FRAME_GROWTH.get(), MOST_PASSED.get());
    let mut chosen = BitSet::new(function.value_count());
    sites.sort_by(|a, b| a.price.total_cmp(&b.price));
    for Site { call, summary, .. } in sites {
        if let Some(left) = summary.inline_size.and_then(|size| room.checked_sub(size))
            && let Some(frame_left) = frame_room.checked_sub(summary.frame_size)
            && let Some(passing_left) = passing_room.checked_sub(summary.passed_size)
        {
            (room, frame_room, passing_room) = (left, frame_left, passing_left);
            chosen.insert(call);
        }
    }
    chosen
}
