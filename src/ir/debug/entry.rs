//! The source's units, types, functions, scopes and variables, as DWARF's debugging information entries less their addresses.

use bstr::BString;
use gimli::{DwAt, DwTag};

use crate::base::{Diagnostic, ErrorKind, IndexVec, Lists, Result, define_index};
use crate::ir::DebugFile;

define_index!(EntryId, "!");

/// How deep entries nest, and a function's scopes.
pub const MOST_DEPTH: u32 = 256;

pub type Entries = IndexVec<EntryId, Entry>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub tag: DwTag,
    /// Exactly the compile units have none.
    pub parent: Option<EntryId>,
    /// Siblings are in the order of their ranks, and then of their numbers.
    pub rank: u32,
    pub attributes: Vec<(DwAt, Attribute)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Flag,
    Unsigned(u64),
    Signed(i64),
    Text(BString),
    File(DebugFile),
    Entry(EntryId),
    /// DWARF's own bytes.
    Expression(Vec<u8>),
}

impl Attribute {
    /// `None` if it takes more than 64 bits.
    pub fn number(number: i128) -> Option<Self> {
        number.try_into().map(Self::Unsigned).or_else(|_| number.try_into().map(Self::Signed)).ok()
    }
}

impl Entry {
    pub fn new(tag: DwTag, parent: Option<EntryId>) -> Self {
        Self { tag, parent, rank: 0, attributes: Vec::new() }
    }

    pub fn with(mut self, name: DwAt, attribute: Attribute) -> Self {
        self.attributes.push((name, attribute));
        self
    }

    pub fn get(&self, name: DwAt) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| *own == name).map(|(_, attribute)| attribute)
    }

    pub fn unsigned(&self, name: DwAt) -> Option<u64> {
        if let Some(&Attribute::Unsigned(number)) = self.get(name) { Some(number) } else { None }
    }

    pub fn entry(&self, name: DwAt) -> Option<EntryId> {
        if let Some(&Attribute::Entry(id)) = self.get(name) { Some(id) } else { None }
    }

    pub fn text(&self, name: DwAt) -> Option<&[u8]> {
        if let Some(Attribute::Text(text)) = self.get(name) { Some(text) } else { None }
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.tag, gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
    }

    /// Whether instructions can be in it.
    pub fn is_scope(&self) -> bool {
        matches!(self.tag, gimli::DW_TAG_subprogram | gimli::DW_TAG_lexical_block)
    }

    pub fn renumber(&mut self, entries: impl Fn(EntryId) -> EntryId, files: impl Fn(DebugFile) -> DebugFile) {
        self.parent = self.parent.map(&entries);
        for (_, attribute) in &mut self.attributes {
            match attribute {
                Attribute::Entry(id) => *id = entries(*id),
                Attribute::File(file) => *file = files(*file),
                _ => {}
            }
        }
    }
}

impl Entries {
    /// Checks an entry that a frontend has written, whose parent is here already.
    pub fn admit(&self, entry: &Entry) -> Result<()> {
        let invalid = |message: &str| Err(Diagnostic::new(ErrorKind::Invalid, message));
        let mut names: Vec<_> = entry.attributes.iter().map(|attribute| attribute.0).collect();
        names.sort_unstable();
        match (entry.tag, entry.parent) {
            _ if let Some([name, _]) = names.array_windows().find(|[a, b]| a == b) => {
                invalid(&format!("`{name}` is given twice"))
            }
            (gimli::DW_TAG_compile_unit, None) => Ok(()),
            (gimli::DW_TAG_compile_unit, Some(_)) => invalid("a `compile_unit` cannot be inside another entry"),
            (_, None) => invalid("this entry is in no `compile_unit`"),
            (gimli::DW_TAG_lexical_block, Some(parent)) if !self[parent].is_scope() => {
                invalid("a `lexical_block` must be inside a `subprogram` or another block")
            }
            (_, Some(parent)) if self.ancestors(parent).nth(MOST_DEPTH as usize - 1).is_some() => {
                Err(Diagnostic::new(ErrorKind::Limit, format!("debug entries nest at most {MOST_DEPTH} deep")))
            }
            _ => Ok(()),
        }
    }

    /// Each entry's children, in order.
    pub fn children(&self) -> Lists<EntryId, EntryId> {
        let mut order: Vec<EntryId> = self.indices().collect();
        order.sort_by_key(|&id| self[id].rank);
        let mut children = Lists::new(self.len());
        for id in order.into_iter().rev() {
            self[id].parent.into_iter().for_each(|parent| children.push(parent, id));
        }
        children
    }

    /// Each unit, followed by all that is in it, parents first.
    pub fn preorder(&self, children: &Lists<EntryId, EntryId>) -> Vec<EntryId> {
        let mut pending: Vec<EntryId> = self.indices().rev().filter(|&id| self[id].parent.is_none()).collect();
        let mut order = Vec::with_capacity(self.len());
        while let Some(id) = pending.pop() {
            order.push(id);
            let first = pending.len();
            pending.extend(children.get(id));
            pending[first..].reverse();
        }
        order
    }

    /// An entry, its parent, and so on up to its unit.
    pub fn ancestors(&self, id: EntryId) -> impl Iterator<Item = EntryId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }
}
