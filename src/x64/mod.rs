//! The x86-64 backend: from an IR function to machine code or assembly text.

use crate::base::{IndexVec, Result};
use crate::ir::{Module, SymbolId};
use crate::obj::Code;

/// What code generation needs to know beyond the module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Spend time on the code's speed: from -O1 on.
    pub optimize: bool,
    /// Spend bytes on it too, and let calls in tail position drop their frame: from -O2 on.
    pub favor_speed: bool,
    /// Give every function a frame that `rbp` links to its caller's.
    pub keep_frame_pointer: bool,
    /// The code may end up in a shared library, where others can replace what it exports.
    pub shared: bool,
    /// Where `syscall` goes under `--rtl-libc`.
    pub syscall_thunk: Option<SymbolId>,
    /// Record which input each instruction came from.
    pub positions: bool,
    /// Prove each register allocation with the symbolic checker.
    pub check_allocation: bool,
}

/// The backend's working memory. A thread reuses one for all its functions.
#[derive(Default)]
pub struct Backend {}

/// What the text of a function needs from the file around it.
pub trait AssemblyFile {
    /// A symbol as GNU as must see it: unique, and quoted if need be.
    fn symbol(&self, symbol: SymbolId) -> &[u8];
    /// A prefix for the function's local labels that starts no symbol's name and no other function's labels.
    fn label_prefix(&self, function: SymbolId) -> String;
    /// Appends the `.loc` line for a position, if it has one.
    fn location(&self, position: crate::base::Position, text: &mut Vec<u8>);
}

impl Backend {
    /// Compiles a symbol that is defined as a function or a stub.
    pub fn compile(&mut self, _module: &Module, _symbol: SymbolId, _settings: &Settings) -> Result<Code> {
        unimplemented!()
    }

    /// As `compile`, but gives GNU assembly: from the function's alignment and label to `.cfi_endproc`, and then its
    /// constants and tables between `.pushsection` and `.popsection`.
    pub fn assembly(
        &mut self,
        _module: &Module,
        _symbol: SymbolId,
        _settings: &Settings,
        _file: &dyn AssemblyFile,
    ) -> Result<Vec<u8>> {
        unimplemented!()
    }
}
