//! Clocks and sleep.

use std::time::{Duration, SystemTime};

use super::{Answer, Errno, Kernel};
use crate::interp::memory::Memory;
use crate::ir::Cell;

pub const REAL_TIME: u64 = 0;
const REAL_TIME_COARSE: u64 = 5;
const BOOT_TIME: u64 = 7;
pub const ABSOLUTE: u64 = 1;
pub const NANOSECOND: u32 = 1;
pub const MICROSECOND: u32 = 1000;

impl Kernel {
    /// Every clock but the calendar's counts from the program's start.
    pub(super) fn clock(&self, clock: u64) -> Answer<Duration> {
        match u64::from(clock as u32) {
            REAL_TIME | REAL_TIME_COARSE => Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            ..=BOOT_TIME => Ok(self.started.elapsed()),
            _ => Err(Errno::EINVAL.into()),
        }
    }
}

/// Fills a `struct timespec` or a `struct timeval`.
pub(super) fn store(memory: &mut Memory, address: u64, time: Answer<Duration>, unit: u32) -> Answer {
    let (buffer, time) = (memory.bytes_mut(address, 16)?, time?);
    buffer.copy_from_slice([time.as_secs(), (time.subsec_nanos() / unit).into()].map(u64::to_le_bytes).as_flattened());
    Ok(0)
}

pub(super) fn seconds(memory: &mut Memory, kernel: &Kernel, address: u64) -> Answer {
    let seconds = kernel.clock(REAL_TIME)?.as_secs();
    if address != 0 {
        memory.store(Cell::I64, address, seconds)?;
    }
    Ok(seconds)
}

/// Sleeps until the `struct timespec` at `address`, by a clock that now reads `now`.
pub(super) fn sleep(memory: &Memory, address: u64, now: Duration) -> Answer {
    let (seconds, nanoseconds) = (memory.load(Cell::I64, address)?, memory.load(Cell::I64, address + 8)?);
    if seconds.cast_signed() < 0 || nanoseconds >= 1_000_000_000 {
        return Err(Errno::EINVAL.into());
    }
    std::thread::sleep(Duration::new(seconds, nanoseconds as u32).saturating_sub(now));
    Ok(0)
}
