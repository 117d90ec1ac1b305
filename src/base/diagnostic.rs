//! An error or a warning: what is wrong, where, and what to do about it.

use std::ops::Deref;

use super::Position;

pub type Result<T> = std::result::Result<T, Diagnostic>;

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
}

impl Diagnostic {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), labels: Vec::new(), notes: Vec::new(), help: None }))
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

    pub fn map_positions(mut self, map: impl Fn(Position) -> Position) -> Self {
        self.0.labels.iter_mut().for_each(|label| label.position = map(label.position));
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
