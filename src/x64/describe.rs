//! What the backend makes of one function, for a person to read.

use super::{Assembled, AssemblyFile, Backend, Instance, Settings};
use crate::base::{Position, Result};
use crate::ir::{Module, SymbolId};

/// Shows each name as it is, since no assembler reads this.
struct PlainNames<'a>(&'a Module);

impl AssemblyFile for PlainNames<'_> {
    fn symbol(&self, symbol: SymbolId) -> &[u8] {
        &self.0.symbols[symbol].name
    }

    fn definition(&self, symbol: SymbolId) -> &[u8] {
        self.symbol(symbol)
    }

    fn label_prefix(&self, _: SymbolId) -> String {
        ".L".into()
    }

    fn personality_cell(&self, routine: SymbolId) -> String {
        format!("DW.ref.{}", self.0.symbols[routine].name)
    }

    /// As it was written. The machine operations show its operands' registers.
    fn template(&self, _: SymbolId, instance: &Instance, _: &Assembled, _: &str) -> Result<Vec<u8>> {
        Ok([b"\t", instance.assembly.template.as_slice(), b"\n"].concat())
    }

    fn location(&self, _: Position, _: &mut Vec<u8>) {}
}

impl Backend {
    /// The function's machine operations with their registers, and its assembly.
    pub fn describe(&mut self, module: &Module, symbol: SymbolId, settings: &Settings) -> Result<[Vec<u8>; 2]> {
        let (assembly, _) = self.assembly(module, symbol, settings, &PlainNames(module))?;
        let operations = self.machine.display(self.allocator.allocate(&self.machine.program));
        Ok([format!("${}\n{operations}", module.symbols[symbol].name).into(), assembly])
    }
}
