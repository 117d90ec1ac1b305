//! An instruction's bytes: prefixes, REX, opcode, ModRM, SIB, displacement and immediate.

use object::elf::{self, RelocationType};

use super::Buffers;
use super::instruction::{Form, Instruction, Memory, Opcode, Origin, Rm, Size, Sizing};
use crate::obj::{CodeRelocation, CodeTarget};
use crate::regalloc::Reg;

const OPERAND_SIZE: u8 = 0x66;
const FS_SEGMENT: u8 = 0x64;
const REX: u8 = 0x40;
const REX_W: u8 = 8;
/// In ModRM, a SIB byte follows. In SIB, there is no index.
const NO_REGISTER: u8 = 4;
/// Without a displacement of its own, this base means `rip` in ModRM, and none in SIB.
const NO_BASE: u8 = 5;

/// Room for the longest instruction, and for a whole field past its end.
const WINDOW: usize = 24;

/// An instruction's bytes so far, written in place at the end of the code.
struct Bytes<'a> {
    window: &'a mut [u8; WINDOW],
    len: usize,
    /// Its offset is within the instruction.
    relocation: Option<CodeRelocation>,
}

impl Bytes<'_> {
    #[inline(always)]
    fn push_if(&mut self, condition: bool, byte: u8) {
        self.window[self.len % 16] = byte;
        self.len += usize::from(condition);
    }

    #[inline(always)]
    fn push(&mut self, byte: u8) {
        self.push_if(true, byte);
    }

    #[inline(always)]
    fn push_number(&mut self, value: i64, bytes: usize) {
        self.window[self.len % 16..][..8].copy_from_slice(&value.to_le_bytes());
        self.len += bytes;
    }

    #[inline(always)]
    fn push_immediate(&mut self, immediate: Option<(i64, Size)>) {
        if let Some((value, size)) = immediate {
            self.push_number(value, size.bytes());
        }
    }

    #[inline(always)]
    fn push_relocated(&mut self, kind: RelocationType, target: CodeTarget, addend: i64) {
        self.relocation = Some(CodeRelocation { offset: self.len as u32, kind: kind.0, target, addend });
        self.push_number(0, 4);
    }

    /// The prefixes and the opcode, with `low_bits` added to that. `rex` is what the operands ask for.
    #[inline(always)]
    fn push_opcode(&mut self, opcode: &Opcode, size: Size, mut rex: u8, low_bits: u8) {
        let mut code = opcode.code + u32::from(low_bits);
        if size < Size::Dword && opcode.sizing == Sizing::Integer {
            code -= u32::from(size == Size::Byte);
            self.push_if(size == Size::Word, OPERAND_SIZE);
        }
        if opcode.prefix != 0 {
            self.push(opcode.prefix);
        }
        rex |= REX_W * u8::from((size == Size::Qword) & (opcode.sizing != Sizing::Implied));
        self.push_if(rex != 0, REX | rex);
        if code > 0xff {
            self.push_if(code > 0xffff, (code >> 16) as u8);
            self.push((code >> 8) as u8);
        }
        self.push(code as u8);
    }

    /// ModRM, SIB and the displacement.
    #[inline(always)]
    fn push_memory(&mut self, middle: u8, memory: Memory, immediate_bytes: usize) {
        let Memory { origin, index, offset } = memory;
        let (index_number, scale) = index.map_or((NO_REGISTER, 0), |(index, scale)| (index.number(), scale));
        let mut with_base = |base: Reg, mode: u8| {
            let needs_sib = index.is_some() | (base.number() % 8 == NO_REGISTER);
            self.push(fields(mode, middle, if needs_sib { NO_REGISTER } else { base.number() }));
            self.push_if(needs_sib, fields(scale, index_number, base.number()));
        };
        let (kind, target) = match origin {
            Origin::Register(base) => {
                let has_offset = (offset != 0) | (base.number() % 8 == NO_BASE);
                let mode = u8::from(has_offset) + u8::from(i8::try_from(offset).is_err());
                with_base(base, mode);
                // The modes take 0, 1 and 4 bytes.
                return self.push_number(offset.into(), usize::from(mode * mode));
            }
            Origin::ThreadOffset(base, symbol) => {
                with_base(base, 2);
                return self.push_relocated(elf::R_X86_64_TPOFF32, CodeTarget::Symbol(symbol), offset.into());
            }
            Origin::Zero | Origin::ThreadPointer => {
                self.push(fields(0, middle, NO_REGISTER));
                self.push(fields(scale, index_number, NO_BASE));
                return self.push_number(offset.into(), 4);
            }
            Origin::Symbol(symbol) => (elf::R_X86_64_PC32, CodeTarget::Symbol(symbol)),
            Origin::Got(symbol) => (elf::R_X86_64_REX_GOTPCRELX, CodeTarget::Symbol(symbol)),
            Origin::ThreadGot(symbol) => (elf::R_X86_64_GOTTPOFF, CodeTarget::Symbol(symbol)),
            Origin::ThreadIndex(symbol) => (elf::R_X86_64_TLSGD, CodeTarget::Symbol(symbol)),
            Origin::Constants => (elf::R_X86_64_PC32, CodeTarget::Constants),
            Origin::JumpTables => (elf::R_X86_64_PC32, CodeTarget::JumpTables),
        };
        assert!(index.is_none(), "an address relative to rip has no index");
        self.push(fields(0, middle, NO_BASE));
        // The processor counts from the end of the instruction.
        self.push_relocated(kind, target, i64::from(offset) - 4 - immediate_bytes as i64);
    }
}

/// The bit of REX that extends a register's number, if it needs that.
#[inline(always)]
fn extension(register: Reg, bit: u8) -> u8 {
    register.number() / 8 * bit
}

/// What a register asks of REX. Without the prefix, the byte registers 4 to 7 would be `ah` to `bh`.
#[inline(always)]
fn rex(register: Reg, size: Size, bit: u8) -> u8 {
    extension(register, bit) | (REX * u8::from((size == Size::Byte) & (4..8).contains(&register.index())))
}

#[inline(always)]
fn rex_of_memory(Memory { origin, index, .. }: Memory) -> u8 {
    let base = match origin {
        Origin::Register(base) | Origin::ThreadOffset(base, _) => extension(base, 1),
        _ => 0,
    };
    base | index.map_or(0, |(index, _)| extension(index, 2))
}

/// The layout of both ModRM and SIB.
#[inline(always)]
fn fields(high: u8, middle: u8, low: u8) -> u8 {
    high << 6 | (middle % 8) << 3 | (low % 8)
}

impl Buffers {
    /// Where it is inlined, the form and often the opcode are known, and most of it folds away.
    #[inline(always)]
    pub(super) fn encode(&mut self, Instruction { opcode, size, form, immediate }: Instruction) {
        let mut bytes = self.open();
        let operands = match form {
            Form::Bare | Form::Accumulator => {
                bytes.push_opcode(opcode, size, 0, 0);
                None
            }
            Form::InOpcode(register) => {
                bytes.push_opcode(opcode, size, rex(register, size, 1), register.number() % 8);
                None
            }
            Form::Function(symbol) => {
                bytes.push_opcode(opcode, size, 0, 0);
                bytes.push_relocated(elf::R_X86_64_PLT32, CodeTarget::Symbol(symbol), -4);
                None
            }
            Form::ToRegister(register, operand) | Form::FromRegister(register, operand) => {
                Some((register.number(), rex(register, size, 4), operand))
            }
            Form::Digit(digit, operand) => Some((digit, 0, operand)),
        };
        match operands {
            Some((middle, prefix, Rm::Register(register))) => {
                bytes.push_opcode(opcode, size, prefix | rex(register, opcode.source_size.unwrap_or(size), 1), 0);
                bytes.push(fields(3, middle, register.number()));
            }
            Some((middle, prefix, Rm::Memory(memory))) => {
                bytes.push_if(matches!(memory.origin, Origin::ThreadPointer), FS_SEGMENT);
                bytes.push_opcode(opcode, size, prefix | rex_of_memory(memory), 0);
                bytes.push_memory(middle, memory, immediate.map_or(0, |(_, size)| size.bytes()));
            }
            None => {}
        }
        bytes.push_immediate(immediate);
        let Bytes { len, relocation, .. } = bytes;
        self.close(len, relocation);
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
        let extensions = operands.map_or(0, |(middle, operand)| match operand {
            Rm::Register(register) => (middle / 8 * 4) | extension(register, 1),
            Rm::Memory(memory) => (middle / 8 * 4) | rex_of_memory(memory),
        });
        let is_wide = opcode.sizing == Sizing::AlwaysWide || size == Size::Qword && opcode.sizing != Sizing::Implied;
        let prefix =
            [0, 0x66, 0xf3, 0xf2].iter().position(|&prefix| prefix == opcode.prefix).expect("VEX has the prefix");
        let last = (!source.map_or(0, Reg::number) & 15) << 3 | u8::from(size == Size::Yword) << 2 | prefix as u8;
        let map = match opcode.code >> 8 {
            0x0f38 => 2,
            0x0f3a => 3,
            _ => 1,
        };
        let mut bytes = self.open();
        if map == 1 && !is_wide && extensions & 3 == 0 {
            [0xc5, (!extensions & 4) << 5 | last].into_iter().for_each(|byte| bytes.push(byte));
        } else {
            [0xc4, !extensions << 5 | map, u8::from(is_wide) << 7 | last].into_iter().for_each(|byte| bytes.push(byte));
        }
        bytes.push(opcode.code as u8);
        match operands {
            Some((middle, Rm::Register(register))) => bytes.push(fields(3, middle, register.number())),
            Some((middle, Rm::Memory(memory))) => bytes.push_memory(middle, memory, immediate.is_some().into()),
            None => {}
        }
        bytes.push_immediate(immediate);
        let Bytes { len, relocation, .. } = bytes;
        self.close(len, relocation);
    }

    #[inline(always)]
    fn open(&mut self) -> Bytes<'_> {
        self.bytes.extend_from_slice(&[0; WINDOW]);
        Bytes { window: self.bytes.last_chunk_mut().expect("it was just added"), len: 0, relocation: None }
    }

    /// Keeps so many bytes of the window.
    #[inline(always)]
    fn close(&mut self, len: usize, relocation: Option<CodeRelocation>) {
        let start = self.bytes.len() - WINDOW;
        self.bytes.truncate(start + len);
        if let Some(relocation) = relocation {
            self.relocations.push((self.layout.mark(start + relocation.offset as usize), relocation));
        }
    }
}
