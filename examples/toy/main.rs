//! A compiler for Toy, a small language with functions, loops, arrays, records and printing. `docs/tutorial.md` walks through it.
//!
//! ```text
//! cargo run --example toy -- examples/toy/primes.toy primes && ./primes
//! cargo run --example toy -- -O0 examples/toy/shapes.toy shapes && gdb shapes
//! ```

mod codegen;
mod debug;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;
use std::{env, fs};

use elfsmith::{Level, Options};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (level, source, executable) = match &arguments[..] {
        [flag, source, executable] if flag == "-O0" => (Level::O0, source, executable),
        [source, executable] => (Level::O2, source, executable),
        _ => {
            eprintln!("usage: toy [-O0] SOURCE EXECUTABLE");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = build(source, executable, level) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn build(source: &str, executable: &str, level: Level) -> Result<()> {
    let text = fs::read_to_string(source).map_err(|error| format!("{source}: {error}"))?;
    let module = parser::translate(source, &text)?;

    let mut options = Options::default();
    options.level = level;
    options.debug_info = true;
    options.schedule_checks = true;
    let output = elfsmith::compile([module], &options)?;
    output.warnings.iter().for_each(|warning| eprintln!("{warning}"));

    fs::write(executable, output.bytes).map_err(|error| format!("{executable}: {error}"))?;
    Ok(fs::set_permissions(executable, fs::Permissions::from_mode(0o755))?)
}
