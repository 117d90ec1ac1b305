//! An error or a warning: what is wrong, where, and what to do about it.

use std::ops::Deref;

use bstr::BString;

use super::Position;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// More errors than this would only push the first off the screen.
const MOST_ERRORS: usize = 20;

/// The broad cause of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is not well formed.
    Syntax,
    /// The input is well formed but breaks a rule, such as a type mismatch or an undefined label.
    Invalid,
    /// The input is valid but uses something that elfsmith does not implement.
    Unsupported,
    /// The input exceeds a stated limit.
    Limit,
    /// A symbol is undefined or defined twice, or a reference cannot reach it.
    Link,
    /// A file could not be read or written.
    Io,
    /// elfsmith itself is at fault.
    Internal,
}

/// A remark on the token that starts at `position`.
#[derive(Clone, Debug)]
pub struct Label {
    pub position: Position,
    pub text: String,
}

/// Boxed, so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug)]
pub struct Details {
    pub kind: ErrorKind,
    pub message: String,
    /// The first is the place of the fault.
    pub labels: Vec<Label>,
    pub notes: Vec<String>,
    pub help: Option<String>,
    /// The symbols whose absence is the fault, for a caller that knows where else to look.
    pub undefined_names: Vec<BString>,
    /// Further errors of the same run. They have none of their own.
    pub others: Vec<Diagnostic>,
}

impl Diagnostic {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
            help: None,
            undefined_names: Vec::new(),
            others: Vec::new(),
        }))
    }

    /// All of the values, or else the errors as one.
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut results = results.into_iter();
        let values: Result<Vec<T>> = results.by_ref().collect();
        values.map_err(|first| results.filter_map(Result::err).fold(first, Self::and))
    }

    /// This error, and then another.
    pub fn and(mut self, mut later: Self) -> Self {
        let rest = std::mem::take(&mut later.0.others);
        for error in [later].into_iter().chain(rest) {
            match self.0.others.len() + 1 {
                ..MOST_ERRORS => self.0.others.push(error),
                MOST_ERRORS => {
                    self.0.others.push(Self::new(ErrorKind::Limit, "there are more errors, which are not shown"))
                }
                _ => break,
            }
        }
        self
    }

    /// Whether a reader may as well stop looking for more.
    pub fn is_full(&self) -> bool {
        self.others.len() >= MOST_ERRORS
    }

    pub fn at(self, position: Position) -> Self {
        self.label(position, "")
    }

    pub fn label(mut self, position: Position, text: impl Into<String>) -> Self {
        if position != Position::NONE {
            self.0.labels.push(Label { position, text: text.into() });
        }
        self
    }

    /// Changes this error and each of the others.
    pub fn map_each(mut self, mut map: impl FnMut(Self) -> Self) -> Self {
        let others = std::mem::take(&mut self.0.others);
        others.into_iter().fold(map(self), |all, other| all.and(map(other)))
    }

    pub fn map_positions(mut self, map: impl Fn(Position) -> Position) -> Self {
        self.0.labels.iter_mut().for_each(|label| label.position = map(label.position));
        self
    }

    pub fn for_undefined(mut self, name: &[u8]) -> Self {
        self.0.undefined_names.push(name.into());
        self
    }

    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.0.notes.push(text.into());
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.0.help = Some(text.into());
        self
    }
}

impl Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}
