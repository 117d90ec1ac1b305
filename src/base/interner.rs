//! Numbers byte strings so that equal ones get equal numbers, on many threads at once.
//!
//! A string's hash picks one of a fixed number of shards, and each thread fills its own shards in the order of the
//! input. The numbers thus do not depend on how many threads there are.

use std::hash::Hasher;
use std::sync::atomic::{AtomicU32, Ordering};

use hashbrown::HashTable;
use rustc_hash::FxHasher;

use super::{define_index, parallel};

define_index!(StringId, "string");

const SHARDS: usize = 16;

#[derive(Default)]
pub struct Interner<'a> {
    shards: [Shard<'a>; SHARDS],
}

#[derive(Default)]
struct Shard<'a> {
    /// Each string with its hash and its index in `strings`.
    table: HashTable<(&'a [u8], u32, u32)>,
    strings: Vec<&'a [u8]>,
}

pub fn hash_string(string: &[u8]) -> u32 {
    let mut hasher = FxHasher::default();
    hasher.write(string);
    hasher.finish() as u32
}

fn shard_of(hash: u32) -> usize {
    hash as usize % SHARDS
}

/// The table takes its buckets from the low bits, which are all alike in a shard, and its tags from the high ones.
fn spread(hash: u32) -> u64 {
    (u64::from(hash) << 32) | (u64::from(hash) / SHARDS as u64)
}

impl<'a> Shard<'a> {
    #[inline]
    fn intern(&mut self, string: &'a [u8], hash: u32) -> StringId {
        let entry = self.table.entry(spread(hash), |it| it.1 == hash && it.0 == string, |it| spread(it.1));
        let add = || {
            self.strings.push(string);
            (string, hash, self.strings.len() as u32 - 1)
        };
        StringId::new(entry.or_insert_with(add).get().2 as usize * SHARDS + shard_of(hash))
    }
}

impl<'a> Interner<'a> {
    pub fn intern(&mut self, string: &'a [u8]) -> StringId {
        let hash = hash_string(string);
        self.shards[shard_of(hash)].intern(string, hash)
    }

    /// The number of each item of each list. `key` gives an item's string, and the [`hash_string`] of that.
    pub fn intern_all<T: Sync>(
        &mut self,
        threads: usize,
        lists: &[&[T]],
        key: impl Fn(&T) -> (&'a [u8], u32) + Sync,
    ) -> Vec<Vec<StringId>> {
        let blank = |list: &&[T]| list.iter().map(|_| AtomicU32::new(0)).collect();
        let numbers: Vec<Vec<AtomicU32>> = lists.iter().map(blank).collect();
        let share = SHARDS.div_ceil(threads.max(1));
        parallel::each(threads, self.shards.chunks_mut(share).enumerate(), |(index, shards)| {
            for (item, number) in lists.iter().zip(&numbers).flat_map(|(list, numbers)| list.iter().zip(numbers)) {
                let (string, hash) = key(item);
                if let Some(shard) = shards.get_mut(shard_of(hash).wrapping_sub(index * share)) {
                    number.store(shard.intern(string, hash).index() as u32, Ordering::Relaxed);
                }
            }
        });
        let id = |number: AtomicU32| StringId::new(number.into_inner() as usize);
        numbers.into_iter().map(|list| list.into_iter().map(id).collect()).collect()
    }

    pub fn find(&self, string: &[u8]) -> Option<StringId> {
        let hash = hash_string(string);
        let found = self.shards[shard_of(hash)].table.find(spread(hash), |it| it.1 == hash && it.0 == string)?;
        Some(StringId::new(found.2 as usize * SHARDS + shard_of(hash)))
    }

    /// Empty for a number below [`Self::limit`] that no string has.
    pub fn get(&self, id: StringId) -> &'a [u8] {
        self.shards[id.index() % SHARDS].strings.get(id.index() / SHARDS).copied().unwrap_or_default()
    }

    /// All numbers are below this, and few below it are unused.
    pub fn limit(&self) -> usize {
        self.shards.iter().map(|shard| shard.strings.len()).max().unwrap_or(0) * SHARDS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_tell_strings_apart_and_do_not_depend_on_the_threads() {
        let strings: Vec<String> = (0..3000).map(|n| (n * n % 1009).to_string()).collect();
        let strings: Vec<&[u8]> = strings.iter().map(String::as_bytes).collect();
        let lists: Vec<_> = strings.chunks(70).collect();
        let numbered = [1, 3, 40].map(|threads| {
            let mut interner = Interner::default();
            let ids = interner.intern_all(threads, &lists, |&string| (string, hash_string(string))).concat();
            for (&string, &id) in strings.iter().zip(&ids) {
                assert_eq!((interner.get(id), interner.find(string)), (string, Some(id)));
            }
            ids
        });
        assert!(numbered[0] == numbered[1] && numbered[0] == numbered[2]);
    }
}
