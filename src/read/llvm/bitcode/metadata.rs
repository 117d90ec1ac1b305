//! Numbers the strings, values and nodes in a block of metadata, and notes where each is.

use rustc_hash::FxHashMap;

use super::codes::metadata as code;
use super::damaged;
use super::stream::{Bits, Block, Record};
use crate::base::Result;

/// The kinds of attachment that LLVM gives a fixed number.
pub const DBG: u64 = 0;
pub const PROF: u64 = 2;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Text(&'a [u8]),
    /// The numbers of a type and of a value.
    Value {
        ty: u64,
        number: u64,
    },
    /// Where its record is.
    Node(usize),
}

#[derive(Default)]
pub struct Table<'a> {
    pub items: Vec<Item<'a>>,
    /// The numbers of the members of `!llvm.module.flags`.
    pub module_flags: Vec<u64>,
    /// For the number of a variable, the numbers of its `!dbg`.
    pub debug_nodes: FxHashMap<u64, Vec<u64>>,
    /// It has been read to its end, so it knows all its abbreviations.
    pub block: Option<Block<'a>>,
}

impl<'a> Table<'a> {
    pub fn read(block: Option<Block<'a>>) -> Result<Self> {
        let Some(mut block) = block else { return Ok(Self::default()) };
        let (mut table, bytes) = (Self::default(), block.file().text());
        let mut names_flags = false;
        block.for_each(&mut Record::default(), |record| {
            match record.code {
                code::STRINGS => table.add_strings(record, &bytes[record.blob.clone()])?,
                code::VALUE => table.items.push(Item::Value { ty: record.field(0), number: record.field(1) }),
                code::GLOBAL_ATTACHMENTS => {
                    let (pairs, _) = record.fields.get(1..).unwrap_or_default().as_chunks();
                    let nodes = pairs.iter().filter(|&&[kind, _]| kind == DBG).map(|&[_, node]| node);
                    table.debug_nodes.entry(record.field(0)).or_default().extend(nodes);
                }
                code::NAME => names_flags = record.fields.iter().copied().eq(b"llvm.module.flags".map(u64::from)),
                code::NAMED_TUPLE if names_flags => table.module_flags = record.fields.to_vec(),
                code::NAMED_TUPLE | code::KIND | code::INDEX_OFFSET | code::INDEX => {}
                _ => table.items.push(Item::Node(record.offset)),
            }
            Ok(())
        })?;
        Ok(Self { block: Some(block), ..table })
    }

    /// The blob has all the lengths, and then all the characters.
    fn add_strings(&mut self, record: &Record, blob: &'a [u8]) -> Result<()> {
        let misfit = || damaged("the strings of metadata do not fit their record");
        let (lengths, mut characters) = blob.split_at_checked(record.field(1) as usize).ok_or_else(misfit)?;
        if record.field(0) > 2 * lengths.len() as u64 {
            return Err(misfit());
        }
        let mut lengths = Bits::new(lengths);
        for _ in 0..record.field(0) {
            self.items.push(Item::Text(characters.split_off(..lengths.variable(6) as usize).ok_or_else(misfit)?));
        }
        Ok(())
    }
}
