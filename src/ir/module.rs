//! A module: the symbols of one input, or of many merged into a program.

use bstr::BString;

use super::debug::{Entries, EntryId};
use super::{Aggregate, AggregateId, Cell, Features, Function};
use crate::base::{IndexVec, Position, define_index};

define_index!(SymbolId, "$");
define_index!(DebugFile, "file");

const ORDINARY_SECTIONS: [&str; 9] =
    [".text", ".data", ".rodata", ".bss", ".tdata", ".tbss", ".ldata", ".lrodata", ".lbss"];

/// A variable of this many zeros is large data, whether or not its section says so.
const LARGE_ZEROS: u64 = 1 << 26;

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub symbols: IndexVec<SymbolId, Symbol>,
    pub aggregates: IndexVec<AggregateId, Aggregate>,
    pub debug_files: IndexVec<DebugFile, BString>,
    /// In order of position.
    pub line_marks: Vec<LineMark>,
    pub debug_entries: Entries,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    /// Unique among the symbols that are not local.
    pub name: BString,
    pub binding: Binding,
    pub visibility: Visibility,
    /// Thread-local, by its definition or, when it has none, by its uses.
    pub is_thread_local: bool,
    /// A thread-local at a fixed distance from the thread pointer, even in a shared library: using it calls nothing.
    pub is_initial_exec: bool,
    pub section: Option<Section>,
    /// The signature of its comdat group. Of several groups with one signature, a link keeps the first, whole.
    pub group: Option<BString>,
    /// Its input's place in the order of a link. Definitions are laid out by this, and then by position.
    pub input: u32,
    pub definition: Definition,
    /// Of its definition, or else of its first use.
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Always defined.
    Local,
    Global,
    /// Yields to a global definition. Its address is null if nothing defines it.
    Weak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Default,
    /// Some use says `extern`, so even its own module reaches it through the GOT.
    Interposable,
    /// Exported, but its own shared library always uses this definition.
    Protected,
    /// Not exported from a shared library.
    Hidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: BString,
    /// As GNU as spells them (`awT`). Without them, the name decides.
    pub flags: Option<BString>,
}

impl Section {
    /// Whether its name is `family`, alone or before a dot. `.data_table` has nothing to do with `.data`.
    pub fn is_in(&self, family: &str) -> bool {
        matches!(self.name.strip_prefix(family.as_bytes()), Some([] | [b'.', ..]))
    }

    pub fn spells(&self, flag: u8) -> bool {
        self.flags.as_ref().is_some_and(|flags| flags.contains(&flag))
    }

    pub fn is_executable(&self) -> bool {
        [".text", ".init", ".fini"].iter().any(|family| self.is_in(family)) || self.spells(b'x')
    }

    pub fn is_thread_local(&self) -> bool {
        self.is_in(".tdata") || self.is_in(".tbss") || self.spells(b'T')
    }

    /// Whether it lies beyond the reach of a 32-bit displacement, so that it cannot push other data there.
    pub fn is_large(&self) -> bool {
        [".ldata", ".lrodata", ".lbss"].iter().any(|family| self.is_in(family)) || self.spells(b'l')
    }

    /// Whether its name says what its flags are.
    pub fn is_well_known(&self) -> bool {
        const OTHERS: [&str; 5] = [".init_array", ".fini_array", ".preinit_array", ".note", ".comment"];
        ORDINARY_SECTIONS.iter().chain(&OTHERS).any(|family| self.is_in(family))
    }

    /// Whether a program may find what it holds without naming that, as it does the entries of `.init_array`.
    pub fn keeps_contents(&self) -> bool {
        self.spells(b'R') || !ORDINARY_SECTIONS.iter().any(|family| self.is_in(family))
    }
}

#[derive(Clone, Debug, Default)]
pub enum Definition {
    #[default]
    Undefined,
    Function(Box<Function>),
    Data(Data),
    /// Another name for a place in a function or in data of this module.
    Alias {
        target: SymbolId,
        offset: i64,
    },
    Stub(Stub),
    /// Assembly outside any function. It has no address, and stays although nothing names it.
    Assembly(Box<super::assembly::ModuleAssembly>),
    /// A template defines it: `owner` itself, or one in that function.
    Label {
        owner: SymbolId,
    },
}

/// Code that IL cannot express, because it does not follow the calling convention. The backend writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stub {
    /// The process's entry. It calls `start(l stack_pointer, l loader_cleanup)`, which never returns.
    Entry { start: SymbolId },
    /// Has the registers of the `syscall` instruction, and calls libc's `syscall` and `__errno_location`.
    SyscallThunk { syscall: SymbolId, errno_location: SymbolId },
    /// `clone(l flags, l stack, l parent_tid, l child_tid, l tls) l`. The 16-byte aligned `stack` points at a function
    /// and then its argument. The child calls that function, which never returns.
    Clone,
    /// `capture(l registers)` stores what its caller has in rbx, rbp and r12 to r15, the return address, and rsp.
    Capture,
    /// `land(l registers, l exception)` goes on with such registers, as if a call had unwound to that address.
    Land,
    /// `switch(l cell, l value) l` pushes the first six, and exchanges the stack pointer with the one in `cell`. It
    /// returns the value on the other stack, and keeps both arguments in their registers.
    Switch,
    /// Where a signal handler returns to: rt_sigreturn.
    SignalReturn,
    /// Gives the address of the calling thread's copy of `variable`, which it asks `__tls_get_addr` for.
    ThreadAddress { variable: SymbolId, look_up: SymbolId },
    /// An `ifunc`. Before the program starts, the loader calls this, which goes on to `resolver`, and the symbol then
    /// stands for the function whose address that gives.
    Indirect { resolver: SymbolId },
}

#[derive(Clone, Debug, Default)]
pub struct Data {
    pub align: u32,
    pub items: Vec<DataItem>,
    /// A tentative definition: all zeros, and merged with others of its name.
    pub is_common: bool,
    /// The source's variables that it is.
    pub debug_variables: Vec<EntryId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DataItem {
    Bytes(Vec<u8>),
    Zeros(u64),
    /// `symbol + offset`, in an integer cell.
    Address {
        cell: Cell,
        symbol: SymbolId,
        offset: i64,
    },
    /// `symbol + offset` less this item's own address, in an `I32` or `I64` cell.
    Relative {
        cell: Cell,
        symbol: SymbolId,
        offset: i64,
    },
}

impl Definition {
    /// Whether the symbols that it names are its own module's definitions, even where another's prevail.
    pub fn names_its_own_module(&self) -> bool {
        matches!(self, Definition::Alias { .. } | Definition::Label { .. })
    }
}

impl DataItem {
    pub fn size(&self) -> u64 {
        match self {
            DataItem::Bytes(bytes) => bytes.len() as u64,
            DataItem::Zeros(count) => *count,
            DataItem::Address { cell, .. } | DataItem::Relative { cell, .. } => cell.bytes().into(),
        }
    }
}

impl Data {
    pub fn size(&self) -> u64 {
        self.items.iter().map(DataItem::size).sum()
    }
}

/// Says that the input from `position` up to the next mark was compiled from a line of the frontend's own source.
/// Instructions thus need only their position, whether or not there is debug information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineMark {
    pub position: Position,
    /// `None` ends the previous mark's stretch. A reader puts one at the end of each function that has marks.
    pub file: Option<DebugFile>,
    pub line: u32,
    /// Zero when unknown.
    pub column: u32,
}

impl LineMark {
    /// The one of `marks`, which are in order, whose stretch has this position.
    pub fn find(marks: &[LineMark], position: Position) -> Option<&LineMark> {
        let index = marks.partition_point(|mark| mark.position <= position).checked_sub(1)?;
        Some(&marks[index]).filter(|mark| mark.file.is_some())
    }
}

impl Symbol {
    /// A global that something else must define.
    pub fn undefined(name: BString, position: Position) -> Self {
        Self {
            name,
            binding: Binding::Global,
            visibility: Visibility::Default,
            is_thread_local: false,
            is_initial_exec: false,
            section: None,
            group: None,
            input: 0,
            definition: Definition::Undefined,
            position,
        }
    }

    /// Moves it out of a table that will not be read there again.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::undefined(BString::default(), Position::NONE))
    }

    pub fn is_defined(&self) -> bool {
        !matches!(self.definition, Definition::Undefined)
    }

    /// Whether the loader may bind this module's uses to another module's definition. That takes a shared library.
    pub fn is_interposable(&self, in_shared_library: bool) -> bool {
        match (self.binding, self.visibility) {
            (Binding::Local, _) | (_, Visibility::Protected | Visibility::Hidden) => false,
            (_, Visibility::Default) => in_shared_library,
            (_, Visibility::Interposable) => true,
        }
    }

    /// Whether it may be more than 2 GiB from the code, which must then find it through the GOT.
    pub fn is_large(&self) -> bool {
        match (&self.section, &self.definition) {
            (Some(section), _) => section.is_large(),
            (None, Definition::Data(data)) if !self.is_thread_local && !data.is_common => {
                matches!(data.items[..], [DataItem::Zeros(LARGE_ZEROS..)])
            }
            (None, _) => false,
        }
    }

    pub fn function(&self) -> Option<&Function> {
        match &self.definition {
            Definition::Function(function) => Some(function),
            _ => None,
        }
    }
}

impl Module {
    /// Lets every function use some extensions.
    pub fn allow(&mut self, features: Features) {
        for symbol in self.symbols.iter_mut().filter(|_| features != Features::BASELINE) {
            if let Definition::Function(function) = &mut symbol.definition {
                function.features |= features;
            }
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = (SymbolId, &Function)> {
        self.symbols.entries().filter_map(|(id, symbol)| Some((id, symbol.function()?)))
    }

    /// See [`Position::shifted`].
    pub fn shift_positions(&mut self, distance: u32) {
        self.line_marks.iter_mut().for_each(|mark| mark.position = mark.position.shifted(distance));
        for symbol in self.symbols.iter_mut() {
            symbol.position = symbol.position.shifted(distance);
            if let Definition::Function(function) = &mut symbol.definition {
                function.shift_positions(distance);
            }
        }
    }

    /// The frontend's line for a position, if it gave one.
    pub fn line_mark(&self, position: Position) -> Option<&LineMark> {
        LineMark::find(&self.line_marks, position)
    }
}
