//! The names that a text defines and uses.

use std::ops::{Index, IndexMut, Range};

use bstr::ByteSlice;
use object::elf::{self, SymbolBind, SymbolType, SymbolVisibility};
use rustc_hash::FxHashMap;

use super::expression::Expression;
use super::section::Mark;
use super::{Assembler, Outcome};
use crate::base::IndexVec;
use crate::obj::SymbolId;

#[derive(Clone, Debug, Default)]
pub enum Meaning {
    #[default]
    Undefined,
    Label(Mark),
    Equated(Expression),
    Common {
        align: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Symbol {
    /// Empty for a numbered label, and for the earlier values of a name that was set again.
    pub name: Vec<u8>,
    pub meaning: Meaning,
    /// If a directive gave one.
    pub binding: Option<SymbolBind>,
    pub visibility: SymbolVisibility,
    pub kind: SymbolType,
    pub size: Option<(Expression, Range<usize>)>,
    /// Some expression names it.
    pub is_used: bool,
    /// The statement that defines it.
    pub span: Range<usize>,
}

impl Symbol {
    pub fn is_public(&self) -> bool {
        self.binding.is_some_and(|binding| binding != elf::STB_LOCAL)
    }

    pub fn is_defined(&self) -> bool {
        !matches!(self.meaning, Meaning::Undefined)
    }
}

#[derive(Default)]
pub struct Symbols {
    pub all: IndexVec<SymbolId, Symbol>,
    by_name: FxHashMap<Vec<u8>, SymbolId>,
    /// For each number, what `1b` and `1f` mean.
    numbered: FxHashMap<Vec<u8>, [Option<SymbolId>; 2]>,
}

impl Symbols {
    fn add(&mut self, name: &[u8]) -> SymbolId {
        self.all.push(Symbol {
            name: name.to_vec(),
            meaning: Meaning::Undefined,
            binding: None,
            visibility: elf::STV_DEFAULT,
            kind: elf::STT_NOTYPE,
            size: None,
            is_used: false,
            span: 0..0,
        })
    }

    pub fn named(&mut self, name: &[u8]) -> SymbolId {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            let id = self.add(name);
            self.by_name.insert(name.to_vec(), id);
            id
        })
    }

    pub fn is_defined(&self, name: &[u8]) -> bool {
        self.by_name.get(name).is_some_and(|&id| self[id].is_defined())
    }

    pub fn numbered(&mut self, digits: &[u8], is_forward: bool) -> Outcome<SymbolId> {
        match self.numbered.get(digits).and_then(|both| both[usize::from(is_forward)]) {
            Some(id) => Ok(id),
            None if is_forward => {
                let id = self.add(b"");
                Ok(*self.numbered.entry(digits.to_vec()).or_default()[1].insert(id))
            }
            None => Err(format!("no label `{}:` comes before this, within the template", digits.as_bstr())),
        }
    }
}

impl Index<SymbolId> for Symbols {
    type Output = Symbol;

    fn index(&self, id: SymbolId) -> &Symbol {
        &self.all[id]
    }
}

impl IndexMut<SymbolId> for Symbols {
    fn index_mut(&mut self, id: SymbolId) -> &mut Symbol {
        &mut self.all[id]
    }
}

impl Assembler {
    /// A label with no name, at the next byte.
    pub(super) fn here(&mut self) -> SymbolId {
        let id = self.symbols.add(b"");
        self.symbols[id].meaning = Meaning::Label(self.mark());
        id
    }

    pub(super) fn define_label(&mut self, name: &[u8]) -> Outcome<()> {
        let id = if name.iter().all(u8::is_ascii_digit) {
            let id = self.symbols.numbered(name, true)?;
            self.symbols.numbered.insert(name.to_vec(), [Some(id), None]);
            id
        } else {
            self.symbols.named(name)
        };
        self.define(id, Meaning::Label(self.mark()))
    }

    pub(super) fn define(&mut self, id: SymbolId, meaning: Meaning) -> Outcome<()> {
        let symbol = &mut self.symbols[id];
        if symbol.is_defined() {
            return Err(format!("`{}` is defined twice", symbol.name.as_bstr()));
        }
        (symbol.meaning, symbol.span) = (meaning, self.span.clone());
        Ok(())
    }

    /// `name = value`. What has used the name so far keeps its earlier value.
    pub(super) fn equate(&mut self, name: &[u8], value: Expression) -> Outcome<()> {
        let value = self.number(&value).map_or(value, Expression::number);
        let mut id = self.symbols.named(name);
        if let Meaning::Equated(_) = self.symbols[id].meaning {
            let successor = Symbol { meaning: Meaning::Undefined, ..self.symbols[id].clone() };
            (self.symbols[id].name, self.symbols[id].binding) = (Vec::new(), None);
            id = self.symbols.all.push(successor);
            self.symbols.by_name.insert(name.to_vec(), id);
        }
        self.define(id, Meaning::Equated(value))
    }

    /// From one label to another, if that is known.
    pub(super) fn distance(&self, from: SymbolId, to: SymbolId) -> Option<i64> {
        let (Meaning::Label(from), Meaning::Label(to)) = (&self.symbols[from].meaning, &self.symbols[to].meaning)
        else {
            return None;
        };
        let section = &self.sections[from.section];
        (from.section == to.section).then(|| section.distance(*from, *to))?
    }
}
