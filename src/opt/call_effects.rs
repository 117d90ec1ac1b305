//! Tells each call what its callee was found not to do: return, unwind, or write memory.
//!
//! A call that never returns ends its block, so its path counts as cold and nothing stays alive across it. A landing pad
//! goes if nothing can unwind to it, and a load is forwarded across a call that writes nothing.

use super::context::{Change, Context};
use super::program::{Facts, Standard, direct_callee};
use crate::analysis::{Cfg, Writes};
use crate::ir::{AbiType, Attribute, Attributes, Block, Edge, Effect, Function, Inst, Signature, Terminator, Value};

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let blocks = context.analyses.cfg(function).order().iter();
    blocks.fold(Change::Nothing, |change, &block| change.max(visit(function, context.program.facts, block)))
}

fn visit(function: &mut Function, facts: &Facts, block: Block) -> Change {
    let mut change = Change::Nothing;
    for index in 0..function[block].insts.len() {
        let call = function[block].insts[index];
        let Inst::Call { ty, callee, args, signature } = function[call] else { continue };
        let attributes =
            function[signature].attributes | inferred(function, facts, call, function[signature].attributes);
        if attributes != function[signature].attributes {
            // Only a load has anything to gain here.
            change = change.max(Change::Instructions.when(attributes.has(Attribute::NoWrite)));
            let signature = function.add_signature(Signature { attributes, ..function[signature].clone() });
            function[call] = Inst::Call { ty, callee, args, signature };
        }
        let ends_block = function.ending_call(block) == Some(call);
        let is_last = index + 1 == function[block].insts.len();
        let terminator = match (&function[block].terminator, attributes.has(Attribute::NoReturn)) {
            (&Terminator::Invoke([normal, _]), false) if ends_block && attributes.has(Attribute::NoUnwind) => {
                Terminator::Jump(normal)
            }
            (_, false) => continue,
            (Terminator::TailCall | Terminator::Unreachable, _) if is_last => break,
            (&Terminator::Invoke([_, unwind]), _) if ends_block && !attributes.has(Attribute::NoUnwind) => {
                Terminator::Invoke([Edge::to(function.add_block()), unwind])
            }
            _ => Terminator::Unreachable,
        };
        function[block].insts.truncate(index + 1);
        function[block].terminator = terminator;
        return Change::Flow;
    }
    change
}

fn inferred(function: &Function, facts: &Facts, call: Value, stated: Attributes) -> Attributes {
    let summary = direct_callee(function, call).and_then(|id| facts.symbols[id].summary);
    let mut promises = summary.map_or(Attributes::NONE, |summary| summary.promises);
    if stated.has(Attribute::NoInline) {
        promises.set(Attribute::NoWrite, false);
    }
    if facts.standard_callee(function, call) == Some(Standard::NeverReturns) {
        promises.set(Attribute::NoReturn, true);
    }
    promises
}

/// What holds of every call to a function.
pub fn promises(function: &Function, cfg: &Cfg) -> Attributes {
    let gives_aggregate = matches!(function.signature.results[..], [AbiType::Aggregate(_)]);
    // Without `volatile`, a frontend may rely on a call that is `noinline`, or that waits, to show other threads' writes.
    let (mut writes, mut unwinds) = (gives_aggregate || function.signature.has(Attribute::NoInline), false);
    for &block in cfg.order() {
        writes |= cfg.closes_cycle(block);
        unwinds |= matches!(function[block].terminator, Terminator::Resume(_));
        for inst in function[block].insts.iter().map(|&inst| &function[inst]) {
            writes = writes
                || match Writes::of(function, inst) {
                    Writes::Nothing => false,
                    Writes::At(location) => !location.is_in_frame(function),
                    Writes::Shared => true,
                };
            // A thread that is cancelled unwinds from a syscall.
            unwinds |= match *inst {
                Inst::Call { signature, .. } => !function[signature].has(Attribute::NoUnwind),
                Inst::Assembly { effect, .. } => effect == Effect::Acts,
                _ => matches!(inst, Inst::Syscall { .. }),
            };
        }
        if writes && unwinds {
            break;
        }
    }
    let returns = cfg.order().iter().any(|&block| function[block].terminator.returns());
    let doings = [(Attribute::NoReturn, returns), (Attribute::NoWrite, writes), (Attribute::NoUnwind, unwinds)];
    doings.into_iter().filter(|it| !it.1).map(|it| it.0).collect()
}
