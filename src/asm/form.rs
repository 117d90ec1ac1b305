//! Fits operands to one form of an instruction, as iced-x86's op-code tables describe it.

use iced_x86::{Code, Instruction, Mnemonic, OpCodeInfo, OpCodeOperandKind as Kind, OpKind, Register, RoundingControl};
use smallvec::SmallVec;

use super::Assembler;
use super::expression::Expression;
use super::mnemonic::Reading;
use super::operand::{Memory, Operand, Operands};

/// An instruction whose fields are zero where only layout or the linker can fill them in.
pub struct Fit<'a> {
    pub instruction: Instruction,
    pub open: SmallVec<[(Field, &'a Expression); 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Displacement,
    Immediate { is_extended: bool },
    Target,
}

/// Which registers an operand of this kind may be, and whether it may be memory.
fn admits(kind: Kind) -> (fn(Register) -> bool, bool) {
    use Kind::*;
    match kind {
        r8_or_mem => (Register::is_gpr8, true),
        r16_or_mem => (Register::is_gpr16, true),
        r32_or_mem => (Register::is_gpr32, true),
        r64_or_mem => (Register::is_gpr64, true),
        mm_or_mem => (Register::is_mm, true),
        xmm_or_mem => (Register::is_xmm, true),
        ymm_or_mem => (Register::is_ymm, true),
        zmm_or_mem => (Register::is_zmm, true),
        k_or_mem => (Register::is_k, true),
        r8_reg | r8_opcode => (Register::is_gpr8, false),
        r16_reg | r16_reg_mem | r16_rm | r16_opcode => (Register::is_gpr16, false),
        r32_reg | r32_reg_mem | r32_rm | r32_opcode | r32_vvvv => (Register::is_gpr32, false),
        r64_reg | r64_reg_mem | r64_rm | r64_opcode | r64_vvvv => (Register::is_gpr64, false),
        seg_reg => (Register::is_segment_register, false),
        k_reg | kp1_reg | k_rm | k_vvvv => (Register::is_k, false),
        mm_reg | mm_rm => (Register::is_mm, false),
        xmm_reg | xmm_rm | xmm_vvvv | xmmp3_vvvv | xmm_is4 | xmm_is5 => (Register::is_xmm, false),
        ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 | ymm_is5 => (Register::is_ymm, false),
        zmm_reg | zmm_rm | zmm_vvvv | zmmp3_vvvv => (Register::is_zmm, false),
        tmm_reg | tmm_rm | tmm_vvvv => (Register::is_tmm, false),
        cr_reg => (Register::is_cr, false),
        dr_reg => (Register::is_dr, false),
        sti_opcode => (Register::is_st, false),
        mem | sibmem | mem_offs | mem_vsib32x | mem_vsib64x | mem_vsib32y | mem_vsib64y | mem_vsib32z | mem_vsib64z => {
            (|_| false, true)
        }
        _ => (|_| false, false),
    }
}

fn fixed_register(kind: Kind) -> Option<Register> {
    Some(match kind {
        Kind::fs => Register::FS,
        Kind::gs => Register::GS,
        Kind::al => Register::AL,
        Kind::cl => Register::CL,
        Kind::ax => Register::AX,
        Kind::dx => Register::DX,
        Kind::eax => Register::EAX,
        Kind::rax => Register::RAX,
        Kind::st0 => Register::ST0,
        _ => return None,
    })
}

/// The memory that a string instruction names without being told.
fn string_memory(kind: Kind) -> Option<(Register, OpKind)> {
    Some(match kind {
        Kind::seg_rSI => (Register::RSI, OpKind::MemorySegRSI),
        Kind::es_rDI => (Register::RDI, OpKind::MemoryESRDI),
        Kind::seg_rDI => (Register::RDI, OpKind::MemorySegRDI),
        Kind::seg_rBX_al => (Register::RBX, OpKind::Memory),
        _ => return None,
    })
}

/// How an immediate is stored: its kind, its bits, and those of the operand that it is extended to.
fn immediate(kind: Kind) -> Option<(OpKind, u32, u32)> {
    Some(match kind {
        Kind::imm8 | Kind::imm8_const_1 | Kind::imm4_m2z => (OpKind::Immediate8, 8, 8),
        Kind::imm8sex16 => (OpKind::Immediate8to16, 8, 16),
        Kind::imm8sex32 => (OpKind::Immediate8to32, 8, 32),
        Kind::imm8sex64 => (OpKind::Immediate8to64, 8, 64),
        Kind::imm16 => (OpKind::Immediate16, 16, 16),
        Kind::imm32 => (OpKind::Immediate32, 32, 32),
        Kind::imm32sex64 => (OpKind::Immediate32to64, 32, 64),
        Kind::imm64 => (OpKind::Immediate64, 64, 64),
        _ => return None,
    })
}

fn sign_extended(value: i64, bits: u32) -> i64 {
    value << (64 - bits) >> (64 - bits)
}

/// The value as a signed number of so many bits, if it is one of those, with or without a sign.
fn narrowed(value: i64, bits: u32) -> Option<i64> {
    matches!(value >> (bits - 1), -1..=1).then(|| sign_extended(value, bits))
}

/// The size that an AT&T suffix speaks of.
fn suffix_size(info: &OpCodeInfo, instruction: &Instruction) -> usize {
    let mut sizes = (0..).zip(info.op_kinds()).filter_map(|(index, &kind)| match instruction.op_kind(index) {
        _ if matches!(kind, Kind::dx | Kind::cl) => None,
        OpKind::Register => Some(instruction.op_register(index)).filter(|it| it.is_gpr()).map(Register::size),
        OpKind::Memory
            if matches!(
                kind,
                Kind::r8_or_mem | Kind::r16_or_mem | Kind::r32_or_mem | Kind::r64_or_mem | Kind::mem_offs
            ) =>
        {
            Some(info.memory_size().size())
        }
        _ => None,
    });
    let size = if info.mnemonic() == Mnemonic::Crc32 { sizes.last() } else { sizes.next() };
    size.unwrap_or(info.operand_size() as usize / 8)
}

impl Assembler {
    pub(super) fn fit<'a>(&self, code: Code, reading: &'a Reading, decorated: &Operands) -> Option<Fit<'a>> {
        let info = code.op_code();
        let is_string = info.op_kinds().iter().any(|&kind| string_memory(kind).is_some());
        let is_wide = info.op_kinds().iter().any(|kind| matches!(kind, Kind::imm64 | Kind::mem_offs));
        if !is_string && info.op_kinds().len() != reading.operands.len()
            || reading.is_far != (code.is_jmp_far_indirect() || code.is_call_far_indirect())
            || reading.is_absolute && !is_wide
        {
            return None;
        }
        let mut fit = Fit { instruction: Instruction::default(), open: SmallVec::new() };
        fit.instruction.set_code(code);
        let mut operands = &reading.operands[..];
        for (index, &kind) in (0..).zip(info.op_kinds()) {
            // A string instruction's operands may be left out.
            if let Some(register) = fixed_register(kind) {
                fit.instruction.set_op_register(index, register);
            } else if let Some((base, implied)) = string_memory(kind) {
                fit.instruction.set_op_kind(index, implied);
                if kind == Kind::seg_rBX_al {
                    fit.instruction.set_memory_base(base);
                    fit.instruction.set_memory_index(Register::AL);
                }
            }
            if operands.first().is_some_and(|it| self.fit_operand(&mut fit, index, it, reading).is_some()) {
                operands = &operands[1..];
            } else if !is_string || fixed_register(kind).is_none() && string_memory(kind).is_none() {
                return None;
            }
        }
        (operands.is_empty() && decorate(&mut fit.instruction, decorated)).then_some(())?;

        let memory = reading.operands.iter().find_map(|it| if let Operand::Memory(it) = it { Some(it) } else { None });
        let (own_size, accessed) = (info.memory_size().size(), fit.instruction.memory_size().size());
        let source_size = match reading.operands.last().and_then(Operand::register) {
            Some(register) if memory.is_none() => register.size(),
            _ => own_size,
        };
        let agrees = reading.operand_size.is_none_or(|size| size == suffix_size(info, &fit.instruction))
            && reading.source_size.is_none_or(|size| size == source_size)
            && memory.and_then(|memory| memory.size).is_none_or(|size| size == accessed || accessed == 0);
        agrees.then_some(fit)
    }

    fn fit_operand<'a>(&self, fit: &mut Fit<'a>, index: u32, operand: &'a Operand, reading: &Reading) -> Option<()> {
        let instruction = &mut fit.instruction;
        let kind = instruction.op_code().op_kind(index);
        let (admits_register, admits_memory) = admits(kind);
        match (kind, operand) {
            (_, &Operand::Register(register))
                if admits_register(register) || fixed_register(kind) == Some(register) =>
            {
                instruction.set_op_register(index, register);
            }
            (Kind::br64_1 | Kind::br64_4 | Kind::xbegin_4, Operand::Memory(memory)) if memory.is_bare => {
                instruction.set_op_kind(index, OpKind::NearBranch64);
                fit.open.push((Field::Target, &memory.displacement));
            }
            (_, Operand::Immediate(value)) => {
                let (mut stored, bits, operand_bits) = immediate(kind)?;
                if index > 0 && matches!(instruction.op_kind(index - 1), OpKind::Immediate8 | OpKind::Immediate16) {
                    stored = OpKind::Immediate8_2nd;
                }
                instruction.set_op_kind(index, stored);
                match self.number(value) {
                    Ok(number) => {
                        let number = narrowed(number, operand_bits).filter(|&it| it == sign_extended(it, bits))?;
                        (kind != Kind::imm8_const_1 || number == 1).then_some(())?;
                        instruction.try_set_immediate_i64(index, number).ok()?;
                    }
                    Err(_) if bits == 8 && kind != Kind::imm8 || stored == OpKind::Immediate8_2nd => return None,
                    Err(_) => fit.open.push((Field::Immediate { is_extended: bits < operand_bits }, value)),
                }
            }
            (_, Operand::Memory(memory)) if admits_memory => {
                let is_branch = matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Call);
                (!(is_branch && memory.is_bare)).then_some(())?;
                instruction.set_op_kind(index, OpKind::Memory);
                self.fit_memory(fit, kind == Kind::mem_offs, memory, reading)?;
            }
            (_, Operand::Memory(memory)) => {
                let base = if kind == Kind::dx { Register::DX } else { string_memory(kind)?.0 };
                let is_plain = memory.base == base && memory.index == Register::None && memory.displacement.is_empty();
                let usual = if kind == Kind::es_rDI { Register::ES } else { Register::DS };
                let is_usual = memory.segment == usual || memory.segment == Register::None;
                (is_plain && (is_usual || kind != Kind::es_rDI)).then_some(())?;
                if !is_usual {
                    instruction.set_segment_prefix(memory.segment);
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn fit_memory<'a>(&self, fit: &mut Fit<'a>, is_offset: bool, memory: &'a Memory, reading: &Reading) -> Option<()> {
        let (instruction, &Memory { segment, base, index, scale, .. }) = (&mut fit.instruction, memory);
        let known = self.number(&memory.displacement).ok().filter(|_| base != Register::RIP);
        let is_short = base.is_gpr32() || index.is_gpr32();
        let known = if let Some(number) = known.filter(|_| is_short) { Some(narrowed(number, 32)?) } else { known };
        let is_far = known.is_some_and(|number| i32::try_from(number).is_err());
        (is_offset == (is_far || reading.is_absolute) && base != Register::EIP).then_some(())?;

        let usual = if matches!(base, Register::RSP | Register::RBP) { Register::SS } else { Register::DS };
        instruction.set_segment_prefix(if segment == usual { Register::None } else { segment });
        instruction.set_memory_base(base);
        instruction.set_memory_index(index);
        instruction.set_memory_index_scale(scale.max(1));
        instruction.set_memory_displacement64(known.unwrap_or(0) as u64);
        instruction.set_memory_displ_size(match known {
            Some(number) if base != Register::None => u32::from(number != 0),
            _ if is_short => 4,
            _ => 8,
        });
        fit.open.extend(known.is_none().then_some((Field::Displacement, &memory.displacement)));
        Some(())
    }
}

/// Adds AVX-512's mask, rounding and broadcast, and says whether the form has them.
fn decorate(instruction: &mut Instruction, operands: &Operands) -> bool {
    let info = instruction.op_code();
    instruction.set_op_mask(operands.mask);
    instruction.set_zeroing_masking(operands.is_zeroing);
    instruction.set_rounding_control(operands.rounding.unwrap_or_default());
    instruction.set_suppress_all_exceptions(operands.rounding == Some(RoundingControl::None));
    instruction.set_is_broadcast(operands.broadcast.is_some());
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    let copies = || info.memory_size().size() / info.broadcast_memory_size().size().max(1);
    (if operands.mask == Register::None { !operands.is_zeroing } else { info.can_use_op_mask_register() })
        && (!operands.is_zeroing || info.can_use_zeroing_masking())
        && operands
            .broadcast
            .is_none_or(|count| has_memory && info.can_broadcast() && (count == 0 || count == copies()))
        && match operands.rounding {
            None => true,
            Some(RoundingControl::None) => !has_memory && info.can_suppress_all_exceptions(),
            Some(_) => !has_memory && info.can_use_rounding_control(),
        }
}
