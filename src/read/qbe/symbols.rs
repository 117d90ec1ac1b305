//! The symbols of one file: their names, their linkage, and what their uses say about them.

use std::borrow::Cow;

use bstr::{BString, ByteSlice};
use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::invalid;
use crate::base::{Diagnostic, IndexVec, Position, Result};
use crate::ir::{Binding, DataItem, Definition, Section, Stub, Symbol, SymbolId, Visibility};

/// The words before a definition.
#[derive(Default)]
pub struct Linkage {
    pub is_exported: bool,
    pub is_weak: bool,
    pub is_hidden: bool,
    pub is_protected: bool,
    pub is_common: bool,
    pub is_thread_local: bool,
    pub is_initial_exec: bool,
    pub section: Option<Section>,
    pub group: Option<BString>,
}

impl Linkage {
    pub fn read(cursor: &mut Cursor) -> Result<Self> {
        let mut linkage = Self::default();
        loop {
            let word = cursor.peek_word();
            let flag = match word.text {
                b"export" => &mut linkage.is_exported,
                b"weak" => &mut linkage.is_weak,
                b"hidden" => &mut linkage.is_hidden,
                b"protected" => &mut linkage.is_protected,
                b"comdat" if linkage.group.is_some() => {
                    return Err(cursor.error("a definition can have only one `comdat`"));
                }
                b"comdat" => {
                    cursor.skip_word(word);
                    linkage.group = Some(cursor.quoted_name()?.into());
                    continue;
                }
                b"common" => &mut linkage.is_common,
                b"initialexec" => &mut linkage.is_initial_exec,
                b"thread" => &mut linkage.is_thread_local,
                b"section" if linkage.section.is_some() => {
                    return Err(cursor.error("a definition can have only one `section`"));
                }
                b"section" => {
                    cursor.skip_word(word);
                    let section = section(cursor)?;
                    linkage.is_thread_local |= section.is_thread_local();
                    linkage.section = Some(section);
                    continue;
                }
                _ => return Ok(linkage),
            };
            *flag = true;
            cursor.skip_word(word);
        }
    }
}

fn section(cursor: &mut Cursor) -> Result<Section> {
    let mut section = Section { name: cursor.quoted_name()?.into(), flags: None };
    if cursor.peek() == b'"' {
        cursor.string(section.flags.insert(Default::default()))?;
    }
    Ok(section)
}

/// How one place refers to a symbol.
#[derive(Clone, Copy)]
pub struct Use {
    pub position: Position,
    pub is_thread_local: bool,
    pub is_extern: bool,
}

/// What is known of a symbol beside its entry in the module.
#[derive(Clone, Copy, Default)]
struct Mentions {
    /// It has a definition, or else a `declare`.
    is_introduced: bool,
    first_plain_use: Option<Position>,
    first_thread_use: Option<Position>,
}

#[derive(Default)]
pub struct Symbols<'a> {
    pub all: IndexVec<SymbolId, Symbol>,
    mentions: IndexVec<SymbolId, Mentions>,
    by_name: FxHashMap<Cow<'a, [u8]>, SymbolId>,
}

impl<'a> Symbols<'a> {
    pub fn with_capacity(count: usize) -> Self {
        let by_name = FxHashMap::with_capacity_and_hasher(count, Default::default());
        Self { all: IndexVec::with_capacity(count), mentions: IndexVec::with_capacity(count), by_name }
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    pub fn intern(&mut self, name: Cow<'a, [u8]>, position: Position) -> SymbolId {
        *self.by_name.entry(name).or_insert_with_key(|name| {
            self.mentions.push(Mentions::default());
            self.all.push(Symbol::undefined(name[..].into(), position))
        })
    }

    /// Reads a name that is used outside any function.
    pub fn refer(&mut self, cursor: &mut Cursor<'a>) -> Result<SymbolId> {
        let position = cursor.position();
        Ok(self.intern(cursor.symbol_name()?, position))
    }

    /// Reads the name of a definition or declaration.
    pub fn introduce(&mut self, cursor: &mut Cursor<'a>, linkage: Linkage) -> Result<SymbolId> {
        let position = cursor.position();
        let id = self.refer(cursor)?;
        let symbol = &mut self.all[id];
        if std::mem::replace(&mut self.mentions[id].is_introduced, true) {
            return Err(invalid(format!("`${}` is defined or declared twice", symbol.name), position)
                .label(symbol.position, "the first is here"));
        }
        symbol.binding = match linkage {
            Linkage { is_weak: true, .. } => Binding::Weak,
            Linkage { is_exported: false, is_hidden: false, is_protected: false, is_common: false, .. } => {
                Binding::Local
            }
            _ => Binding::Global,
        };
        symbol.visibility = match linkage {
            Linkage { is_hidden: true, .. } => Visibility::Hidden,
            Linkage { is_protected: true, .. } => Visibility::Protected,
            _ => Visibility::Default,
        };
        (symbol.group, symbol.is_initial_exec) = (linkage.group, linkage.is_initial_exec);
        (symbol.is_thread_local, symbol.section, symbol.position) =
            (linkage.is_thread_local, linkage.section, position);
        Ok(id)
    }

    pub fn add_nameless(&mut self, symbol: Symbol) {
        self.all.push(symbol);
        self.mentions.push(Mentions { is_introduced: true, ..Mentions::default() });
    }

    /// Whether [`Self::note_use`] would learn nothing, because the use only agrees with a definition.
    #[inline]
    pub fn is_routine(&self, id: SymbolId, used: Use) -> bool {
        let symbol = &self.all[id];
        self.mentions[id].is_introduced
            && !used.is_extern
            && symbol.is_thread_local == used.is_thread_local
            && !matches!(symbol.definition, Definition::Alias { .. })
    }

    pub fn note_use(&mut self, id: SymbolId, used: Use) {
        let (symbol, mentions) = (&mut self.all[id], &mut self.mentions[id]);
        let first = if used.is_thread_local { &mut mentions.first_thread_use } else { &mut mentions.first_plain_use };
        *first = Some(first.map_or(used.position, |first| first.min(used.position)));
        if !mentions.is_introduced {
            symbol.position = symbol.position.min(used.position);
        }
        if used.is_extern {
            symbol.visibility = symbol.visibility.max(Visibility::Interposable);
        }
    }

    /// Renumbers the symbols so that definitions are in the order of the text, which is how they will be laid out.
    /// Gives each symbol's new number.
    pub fn sort(&mut self) -> IndexVec<SymbolId, SymbolId> {
        let mut order: Vec<_> =
            self.all.entries().map(|(id, symbol)| (!self.mentions[id].is_introduced, symbol.position, id)).collect();
        order.sort();
        let mut renumbered = IndexVec::filled(SymbolId::new(0), order.len());
        for (index, &(.., old)) in order.iter().enumerate() {
            renumbered[old] = SymbolId::new(index);
        }
        if renumbered.entries().all(|(old, &new)| old == new) {
            return renumbered;
        }
        self.mentions = order.iter().map(|&(.., old)| self.mentions[old]).collect();
        self.all = order.iter().map(|&(.., old)| self.all[old].take()).collect();
        self.by_name.values_mut().for_each(|id| *id = renumbered[*id]);
        for symbol in self.all.iter_mut() {
            match &mut symbol.definition {
                Definition::Alias { target, .. } | Definition::Stub(Stub::Indirect { resolver: target }) => {
                    *target = renumbered[*target]
                }
                Definition::Assembly(own) => own.symbols.iter_mut().for_each(|symbol| *symbol = renumbered[*symbol]),
                Definition::Data(data) => {
                    for item in &mut data.items {
                        if let DataItem::Address { symbol, .. } | DataItem::Relative { symbol, .. } = item {
                            *symbol = renumbered[*symbol];
                        }
                    }
                }
                _ => {}
            }
        }
        renumbered
    }

    /// Settles what only the whole file shows.
    pub fn finish(mut self) -> Result<IndexVec<SymbolId, Symbol>> {
        resolve_aliases(&mut self.all)?;
        for (symbol, mentions) in self.all.iter_mut().zip(self.mentions.iter()) {
            if !symbol.is_defined() {
                symbol.is_thread_local |= mentions.first_thread_use.is_some();
            }
            let wrong_use = if symbol.is_thread_local { mentions.first_plain_use } else { mentions.first_thread_use };
            if let Some(position) = wrong_use {
                let origin = mentions.first_thread_use.filter(|_| !symbol.is_defined()).unwrap_or(symbol.position);
                return Err(thread_mismatch(symbol, origin, position));
            }
        }
        Ok(self.all)
    }
}

fn thread_mismatch(symbol: &Symbol, origin: Position, position: Position) -> Diagnostic {
    let name = symbol.name.as_bstr();
    if symbol.is_thread_local {
        invalid(format!("`${name}` is thread-local, so it has no fixed address"), position)
            .label(origin, "it is thread-local here")
            .help(format!("in a function, write `thread ${name}`"))
    } else {
        invalid(format!("`${name}` is not thread-local"), position)
            .label(origin, "it is defined here")
            .help("define it with `thread data`, or use it without `thread`")
    }
}

/// Points each alias straight at a function or data, and makes it thread-local if that is.
fn resolve_aliases(symbols: &mut IndexVec<SymbolId, Symbol>) -> Result<()> {
    let mut chain = Vec::new();
    for start in symbols.indices() {
        let mut end = start;
        while let Definition::Alias { target, offset } = symbols[end].definition {
            chain.push((end, offset));
            if chain.len() > symbols.len() {
                return Err(invalid(
                    format!("the alias `${}` leads to itself", symbols[end].name),
                    symbols[end].position,
                ));
            }
            if !symbols[target].is_defined() {
                let (alias, target) = (&symbols[end], &symbols[target].name);
                let message =
                    format!("the alias `${}` names `${target}`, which this module does not define", alias.name);
                return Err(invalid(message, alias.position));
            }
            end = target;
        }
        let mut total = 0i64;
        while let Some((alias, offset)) = chain.pop() {
            total = total.wrapping_add(offset);
            symbols[alias].definition = Definition::Alias { target: end, offset: total };
            symbols[alias].is_thread_local = symbols[end].is_thread_local;
        }
    }
    Ok(())
}
