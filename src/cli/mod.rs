//! The commands, one file each. Only this module prints or chooses an exit status.
//!
//! A command is a `clap::Args` type with `run(self, &mut Sources) -> Outcome`. An error that it returns is shown with
//! excerpts from those sources, and exits with [`Status::FAILURE`].

mod completions;
mod console;
mod scan;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::base::Sources;

/// Compiles QBE IL and LLVM IR to x86-64 Linux executables, with no assembler or linker
#[derive(Parser)]
#[command(name = "elfsmith", version, propagate_version = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Scan(scan::Arguments),
    Completions(completions::Arguments),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Status(u8);

impl Status {
    const SUCCESS: Status = Status(0);
    /// An error in the input, or a failed `--expect` or `--deny`.
    const FAILURE: Status = Status(1);
    /// A wrong call, or a file that `scan` cannot measure.
    const USAGE: Status = Status(2);
}

type Outcome = anyhow::Result<Status>;

/// Runs the command that the process's arguments name. It is not part of the library's interface.
pub fn main() -> ExitCode {
    let mut sources = Sources::default();
    let outcome = match CommandLine::parse().command {
        Command::Scan(arguments) => arguments.run(&mut sources),
        Command::Completions(arguments) => arguments.run(),
    };
    let status = outcome.unwrap_or_else(|error| {
        console::error(&error, &sources);
        Status::FAILURE
    });
    ExitCode::from(status.0)
}
