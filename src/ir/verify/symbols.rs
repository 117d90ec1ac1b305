//! Checks what a module holds outside its functions.

use rustc_hash::FxHashSet;

use super::{Verdict, broken, require, shapes};
use crate::base::Result;
use crate::ir::{
    Aggregate, Binding, Cell, Data, DataItem, Definition, FieldType, Module, Shape, Stub, Symbol, SymbolId,
};

pub fn check_tables(module: &Module) -> Result<()> {
    let mut names = FxHashSet::default();
    let mut global = module.symbols.iter().filter(|symbol| symbol.binding != Binding::Local);
    if let Some(symbol) = global.find(|symbol| !names.insert(&symbol.name)) {
        let error = broken("two symbols that are not local share a name").at(symbol.position);
        return Err(error.note(format!("in `${}`", symbol.name)));
    }
    for (index, it) in module.aggregates.iter().enumerate() {
        aggregate(module, index, it).map_err(|fault| broken(fault).note(format!("in `:{}`", it.name)))?;
    }
    line_marks(module).map_err(broken)
}

fn aggregate(module: &Module, index: usize, aggregate: &Aggregate) -> Verdict {
    shapes::alignment(aggregate.align)?;
    if let Shape::Variants(variants) = &aggregate.shape {
        let is_later = |ty| matches!(ty, FieldType::Aggregate(id) if id.index() >= index);
        let has_later = variants.iter().flatten().any(|field| is_later(field.ty));
        require(!has_later, "a field is not an earlier aggregate")?;
    }
    let layout = |it: &Aggregate| (it.size, it.align, it.head);
    let again = Aggregate::new("".into(), aggregate.shape.clone(), Some(aggregate.align), &module.aggregates);
    require(again.is_some_and(|it| layout(&it) == layout(aggregate)), "an aggregate's layout is not its shape's")
}

fn line_marks(module: &Module) -> Verdict {
    require(module.line_marks.is_sorted_by_key(|mark| mark.position), "the line marks are out of order")?;
    let mut files = module.line_marks.iter().filter_map(|mark| mark.file);
    require(files.all(|file| file.index() < module.debug_files.len()), "a line mark names no file")
}

pub fn check(module: &Module, symbol: &Symbol) -> Verdict {
    let fits_elf = |name: &[u8]| !name.is_empty() && !name.contains(&0);
    require(symbol.binding == Binding::Local || fits_elf(&symbol.name), "a name is empty or holds a zero byte")?;
    if let Some(section) = &symbol.section {
        require(fits_elf(&section.name), "a name is empty or holds a zero byte")?;
        require(
            symbol.is_thread_local || !section.is_thread_local(),
            "a section is thread-local but its symbol is not",
        )?;
    }
    if let Some(group) = &symbol.group {
        require(fits_elf(group), "a name is empty or holds a zero byte")?;
        let is_common = matches!(&symbol.definition, Definition::Data(data) if data.is_common);
        require(!is_common, "common data is in a comdat group")?;
    }
    match symbol.definition {
        Definition::Undefined
        | Definition::Stub(Stub::Clone | Stub::Capture | Stub::Land | Stub::Switch | Stub::SignalReturn) => Ok(()),
        Definition::Function(_) => require(!symbol.is_thread_local, "a function is thread-local"),
        Definition::Data(ref contents) => data(module, contents),
        Definition::Alias { target, .. } => {
            let target = module.symbols.get(target.index()).ok_or("an address names no symbol")?;
            let is_place = matches!(
                target.definition,
                Definition::Function(_)
                    | Definition::Data(_)
                    | Definition::Label { .. }
                    | Definition::Stub(Stub::Indirect { .. })
            );
            require(is_place, "an alias names neither a function nor data")?;
            let agrees = symbol.is_thread_local == target.is_thread_local;
            require(agrees, "an alias and its target disagree on being thread-local")
        }
        Definition::Assembly(ref own) => {
            require(own.symbols.len() == own.assembly.names.len(), "a template has not one symbol for each name")?;
            require(own.symbols.iter().all(|id| id.index() < module.symbols.len()), "an address names no symbol")
        }
        Definition::Label { owner: start }
        | Definition::Stub(Stub::Entry { start } | Stub::Indirect { resolver: start }) => reference(module, start),
        Definition::Stub(
            Stub::SyscallThunk { syscall: a, errno_location: b } | Stub::ThreadAddress { variable: a, look_up: b },
        ) => reference(module, a).and(reference(module, b)),
    }
}

fn data(module: &Module, data: &Data) -> Verdict {
    shapes::alignment(data.align)?;
    for item in &data.items {
        require(!data.is_common || matches!(item, DataItem::Zeros(_)), "common data is not all zeros")?;
        let (symbol, fits) = match *item {
            DataItem::Address { cell, symbol, .. } => (symbol, cell.ty().is_integer()),
            DataItem::Relative { cell, symbol, .. } => (symbol, matches!(cell, Cell::I32 | Cell::I64)),
            DataItem::Bytes(_) | DataItem::Zeros(_) => continue,
        };
        require(fits, "an address is in the wrong kind of cell")?;
        reference(module, symbol)?;
        require(!module.symbols[symbol].is_thread_local, "data holds the address of a thread-local")?;
    }
    Ok(())
}

/// A local symbol may lose its definition only once nothing names it.
pub fn reference(module: &Module, id: SymbolId) -> Verdict {
    let symbol = module.symbols.get(id.index()).ok_or("an address names no symbol")?;
    require(symbol.binding != Binding::Local || symbol.is_defined(), "a local symbol is used but not defined")
}
