//! What must hold of calls that end blocks, of landing pads and of roots.

use super::{Verdict, require};
use crate::base::BitSet;
use crate::ir::{Attribute, Block, Clause, Function, Inst, List, Terminator, Value};

pub fn header(function: &Function) -> Verdict {
    let is_symbol = |leaf: Value| leaf.index() < function.value_count() && function.as_symbol(leaf).is_some();
    require(function.handlers().all(is_symbol), "a handler is not a symbol")?;
    let is_protected = function.signature.has(Attribute::StackProtector);
    require(function.canary_handler.is_some() == is_protected, "a stack protector and its handler come apart")
}

/// The operands must be known to be values.
pub fn instruction(function: &Function, block: Block, value: Value) -> Verdict {
    match function[value] {
        Inst::Call { args, signature, .. } => {
            let called = &function[signature];
            let is_tail =
                function.ending_call(block) == Some(value) && function[block].terminator == Terminator::TailCall;
            require(is_tail || !called.has(Attribute::Forward), "a call that forwards is no tail call")?;
            require(called.roots == 0 || function.personality.is_none(), "a function has roots and a personality")?;
            let mut roots = function[args][called.params.len()..].iter();
            require(roots.all(|&root| function.holds_roots(root)), "a root is not a slot of words")
        }
        Inst::LandingPad { clauses, .. } => landing_pad(function, clauses),
        Inst::TypeId { info } => require(function.names_type(info), "`typeid` names no type"),
        _ => Ok(()),
    }
}

fn landing_pad(function: &Function, clauses: List) -> Verdict {
    require(clauses == List::EMPTY || function.personality.is_some(), "clauses need a personality")?;
    let mut count = 0;
    for clause in function.clauses(clauses) {
        let types = match &clause {
            Clause::Catch(info) => std::slice::from_ref(info),
            Clause::Filter(types) => types,
        };
        require(types.iter().all(|&info| function.names_type(info)), "a clause names no type")?;
        count += types.len() + usize::from(matches!(clause, Clause::Filter(_)));
    }
    require(count == function[clauses].len(), "a filter is cut short")
}

/// `entered` has the landing pads that earlier edges lead to.
pub fn terminator(function: &Function, block: Block, pads: &BitSet<Block>, entered: &mut BitSet<Block>) -> Verdict {
    let terminator = &function[block].terminator;
    for (index, edge) in terminator.edges().iter().enumerate() {
        let unwinds = matches!(terminator, Terminator::Invoke(_)) && index == 1;
        require(unwinds == pads.contains(edge.block), "unwind edges and landing pads do not match")?;
        require(!unwinds || entered.insert(edge.block), "a landing pad has two edges")?;
        require(!unwinds || function[edge.block].params.is_empty(), "a landing pad has parameters")?;
    }
    if !terminator.ends_in_call() {
        return Ok(());
    }
    let Some(Inst::Call { signature, .. }) = function.ending_call(block).map(|call| function[call]) else {
        return Err("a block does not end in the call that its terminator needs");
    };
    match terminator {
        Terminator::TailCall => function.signature.tail_call_obstacle(&function[signature]).map_or(Ok(()), Err),
        _ => Ok(()),
    }
}
