//! What the scanner needs to know of each instruction set: lengths, control flow, and which register holds a constant.
//!
//! A *position* is an instruction's offset in its bytes, plus one for a Thumb instruction. An address that is jumped to
//! carries that bit in the same way, as it does in the processor.

mod aarch64;
pub mod arm;
mod riscv;
pub mod x86;
mod x86_common;
mod x86_values;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    I386,
    AArch64,
    Arm,
    RiscV32,
    RiscV64,
}

/// An instruction that enters the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Syscall,
    Sysenter,
    Int80,
    /// i386 libc calls the kernel's own stub through a pointer in the thread block.
    Vsyscall,
    Svc,
    Ecall,
}

impl Entry {
    pub fn spelling(self) -> &'static str {
        match self {
            Entry::Syscall => "syscall",
            Entry::Sysenter => "sysenter",
            Entry::Int80 => "int 0x80",
            Entry::Vsyscall => "call *%gs:0x10",
            Entry::Svc => "svc",
            Entry::Ecall => "ecall",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub length: usize,
    pub flow: Flow,
    pub target: Option<(Use, u64)>,
}

/// What happens after an instruction, apart from going to its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// `Next`, for an instruction that does nothing.
    Padding,
    /// `Next`, for an instruction that data decodes to and programs do not hold.
    Implausible,
    /// `Next`, if the callee returns.
    Call,
    /// `Next`, if the syscall returns.
    Enter(Entry),
    Stop,
    Invalid,
}

/// What an instruction does with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Jump,
    Call,
    /// Keeps it as a value.
    Take,
    /// Reads or writes what is there.
    Access,
}

/// Where a value is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(u8),
    Slot(Slot),
}

/// Four bytes of the stack, at an offset from the stack pointer or the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub base: u8,
    pub offset: i32,
}

/// What an instruction leaves in the low 32 bits of a place, which are all that the kernel reads of a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Nothing,
    Constant(u32),
    Either(u32, u32),
    Copy(Place),
    /// `Copy` of a register, or `Nothing`.
    ConditionalCopy(u8),
    /// A function of one register.
    Computed(u8, Arithmetic),
    /// Zero or one in the low byte. Leaves the other bytes alone.
    Flag,
    Unknown,
}

/// `(x & mask) * scale + addend`, which covers what compilers do to make one constant out of another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    pub mask: u32,
    pub scale: u32,
    pub addend: u32,
}

impl Arithmetic {
    pub const IDENTITY: Self = Self { mask: u32::MAX, scale: 1, addend: 0 };

    pub fn set_low_byte(byte: u8) -> Self {
        Self { mask: !0xFF, scale: 1, addend: byte.into() }
    }

    pub fn apply(self, x: u32) -> u32 {
        (x & self.mask).wrapping_mul(self.scale).wrapping_add(self.addend)
    }
}

impl Write {
    fn unknown_if(may_write: bool) -> Self {
        if may_write { Write::Unknown } else { Write::Nothing }
    }
}

pub trait Decoder {
    fn step(&mut self, position: usize) -> Step;
    /// Says that the last step's operand is a placeholder, so that the next step must not rely on it.
    fn forget_operand(&mut self) {}
    /// Only for a position whose step is valid. It errs towards `Unknown`.
    fn write(&mut self, position: usize, register: u8) -> Write;
}

impl Machine {
    pub fn decoder<'a>(self, bytes: &'a [u8], address: u64) -> Box<dyn Decoder + 'a> {
        let code = Code { bytes, address };
        match self {
            Machine::X86_64 => Box::new(x86::X86::new(64, code)),
            Machine::I386 => Box::new(x86::X86::new(32, code)),
            Machine::AArch64 => Box::new(aarch64::AArch64(code)),
            Machine::Arm => Box::new(arm::Arm(code)),
            Machine::RiscV32 | Machine::RiscV64 => Box::new(riscv::RiscV { code, machine: self }),
        }
    }

    /// Every span of `bytes` that would enter the kernel if it were jumped to, without its prefixes.
    pub fn patterns(self, bytes: &[u8]) -> Vec<(Range<usize>, Entry)> {
        let code = Code { bytes, address: 0 };
        let words = |stride, matches: fn(u32) -> bool, entry| {
            let offsets = (0..bytes.len()).step_by(stride).filter(move |&at| code.word(at).is_some_and(matches));
            offsets.map(move |at| (at..at + 4, entry))
        };
        match self {
            Machine::X86_64 | Machine::I386 => x86::patterns(self, bytes),
            Machine::AArch64 => words(4, aarch64::is_svc, Entry::Svc).collect(),
            Machine::Arm => words(4, arm::is_svc, Entry::Svc).chain(arm::thumb_patterns(code)).collect(),
            Machine::RiscV32 | Machine::RiscV64 => words(2, |word| word == riscv::ECALL, Entry::Ecall).collect(),
        }
    }

    /// The register that holds the syscall's number.
    pub fn number_register(self) -> u8 {
        match self {
            Machine::X86_64 | Machine::I386 => x86::RAX,
            Machine::AArch64 => 8,
            Machine::Arm => 7,
            Machine::RiscV32 | Machine::RiscV64 => 17,
        }
    }

    /// What every instruction's address is a multiple of, in the instruction set that `address` selects.
    #[inline]
    pub fn alignment(self, address: u64) -> usize {
        match self {
            Machine::X86_64 | Machine::I386 => 1,
            Machine::RiscV32 | Machine::RiscV64 => 2,
            Machine::Arm if address & 1 != 0 => 2,
            Machine::AArch64 | Machine::Arm => 4,
        }
    }

    /// The bit of a position or an address that selects the instruction set, if there is a choice.
    #[inline]
    pub fn mode_mask(self) -> usize {
        usize::from(self == Machine::Arm)
    }

    pub fn never_returns(self, entry: Entry, number: u32) -> bool {
        matches!(&*self.syscall_name(entry, number), "exit" | "exit_group" | "rt_sigreturn" | "sigreturn")
    }

    /// The kernel's name for a number, or `syscall_N`.
    pub fn syscall_name(self, entry: Entry, number: u32) -> String {
        let index = number as usize;
        let name = match (self, entry) {
            (Machine::X86_64, Entry::Syscall) => syscalls::x86_64::Sysno::new(index).map(|known| known.name()),
            // The 32-bit entries take the 32-bit numbers, even in a 64-bit process.
            (Machine::X86_64 | Machine::I386, _) => syscalls::x86::Sysno::new(index).map(|known| known.name()),
            (Machine::AArch64, _) => syscalls::aarch64::Sysno::new(index).map(|known| known.name()),
            (Machine::Arm, _) => syscalls::arm::Sysno::new(index).map(|known| known.name()),
            (Machine::RiscV32, _) => syscalls::riscv32::Sysno::new(index).map(|known| known.name()),
            (Machine::RiscV64, _) => syscalls::riscv64::Sysno::new(index).map(|known| known.name()),
        };
        // The tables spell names as Rust identifiers, and one of them is `break`.
        name.map_or_else(|| format!("syscall_{number}"), |name| name.trim_start_matches("r#").into())
    }
}

/// Bytes at an address. Instructions are little-endian on every machine here, whatever the order of data.
#[derive(Clone, Copy)]
struct Code<'a> {
    bytes: &'a [u8],
    address: u64,
}

impl Code<'_> {
    fn half(self, offset: usize) -> Option<u32> {
        Some(u16::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?).into())
    }

    fn word(self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    /// The address `distance` from an offset, where `distance` is a signed number of `width` bits.
    fn relative(self, offset: usize, distance: u32, width: u32) -> u64 {
        let distance = (distance << (32 - width)) as i32 >> (32 - width);
        self.address.wrapping_add(offset as u64).wrapping_add_signed(distance.into())
    }
}

/// Bits `high` down to `low`, as the manuals write them.
fn bits(word: u32, high: u32, low: u32) -> u32 {
    word >> low & (u32::MAX >> (31 - (high - low)))
}
