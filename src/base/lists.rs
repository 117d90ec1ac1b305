//! Many short lists in one allocation.

use super::{Idx, IndexVec};

/// A list of `T` for each `I`. Each gives its items newest first.
pub struct Lists<I, T> {
    /// One more than the index of each list's newest item, or zero.
    heads: IndexVec<I, u32>,
    /// With the same link to the next older one.
    items: Vec<(T, u32)>,
}

impl<I: Idx, T: Copy> Lists<I, T> {
    /// Empty lists for the indices below `len`.
    pub fn new(len: usize) -> Self {
        Self { heads: IndexVec::filled(0, len), items: Vec::with_capacity(len) }
    }

    /// As [`Self::new`], keeping the allocations.
    pub fn reset(&mut self, len: usize) {
        self.heads.reset(0, len);
        self.items.clear();
    }

    /// Adds an empty list for the next index.
    #[inline]
    pub fn add_list(&mut self) {
        self.heads.push(0);
    }

    #[inline]
    pub fn push(&mut self, list: I, item: T) {
        self.items.push((item, self.heads[list]));
        self.heads[list] = self.items.len() as u32;
    }

    #[inline]
    pub fn get(&self, list: I) -> impl Iterator<Item = T> {
        let mut link = self.heads[list];
        std::iter::from_fn(move || {
            let (item, next) = self.items[link.checked_sub(1)? as usize];
            link = next;
            Some(item)
        })
    }
}

impl<I: Idx, T> Default for Lists<I, T> {
    fn default() -> Self {
        Self { heads: IndexVec::new(), items: Vec::new() }
    }
}
