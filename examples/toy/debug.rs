//! Tells a debugger of Toy's types, functions and variables, by the names that the program gave them.

use elfsmith::{DebugEntry, DebugId, DebugPlace, FunctionBuilder, ModuleBuilder, Variable};

use crate::Result;
use crate::lexer::Token;

pub struct Describer<'a> {
    file: &'a str,
    unit: DebugId,
    pub number: DebugId,
    pub array: DebugId,
    /// The function, and then each scope inside it that is open.
    pub scopes: Vec<DebugId>,
}

impl<'a> Describer<'a> {
    pub fn new(module: &mut ModuleBuilder, file: &'a str) -> Result<Self> {
        let unit = module.describe(DebugEntry::unit(file).text("producer", "toy"))?;
        let number = module.describe(DebugEntry::base_type("number", "signed", 8).inside(unit))?;
        let array = module.describe(DebugEntry::record("array", 8).inside(unit))?;
        let elements = module.describe(DebugEntry::array(number).inside(unit))?;
        module.describe(DebugEntry::member("length", number, 0).inside(array))?;
        module.describe(DebugEntry::member("elements", elements, 8).inside(array))?;
        // The count is in the word before the elements: DW_OP_push_object_address, DW_OP_lit8, DW_OP_minus, DW_OP_deref.
        module.describe(
            DebugEntry::new("subrange_type").expression("count", &[0x97, 0x38, 0x1c, 0x06]).inside(elements),
        )?;
        let array = module.describe(DebugEntry::pointer(array).inside(unit))?;
        Ok(Self { file, unit, number, array, scopes: Vec::new() })
    }

    /// Gives the record, for its fields, and the type of a value that leads to one.
    pub fn record(&self, module: &mut ModuleBuilder, name: Token, field_count: usize) -> Result<(DebugId, DebugId)> {
        let record = DebugEntry::record(name.text, 8 * field_count as u64).declared_at(self.file, name.line);
        let record = module.describe(record.inside(self.unit))?;
        Ok((record, module.describe(DebugEntry::pointer(record).inside(self.unit))?))
    }

    pub fn function(&mut self, module: &mut ModuleBuilder, code: &mut FunctionBuilder, name: Token) -> Result<()> {
        let function = DebugEntry::function(name.text).of_type(self.number).declared_at(self.file, name.line);
        self.scopes = vec![module.describe(function.inside(self.unit))?];
        code.set_scope(self.scopes[0]);
        Ok(())
    }

    pub fn parameter(
        &self,
        module: &mut ModuleBuilder,
        code: &mut FunctionBuilder,
        name: Token,
        ty: DebugId,
        variable: Variable,
    ) -> Result<()> {
        let entry = DebugEntry::parameter(name.text, ty).declared_at(self.file, name.line);
        code.describe_variable(module.describe(entry.inside(self.scopes[0]))?, DebugPlace::variable(variable));
        Ok(())
    }

    /// A variable exists from its `let` on, so each has a scope of its own.
    pub fn variable(
        &mut self,
        module: &mut ModuleBuilder,
        code: &mut FunctionBuilder,
        name: Token,
        ty: DebugId,
        variable: Variable,
    ) -> Result<()> {
        // Entries cannot nest without end, so the variables after the first hundred share a scope.
        if self.scopes.len() <= 100 {
            self.scopes.push(module.describe(DebugEntry::block().inside(self.innermost()))?);
            code.set_scope(self.innermost());
        }
        let entry = DebugEntry::variable(name.text, ty).declared_at(self.file, name.line);
        code.describe_variable(module.describe(entry.inside(self.innermost()))?, DebugPlace::variable(variable));
        Ok(())
    }

    /// Goes back to when only `count` scopes were open.
    pub fn leave(&mut self, code: &mut FunctionBuilder, count: usize) {
        self.scopes.truncate(count);
        code.set_scope(self.innermost());
    }

    fn innermost(&self) -> DebugId {
        self.scopes[self.scopes.len() - 1]
    }
}
