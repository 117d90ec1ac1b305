//! Finds the syscalls and imports that a program can reach, in IL and in relocatable objects.
//!
//! It is sound before it is precise. An address that reached code or data holds counts as called, and a syscall whose
//! number is not provably one of some constants is "any syscall". It assumes that the program keeps to the calling
//! convention and does not make up addresses of code. It does not look into shared libraries.

mod dot;
mod explore;
mod graph;
mod il;
mod layout;
mod machine_code;
mod names;

use crate::base::Sources;
use crate::elf::SharedLibrary;
use crate::ir::{self, Module};
use crate::obj::{self, Object, SectionId};
pub use dot::dot;
pub use explore::explore;
pub use graph::{Edge, EdgeKind, Graph, Node, NodeId, NodeKind};
pub use il::Body;

/// A loaded program.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub module: &'a Module,
    pub objects: &'a [Object<'a>],
    /// In the order that they are searched.
    pub libraries: &'a [SharedLibrary<'a>],
    pub sources: &'a Sources,
    /// The name of the function that objects built with `--rtl-libc` call in place of the instruction.
    pub syscall_thunk: &'a [u8],
}

/// What becomes one node of the graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item<'a> {
    Il(ir::SymbolId),
    Piece(Piece),
    Import(&'a [u8]),
    SyscallThunk,
}

/// A function, a variable or a whole section of an object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Piece {
    object: usize,
    section: SectionId,
    start: u64,
    end: u64,
}

/// What a reference names, before names are resolved.
#[derive(Clone, Copy)]
enum Target {
    Il(ir::SymbolId),
    Symbol { object: usize, symbol: obj::SymbolId },
    Section { object: usize, section: SectionId },
}

/// An instruction of an item: an IL value's index, or an offset into a section.
type Site = usize;

#[derive(Clone, Copy)]
struct Link {
    target: Target,
    offset: i64,
    how: How,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum How {
    /// By a direct call or jump, whose arguments can be looked at.
    CallAt(Site),
    /// Control goes there with unknown arguments.
    Call,
    Hold,
}

/// What an item does.
#[derive(Default)]
struct Contents {
    links: Vec<Link>,
    /// What the numbers of all its kernel entries can be.
    numbers: Numbers,
}

/// What the low 32 bits of a value can be. The kernel reads no more of a number.
#[derive(Default)]
struct Numbers {
    constants: Vec<u32>,
    /// The value may be what a caller passes: the offset at which it calls, and the register.
    incoming: Vec<(u64, u8)>,
    /// The value may be anything.
    is_open: bool,
}

impl Numbers {
    fn open() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    fn add(&mut self, other: Numbers) {
        self.constants.extend(other.constants);
        self.incoming.extend(other.incoming);
        self.is_open |= other.is_open;
    }
}
