//! Finds the addresses of code that no relocation marks: jump tables, relative pointers, and all the pointers of a
//! file that is loaded at a fixed address.

use std::ops::Range;

use object::elf;
use rustc_hash::FxHashSet;

use super::file::{File, Pointee, Pointer};
use super::text::{Text, is_call};
use super::unwind::Unwinding;
use crate::scan::Use;

/// Past this many pairs of a jump and a case in one function, the cases are entered with unknown registers.
const MOST_PAIRS: usize = 1 << 12;

/// A way for control to go that no instruction spells out.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub position: usize,
    pub target: usize,
    /// Whether the instruction at the position is a jump that goes there.
    pub is_jump: bool,
}

/// A word of data that would be a function's address, if it is an address at all.
pub struct Guess {
    pub address: u64,
    pub is_aligned: bool,
}

pub struct Tables<'a> {
    file: &'a File<'a>,
    /// The addresses that code or data holds, in order. A table starts at one and ends by the next.
    anchors: Vec<u64>,
    /// The words of jump tables, which only their own function reads.
    pub cases: FxHashSet<u64>,
}

/// The words, at any alignment, that are addresses of instructions.
pub fn absolute_pointers<'a>(file: &File, texts: &[Text], relocated: &[Pointer]) -> Vec<Pointer<'a>> {
    let got = file.got();
    let relocated: FxHashSet<_> = relocated.iter().map(|pointer| pointer.place).collect();
    let (image, headers) = (image(file), file.headers());
    let mut pointers = Vec::new();
    for (start, bytes) in file.loads() {
        for (word, place) in bytes.array_windows().map(|&word| u64::from_le_bytes(word)).zip(start..) {
            if image.contains(&word)
                && !headers.contains(&place)
                && !relocated.contains(&place)
                && is_credible(texts, word, place % 8 == 0)
            {
                let is_got_entry = got.iter().any(|range| range.contains(&place));
                pointers.push(Pointer { place, pointee: Pointee::Address(word), is_got_entry });
            }
        }
    }
    pointers
}

/// From the first loaded byte to the last.
pub fn image(file: &File) -> Range<u64> {
    let ends = file.loads().map(|(start, bytes)| start.saturating_add(bytes.len() as u64));
    file.loads().map(|(start, _)| start).min().unwrap_or(0)..ends.max().unwrap_or(0)
}

fn is_credible(texts: &[Text], address: u64, is_aligned: bool) -> bool {
    let code = texts.iter().find_map(|text| Some((text, text.instruction_at(address)?)));
    code.map_or(is_aligned, |(text, at)| text.may_start_function(at) || (is_aligned && text.may_be_pointed_to(at)))
}

impl<'a> Tables<'a> {
    /// `held` are the addresses that relocations and symbols give.
    pub fn new(file: &'a File<'a>, texts: &[Text], held: &[u64]) -> Self {
        let taken = texts.iter().flat_map(|text| text.listing.references()).filter(|it| it.usage == Use::Take);
        let mut anchors: Vec<_> = taken.map(|it| it.target).chain(held.iter().copied()).collect();
        anchors.sort_unstable();
        anchors.dedup();
        Self { file, anchors, cases: FxHashSet::default() }
    }

    /// Where the indirect jumps and the exceptions of a stretch of code go, in order of position.
    pub fn transfers(&mut self, text: &Text, pointers: &[Pointer], unwinding: &Unwinding) -> Vec<Transfer> {
        let mut transfers = Vec::new();
        for function in text.functions().filter(|function| !text.indirect_jumps(function).is_empty()) {
            let (jumps, cases) = (text.indirect_jumps(&function), self.cases_of(text, &function, pointers));
            let is_jump = jumps.len() * cases.len() <= MOST_PAIRS;
            for &position in if is_jump { jumps } else { &jumps[..1] } {
                transfers.extend(cases.iter().map(|&target| Transfer { position, target, is_jump }));
            }
        }
        for (calls, pad) in &unwinding.landing_pads {
            let (Some(start), Some(target)) = (text.listing.position(calls.start), text.instruction_at(*pad)) else {
                continue;
            };
            let end = start.saturating_add((calls.end - calls.start) as usize).min(text.function_at(start).end);
            let calls = text.listing.instructions(start..end).filter(|&at| is_call(text.listing.encoding(at)));
            transfers.extend(calls.map(|position| Transfer { position, target, is_jump: true }));
        }
        transfers.sort_by_key(|transfer| transfer.position);
        transfers
    }

    /// Reads each address that a function mentions as a table: of addresses, of distances from the table, and of
    /// distances from a label, as `&&case - &&first` makes them.
    fn cases_of(&mut self, text: &Text, function: &Range<usize>, pointers: &[Pointer]) -> Vec<usize> {
        let mentions = text.references(function).filter(|it| matches!(it.usage, Use::Take | Use::Access));
        let mut tables: Vec<_> = mentions.map(|it| it.target).filter(|&at| !self.file.at(at).is_empty()).collect();
        tables.sort_unstable();
        tables.dedup();
        let is_own = |position: &usize| function.contains(position);
        let labels: Vec<_> =
            tables.iter().copied().filter(|&at| text.instruction_at(at).filter(is_own).is_some()).take(16).collect();

        let mut cases = Vec::new();
        for table in tables {
            let end =
                self.anchors.get(self.anchors.partition_point(|&anchor| anchor <= table)).map_or(u64::MAX, |&end| end);
            let mut add = |entries: &mut dyn Iterator<Item = (u64, u64)>, is_relative: bool| {
                let entries = entries.take_while(|&(place, _)| place < end);
                let entries: Vec<_> =
                    entries.map_while(|(place, to)| Some((place, text.instruction_at(to)?))).collect();
                let is_inner = |case: &usize| is_own(case) && *case != function.start;
                if entries.iter().any(|(_, case)| is_inner(case)) {
                    cases.extend(entries.iter().map(|&(_, case)| case));
                    // An address may be that of another function, which only looks like a part of this one.
                    let is_private = |case| is_relative || (is_inner(case) && text.is_bounded(function.start));
                    self.cases.extend(entries.iter().filter(|(_, case)| is_private(case)).map(|&(place, _)| place));
                }
            };
            let following =
                pointers[pointers.partition_point(|it| it.place < table)..].iter().zip((table..).step_by(8));
            add(
                &mut following.map_while(|(pointer, place)| match pointer.pointee {
                    Pointee::Address(address) if pointer.place == place => Some((place, address)),
                    _ => None,
                }),
                false,
            );
            let bytes = self.file.at(table);
            for base in labels.iter().copied().chain([table]) {
                let distances = bytes.as_chunks().0.iter().map(|&word| i64::from(i32::from_le_bytes(word)));
                add(&mut (table..).step_by(4).zip(distances.map(|distance| base.wrapping_add_signed(distance))), true);
            }
            // The large code model.
            let distances = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            add(&mut (table..).step_by(8).zip(distances.map(|distance| table.wrapping_add(distance))), true);
        }
        cases.sort_unstable();
        cases.dedup();
        cases
    }

    /// The 32-bit words of data that lead to a function: from their own place, from the start of their table, or from
    /// zero. It leaves out the jump tables that [`Self::transfers`] has found.
    pub fn guesses(&self, texts: &[Text], unwinding: &Unwinding) -> Vec<Guess> {
        let file = self.file;
        let mut skipped = file.sections(|name, kind, flags| {
            kind != elf::SHT_PROGBITS || flags.contains(elf::SHF_EXECINSTR) || name == b".gcc_except_table"
        });
        skipped.extend(unwinding.tables.iter().cloned().chain(texts.iter().flat_map(Text::bounded)));
        skipped.push(file.headers());
        skipped.sort_by_key(|range| range.start);
        let code = texts.first().map_or(0, |it| it.address)..texts.last().map_or(0, |it| it.address + it.size as u64);
        let starts_function =
            |address| texts.iter().any(|text| text.instruction_at(address).is_some_and(|at| text.starts_function(at)));
        // Only IL and packed records have these words out of alignment, and a large library has many that look so.
        let stride = if file.is_library() { 4 } else { 1 };

        let mut guesses = Vec::new();
        for (start, bytes) in file.loads() {
            let mut skipped = skipped.iter().peekable();
            let mut anchors = self.anchors.iter().copied().peekable();
            let (mut place, mut anchor) = (start.next_multiple_of(stride), 0);
            while let Some(&word) = bytes.get((place - start) as usize..).and_then(<[u8]>::first_chunk) {
                if let Some(range) = skipped.next_if(|range| range.start <= place) {
                    place = place.max(range.end.min(u64::MAX - stride).next_multiple_of(stride));
                    continue;
                }
                while let Some(next) = anchors.next_if(|&next| next <= place) {
                    anchor = next;
                }
                let (distance, is_aligned) = (i32::from_le_bytes(word), place % 4 == 0);
                let bases = [Some(place), is_aligned.then_some(anchor), file.is_fixed().then_some(0)];
                for address in bases.into_iter().flatten().map(|base| base.wrapping_add_signed(distance.into())) {
                    if distance != 0
                        && code.contains(&address)
                        && starts_function(address)
                        && !self.cases.contains(&place)
                    {
                        guesses.push(Guess { address, is_aligned });
                    }
                }
                place += stride;
            }
        }
        guesses
    }
}
