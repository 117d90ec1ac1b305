//! Makes one module of the definitions that were read apart. The order is the input's, whichever thread read what.

use bstr::BString;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::errors::invalid;
use super::legalize::{Needs, Parcel};
use super::metadata::Metadata;
use super::syntax::{Global, Globals};
use super::{copies, locations};
use crate::asm;
use crate::base::{BitSet, Diagnostic, IndexVec, Position, Result};
use crate::ir::merge::{renumber_references, visit_references};
use crate::ir::{
    Aggregate, AggregateId, Binding, Cell, Data, DataItem, DebugFile, Definition, Field, FieldType, Inst, LineMark,
    Module, Section, Shape, Symbol, SymbolId, Value, limits,
};

/// The priority of a constructor that states none.
const LAST_PRIORITY: u16 = u16::MAX;

pub struct Defined {
    symbol: SymbolId,
    pub definition: Definition,
    pub is_naked: bool,
    pub section: Option<Section>,
    pub group: Option<BString>,
    pub needs: Option<Box<Needs>>,
    pub marks: Vec<LineMark>,
    pub duties: Vec<Duty>,
}

pub enum Duty {
    /// It stays even if nothing names it.
    Keep(SymbolId),
    Run {
        section: &'static str,
        priority: u16,
        function: SymbolId,
        /// It runs only if the link keeps the comdat group of this definition.
        key: Option<SymbolId>,
        /// Of the list's element. Symbols are laid out, and so these run, in order of position.
        position: Position,
    },
}

impl Defined {
    pub fn new(symbol: SymbolId) -> Self {
        let (definition, marks, duties) = (Definition::Undefined, Vec::new(), Vec::new());
        Self { symbol, definition, is_naked: false, section: None, group: None, needs: None, marks, duties }
    }
}

pub fn module(
    globals: &Globals,
    definitions: impl Iterator<Item = Result<Defined>>,
    metadata: &mut dyn Metadata,
) -> Result<Module> {
    let definitions = Diagnostic::gather(definitions)?;
    refuse_exposed(&definitions)?;
    let mut module = Module::default();
    let numbers = number_symbols(globals, &definitions, &mut module);
    let mut imports = FxHashMap::default();
    let mut parcels = IndexSet::<Parcel, FxBuildHasher>::default();
    let mut files = IndexSet::<DebugFile, FxBuildHasher>::default();
    let naked: Vec<_> = definitions.iter().filter(|it| it.is_naked).filter_map(|it| numbers[it.symbol]).collect();
    let is_copy = |it: &&Defined| globals.list[it.symbol].is_copy;
    let copies: Vec<_> = definitions.iter().filter(is_copy).filter_map(|it| numbers[it.symbol]).collect();
    let mut duties = Vec::new();
    for Defined { symbol, mut definition, section, group, needs, marks, duties: own_duties, .. } in definitions {
        let Needs { imports: own_imports, aggregates, .. } = needs.map(|needs| *needs).unwrap_or_default();
        let imported = own_imports.into_iter().map(|(name, position)| {
            *imports
                .entry(name)
                .or_insert_with_key(|name| module.symbols.push(Symbol::undefined(name.clone(), position)))
        });
        let imported: Vec<SymbolId> = imported.collect();
        let aggregates: Vec<_> = aggregates.into_iter().map(|it| AggregateId::new(parcels.insert_full(it).0)).collect();
        let number = |id: SymbolId| match numbers.get(id.index()) {
            Some(number) => number.expect("a symbol that is named has a number"),
            None => imported[id.index() - numbers.len()],
        };
        renumber_references(&mut definition, number, |id| aggregates[id.index()]);
        if let Some(symbol) = numbers[symbol] {
            let symbol = &mut module.symbols[symbol];
            if !symbol.is_thread_local && section.as_ref().is_some_and(Section::is_thread_local) {
                return Err(
                    invalid("only a `thread_local` variable can be in a thread-local section").at(symbol.position)
                );
            }
            (symbol.definition, symbol.section, symbol.group) = (definition, section, group);
        }
        let mut file = |file| DebugFile::new(files.insert_full(file).0);
        module.line_marks.extend(marks.into_iter().map(|mark| LineMark { file: mark.file.map(&mut file), ..mark }));
        duties.extend(own_duties);
    }
    copies::make_local(&mut module, &copies);
    if globals.settings.debug_info {
        module.debug_entries = super::debug::translate(&mut module.symbols, metadata, &mut files);
    }
    module.debug_files = files.into_iter().map(|file| locations::path(metadata, file)).collect();
    module.aggregates = parcels.into_iter().map(aggregate).collect();
    naked.into_iter().try_for_each(|symbol| asm::convert_naked_function(&mut module, symbol))?;
    if let Some((text, position)) = &globals.assembly {
        module.symbols.push(Symbol::assembly(text, *position));
    }
    asm::bind(&mut module)?;
    resolve_aliases(&mut module)?;
    for duty in duties {
        let number = |id| numbers[id].expect("a symbol that is named has a number");
        match duty {
            Duty::Keep(symbol) => keep(&mut module.symbols[number(symbol)]),
            Duty::Run { section, priority, function, key, position } => {
                let symbol = &module.symbols[number(function)];
                if symbol.is_thread_local || matches!(symbol.definition, Definition::Data(_)) {
                    return Err(invalid("a constructor or destructor must be a function").at(symbol.position));
                }
                let group = key.and_then(|key| module.symbols[numbers[key]?].group.clone());
                let entry = array_entry(section, priority, number(function), position);
                module.symbols.push(Symbol { group, ..entry });
            }
        }
    }
    Ok(module)
}

/// Refuses a local function that only elfsmith's code can call, if there is a pointer to it.
fn refuse_exposed(definitions: &[Defined]) -> Result<()> {
    if !definitions.iter().flat_map(|it| &it.needs).any(|needs| needs.error_if_exposed.is_some()) {
        return Ok(());
    }
    let mut exposed = FxHashSet::default();
    for defined in definitions {
        let Definition::Function(function) = &defined.definition else {
            visit_references(&defined.definition, &mut |symbol| _ = exposed.insert(symbol));
            continue;
        };
        let mut expose = |value: Value| {
            if let Inst::Address { symbol, .. } = function[value] {
                exposed.insert(symbol);
            }
        };
        for block in function.blocks.indices() {
            for &value in &function[block].insts {
                match function[value] {
                    Inst::Call { args, .. } => function[args].iter().copied().for_each(&mut expose),
                    _ => function.for_each_operand(value, &mut expose),
                }
            }
            function.for_each_terminator_operand(block, &mut expose);
        }
    }
    let mut needs = definitions.iter().filter(|it| exposed.contains(&it.symbol)).flat_map(|it| &it.needs);
    needs.find_map(|needs| needs.error_if_exposed.clone()).map_or(Ok(()), Err)
}

/// Adds the symbols that are defined or named, and gives their new numbers. A mere declaration imports nothing.
fn number_symbols(
    globals: &Globals,
    definitions: &[Defined],
    module: &mut Module,
) -> IndexVec<SymbolId, Option<SymbolId>> {
    let count = globals.list.len();
    let mut named = BitSet::new(count);
    let mut name = |symbol: SymbolId| _ = symbol.index() < count && named.insert(symbol);
    for defined in definitions {
        name(defined.symbol);
        visit_references(&defined.definition, &mut name);
        for &(Duty::Keep(symbol) | Duty::Run { function: symbol, .. }) in &defined.duties {
            name(symbol);
        }
    }
    let number = |(id, global): (SymbolId, &Global)| {
        let is_needed = global.intrinsic.is_none() && named.contains(id);
        is_needed.then(|| module.symbols.push(global.symbol.clone()))
    };
    globals.list.entries().map(number).collect()
}

fn aggregate(parcel: Parcel) -> Aggregate {
    let (name, shape, align) = match parcel {
        Parcel::Copied { size, align } => (format!("bytes{size}.{align}"), Shape::Opaque { size }, align),
        Parcel::Pair => {
            ("i128".into(), Shape::Variants(vec![vec![Field { ty: FieldType::Cell(Cell::I64), count: 2 }]]), 16)
        }
    };
    Aggregate::new(name.into(), shape, Some(align), &IndexVec::new()).expect("its size was checked")
}

/// Makes each alias name a function or data, and not another alias.
fn resolve_aliases(module: &mut Module) -> Result<()> {
    for alias in module.symbols.indices() {
        let position = module.symbols[alias].position;
        for depth in 1.. {
            let Definition::Alias { target, offset } = module.symbols[alias].definition else { break };
            limits::NESTING.check(depth).map_err(|error| error.at(position))?;
            module.symbols[alias].definition = match module.symbols[target].definition {
                Definition::Alias { target, offset: more } => {
                    Definition::Alias { target, offset: offset.wrapping_add(more) }
                }
                Definition::Undefined => return Err(invalid("an alias must name a definition").at(position)),
                _ if module.symbols[target].is_thread_local != module.symbols[alias].is_thread_local => {
                    return Err(invalid("an alias must be thread-local exactly if its target is").at(position));
                }
                _ => break,
            };
        }
    }
    Ok(())
}

/// Only a section can be retained, so a symbol in one of the usual ones moves to a relative of it.
fn keep(symbol: &mut Symbol) {
    const KEPT_ANYWAY: [&str; 5] = [".note", ".comment", ".preinit_array", ".init_array", ".fini_array"];
    let (usual, flags) = match &symbol.definition {
        Definition::Undefined | Definition::Alias { .. } | Definition::Label { .. } => return,
        Definition::Data(data) if data.is_common => return,
        Definition::Data(_) if symbol.is_thread_local => (".tdata.used", "awTR"),
        Definition::Data(_) if symbol.is_large() => (".lbss.used", "R"),
        Definition::Data(_) => (".data.used", "awR"),
        _ => (".text.used", "axR"),
    };
    let (name, flags) = match &symbol.section {
        None => (usual.into(), flags),
        Some(section) if section.name == ".rodata" => (".rodata.used".into(), "R"),
        Some(section) if section.spells(b'R') || KEPT_ANYWAY.iter().any(|it| section.is_in(it)) => return,
        Some(section) => (section.name.clone(), "R"),
    };
    let mut spelled = symbol.section.take().and_then(|section| section.flags).unwrap_or_default();
    spelled.extend(flags.bytes());
    symbol.section = Some(Section { name, flags: Some(spelled) });
}

fn array_entry(section: &str, priority: u16, function: SymbolId, position: Position) -> Symbol {
    let name = if priority == LAST_PRIORITY { section.into() } else { format!("{section}.{priority:05}") };
    let items = vec![DataItem::Address { cell: Cell::I64, symbol: function, offset: 0 }];
    Symbol {
        binding: Binding::Local,
        section: Some(Section { name: name.into(), flags: None }),
        definition: Definition::Data(Data { align: 8, items, ..Data::default() }),
        ..Symbol::undefined(format!("{section}.entry").into(), position)
    }
}
