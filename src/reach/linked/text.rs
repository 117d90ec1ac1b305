//! One stretch of executable memory, decoded and cut into functions.
//!
//! Unwind tables and symbols give most functions' bounds. The code between those is cut wherever something calls or
//! points. A wrong cut costs only precision, because control is also followed where it jumps or falls across one.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, OpKind};

use crate::reach::kernel_entries::within;
use crate::scan::{Entry, Listing, Reference, Region, Use};

pub struct Text<'a> {
    pub address: u64,
    pub size: usize,
    pub listing: Listing<'a>,
    /// The uses of addresses that are not relative to the instruction. These and `entries` are in order of position.
    pub absolute: Vec<Reference>,
    pub entries: Vec<(usize, Entry)>,
    /// The jumps through a register or through memory.
    indirect_jumps: Vec<usize>,
    /// The functions whose bounds the file gives, in order and apart.
    bounded: Vec<Range<usize>>,
    /// Where each function starts, from 0 on.
    cuts: Vec<usize>,
}

/// An instruction without its prefixes.
pub fn opcode(encoding: &[u8]) -> &[u8] {
    let prefixes = encoding.iter().take_while(|byte| matches!(byte, 0x3E | 0x40..=0x4F | 0x66 | 0x67 | 0xF2));
    &encoding[prefixes.count()..]
}

pub fn is_call(encoding: &[u8]) -> bool {
    matches!(*opcode(encoding), [0xE8, ..])
        || matches!(*opcode(encoding), [0xFF, operands, ..] if operands & 0x38 == 0x10)
}

pub fn is_indirect_jump(encoding: &[u8]) -> bool {
    matches!(*opcode(encoding), [0xFF, operands, ..] if operands & 0x38 == 0x20)
}

impl<'a> Text<'a> {
    /// `functions` are in order of their starts. The large code model adds 64-bit constants to the address of the `got`.
    pub fn new(region: &Region, listing: Listing<'a>, functions: &[Range<u64>], got: Option<u64>) -> Self {
        let (address, size) = (region.address, region.bytes.len());
        let mut bounded: Vec<Range<usize>> = Vec::new();
        for function in functions.iter().filter(|function| !function.is_empty()) {
            let Some(start) = region.offset(function.start) else { continue };
            let end = ((function.end - address) as usize).min(size);
            match bounded.last_mut() {
                Some(last) if start < last.end => last.end = last.end.max(end),
                _ => bounded.push(start..end),
            }
        }
        let (mut absolute, mut indirect_jumps) = (Vec::new(), Vec::new());
        for position in listing.instructions(0..size) {
            match (listing.encoding(position), got) {
                (&[0x48 | 0x49, 0xB8..=0xBF, a, b, c, d, e, f, g, h], Some(got)) => {
                    let target = got.wrapping_add(u64::from_le_bytes([a, b, c, d, e, f, g, h]));
                    absolute.push(Reference { target, usage: Use::Access, position });
                }
                (encoding, _) if is_indirect_jump(encoding) => indirect_jumps.push(position),
                _ => {}
            }
        }
        let mut entries = listing.entries();
        entries.sort_by_key(|&(position, _)| position);
        Self { address, size, listing, absolute, entries, indirect_jumps, bounded, cuts: Vec::new() }
    }

    /// Takes each immediate and displacement that lies in `image` for an address.
    pub fn find_absolute(&mut self, bytes: &[u8], image: &Range<u64>) {
        let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
        for position in self.listing.instructions(0..self.size).filter(|&at| self.listing.encoding(at).len() > 4) {
            decoder.set_position(position).expect("a position lies within its bytes");
            let instruction = decoder.decode();
            for (operand, kind) in (0..).zip(instruction.op_kinds()) {
                let (target, usage) = match instruction.try_immediate(operand) {
                    Ok(immediate) => (immediate, Use::Take),
                    _ if kind != OpKind::Memory || instruction.is_ip_rel_memory_operand() => continue,
                    _ => (instruction.memory_displacement64(), Use::Access),
                };
                self.absolute.extend(image.contains(&target).then_some(Reference { target, usage, position }));
            }
        }
        self.absolute.sort_by_key(|reference| reference.position);
    }

    /// `called` are known to be functions, and `held` may be.
    pub fn cut(&mut self, called: &[u64], held: &[u64]) {
        let references = self.listing.references();
        let targets = |usage| references.iter().filter(move |it| it.usage == usage).map(|it| it.target);
        let unbounded = |address| self.instruction_at(address).filter(|&position| !self.is_bounded(position));
        let mut cuts: Vec<_> = self.bounded.iter().flat_map(|function| [function.start, function.end]).collect();
        cuts.extend(targets(Use::Call).chain(called.iter().copied()).filter_map(unbounded));
        let taken = targets(Use::Take).chain(self.absolute.iter().map(|it| it.target)).chain(held.iter().copied());
        cuts.extend(taken.filter_map(unbounded).filter(|&position| self.listing.starts_run(position)));
        cuts.push(0);
        cuts.sort_unstable();

        let index = |position| cuts.partition_point(|&cut| cut <= position);
        let jumps = references.iter().filter(|it| it.usage == Use::Jump);
        let tail_calls = jumps.filter_map(|it| unbounded(it.target).filter(|&to| index(to) != index(it.position)));
        let tail_calls: Vec<_> = tail_calls.filter(|&position| self.listing.starts_run(position)).collect();
        cuts.extend(tail_calls);
        cuts.sort_unstable();
        cuts.dedup();
        cuts.retain(|&cut| cut < self.size);
        self.cuts = cuts;

        // Where no jump is computed, code that nothing leads to is a function that the linker kept and nothing uses.
        let plain = self.functions().filter(|it| !self.is_bounded(it.start) && self.indirect_jumps(it).is_empty());
        let is_orphan = |&at: &usize| self.listing.starts_run(at) && self.listing.jumps_to(at).next().is_none();
        let inner = plain.flat_map(|function| self.listing.instructions(function.start + 1..function.end));
        let orphans: Vec<_> = inner.filter(is_orphan).collect();
        self.cuts.extend(orphans);
        self.cuts.sort_unstable();
    }

    pub fn instruction_at(&self, address: u64) -> Option<usize> {
        self.listing.position(address).filter(|&position| self.listing.is_instruction(position))
    }

    pub fn functions(&self) -> impl Iterator<Item = Range<usize>> {
        self.cuts
            .iter()
            .copied()
            .zip(self.cuts.iter().copied().skip(1).chain([self.size]))
            .map(|(start, end)| start..end)
    }

    pub fn function_at(&self, position: usize) -> Range<usize> {
        let next = self.cuts.partition_point(|&cut| cut <= position);
        self.cuts[next - 1]..self.cuts.get(next).copied().unwrap_or(self.size)
    }

    pub fn bounded(&self) -> impl Iterator<Item = Range<u64>> {
        self.bounded.iter().map(|function| self.address + function.start as u64..self.address + function.end as u64)
    }

    pub fn is_bounded(&self, position: usize) -> bool {
        self.bounded_at(position).is_some()
    }

    fn bounded_at(&self, position: usize) -> Option<&Range<usize>> {
        let earlier = &self.bounded[..self.bounded.partition_point(|function| function.start <= position)];
        earlier.last().filter(|function| position < function.end)
    }

    pub fn may_start_function(&self, position: usize) -> bool {
        self.bounded_at(position).map_or_else(|| self.listing.starts_run(position), |it| it.start == position)
    }

    /// As [`Self::may_start_function`], but not for a label that the code around it jumps to.
    pub fn starts_function(&self, position: usize) -> bool {
        let is_label =
            || self.cuts.binary_search(&position).is_err() && self.listing.jumps_to(position).next().is_some();
        self.may_start_function(position) && !is_label()
    }

    /// Whether a number that happens to be this position's address is credible as a pointer.
    pub fn may_be_pointed_to(&self, position: usize) -> bool {
        let is_label = |function| self.listing.starts_run(position) || !self.indirect_jumps(function).is_empty();
        self.bounded_at(position).is_none_or(|function| function.start == position || is_label(function))
    }

    pub fn indirect_jumps(&self, function: &Range<usize>) -> &[usize] {
        within(&self.indirect_jumps, function, |&position| position)
    }

    /// Every use of an address in a function.
    pub fn references(&self, function: &Range<usize>) -> impl Iterator<Item = Reference> {
        let absolute = within(&self.absolute, function, |reference| reference.position).iter();
        let credible = absolute.filter(|it| self.instruction_at(it.target).is_none_or(|at| self.may_be_pointed_to(at)));
        self.listing.references_in(function.clone()).iter().chain(credible).copied()
    }

    /// The word that an entry of a PLT jumps through, if that is what lies at a position.
    pub fn stub_target(&self, mut position: usize) -> Option<u64> {
        for _ in 0..3 {
            let encoding = self.listing.is_instruction(position).then(|| self.listing.encoding(position))?;
            match encoding {
                // `endbr64`, and the `mov` to r11 that mold starts an entry with.
                [0xF3, 0x0F, 0x1E, 0xFA] | [0x41, 0xBB, ..] => position += encoding.len(),
                _ if is_indirect_jump(encoding) => {
                    return Some(self.listing.references_in(position..position + 1).first()?.target);
                }
                _ => break,
            }
        }
        None
    }
}
