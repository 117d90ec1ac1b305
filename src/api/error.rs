//! An error that owns all that it says, so that it outlives the inputs.

use std::fmt;

use crate::base::{Diagnostic, ErrorKind, Position, Severity, Sources, Style};
use crate::ir::debug::SOURCE_LINE_NOTE;

/// Why a module could not be read, built or compiled.
///
/// It displays as the `elfsmith` command would show it, with an excerpt of the input, notes and advice. One run may find
/// several errors. It then displays them all, its other methods speak of the first, and [`Error::split`] gives each.
///
/// ```
/// use elfsmith::{ErrorKind, Module};
///
/// let error = Module::parse("bad.ssa", "function $f() {\n@start\n\tjmp @nowhere\n}").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Invalid);
/// assert_eq!(error.message(), "undefined label `@nowhere`");
/// assert_eq!(error.location().unwrap().to_string(), "bad.ssa:3:6");
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    rendered: String,
    others: Vec<Error>,
}

/// A place in a file. It displays as `file:line:column`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file's name, as it was given.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, in bytes, or 0 if it is not known.
    pub column: u32,
}

impl Error {
    pub(crate) fn of_misuse(message: impl Into<String>) -> Self {
        plain(misuse(message))
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What is wrong, in one line and without the place. The wording may change between versions.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where the fault is: in the text of a parsed module, or what [`set_location`] said of built code.
    ///
    /// [`set_location`]: super::FunctionBuilder::set_location
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// Each error that the run found, alone and in order.
    pub fn split(mut self) -> Vec<Error> {
        let others = std::mem::take(&mut self.0.others);
        [self].into_iter().chain(others).collect()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.rendered)?;
        self.0.others.iter().try_for_each(|other| write!(formatter, "\n\n{other}"))
    }
}

/// The same as `Display`, because this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location { file, line, column: 0 } => write!(formatter, "{file}:{line}"),
            Location { file, line, column } => write!(formatter, "{file}:{line}:{column}"),
        }
    }
}

/// A built module has no text to show, so `built` says what its positions stand for.
pub(super) fn describe(
    diagnostic: &Diagnostic,
    severity: Severity,
    sources: &Sources,
    built: impl Fn(Position) -> Option<Location> + Copy,
) -> Error {
    let mut shown = Diagnostic::new(diagnostic.kind, &diagnostic.message);
    for label in &diagnostic.labels {
        shown = match built(label.position) {
            Some(location) if label.text.is_empty() => shown.note(format!("at {location}")),
            Some(location) => shown.note(format!("{location}: {}", label.text)),
            None => shown.label(label.position, &label.text),
        };
    }
    // The place in a built module is the frontend's line already.
    let is_built = diagnostic.labels.first().is_some_and(|label| built(label.position).is_some());
    let notes = diagnostic.notes.iter().filter(|note| !(is_built && note.starts_with(SOURCE_LINE_NOTE)));
    shown = notes.fold(shown, Diagnostic::note);
    shown = diagnostic.help.iter().fold(shown, Diagnostic::help);
    let in_text = |position| {
        let place = sources.place(position)?;
        Some(Location { file: place.file.name.clone(), line: place.line, column: place.column })
    };
    Error(Box::new(Details {
        kind: diagnostic.kind,
        message: diagnostic.message.clone(),
        location: diagnostic.labels.first().and_then(|it| built(it.position).or_else(|| in_text(it.position))),
        rendered: shown.render(sources, severity, Style::Plain),
        others: diagnostic.others.iter().map(|other| describe(other, severity, sources, built)).collect(),
    }))
}

/// For a fault that has no place.
pub(super) fn plain(diagnostic: Diagnostic) -> Error {
    describe(&diagnostic, Severity::Error, &Sources::default(), |_| None)
}

pub(super) fn misuse(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}
