//! The contents of a data definition. The IR keeps only bytes, so the fields are a guess at what reads best.

use std::fmt::{self, Display, Formatter};

use super::names::{Names, Quoted, SymbolName};
use crate::ir::{Data, DataItem};

const BYTES_A_FIELD: usize = 32;
const CHARACTERS_A_FIELD: usize = 96;
/// A definition whose fields are no longer than this together stays on one line.
const SHORT: usize = 100;

/// A symbol and an offset.
pub struct Sum<'a>(pub SymbolName<'a>, pub i64);

impl Display for Sum<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Sum(symbol, 0) => symbol.fmt(out),
            Sum(symbol, offset) => write!(out, "{symbol} + {offset}"),
        }
    }
}

/// What follows the `=`.
pub fn print(out: &mut Vec<u8>, data: &Data, names: &Names) {
    let mut fields = Vec::new();
    for item in &data.items {
        match *item {
            DataItem::Bytes(ref bytes) => add_bytes(&mut fields, bytes),
            DataItem::Zeros(count) => fields.push(format!("z {count}")),
            DataItem::Address { cell, symbol, offset } => {
                fields.push(format!("{} {}", cell.letter(), Sum(names.symbol(symbol), offset)));
            }
            DataItem::Relative { cell, symbol, offset } => {
                fields.push(format!("{} relative {}", cell.letter(), Sum(names.symbol(symbol), offset)));
            }
        }
    }
    put!(out, "align {} {{", data.align);
    if fields.iter().map(|field| field.len() + 2).sum::<usize>() <= SHORT {
        put!(out, "{}{} }}\n", if fields.is_empty() { "" } else { " " }, fields.join(", "));
    } else {
        put!(out, "\n\t{}\n}}\n", fields.join(",\n\t"));
    }
}

fn add_bytes(fields: &mut Vec<String>, bytes: &[u8]) {
    let printable = bytes.iter().filter(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')).count();
    if 4 * printable >= 3 * (bytes.len().max(2) - 1) {
        let (text, terminator) = bytes.strip_suffix(b"\0").map_or((bytes, None), |text| (text, Some("b 0".into())));
        fields.extend(text.chunks(CHARACTERS_A_FIELD).map(|text| format!("b {}", Quoted(text))).chain(terminator));
        return;
    }
    for chunk in bytes.chunks(BYTES_A_FIELD) {
        let (letter, numbers): (_, Vec<_>) = match chunk.as_chunks() {
            (words, []) => ('w', words.iter().map(|&word| i32::from_le_bytes(word).to_string()).collect()),
            _ => ('b', chunk.iter().map(u8::to_string).collect()),
        };
        fields.push(format!("{letter} {}", numbers.join(" ")));
    }
}
