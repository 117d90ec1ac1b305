//! What the command line says about symbols.

use bstr::BString;

use super::{Patterns, VersionScript};

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub order: Order,
    /// `-u`: each must stay, and brings in a member of an archive.
    pub required: Vec<BString>,
    pub wraps: Vec<Wrap>,
    pub assignments: Vec<Assignment>,
    /// Of two strong definitions, the first prevails.
    pub allows_duplicates: bool,
    /// A dynamic executable exports all that it may, as a shared library does, for what it loads with `dlopen`.
    pub exports_all: bool,
    /// `--dynamic-list`: what an executable exports, and what can be replaced even in a symbolic library.
    pub dynamic_list: Patterns,
    pub symbolic: Symbolic,
    pub version_script: VersionScript,
    /// The version of the exports that have no other.
    pub default_version: Option<BString>,
    /// Each name that the version script spells out must be defined.
    pub refuses_undefined_versions: bool,
    /// The file names of the archives whose members export nothing. `ALL` stands for every archive.
    pub unexported_archives: Vec<String>,
}

/// Where the definition of a name is sought.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// In the files, and then in the first archive or library that has it, wherever that stands.
    #[default]
    Anywhere,
    /// As GNU ld does: each archive and library serves what is undefined when its turn comes. Earlier ones are
    /// searched again only for a name that would otherwise be an error.
    Sequential,
}

/// Which of its own definitions a shared library is sure to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Symbolic {
    #[default]
    None,
    Functions,
    All,
}

/// `--wrap`: an undefined `name` means `wrapper`, and an undefined `real` means `name`.
#[derive(Clone, Debug)]
pub struct Wrap {
    pub name: BString,
    pub wrapper: BString,
    pub real: BString,
}

/// `--defsym`: `name` is `base + offset`, or the number `offset`.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: BString,
    pub base: Option<BString>,
    pub offset: u64,
}

impl Wrap {
    pub fn new(name: &[u8]) -> Self {
        Self {
            name: name.into(),
            wrapper: [b"__wrap_", name].concat().into(),
            real: [b"__real_", name].concat().into(),
        }
    }
}

impl Rules {
    pub fn is_unexported(&self, archive: &str) -> bool {
        let file = archive.rsplit('/').next().unwrap_or_default();
        self.unexported_archives.iter().any(|it| it == "ALL" || it == file || file.strip_suffix(".a") == Some(it))
    }
}
