//! Finds what a register or a stack slot can hold before an instruction, by walking control flow backwards.
//!
//! It trusts the calling convention and follows no memory but the stack. Whatever it cannot see makes the answer open.

use std::ops::Range;

use iced_x86::{ConditionCode, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::listing::{Listing, mark};
use super::machine::{Arithmetic, Flow, Place, Use, Write, x86};

/// How many operations may lie between a constant and its use.
const MOST_STEPS: usize = 4;

/// What the low 32 bits of a value can be.
#[derive(Debug, Default)]
pub struct Origins {
    pub constants: Vec<u32>,
    /// Positions where control comes in from elsewhere, each with the place that brings the value.
    pub incoming: Vec<(usize, Place)>,
    /// The value may be anything.
    pub is_open: bool,
}

/// What later instructions do to a value, the last one first.
type Steps = SmallVec<[Arithmetic; MOST_STEPS]>;

impl Origins {
    pub fn open() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    pub fn add(&mut self, other: Origins) {
        self.constants.extend(other.constants);
        self.incoming.extend(other.incoming);
        self.is_open |= other.is_open;
    }

    pub fn only_constant(&self) -> Option<u32> {
        match self.constants[..] {
            [constant] if self.incoming.is_empty() && !self.is_open => Some(constant),
            _ => None,
        }
    }

    fn add_constant(&mut self, constant: u32, steps: &Steps) {
        self.constants.push(steps.iter().rfold(constant, |value, step| step.apply(value)));
    }

    /// Even an unknown value gives constants, if only one bit of it is kept.
    fn add_unknown(&mut self, steps: &Steps) {
        match steps.last().filter(|step| step.mask.count_ones() <= 1) {
            Some(step) => [0, step.mask].into_iter().for_each(|constant| self.add_constant(constant, steps)),
            None => self.is_open = true,
        }
    }

    fn sorted(mut self) -> Self {
        self.constants.sort_unstable();
        self.constants.dedup();
        self
    }
}

impl Listing<'_> {
    /// The walk stays `within` some positions: what comes from outside them is incoming. Constants are sorted.
    pub fn origins(&mut self, position: usize, place: Place, within: Range<usize>) -> Origins {
        let mut origins = Origins::default();
        let mut seen = FxHashSet::default();
        let mut frames = FxHashMap::default();
        let mut pending = vec![(position, place, Steps::new())];
        while let Some((position, place, steps)) = pending.pop() {
            if !seen.insert((position, place, steps.clone())) {
                continue;
            }
            let predecessors = self.predecessors(position);
            if !self.spend(predecessors.len() + 1) {
                origins.is_open = true;
                break;
            }
            if self.has(position, mark::ENTERED) || !predecessors.iter().all(|(from, _)| within.contains(from)) {
                match steps[..] {
                    [] => origins.incoming.push((position, place)),
                    _ => origins.add_unknown(&steps),
                }
            } else if predecessors.is_empty() && !self.has(position, mark::PADDING) {
                // Only a computed jump can lead here.
                origins.add_unknown(&steps);
            }
            for (from, is_jump) in predecessors.into_iter().filter(|(from, _)| within.contains(from)) {
                let write = match place {
                    Place::Register(register) => match self.tested_equal(from, is_jump, register) {
                        Some(constant) => Write::Constant(constant),
                        None => self.write(from, register),
                    },
                    Place::Slot(slot) => self.write_slot(from, slot, &within, &mut frames),
                };
                let after = |step| steps.iter().copied().chain([step]).collect();
                match write {
                    Write::Nothing => pending.push((from, place, steps.clone())),
                    Write::Constant(constant) => origins.add_constant(constant, &steps),
                    Write::Either(one, other) => {
                        [one, other].into_iter().for_each(|it| origins.add_constant(it, &steps))
                    }
                    Write::Copy(source) => pending.push((from, source, steps.clone())),
                    Write::ConditionalCopy(source) => {
                        pending.extend([place, Place::Register(source)].map(|it| (from, it, steps.clone())));
                    }
                    Write::Flag if steps.last().is_some_and(|step| step.mask <= 0xFF) => {
                        [0, 1].into_iter().for_each(|flag| origins.add_constant(flag, &steps));
                    }
                    Write::Flag if steps.len() < MOST_STEPS => {
                        pending.extend([0, 1].map(|flag| (from, place, after(Arithmetic::set_low_byte(flag)))));
                    }
                    Write::Computed(source, step) if steps.len() < MOST_STEPS => {
                        pending.push((from, Place::Register(source), after(step)));
                    }
                    Write::Flag | Write::Computed(..) | Write::Unknown => origins.add_unknown(&steps),
                }
            }
        }
        origins.is_open |= origins.constants.is_empty() && origins.incoming.is_empty();
        origins.sorted()
    }

    /// What a call or a jump leaves in a place, as its target names that.
    pub fn passed(&mut self, transfer: usize, mut place: Place, within: Range<usize>) -> Origins {
        if let Place::Slot(slot) = &mut place
            && self.decoder.step(transfer).flow == Flow::Call
        {
            slot.offset = slot.offset.saturating_add(self.instruction(transfer).stack_pointer_increment());
            if slot.base != x86::RSP || slot.offset < 0 {
                return Origins::open();
            }
        }
        self.origins(transfer, place, within)
    }

    /// Replaces what is incoming by what this listing's own calls pass. `is_exposed` tells the addresses that
    /// others may call too.
    pub(super) fn through_callers(&mut self, mut origins: Origins, is_exposed: impl Fn(u64) -> bool) -> Origins {
        let mut asked = FxHashSet::default();
        while let Some((entry, place)) = origins.incoming.pop() {
            if !asked.insert((entry, place)) {
                continue;
            }
            if !self.spend(self.references.len() / 64) {
                origins.is_open = true;
                break;
            }
            let target = self.address + entry as u64;
            let uses: Vec<_> = self.references.iter().filter(|it| it.target == target).copied().collect();
            origins.is_open |= uses.is_empty() || is_exposed(target) || uses.iter().any(|it| it.usage == Use::Take);
            for call in uses.into_iter().filter(|it| it.usage == Use::Call) {
                origins.add(self.passed(call.position, place, 0..usize::MAX));
            }
        }
        origins.sorted()
    }

    /// The constant that a register has if control falls straight through the few instructions before `position`.
    /// Unlike [`Self::origins`], it works while the listing is being made.
    pub(super) fn straight_constant(&mut self, mut position: usize, register: u8) -> Option<u32> {
        let mut place = Place::Register(register);
        for _ in 0..8 {
            position = self.falls_into(position).next()?;
            let write = match place {
                Place::Register(register) => self.write(position, register),
                Place::Slot(slot) => self.write_slot(position, slot, &(0..0), &mut FxHashMap::default()),
            };
            match write {
                Write::Nothing => {}
                Write::Constant(constant) => return Some(constant),
                Write::Copy(source) => place = source,
                _ => return None,
            }
        }
        None
    }

    fn write(&mut self, position: usize, register: u8) -> Write {
        match self.decoder.write(position, register) {
            Write::Nothing => Write::Nothing,
            _ if self.is_relocated(position, self.length(position)) => Write::Unknown,
            write => write,
        }
    }

    /// The constant that a register must equal for a branch to go one way. GCC makes `read`, number 0, of a register
    /// that it has just found to be zero.
    fn tested_equal(&mut self, branch: usize, is_taken: bool, register: u8) -> Option<u32> {
        let is_branch = self.is_x86() && matches!(self.encoding(branch), [0x74 | 0x75, _] | [0x0F, 0x84 | 0x85, ..]);
        if !is_branch || (self.instruction(branch).condition_code() == ConditionCode::e) != is_taken {
            return None;
        }
        let mut position = branch;
        for _ in 0..8 {
            let [(from, false)] = self.predecessors(position)[..] else { return None };
            let instruction = self.instruction(from);
            if self.has(position, mark::ENTERED)
                || self.is_relocated(from, instruction.len())
                || self.write(from, register) != Write::Nothing
            {
                return None;
            }
            let first = instruction.op0_register();
            let is_subject = x86::number(first) == Some(register) && first.size() >= 4;
            match instruction.mnemonic() {
                Mnemonic::Test if is_subject && instruction.op1_register() == first => return Some(0),
                Mnemonic::Cmp if is_subject => return Some(instruction.try_immediate(1).ok()? as u32),
                Mnemonic::Mov | Mnemonic::Movsxd | Mnemonic::Lea => position = from,
                _ => return None,
            }
        }
        None
    }
}
