//! Variables and arithmetic.

use super::{FunctionBuilder, Source, Value, Variable};
use crate::api::error::misuse;
use crate::api::operations::Test;
use crate::api::{Binary, Comparison, Conversion, Type, Unary};
use crate::base::{Diagnostic, Result};
use crate::ir::{self, AbiType, Condition, Inst, NoWrap, OverflowOp, UnaryOp};
use crate::read::draft::Operand;

/// # Variables and arithmetic
impl FunctionBuilder {
    /// Makes a variable of `initial`'s type, and assigns `initial` to it here.
    #[track_caller]
    pub fn variable(&mut self, initial: Value) -> Variable {
        Variable(self.value_step(|this| this.apply(UnaryOp::Copy, initial.ty, initial, "the initial value")))
    }

    /// What a variable holds now. Later assignments do not change the value.
    #[track_caller]
    pub fn get(&mut self, variable: Variable) -> Value {
        self.value_step(|this| this.apply(UnaryOp::Copy, variable.0.ty, variable.0, "the variable"))
    }

    /// Assigns a value of the variable's type.
    #[track_caller]
    pub fn set(&mut self, variable: Variable, value: Value) {
        self.step(|this| {
            let ty = variable.0.ty;
            let target = match variable.0.source {
                Source::Computed(owner, target) if owner == this.owner => target,
                _ => return Err(misuse("the variable belongs to another function")),
            };
            let arg = this.read(value, ty, "the assigned value")?;
            this.draft.push(Inst::Unary { op: UnaryOp::Copy, ty, arg }, Some((target, ty)), this.position());
            Ok(())
        });
    }

    /// Applies an operation to one value.
    #[track_caller]
    pub fn unary(&mut self, operation: Unary, value: Value) -> Value {
        self.value_step(|this| {
            operation.lower().operand_type(value.ty).ok_or_else(|| unsuited(operation, value))?;
            this.apply(operation.lower(), value.ty, value, "the operand")
        })
    }

    /// Applies an operation to two values.
    #[track_caller]
    pub fn binary(&mut self, operation: Binary, lhs: Value, rhs: Value) -> Value {
        self.promising(operation, NoWrap::NONE, lhs, rhs)
    }

    /// An integer `Add`, `Sub`, `Mul` or left shift, with the promise that its exact result fits the type when the
    /// operands are read as signed, as unsigned, or both. If it does not fit, the result is unspecified.
    #[track_caller]
    pub fn binary_without_wrap(&mut self, operation: Binary, readings: &[Conversion], lhs: Value, rhs: Value) -> Value {
        let [signed, unsigned] = [Conversion::Signed, Conversion::Unsigned].map(|it| readings.contains(&it));
        self.promising(operation, NoWrap { signed, unsigned }, lhs, rhs)
    }

    #[track_caller]
    fn promising(&mut self, operation: Binary, no_wrap: NoWrap, lhs: Value, rhs: Value) -> Value {
        self.value_step(|this| {
            let (op, ty) = (operation.lower(), lhs.ty);
            if !op.accepts(ty) || !no_wrap.suits(op, ty) {
                return Err(unsuited(operation, lhs));
            }
            // A draft narrows an `I64` count by itself.
            let rhs_type = if op.is_shift() && rhs.ty.is_integer() { rhs.ty } else { op.rhs_type(ty) };
            let (lhs, rhs) = (this.read(lhs, ty, "the left operand")?, this.read(rhs, rhs_type, "the right operand")?);
            Ok(this.compute(Inst::Binary { op, ty, no_wrap, lhs, rhs }))
        })
    }

    /// An `I32` that is 1 if the comparison holds, and otherwise 0.
    #[track_caller]
    pub fn compare(&mut self, comparison: Comparison, lhs: Value, rhs: Value) -> Value {
        self.value_step(|this| {
            let (ty, test) = (lhs.ty, comparison.lower_for(lhs.ty).ok_or_else(|| unsuited(comparison, lhs))?);
            let condition = match test {
                Test::Compare(condition) => condition,
                Test::Overflows(op) => return Ok(this.try_overflowing(op, lhs, rhs)?.1),
            };
            let (lhs, rhs) = (this.read(lhs, ty, "the left operand")?, this.read(rhs, ty, "the right operand")?);
            Ok(this.compute(Inst::Compare { condition, ty, lhs, rhs }))
        })
    }

    /// The wrapped result of the arithmetic that one of the `Overflows` comparisons tests, and that test's answer. One
    /// instruction gives both.
    #[track_caller]
    pub fn overflowing(&mut self, comparison: Comparison, lhs: Value, rhs: Value) -> (Value, Value) {
        let both = self.step(|this| match comparison.lower_for(lhs.ty) {
            Some(Test::Overflows(op)) => this.try_overflowing(op, lhs, rhs),
            Some(Test::Compare(_)) => Err(misuse(format!("{comparison:?} is no test for an overflow"))),
            None => Err(unsuited(comparison, lhs)),
        });
        both.unwrap_or((Value::FAILED, Value::FAILED))
    }

    fn try_overflowing(&mut self, op: OverflowOp, lhs: Value, rhs: Value) -> Result<(Value, Value)> {
        let ty = lhs.ty;
        let (lhs, rhs) = (self.read(lhs, ty, "the left operand")?, self.read(rhs, ty, "the right operand")?);
        let results = [ty, ir::Type::I32].map(|ty| (self.draft.add_variable(), ty));
        self.draft.push_results(Inst::Overflow { op, ty, lhs, rhs }, &results, self.position());
        Ok(results.map(|(result, ty)| self.handle(result, ty)).into())
    }

    /// `if_true` if the integer `condition` is not zero, and otherwise `if_false`.
    #[track_caller]
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value_step(|this| {
            let (ty, condition) = (if_true.ty, this.condition(condition)?);
            let if_true = this.read(if_true, ty, "the first choice")?;
            let if_false = this.read(if_false, ty, "the second choice")?;
            Ok(this.compute(Inst::Select { ty, condition, if_true, if_false }))
        })
    }

    /// Converts a value to any type but an aggregate, as a cast in C does.
    ///
    /// An integer that narrows keeps its low bits. A narrow type gives an `I32`, extended as that type's own sign says.
    /// A float rounds towards zero to become an integer, which is unspecified if it does not fit.
    ///
    /// ```
    /// use elfsmith::{Conversion, FunctionBuilder, Signature, Type, Value};
    ///
    /// let mut function = FunctionBuilder::new(&Signature::new(&[], None));
    /// let minus_one = function.convert(Conversion::Signed, Value::i32(255), Type::I8);
    /// let wide = function.convert(Conversion::Signed, minus_one, Type::F64);
    /// assert_eq!((minus_one.ty(), wide.ty()), (Type::I32, Type::F64));
    /// ```
    #[track_caller]
    pub fn convert(&mut self, conversion: Conversion, value: Value, to: Type) -> Value {
        self.value_step(|this| {
            let from = value.ty;
            let impossible = || misuse(format!("`{conversion:?}` cannot convert an {from:?} to an {to:?}"));
            let (ty, extension) = match to.abi() {
                AbiType::Scalar(ty) => (ty, None),
                AbiType::Narrow(..) if conversion == Conversion::Bits => return Err(impossible()),
                AbiType::Narrow(cell, extension) => (ir::Type::I32, UnaryOp::extend(cell, extension)),
                _ => return Err(misuse("a value cannot be converted to an aggregate")),
            };
            let value = this.apply(conversion.lower(from, ty).ok_or_else(impossible)?, ty, value, "the operand")?;
            extension.map_or(Ok(value), |op| this.apply(op, ty, value, "the operand"))
        })
    }

    /// `op` must give a `ty` from the value's type.
    fn apply(&mut self, op: UnaryOp, ty: ir::Type, value: Value, role: &str) -> Result<Value> {
        let arg = self.read(value, value.ty, role)?;
        Ok(self.compute(Inst::Unary { op, ty, arg }))
    }

    /// An `I32` that is zero exactly when the integer `value` is.
    pub(super) fn condition(&mut self, mut value: Value) -> Result<Operand> {
        if let ty @ ir::Type::I64 = value.ty {
            let (lhs, rhs) = (self.read(value, ty, "the condition")?, self.draft.constant(ty, 0));
            value = self.compute(Inst::Compare { condition: Condition::NotEqual, ty, lhs, rhs });
        }
        self.read(value, ir::Type::I32, "the condition")
    }
}

fn unsuited(operation: impl std::fmt::Debug, operand: Value) -> Diagnostic {
    misuse(format!("`{operation:?}` cannot take an {:?}", operand.ty))
}
