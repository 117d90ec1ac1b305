//! Checks the IR's invariants.

use super::{Function, Module};
use crate::base::Result;

pub fn module(_module: &Module) -> Result<()> {
    Ok(())
}

/// `function` need not be in `module` at the time.
pub fn function(_module: &Module, _function: &Function) -> Result<()> {
    Ok(())
}
