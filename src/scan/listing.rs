//! Decides which bytes are instructions. One byte may belong to several.
//!
//! 1. Control flow is followed from the starts that the file names. What it reaches is *firm*: it is code, even where
//!    the file calls it data.
//! 2. A sweep decodes everything else that is not data, and falls back into step at each firm instruction.
//! 3. Control flow is followed from where the swept code branches to, and from each address that code or data holds.
//!
//! No pass takes an instruction away, and each decodes a position once at most.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::machine::{Decoder, Entry, Flow, Machine, Step, Use};

/// Executable bytes, and what the file says of them. Every place is an offset into `bytes`.
#[derive(Default)]
pub struct Region<'a> {
    pub address: u64,
    pub bytes: Cow<'a, [u8]>,
    /// Other contents of the file that share the pages.
    pub data: Vec<Range<usize>>,
    /// Executable sections. They override `data`.
    pub code: Vec<Range<usize>>,
    /// Data that symbols mark. They override `code`.
    pub islands: Vec<Range<usize>>,
    /// Where a function ends or another starts, so that a call just before is one that never returns.
    pub boundaries: Vec<usize>,
    /// Fields that a linker has yet to fill in.
    pub relocated: Vec<usize>,
}

#[derive(Default)]
pub struct Starts {
    /// Addresses that the file says are code.
    pub named: Vec<u64>,
    /// Addresses that something holds, which may or may not be those of code.
    pub held: Vec<u64>,
    /// Numbers that would be such addresses, if they are addresses at all.
    pub guessed: Vec<u64>,
    /// Instructions that count unless control flow shows that their bytes are something else.
    pub presumed: Vec<u64>,
}

/// An instruction's use of an address.
#[derive(Clone, Copy, Debug)]
pub struct Reference {
    pub target: u64,
    pub usage: Use,
    pub position: usize,
}

/// What is known of one position. The low bits are the length of the instruction there, if there is one.
pub(super) mod mark {
    pub const LENGTH: u16 = 0xF;
    pub const FALLS: u16 = 1 << 4;
    pub const PADDING: u16 = 1 << 5;
    pub const FIRM: u16 = 1 << 6;
    /// Control may arrive other than by a jump or a fall that the listing shows.
    pub const ENTERED: u16 = 1 << 7;
    pub const DATA: u16 = 1 << 8;
    pub const CODE: u16 = 1 << 9;
    pub const BOUNDARY: u16 = 1 << 10;
    pub const RELOCATED: u16 = 1 << 11;
    pub const TRACED: u16 = 1 << 12;
}

const LONGEST_INSTRUCTION: usize = 15;

pub struct Listing<'a> {
    pub(super) machine: Machine,
    pub(super) address: u64,
    pub(super) bytes: &'a [u8],
    pub(super) decoder: Box<dyn Decoder + 'a>,
    /// One for each byte.
    pub(super) marks: Vec<u16>,
    pub(super) references: Vec<Reference>,
    /// Once decoding is over: each jump's target and position, in order of target.
    pub(super) jumps: Vec<(u64, usize)>,
    /// The jumps that no instruction spells out, in order of position, once [`Listing::complete`] has given them.
    pub(super) computed: Option<Vec<(usize, usize)>>,
    /// Whether the function at a position may return, for those that have been asked about.
    pub(super) returns: FxHashMap<usize, bool>,
    /// How many more instructions the searches for constants may visit.
    pub(super) budget: usize,
    has_relocations: bool,
    entries: Vec<(usize, Entry)>,
}

/// One listing for each region. The regions share an address space.
pub fn decode<'a>(machine: Machine, regions: &'a [Region<'_>], starts: &Starts) -> Vec<Listing<'a>> {
    let mut listings: Vec<_> = regions.iter().map(|region| Listing::new(machine, region)).collect();
    let mut pending = Vec::new();
    for listing in &mut listings {
        pending.extend(starts.named.iter().filter(|&&address| listing.enter(address)));
    }
    follow(&mut listings, &mut pending, mark::FIRM | mark::TRACED);

    let firm_counts: Vec<_> = listings.iter().map(|listing| listing.references.len()).collect();
    listings.iter_mut().for_each(Listing::sweep);
    let mut held = starts.held.clone();
    for (listing, firm_count) in listings.iter().zip(firm_counts) {
        let targets = |from: usize, wanted: &'static [Use]| {
            let references = listing.references[from..].iter().filter(|reference| wanted.contains(&reference.usage));
            references.map(|reference| reference.target)
        };
        pending.extend(targets(firm_count, &[Use::Jump, Use::Call]));
        held.extend(targets(0, &[Use::Take]));
    }
    for listing in &mut listings {
        let is_free = |position| !listing.has(position, mark::DATA) && !listing.is_inside_firm(position);
        pending.extend(starts.presumed.iter().filter(|&&address| listing.position(address).is_some_and(is_free)));
        let guessed: Vec<_> = starts.guessed.iter().filter(|&&address| listing.may_start_code(address)).collect();
        for &address in held.iter().chain(guessed) {
            if listing.position(address).is_some_and(|position| !listing.has(position, mark::DATA)) {
                listing.enter(address);
                pending.push(address);
            }
        }
    }
    follow(&mut listings, &mut pending, mark::TRACED);
    listings.iter_mut().for_each(Listing::finish);
    listings
}

/// Follows control flow from `pending`, and puts `marks` on what it reaches.
fn follow(listings: &mut [Listing<'_>], pending: &mut Vec<u64>, marks: u16) {
    while let Some(address) = pending.pop() {
        for listing in listings.iter_mut() {
            if let Some(position) = listing.position(address) {
                listing.trace(position, marks, pending);
            }
        }
    }
}

impl<'a> Listing<'a> {
    fn new(machine: Machine, region: &'a Region<'_>) -> Self {
        let mut marks = vec![0; region.bytes.len()];
        for (spans, mark) in [(&region.data, mark::DATA), (&region.code, mark::CODE), (&region.islands, mark::DATA)] {
            let mut spans = spans.clone();
            spans.sort_unstable_by_key(|span| span.start);
            let mut done = 0;
            for span in spans {
                let fresh = span.start.max(done)..span.end.min(marks.len());
                done = done.max(span.end);
                marks.get_mut(fresh).unwrap_or_default().fill(mark);
            }
        }
        for (offsets, mark) in [(&region.boundaries, mark::BOUNDARY), (&region.relocated, mark::RELOCATED)] {
            for &offset in offsets.iter().filter(|&&offset| offset < region.bytes.len()) {
                marks[offset] |= mark;
            }
        }
        Self {
            machine,
            address: region.address,
            bytes: &region.bytes,
            computed: None,
            returns: FxHashMap::default(),
            decoder: machine.decoder(&region.bytes, region.address),
            budget: (1 << 16) + 4 * marks.len(),
            marks,
            references: Vec::new(),
            jumps: Vec::new(),
            has_relocations: !region.relocated.is_empty(),
            entries: Vec::new(),
        }
    }

    /// The kernel entries, firm ones first.
    pub fn entries(&self) -> Vec<(usize, Entry)> {
        self.entries.clone()
    }

    /// Every use of an address that needs no relocation, in order of position.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    /// The addresses of the instruction at a position.
    pub fn span(&self, position: usize) -> Range<u64> {
        let start = self.address + self.offset(position) as u64;
        start..start + self.length(position) as u64
    }

    /// The positions of the instructions that control can fall from into `position`.
    pub(super) fn falls_into(&self, position: usize) -> impl Iterator<Item = usize> {
        (position.saturating_sub(LONGEST_INSTRUCTION)..position.min(self.marks.len()))
            .filter(move |&from| self.has(from, mark::FALLS) && from + self.length(from) == position)
    }

    /// Whether there is a reason to take an instruction for code: a section says so, control flow reaches it, or it
    /// runs on to a jump or a call without passing anything that looks like data.
    pub fn is_surely_code(&mut self, mut position: usize) -> bool {
        if self.has(position, mark::FIRM | mark::CODE) {
            return true;
        }
        for _ in 0..64 {
            if position >= self.marks.len() {
                return false;
            }
            let Step { length, flow, .. } = self.decoder.step(position);
            match flow {
                Flow::Stop | Flow::Call => break,
                Flow::Invalid | Flow::Implausible => return false,
                Flow::Next | Flow::Padding | Flow::Enter(_) => position += length,
            }
        }
        true
    }

    #[inline]
    pub(super) fn has(&self, position: usize, marks: u16) -> bool {
        self.marks.get(position).is_some_and(|own| own & marks != 0)
    }

    pub(super) fn length(&self, position: usize) -> usize {
        (self.marks[position] & mark::LENGTH).into()
    }

    /// Whether a linker has yet to fill in part of an instruction.
    pub(super) fn is_relocated(&self, position: usize, length: usize) -> bool {
        let offset = self.offset(position);
        self.has_relocations && (offset..offset + length).any(|byte| self.has(byte, mark::RELOCATED))
    }

    fn offset(&self, position: usize) -> usize {
        position & !self.machine.mode_mask()
    }

    /// The position of an address, if it is in this region and an instruction could start there.
    pub fn position(&self, address: u64) -> Option<usize> {
        let position = usize::try_from(address.checked_sub(self.address)?).ok()?;
        let is_aligned = self.offset(position) & (self.machine.alignment(address) - 1) == 0;
        (position < self.marks.len() && is_aligned).then_some(position)
    }

    /// Notes that control may arrive at an address from anywhere. Returns whether it is in this region.
    pub fn enter(&mut self, address: u64) -> bool {
        self.position(address).inspect(|&position| self.marks[position] |= mark::ENTERED).is_some()
    }

    /// Whether a number is credible as the address of code that the sweep is out of step with: it lies in no firm
    /// instruction, and soon after a place where control stops.
    fn may_start_code(&self, address: u64) -> bool {
        let Some(position) = self.position(address) else { return false };
        let before = position.saturating_sub(2 * LONGEST_INSTRUCTION)..position;
        let stops = |at: usize| self.has(at, mark::LENGTH) && !self.has(at, mark::FALLS);
        !self.is_inside_firm(position) && (before.start == 0 || before.into_iter().any(stops))
    }

    fn is_inside_firm(&self, position: usize) -> bool {
        (position.saturating_sub(LONGEST_INSTRUCTION)..position)
            .any(|at| self.has(at, mark::FIRM) && self.offset(at) + self.length(at) > position)
    }

    /// Decodes one instruction, and enters it in the listing unless it is there already.
    #[inline(always)]
    fn step(&mut self, position: usize) -> Step {
        let mut step = self.decoder.step(position);
        if self.is_relocated(position, step.length) {
            step.target = None;
            self.decoder.forget_operand();
        }
        if step.flow == Flow::Invalid || self.has(position, mark::LENGTH) {
            return step;
        }
        self.marks[position] |= step.length as u16
            | match step.flow {
                Flow::Stop => 0,
                Flow::Call if self.ends_function(self.offset(position) + step.length) => 0,
                Flow::Padding => mark::FALLS | mark::PADDING,
                _ => mark::FALLS,
            };
        if let Flow::Enter(entry) = step.flow {
            self.entries.push((position, entry));
        }
        if let Some((usage, target)) = step.target {
            self.references.push(Reference { target, usage, position });
            if (self.machine, usage) == (Machine::Arm, Use::Access) {
                self.mark_literal(target);
            }
        }
        step
    }

    fn ends_function(&self, offset: usize) -> bool {
        offset >= self.marks.len() || self.has(offset, mark::BOUNDARY)
    }

    /// ARM keeps constants between its functions, and one word in sixteen looks like an `svc`.
    fn mark_literal(&mut self, address: u64) {
        if let Some(offset) = self.position(address & !3) {
            self.marks[offset..].iter_mut().take(4).for_each(|marks| *marks |= mark::DATA);
        }
    }

    /// Follows one straight run of instructions, and adds where they branch to `pending`.
    fn trace(&mut self, mut position: usize, marks: u16, pending: &mut Vec<u64>) {
        let is_firm = marks & mark::FIRM != 0;
        let mut may_have_left = false;
        while position < self.marks.len() && !self.has(position, mark::TRACED) {
            self.marks[position] |= marks;
            // The targets of what the sweep decoded are pending already.
            if !is_firm && self.has(position, mark::LENGTH) {
                return;
            }
            let step = self.step(position);
            if let Some((Use::Jump | Use::Call, target)) = step.target {
                pending.push(target);
            }
            may_have_left = match step.flow {
                _ if !self.has(position, mark::FALLS) => return,
                Flow::Enter(entry) if self.exits(position, entry) => return,
                Flow::Call => true,
                Flow::Padding => may_have_left,
                _ => !is_firm,
            };
            let next = position + step.length;
            if may_have_left && self.has(next, mark::DATA) && !self.has(position, mark::DATA) {
                return;
            }
            position = next;
        }
    }

    /// Whether the instructions just before a kernel entry give it a number that never returns.
    fn exits(&mut self, position: usize, entry: Entry) -> bool {
        let number = self.straight_constant(position, self.machine.number_register());
        number.is_some_and(|number| self.machine.never_returns(entry, number))
    }

    fn sweep(&mut self) {
        let mode_mask = self.machine.mode_mask();
        let (mut offset, mut mode) = (0, 0);
        while offset < self.marks.len() {
            if let Some(firm) = self.firm_at(offset, mode_mask) {
                mode = firm - offset;
                offset += self.length(firm);
            } else if self.has(offset, mark::DATA) || self.position(self.address + (offset + mode) as u64).is_none() {
                offset += 1;
            } else {
                let end = offset + self.step(offset + mode).length;
                let resumes = |&at: &usize| self.has(at, mark::BOUNDARY) || self.firm_at(at, mode_mask).is_some();
                let is_plain = |marks: &[u16]| marks.iter().all(|marks| marks & (mark::BOUNDARY | mark::FIRM) == 0);
                offset = match self.marks.get(offset + 1..end) {
                    Some(inside) if is_plain(inside) => end,
                    _ => (offset + 1..end).find(resumes).unwrap_or(end),
                };
            }
        }
    }

    /// The position of a firm instruction that starts at an offset, in either instruction set.
    #[inline]
    fn firm_at(&self, offset: usize, mode_mask: usize) -> Option<usize> {
        let is_firm = |at| self.has(at, mark::FIRM) && self.has(at, mark::LENGTH);
        match offset & mode_mask {
            0 if is_firm(offset) => Some(offset),
            0 if mode_mask != 0 && is_firm(offset | mode_mask) => Some(offset | mode_mask),
            _ => None,
        }
    }

    fn finish(&mut self) {
        for index in 0..self.references.len() {
            match self.references[index] {
                Reference { target, usage: Use::Call | Use::Take, .. } => _ = self.enter(target),
                Reference { target, usage: Use::Jump, position } => {
                    self.jumps.push((target, position));
                }
                Reference { usage: Use::Access, .. } => {}
            }
        }
        self.jumps.sort_unstable_by_key(|&(target, _)| target);
        self.references.sort_by_key(|reference| reference.position);
    }
}
