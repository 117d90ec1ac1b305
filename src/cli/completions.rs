//! `elfsmith completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{CommandLine, Outcome, Status, console};

#[derive(Args)]
#[command(after_help = "Example:\n  source <(elfsmith completions bash)")]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), "elfsmith", &mut script);
        console::print(script)?;
        Ok(Status::SUCCESS)
    }
}
