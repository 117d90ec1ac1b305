//! `setjmp` and `longjmp`. A buffer names a frame and the call at which it waits.

use super::fault::{Step, invalid};
use super::machine::Machine;
use crate::ir::{Block, Cell, Inst};

impl Machine<'_> {
    pub(super) fn set_jump(&mut self, [buffer, ..]: [u64; 6]) -> Step<u64> {
        let frame = self.frames.last().ok_or_else(|| invalid("`setjmp` has no caller"))?;
        let fields = [
            self.frames.len(),
            frame.serial as usize,
            frame.block.index(),
            frame.next,
            self.dynamic_objects() as usize,
        ];
        self.memory.write(buffer, fields.map(|field| (field as u64).to_le_bytes()).as_flattened())?;
        Ok(0)
    }

    pub(super) fn long_jump(&mut self, [buffer, result, ..]: [u64; 6]) -> Step<u64> {
        let field = |index: u64| self.memory.load(Cell::I64, buffer + 8 * index).map(|bits| bits as usize);
        let (depth, serial, block, next, objects) = (field(0)?, field(1)?, field(2)?, field(3)?, field(4)?);
        let frame = self.frames.get_mut(depth.wrapping_sub(1)).filter(|frame| {
            let function = frame.code.function;
            let call = function.blocks.get(block).and_then(|block| block.insts.get(next.wrapping_sub(1)));
            frame.serial == serial as u64 && call.is_some_and(|&call| matches!(function[call], Inst::Call { .. }))
        });
        let frame =
            frame.ok_or_else(|| invalid("`longjmp` after return from the caller of `setjmp`, or without one"))?;
        (frame.block, frame.next) = (Block::new(block), next);
        self.frames.truncate(depth);
        self.keep_dynamic_objects(objects as u64);
        Ok(if result as u32 == 0 { 1 } else { result })
    }
}
