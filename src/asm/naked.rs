//! A naked function is only its templates, so it becomes assembly outside any function that defines its name.

use bstr::ByteSlice;

use super::Instance;
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{Binding, Block, Definition, Effect, Inst, Module, Symbol, SymbolId};

/// Comes before [`super::bind`].
pub fn convert_naked_function(module: &mut Module, id: SymbolId) -> Result<()> {
    let Definition::Function(function) = std::mem::take(&mut module.symbols[id].definition) else { return Ok(()) };
    let quoted = |name: &[u8]| format!("\"{}\"", name.escape_ascii());
    let spelled = |symbol: SymbolId| quoted(&module.symbols[symbol].name);
    let (symbol, name) = (&module.symbols[id], spelled(id));
    let section = symbol.section.as_ref().map_or(".text".into(), |section| quoted(&section.name));
    let binding = match symbol.binding {
        Binding::Local => ".local",
        Binding::Global => ".globl",
        Binding::Weak => ".weak",
    };
    let head = format!(
        ".section {section}, \"ax\"; .p2align 4; {binding} {name}; .type {name}, @function; {name}: .cfi_startproc\n"
    );
    let mut text = head.into_bytes();
    for &value in function[Block::ENTRY].insts.iter().filter(|&&value| function[value].effect() == Effect::Acts) {
        let place = |error: Diagnostic| error.at(function.origin(function.position_of(value)));
        let instance = matches!(function[value], Inst::Assembly { .. }).then(|| Instance::sample(&function, value));
        let instance = instance.transpose().map_err(place)?.filter(|it| it.arguments.iter().all(|it| it.is_constant()));
        let message = "a `naked` function can hold only assembly whose operands are constants";
        let instance = instance.ok_or_else(|| place(Diagnostic::new(ErrorKind::Invalid, message)))?;
        text.extend(instance.render_with(&spelled, &format!("{}", value.index())).map_err(place)?.text);
        text.push(b'\n');
    }
    text.extend(format!("ud2; .cfi_endproc; .size {name}, . - {name}").bytes());
    let assembly = Symbol::assembly(text.as_bstr(), symbol.position);
    (module.symbols[id].section, module.symbols[id].group) = (None, None);
    module.symbols.push(assembly);
    Ok(())
}
