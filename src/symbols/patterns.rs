//! The sets of names in version scripts and dynamic lists.

use std::cell::OnceCell;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashSet;

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    mangled: Language,
    /// Those in `extern "C++"`.
    demangled: Language,
    has_star: bool,
}

#[derive(Clone, Debug, Default)]
struct Language {
    exact: FxHashSet<BString>,
    wildcards: Vec<glob::Pattern>,
}

/// A closer match counts for more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Star,
    Wildcard,
    Exact,
}

/// A name, which is demangled at most once and only if a pattern needs that.
pub struct Subject<'a> {
    name: &'a [u8],
    demangled: OnceCell<Option<String>>,
}

impl<'a> Subject<'a> {
    pub fn new(name: &'a [u8]) -> Self {
        Self { name, demangled: OnceCell::new() }
    }

    fn demangled(&self) -> &[u8] {
        self.demangled.get_or_init(|| demangle(self.name)).as_ref().map_or(self.name, String::as_bytes)
    }
}

/// As binutils spell it. The crate has its own words for the tables of a class.
pub fn demangle(name: &[u8]) -> Option<String> {
    let text = cpp_demangle::Symbol::new(Some(name).filter(|name| name.starts_with(b"_Z"))?).ok()?.demangle().ok()?;
    let respell = |(theirs, ours): (&str, &str)| Some([ours, text.strip_prefix(theirs)?.strip_suffix(")}")?].concat());
    Some([("{vtable(", "vtable for "), ("{vtt(", "VTT for ")].into_iter().find_map(respell).unwrap_or(text))
}

impl Patterns {
    /// A pattern in quotes is literal.
    pub fn add(&mut self, pattern: &[u8], is_quoted: bool, is_demangled: bool) {
        let language = if is_demangled { &mut self.demangled } else { &mut self.mangled };
        let has_wildcard = !is_quoted && pattern.find_byteset("*?[").is_some();
        // The crate gives `**` a meaning of its own, and negates only with `!`.
        let mut text = pattern.replace("[^", "[!");
        text.dedup_by(|one, other| (*one, *other) == (b'*', b'*'));
        match glob::Pattern::new(&text.to_str_lossy()) {
            _ if has_wildcard && text == b"*" => self.has_star = true,
            Ok(wildcard) if has_wildcard => language.wildcards.push(wildcard),
            _ => _ = language.exact.insert(pattern.into()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.mangled.is_empty() && self.demangled.is_empty() && !self.has_star
    }

    pub fn matches(&self, subject: &Subject) -> bool {
        self.closest_match(subject).is_some()
    }

    pub fn closest_match(&self, subject: &Subject) -> Option<Match> {
        let demangled =
            if self.demangled.is_empty() { None } else { self.demangled.closest_match(subject.demangled()) };
        self.mangled.closest_match(subject.name).max(demangled).max(self.has_star.then_some(Match::Star))
    }

    /// The names that are spelled out as the linker has them, in no order.
    pub fn exact_names(&self) -> impl Iterator<Item = &BString> {
        self.mangled.exact.iter()
    }
}

impl Language {
    fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.wildcards.is_empty()
    }

    fn closest_match(&self, name: &[u8]) -> Option<Match> {
        if self.exact.contains(name.as_bstr()) {
            return Some(Match::Exact);
        }
        self.wildcards.iter().any(|wildcard| wildcard.matches(&name.to_str_lossy())).then_some(Match::Wildcard)
    }
}
