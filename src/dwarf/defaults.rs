//! Describes the functions that the frontend did not: by their symbols' names, in a unit for each source file.

use bstr::BString;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fallback, Lines};
use crate::base::Sources;
use crate::ir::debug::{Attribute, DebugInfo, Entry};
use crate::ir::{Binding, Definition, Module};

/// A function without lines is a helper if others of its input are described, or if its input has no lines either.
pub fn describe_remaining_functions(module: &mut Module, sources: &Sources) {
    let lines = Lines::new(module, sources, Fallback::InputLines);
    let input = |position| sources.file(position).map(|file| file.position(0));
    let described = module.functions().filter(|(_, function)| function.debug.is_some());
    let described: FxHashSet<_> = described.map(|(_, function)| input(function.position)).collect();
    let remaining = module.functions().filter(|(_, function)| function.debug.is_none()).map(|(id, function)| {
        let declared = lines.locate(function.position);
        let is_left_out =
            module.line_mark(function.position).is_none() && described.contains(&input(function.position));
        (id, declared, is_left_out || declared.is_none())
    });
    let remaining: Vec<_> = remaining.collect();
    let names: Vec<BString> = lines.files().iter().map(|&name| name.into()).collect();

    let Module { symbols, debug_files: files, debug_entries: entries, .. } = module;
    let mut units = FxHashMap::default();
    for (id, declared, is_helper) in remaining {
        let (unit, file) = *units.entry(declared.map(|declared| declared.file)).or_insert_with_key(|file| {
            let name = file.map_or_else(|| "<unnamed>".into(), |file| names[file].clone());
            let unit = Entry::new(gimli::DW_TAG_compile_unit, None)
                .with(gimli::DW_AT_producer, Attribute::Text("elfsmith".into()))
                .with(gimli::DW_AT_name, Attribute::Text(name.clone()));
            (entries.push(unit), files.push(name))
        });
        let symbol = &mut symbols[id];
        let mut entry = Entry::new(gimli::DW_TAG_subprogram, Some(unit))
            .with(gimli::DW_AT_name, Attribute::Text(symbol.name.clone()));
        if let Some(declared) = declared {
            entry = entry.with(gimli::DW_AT_decl_file, Attribute::File(file));
            entry = entry.with(gimli::DW_AT_decl_line, Attribute::Unsigned(declared.line.into()));
        }
        if symbol.binding != Binding::Local {
            entry = entry.with(gimli::DW_AT_external, Attribute::Flag);
        }
        if let Definition::Function(function) = &mut symbol.definition {
            let debug = function.debug.insert(Box::new(DebugInfo::new(entries.push(entry))));
            debug.is_helper = is_helper;
        }
    }
}
