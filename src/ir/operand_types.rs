//! The type that each instruction demands of its operands.

use super::{Inst, Type};

impl Inst {
    /// The types of the operands that [`Inst::for_each_own_operand`] visits, in its order, and then filler.
    ///
    /// The operand of a `Result` is an instruction, whatever that gives.
    #[inline(always)]
    pub fn own_operand_types(&self) -> [Type; 3] {
        use Type::{I32, I64};
        match *self {
            Inst::Unary { op, ty, .. } => [op.operand_type(ty).unwrap_or(ty); 3],
            Inst::Binary { op, ty, .. } => [ty, op.rhs_type(ty), ty],
            Inst::Compare { ty, .. } | Inst::Overflow { ty, .. } => [ty; 3],
            Inst::Vector { op, lanes, .. } => {
                std::array::from_fn(|index| op.operands().get(index).map_or(I64, |part| part.ty(lanes)))
            }
            Inst::Select { ty, .. } => [I32, ty, ty],
            Inst::Store { cell, .. } | Inst::Atomic { cell, .. } => [cell.ty(), I64, I64],
            Inst::CompareExchange { cell, .. } => [cell.ty(), cell.ty(), I64],
            Inst::Const { .. }
            | Inst::Wide { .. }
            | Inst::Address { .. }
            | Inst::ThreadAddress { .. }
            | Inst::SlotAddress { .. }
            | Inst::Param { .. }
            | Inst::Load { .. }
            | Inst::Blit { .. }
            | Inst::Fence { .. }
            | Inst::Alloc { .. }
            | Inst::StackSave
            | Inst::StackRestore { .. }
            | Inst::Call { .. }
            | Inst::Result { .. }
            | Inst::LandingPad { .. }
            | Inst::TypeId { .. }
            | Inst::Query { .. }
            | Inst::Breakpoint
            | Inst::VaStart { .. }
            | Inst::VaArg { .. }
            | Inst::Syscall { .. }
            | Inst::Assembly { .. }
            | Inst::Check { .. } => [I64; 3],
        }
    }
}
