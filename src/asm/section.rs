//! Sections while they are being filled, and the directives that choose among them.

use std::ops::Range;

use bstr::ByteSlice;
use object::elf::{self, SectionFlags};

use super::cursor::Cursor;
use super::expression::Expression;
use super::{Assembler, Outcome};
use crate::obj::{self, SectionId, SymbolId};

/// A place: after so many fixed bytes and so many gaps.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub section: SectionId,
    pub bytes: usize,
    pub gaps: usize,
}

/// Something whose size only layout can tell.
pub struct Gap {
    pub at: usize,
    pub filling: Filling,
    pub span: Range<usize>,
}

pub enum Filling {
    /// `jmp`, or the `jcc` with this condition code.
    Jump {
        condition: Option<u8>,
        target: Expression,
        is_long: bool,
    },
    /// Without a byte, code is padded with no-operations.
    Align {
        align: u64,
        byte: Option<u8>,
        most: u64,
    },
    Repeat {
        count: Expression,
        unit: Vec<u8>,
    },
    Leb128 {
        value: Expression,
        is_signed: bool,
    },
}

/// Bytes that hold an expression's value.
pub struct Fixup {
    pub at: Mark,
    pub size: usize,
    pub value: Expression,
    pub usage: Usage,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Plain,
    /// The processor extends its sign.
    Signed,
    /// It counts from the end of its instruction, which lies `to_end` bytes from its own start. `got` is the relocation
    /// for `@GOTPCREL`, which tells the linker how it may rewrite the instruction.
    Relative {
        to_end: usize,
        got: elf::RelocationType,
    },
    /// The last bytes of a jump or a call.
    Branch,
}

#[derive(Default)]
pub struct Section {
    /// Its data are the fixed bytes.
    pub header: obj::Section<'static>,
    pub group: Option<SymbolId>,
    pub gaps: Vec<Gap>,
    /// The total size of the first so many gaps. It is empty before layout.
    pub growth: Vec<u64>,
}

/// Name, group and subsection.
pub type SectionKey = (Vec<u8>, Option<SymbolId>, i64);

impl Section {
    pub fn offset(&self, mark: Mark) -> u64 {
        mark.bytes as u64 + self.growth[mark.gaps]
    }

    pub fn distance(&self, from: Mark, to: Mark) -> Option<i64> {
        match self.growth.is_empty() {
            true => (from.gaps == to.gaps).then(|| to.bytes as i64 - from.bytes as i64),
            false => Some(self.offset(to) as i64 - self.offset(from) as i64),
        }
    }
}

const TYPES: [(&str, elf::SectionType); 7] = [
    ("progbits", elf::SHT_PROGBITS),
    ("unwind", elf::SHT_PROGBITS),
    ("nobits", elf::SHT_NOBITS),
    ("note", elf::SHT_NOTE),
    ("init_array", elf::SHT_INIT_ARRAY),
    ("fini_array", elf::SHT_FINI_ARRAY),
    ("preinit_array", elf::SHT_PREINIT_ARRAY),
];

impl Assembler {
    pub(super) fn mark(&self) -> Mark {
        let section = &self.sections[self.current];
        Mark { section: self.current, bytes: section.header.data.len(), gaps: section.gaps.len() }
    }

    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.sections[self.current].header.data.to_mut().extend_from_slice(bytes);
    }

    pub(super) fn put_gap(&mut self, filling: Filling) {
        let gap = Gap { at: self.mark().bytes, filling, span: self.span.clone() };
        self.sections[self.current].gaps.push(gap);
    }

    /// Says that some of the bytes that come next hold a value.
    pub(super) fn fix(&mut self, offset: usize, size: usize, value: Expression, usage: Usage) {
        let at = Mark { bytes: self.mark().bytes + offset, ..self.mark() };
        self.fixups.push(Fixup { at, size, value, usage, span: self.span.clone() });
    }

    pub(super) fn put_value(&mut self, size: usize, value: Expression) {
        self.fix(0, size, value, Usage::Plain);
        self.put(&[0; 8][..size]);
    }

    pub(super) fn align(&mut self, align: u64, byte: Option<u8>, most: u64) -> Outcome<()> {
        if !align.is_power_of_two() || align > 1 << 28 {
            return Err(format!("an alignment must be a power of two up to 2^28, but this is {align}"));
        }
        let header = &mut self.sections[self.current].header;
        header.align = header.align.max(align);
        self.put_gap(Filling::Align { align, byte, most });
        Ok(())
    }

    /// Goes on in a section, which has what its name implies if it is new.
    pub(super) fn enter(&mut self, name: &[u8], group: Option<SymbolId>, subsection: i64) {
        let id = *self.section_ids.entry((name.to_vec(), group, subsection)).or_insert_with(|| {
            let (kind, flags) = obj::Section::implied_by(name).unwrap_or((elf::SHT_PROGBITS, SectionFlags(0)));
            let header = obj::Section { name: name.to_vec().into(), kind, flags, align: 1, ..obj::Section::default() };
            self.sections.push(Section { header, group, ..Section::default() })
        });
        self.previous = std::mem::replace(&mut self.current, id);
    }

    /// Gives `false` for any other directive.
    pub(super) fn section_directive(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<bool> {
        match word {
            ".text" | ".data" | ".bss" => {
                let subsection = if cursor.is_done() { 0 } else { self.constant(cursor)? };
                self.enter(word.as_bytes(), None, subsection);
            }
            ".subsection" => {
                let (subsection, section) = (self.constant(cursor)?, &self.sections[self.current]);
                let (name, obj::Section { kind, flags, .. }) = (section.header.name.to_vec(), &section.header);
                let like = (*kind, *flags);
                self.enter(&name, section.group, subsection);
                let header = &mut self.sections[self.current].header;
                (header.kind, header.flags) = like;
            }
            ".section" => self.section(cursor)?,
            ".pushsection" => {
                self.section_stack.push((self.current, self.previous));
                self.section(cursor)?;
            }
            ".popsection" => {
                (self.current, self.previous) = self.section_stack.pop().ok_or("no `.pushsection` comes before this")?
            }
            ".previous" => std::mem::swap(&mut self.current, &mut self.previous),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `NAME, "FLAGS", @TYPE, ENTRY_SIZE, GROUP, comdat`
    fn section(&mut self, cursor: &mut Cursor) -> Outcome<()> {
        let name = match cursor.peek() {
            Some(b'"') => cursor.string()?,
            _ => cursor.take_while(|byte| !b", ".contains(&byte)).to_vec(),
        };
        if name.is_empty() || name.contains(&0) {
            return Err("a section's name cannot be empty or hold a zero byte".into());
        }
        let letters = if cursor.eat(",") { cursor.string()? } else { Vec::new() };
        let mut flags = SectionFlags(0);
        for &letter in letters.iter().filter(|letter| !b"G?".contains(letter)) {
            flags |= obj::Section::flag(letter)
                .ok_or_else(|| format!("the section flag `{}` is not supported", letter.escape_ascii()))?;
        }
        let kind = cursor.eat(",").then(|| {
            let _ = cursor.eat("@") || cursor.eat("%");
            let name = cursor.name()?;
            let found = TYPES.iter().find(|(spelling, _)| spelling.as_bytes() == name);
            found.map(|&(_, kind)| kind).ok_or_else(|| format!("`{}` is no type of section", name.as_bstr()))
        });
        if letters.contains(&b'M') {
            cursor.expect(",")?;
            self.constant(cursor)?;
        }
        let mut group = self.sections[self.current].group.filter(|_| letters.contains(&b'?'));
        if letters.contains(&b'G') {
            cursor.expect(",")?;
            group = Some(self.symbols.named(&cursor.name()?));
            if !(cursor.eat(",") && cursor.eat_word("comdat")) {
                return Err(cursor.expected("`, comdat`"));
            }
        }
        self.enter(&name, group, 0);
        let header = &mut self.sections[self.current].header;
        header.flags |= flags;
        header.kind = kind.transpose()?.unwrap_or(header.kind);
        Ok(())
    }
}
