//! Actions and the mask are kept for the program to read back. No signal is ever delivered.

use super::{Answer, Errno};
use crate::interp::memory::Memory;
use crate::ir::Cell;

const ACTION_SIZE: usize = 32;
const SIGKILL: u64 = 9;
const SIGSTOP: u64 = 19;

#[derive(Default)]
pub struct Signals {
    actions: rustc_hash::FxHashMap<u64, [u8; ACTION_SIZE]>,
    blocked: u64,
}

impl Signals {
    pub(super) fn act(&mut self, memory: &mut Memory, signal: u64, new: u64, old: u64) -> Answer {
        let signal = signal & 0xffff_ffff;
        if !(1..=64).contains(&signal) || new != 0 && matches!(signal, SIGKILL | SIGSTOP) {
            return Err(Errno::EINVAL.into());
        }
        let action = self.actions.entry(signal).or_default();
        let before = *action;
        if new != 0 {
            action.copy_from_slice(memory.bytes(new, ACTION_SIZE as u64)?);
        }
        if old != 0 {
            memory.write(old, &before)?;
        }
        Ok(0)
    }

    pub(super) fn mask(&mut self, memory: &mut Memory, how: u64, new: u64, old: u64) -> Answer {
        let before = self.blocked;
        if new != 0 {
            let set = memory.load(Cell::I64, new)? & !(1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1));
            self.blocked = *[before | set, before & !set, set].get(how as u32 as usize).ok_or(Errno::EINVAL)?;
        }
        if old != 0 {
            memory.store(Cell::I64, old, before)?;
        }
        Ok(0)
    }
}
