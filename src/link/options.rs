//! What the command line asks of a link. The defaults are those of `elfsmith build`.

use std::path::PathBuf;

use bstr::BString;

use crate::symbols::{Order, Rules};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub output: Output,
    /// A library without a soname gives this to its versions.
    pub file_name: BString,
    pub rules: Rules,
    /// By default `_start` in an executable, and none in a library.
    pub entry: Option<BString>,
    /// What the loader calls first and last, in place of `_init` and `_fini`.
    pub initializer: Option<BString>,
    pub finalizer: Option<BString>,
    /// Sections that nothing reaches stay.
    pub keeps_unused: bool,
    /// A shared library may not leave names to the loader.
    pub refuses_undefined: bool,
    /// What becomes of a name that an executable's library needs and nothing defines.
    pub undefined_in_libraries: Tolerance,
    /// A weak name that no input defines may still be found when the program is loaded.
    pub seeks_weak_at_load: bool,
    /// The loader may look for a function only when it is first called.
    pub binds_lazily: bool,
    /// Nothing is made read-only after it is relocated.
    pub omits_relro: bool,
    /// A static program's own start-up applies its relocations.
    pub trusts_start_up: bool,
    pub strip: Strip,
    pub stack: Stack,
    pub stack_size: Option<u64>,
    pub build_id: BuildId,
    pub hash_style: HashStyle,
    pub loader: Loader,
    /// By default, the loader of the libc that is linked.
    pub dynamic_linker: Option<PathBuf>,
    /// Where the loader looks for the needed libraries, before the system's folders.
    pub run_paths: Vec<PathBuf>,
    /// They go in `DT_RPATH`, which also serves indirect libraries and comes before `LD_LIBRARY_PATH`.
    pub has_old_run_paths: bool,
    /// Bits for `DT_FLAGS_1`.
    pub loader_flags: u64,
}

/// An executable is static if it imports nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// At a fixed address if it is static, and position-independent otherwise.
    #[default]
    Executable,
    PositionIndependentExecutable,
    FixedAddressExecutable,
    SharedLibrary {
        soname: Option<Vec<u8>>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strip {
    #[default]
    Nothing,
    DebugInformation,
    /// The symbol table too.
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stack {
    /// It is an error if an object asks for an executable stack.
    #[default]
    Unstated,
    NotExecutable,
    Executable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuildId {
    None,
    /// A hash of the output, with this many bytes.
    Hash(usize),
    Given(Vec<u8>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HashStyle {
    #[default]
    Gnu,
    SystemV,
    Both,
}

/// Whether a position-independent executable that needs no library still names the loader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loader {
    #[default]
    ForLibraries,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tolerance {
    Allowed,
    #[default]
    Warned,
    Refused,
}

impl Default for BuildId {
    fn default() -> Self {
        BuildId::Hash(20)
    }
}

impl Options {
    /// What GNU ld does without flags.
    pub fn of_ld() -> Self {
        Self {
            output: Output::FixedAddressExecutable,
            rules: Rules { order: Order::Sequential, ..Rules::default() },
            keeps_unused: true,
            undefined_in_libraries: Tolerance::Refused,
            seeks_weak_at_load: true,
            binds_lazily: true,
            trusts_start_up: true,
            build_id: BuildId::None,
            loader: Loader::Always,
            ..Self::default()
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.output, Output::SharedLibrary { .. })
    }

    pub fn entry(&self) -> Option<&[u8]> {
        self.entry.as_ref().map(|name| name.as_slice()).or((!self.is_shared()).then_some(b"_start"))
    }
}
