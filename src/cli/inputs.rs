//! The inputs that commands share.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueHint};

use crate::driver::{Input, Inputs};

#[derive(Args)]
pub struct InputArguments {
    /// IL, LLVM IR (.ll), ELF objects, shared libraries, or `ar` archives of them; `-` is standard input
    #[arg(value_name = "INPUT", required = true, value_hint = ValueHint::FilePath)]
    pub paths: Vec<PathBuf>,

    /// Search libLIB.so or libLIB.a for undefined symbols
    #[arg(short = 'l', value_name = "LIB")]
    pub libraries: Vec<String>,

    /// Look for libraries in DIR before the system's folders
    #[arg(short = 'L', value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub library_folders: Vec<PathBuf>,
}

impl InputArguments {
    pub fn open(self) -> anyhow::Result<Inputs> {
        let mut inputs = open(self.paths)?;
        inputs.list.extend(self.libraries.into_iter().map(Input::Library));
        Ok(Inputs { library_folders: self.library_folders, ..inputs })
    }
}

/// The inputs at `paths`, of which `-` is standard input.
pub fn open(paths: Vec<PathBuf>) -> anyhow::Result<Inputs> {
    let input = |path: PathBuf| {
        if path.as_os_str() != "-" {
            return Ok(Input::Path(path));
        }
        // It may never end. Text of this size is refused later.
        let mut bytes = Vec::new();
        io::stdin().take(u32::MAX.into()).read_to_end(&mut bytes).context("cannot read standard input")?;
        Ok(Input::Bytes { name: "<stdin>".into(), bytes })
    };
    Ok(Inputs { list: paths.into_iter().map(input).collect::<anyhow::Result<_>>()?, ..Inputs::default() })
}
