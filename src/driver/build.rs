//! The whole pipeline, top to bottom.

use std::time::{Duration, Instant};

#[cfg(feature = "audit")]
use super::own_entries::OwnEntries;
use super::separate::{SeparateCompiler, Separation};
use super::{
    DefaultLibraries, Files, Goal, Inputs, Program, Request, SyscallMode, Threads, advice, confine, inspect, load,
    named,
};
use crate::base::{Artifact, Diagnostic, Result, Sources, contain_any_panic};
use crate::opt::{self, Exposure, Level};
use crate::{dwarf, elf, emit, ir, link, x64};

/// The name of the phase that gives the IR which the first pass sees.
pub const READ_PHASE: &str = "read";

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a build has only one")]
pub enum Product {
    Linked(link::Options),
    Object,
    Assembly,
}

/// What becomes of the working memory. A process that is about to exit need not spend time on freeing it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Teardown {
    #[default]
    Free,
    Leak,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub product: Product,
    pub level: Level,
    /// What every function may use, beside its own.
    pub features: ir::Features,
    pub syscall_mode: SyscallMode,
    /// The executable installs a seccomp filter of what it can reach.
    pub confine: bool,
    pub default_libraries: DefaultLibraries,
    pub separation: Separation,
    pub debug_info: bool,
    /// Without `debug_info`, still write what the inputs describe, as a linker would.
    pub keeps_debug_info: bool,
    pub frame_pointers: bool,
    /// Keep the habits of qbe that its frontends' runtimes and linker scripts rely on: frames are linked through
    /// `rbp`, only `extern` symbols go through the GOT, and each row of the line table is repeated.
    pub like_qbe: bool,
    /// An object or assembly must be fit for a shared library.
    pub pic: bool,
    pub schedule_checks: bool,
    pub threads: Threads,
    /// Verify the IR after each pass, and check each register allocation.
    pub verify: bool,
    /// [`READ_PHASE`], and the names of passes.
    pub dump_after: Vec<String>,
    pub dump_view: ir::print::View,
    pub time_passes: bool,
    /// The first warning is an error.
    pub has_fatal_warnings: bool,
    pub teardown: Teardown,
}

/// What a build has to say besides its output. It is filled in as far as the build gets.
#[derive(Debug, Default)]
pub struct Report {
    pub warnings: Vec<Diagnostic>,
    /// A phase or pass, and the program's IL after it.
    pub dumps: Vec<(&'static str, Vec<u8>)>,
    /// The elapsed time of each phase.
    pub phase_times: Vec<(&'static str, Duration)>,
    /// The time of each pass, summed over all threads.
    pub pass_times: Vec<(&'static str, Duration)>,
    /// If this is `Some` beforehand, it receives the link map.
    pub map: Option<Vec<u8>>,
}

/// Compiles the inputs. A diagnostic's positions are in `sources`. A fault of the compiler is an error like any other.
pub fn build(inputs: Inputs, options: &Options, sources: &mut Sources, report: &mut Report) -> Result<Vec<u8>> {
    build_with(inputs, options, sources, report, |output| output.to_bytes())?
}

/// As [`build`], but `deliver` has the output written to where it goes.
pub fn build_with<T>(
    inputs: Inputs,
    options: &Options,
    sources: &mut Sources,
    report: &mut Report,
    deliver: impl FnOnce(&dyn Artifact) -> T,
) -> Result<T> {
    let files = Files::default();
    let delivered = contain_any_panic(|| run_phases(inputs, options, &files, sources, report, deliver));
    options.teardown.discard(files);
    delivered
}

fn run_phases<T>(
    mut inputs: Inputs,
    options: &Options,
    files: &Files,
    sources: &mut Sources,
    report: &mut Report,
    deliver: impl FnOnce(&dyn Artifact) -> T,
) -> Result<T> {
    if options.confine {
        inputs.list.push(confine::installer(&options.product)?);
    }
    let request = Request {
        inputs,
        goal: options.goal(),
        syscall_mode: options.syscall_mode,
        threads: options.threads,
        default_libraries: options.default_libraries,
        debug_info: options.debug_info || options.keeps_debug_info,
        level: Some(options.level),
        separate_compiler: SeparateCompiler::new(options, options.may_be_shared()),
    };
    let Report { warnings, dumps, phase_times: times, pass_times, map } = report;

    let mut program = timed(times, READ_PHASE, || load(request, files, sources, warnings))?;
    options.check_warnings(warnings)?;
    sources.page_out();
    program.module.allow(options.features);
    inspect::after_reading(&program.module, options, dumps, warnings)?;
    if options.debug_info {
        dwarf::describe_remaining_functions(&mut program.module, sources);
    }
    let threads = options.threads.for_code(program.module.functions().map(|(_, it)| it.value_count()).sum());

    let settings = options.for_optimizer(&program, threads);
    let seen = timed(times, "optimize", || opt::optimize(&mut program.module, &settings))?;
    dumps.extend(seen.dumps);
    pass_times.extend(seen.times);

    if program.syscall_mode == SyscallMode::Named {
        named::lower(&mut program, matches!(options.product, Product::Linked(_)), sources)?;
    }
    if options.may_be_shared() {
        x64::look_up_thread_locals(&mut program.module);
    }
    let settings = options.for_backend(&program, threads);
    inspect::machine_code(&program.module, options, &settings.backend, dumps)?;
    #[cfg(feature = "audit")]
    let own_entries =
        (program.syscall_mode != SyscallMode::Raw).then(|| OwnEntries::in_module(&program.module, sources));
    let Program { module, objects, object_files, symbols, local_names, .. } = program;
    let in_source = |error| module.with_source_line(error);
    if let Product::Assembly = options.product {
        let text = timed(times, "generate", || emit::assembly(&module, sources, &settings)).map_err(in_source)?;
        return Ok(timed(times, "write", || deliver(&text)));
    }
    let generated = timed(times, "generate", || emit::object(&module, sources, &settings)).map_err(in_source)?;
    let mut symbols = symbols;
    let delivered = if let Product::Linked(settings) = &options.product {
        let mut inputs: Vec<_> = object_files.into_iter().zip(&objects).collect();
        inputs.push((symbols.add_generated(&generated), &generated));
        let threads = options.threads.for_symbols(objects.iter().map(|it| it.symbols.len() + it.sections.len()).sum());
        let start = Instant::now();
        link::link(&inputs, &symbols, settings, threads, |image| {
            times.push(("link", start.elapsed()));
            map.iter_mut().for_each(|map| image.write_map(map).expect("a vector takes any amount"));
            #[cfg(feature = "audit")]
            warnings.extend(own_entries.and_then(|entries| entries.with_objects(image, &symbols).warning()));
            options.check_warnings(warnings)?;
            if options.confine {
                let mut bytes = image.to_bytes()?;
                timed(times, "confine", || confine::install(&mut bytes))?;
                return Ok(timed(times, "write", || deliver(&bytes)));
            }
            Ok(timed(times, "write", || deliver(image)))
        })
        .map_err(|error| in_source(advice::add_to(error, &symbols, &local_names)))?
    } else {
        let bytes = timed(times, "link", || elf::write_object(&generated));
        timed(times, "write", || deliver(&bytes))
    };
    options.teardown.discard(symbols);
    options.teardown.discard((generated, objects));
    options.teardown.discard(module);
    Ok(delivered)
}

fn timed<T>(times: &mut Vec<(&'static str, Duration)>, phase: &'static str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    times.push((phase, start.elapsed()));
    result
}

impl Options {
    fn goal(&self) -> Goal<'_> {
        if let Product::Linked(options) = &self.product { Goal::Link(options) } else { Goal::Relocatable }
    }

    fn check_warnings(&self, warnings: &mut Vec<Diagnostic>) -> Result<()> {
        if self.has_fatal_warnings && !warnings.is_empty() {
            return Err(warnings.remove(0).note("`--fatal-warnings` makes this an error"));
        }
        Ok(())
    }

    fn may_be_shared(&self) -> bool {
        if let Product::Linked(options) = &self.product { options.is_shared() } else { self.pic }
    }

    fn for_optimizer(&self, program: &Program, threads: usize) -> opt::Settings {
        opt::Settings {
            level: self.level,
            threads,
            exposure: match self.goal() {
                _ if self.may_be_shared() => Exposure::SharedLibrary,
                Goal::Link(_) => Exposure::Program,
                _ => Exposure::Object,
            },
            system_symbols: program.system_symbols(),
            has_objects: !program.objects.is_empty(),
            schedule_checks: self.schedule_checks,
            verify: self.verify,
            dump_after: self.dump_after.clone(),
            dump_view: self.dump_view.clone(),
            time_passes: self.time_passes,
        }
    }

    fn for_backend(&self, program: &Program, threads: usize) -> emit::Settings {
        let backend = x64::Settings {
            optimize: self.level >= Level::O1,
            tail_calls: self.level >= Level::O2,
            keep_frame_pointer: self.frame_pointers || self.like_qbe || self.level == Level::O0,
            direct_imports: self.like_qbe,
            shared: self.may_be_shared(),
            syscall_thunk: program.syscall_thunk,
            check_allocation: self.verify,
            ..x64::Settings::default()
        };
        emit::Settings {
            backend,
            threads,
            debug_info: self.debug_info || self.keeps_debug_info && !program.module.line_marks.is_empty(),
            repeat_rows: self.like_qbe,
        }
    }
}

impl Report {
    /// Each phase, and then each pass.
    pub fn times(&self) -> impl Iterator<Item = (String, Duration)> {
        let phases = self.phase_times.iter().map(|&(phase, time)| (phase.to_owned(), time));
        phases.chain(self.pass_times.iter().map(|&(pass, time)| (format!("optimize/{pass}"), time)))
    }
}

impl Default for Product {
    fn default() -> Self {
        Product::Linked(link::Options::default())
    }
}

impl Teardown {
    fn discard<T>(self, value: T) {
        if self == Teardown::Leak {
            std::mem::forget(value);
        }
    }
}
