//! Runs the tables of passes over a module, and does for every pass what the settings ask: verify, dump and time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::call_graph::{CallGraph, References};
use super::context::{Analyses, Change, Context};
use super::inline::Summary;
use super::passes::{AFTER_CALLEES, ALONE, FORCED, LAST, Pass, SCHEDULE_CHECKS, triggers};
use super::program::{Facts, Program, is_final};
use super::{Level, Report, Settings, debug, schedule_checks};
use crate::analysis::Cfg;
use crate::base::{BitSet, Budget, Result, contain_panic, parallel};
use crate::ir::Attribute::AlwaysInline;
use crate::ir::{self, Definition, Function, Module, SymbolId};

/// This many values take several times as long to optimize as a thread does to start.
const VALUES_PER_THREAD: Budget<usize> = Budget::new(600, 1..=1 << 30);

/// A function with more instructions would not be inlined, so its callers need not wait for it.
const LARGEST_AWAITED: Budget<usize> = Budget::new(640, 8..=1 << 30);

/// The same for a function that nothing calls by name, unless inlining shows that a pointer leads to it.
const LARGEST_CALLBACK: Budget<usize> = Budget::new(24, 0..=1 << 30);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Forced,
    Alone,
    AfterCallees,
    Last,
}

impl Stage {
    fn table(self) -> &'static [Pass] {
        match self {
            Stage::Forced => FORCED,
            Stage::Alone => ALONE,
            Stage::AfterCallees => AFTER_CALLEES,
            Stage::Last => LAST,
        }
    }
}

/// One row of one table.
type Step = (Stage, usize, &'static str);

/// What one function's passes left for the report.
#[derive(Default)]
struct Log {
    times: Vec<(&'static str, Duration)>,
    copies: Vec<(Step, Function)>,
}

/// What a stage has found out about a function.
struct Outcome {
    log: Log,
    summary: Option<Summary>,
    references: Option<References>,
}

struct Pipeline<'a> {
    module: &'a mut Module,
    settings: &'a Settings,
    facts: Facts,
    graph: CallGraph,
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
    let graph = if has_forced || settings.level >= Level::O2 { CallGraph::new(module) } else { CallGraph::default() };
    let mut pipeline = Pipeline { module, settings, facts, graph, times, copies, report };
    if has_forced {
        pipeline.inline_forced()?;
    }
    if settings.level > Level::O0 || settings.schedule_checks {
        pipeline.run_on_all(Stage::Alone)?;
    }
    if settings.level >= Level::O2 {
        pipeline.run_callees_first()?;
        pipeline.run_on_all(Stage::Last)?;
    }
    Ok(Report { times: pipeline.times.into_iter().collect(), ..pipeline.report })
}

impl Pipeline<'_> {
    fn inline_forced(&mut self) -> Result<()> {
        let functions: Vec<_> = self.module.functions().collect();
        let references = parallel::map(self.settings.threads, &functions, Cfg::default, |cfg, (_, function)| {
            cfg.compute(function);
            References::of(function, cfg.order())
        });
        functions.iter().zip(references).for_each(|(&(id, _), references)| _ = self.graph.update(id, references));
        self.graph.count();
        let says_so =
            |id: SymbolId| self.module.symbols[id].function().is_some_and(|it| it.signature.has(AlwaysInline));
        let mut involved = BitSet::new(self.module.symbols.len());
        for (id, function) in functions {
            let callees = self.graph.callees(id);
            if function.has_call(AlwaysInline) {
                callees.iter().for_each(|&callee| _ = involved.insert(callee));
            }
            if function.has_call(AlwaysInline) || says_so(id) || callees.iter().copied().any(says_so) {
                involved.insert(id);
            }
        }
        for mut generation in self.graph.generations(|_, _| true) {
            generation.retain(|&id| involved.contains(id));
            self.run(Stage::Forced, &generation, true)?;
        }
        self.print_copies();
        self.graph.drop_unneeded(self.module);
        self.facts.symbols.iter_mut().for_each(|facts| facts.summary = None);
        Ok(())
    }

    fn run_callees_first(&mut self) -> Result<()> {
        self.graph.count();
        self.graph.with_one_caller(self.module).for_each(|id| self.facts.symbols[id].has_one_caller = true);
        self.graph.recursive().for_each(|id| self.facts.symbols[id].is_recursive = true);
        self.module.symbols.indices().for_each(|id| self.facts.symbols[id].calls = self.graph.calls(id));
        let generations = self
            .graph
            .generations(|size, calls| size <= if calls > 0 { LARGEST_AWAITED } else { LARGEST_CALLBACK }.get());
        for (index, generation) in generations.iter().enumerate() {
            self.run(Stage::AfterCallees, generation, index + 1 < generations.len())?;
        }
        self.print_copies();
        self.graph.drop_unneeded(self.module);
        Ok(())
    }

    fn run_on_all(&mut self, stage: Stage) -> Result<()> {
        let functions: Vec<SymbolId> = self.module.functions().map(|(id, _)| id).collect();
        self.run(stage, &functions, false)?;
        self.print_copies();
        Ok(())
    }

    /// The functions are out of the module meanwhile, so none of them sees another half changed. With `are_awaited`,
    /// their callers come later, and each gets a summary.
    fn run(&mut self, stage: Stage, functions: &[SymbolId], are_awaited: bool) -> Result<()> {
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
        let triggers = triggers(stage.table());
        let outcomes = parallel::map(threads, &mut jobs, Analyses::default, |analyses, (id, function)| {
            function.prefetch();
            analyses.forget();
            let context = Context {
                program,
                symbol: *id,
                level: settings.level,
                is_before_inlining: stage == Stage::Alone,
                has_new_constants: false,
                analyses,
            };
            Job { id: *id, function, context, settings, log: Log::default() }.run(stage, &triggers, are_awaited)
        });
        let mut earlier = Vec::new();
        for ((id, function), outcome) in jobs.into_iter().zip(outcomes) {
            let Outcome { log, summary, references } = outcome?;
            earlier.extend(references.map(|references| (id, self.graph.update(id, references))));
            let symbol = &mut self.module.symbols[id];
            // `alwaysinline` says that this body serves, whichever definition a link picks.
            let is_forced = stage == Stage::Forced && function.signature.has(AlwaysInline);
            symbol.definition = Definition::Function(function);
            self.facts.symbols[id].summary = summary.filter(|_| is_forced || is_final(symbol, settings.exposure));
            log.times.into_iter().for_each(|(name, time)| *self.times.entry(name).or_default() += time);
            log.copies.into_iter().for_each(|(step, copy)| self.copies.entry(step).or_default().push((id, copy)));
        }
        for (id, before) in earlier.iter().filter(|_| stage == Stage::AfterCallees) {
            self.graph.drop_inlined(self.module, &self.facts, *id, before);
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
    fn run(mut self, stage: Stage, triggers: &[Option<u32>], is_awaited: bool) -> Result<Outcome> {
        let (table, level) = (stage.table(), self.settings.level);
        let order = (stage == Stage::Last).then(|| debug::Order::of(self.function)).flatten();
        // A bit for each row that has changed the function.
        let mut changed = 0;
        for (row, pass @ &Pass { name, run, .. }) in table.iter().enumerate().filter(|(_, pass)| pass.from <= level) {
            if triggers[row].is_none_or(|rows| rows & changed != 0) || pass.folds && self.context.has_new_constants {
                let change = self.step((stage, row, name), |function, context| Ok(run(function, context)))?;
                changed |= u32::from(change != Change::Nothing) << row;
            } else {
                self.keep_copy((stage, row, name));
            }
        }
        order.into_iter().for_each(|order| order.relocate_moved(self.function));
        if stage == Stage::Alone && self.settings.schedule_checks {
            let schedule = |function: &mut _, _: &mut Context| schedule_checks::run(function).map(|()| Change::Flow);
            self.step((stage, table.len(), SCHEDULE_CHECKS), schedule)?;
        }
        let (function, Context { program, analyses, .. }) = (&*self.function, self.context);
        let summary = is_awaited.then(|| match stage {
            Stage::Forced => Summary::of_body(function, program, analyses.cfg(function).order()),
            _ => Summary::new(function, program, analyses.cfg(function)),
        });
        let is_news = if stage == Stage::Alone { level >= Level::O2 } else { stage != Stage::Last && changed != 0 };
        let references = is_news.then(|| References::of(function, analyses.cfg(function).order()));
        Ok(Outcome { log: self.log, summary, references })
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
        self.keep_copy(step);
        Ok(change)
    }

    /// For a dump, if one is wanted.
    #[inline]
    fn keep_copy(&mut self, step: Step) {
        let Settings { dump_after, dump_view, .. } = self.settings;
        if dump_after.iter().any(|it| it == step.2) && dump_view.shows(&self.context.program.module.symbols[self.id]) {
            self.log.copies.push((step, self.function.clone()));
        }
    }
}
