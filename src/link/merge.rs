//! Keeps one copy of each string and constant in the sections that allow it, those with `SHF_MERGE`.

use indexmap::IndexMap;
use object::elf;
use rustc_hash::FxBuildHasher;

use super::inputs::{ObjectId, PieceId};
use super::made::{Made, Role, Shape};
use super::program::Program;
use super::sections::Treatment;
use crate::base::{IndexVec, Interner, hash_string};
use crate::obj::{Section, SectionId};

pub struct Merged<'a> {
    pools: Vec<Pool<'a>>,
    /// In order of section.
    pieces: IndexVec<ObjectId, Vec<Split>>,
}

/// The entries that one output section has of one size, alignment and kind.
struct Pool<'a> {
    section: &'a [u8],
    shape: Shape,
    /// Each with its offset.
    entries: Vec<(u32, &'a [u8])>,
}

struct Split {
    section: SectionId,
    pool: usize,
    /// Where each entry starts in the piece, and in the pool.
    starts: Vec<(u32, u32)>,
}

impl<'a> Merged<'a> {
    pub fn find(program: Program<'a>) -> Self {
        let (inputs, sections) = (program.graph.inputs, program.graph.sections);
        let split = inputs.each(|object, _| {
            let pieces = program.live_pieces(object).filter(|&it| sections.pieces[it].treatment == Treatment::Merged);
            pieces.map(|piece| (piece, entries(inputs.section(piece)))).collect::<Vec<_>>()
        });
        let mut classes: IndexMap<_, Vec<_>, FxBuildHasher> = IndexMap::default();
        for (id, entries) in split.iter().flatten() {
            let (piece, section) = (&sections.pieces[*id], inputs.section(*id));
            let flags = section.flags & (elf::SHF_ALLOC | elf::SHF_STRINGS);
            classes
                .entry((piece.output, flags, section.entry_size, piece.shape.align()))
                .or_default()
                .push((*id, &entries[..]));
        }

        let mut merged = Self { pools: Vec::new(), pieces: inputs.objects.iter().map(|_| Vec::new()).collect() };
        for ((output, flags, _, align), members) in classes {
            let (mut interner, lists) =
                (Interner::default(), Vec::from_iter(members.iter().map(|&(_, entries)| entries)));
            let ids = interner.intern_all(inputs.threads, &lists, |&entry| entry);
            let shape = Shape::new(elf::SHT_PROGBITS, flags, align, 0);
            let mut pool = Pool { section: sections.output_name(output), shape, entries: Vec::new() };
            let mut offsets = IndexVec::filled(None, interner.limit());
            for ((piece, entries), ids) in members.into_iter().zip(ids) {
                let mut end = 0;
                let starts = entries.iter().zip(ids).map(|(&(bytes, _), id)| {
                    end += bytes.len() as u32;
                    (end - bytes.len() as u32, *offsets[id].get_or_insert_with(|| pool.add(bytes)))
                });
                let split = Split { section: piece.section, pool: merged.pools.len(), starts: starts.collect() };
                merged.pieces[piece.object].push(split);
            }
            merged.pools.push(pool);
        }
        merged.pieces.iter_mut().for_each(|pieces| pieces.sort_by_key(|split| split.section));
        merged
    }

    pub fn pieces(&self) -> Vec<Made<'a>> {
        self.pools
            .iter()
            .enumerate()
            .map(|(index, pool)| Made::joining(Role::Pool(index), pool.section, pool.shape))
            .collect()
    }

    pub fn pool_count(&self) -> usize {
        self.pools.len()
    }

    /// The pool that has the byte at `offset` in a live merged piece, and its offset there.
    #[inline]
    pub fn locate(&self, piece: PieceId, offset: u64) -> (usize, u64) {
        let pieces = &self.pieces[piece.object];
        let Split { pool, starts, .. } = &pieces[pieces.partition_point(|split| split.section < piece.section)];
        // An offset before the section counts from its first entry.
        let (from, to) = starts[starts.partition_point(|&(start, _)| i64::from(start) <= offset as i64).max(1) - 1];
        (*pool, offset.wrapping_sub(from.into()).wrapping_add(to.into()))
    }

    pub fn write(&self, pool: usize, bytes: &mut [u8]) {
        for &(offset, entry) in &self.pools[pool].entries {
            bytes[offset as usize..][..entry.len()].copy_from_slice(entry);
        }
    }
}

impl<'a> Pool<'a> {
    /// An offset that does not fit is of no use, since the layout refuses a pool of that size.
    fn add(&mut self, entry: &'a [u8]) -> u32 {
        let offset = self.shape.size.next_multiple_of(self.shape.align());
        self.shape.size = offset + entry.len() as u64;
        self.entries.push((offset as u32, entry));
        offset as u32
    }
}

/// A section's strings or constants, each with its hash.
fn entries<'a>(section: &'a Section) -> Vec<(&'a [u8], u32)> {
    let (mut rest, width, mut entries) = (&*section.data, section.entry_size as usize, Vec::new());
    while !rest.is_empty() {
        let characters = match width {
            _ if !section.flags.contains(elf::SHF_STRINGS) => Some(0),
            1 => memchr::memchr(0, rest),
            _ => rest.chunks(width).position(|character| character.iter().all(|&byte| byte == 0)),
        };
        let entry;
        (entry, rest) = rest.split_at((characters.expect("the last string is terminated") + 1) * width);
        entries.push((entry, hash_string(entry)));
    }
    entries
}
