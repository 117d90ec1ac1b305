//! `elfsmith man`.

use clap::{Args, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{CommandLine, Outcome, Status, console};

const EXIT_STATUSES: [(&str, &str); 3] = [
    ("0", "Success. `run` exits as its program does."),
    ("1", "An error in the input, a file that cannot be read or written, or a failed --expect or --deny."),
    ("2", "A wrong call, or a file that `scan` cannot measure."),
];

const VARIABLES: [(&str, &str); 2] = [
    ("NO_COLOR", "Messages have no colour."),
    ("RUST_BACKTRACE", "An internal error also gives its place in the compiler."),
];

#[derive(Args)]
#[command(after_help = "Example:\n  elfsmith man > ~/.local/share/man/man1/elfsmith.1")]
pub struct Arguments {}

impl Arguments {
    pub fn run(self) -> Outcome {
        let mut root = CommandLine::command().disable_help_subcommand(true);
        root.build();
        let (man, mut page) = (Man::new(root.clone()), Vec::new());
        man.render_title(&mut page)?;
        man.render_name_section(&mut page)?;
        man.render_synopsis_section(&mut page)?;
        for command in root.get_subcommands() {
            Roff::new().control("SH", [format!("elfsmith {}", command.get_name()).as_str()]).to_writer(&mut page)?;
            let (man, mut text) = (Man::new(command.clone()), Vec::new());
            man.render_synopsis_section(&mut text)?;
            man.render_description_section(&mut text)?;
            man.render_options_section(&mut text)?;
            if let Some(examples) = command.get_after_help().map(ToString::to_string) {
                let examples = examples.split_once(":\n").map_or(&*examples, |(_, rest)| rest);
                let mut section = Roff::new();
                section.control("SH", ["EXAMPLES"]).control("nf", []).text([roman(examples)]).control("fi", []);
                section.to_writer(&mut text)?;
            }
            // What would be the sections of a page of its own are subsections here.
            page.extend(String::from_utf8(text)?.replace("\n.SH ", "\n.SS ").into_bytes());
        }
        for (title, rows) in [("EXIT STATUS", &EXIT_STATUSES[..]), ("ENVIRONMENT", &VARIABLES)] {
            let mut section = Roff::new();
            section.control("SH", [title]);
            for &(term, meaning) in rows {
                section.control("TP", []).text([bold(term)]).text([roman(meaning)]);
            }
            section.to_writer(&mut page)?;
        }
        console::print(page)?;
        Ok(Status::SUCCESS)
    }
}
