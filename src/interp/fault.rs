//! Why a program stops before its `main` returns.

use crate::base::{Diagnostic, ErrorKind};

/// The signals by which the same program, compiled, would die.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    IllegalInstruction = 4,
    Trap = 5,
    Abort = 6,
    Arithmetic = 8,
}

/// It has no place yet: the machine adds that, and the call stack.
#[derive(Debug)]
pub enum Stop {
    /// The program asked to end.
    Exit(u8, Cleanup),
    /// The program has a defined meaning, which is to die.
    Signal(Signal, Diagnostic),
    /// The program has no defined meaning, or none that the interpreter knows.
    Error(Diagnostic),
}

/// Whether exit handlers and destructors still run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    Run,
    Skip,
}

pub type Step<T = ()> = Result<T, Stop>;

impl From<Diagnostic> for Stop {
    fn from(diagnostic: Diagnostic) -> Self {
        Stop::Error(diagnostic)
    }
}

pub fn invalid(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}

/// `what` is something that compiled code can do.
pub fn unsupported(what: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, format!("the interpreter does not model {what}"))
        .help("compile the program with `elfsmith build`")
}
