//! A finished module, and what its positions mean.

use std::fmt;
use std::sync::Arc;

use super::error::{Error, Location, describe};
use crate::base::{Diagnostic, Severity, Sources, contain_any_panic};
use crate::{driver, ir};

/// Valid functions and data, ready for [`compile`](super::compile). It is parsed, or made by a
/// [`ModuleBuilder`](super::ModuleBuilder).
#[derive(Clone)]
pub struct Module {
    /// Its positions count from 1, as those of the first file in any sources do.
    pub(super) ir: ir::Module,
    pub(super) origin: Origin,
}

#[derive(Clone)]
pub(super) enum Origin {
    Parsed {
        name: String,
        text: Arc<[u8]>,
    },
    /// Position `n` stands for the `n`th location.
    Built {
        locations: Vec<Location>,
        /// For `verify`: each value that is used where it may not have been computed.
        stray_uses: Vec<Diagnostic>,
    },
}

impl Module {
    /// Reads QBE IL or textual LLVM IR. `name` is the file's name in errors and debug information.
    ///
    /// The text is LLVM IR if `name` ends in `.ll`, or if it starts as the output of clang and rustc does.
    ///
    /// ```
    /// let module = elfsmith::Module::parse("answer.ssa", "export data $answer = align 4 { w 42 }")?;
    /// assert_eq!(module.to_il(), "export data $answer = align 4 { w 42 }\n");
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    pub fn parse(name: &str, text: impl AsRef<[u8]>) -> Result<Self, Error> {
        let text: Arc<[u8]> = text.as_ref().into();
        let mut sources = Sources::default();
        let read = sources.add(name.into(), Arc::clone(&text)).and_then(|file| {
            // Only `compile` is told how many threads it may use.
            contain_any_panic(|| {
                driver::read_text(&file, crate::read::Settings { debug_info: true, ..Default::default() })
            })
        });
        let ir = read.map_err(|error| describe(&error, Severity::Error, &sources, |_| None))?;
        Ok(Self { ir, origin: Origin::Parsed { name: name.into(), text } })
    }

    /// The module as IL that [`Module::parse`] and the `elfsmith` command read back with the same meaning. Its layout
    /// and the names of its temporaries may change between versions.
    pub fn to_il(&self) -> String {
        String::from_utf8_lossy(&ir::print::module(&self.ir)).into_owned()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.to_il())
    }
}
