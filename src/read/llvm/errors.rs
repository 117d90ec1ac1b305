//! The reader's kinds of error. None has a place yet.

use crate::base::{Diagnostic, ErrorKind, Position};

#[cold]
pub fn syntax(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Syntax, message)
}

#[cold]
pub fn invalid(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}

#[cold]
pub fn unsupported(construct: impl std::fmt::Display, way_round: &str) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, format!("{construct} is not supported")).help(way_round)
}

/// The way round whatever only LLVM's own backend can do.
pub const LINK_AN_OBJECT: &str = "compile that code to an object with clang or rustc, and give the object to elfsmith";

#[cold]
pub fn funclets() -> Diagnostic {
    unsupported("the exception handling of Windows and WebAssembly", "compile for `x86_64-unknown-linux-gnu`")
}

/// Gives `error` a place, unless it has one.
#[cold]
pub fn placed(error: Diagnostic, position: Position) -> Diagnostic {
    if error.labels.is_empty() { error.at(position) } else { error }
}

/// The input's text, short and printable enough for a message.
pub fn shown(text: &[u8]) -> String {
    const MOST_BYTES: usize = 80;
    let tail = if text.len() > MOST_BYTES { "..." } else { "" };
    let start = String::from_utf8_lossy(&text[..text.len().min(MOST_BYTES)]);
    start.replace(['\n', '\t'], " ").replace(char::is_control, "\u{fffd}") + tail
}
