//! Replaces calls by the bodies of their callees, which have been optimized already.
//!
//! A call is inlined if the callee is no larger than the call would save, which grows with how often the call runs and
//! how many of its arguments are constant. What those make unreachable does not count. A function with one caller may
//! be much larger, because it moves rather than doubles. The call and the callee must agree on the signature.

mod arguments;
mod expand;
mod graft;
mod site;
mod summary;

use self::expand::expand;
use self::site::{depends_on_personality, either_has};
pub use self::summary::Summary;
use self::summary::size_of;
use super::context::{Change, Context};
use super::program::{SymbolFacts, direct_callee};
use crate::base::{BitSet, Budget};
use crate::ir::{Attribute, Block, Function, Inst, Value};

/// The size that is worth it for a call that runs as often as its caller.
const SIZE_PER_RUN: Budget<f32> = Budget::new(40.0, 1.0..=4000.0);
const SIZE_PER_CONSTANT: f32 = 10.0;
/// What [`Attribute::InlineHint`] multiplies the size by.
const HINTED: f32 = 1.6;
/// Without the hint, what a loop in the callee multiplies it by: the call is then a small part of the callee's time.
const LOOPING: f32 = 0.4;
/// Without the hint, a callee's calls outside loops share the size that this many would be worth. Few of them can be hot.
const MANY_CALLS: f32 = 6.0;
/// Each guess at a branch halves a frequency, so that of a call deep in a function says little. Unless it is below
/// `RARE`, a call counts as running at least this often, without a hint and with one.
const LEAST_RUNS: [f32; 2] = [0.2, 0.9];
const RARE: f32 = 0.02;
/// Calls in deep loops count as running no more often than this.
const MOST_RUNS: f32 = 3.0;
const SIZE_WITH_ONE_CALLER: Budget<f32> = Budget::new(400.0, 1.0..=40_000.0);
/// A function may grow by this much, and by its own size.
const GROWTH: Budget<u32> = Budget::new(2000, 1..=20_000);
/// Slots are not shared, so these bound what inlining adds to a frame, and to each frame of a recursion.
const FRAME_GROWTH: Budget<u64> = Budget::new(1024, 0..=6400);
const RECURSIVE_FRAME_GROWTH: Budget<u64> = Budget::new(128, 0..=6400);
const MOST_PASSED: Budget<u64> = Budget::new(4096, 0..=40_000);

/// Calls that are `alwaysinline` may add this much, which stops a tree of them from doubling at every level.
const FORCED_GROWTH: u32 = 200_000;
const FORCED: f32 = -1.0;

struct Candidate {
    call: Value,
    summary: Summary,
    /// The callee's size over what the call is worth. A call that must be inlined has [`FORCED`].
    price: f32,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    inline(function, context, true)
}

pub fn run_forced(function: &mut Function, context: &mut Context) -> Change {
    inline(function, context, false)
}

fn inline(function: &mut Function, context: &mut Context, may_choose: bool) -> Change {
    let program = context.program;
    let inlinable = |function: &Function, call: Value| {
        let id = direct_callee(function, call)?;
        let Inst::Call { signature, .. } = function[call] else { return None };
        let (facts, callee) = (program.facts.symbols[id], program.module.symbols[id].function()?);
        let is_allowed = match is_forced(function, call, callee) {
            true => !function[signature].has(Attribute::NoInline),
            // The callee would lose its canary. The caller cannot gain one, since it may be what sets the canary.
            false if callee.canary_handler.is_some() && function.canary_handler.is_none() => false,
            false => may_choose && !either_has(function, call, callee, Attribute::NoInline),
        };
        // The callee's instructions could move above the test that keeps them from a processor that lacks them.
        let is_allowed = is_allowed && function.features.has(callee.features);
        (is_allowed && facts.summary?.inline_size.is_some() && callee.signature.agrees_with(&function[signature]))
            .then_some((facts, callee))
    };
    let mut calls = Vec::new();
    for &block in context.analyses.cfg(function).order() {
        let insts = function[block].insts.iter().filter(|&&inst| matches!(function[inst], Inst::Call { .. }));
        calls.extend(insts.filter_map(|&call| Some((block, call, inlinable(function, call)?))));
    }
    // The smallest callees and the largest are settled without knowing how often their calls run.
    let mut sites = Vec::new();
    calls.retain(|&(_, call, (facts, callee))| {
        let size = facts.summary.and_then(|summary| summary.inline_size).unwrap_or(0);
        let is_tiny = facts.summary.is_some_and(|summary| size <= summary.call_size);
        if is_tiny || is_forced(function, call, callee) {
            sites.extend(appraise(function, call, callee, facts, 0.0));
            return false;
        }
        size <= arguments::LARGEST_WALKED.get() || appraise(function, call, callee, facts, MOST_RUNS).is_some()
    });
    if !calls.is_empty() {
        let (.., profile) = context.analyses.profile(function);
        let appraised =
            |(block, call, (facts, callee))| appraise(function, call, callee, facts, profile.frequency(block));
        sites.extend(calls.into_iter().filter_map(appraised));
    }
    if sites.is_empty() || function.calls_setjmp() {
        return Change::Nothing;
    }
    let cfg = context.analyses.cfg(function);
    let frame_growth =
        if program.facts.symbols[context.symbol].is_recursive { RECURSIVE_FRAME_GROWTH } else { FRAME_GROWTH };
    let chosen = choose(function, cfg.order(), sites, frame_growth.get());
    expand(function, program.module, cfg.order(), &chosen)
}

fn is_forced(function: &Function, call: Value, callee: &Function) -> bool {
    either_has(function, call, callee, Attribute::AlwaysInline)
}

fn appraise(function: &Function, call: Value, callee: &Function, facts: SymbolFacts, runs: f32) -> Option<Candidate> {
    let summary = facts.summary?;
    if is_forced(function, call, callee) {
        return Some(Candidate { call, summary, price: FORCED });
    } else if summary.sees_own_frame {
        return None;
    }
    let args = &function[function[call].list()][..callee.signature.params.len()];
    let constants = args.iter().filter(|&&arg| function[arg].is_leaf()).count() as f32;
    let is_deciding =
        |(&arg, index): (&Value, u32)| summary.deciding_params >> index & 1 != 0 && function[arg].is_leaf();
    let size = match args.iter().zip(0..32).any(is_deciding) {
        true => arguments::size_given(function, args, callee),
        false => summary.inline_size?,
    };
    let mut worth = summary.call_size as f32;
    if !summary.promises.has(Attribute::NoReturn) && !either_has(function, call, callee, Attribute::Cold) {
        let is_hinted = either_has(function, call, callee, Attribute::InlineHint);
        let least = LEAST_RUNS[usize::from(is_hinted)] * (runs / RARE).min(1.0);
        let mut per_run = SIZE_PER_RUN.get() * if is_hinted { HINTED } else { 1.0 } + constants * SIZE_PER_CONSTANT;
        if !is_hinted {
            per_run *= (MANY_CALLS * runs.max(1.0).powi(3) / facts.calls as f32).min(1.0);
            per_run *= if summary.has_loop { LOOPING } else { 1.0 };
        }
        worth += runs.clamp(least, MOST_RUNS) * per_run;
        if facts.has_one_caller {
            worth += (runs * runs).min(1.0) * SIZE_WITH_ONE_CALLER.get() + SIZE_PER_RUN.get();
        }
    }
    let price = size as f32 / worth;
    (price <= 1.0).then_some(Candidate { call, summary, price })
}

/// The best calls that the budgets allow. The function takes on the personality that their callees need.
fn choose(function: &mut Function, blocks: &[Block], mut sites: Vec<Candidate>, mut frame_room: u64) -> BitSet<Value> {
    let (mut room, mut passing_room) = (GROWTH.get(), MOST_PASSED.get());
    if sites.iter().filter_map(|site| site.summary.inline_size).map(u64::from).sum::<u64>() > room.into() {
        room += size_of(function, blocks);
    }
    let (mut chosen, mut forced_room) = (BitSet::new(function.value_count()), FORCED_GROWTH);
    sites.sort_by(|a, b| a.price.total_cmp(&b.price));
    let own = |function: &Function| function.personality.and_then(|routine| function.as_symbol(routine));
    let is_asked = sites.iter().any(|site| site.summary.personality.is_some());
    let mut personality = (is_asked && depends_on_personality(function, blocks)).then(|| own(function));
    for Candidate { call, summary, price } in sites {
        if personality.zip(summary.personality).is_some_and(|(own, needed)| own != needed) {
            continue;
        } else if price == FORCED
            && let Some(left) = summary.inline_size.and_then(|size| forced_room.checked_sub(size))
        {
            forced_room = left;
            chosen.insert(call);
        } else if let Some(left) = summary.inline_size.and_then(|size| room.checked_sub(size))
            && let Some(frame_left) = frame_room.checked_sub(summary.frame_size)
            && let Some(passing_left) = passing_room.checked_sub(summary.passed_size)
        {
            (room, frame_room, passing_room) = (left, frame_left, passing_left);
            chosen.insert(call);
        }
        if chosen.contains(call) {
            personality = personality.or(summary.personality);
        }
    }
    if let Some(routine) = personality {
        function.personality = routine.map(|symbol| function.leaf(Inst::Address { symbol, offset: 0 }));
    }
    chosen
}
