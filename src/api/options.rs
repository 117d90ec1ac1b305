//! All that `elfsmith build` can be told.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::error::{Error, misuse, plain};
use crate::driver::{self, DefaultLibraries, Mode, SyscallMode, Threads};
use crate::ir::Features;
use crate::ir::print::View;
use crate::symbols::Rules;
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

/// The processors that the code is for. A function may ask for more [extensions](super::FunctionBuilder::allow).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Processor {
    /// Any x86-64.
    #[default]
    Baseline,
    /// x86-64-v2, with SSE4.2 and POPCNT.
    V2,
    /// x86-64-v3, with AVX2, BMI, FMA and LZCNT too.
    V3,
    /// The one that compiles.
    Native,
}

impl Processor {
    pub(crate) fn features(self) -> Features {
        match self {
            Self::Baseline => Features::BASELINE,
            Self::V2 => Features::V2,
            Self::V3 => Features::V3,
            Self::Native => Features::native(),
        }
    }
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

/// The settings of [`compile`](super::compile). The defaults are those of `elfsmith build`, whose flag each field names.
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
    /// `-march`.
    pub march: Processor,
    /// `--rtl-libc`: every syscall goes through libc.
    pub rtl_libc: bool,
    /// `--rtl-libc=named`: syscalls go through libc's functions of their names. It implies `rtl_libc`.
    pub rtl_libc_named: bool,
    /// `--confine`: a static executable installs a seccomp filter of the syscalls that it can reach.
    pub confine: bool,
    /// `-g`: DWARF for the frontend's lines, or for those of parsed text that gives none.
    pub debug_info: bool,
    /// `--frame-pointers`: each function that calls links its frame to its caller's through `rbp`.
    pub frame_pointers: bool,
    /// `-s`: no symbol table or debug information in a linked file.
    pub strip: bool,
    /// `--checks=schedule`: merges the bounds checks of one buffer.
    pub schedule_checks: bool,
    /// `--verify`: checks the compiler's own work after each step, which takes longer. It also warns of
    /// a call that disagrees with its callee, and of a built value that is used where it may not have been computed.
    pub verify: bool,
    /// `-j`: the most threads to use. `None` is one for each core. The output is the same for any number.
    pub threads: Option<NonZeroUsize>,
    /// More inputs, after the modules: objects, archives, shared libraries, IL and LLVM IR.
    pub files: Vec<PathBuf>,
    /// Further inputs of any kind, after `files` and before `libraries`.
    pub inputs: Vec<Input>,
    /// `-l`: libraries by name, such as `m`. libc needs no mention. An object or assembly ignores them.
    pub libraries: Vec<String>,
    /// `-L`: where to look for libraries first.
    pub library_folders: Vec<PathBuf>,
    /// `--pie` for `Some(true)`, and `--no-pie` for `Some(false)`. With `None`, only a dynamic executable is
    /// position-independent.
    pub pie: Option<bool>,
    /// `--static`: only archives are used, libc's and libgcc's among them.
    pub link_statically: bool,
    /// `--version-script`: the file that says what is exported, and under which versions.
    pub version_script: Option<PathBuf>,
    /// `--dynamic-linker`: the loader of a dynamic executable. `None` is that of the libc that is linked.
    pub dynamic_linker: Option<PathBuf>,
    /// `--soname`: the name by which programs will ask the loader for a shared library.
    pub soname: Option<String>,
    /// `--pic`: an object or assembly can also go into a shared library.
    pub pic: bool,
    /// `--rpath`: where the loader looks for libraries first.
    pub run_paths: Vec<PathBuf>,
    /// `--export-dynamic`: the libraries that an executable loads may use all of its exported symbols.
    pub export_dynamic: bool,
    /// `--dump-after`: the passes after which to add the program to [`Output::dumps`](super::Output::dumps).
    pub dump_after: Vec<String>,
    /// `--dump-function`: dumps show only the function of this name.
    pub dump_function: Option<String>,
    /// `--dump-dot`: dumps show IL as a Graphviz graph.
    pub dump_dot: bool,
    /// `--time`: fills in [`Output::times`](super::Output::times).
    pub time: bool,
}

/// An input besides the modules.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// An object, an archive, a shared library, IL or LLVM IR.
    File(PathBuf),
    /// The same, in memory.
    Bytes {
        /// What errors call it.
        name: String,
        /// What a file would hold.
        bytes: Vec<u8>,
    },
    /// A library by name, as with `-l`.
    Library(String),
    /// `--as-needed` for `true`, as at first, and `--no-as-needed` for `false`: whether the shared libraries after this
    /// are recorded only if they give something.
    AsNeeded(bool),
}

impl Input {
    pub(super) fn lower(self) -> driver::Input {
        match self {
            Input::File(path) => driver::Input::Path(path),
            Input::Bytes { name, bytes } => driver::Input::Bytes { name, bytes },
            Input::AsNeeded(is_so) => driver::Input::Mode(Mode { keeps_libraries: !is_so, ..Mode::default() }),
            Input::Library(name) => driver::Input::Library(name),
        }
    }
}

impl Options {
    pub(super) fn lower(&self) -> Result<driver::Options, Error> {
        let points = driver::inspect::dump_points();
        if let Some(name) = self.dump_after.iter().find(|name| !points.contains(&name.as_str())) {
            return Err(plain(
                misuse(format!("there is no pass `{name}`")).help(format!("they are {}", points.join(", "))),
            ));
        }
        let mut rules = Rules { exports_all: self.export_dynamic, ..Rules::default() };
        if let Some(path) = &self.version_script {
            let text = driver::read_file(path).map_err(plain)?;
            rules.version_script.read(&path.to_string_lossy(), text.as_ref()).map_err(plain)?;
        }
        let linked = |output| {
            driver::Product::Linked(link::Options {
                output,
                rules,
                strip: if self.strip { link::Strip::All } else { link::Strip::Nothing },
                dynamic_linker: self.dynamic_linker.clone(),
                run_paths: self.run_paths.clone(),
                ..link::Options::default()
            })
        };
        Ok(driver::Options {
            product: match (self.product, self.pie) {
                (Product::Executable, None) => linked(link::Output::Executable),
                (Product::Executable, Some(true)) => linked(link::Output::PositionIndependentExecutable),
                (Product::Executable, Some(false)) => linked(link::Output::FixedAddressExecutable),
                (Product::SharedLibrary, _) => {
                    linked(link::Output::SharedLibrary { soname: self.soname.clone().map(String::into_bytes) })
                }
                (Product::Object, _) => driver::Product::Object,
                (Product::Assembly, _) => driver::Product::Assembly,
            },
            level: match self.level {
                Level::O0 => opt::Level::O0,
                Level::O1 => opt::Level::O1,
                Level::O2 => opt::Level::O2,
            },
            syscall_mode: match self {
                Self { rtl_libc_named: true, .. } => SyscallMode::Named,
                Self { rtl_libc: true, .. } => SyscallMode::Libc,
                _ => SyscallMode::Raw,
            },
            confine: self.confine,
            default_libraries: if self.link_statically { DefaultLibraries::Static } else { DefaultLibraries::Shared },
            debug_info: self.debug_info,
            features: self.march.features(),
            frame_pointers: self.frame_pointers,
            schedule_checks: self.schedule_checks,
            threads: Threads(self.threads),
            verify: self.verify,
            pic: self.pic,
            dump_after: self.dump_after.clone(),
            dump_view: View { function: self.dump_function.clone().map(Into::into), as_graph: self.dump_dot },
            time_passes: self.time,
            ..driver::Options::default()
        })
    }
}
