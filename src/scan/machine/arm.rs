//! 32-bit ARM, in both its instruction sets. The program counter reads 8 ahead in ARM and 4 ahead in Thumb.

use std::ops::Range;

use super::{Code, Decoder, Entry, Flow, Step, Use, Write, bits};

const ALWAYS: u32 = 0xE;
/// In place of a condition, it selects other instructions.
const UNCONDITIONAL: u32 = 0xF;

pub(super) fn is_svc(word: u32) -> bool {
    bits(word, 27, 24) == 0xF && bits(word, 31, 28) != UNCONDITIONAL
}

fn is_thumb_svc(half: u32) -> bool {
    half & 0xFF00 == 0xDF00
}

pub(super) fn thumb_patterns(code: Code<'_>) -> impl Iterator<Item = (Range<usize>, Entry)> {
    let offsets = (0..code.bytes.len()).step_by(2).filter(move |&at| code.half(at).is_some_and(is_thumb_svc));
    offsets.map(|at| (at..at + 2, Entry::Svc))
}

/// The address of each `svc 0`, which is how Linux programs spell an entry, in either instruction set.
pub fn usual_entries(bytes: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let code = Code { bytes, address };
    let arm = (0..bytes.len()).step_by(4).filter(move |&at| code.word(at) == Some(0xEF00_0000));
    let thumb = (0..bytes.len()).step_by(2).filter(move |&at| code.half(at) == Some(0xDF00));
    arm.chain(thumb.map(|at| at | 1)).map(move |position| address + position as u64)
}

pub(super) struct Arm<'a>(pub Code<'a>);

type Effect = (Flow, Option<(Use, u64)>);

impl Arm<'_> {
    fn arm(&self, offset: usize, word: u32) -> Effect {
        let condition = bits(word, 31, 28);
        let stop = if condition == ALWAYS { Flow::Stop } else { Flow::Next };
        let target = self.0.relative(offset + 8, bits(word, 23, 0) << 2, 26);
        match word & 0x0FFF_FFFF {
            _ if is_svc(word) => (Flow::Enter(Entry::Svc), None),
            // blx into Thumb
            _ if word >> 25 == 0x7D => (Flow::Call, Some((Use::Call, target | u64::from(bits(word, 24, 24) << 1 | 1)))),
            _ if condition == UNCONDITIONAL => (Flow::Next, None),
            _ if word == 0 => (Flow::Implausible, None),
            // nop, and mov r0, r0
            0x0320_F000 | 0x01A0_0000 => (Flow::Padding, None),
            // b, bl, blx to a register
            0x0A00_0000..=0x0AFF_FFFF => (stop, Some((Use::Jump, target))),
            0x0B00_0000..=0x0BFF_FFFF => (Flow::Call, Some((Use::Call, target))),
            0x012F_FF30..=0x012F_FF3F => (Flow::Call, None),
            // bx; mov, ldr and ldm to pc; udf
            0x012F_FF10..=0x012F_FF1F | 0x01A0_F000..=0x01A0_F00F => (stop, None),
            rest if rest & 0x0E50_F000 == 0x0410_F000 || rest & 0x0E10_8000 == 0x0810_8000 => (stop, None),
            rest if rest & 0x0FF0_00F0 == 0x07F0_00F0 => (stop, None),
            // ldr of a literal
            rest if rest & 0x0F7F_0000 == 0x051F_0000 => (Flow::Next, self.literal(offset + 8, word)),
            _ => (Flow::Next, None),
        }
    }

    /// The word at the distance in the low 12 bits, forwards if bit 23 is set.
    fn literal(&self, counter: usize, word: u32) -> Option<(Use, u64)> {
        let distance = if bits(word, 23, 23) == 1 { bits(word, 11, 0) } else { bits(word, 11, 0).wrapping_neg() };
        Some((Use::Access, self.0.relative(counter & !3, distance, 32)))
    }

    fn narrow(&self, offset: usize, half: u32) -> Effect {
        let to = |distance, width| Some((Use::Jump, self.0.relative(offset + 4, distance << 1, width) | 1));
        match half {
            _ if is_thumb_svc(half) => (Flow::Enter(Entry::Svc), None),
            0 => (Flow::Implausible, None),
            // nop, and mov r8, r8
            0xBF00 | 0x46C0 => (Flow::Padding, None),
            // bx, pop with pc, udf
            0x4700..=0x477F | 0xBD00..=0xBDFF | 0xDE00..=0xDEFF => (self.thumb_stop(offset), None),
            // blx to a register; ldr of a literal
            0x4780..=0x47FF => (Flow::Call, None),
            0x4800..=0x4FFF => (Flow::Next, self.literal(offset + 4, 1 << 23 | bits(half, 7, 0) << 2)),
            // b with a condition, and without
            0xD000..=0xDDFF => (Flow::Next, to(bits(half, 7, 0), 9)),
            0xE000..=0xE7FF => (self.thumb_stop(offset), to(bits(half, 10, 0), 12)),
            // cbz and cbnz
            _ if half & 0xF500 == 0xB100 => (Flow::Next, to(bits(half, 9, 9) << 5 | bits(half, 7, 3), 32)),
            _ => (Flow::Next, None),
        }
    }

    /// `word` has the first halfword on top.
    fn wide(&self, offset: usize, word: u32) -> Effect {
        let [sign, j1, j2] = [26, 13, 11].map(|bit| word >> bit & 1);
        let low = bits(word, 10, 0) << 1;
        let far = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22 | bits(word, 25, 16) << 12 | low;
        let near = sign << 20 | j2 << 19 | j1 << 18 | bits(word, 21, 16) << 12 | low;
        let to = |usage, distance, width| Some((usage, self.0.relative(offset + 4, distance, width) | 1));
        match word & 0xF800_D000 {
            // b with a condition, b, bl, and blx into ARM
            0xF000_8000 if bits(word, 25, 22) < ALWAYS => (Flow::Next, to(Use::Jump, near, 21)),
            0xF000_9000 => (self.thumb_stop(offset), to(Use::Jump, far, 25)),
            0xF000_D000 => (Flow::Call, to(Use::Call, far, 25)),
            0xF000_C000 => (Flow::Call, Some((Use::Call, self.0.relative((offset + 4) & !3, far, 25)))),
            // ldm and ldr to pc; tbb and tbh
            _ if word & 0xFFD0_8000 == 0xE890_8000 || word & 0xFF70_F000 == 0xF850_F000 => {
                (self.thumb_stop(offset), None)
            }
            _ if word & 0xFFF0_FFE0 == 0xE8D0_F000 => (Flow::Stop, None),
            // ldr of a literal
            _ if word & 0xFF7F_0000 == 0xF85F_0000 => (Flow::Next, self.literal(offset + 4, word)),
            _ => (Flow::Next, None),
        }
    }

    /// Whether an `it` may govern the Thumb instruction at `offset`.
    fn may_be_conditional(&self, offset: usize) -> bool {
        (1..=7).any(|halves| match offset.checked_sub(2 * halves).and_then(|at| self.0.half(at)) {
            Some(half @ 0xBF00..=0xBFFF) if half & 0xF != 0 => halves < 2 * (4 - half.trailing_zeros() as usize),
            _ => false,
        })
    }

    fn thumb_stop(&self, offset: usize) -> Flow {
        if self.may_be_conditional(offset) { Flow::Next } else { Flow::Stop }
    }

    fn instruction(&self, position: usize) -> Option<Instruction> {
        if position & 1 == 0 {
            return self.0.word(position).map(Instruction::Arm);
        }
        match self.0.half(position - 1)? {
            first @ 0xE800.. => Some(Instruction::Wide(first << 16 | self.0.half(position + 1)?)),
            half => Some(Instruction::Narrow(half)),
        }
    }
}

enum Instruction {
    Arm(u32),
    Narrow(u32),
    Wide(u32),
}

impl Decoder for Arm<'_> {
    fn step(&mut self, position: usize) -> Step {
        let offset = position & !1;
        let (length, (flow, target)) = match self.instruction(position) {
            Some(Instruction::Arm(word)) => (4, self.arm(offset, word)),
            Some(Instruction::Narrow(half)) => (2, self.narrow(offset, half)),
            Some(Instruction::Wide(word)) => (4, self.wide(offset, word)),
            None => (4, (Flow::Invalid, None)),
        };
        Step { length, flow, target }
    }

    /// Only for r0 to r7.
    fn write(&mut self, position: usize, register: u8) -> Write {
        let step = self.step(position);
        if step.flow == Flow::Call {
            return Write::Unknown;
        }
        if matches!((step.flow, step.target), (Flow::Enter(_) | Flow::Padding, _) | (_, Some((Use::Jump, _)))) {
            return Write::Nothing;
        }
        let register = u32::from(register);
        let is_certain = position & 1 == 0 || !self.may_be_conditional(position - 1);
        let in_fields = |word, fields: [u32; 3]| fields.iter().any(|&low| bits(word, low + 3, low) == register);
        let in_list = |word: u32| word >> register & 1 != 0;
        match self.instruction(position) {
            // mov of a byte, and movw
            Some(Instruction::Arm(word)) if word & 0xFFFF_FF00 == 0xE3A0_0000 | register << 12 => {
                Write::Constant(bits(word, 7, 0))
            }
            Some(Instruction::Arm(word)) if word & 0xFFF0_F000 == 0xE300_0000 | register << 12 => {
                Write::Constant(bits(word, 19, 16) << 12 | bits(word, 11, 0))
            }
            Some(Instruction::Arm(word)) => {
                let is_ldm = word & 0x0E10_0000 == 0x0810_0000;
                let is_ldrd = word & 0x0E10_00F0 == 0x0000_00D0 && bits(word, 15, 12) == register & !1;
                Write::unknown_if(in_fields(word, [12, 16, 16]) || is_ldrd || (is_ldm && in_list(word)))
            }
            // movs, mov.w of a byte, and movw of up to 11 bits
            Some(Instruction::Narrow(half)) if is_certain && half >> 8 == 0x20 | register => {
                Write::Constant(bits(half, 7, 0))
            }
            Some(Instruction::Wide(word)) if is_certain && word & 0xFFEF_FF00 == 0xF04F_0000 | register << 8 => {
                Write::Constant(bits(word, 7, 0))
            }
            Some(Instruction::Wide(word)) if is_certain && word & 0xFFFF_8F00 == 0xF240_0000 | register << 8 => {
                Write::Constant(bits(word, 14, 12) << 8 | bits(word, 7, 0))
            }
            Some(Instruction::Narrow(half)) => {
                let is_list = matches!(half, 0xBC00..=0xBDFF | 0xC800..=0xCFFF);
                let is_named = bits(half, 2, 0) == register || bits(half, 10, 8) == register;
                Write::unknown_if(is_named || (is_list && in_list(half)))
            }
            Some(Instruction::Wide(word)) => {
                let is_ldm = word & 0xFE50_0000 == 0xE810_0000;
                Write::unknown_if(in_fields(word, [8, 12, 16]) || (is_ldm && in_list(word)))
            }
            None => Write::Unknown,
        }
    }
}
