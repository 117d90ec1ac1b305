//! From a whole module to a relocatable object, or to the same as GNU assembly.

use crate::base::{Result, Sources};
use crate::ir::Module;
use crate::obj::Object;
use crate::x64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// `positions` is decided here, so the caller need not set it.
    pub backend: x64::Settings,
    pub threads: usize,
    /// `-g`: describe every function, by the IL's own lines where the frontend gave none.
    pub debug_info: bool,
}

/// The object borrows its names from the module. Its own name is left empty.
pub fn object<'a>(_module: &'a Module, _sources: &Sources, _settings: &Settings) -> Result<Object<'a>> {
    unimplemented!()
}

pub fn assembly(_module: &Module, _sources: &Sources, _settings: &Settings) -> Result<Vec<u8>> {
    unimplemented!()
}
