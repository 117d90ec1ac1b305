//! Landing pads, and what a personality routine needs to know of them.

use super::{FunctionBuilder, Value};
use crate::api::error::misuse;
use crate::base::Result;
use crate::ir::{self, Inst, Terminator, Type};
use crate::read::draft::Operand;

/// What a landing pad asks its function's personality routine to stop for. A type is the symbol that describes it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Clause<'a> {
    /// Any exception that passes, which the pad must [`resume`](FunctionBuilder::resume).
    Cleanup,
    /// An exception of this type, or of any.
    Catch(Option<&'a str>),
    /// An exception of none of these types.
    Filter(&'a [&'a str]),
}

/// # Exceptions
///
/// A function without a personality stops every `rtl_throw` at its landing pads, and needs no library. One with a
/// personality works with libgcc's unwinder, as C++ and Rust do.
///
/// ```
/// use elfsmith::{Call, FunctionBuilder, Signature, Type, Value};
///
/// let mut function = FunctionBuilder::new(&Signature::new(&[], Some(Type::I64)));
/// let (throw, handler) = (function.address("rtl_throw"), function.block());
/// function.invoke(Call::new(throw, &Signature::new(&[Type::I64], None), &[Value::i64(7)]), handler);
/// function.unreachable();
///
/// function.start(handler);
/// let (thrown, _) = function.landing_pad(&[]);
/// function.ret(Some(thrown));
/// # elfsmith::ModuleBuilder::new().define_function("f", elfsmith::Linkage::Export, function).unwrap();
/// ```
impl FunctionBuilder {
    /// Names the routine that chooses among the function's landing pads, such as `__gxx_personality_v0`. It must come
    /// before the first instruction.
    #[track_caller]
    pub fn set_personality(&mut self, routine: &str) {
        self.step(|this| {
            if this.draft.has_statements() {
                return Err(misuse("a personality must be set before the first instruction"));
            }
            this.handler(routine).map(|routine| this.draft.function_mut().personality = Some(routine))
        });
    }

    /// Makes the current block one that only an [`invoke`](Self::invoke) can lead to. Gives the exception, and an `I32`
    /// that says which clause it met. Only a function with a personality can catch or filter by type.
    #[track_caller]
    pub fn landing_pad(&mut self, clauses: &[Clause]) -> (Value, Value) {
        let caught = self.step(|this| {
            this.open();
            let (mut list, mut is_cleanup) = (Vec::new(), false);
            for &clause in clauses {
                match clause {
                    Clause::Cleanup => is_cleanup = true,
                    Clause::Catch(name) => list.push(this.caught_type(name)?),
                    Clause::Filter(names) => {
                        list.push(this.draft.constant(Type::I32, names.len() as u64));
                        names.iter().try_for_each(|&name| this.caught_type(Some(name)).map(|it| list.push(it)))?;
                    }
                }
            }
            let results = [Type::I64, Type::I32].map(|ty| (this.draft.add_variable(), ty));
            this.draft.landing_pad(&list, is_cleanup, &results, this.position())?;
            Ok(results.map(|(result, ty)| this.handle(result, ty)).into())
        });
        caught.unwrap_or((Value::FAILED, Value::FAILED))
    }

    /// The `I32` that a landing pad of this function gives when it catches this type.
    #[track_caller]
    pub fn type_id(&mut self, name: Option<&str>) -> Value {
        self.value_step(|this| this.caught_type(name).map(|info| this.compute(Inst::TypeId { info })))
    }

    /// Ends the block, and goes on unwinding with what a landing pad gave.
    #[track_caller]
    pub fn resume(&mut self, exception: Value, selector: Value) {
        self.end(|this, _| {
            let routine = Some(this.draft.function_mut().resume_routine());
            let exception = this.read(exception, Type::I64, "the exception")?;
            let list = [exception, this.read(selector, Type::I32, "the selector")?, this.caught_type(routine)?];
            Ok(Terminator::Resume(this.draft.add_list(&list)))
        });
    }

    fn caught_type(&mut self, name: Option<&str>) -> Result<Operand> {
        let Some(name) = name else { return Ok(self.draft.constant(Type::I64, 0)) };
        self.symbol(name, false).map(|symbol| self.draft.leaf(Inst::Address { symbol, offset: 0 }))
    }

    /// A routine that the function names, though no instruction does.
    pub(super) fn handler(&mut self, name: &str) -> Result<ir::Value> {
        self.symbol(name, false).map(|symbol| self.draft.function_mut().leaf(Inst::Address { symbol, offset: 0 }))
    }
}
