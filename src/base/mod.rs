//! What every other module stands on: typed indices, source text, diagnostics and worker threads.

mod artifact;
mod bit_set;
mod budget;
mod contain;
mod contents;
mod diagnostic;
mod index;
mod interner;
mod lists;
pub mod parallel;
pub mod prefetch;
mod render;
mod source;
mod suggest;

pub use self::suggest::nearest;
pub use artifact::{Artifact, Sink};
pub use bit_set::BitSet;
pub use budget::{Budget, Budgets};
pub use contain::{contain_any_panic, contain_panic};
pub use contents::Contents;
pub use diagnostic::{Diagnostic, ErrorKind, Result};
pub(crate) use index::define_index;
pub use index::{Idx, IndexVec};
pub use interner::{Interner, StringId, hash_string};
pub use lists::Lists;
pub use render::{Severity, Style};
pub use source::{Part, Place, Position, SourceFile, Sources};
