//! Finds what a register can hold before an instruction, by walking a listing's control flow backwards.
//!
//! It trusts the calling convention and follows no memory. Whatever else it cannot see makes the answer open.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::listing::{Listing, mark};
use super::machine::{Flow, Write};

#[derive(Debug, Default)]
pub struct Origins {
    /// Sorted, each once.
    pub constants: Vec<u32>,
    /// Places where control comes in from elsewhere, each with the register that brings the value.
    pub incoming: Vec<(usize, u8)>,
    /// The register may hold anything.
    pub is_open: bool,
}

impl Origins {
    pub fn only_constant(&self) -> Option<u32> {
        match self.constants[..] {
            [constant] if self.incoming.is_empty() && !self.is_open => Some(constant),
            _ => None,
        }
    }
}

impl Listing<'_> {
    /// The walk stays `within` some positions: what comes from outside them is incoming.
    pub fn origins(&mut self, position: usize, register: u8, within: Range<usize>) -> Origins {
        let mut origins = Origins::default();
        let mut seen = FxHashSet::default();
        // The third part is what a later instruction puts in the low byte.
        let mut pending = vec![(position, register, None)];
        while let Some(question @ (position, register, low_byte)) = pending.pop() {
            if !seen.insert(question) {
                continue;
            }
            let predecessors = self.predecessors(position);
            let Some(budget) = self.budget.checked_sub(predecessors.len() + 1) else {
                self.budget = 0;
                origins.is_open = true;
                break;
            };
            self.budget = budget;
            if self.has(position, mark::ENTERED) || !predecessors.iter().all(|from| within.contains(from)) {
                match low_byte {
                    None => origins.incoming.push((position, register)),
                    Some(_) => origins.is_open = true,
                }
            } else if predecessors.is_empty() && !self.has(position, mark::PADDING) {
                // Only a computed jump can lead here.
                origins.is_open = true;
            }
            for from in predecessors.into_iter().filter(|from| within.contains(from)) {
                match self.write(from, register) {
                    Write::Nothing => pending.push((from, register, low_byte)),
                    Write::Constant(constant) => {
                        origins.constants.push(low_byte.map_or(constant, |byte| constant & !0xFF | u32::from(byte)));
                    }
                    Write::LowByte(byte) => pending.push((from, register, low_byte.or(Some(byte)))),
                    Write::Copy(source) => pending.push((from, source, low_byte)),
                    Write::ConditionalCopy(source) => pending.extend([register, source].map(|it| (from, it, low_byte))),
                    Write::Unknown => origins.is_open = true,
                }
            }
        }
        origins.constants.sort_unstable();
        origins.constants.dedup();
        origins.is_open |= origins.constants.is_empty() && origins.incoming.is_empty();
        origins
    }

    /// Whether control can run on into `position` from the bytes before it. It does not from padding that nothing
    /// leads to, or from a syscall that never returns.
    pub fn is_fallen_into(&mut self, position: usize) -> bool {
        let mut pending: Vec<_> = self.falls_into(position).collect();
        while let Some(from) = pending.pop() {
            match self.decoder.step(from).flow {
                Flow::Padding if !self.has(from, mark::ENTERED) && self.jumps_to(from).next().is_none() => {
                    pending.extend(self.falls_into(from));
                }
                Flow::Enter(entry) => {
                    let number = self.origins(from, self.machine.number_register(), 0..usize::MAX).only_constant();
                    if !number.is_some_and(|number| self.machine.never_returns(entry, number)) {
                        return true;
                    }
                }
                _ => return true,
            }
        }
        false
    }

    /// The constant that a register has if control falls straight through the few instructions before `position`.
    /// Unlike [`Self::origins`], it works while the listing is being made.
    pub(super) fn straight_constant(&mut self, mut position: usize, mut register: u8) -> Option<u32> {
        for _ in 0..8 {
            position = self.falls_into(position).next()?;
            match self.write(position, register) {
                Write::Nothing => {}
                Write::Constant(constant) => return Some(constant),
                Write::Copy(source) => register = source,
                Write::LowByte(_) | Write::ConditionalCopy(_) | Write::Unknown => return None,
            }
        }
        None
    }

    fn write(&mut self, position: usize, register: u8) -> Write {
        match self.decoder.write(position, register) {
            Write::Constant(_) | Write::LowByte(_) if self.is_relocated(position, self.length(position)) => {
                Write::Unknown
            }
            write => write,
        }
    }

    fn predecessors(&self, position: usize) -> Vec<usize> {
        self.falls_into(position).chain(self.jumps_to(position).take(self.budget)).collect()
    }

    fn jumps_to(&self, position: usize) -> impl Iterator<Item = usize> {
        let target = self.address + position as u64;
        let first = self.jumps.partition_point(|jump| jump.0 < target);
        self.jumps[first..].iter().take_while(move |jump| jump.0 == target).map(|jump| jump.1)
    }
}
