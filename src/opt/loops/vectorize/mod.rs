//! The loop vectorizer.
//!
//! It takes an innermost loop with a trip count whose accesses step through arrays, drafts the same work on vectors, and
//! keeps that if it costs less. The narrowest access decides how many rounds one vector holds. A wider value takes several.
//!
//! | File | Job |
//! |---|---|
//! | `dependence` | Whether rounds may run side by side, as a proof or as tests for overlap |
//! | `range` | The numbers that a value can be, which decide how narrow its lanes may be |
//! | `lanes`, `masks`, `floats` | The vectors for an integer, a condition and a float |
//! | `access` | Loads and stores |
//! | `parts` | Operations on a row of vectors, and what they cost |
//! | `reduction` | Sums, extremes and their kin |

mod access;
mod dependence;
mod floats;
mod lanes;
mod masks;
mod parts;
mod range;
mod reduction;

use self::dependence::{Dependences, Stream};
use self::lanes::Widener;
use self::parts::{Emitter, Format};
use self::reduction::{Accumulator, Reduction};
use super::shape::Shape;
use super::strip::{Counted, LiveOuts, Main};
use crate::base::Budget;
use crate::ir::{Effect, Features, Function, Inst, Kind, Ordering, Type, Value};
use crate::opt::context::{Change, Context};

use crate::opt::float_environment::FloatEnvironment;
use crate::opt::program::Program;

const LARGEST_LOOP: Budget<usize> = Budget::new(96, 8..=200);
/// Vectors may cost this share of the scalar instructions that they replace.
const MOST_COST: Budget<f32> = Budget::new(0.8, 0.3..=100.0);
/// A loop of at most this many vector instructions does two vectors in each round.
const LARGEST_INTERLEAVED: Budget<usize> = Budget::new(14, 0..=1000);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let Some((cfg, _, loops)) = context.analyses.loops(function).filter(|_| !function.calls_setjmp()) else {
        return Change::Nothing;
    };
    let (float_environment, mut live_outs) = (context.program.facts.float_environment, None);
    for id in loops.ids() {
        let accepted = |inst: &Inst| is_accepted(inst, float_environment);
        let Some(shape) = Shape::find(function, cfg, loops, id, LARGEST_LOOP.get(), accepted) else { continue };
        let Some((counted, main, dependences)) = plan(function, &shape) else { continue };
        let live_outs = live_outs.get_or_insert_with(|| LiveOuts::new(counted.draft.function, cfg, loops));
        counted.strip(main, live_outs, |draft, rounds| dependences.conditions(draft, rounds));
    }
    live_outs.map_or(Change::Nothing, |live_outs| {
        live_outs.replace(function, cfg, loops);
        Change::Flow
    })
}

/// Whether a loop with a constant number of rounds, within one of `rounds`, should be left for this pass.
pub fn is_better_than_unrolling(function: &mut Function, shape: &Shape, rounds: u64, program: &Program) -> bool {
    // Unrolling may make variables of a small array.
    let mut uses_slot = false;
    let is_vectorizable = |value: Value| {
        function.for_each_operand(value, |operand| uses_slot |= matches!(function[operand], Inst::SlotAddress { .. }));
        matches!(function[value], Inst::Param { .. }) || is_accepted(&function[value], program.facts.float_environment)
    };
    rounds >= 3
        && shape.size <= LARGEST_LOOP.get()
        && shape.values(function).all(is_vectorizable)
        && (rounds >= 8 || !uses_slot)
        && plan(function, shape).is_some_and(|(_, main, dependences)| {
            let is_whole = [rounds, rounds + 1].iter().any(|rounds| rounds % main.factor as u64 == 0);
            is_whole && dependences.count() as u64 <= rounds / 4
        })
}

fn is_accepted(inst: &Inst, float_environment: FloatEnvironment) -> bool {
    let ty = match *inst {
        Inst::Load { ordering: Ordering::Plain, ty, .. } | Inst::Compare { ty, .. } | Inst::Select { ty, .. } => ty,
        Inst::Store { ordering: Ordering::Plain, cell, .. } => cell.ty(),
        Inst::Unary { op, ty, .. } if !inst.is_x87() => op.operand_type(ty).filter(|it| it.is_float()).unwrap_or(ty),
        Inst::Binary { ty, .. } if inst.effect() == Effect::Pure => ty,
        Inst::Vector { lanes, .. } => lanes.ty,
        _ => return false,
    };
    // An operation in a branch would set exception flags in the rounds that skip it.
    !ty.is_wide() && (ty.kind() == Kind::Integer || float_environment != FloatEnvironment::Accessed)
}

fn plan<'a>(function: &'a mut Function, shape: &'a Shape) -> Option<(Counted<'a>, Main, Dependences)> {
    let params = function[shape.header()].params.len();
    (0..params).find_map(|index| shape.counter(function, index))?;
    let mut counted = Counted::new(function, shape)?;
    let streams = Stream::all(&mut counted)?;
    let narrowest = streams.iter().filter(|stream| stream.moves()).map(Stream::size).min()?.min(4);
    let others = counted.body.carried.iter().map(|&it| match it.counter {
        Some(_) => Some(None),
        None => Reduction::find(&mut counted.draft, it).map(Some),
    });
    let reductions: Vec<_> = others.collect::<Option<_>>()?;
    let has_long_vectors = counted.draft.function.features.has(Features::AVX2);
    let most_rounds = counted.most_rounds();
    // A short loop may fill only a part of a vector with its narrowest lanes.
    let sizes = [32, 16, 8, 4].into_iter().filter(|&bytes| match bytes {
        32 => has_long_vectors,
        _ => bytes == 16 || bytes >= 4 * narrowest && most_rounds.is_some(),
    });
    let (main, dependences) = sizes.into_iter().find_map(|bytes| {
        let (ty, width) = (if bytes == 32 { Type::V256 } else { Type::V128 }, bytes / narrowest);
        if most_rounds.is_some_and(|rounds| rounds < width as u64) {
            return None;
        }
        let dependences = Dependences::find(&streams, width)?;
        Some((draft_main(&mut counted, &streams, &reductions, Format { ty, width, narrowest })?, dependences))
    })?;
    Some((counted, main, dependences))
}

fn draft_main(
    counted: &mut Counted,
    streams: &[Stream],
    reductions: &[Option<Reduction>],
    format: Format,
) -> Option<Main> {
    let (most_rounds, width) = (counted.most_rounds(), format.width);
    // The lanes are in the order of the addresses of the first array.
    let direction = streams.iter().find(|stream| stream.moves())?.start.step.signum();
    let index = counted.draft.param(Type::I64, 0);
    let mut widener = Widener::new(Emitter::new(&mut counted.draft, format), &counted.body, direction);
    let mut sums: Vec<_> = reductions.iter().map(|it| it.map(|it| it.start(&mut widener))).collect();
    let (mut effects, mut factor) = (Vec::new(), 0);
    loop {
        widener.start_at(factor);
        for stream in streams.iter().filter(|stream| stream.moves()) {
            widener.access(stream, index, &mut effects)?;
        }
        for sum in sums.iter_mut().flatten() {
            effects.push(sum.accumulate(&mut widener)?);
        }
        let (cost, scalar_cost) = (widener.out.cost, widener.replaced() + 1);
        if factor == 0 && (cost + 2) as f32 > MOST_COST.get() * (scalar_cost * width) as f32 {
            return None;
        }
        factor += width;
        let divides = most_rounds.is_none_or(|rounds| rounds % (2 * width as u64) < width as u64);
        if factor > width || cost > LARGEST_INTERLEAVED.get() || !divides {
            break;
        }
    }
    let mut carried = widener.counters(factor);
    let finish = |sum: Option<Accumulator>| {
        let (own, result) = sum?.finish(&mut widener.out);
        carried.push(own);
        Some(result)
    };
    let results = sums.into_iter().map(finish).collect();
    Some(Main { factor, index, direction, carried, effects, results })
}
