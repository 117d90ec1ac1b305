//! Gives each symbol and aggregate a name that is its own in one file, and spells names and strings.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter, Write};

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::base::IndexVec;
use crate::ir::{AbiType, AggregateId, Binding, Definition, Extension, Module, Stub, Symbol, SymbolId};

pub struct Names<'a> {
    symbols: IndexVec<SymbolId, Cow<'a, [u8]>>,
    aggregates: IndexVec<AggregateId, Cow<'a, [u8]>>,
}

impl<'a> Names<'a> {
    pub fn new(module: &'a Module) -> Self {
        // Only its name finds a stub again.
        let is_fixed = |it: &Symbol| match it.definition {
            Definition::Stub(stub) if !matches!(stub, Stub::Indirect { .. }) => true,
            _ => it.binding != Binding::Local,
        };
        let symbols = module.symbols.iter().map(|symbol| (Cow::Borrowed(&symbol.name[..]), is_fixed(symbol)));
        // A type's name cannot be quoted.
        let aggregates = module.aggregates.iter().map(|aggregate| {
            let name = aggregate.name.iter().map(|&byte| if is_name_byte(byte) { byte } else { b'_' });
            (name.collect(), false)
        });
        Self { symbols: distinct(symbols.collect()).into(), aggregates: distinct(aggregates.collect()).into() }
    }

    pub fn symbol(&self, id: SymbolId) -> SymbolName<'_> {
        SymbolName(&self.symbols[id])
    }

    pub fn aggregate(&self, id: AggregateId) -> impl Display {
        fmt::from_fn(move |out| write!(out, ":{}", self.aggregates[id].as_bstr()))
    }

    pub fn abi_type(&self, ty: AbiType) -> impl Display {
        fmt::from_fn(move |out| match ty {
            AbiType::Scalar(ty) => out.write_char(ty.letter()),
            AbiType::Narrow(cell, extension) => write!(out, "{}{}", extension_letter(extension), cell.letter()),
            AbiType::Aggregate(id) => self.aggregate(id).fmt(out),
            AbiType::Environment => out.write_str("env"),
        })
    }
}

/// Adds a number to each name that is not fixed, and that is empty, or that a fixed or an earlier one has too.
fn distinct(names: Vec<(Cow<[u8]>, bool)>) -> Vec<Cow<[u8]>> {
    struct Claim {
        is_taken: bool,
        last_suffix: usize,
    }
    let mut claims = FxHashMap::default();
    for (name, is_fixed) in &names {
        claims.entry(name.clone()).or_insert(Claim { is_taken: name.is_empty(), last_suffix: 0 }).is_taken |= is_fixed;
    }
    let mut result = Vec::with_capacity(names.len());
    for (name, is_fixed) in names {
        let claim = claims.get_mut(&name).expect("every name has a claim");
        if is_fixed || !std::mem::replace(&mut claim.is_taken, true) {
            result.push(name);
            continue;
        }
        // What two names become cannot collide, because they differ before the last dot.
        let mut candidates = (claim.last_suffix + 1..).map(|it| (it, [&name, format!(".{it}").as_bytes()].concat()));
        let (suffix, fresh) = candidates.find(|(_, it)| !claims.contains_key(&it[..])).expect("some number is free");
        claims.entry(name).and_modify(|claim| claim.last_suffix = suffix);
        result.push(fresh.into());
    }
    result
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

pub fn extension_letter(extension: Extension) -> char {
    match extension {
        Extension::Sign => 's',
        Extension::Zero => 'u',
    }
}

#[derive(Clone, Copy)]
pub struct SymbolName<'a>(pub &'a [u8]);

impl Display for SymbolName<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let starts_well = !matches!(self.0, [] | [b'0'..=b'9' | b'$', ..]);
        if starts_well && self.0.iter().copied().all(is_name_byte) {
            write!(out, "${}", self.0.as_bstr())
        } else {
            write!(out, "${}", Quoted(self.0))
        }
    }
}

/// Any bytes, as a string of printable ASCII.
pub struct Quoted<'a>(pub &'a [u8]);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_char('"')?;
        for &byte in self.0 {
            match byte {
                b'"' | b'\\' => write!(out, "\\{}", byte as char)?,
                b'\n' => out.write_str("\\n")?,
                b'\t' => out.write_str("\\t")?,
                b' '..=b'~' => out.write_char(byte as char)?,
                _ => write!(out, "\\{byte:03o}")?,
            }
        }
        out.write_char('"')
    }
}
