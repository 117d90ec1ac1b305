//! `--rtl-libc=named`: turns syscalls into calls of libc's own functions.
//!
//! It runs after the optimizer, so a number that inlining has made constant counts. Any other number goes to a
//! dispatcher among the constants that it is seen to have, as a wrapper's does. The rest stay for the thunk.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Program, adapters, static_libc};
use crate::base::{IndexVec, Position, Result, Sources};
use crate::ir::{
    AbiType, Binding, Data, Definition, Function, Inst, Module, Route, Signature, Symbol, SymbolId, Type, Value, merge,
};
use crate::kernel::{self, Wrapper};
use crate::obj::Object;
use crate::{analysis, read};

/// A local symbol by which an object tells a later link of its mode.
const MARK: &[u8] = b"__rtl_named";

/// The runtime that a link supplies for an object must go by name if the object's own copy did.
pub fn is_marked(object: &Object) -> bool {
    object.symbols.iter().any(|symbol| *symbol.name == *MARK)
}

/// The names that lowering may come to need for some definitions, however they are optimized.
pub fn possible_imports<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> BTreeSet<&'static [u8]> {
    let mut numbers = BTreeSet::new();
    for function in symbols.filter_map(Symbol::function) {
        numbers.extend(syscalls_of(function).map(|(_, number)| function.as_constant(number).map(kernel::syscall)));
    }
    let possible =
        kernel::WRAPPERS.iter().filter(|it| numbers.contains(&None) || numbers.contains(&Some(Some(it.call))));
    possible.flat_map(adapters::imports).chain([adapters::GLIBC_MARK]).map(str::as_bytes).collect()
}

/// Each that goes by the mode, with its number.
fn syscalls_of(function: &Function) -> impl Iterator<Item = (Value, Value)> {
    function.blocks.iter().flat_map(|block| &block.insts).filter_map(|&value| match function[value] {
        Inst::Syscall { route: Route::ByMode, args } => Some((value, function[args][0])),
        _ => None,
    })
}

pub fn lower(program: &mut Program, is_linked: bool, sources: &mut Sources) -> Result<()> {
    // A program may have a `read` or a `link` that means something else.
    let symbols = &program.symbols;
    let is_libcs = |name: &[u8]| match symbols.definer(name) {
        Some(file) => static_libc::has(symbols, file),
        None => !is_linked || symbols.libraries().any(|library| library.is_standard() && library.defines(name)),
    };
    replace_syscalls(&mut program.module, is_libcs, sources)?;
    if !is_linked {
        let definition = Definition::Data(Data { align: 1, ..Data::default() });
        program.module.symbols.push(Symbol {
            binding: Binding::Local,
            definition,
            ..Symbol::undefined(MARK.into(), Position::NONE)
        });
    }
    Ok(())
}

fn replace_syscalls(module: &mut Module, is_libcs: impl Fn(&[u8]) -> bool, sources: &mut Sources) -> Result<()> {
    let mut sites = Vec::new();
    for (id, function) in module.functions() {
        sites.extend(syscalls_of(function).map(|(value, number)| (id, value, number)));
    }
    let constant = |id: SymbolId, number| module.symbols[id].function()?.as_constant(number);
    let variable =
        sites.iter().map(|&(id, _, number)| (id, number)).filter(|&(id, number)| constant(id, number).is_none());
    let seen: BTreeSet<_> = analysis::constants_through_calls(module, variable).into_iter().map(u64::from).collect();
    let sites: Vec<_> = sites.iter().map(|&(id, value, number)| (id, value, constant(id, number))).collect();

    let numbers: BTreeSet<_> = sites.iter().filter_map(|site| site.2).chain(seen.iter().copied()).collect();
    let mut wrappers: Vec<_> =
        numbers.into_iter().filter_map(|number| kernel::wrapper(kernel::syscall(number)?)).collect();
    wrappers.sort_by_key(|wrapper| wrapper.call);
    wrappers.dedup_by_key(|wrapper| wrapper.call);
    wrappers.retain(|wrapper| adapters::imports(wrapper).all(|name| is_libcs(name.as_bytes())));
    if wrappers.is_empty() {
        return Ok(());
    }
    let find = |number| wrappers.iter().copied().find(|wrapper| Some(wrapper.call) == kernel::syscall(number));
    let dispatched: Vec<&Wrapper> = seen.into_iter().filter_map(find).collect();
    let text = adapters::text(&wrappers, &dispatched);
    let added = append(
        module,
        read::qbe::read(&*sources.add("rtl/syscalls.ssa".into(), text.into_bytes())?, Default::default())?,
    );

    for (id, value, number) in sites {
        let Definition::Function(function) = &mut module.symbols[id].definition else { continue };
        match number.map(find) {
            Some(Some(wrapper)) => {
                call(function, value, added[adapters::name(wrapper).as_bytes()], 1..1 + wrapper.arguments)
            }
            None if !dispatched.is_empty() => call(function, value, added[adapters::DISPATCHER.as_bytes()], 0..7),
            _ => {}
        }
    }
    Ok(())
}

/// Replaces a syscall by a call with some of its operands. One that it leaves out is zero.
fn call(function: &mut Function, syscall: Value, callee: SymbolId, operands: std::ops::Range<usize>) {
    let Inst::Syscall { args, .. } = function[syscall] else { return };
    let zero = function.constant(Type::I64, 0);
    let passed: Vec<_> = operands.map(|index| function[args].get(index).copied().unwrap_or(zero)).collect();
    let long = AbiType::Scalar(Type::I64);
    let signature = Signature {
        params: passed.iter().map(|_| long).collect(),
        results: [long].into_iter().collect(),
        ..Signature::default()
    };
    function[syscall] = Inst::Call {
        ty: Some(Type::I64),
        callee: function.leaf(Inst::Address { symbol: callee, offset: 0 }),
        args: function.add_list(&passed),
        signature: function.add_signature(signature),
    };
}

/// Adds a module that has only local functions and imports. Gives those functions by name.
fn append(module: &mut Module, added: Module) -> FxHashMap<Vec<u8>, SymbolId> {
    let globals = module.symbols.entries().filter(|(_, symbol)| symbol.binding != Binding::Local);
    let globals: FxHashMap<_, _> = globals.map(|(id, symbol)| (&symbol.name, id)).collect();
    let known: Vec<_> = added
        .symbols
        .iter()
        .map(|symbol| globals.get(&symbol.name).copied().filter(|_| !symbol.is_defined()))
        .collect();

    let mut ids: IndexVec<SymbolId, SymbolId> = IndexVec::new();
    let mut functions = FxHashMap::default();
    for (symbol, known) in added.symbols.into_iter().zip(known) {
        let (name, is_defined) = (symbol.name.to_vec(), symbol.is_defined());
        let id = known.unwrap_or_else(|| module.symbols.push(symbol));
        functions.extend(is_defined.then_some((name, id)));
        ids.push(id);
    }
    for &id in functions.values() {
        merge::renumber_references(&mut module.symbols[id].definition, |symbol| ids[symbol], |aggregate| aggregate);
    }
    functions
}
