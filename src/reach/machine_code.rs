//! What a piece of an object refers to, and which numbers its syscalls can have.
//!
//! Relocations give most references. The assembler resolves those within a section, so code is decoded too.

use std::{iter, slice};

use rustc_hash::FxHashMap;

use super::explore::{How, Site};
use super::kernel_entries::{self, within};
use super::layout::{Layout, UNWIND_SECTION, is_code};
use super::unlinked::{Contents, Link, Piece, Target};
use crate::obj::{Relocation, SectionId, SymbolPlace};
use crate::scan::{self, Entry, Listing, Machine, Origins, Place, Reference, Use};

pub(super) struct MachineCode<'a> {
    layouts: &'a [Layout<'a>],
    /// The sections that have been reached, by object.
    decoded: FxHashMap<(usize, SectionId), Decoded<'a>>,
    /// For each object that has been reached.
    unwinding: FxHashMap<usize, Unwinding>,
}

/// What an unwinder uses on behalf of an object's functions.
#[derive(Default)]
struct Unwinding {
    personalities: Vec<Link>,
    /// By the function's section and start. A landing pad in a section of its own is named only by such a table.
    exception_tables: FxHashMap<(SectionId, u64), Vec<Link>>,
}

struct Decoded<'a> {
    listing: Listing<'a>,
    /// In order of position.
    entries: Vec<(usize, Entry)>,
}

impl<'a> MachineCode<'a> {
    pub fn new(layouts: &'a [Layout<'a>]) -> Self {
        Self { layouts, decoded: FxHashMap::default(), unwinding: FxHashMap::default() }
    }

    pub fn contents(&mut self, piece: Piece) -> Contents {
        let layout = &self.layouts[piece.object];
        let section = &layout.object.sections[piece.section];
        let mut contents = if is_code(section) { self.unrelocated(piece) } else { Contents::default() };
        let mut is_rewritten = false;
        for relocation in layout.relocations(piece) {
            if std::mem::replace(&mut is_rewritten, relocation.starts_thread_local_search()) {
                continue;
            }
            let how = is_code(section).then(|| self.use_of(piece, relocation.offset as usize)).flatten();
            let how = how.unwrap_or(How::Hold(None));
            let targets = layout.targets(piece.section, relocation).into_iter();
            contents.links.extend(targets.map(|(target, offset)| Link { target, offset, how }));
        }
        if is_code(section) {
            let unwinding = self.unwinding.entry(piece.object).or_insert_with(|| Unwinding::of(layout));
            let tables = unwinding.exception_tables.get(&(piece.section, piece.start)).into_iter().flatten();
            contents.links.extend(unwinding.personalities.iter().chain(tables));
        }
        contents
    }

    pub fn argument(&mut self, piece: Piece, site: Site, place: Place) -> Origins {
        kernel_entries::argument(
            &mut self.decoded(piece).listing,
            site,
            place,
            piece.start as usize..piece.end as usize,
        )
    }

    fn decoded(&mut self, piece: Piece) -> &mut Decoded<'a> {
        let section = &self.layouts[piece.object].sections[piece.section];
        self.decoded.entry((piece.object, piece.section)).or_insert_with(|| {
            let listing = scan::decode(Machine::X86_64, slice::from_ref(&section.region), &section.starts).remove(0);
            let mut entries = listing.entries();
            entries.sort_by_key(|&(position, _)| position);
            Decoded { listing, entries }
        })
    }

    /// What only decoding shows of a function.
    fn unrelocated(&mut self, piece: Piece) -> Contents {
        let size = self.layouts[piece.object].object.sections[piece.section].data.len() as u64;
        let Decoded { listing, entries } = self.decoded(piece);
        let target = Target::Section { object: piece.object, section: piece.section };
        let function = piece.start as usize..piece.end as usize;
        let mut contents = Contents::default();
        for &Reference { target: offset, usage, position } in listing.references_in(function.clone()) {
            let how = match usage {
                _ if offset >= size => continue,
                Use::Jump if (piece.start..piece.end).contains(&offset) => continue,
                Use::Jump | Use::Call => How::Call(Some(position)),
                Use::Take | Use::Access => How::Hold(Some(position)),
            };
            contents.links.push(Link { target, offset: offset as i64, how });
        }
        if piece.end < size && listing.is_fallen_into(piece.end as usize) {
            contents.links.push(Link { target, offset: piece.end as i64, how: How::Call(Some(function.end)) });
        }
        for &entry in within(entries, &function, |&(position, _)| position) {
            contents.numbers.add(kernel_entries::numbers(listing, entry, function.clone()));
        }
        contents
    }

    /// What the instruction does that ends in the field at an offset: it calls or jumps, directly or through the GOT,
    /// or it loads a register.
    fn use_of(&mut self, piece: Piece, field: usize) -> Option<How> {
        let bytes = &self.layouts[piece.object].object.sections[piece.section].data;
        let (position, how): (_, fn(_) -> _) = match bytes.get(..field)? {
            [.., 0xE8 | 0xE9] => (field - 1, How::Call),
            [.., 0x0F, 0x80..=0x8F] | [.., 0xFF, 0x15 | 0x25] => (field - 2, How::Call),
            [.., 0x48 | 0x4C, 0x8B | 0x8D, operands] if operands & 0xC7 == 0x05 => (field - 3, How::Hold),
            _ => return None,
        };
        (self.decoded(piece).listing.span(position).end == field as u64 + 4).then(|| how(Some(position)))
    }
}

impl Unwinding {
    fn of(layout: &Layout) -> Self {
        let mut unwinding = Self::default();
        let link = |relocation: &Relocation| {
            let target = Target::Symbol { object: layout.index, symbol: relocation.symbol };
            Link { target, offset: relocation.addend, how: How::Hold(None) }
        };
        for tables in layout.object.sections.iter().filter(|section| *section.name == *UNWIND_SECTION) {
            let mut relocations = tables.relocations.iter().peekable();
            let mut start = 0;
            // Each entry starts with its length, and then a word that is zero for a common one. The others describe
            // the function that they name first.
            while let Some(&[a, b, c, d, ref kind @ ..]) = tables.data.get(start..start + 8) {
                start += 4 + u32::from_le_bytes([a, b, c, d]) as usize;
                let own: Vec<_> = iter::from_fn(|| relocations.next_if(|it| it.offset < start as u64)).collect();
                if kind == [0; 4] {
                    unwinding.personalities.extend(own.into_iter().map(link));
                } else if let [function, table] = own[..]
                    && let SymbolPlace::Section { section, offset } = layout.object.symbols[function.symbol].place
                {
                    let piece = layout.piece_at(section, offset.wrapping_add_signed(function.addend));
                    unwinding.exception_tables.entry((section, piece.start)).or_default().push(link(table));
                }
            }
        }
        unwinding
    }
}
