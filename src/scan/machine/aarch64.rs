//! AArch64: every instruction is one aligned word.

use super::{Code, Decoder, Entry, Flow, Step, Use, Write, bits};

const NOP: u32 = 0xD503_201F;

pub(super) fn is_svc(word: u32) -> bool {
    word & 0xFFE0_001F == 0xD400_0001
}

pub(super) struct AArch64<'a>(pub Code<'a>);

impl Decoder for AArch64<'_> {
    fn step(&mut self, position: usize) -> Step {
        let word = self.0.word(position).unwrap_or(0);
        let to =
            |usage, high, low| Some((usage, self.0.relative(position, bits(word, high, low) << 2, high - low + 3)));
        let (flow, target) = match word {
            _ if is_svc(word) => (Flow::Enter(Entry::Svc), None),
            NOP => (Flow::Padding, None),
            // The reserved group, with `udf`.
            _ if word & 0x9E00_0000 == 0 => (Flow::Invalid, None),
            // b, bl
            _ if word & 0xFC00_0000 == 0x1400_0000 => (Flow::Stop, to(Use::Jump, 25, 0)),
            _ if word & 0xFC00_0000 == 0x9400_0000 => (Flow::Call, to(Use::Call, 25, 0)),
            // b.cond; cbz and cbnz; tbz and tbnz
            _ if word & 0xFF00_0000 == 0x5400_0000 => (Flow::Next, to(Use::Jump, 23, 5)),
            _ if word & 0x7E00_0000 == 0x3400_0000 => (Flow::Next, to(Use::Jump, 23, 5)),
            _ if word & 0x7E00_0000 == 0x3600_0000 => (Flow::Next, to(Use::Jump, 18, 5)),
            // blr; br and ret; each with or without pointer authentication
            _ if word & 0xFEE0_0000 == 0xD620_0000 => (Flow::Call, None),
            _ if word & 0xFE00_0000 == 0xD600_0000 => (Flow::Stop, None),
            // brk
            _ if word & 0xFFE0_001F == 0xD420_0000 => (Flow::Stop, None),
            _ => (Flow::Next, None),
        };
        Step { length: 4, flow, target }
    }

    fn write(&mut self, position: usize, register: u8) -> Write {
        let word = self.0.word(position).unwrap_or(0);
        let step = self.step(position);
        let names = |low| bits(word, low + 4, low) == u32::from(register);
        let is_load_or_store = word & 0x0A00_0000 == 0x0800_0000;
        match word {
            _ if step.flow == Flow::Call => Write::Unknown,
            _ if step.target.is_some() || step.flow != Flow::Next => Write::Nothing,
            // movz with no shift
            _ if word & 0x7FE0_0000 == 0x5280_0000 && names(0) => Write::Constant(bits(word, 20, 5)),
            // A pair, a base that is written back and a status are results too.
            _ => Write::unknown_if(names(0) || (is_load_or_store && (names(5) || names(10) || names(16)))),
        }
    }
}
