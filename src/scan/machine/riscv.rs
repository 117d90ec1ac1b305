//! RISC-V, with the compressed instructions that let a word start at any even address.

use super::{Code, Decoder, Entry, Flow, Machine, Step, Use, Write, bits};

pub(super) const ECALL: u32 = 0x0000_0073;
const EBREAK: u32 = 0x0010_0073;

const OP_IMM: u32 = 0x13;
const STORE: u32 = 0x23;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6F;

pub(super) struct RiscV<'a> {
    pub code: Code<'a>,
    pub machine: Machine,
}

/// Gathers an immediate. `places` gives, from instruction bit `top` downwards, where each bit belongs.
fn gather(word: u32, top: u32, places: impl IntoIterator<Item = u32>) -> u32 {
    places.into_iter().zip((0..=top).rev()).map(|(place, bit)| (word >> bit & 1) << place).sum()
}

impl RiscV<'_> {
    fn compressed(&self, position: usize, half: u32) -> (Flow, Option<(Use, u64)>) {
        let far = self.code.relative(position, gather(half, 12, [11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5]), 12);
        let near = self.code.relative(position, gather(half, 12, [8, 4, 3]) | gather(half, 6, [7, 6, 2, 1, 5]), 9);
        match (bits(half, 1, 0), bits(half, 15, 13)) {
            _ if half == 0 => (Flow::Invalid, None),
            _ if half == 1 => (Flow::Padding, None),
            // c.jal, c.j, c.beqz and c.bnez
            (1, 1) if self.machine == Machine::RiscV32 => (Flow::Call, Some((Use::Call, far))),
            (1, 5) => (Flow::Stop, Some((Use::Jump, far))),
            (1, 6 | 7) => (Flow::Next, Some((Use::Jump, near))),
            // c.jalr; c.jr and c.ebreak
            (2, 4) if half & 0x107F == 0x1002 && bits(half, 11, 7) != 0 => (Flow::Call, None),
            (2, 4) if bits(half, 6, 2) == 0 => (Flow::Stop, None),
            _ => (Flow::Next, None),
        }
    }

    fn full(&self, position: usize, word: u32) -> (Flow, Option<(Use, u64)>) {
        let (flow, usage) = if bits(word, 11, 7) == 0 { (Flow::Stop, Use::Jump) } else { (Flow::Call, Use::Call) };
        match bits(word, 6, 0) {
            _ if word == ECALL => (Flow::Enter(Entry::Ecall), None),
            _ if word == EBREAK => (Flow::Stop, None),
            _ if word == OP_IMM => (Flow::Padding, None),
            JALR => (flow, None),
            JAL => {
                let places = [20].into_iter().chain((1..=10).rev()).chain([11]).chain((12..=19).rev());
                (flow, Some((usage, self.code.relative(position, gather(word, 31, places), 21))))
            }
            BRANCH => {
                let distance = gather(word, 31, [12, 10, 9, 8, 7, 6, 5]) | gather(word, 11, [4, 3, 2, 1, 11]);
                (Flow::Next, Some((Use::Jump, self.code.relative(position, distance, 13))))
            }
            _ => (Flow::Next, None),
        }
    }
}

impl Decoder for RiscV<'_> {
    fn step(&mut self, position: usize) -> Step {
        let (length, (flow, target)) = match (self.code.half(position), self.code.word(position)) {
            (Some(half), _) if half & 3 != 3 => (2, self.compressed(position, half)),
            // No longer encoding is in use.
            (_, Some(word)) if word & 0x1F != 0x1F => (4, self.full(position, word)),
            _ => (2, (Flow::Invalid, None)),
        };
        Step { length, flow, target }
    }

    /// Not for x8 to x15, which compressed instructions also name in other fields.
    fn write(&mut self, position: usize, register: u8) -> Write {
        let step = self.step(position);
        let word = if step.length == 2 { self.code.half(position) } else { self.code.word(position) }.unwrap_or(0);
        match word {
            _ if step.flow == Flow::Call => Write::Unknown,
            _ if step.target.is_some() || bits(word, 11, 7) != u32::from(register) => Write::Nothing,
            // c.li, and addi to the zero register, of a positive number
            _ if word & 0xF003 == 0x4001 => Write::Constant(bits(word, 6, 2)),
            _ if word & 0x800F_F07F == OP_IMM => Write::Constant(bits(word, 30, 20)),
            _ => Write::unknown_if(bits(word, 6, 0) != STORE),
        }
    }
}
