//! `elfsmith run`.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::compile::Checks;
use super::{Outcome, Status, console, inputs, signals};
use crate::base::{Sources, contain_any_panic};
use crate::driver::{self, Files, Goal, Input, Request};
use crate::interp::{self, Ending, Invocation};
use crate::opt::schedule_checks::Schedule;

const EXAMPLES: &str = "Examples:
  elfsmith run hello.ssa
  elfsmith run main.ssa --preload libtree.a -- input.txt";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// IL, LLVM IR (.ll), or `ar` archives of them; `-` is standard input
    #[arg(value_name = "INPUT", required = true, value_hint = ValueHint::FilePath)]
    inputs: Vec<PathBuf>,

    /// Search this file or archive for what the inputs leave undefined
    #[arg(long, value_name = "LIBRARY", value_hint = ValueHint::FilePath)]
    preload: Vec<PathBuf>,

    /// Run `check` instructions as `build` would compile them
    #[arg(long, value_name = "MODE")]
    checks: Option<Checks>,

    /// The program's arguments
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<OsString>,
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        let name = self.inputs[0].clone().into_os_string();
        let invocation = Invocation {
            arguments: [name].into_iter().chain(self.arguments).map(OsString::into_vec).collect(),
            environment: env::vars_os().map(|(name, value)| [name.into_vec(), value.into_vec()].join(&b'=')).collect(),
            streams: None,
            scheduler: match self.checks {
                Some(Checks::Schedule) => Schedule::new,
                None => |_| Ok(Schedule::default()),
            },
        };
        let mut inputs = inputs::open(self.inputs)?;
        inputs.list.extend(self.preload.into_iter().map(Input::Preload));
        let (files, mut warnings) = (Files::default(), Vec::new());
        let request = Request { inputs, goal: Goal::Interpret { supplies: interp::supplies }, ..Request::default() };
        let program = driver::load(request, &files, sources, &mut warnings);
        console::warnings(&warnings, sources);
        let module = program?.module;
        match contain_any_panic(|| interp::run(&module, sources, &invocation))? {
            Ending::Exit(status) => Ok(Status(status)),
            Ending::Signal(signal, diagnostic) => {
                console::error(&diagnostic.into(), sources);
                Ok(signals::die_of(signal as i32))
            }
        }
    }
}
