//! Vectors, and the extensions that a function may use.

use super::{FunctionBuilder, Source, Value};
use crate::api::error::misuse;
use crate::api::{Lane, Type, VectorOp};
use crate::base::Result;
use crate::ir::vector::Part;
use crate::ir::{self, AbiType, Features, Inst, Lanes, UnaryOp, Values, Wide};
use crate::read::draft::Operand;

/// # Vectors
impl FunctionBuilder {
    /// Lets the function use an extension of the instruction set, such as `"avx2"`, or a level, such as `"x86-64-v3"`.
    #[track_caller]
    pub fn allow(&mut self, extension: &str) {
        self.step(|this| {
            let unknown = || misuse(format!("unknown extension `{extension}`")).help(Features::known());
            this.draft.function_mut().features |= Features::named(extension.as_bytes()).ok_or_else(unknown)?;
            Ok(())
        });
    }

    /// A `V128` or a `V256` of these 16 or 32 bytes.
    #[track_caller]
    pub fn vector_constant(&mut self, bytes: &[u8]) -> Value {
        self.value_step(|this| {
            let ty = [ir::Type::V128, ir::Type::V256].into_iter().find(|ty| ty.bits() as usize == 8 * bytes.len());
            let ty = ty.ok_or_else(|| misuse(format!("a vector has 16 or 32 bytes, not {}", bytes.len())))?;
            let arg = this.draft.wide_constant(ty, Wide::from_bytes(bytes));
            Ok(this.compute(Inst::Unary { op: UnaryOp::Copy, ty, arg }))
        })
    }

    /// Applies an operation to a `ty` that is cut into lanes, and gives its result if it has one.
    ///
    /// The operands are those of the IL. A lane's number is an `I32` constant, and a shuffle ends with one for each lane.
    ///
    /// ```
    /// use elfsmith::{FunctionBuilder, Lane, Linkage, ModuleBuilder, Signature, Type, Value, VectorOp};
    ///
    /// let mut function = FunctionBuilder::new(&Signature::new(&[Type::V128], Some(Type::V128)));
    /// let words = function.param(0);
    /// let order = [3, 2, 1, 0].map(Value::i32);
    /// let reversed = function.vector(VectorOp::Shuffle, Type::V128, Lane::I32, &[&[words, words], &order[..]].concat());
    /// function.ret(reversed);
    /// ModuleBuilder::new().define_function("reverse", Linkage::Export, function)?;
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    #[track_caller]
    pub fn vector(&mut self, op: VectorOp, ty: Type, lane: Lane, operands: &[Value]) -> Option<Value> {
        let result = self.step(|this| {
            let lanes = if let AbiType::Scalar(ty) = ty.abi() { Some(Lanes::new(lane, ty)) } else { None };
            let lanes = lanes.filter(|&lanes| op.accepts(lanes));
            let lanes = lanes.ok_or_else(|| misuse(format!("`{op:?}` cannot take {lane:?} lanes of an {ty:?}")))?;
            let wanted = op.operands().len() + if op == VectorOp::Shuffle { lanes.count() - 1 } else { 0 };
            if operands.len() != wanted {
                return Err(misuse(format!("`{op:?}` takes {wanted} operands here, not {}", operands.len())));
            }
            let read = |(index, &part): (usize, &Part)| this.vector_operand(part, lanes, &operands[index..]);
            let inst =
                Inst::vector(op, lanes, &op.operands().iter().enumerate().map(read).collect::<Result<Values>>()?);
            if inst.ty().is_none() {
                this.perform(inst);
            }
            Ok(inst.ty().map(|_| this.compute(inst)))
        });
        result.unwrap_or((op != VectorOp::MaskedStore).then_some(Value::FAILED))
    }

    fn vector_operand(&mut self, part: Part, lanes: Lanes, rest: &[Value]) -> Result<Operand> {
        let number = |value: &Value, limit: usize| match (value.ty, value.source) {
            (ir::Type::I32, Source::Constant(number)) if number < limit as u64 => Ok(number),
            _ => Err(misuse(format!("a lane's number must be an I32 constant below {limit}"))),
        };
        match part {
            Part::Index => Ok(self.draft.constant(ir::Type::I32, number(&rest[0], lanes.count())?)),
            Part::Indices => {
                let numbers = rest.iter().map(|value| number(value, 2 * lanes.count())).collect::<Result<Vec<_>>>()?;
                Ok(self.draft.wide_constant(lanes.ty, Wide::from_lanes(lanes.lane, numbers)))
            }
            _ => self.read(rest[0], part.ty(lanes), "an operand"),
        }
    }
}
