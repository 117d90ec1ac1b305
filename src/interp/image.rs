//! Gives each symbol an address and each data definition its contents, as a linker and a loader would.

use bstr::{BString, ByteSlice};
use rustc_hash::{FxHashMap, FxHashSet};

use super::fault::invalid;
use super::libc::{self, Supplied};
use super::memory::{Kind, Memory};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::ir::{Binding, Cell, Data, DataItem, Definition, Extension, Module, Section, Symbol, SymbolId};

pub struct Image {
    /// There is one thread, so a thread-local has one address too.
    pub addresses: IndexVec<SymbolId, u64>,
    /// What the interpreter supplies for a symbol that the program does not define.
    pub routines: IndexVec<SymbolId, Option<Supplied>>,
    /// For the address of an `ifunc`, that of the function which its resolver chose.
    pub resolved: FxHashMap<u64, u64>,
}

impl Image {
    pub fn load(module: &Module, memory: &mut Memory, library: &libc::Library) -> Result<Self> {
        let routine = |symbol: &Symbol| libc::routine(&symbol.name).filter(|_| !symbol.is_defined());
        let routines: IndexVec<SymbolId, _> = module.symbols.iter().map(routine).collect();
        let mut addresses = IndexVec::with_capacity(module.symbols.len());
        for (id, symbol) in module.symbols.entries() {
            addresses.push(match &symbol.definition {
                Definition::Data(data) => memory.define(Kind::Data, data.size(), data.align, symbol.position)?,
                Definition::Function(_) => memory.define(Kind::Function(id), 0, 1, symbol.position)?,
                Definition::Alias { .. } => 0,
                Definition::Undefined if let Some(address) = library.variable(&symbol.name) => address,
                Definition::Undefined
                    if symbol.binding == Binding::Weak
                        && routines[id].is_none()
                        && !is_section_bound(module, &symbol.name) =>
                {
                    0
                }
                Definition::Undefined | Definition::Stub(_) | Definition::Assembly(_) | Definition::Label { .. } => {
                    memory.define(Kind::Import(id), 0, 1, symbol.position)?
                }
            });
        }
        for (id, symbol) in module.symbols.entries() {
            let (mut target, mut distance) = (id, 0);
            for _ in 0..module.symbols.len() {
                let Definition::Alias { target: next, offset } = module.symbols[target].definition else { break };
                (target, distance) = (next, offset.wrapping_add(distance));
            }
            if matches!(module.symbols[target].definition, Definition::Alias { .. }) {
                return Err(invalid(format!("`${}` is an alias of itself", symbol.name)).at(symbol.position));
            }
            addresses[id] = u64::wrapping_add_signed(addresses[target], distance);
        }
        let (image, read_only) =
            (Self { addresses, routines, resolved: FxHashMap::default() }, read_only_sections(module));
        for (id, symbol) in module.symbols.entries() {
            if let Definition::Data(data) = &symbol.definition {
                image.fill(memory, image.addresses[id], data).map_err(|error| error.at(symbol.position))?;
                if symbol.section.as_ref().is_some_and(|section| read_only.contains(&section.name)) {
                    memory.make_read_only(image.addresses[id]);
                }
            }
        }
        Ok(image)
    }

    /// Where a call of an address leads.
    pub fn resolve(&self, address: u64) -> u64 {
        self.resolved.get(&address).copied().unwrap_or(address)
    }

    fn fill(&self, memory: &mut Memory, mut address: u64, data: &Data) -> Result<()> {
        for item in &data.items {
            match *item {
                DataItem::Bytes(ref bytes) => memory.write(address, bytes)?,
                DataItem::Zeros(_) => {}
                DataItem::Address { cell, symbol, offset } | DataItem::Relative { cell, symbol, offset } => {
                    let origin = if matches!(item, DataItem::Relative { .. }) { address } else { 0 };
                    let bits = self.addresses[symbol].wrapping_add_signed(offset).wrapping_sub(origin);
                    if cell.extend(bits, Extension::Sign) != bits {
                        let message = format!("an address does not fit in {} bytes", cell.bytes());
                        return Err(Diagnostic::new(ErrorKind::Link, message));
                    }
                    memory.store(cell, address, bits)?;
                }
            }
            address += item.size();
        }
        Ok(())
    }

    /// The addresses in the sections `array` and `array.PRIORITY`, in the order in which a linker lays them out.
    pub fn function_array(&self, module: &Module, memory: &Memory, array: &str) -> Result<Vec<u64>> {
        let mut entries = Vec::new();
        for (id, symbol) in module.symbols.entries() {
            let (Some(section), Definition::Data(data)) = (&symbol.section, &symbol.definition) else { continue };
            let priority = match section.name.strip_prefix(array.as_bytes()) {
                Some([]) => u32::MAX,
                Some([b'.', digits @ ..]) => digits.to_str_lossy().parse().unwrap_or(u32::MAX),
                _ => continue,
            };
            for index in 0..data.size() / 8 {
                entries.push((priority, symbol.position, memory.load(Cell::I64, self.addresses[id] + 8 * index)?));
            }
        }
        entries.sort_by_key(|&(priority, position, _)| (priority, position));
        Ok(entries.into_iter().map(|(.., address)| address).collect())
    }
}

/// The names of the sections that a running program cannot write. Any definition in a section may spell its flags.
fn read_only_sections(module: &Module) -> FxHashSet<&BString> {
    const WRITABLE: [&str; 7] = [".data", ".bss", ".tdata", ".tbss", ".init_array", ".fini_array", ".preinit_array"];
    let sections = || module.symbols.iter().flat_map(|symbol| &symbol.section);
    let writable: FxHashSet<_> = sections().filter(|it| it.spells(b'w')).map(|it| &it.name).collect();
    let is_read_only = |section: &&Section| {
        let is_stated = section.flags.is_some() || section.is_in(".rodata") || section.is_in(".text");
        let is_writable = writable.contains(&section.name) || WRITABLE.iter().any(|family| section.is_in(family));
        section.is_in(".data.rel.ro") || is_stated && !is_writable
    };
    sections().filter(is_read_only).map(|section| &section.name).collect()
}

/// Whether a linker would define the name. Here each definition is an object of its own, so a section has no bounds.
fn is_section_bound(module: &Module, name: &[u8]) -> bool {
    let section = name.strip_prefix(b"__start_").or(name.strip_prefix(b"__stop_"));
    section.is_some_and(|name| module.symbols.iter().flat_map(|it| &it.section).any(|section| section.name == name))
}
