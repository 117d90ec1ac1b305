//! `setjmp` and `longjmp`. A buffer names a frame and the call at which it waits.

use super::Routine;
use crate::interp::fault::{Step, invalid};
use crate::interp::machine::Machine;
use crate::ir::{Block, Cell, Inst};

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"setjmp" | b"_setjmp" | b"sigsetjmp" | b"__sigsetjmp" => set,
        b"longjmp" | b"_longjmp" | b"siglongjmp" | b"__longjmp_chk" => jump,
        _ => return None,
    })
}

fn set(machine: &mut Machine<'_>, [buffer, ..]: [u64; 6]) -> Step<u64> {
    let frame = machine.frames.last().ok_or_else(|| invalid("`setjmp` has no caller"))?;
    let fields =
        [machine.frames.len(), frame.serial as usize, frame.block.index(), frame.next, machine.stack_objects.len()];
    machine.memory.write(buffer, fields.map(|field| (field as u64).to_le_bytes()).as_flattened())?;
    Ok(0)
}

fn jump(machine: &mut Machine<'_>, [buffer, result, ..]: [u64; 6]) -> Step<u64> {
    let field = |index: u64| machine.memory.load(Cell::I64, buffer + 8 * index).map(|bits| bits as usize);
    let (depth, serial, block, next, objects) = (field(0)?, field(1)?, field(2)?, field(3)?, field(4)?);
    let frame = machine.frames.get_mut(depth.wrapping_sub(1)).filter(|frame| {
        let function = frame.code.function;
        let call = function.blocks.get(block).and_then(|block| block.insts.get(next.wrapping_sub(1)));
        frame.serial == serial as u64
            && objects >= frame.first_dynamic_object
            && call.is_some_and(|&call| matches!(function[call], Inst::Call { .. }))
    });
    let frame = frame.ok_or_else(|| invalid("`longjmp` after return from the caller of `setjmp`, or without one"))?;
    (frame.block, frame.next) = (Block::new(block), next);
    machine.frames.truncate(depth);
    machine.release_objects(objects);
    Ok(if result as u32 == 0 { 1 } else { result })
}
