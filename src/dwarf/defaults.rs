//! Describes the functions that the frontend did not: by their symbols' names, in a unit for each source file.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fallback, Lines};
use crate::base::Sources;
use crate::ir::debug::{Attribute, DebugInfo, Entry};
use crate::ir::{Binding, Definition, Module};

/// A function without lines stays hidden if others of its input are described, since the frontend meant that.
pub fn describe_remaining_functions(module: &mut Module, sources: &Sources) {
    let lines = Lines::new(module, sources, Fallback::InputLines);
    let input = |position| sources.file(position).map(|file| file.position(0));
    let described = module.functions().filter(|(_, function)| function.debug.is_some());
    let described: FxHashSet<_> = described.map(|(_, function)| input(function.position)).collect();
    let mut remaining = Vec::new();
    for (id, function) in module.functions().filter(|(_, function)| function.debug.is_none()) {
        if module.line_mark(function.position).is_some() || !described.contains(&input(function.position)) {
            remaining.extend(lines.locate(function.position).map(|declared| (id, declared)));
        }
    }
    let names: Vec<Vec<u8>> = lines.files().iter().map(|name| name.to_vec()).collect();

    let Module { symbols, debug_files: files, debug_entries: entries, .. } = module;
    let mut units = FxHashMap::default();
    for (id, declared) in remaining {
        let (unit, file) = *units.entry(declared.file).or_insert_with(|| {
            let unit = Entry::new(gimli::DW_TAG_compile_unit, None)
                .with(gimli::DW_AT_producer, Attribute::Text("elfsmith".into()))
                .with(gimli::DW_AT_name, Attribute::Text(names[declared.file].clone().into()));
            (entries.push(unit), files.push(names[declared.file].clone().into()))
        });
        let symbol = &mut symbols[id];
        let mut subprogram = Entry::new(gimli::DW_TAG_subprogram, Some(unit))
            .with(gimli::DW_AT_name, Attribute::Text(symbol.name.clone()))
            .with(gimli::DW_AT_decl_file, Attribute::File(file))
            .with(gimli::DW_AT_decl_line, Attribute::Unsigned(declared.line.into()));
        subprogram
            .attributes
            .extend((symbol.binding != Binding::Local).then_some((gimli::DW_AT_external, Attribute::Flag)));
        if let Definition::Function(function) = &mut symbol.definition {
            function.debug = Some(Box::new(DebugInfo::new(entries.push(subprogram))));
        }
    }
}
