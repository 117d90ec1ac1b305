//! Calls of functions and of the kernel.

use std::panic;

use super::handles::Source;
use super::{Block, FunctionBuilder, Value, Variable};
use crate::api::Signature;
use crate::api::error::misuse;
use crate::base::Result;
use crate::ir::{self, AbiType, Inst, Route, Type, Values};
use crate::read::draft::{self, Exit, Root};

/// A call that needs more than [`FunctionBuilder::call`] can say.
///
/// ```
/// use elfsmith::{Call, FunctionBuilder, Signature, Type};
///
/// let signature = Signature::new(&[Type::I64], Some(Type::I64));
/// let mut function = FunctionBuilder::new(&signature);
/// let (object, collect, finish) = (function.param(0), function.address("collect"), function.address("finish"));
/// let object = function.variable(object);
/// function.call_with(Call::new(collect, &Signature::new(&[], None), &[]).roots([object]));
/// let moved = function.get(object);
/// function.tail_call(Call::new(finish, &signature, &[moved]));
/// # elfsmith::ModuleBuilder::new().define_function("f", elfsmith::Linkage::Export, function).unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<'a> {
    callee: Value,
    signature: &'a Signature,
    arguments: &'a [Value],
    variables: Vec<Variable>,
    slots: Vec<Value>,
}

impl<'a> Call<'a> {
    /// One without roots.
    pub fn new(callee: Value, signature: &'a Signature, arguments: &'a [Value]) -> Self {
        Self { callee, signature, arguments, variables: Vec::new(), slots: Vec::new() }
    }

    /// Keeps `I64` variables where `rtl_roots_next` finds them during the call. Afterwards each has what the collector
    /// left there. A [`Value`] that was read from one before the call does not change.
    pub fn roots(mut self, variables: impl IntoIterator<Item = Variable>) -> Self {
        self.variables.extend(variables);
        self
    }

    /// Makes a root of each word of what [`FunctionBuilder::slot`] gave.
    pub fn roots_in(mut self, slot: Value) -> Self {
        self.slots.push(slot);
        self
    }
}

/// # Calls
impl FunctionBuilder {
    /// Calls the function at the address `callee`. There is a result exactly if the signature has one.
    ///
    /// An aggregate argument is given by its address. An aggregate result is the address of memory that lasts until
    /// this call runs again. The upper bits of a narrow result are unspecified until [`convert`](Self::convert) extends
    /// it. Variable arguments are passed as they are, so convert an `F32` to an `F64` for a C function.
    ///
    /// ```
    /// use elfsmith::{FunctionBuilder, Signature, Type, Value};
    ///
    /// let mut function = FunctionBuilder::new(&Signature::new(&[], None));
    /// let (printf, format) = (function.address("printf"), function.address("format"));
    /// let signature = Signature::variadic(&[Type::I64], Some(Type::I32));
    /// let written = function.call(printf, &signature, &[format, Value::f64(0.5)]);
    /// assert_eq!(written.map(Value::ty), Some(Type::I32));
    /// ```
    #[track_caller]
    pub fn call(&mut self, callee: Value, signature: &Signature, arguments: &[Value]) -> Option<Value> {
        self.call_all(callee, signature, arguments).first().copied()
    }

    /// As [`call`](Self::call), but gives each of the signature's results.
    #[track_caller]
    pub fn call_all(&mut self, callee: Value, signature: &Signature, arguments: &[Value]) -> Vec<Value> {
        self.call_with(Call::new(callee, signature, arguments))
    }

    /// As [`call_all`](Self::call_all), with roots.
    #[track_caller]
    pub fn call_with(&mut self, call: Call) -> Vec<Value> {
        let results = self.step(|this| this.try_call(&call, Exit::Next));
        results.unwrap_or_else(|| vec![Value::FAILED; call.signature.results.len()])
    }

    /// Makes a call that goes to `unwind` if it throws. That block must have a [`landing_pad`](Self::landing_pad). What
    /// is added next runs if the call returns.
    #[track_caller]
    pub fn invoke(&mut self, call: Call, unwind: Block) -> Vec<Value> {
        let (caller, normal) = (panic::Location::caller(), self.block());
        let results = self.step(|this| {
            this.edge(unwind, caller)?;
            this.try_call(&call, Exit::Invoke { normal: normal.label, unwind: unwind.label })
        });
        self.start(normal);
        results.unwrap_or_else(|| vec![Value::FAILED; call.signature.results.len()])
    }

    /// Ends the block with a call that takes the function's place, at every level. The function's slots are gone when
    /// the callee starts. Both must have the same results, and without
    /// [`TailConvention`](crate::Attribute::TailConvention) the callee can take no more stack arguments.
    #[track_caller]
    pub fn tail_call(&mut self, call: Call) {
        self.step(|this| this.try_call(&call, Exit::Tail));
    }

    /// Makes a Linux system call with up to six arguments. All are `I64`s, as are the number and the result, which is
    /// `-errno` on failure.
    #[track_caller]
    pub fn syscall(&mut self, number: Value, arguments: &[Value]) -> Value {
        self.enter_kernel(Route::ByMode, number, arguments)
    }

    /// As [`syscall`](Self::syscall), but always the instruction itself, even under `rtl_libc`.
    #[track_caller]
    pub fn raw_syscall(&mut self, number: Value, arguments: &[Value]) -> Value {
        self.enter_kernel(Route::Raw, number, arguments)
    }

    #[track_caller]
    fn enter_kernel(&mut self, route: Route, number: Value, arguments: &[Value]) -> Value {
        self.value_step(|this| {
            if arguments.len() > 6 {
                return Err(misuse(format!("a syscall takes at most 6 arguments, not {}", arguments.len())));
            }
            let mut operands = Values::from_slice(&[this.read(number, Type::I64, "the syscall's number")?]);
            for &argument in arguments {
                operands.push(this.read(argument, Type::I64, "an argument")?);
            }
            let args = this.draft.add_list(&operands);
            Ok(this.compute(Inst::Syscall { route, args }))
        })
    }

    fn roots(&mut self, call: &Call) -> Result<Vec<Root>> {
        let mut roots = Vec::new();
        for Variable(variable) in &call.variables {
            roots.push(match variable.source {
                Source::Computed(owner, root) if owner == self.owner && variable.ty == Type::I64 => {
                    Root::Variable(root)
                }
                _ => return Err(misuse("a root must be an I64 variable of this function")),
            });
        }
        for &slot in &call.slots {
            roots.push(Root::Slot(self.read(slot, Type::I64, "a slot of roots")?));
        }
        Ok(roots)
    }

    fn try_call(&mut self, call: &Call, exit: Exit) -> Result<Vec<Value>> {
        let Call { callee, signature, arguments, .. } = *call;
        self.check_signature(signature)?;
        let (named, given) = (signature.params.len() + usize::from(signature.has_environment), arguments.len());
        if given < named || given > named && !signature.is_variadic {
            return Err(misuse(format!("a call has {given} arguments, but its signature has {named}")));
        }
        let mut signature = ir::Signature { no_alias: 0, ..lower(signature, ir::Attribute::suits_call) };
        signature.params.extend(arguments[named..].iter().map(|argument| AbiType::Scalar(argument.ty)));
        let callee = self.read(callee, Type::I64, "the callee")?;
        if self.returning_twice.contains(&callee) {
            signature.attributes.set(ir::Attribute::ReturnsTwice, true);
        }
        let mut operands = Values::new();
        for (index, (&argument, ty)) in arguments.iter().zip(&signature.params).enumerate() {
            let operand = self.read(argument, ty.ty(), "an argument");
            operands.push(operand.map_err(|error| error.note(format!("it is argument {index}, counted from 0")))?);
        }
        let (roots, received) = (&self.roots(call)?, signature.results.iter().filter(|_| !matches!(exit, Exit::Tail)));
        let results: Vec<_> = received.map(|ty| (self.draft.add_variable(), ty.ty())).collect();
        let (args, results, position) = (&operands[..], &results[..], self.position());
        self.draft.call(draft::Call { callee, args, signature, roots, results, exit, position })?;
        Ok(results.iter().map(|&(variable, ty)| self.handle(variable, ty)).collect())
    }
}

/// Keeps the attributes that `apply`.
pub fn lower(signature: &Signature, apply: fn(ir::Attribute) -> bool) -> ir::Signature {
    let environment = signature.has_environment.then_some(AbiType::Environment);
    let mut lowered = ir::Signature {
        params: environment.into_iter().chain(signature.params.iter().map(|ty| ty.abi())).collect(),
        results: signature.results.iter().map(|ty| ty.abi()).collect(),
        variadic_after: signature.is_variadic.then_some(signature.params.len() as u32),
        attributes: signature.attributes.iter().filter(|&attribute| apply(attribute)).collect(),
        ..ir::Signature::default()
    };
    for param in signature.no_alias.iter().filter(|&&param| param < signature.params.len()) {
        lowered.set_no_alias(param + usize::from(signature.has_environment));
    }
    lowered
}
