//! Machine code, sections, symbols and relocations in memory: what the backend writes and the linker reads.

mod code;
mod coverage;
mod interface;
mod object;
mod unwind;
mod well_known;

pub use code::{Assembled, Code, CodeRelocation, CodeTarget, ExceptionTable};
pub use coverage::{Coverage, Residence, Storage};
pub use interface::{Interface, Mention, MentionKind, Strength};
pub use object::{Group, Object, Relocation, Section, SectionId, Symbol, SymbolId, SymbolPlace};
pub use unwind::Unwind;
pub use well_known::FLAG_LETTERS;
