//! `.eh_frame` and its index.
//!
//! Each record becomes a piece. An FDE, which describes one function, lives only if that function does, and keeps alive
//! the CIE that it builds on and whatever exception tables it names.

use std::borrow::Cow;

use gimli::{DW_EH_PE_datarel, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4};
use object::elf::{self, SectionFlags};

use super::errors::{damaged, unsupported};
use super::image::Image;
use super::model::{Definition, Link, ObjectId, Piece, PieceId, Source, State};
use super::sections::EH_FRAME;
use crate::base::Result;
use crate::obj::SymbolPlace;

pub const INDEX: &[u8] = b".eh_frame_hdr";

/// The offsets of a record's fields, after its 32-bit length.
const CIE_POINTER: usize = 4;
const FUNCTION_START: usize = 8;
const FUNCTION_SIZE: usize = 12;

const INDEX_HEADER_SIZE: u64 = 12;
const INDEX_ENTRY_SIZE: u64 = 8;

#[derive(Default)]
pub struct Frames {
    entries: Vec<Entry>,
    index: Option<PieceId>,
}

struct Entry {
    fde: PieceId,
    cie: PieceId,
    function: (PieceId, u64),
}

impl Frames {
    pub fn split(link: &mut Link) -> Result<Self> {
        let mut frames = Self::default();
        for id in link.pieces.indices() {
            let piece = &link.pieces[id];
            if let Source::Input(object, _) = piece.source
                && piece.output_name == EH_FRAME
                && piece.state != State::Discarded
            {
                frames.split_section(link, object, id)?;
            }
        }
        Ok(frames)
    }

    fn split_section(&mut self, link: &mut Link, object: ObjectId, id: PieceId) -> Result<()> {
        let file = &link.inputs[object].object.name;
        let broken = || damaged(file, "a record of `.eh_frame` is malformed");
        // The section stays, empty, for the symbols that point at it.
        let section = &mut link.pieces[id];
        let (source, mut relocations) = (section.source, std::mem::take(&mut section.relocations));
        let Cow::Borrowed(data) = std::mem::take(&mut section.data) else { unreachable!("inputs are borrowed") };
        section.size = 0;
        if !relocations.is_sorted_by_key(|relocation| relocation.offset) {
            return Err(broken());
        }

        let mut cies: Vec<(usize, PieceId)> = Vec::new();
        let mut end = 0;
        while end < data.len() {
            let start = end;
            let length = word(data, start).ok_or_else(broken)?;
            if length == u32::MAX {
                return Err(unsupported(file, "a 64-bit record in `.eh_frame`"));
            }
            end += 4 + length as usize;
            if length == 0 {
                continue;
            }
            let record = data.get(start..end).ok_or_else(broken)?;
            let own;
            (own, relocations) =
                relocations.split_at(relocations.iter().take_while(|it| it.offset < end as u64).count());
            let piece = link.pieces.push(Piece {
                source,
                state: State::Unused,
                data: Cow::Borrowed(record),
                relocations: own,
                start: start as u64,
                ..Piece::zeros(EH_FRAME, elf::SHT_PROGBITS, SectionFlags::default(), 1, record.len() as u64)
            });
            match word(record, CIE_POINTER).ok_or_else(broken)? {
                0 => cies.push((start, piece)),
                distance => {
                    let cie_start = (start + CIE_POINTER).checked_sub(distance as usize).ok_or_else(broken)?;
                    let cie = cies[cies.binary_search_by_key(&cie_start, |cie| cie.0).map_err(|_| broken())?].1;
                    if let Some(function) = described_function(link, object, &link.pieces[piece]) {
                        link.companions.entry(function.0).or_default().extend([piece, cie]);
                        self.entries.push(Entry { fde: piece, cie, function });
                    }
                }
            }
        }
        Ok(())
    }

    /// Ends `.eh_frame` and makes room for its index, once it is known which records live.
    pub fn add_index(&mut self, link: &mut Link) {
        self.entries.retain(|entry| link.pieces[entry.fde].state == State::Live);
        if !self.entries.is_empty() {
            link.pieces.push(Piece::zeros(EH_FRAME, elf::SHT_PROGBITS, SectionFlags::default(), 1, 4));
            let size = INDEX_HEADER_SIZE + INDEX_ENTRY_SIZE * self.entries.len() as u64;
            self.index = Some(link.pieces.push(Piece::table(INDEX, elf::SHT_PROGBITS, 4, size)));
        }
    }

    pub fn write(&self, image: &mut Image) -> Result<()> {
        let Some(index) = self.index else { return Ok(()) };
        let layout = image.layout;
        let mut table = Vec::with_capacity(self.entries.len());
        for entry in &self.entries {
            let fde = layout.address(entry.fde);
            let to_cie = (fde + CIE_POINTER as u64 - layout.address(entry.cie)) as u32;
            image.contents(entry.fde)[CIE_POINTER..][..4].copy_from_slice(&to_cie.to_le_bytes());
            table.push((layout.address(entry.function.0).wrapping_add(entry.function.1), fde));
        }
        table.sort();

        let base = layout.address(index);
        let frames = layout.section_of(self.entries[0].fde).address;
        let mut bytes =
            vec![1, (DW_EH_PE_pcrel | DW_EH_PE_sdata4).0, DW_EH_PE_udata4.0, (DW_EH_PE_datarel | DW_EH_PE_sdata4).0];
        bytes.extend(Image::distance(base + 4, frames)?);
        bytes.extend((table.len() as u32).to_le_bytes());
        for (function, fde) in table {
            bytes.extend(Image::distance(base, function)?);
            bytes.extend(Image::distance(base, fde)?);
        }
        image.contents(index).copy_from_slice(&bytes);
        Ok(())
    }
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Where the code that an FDE describes starts. There is none if another object's definition has replaced it, or if it
/// is empty and would hide the next function in the index.
fn described_function(link: &Link, object: ObjectId, fde: &Piece) -> Option<(PieceId, u64)> {
    let start = fde.relocations.first().filter(|first| first.offset == fde.start + FUNCTION_START as u64)?;
    let is_wide = matches!(start.kind, elf::R_X86_64_64 | elf::R_X86_64_PC64);
    if word(&fde.data, FUNCTION_SIZE + if is_wide { 4 } else { 0 })? == 0 {
        return None;
    }
    let input = &link.inputs[object];
    let SymbolPlace::Section { section, .. } = input.object.symbols[start.symbol].place else { return None };
    match link.targets[input.targets[start.symbol]].definition {
        Definition::Piece { piece, offset } if piece == input.pieces[section] && link.pieces[piece].is_loaded() => {
            Some((piece, offset.wrapping_add_signed(start.addend)))
        }
        _ => None,
    }
}
