//! Prints IR as IL that reads back.

use super::{Function, Module, SymbolId};

pub fn module(_module: &Module) -> Vec<u8> {
    todo!()
}

/// Prints `function` as the definition of `symbol`. It need not be in `module` at the time.
pub fn function(_module: &Module, _symbol: SymbolId, _function: &Function) -> Vec<u8> {
    todo!()
}
