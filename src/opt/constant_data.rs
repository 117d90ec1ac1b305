//! What data in a read-only section holds.

use super::Exposure;
use super::program::is_final;
use crate::base::{BitSet, Budget};
use crate::ir::{Cell, Data, DataItem, Definition, Inst, Module, Section, SymbolId, Wide};

/// How many of a definition's items are passed on the way to one load's bytes.
const MOST_ITEMS: Budget<usize> = Budget::new(512, 1..=50_000);

pub struct ConstantData {
    /// The definitions whose bytes are the same whenever the program runs.
    constant: BitSet<SymbolId>,
    /// The symbols that code can name wherever data does. An import may be in reach only of the loader.
    nameable: BitSet<SymbolId>,
}

pub enum Constant {
    Bits(Wide),
    Leaf(Inst),
}

impl ConstantData {
    pub fn new(module: &Module, exposure: Exposure) -> Self {
        let is_read_only = |section: &Section| section.is_in(".rodata");
        let mut constant = BitSet::new(module.symbols.len());
        // One definition's flags hold for all that share its section.
        if !module.symbols.iter().flat_map(|symbol| &symbol.section).any(|it| is_read_only(it) && it.spells(b'w')) {
            for (id, symbol) in module.symbols.entries() {
                if symbol.section.as_ref().is_some_and(is_read_only) && is_final(symbol, exposure) {
                    constant.insert(id);
                }
            }
        }
        let mut nameable = BitSet::new(module.symbols.len());
        for (id, _) in module.symbols.entries().filter(|(_, symbol)| symbol.is_defined() && !symbol.is_thread_local) {
            nameable.insert(id);
        }
        Self { constant, nameable }
    }

    #[inline]
    pub fn get<'m>(&self, module: &'m Module, symbol: SymbolId) -> Option<&'m Data> {
        match &module.symbols[Some(symbol).filter(|&id| self.constant.contains(id))?].definition {
            Definition::Data(data) => Some(data),
            _ => None,
        }
    }

    /// What a cell holds, unless that is part of an address.
    pub fn read(&self, data: &Data, offset: i64, cell: Cell) -> Option<Constant> {
        let (mut skipped, size) = (u64::try_from(offset).ok()?, cell.bytes() as usize);
        let (mut bytes, mut filled) = ([0; Wide::BYTES], 0);
        for item in data.items.iter().take(MOST_ITEMS.get()) {
            if let Some(rest) = skipped.checked_sub(item.size()) {
                skipped = rest;
                continue;
            }
            let count = (item.size() - skipped).min((size - filled) as u64) as usize;
            match *item {
                DataItem::Bytes(ref own) => bytes[filled..][..count].copy_from_slice(&own[skipped as usize..][..count]),
                DataItem::Zeros(_) => {}
                DataItem::Address { cell: Cell::I64, symbol, offset }
                    if (cell, skipped, filled) == (Cell::I64, 0, 0) =>
                {
                    return self.nameable.contains(symbol).then_some(Constant::Leaf(Inst::Address { symbol, offset }));
                }
                _ => return None,
            }
            (skipped, filled) = (0, filled + count);
            if filled == size {
                return Some(Constant::Bits(Wide::from_bytes(&bytes)));
            }
        }
        None
    }
}
