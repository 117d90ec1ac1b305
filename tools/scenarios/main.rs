//! Compares `elfsmith ld` with GNU ld on generated link scenarios.

mod compare;
mod render;
mod scenario;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use anyhow::{Result, ensure};
use clap::Parser;

use self::compare::{Tester, Verdict};

/// Link generated programs and libraries with elfsmith and with GNU ld, run both, and compare what they print
///
/// Where the two differ, lld decides whether that is on purpose. The exit status is 1 if it is not.
#[derive(Parser)]
#[command(name = "scenarios")]
struct Arguments {
    /// The elfsmith binary to test
    compiler: PathBuf,

    /// How many scenarios to run
    #[arg(long, value_name = "N", default_value_t = 5000)]
    count: u64,

    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// How many to work on at a time
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZero<u64>,

    /// Work in this folder and leave the last scenario's files there, to look into one with `--count 1`
    #[arg(long)]
    keep: Option<PathBuf>,

    /// Also list the seeds that differ as under lld
    #[arg(long)]
    verbose: bool,
}

fn main() -> Result<ExitCode> {
    let Arguments { compiler, count, seed, jobs, keep, verbose } = Arguments::parse();
    let scratch = tempfile::tempdir()?;
    let work = |job: u64| -> Result<Vec<Verdict>> {
        let mut tester = Tester::new(&compiler, &keep.as_deref().unwrap_or(scratch.path()).join(job.to_string()))?;
        let test = |seed| {
            let verdict = tester.test(seed)?;
            match &verdict {
                Verdict::Differs(report) => println!("seed {seed} differs\n{report}"),
                Verdict::AsUnderLld if verbose => println!("seed {seed} is as under lld"),
                _ => {}
            }
            Ok(verdict)
        };
        (seed + job..seed + count).step_by(jobs.get() as usize).map(test).collect()
    };
    let verdicts = thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.get()).map(|job| scope.spawn(move || work(job))).collect();
        workers.into_iter().map(|worker| worker.join().expect("a worker does not panic")).collect::<Result<Vec<_>>>()
    })?;
    let mut counts = BTreeMap::new();
    for verdict in verdicts.iter().flatten() {
        let title = match verdict {
            Verdict::RunsAsUnderLd => "run as under GNU ld",
            Verdict::RefusedAsByLd => "are refused, as by GNU ld",
            Verdict::AsUnderLld => "differ from GNU ld, as under lld",
            Verdict::SearchesBackwards => "link under GNU ld only as one group, and not under lld",
            Verdict::RunsAsAtFixedAddress => "run as under GNU ld with -no-pie, and do not link under lld",
            Verdict::HasNoReference => "meet a fault of GNU ld, and do not link under lld",
            Verdict::Differs(_) => "differ from both",
        };
        *counts.entry(title).or_insert(0) += 1;
    }
    counts.iter().rev().for_each(|(title, count)| println!("{count:6} {title}"));
    let runs = verdicts.iter().flatten().filter(|&verdict| *verdict == Verdict::RunsAsUnderLd).count() as u64;
    ensure!(count < 100 || 2 * runs > count, "most programs did not run, so the comparison says little");
    Ok(ExitCode::from(u8::from(verdicts.iter().flatten().any(|verdict| matches!(verdict, Verdict::Differs(_))))))
}
