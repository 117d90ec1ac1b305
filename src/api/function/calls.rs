//! Calls of functions and of the kernel.

use super::{FunctionBuilder, Value};
use crate::api::Signature;
use crate::api::error::misuse;
use crate::base::Result;
use crate::ir::{self, AbiType, Inst, Route, Type, Values};
use crate::read::draft::{Call, Exit};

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
        let results = self.step(|this| this.try_call(callee, signature, arguments));
        results.unwrap_or_else(|| vec![Value::FAILED; signature.results.len()])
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

    fn try_call(&mut self, callee: Value, signature: &Signature, arguments: &[Value]) -> Result<Vec<Value>> {
        self.check_signature(signature)?;
        let (named, given) = (signature.params.len() + usize::from(signature.has_environment), arguments.len());
        if given < named || given > named && !signature.is_variadic {
            return Err(misuse(format!("a call has {given} arguments, but its signature has {named}")));
        }
        let mut signature = lower(signature);
        signature.params.extend(arguments[named..].iter().map(|argument| AbiType::Scalar(argument.ty)));
        let callee = self.read(callee, Type::I64, "the callee")?;
        signature.attributes.set(ir::Attribute::ReturnsTwice, self.returning_twice.contains(&callee));
        let mut operands = Values::new();
        for (index, (&argument, ty)) in arguments.iter().zip(&signature.params).enumerate() {
            let operand = self.read(argument, ty.ty(), "an argument");
            operands.push(operand.map_err(|error| error.note(format!("it is argument {index}, counted from 0")))?);
        }
        let results: Vec<_> = signature.results.iter().map(|ty| (self.draft.add_variable(), ty.ty())).collect();
        let (args, results, position) = (&operands[..], &results[..], self.position());
        self.draft.call(Call { callee, args, signature, roots: &[], results, exit: Exit::Next, position })?;
        Ok(results.iter().map(|&(variable, ty)| self.handle(variable, ty)).collect())
    }
}

pub fn lower(signature: &Signature) -> ir::Signature {
    let environment = signature.has_environment.then_some(AbiType::Environment);
    ir::Signature {
        params: environment.into_iter().chain(signature.params.iter().map(|ty| ty.abi())).collect(),
        results: signature.results.iter().map(|ty| ty.abi()).collect(),
        variadic_after: signature.is_variadic.then_some(signature.params.len() as u32),
        ..ir::Signature::default()
    }
}
