//! The bitstream: nested blocks of records, each a code and a list of numbers. It knows nothing of what they mean.
//!
//! A block states its length, so its parent steps over it, and it can be read later or on another thread.

use std::ops::Range;

use super::damaged;
use crate::base::{Position, Result, SourceFile};
use crate::read::llvm::errors::placed;

const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const UNABBREVIATED: u64 = 3;

/// The block of abbreviations for other blocks, and its record that says for which.
pub const BLOCK_INFO: u64 = 0;
const SET_BLOCK_ID: u64 = 1;

/// LLVM's own have a third as many. Literals take no bits, so without a bound a small file could hold huge records.
const MOST_STEPS: u64 = 64;

/// Reads from the least significant bit of each byte. Past the end it reads zeros.
#[derive(Clone, Copy)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    /// At least the next 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let start = self.offset / 8;
        let word = match self.bytes.get(start..start + 8) {
            Some(word) => u64::from_le_bytes(word.try_into().expect("the range is 8 bytes")),
            None => last_word(self.bytes, start),
        };
        word >> (self.offset % 8)
    }

    #[inline(always)]
    fn fixed(&mut self, width: u8) -> u64 {
        let value = self.peek() & ((1 << width) - 1);
        self.offset += usize::from(width);
        value
    }

    /// A number in chunks of `width` bits, whose top bit says that another follows.
    #[inline(always)]
    pub fn variable(&mut self, width: u8) -> u64 {
        self.field(Encoding::variable(width))
    }

    #[inline(always)]
    fn field(&mut self, encoding: Encoding) -> u64 {
        let Encoding { width, mask, more, literal } = encoding;
        let (mut value, mut shift) = (literal, 0u32);
        loop {
            let chunk = self.peek();
            self.offset += usize::from(width);
            value |= (chunk & u64::from(mask)).wrapping_shl(shift);
            if chunk & u64::from(more) == 0 {
                return value;
            }
            shift = shift.wrapping_add(u32::from(width) - 1);
        }
    }

    fn align(&mut self) {
        self.offset = self.offset.next_multiple_of(32);
    }
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    bytes.iter().skip(start).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// How a field is packed. Literals and fields of fixed and of variable width have one form, so that none needs a branch.
#[derive(Clone, Copy)]
struct Encoding {
    /// Of a chunk.
    width: u8,
    /// The bits of a chunk that are the number's, and the one that says that another chunk follows.
    mask: u32,
    more: u32,
    literal: u64,
}

impl Encoding {
    const fn literal(literal: u64) -> Self {
        Self { width: 0, mask: 0, more: 0, literal }
    }

    const fn fixed(width: u8) -> Self {
        Self { width, mask: u32::MAX >> (32 - width), more: 0, literal: 0 }
    }

    #[inline(always)]
    const fn variable(width: u8) -> Self {
        Self { width, mask: (1 << (width - 1)) - 1, more: 1 << (width - 1), literal: 0 }
    }
}

#[derive(Clone, Copy)]
enum Tail {
    None,
    Array(Encoding),
    /// An array of letters, digits, `.` and `_`, in six bits each.
    Name,
    Blob,
}

/// How a kind of record is packed.
#[derive(Clone)]
pub struct Abbreviation {
    code: Encoding,
    fields: Box<[Encoding]>,
    tail: Tail,
}

/// The abbreviations that all blocks of a kind start with.
#[derive(Default)]
pub struct BlockInfo([Vec<Abbreviation>; 32]);

/// A block that has not been read. The offsets count bits.
#[derive(Clone, Copy)]
pub struct Extent {
    pub id: u64,
    width: u8,
    start: usize,
    end: usize,
}

impl Extent {
    /// What follows the magic number. It is padded, but has no record that ends it.
    pub fn top_level(file: &SourceFile) -> Self {
        Self { id: u64::MAX, width: 2, start: 32, end: file.text().len() * 8 }
    }

    pub fn bytes(self) -> Range<usize> {
        self.start / 8..self.end / 8
    }
}

pub enum Entry {
    Record,
    Block(Extent),
    End,
}

/// Its memory is reused for the next.
#[derive(Default)]
pub struct Record {
    pub code: u64,
    pub fields: Vec<u64>,
    /// The latest, in the file's bytes.
    pub blob: Range<usize>,
    /// In bits, for [`Block::record_at`].
    pub offset: usize,
    pub position: Position,
}

impl Record {
    /// Later versions of LLVM add fields at a record's end, and zero is what their absence means.
    #[inline]
    pub fn field(&self, index: usize) -> u64 {
        self.fields.get(index).copied().unwrap_or(0)
    }

    /// The record as a string, with a character in each field.
    pub fn text(&self) -> Vec<u8> {
        self.fields.iter().map(|&field| field as u8).collect()
    }
}

pub struct Block<'a> {
    file: &'a SourceFile,
    bits: Bits<'a>,
    extent: Extent,
    inherited: &'a [Abbreviation],
    own: Vec<Abbreviation>,
}

impl BlockInfo {
    pub fn none() -> &'static Self {
        static NONE: BlockInfo = BlockInfo([const { Vec::new() }; 32]);
        &NONE
    }

    pub fn read(file: &SourceFile, extent: Extent) -> Result<Self> {
        let (mut info, mut record, mut id) = (Self::default(), Record::default(), u64::MAX);
        let mut block = Block::open(file, extent, Self::none());
        loop {
            let entry = block.next(&mut record)?;
            let defined = block.own.drain(..);
            if let Some(list) = info.0.get_mut(id as usize) {
                list.extend(defined);
            }
            match entry {
                Entry::Record if record.code == SET_BLOCK_ID => id = record.field(0),
                Entry::Record | Entry::Block(_) => {}
                Entry::End => return Ok(info),
            }
        }
    }
}

impl<'a> Block<'a> {
    pub fn open(file: &'a SourceFile, extent: Extent, info: &'a BlockInfo) -> Self {
        let inherited = info.0.get(extent.id as usize).map_or(&[][..], Vec::as_slice);
        Self { file, bits: Bits { bytes: file.text(), offset: extent.start }, extent, inherited, own: Vec::new() }
    }

    pub fn file(&self) -> &'a SourceFile {
        self.file
    }

    /// Whether there is room for another block, where only padding may follow the last.
    pub fn has_more(&self) -> bool {
        self.bits.offset + 64 < self.extent.end
    }

    /// Reads a record into `record`, or steps over a block.
    #[inline(always)]
    pub fn next(&mut self, record: &mut Record) -> Result<Entry> {
        loop {
            let mut bits = self.bits;
            (record.offset, record.position) = (bits.offset, self.file.position(bits.offset.min(self.extent.end) / 8));
            let id = bits.fixed(self.extent.width);
            let entry = if id >= UNABBREVIATED {
                let outcome = self.decode(id, &mut bits, record);
                self.bits.offset = bits.offset;
                outcome.map(|()| Some(Entry::Record))
            } else {
                self.bits.offset = bits.offset;
                self.structure(id)
            };
            match entry {
                _ if self.bits.offset > self.extent.end => return Err(damaged("it is cut short").at(record.position)),
                Ok(Some(entry)) => return Ok(entry),
                Ok(None) => {}
                Err(error) => return Err(error.at(record.position)),
            }
        }
    }

    /// Reads what is not a record.
    #[inline(never)]
    fn structure(&mut self, id: u64) -> Result<Option<Entry>> {
        match id {
            END_BLOCK => Ok(Some(Entry::End)),
            ENTER_BLOCK => enter(&mut self.bits).map(|extent| Some(Entry::Block(extent))),
            _ => define(&mut self.bits).map(|abbreviation| self.own.push(abbreviation)).map(|()| None),
        }
    }

    /// Visits the remaining records, and steps over blocks. An error gets its record's place.
    pub fn for_each(&mut self, record: &mut Record, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        loop {
            match self.next(record)? {
                Entry::Record => visit(record).map_err(|error| placed(error, record.position))?,
                Entry::Block(_) => {}
                Entry::End => return Ok(()),
            }
        }
    }

    /// Reads again a record that [`Self::next`] gave.
    pub fn record_at(&self, offset: usize, record: &mut Record) -> Result<()> {
        let mut bits = Bits { offset, ..self.bits };
        (record.offset, record.position) = (offset, self.file.position(offset / 8));
        self.decode(bits.fixed(self.extent.width), &mut bits, record)
    }

    #[inline(always)]
    fn decode(&self, id: u64, bits: &mut Bits, record: &mut Record) -> Result<()> {
        record.fields.clear();
        if id == UNABBREVIATED {
            record.code = bits.variable(6);
            return self.array(Encoding::variable(6), bits, record);
        }
        let index = (id - UNABBREVIATED - 1) as usize;
        let abbreviation = self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()));
        let Abbreviation { code, fields, tail } =
            abbreviation.ok_or_else(|| damaged("a record has no known layout"))?;
        record.code = bits.field(*code);
        for &encoding in fields {
            record.fields.push(bits.field(encoding));
        }
        match *tail {
            Tail::None => {}
            Tail::Array(encoding) => self.array(encoding, bits, record)?,
            Tail::Name => {
                const CHARACTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
                self.array(Encoding::fixed(6), bits, record)?;
                record.fields[fields.len()..].iter_mut().for_each(|it| *it = CHARACTERS[*it as usize].into());
            }
            Tail::Blob => {
                let count = self.length(bits)?;
                bits.align();
                record.blob = bits.offset / 8..bits.offset / 8 + count;
                bits.offset += 8 * count;
                bits.align();
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn array(&self, encoding: Encoding, bits: &mut Bits, record: &mut Record) -> Result<()> {
        for _ in 0..self.length(bits)? {
            record.fields.push(bits.field(encoding));
        }
        Ok(())
    }

    /// Reads a number of items, each of which takes at least a bit.
    #[inline(always)]
    fn length(&self, bits: &mut Bits) -> Result<usize> {
        let count = bits.variable(6) as usize;
        if count <= self.extent.end.saturating_sub(bits.offset) { Ok(count) } else { Err(damaged("it is cut short")) }
    }
}

fn enter(bits: &mut Bits) -> Result<Extent> {
    let (id, width) = (bits.variable(8), bits.variable(4));
    bits.align();
    let (words, start) = (bits.fixed(32) as usize, bits.offset);
    bits.offset += 32 * words;
    match width {
        2..=32 => Ok(Extent { id, width: width as u8, start, end: bits.offset }),
        _ => Err(damaged("a block's header makes no sense")),
    }
}

#[cold]
fn define(bits: &mut Bits) -> Result<Abbreviation> {
    let senseless = || damaged("an abbreviation makes no sense");
    let count = Some(bits.variable(5)).filter(|&count| count <= MOST_STEPS).ok_or_else(senseless)?;
    let (mut fields, mut tail, mut is_array) = (Vec::new(), Tail::None, false);
    for remaining in (0..count).rev() {
        let encoding = match if bits.fixed(1) == 1 { None } else { Some(bits.fixed(3)) } {
            None => Encoding::literal(bits.variable(8)),
            Some(kind @ (1 | 2)) => match (kind, bits.variable(5)) {
                (_, 0) => Encoding::literal(0),
                (1, width @ 1..=32) => Encoding::fixed(width as u8),
                (2, width @ 2..=32) => Encoding::variable(width as u8),
                _ => return Err(senseless()),
            },
            Some(3) if remaining == 1 => {
                is_array = true;
                continue;
            }
            Some(4) if is_array => {
                tail = Tail::Name;
                continue;
            }
            Some(5) if remaining == 0 && !is_array => {
                tail = Tail::Blob;
                continue;
            }
            _ => return Err(senseless()),
        };
        match encoding.width {
            0 if is_array => return Err(senseless()),
            _ if is_array => tail = Tail::Array(encoding),
            _ => fields.push(encoding),
        }
    }
    let (&code, fields) = fields.split_first().ok_or_else(senseless)?;
    Ok(Abbreviation { code, fields: fields.into(), tail })
}

/// A record's fields, taken in order.
pub struct Fields<'r>(pub &'r [u64]);

impl<'r> Fields<'r> {
    #[inline]
    pub fn take(&mut self) -> Result<u64> {
        self.0.split_off_first().copied().ok_or_else(|| damaged("a record is too short"))
    }

    pub fn take_many(&mut self, count: u64) -> Result<&'r [u64]> {
        self.0.split_off(..count as usize).ok_or_else(|| damaged("a record is too short"))
    }

    /// See [`Record::field`].
    #[inline]
    pub fn optional(&mut self) -> u64 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Steps over the two bounds of a range of integers that have this many bits.
    pub fn skip_range(&mut self, width: u64) -> Result<()> {
        let count = if width > 64 { self.take().map(|words| (words & 0xffff_ffff) + (words >> 32))? } else { 2 };
        self.take_many(count).map(drop)
    }
}

/// A signed number has its sign in the lowest bit, and then its magnitude. Negative zero is the least number.
#[inline]
pub fn signed(field: u64) -> i64 {
    match (field & 1, (field >> 1) as i64) {
        (0, magnitude) => magnitude,
        (_, 0) => i64::MIN,
        (_, magnitude) => -magnitude,
    }
}
