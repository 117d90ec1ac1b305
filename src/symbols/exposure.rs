//! Who can see a definition from outside the output, under which version, and who can replace it.

use bstr::{BString, ByteSlice};
use object::elf;

use super::patterns::Subject;
use super::version_script::Verdict;
use super::{FileId, FileKind, NameId, SymbolTable, Symbolic};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::obj::{MentionKind, Strength};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Hidden, or made local by a version script or `--exclude-libs`.
    Local,
    /// Global in an executable, which nothing else needs to see.
    Output,
    /// Other modules can use it, if the output is dynamic.
    Exported,
    /// Exported, and the loader may bind even the output's own uses to another module's definition.
    Interposable,
}

/// A symbol as the loader knows it.
#[derive(Clone, Copy)]
pub struct ExportedName<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    /// New links do not get this version.
    pub is_old: bool,
}

impl<'a> SymbolTable<'a> {
    /// The scope of a name, supposing that the output defines it.
    pub fn scope(&self, id: NameId) -> Scope {
        let (entry, rules) = (&self.entries[id], self.rules);
        if !matches!(entry.visibility, elf::STV_DEFAULT | elf::STV_PROTECTED)
            || !rules.version_script.is_empty() && self.verdict(id) == Verdict::Local
        {
            return Scope::Local;
        }
        let is_listed = !rules.dynamic_list.is_empty() && rules.dynamic_list.matches(&Subject::new(self.name(id)));
        if !self.is_shared {
            return if rules.exports_all || is_listed || entry.is_known_to_library {
                Scope::Exported
            } else {
                Scope::Output
            };
        }
        let kind = |(file, it): (FileId, u32)| self.files[file].candidate.interface.mentions[it as usize].kind;
        let is_own = match rules.symbolic {
            Symbolic::None => false,
            Symbolic::Functions => !is_listed && entry.definer.map(kind).is_none_or(|it| it == MentionKind::Function),
            Symbolic::All => !is_listed,
        };
        if is_own || entry.visibility == elf::STV_PROTECTED { Scope::Exported } else { Scope::Interposable }
    }

    /// The name and the version that a definition itself states, as `NAME@VERSION` or `NAME@@VERSION`.
    fn stated_name(&self, id: NameId) -> ExportedName<'a> {
        let name = self.name(id);
        // In IL an `@` may be only part of a name.
        let is_version = |&(_, version): &(&[u8], &[u8])| {
            self.entries[id].definer.is_some_and(|(file, _)| self.file_kind(file) == FileKind::Object)
                || self.rules.version_script.find(version).is_some()
        };
        match name.split_once_str("@").filter(is_version) {
            Some((name, version)) => ExportedName { name, version: Some(version), is_old: true },
            None => ExportedName { name, version: self.default_version(id), is_old: false },
        }
    }

    fn verdict(&self, id: NameId) -> Verdict<'a> {
        let ExportedName { name, version, .. } = self.stated_name(id);
        match self.rules.version_script.verdict(&Subject::new(name), version) {
            // `.symver f, f@V` leaves `f` beside `f@V`, and the version can have only one of them.
            Verdict::Global(Some(given))
                if version.is_none() && self.definer(&[name, b"@", given].concat()).is_some() =>
            {
                Verdict::Local
            }
            verdict => verdict,
        }
    }

    /// Under `--no-undefined-version`, refuses a version script that exports what is not defined.
    pub fn check_version_script(&self) -> Result<()> {
        let nodes = self.rules.version_script.nodes.iter().filter(|_| self.rules.refuses_undefined_versions);
        let is_defined = |name: &[u8]| self.find(name).is_some_and(|id| self.strength(id) >= Strength::Spare);
        let names = nodes.flat_map(|node| node.globals.exact_names().map(move |name| (name, &node.name)));
        let is_missing = |(name, version): &(&BString, &Option<BString>)| {
            !is_defined(name)
                && !version.as_ref().is_some_and(|version| is_defined(&[name, &b"@"[..], version].concat()))
        };
        let Some((name, _)) = names.filter(is_missing).min() else { return Ok(()) };
        let message = format!("the version script exports `{name}`, which nothing defines");
        Err(Diagnostic::new(ErrorKind::Link, message).help("take it out of the script, or give `--undefined-version`"))
    }

    pub fn exported_name(&self, id: NameId) -> ExportedName<'a> {
        let stated = self.stated_name(id);
        match stated.version {
            None if let Verdict::Global(version) = self.verdict(id) => ExportedName {
                version: version.or(self.rules.default_version.as_ref().map(|it| it.as_slice())),
                ..stated
            },
            _ => stated,
        }
    }
}
