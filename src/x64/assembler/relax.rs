//! Branch relaxation: gives each jump its shortest form, and weaves jumps and padding in between the other bytes.
//!
//! Jumps start short and only ever grow, so the rounds end. Each displacement is checked as it is written.

use super::Label;
use super::instruction::Cc;
use super::opcodes::{JCC, JMP};
use crate::asm::pad_with_nops;
use crate::base::{Budget, Diagnostic, ErrorKind, IndexVec, Result};

/// The size of a short jump, and its opcodes.
const SHORT: u32 = 2;
const SHORT_JMP: u8 = 0xeb;
const SHORT_JCC: u8 = 0x70;
/// After this many rounds every jump is made long, so that a chain of near misses cannot take quadratic time.
const MOST_ROUNDS: Budget<usize> = Budget::new(16, 0..=1000);

/// A place in the code: after so many fixed bytes and so many gaps.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    bytes: u32,
    gaps: u32,
}

impl Mark {
    /// Greater for a later place.
    pub fn rank(self) -> usize {
        self.bytes as usize + self.gaps as usize
    }
}

#[derive(Clone, Copy)]
enum Filling {
    Jump { cc: Option<Cc>, target: Label },
    Padding { align: u16, most: u16 },
}

/// Something of open size, after so many fixed bytes.
#[derive(Clone, Copy)]
struct Gap {
    at: u32,
    size: u32,
    filling: Filling,
}

#[derive(Default)]
pub struct Layout {
    labels: IndexVec<Label, Option<Mark>>,
    gaps: Vec<Gap>,
    /// The total size of the first so many gaps.
    growth: Vec<u32>,
    /// The greatest alignment that must be met, and is not only a wish. It may be 0.
    pub template_align: u32,
}

impl Layout {
    pub fn clear(&mut self) {
        self.labels.as_vec_mut().clear();
        self.gaps.clear();
        self.template_align = 0;
    }

    #[inline]
    pub fn mark(&self, bytes: usize) -> Mark {
        Mark { bytes: bytes as u32, gaps: self.gaps.len() as u32 }
    }

    pub fn new_label(&mut self) -> Label {
        self.labels.push(None)
    }

    pub fn new_labels(&mut self, count: usize) {
        let len = self.labels.len() + count;
        self.labels.as_vec_mut().resize(len, None);
    }

    #[inline]
    pub fn bind(&mut self, label: Label, bytes: usize) {
        self.labels[label] = Some(self.mark(bytes));
    }

    #[inline]
    pub fn jump(&mut self, bytes: usize, cc: Option<Cc>, target: Label) {
        self.gaps.push(Gap { at: bytes as u32, size: SHORT, filling: Filling::Jump { cc, target } });
    }

    pub fn align(&mut self, bytes: usize, align: u16, most: u16) {
        self.gaps.push(Gap { at: bytes as u32, size: 0, filling: Filling::Padding { align, most } });
        if most == u16::MAX {
            self.template_align = self.template_align.max(align.into());
        }
    }

    #[inline]
    pub fn offset(&self, mark: Mark) -> u32 {
        mark.bytes + self.growth[mark.gaps as usize]
    }

    #[inline]
    pub fn label_offset(&self, label: Label) -> u32 {
        self.offset(self.labels[label].expect("a label that is used is bound"))
    }

    /// Gives the whole code. Offsets are valid from then on.
    pub fn relax(&mut self, fixed: &[u8]) -> Result<Vec<u8>> {
        // Below this bound no sum overflows and every long jump reaches.
        if fixed.len() + (self.template_align as usize).max(15) * self.gaps.len() > i32::MAX as usize {
            return Err(Diagnostic::new(ErrorKind::Limit, "a function's code is limited to 2 GiB"));
        }
        for round in 0.. {
            self.measure();
            if !self.lengthen(round >= MOST_ROUNDS.get()) {
                break;
            }
        }
        let mut code = Vec::with_capacity(fixed.len() + self.growth[self.gaps.len()] as usize);
        let mut copied = 0;
        for gap in &self.gaps {
            code.extend_from_slice(&fixed[copied..gap.at as usize]);
            copied = gap.at as usize;
            self.fill(gap, &mut code);
        }
        code.extend_from_slice(&fixed[copied..]);
        Ok(code)
    }

    fn measure(&mut self) {
        let mut total = 0;
        self.growth.clear();
        self.growth.push(total);
        self.growth.extend(self.gaps.iter_mut().map(|gap| {
            if let Filling::Padding { align, most } = gap.filling {
                let needed = (gap.at + total).wrapping_neg() & u32::from(align - 1);
                gap.size = if needed <= most.into() { needed } else { 0 };
            }
            total += gap.size;
            total
        }));
    }

    /// Says whether any jump had to grow.
    fn lengthen(&mut self, all: bool) -> bool {
        let mut any = false;
        for index in 0..self.gaps.len() {
            if let Gap { at, size: SHORT, filling: Filling::Jump { cc, target } } = self.gaps[index] {
                let displacement = self.label_offset(target) as i32 - (at + self.growth[index + 1]) as i32;
                let grows = all | i8::try_from(displacement).is_err();
                self.gaps[index].size = if grows { 5 + u32::from(cc.is_some()) } else { SHORT };
                any |= grows;
            }
        }
        any
    }

    #[inline]
    fn fill(&self, gap: &Gap, code: &mut Vec<u8>) {
        let Filling::Jump { cc, target } = gap.filling else { return pad_with_nops(code, gap.size as usize) };
        let displacement = self.label_offset(target) as i32 - (code.len() as u32 + gap.size) as i32;
        if gap.size == SHORT {
            let displacement = i8::try_from(displacement).expect("a short jump reaches");
            return code.extend_from_slice(&[cc.map_or(SHORT_JMP, |cc| SHORT_JCC + cc as u8), displacement as u8]);
        }
        match cc {
            Some(cc) => code.extend_from_slice(&(JCC[cc as usize].code as u16).to_be_bytes()),
            None => code.push(JMP.code as u8),
        }
        code.extend_from_slice(&displacement.to_le_bytes());
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, FlowControl};
    use proptest::prelude::*;

    use super::*;

    const CLC: u8 = 0xf8;

    /// Lays out stretches of one-byte instructions, each with a label before it and a jump after it. Checks by decoding
    /// that every jump lands on its label, and gives the jumps' lengths.
    fn lengths(stretches: &[(usize, Option<Cc>, usize, bool)]) -> Vec<usize> {
        let (mut layout, mut fixed) = (Layout::default(), Vec::new());
        let labels: Vec<_> = stretches.iter().map(|_| layout.new_label()).collect();
        for (&(size, cc, target, is_aligned), &label) in stretches.iter().zip(&labels) {
            if is_aligned {
                layout.align(fixed.len(), 16, 15);
            }
            layout.bind(label, fixed.len());
            fixed.resize(fixed.len() + size, CLC);
            layout.jump(fixed.len(), cc, labels[target % labels.len()]);
        }
        let code = layout.relax(&fixed).unwrap();
        let decoded = Decoder::new(64, &code, DecoderOptions::NONE).into_iter();
        let jumps: Vec<_> = decoded.filter(|instruction| instruction.flow_control() != FlowControl::Next).collect();
        assert_eq!(jumps.len(), stretches.len());
        let start = |index: usize| jumps[index].ip() - stretches[index].0 as u64;
        for (index, &(_, cc, target, is_aligned)) in stretches.iter().enumerate() {
            assert_eq!(jumps[index].near_branch_target(), start(target % labels.len()));
            assert_eq!(jumps[index].flow_control() == FlowControl::ConditionalBranch, cc.is_some());
            assert!(!is_aligned || start(index) % 16 == 0);
        }
        jumps.iter().map(|jump| jump.len()).collect()
    }

    #[test]
    fn a_jump_is_short_exactly_as_far_as_a_byte_reaches() {
        let forward = |size| lengths(&[(0, None, 2, false), (size, None, 2, false), (0, None, 2, false)])[0];
        assert_eq!((forward(125), forward(126)), (2, 5));
        let backward = |size| lengths(&[(size, Some(Cc::Less), 0, false)])[0];
        assert_eq!((backward(126), backward(127)), (2, 6));
    }

    #[test]
    fn a_long_chain_of_near_misses_ends() {
        let mut stretches: Vec<_> = (0..200).map(|index| (125, None, index + 2, false)).collect();
        stretches.extend([(125, None, 0, false), (0, None, 201, false)]);
        assert_eq!(lengths(&stretches)[0], 5);
    }

    proptest! {
        #[test]
        fn jumps_near_the_edge_land_on_their_labels(
            stretches in prop::collection::vec(
                (prop_oneof![0..4usize, 56..66usize, 118..130usize], prop::option::of(Just(Cc::Equal)), 0..8usize, prop::bool::weighted(0.2)),
                1..8,
            )
        ) {
            prop_assert!(lengths(&stretches).iter().all(|length| [2, 5, 6].contains(length)));
        }
    }
}
