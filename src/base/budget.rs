//! Budgets and thresholds: numbers that trade compile time against the quality of the code, and never change what a
//! program does. Test programs are too small to reach most of them, so tests can move them all to their extremes.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::str::FromStr;
use std::sync::atomic::{AtomicU32, Ordering};

use rustc_hash::FxBuildHasher;

/// Declared as `const MOST_STEPS: Budget<u32> = Budget::new(40, 1..=4000)`, and read with [`Budget::get`].
pub struct Budget<T> {
    /// Usual, tiny and huge.
    values: [T; 3],
    /// Tells budgets apart under a seed.
    line: u32,
}

/// Which value every budget has, in the whole process: `usual`, `tiny`, `huge`, or a seed that picks for each budget.
#[derive(Clone, Copy, Debug)]
pub struct Budgets(u32);

const NAMES: [&str; 3] = ["usual", "tiny", "huge"];

/// An index into [`NAMES`], or else a seed.
static CHOICE: AtomicU32 = AtomicU32::new(0);

impl<T: Copy> Budget<T> {
    /// The code that it governs must be right for any value in `range`.
    #[track_caller]
    pub const fn new(usual: T, range: RangeInclusive<T>) -> Self {
        Self { values: [usual, *range.start(), *range.end()], line: Location::caller().line() }
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        match CHOICE.load(Ordering::Relaxed) {
            0 => self.values[0],
            choice => self.values[pick(choice, self.line)],
        }
    }
}

#[cold]
fn pick(choice: u32, line: u32) -> usize {
    let index = if (choice as usize) < NAMES.len() { choice.into() } else { FxBuildHasher.hash_one((choice, line)) };
    index as usize % NAMES.len()
}

impl Budgets {
    pub fn current() -> Self {
        Self(CHOICE.load(Ordering::Relaxed))
    }

    /// To be called before any build starts.
    pub fn apply(self) {
        CHOICE.store(self.0, Ordering::Relaxed);
    }
}

impl FromStr for Budgets {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = NAMES.iter().position(|&name| name == text).map(|index| index as u32);
        let seed = || Some(u32::from(text.parse::<u16>().ok()?) + NAMES.len() as u32);
        named.or_else(seed).map(Self).ok_or("expected `usual`, `tiny`, `huge` or a seed below 65536")
    }
}
