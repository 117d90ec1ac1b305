//! Checks the IR's invariants, in near-linear time and without the analyses that passes rely on.
//!
//! A broken invariant is a fault of a reader or of a pass, so each error is internal. It names values and blocks by
//! their indices, which a dump does not show, and points at the input that they came from.

mod agreement;
mod body;
mod calls;
mod debug;
mod dominance;
mod shapes;
mod symbols;
#[cfg(test)]
mod tests;

pub use self::agreement::disagreements;
use super::{Function, Module};
use crate::base::{Diagnostic, ErrorKind, Result};

/// What is wrong, before it has a place.
type Verdict = std::result::Result<(), &'static str>;

pub fn module(module: &Module) -> Result<()> {
    symbols::check_tables(module)?;
    debug::check_entries(module).map_err(broken)?;
    for symbol in module.symbols.iter() {
        let in_symbol = |error: Diagnostic| error.note(format!("in `${}`", symbol.name));
        symbols::check(module, symbol).map_err(|fault| in_symbol(broken(fault).at(symbol.position)))?;
        if let Some(function) = symbol.function() {
            body::check(module, function, body::Locals::AreDefined).map_err(in_symbol)?;
            debug::check_function(module, function).map_err(|fault| in_symbol(broken(fault).at(symbol.position)))?;
        }
    }
    Ok(())
}

/// `function` need not be in `module` at the time.
pub fn function(module: &Module, function: &Function) -> Result<()> {
    body::check(module, function, body::Locals::MayBeAway)?;
    debug::check_function(module, function).map_err(|fault| broken(fault).at(function.position))
}

fn require(holds: bool, fault: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(fault) }
}

fn broken(fault: &str) -> Diagnostic {
    Diagnostic::new(ErrorKind::Internal, format!("the IR is broken: {fault}")).help("this is a bug in elfsmith")
}
