//! Turns a fault of the compiler itself into an error that says what it was working on.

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
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        let message = format!("elfsmith failed in {phase} on `${}`", function.as_bstr());
        let error =
            Diagnostic::new(ErrorKind::Internal, message).at(position).note(cause.unwrap_or("no cause was given"));
        Err(error.help("this is a bug in elfsmith; another optimization level may avoid it"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_names_the_function_the_phase_and_the_cause() {
        let error = contain_panic::<()>(b"main", Position(7), "code generation", || panic!("no register")).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Internal);
        assert_eq!(error.message, "elfsmith failed in code generation on `$main`");
        assert_eq!(error.labels[0].position, Position(7));
        assert_eq!(error.notes, ["no register"]);
    }
}
