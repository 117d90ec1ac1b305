//! Compares the interpreter with native code on random programs, and shrinks each failure to a small IL file.

mod compare;
mod generator;
mod shrink;

use std::fs;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;

use clap::Parser;

use self::compare::{Failure, Pairs, Symptom, Tester, configurations};

/// Compare `elfsmith run` with native code at every level and in both syscall modes, on random programs
///
/// Each seed gives one file of programs. A file that fails is shrunk and written to FOLDER as failure-SEED.ssa, and
/// the exit status is then 1.
#[derive(Parser)]
#[command(name = "differential")]
struct Arguments {
    /// The elfsmith binary to test
    #[arg(required_unless_present = "print")]
    compiler: Option<PathBuf>,

    /// How many programs to run
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    programs: u64,

    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// How many programs share a file. Only a file's last program may fail a `check`
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..))]
    per_file: u64,

    /// Which pairs of a level and a syscall mode each file is built with
    #[arg(long, value_enum, default_value_t = Pairs::Alternate)]
    pairs: Pairs,

    /// How many files to work on at a time
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZero<usize>,

    /// Stop after this many failures. An error that has been seen before does not count
    #[arg(long, value_name = "N", default_value_t = 1)]
    failures: usize,

    /// Where failures go
    #[arg(long, default_value = ".")]
    folder: PathBuf,

    /// Only print the first seed's file
    #[arg(long)]
    print: bool,
}

#[derive(Default)]
struct Progress {
    files_started: u64,
    programs_agreed: u64,
    lines_agreed: usize,
    failures: Vec<Failure>,
}

fn main() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    let Some(compiler) = arguments.compiler.as_ref().filter(|_| !arguments.print) else {
        io::stdout().write_all(generator::generate(arguments.seed, arguments.per_file as usize).text.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let progress = Mutex::default();
    thread::scope(|scope| {
        let jobs = (0..arguments.jobs.get()).map(|_| scope.spawn(|| work(&arguments, compiler, &progress)));
        Vec::from_iter(jobs).into_iter().try_for_each(|job| job.join().expect("a job does not panic"))
    })?;
    let Progress { programs_agreed, lines_agreed, failures, .. } = progress.into_inner()?;
    writeln!(io::stdout(), "{programs_agreed} programs agree ({lines_agreed} lines of IL)")?;
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Tests the next file, until there are enough programs or enough failures.
fn work(arguments: &Arguments, compiler: &Path, progress: &Mutex<Progress>) -> io::Result<()> {
    let (tester, lock) = (Tester::new(compiler)?, || progress.lock().expect("a job does not panic"));
    loop {
        let mut state = lock();
        if state.files_started * arguments.per_file >= arguments.programs || state.failures.len() >= arguments.failures
        {
            return Ok(());
        }
        let seed = arguments.seed.wrapping_add(state.files_started);
        state.files_started += 1;
        drop(state);

        let listing = generator::generate(seed, arguments.per_file as usize);
        let outcome = tester.compare(&listing.text, &configurations(seed, arguments.pairs))?;
        let mut state = lock();
        let Some(failure) = outcome else {
            state.programs_agreed += arguments.per_file;
            state.lines_agreed += listing.text.lines().count();
            continue;
        };
        writeln!(io::stdout(), "seed {seed}: {}", failure.to_string().lines().next().unwrap_or_default())?;
        let is_error = matches!(failure.symptom, Symptom::Refused(_));
        if is_error && state.failures.iter().any(|earlier| earlier.has_symptom_of(&failure)) {
            continue;
        }
        state.failures.push(failure.clone());
        drop(state);

        let text = shrink::shrink(&tester, &listing, failure)?;
        let path = arguments.folder.join(format!("failure-{seed}.ssa"));
        fs::create_dir_all(&arguments.folder).and_then(|()| fs::write(&path, &text))?;
        writeln!(io::stdout(), "  shrunk to {} lines in {}", text.lines().count(), path.display())?;
    }
}
