//! The edges between a listing's instructions.

use std::ops::Range;

use iced_x86::{DecoderOptions, Instruction};
use rustc_hash::FxHashSet;

use super::listing::{Listing, Reference, mark};
use super::machine::{Entry, Flow, Machine, Place, Use, Write};

/// How many calls deep the proof may go that a function never returns.
const DEEPEST_PROOF: u32 = 8;

impl Listing<'_> {
    /// Adds the jumps that only tables show, to a `switch`'s cases and from calls to their landing pads, each as its
    /// position and its target's. With those known, a function that has no path to a return is taken never to return.
    pub fn complete(&mut self, mut jumps: Vec<(usize, usize)>) {
        jumps.sort_unstable();
        jumps.dedup();
        self.jumps.extend(jumps.iter().map(|&(from, to)| (self.address + to as u64, from)));
        self.jumps.sort_by_key(|&(target, _)| target);
        self.computed = Some(jumps);
    }

    pub fn is_instruction(&self, position: usize) -> bool {
        self.has(position, mark::LENGTH)
    }

    /// Whether control flow leads to an instruction from a place that the file says is code.
    pub fn is_firm(&self, position: usize) -> bool {
        self.has(position, mark::FIRM)
    }

    /// The positions of the instructions that start in a range.
    pub fn instructions(&self, within: Range<usize>) -> impl Iterator<Item = usize> {
        (within.start..within.end.min(self.marks.len())).filter(|&position| self.is_instruction(position))
    }

    /// The bytes of the instruction at a position.
    pub fn encoding(&self, position: usize) -> &[u8] {
        &self.bytes[position..][..self.length(position)]
    }

    /// Only for x86.
    pub fn instruction(&self, position: usize) -> Instruction {
        let (bitness, address) = (if self.machine == Machine::I386 { 32 } else { 64 }, self.address + position as u64);
        iced_x86::Decoder::with_ip(bitness, &self.bytes[position..], address, DecoderOptions::NONE).decode()
    }

    pub(super) fn is_x86(&self) -> bool {
        matches!(self.machine, Machine::X86_64 | Machine::I386)
    }

    /// The references of the instructions that start in a range.
    pub fn references_in(&self, within: Range<usize>) -> &[Reference] {
        let [first, end] = [within.start, within.end].map(|at| self.references.partition_point(|it| it.position < at));
        &self.references[first..end]
    }

    /// Whether decoding a range in order meets something that programs do not hold.
    pub fn looks_like_data(&mut self, within: Range<usize>) -> bool {
        let mut position = within.start;
        while position < within.end {
            let step = self.decoder.step(position);
            if matches!(step.flow, Flow::Invalid | Flow::Implausible) {
                return true;
            }
            position += step.length;
        }
        false
    }

    /// Whether an instruction follows only padding, as the first of a function does, and the head of some loops.
    pub fn starts_run(&self, position: usize) -> bool {
        let is_padding = |position| self.has(position, mark::PADDING);
        self.is_instruction(position) && !is_padding(position) && self.falls_into(position).all(is_padding)
    }

    /// Whether control can run on into `position` from the bytes before it. It does not from padding that nothing
    /// leads to, or from a call or a syscall that never returns.
    pub fn is_fallen_into(&mut self, position: usize) -> bool {
        let mut pending: Vec<_> = self.falls_into(position).collect();
        while let Some(from) = pending.pop() {
            match self.decoder.step(from).flow {
                Flow::Padding if !self.has(from, mark::ENTERED) && self.jumps_to(from).next().is_none() => {
                    pending.extend(self.falls_into(from));
                }
                Flow::Enter(entry) => {
                    let place = Place::Register(self.machine.number_register());
                    let number = self.origins(from, place, 0..usize::MAX).only_constant();
                    if !number.is_some_and(|number| self.machine.never_returns(entry, number)) {
                        return true;
                    }
                }
                _ if self.never_returns(from, DEEPEST_PROOF) => {}
                _ => return true,
            }
        }
        false
    }

    /// The instructions that control can come from, each with whether it comes by a jump.
    pub(super) fn predecessors(&mut self, position: usize) -> Vec<(usize, bool)> {
        let mut found: Vec<_> = self.falls_into(position).map(|from| (from, false)).collect();
        found.retain(|&(from, _)| !self.never_returns(from, DEEPEST_PROOF) && !self.plainly_exits(from));
        found.extend(self.jumps_to(position).take(self.budget).map(|from| (from, true)));
        found
    }

    /// The instructions that control can go on to, other than by a call.
    pub(super) fn successors(&mut self, position: usize) -> Vec<usize> {
        self.successors_within(position, DEEPEST_PROOF)
    }

    fn successors_within(&mut self, position: usize, depth: u32) -> Vec<usize> {
        let falls = self.has(position, mark::FALLS) && !self.never_returns(position, depth);
        let next = falls.then(|| position + self.length(position));
        next.into_iter().chain(self.target(position, Use::Jump)).chain(self.computed_targets(position)).collect()
    }

    pub(super) fn computed_targets(&self, position: usize) -> impl Iterator<Item = usize> {
        let computed = self.computed.as_deref().unwrap_or_default();
        let first = computed.partition_point(|&(from, _)| from < position);
        computed[first..].iter().take_while(move |&&(from, _)| from == position).map(|&(_, to)| to)
    }

    pub fn jumps_to(&self, position: usize) -> impl Iterator<Item = usize> {
        let target = self.address + position as u64;
        let first = self.jumps.partition_point(|jump| jump.0 < target);
        self.jumps[first..].iter().take_while(move |jump| jump.0 == target).map(|jump| jump.1)
    }

    /// Where in this listing an instruction jumps to, or what it calls.
    fn target(&self, position: usize, usage: Use) -> Option<usize> {
        let reference = self.references_in(position..position + 1).iter().find(|it| it.usage == usage)?;
        self.position(reference.target)
    }

    /// Whether an instruction is a `syscall` that control reaches only straight from the load of a number that never returns.
    fn plainly_exits(&mut self, mut position: usize) -> bool {
        if self.machine != Machine::X86_64 || self.encoding(position) != [0x0F, 0x05] {
            return false;
        }
        for _ in 0..4 {
            let is_joined = self.has(position, mark::ENTERED) || self.jumps_to(position).next().is_some();
            let (&[from], false) = (&self.falls_into(position).collect::<Vec<_>>()[..], is_joined) else { break };
            match self.decoder.write(from, self.machine.number_register()) {
                Write::Nothing => position = from,
                Write::Constant(number) if !self.is_relocated(from, self.length(from)) => {
                    return self.machine.never_returns(Entry::Syscall, number);
                }
                _ => break,
            }
        }
        false
    }

    /// Whether an instruction calls a function that has no path to a return.
    fn never_returns(&mut self, call: usize, depth: u32) -> bool {
        let Some(function) = self.computed.as_ref().and_then(|_| self.target(call, Use::Call)) else { return false };
        if depth > 0 && !self.returns.contains_key(&function) {
            // A recursive call meets this answer.
            self.returns.insert(function, true);
            let returns = self.finds_return(function, depth - 1);
            self.returns.insert(function, returns);
        }
        self.returns.get(&function) == Some(&false)
    }

    fn finds_return(&mut self, function: usize, depth: u32) -> bool {
        let mut seen = FxHashSet::default();
        let mut pending = vec![function];
        while let Some(position) = pending.pop() {
            if !seen.insert(position) {
                continue;
            }
            if !self.is_instruction(position) || !self.spend(1) {
                return true;
            }
            if !self.has(position, mark::FALLS) && self.target(position, Use::Jump).is_none() {
                let is_trap = matches!(self.encoding(position), [0xF4] | [0xCC] | [0x0F, 0x0B]);
                if !is_trap && self.decoder.step(position).flow != Flow::Call {
                    return true;
                }
            }
            pending.extend(self.successors_within(position, depth));
        }
        false
    }

    /// Takes steps from the budget, if it has them.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.budget = self.budget.saturating_sub(steps);
        self.budget > 0
    }
}
