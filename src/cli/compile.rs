//! The flags and the steps that `build` and `qbe` share.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::path::Path;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::output::{self, Mode};
use super::{Outcome, Status, console};
use crate::api;
use crate::base::Sources;
use crate::driver::inspect::dump_points;
use crate::driver::{
    self, DefaultLibraries, Inputs, Options, Product, Report, Separation, SyscallMode, Teardown, Threads,
};
use crate::ir::print::View;
use crate::opt::Level;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Checks {
    Schedule,
}

#[derive(Clone, Copy, ValueEnum)]
enum ThroughLibc {
    /// By libc's `syscall`; the default
    Thunk,
    /// By libc's function for each syscall, such as `write`, which interposers see and the vDSO serves
    Named,
}

#[derive(Args)]
pub struct CompileArguments {
    /// 0 keeps locals in memory, 1 optimizes each function, 2 also inlines and works on loops
    #[arg(short = 'O', value_name = "LEVEL", default_value = "1", value_parser = levels())]
    level: Level,

    /// Make every `syscall` through libc
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "thunk")]
    rtl_libc: Option<ThroughLibc>,

    /// Have a static executable install a seccomp filter of the syscalls that it can reach
    #[arg(long)]
    confine: bool,

    /// Let every function use the instructions of these processors. Also spelled -march=CPU
    #[arg(long, value_name = "CPU", default_value = "x86-64", value_parser = processors())]
    march: api::Processor,

    /// Write DWARF debug information
    #[arg(short = 'g')]
    debug_info: bool,

    /// Use at most N threads [default: one for each core]
    #[arg(short = 'j', value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Link the frame of each function that calls to its caller's through rbp, for profilers
    #[arg(long)]
    frame_pointers: bool,

    /// Merge the `check`s of one buffer into the first, and drop those that are implied
    #[arg(long, value_name = "MODE")]
    checks: Option<Checks>,

    /// Print the program on standard error after these passes: IL, or for `allocate` and `generate`, machine code
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = dump_points(), help_heading = INSIDE)]
    dump_after: Vec<String>,

    /// Dump only the function of this name
    #[arg(long, value_name = "NAME", requires = "dump_after", help_heading = INSIDE)]
    dump_function: Option<String>,

    /// Dump IL as a Graphviz graph of the control flow
    #[arg(long, requires = "dump_after", help_heading = INSIDE)]
    dump_dot: bool,

    /// Print the milliseconds of each phase and pass on standard error
    #[arg(long, help_heading = INSIDE)]
    time: bool,

    /// Verify the IR after every pass, check every register allocation, and warn of calls that disagree with their callee
    #[arg(long, help_heading = INSIDE)]
    verify: bool,
}

const INSIDE: &str = "Looking inside";

fn processors() -> impl TypedValueParser<Value = api::Processor> {
    PossibleValuesParser::new(["x86-64", "x86-64-v2", "x86-64-v3", "native"]).map(|name| match name.as_str() {
        "x86-64-v2" => api::Processor::V2,
        "x86-64-v3" => api::Processor::V3,
        "native" => api::Processor::Native,
        _ => api::Processor::Baseline,
    })
}

/// cc's other levels stand for the nearest of ours.
fn levels() -> impl TypedValueParser<Value = Level> {
    let levels =
        [PossibleValue::new("0"), PossibleValue::new("1").aliases(["g", "s", "z"]), PossibleValue::new("2").alias("3")];
    PossibleValuesParser::new(levels).map(|level| match level.as_str() {
        "0" => Level::O0,
        "2" | "3" => Level::O2,
        _ => Level::O1,
    })
}

impl CompileArguments {
    pub fn into_options(self) -> api::Options {
        let Self {
            level,
            confine,
            march,
            rtl_libc,
            debug_info,
            frame_pointers,
            threads,
            checks,
            dump_after,
            dump_function,
            dump_dot,
            time,
            verify,
        } = self;
        let level = match level {
            Level::O0 => api::Level::O0,
            Level::O1 => api::Level::O1,
            Level::O2 => api::Level::O2,
        };
        let schedule_checks = checks == Some(Checks::Schedule);
        api::Options {
            level,
            march,
            rtl_libc: rtl_libc.is_some(),
            confine,
            rtl_libc_named: matches!(rtl_libc, Some(ThroughLibc::Named)),
            debug_info,
            frame_pointers,
            threads,
            schedule_checks,
            dump_after,
            dump_function,
            dump_dot,
            time,
            verify,
            ..api::Options::default()
        }
    }

    pub fn options(self, product: Product) -> Options {
        Options {
            product,
            level: self.level,
            syscall_mode: match self.rtl_libc {
                None => SyscallMode::Raw,
                Some(ThroughLibc::Thunk) => SyscallMode::Libc,
                Some(ThroughLibc::Named) => SyscallMode::Named,
            },
            confine: self.confine,
            default_libraries: DefaultLibraries::Shared,
            separation: Separation::None,
            debug_info: self.debug_info,
            keeps_debug_info: false,
            frame_pointers: self.frame_pointers,
            like_qbe: false,
            pic: false,
            features: self.march.features(),
            schedule_checks: self.checks == Some(Checks::Schedule),
            threads: Threads(self.threads),
            verify: self.verify,
            dump_after: self.dump_after,
            dump_view: View { function: self.dump_function.map(Into::into), as_graph: self.dump_dot },
            time_passes: self.time,
            has_fatal_warnings: false,
            teardown: Teardown::Leak,
        }
    }
}

/// Builds `inputs` into the file at `path`, and shows what the options ask to see.
pub fn run(inputs: Inputs, options: &Options, path: &Path, sources: &mut Sources) -> Outcome {
    run_with(inputs, options, path, sources, &mut Report::default())
}

pub fn run_with(inputs: Inputs, options: &Options, path: &Path, sources: &mut Sources, report: &mut Report) -> Outcome {
    let mode = match options.product {
        Product::Linked(_) => Mode::Executable,
        _ if options.like_qbe => Mode::InPlace,
        _ => Mode::Plain,
    };
    let written = driver::build_with(inputs, options, sources, report, |output| output::write(path, output, mode));
    for (pass, text) in &report.dumps {
        console::remark(format!("# after {pass}\n"));
        console::remark(text);
    }
    console::warnings(&report.warnings, sources);

    written??;

    if options.time_passes {
        let mut table = String::new();
        for (name, time) in report.times() {
            writeln!(table, "{name:<32} {:>10.3}", time.as_secs_f64() * 1000.0)?;
        }
        console::remark(table);
    }
    Ok(Status::SUCCESS)
}
