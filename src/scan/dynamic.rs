//! Finds starts of code in a linked file without its section headers: in the dynamic segment, and in its data.
//!
//! These are hints, so a table that cannot be read gives none.

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, Rela};
use object::{Endian, Endianness, Pod, StringTable, elf, pod};

use super::image::{File, Symbol};
use super::listing::Starts;

/// Adds the initializer, the finalizer and the relocated addresses to `starts`, and gives the dynamic symbols.
pub(super) fn read<'a, Elf>(file: &File<'a, Elf>, starts: &mut Starts) -> Vec<Symbol<'a>>
where
    Elf: FileHeader<Endian = Endianness>,
{
    let endian = file.endian;
    let entries = file.segments.iter().find_map(|segment| segment.dynamic(endian, file.bytes).ok()?);
    let value = |tag| {
        let mut entries = entries?.iter().take_while(|entry| entry.d_tag(endian) != elf::DT_NULL);
        entries.find(|entry| entry.d_tag(endian) == tag).map(|entry| entry.val(endian))
    };
    // From the table's address to the end of its segment.
    let table = |tag| {
        let address = value(tag)?;
        file.loads().find_map(|segment| {
            let offset = address.checked_sub(segment.p_vaddr(endian).into())?;
            segment.data(endian, file.bytes).ok()?.get(offset as usize..).filter(|rest| !rest.is_empty())
        })
    };
    starts.named.extend([elf::DT_INIT, elf::DT_FINI].into_iter().filter_map(value));

    let count = value(elf::DT_RELASZ).unwrap_or(0) as usize / size_of::<Elf::Rela>();
    let relative = items::<Elf::Rela>(table(elf::DT_RELA), count).iter().filter(|rela| rela.r_sym(endian, false) == 0);
    starts.held.extend(relative.map(|rela| rela.r_addend(endian).into() as u64));

    let classic = || Some(HashTable::<Elf>::parse(endian, table(elf::DT_HASH)?).ok()?.symbol_table_length());
    let gnu = || GnuHashTable::<Elf>::parse(endian, table(elf::DT_GNU_HASH)?).ok()?.symbol_table_length(endian);
    let symbols = items::<Elf::Sym>(table(elf::DT_SYMTAB), classic().or_else(gnu).unwrap_or(0) as usize);
    let strings = StringTable::new(table(elf::DT_STRTAB).unwrap_or_default());
    symbols.iter().filter_map(|symbol| file.symbol(symbol, strings)).collect()
}

fn items<Item: Pod>(bytes: Option<&[u8]>, count: usize) -> &[Item] {
    pod::slice_from_bytes(bytes.unwrap_or_default(), count).map_or(&[], |(items, _)| items)
}

/// The aligned words that could be pointers. In a file that can move, the loader must be able to write to them.
pub(super) fn words<Elf: FileHeader<Endian = Endianness>>(file: &File<'_, Elf>) -> impl Iterator<Item = u64> {
    let endian = file.endian;
    let width = size_of::<Elf::Word>();
    let stays = file.header.e_type(endian) == elf::ET_EXEC;
    let holders = file.loads().filter(move |segment| stays || segment.p_flags(endian).contains(elf::PF_W));
    let words = holders.flat_map(move |segment| {
        let slack = (segment.p_vaddr(endian).into() as usize).wrapping_neg() % width;
        let bytes = segment.data(endian, file.bytes).unwrap_or_default();
        bytes.get(slack..).unwrap_or_default().chunks_exact(width)
    });
    // Only segments that repeat each other hold more words than the file.
    words.take(file.bytes.len()).filter_map(move |word| match word.try_into() {
        Ok(word) => Some(endian.read_u64(word)),
        Err(_) => Some(endian.read_u32(word.try_into().ok()?).into()),
    })
}
