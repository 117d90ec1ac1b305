//! The copy of the runtime that `-c` puts in an object, for other linkers' sake.
//!
//! Here it gives way to the variant that the whole program needs. It is no reason to take an archive's member, and what
//! only the copy imports is not imported.

use object::elf::{SHF_ALLOC, STV_HIDDEN};

use super::runtime::{self, Runtime, Variant};
use crate::base::BitSet;
use crate::obj::{Interface, Mention, Object, Section, Strength, SymbolId};

#[inline]
pub fn is_spare(mention: &Mention) -> bool {
    mention.strength == Strength::Weak
        && mention.visibility == STV_HIDDEN
        && runtime::is_reserved(mention.name)
        && Runtime::new(Variant::Relocatable).defines(mention.name)
}

pub fn demote<'a>(object: &Object, interface: &mut Interface<'a>) {
    let is_copy = |section: &Section| section.name.ends_with(runtime::SECTION_SUFFIX.as_bytes());
    let has_copy = object.sections.iter().any(is_copy);
    let mut used_from_outside = BitSet::new(object.symbols.len());
    for section in
        object.sections.iter().filter(|it| !is_copy(it) && it.flags.contains(SHF_ALLOC) && *it.name != *b".eh_frame")
    {
        section.relocations.iter().for_each(|relocation| _ = used_from_outside.insert(relocation.symbol));
    }
    for index in 0..interface.mentions.len() {
        let mention = &mut interface.mentions[index];
        let is_used = || used_from_outside.contains(SymbolId::new(mention.symbol as usize));
        if is_spare(mention) {
            let used = is_used().then_some(Mention { strength: Strength::Use, ..*mention });
            mention.strength = Strength::Spare;
            // The thunk's group must not make the runtime's own thunk yield.
            interface.groups.get_mut(mention.group as usize).into_iter().for_each(|signature| *signature = None);
            interface.mentions.extend(used);
        } else if has_copy && mention.strength == Strength::Use && !is_used() {
            mention.strength = Strength::WeakUse;
        }
    }
}
