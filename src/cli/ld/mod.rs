//! `elfsmith ld`: GNU ld's command line, with its meaning.

mod flags;
mod words;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use clap::{Args, Parser};

use self::flags::Settings;
use super::compile::{self, CompileArguments};
use super::{Outcome, Status, console, output, response_file};
use crate::base::Sources;
use crate::driver::{Cache, DefaultLibraries, Input, Inputs, Options, Product, Report, Separation};
use crate::link::{Output, Strip};

/// Meson, CMake and autoconf look for "GNU". libtool would take " 0." for a GNU ld that has no version scripts.
const VERSION: &str = concat!("elfsmith-", env!("CARGO_PKG_VERSION"), " (compatible with GNU ld)\n");

const HELP: &str = include_str!("help.txt");

#[derive(Args)]
pub struct Arguments {
    /// GNU ld's flags and inputs; `elfsmith ld --help` lists them
    #[arg(value_name = "ARGUMENT", allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// The flags of `build` that say how IL and LLVM IR are compiled.
#[derive(Parser)]
#[command(name = "elfsmith ld", no_binary_name = true, args_override_self = true)]
struct OwnFlags {
    #[command(flatten)]
    compile: CompileArguments,

    #[arg(long)]
    whole_program: bool,
}

/// Whether the command is `ld` when it is run under this name.
pub fn is_name(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().as_encoded_bytes();
    name == b"ld" || name.starts_with(b"ld.") || name.ends_with(b"-ld")
}

impl Arguments {
    pub fn new(arguments: &[OsString]) -> Self {
        Self { arguments: arguments.to_vec() }
    }

    pub fn run(self, sources: &mut Sources) -> Outcome {
        let arguments = response_file::expand(&self.arguments)?;
        // A build system asks these through the compiler, which adds a whole link's arguments.
        for (flag, answer) in [("version", VERSION), ("help", HELP)] {
            if arguments.iter().any(|argument| {
                argument.to_str().is_some_and(|it| it.starts_with('-') && it.trim_start_matches('-') == flag)
            }) {
                return console::print(answer).map(|()| Status::SUCCESS);
            }
        }
        let mut settings = Settings::read(&arguments)?;
        if settings.shows_version {
            console::print(VERSION)?;
        }
        let path = |input: &Input| if let Input::Path(path) = input { Some(path.clone()) } else { None };
        let paths: Vec<PathBuf> = settings.inputs.iter().filter_map(path).collect();
        if paths.is_empty() && !settings.inputs.iter().any(|input| matches!(input, Input::Library(_))) {
            return if settings.shows_version { Ok(Status::SUCCESS) } else { Err(anyhow!("no input files")) };
        }
        if output::refuses(&settings.output, &paths, sources) {
            return Ok(Status::FAILURE);
        }
        settings.complete();

        let Settings { inputs, paths, link, output, map, own_flags, has_fatal_warnings, .. } = settings;
        let OwnFlags { compile, whole_program } = OwnFlags::try_parse_from(own_flags)
            .map_err(|error| anyhow!("{}", error.render().to_string().trim_start_matches("error: ")))?;
        let keeps_debug_info = link.strip == Strip::Nothing;
        let options = Options {
            default_libraries: DefaultLibraries::None,
            separation: if whole_program { Separation::None } else { separation()? },
            keeps_debug_info,
            has_fatal_warnings,
            ..compile.options(Product::Linked(link))
        };
        let mut report = Report { map: map.is_some().then(Vec::new), ..Report::default() };
        compile::run_with(Inputs { list: inputs, paths }, &options, &output, sources, &mut report)?;
        if let Some((path, text)) = map.zip(report.map) {
            let in_folder = || path.join(output.file_name().unwrap_or_default()).with_added_extension("map");
            output::write(&if path.is_dir() { in_folder() } else { path.clone() }, &text, output::Mode::Plain)?;
        }
        Ok(Status::SUCCESS)
    }
}

/// The environment says where compiled dependencies are kept, and how many MiB of them.
fn separation() -> anyhow::Result<Separation> {
    const SIZE: &str = "ELFSMITH_CACHE_MIB";
    const USUAL_MIB: u64 = 2048;
    let mib = match env::var_os(SIZE) {
        Some(text) => text.to_str().and_then(|it| it.parse().ok()).ok_or_else(|| anyhow!("{SIZE} must be a number"))?,
        None => USUAL_MIB,
    };
    let folder = |name| env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let usual =
        || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache"))).map(|it| it.join("elfsmith"));
    Ok(match folder("ELFSMITH_CACHE").or_else(usual).filter(|_| mib > 0) {
        Some(folder) => Separation::Cached(Cache::new(folder, mib.saturating_mul(1 << 20)).into()),
        None => Separation::Uncached,
    })
}

impl Settings {
    /// Settles what depends on several flags, or on the environment.
    fn complete(&mut self) {
        let link = &mut self.link;
        link.file_name = self.output.file_name().unwrap_or_default().as_encoded_bytes().into();
        if let Output::SharedLibrary { soname } = &mut link.output {
            *soname = self.soname.take();
            let own_name = || soname.clone().map_or(link.file_name.clone(), Into::into);
            link.rules.default_version = self.has_default_version.then(own_name);
        }
        let folders = |name| env::var_os(name).into_iter().flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
        if link.run_paths.is_empty() {
            link.run_paths.extend(folders("LD_RUN_PATH").filter(|folder| !folder.as_os_str().is_empty()));
        }
        self.paths.dependency_folders.extend(link.run_paths.iter().cloned().chain(folders("LD_LIBRARY_PATH")));
        self.inputs.extend((0..self.open_groups).map(|_| Input::EndGroup));
    }
}
