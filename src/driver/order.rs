//! Warns when it matters that all IL is linked as one object, at the place of the first input that is IL.

use object::elf::{SHF_GROUP, STB_WEAK};
use rustc_hash::FxHashMap;

use crate::base::{Diagnostic, ErrorKind};
use crate::ir::{Binding, Module, Symbol};
use crate::obj::{Object, SymbolPlace};

/// `overtaken` are the objects that were named before `module` and will be linked after it.
pub fn check(module: &Module, overtaken: &[Object]) -> Option<Diagnostic> {
    let (mut weak_names, mut sections) = (FxHashMap::default(), FxHashMap::default());
    for object in overtaken {
        // The copies of a group are all alike.
        let is_own = |place| match place {
            SymbolPlace::Section { section, .. } => !object.sections[section].flags.contains(SHF_GROUP),
            _ => false,
        };
        let weak = object.symbols.iter().filter(|symbol| symbol.binding == STB_WEAK && is_own(symbol.place));
        weak_names.extend(weak.map(|symbol| (&*symbol.name, object)));
        sections.extend(object.sections.iter().map(|section| (&*section.name, object)));
    }
    let rival = |symbol: &Symbol| {
        let by_name = weak_names.get(symbol.name.as_slice()).filter(|_| symbol.binding == Binding::Weak);
        let table = symbol.section.as_ref().filter(|section| section.keeps_contents());
        by_name.or_else(|| sections.get(table?.name.as_slice()))
    };
    let (symbol, object) = module.symbols.iter().filter(|it| it.is_defined()).find_map(|it| Some((it, rival(it)?)))?;
    let message = format!("this is linked before its counterpart in {}, which was named first", object.name);
    let warning = Diagnostic::new(ErrorKind::Link, message).at(symbol.position);
    let warning = warning.note("all IL and LLVM IR is linked together, at the place of the first such input");
    Some(warning.help("to keep the order, make an object of this file with `-c`"))
}
