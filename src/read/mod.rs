//! Text to IR. Nothing later knows which reader ran.

pub mod draft;
pub mod llvm;
pub mod qbe;
mod scan;
mod scopes;

/// An access takes an offset below this, which leaves room in a displacement for more.
const FARTHEST: i32 = 1 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The most threads to use.
    pub threads: usize,
    /// Of LLVM's debug metadata, read more than the lines.
    pub debug_info: bool,
    /// The module will be optimized, so a slot that only ever holds one scalar may as well be SSA values from the start.
    pub builds_ssa: bool,
    /// Calls will be inlined even where nothing demands it.
    pub inlines: bool,
}
