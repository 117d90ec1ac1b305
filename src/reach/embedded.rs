//! The syscalls of machine code that IL holds: inline assembly, and data in an executable section.

use super::kernel_entries;
use super::layout::is_code;
use crate::asm::Instance;
use crate::base::Result;
use crate::ir::{self, Data, DataItem, Definition, Inst, Section};
use crate::obj::{Symbol, SymbolPlace};
use crate::scan::{self, Machine, Origins, Region, Starts};

/// Whether a definition holds machine code that enters the kernel.
pub fn has_embedded_entry(symbol: &ir::Symbol) -> bool {
    let enters = |numbers: Origins| numbers.is_open || !numbers.constants.is_empty();
    match &symbol.definition {
        Definition::Data(data) => {
            symbol.section.as_ref().is_some_and(Section::is_executable) && enters(numbers_in_data(data))
        }
        Definition::Assembly(own) => enters(numbers_in_template(Ok(Instance::of_module(own)))),
        Definition::Function(function) => {
            let insts = function.blocks.iter().flat_map(|block| &block.insts);
            let mut templates = insts.filter(|&&value| matches!(function[value], Inst::Assembly { .. }));
            templates.any(|&value| enters(numbers_in_template(Instance::sample(function, value))))
        }
        _ => false,
    }
}

/// One that cannot be assembled may do anything.
pub(super) fn numbers_in_template(instance: Result<Instance>) -> Origins {
    let Ok(assembled) = instance.and_then(|instance| instance.assemble()) else { return Origins::open() };
    let mut numbers = Origins::default();
    for (id, section) in assembled.object.sections.entries().filter(|(_, section)| is_code(section)) {
        let relocated = section.relocations.iter().map(|relocation| relocation.offset as usize).collect();
        let label = |symbol: &Symbol| match symbol.place {
            SymbolPlace::Section { section, offset } if section == id && !symbol.name.is_empty() => Some(offset),
            _ => None,
        };
        numbers.add(numbers_in(&section.data, relocated, assembled.object.symbols.iter().filter_map(label).collect()));
    }
    numbers
}

pub(super) fn numbers_in_data(data: &Data) -> Origins {
    let (mut bytes, mut relocated) = (Vec::new(), Vec::new());
    for item in &data.items {
        match item {
            DataItem::Bytes(more) => bytes.extend_from_slice(more),
            // No instruction holds more zeros than this, and whether they are odd decides where the next one starts.
            DataItem::Zeros(count) => bytes.resize(bytes.len() + (*count).min(32 + count % 2) as usize, 0),
            DataItem::Address { .. } | DataItem::Relative { .. } => {
                relocated.push(bytes.len());
                bytes.resize(bytes.len() + item.size() as usize, 0);
            }
        }
    }
    numbers_in(&bytes, relocated, Vec::new())
}

/// The code is entered at its start and at its labels, with any registers. An entry that is out of step with the
/// instructions may have any number.
fn numbers_in(bytes: &[u8], relocated: Vec<usize>, mut labels: Vec<u64>) -> Origins {
    let patterns = Machine::X86_64.patterns(bytes);
    if patterns.is_empty() {
        return Origins::default();
    }
    labels.push(0);
    let regions = [Region { bytes: bytes.into(), relocated, ..Region::default() }];
    let mut listing = scan::decode(Machine::X86_64, &regions, &Starts { named: labels, ..Starts::default() }).remove(0);
    let entries = listing.entries();
    let mut origins = Origins { is_open: entries.len() < patterns.len(), ..Origins::default() };
    entries.into_iter().for_each(|entry| origins.add(kernel_entries::numbers(&mut listing, entry, 0..bytes.len())));
    origins.is_open |= !std::mem::take(&mut origins.incoming).is_empty();
    origins
}
