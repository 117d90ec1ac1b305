//! What must hold of an instruction, a switch or a signature, whatever its operands are.

use super::{Verdict, require};
use crate::ir::{
    AbiType, Attribute, Cell, Extension, Function, Inst, Module, Signature, Switch, SymbolId, Type, limits,
};

pub fn instruction(module: &Module, function: &Function, inst: Inst) -> Verdict {
    const WRONG_TYPE: &str = "an operation does not exist for its type";
    match inst {
        Inst::Const { .. }
        | Inst::Wide { .. }
        | Inst::Address { .. }
        | Inst::ThreadAddress { .. }
        | Inst::SlotAddress { .. } => Err("a leaf is in a block"),
        Inst::Param { .. } => Err("a parameter is among the instructions"),
        Inst::Unary { op, ty, .. } => require(op.operand_type(ty).is_some(), WRONG_TYPE),
        Inst::Binary { op, ty, no_wrap, .. } => require(op.accepts(ty) && no_wrap.suits(op, ty), WRONG_TYPE),
        Inst::Overflow { ty, .. } => require(matches!(ty, Type::I32 | Type::I64), WRONG_TYPE),
        Inst::Vector { op, lanes, args } => {
            require(op.accepts(lanes), WRONG_TYPE)?;
            let exist = args.iter().all(|arg| arg.index() < function.value_count());
            require(
                exist && op.has_its_constants(function, lanes, args),
                "a lane's number is no constant within its vector",
            )
        }
        Inst::Compare { condition, ty, .. } => require(condition.accepts(ty), WRONG_TYPE),
        Inst::Atomic { cell, .. } | Inst::CompareExchange { cell, .. } => require(cell.ty().is_integer(), WRONG_TYPE),
        Inst::Load { ty, cell, extension, .. } => {
            let widens = ty.is_integer() && cell.ty().is_integer() && cell.bytes() < ty.cell().bytes();
            let is_exact = cell == ty.cell() && extension == Extension::Zero;
            require(widens || is_exact, "a load's cell or extension does not suit its type")
        }
        Inst::Blit { size, .. } => require(u64::from(size) <= limits::BLIT_SIZE.most, "a blit is too large"),
        Inst::Alloc { align, .. } => alignment(align),
        Inst::Call { ty, args, signature: id, .. } => {
            let called = &function[id];
            signature(module, called)?;
            require(called.attributes.iter().all(Attribute::suits_call), "a call has an attribute of functions")?;
            let has_environment = called.params.first() == Some(&AbiType::Environment);
            require(!has_environment || called.variadic_after.is_none(), "a variadic call has an environment")?;
            require(
                function[args].len() == called.operand_types().count(),
                "a call's arguments do not match its signature",
            )?;
            require(ty == called.results.first().map(|it| it.ty()), "a call's type is not its first result's")
        }
        Inst::VaStart { .. } => {
            require(function.signature.variadic_after.is_some(), "`vastart` is in a function that is not variadic")
        }
        Inst::Syscall { args, .. } => {
            require((1..=7).contains(&function[args].len()), "a syscall needs a number and at most six arguments")
        }
        Inst::Select { .. }
        | Inst::Store { .. }
        | Inst::Fence { .. }
        | Inst::StackSave
        | Inst::StackRestore { .. }
        | Inst::Result { .. }
        | Inst::LandingPad { .. }
        | Inst::TypeId { .. }
        | Inst::Query { .. }
        | Inst::Breakpoint
        | Inst::VaArg { .. }
        | Inst::Check { .. } => Ok(()),
        Inst::Assembly { ty, assembly, args, .. } => {
            let assembly = &function[assembly];
            require(ty == assembly.result_types().next(), "a template's type is not its first output's")?;
            require(
                function[args].len() == assembly.argument_types().count(),
                "a template has not one argument for each input and name",
            )?;
            let mut named = function[args].iter().rev().take(assembly.names.len());
            let is_symbol = |&arg: &super::super::Value| {
                matches!(function[arg], Inst::Address { offset: 0, .. } | Inst::ThreadAddress { offset: 0, .. })
            };
            require(named.all(is_symbol), "a template's name stands for no symbol")
        }
    }
}

pub fn leaf(module: &Module, function: &Function, leaf: Inst) -> Verdict {
    let address = |symbol: SymbolId, is_thread_local| {
        let symbol = module.symbols.get(symbol.index()).ok_or("an address names no symbol")?;
        require(symbol.is_thread_local == is_thread_local, "an address and its symbol disagree on being thread-local")
    };
    match leaf {
        Inst::Const { ty, bits } => {
            require(bits & !ty.mask() == 0 && !ty.is_wide(), "a constant has bits above its width")
        }
        Inst::Wide { ty, .. } => require(ty.is_wide(), "a constant in the pool is not wide"),
        Inst::Address { symbol, .. } => address(symbol, false),
        Inst::ThreadAddress { symbol, .. } => address(symbol, true),
        Inst::SlotAddress { slot, .. } => {
            alignment(function.slots.get(slot.index()).ok_or("an address names no slot")?.align)
        }
        _ => Ok(()),
    }
}

pub fn alignment(bytes: u32) -> Verdict {
    require(limits::alignment(bytes.into()).is_ok(), "an alignment is not a power of two within the limit")
}

pub fn switch(switch: &Switch) -> Verdict {
    require(switch.ty.is_integer(), "a switch is on a float")?;
    require(switch.edges.len() == switch.keys.len() + 1, "a switch needs one edge for each key, and a default")?;
    require([0, switch.edges.len()].contains(&switch.weights.len()), "a switch's weights are not its edges'")?;
    require(switch.keys.is_sorted_by(|a, b| a < b), "a switch's keys do not increase")?;
    require(switch.keys.last().is_none_or(|&key| key <= switch.ty.mask()), "a switch's key has bits above its width")
}

pub fn signature(module: &Module, signature: &Signature) -> Verdict {
    let Signature { params, results, variadic_after, .. } = signature;
    for ty in params.iter().chain(results) {
        match *ty {
            AbiType::Narrow(cell, _) => require(matches!(cell, Cell::I8 | Cell::I16), "a narrow type is not narrow")?,
            AbiType::Aggregate(id) => require(id.index() < module.aggregates.len(), "a type names no aggregate")?,
            AbiType::Scalar(_) | AbiType::Environment => {}
        }
    }
    let mut after_the_first = params.iter().skip(1).chain(results);
    require(after_the_first.all(|&ty| ty != AbiType::Environment), "an environment is not the first parameter")?;
    let are_scalars = results.iter().all(|ty| matches!(ty, AbiType::Scalar(_)));
    let are_returnable = results.len() < 2 || are_scalars && Signature::can_give(results.iter().map(|ty| ty.ty()));
    require(are_returnable, "several results are not scalars that have registers")?;
    require(variadic_after.is_none_or(|named| named as usize <= params.len()), "`...` comes after the end")
}
