//! What passes may know of the symbols that a function names.

use super::constant_data::ConstantData;
use super::float_environment::FloatEnvironment;
use super::inline::Summary;
use super::{Exposure, Settings};
use crate::analysis::{Aliases, Borrowing};
use crate::base::{BitSet, IndexVec};
use crate::ir::{
    AbiType, Attribute, Binding, Block, Definition, Function, Inst, Module, Symbol, SymbolId, Type, Value,
};

/// A function of the C library or the runtime whose meaning is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {
    Memcpy,
    Memmove,
    Memset,
    Memcmp,
    Bcmp,
    Fabs(Type),
    Sqrt(Type),
    NeverReturns,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SymbolFacts {
    standard: Option<Standard>,
    /// Only for a function whose definition here is the one that runs.
    pub summary: Option<Summary>,
    /// It is local, and the one thing that names it is a call.
    pub has_one_caller: bool,
    pub is_recursive: bool,
    /// How many calls named it before any was inlined.
    pub calls: u32,
}

/// The facts that outlive one stage of the pipeline.
pub struct Facts {
    pub symbols: IndexVec<SymbolId, SymbolFacts>,
    /// The data definitions that no other symbol names or adjoins on purpose.
    pub separate_data: BitSet<SymbolId>,
    pub constant_data: ConstantData,
    pub float_environment: FloatEnvironment,
    /// No later link or loader can give a name another definition.
    is_whole_program: bool,
    imported: Vec<SymbolId>,
}

/// A view of the module while some of its functions are out to be changed.
pub struct Program<'a> {
    pub module: &'a Module,
    pub facts: &'a Facts,
}

impl Program<'_> {
    /// `blocks` must be in reverse postorder.
    pub fn aliases(&self, function: &Function, blocks: &[Block]) -> Aliases<'_> {
        Aliases::new(function, blocks, &self.facts.separate_data, &|call| self.borrowing(function, call))
    }

    /// What a call does with the addresses that it is given.
    pub fn borrowing(&self, function: &Function, call: Value) -> Borrowing {
        let known = || {
            let (id, Inst::Call { signature, .. }) = (direct_callee(function, call)?, function[call]) else {
                return None;
            };
            let (signature, pointer) = (&function[signature], AbiType::Scalar(Type::I64));
            match (self.facts.standard_callee(function, call), &signature.params[..]) {
                (Some(Standard::Memcpy | Standard::Memmove | Standard::Memset), &[first, _, _]) if first == pointer => {
                    let gives_first = signature.results[..] == [pointer];
                    (gives_first || signature.results.is_empty())
                        .then_some(Borrowing { borrowed: 3, returned: gives_first.then_some(0) })
                }
                (Some(Standard::Memcmp | Standard::Bcmp), [_, _, _]) => Some(Borrowing { borrowed: 3, returned: None }),
                _ => Some(self.facts.symbols[id].summary?.borrowing(signature)),
            }
        };
        known().unwrap_or_default()
    }
}

impl Facts {
    pub fn new(module: &Module, settings: &Settings) -> Self {
        let mut symbols = IndexVec::filled(SymbolFacts::default(), module.symbols.len());
        for &id in &settings.system_symbols {
            symbols[id].standard = standard(&module.symbols[id].name);
        }
        let is_imported = |&id: &SymbolId| {
            let symbol = &module.symbols[id];
            let is_certain = symbol.binding == Binding::Global && settings.exposure == Exposure::Program;
            symbols[id].standard.is_some() && !symbol.is_defined() && is_certain
        };
        let imported = settings.system_symbols.iter().copied().filter(is_imported).collect();
        let mut separate_data = BitSet::new(module.symbols.len());
        for (id, symbol) in module.symbols.entries() {
            // Data in a named section, and data without bytes, may mark where other data starts.
            if let Definition::Data(data) = &symbol.definition
                && symbol.section.is_none()
                && !data.is_common
                && !data.items.iter().all(|item| item.size() == 0)
                && is_final(symbol, settings.exposure)
            {
                separate_data.insert(id);
            }
        }
        Self {
            symbols,
            separate_data,
            constant_data: ConstantData::new(module, settings.exposure),
            float_environment: FloatEnvironment::of(module, settings),
            is_whole_program: settings.exposure == Exposure::Program,
            imported,
        }
    }

    /// Whether the symbol is a function of known meaning that returns.
    #[inline]
    pub fn is_expandable(&self, symbol: SymbolId) -> bool {
        self.symbols[symbol].standard.is_some_and(|standard| standard != Standard::NeverReturns)
    }

    /// The C library's function of a meaning, if the whole program is known and already imports that.
    pub fn imported(&self, meaning: Standard) -> Option<SymbolId> {
        self.imported.iter().copied().find(|&id| self.symbols[id].standard == Some(meaning))
    }

    /// The function of known meaning that an instruction calls.
    #[inline]
    pub fn standard_callee(&self, function: &Function, inst: Value) -> Option<Standard> {
        let standard = self.symbols[direct_callee(function, inst)?].standard?;
        let Inst::Call { signature, .. } = function[inst] else { return None };
        let has = |attribute| function[signature].has(attribute);
        let is_meant = !has(Attribute::NoBuiltin) && (self.is_whole_program || has(Attribute::Builtin));
        (is_meant && function[signature].roots == 0).then_some(standard)
    }
}

/// Whether nothing outside the module can replace a symbol's definition.
pub fn is_final(symbol: &Symbol, exposure: Exposure) -> bool {
    match symbol.binding {
        Binding::Local => true,
        Binding::Global => symbol.group.is_none() && !symbol.is_interposable(exposure == Exposure::SharedLibrary),
        Binding::Weak => false,
    }
}

fn standard(name: &[u8]) -> Option<Standard> {
    Some(match name {
        b"memcpy" => Standard::Memcpy,
        b"memmove" => Standard::Memmove,
        b"memset" => Standard::Memset,
        b"memcmp" => Standard::Memcmp,
        b"bcmp" => Standard::Bcmp,
        b"fabsf" => Standard::Fabs(Type::F32),
        b"fabs" => Standard::Fabs(Type::F64),
        b"sqrtf" => Standard::Sqrt(Type::F32),
        b"sqrt" => Standard::Sqrt(Type::F64),
        b"_exit" | b"_Exit" | b"__assert_fail" | b"__stack_chk_fail" | b"rtl_exit" => Standard::NeverReturns,
        b"longjmp" | b"_longjmp" | b"siglongjmp" | b"__longjmp_chk" => Standard::NeverReturns,
        b"abort" | b"exit" => Standard::NeverReturns,
        _ => return None,
    })
}

/// The symbol that an instruction calls by name.
#[inline]
pub fn direct_callee(function: &Function, inst: Value) -> Option<SymbolId> {
    let Inst::Call { callee, .. } = function[inst] else { return None };
    let Inst::Address { symbol, offset: 0 } = function[callee] else { return None };
    Some(symbol)
}
