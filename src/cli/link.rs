//! `elfsmith link`.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::inputs::InputArguments;
use super::output::{self, Mode};
use super::{Outcome, Status, console};
use crate::base::Sources;
use crate::driver::{self, Files, Goal, Request};
use crate::ir;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    inputs: InputArguments,

    /// Where to write; `-` is standard output
    #[arg(short, value_name = "OUT", default_value = "-", value_hint = ValueHint::FilePath)]
    output: PathBuf,
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        if output::refuses(&self.output, &self.inputs.paths, sources) {
            return Ok(Status::USAGE);
        }
        let (files, mut warnings) = (Files::default(), Vec::new());
        let request =
            Request { inputs: self.inputs.open()?, goal: Goal::Merge, debug_info: true, ..Request::default() };
        let program = driver::load(request, &files, sources, &mut warnings);
        console::warnings(&warnings, sources);
        output::write(&self.output, &ir::print::module(&program?.module), Mode::Plain)?;
        Ok(Status::SUCCESS)
    }
}
