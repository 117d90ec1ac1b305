//! Calls to the C library, for what LLVM's own backend would also leave to it.

use super::arithmetic::{Limbs, Number};
use super::vector::Class;
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::{
    AbiType, Attribute, Attributes, Binding, Cell, Extension, Inst, Ordering, Signature, SymbolId, Type, Value,
};
use crate::read::llvm::errors::{LINK_AN_OBJECT, shown, unsupported};
use crate::read::llvm::syntax::Operand;
use crate::read::llvm::types::{Scalar, Ty};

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
        let params = args.iter().map(|&arg| AbiType::Scalar(self.out.type_of(arg))).collect();
        let (results, attributes) =
            ([AbiType::Scalar(result)][..].into(), Attributes::from_iter([Attribute::Builtin, Attribute::NoUnwind]));
        let signature = Signature { params, results, attributes, ..Signature::default() };
        let callee = self.library_function(name);
        self.emit_call(callee, args, signature)
    }

    /// Calls the function for doubles that has this name, or its twin for floats.
    fn call_for_float(&mut self, name: &[u8], args: &[Value], result: Type) -> Result<Value> {
        let name = match (name, self.out.type_of(args[0])) {
            (b"powi", Type::F32) => b"__powisf2".to_vec(),
            (b"powi", _) => b"__powidf2".to_vec(),
            (_, Type::F32) => [name, b"f"].concat(),
            _ => name.to_vec(),
        };
        let own = &self.globals.list[self.symbol].symbol;
        if own.name == name && own.binding != Binding::Local {
            let construct = format!("defining `@{}` by an operation that calls it", shown(&name));
            return Err(unsupported(construct, LINK_AN_OBJECT));
        }
        Ok(self.call_library(&name, args, result))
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
        let (room, mut parts) = (self.out.function.add_slot(8, 8), Limbs::new());
        for lane in &mut first.parts {
            *lane = self.call_for_float(name, &[*lane, room], ty)?;
            parts.push(self.out.load(cell, Ordering::Plain, room, 0));
        }
        self.pair(first, Datum { ty: second, parts }, result)
    }
}
