//! What a section's name implies, and how its flags are spelled, as in GNU as.

use ::object::elf::{self, SectionFlags, SectionType};

use super::Section;

/// Each also stands for its name followed by a dot and anything else.
const WELL_KNOWN: &[(&str, SectionType, &str)] = &[
    (".text", elf::SHT_PROGBITS, "ax"),
    (".data", elf::SHT_PROGBITS, "aw"),
    (".bss", elf::SHT_NOBITS, "aw"),
    (".rodata", elf::SHT_PROGBITS, "a"),
    (".gcc_except_table", elf::SHT_PROGBITS, "a"),
    (".ldata", elf::SHT_PROGBITS, "awl"),
    (".lbss", elf::SHT_NOBITS, "awl"),
    (".lrodata", elf::SHT_PROGBITS, "al"),
    (".tdata", elf::SHT_PROGBITS, "awT"),
    (".tbss", elf::SHT_NOBITS, "awT"),
    (".init_array", elf::SHT_INIT_ARRAY, "aw"),
    (".fini_array", elf::SHT_FINI_ARRAY, "aw"),
    (".preinit_array", elf::SHT_PREINIT_ARRAY, "aw"),
    (".note", elf::SHT_NOTE, ""),
    (".comment", elf::SHT_PROGBITS, ""),
];

const SHF_X86_64_LARGE: SectionFlags = SectionFlags(0x1000_0000);

pub const FLAG_LETTERS: &[(u8, SectionFlags)] = &[
    (b'a', elf::SHF_ALLOC),
    (b'w', elf::SHF_WRITE),
    (b'x', elf::SHF_EXECINSTR),
    (b'T', elf::SHF_TLS),
    (b'R', elf::SHF_GNU_RETAIN),
    (b'e', elf::SHF_EXCLUDE),
    (b'l', SHF_X86_64_LARGE),
];

/// These only permit merging, which is never required.
const MERGE_LETTERS: &[u8] = b"MS";

impl Section<'_> {
    pub fn implied_by(name: &[u8]) -> Option<(SectionType, SectionFlags)> {
        let is_in = |family: &str| matches!(name.strip_prefix(family.as_bytes()), Some([] | [b'.', ..]));
        let &(_, kind, letters) = WELL_KNOWN.iter().find(|(family, ..)| is_in(family))?;
        Some((kind, letters.bytes().filter_map(Self::flag).fold(SectionFlags(0), |flags, flag| flags | flag)))
    }

    /// What a letter stands for, if it is known.
    pub fn flag(letter: u8) -> Option<SectionFlags> {
        let found = FLAG_LETTERS.iter().find(|(known, _)| *known == letter).map(|&(_, flag)| flag);
        found.or(MERGE_LETTERS.contains(&letter).then_some(SectionFlags(0)))
    }
}
