//! The heuristics: which register a variable gets, and which variable loses one.

use super::state::{Hint, NEVER, Walk};
use super::{Reg, RegSet, Span, VReg};
use crate::base::Budget;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A new value, which saves a move by taking one of these registers from a dying operand.
    Define(RegSet),
    Reload,
}

/// Code that runs less often than this should not make the whole function save another register.
const COLD: Budget<f32> = Budget::new(0.08, 0.0..=100.0);
/// How many hints are followed, and how many segments are searched for calls.
const LOOKAHEAD: Budget<usize> = Budget::new(6, 1..=100);

impl Walk<'_> {
    #[inline]
    fn candidates(&self, variable: VReg, excluded: RegSet) -> RegSet {
        (self.program.allocatable & RegSet::class(self.tables.variables[variable].info.class)) - excluded
    }

    /// The callee-saved registers that would cost a push and a pop.
    #[inline]
    pub fn unsaved(&self) -> RegSet {
        self.program.callee_saved - self.used
    }

    /// Gives a free register, evicting a variable if it must.
    #[inline]
    pub fn take_register(&mut self, variable: VReg, excluded: RegSet, purpose: Purpose) -> Reg {
        let mut candidates = self.candidates(variable, excluded);
        if self.frequency < COLD.get() {
            candidates = candidates.shunning(self.unsaved());
        }
        self.pick(variable, candidates - self.registers.occupied, purpose).unwrap_or_else(|| {
            let victim = candidates.iter().max_by_key(|&register| self.distance(register));
            let victim = victim.expect("an instruction leaves some register unclaimed");
            self.evict(victim);
            victim
        })
    }

    /// The best free register, if there is any.
    pub fn free_register(&self, variable: VReg, purpose: Purpose) -> Option<Reg> {
        self.pick(variable, self.candidates(variable, self.registers.occupied), purpose)
    }

    /// Where a variable that is in an instruction's way should go, if not to memory.
    pub fn find_refuge(&mut self, variable: VReg, excluded: RegSet, is_call: bool) -> Option<Reg> {
        if self.program.is_constant(variable) {
            return None;
        }
        let unaffordable = if self.frequency < COLD.get() { self.unsaved() } else { RegSet::EMPTY };
        let candidates = self.candidates(variable, excluded | unaffordable);
        if let Some(register) = self.pick(variable, candidates - self.registers.occupied, Purpose::Reload) {
            return Some(register);
        }
        let victim = candidates.iter().max_by_key(|&register| self.distance(register))?;
        // A victim costs a move on top of its own reload, and at a call it may have calls of its own to cross.
        let margin = if is_call { 8 } else { 2 };
        let own = self.distance(self.tables.variables[variable].register?);
        (self.distance(victim) > margin * (own + 8)).then(|| {
            self.evict(victim);
            victim
        })
    }

    /// Whether an operand that could be read from memory should be loaded, for the sake of its next use.
    pub fn is_worth_loading(&mut self, variable: VReg, next_use: u32, excluded: RegSet) -> bool {
        let is_used_soon = next_use < self.block_end && !self.meets_call(next_use);
        let free = self.candidates(variable, excluded | self.registers.occupied | self.unsaved());
        // The loop's header wants it back anyway.
        let is_expected = self.resident_register(variable).is_some_and(|register| free.contains(register));
        self.outlives(variable) && (is_expected || is_used_soon && free.len() > 1)
    }

    /// The register in which the innermost loop's header has a variable.
    pub fn resident_register(&self, variable: VReg) -> Option<Reg> {
        let register =
            self.tables.variables[variable].favourite.filter(|&register| self.reserved.contains(register))?;
        let header = &self.tables.entries[self.tables.open_loops.last()?.header];
        (header.occupant(register) == variable).then_some(register)
    }

    fn pick(&self, variable: VReg, free: RegSet, purpose: Purpose) -> Option<Reg> {
        if free.is_empty() {
            return None;
        }
        let state = &self.tables.variables[variable];
        if let Some(favourite) = state.favourite.filter(|&register| free.contains(register)) {
            return Some(favourite);
        }
        let handed_over = match purpose {
            Purpose::Define(registers) => registers & free,
            Purpose::Reload => RegSet::EMPTY,
        };
        let next_claim = self.tables.ahead[self.inst as usize + 1].next_claim;
        let mut in_the_way = RegSet::EMPTY;
        if (next_claim as usize) < state.end.next_start() {
            if let Some(register) = self.pick_across_calls(variable, free, handed_over, purpose) {
                return Some(register);
            }
            if next_claim < self.block_end {
                in_the_way = self.program.insts[next_claim as usize].claims;
            }
        }
        if let Some(hinted) = self.hinted(variable).filter(|&register| (free - self.unsaved()).contains(register)) {
            return Some(hinted);
        }
        let free = free.preferring(handed_over).shunning(self.unsaved()).shunning(self.reserved);
        free.shunning(self.program.callee_saved).shunning(in_the_way).first()
    }

    /// A callee-saved register, for a variable that is likely to live across a call.
    fn pick_across_calls(&self, variable: VReg, free: RegSet, handed_over: RegSet, purpose: Purpose) -> Option<Reg> {
        let mut free = free & self.program.callee_saved;
        if free.is_empty() || self.program.is_constant(variable) {
            return None;
        }
        if !self.registers.is_framed && !self.meets_call(self.block_end) {
            return None;
        }
        let rest = Span { start: self.inst + 1, end: self.program.insts.len() as u32 };
        if self.calls_crossed(variable, rest, LOOKAHEAD.get()) < 0.4 * self.frequency {
            return None;
        }
        if purpose == Purpose::Reload {
            free = free.shunning(self.unsaved());
        }
        let hinted = RegSet::from_iter(self.hinted(variable));
        free.preferring(hinted).preferring(handed_over).shunning(self.reserved).shunning(self.unsaved()).first()
    }

    fn hinted(&self, mut variable: VReg) -> Option<Reg> {
        for _ in 0..LOOKAHEAD.get() {
            match self.tables.variables[variable].hint {
                Hint::None => break,
                Hint::Register(register) => return Some(register),
                Hint::Like(other) => variable = other,
            }
            if let Some(favourite) = self.tables.variables[variable].favourite {
                return Some(favourite);
            }
        }
        None
    }

    /// How far off the next need of a register's variable is, stretched when losing it would be cheap.
    fn distance(&self, register: Reg) -> u64 {
        const OUTSIDE_THE_LOOP: u64 = 1 << 32;
        let variable = self.registers.occupant(register);
        let next_use = self.tables.variables[variable].next_use;
        let mut distance = u64::from(next_use.saturating_sub(self.inst));
        match self.tables.open_loops.last() {
            Some(open) if next_use >= open.insts.end && self.resident_register(variable).is_some() => {
                distance = u64::from(open.insts.end - self.inst) + 4;
            }
            Some(open) if next_use >= open.insts.end => distance += OUTSIDE_THE_LOOP,
            // Without another use, it is only waiting to be passed along an edge.
            _ if next_use == NEVER => distance = u64::from(self.block_end - self.inst) + 64,
            _ => {}
        }
        match (self.program.is_constant(variable), self.registers.dirty.contains(register)) {
            (true, _) => 4 * distance,
            (false, false) => 3 * distance,
            (false, true) => 2 * distance,
        }
    }
}
