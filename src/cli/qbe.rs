//! `elfsmith qbe`, which is also what the binary does under the name `qbe`.

use std::path::PathBuf;

use clap::{Parser, ValueHint};

use super::compile::{self, CompileArguments};
use super::{Outcome, Status, console, inputs, output};
use crate::base::Sources;
use crate::driver::{Options, Product, inspect};

const TARGET: &str = "amd64_sysv";

/// Stand in for qbe: turn IL into GNU assembly
#[derive(Parser)]
#[command(name = "qbe", version, args_override_self = true)]
pub struct Arguments {
    /// IL files, which become one assembly file; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,

    /// Where to write; `-` is standard output
    #[arg(short, value_name = "OUT", default_value = "-", value_hint = ValueHint::FilePath)]
    output: PathBuf,

    /// The target; `?` prints its name
    #[arg(short, default_value = TARGET, value_parser = target)]
    target: String,

    /// Whichever of qbe's dumps FLAGS names, print the IL after every pass
    #[arg(short, value_name = "FLAGS")]
    dumps: Option<String>,

    #[command(flatten)]
    compile: CompileArguments,
}

fn target(name: &str) -> Result<String, String> {
    match name {
        TARGET | "?" => Ok(name.into()),
        _ => Err(format!("unsupported target: elfsmith compiles only for {TARGET}")),
    }
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        if self.target != TARGET {
            console::print(format!("{TARGET}\n"))?;
            return Ok(Status::SUCCESS);
        }
        if output::refuses(&self.output, &self.files, sources) {
            return Ok(Status::USAGE);
        }
        let mut options = Options { like_qbe: true, ..self.compile.options(Product::Assembly) };
        if self.dumps.is_some() {
            options.dump_after = inspect::il_points().into_iter().map(String::from).collect();
        }
        compile::run(inputs::open(self.files)?, &options, &self.output, sources)
    }
}
