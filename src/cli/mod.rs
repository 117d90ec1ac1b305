//! The commands, one file each. Only this module prints or chooses an exit status.
//!
//! A command is a `clap::Args` type with `run(self, &mut Sources) -> Outcome`. An error that it returns is shown with
//! excerpts from those sources, and exits with [`Status::FAILURE`].

mod build;
mod cc_spelling;
mod compile;
mod completions;
mod console;
mod flags;
mod inputs;
mod ld;
mod link;
mod man;
mod output;
mod qbe;
mod reach;
mod response_file;
mod run;
mod scan;
mod signals;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::{env, panic};

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::base::{Budgets, Sources, contain_any_panic};

/// Compiles QBE IL and LLVM IR to x86-64 Linux executables, with no assembler or linker
#[derive(Parser)]
#[command(name = "elfsmith", version, propagate_version = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Compile and link a program
    Build(build::Arguments),
    /// Interpret a program, and stop at its first invalid use of memory
    ///
    /// It exits as the program does, or with 1 if the program does something invalid or something that is not modelled.
    Run(run::Arguments),
    /// Count the instructions by which ELF files enter the kernel
    ///
    /// Reads executables, shared libraries, objects and archives for x86-64, i386, AArch64, ARM and RISC-V, with or
    /// without section headers. A file that cannot be measured gets no count, and the exit status is 2.
    Scan(scan::Arguments),
    /// List the syscalls and imports that a program can reach
    ///
    /// An executable or a shared library is followed into its loader and its libraries. So is what `build` would make of
    /// other inputs, under `--from _start` or `--seccomp`. Otherwise IL and objects are followed as far as their imports.
    Reach(reach::Arguments),
    /// Merge IL, LLVM IR and archives of them into one IL file
    ///
    /// Local symbols and types that collide are renamed. An archive gives the members that the other inputs need, or all
    /// of them if there are no other inputs.
    Link(link::Arguments),
    /// Link as GNU ld does, for gcc, clang and rustc to call
    Ld(ld::Arguments),
    /// Stand in for qbe: turn IL into GNU assembly
    Qbe(qbe::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
    /// Print the manual page
    Man(man::Arguments),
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
    // A panic becomes an error. Without unwinding it cannot, and then Rust's own message is all there is.
    if cfg!(panic = "unwind") && env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    signals::report_truncated_inputs();
    let command = Command::from_arguments(env::args_os().collect());
    let mut sources = Sources::default();
    let outcome = contain_any_panic(|| Ok(choose_budgets().and_then(|()| command.run(&mut sources))))
        .unwrap_or_else(|bug| Err(bug.into()));
    let status = outcome.unwrap_or_else(|error| {
        console::error(&error, &sources);
        Status::FAILURE
    });
    ExitCode::from(status.0)
}

/// For tests: see `docs/testing.md`.
fn choose_budgets() -> anyhow::Result<()> {
    const NAME: &str = "ELFSMITH_BUDGETS";
    if let Some(choice) = env::var_os(NAME) {
        choice.to_string_lossy().parse::<Budgets>().map_err(|error| anyhow::anyhow!("{NAME}: {error}"))?.apply();
    }
    Ok(())
}

impl Command {
    /// Exits on a wrong call, and after `--help` or `--version`.
    fn from_arguments(arguments: Vec<OsString>) -> Self {
        match arguments.as_slice() {
            [program, ..] if Path::new(program).ends_with("qbe") => Command::Qbe(qbe::Arguments::parse_from(arguments)),
            [program, rest @ ..] if ld::is_name(Path::new(program)) => Command::Ld(ld::Arguments::new(rest)),
            [_, command, rest @ ..] if command == "ld" => Command::Ld(ld::Arguments::new(rest)),
            [_, command, ..] if command == "build" || command == "reach" => {
                let expanded = response_file::expand(&arguments)
                    .map_err(|error| clap::Error::raw(ErrorKind::Io, format!("{error:#}\n")));
                expanded
                    .and_then(|it| cc_spelling::parse::<CommandLine>(&it))
                    .unwrap_or_else(|error| error.exit())
                    .command
            }
            _ => CommandLine::parse_from(arguments).command,
        }
    }

    fn run(self, sources: &mut Sources) -> Outcome {
        match self {
            Command::Build(arguments) => arguments.run(sources),
            Command::Run(arguments) => arguments.run(sources),
            Command::Reach(arguments) => arguments.run(sources),
            Command::Scan(arguments) => arguments.run(sources),
            Command::Link(arguments) => arguments.run(sources),
            Command::Ld(arguments) => arguments.run(sources),
            Command::Qbe(arguments) => arguments.run(sources),
            Command::Completions(arguments) => arguments.run(),
            Command::Man(arguments) => arguments.run(),
        }
    }
}
