//! Cuts an object's sections into pieces, and works out where each relocation points.
//!
//! Code is cut at its symbols. Data is cut only for a reference that names a variable: an offset from the start of a
//! section may lie outside the variable that it is for, as in `table[i - 1]`, so it holds the whole section. Jump tables
//! are the exception, or any use of `.rodata` would reach every function that has a `switch`.

use std::ops::Range;

use object::elf::{self, SHF_ALLOC, SHF_EXECINSTR};
use rustc_hash::FxHashMap;

use super::unlinked::{Piece, Target};
use crate::base::IndexVec;
use crate::obj::{Object, Relocation, Section, SectionId, Symbol, SymbolPlace};
use crate::scan::{Region, Starts};

pub(super) const UNWIND_SECTION: &[u8] = b".eh_frame";

/// What follows a call to one of these is some other path, whose registers the call has not changed. The names are
/// reserved, so no program can mean something else by them.
const NEVER_RETURN: [&[u8]; 7] = [
    b"__assert_fail",
    b"__chk_fail",
    b"__cxa_throw",
    b"__fortify_fail",
    b"__libc_fatal",
    b"__stack_chk_fail",
    b"_Unwind_Resume",
];

pub(super) struct Layout<'a> {
    pub object: &'a Object<'a>,
    pub index: usize,
    pub sections: IndexVec<SectionId, SectionLayout<'a>>,
}

#[derive(Default)]
pub(super) struct SectionLayout<'a> {
    /// The named symbols with their offsets, in order. Of several at one offset, the plainest name comes first.
    symbols: Vec<(u64, &'a Symbol<'a>)>,
    /// For code: where each piece starts.
    cuts: Vec<u64>,
    /// For data: the offsets that code or a symbol names, which are those that a relative entry can count from.
    anchors: Vec<u64>,
    /// For data: each jump table's relocations, by its offset.
    tables: FxHashMap<u64, Range<usize>>,
    pub region: Region<'a>,
    pub starts: Starts,
}

pub(super) fn is_code(section: &Section) -> bool {
    section.flags.contains(SHF_EXECINSTR)
}

impl<'a> Layout<'a> {
    pub fn new(object: &'a Object<'a>, index: usize) -> Self {
        let sections = object.sections.iter().map(|_| SectionLayout::default()).collect();
        let mut layout = Self { object, index, sections };
        for symbol in object.symbols.iter().filter(|it| it.kind != elf::STT_SECTION && !it.name.starts_with(b".L")) {
            if let SymbolPlace::Section { section, offset } = symbol.place {
                layout.sections[section].symbols.push((offset, symbol));
            }
        }
        for (id, section) in object.sections.entries() {
            layout.sections[id].cut(section);
        }
        let loaded = || {
            let sections = object.sections.entries();
            sections.filter(|(_, section)| section.flags.contains(SHF_ALLOC) && *section.name != *UNWIND_SECTION)
        };
        // Code first: it sets the anchors that relative entries in data count from.
        for (id, _) in loaded().filter(|(_, section)| is_code(section)) {
            layout.note_targets(id);
        }
        for section in layout.sections.iter_mut() {
            section.anchors.sort_unstable();
            section.anchors.dedup();
        }
        for (id, _) in loaded().filter(|(_, section)| !is_code(section)) {
            layout.find_tables(id);
            layout.note_targets(id);
        }
        layout
    }

    /// Notes where a section's relocations point: as ways into code, and as anchors in data.
    fn note_targets(&mut self, from: SectionId) {
        let sections = &self.object.sections;
        for relocation in sections[from].relocations.iter() {
            if NEVER_RETURN.contains(&&*self.object.symbols[relocation.symbol].name) {
                self.sections[from].region.boundaries.push(relocation.offset as usize + 4);
            }
            for (section, offset) in self.places(from, relocation) {
                if is_code(&sections[section]) {
                    self.sections[section].starts.held.push(offset);
                } else if is_code(&sections[from]) {
                    self.sections[section].anchors.push(offset);
                }
            }
        }
    }

    /// A jump table has no name, starts where code points, and holds places in code that no function pointer would.
    fn find_tables(&mut self, id: SectionId) {
        let relocations = &self.object.sections[id].relocations;
        let own = &self.sections[id];
        let mut tables = FxHashMap::default();
        for (index, &base) in own.anchors.iter().enumerate() {
            let previous = own.symbols[..own.symbols.partition_point(|&(offset, _)| offset <= base)].last();
            if previous.is_some_and(|&(offset, symbol)| symbol.size == 0 || base - offset < symbol.size) {
                continue;
            }
            let limit = own.anchors.get(index + 1).copied().unwrap_or(u64::MAX);
            let is_entry = |(count, relocation): &(u64, &Relocation)| {
                let is_relative = { relocation.kind } == elf::R_X86_64_PC32;
                let is_case = |(section, offset): (SectionId, u64)| {
                    is_code(&self.object.sections[section])
                        && (is_relative || self.sections[section].cuts.binary_search(&offset).is_err())
                };
                relocation.offset - base == count * if is_relative { 4 } else { 8 }
                    && relocation.offset < limit
                    && self.places(id, relocation).next().is_some_and(is_case)
            };
            let first = relocations.partition_point(|relocation| relocation.offset < base);
            let count = (0..).zip(&relocations[first..]).take_while(is_entry).count();
            tables.extend((count > 0).then_some((base, first..first + count)));
        }
        self.sections[id].tables = tables;
    }

    /// The places in this object that a relocation may point to.
    fn places(&self, from: SectionId, relocation: &Relocation) -> impl Iterator<Item = (SectionId, u64)> + use<> {
        let place = self.object.symbols[relocation.symbol].place;
        self.offsets(from, relocation).filter_map(move |distance| match place {
            SymbolPlace::Section { section, offset } => Some((section, offset.wrapping_add_signed(distance))),
            _ => None,
        })
    }

    /// The distances from its symbol at which a relocation may point.
    fn offsets(&self, from: SectionId, relocation: &Relocation) -> impl Iterator<Item = i64> + use<> {
        let Relocation { offset, kind, addend, .. } = *relocation;
        let own = &self.sections[from];
        let (first, second) = match kind {
            // An instruction's displacement counts from its end.
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 if is_code(&self.object.sections[from]) => {
                (addend.wrapping_add(4), None)
            }
            // An entry in data counts from the start of its table, or else from itself.
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 | elf::R_X86_64_PC64 => {
                let base = own.anchor_before(offset);
                let from_base = addend.wrapping_sub_unsigned(offset - base);
                (
                    from_base,
                    Some(addend)
                        .filter(|_| base != offset && !own.is_in_table(relocation, &self.object.sections[from])),
                )
            }
            elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_GOTOFF64 => (addend, None),
            // The addend of the others applies to an entry of the GOT or of thread-local storage.
            _ => (0, None),
        };
        [first].into_iter().chain(second)
    }

    /// What a relocation refers to, each with an offset from it. A jump table stands for its cases.
    pub fn targets(&self, from: SectionId, relocation: &Relocation) -> Vec<(Target, i64)> {
        let direct = |from, relocation: &Relocation| {
            let target = Target::Symbol { object: self.index, symbol: relocation.symbol };
            self.offsets(from, relocation).map(move |offset| (target, offset))
        };
        let table = self
            .places(from, relocation)
            .next()
            .and_then(|(section, offset)| Some((section, self.sections[section].tables.get(&offset)?.clone())));
        let Some((section, entries)) = table else { return direct(from, relocation).collect() };
        self.object.sections[section].relocations[entries].iter().flat_map(|entry| direct(section, entry)).collect()
    }

    /// A piece's relocations, but for those of jump tables.
    pub fn relocations(&self, piece: Piece) -> impl Iterator<Item = &'a Relocation> {
        let section = &self.object.sections[piece.section];
        let [first, end] = [piece.start, piece.end].map(|at| section.relocations.partition_point(|it| it.offset < at));
        section.relocations[first..end].iter().filter(move |it| !self.sections[piece.section].is_in_table(it, section))
    }

    /// The function around an offset, or all of a section of data.
    pub fn piece_at(&self, section: SectionId, offset: u64) -> Piece {
        let cuts = &self.sections[section].cuts;
        let next = cuts.partition_point(|&cut| cut <= offset);
        let (start, end) = (cuts[..next].last().copied().unwrap_or(0), cuts.get(next).copied().unwrap_or(u64::MAX));
        Piece { object: self.index, section, start, end }
    }

    /// Every piece of a section.
    pub fn pieces(&self, section: SectionId) -> impl Iterator<Item = Piece> {
        let later = self.sections[section].cuts.iter().copied().filter(|&cut| cut != 0);
        [0].into_iter().chain(later).map(move |offset| self.piece_at(section, offset))
    }

    /// The symbols that name a piece, the plainest first.
    pub fn names(&self, piece: Piece) -> impl Iterator<Item = &'a [u8]> {
        let symbols = &self.sections[piece.section].symbols;
        let [first, end] = [piece.start, piece.end].map(|at| symbols.partition_point(|&(offset, _)| offset < at));
        symbols[first..end].iter().map(|(_, symbol)| &*symbol.name)
    }

    /// What to call a piece that no reference has named.
    pub fn label(&self, piece: Piece) -> &'a [u8] {
        let section = &self.object.sections[piece.section];
        let is_several = !is_code(section) && self.names(piece).nth(1).is_some();
        self.names(piece).next().filter(|_| !is_several).unwrap_or(&section.name)
    }
}

impl<'a> SectionLayout<'a> {
    fn cut(&mut self, section: &'a Section<'a>) {
        self.symbols.sort_by_key(|&(offset, symbol)| {
            (offset, symbol.size == 0, symbol.name.iter().take_while(|&&byte| byte == b'_').count(), symbol.name.len())
        });
        if !is_code(section) {
            self.anchors.extend(self.symbols.iter().map(|&(offset, _)| offset));
            return;
        }
        self.region.bytes = (*section.data).into();
        self.region.relocated = section.relocations.iter().map(|relocation| relocation.offset as usize).collect();
        self.starts.named.push(0);
        let mut covered = 0;
        for &(offset, symbol) in &self.symbols {
            let is_label = symbol.kind == elf::STT_NOTYPE && symbol.binding == elf::STB_LOCAL;
            if !is_label {
                self.starts.named.push(offset);
            }
            if !is_label || offset >= covered {
                self.cuts.push(offset);
            }
            if symbol.size != 0 {
                covered = covered.max(offset.saturating_add(symbol.size));
                self.region.boundaries.push(covered as usize);
            }
        }
        self.cuts.dedup();
        self.starts.named.extend(&self.cuts);
    }

    fn anchor_before(&self, offset: u64) -> u64 {
        self.anchors[..self.anchors.partition_point(|&anchor| anchor <= offset)].last().copied().unwrap_or(0)
    }

    fn is_in_table(&self, relocation: &Relocation, section: &Section) -> bool {
        let table = self.tables.get(&self.anchor_before(relocation.offset));
        table.is_some_and(|entries| relocation.offset <= section.relocations[entries.end - 1].offset)
    }
}
