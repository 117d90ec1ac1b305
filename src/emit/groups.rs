//! An object's comdat groups.

use indexmap::IndexMap;
use object::elf;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::IndexVec;
use crate::obj::{Group, SectionId, Symbol, SymbolId};

/// A group for each of the sections' `signatures`. A symbol of that name signs it, and is added if there is none.
pub fn gather<'a>(
    signatures: &IndexVec<SectionId, Option<&'a [u8]>>,
    symbols: &mut IndexVec<SymbolId, Symbol<'a>>,
) -> Vec<Group> {
    let mut members: IndexMap<&[u8], Vec<SectionId>, FxBuildHasher> = IndexMap::default();
    for (section, signature) in signatures.entries() {
        signature.iter().for_each(|signature| members.entry(signature).or_default().push(section));
    }
    if members.is_empty() {
        return Vec::new();
    }
    let signers = symbols.entries().filter_map(|(id, symbol)| Some((members.get_index_of(&*symbol.name)?, id)));
    let signers: FxHashMap<usize, SymbolId> = signers.collect();
    let group = |(index, (name, sections)): (usize, (&'a [u8], Vec<SectionId>))| {
        let own = || Symbol { name: name.into(), kind: elf::STT_NOTYPE, ..Symbol::for_section(sections[0]) };
        Group {
            signature: signers.get(&index).copied().unwrap_or_else(|| symbols.push(own())),
            sections: sections.as_slice().into(),
        }
    };
    members.into_iter().enumerate().map(group).collect()
}
