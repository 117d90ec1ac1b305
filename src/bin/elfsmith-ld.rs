//! Runs the `elfsmith` beside it under a name that makes that `elfsmith ld`, and that rustc takes for GNU ld.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let run = |own: std::path::PathBuf| {
        Command::new(own.with_file_name("elfsmith")).arg0("elfsmith-ld").args(env::args_os().skip(1)).exec()
    };
    let error = env::current_exe().map_or_else(|error| error, run);
    eprintln!("error: cannot run the `elfsmith` beside `elfsmith-ld`: {error}");
    ExitCode::FAILURE
}
