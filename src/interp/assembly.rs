//! Machine instructions. Those that only move registers, order memory or ask what the processor is are modelled, since
//! programs that use no others still have them. Any other is named in an error.

#[cfg(feature = "assembler")]
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::fault::{invalid, unsupported};
use super::memory::Memory;
use crate::asm::{Argument, Instance};
use crate::base::Result;
use crate::ir::assembly::Role;
use crate::ir::{Cell, Function, Inst, Type, Value};
use crate::obj::Assembled;

/// `cpuid` leaf 1's edx on the oldest x86-64: FPU, CX8, CMOV, MMX, FXSR, SSE and SSE2.
const BASELINE_FEATURES: u64 = 1 | 1 << 8 | 1 << 15 | 0b1111 << 23;
/// XCR0 with the x87 and SSE states.
const BASELINE_STATES: u64 = 0b11;

/// What an output is.
pub enum Output {
    Integer(u64),
    /// The same as an input, which the instructions left alone.
    Input(Value),
}

/// Runs a template, given the bits of the function's values, and gives its outputs.
pub fn run(function: &Function, value: Value, values: &[u64], memory: &mut Memory) -> Result<Vec<Output>> {
    let Inst::Assembly { args, .. } = function[value] else { unreachable!("it is a template") };
    let (instance, args) = (Instance::sample(function, value)?, &function[args]);
    let operands = || instance.assembly.with_arguments(args).zip(&instance.arguments);
    let mut registers = [0; 16];
    for ((_, arg), argument) in operands() {
        if let (Some(arg), &Argument::Register(number @ ..16)) = (arg, argument) {
            registers[usize::from(number)] = values[arg.index()];
        }
    }
    let assembled = instance.assemble()?;
    // Without the assembler, a template that has got this far holds no instruction.
    #[cfg(feature = "assembler")]
    for instruction in Decoder::new(64, &assembled.object.sections[Assembled::CODE].data, DecoderOptions::NONE) {
        let reads_flags = || instance.assembly.operands.iter().any(|it| it.role.is_output() && it.ty != Type::I64);
        if instruction.mnemonic() == Mnemonic::Cmpxchg16b
            && instruction.memory_index() == Register::None
            && !reads_flags()
        {
            compare_exchange(&instruction, &mut registers, memory)?;
            continue;
        }
        execute(&instruction, &mut registers).ok_or_else(|| {
            let name = format!("{:?}", instruction.mnemonic()).to_ascii_lowercase();
            unsupported(format_args!("the machine instruction `{name}`"))
        })?;
    }
    let outputs = operands().enumerate().filter(|(_, ((operand, _), _))| operand.role.is_output());
    let output =
        |(index, ((operand, _), argument)): (usize, ((&crate::ir::assembly::Operand, _), &Argument))| match *argument {
            Argument::Register(number @ ..16) => Output::Integer(registers[usize::from(number)] & operand.ty.mask()),
            _ => {
                let tied = operands().find_map(|((input, arg), _)| arg.filter(|_| input.role == Role::Tied(index)));
                tied.map_or(Output::Integer(0), Output::Input)
            }
        };
    Ok(outputs.map(output).collect())
}

/// The atomic access of 16 bytes, whose verdict must be read from its result and not from the flags.
#[cfg(feature = "assembler")]
fn compare_exchange(instruction: &Instruction, registers: &mut [u64; 16], memory: &mut Memory) -> Result<()> {
    let base = registers[instruction.memory_base().number() % 16];
    let address = base.wrapping_add(instruction.memory_displacement64());
    if !address.is_multiple_of(16) {
        return Err(invalid("an atomic access of 16 bytes must be aligned to 16"));
    }
    let [rax, rcx, rdx, rbx, ..] = *registers;
    let old = [memory.load(Cell::I64, address)?, memory.load(Cell::I64, address + 8)?];
    let new = if old == [rax, rdx] { [rbx, rcx] } else { old };
    [registers[0], registers[2]] = old;
    memory.write(address, new.map(u64::to_le_bytes).as_flattened())
}

#[cfg(feature = "assembler")]
fn execute(instruction: &Instruction, registers: &mut [u64; 16]) -> Option<()> {
    // A whole register or its lower half, and the bits that it has.
    let register = |index: u32| {
        let register =
            Some(instruction.op_register(index)).filter(|_| instruction.op_kind(index) == OpKind::Register)?;
        let is_plain = (register.is_gpr32() || register.is_gpr64()) && register.full_register() != Register::RSP;
        is_plain.then(|| (register.number(), u64::MAX >> (64 - 8 * register.size())))
    };
    match instruction.mnemonic() {
        Mnemonic::Nop | Mnemonic::Pause | Mnemonic::Mfence | Mnemonic::Lfence | Mnemonic::Sfence => {}
        Mnemonic::Cpuid => {
            let leaf = registers[0] as u32;
            registers[..4].copy_from_slice(&[
                u64::from(leaf == 0),
                0,
                if leaf == 1 { BASELINE_FEATURES } else { 0 },
                0,
            ]);
        }
        Mnemonic::Xgetbv => (registers[0], registers[2]) = (BASELINE_STATES, 0),
        // These two join the halves of what `xgetbv` gives.
        Mnemonic::Shl if instruction.op1_kind() == OpKind::Immediate8 && register(0)?.1 == u64::MAX => {
            registers[register(0)?.0] <<= instruction.immediate8() % 64;
        }
        Mnemonic::Or if register(0)?.1 == u64::MAX => registers[register(0)?.0] |= registers[register(1)?.0],
        Mnemonic::Mov | Mnemonic::Xchg => {
            let ((to, mask), (from, _)) = (register(0)?, register(1)?);
            let old = std::mem::replace(&mut registers[to], 0);
            registers[to] = if to == from { old } else { registers[from] } & mask;
            if instruction.mnemonic() == Mnemonic::Xchg {
                registers[from] = old & mask;
            }
        }
        _ => return None,
    }
    Some(())
}
