//! Machine registers and sets of them.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Integer,
    Float,
}

/// Sixteen integer registers and then sixteen float ones. Within a class, the allocator prefers low numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(u8);

impl Reg {
    pub const COUNT: usize = 32;

    pub const fn new(class: Class, number: u8) -> Self {
        Self(class as u8 * 16 + number)
    }

    /// Within its class.
    pub const fn number(self) -> u8 {
        self.0 % 16
    }

    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    pub const fn class(self) -> Class {
        if self.0 < 16 { Class::Integer } else { Class::Float }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet(u32);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);

    pub const fn of(mut registers: &[Reg]) -> Self {
        let mut bits = 0;
        while let [register, rest @ ..] = registers {
            bits |= 1 << register.0;
            registers = rest;
        }
        Self(bits)
    }

    pub const fn class(class: Class) -> Self {
        Self(0xffff << (class as u32 * 16))
    }

    pub const fn complement(self) -> Self {
        Self(!self.0)
    }

    pub const fn contains(self, register: Reg) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn insert(&mut self, register: Reg) {
        self.0 |= 1 << register.0;
    }

    /// Decides without a branch.
    pub fn insert_if(&mut self, condition: bool, register: Reg) {
        self.0 |= u32::from(condition) << register.0;
    }

    pub fn remove(&mut self, register: Reg) {
        self.0 &= !(1 << register.0);
    }

    pub fn first(self) -> Option<Reg> {
        (self.0 != 0).then_some(Reg(self.0.trailing_zeros() as u8))
    }

    pub fn last(self) -> Option<Reg> {
        self.0.checked_ilog2().map(|index| Reg(index as u8))
    }

    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        std::iter::from_fn(move || {
            let register = self.first()?;
            self.0 &= self.0 - 1;
            Some(register)
        })
    }

    pub fn filter(self, mut keeps: impl FnMut(Reg) -> bool) -> Self {
        let mut kept = Self::EMPTY;
        self.iter().for_each(|register| kept.insert_if(keeps(register), register));
        kept
    }

    /// Narrows the set to those in `better`, unless that would leave none.
    pub fn preferring(self, better: RegSet) -> Self {
        if (self & better).is_empty() { self } else { self & better }
    }

    /// Narrows the set to those outside `worse`, unless that would leave none.
    pub fn shunning(self, worse: RegSet) -> Self {
        self.preferring(worse.complement())
    }
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<Registers: IntoIterator<Item = Reg>>(registers: Registers) -> Self {
        Self(registers.into_iter().fold(0, |bits, register| bits | 1 << register.0))
    }
}

impl BitOr for RegSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for RegSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
