//! Seeded choices. The sequence is this file's own (SplitMix64), so a seed names the same programs on every machine.

use std::ops::RangeInclusive;

pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// One of the items that `fits`, if there is any.
    pub fn pick_where<T: Clone>(&mut self, items: &[T], fits: impl Fn(&T) -> bool) -> Option<T> {
        let fitting = items.iter().filter(|item| fits(item));
        let count = fitting.clone().count();
        fitting.clone().nth(self.below(count.max(1))).cloned()
    }

    pub fn weighted<T: Clone>(&mut self, items: &[(usize, T)]) -> T {
        let mut rest = self.below(items.iter().map(|item| item.0).sum());
        let chosen = items.iter().find(|item| rest.checked_sub(item.0).map(|left| rest = left).is_none());
        chosen.expect("the draw is below the sum").1.clone()
    }

    /// The table with some rows left out and others boosted, but never the first. A small program then does a few things
    /// many times, which is what makes them interact.
    pub fn skew<T: Clone>(&mut self, items: &[(usize, T)]) -> Vec<(usize, T)> {
        let skewed = items[1..].iter().map(|(weight, item)| (weight * self.pick(&[0, 0, 1, 1, 1, 4]), item.clone()));
        items[..1].iter().cloned().chain(skewed).collect()
    }

    /// Mostly small, or at an edge of an immediate, a mask or a type.
    pub fn integer(&mut self) -> i64 {
        let near = self.pick(&[-1, -1, 0, 0, 0, 1]);
        let magnitude = match self.below(10) {
            0..3 => self.below(4) as i64,
            3..5 => self.below(70) as i64,
            5..7 => (1i64 << self.pick(&[7, 8, 15, 16, 31, 32, 63])).wrapping_add(near),
            7 => (1i64 << self.below(64)).wrapping_add(near),
            8 => (self.bits() >> self.below(64)) as i64,
            _ => self.bits() as i64,
        };
        if self.one_in(4) { magnitude.wrapping_neg() } else { magnitude }
    }

    pub fn float(&mut self) -> f64 {
        let edges = [0.0, 0.0, 1.0, 1.0, 2.0, 0.5, 0.1, 3.0, f64::INFINITY, f64::NAN, 1e-40, 5e-324, 3e38, 1e308];
        let magnitude = match self.below(4) {
            0 => self.pick(&edges),
            1 => self.integer() as f64,
            _ => self.below(4000) as f64 / self.pick(&[1.0, 7.0, 64.0]),
        };
        if self.one_in(3) { -magnitude } else { magnitude }
    }
}
