//! An instruction's bytes: prefixes, REX, opcode, ModRM, SIB, displacement and immediate.

use object::elf::{self, RelocationType};

use super::Buffers;
use super::instruction::{Form, Instruction, Memory, Origin, Rm, Size, Sizing};
use crate::obj::{CodeRelocation, CodeTarget};
use crate::regalloc::{Class, Reg};

const OPERAND_SIZE: u8 = 0x66;
const FS_SEGMENT: u8 = 0x64;
const REX: u8 = 0x40;
const REX_W: u8 = 8;
/// In ModRM, a SIB byte follows. In SIB, there is no index.
const NO_REGISTER: u8 = 4;
/// Without a displacement of its own, this base means `rip` in ModRM, and none in SIB.
const NO_BASE: u8 = 5;

/// An instruction's bytes so far. It has room to write a whole field past the longest instruction's end.
struct Bytes {
    buffer: [u8; 32],
    len: usize,
}

impl Bytes {
    #[inline]
    fn push_if(&mut self, condition: bool, byte: u8) {
        self.buffer[self.len % 16] = byte;
        self.len += usize::from(condition);
    }

    #[inline]
    fn push(&mut self, byte: u8) {
        self.push_if(true, byte);
    }

    #[inline]
    fn push_number(&mut self, value: i64, size: Size) {
        self.buffer[self.len % 16..][..8].copy_from_slice(&value.to_le_bytes());
        self.len += size.bytes();
    }
}

/// The REX bits that a register asks for. Without a prefix, the byte registers 4 to 7 would be `ah` to `bh`.
#[inline]
fn rex(register: Reg, size: Size, bit: u8) -> u8 {
    match register.number() {
        8.. => REX | bit,
        4.. if size == Size::Byte && register.class() == Class::Integer => REX,
        _ => 0,
    }
}

#[inline]
fn rex_of_operand(operand: Rm, size: Size) -> u8 {
    match operand {
        Rm::Register(register) => rex(register, size, 1),
        Rm::Memory(Memory { origin, index, .. }) => {
            let base = match origin {
                Origin::Register(base) | Origin::ThreadOffset(base, _) => rex(base, Size::Qword, 1),
                _ => 0,
            };
            base | index.map_or(0, |(index, _)| rex(index, Size::Qword, 2))
        }
    }
}

/// The layout of both ModRM and SIB.
#[inline]
fn fields(high: u8, middle: u8, low: u8) -> u8 {
    high << 6 | (middle % 8) << 3 | (low % 8)
}

impl Buffers {
    pub(super) fn encode(&mut self, instruction: &Instruction) {
        let &Instruction { opcode, size, form, immediate } = instruction;
        let operand_size = opcode.source_size.unwrap_or(size);
        let (mut code, mut prefix) = (opcode.code, 0);
        let operands = match form {
            Form::Bare | Form::Accumulator | Form::Function(_) => None,
            Form::InOpcode(register) => {
                prefix = rex(register, size, 1);
                code += u32::from(register.number() % 8);
                None
            }
            Form::ToRegister(register, operand) | Form::FromRegister(register, operand) => {
                prefix = rex(register, size, 4) | rex_of_operand(operand, operand_size);
                Some((register.number(), operand))
            }
            Form::Digit(digit, operand) => {
                prefix = rex_of_operand(operand, operand_size);
                Some((digit, operand))
            }
        };
        let is_integer = opcode.sizing == Sizing::Integer;
        code -= u32::from(is_integer && size == Size::Byte);
        if size == Size::Qword && opcode.sizing != Sizing::Implied {
            prefix |= REX | REX_W;
        }

        let mut bytes = Bytes { buffer: [0; 32], len: 0 };
        bytes.push_if(
            matches!(operands, Some((_, Rm::Memory(Memory { origin: Origin::ThreadPointer, .. })))),
            FS_SEGMENT,
        );
        bytes.push_if(is_integer && size == Size::Word, OPERAND_SIZE);
        bytes.push_if(opcode.prefix != 0, opcode.prefix);
        bytes.push_if(prefix != 0, prefix);
        bytes.push_if(code > 0xffff, (code >> 16) as u8);
        bytes.push_if(code > 0xff, (code >> 8) as u8);
        bytes.push(code as u8);
        match (operands, form) {
            (Some((middle, Rm::Register(register))), _) => bytes.push(fields(3, middle, register.number())),
            (Some((middle, Rm::Memory(memory))), _) => {
                self.encode_memory(&mut bytes, middle, memory, immediate.map_or(0, |(_, size)| size.bytes()));
            }
            (None, Form::Function(symbol)) => {
                self.relocate(&mut bytes, elf::R_X86_64_PLT32, CodeTarget::Symbol(symbol), -4)
            }
            (None, _) => {}
        }
        if let Some((value, size)) = immediate {
            bytes.push_number(value, size);
        }
        self.append(&bytes);
    }

    pub(super) fn encode_vex(&mut self, instruction: &Instruction, source: Option<Reg>) {
        let &Instruction { opcode, size, form, immediate } = instruction;
        let operands = match form {
            Form::ToRegister(register, operand) | Form::FromRegister(register, operand) => {
                Some((register.number(), operand))
            }
            Form::Digit(digit, operand) => Some((digit, operand)),
            _ => None,
        };
        // The prefix holds the bits of REX, the source, the length, and the bytes that would come before the opcode.
        let extensions =
            operands.map_or(0, |(middle, operand)| (middle / 8 * 4) | rex_of_operand(operand, Size::Qword) & 3);
        let is_wide = opcode.sizing == Sizing::AlwaysWide || size == Size::Qword && opcode.sizing != Sizing::Implied;
        let prefix =
            [0, 0x66, 0xf3, 0xf2].iter().position(|&prefix| prefix == opcode.prefix).expect("VEX has the prefix");
        let last = (!source.map_or(0, Reg::number) & 15) << 3 | u8::from(size == Size::Yword) << 2 | prefix as u8;
        let map = match opcode.code >> 8 {
            0x0f38 => 2,
            0x0f3a => 3,
            _ => 1,
        };
        let mut bytes = Bytes { buffer: [0; 32], len: 0 };
        if map == 1 && !is_wide && extensions & 3 == 0 {
            [0xc5, (!extensions & 4) << 5 | last].into_iter().for_each(|byte| bytes.push(byte));
        } else {
            [0xc4, !extensions << 5 | map, u8::from(is_wide) << 7 | last].into_iter().for_each(|byte| bytes.push(byte));
        }
        bytes.push(opcode.code as u8);
        match operands {
            Some((middle, Rm::Register(register))) => bytes.push(fields(3, middle, register.number())),
            Some((middle, Rm::Memory(memory))) => {
                self.encode_memory(&mut bytes, middle, memory, immediate.is_some().into())
            }
            None => {}
        }
        immediate.into_iter().for_each(|(value, size)| bytes.push_number(value, size));
        self.append(&bytes);
    }

    #[inline]
    fn append(&mut self, bytes: &Bytes) {
        // A copy of fixed length is cheaper than an exact one.
        let end = self.bytes.len() + bytes.len;
        self.bytes.extend_from_slice(&bytes.buffer[..16]);
        self.bytes.truncate(end);
    }

    #[inline(always)]
    fn encode_memory(&mut self, bytes: &mut Bytes, middle: u8, memory: Memory, immediate_bytes: usize) {
        let Memory { origin, index, offset } = memory;
        let (index_number, scale) = index.map_or((NO_REGISTER, 0), |(index, scale)| (index.number(), scale));
        let mut with_base = |base: Reg, mode: u8| {
            let needs_sib = index.is_some() || base.number() % 8 == NO_REGISTER;
            bytes.push(fields(mode, middle, if needs_sib { NO_REGISTER } else { base.number() }));
            bytes.push_if(needs_sib, fields(scale, index_number, base.number()));
        };
        let (kind, target) = match origin {
            Origin::Register(base) if offset == 0 && base.number() % 8 != NO_BASE => return with_base(base, 0),
            Origin::Register(base) => {
                let (mode, size) = if i8::try_from(offset).is_ok() { (1, Size::Byte) } else { (2, Size::Dword) };
                with_base(base, mode);
                return bytes.push_number(offset.into(), size);
            }
            Origin::ThreadOffset(base, symbol) => {
                with_base(base, 2);
                return self.relocate(bytes, elf::R_X86_64_TPOFF32, CodeTarget::Symbol(symbol), offset.into());
            }
            Origin::Zero | Origin::ThreadPointer => {
                bytes.push(fields(0, middle, NO_REGISTER));
                bytes.push(fields(scale, index_number, NO_BASE));
                return bytes.push_number(offset.into(), Size::Dword);
            }
            Origin::Symbol(symbol) => (elf::R_X86_64_PC32, CodeTarget::Symbol(symbol)),
            Origin::Got(symbol) => (elf::R_X86_64_REX_GOTPCRELX, CodeTarget::Symbol(symbol)),
            Origin::ThreadGot(symbol) => (elf::R_X86_64_GOTTPOFF, CodeTarget::Symbol(symbol)),
            Origin::ThreadIndex(symbol) => (elf::R_X86_64_TLSGD, CodeTarget::Symbol(symbol)),
            Origin::Constants => (elf::R_X86_64_PC32, CodeTarget::Constants),
            Origin::JumpTables => (elf::R_X86_64_PC32, CodeTarget::JumpTables),
        };
        assert!(index.is_none(), "an address relative to rip has no index");
        bytes.push(fields(0, middle, NO_BASE));
        // The processor counts from the end of the instruction.
        self.relocate(bytes, kind, target, i64::from(offset) - 4 - immediate_bytes as i64);
    }

    fn relocate(&mut self, bytes: &mut Bytes, kind: RelocationType, target: CodeTarget, addend: i64) {
        let mark = self.layout.mark(self.bytes.len() + bytes.len);
        self.relocations.push((mark, CodeRelocation { offset: 0, kind: kind.0, target, addend }));
        bytes.push_number(0, Size::Dword);
    }
}
