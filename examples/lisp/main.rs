//! A compiler for a small Lisp with closures, tail calls, exceptions, generators and a copying collector.
//! `docs/control.md` explains what it builds on.
//!
//! ```text
//! cargo run --example lisp -- examples/lisp/tour.lisp tour && ./tour
//! ```

mod codegen;
mod reader;
#[cfg(test)]
mod tests;

use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;
use std::{env, fs};

use elfsmith::{Module, Options};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [source, executable, flags @ ..] = &arguments[..] else {
        eprintln!("usage: lisp SOURCE EXECUTABLE [-O2] [--rtl-libc] [other flags of `elfsmith build`]");
        return ExitCode::from(2);
    };
    if let Err(error) = build(source, executable, flags) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn build(source: &str, executable: &str, flags: &[String]) -> Result<()> {
    let text = fs::read_to_string(source).map_err(|error| format!("{source}: {error}"))?;
    let program = translate(source, &text)?;
    let runtime = Module::parse("runtime.ssa", include_str!("runtime.ssa"))?;
    let output = elfsmith::compile([program, runtime], &Options::from_flags(flags)?)?;
    fs::write(executable, output.bytes).map_err(|error| format!("{executable}: {error}"))?;
    Ok(fs::set_permissions(executable, fs::Permissions::from_mode(0o755))?)
}

fn translate(file: &str, text: &str) -> Result<Module> {
    let module = reader::read(text).and_then(|forms| codegen::program(file, &forms));
    module.map_err(|error| format!("{file}:{error}").into())
}
