//! Both ends of a call. What the frontend lowered for C's convention travels as LLVM would send it.
//!
//! The IR has no vector registers and at most two results. A vector of more than 8 bytes therefore travels as an
//! integer, and a larger result through a hidden pointer. Only code that elfsmith compiled agrees on those.

use smallvec::SmallVec;

use super::arithmetic::Limbs;
use super::vector::total_bits;
use super::{Datum, Legalizer, Parcel};
use crate::base::Result;
use crate::ir::{
    AbiType, AggregateId, Attribute, Binding, Block, Cell, Extension, Inst, List, Ordering, Signature, Terminator,
    Type, Value,
};
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::syntax::{Call, Convention, Form, Interface, Operand, Passing};
use crate::read::llvm::types::{Scalar, Ty};

const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;
const WAY_ROUND: &str = "pass the value through a pointer";

/// A signature in the making.
#[derive(Default)]
struct Plan {
    signature: Signature,
    integers_taken: usize,
    floats_taken: usize,
    /// The types of the parts that the result travels as.
    result_parts: SmallVec<[Type; 2]>,
    /// A type that travels otherwise than LLVM would send it.
    odd_type: Option<Ty>,
}

impl Plan {
    /// The scalar that a scalar or a vector travels as.
    fn carrier(&mut self, ty: Ty) -> Scalar {
        match (ty.lanes(), total_bits(ty)) {
            (Some((scalar, 1)), _) => scalar,
            (Some((lane, _)), ..=64) if matches!(lane.bits(), 8 | 16 | 32) => {
                // On the stack, LLVM would widen it to 16 bytes.
                self.odd_type = self.odd_type.or((self.floats_taken >= FLOAT_REGISTERS).then_some(ty));
                Scalar::Double
            }
            (_, bits) => {
                self.odd_type = Some(ty);
                Scalar::Int(bits)
            }
        }
    }

    /// Whether code that elfsmith did not compile could be at the other end, and would disagree.
    fn is_odd(&self, interface: &Interface) -> bool {
        self.odd_type.is_some() && interface.convention == Convention::C
    }

    fn has_hidden_result(&self) -> bool {
        self.result_parts.len() > 2
    }

    fn add_scalar(&mut self, ty: Type) {
        *if ty.is_float() { &mut self.floats_taken } else { &mut self.integers_taken } += 1;
        self.signature.params.push(AbiType::Scalar(ty));
    }

    /// Whether the next parameter would be split between a register and the stack, which the psABI forbids.
    fn would_split(&self, carrier: Scalar) -> bool {
        carrier.parts() == 2 && self.integers_taken + 2 > INTEGER_REGISTERS
    }
}

impl<'a> Legalizer<'a> {
    fn passings(&self, interface: &Interface) -> (Passing, &'a [Passing]) {
        let all = &self.body.passings[interface.passings.range()];
        (all[0], &all[1..])
    }

    fn aggregate(&mut self, parcel: Parcel) -> AbiType {
        AbiType::Aggregate(AggregateId::new(self.needs.aggregates.insert_full(parcel).0))
    }

    /// Starts a plan with the result.
    fn plan(&self, interface: &Interface) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.signature.attributes.set(Attribute::ReturnsTwice, interface.traits.returns_twice);
        if interface.result != Ty::Void {
            for leaf in self.types.leaves(interface.result)? {
                let carrier = plan.carrier(leaf.ty);
                plan.result_parts.extend(std::iter::repeat_n(carrier.part_type(), carrier.parts()));
            }
        }
        if plan.has_hidden_result() {
            plan.odd_type = Some(interface.result);
            plan.add_scalar(Type::I64);
        } else if plan.result_parts.is_empty() && self.passings(interface).1.contains(&Passing::Result) {
            // The psABI has the callee give the result's address back.
            plan.signature.results.push(AbiType::Scalar(Type::I64));
        } else {
            plan.signature.results.extend(plan.result_parts.iter().map(|&ty| AbiType::Scalar(ty)));
        }
        Ok(plan)
    }

    /// Each scalar or vector in a value, as what it travels as and with its parts.
    fn pack(&mut self, plan: &mut Plan, datum: &Datum, passing: Passing) -> Result<SmallVec<[(Scalar, Limbs); 2]>> {
        let mut packed = SmallVec::new();
        for leaf in self.types.leaves(datum.ty)? {
            let carrier = plan.carrier(leaf.ty);
            let own = &datum.parts[leaf.first_part as usize..][..self.types.layout(leaf.ty)?.parts as usize];
            let mut parts = self.repack(&Datum { ty: leaf.ty, parts: own.into() }, Ty::Scalar(carrier))?.parts;
            match (carrier, passing) {
                (Scalar::Int(bits @ ..64), Passing::Extended(how)) => parts[0] = self.out.extend(parts[0], bits, how),
                (Scalar::BOOL, _) => parts[0] = self.out.extend(parts[0], 1, Extension::Zero),
                _ => {}
            }
            packed.push((carrier, parts));
        }
        Ok(packed)
    }

    /// The inverse of [`Self::pack`]. `receive` gives the parts of each carrier in turn.
    fn unpack(
        &mut self,
        plan: &mut Plan,
        ty: Ty,
        mut receive: impl FnMut(&mut Self, &mut Plan, Scalar) -> Limbs,
    ) -> Result<Datum> {
        let mut parts = Limbs::new();
        for leaf in self.types.leaves(ty)? {
            let carrier = plan.carrier(leaf.ty);
            let packed = Datum { ty: Ty::Scalar(carrier), parts: receive(self, plan, carrier) };
            parts.extend_from_slice(&self.repack(&packed, leaf.ty)?.parts);
        }
        Ok(Datum { ty, parts })
    }

    pub(super) fn receive_parameters(&mut self) -> Result<()> {
        let interface = self.interface;
        let mut plan = self.plan(&interface)?;
        let add_param = |this: &mut Self, ty| this.out.function.add_param(Block::ENTRY, ty);
        self.result_address = plan.has_hidden_result().then(|| add_param(self, Type::I64));
        for (param, &passing) in self.body.params.iter().zip(self.passings(&interface).1) {
            let datum = if let Passing::Copied { size, align } = passing {
                plan.signature.params.push(self.aggregate(Parcel::Copied { size, align }));
                Datum::pointer(add_param(self, Type::I64))
            } else {
                self.unpack(&mut plan, param.ty, |this, plan, carrier| {
                    if plan.would_split(carrier) {
                        plan.signature.params.push(this.aggregate(Parcel::Pair));
                        let pair = add_param(this, Type::I64);
                        return [0, 8].map(|offset| this.out.load(Cell::I64, Ordering::Plain, pair, offset))[..].into();
                    }
                    (0..carrier.parts()).for_each(|_| plan.add_scalar(carrier.part_type()));
                    (0..carrier.parts()).map(|_| add_param(this, carrier.part_type())).collect()
                })?
            };
            if matches!(passing, Passing::Copied { .. } | Passing::Result) {
                self.require(Ty::POINTER, param.ty)?;
            }
            if passing == Passing::Result && plan.result_parts.is_empty() {
                self.result_address = Some(datum.parts[0]);
            }
            if let Form::Local(local) = param.form {
                self.bind(local, &datum);
            }
            self.check_growth()?;
        }
        self.warn_if_odd(&interface, &plan);
        let is_preserving = interface.convention == Convention::Preserving;
        if is_preserving {
            let message = "`preserve_mostcc` and `preserve_allcc` keep only the registers that C's convention keeps";
            self.warn(message.into(), LINK_AN_OBJECT);
        }
        if (is_preserving || plan.is_odd(&interface)) && self.globals.list[self.symbol].symbol.binding == Binding::Local
        {
            self.needs.warning_if_exposed = self.needs.warnings.pop();
        }
        plan.signature.variadic_after = interface.variadic_after.map(|_| plan.signature.params.len() as u32);
        self.out.function.signature = Signature { attributes: Default::default(), ..plan.signature };
        Ok(())
    }

    fn warn_if_odd(&mut self, interface: &Interface, plan: &Plan) {
        if let Some(ty) = plan.odd_type.filter(|_| plan.is_odd(interface)) {
            let ty = self.types.show(ty);
            self.warn(format!("`{ty}` crosses calls in a way that only code compiled by elfsmith follows"), WAY_ROUND);
        }
    }

    pub(super) fn send_result(&mut self, result: Option<&Operand>) -> Result<Terminator> {
        let interface = self.interface;
        self.require(interface.result, result.map_or(Ty::Void, |operand| operand.ty))?;
        let mut parts = Limbs::new();
        if let Some(operand) = result {
            let datum = self.datum(operand)?;
            let packed = self.pack(&mut Plan::default(), &datum, self.passings(&interface).0)?;
            parts.extend(packed.into_iter().flat_map(|(_, parts)| parts));
        }
        match self.result_address {
            Some(address) if parts.is_empty() => parts.push(address),
            Some(address) => {
                for (part, offset) in parts.into_iter().zip((0..).step_by(8)) {
                    self.out.store(self.out.type_of(part).cell(), Ordering::Plain, part, address, offset);
                }
                return Ok(Terminator::Return(List::EMPTY));
            }
            None => {}
        }
        Ok(Terminator::Return(self.out.function.add_list(&parts)))
    }

    pub(super) fn call(&mut self, call: &Call, callee: &Operand, arguments: &[Operand]) -> Result<Datum> {
        let interface = &call.interface;
        let global = if let Form::Symbol(symbol) = callee.form { Some(&self.globals.list[symbol]) } else { None };
        if let Some(source) = call.assembly {
            return self.assembly(source, arguments, interface.result);
        } else if let Some(name) = global.and_then(|global| global.intrinsic) {
            let datum = self.intrinsic(name, arguments, interface.result)?;
            return self.require(interface.result, datum.ty).map(|()| datum);
        }
        let mut plan = self.plan(interface)?;
        let room = plan.has_hidden_result().then(|| self.out.function.add_slot(8 * plan.result_parts.len() as u32, 8));
        let mut args: SmallVec<[Value; 8]> = room.into_iter().collect();
        let fixed = interface.variadic_after.map(|count| count as usize);
        if fixed > Some(arguments.len()) {
            return Err(invalid("this call has fewer arguments than its type has parameters"));
        }
        for (index, (argument, &passing)) in arguments.iter().zip(self.passings(interface).1).enumerate() {
            if fixed == Some(index) {
                plan.signature.variadic_after = Some(args.len() as u32);
            }
            self.send_argument(&mut plan, argument, passing, &mut args)?;
        }
        plan.signature.variadic_after = plan.signature.variadic_after.or(fixed.map(|_| args.len() as u32));
        match (global, plan.odd_type) {
            (Some(global), Some(ty)) if !global.is_defined => {
                let (ty, name) = (self.types.show(ty), shown(&global.symbol.name));
                return Err(unsupported(format_args!("exchanging `{ty}` with the external `@{name}`"), WAY_ROUND));
            }
            (None, _) => self.warn_if_odd(interface, &plan),
            _ => {}
        }

        let callee = self.pointer(callee)?;
        let mut results = self.emit_call(callee, &args, std::mem::take(&mut plan.signature));
        if let Some(room) = room {
            let parts = plan.result_parts.iter().zip((0..).step_by(8));
            results = parts.map(|(ty, offset)| self.out.load(ty.cell(), Ordering::Plain, room, offset)).collect();
        }
        match interface.result {
            Ty::Void => Ok(Datum::nothing()),
            ty @ Ty::Scalar(_) => Ok(Datum { ty, parts: results }),
            ty => self.unpack(&mut plan, ty, |_, _, carrier| results.drain(..carrier.parts()).collect()),
        }
    }

    #[inline]
    fn send_argument(
        &mut self,
        plan: &mut Plan,
        argument: &Operand,
        passing: Passing,
        args: &mut SmallVec<[Value; 8]>,
    ) -> Result<()> {
        if let Passing::Copied { size, align } = passing {
            plan.signature.params.push(self.aggregate(Parcel::Copied { size, align }));
            args.push(self.pointer(argument)?);
            return Ok(());
        } else if let Ty::Scalar(scalar @ (Scalar::Int(32 | 64) | Scalar::Float | Scalar::Double)) = argument.ty {
            plan.add_scalar(scalar.part_type());
            args.push(self.part(argument, argument.ty)?);
            return Ok(());
        }
        let datum = self.datum(argument)?;
        self.passed_parts += datum.parts.len();
        for (carrier, parts) in self.pack(plan, &datum, passing)? {
            if plan.would_split(carrier) {
                let pair = self.out.function.add_slot(16, 16);
                self.out.store(Cell::I64, Ordering::Plain, parts[0], pair, 0);
                self.out.store(Cell::I64, Ordering::Plain, parts[1], pair, 8);
                plan.signature.params.push(self.aggregate(Parcel::Pair));
                args.push(pair);
            } else {
                parts.iter().for_each(|_| plan.add_scalar(carrier.part_type()));
                args.extend_from_slice(&parts);
            }
        }
        self.check_growth()
    }

    /// Gives the results.
    pub(super) fn emit_call(&mut self, callee: Value, args: &[Value], mut signature: Signature) -> Limbs {
        // clang writes an intrinsic for the other functions that the optimizer knows.
        if let Inst::Address { symbol, .. } = self.out.function[callee]
            && self
                .globals
                .list
                .get(symbol.index())
                .is_some_and(|it| it.symbol.name == "sqrt" || it.symbol.name == "sqrtf")
        {
            signature.attributes.set(Attribute::Builtin, !signature.has(Attribute::NoBuiltin));
        }
        let ty = signature.results.first().map(|result| result.ty());
        let (args, signature) = (self.out.function.add_list(args), self.out.function.add_signature(signature));
        let call = self.out.emit(Inst::Call { ty, callee, args, signature });
        self.out.function.append_results(self.out.block, call).into_iter().collect()
    }

    pub(super) fn va_arg(&mut self, ty: Ty, list: &Operand) -> Result<Datum> {
        let Ty::Scalar(scalar @ (Scalar::Int(..=64) | Scalar::Float | Scalar::Double)) = ty else {
            return Err(unsupported(format_args!("`va_arg` of `{}`", self.types.show(ty)), WAY_ROUND));
        };
        let list = self.pointer(list)?;
        Ok(Datum { ty, parts: [self.out.emit(Inst::VaArg { ty: scalar.part_type(), list })][..].into() })
    }
}
