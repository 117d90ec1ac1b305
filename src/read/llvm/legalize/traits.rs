//! What a function's attributes become, once its body is known.

use super::Legalizer;
use crate::ir::{Attribute, CANARY_HANDLER, Function, Inst, Value};
use crate::read::llvm::attributes::{FramePointer, Protection};

/// The least size of a buffer that `ssp` protects, unless the function states one.
const BUFFER_SIZE: u8 = 8;

impl Legalizer<'_> {
    pub(super) fn apply_traits(&mut self) {
        // The declaration has settled whether the body may stand for the symbol.
        let (traits, function) = (self.interface.traits, &self.out.function);
        let declared = self.globals.list[self.symbol].traits.attributes;
        let is_protected = match traits.protection {
            Protection::None => false,
            // It takes in the callee's frame.
            _ if function.has_call(Attribute::AlwaysInline) => true,
            Protection::Buffers => can_overrun(function, traits.buffer_size.unwrap_or(BUFFER_SIZE).into()),
            Protection::Strong => can_overrun(function, 0),
            Protection::Always => true,
        };
        let is_linked = match traits.frame_pointer {
            FramePointer::None => false,
            FramePointer::Callers => instructions(function).any(|inst| matches!(function[inst], Inst::Call { .. })),
            FramePointer::All => true,
        };
        self.out.function.canary_handler = is_protected.then(|| self.library_function(CANARY_HANDLER.as_bytes()));
        self.out.function.align = traits.align.unwrap_or(1);
        let attributes = &mut self.out.function.signature.attributes;
        *attributes |= declared.iter().filter(|attribute| attribute.suits_function()).collect();
        attributes.set(Attribute::NoWrite, declared.has(Attribute::NoWrite) && self.result_address.is_none());
        attributes.set(Attribute::StackProtector, is_protected);
        attributes.set(Attribute::FramePointer, is_linked);
        attributes.set(Attribute::NoTail, traits.has_no_tail_calls);
    }
}

fn instructions(function: &Function) -> impl Iterator<Item = Value> {
    function.blocks.iter().flat_map(|block| block.insts.iter().copied())
}

/// Whether the frame has memory of unknown size, or a slot of at least this size whose address is more than accessed.
fn can_overrun(function: &Function, least_size: u32) -> bool {
    let mut is_exposed = false;
    let mut expose = |value: Value| {
        is_exposed |=
            matches!(function[value], Inst::SlotAddress { slot, .. } if function.slots[slot].size >= least_size);
    };
    for inst in instructions(function) {
        match function[inst] {
            Inst::Alloc { .. } => return true,
            Inst::Load { .. } => {}
            Inst::Store { value, .. } => expose(value),
            _ => function.for_each_operand(inst, &mut expose),
        }
    }
    function.blocks.indices().for_each(|block| function.for_each_terminator_operand(block, &mut expose));
    is_exposed
}
