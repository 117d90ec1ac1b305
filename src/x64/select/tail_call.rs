//! Decides which calls take their caller's place: those that must, and those in tail position for which it is sound.

use super::Selector;
use crate::base::{BitSet, Diagnostic, ErrorKind, Result};
use crate::ir::{AbiType, Attribute, BinaryOp, Block, Function, Inst, Query, Route, Terminator, Value};
use crate::x64::abi::Convention;

impl Selector<'_> {
    /// Refuses a tail call whose arguments do not fit where the function's own are.
    pub(super) fn check_tail_call(&self, callee: &Convention) -> Result<()> {
        let own = &self.convention;
        if own.popped > 0 || callee.stack_size <= own.stack_size && callee.stack_align <= own.stack_align {
            return Ok(());
        }
        let message = match callee.stack_size > own.stack_size {
            true => format!(
                "a tail call passes {} bytes on the stack, but its function received only {}",
                callee.stack_size, own.stack_size
            ),
            false => "a tail call needs the stack aligned more strictly than its function received it".into(),
        };
        let help = "give both functions the convention `tailcc`, under which the arguments may grow";
        Err(Diagnostic::new(ErrorKind::Unsupported, message).at(self.position).help(help))
    }

    /// The index of the ordinary call that a block may end with, because it only returns what that gives.
    #[inline]
    pub(super) fn call_in_tail_position(&self, block: Block) -> Option<usize> {
        let may_return = matches!(self.function[block].terminator, Terminator::Return(_) | Terminator::Jump(_));
        if may_return && self.settings.tail_calls { self.last_call_if_sound(block) } else { None }
    }

    fn last_call_if_sound(&self, block: Block) -> Option<usize> {
        let (function, own) = (self.function, &self.function.signature);
        let insts = &function[block].insts;
        let index = insts.iter().rposition(|&inst| !matches!(function[inst], Inst::Result { .. }))?;
        let Inst::Call { signature, .. } = function[insts[index]] else { return None };
        if own.has(Attribute::NoTail) || !returns_results(function, block, insts[index]) {
            return None;
        }
        // A function that gives nothing can leave behind what its callee returns in rax or xmm0.
        let mut call = function[signature].clone();
        let is_plain = |ty: &AbiType| !matches!(ty, AbiType::Aggregate(_)) && ty.ty().bits() <= 64;
        if own.results.is_empty() && call.results.iter().all(is_plain) {
            call.results.clear();
        }
        let is_sound = own.tail_call_obstacle(&call).is_none()
            && !function.calls_setjmp()
            && !self.work.survey.shares_frame
            && self.machine.needs.canary.is_none()
            && self.check_tail_call(&Convention::new(self.module, &call).ok()?).is_ok()
            && !*self.frame_escapes.get_or_init(|| frame_escapes(function, self.work.profile.order()));
        is_sound.then_some(index)
    }
}

/// Whether a block returns a call's results and nothing else, by itself or through an empty block.
fn returns_results(function: &Function, block: Block, call: Value) -> bool {
    let (results, params, args) = match function[block].terminator {
        Terminator::Return(results) => (results, &[][..], &[][..]),
        Terminator::Jump(edge)
            if let Terminator::Return(results) = function[edge.block].terminator
                && function[edge.block].insts.is_empty() =>
        {
            (results, &function[edge.block].params[..], &function[edge.args])
        }
        _ => return false,
    };
    function[results].iter().zip(0..).all(|(&result, wanted)| {
        let result = params.iter().position(|&param| param == result).map_or(result, |index| args[index]);
        match function[result] {
            Inst::Result { of, index, .. } => (of, index) == (call, wanted),
            _ => (result, wanted) == (call, 0),
        }
    })
}

/// Whether anything but the function's own loads, stores and copies may reach its frame or its arguments on the stack.
fn frame_escapes(function: &Function, order: &[Block]) -> bool {
    let is_aggregate = |ty: &AbiType| matches!(ty, AbiType::Aggregate(_));
    let mut pointers = BitSet::new(function.value_count());
    let params = function.signature.params.iter().zip(&function[Block::ENTRY].params);
    params.filter(|(ty, _)| is_aggregate(ty)).for_each(|(_, &param)| _ = pointers.insert(param));
    for &block in order {
        for &value in &function[block].insts {
            let points = |value: Value| pointers.contains(value) || matches!(function[value], Inst::SlotAddress { .. });
            let (mut escapes, mut gives_pointer) = (false, false);
            match function[value] {
                // Below the arguments is the return address, which QBE's programs read that way.
                Inst::Load { address, offset, .. } => escapes = offset < 0 && points(address),
                Inst::Blit { .. } => {}
                Inst::Store { value, .. } => escapes = points(value),
                Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } => {
                    gives_pointer = points(lhs) || points(rhs);
                    escapes = gives_pointer && function.as_constant(rhs).is_some_and(|by| (by as i64) < 0);
                }
                Inst::Call { callee, args, signature, .. } => {
                    let call = &function[signature];
                    let mut args = call.params.iter().zip(&function[args]);
                    escapes = points(callee) || args.any(|(ty, &arg)| !is_aggregate(ty) && points(arg));
                    gives_pointer = call.results.iter().any(is_aggregate);
                }
                Inst::Alloc { .. } | Inst::VaStart { .. } | Inst::Query { query: Query::FrameAddress } => return true,
                Inst::Syscall { route: Route::Raw, .. } => return true,
                _ => function.for_each_operand(value, |operand| escapes |= points(operand)),
            }
            if escapes {
                return true;
            } else if gives_pointer {
                pointers.insert(value);
            }
        }
        // A block that only returns may take an aggregate's address, which is then copied from.
        let only_returns = |to: Block| function[to].insts.is_empty() && function[to].terminator.returns();
        let edges = function[block].terminator.edges().iter().filter(|edge| !only_returns(edge.block));
        let mut passed =
            edges.flat_map(|edge| &function[edge.args]).chain(&function[function[block].terminator.list()]);
        let is_returned = function[block].terminator.returns();
        if !is_returned
            && passed.any(|&arg| pointers.contains(arg) || matches!(function[arg], Inst::SlotAddress { .. }))
        {
            return true;
        }
    }
    false
}
