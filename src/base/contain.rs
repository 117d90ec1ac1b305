//! Turns a fault of the compiler itself into an error that says what it was working on.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bstr::ByteSlice;

use super::{Diagnostic, ErrorKind, Position, Result};

/// Runs one `phase` on the function that is defined at `position`. After a panic, whatever `work` could change is in no
/// known state.
pub fn contain_panic<T>(
    function: &[u8],
    position: Position,
    phase: &str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    // No input is known to make the compiler fail, so tests ask for that by a function's name.
    let is_asked = function.strip_prefix(b"elfsmith, fail in ") == Some(phase.as_bytes());
    let work = || if is_asked { panic!("as asked") } else { work() };
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        Err(bug(format!("elfsmith failed in {phase} on `${}`", function.as_bstr()), &*panic).at(position))
    })
}

/// The last resort, for work that is on no one function.
pub fn contain_any_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(bug("elfsmith failed".into(), &*panic)))
}

fn bug(message: String, panic: &dyn Any) -> Diagnostic {
    let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    let error = Diagnostic::new(ErrorKind::Internal, message).note(cause.unwrap_or("no cause was given"));
    error.help("this is a bug in elfsmith; another optimization level may avoid it")
}
