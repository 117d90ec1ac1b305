//! What a call's place in its caller means for the body that replaces it.

use smallvec::SmallVec;

use crate::base::Position;
use crate::ir::{Attribute, Block, Edge, Function, Inst, Terminator, Type, Value, Values};

pub struct Site {
    pub call: Value,
    /// The body continues this block.
    pub block: Block,
    /// How the block ended, and where.
    ending: (Terminator, Position),
    pub is_tail_call: bool,
    pub handler: Option<Handler>,
}

/// The blocks in which a body returns, which have no terminator yet. Each comes with its results.
pub type Returns = SmallVec<[(Block, Values); 2]>;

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
        let (terminator, position) = (std::mem::take(&mut function[block].terminator), function[block].position);
        let is_tail_call = ends_block && terminator == Terminator::TailCall;
        let (terminator, handler) = match terminator {
            Terminator::Invoke([normal, unwind]) if ends_block => {
                (Terminator::Jump(normal), Some(Handler::open(function, unwind.block)))
            }
            _ => (terminator, None),
        };
        Self { call, block, ending: (terminator, position), is_tail_call, handler }
    }

    /// Gives the block in which the caller goes on, and the call's results. After a sole return, that is the same block.
    pub fn close(self, function: &mut Function, mut returns: Returns) -> (Block, Values) {
        let (rest, results) = if returns.len() == 1 { returns.remove(0) } else { self.join(function, returns) };
        (function[rest].terminator, function[rest].position) = self.ending;
        if self.is_tail_call {
            function[rest].terminator = Terminator::Return(function.add_list(&results));
        }
        (rest, results)
    }

    fn join(&self, function: &mut Function, returns: Returns) -> (Block, Values) {
        let rest = function.add_block();
        for (block, results) in returns {
            function[block].terminator = Terminator::Jump(Edge { block: rest, args: function.add_list(&results) });
        }
        (rest, function.result_types(self.call).into_iter().map(|ty| function.add_param(rest, ty)).collect())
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
    let depends = |&inst: &Value| asks_personality(function, &function[inst]);
    let mut blocks = blocks.iter().map(|&block| &function[block]);
    blocks.any(|data| matches!(data.terminator, Terminator::Resume(_)) || data.insts.iter().any(depends))
}

#[inline]
pub fn asks_personality(function: &Function, inst: &Inst) -> bool {
    match *inst {
        Inst::LandingPad { .. } | Inst::TypeId { .. } => true,
        Inst::Call { signature, .. } => function[signature].roots > 0,
        _ => false,
    }
}

/// Whether the call or its callee has an attribute.
pub fn either_has(function: &Function, call: Value, callee: &Function, attribute: Attribute) -> bool {
    callee.signature.has(attribute)
        || matches!(function[call], Inst::Call { signature, .. } if function[signature].has(attribute))
}
