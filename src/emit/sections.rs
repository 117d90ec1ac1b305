//! Which section each definition goes in, and that section's type and flags. Objects and assembly share these rules.
//!
//! A section has the flags that its name implies, as in GNU as, and any that a definition spells out. One with an
//! unknown name and no flags gets what its contents need.

use std::borrow::Cow;

use bstr::ByteSlice;
use object::elf::{self, SectionFlags};
use rustc_hash::FxHashMap;

use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::ir::{Binding, Cell, Data, DataItem, Definition, Module, Stub, Symbol, SymbolId};
use crate::obj::{Section, SectionId};

pub const CONSTANTS: &[u8] = b".rodata";
/// For what is read-only once the loader has relocated it.
pub const RELOCATED_CONSTANTS: &[u8] = b".data.rel.ro";
pub const EXCEPTION_TABLES: &[u8] = b".gcc_except_table";
/// What the gaps in executable sections hold: `int3`.
pub const CODE_PADDING: u8 = 0xCC;

/// What tells sections apart: the name, the comdat group, and for a table the input that its entries come from.
type Key<'a> = (Cow<'a, [u8]>, Option<&'a [u8]>, Option<u32>);

pub struct Plan<'a> {
    /// Each is still empty.
    pub sections: IndexVec<SectionId, Section<'a>>,
    /// Of each function, stub and data definition that is not common.
    pub homes: IndexVec<SymbolId, Option<SectionId>>,
    /// The signature of each section's comdat group.
    pub groups: IndexVec<SectionId, Option<&'a [u8]>>,
    by_key: FxHashMap<Key<'a>, SectionId>,
    /// Whether the name or a definition says what the flags are.
    has_stated_flags: IndexVec<SectionId, bool>,
}

impl<'a> Plan<'a> {
    pub fn new(module: &'a Module, definitions: &[SymbolId]) -> Result<Self> {
        let mut plan = Self {
            sections: IndexVec::new(),
            homes: IndexVec::filled(None, module.symbols.len()),
            groups: IndexVec::new(),
            by_key: FxHashMap::default(),
            has_stated_flags: IndexVec::new(),
        };
        for &id in definitions {
            plan.homes[id] = plan.choose_home(&module.symbols[id])?;
        }
        // Flags may be spelled only at a section's last use, so no definition can be checked any earlier.
        for &id in definitions {
            if let Some(home) = plan.homes[id] {
                plan.admit(home, &module.symbols[id])?;
            }
        }
        Ok(plan)
    }

    /// The section of this name for what goes with `owner`, such as its jump tables. It is added if need be.
    pub fn named(&mut self, name: Cow<'a, [u8]>, owner: &'a Symbol) -> SectionId {
        let is_table = owner.section.as_ref().is_some_and(|section| section.name == *name && section.keeps_contents());
        let key = (name, owner.group.as_ref().map(|group| group.as_slice()), is_table.then_some(owner.input));
        self.find_or_add(key, owner.input)
    }

    /// The section of this name for what belongs to no one definition.
    pub fn shared(&mut self, name: &'static [u8]) -> SectionId {
        self.find_or_add((name.into(), None, None), 0)
    }

    /// Adds a section that no definition goes in, whatever its name.
    pub fn add_apart(&mut self, section: Section<'a>, group: Option<&'a [u8]>) -> SectionId {
        self.has_stated_flags.push(true);
        self.groups.push(group);
        self.sections.push(section)
    }

    fn find_or_add(&mut self, key: Key<'a>, input: u32) -> SectionId {
        self.by_key.get(&key).copied().unwrap_or_else(|| {
            let id = self.add(key.0.clone());
            self.sections[id].input = input;
            self.groups.push(key.1);
            self.by_key.insert(key, id);
            id
        })
    }

    /// Padding in an array of constructors would be a null pointer among them.
    pub fn align(&self, home: SectionId, data: &Data) -> u32 {
        match self.sections[home].kind {
            elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY => data.align.clamp(1, 8),
            _ => data.align.max(1),
        }
    }

    /// The ELF type of a symbol that is not an alias. A section of thread-locals makes thread-locals of all it holds.
    pub fn symbol_kind(&self, id: SymbolId, symbol: &Symbol) -> elf::SymbolType {
        let in_thread_section = self.homes[id].is_some_and(|home| self.sections[home].flags.contains(elf::SHF_TLS));
        match symbol.definition {
            Definition::Stub(Stub::Indirect { .. }) => elf::STT_GNU_IFUNC,
            Definition::Function(_) | Definition::Stub(_) => elf::STT_FUNC,
            _ if symbol.is_thread_local || in_thread_section => elf::STT_TLS,
            Definition::Data(_) => elf::STT_OBJECT,
            _ => elf::STT_NOTYPE,
        }
    }

    fn add(&mut self, name: Cow<'a, [u8]>) -> SectionId {
        let known = Section::implied_by(&name);
        let (kind, flags) = known.unwrap_or((elf::SHT_PROGBITS, SectionFlags(0)));
        self.has_stated_flags.push(known.is_some());
        self.sections.push(Section { name, kind, flags, align: 1, ..Section::default() })
    }

    fn choose_home(&mut self, symbol: &'a Symbol) -> Result<Option<SectionId>> {
        let name: Cow<'a, [u8]> = match (&symbol.definition, &symbol.section) {
            (
                Definition::Undefined | Definition::Alias { .. } | Definition::Assembly(_) | Definition::Label { .. },
                _,
            ) => return Ok(None),
            _ if is_common(symbol) => return Ok(None),
            (_, Some(section)) => match suffix_in_family(&section.name, CONSTANTS) {
                Some(suffix) if needs_loader(symbol) => [RELOCATED_CONSTANTS, suffix].concat().into(),
                _ => section.name.as_slice().into(),
            },
            (Definition::Data(_), None) if symbol.is_large() => Cow::Borrowed(b".lbss"),
            (Definition::Data(data), None) => Cow::Borrowed(match (symbol.is_thread_local, filled_size(data)) {
                (true, 0) => b".tbss",
                (true, _) => b".tdata",
                (false, 0) => b".bss",
                (false, _) => b".data",
            }),
            (Definition::Function(_) | Definition::Stub(_), None) => Cow::Borrowed(b".text"),
        };
        if name.is_empty() || name.contains(&0) {
            return Err(invalid(symbol, "a section's name cannot be empty or hold a zero byte".into()));
        }
        let home = self.named(name, symbol);
        if let Some(letters) = symbol.section.as_ref().and_then(|section| section.flags.as_ref()) {
            self.sections[home].flags |= parse_flags(letters).map_err(|error| error.at(symbol.position))?;
            self.has_stated_flags[home] = true;
        }
        Ok(Some(home))
    }

    /// Makes the section fit for the definition, or says why it cannot be.
    fn admit(&mut self, home: SectionId, symbol: &Symbol) -> Result<()> {
        let section = &mut self.sections[home];
        let (needs, what) = match symbol.definition {
            Definition::Data(_) if symbol.is_thread_local => (elf::SHF_TLS, "thread-local"),
            Definition::Data(_) => (SectionFlags(0), "data"),
            _ => (elf::SHF_EXECINSTR, "executable"),
        };
        if !self.has_stated_flags[home] {
            let access = if needs == elf::SHF_EXECINSTR { needs } else { needs | elf::SHF_WRITE };
            section.flags |= elf::SHF_ALLOC | access;
        }
        let (name, section_name) = (&symbol.name, section.name.as_bstr());
        if !section.flags.contains(needs) {
            let message = format!("`${name}` is {what}, but section `{section_name}` is not");
            return Err(invalid(symbol, message).help("name another section, or give this one the flag (`x` or `T`)"));
        }
        let is_zeros = matches!(&symbol.definition, Definition::Data(data) if filled_size(data) == 0);
        if section.kind == elf::SHT_NOBITS && !is_zeros {
            let message = format!("`${name}` is not all zeros, but section `{section_name}` can hold nothing else");
            return Err(invalid(symbol, message).help("name another section, or none"));
        }
        // The name must stay, since programs find such a section by it, and the loader must be able to write.
        if section.flags.contains(elf::SHF_ALLOC) && !section.flags.contains(elf::SHF_EXECINSTR) && needs_loader(symbol)
        {
            section.flags |= elf::SHF_WRITE;
        }
        Ok(())
    }
}

fn suffix_in_family<'a>(name: &'a [u8], family: &[u8]) -> Option<&'a [u8]> {
    name.strip_prefix(family).filter(|suffix| matches!(suffix, [] | [b'.', ..]))
}

fn parse_flags(letters: &[u8]) -> Result<SectionFlags> {
    letters.iter().try_fold(SectionFlags(0), |flags, letter| {
        let flag = Section::flag(*letter).ok_or_else(|| {
            let message = format!("the section flag `{}` is not supported", letter.escape_ascii());
            Diagnostic::new(ErrorKind::Unsupported, message).help("the flags are a, w, x, T, R, e, l, M and S")
        })?;
        Ok(flags | flag)
    })
}

fn invalid(symbol: &Symbol, message: String) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message).at(symbol.position)
}

/// Whether the linker merges it with others of its name. ELF has that only for global data that all threads share.
pub fn is_common(symbol: &Symbol) -> bool {
    matches!(&symbol.definition, Definition::Data(data) if data.is_common)
        && symbol.binding == Binding::Global
        && !symbol.is_thread_local
}

/// Whether it holds an address, which in a position-independent file only the loader knows.
fn needs_loader(symbol: &Symbol) -> bool {
    let is_address = |item: &DataItem| matches!(item, DataItem::Address { cell: Cell::I64, .. });
    matches!(&symbol.definition, Definition::Data(data) if data.items.iter().any(is_address))
}

/// The size without the items at the end that are all zeros.
pub fn filled_size(data: &Data) -> u64 {
    let count = data.items.iter().rposition(|item| !is_zeros(item)).map_or(0, |last| last + 1);
    data.items[..count].iter().map(DataItem::size).sum()
}

pub fn is_zeros(item: &DataItem) -> bool {
    match item {
        DataItem::Bytes(bytes) => bytes.iter().all(|&byte| byte == 0),
        DataItem::Zeros(_) => true,
        DataItem::Address { .. } | DataItem::Relative { .. } => false,
    }
}

/// The function or data that an alias leads to, and the offset into it.
pub fn resolve_alias(module: &Module, alias: SymbolId) -> Result<(SymbolId, i64)> {
    let (mut id, mut total) = (alias, 0_i64);
    // No chain without a cycle is longer.
    for _ in 0..module.symbols.len() {
        match module.symbols[id].definition {
            Definition::Alias { target, offset } => (id, total) = (target, total.wrapping_add(offset)),
            Definition::Undefined => break,
            _ if is_common(&module.symbols[id]) => break,
            _ => return Ok((id, total)),
        }
    }
    let symbol = &module.symbols[alias];
    Err(invalid(symbol, format!("the alias `${}` must lead to a function, or to data that is not common", symbol.name)))
}
