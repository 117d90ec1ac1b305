//! What a call's place in its caller means for the body that replaces it.

use crate::ir::{Attribute, Block, Function, Inst, Terminator, Type, Value, Values};
use crate::opt::edit::split_off_terminator;

pub struct Site {
    pub call: Value,
    /// The body continues this block, and returns to `rest`, which has a parameter for each result.
    pub block: Block,
    pub rest: Block,
    pub is_tail_call: bool,
    pub handler: Option<Handler>,
}

/// Where an exception that leaves the body goes: the call's landing pad, which has become an ordinary block.
pub struct Handler {
    /// Its parameters are the exception and the selector.
    pub block: Block,
    /// The instruction that gave those.
    pub pad: Value,
    pub clauses: Values,
    pub is_cleanup: bool,
}

impl Site {
    /// Ends `block` before `call`, which it no longer holds. With `ends_block`, its terminator is the call's.
    pub fn open(function: &mut Function, block: Block, call: Value, ends_block: bool) -> Self {
        let rest = split_off_terminator(function, block);
        let results: Values = function.result_types(call).into_iter().map(|ty| function.add_param(rest, ty)).collect();
        let mut site = Self { call, block, rest, is_tail_call: false, handler: None };
        match function[rest].terminator {
            Terminator::Invoke([normal, unwind]) if ends_block => {
                function[rest].terminator = Terminator::Jump(normal);
                site.handler = Some(Handler::open(function, unwind.block));
            }
            Terminator::TailCall if ends_block => {
                function[rest].terminator = Terminator::Return(function.add_list(&results));
                site.is_tail_call = true;
            }
            _ => {}
        }
        site
    }
}

impl Handler {
    fn open(function: &mut Function, block: Block) -> Self {
        let index = function[block].insts.iter().position(|&inst| matches!(function[inst], Inst::LandingPad { .. }));
        let pad = function[block].insts.remove(index.expect("an unwind edge leads to a landing pad"));
        let Inst::LandingPad { clauses, is_cleanup } = function[pad] else { unreachable!("it was just found") };
        [Type::I64, Type::I32].into_iter().for_each(|ty| _ = function.add_param(block, ty));
        Self { block, pad, clauses: Values::from_slice(&function[clauses]), is_cleanup }
    }
}

/// Whether a function has anything that only its own personality, or the lack of one, gives a meaning to.
pub fn depends_on_personality(function: &Function, blocks: &[Block]) -> bool {
    let depends = |&inst: &Value| match function[inst] {
        Inst::LandingPad { .. } | Inst::TypeId { .. } => true,
        Inst::Call { signature, .. } => function[signature].roots > 0,
        _ => false,
    };
    let mut blocks = blocks.iter().map(|&block| &function[block]);
    blocks.any(|data| matches!(data.terminator, Terminator::Resume(_)) || data.insts.iter().any(depends))
}

/// Whether the call or its callee has an attribute.
pub fn either_has(function: &Function, call: Value, callee: &Function, attribute: Attribute) -> bool {
    callee.signature.has(attribute)
        || matches!(function[call], Inst::Call { signature, .. } if function[signature].has(attribute))
}
