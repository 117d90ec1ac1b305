//! The one description of each operation's operands, from which the allocator's view of it is made.

use super::{Address, Base, Count, Input, Op, Single, Test, TestKind};
use crate::ir::{OverflowOp, UnaryOp};
use crate::regalloc::{RegSet, Role, VReg};
use crate::x64::assembler::{Alu, Operands};
use crate::x64::registers::{RAX, RCX, RDI, RDX, RSI};

/// Each method does nothing unless it is overridden.
pub trait Visitor: Sized {
    fn operand(&mut self, _: VReg, _: Role) {}

    /// Registers that the operation destroys, beside those of its fixed results.
    fn clobbers(&mut self, _: RegSet) {}

    /// Memory that the operation names. Its registers follow as operands.
    fn memory(&mut self, _: &Address) {}
}

#[inline(always)]
fn optional(visitor: &mut impl Visitor, vreg: Option<VReg>, role: Role) {
    if let Some(vreg) = vreg {
        visitor.operand(vreg, role);
    }
}

/// The result of a commutative operation may start as either operand. Otherwise it must spare the right one.
#[inline(always)]
fn two_address(visitor: &mut impl Visitor, is_commutative: bool, result: VReg, lhs: VReg, rhs: &Input) {
    visitor.operand(result, Role::Def);
    visitor.operand(lhs, if is_commutative { Role::Commuted } else { Role::Source });
    rhs.visit(visitor, if is_commutative { Role::Commuted } else { Role::LateAny });
}

impl Address {
    #[inline(always)]
    fn visit(&self, visitor: &mut impl Visitor, role: Role) {
        visitor.memory(self);
        if let Base::Register(base) = self.base {
            visitor.operand(base, role);
        }
        optional(visitor, self.index, role);
    }
}

impl Input {
    /// `role` is for a register, and decides whether an address is read late.
    #[inline(always)]
    fn visit(&self, visitor: &mut impl Visitor, role: Role) {
        match self {
            Input::Register(vreg) => visitor.operand(*vreg, role),
            Input::Immediate(_) => {}
            Input::Memory(address) => address.visit(visitor, if role.is_late() { Role::LateUse } else { Role::Use }),
        }
    }
}

impl Test {
    #[inline(always)]
    fn visit(&self, visitor: &mut impl Visitor) {
        let (lhs, rhs) = match (self.kind, self.lhs, self.rhs) {
            (TestKind::Arithmetic(OverflowOp::UnsignedMul, result), ..) => {
                visitor.operand(result, Role::FixedDef(RAX));
                visitor.clobbers(RegSet::of(&[RDX]));
                (Role::FixedUse(RAX), Role::Any)
            }
            (TestKind::Arithmetic(_, result), ..) => {
                visitor.operand(result, Role::Def);
                (Role::Source, Role::LateAny)
            }
            (TestKind::Bit, ..) => (Role::Use, Role::Use),
            (TestKind::And, ..) | (_, Input::Memory(_), _) | (_, _, Input::Immediate(_)) => (Role::Any, Role::Use),
            (TestKind::Compare | TestKind::Float | TestKind::X87, ..) => (Role::Use, Role::Any),
        };
        self.lhs.visit(visitor, lhs);
        self.rhs.visit(visitor, rhs);
    }
}

impl Single {
    #[inline(always)]
    fn visit(&self, visitor: &mut impl Visitor) {
        let operands = self.row.opcode.operands;
        let (lhs, rhs) = match operands {
            Operands::Commutative if !self.is_vex => (Role::Commuted, Role::Commuted),
            Operands::Binary if !self.is_vex => (Role::Source, Role::LateAny),
            Operands::Registers if !self.is_vex => (Role::Source, Role::LateUse),
            Operands::Shift if !self.is_vex => (Role::Use, Role::Commuted),
            Operands::Register | Operands::Registers | Operands::Store | Operands::Shift => (Role::Use, Role::Use),
            _ => (Role::Use, Role::Any),
        };
        visitor.operand(self.result, Role::Def);
        optional(visitor, self.lhs, lhs);
        self.rhs.visit(visitor, rhs);
    }
}

impl Op {
    /// Results come first, and of those the one that would like an operand's register.
    #[inline(always)]
    pub fn visit(&self, visitor: &mut impl Visitor) {
        use Role::*;
        match *self {
            Op::Load { result, from: ref input, .. } | Op::Scale { result, lhs: ref input, .. } => {
                visitor.operand(result, Def);
                input.visit(visitor, Any);
            }
            Op::ZeroExtend { result, arg, .. } => {
                visitor.operand(result, Def);
                visitor.operand(arg, Commuted);
            }
            Op::LoadAddress { result, ref address, .. } => {
                visitor.operand(result, Def);
                address.visit(visitor, Use);
            }
            Op::Store { ref value, ref address, .. } | Op::Modify { ref value, ref address, .. } => {
                value.visit(visitor, Use);
                address.visit(visitor, Use);
            }
            Op::CopyChunk { ref from, ref to } => {
                from.visit(visitor, Use);
                to.visit(visitor, Use);
            }
            Op::CopyBytes { from, to, count } => {
                visitor.operand(from, FixedUse(RSI));
                visitor.operand(to, FixedUse(RDI));
                visitor.operand(count, FixedUse(RCX));
                visitor.clobbers(RegSet::of(&[RSI, RDI, RCX]));
            }

            Op::Alu { op, result, lhs, ref rhs, .. } => two_address(visitor, op != Alu::Sub, result, lhs, rhs),
            Op::Multiply { result, lhs, ref rhs, .. } => two_address(visitor, true, result, lhs, rhs),
            Op::Float { op, result, lhs, ref rhs, .. } => two_address(visitor, op.is_commutative(), result, lhs, rhs),
            Op::Shift { result, lhs, count, .. } => {
                visitor.operand(result, Def);
                visitor.operand(lhs, Source);
                if let Count::Register(count) = count {
                    visitor.operand(count, FixedUse(RCX));
                }
            }
            Op::Not { result, arg, .. }
            | Op::Copy { result, arg, .. }
            | Op::Unary { op: UnaryOp::Negate | UnaryOp::ByteSwap, result, arg, .. } => {
                visitor.operand(result, Def);
                visitor.operand(arg, Source);
            }
            Op::Unary { result, arg, temporaries: [first, second], .. } => {
                optional(visitor, first, EarlyDef);
                optional(visitor, second, EarlyDef);
                visitor.operand(result, Def);
                // The long sequences read their operand twice.
                visitor.operand(arg, if second.is_some() { Use } else { Any });
            }
            Op::WideMultiply { high, lhs, rhs, .. } => {
                visitor.operand(high, FixedDef(RDX));
                visitor.operand(rhs, Any);
                visitor.operand(lhs, FixedUse(RAX));
                visitor.clobbers(RegSet::of(&[RAX]));
            }
            Op::Divide { quotient, remainder, dividend, divisor, .. } => {
                optional(visitor, quotient, FixedDef(RAX));
                optional(visitor, remainder, FixedDef(RDX));
                visitor.operand(divisor, Any);
                visitor.operand(dividend, FixedUse(RAX));
                visitor.clobbers(RegSet::of(&[RAX, RDX]));
            }
            Op::MaskFloat { result, arg, mask, .. } => {
                visitor.operand(result, Def);
                visitor.operand(arg, Source);
                visitor.operand(mask, LateUse);
            }

            Op::Single(ref single) => single.visit(visitor),
            Op::MultiplyAdd { result, lhs, rhs, addend, .. } => {
                visitor.operand(result, Def);
                visitor.operand(addend, Source);
                visitor.operand(lhs, LateUse);
                visitor.operand(rhs, LateAny);
            }
            Op::Blend { result, mask, if_set, if_clear, .. } => {
                visitor.operand(result, Def);
                visitor.operand(mask, Use);
                visitor.operand(if_set, Any);
                visitor.operand(if_clear, Use);
            }
            Op::MaskedStore { value, mask, ref address, .. } => {
                visitor.operand(value, Use);
                visitor.operand(mask, Use);
                address.visit(visitor, Use);
            }

            Op::Set { result, temporary, ref test } => {
                visitor.operand(result, Def);
                optional(visitor, temporary, Def);
                test.visit(visitor);
            }
            Op::Select { result, ref test, if_true, if_false, .. } => {
                visitor.operand(result, Def);
                test.visit(visitor);
                visitor.operand(if_true, Commuted);
                visitor.operand(if_false, Commuted);
            }
            Op::TrapIf { ref test, .. } | Op::Branch { ref test } => test.visit(visitor),

            Op::Atomic { old, value, address, .. } => {
                visitor.operand(old, Def);
                visitor.operand(value, Source);
                visitor.operand(address, LateUse);
            }
            Op::CompareExchange { old, expected, new, address, .. } => {
                visitor.operand(old, FixedDef(RAX));
                visitor.operand(new, Use);
                visitor.operand(address, Use);
                visitor.operand(expected, FixedUse(RAX));
            }

            Op::Allocate { result, size, .. } => {
                visitor.operand(result, EarlyDef);
                visitor.operand(size, Any);
            }
            Op::X87 { ref address, .. } => address.iter().for_each(|address| address.visit(visitor, Use)),
            Op::LoadExtended { result, ref address } => {
                visitor.operand(result, Def);
                address.visit(visitor, Use);
            }
            Op::PushExtended { value, ref scratch } => {
                visitor.operand(value, Any);
                scratch.visit(visitor, Use);
            }
            Op::ReadStack { result } => visitor.operand(result, Def),
            Op::WriteStack { saved } => visitor.operand(saved, Any),
            Op::NextArgument { address, temporary, list, .. } => {
                visitor.operand(address, EarlyDef);
                visitor.operand(temporary, EarlyDef);
                visitor.operand(list, Use);
            }
            Op::JumpTable { index, table, .. } => {
                visitor.operand(index, Use);
                visitor.operand(table, Use);
            }

            Op::Label
            | Op::Jump
            | Op::Return
            | Op::Trap
            | Op::Call { .. }
            | Op::Invoke { .. }
            | Op::TailCall { .. } => {}
            Op::Fence { .. }
            | Op::Breakpoint
            | Op::Template { .. }
            | Op::AlignStack { .. }
            | Op::EnterKernel { .. } => {}
        }
    }

    /// Whether it names memory in the frame.
    pub fn touches_frame(&self) -> bool {
        struct Search(bool);
        impl Visitor for Search {
            fn memory(&mut self, address: &Address) {
                self.0 |= address.is_in_frame();
            }
        }
        let mut search = Search(false);
        self.visit(&mut search);
        search.0 || matches!(self, Op::Template { needs_frame: true, .. })
    }
}
