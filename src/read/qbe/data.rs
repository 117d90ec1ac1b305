//! The contents of a data definition.

use super::cursor::Cursor;
use super::symbols::{Symbols, Use};
use super::{invalid, types};
use crate::base::Result;
use crate::ir::{Cell, Data, DataItem, limits};

const DEFAULT_ALIGNMENT: u32 = 8;

/// Joins neighbouring numbers and strings into one item, and neighbouring `z`s into another.
#[derive(Default)]
struct Items {
    done: Vec<DataItem>,
    bytes: Vec<u8>,
}

impl Items {
    fn flush(&mut self) {
        if !self.bytes.is_empty() {
            self.bytes.shrink_to_fit();
            self.done.push(DataItem::Bytes(std::mem::take(&mut self.bytes)));
        }
    }

    fn push(&mut self, item: DataItem) {
        self.flush();
        match (self.done.last_mut(), item) {
            (_, DataItem::Zeros(0)) => {}
            (Some(DataItem::Zeros(earlier)), DataItem::Zeros(count)) => *earlier += count,
            (_, item) => self.done.push(item),
        }
    }
}

/// What follows the `=`.
pub fn read<'a>(cursor: &mut Cursor<'a>, symbols: &mut Symbols<'a>) -> Result<Data> {
    let align = types::alignment(cursor)?.unwrap_or(DEFAULT_ALIGNMENT);
    let start = cursor.position();
    cursor.expect(b'{')?;
    let (mut items, mut zeros) = (Items::default(), 0u64);
    while !cursor.eat(b'}') {
        if let Some(cell) = types::cell(cursor) {
            if !item(cursor, cell, &mut items, symbols)? {
                return Err(cursor.expected("a number, a string or a symbol"));
            }
            while item(cursor, cell, &mut items, symbols)? {}
        } else if cursor.eat_word("t") {
            items.bytes.extend(cursor.extended_float()?.to_le_bytes());
            while !matches!(cursor.peek(), b',' | b'}') {
                items.bytes.extend(cursor.extended_float()?.to_le_bytes());
            }
        } else if cursor.eat_word("z") {
            loop {
                let (position, count) = (cursor.position(), cursor.count()?);
                zeros = limits::DATA_SIZE.check(zeros.saturating_add(count)).map_err(|error| error.at(position))?;
                items.push(DataItem::Zeros(count));
                if !cursor.at_integer() {
                    break;
                }
            }
        } else {
            let error = cursor.expected("a field's type (`b`, `h`, `w`, `l`, `s`, `d` or `z`) or `}`");
            return Err(error.help("spaces separate the items of a field, as in `{ w 1 2, b \"text\" }`"));
        }
        cursor.separator(b'}')?;
    }
    items.flush();
    items.done.shrink_to_fit();
    let data = Data { align, items: items.done, ..Data::default() };
    limits::DATA_SIZE.check(data.size()).map_err(|error| error.at(start))?;
    Ok(data)
}

/// Reads one item if one comes next, and says whether it did.
#[inline]
fn item<'a>(cursor: &mut Cursor<'a>, cell: Cell, items: &mut Items, symbols: &mut Symbols<'a>) -> Result<bool> {
    if cursor.at_number() {
        let len = items.bytes.len() + cell.bytes() as usize;
        items.bytes.extend_from_slice(&cursor.number()?.to_le_bytes());
        items.bytes.truncate(len);
    } else if cursor.peek() == b'"' {
        cursor.string(&mut items.bytes)?;
    } else if matches!(cursor.peek(), b'$' | b'r') {
        items.push(address(cursor, cell, symbols)?);
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn address<'a>(cursor: &mut Cursor<'a>, cell: Cell, symbols: &mut Symbols<'a>) -> Result<DataItem> {
    let start = cursor.position();
    let is_relative = cursor.eat_word("relative");
    let position = cursor.position();
    let symbol = symbols.refer(cursor)?;
    symbols.note_use(symbol, Use { position, is_thread_local: false, is_extern: false });
    let offset = offset(cursor)?;
    match cell {
        Cell::I32 | Cell::I64 if is_relative => Ok(DataItem::Relative { cell, symbol, offset }),
        _ if is_relative => Err(invalid("a relative address needs a `w` or `l` field", start)),
        Cell::F32 => Ok(DataItem::Address { cell: Cell::I32, symbol, offset }),
        Cell::F64 => Ok(DataItem::Address { cell: Cell::I64, symbol, offset }),
        _ => Ok(DataItem::Address { cell, symbol, offset }),
    }
}

/// An optional `+ N` after a symbol.
pub fn offset(cursor: &mut Cursor) -> Result<i64> {
    Ok(if cursor.eat(b'+') { cursor.integer()? as i64 } else { 0 })
}
