//! A dense set of typed indices.

use std::marker::PhantomData;

use super::Idx;

#[derive(Clone, Debug)]
pub struct BitSet<I> {
    words: Vec<u64>,
    index: PhantomData<fn(I)>,
}

impl<I: Idx> BitSet<I> {
    /// An empty set for the indices below `len`.
    pub fn new(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(64)], index: PhantomData }
    }

    #[inline]
    pub fn contains(&self, item: I) -> bool {
        self.words[item.index() / 64] >> (item.index() % 64) & 1 != 0
    }

    /// As [`Self::contains`], for an item that may be beyond the set's length.
    #[inline]
    pub fn has(&self, item: I) -> bool {
        item.index() / 64 < self.words.len() && self.contains(item)
    }

    /// Returns whether the item is new.
    #[inline]
    pub fn insert(&mut self, item: I) -> bool {
        let is_new = !self.contains(item);
        self.words[item.index() / 64] |= 1 << (item.index() % 64);
        is_new
    }

    #[inline]
    pub fn remove(&mut self, item: I) {
        self.words[item.index() / 64] &= !(1 << (item.index() % 64));
    }
}
