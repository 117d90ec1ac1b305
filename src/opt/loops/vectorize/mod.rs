//! The loop vectorizer.
//!
//! It takes an innermost loop with a trip count whose accesses step through arrays, drafts the same work on vectors, and
//! keeps that if it costs less. The narrowest access decides how many rounds one vector holds. A wider value takes several.
//!
//! | File | Job |
//! |---|---|
//! | `streams`, `access` | The loop's accesses as walks through arrays, and their loads and stores |
//! | `dependence` | Whether rounds may run side by side, as a proof or as tests for overlap |
//! | `range`, `idioms` | The numbers that a value can be, which decide how narrow its lanes may be |
//! | `lanes`, `narrow`, `masks`, `floats`, `params` | The vectors for each kind of value |
//! | `parts` | Operations on a row of vectors, and what they cost |
//! | `reduction` | Sums, extremes and their kin |
//! | `scalars` | Partial unrolling, for the shortest of the other loops |
//! | `library` | Calls of `memset` and `memmove` |

mod access;
mod dependence;
mod floats;
mod idioms;
mod lanes;
mod library;
mod masks;
mod narrow;
mod params;
mod parts;
mod range;
mod reduction;
mod scalars;
mod streams;

use self::dependence::Dependences;
use self::lanes::Widener;
use self::library::LibraryCall;
use self::params::is_recurrence;
use self::parts::{Emitter, Format};
use self::reduction::Reduction;
use self::streams::Stream;
use super::live_outs::LiveOuts;
use super::shape::Shape;
use super::strip::{Counted, Demands, Stage};
use crate::analysis::{LoopId, Loops};
use crate::base::Budget;
use crate::ir::{Block, Effect, Features, Function, Inst, Kind, Ordering, Type, Value};
use crate::opt::context::{Change, Context};

use crate::opt::float_environment::FloatEnvironment;
use crate::opt::program::Facts;

const LARGEST_LOOP: Budget<usize> = Budget::new(96, 8..=200);
/// Vectors may cost this share of the scalar instructions that they replace.
const MOST_COST: Budget<f32> = Budget::new(0.8, 0.3..=100.0);
/// A loop of at most this many vector instructions does two vectors in each round.
const LARGEST_INTERLEAVED: Budget<usize> = Budget::new(14, 0..=1000);

/// After a stage of this many rounds or more, a narrower one takes most of the rest.
const LEAST_WITH_EPILOGUE: Budget<usize> = Budget::new(16, 8..=1000);
const LARGEST_WITH_EPILOGUE: Budget<usize> = Budget::new(64, 0..=10_000);

/// A loop that may be vectorized, and its first stage.
struct Plan<'a> {
    vectorizer: Vectorizer<'a>,
    stage: Stage,
    dependences: Dependences,
}

struct Vectorizer<'a> {
    counted: Counted<'a>,
    streams: Vec<Stream>,
    /// For each of the body's parameters. The others are counters and recurrences.
    reductions: Vec<Option<Reduction>>,
    /// The size of the narrowest lanes.
    narrowest: usize,
    /// The instructions of the latest stage.
    cost: usize,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let Some((cfg, _, loops)) = context.analyses.loops(function).filter(|_| !function.calls_setjmp()) else {
        return Change::Nothing;
    };
    let (facts, mut live_outs) = (context.program.facts, None);
    for id in loops.ids() {
        let accepted = |inst: &Inst| is_accepted(inst, facts.float_environment);
        let Some(shape) = Shape::find(function, cfg, loops, id, LARGEST_LOOP.get(), accepted) else { continue };
        if is_remainder(function, loops, &shape) {
            continue;
        }
        let Some(Plan { mut vectorizer, stage, dependences }) = plan(function, &shape, facts) else {
            if let Some((counted, stage)) = scalars::plan(function, &shape) {
                let live_outs = live_outs.get_or_insert_with(|| LiveOuts::new(counted.draft.function, cfg, loops));
                counted.strip(&[stage], live_outs, |_, _| Demands::default());
            }
            continue;
        };
        let epilogue = vectorizer.epilogue(&stage);
        let Vectorizer { counted, streams, .. } = vectorizer;
        let call = LibraryCall::find(&counted, &streams, facts);
        let live_outs = live_outs.get_or_insert_with(|| LiveOuts::new(counted.draft.function, cfg, loops));
        counted.strip(&[stage].into_iter().chain(epilogue).collect::<Vec<_>>(), live_outs, |draft, rounds| {
            let (conditions, limits_rounds) = dependences.conditions(draft, rounds);
            let shortcut = call.map(|call| call.draft(draft, rounds));
            Demands { conditions, limits_rounds: limits_rounds || shortcut.is_some(), shortcut }
        });
    }
    let Some(live_outs) = live_outs else { return Change::Nothing };
    live_outs.replace(function, cfg, loops);
    Change::Flow
}

/// Whether a loop goes on from where one of vectors has stopped. It then has only a few rounds left.
fn is_remainder(function: &Function, loops: &Loops, shape: &Shape) -> bool {
    let Some(before) = Some(LoopId::new(shape.id.index() + 1)).filter(|id| id.index() < loops.len()) else {
        return false;
    };
    let starts_anew = function[shape.entry.edge(function).args]
        .iter()
        .all(|&initial| function[initial].is_leaf() || function[Block::ENTRY].params.contains(&initial));
    let has_vectors = |block: Block| {
        function[block].insts.iter().any(|&inst| function[inst].ty().is_some_and(|ty| ty.kind() == Kind::Vector))
    };
    !starts_anew && loops[before].parent == loops[shape.id].parent && has_vectors(loops[before].header)
}

/// Whether a loop with a constant number of rounds, within one of `rounds`, should be left for this pass.
pub fn is_better_than_unrolling(function: &mut Function, shape: &Shape, rounds: u64, facts: &Facts) -> bool {
    // Unrolling may make variables of a small array.
    let mut uses_slot = false;
    let is_vectorizable = |value: Value| {
        function.for_each_operand(value, |operand| uses_slot |= matches!(function[operand], Inst::SlotAddress { .. }));
        matches!(function[value], Inst::Param { .. }) || is_accepted(&function[value], facts.float_environment)
    };
    rounds >= 3
        && shape.size <= LARGEST_LOOP.get()
        && shape.values(function).all(is_vectorizable)
        && (rounds >= 8 || !uses_slot)
        && plan(function, shape, facts).is_some_and(|Plan { stage, dependences, .. }| {
            let is_whole = [rounds, rounds + 1].iter().any(|rounds| rounds % stage.factor as u64 == 0);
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
    !ty.is_wide() && (ty.kind() == Kind::Integer || float_environment != FloatEnvironment::Accessed)
}

fn plan<'a>(function: &'a mut Function, shape: &'a Shape, facts: &Facts) -> Option<Plan<'a>> {
    let has_long_vectors = function.features.has(Features::AVX2);
    (0..function[shape.header()].params.len()).find_map(|index| shape.counter(function, index))?;
    // An operation in a branch would also run for the rounds that skip it.
    let is_guarded = |&inst: &Value| facts.float_environment.guards(&function[inst]);
    for (index, &block) in shape.blocks.iter().enumerate() {
        if function[block].insts.iter().any(is_guarded) && !shape.always_runs(function, 1 << index) {
            return None;
        }
    }
    let mut counted = Counted::new(function, shape)?;
    let streams = Stream::all(&mut counted, &facts.separate_data)?;
    let narrowest = streams.iter().filter(|stream| stream.moves()).map(Stream::lane_size).min()?.min(4);
    let reductions = counted.body.carried.iter().map(|&carried| {
        let is_other = carried.counter.is_some() || is_recurrence(&counted.draft, &counted.body, carried);
        if is_other { Some(None) } else { Reduction::find(&mut counted.draft, carried).map(Some) }
    });
    let (reductions, most_rounds) = (reductions.collect::<Option<_>>()?, counted.most_rounds());
    let mut vectorizer = Vectorizer { counted, streams, reductions, narrowest, cost: 0 };
    // A short loop may fill only a part of a vector with its narrowest lanes.
    let sizes = [32, 16, 8, 4].into_iter().filter(|&bytes| match bytes {
        32 => has_long_vectors,
        _ => bytes == 16 || bytes >= 4 * narrowest && most_rounds.is_some(),
    });
    let mut widths =
        sizes.map(|bytes| bytes / narrowest).filter(|&it| most_rounds.is_none_or(|most| most >= it as u64));
    let (stage, dependences) = widths.find_map(|width| {
        let dependences = Dependences::find(&vectorizer.streams, width)?;
        Some((vectorizer.stage(width, true)?, dependences))
    })?;
    Some(Plan { vectorizer, stage, dependences })
}

impl Vectorizer<'_> {
    fn epilogue(&mut self, first: &Stage) -> Option<Stage> {
        let (factor, width) = (first.factor, (first.factor / 4).max(4));
        let has_rest = self.counted.most_rounds().is_none_or(|rounds| rounds as usize % factor >= width);
        (factor >= LEAST_WITH_EPILOGUE.get() && has_rest && self.cost <= LARGEST_WITH_EPILOGUE.get())
            .then(|| self.stage(width, false))?
    }

    /// A loop in which `width` rounds run side by side, if that pays.
    fn stage(&mut self, width: usize, is_first: bool) -> Option<Stage> {
        let Self { counted, streams, reductions, narrowest, .. } = self;
        let (most_rounds, start, index) =
            (counted.most_rounds(), counted.start(is_first), counted.draft.param(Type::I64, 0));
        // The lanes are in the order of the addresses of the first array.
        let direction = streams.iter().find(|stream| stream.moves())?.start.step.signum();
        let ty = if width * *narrowest == 32 { Type::V256 } else { Type::V128 };
        let out = Emitter::new(&mut counted.draft, Format { ty, width, narrowest: *narrowest });
        let mut widener = Widener::new(out, &counted.body, &start, direction);
        widener.bound_recurrences();
        let mut sums: Vec<_> = reductions.iter().map(|it| it.map(|it| it.start(&mut widener))).collect();
        let (mut effects, mut factor) = (Vec::new(), 0);
        loop {
            widener.start_at(factor);
            for stream in streams.iter().filter(|stream| stream.moves()) {
                widener.access(stream, index, &mut effects)?;
            }
            for (sum, carried) in sums.iter_mut().zip(&counted.body.carried).filter(|it| it.1.counter.is_none()) {
                match sum {
                    Some(sum) => effects.push(sum.accumulate(&mut widener)?),
                    None => _ = widener.whole(carried.param)?,
                }
            }
            let (cost, scalar_cost) = (widener.out.cost, widener.replaced() + 1);
            if factor == 0 && (cost + 2) as f32 > MOST_COST.get() * (scalar_cost * width) as f32 {
                return None;
            }
            factor += width;
            let divides = most_rounds.is_none_or(|rounds| rounds > 200 || rounds % (2 * width as u64) < width as u64);
            if factor > width || cost > LARGEST_INTERLEAVED.get() || !divides || !is_first {
                break;
            }
        }
        let (mut carried, mut results) = (widener.finish_params(factor), Vec::new());
        for (index, sum) in sums.into_iter().enumerate() {
            let finished = sum.map(|sum| sum.finish(&mut widener.out, start[index]));
            carried.extend(finished.map(|it| it.0));
            results.push(match finished {
                None if counted.body.carried[index].counter.is_none() => Some(widener.last_of_recurrence(index)?),
                _ => finished.map(|it| it.1),
            });
        }
        self.cost = widener.out.cost;
        // A later stage starts from its own parameters, and needs none for a counter that only indexes.
        let needs = |index: usize| is_first || results[index].is_some() || widener.has_param(index);
        let start = start.iter().enumerate().map(|(index, &value)| needs(index).then_some(value)).collect();
        Some(Stage { factor, start, index, direction, carried, effects, results })
    }
}
