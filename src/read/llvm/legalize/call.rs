//! Both ends of a call. What the frontend lowered for C's convention travels as LLVM would send it.
//!
//! A few types travel otherwise: masks and other odd vectors, and a result with three or four floats, which goes through a
//! hidden pointer. Those are refused wherever code that elfsmith did not compile could be at the other end.

use smallvec::SmallVec;

use super::arithmetic::{Limbs, Number};
use super::packed::{Layout, is_mask};
use super::vector::total_bits;
use super::{Datum, Legalizer, Parcel};
use crate::base::{Diagnostic, Result};
use crate::ir::{
    AbiType, AggregateId, Attribute, Attributes, Binding, Block, Cell, Extension, Features, Inst, Ordering, Signature,
    Terminator, Type, Value, limits,
};
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::syntax::{Access, Call, Convention, Form, Global, Interface, Operand, Passing, TailMark};
use crate::read::llvm::types::{Scalar, Ty};

const INTEGER_REGISTERS: usize = 6;
/// LLVM returns a third and a fourth float in other registers.
const MOST_FLOAT_RESULTS: usize = 4;
const WAY_ROUND: &str = "pass the value through a pointer";

/// Where control goes after a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Next,
    /// The first block is the IR's, and the second the input's.
    Invoke {
        normal: Block,
        unwind: Block,
    },
    Tail,
}

/// A signature in the making.
#[derive(Default)]
struct Plan {
    signature: Signature,
    integers_taken: usize,
    /// The types of the parts that the result travels as.
    result_parts: SmallVec<[Type; 2]>,
    /// The result is too large for the registers. It goes where a first parameter points.
    has_hidden_result: bool,
    /// A type that travels otherwise than LLVM would send it.
    odd_type: Option<Ty>,
}

/// What a scalar or a vector travels as.
#[derive(Clone, Copy)]
enum Carrier {
    Number(Scalar),
    Vector(Layout),
}

impl Carrier {
    fn registers(self) -> (Type, usize) {
        match self {
            Carrier::Number(scalar) => scalar.registers(),
            Carrier::Vector(layout) => (layout.lanes.ty, layout.part_count()),
        }
    }
}

/// The type of a value that travels as it is, in one register.
#[inline(always)]
fn register_type(ty: Ty) -> Option<Type> {
    match ty {
        Ty::Scalar(Scalar::Int(64)) => Some(Type::I64),
        Ty::Scalar(Scalar::Int(32)) => Some(Type::I32),
        Ty::Scalar(Scalar::Float) => Some(Type::F32),
        Ty::Scalar(Scalar::Double) => Some(Type::F64),
        _ => None,
    }
}

impl Plan {
    #[inline]
    fn add_scalar(&mut self, ty: Type) {
        self.integers_taken += usize::from(ty.is_integer());
        self.signature.params.push(AbiType::Scalar(ty));
    }

    /// Whether the next parameter would be split between a register and the stack, which the psABI forbids.
    fn would_split(&self, carrier: Carrier) -> bool {
        carrier.registers() == (Type::I64, 2) && self.integers_taken + 2 > INTEGER_REGISTERS
    }
}

impl<'a> Legalizer<'a> {
    pub(super) fn passings(&self, interface: &Interface) -> (Passing, &'a [Passing]) {
        let all = &self.body.passings[interface.passings.range()];
        (all[0], &all[1..])
    }

    fn aggregate(&mut self, parcel: Parcel) -> AbiType {
        AbiType::Aggregate(AggregateId::new(self.needs.aggregates.insert_full(parcel).0))
    }

    fn carrier(&self, plan: &mut Plan, ty: Ty) -> Carrier {
        let (carrier, is_odd) = match (ty.lanes(), self.out.layout_of(ty)) {
            (Some((scalar, 1)), _) => (Carrier::Number(scalar), false),
            (_, Some(layout)) => {
                // LLVM would pass each lane by itself, or use the registers of AVX-512.
                let is_uneven =
                    !layout.count.is_power_of_two() && layout.count.next_power_of_two() != layout.lanes.count();
                let is_wider = layout.part_count() > 1 && self.out.function.features.has(Features::AVX512F);
                (Carrier::Vector(layout), is_mask(ty) || is_uneven || is_wider)
            }
            _ => (Carrier::Number(Scalar::Int(total_bits(ty))), true),
        };
        plan.odd_type = plan.odd_type.or(is_odd.then_some(ty));
        carrier
    }

    /// Starts a plan with the result.
    #[inline]
    fn plan(&self, interface: &Interface) -> Result<Plan> {
        let mut plan = Plan::default();
        plan.signature.attributes.set(Attribute::TailConvention, interface.convention == Convention::Tail);
        if let Some(ty) = register_type(interface.result) {
            plan.result_parts.push(ty);
            plan.signature.results.push(AbiType::Scalar(ty));
            return Ok(plan);
        } else if interface.result != Ty::Void {
            for leaf in self.types.leaves(interface.result)? {
                let carrier = self.carrier(&mut plan, leaf.ty);
                let (ty, count) = carrier.registers();
                plan.result_parts.extend(std::iter::repeat_n(ty, count));
            }
        }
        plan.has_hidden_result = !Signature::can_give(plan.result_parts.iter().copied());
        if plan.has_hidden_result {
            let (floats, integers): (Vec<Type>, _) = plan.result_parts.iter().partition(|ty| !ty.is_integer());
            let is_odd = floats.len() <= MOST_FLOAT_RESULTS && Signature::can_give(integers);
            plan.odd_type = is_odd.then_some(interface.result);
            plan.add_scalar(Type::I64);
        }
        if plan.has_hidden_result
            || plan.result_parts.is_empty() && self.passings(interface).1.contains(&Passing::Result)
        {
            // The psABI has the callee give the result's address back.
            plan.signature.results.push(AbiType::Scalar(Type::I64));
        } else {
            plan.signature.results.extend(plan.result_parts.iter().map(|&ty| AbiType::Scalar(ty)));
        }
        Ok(plan)
    }

    /// Each scalar or vector in a value, as what it travels as and with its parts.
    fn sent(&mut self, plan: &mut Plan, datum: &Datum, passing: Passing) -> Result<SmallVec<[(Carrier, Limbs); 2]>> {
        let mut packed = SmallVec::new();
        for leaf in self.types.leaves(datum.ty)? {
            let carrier = self.carrier(plan, leaf.ty);
            let own = match datum.ty {
                Ty::Composite(_) => {
                    &datum.parts[leaf.first_part as usize..][..self.types.layout(leaf.ty)?.parts as usize]
                }
                _ => &datum.parts,
            };
            let own = Datum { ty: leaf.ty, parts: own.into() };
            let Carrier::Number(scalar) = carrier else {
                packed.push((carrier, self.out.pack(&own).parts));
                continue;
            };
            let mut parts = self.repack(&own, Ty::Scalar(scalar))?.parts;
            match (scalar, passing) {
                (Scalar::Int(bits @ ..64), Passing::Extended(how)) => parts[0] = self.out.extend(parts[0], bits, how),
                (Scalar::BOOL, _) => parts[0] = self.out.extend(parts[0], 1, Extension::Zero),
                _ => {}
            }
            packed.push((carrier, self.out.in_registers(&Number { ty: scalar, limbs: parts })));
        }
        Ok(packed)
    }

    /// The inverse of [`Self::sent`]. `receive` gives the parts of each carrier in turn.
    fn received(
        &mut self,
        plan: &mut Plan,
        ty: Ty,
        mut receive: impl FnMut(&mut Self, &mut Plan, Carrier) -> Limbs,
    ) -> Result<Datum> {
        let mut parts = Limbs::new();
        for leaf in self.types.leaves(ty)? {
            let carrier = self.carrier(plan, leaf.ty);
            let values = receive(self, plan, carrier);
            parts.extend(match carrier {
                Carrier::Vector(_) if leaf.ty == ty => values,
                Carrier::Vector(_) => self.out.unpack(Datum { ty: leaf.ty, parts: values }).parts,
                Carrier::Number(scalar) => {
                    let number = self.out.out_of_registers(scalar, &values).into();
                    self.repack(&number, leaf.ty)?.parts
                }
            });
        }
        Ok(Datum { ty, parts })
    }

    pub(super) fn receive_parameters(&mut self) -> Result<()> {
        let interface = self.interface;
        let mut plan = self.plan(&interface)?;
        let add_param = |this: &mut Self, ty| this.out.function.add_param(Block::ENTRY, ty);
        self.result_address = plan.has_hidden_result.then(|| add_param(self, Type::I64));
        for (param, &passing) in self.body.params.iter().zip(self.passings(&interface).1) {
            let datum = if let Passing::Copied { size, align } = passing {
                plan.signature.params.push(self.aggregate(Parcel::Copied { size, align }));
                Datum::pointer(add_param(self, Type::I64))
            } else if let Some(ty) = register_type(param.ty) {
                plan.add_scalar(ty);
                Datum::single(param.ty, add_param(self, ty))
            } else {
                self.received(&mut plan, param.ty, |this, plan, carrier| {
                    if plan.would_split(carrier) {
                        plan.signature.params.push(this.aggregate(Parcel::Pair));
                        let pair = add_param(this, Type::I64);
                        return [0, 8].map(|offset| this.out.load(Cell::I64, Ordering::Plain, pair, offset))[..].into();
                    }
                    let (ty, count) = carrier.registers();
                    (0..count).for_each(|_| plan.add_scalar(ty));
                    (0..count).map(|_| add_param(this, ty)).collect()
                })?
            };
            if matches!(passing, Passing::Copied { .. } | Passing::Result) {
                self.require(Ty::POINTER, param.ty)?;
            }
            if passing == Passing::Unaliased && param.ty == Ty::POINTER {
                plan.signature.set_no_alias(plan.signature.params.len() - 1);
            }
            if passing == Passing::Result && plan.result_parts.is_empty() {
                self.result_address = Some(datum.parts[0]);
            }
            if let Form::Local(local) = param.form {
                self.bind(local, &datum);
            }
            self.check_growth()?;
        }
        self.needs.error_if_exposed = match interface.convention {
            Convention::Preserving(name) => {
                Some(unsupported(format_args!("a `{name}` function that other code can call"), LINK_AN_OBJECT))
            }
            _ => plan.odd_type.map(|ty| self.odd_exchange(ty, "other code")),
        }
        .map(|error| error.at(self.out.position));
        if self.globals.list[self.symbol].symbol.binding != Binding::Local {
            self.needs.error_if_exposed.take().map_or(Ok(()), Err)?;
        }
        plan.signature.variadic_after = interface.variadic_after.map(|_| plan.signature.params.len() as u32);
        self.out.function.signature = plan.signature;
        Ok(())
    }

    fn odd_exchange(&self, ty: Ty, partner: impl std::fmt::Display) -> Diagnostic {
        let help = format!("{WAY_ROUND}, or call an `internal` function directly");
        unsupported(format_args!("exchanging `{}` with {partner}", self.types.show(ty)), &help)
    }

    pub(super) fn send_result(&mut self, result: Option<&Operand>) -> Result<Terminator> {
        let interface = self.interface;
        self.require(interface.result, result.map_or(Ty::Void, |operand| operand.ty))?;
        if let Some(operand) = result.filter(|it| register_type(it.ty).is_some() && self.result_address.is_none()) {
            let value = self.only_part(operand)?;
            return Ok(Terminator::Return(self.out.function.add_list(&[value])));
        }
        let parts: Limbs = match (result.map(|operand| self.packed_datum(operand)).transpose()?, self.result_address) {
            (Some(datum), Some(address)) => {
                let datum = self.out.unpack(datum);
                self.store(&datum, Access::Plain, address).map(|()| [address][..].into())?
            }
            (Some(datum), None) => {
                let packed = self.sent(&mut Plan::default(), &datum, self.passings(&interface).0)?;
                packed.into_iter().flat_map(|(_, parts)| parts).collect()
            }
            (None, address) => address.into_iter().collect(),
        };
        Ok(Terminator::Return(self.out.function.add_list(&parts)))
    }

    pub(super) fn call(&mut self, call: &Call, callee: &Operand, arguments: &[Operand], exit: Exit) -> Result<Datum> {
        let interface = &call.interface;
        let global = if let Form::Symbol(symbol) = callee.form { Some(&self.globals.list[symbol]) } else { None };
        let intrinsic = global.and_then(|global| global.intrinsic);
        if let Some(tag) = call.bundle.filter(|_| intrinsic != Some(b"assume")) {
            let tag = shown(&self.body.bytes[tag.range()]);
            return Err(unsupported(format_args!("the operand bundle `{tag}`"), LINK_AN_OBJECT));
        } else if let Some(source) = call.assembly {
            return self.assembly(source, arguments, interface.result);
        } else if let Some(name) = intrinsic {
            let datum = match self.packed_intrinsic(name, arguments, interface.result)? {
                Some(datum) => datum,
                None => self.intrinsic(name, arguments, interface.result)?,
            };
            return self.require(interface.result, datum.ty).map(|()| datum);
        }
        let mut plan = self.plan(interface)?;
        plan.signature.attributes |= self.call_attributes(call, global, exit);
        if plan.has_hidden_result {
            plan.signature.attributes.set(Attribute::NoWrite, false);
        }
        if exit == Exit::Tail && call.mark == TailMark::MustTail {
            self.require(self.interface.result, interface.result)?;
        } else if exit == Exit::Tail {
            // They differ only where nothing uses them.
            plan.signature.results = self.out.function.signature.results.clone();
        }
        let room = match plan.has_hidden_result {
            true if exit == Exit::Tail => self.result_address,
            true => Some(self.room_for(interface.result)?),
            false => None,
        };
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
        match (plan.odd_type, global) {
            (Some(ty), Some(global)) if !global.is_defined => {
                return Err(self.odd_exchange(ty, format_args!("the external `@{}`", shown(&global.symbol.name))));
            }
            (Some(ty), None) => return Err(self.odd_exchange(ty, "a function pointer")),
            _ if exit != Exit::Tail => {}
            _ => {
                self.out.function.signature.tail_call_obstacle(&plan.signature).map_or(Ok(()), |it| Err(invalid(it)))?
            }
        }

        let callee = self.pointer(callee)?;
        let made = self.emit_call(callee, &args, std::mem::take(&mut plan.signature));
        match exit {
            Exit::Next => {}
            Exit::Invoke { normal, unwind } => self.invoke(normal, unwind)?,
            Exit::Tail => return Ok(Datum::nothing()),
        }
        if interface.result == Ty::Void {
            return Ok(Datum::nothing());
        } else if register_type(interface.result).is_some() {
            return Ok(Datum::single(interface.result, made));
        }
        let mut results = self.out.function.append_results(self.out.block, made);
        match (interface.result, room) {
            (ty, Some(room)) => self.load(ty, Access::Plain, room),
            (Ty::Scalar(scalar), _) => Ok(self.out.out_of_registers(scalar, &results).into()),
            (ty, _) => self.received(&mut plan, ty, |_, _, carrier| results.drain(..carrier.registers().1).collect()),
        }
    }

    fn room_for(&mut self, ty: Ty) -> Result<Value> {
        let layout = self.types.layout(ty)?;
        Ok(self.out.function.add_slot(limits::FRAME_SIZE.check(layout.size)? as u32, layout.align))
    }

    fn call_attributes(&self, call: &Call, callee: Option<&Global>, exit: Exit) -> Attributes {
        let mut attributes = call.interface.traits.attributes;
        let is_ordinary = attributes.has(Attribute::NoBuiltin) || self.interface.traits.has_no_builtins;
        let may_be_builtin = !is_ordinary || attributes.has(Attribute::Builtin);
        // clang writes an intrinsic for the other functions that the optimizer knows.
        let is_known =
            callee.is_some_and(|callee| matches!(&callee.symbol.name[..], b"sqrt" | b"sqrtf" | b"memcmp" | b"bcmp"));
        attributes.set(Attribute::Builtin, may_be_builtin && is_known);
        attributes.set(Attribute::NoBuiltin, !may_be_builtin);
        attributes.set(Attribute::NoTail, call.mark == TailMark::NoTail);
        attributes.set(Attribute::Forward, exit == Exit::Tail && self.interface.variadic_after.is_some());
        attributes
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
        } else if let Some(ty) = register_type(argument.ty) {
            plan.add_scalar(ty);
            args.push(self.only_part(argument)?);
            return Ok(());
        }
        let datum = self.packed_datum(argument)?;
        self.passed_parts += datum.parts.len();
        for (carrier, parts) in self.sent(plan, &datum, passing)? {
            if plan.would_split(carrier) {
                let pair = self.out.function.add_slot(16, 16);
                self.out.store(Cell::I64, Ordering::Plain, parts[0], pair, 0);
                self.out.store(Cell::I64, Ordering::Plain, parts[1], pair, 8);
                plan.signature.params.push(self.aggregate(Parcel::Pair));
                args.push(pair);
            } else {
                parts.iter().for_each(|_| plan.add_scalar(carrier.registers().0));
                args.extend_from_slice(&parts);
            }
        }
        self.check_growth()
    }

    pub(super) fn emit_call(&mut self, callee: Value, args: &[Value], signature: Signature) -> Value {
        let ty = signature.results.first().map(|result| result.ty());
        let (args, signature) = (self.out.function.add_list(args), self.out.function.add_signature(signature));
        self.out.emit(Inst::Call { ty, callee, args, signature })
    }

    pub(super) fn va_arg(&mut self, ty: Ty, list: &Operand) -> Result<Datum> {
        let Ty::Scalar(scalar @ (Scalar::Int(..=64) | Scalar::Float | Scalar::Double | Scalar::X87)) = ty else {
            return Err(unsupported(format_args!("`va_arg` of `{}`", self.types.show(ty)), WAY_ROUND));
        };
        let list = self.pointer(list)?;
        Ok(Datum { ty, parts: [self.out.emit(Inst::VaArg { ty: scalar.part_type(), list })][..].into() })
    }
}
