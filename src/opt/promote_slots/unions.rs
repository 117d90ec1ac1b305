//! Keeps a word whole that is a union of a pointer or a `long` with something narrower.
//!
//! Cut in two, it would be taken apart and put together again at each use as a whole. So its narrow accesses become
//! accesses to the word.

use crate::ir::{BinaryOp, Block, Cell, Extension, Function, Inst, Ordering, SlotId, Type, UnaryOp, Value, Values};
use crate::opt::edit::{Writer, plain_load, plain_store};

/// Given a slot and the offset of such a word, `written` has a bit for each of its bytes that anything writes.
pub fn widen_accesses(function: &mut Function, block: Block, written: impl Fn(SlotId, u32) -> Option<u8>) {
    let mut kept = Values::new();
    for inst in std::mem::take(&mut function[block].insts) {
        if let Inst::Load { cell, ordering: Ordering::Plain, address, offset, .. }
        | Inst::Store { cell, ordering: Ordering::Plain, address, offset, .. } = function[inst]
            && let Inst::SlotAddress { slot, offset: own } = function[address]
            && let Some(written) = written(slot, own.wrapping_add(offset) as u32).filter(|_| cell.bytes() < 8)
        {
            let mut writer = Writer { position: function.position_of(inst), function, insts: &mut kept };
            widen(&mut writer, inst, written >> cell.bytes() == 0);
        }
        kept.push(inst);
    }
    function[block].insts = kept;
}

/// With `is_padded`, the rest of the word never holds anything.
fn widen(writer: &mut Writer, access: Value, is_padded: bool) {
    let extend = |cell, extension| UnaryOp::extend(cell, extension).expect("it is a narrow integer");
    writer.function[access] = match writer.function[access] {
        Inst::Load { ty, cell, extension, address, offset, .. } => {
            let word = writer.push(plain_load(Cell::I64, address, offset));
            let low = Inst::Unary { op: UnaryOp::Truncate, ty: Type::I32, arg: word };
            if cell == ty.cell() { low } else { Inst::Unary { op: extend(cell, extension), ty, arg: writer.push(low) } }
        }
        Inst::Store { cell, value, address, offset, .. } => {
            let mut whole = writer.unary(extend(cell, Extension::Zero), Type::I64, value);
            if !is_padded {
                let word = writer.push(plain_load(Cell::I64, address, offset));
                let mask = writer.function.constant(Type::I64, u64::MAX << (8 * cell.bytes()));
                let high = writer.binary(BinaryOp::And, word, mask);
                whole = writer.binary(BinaryOp::Or, high, whole);
            }
            plain_store(Cell::I64, whole, address, offset)
        }
        _ => unreachable!("it is a load or a store"),
    };
}
