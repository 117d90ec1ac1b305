//! Debug information's tables, as sections of an object or as bytes for assembly.

use gimli::write::{Relocation, Writer as _};
use object::elf;
use rustc_hash::FxHashMap;

use super::addresses::{Addresses, Described, Label, Labels};
use super::{Lines, PlacedCode, debug_info};
use crate::base::{IndexVec, Result};
use crate::ir::{self, Module};
use crate::obj::{Object, Section, Symbol, SymbolId};

pub type Table = (gimli::SectionId, Vec<u8>, Vec<Relocation>);

/// `symbols` has the object's symbol for each of the module's that it has.
pub fn add_debug_info(
    object: &mut Object<'_>,
    module: &Module,
    symbols: &IndexVec<ir::SymbolId, Option<SymbolId>>,
    functions: &[PlacedCode<'_>],
    lines: &Lines<'_>,
) -> Result<()> {
    let described = functions.iter().filter_map(|placed| {
        Some(Described { placed: Some(placed), ..Described::new(module, placed.id, placed.code.coverage.as_ref()?)? })
    });
    let defined = |id: ir::SymbolId| symbols[id].filter(|_| module.symbols[id].is_defined());
    let mut tables =
        debug_info::write(module, &described.collect::<Vec<_>>(), lines, &mut Addresses::Object(&defined))?;

    let mut places = FxHashMap::default();
    tables.for_each(|table, writer| {
        if writer.len() > 0 {
            let name = table.name().as_bytes().into();
            let section =
                object.sections.push(Section { name, kind: elf::SHT_PROGBITS, align: 1, ..Section::default() });
            places.insert(table, (section, object.symbols.push(Symbol::for_section(section))));
        }
        Result::Ok(())
    })?;
    tables.for_each_mut(|table, writer| {
        if let Some(&(section, _)) = places.get(&table) {
            let section = &mut object.sections[section];
            writer.fill(section, |other| places[&other].1);
            let is_thread_local = |symbol: SymbolId| object.symbols[symbol].kind == elf::STT_TLS;
            let thread_local = section.relocations.to_mut().iter_mut().filter(|it| is_thread_local(it.symbol));
            thread_local.for_each(|relocation| relocation.kind = elf::R_X86_64_DTPOFF64);
        }
        Ok(())
    })
}

/// The tables that are not empty, and the labels that their relocations name.
pub fn tables_for_assembly(
    module: &Module,
    functions: &[Described],
    lines: &Lines,
) -> Result<(Vec<Table>, Vec<Label>)> {
    let mut addresses = Addresses::Labels(Labels { symbols: &module.symbols, all: Vec::new() });
    let mut tables = Vec::new();
    debug_info::write(module, functions, lines, &mut addresses)?.for_each_mut(|table, writer| {
        let (bytes, relocations) = writer.take();
        tables.extend((!bytes.is_empty()).then_some((table, bytes, relocations)));
        Result::Ok(())
    })?;
    let Addresses::Labels(labels) = addresses else { unreachable!("it was made so") };
    Ok((tables, labels.all))
}
