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
//! | `parts` | Operations on a row of vectors, and what they cost |
//! | `reduction` | Sums, extremes and their kin |

mod dependence;
mod floats;
mod lanes;
mod masks;
mod parts;
mod range;
mod reduction;

use self::dependence::{Dependences, Stream};
use self::lanes::Widener;
use self::parts::{Emitter, Parts};
use self::reduction::{Accumulator, Reduction};
use super::shape::Shape;
use super::strip::{Counted, LiveOuts, Main};
use crate::base::Budget;
use crate::ir::{BinaryOp, Effect, Features, Function, Inst, Kind, Ordering, Type, Value};
use crate::opt::context::{Change, Context};
use crate::opt::debug;
use crate::opt::edit::{plain_load, plain_store};
use crate::opt::float_environment::FloatEnvironment;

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
    let types = [Type::V256, Type::V128].into_iter().skip(usize::from(!has_long_vectors));
    let (main, dependences) = types.into_iter().find_map(|ty| {
        let width = ty.bits() as usize / 8 / narrowest;
        if counted.most_rounds().is_some_and(|rounds| rounds < width as u64) {
            return None;
        }
        let dependences = Dependences::find(&streams, width)?;
        Some((draft_main(&mut counted, &streams, &reductions, ty, width)?, dependences))
    })?;
    Some((counted, main, dependences))
}

/// `width` is the number of rounds that run side by side.
fn draft_main(
    counted: &mut Counted,
    streams: &[Stream],
    reductions: &[Option<Reduction>],
    ty: Type,
    width: usize,
) -> Option<Main> {
    let most_rounds = counted.most_rounds();
    // The lanes are in the order of the addresses of the first array.
    let direction = streams.iter().find(|stream| stream.moves())?.start.step.signum();
    let index = counted.draft.param(Type::I64, 0);
    let mut widener = Widener::new(Emitter::new(&mut counted.draft, ty, width), &counted.body, direction);
    let mut sums: Vec<_> = reductions.iter().map(|it| it.map(|it| it.start(&mut widener))).collect();
    let (mut effects, mut factor) = (Vec::new(), 0);
    loop {
        widener.start_at(factor);
        for stream in streams.iter().filter(|stream| stream.moves()) {
            access(&mut widener, stream, index, &mut effects)?;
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

fn access(widener: &mut Widener, stream: &Stream, index: Value, effects: &mut Vec<Value>) -> Option<()> {
    let (Stream { access, start }, size) = (*stream, stream.size());
    let (cell, width) = (widener.out.ty.cell(), widener.out.width as i64);
    let is_reversed = start.step.signum() != widener.direction;
    let stored = if access.is_store { Some(widener.lanes(access.value, size)?) } else { None };
    let stored = stored.map(|parts| if is_reversed { widener.out.reversed(&parts, size) } else { parts });

    let lowest = widener.first_round as i64 + if start.step < 0 { width - 1 } else { 0 };
    let draft = &mut *widener.out.draft;
    let (base, constant) = match i16::try_from(start.constant) {
        Ok(_) => (start.base, start.constant),
        Err(_) => (start.first(draft), 0),
    };
    let signed_index = draft.with_constant(BinaryOp::Mul, index, if is_reversed { -1 } else { 1 });
    let distance = draft.with_constant(BinaryOp::Mul, signed_index, size as i64);
    let (address, mut parts) = (draft.binary(BinaryOp::Add, base, distance), Parts::new());
    let position = debug::without_values(draft.function, access.position);
    for part in 0..widener.out.width * size / cell.bytes() as usize {
        let offset = (constant + lowest * start.step) as i32 + part as i32 * cell.bytes() as i32;
        let inst = stored
            .as_ref()
            .map_or(plain_load(cell, address, offset), |it| plain_store(cell, it[part], address, offset));
        // Neighbouring elements, as in a filter, share vectors.
        let mut since_store = effects.iter().rev().take_while(|&&it| draft.function[it].effect() != Effect::Acts);
        parts.push(since_store.find(|&&it| draft.function[it] == inst).copied().unwrap_or_else(|| {
            let value = draft.make(inst);
            draft.function.set_position(value, position);
            effects.push(value);
            value
        }));
    }
    widener.out.cost += parts.len();
    match stored {
        Some(_) => widener.extra += 1,
        None if is_reversed => {
            let parts = widener.out.reversed(&parts, size);
            widener.define(access.value, size, parts);
        }
        None => widener.define(access.value, size, parts),
    }
    Some(())
}
