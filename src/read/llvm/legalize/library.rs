//! Calls to the C library, for what LLVM's own backend would also leave to it.

use smallvec::smallvec;

use super::arithmetic::{Builder, Limbs, Number};
use super::vector::Class;
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{
    AbiType, Attribute, Binding, Cell, Extension, Inst, Lane, Lanes, Ordering, Signature, SymbolId, Type, Value,
    Values, VectorOp,
};
use crate::read::llvm::errors::{LINK_AN_OBJECT, shown, unsupported};
use crate::read::llvm::syntax::Operand;
use crate::read::llvm::types::{Scalar, Soft, Ty};

const HALVES: Lanes = Lanes::new(Lane::I64, Type::V128);

/// Whether libm has a function of one float, which an intrinsic of the same name stands for.
pub fn is_unary_math(name: &[u8]) -> bool {
    matches!(name, b"floor" | b"ceil" | b"trunc" | b"round" | b"roundeven" | b"rint" | b"nearbyint")
        || matches!(name, b"sin" | b"cos" | b"tan" | b"asin" | b"acos" | b"atan" | b"sinh" | b"cosh" | b"tanh")
        || matches!(name, b"exp" | b"exp2" | b"exp10" | b"log" | b"log2" | b"log10")
}

impl Builder {
    fn call_builtin(&mut self, callee: Value, args: &[Value], results: &[Type]) -> Values {
        self.call_with(&[Attribute::Builtin], callee, args, results)
    }

    fn call_with(&mut self, attributes: &[Attribute], callee: Value, args: &[Value], results: &[Type]) -> Values {
        let params = args.iter().map(|&arg| AbiType::Scalar(self.type_of(arg))).collect();
        let (ty, results) = (results.first().copied(), results.iter().map(|&ty| AbiType::Scalar(ty)).collect());
        let signature = Signature {
            params,
            results,
            attributes: attributes.iter().copied().chain([Attribute::NoUnwind]).collect(),
            ..Signature::default()
        };
        let (args, signature) = (self.function.add_list(args), self.function.add_signature(signature));
        let call = self.emit(Inst::Call { ty, callee, args, signature });
        self.function.append_results(self.block, call)
    }

    /// Calls a function whose few arguments all fit in registers.
    pub fn call_with_numbers(&mut self, callee: Value, numbers: &[Number], result: Scalar) -> Number {
        let args: Limbs = numbers.iter().flat_map(|number| self.in_registers(number)).collect();
        let (ty, count) = result.registers();
        let results = self.call_builtin(callee, &args, &[ty; 2][..count]);
        self.out_of_registers(result, &results)
    }

    /// The values that a number crosses a call as. See [`Scalar::registers`].
    pub fn in_registers(&mut self, number: &Number) -> Limbs {
        match (number.ty, &number.limbs[..]) {
            (Scalar::Soft(_), &[bits]) => smallvec![self.reinterpret(bits, Type::F32)],
            (Scalar::Soft(_), &[low, high]) => {
                let (vector, one) =
                    (self.emit(Inst::vector(VectorOp::Splat, HALVES, &[low])), self.constant(Type::I32, 1));
                smallvec![self.emit(Inst::vector(VectorOp::Insert, HALVES, &[vector, high, one]))]
            }
            _ => number.limbs.clone(),
        }
    }

    pub fn out_of_registers(&mut self, ty: Scalar, values: &[Value]) -> Number {
        let extract = |index| {
            let index = self.constant(Type::I32, index);
            self.emit(Inst::vector(VectorOp::Extract, HALVES, &[values[0], index]))
        };
        match ty {
            Scalar::Soft(Soft::Quad) => Number { ty, limbs: (0..2).map(extract).collect() },
            Scalar::Soft(_) => Number::single(ty, self.reinterpret(values[0], Type::I32)),
            _ => Number { ty, limbs: values.into() },
        }
    }
}

impl Legalizer<'_> {
    /// The address of a function that the module need not declare.
    pub(super) fn library_function(&mut self, name: &[u8]) -> Value {
        let is_that = |&symbol: &SymbolId| {
            let symbol = &self.globals.list[symbol].symbol;
            symbol.binding != Binding::Local
        };
        let symbol = self.globals.by_name.get(name).copied().filter(is_that).unwrap_or_else(|| {
            let entry = self.needs.imports.entry(name.into());
            let index = entry.index();
            entry.or_insert(self.out.position);
            SymbolId::new(self.globals.list.len() + index)
        });
        self.out.function.leaf(Inst::Address { symbol, offset: 0 })
    }

    pub(super) fn call_library(&mut self, name: &[u8], args: &[Value], result: Type) -> Value {
        let callee = self.library_function(name);
        self.out.call_builtin(callee, args, &[result])[0]
    }

    /// Calls `memcpy` or a relative. The optimizer must not see through a volatile one.
    pub(super) fn call_transfer(&mut self, name: &[u8], args: [Value; 3], ordering: Ordering) {
        use Attribute::{Builtin, NoBuiltin, NoInline};
        let attributes = if ordering == Ordering::Plain { &[Builtin][..] } else { &[NoBuiltin, NoInline] };
        let callee = self.library_function(name);
        self.out.call_with(attributes, callee, &args, &[Type::I64]);
    }

    /// The address of the function that does an operation. It must not be the one that is being read.
    pub(super) fn routine(&mut self, name: &[u8]) -> Result<Value> {
        let own = &self.globals.list[self.symbol].symbol;
        if own.name == name && own.binding != Binding::Local {
            let construct = format!("defining `@{}` by an operation that calls it", shown(name));
            return Err(unsupported(construct, LINK_AN_OBJECT));
        }
        Ok(self.library_function(name))
    }

    /// Calls the function for doubles that has this name, or its twin for another float.
    fn call_for_float(&mut self, name: &[u8], args: &[Value], result: Type) -> Result<Value> {
        let name = match (name, self.out.type_of(args[0])) {
            (b"powi", Type::F32) => b"__powisf2".to_vec(),
            (b"powi", Type::F80) => b"__powixf2".to_vec(),
            (b"powi", _) => b"__powidf2".to_vec(),
            (_, Type::F32) => [name, b"f"].concat(),
            (_, Type::F80) => [name, b"l"].concat(),
            _ => name.to_vec(),
        };
        let callee = self.routine(&name)?;
        Ok(self.out.call_builtin(callee, args, &[result])[0])
    }

    /// Applies a function of `N` floats to each lane. It gives a float too, or else a `long` that is cut to `integer`.
    pub(super) fn call_math<const N: usize>(
        &mut self,
        name: &[u8],
        operands: &[Operand],
        integer: Option<Scalar>,
    ) -> Result<Datum> {
        let (data, count) = self.alike::<N>(operands, Class::Floats)?;
        let mut result =
            Datum { ty: integer.map_or(data[0].ty, |it| data[0].ty.with_lanes_of(it)), parts: Limbs::new() };
        self.types.check(result.ty)?;
        for lane in 0..count as usize {
            let args = data.each_ref().map(|datum| datum.parts[lane]);
            let value = self.call_for_float(name, &args, integer.map_or(self.out.type_of(args[0]), |_| Type::I64))?;
            match integer {
                Some(to) => {
                    let long = Number::single(Scalar::Int(64), value);
                    result.parts.extend(self.out.resize(&long, to.bits(), Extension::Sign).limbs);
                }
                None => result.parts.push(value),
            }
        }
        Ok(result)
    }

    /// Applies a function of a float and an `int` to each lane. One `int` may serve them all.
    pub(super) fn call_with_exponent(&mut self, name: &[u8], operands: &[Operand; 2]) -> Result<Datum> {
        let ([mut result], _) = self.alike(operands, Class::Floats)?;
        let exponents = self.datum(&operands[1])?;
        if exponents.ty != Ty::Scalar(Scalar::Int(32)) {
            self.require(result.ty.with_lanes_of(Scalar::Int(32)), exponents.ty)?;
        }
        for (lane, &exponent) in result.parts.iter_mut().zip(exponents.parts.iter().cycle()) {
            *lane = self.call_for_float(name, &[*lane, exponent], self.out.type_of(*lane))?;
        }
        Ok(result)
    }

    /// Applies a function that gives a float, and stores a second result through a pointer: an `int`, or a float too.
    pub(super) fn call_for_two(&mut self, name: &[u8], operands: &[Operand], result: Ty) -> Result<Datum> {
        let ([mut first], _) = self.alike(operands, Class::Floats)?;
        let ty = self.out.type_of(first.parts[0]);
        let (second, cell) = match name {
            b"frexp" => (first.ty.with_lanes_of(Scalar::Int(32)), Cell::I32),
            _ => (first.ty, ty.cell()),
        };
        let (room, mut parts) = (self.out.function.add_slot(cell.room(), cell.room()), Limbs::new());
        for lane in &mut first.parts {
            *lane = self.call_for_float(name, &[*lane, room], ty)?;
            parts.push(self.out.load(cell, Ordering::Plain, room, 0));
        }
        self.pair(first, Datum { ty: second, parts }, result)
    }
}
