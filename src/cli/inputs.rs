//! The inputs that commands share.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};

use crate::api;
use crate::driver::{Input, Inputs, Mode};
use crate::link::SearchPaths;

/// Files, libraries and the flags that apply to them, in the order of the command line.
pub struct InputArguments {
    pub paths: Vec<PathBuf>,
    list: Vec<Input>,
    folders: Vec<PathBuf>,
}

// clap gathers each of these by itself. It would take a doc comment for the description of the command.
#[derive(Args)]
struct Unordered {
    /// IL, LLVM IR (.ll), ELF objects, shared libraries, or `ar` archives of them; `-` is standard input
    #[arg(value_name = "INPUT", required = true, value_hint = ValueHint::FilePath)]
    paths: Vec<PathBuf>,

    /// Search libLIB.so or libLIB.a for undefined symbols
    #[arg(short = 'l', value_name = "LIB")]
    libraries: Vec<String>,

    /// Look for libraries in DIR before the system's folders
    #[arg(short = 'L', value_name = "DIR", value_hint = ValueHint::DirPath)]
    library_folders: Vec<PathBuf>,

    /// Record the shared libraries after this even if they give nothing
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    no_as_needed: Vec<bool>,

    /// Record the shared libraries after this only if they give something, as by default
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    as_needed: Vec<bool>,
}

impl Args for InputArguments {
    fn augment_args(command: Command) -> Command {
        Unordered::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Unordered::augment_args_for_update(command)
    }
}

impl FromArgMatches for InputArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Unordered { paths, libraries, library_folders: folders, no_as_needed, as_needed } =
            Unordered::from_arg_matches(matches)?;
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let mode = |keeps_libraries| Input::Mode(Mode { keeps_libraries, ..Mode::default() });
        let mut list: Vec<_> = places("paths").zip(paths.iter().cloned().map(Input::Path)).collect();
        list.extend(places("libraries").zip(libraries.into_iter().map(Input::Library)));
        list.extend(places("no_as_needed").zip(no_as_needed.iter().map(|_| mode(true))));
        list.extend(places("as_needed").zip(as_needed.iter().map(|_| mode(false))));
        list.sort_by_key(|&(place, _)| place);
        Ok(Self { paths, list: list.into_iter().map(|(_, input)| input).collect(), folders })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl InputArguments {
    /// The library's inputs, and its folders.
    pub fn into_options(self) -> (Vec<api::Input>, Vec<PathBuf>) {
        let convert = |input| match input {
            Input::Path(path) => api::Input::File(path),
            Input::Library(name) => api::Input::Library(name),
            Input::Mode(mode) => api::Input::AsNeeded(!mode.keeps_libraries),
            _ => unreachable!("no flag gives another kind"),
        };
        (self.list.into_iter().map(convert).collect(), self.folders)
    }

    pub fn open(self) -> anyhow::Result<Inputs> {
        let list = self.list.into_iter().map(read_standard_input).collect::<anyhow::Result<_>>()?;
        Ok(Inputs { list, paths: SearchPaths { folders: self.folders, ..SearchPaths::default() } })
    }
}

/// The inputs at `paths`, of which `-` is standard input.
pub fn open(paths: Vec<PathBuf>) -> anyhow::Result<Inputs> {
    InputArguments { list: paths.iter().cloned().map(Input::Path).collect(), paths, folders: Vec::new() }.open()
}

fn read_standard_input(input: Input) -> anyhow::Result<Input> {
    if !matches!(&input, Input::Path(path) if path.as_os_str() == "-") {
        return Ok(input);
    }
    // It may never end. Text of this size is refused later.
    let mut bytes = Vec::new();
    io::stdin().take(u32::MAX.into()).read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(Input::Bytes { name: "<stdin>".into(), bytes })
}
