//! The sets in which a function interns its leaves. Both hold only values, and look into the function's instructions.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{Inst, SymbolId, Value};
use crate::base::IndexVec;

type Insts = IndexVec<Value, Inst>;

/// So few are found sooner by a search.
const MOST_SEARCHED: usize = 8;

/// All that tells leaves apart, in a form that is quick to hash and compare.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u64, u64);

impl Key {
    #[inline(always)]
    fn of(leaf: &Inst) -> Self {
        match *leaf {
            Inst::Const { ty, bits } => Self(4 * ty as u64, bits),
            Inst::Wide { ty, id } => Self(4 * ty as u64, id.index() as u64),
            Inst::Address { symbol, offset } => Self(4 * symbol.index() as u64 + 1, offset as u64),
            Inst::ThreadAddress { symbol, offset } => Self(4 * symbol.index() as u64 + 2, offset as u64),
            Inst::SlotAddress { slot, offset } => Self(4 * slot.index() as u64 + 3, offset as u64),
            _ => unreachable!("only leaves are interned"),
        }
    }
}

#[inline(always)]
fn hash(leaf: &Inst) -> u64 {
    FxBuildHasher.hash_one(Key::of(leaf))
}

/// Where the kind of `leaf` is known, this takes no jump on the kind of `known`.
#[inline(always)]
fn is_same(leaf: &Inst, known: &Inst) -> bool {
    std::mem::discriminant(leaf) == std::mem::discriminant(known) && Key::of(leaf) == Key::of(known)
}

#[derive(Clone, Debug, Default)]
pub struct LeafSet(HashTable<Value>);

impl LeafSet {
    pub fn with_capacity(capacity: usize) -> Self {
        Self(HashTable::with_capacity(capacity))
    }

    #[inline(always)]
    pub fn find(&self, insts: &Insts, leaf: &Inst) -> Option<Value> {
        self.0.find(hash(leaf), |&known| is_same(leaf, &insts[known])).copied()
    }

    pub fn add(&mut self, insts: &Insts, leaf: Value) {
        self.0.insert_unique(hash(&insts[leaf]), leaf, |&known| hash(&insts[known]));
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Value> {
        self.0.iter().copied()
    }
}

/// The addresses of symbols. Their numbers change as modules are merged, so they are hashed only once a search needs it.
#[derive(Clone, Debug, Default)]
pub struct Addresses {
    /// Oldest first, each with its symbol, so that a walk over the references of a module reads no instructions.
    pub all: SmallVec<[(Value, SymbolId); 4]>,
    /// The first so many of them.
    hashed: LeafSet,
}

impl Addresses {
    #[inline]
    pub fn find(&mut self, insts: &Insts, leaf: &Inst, symbol: SymbolId) -> Option<Value> {
        if self.all.len() <= MOST_SEARCHED {
            let found = self.all.iter().find(|&&(known, its)| its == symbol && is_same(leaf, &insts[known]));
            return found.map(|&(known, _)| known);
        }
        if self.hashed.0.is_empty() {
            self.hashed = LeafSet::with_capacity(2 * self.all.len());
        }
        self.all[self.hashed.0.len()..].iter().for_each(|&(known, _)| self.hashed.add(insts, known));
        self.hashed.find(insts, leaf)
    }

    /// Says that their symbols have new numbers.
    pub fn forget_hashes(&mut self) {
        self.hashed = LeafSet::default();
    }
}
