//! Machine instructions with constrained operands.

use super::{FunctionBuilder, Value};
use crate::api::Type;
use crate::ir::assembly::Syntax;
use crate::ir::{self, Effect};

/// A template of assembly and its constraints, as LLVM spells them, for [`FunctionBuilder::assembly`].
///
/// By default it is in AT&T's syntax, gives nothing, and is never moved or removed.
#[derive(Clone, Debug)]
pub struct Assembly {
    template: String,
    constraints: String,
    results: Vec<Type>,
    syntax: Syntax,
    aligns_stack: bool,
    effect: Effect,
}

impl Assembly {
    /// In the template, `$0` is the first operand, `${0:k}` is the same with a modifier, and `$$` is a dollar sign.
    pub fn new(template: &str, constraints: &str) -> Self {
        let (template, constraints) = (template.into(), constraints.into());
        Self {
            template,
            constraints,
            results: Vec::new(),
            syntax: Syntax::Att,
            aligns_stack: false,
            effect: Effect::Acts,
        }
    }

    /// The types of the outputs. With labels among the constraints, a last `I32` says which one the template jumped
    /// to, counting from 1, or is 0.
    #[must_use]
    pub fn results(self, types: &[Type]) -> Self {
        Self { results: types.to_vec(), ..self }
    }

    /// The template is in Intel's syntax.
    #[must_use]
    pub fn intel(self) -> Self {
        Self { syntax: Syntax::Intel, ..self }
    }

    /// The stack is aligned for a call.
    #[must_use]
    pub fn align_stack(self) -> Self {
        Self { aligns_stack: true, ..self }
    }

    /// The outputs depend only on the inputs, so it may move, and go if they are not used.
    #[must_use]
    pub fn pure(self) -> Self {
        Self { effect: Effect::MayTrap, ..self }
    }
}

/// # Assembly
impl FunctionBuilder {
    /// Adds machine instructions, with an argument for each input among the constraints. Gives the outputs.
    ///
    /// ```
    /// use elfsmith::{Assembly, FunctionBuilder, Signature, Type};
    ///
    /// let mut function = FunctionBuilder::new(&Signature::new(&[Type::I64, Type::I64], None));
    /// let add = Assembly::new("add $3, $0", "=r,={@ccc},0,r").results(&[Type::I64, Type::I32]).pure();
    /// let arguments = [function.param(0), function.param(1)];
    /// let [_sum, carry] = function.assembly(&add, &arguments)[..] else { unreachable!() };
    /// assert_eq!(carry.ty(), Type::I32);
    /// ```
    #[track_caller]
    pub fn assembly(&mut self, assembly: &Assembly, arguments: &[Value]) -> Vec<Value> {
        let results = self.step(|this| {
            let results: Vec<_> = assembly.results.iter().map(|ty| ty.abi().ty()).collect();
            let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
            let Assembly { ref template, ref constraints, syntax, aligns_stack, effect, .. } = *assembly;
            let lowered = ir::assembly::Assembly::new(template.as_bytes(), constraints.as_bytes(), &results, &types)?;
            let operands = arguments.iter().map(|&argument| this.read(argument, argument.ty, "an argument"));
            let operands = operands.collect::<crate::base::Result<Vec<_>>>()?;
            this.open();
            let args = this.draft.add_list(&operands);
            let inst = this.draft.function_mut().assembly(
                ir::assembly::Assembly { syntax, aligns_stack, ..lowered },
                effect,
                args,
            );
            let variables: Vec<_> = results.into_iter().map(|ty| (this.draft.add_variable(), ty)).collect();
            this.draft.push_results(inst, &variables, this.position());
            Ok(variables.into_iter().map(|(variable, ty)| this.handle(variable, ty)).collect())
        });
        results.unwrap_or_else(|| vec![Value::FAILED; assembly.results.len()])
    }
}
