//! Finds the calls whose types are not their callee's.
//!
//! Such a call is valid, and means what the calling convention makes of it. But it is more often a frontend's mistake.

use crate::base::{Diagnostic, ErrorKind};
use crate::ir::{AbiType, Attribute, Inst, Module, Signature};

/// One for each direct call that disagrees with a definition in the module.
pub fn disagreements(module: &Module) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (caller, function) in module.functions() {
        for &value in function.blocks.iter().flat_map(|block| &block.insts) {
            if let Inst::Call { callee, signature, .. } = function[value]
                && let Inst::Address { symbol, offset: 0 } = function[callee]
                // Start-up passes what `main` need not take.
                && module.symbols[symbol].name != "main"
                && let Some(callee) = module.symbols[symbol].function()
                && let Some(difference) = difference(module, &function[signature], &callee.signature)
            {
                let [name, caller] = [symbol, caller].map(|id| &module.symbols[id].name);
                let message = format!("a call of `${name}` disagrees with its definition: {difference}");
                let error =
                    Diagnostic::new(ErrorKind::Invalid, message).at(function.origin(function.position_of(value)));
                found.push(
                    error.label(module.symbols[symbol].position, "it is defined here").note(format!("in `${caller}`")),
                );
            }
        }
    }
    found
}

/// A caller may ignore results, and may leave out or add an `env`.
fn difference(module: &Module, call: &Signature, own: &Signature) -> Option<String> {
    fn named(signature: &Signature) -> &[AbiType] {
        let named =
            &signature.params[..signature.variadic_after.map_or(signature.params.len(), |count| count as usize)];
        named.strip_prefix(&[AbiType::Environment]).unwrap_or(named)
    }
    let differ = |(&a, &b): (&AbiType, &AbiType)| match (a, b) {
        (AbiType::Aggregate(a), AbiType::Aggregate(b)) => {
            let [a, b] = [a, b].map(|id| &module.aggregates[id]).map(|it| (it.size, it.align, it.head));
            a != b
        }
        (AbiType::Aggregate(_), _) | (_, AbiType::Aggregate(_)) => true,
        _ => a.ty() != b.ty(),
    };
    let show = |ty: AbiType| match ty {
        AbiType::Aggregate(id) => format!("an aggregate of {} bytes", module.aggregates[id].size),
        _ => format!("an {:?}", ty.ty()),
    };
    let (passed, taken) = (named(call), named(own));
    let needs_room = matches!(own.results[..], [AbiType::Aggregate(id)] if module.aggregates[id].size > 16);
    Some(if call.has(Attribute::TailConvention) != own.has(Attribute::TailConvention) {
        "only one of them is `tailcc`".into()
    } else if call.variadic_after.is_some() != own.variadic_after.is_some() {
        "only one of them has `...`".into()
    } else if passed.len() != taken.len() {
        format!("the number of arguments is {}, not {}", passed.len(), taken.len())
    } else if let Some(index) = passed.iter().zip(taken).position(differ) {
        format!("argument {index}, counted from 0, is {}, not {}", show(passed[index]), show(taken[index]))
    } else if let Some(index) = call.results.iter().zip(&own.results).position(differ) {
        format!("it expects {} back, not {}", show(call.results[index]), show(own.results[index]))
    } else if call.results.len() > own.results.len() || needs_room && call.results.is_empty() {
        format!("the number of results is {}, not {}", call.results.len(), own.results.len())
    } else {
        return None;
    })
}
