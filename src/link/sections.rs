//! Makes a piece of every input section, picks its output section, and keeps one copy of each COMDAT group.

use std::borrow::Cow;

use bstr::ByteSlice;
use object::elf::{self, SectionType};
use rustc_hash::FxHashSet;

use super::errors::unsupported;
use super::model::{Link, Piece, Source, State};
use crate::base::Result;
use crate::obj::{Group, Object, Section, SymbolPlace};

pub const RELRO_DATA: &[u8] = b".data.rel.ro";
pub const EH_FRAME: &[u8] = b".eh_frame";
pub const PREINIT_ARRAY: &[u8] = b".preinit_array";
pub const INIT_ARRAY: &[u8] = b".init_array";
pub const FINI_ARRAY: &[u8] = b".fini_array";

const ARRAYS: [(&[u8], SectionType); 3] =
    [(PREINIT_ARRAY, elf::SHT_PREINIT_ARRAY), (INIT_ARRAY, elf::SHT_INIT_ARRAY), (FINI_ARRAY, elf::SHT_FINI_ARRAY)];

/// Each of these also takes the sections that add a dot and a suffix to its name. The first match counts.
const FAMILIES: &[&[u8]] =
    &[b".text", b".rodata", RELRO_DATA, b".data", b".bss", b".gcc_except_table", b".lrodata", b".ldata", b".lbss"];

/// What is said of one object and would be untrue of the whole, or of no use in it.
const IGNORED: &[&[u8]] = &[b".note.GNU-stack", b".note.gnu.property", b".comment", b".gnu.warning", b".sframe"];

/// The file holds the padding, so this bounds what one section can add to it.
pub const MAX_ALIGN: u64 = 1 << 24;

pub fn gather(link: &mut Link) -> Result<()> {
    let mut signatures = FxHashSet::default();
    for (object_id, input) in link.inputs.entries_mut() {
        let object = input.object;
        for (id, section) in object.sections.entries() {
            let mut piece = piece(section, Source::Input(object_id, id));
            if is_ignored(section, link.options.strip) {
                piece.state = State::Discarded;
            }
            check(object, section, piece.state)?;
            input.pieces.push(link.pieces.push(piece));
        }
        for group in object.groups.iter().filter(|group| !signatures.insert(signature(object, group))) {
            for &member in &group.sections {
                link.pieces[input.pieces[member]].state = State::Discarded;
            }
        }
    }
    for (id, piece) in link.pieces.entries() {
        if piece.state != State::Discarded && is_identifier(piece.output_name) {
            link.enumerable.entry(piece.output_name).or_default().push(id);
        }
    }
    Ok(())
}

fn piece<'a>(section: &'a Section<'a>, source: Source) -> Piece<'a> {
    let mut piece = Piece {
        source,
        state: State::Unused,
        output_name: &section.name,
        kind: if section.kind == elf::SHT_X86_64_UNWIND { elf::SHT_PROGBITS } else { section.kind },
        flags: section.flags,
        align: section.align.max(1),
        size: section.size.max(section.data.len() as u64),
        data: Cow::Borrowed(&section.data),
        relocations: &section.relocations,
        start: 0,
        is_relro: false,
        info: 0,
    };
    if !piece.is_loaded() {
        return piece;
    }
    if section.flags.contains(elf::SHF_TLS) {
        piece.output_name = if section.kind == elf::SHT_NOBITS { b".tbss" } else { b".tdata" };
    } else if let Some((name, kind)) =
        ARRAYS.into_iter().find(|&(name, kind)| section.kind == kind || is_in(section, name))
    {
        // Padding would put null pointers among the functions.
        (piece.output_name, piece.kind, piece.align, piece.is_relro) = (name, kind, 8, true);
    } else if let Some(family) = FAMILIES.iter().find(|family| is_in(section, family)) {
        (piece.output_name, piece.is_relro) = (family, *family == RELRO_DATA);
    }
    piece
}

fn is_in(section: &Section, family: &[u8]) -> bool {
    matches!(section.name.strip_prefix(family), Some([] | [b'.', ..]))
}

fn is_identifier(name: &[u8]) -> bool {
    name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_ignored(section: &Section, strip: bool) -> bool {
    let is_for_tools = !section.flags.contains(elf::SHF_ALLOC);
    section.flags.contains(elf::SHF_EXCLUDE)
        || IGNORED.iter().any(|name| is_in(section, name))
        || is_for_tools && !matches!(section.kind, elf::SHT_PROGBITS | elf::SHT_NOTE)
        || is_for_tools && strip && section.name.starts_with(b".debug")
}

fn check(object: &Object, section: &Section, state: State) -> Result<()> {
    let refuse = |feature: &str, help| {
        Err(unsupported(&object.name, format_args!("{feature} (section `{}`)", section.name.as_bstr())).help(help))
    };
    let is_known = matches!(section.kind, elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_NOTE | elf::SHT_X86_64_UNWIND)
        || ARRAYS.iter().any(|&(_, kind)| section.kind == kind);
    if *section.name == *b".note.GNU-stack" && section.flags.contains(elf::SHF_EXECINSTR) {
        refuse("an executable stack", "GCC asks for one when the address of a nested function is taken")
    } else if state == State::Discarded {
        Ok(())
    } else if section.flags.contains(elf::SHF_EXECINSTR) && section.flags.intersects(elf::SHF_WRITE | elf::SHF_TLS) {
        refuse("writable code", "make the section either writable or executable")
    } else if section.flags.contains(elf::SHF_COMPRESSED) {
        refuse("compressed debug information", "compile without `-gz`, or link with `-s`")
    } else if is_in(section, b".ctors") || is_in(section, b".dtors") {
        refuse("the old form of constructors and destructors", "use `.init_array` and `.fini_array`")
    } else if section.align > MAX_ALIGN {
        refuse("an alignment above 16 MiB", "lower it")
    } else if !is_known {
        refuse(&format!("the section type {:#x}", section.kind), "remove the section with `objcopy -R`")
    } else {
        Ok(())
    }
}

fn signature<'a>(object: &'a Object, group: &Group) -> &'a [u8] {
    let symbol = &object.symbols[group.signature];
    match symbol.place {
        SymbolPlace::Section { section, .. } if symbol.kind == elf::STT_SECTION => &object.sections[section].name,
        _ => &symbol.name,
    }
}
