//! The benchmarks. Each runs the built compiler from outside, beside a peer or another of its own modes, and reports
//! ratios within that one run. docs/benchmarks.md says how to read them.

mod boundary;
mod cargo;
mod chart;
mod checks;
mod compare;
mod growth;
mod inspect;
mod linking;
mod measure;
mod peers;
mod summary;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tempfile::TempDir;

use measure::Job;

/// Measures elfsmith. With no benchmark named, runs those that need no input.
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
struct Arguments {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// The elfsmith to measure
    #[arg(long, global = true, default_value = env!("CARGO_BIN_EXE_elfsmith"), hide_default_value = true)]
    compiler: PathBuf,
    /// How often to run each job; its least time counts
    #[arg(long, global = true, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The optimization levels
    #[arg(long, global = true, value_delimiter = ',', default_value = "0,1,2")]
    levels: Vec<u8>,
    /// For il, llvm and c: draw compile time against run time into this SVG file
    #[arg(long, global = true)]
    chart: Option<PathBuf>,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Programs in QBE IL, beside qbe, as and cc
    Il(Programs),
    /// Programs in LLVM IR, as text or bitcode, beside llc -O0 and clang -O3
    Llvm(Programs),
    /// A project's cargo build, clean and after an edit, with and without elfsmith-ld
    Cargo {
        /// The folder of its Cargo.toml
        project: PathBuf,
        /// The file to edit, from that folder
        #[arg(default_value = "src/main.rs")]
        source: PathBuf,
    },
    /// One-file C programs through cproc, beside qbe and gcc -O2
    C {
        /// Instead of those in benches/programs
        files: Vec<PathBuf>,
    },
    /// The smallest program, which shows the cost of starting up
    Hello,
    /// Grows one function tenfold in each shape, and fails if time or memory grows more than 15-fold
    Growth {
        /// Instead of all of them
        shapes: Vec<String>,
    },
    /// The cost and size of the --rtl-libc thunk
    Thunk,
    /// What --checks=schedule saves in a parsing loop
    Checks,
    /// scan and reach on the system's libc, beside objdump
    Inspect,
    /// LLVM's static libraries into one executable, beside lld and mold
    Link,
}

#[derive(clap::Args)]
struct Programs {
    /// Each is one program: a file, or a folder of them. A file `input` in the folder becomes the program's argument,
    /// and gcc and clang build any C files there as further peers
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Stop at object files, for input that is no whole program
    #[arg(long)]
    no_run: bool,
}

/// What every benchmark needs.
struct Bench {
    compiler: PathBuf,
    rounds: u32,
    /// As flags.
    levels: Vec<String>,
    chart: Option<PathBuf>,
    scratch: TempDir,
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn build(&self, inputs: &[PathBuf], flags: &[&str], output: &std::path::Path) -> Job {
        Job::new(&self.compiler).arg("build").args(inputs).args(flags).arg("-o").arg(output)
    }

    fn run(&self, benchmark: Benchmark) -> Result<()> {
        match benchmark {
            Benchmark::Il(programs) => peers::il(self, &programs),
            Benchmark::Llvm(programs) => peers::llvm(self, &programs),
            Benchmark::Cargo { project, source } => cargo::run(self, &project, &source),
            Benchmark::C { files } => peers::c(self, files),
            Benchmark::Hello => peers::hello(self),
            Benchmark::Growth { shapes } => growth::run(self, &shapes),
            Benchmark::Thunk => boundary::run(self),
            Benchmark::Checks => checks::run(self),
            Benchmark::Link => linking::run(self),
            Benchmark::Inspect => inspect::run(self),
        }
    }
}

fn main() -> Result<()> {
    let Arguments { benchmark, compiler, rounds, levels, chart, bench: is_wanted } = Arguments::parse();
    let levels = levels.iter().map(|level| format!("-O{level}")).collect();
    let bench = Bench { compiler, rounds, levels, chart, scratch: TempDir::new()? };
    match benchmark {
        Some(benchmark) => bench.run(benchmark),
        None if is_wanted => [
            Benchmark::Hello,
            Benchmark::Thunk,
            Benchmark::Checks,
            Benchmark::Inspect,
            Benchmark::Growth { shapes: vec![] },
        ]
        .into_iter()
        .try_for_each(|benchmark| bench.run(benchmark)),
        None => Ok(()),
    }
}
