//! Reads QBE IL.

use crate::base::{Result, SourceFile};
use crate::ir::Module;

pub fn read(_file: &SourceFile, _threads: usize) -> Result<Module> {
    todo!()
}
