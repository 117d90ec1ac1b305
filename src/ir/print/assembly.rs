//! Templates of assembly.

use std::fmt::Display;

use bstr::ByteSlice;

use super::body::Body;
use super::names::{Names, Quoted};
use crate::ir::assembly::{Assembly, ModuleAssembly, Syntax};
use crate::ir::{Effect, Value};

/// The arguments in parentheses, if there are any. The last ones stand for the template's names.
fn arguments(out: &mut Vec<u8>, assembly: &Assembly, values: impl ExactSizeIterator<Item = impl Display>) {
    let (count, mut types) = (values.len(), assembly.argument_types());
    for (index, value) in values.enumerate() {
        put!(out, "{}", if index == 0 { " (" } else { ", " });
        match ((index + assembly.names.len()).checked_sub(count), types.next()) {
            (None, Some(ty)) => put!(out, "{}", ty.letter()),
            (name, _) => put!(out, "{}", Quoted(&assembly.names[name.unwrap_or(0)])),
        }
        put!(out, " {value}");
    }
    put!(out, "{}\n", if count > 0 { ")" } else { "" });
}

pub fn print(out: &mut Vec<u8>, own: &ModuleAssembly, names: &Names) {
    put!(out, "asm ");
    put!(out, "{}", Quoted(&own.assembly.template.replace("$$", "$")));
    arguments(out, &own.assembly, own.symbols.iter().map(|&symbol| names.symbol(symbol)));
}

impl Body<'_> {
    /// What follows the results.
    pub fn assembly(&self, out: &mut Vec<u8>, assembly: &Assembly, effect: Effect, args: &[Value]) {
        let flags = [
            (assembly.syntax == Syntax::Intel, "intel "),
            (assembly.aligns_stack, "alignstack "),
            (effect == Effect::MayTrap, "pure "),
            (effect == Effect::Pure, "speculatable "),
        ];
        put!(out, "asm ");
        flags.iter().filter(|(holds, _)| *holds).for_each(|(_, word)| put!(out, "{word}"));
        put!(out, "{}", Quoted(&assembly.template));
        put!(out, ", ");
        put!(out, "{}", Quoted(&assembly.constraints));
        arguments(out, assembly, args.iter().map(|&arg| self.operand(arg)));
    }
}
