//! `available_externally` functions. Each is a declaration, with a copy of the body that is elsewhere.
//!
//! The copy becomes a local function, and direct calls go to that, so that they can be inlined. The name still stands for
//! the other file's definition, which an `alwaysinline` one need not have.

use rustc_hash::FxHashMap;

use super::assemble::Defined;
use super::syntax::Global;
use crate::base::Result;
use crate::ir::{Attribute, Binding, Definition, Inst, Module, Symbol, SymbolId};

/// A copy with more values than this would hardly be inlined.
const MOST_VALUES: usize = 80;

/// Whether what was made of a copy is of use. One that cannot be compiled is an error only if it must be inlined.
pub fn is_kept(global: &Global, defined: &Result<Defined>) -> bool {
    let is_forced = global.traits.attributes.has(Attribute::AlwaysInline);
    match defined {
        Ok(Defined { definition: Definition::Function(function), section: None, is_naked: false, .. }) => {
            is_forced || function.value_count() <= MOST_VALUES && !function.signature.has(Attribute::NoInline)
        }
        Ok(_) => false,
        Err(_) => is_forced,
    }
}

/// Moves each of these symbols' definitions to a local one.
pub fn make_local(module: &mut Module, copies: &[SymbolId]) {
    let mut locals = FxHashMap::default();
    for &id in copies {
        let symbol = &mut module.symbols[id];
        let local = Symbol::undefined([&symbol.name[..], b".local"].concat().into(), symbol.position);
        let local = Symbol { binding: Binding::Local, definition: std::mem::take(&mut symbol.definition), ..local };
        locals.insert(id, module.symbols.push(local));
    }
    for (caller, symbol) in module.symbols.entries_mut().filter(|_| !copies.is_empty()) {
        let Definition::Function(function) = &mut symbol.definition else { continue };
        for block in function.blocks.indices() {
            for index in 0..function[block].insts.len() {
                let call = function[block].insts[index];
                // A C library's wrapper may call the real function of its own name.
                if let Inst::Call { ty, callee, args, signature } = function[call]
                    && let Some(&symbol) = function.as_symbol(callee).and_then(|it| locals.get(&it))
                    && symbol != caller
                {
                    let callee = function.leaf(Inst::Address { symbol, offset: 0 });
                    function[call] = Inst::Call { ty, callee, args, signature };
                }
            }
        }
    }
}
