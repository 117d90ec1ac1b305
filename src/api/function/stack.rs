//! The stack beyond slots: giving back what was allocated, and variable arguments.

use super::{FunctionBuilder, Value};
use crate::api::Type;
use crate::api::error::misuse;
use crate::ir::Type::I64;
use crate::ir::{AbiType, Inst, Query};

/// # The stack
impl FunctionBuilder {
    /// The address at which the frame keeps its caller's frame pointer, just below the return address.
    pub fn frame_address(&mut self) -> Value {
        self.compute(Inst::Query { query: Query::FrameAddress })
    }

    /// The address that the function returns to.
    pub fn return_address(&mut self) -> Value {
        self.compute(Inst::Query { query: Query::ReturnAddress })
    }

    /// The address that the running thread's thread-locals lie below.
    pub fn thread_pointer(&mut self) -> Value {
        self.compute(Inst::Query { query: Query::ThreadPointer })
    }

    /// A mark for [`stack_restore`](Self::stack_restore).
    #[track_caller]
    pub fn stack_save(&mut self) -> Value {
        self.value_step(|this| Ok(this.compute(Inst::StackSave)))
    }

    /// Frees what [`allocate`](Self::allocate) has given since the mark was made.
    #[track_caller]
    pub fn stack_restore(&mut self, mark: Value) {
        self.step(|this| {
            let saved = this.read(mark, I64, "the mark")?;
            this.perform(Inst::StackRestore { saved });
            Ok(())
        });
    }

    /// Starts C's `va_list` in the 24 bytes at `list`, which are aligned to 8. The function must be variadic.
    ///
    /// ```
    /// use elfsmith::{FunctionBuilder, Linkage, ModuleBuilder, Signature, Type};
    ///
    /// let mut function = FunctionBuilder::new(&Signature::variadic(&[], Some(Type::F64)));
    /// let list = function.slot(24, 8);
    /// function.va_start(list);
    /// let first = function.va_arg(Type::F64, list);
    /// function.ret(Some(first));
    /// ModuleBuilder::new().define_function("first", Linkage::Export, function)?;
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    #[track_caller]
    pub fn va_start(&mut self, list: Value) {
        self.step(|this| {
            if this.draft.signature().variadic_after.is_none() {
                return Err(misuse("the function is not variadic").help("make it with `Signature::variadic`"));
            }
            let list = this.read(list, I64, "the list")?;
            this.perform(Inst::VaStart { list });
            Ok(())
        });
    }

    /// The next variable argument of a list: an `I32`, `I64`, `F32` or `F64`.
    #[track_caller]
    pub fn va_arg(&mut self, ty: Type, list: Value) -> Value {
        self.value_step(|this| {
            let (Type::I32 | Type::I64 | Type::F32 | Type::F64, AbiType::Scalar(ty)) = (ty, ty.abi()) else {
                return Err(misuse(format!("a variable argument cannot be an {ty:?}")));
            };
            let list = this.read(list, I64, "the list")?;
            Ok(this.compute(Inst::VaArg { ty, list }))
        })
    }
}
