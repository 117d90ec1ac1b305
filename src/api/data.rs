//! The contents of a data definition, before a module has checked them.

use crate::ir::Cell;

/// The first contents of a global: bytes, zeros and addresses, with no padding between them.
///
/// It is writable, unless its section says otherwise.
///
/// ```
/// use elfsmith::{Data, Linkage, ModuleBuilder};
///
/// let mut module = ModuleBuilder::new();
/// module.define_data("text", Linkage::Local, Data::new(1).bytes("hello").section(".rodata"))?;
/// module.define_data("slice", Linkage::Export, Data::new(8).address("text", 0).bytes(5u64.to_le_bytes()))?;
/// module.define_data("counter", Linkage::Local, Data::new(8).zeros(8).thread_local())?;
/// # assert!(module.finish().to_il().contains("export data $slice = align 8 { l $text, w 5 0 }"));
/// # Ok::<(), elfsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Data {
    pub(super) align: u32,
    pub(super) items: Vec<Item>,
    pub(super) is_thread_local: bool,
    pub(super) is_common: bool,
    pub(super) section: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Bytes(Vec<u8>),
    Zeros(u64),
    Address { symbol: String, offset: i64, cell: Cell, is_relative: bool },
}

impl Data {
    /// No contents yet, at a multiple of `align` bytes, which is a power of two.
    pub fn new(align: u32) -> Self {
        Self { align, items: Vec::new(), is_thread_local: false, is_common: false, section: None }
    }

    /// Appends bytes. Numbers are little-endian.
    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        match (self.items.last_mut(), bytes.as_ref()) {
            (_, []) => {}
            (Some(Item::Bytes(earlier)), bytes) => earlier.extend_from_slice(bytes),
            (_, bytes) => self.items.push(Item::Bytes(bytes.to_vec())),
        }
        self
    }

    /// Appends zero bytes. Data that has nothing else takes no room in the file.
    pub fn zeros(mut self, count: u64) -> Self {
        self.items.extend((count > 0).then_some(Item::Zeros(count)));
        self
    }

    /// Appends the 8-byte address of a function or data, plus `offset`.
    pub fn address(self, symbol: &str, offset: i64) -> Self {
        self.reference(symbol, offset, Cell::I64, false)
    }

    /// As [`address`](Self::address), in 4 bytes. Only an executable that is not position-independent can hold one.
    pub fn address32(self, symbol: &str, offset: i64) -> Self {
        self.reference(symbol, offset, Cell::I32, false)
    }

    /// Appends, in 4 bytes, how far `symbol` plus `offset` lies from those bytes. It needs no relocation at run time.
    pub fn relative32(self, symbol: &str, offset: i64) -> Self {
        self.reference(symbol, offset, Cell::I32, true)
    }

    /// As [`relative32`](Self::relative32), in 8 bytes.
    pub fn relative(self, symbol: &str, offset: i64) -> Self {
        self.reference(symbol, offset, Cell::I64, true)
    }

    fn reference(mut self, symbol: &str, offset: i64, cell: Cell, is_relative: bool) -> Self {
        self.items.push(Item::Address { symbol: symbol.into(), offset, cell, is_relative });
        self
    }

    /// Makes exported zeros a tentative definition, as in C: it merges with others of its name.
    pub fn common(self) -> Self {
        Self { is_common: true, ..self }
    }

    /// Gives each thread its own copy, which [`thread_address`](super::FunctionBuilder::thread_address) finds.
    pub fn thread_local(self) -> Self {
        Self { is_thread_local: true, ..self }
    }

    /// Puts it in an ELF section, whose name decides its flags: `.rodata` is read-only, and the functions that
    /// `.init_array` lists run before `main`.
    pub fn section(self, name: &str) -> Self {
        Self { section: Some(name.into()), ..self }
    }
}
