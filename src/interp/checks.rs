//! Runs `check` instructions, and holds a schedule of them to its promise.
//!
//! When a merged check fails, the program runs on until one of the checks that it replaced confirms the trap. Passing
//! the last of them, or reaching an effect first, is the schedule's fault. So is the failure of a check that it dropped.

use rustc_hash::FxHashMap;

use super::fault::{Signal, Step, Stop, invalid};
use crate::base::{Diagnostic, ErrorKind, Position};
use crate::ir::{Value, evaluate};
use crate::opt::schedule_checks::{OnFailure, Schedule, Span};

/// What a schedule does with a check. It leaves those without a role alone.
#[derive(Clone, Copy)]
pub enum Role {
    Widened { span: Span, on_failure: OnFailure, last_member: Value },
    Dropped,
}

pub fn roles(schedule: &Schedule) -> FxHashMap<Value, Role> {
    let mut roles: FxHashMap<_, _> = schedule.redundant.iter().map(|entry| (entry.check, Role::Dropped)).collect();
    for merge in &schedule.merges {
        roles.extend(merge.members.iter().map(|&(check, _)| (check, Role::Dropped)));
        let last_member = merge.members[merge.members.len() - 1].0;
        roles.insert(merge.members[0].0, Role::Widened { span: merge.span, on_failure: merge.on_failure, last_member });
    }
    roles
}

/// The merged checks that have failed and whose members have not all run yet.
#[derive(Default)]
pub struct EarlyTraps(Vec<EarlyTrap>);

struct EarlyTrap {
    position: Position,
    on_failure: OnFailure,
    last_member: Value,
}

impl EarlyTraps {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn check(&mut self, check: Value, role: Option<Role>, operands: [u64; 3], position: Position) -> Step {
        let [offset, size, length] = operands;
        if let Some(Role::Widened { span, on_failure, last_member }) = role
            && !evaluate::in_bounds(offset.wrapping_add_signed(span.start), span.size, length)
        {
            self.0.push(EarlyTrap { position, on_failure, last_member });
        }
        if !evaluate::in_bounds(offset, size, length) {
            let facts = format!("offset {offset} and size {size} exceed length {length}");
            if role.is_some() && self.is_empty() {
                let message = format!("`--checks=schedule` dropped a check that fails: {facts}");
                return Err(Diagnostic::new(ErrorKind::Internal, message).into());
            }
            return Err(Stop::Signal(Signal::IllegalInstruction, invalid(format!("check failed: {facts}"))));
        }
        let finished = self.0.iter().position(|trap| trap.last_member == check);
        match finished.map(|index| self.0.swap_remove(index)) {
            Some(trap) if trap.on_failure == OnFailure::Trap => Err(trap.unconfirmed()),
            _ => Ok(()),
        }
    }

    /// The program is about to show an effect, or to take a branch.
    pub fn before_effect(&self) -> Step {
        self.0.first().map_or(Ok(()), |trap| Err(trap.unconfirmed()))
    }
}

impl EarlyTrap {
    fn unconfirmed(&self) -> Stop {
        let message = "`--checks=schedule` made an early trap that no later access confirms";
        Diagnostic::new(ErrorKind::Internal, message).label(self.position, "the merged check fails here").into()
    }
}
