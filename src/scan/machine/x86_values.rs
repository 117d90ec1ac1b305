//! What an x86 instruction puts in a register that it changes.

use iced_x86::{Code as Opcode, Instruction, Mnemonic, OpKind, Register};

use super::x86::{RBP, RSP, number};
use super::{Arithmetic, Place, Slot, Write};

pub(super) fn written(instruction: &Instruction, register: u8) -> Write {
    let target = instruction.op0_register();
    if number(target) != Some(register) || is_high_byte(target) {
        return Write::Unknown;
    }
    let immediate = instruction.try_immediate(1).ok().map(|immediate| immediate as u32);
    match (target.size(), instruction.code(), immediate) {
        (4.., ..) => whole(instruction, register, immediate).unwrap_or(Write::Unknown),
        (_, Opcode::Mov_r8_imm8, Some(byte)) => Write::Computed(register, Arithmetic::set_low_byte(byte as u8)),
        (_, code, _) if (Opcode::Seto_rm8..=Opcode::Setg_rm8).contains(&code) => Write::Flag,
        _ => Write::Unknown,
    }
}

/// For an instruction whose first operand is all of the register, or its low half.
fn whole(instruction: &Instruction, register: u8, immediate: Option<u32>) -> Option<Write> {
    let second = instruction.op1_register();
    let source = number(second).filter(|_| second.size() >= 4);
    let is_self = source == Some(register);
    let is_half = instruction.op0_register().size() == 4;
    let computed = |mask, scale, addend| Write::Computed(register, Arithmetic { mask, scale, addend });
    const ALL: u32 = u32::MAX;
    Some(match (instruction.mnemonic(), immediate) {
        (Mnemonic::Mov, Some(constant)) => Write::Constant(constant),
        (Mnemonic::Mov | Mnemonic::Movsxd, None) => {
            Write::Copy(source.map(Place::Register).or_else(|| slot(instruction).map(Place::Slot))?)
        }
        (Mnemonic::Movzx, _) if !is_high_byte(second) => Write::Computed(
            number(second)?,
            Arithmetic { mask: ALL >> (32 - 8 * second.size()), ..Arithmetic::IDENTITY },
        ),
        (Mnemonic::Pop, _) => Write::Copy(Place::Slot(Slot { base: RSP, offset: 0 })),
        (Mnemonic::Xor | Mnemonic::Sub, _) if is_self => Write::Constant(0),
        (Mnemonic::Sbb, _) if is_self => Write::Either(0, ALL),
        (Mnemonic::Sar, Some(31)) if is_half => Write::Either(0, ALL),
        (Mnemonic::Shr, Some(31)) if is_half => Write::Either(0, 1),
        (Mnemonic::Add, Some(addend)) => computed(ALL, 1, addend),
        (Mnemonic::Sub, Some(subtrahend)) => computed(ALL, 1, subtrahend.wrapping_neg()),
        (Mnemonic::And, Some(mask)) => computed(mask, 1, 0),
        (Mnemonic::Or, Some(bits)) => computed(!bits, 1, bits),
        (Mnemonic::Shl, Some(count @ ..32)) => computed(ALL, 1 << count, 0),
        (Mnemonic::Inc, _) => computed(ALL, 1, 1),
        (Mnemonic::Dec, _) => computed(ALL, 1, ALL),
        (Mnemonic::Neg, _) => computed(ALL, ALL, 0),
        (Mnemonic::Not, _) => computed(ALL, ALL, ALL),
        (Mnemonic::Lea, _) => {
            let (base, index, scale) =
                (instruction.memory_base(), instruction.memory_index(), instruction.memory_index_scale());
            let (source, scale) = match (base, index) {
                (_, Register::None) => (base, 1),
                (Register::None, _) => (index, scale),
                _ if base == index => (base, scale + 1),
                _ => return None,
            };
            let addend = instruction.memory_displacement32();
            Write::Computed(number(source).filter(|_| source.size() >= 4)?, Arithmetic { mask: ALL, scale, addend })
        }
        _ if (Opcode::Cmovo_r16_rm16..=Opcode::Cmovg_r64_rm64).contains(&instruction.code()) => {
            Write::ConditionalCopy(source?)
        }
        _ => return None,
    })
}

/// The memory operand, if it is at a fixed distance from the stack pointer or the frame pointer.
pub fn slot(instruction: &Instruction) -> Option<Slot> {
    let base = number(instruction.memory_base()).filter(|base| [RSP, RBP].contains(base))?;
    let is_plain = instruction.memory_index() == Register::None && !instruction.has_segment_prefix();
    let is_operand = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    (is_plain && is_operand).then(|| Slot { base, offset: instruction.memory_displacement32() as i32 })
}

fn is_high_byte(register: Register) -> bool {
    (Register::AH..=Register::BH).contains(&register)
}
