//! The flags and the steps that `build` and `qbe` share.

use std::fmt::Write;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::output::{self, Mode};
use super::{Outcome, Status, console};
use crate::base::Sources;
use crate::driver::{self, Inputs, Options, Product, READ_PHASE, Report, SyscallMode, Teardown, Threads};
use crate::opt::{self, Level};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Checks {
    Schedule,
}

#[derive(Args)]
pub struct CompileArguments {
    /// 0 keeps locals in memory, 1 optimizes each function, 2 also inlines and works on loops
    #[arg(short = 'O', value_name = "LEVEL", default_value = "1", value_parser = levels())]
    level: Level,

    /// Make every `syscall` through libc
    #[arg(long)]
    rtl_libc: bool,

    /// Write DWARF debug information
    #[arg(short = 'g')]
    debug_info: bool,

    /// Use at most N threads [default: one for each core]
    #[arg(short = 'j', value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Merge the `check`s of one buffer into the first, and drop those that are implied
    #[arg(long, value_name = "MODE")]
    checks: Option<Checks>,

    /// Print the program's IL on standard error after these passes
    #[arg(long, value_name = "PASS", value_delimiter = ',', value_parser = dump_points(), help_heading = INSIDE)]
    dump_after: Vec<String>,

    /// Print the milliseconds of each phase and pass on standard error
    #[arg(long, help_heading = INSIDE)]
    time: bool,

    /// Verify the IR after every pass, and check every register allocation
    #[arg(long, help_heading = INSIDE)]
    verify: bool,
}

const INSIDE: &str = "Looking inside";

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

pub fn dump_points() -> Vec<&'static str> {
    [vec![READ_PHASE], opt::pass_names()].concat()
}

impl CompileArguments {
    pub fn options(self, product: Product) -> Options {
        Options {
            product,
            level: self.level,
            syscall_mode: if self.rtl_libc { SyscallMode::Libc } else { SyscallMode::Raw },
            debug_info: self.debug_info,
            like_qbe: false,
            pic: false,
            schedule_checks: self.checks == Some(Checks::Schedule),
            threads: Threads(self.threads),
            verify: self.verify,
            dump_after: self.dump_after,
            time_passes: self.time,
            teardown: Teardown::Leak,
        }
    }
}

/// Builds `inputs` into the file at `path`, and shows what the options ask to see.
pub fn run(inputs: Inputs, options: &Options, path: &Path, sources: &mut Sources) -> Outcome {
    let mut report = Report::default();
    let built = driver::build(inputs, options, sources, &mut report);
    for (pass, text) in &report.dumps {
        console::remark(format!("# after {pass}\n"));
        console::remark(text);
    }
    console::warnings(&report.warnings, sources);

    let start = Instant::now();
    let mode = match options.product {
        Product::Linked(_) => Mode::Executable,
        _ if options.like_qbe => Mode::InPlace,
        _ => Mode::Plain,
    };
    output::write(path, &built?, mode)?;
    report.phase_times.push(("write", start.elapsed()));

    if options.time_passes {
        let mut table = String::new();
        let phases = report.phase_times.iter().map(|&(phase, time)| (phase.to_owned(), time));
        let passes = report.pass_times.iter().map(|&(pass, time)| (format!("optimize/{pass}"), time));
        for (name, time) in phases.chain(passes) {
            writeln!(table, "{name:<32} {:>10.3}", time.as_secs_f64() * 1000.0)?;
        }
        console::remark(table);
    }
    Ok(Status::SUCCESS)
}
