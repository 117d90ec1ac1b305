//! Blocks, and the ways to end one.

use std::panic;

use super::{Block, BlockState, Caller, FunctionBuilder, Value};
use crate::api::error::misuse;
use crate::base::Result;
use crate::ir::{Edge, Inst, List, Odds, Switch, Terminator, Type};

/// # Control flow
///
/// Each method after `start` ends the current block. Whatever is added between that and the next `start` can never
/// run, so a frontend need not mind statements after a `return`. The function's last block must be ended.
impl FunctionBuilder {
    /// Makes a block to jump to and to start, in either order.
    pub fn block(&mut self) -> Block {
        // The draft makes labels of its own too.
        let label = self.draft.add_label();
        self.blocks.as_vec_mut().resize(label.index() + 1, BlockState::Unused);
        Block { owner: self.owner, label }
    }

    /// Makes `block` the current one, which each can become once. A block that has not ended runs on into it.
    #[track_caller]
    pub fn start(&mut self, block: Block) {
        self.step(|this| {
            *this.state(block)? = BlockState::Started;
            this.draft.place(block.label, this.position()).map_err(|_| misuse("a block is started twice"))
        });
    }

    /// Goes to `target`.
    #[track_caller]
    pub fn jump(&mut self, target: Block) {
        self.end(|this, caller| Ok(Terminator::Jump(this.edge(target, caller)?)));
    }

    /// Goes to `if_true` if the integer `condition` is not zero, and otherwise to `if_false`.
    #[track_caller]
    pub fn branch(&mut self, condition: Value, if_true: Block, if_false: Block) {
        self.weighted_branch(condition, (if_true, 0), (if_false, 0));
    }

    /// As [`branch`](Self::branch), with how often each way is expected, relative to the other.
    #[track_caller]
    pub fn weighted_branch(&mut self, condition: Value, if_true: (Block, u32), if_false: (Block, u32)) {
        self.end(|this, caller| {
            let edges = [this.edge(if_true.0, caller)?, this.edge(if_false.0, caller)?];
            let odds = Odds::from_weights([if_true.1, if_false.1]);
            Ok(Terminator::Branch { condition: this.condition(condition)?, edges, odds })
        });
    }

    /// Goes to the block of the case that equals the integer `value`, or else to `default`. The cases of an `I32` may
    /// be written signed or unsigned.
    #[track_caller]
    pub fn switch(&mut self, value: Value, cases: &[(i64, Block)], default: Block) {
        self.weighted_switch(value, &Vec::from_iter(cases.iter().map(|&(key, block)| (key, block, 0))), (default, 0));
    }

    /// As [`switch`](Self::switch), with how often each case is expected, relative to the others.
    #[track_caller]
    pub fn weighted_switch(&mut self, value: Value, cases: &[(i64, Block, u32)], default: (Block, u32)) {
        self.end(|this, caller| {
            let ty = if value.ty == Type::I64 { Type::I64 } else { Type::I32 };
            let value = this.read(value, ty, "the value of a switch")?;
            let mut sorted = Vec::with_capacity(cases.len());
            for &(key, block, weight) in cases {
                if ty == Type::I32 && i32::try_from(key).is_err() && u32::try_from(key).is_err() {
                    return Err(misuse(format!("the case {key} does not fit in an I32")));
                }
                sorted.push((key as u64 & ty.mask(), (this.edge(block, caller)?, weight)));
            }
            sorted.sort_by_key(|&(key, _)| key);
            if let Some([(key, _), _]) = sorted.array_windows().find(|[a, b]| a.0 == b.0) {
                return Err(misuse(format!("a switch has two cases for {}", ty.signed(*key))));
            }
            let (keys, (mut edges, mut weights)): (_, (Vec<Edge>, Vec<u32>)) = sorted.into_iter().unzip();
            edges.push(this.edge(default.0, caller)?);
            weights.push(default.1);
            if weights.iter().all(|&weight| weight == 0) {
                weights.clear();
            }
            Ok(Terminator::Switch(Box::new(Switch { ty, value, keys, edges, weights })))
        });
    }

    /// Returns, with a value exactly if the signature has a result. An aggregate is given by its address.
    #[track_caller]
    pub fn ret(&mut self, value: Option<Value>) {
        self.ret_all(value.as_slice());
    }

    /// As [`ret`](Self::ret), with a value for each of the signature's results.
    #[track_caller]
    pub fn ret_all(&mut self, values: &[Value]) {
        self.end(|this, _| {
            let types = this.draft.signature().results.clone();
            match (types.len(), values.len()) {
                (wanted, given) if wanted == given => {}
                (0, _) => return Err(misuse("a function without a result cannot return a value")),
                (1, 0) => return Err(misuse("a function with a result must return a value")),
                (wanted, given) => return Err(misuse(format!("the number of results is {wanted}, not {given}"))),
            }
            let results = values.iter().zip(types).map(|(&value, ty)| this.read(value, ty.ty(), "the returned value"));
            let results = results.collect::<Result<Vec<_>>>()?;
            Ok(Terminator::Return(if results.is_empty() { List::EMPTY } else { this.draft.add_list(&results) }))
        });
    }

    /// Raises SIGTRAP, after which a handler or a debugger may let the program go on in the same block.
    pub fn debug_trap(&mut self) {
        self.perform(Inst::Breakpoint);
    }

    /// Raises SIGILL.
    #[track_caller]
    pub fn trap(&mut self) {
        self.end(|_, _| Ok(Terminator::Trap));
    }

    /// Promises that control never gets here. If it does, the behaviour is undefined.
    #[track_caller]
    pub fn unreachable(&mut self) {
        self.end(|_, _| Ok(Terminator::Unreachable));
    }

    #[track_caller]
    pub(super) fn end(&mut self, terminator: impl FnOnce(&mut Self, Caller) -> Result<Terminator>) {
        let caller = panic::Location::caller();
        self.step(|this| {
            this.open();
            let terminator = terminator(this, caller)?;
            this.draft.terminate(terminator, this.position());
            Ok(())
        });
    }

    pub(super) fn edge(&mut self, target: Block, first_jump: Caller) -> Result<Edge> {
        let position = self.position();
        if let state @ BlockState::Unused = self.state(target)? {
            *state = BlockState::Awaited { first_jump, position };
        }
        Ok(target.label.edge())
    }

    fn state(&mut self, block: Block) -> Result<&mut BlockState> {
        if block.owner != self.owner {
            return Err(misuse("a block belongs to another function"));
        }
        Ok(&mut self.blocks[block.label])
    }
}
