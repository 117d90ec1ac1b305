//! Runs the tables of passes over a module, and does for every pass what the settings ask: verify, dump and time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::call_graph::CallGraph;
use super::context::{Analyses, Change, Context};
use super::inline::Summary;
use super::passes::{AFTER_CALLEES, ALONE, FORCED, LAST, Pass, SCHEDULE_CHECKS, SETTLED_ALONE};
use super::program::{Facts, Program, is_final};
use super::{Level, Report, Settings, debug, schedule_checks};
use crate::base::{Budget, Result, contain_panic, parallel};
use crate::ir::Attribute::AlwaysInline;
use crate::ir::{self, Definition, Function, Module, SymbolId};

/// A thread costs about as much to start as this many values take to optimize.
const VALUES_PER_THREAD: Budget<usize> = Budget::new(1000, 1..=1 << 30);

/// A function with more instructions would not be inlined, so its callers need not wait for it.
const LARGEST_AWAITED: Budget<usize> = Budget::new(640, 8..=1 << 30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Forced,
    Alone,
    AfterCallees,
    Last,
}

/// One row of one table.
type Step = (Stage, usize, &'static str);

/// What one function's passes left for the report.
#[derive(Default)]
struct Log {
    times: Vec<(&'static str, Duration)>,
    copies: Vec<(Step, Function)>,
}

struct Pipeline<'a> {
    module: &'a mut Module,
    settings: &'a Settings,
    facts: Facts,
    times: IndexMap<&'static str, Duration>,
    copies: BTreeMap<Step, Vec<(SymbolId, Function)>>,
    report: Report,
}

pub fn optimize(module: &mut Module, settings: &Settings) -> Result<Report> {
    let forces = |function: &Function| function.signature.has(AlwaysInline) || function.has_call(AlwaysInline);
    let has_forced = module.functions().any(|(_, function)| forces(function));
    if settings.level == Level::O0 && !settings.schedule_checks && !has_forced {
        return Ok(Report::default());
    }
    let facts = Facts::new(module, settings);
    let (times, copies, report) = Default::default();
    let mut pipeline = Pipeline { module, settings, facts, times, copies, report };
    if has_forced {
        let graph = CallGraph::new(pipeline.module, settings.threads);
        for generation in graph.generations(usize::MAX) {
            pipeline.run(Stage::Forced, &generation)?;
        }
        pipeline.print_copies();
        graph.drop_unneeded(pipeline.module);
        pipeline.facts.symbols.iter_mut().for_each(|facts| facts.summary = None);
    }
    pipeline.run_on_all(Stage::Alone)?;
    if settings.level >= Level::O2 {
        let graph = CallGraph::new(pipeline.module, settings.threads);
        graph.with_one_caller(pipeline.module).for_each(|id| pipeline.facts.symbols[id].has_one_caller = true);
        graph.recursive().for_each(|id| pipeline.facts.symbols[id].is_recursive = true);
        for generation in graph.generations(LARGEST_AWAITED.get()) {
            pipeline.run(Stage::AfterCallees, &generation)?;
            graph.drop_inlined(pipeline.module, &pipeline.facts, &generation);
        }
        pipeline.print_copies();
        graph.drop_unneeded(pipeline.module);
        pipeline.run_on_all(Stage::Last)?;
    }
    Ok(Report { times: pipeline.times.into_iter().collect(), ..pipeline.report })
}

impl Pipeline<'_> {
    fn run_on_all(&mut self, stage: Stage) -> Result<()> {
        let functions: Vec<SymbolId> = self.module.functions().map(|(id, _)| id).collect();
        self.run(stage, &functions)?;
        self.print_copies();
        Ok(())
    }

    /// The functions are out of the module meanwhile, so none of them sees another half changed.
    fn run(&mut self, stage: Stage, functions: &[SymbolId]) -> Result<()> {
        let mut take = |id: SymbolId| match std::mem::take(&mut self.module.symbols[id].definition) {
            Definition::Function(function) => (id, function),
            _ => unreachable!("only functions are optimized"),
        };
        let mut jobs: Vec<_> = functions.iter().map(|&id| take(id)).collect();
        // Were a large function to start last, the other threads would wait for it.
        jobs.sort_by_cached_key(|(_, function)| Reverse(function.value_count()));
        let values: usize = jobs.iter().map(|(_, function)| function.value_count()).sum();
        let threads = self.settings.threads.min(values / VALUES_PER_THREAD.get());

        let (program, settings) = (&Program { module: self.module, facts: &self.facts }, self.settings);
        let outcomes = parallel::map(threads, &mut jobs, Analyses::default, |analyses, (id, function)| {
            analyses.forget();
            let context = Context {
                program,
                symbol: *id,
                level: settings.level,
                is_before_inlining: stage == Stage::Alone,
                analyses,
            };
            Job { id: *id, function, context, settings, log: Log::default() }.run(stage)
        });
        for ((id, function), outcome) in jobs.into_iter().zip(outcomes) {
            let (log, summary) = outcome?;
            let symbol = &mut self.module.symbols[id];
            // `alwaysinline` says that this body serves, whichever definition a link picks.
            let is_forced = stage == Stage::Forced && function.signature.has(AlwaysInline);
            symbol.definition = Definition::Function(function);
            self.facts.symbols[id].summary = summary.filter(|_| is_forced || is_final(symbol, settings.exposure));
            log.times.into_iter().for_each(|(name, time)| *self.times.entry(name).or_default() += time);
            log.copies.into_iter().for_each(|(step, copy)| self.copies.entry(step).or_default().push((id, copy)));
        }
        Ok(())
    }

    fn print_copies(&mut self) {
        for ((_, _, name), functions) in std::mem::take(&mut self.copies) {
            let mut module = self.module.clone();
            for (id, function) in functions {
                module.symbols[id].definition = Definition::Function(Box::new(function));
            }
            self.report.dumps.push((name, self.settings.dump_view.print(&module)));
        }
    }
}

/// One function's way through one stage.
struct Job<'a> {
    id: SymbolId,
    function: &'a mut Function,
    context: Context<'a>,
    settings: &'a Settings,
    log: Log,
}

impl Job<'_> {
    fn run(mut self, stage: Stage) -> Result<(Log, Option<Summary>)> {
        let table = match stage {
            Stage::Forced => FORCED,
            Stage::Alone => ALONE,
            Stage::AfterCallees => AFTER_CALLEES,
            Stage::Last => LAST,
        };
        let order = (stage == Stage::Last).then(|| debug::Order::of(self.function)).flatten();
        // The passes that have run since the last change.
        let mut settled: SmallVec<[&str; 16]> = SmallVec::new();
        if stage == Stage::AfterCallees {
            settled.extend(SETTLED_ALONE);
        }
        for (row, &Pass { name, from, run }) in table.iter().enumerate() {
            if from <= self.settings.level {
                let run = if settled.contains(&name) { |_: &mut _, _: &mut Context| Change::Nothing } else { run };
                if self.step((stage, row, name), |function, context| Ok(run(function, context)))? != Change::Nothing {
                    settled.clear();
                }
                settled.push(name);
            }
        }
        order.into_iter().for_each(|order| order.relocate_moved(self.function));
        if stage == Stage::Alone && self.settings.schedule_checks {
            let schedule = |function: &mut _, _: &mut Context| schedule_checks::run(function).map(|()| Change::Flow);
            self.step((stage, table.len(), SCHEDULE_CHECKS), schedule)?;
        }
        let (function, Context { program, analyses, .. }) = (&*self.function, self.context);
        let summary = match stage {
            Stage::Forced => Some(Summary::of_body(function, program, analyses.cfg(function).order())),
            Stage::AfterCallees => Some(Summary::new(function, program, analyses.cfg(function))),
            Stage::Alone | Stage::Last => None,
        };
        Ok((self.log, summary))
    }

    fn step(&mut self, step: Step, run: impl FnOnce(&mut Function, &mut Context) -> Result<Change>) -> Result<Change> {
        let (module, name) = (self.context.program.module, step.2);
        let symbol = &module.symbols[self.id];
        let start = self.settings.time_passes.then(Instant::now);
        let change = contain_panic(&symbol.name, symbol.position, name, || run(self.function, &mut self.context))?;
        if change != Change::Nothing && step.0 != Stage::Last {
            debug::drop_lost_values(self.function);
        }
        self.log.times.extend(start.map(|start| (name, start.elapsed())));
        if change == Change::Flow {
            self.context.analyses.forget();
        }
        if self.settings.verify && change != Change::Nothing {
            let blame = format!("`{name}` did this to `${}`", symbol.name);
            ir::verify::function(module, self.function).map_err(|error| error.note(blame))?;
        }
        if self.settings.dump_after.iter().any(|wanted| wanted == name) && self.settings.dump_view.shows(symbol) {
            self.log.copies.push((step, self.function.clone()));
        }
        Ok(change)
    }
}
