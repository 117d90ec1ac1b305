//! Compares the interpreter with native code on random programs, and shrinks each failure to a small IL file.

mod compare;
mod generator;
mod shrink;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use self::compare::{Failure, Symptom, Tester, configurations};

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

fn main() -> anyhow::Result<ExitCode> {
    let Arguments { compiler, programs, seed: first, per_file, failures: most_failures, folder, print } =
        Arguments::parse();
    let mut output = io::stdout();
    let Some(compiler) = compiler.filter(|_| !print) else {
        output.write_all(generator::generate(first, per_file as usize).text.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    let tester = Tester::new(&compiler)?;
    let (mut failures, mut agreed, mut lines) = (Vec::<Failure>::new(), 0, 0);
    for seed in (0..programs.div_ceil(per_file)).map(|index| first.wrapping_add(index)) {
        let listing = generator::generate(seed, per_file as usize);
        let Some(failure) = tester.compare(&listing.text, &configurations(seed))? else {
            (agreed, lines) = (agreed + per_file, lines + listing.text.lines().count());
            continue;
        };
        writeln!(output, "seed {seed}: {}", failure.to_string().lines().next().unwrap_or_default())?;
        if matches!(failure.symptom, Symptom::Refused(_)) && failures.iter().any(|earlier| earlier.resembles(&failure))
        {
            continue;
        }
        let (path, text) =
            (folder.join(format!("failure-{seed}.ssa")), shrink::shrink(&tester, &listing, failure.clone())?);
        fs::create_dir_all(&folder).and_then(|()| fs::write(&path, &text))?;
        writeln!(output, "  shrunk to {} lines in {}", text.lines().count(), path.display())?;
        failures.push(failure);
        if failures.len() >= most_failures {
            break;
        }
    }
    writeln!(output, "{agreed} programs agree ({lines} lines of IL)")?;
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
