//! How many bytes a type or a variable has.

use rustc_hash::FxHashMap;

use crate::base::Lists;
use crate::ir::debug::{Entries, EntryId, MOST_DEPTH};

pub struct Sizes<'a> {
    entries: &'a Entries,
    known: FxHashMap<EntryId, Option<u64>>,
}

impl<'a> Sizes<'a> {
    pub fn new(entries: &'a Entries) -> Self {
        Self { entries, known: FxHashMap::default() }
    }

    /// `None` unless it is a constant.
    pub fn of(&mut self, variable: EntryId, children: &Lists<EntryId, EntryId>) -> Option<u64> {
        let ty = self.entries[variable].entry(gimli::DW_AT_type)?;
        *self.known.entry(ty).or_insert_with(|| measure(self.entries, children, ty))
    }
}

fn measure(entries: &Entries, children: &Lists<EntryId, EntryId>, mut ty: EntryId) -> Option<u64> {
    let mut count = 1u64;
    for _ in 0..MOST_DEPTH {
        let entry = &entries[ty];
        match entry.tag {
            _ if let Some(size) = entry.unsigned(gimli::DW_AT_byte_size) => return count.checked_mul(size),
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                return count.checked_mul(8);
            }
            gimli::DW_TAG_array_type => {
                let mut lengths = children.get(ty).map(|range| entries[range].unsigned(gimli::DW_AT_count)).peekable();
                lengths.peek()?;
                count = lengths.try_fold(count, |count, length| count.checked_mul(length?))?;
            }
            gimli::DW_TAG_ptr_to_member_type | gimli::DW_TAG_subroutine_type => return None,
            _ => {}
        }
        ty = entry.entry(gimli::DW_AT_type)?;
    }
    None
}
