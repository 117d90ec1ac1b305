//! From modules to the bytes of a file.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::error::{Error, Location, describe, plain};
use super::module::{Module, Origin};
use crate::base::{Position, Severity, Sources};
use crate::driver::{self, Input, Inputs, Report, SyscallMode, Threads};
use crate::{link, opt};

/// How much to optimize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// Variables stay in memory.
    O0,
    /// Optimizes each function.
    #[default]
    O1,
    /// Also inlines, and works on loops.
    O2,
}

/// What kind of file to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Product {
    /// A program that starts at an exported `main`. It is static unless it imports something.
    #[default]
    Executable,
    /// A shared library of the exported symbols.
    SharedLibrary,
    /// One relocatable object, for any linker.
    Object,
    /// GNU assembly.
    Assembly,
}

/// The settings of [`compile`]. The defaults are those of `elfsmith build`, whose flag each field names.
///
/// ```
/// let mut options = elfsmith::Options::default();
/// options.level = elfsmith::Level::O2;
/// options.libraries.push("m".into());
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// `--shared`, `-c` or `-S`.
    pub product: Product,
    /// `-O`.
    pub level: Level,
    /// `--rtl-libc`: every syscall goes through libc.
    pub rtl_libc: bool,
    /// `-g`: DWARF for the frontend's lines, or for those of parsed text that gives none.
    pub debug_info: bool,
    /// `-s`: no symbol table or debug information in a linked file.
    pub strip: bool,
    /// `--checks=schedule`: merges the bounds checks of one buffer.
    pub schedule_checks: bool,
    /// `--verify`: checks the compiler's own work after each step, which takes longer.
    pub verify: bool,
    /// `-j`: the most threads to use. `None` is one for each core. The output is the same for any number.
    pub threads: Option<NonZeroUsize>,
    /// More inputs, after the modules: objects, archives, shared libraries, IL and LLVM IR.
    pub files: Vec<PathBuf>,
    /// `-l`: libraries by name, such as `m`. libc needs no mention. An object or assembly ignores them.
    pub libraries: Vec<String>,
    /// `-L`: where to look for libraries first.
    pub library_folders: Vec<PathBuf>,
    /// `--pie` for `Some(true)`, and `--no-pie` for `Some(false)`. With `None`, only a dynamic executable is
    /// position-independent.
    pub pie: Option<bool>,
    /// `--dynamic-linker`: the loader of a dynamic executable. `None` is that of the libc that is linked.
    pub dynamic_linker: Option<PathBuf>,
    /// `--soname`: the name by which programs will ask the loader for a shared library.
    pub soname: Option<String>,
}

/// What [`compile`] made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The whole file. An executable runs once it is written with permission to execute.
    pub bytes: Vec<u8>,
    /// What the user should be shown, those of parsing included.
    pub warnings: Vec<String>,
}

/// Compiles modules into one file.
///
/// Each module keeps its local names, and the others resolve as in a linker. A name that no input defines comes from
/// elfsmith's runtime, or else from the libraries and libc. The same modules and options give the same bytes.
///
/// ```
/// use elfsmith::{ErrorKind, Module, Options, compile};
///
/// let main = Module::parse("main.ssa", "export function w $main() {\n@start\n\t%r =w loadw $answer\n\tret %r\n}")?;
/// let answer = Module::parse("answer.ssa", "export data $answer = { w 42 }")?;
///
/// let output = compile([main, answer.clone()], &Options::default())?;
/// assert!(output.bytes.starts_with(b"\x7fELF"));
///
/// let no_main = compile([answer], &Options::default()).unwrap_err();
/// assert_eq!(no_main.kind(), ErrorKind::Link);
/// # Ok::<(), elfsmith::Error>(())
/// ```
pub fn compile(modules: impl IntoIterator<Item = Module>, options: &Options) -> Result<Output, Error> {
    let (mut sources, mut list, mut warnings) = (Sources::default(), Vec::new(), Vec::new());
    let mut built: Vec<(Position, Vec<Location>)> = Vec::new();
    for Module { mut ir, origin } in modules {
        let start = match origin {
            Origin::Parsed { name, text, warnings: own } => {
                warnings.extend(own);
                sources.add(name, text).map_err(plain)?.position(0)
            }
            Origin::Built { locations } => {
                // A text that is never shown keeps other inputs from having the same positions.
                let start = sources.add(String::new(), vec![0; locations.len()]).map_err(plain)?.position(0);
                // Only the whole module shows what the names in its templates mean.
                let locate = |position: Position| locations.get(position.0 as usize - 1).cloned();
                crate::asm::bind(&mut ir).map_err(|error| describe(&error, Severity::Error, &sources, locate))?;
                built.push((start, locations));
                start
            }
        };
        ir.shift_positions(start.0 - 1);
        list.push(Input::Module(ir));
    }
    list.extend(options.files.iter().cloned().map(Input::Path));
    if matches!(options.product, Product::Executable | Product::SharedLibrary) {
        list.extend(options.libraries.iter().cloned().map(Input::Library));
    }

    let (inputs, mut report) = (Inputs { list, library_folders: options.library_folders.clone() }, Report::default());
    let bytes = driver::build(inputs, &for_driver(options), &mut sources, &mut report);
    let locate = |position: Position| {
        let (start, locations) = built.iter().rfind(|(start, _)| *start <= position)?;
        locations.get((position.0 - start.0) as usize).cloned()
    };
    let bytes = bytes.map_err(|error| describe(&error, Severity::Error, &sources, locate))?;
    warnings.extend(report.warnings.iter().map(|it| describe(it, Severity::Warning, &sources, locate).to_string()));
    Ok(Output { bytes, warnings })
}

fn for_driver(options: &Options) -> driver::Options {
    let linked = |output| {
        let (strip, dynamic_linker) = (options.strip, options.dynamic_linker.clone());
        driver::Product::Linked(link::Options { output, strip, dynamic_linker, ..link::Options::default() })
    };
    driver::Options {
        product: match (options.product, options.pie) {
            (Product::Executable, None) => linked(link::Output::Executable),
            (Product::Executable, Some(true)) => linked(link::Output::PositionIndependentExecutable),
            (Product::Executable, Some(false)) => linked(link::Output::FixedAddressExecutable),
            (Product::SharedLibrary, _) => {
                linked(link::Output::SharedLibrary { soname: options.soname.clone().map(String::into_bytes) })
            }
            (Product::Object, _) => driver::Product::Object,
            (Product::Assembly, _) => driver::Product::Assembly,
        },
        level: match options.level {
            Level::O0 => opt::Level::O0,
            Level::O1 => opt::Level::O1,
            Level::O2 => opt::Level::O2,
        },
        syscall_mode: if options.rtl_libc { SyscallMode::Libc } else { SyscallMode::Raw },
        debug_info: options.debug_info,
        schedule_checks: options.schedule_checks,
        threads: Threads(options.threads),
        verify: options.verify,
        ..driver::Options::default()
    }
}
