//! The program's memory: separate objects, far apart, so that a stray address lands in none of them.
//!
//! Symbols lie in the first 2 GiB, where 32-bit references between them fit, and a page table finds them. Every other
//! object has 4 GiB of addresses to itself, whose upper half holds its index and a generation. An index rests before
//! it is used again, and then has the next generation, so a stale address stays invalid.

use std::collections::VecDeque;
use std::ops::Range;

use super::fault::invalid;
use super::wide::Wides;
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::{Cell, SymbolId};

pub const PAGE: u64 = 4096;
const SYMBOLS: Range<u64> = 1 << 20..1 << 31;
/// A larger symbol would crowd the others out.
const LARGEST_NEAR_SYMBOL: u64 = 1 << 26;
const INDEX_BITS: u32 = 24;
const GENERATIONS: u64 = 1 << 7;
/// Where an object starts in its 4 GiB, so that addresses before it are known as its own. It is a multiple of any
/// alignment.
const LEAD: u64 = 1 << 28;
const LARGEST_OBJECT: u64 = (1 << 32) - 2 * LEAD;
const MOST_BYTES: u64 = 16 << 30;
/// How many released objects of a kind keep their index, and with it a precise report.
const QUARANTINE: usize = 4096;
/// A released object keeps a buffer up to this size for its successor.
const LARGEST_KEPT_BUFFER: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Data,
    Function(SymbolId),
    /// A symbol that the program does not define.
    Import(SymbolId),
    Stack,
    Heap,
    Mapping,
}

/// What may be done with some bytes. Each allows what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Released,
    None,
    Read,
    Write,
}

pub struct Object {
    pub kind: Kind,
    pub base: u64,
    /// Where it was defined or allocated.
    origin: Position,
    /// What all of it allows.
    access: Access,
    bytes: Vec<u8>,
    /// What each page allows, once a mapping's pages differ.
    pages: Vec<Access>,
}

pub struct Memory {
    pub wides: Wides,
    /// The first stands for the addresses that belong to nothing.
    objects: Vec<Object>,
    symbol_pages: Vec<u32>,
    /// The unused addresses on each side of a symbol.
    symbol_margin: u64,
    /// Stack objects wait apart, or they would soon push out all others.
    released_stack: VecDeque<u32>,
    released: VecDeque<u32>,
    bytes_in_use: u64,
}

impl Memory {
    pub fn new(symbol_count: usize) -> Self {
        let (origin, access) = (Position::NONE, Access::None);
        Self {
            wides: Wides::default(),
            objects: vec![Object { kind: Kind::Data, base: 0, origin, access, bytes: Vec::new(), pages: Vec::new() }],
            symbol_pages: vec![0; (SYMBOLS.start / PAGE) as usize],
            symbol_margin: (SYMBOLS.end / 8 / (symbol_count as u64 + 1)).clamp(1, 1 << 18),
            released_stack: VecDeque::new(),
            released: VecDeque::new(),
            bytes_in_use: 0,
        }
    }

    /// In all the objects that `allocate` gave.
    pub fn bytes_in_use(&self) -> u64 {
        self.bytes_in_use
    }

    /// Zeroed, writable room for a symbol.
    pub fn define(&mut self, kind: Kind, size: u64, align: u32, origin: Position) -> Result<u64> {
        let base = (self.symbol_pages.len() as u64 * PAGE + self.symbol_margin).next_multiple_of(align.max(16).into());
        let end = base + size + self.symbol_margin;
        if size > LARGEST_NEAR_SYMBOL || end > SYMBOLS.end {
            return self.allocate(kind, size, origin).map_err(|error| error.at(origin));
        }
        self.symbol_pages.resize(end.div_ceil(PAGE) as usize, self.objects.len() as u32);
        let bytes = vec![0; size as usize];
        self.objects.push(Object { kind, base, origin, access: Access::Write, bytes, pages: Vec::new() });
        Ok(base)
    }

    /// A zeroed, writable object.
    pub fn allocate(&mut self, kind: Kind, size: u64, origin: Position) -> Result<u64> {
        let exhausted = |what| Diagnostic::new(ErrorKind::Limit, format!("the interpreter is limited to {what}"));
        if size > LARGEST_OBJECT || self.bytes_in_use + size > MOST_BYTES {
            return Err(exhausted(format!("{LARGEST_OBJECT} bytes in an object and {MOST_BYTES} in all")));
        }
        let released = if kind == Kind::Stack { &mut self.released_stack } else { &mut self.released };
        let (index, generation) = if released.len() > QUARANTINE
            && let Some(index) = released.pop_front()
        {
            (index as usize, ((self.objects[index as usize].base >> (32 + INDEX_BITS)) + 1) % GENERATIONS)
        } else if self.objects.len() < 1 << INDEX_BITS {
            self.objects.push(Object { bytes: Vec::new(), pages: Vec::new(), ..self.objects[0] });
            (self.objects.len() - 1, 0)
        } else {
            return Err(exhausted(format!("{} objects at a time", 1 << INDEX_BITS)));
        };
        let object = &mut self.objects[index];
        object.base = (generation << INDEX_BITS | index as u64) << 32 | LEAD;
        (object.kind, object.origin, object.access) = (kind, origin, Access::Write);
        if size as usize <= object.bytes.capacity() {
            object.bytes.resize(size as usize, 0);
        } else {
            // The system zeroes a large block only as it is touched.
            object.bytes = vec![0; size as usize];
        }
        self.bytes_in_use += size;
        Ok(object.base)
    }

    /// Moves what `allocate` gave to a new object of another size. The bytes change hands, so growing by a little is cheap.
    pub fn reallocate(&mut self, base: u64, size: u64, origin: Position) -> Result<u64> {
        let old = self.index(base);
        let (kind, old_size) = (self.objects[old].kind, self.objects[old].bytes.len() as u64);
        let is_near =
            (old_size / 2..=LARGEST_OBJECT.min(2 * old_size)).contains(&size) && self.bytes_in_use + size <= MOST_BYTES;
        let moved = self.allocate(kind, if is_near { 0 } else { size }, origin)?;
        if is_near {
            let (new, mut bytes) = (self.index(moved), std::mem::take(&mut self.objects[old].bytes));
            bytes.resize(size as usize, 0);
            self.objects[new].bytes = bytes;
            self.bytes_in_use = self.bytes_in_use - old_size + size;
        } else {
            self.copy(base, moved, size.min(old_size))?;
        }
        self.release(base);
        Ok(moved)
    }

    /// The size of the live object that starts at `address`.
    pub fn size_at(&self, address: u64) -> Option<u64> {
        self.kind_at(address).map(|_| self.objects[self.index(address)].bytes.len() as u64)
    }

    /// Ends the life of what `allocate` gave, and gives its size.
    pub fn release(&mut self, base: u64) -> u64 {
        let index = self.index(base);
        let object = &mut self.objects[index];
        let size = object.bytes.len() as u64;
        self.bytes_in_use -= size;
        object.access = Access::Released;
        object.pages = Vec::new();
        object.bytes.clear();
        if object.bytes.capacity() > LARGEST_KEPT_BUFFER {
            object.bytes = Vec::new();
        }
        let released = if object.kind == Kind::Stack { &mut self.released_stack } else { &mut self.released };
        released.push_back(index as u32);
        size
    }

    #[inline]
    fn index(&self, address: u64) -> usize {
        let index = match address >> 32 {
            0 => self.symbol_pages.get((address / PAGE) as usize).map_or(0, |&index| index as usize),
            tag => tag as usize & ((1 << INDEX_BITS) - 1),
        };
        if index < self.objects.len() { index } else { 0 }
    }

    /// The kind of the live object that starts at `address`.
    #[inline]
    pub fn kind_at(&self, address: u64) -> Option<Kind> {
        let object = &self.objects[self.index(address)];
        (object.base == address && object.access != Access::Released).then_some(object.kind)
    }

    /// The size of the live heap block that starts at `address`.
    pub fn heap_block(&self, address: u64) -> Result<u64> {
        match self.kind_at(address) {
            Some(Kind::Heap) => Ok(self.objects[self.index(address)].bytes.len() as u64),
            _ => Err(self.explain("invalid free or resize of a heap block", address, 0)),
        }
    }

    pub fn make_read_only(&mut self, base: u64) {
        let index = self.index(base);
        self.objects[index].access = Access::Read;
    }

    pub fn has_unmapped_page(&self, address: u64, size: u64) -> bool {
        let object = &self.objects[self.index(address)];
        object.range(address, size).is_some_and(|range| object.least_access(&range) == Access::Released)
    }

    /// Sets what some whole pages of one mapping allow. Gives `None` if they are not all in one.
    pub fn protect(&mut self, address: u64, size: u64, access: Access) -> Option<()> {
        let index = self.index(address);
        let object = &mut self.objects[index];
        let bytes = object.range(address, size).filter(|_| object.kind == Kind::Mapping)?;
        if object.pages.is_empty() {
            object.pages = vec![object.access; object.bytes.len() / PAGE as usize];
        }
        object.pages[bytes.start / PAGE as usize..bytes.end / PAGE as usize].fill(access);
        object.access = object.pages.iter().copied().min()?.max(Access::None);
        if object.pages.iter().all(|&page| page == Access::Released) {
            let base = object.base;
            self.release(base);
        }
        Some(())
    }

    #[inline]
    fn locate(&self, address: u64, size: u64, access: Access) -> Result<(usize, Range<usize>)> {
        let index = self.index(address);
        let object = &self.objects[index];
        match object.range(address, size) {
            Some(range) if object.access >= access || object.least_access(&range) >= access => Ok((index, range)),
            // No bytes are touched, so any address will do.
            _ if size == 0 => Ok((0, 0..0)),
            _ => Err(self.refuse(address, size, access)),
        }
    }

    #[inline]
    pub fn bytes(&self, address: u64, size: u64) -> Result<&[u8]> {
        let (index, range) = self.locate(address, size, Access::Read)?;
        Ok(&self.objects[index].bytes[range])
    }

    #[inline]
    pub fn bytes_mut(&mut self, address: u64, size: u64) -> Result<&mut [u8]> {
        let (index, range) = self.locate(address, size, Access::Write)?;
        Ok(&mut self.objects[index].bytes[range])
    }

    /// The cell's bits, zero-extended.
    #[inline]
    pub fn load(&self, cell: Cell, address: u64) -> Result<u64> {
        Ok(match *self.bytes(address, cell.bytes().into())? {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            ref bytes => u64::from_le_bytes(bytes.try_into().expect("the widest cell has 8 bytes")),
        })
    }

    #[inline]
    pub fn store(&mut self, cell: Cell, address: u64, bits: u64) -> Result<()> {
        let bits = bits.to_le_bytes();
        match self.bytes_mut(address, cell.bytes().into())? {
            [byte] => *byte = bits[0],
            bytes @ [_, _] => bytes.copy_from_slice(&bits[..2]),
            bytes @ [_, _, _, _] => bytes.copy_from_slice(&bits[..4]),
            bytes => bytes.copy_from_slice(&bits),
        }
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.bytes_mut(address, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(())
    }

    /// The spans may overlap.
    pub fn copy(&mut self, from: u64, to: u64, size: u64) -> Result<()> {
        let (source, from) = self.locate(from, size, Access::Read)?;
        let (target, to) = self.locate(to, size, Access::Write)?;
        match self.objects.get_disjoint_mut([source, target]) {
            Ok([source, target]) => target.bytes[to].copy_from_slice(&source.bytes[from]),
            Err(_) => self.objects[source].bytes.copy_within(from, to.start),
        }
        Ok(())
    }

    /// The spans must be disjoint or identical.
    pub fn blit(&mut self, from: u64, to: u64, size: u64) -> Result<()> {
        self.copy(from, to, size)?;
        if (1..size).contains(&from.abs_diff(to)) {
            return Err(invalid(format!("the source and the target of a copy of {size} bytes overlap")));
        }
        Ok(())
    }

    /// The bytes before the first that is `terminator`, or else `limit` bytes. Nothing beyond them need be valid.
    pub fn bytes_until(&self, address: u64, terminator: u8, limit: u64) -> Result<&[u8]> {
        let object = &self.objects[self.index(address)];
        let rest = object.bytes.get(address.wrapping_sub(object.base) as usize..).unwrap_or_default();
        let rest = &rest[..rest.len().min(limit as usize)];
        let length = memchr::memchr(terminator, rest).unwrap_or(rest.len());
        Ok(&self.bytes(address, limit.min(length as u64 + 1))?[..length])
    }

    pub fn string(&self, address: u64) -> Result<&[u8]> {
        self.bytes_until(address, 0, u64::MAX)
    }

    /// The symbol, if `address` lies at one that the program does not define.
    pub fn import_at(&self, address: u64) -> Option<SymbolId> {
        match self.objects[self.index(address)].kind {
            Kind::Import(symbol) => Some(symbol),
            _ => None,
        }
    }

    #[cold]
    fn refuse(&self, address: u64, size: u64, access: Access) -> Diagnostic {
        let verb = if access == Access::Write { "write" } else { "read" };
        self.explain(&format!("invalid {verb} of {size} byte{}", if size == 1 { "" } else { "s" }), address, size)
    }

    /// An error that says what `size` bytes at `address` are.
    #[cold]
    pub fn explain(&self, action: &str, address: u64, size: u64) -> Diagnostic {
        let index = self.index(address);
        let object = &self.objects[index];
        if address.wrapping_add(PAGE) < SYMBOLS.start {
            return invalid(format!("{action}: through a null pointer (address {address:#x})"));
        }
        if index == 0 || (object.base >> 32 == 0) != (address >> 32 == 0) {
            return invalid(format!("{action}: address {address:#x} is out of bounds of every object"));
        }
        let (noun, end_of_life) = match object.kind {
            Kind::Stack => ("stack object", "after return from its function, or after `stackrestore`"),
            Kind::Heap => ("heap block", "after free"),
            Kind::Mapping => ("mapping", "after it was unmapped"),
            Kind::Data | Kind::Function(_) | Kind::Import(_) => ("data object", ""),
        };
        if object.base >> 32 != address >> 32 {
            let when = if object.kind == Kind::Stack { "after return" } else { "after free" };
            return invalid(format!("{action}: address {address:#x} is used long {when}, or is out of bounds"));
        }
        let (offset, length) = (address.wrapping_sub(object.base) as i64, object.bytes.len());
        let access = object.range(address, size).map(|range| object.least_access(&range));
        let place = format!("at offset {offset} of a {noun} of {length} bytes");
        let problem = match (object.kind, access) {
            (Kind::Function(_), _) => format!("at offset {offset} of a function's code"),
            (Kind::Import(_), _) => "at a symbol that is not defined".into(),
            _ if object.access == Access::Released || access == Some(Access::Released) => {
                format!("use of a {noun} {end_of_life}")
            }
            (_, None) => format!("out of bounds, {place}"),
            _ if size == 0 => place,
            (_, Some(Access::Read)) => format!("{place}, which is read-only"),
            _ => format!("{place}, which is protected"),
        };
        invalid(format!("{action}: {problem}")).label(object.origin, "the object comes from here")
    }
}

impl Object {
    #[inline]
    fn range(&self, address: u64, size: u64) -> Option<Range<usize>> {
        let start = address.wrapping_sub(self.base) as usize;
        let end = start.checked_add(size as usize).filter(|&end| end <= self.bytes.len())?;
        Some(start..end)
    }

    #[cold]
    fn least_access(&self, bytes: &Range<usize>) -> Access {
        let pages = self.pages.get(bytes.start / PAGE as usize..bytes.end.div_ceil(PAGE as usize));
        pages.and_then(|pages| pages.iter().copied().min()).unwrap_or(self.access)
    }
}
