//! x86-64 and i386. The decoder builds its tables on first use, so other commands do not pay for them.

use std::ops::Range;

use iced_x86::{
    Code as Opcode, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic,
    OpAccess, OpKind, Register,
};
use memchr::memmem;

use super::{Code, Decoder, Entry, Flow, Machine, Step, Use, Write, x86_common, x86_values};

pub use super::x86_values::slot;

pub const RAX: u8 = 0;
pub const RSP: u8 = 4;
pub const RBP: u8 = 5;
/// Where System V passes the first six integers: rdi, rsi, rdx, rcx, r8 and r9.
pub const ARGUMENT_REGISTERS: [u8; 6] = [7, 6, 2, 1, 8, 9];
/// Stands for the word that a `ret` takes.
const STACK_TOP: u8 = 16;

pub(super) fn patterns(machine: Machine, bytes: &[u8]) -> Vec<(Range<usize>, Entry)> {
    let mut patterns: Vec<(&[u8], _)> =
        vec![(b"\x0f\x05", Entry::Syscall), (b"\x0f\x34", Entry::Sysenter), (b"\xcd\x80", Entry::Int80)];
    if machine == Machine::I386 {
        patterns.push((b"\x65\xff\x15\x10\0\0\0", Entry::Vsyscall));
    }
    let matches = |(pattern, entry): (&'static [u8], Entry)| {
        memmem::find_iter(bytes, pattern).map(move |at| (at..at + pattern.len(), entry))
    };
    patterns.into_iter().flat_map(matches).collect()
}

pub(super) struct X86<'a> {
    decoder: iced_x86::Decoder<'a>,
    code: Code<'a>,
    instruction: Instruction,
    effects: InstructionInfoFactory,
    /// The end of the last instruction that put an address in a register, the register, and the address.
    taken: Option<(u64, u8, u64)>,
}

impl<'a> X86<'a> {
    pub(super) fn new(bitness: u32, code: Code<'a>) -> Self {
        let decoder = iced_x86::Decoder::new(bitness, code.bytes, DecoderOptions::NONE);
        Self { decoder, code, instruction: Instruction::new(), effects: InstructionInfoFactory::new(), taken: None }
    }

    fn decode(&mut self, position: usize) {
        self.decoder.set_position(position).expect("a position lies within its bytes");
        self.decoder.set_ip(self.code.address + position as u64);
        self.decoder.decode_out(&mut self.instruction);
    }

    #[inline(never)]
    pub(super) fn decode_step(&mut self, position: usize) -> Step {
        self.decode(position);
        let instruction = &self.instruction;
        let length = instruction.len();
        if instruction.is_invalid() {
            return Step { length: 1, flow: Flow::Invalid, target: None };
        }
        if let Some(entry) = self.entry() {
            return Step { length, flow: Flow::Enter(entry), target: None };
        }
        let direct = |usage| {
            let is_near = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
            is_near.then(|| (usage, instruction.near_branch_target()))
        };
        let (flow, target) = match instruction.flow_control() {
            FlowControl::Next => (plain_flow(instruction), self.operand()),
            FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend => (Flow::Next, direct(Use::Jump)),
            FlowControl::UnconditionalBranch => (Flow::Stop, direct(Use::Jump)),
            FlowControl::Call => (Flow::Call, direct(Use::Call)),
            FlowControl::IndirectBranch => {
                (Flow::Stop, self.indirect_target(Use::Jump, number(instruction.op0_register())))
            }
            FlowControl::IndirectCall => {
                (Flow::Call, self.indirect_target(Use::Call, number(instruction.op0_register())))
            }
            FlowControl::Return => (Flow::Stop, self.indirect_target(Use::Jump, Some(STACK_TOP))),
            FlowControl::Interrupt | FlowControl::Exception => (Flow::Stop, None),
        };
        Step { length, flow, target }
    }

    fn entry(&self) -> Option<Entry> {
        let instruction = &self.instruction;
        match instruction.code() {
            Opcode::Syscall => Some(Entry::Syscall),
            Opcode::Sysenter => Some(Entry::Sysenter),
            Opcode::Int_imm8 if instruction.immediate8() == 0x80 => Some(Entry::Int80),
            Opcode::Call_rm32 if instruction.segment_prefix() == Register::GS => {
                let is_absolute = [instruction.memory_base(), instruction.memory_index()] == [Register::None; 2];
                (is_absolute && instruction.memory_displacement32() == 0x10).then_some(Entry::Vsyscall)
            }
            _ => None,
        }
    }

    /// The address that an instruction which only moves data mentions. Any immediate may be one.
    fn operand(&mut self) -> Option<(Use, u64)> {
        let instruction = &self.instruction;
        let first = || number(instruction.op0_register());
        let (register, address) = match instruction.code() {
            Opcode::Mov_r32_imm32 | Opcode::Mov_r64_imm64 | Opcode::Mov_rm64_imm32 => {
                (first(), instruction.immediate(1))
            }
            Opcode::Pushq_imm32 | Opcode::Pushd_imm32 => (Some(STACK_TOP), instruction.immediate(0)),
            _ if !instruction.is_ip_rel_memory_operand() => return None,
            _ if instruction.mnemonic() == Mnemonic::Lea => (first(), instruction.ip_rel_memory_address()),
            _ => return Some((Use::Access, instruction.ip_rel_memory_address())),
        };
        self.taken = register.map(|register| (instruction.next_ip(), register, address));
        instruction.is_ip_rel_memory_operand().then_some((Use::Take, address))
    }

    /// Where an indirect transfer goes, if the instruction before it says so.
    fn indirect_target(&self, usage: Use, register: Option<u8>) -> Option<(Use, u64)> {
        let instruction = &self.instruction;
        match self.taken {
            Some((end, holder, address)) if end == instruction.ip() && Some(holder) == register => {
                Some((usage, address))
            }
            _ => instruction.is_ip_rel_memory_operand().then(|| (Use::Access, instruction.ip_rel_memory_address())),
        }
    }

    fn changes(&mut self, register: u8) -> bool {
        let is_caller_saved = match self.decoder.bitness() {
            64 => matches!(register, 0..=2 | 6..=11),
            _ => register <= 2,
        };
        if self.entry().is_some() {
            return matches!(register, RAX | 1 | 11) || (self.entry() != Some(Entry::Syscall) && is_caller_saved);
        }
        let flow = self.instruction.flow_control();
        if is_caller_saved && matches!(flow, FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt) {
            return true;
        }
        let effects = self.effects.info_options(&self.instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        effects.used_registers().iter().any(|used| {
            number(used.register()) == Some(register) && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
        })
    }
}

impl Decoder for X86<'_> {
    fn step(&mut self, position: usize) -> Step {
        let common = (self.decoder.bitness() == 64).then(|| x86_common::step(self.code, position));
        common.flatten().unwrap_or_else(|| self.decode_step(position))
    }

    fn forget_operand(&mut self) {
        self.taken = None;
    }

    fn write(&mut self, position: usize, register: u8) -> Write {
        self.decode(position);
        if self.changes(register) { x86_values::written(&self.instruction, register) } else { Write::Nothing }
    }
}

fn plain_flow(instruction: &Instruction) -> Flow {
    match instruction.code() {
        Opcode::Hlt => Flow::Stop,
        Opcode::Nopw | Opcode::Nopd | Opcode::Nopq | Opcode::Nop_rm16 | Opcode::Nop_rm32 | Opcode::Nop_rm64 => {
            Flow::Padding
        }
        // Two zero bytes.
        Opcode::Add_rm8_r8 if instruction.op1_register() == Register::AL => Flow::Implausible,
        _ if instruction.is_privileged() => Flow::Implausible,
        _ => Flow::Next,
    }
}

/// The number that instructions encode for the general register of which `register` is a part.
pub fn number(register: Register) -> Option<u8> {
    register.is_gpr().then(|| register.full_register().number() as u8)
}
