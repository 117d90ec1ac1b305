//! Reads the global names of a relocatable file. That is far cheaper than reading all of it, and most members of an
//! archive need nothing more.

use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use super::read_object::{SHN_X86_64_LCOMMON, Tables, alignment};
use super::{Fault, Parsed, in_file};
use crate::base::Result;
use crate::obj::{Interface, Mention, MentionKind, Strength};

/// Its symbols and groups are numbered as those of [`read_object`](super::read_object) are.
pub fn read_interface<'a>(name: &str, bytes: &'a [u8]) -> Result<Interface<'a>> {
    in_file(name, || read(bytes))
}

fn read(bytes: &[u8]) -> Parsed<Interface<'_>> {
    let tables = Tables::read(bytes)?;
    let Tables { sections, symbols, .. } = &tables;
    let (mut group_of, mut signatures) = (vec![Mention::NO_GROUP; sections.len()], Vec::new());
    // Groups that share bytes could make a small file stand for a huge one.
    let mut unclaimed = bytes.len() / 4;
    for header in sections.iter() {
        if let Some((elf::GRP_COMDAT, members)) = header.group(LE, bytes)? {
            unclaimed = unclaimed.checked_sub(members.len()).ok_or_else(|| Fault::damaged("its sections overlap"))?;
            for member in members {
                group_of.get_mut(member.get(LE) as usize).into_iter().for_each(|it| *it = signatures.len() as u32);
            }
            signatures.push(SymbolIndex(header.sh_info(LE) as usize));
        }
    }

    let mut interface = Interface::default();
    let mut mention_of = vec![None; if signatures.is_empty() { 0 } else { symbols.len() }];
    let globals = || symbols.enumerate().skip(1).filter(|(_, symbol)| !symbol.is_local());
    interface.mentions.reserve_exact(globals().count());
    for (index, symbol) in globals() {
        let name = tables.symbol_name(symbol)?;
        let strength = match symbol.st_shndx(LE) {
            elf::SHN_UNDEF if symbol.is_weak() => Strength::WeakUse,
            elf::SHN_UNDEF => Strength::Use,
            elf::SHN_COMMON | SHN_X86_64_LCOMMON => {
                interface.commons.push((symbol.st_size(LE), alignment(symbol.st_value(LE), name)?));
                Strength::Common
            }
            _ if symbol.st_bind() == elf::STB_GLOBAL => Strength::Strong,
            _ => Strength::Weak,
        };
        let (number, mention) = interface.mention(name, index.0 - 1, strength);
        mention.visibility = symbol.st_visibility();
        mention.kind = MentionKind::of(symbol.st_type());
        mention.is_thread_local = symbol.st_type() == elf::STT_TLS;
        if let Some(SectionIndex(section)) = symbols.symbol_section(LE, symbol, index)? {
            mention.group = group_of.get(section).copied().unwrap_or(Mention::NO_GROUP);
        }
        if mention.name.len() == name.len() {
            mention_of.get_mut(index.0).into_iter().for_each(|it| *it = Some(number));
        }
    }
    for index in signatures {
        let symbol = symbols.symbol(index)?;
        match (mention_of[index.0], symbols.symbol_section(LE, symbol, index)?) {
            (Some(mention), _) => interface.groups.push(Some(mention)),
            (None, Some(section)) if symbol.st_type() == elf::STT_SECTION => {
                interface.add_group(sections.section_name(LE, sections.section(section)?)?);
            }
            (None, _) => interface.add_group(tables.symbol_name(symbol)?),
        }
    }
    Ok(interface)
}
