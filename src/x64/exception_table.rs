//! A function's table of call sites, which its unwind information points to as its language-specific data.
//!
//! With a personality, it has the layout that the personalities of GCC, LLVM and Rust read. Without one it is the
//! runtime's, as `docs/control.md` describes it: each return address, with its landing pad and its roots.

use gimli::leb128::write::Leb128;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::assembler::{Label, TableItem};
use crate::ir::{Clause, Function, List, SymbolId, Value};

/// A call as it was written out.
pub struct Site {
    pub start: Label,
    pub end: Label,
    pub pad: Option<Label>,
    pub action: u32,
    /// Runs of words: how far from the canonical frame address each starts, and how many it has.
    pub roots: Vec<(i32, u32)>,
    /// Whether a call that has no site comes after it, and before the next one that has.
    pub precedes_plain_call: bool,
}

/// What a function's landing pads stop for.
#[derive(Default)]
pub struct Actions {
    /// Selectors count them from 1. `None` stands for any type.
    types: IndexSet<Option<SymbolId>, FxBuildHasher>,
    /// Each is a list of selectors that ends with zero. Its own selector is the complement of its offset.
    filters: Vec<u8>,
    filter_offsets: FxHashMap<Vec<u32>, usize>,
    /// Each is a selector, and then 1 if another record follows it.
    records: Vec<u8>,
    chains: FxHashMap<Vec<i64>, u32>,
}

impl Actions {
    /// The selector for catching a type.
    pub fn type_id(&mut self, function: &Function, info: Value) -> u32 {
        1 + self.types.insert_full(function.as_symbol(info)).0 as u32
    }

    /// One more than the offset of a landing pad's first record, or zero if it only cleans up.
    pub fn action(&mut self, function: &Function, clauses: List, is_cleanup: bool) -> u32 {
        let selector = |clause| match clause {
            Clause::Catch(info) => i64::from(self.type_id(function, info)),
            Clause::Filter(types) => self.filter(function, types),
        };
        let mut chain: Vec<i64> = function.clauses(clauses).map(selector).collect();
        if chain.is_empty() {
            return 0;
        }
        chain.extend(is_cleanup.then_some(0));
        *self.chains.entry(chain).or_insert_with_key(|chain| {
            let start = self.records.len();
            for (index, &selector) in chain.iter().enumerate() {
                self.records.extend(Leb128::signed(selector).bytes());
                self.records.push(u8::from(index + 1 < chain.len()));
            }
            1 + start as u32
        })
    }

    fn filter(&mut self, function: &Function, types: &[Value]) -> i64 {
        let selectors = types.iter().map(|&info| self.type_id(function, info)).collect();
        let offset = *self.filter_offsets.entry(selectors).or_insert_with_key(|selectors| {
            let start = self.filters.len();
            for &selector in selectors.iter().chain(&[0]) {
                self.filters.extend(Leb128::unsigned(selector.into()).bytes());
            }
            start
        });
        !(offset as i64)
    }
}

/// A table's items, and how many bytes they take.
#[derive(Default)]
struct Items {
    list: Vec<TableItem>,
    size: u64,
}

impl Items {
    fn bytes(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        match self.list.last_mut() {
            Some(TableItem::Bytes(last)) => last.extend(bytes),
            _ => self.list.push(TableItem::Bytes(bytes.into())),
        }
    }

    fn number(&mut self, number: u64) {
        self.bytes(Leb128::unsigned(number).bytes());
    }

    /// Four bytes, which are zero for `None`.
    fn word(&mut self, item: Option<TableItem>) {
        let Some(item) = item else { return self.bytes(&[0; 4]) };
        self.size += 4;
        self.list.push(item);
    }

    fn append(&mut self, other: Items) {
        self.size += other.size;
        self.list.extend(other.list);
    }
}

/// `code` is the function's start and end. A personality ends the program at a call that no entry covers, so a stretch
/// between two sites gets one if it calls: before the first site, that is if `starts_with_plain_call`.
pub fn for_personality(
    code: [Label; 2],
    starts_with_plain_call: bool,
    sites: &[Site],
    actions: &Actions,
) -> Vec<TableItem> {
    let mut entries = Items::default();
    let mut entry = |start: Label, end: Label, pad: Option<Label>, action: u32| {
        entries.word(Some(TableItem::Distance(code[0], start)));
        entries.word(Some(TableItem::Distance(start, end)));
        entries.word(pad.map(|pad| TableItem::Distance(code[0], pad)));
        entries.number(action.into());
    };
    let mut gap = starts_with_plain_call.then_some(code[0]);
    for site in sites {
        gap.into_iter().for_each(|start| entry(start, site.start, None, 0));
        entry(site.start, site.end, site.pad, site.action);
        gap = site.precedes_plain_call.then_some(site.end);
    }
    gap.into_iter().for_each(|start| entry(start, code[1], None, 0));

    let mut body = Items::default();
    body.bytes(&[gimli::DW_EH_PE_udata4.0]);
    body.number(entries.size);
    body.append(entries);
    body.bytes(&actions.records);
    actions.types.iter().rev().for_each(|symbol| body.word(symbol.map(TableItem::Indirect)));

    // Landing pads count from the function's start, and types backwards from the end of `body`.
    let mut table = Items::default();
    table.bytes(&[gimli::DW_EH_PE_omit.0]);
    if actions.records.is_empty() && actions.types.is_empty() {
        table.bytes(&[gimli::DW_EH_PE_omit.0]);
    } else {
        table.bytes(&[(gimli::DW_EH_PE_indirect | gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4).0]);
        table.number(body.size);
    }
    table.append(body);
    table.bytes(&actions.filters);
    table.list
}

pub fn for_runtime(start: Label, sites: &[Site]) -> Vec<TableItem> {
    let (mut table, mut runs) = (Items::default(), Vec::new());
    table.bytes(&(sites.len() as u32).to_le_bytes());
    for site in sites {
        table.word(Some(TableItem::Distance(start, site.end)));
        table.word(site.pad.map(|pad| TableItem::Distance(start, pad)));
        table.bytes([runs.len(), site.roots.len()].map(|count| (count as u32).to_le_bytes()).as_flattened());
        runs.extend(site.roots.iter().map(|&(offset, words)| [offset.to_le_bytes(), words.to_le_bytes()]));
    }
    table.bytes(runs.as_flattened().as_flattened());
    table.list
}
