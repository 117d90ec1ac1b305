//! The output's bytes: copies the pieces in, applies their relocations, and adds the symbols and the headers.

use object::elf;
use object::write::elf::SectionHeader;

use super::errors::Site;
use super::layout::{Layout, OutputSection, Region};
use super::markers::Marker;
use super::model::{Definition, Link, PieceId, Source, Target, TargetId, Usage};
use super::plan::{self, Origin, Value};
use super::tables::{GOT, Tables};
use super::{dynamic, thread_locals};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::elf::{ENCODER, FileWriter, SymbolEntry, SymbolSection, SymbolTable};

const INT3: u8 = 0xcc;
const NOP: u8 = 0x90;

pub struct Image<'l, 'a> {
    pub link: &'l Link<'a>,
    pub layout: &'l Layout<'a>,
    bytes: Vec<u8>,
}

impl<'l, 'a> Image<'l, 'a> {
    pub fn new(link: &'l Link<'a>, layout: &'l Layout<'a>) -> Self {
        let mut image = Self { link, layout, bytes: vec![0; layout.file_size as usize] };
        image.bytes[layout.code_pages.start as usize..layout.code_pages.end as usize].fill(INT3);
        for section in layout.sections.iter().filter(|section| section.kind != elf::SHT_NOBITS) {
            // Each of these is one function, which runs on from one object's part into the next.
            if section.region == Region::Code && matches!(section.name, b".init" | b".fini") {
                image.bytes[section.offset as usize..][..section.size as usize].fill(NOP);
            }
            for &piece in &section.pieces {
                let data = &link.pieces[piece].data;
                let (start, rest) = image.contents(piece).split_at_mut(data.len());
                start.copy_from_slice(data);
                if section.region == Region::Code {
                    rest.fill(0);
                }
            }
        }
        image
    }

    pub fn contents(&mut self, piece: PieceId) -> &mut [u8] {
        let section = self.layout.section_of(piece);
        let offset = section.offset + self.layout.address(piece) - section.address;
        &mut self.bytes[offset as usize..][..self.link.pieces[piece].size as usize]
    }

    /// A 32-bit displacement in something that the linker made.
    pub fn distance(from: u64, to: u64) -> Result<[u8; 4]> {
        let too_far =
            |_| Diagnostic::new(ErrorKind::Limit, "the code and the tables that go with it span more than 2 GiB");
        Ok(i32::try_from(to.wrapping_sub(from) as i64).map_err(too_far)?.to_le_bytes())
    }

    pub fn relocate(&mut self, tables: &Tables) -> Result<()> {
        let link = self.link;
        for (piece, contents) in link.live_pieces() {
            let Source::Input(object, _) = contents.source else { continue };
            for relocation in thread_locals::surviving_relocations(link, piece) {
                self.apply(tables, Site { piece, object, relocation })?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, tables: &Tables, site: Site) -> Result<()> {
        let link = self.link;
        let (plan, target) = (plan::plan(link, site)?, site.target(link));
        let value = if link.is_dropped(&link.targets[target]) {
            // Debuggers take zero for code that is gone, but in these lists it would mark the end.
            u64::from(matches!(link.pieces[site.piece].output_name, b".debug_ranges" | b".debug_loc"))
        } else {
            let origin = match plan.origin {
                Origin::Zero => 0,
                Origin::Field => self.layout.address(site.piece) + plan.offset,
                Origin::Got => self.marker(Marker::Start(GOT)).1,
            };
            let no_slot =
                || site.error(link, ErrorKind::Unsupported, "a section that is not loaded cannot use the GOT");
            let value = self.evaluate(tables, plan.value, target).ok_or_else(no_slot)?;
            value.wrapping_add_signed(plan.addend).wrapping_sub(origin)
        };
        let size = plan.field.size();
        if !plan.field.holds(value) {
            let reason = format!("{} does not fit in the reference's {} bits", value as i64, 8 * size);
            return Err(site.error(link, ErrorKind::Link, reason).help("allocate very large arrays at run time"));
        }
        let contents = self.contents(site.piece);
        if let Some((start, code)) = plan.rewrite {
            contents[start as usize..][..code.len()].copy_from_slice(&code);
        }
        contents[plan.offset as usize..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        Ok(())
    }

    /// `None` if it is an entry that the GOT does not have.
    pub fn evaluate(&self, tables: &Tables, value: Value, id: TargetId) -> Option<u64> {
        let target = &self.link.targets[id];
        let place = |(piece, offset)| self.layout.address(piece) + offset;
        Some(match value {
            // A tool that reads the file sees where a relative relocation will point.
            Value::Address | Value::ImportedAddress | Value::AtLoad(elf::R_X86_64_RELATIVE) => self.address(target),
            Value::AtLoad(_) => 0,
            Value::Callee => place(target.plt?),
            Value::Slot(slot) => place(tables.slot(slot, id)?),
            Value::Got => self.marker(Marker::Start(GOT)).1,
            Value::Size => target.size,
            Value::ThreadOffset if matches!(target.definition, Definition::Undefined) => 0,
            Value::ThreadOffset => self.address(target).wrapping_sub(self.layout.thread_pointer),
            Value::BlockOffset => self.block_offset(target),
        })
    }

    /// The address that the program knows the target by.
    pub fn address(&self, target: &Target) -> u64 {
        match target.plt {
            Some((plt, offset)) if target.plt_is_address => self.layout.address(plt) + offset,
            _ => self.definition(target).1,
        }
    }

    pub fn block_offset(&self, target: &Target) -> u64 {
        match self.definition(target) {
            (SymbolSection::Undefined, _) => 0,
            (_, address) => address.wrapping_sub(self.layout.thread_block.start),
        }
    }

    /// Where in this image the target is defined.
    pub fn definition(&self, target: &Target) -> (SymbolSection, u64) {
        match (&target.definition, target.copy) {
            (&Definition::Piece { piece, offset }, _) => self.inside(piece, offset),
            (_, Some(copy)) => self.inside(copy, 0),
            (&Definition::Absolute(value), _) => (SymbolSection::Absolute, value),
            (&Definition::Marker(marker), _) => self.marker(marker),
            (Definition::Undefined | Definition::Import(_), None) => (SymbolSection::Undefined, 0),
        }
    }

    fn inside(&self, piece: PieceId, offset: u64) -> (SymbolSection, u64) {
        (SymbolSection::Index(self.layout.header_of(piece)), self.layout.address(piece).wrapping_add(offset))
    }

    fn marker(&self, marker: Marker) -> (SymbolSection, u64) {
        let layout = self.layout;
        let at =
            |section: &OutputSection, address| (SymbolSection::Index(layout.header_of(section.pieces[0])), address);
        let end_of = |last: Region| {
            let mut sections = layout.sections.iter();
            sections.rfind(|it| it.region <= last && it.region != Region::ThreadZeros).map(|it| at(it, it.end()))
        };
        let place = match marker {
            Marker::Header => None,
            Marker::CodeEnd => end_of(Region::Code),
            Marker::DataEnd => end_of(Region::Data),
            Marker::End => end_of(Region::Zeros),
            Marker::ThreadBlock => layout.sections.iter().find(|it| it.flags.contains(elf::SHF_TLS)).map(|section| {
                // An executable's code has been rewritten to count from the thread pointer.
                at(section, if self.link.is_shared() { layout.thread_block.start } else { layout.thread_pointer })
            }),
            Marker::Start(name) => layout.section(name).map(|section| at(section, section.address)),
            Marker::Stop(name) => layout.section(name).map(|section| at(section, section.end())),
        };
        place.unwrap_or((SymbolSection::Index(1), layout.base))
    }

    fn symbol(&self, target: &Target) -> SymbolEntry {
        let (section, address) = self.definition(target);
        let is_external = matches!(target.definition, Definition::Undefined | Definition::Import(_));
        let binding = match target.usage {
            _ if !target.is_global() => elf::STB_LOCAL,
            Usage::Weak if is_external => elf::STB_WEAK,
            _ if is_external => elf::STB_GLOBAL,
            _ => target.binding,
        };
        SymbolEntry {
            kind: target.kind,
            binding,
            visibility: target.visibility,
            section,
            value: if target.kind == elf::STT_TLS { self.block_offset(target) } else { address },
            size: if section == SymbolSection::Undefined { 0 } else { target.size },
        }
    }

    pub fn dynamic_symbol(&self, target: &Target) -> SymbolEntry {
        let symbol = self.symbol(target);
        match target.plt {
            // The loader takes the value of an undefined function as its address, for all but calls.
            Some((plt, offset)) if target.plt_is_address => {
                let (section, value) = self.inside(plt, offset);
                let section = if target.is_exported { section } else { SymbolSection::Undefined };
                SymbolEntry { kind: elf::STT_FUNC, section, value, size: 0, ..symbol }
            }
            _ => symbol,
        }
    }

    fn symbol_table(&self) -> SymbolTable {
        let is_listed = |target: &&Target| match target.definition {
            Definition::Undefined | Definition::Import(_) => target.usage != Usage::Unused && target.is_global(),
            _ => {
                let is_label = target.binding == elf::STB_LOCAL && target.name.starts_with(b".L");
                !target.name.is_empty() && target.kind != elf::STT_SECTION && !is_label && !self.link.is_dropped(target)
            }
        };
        let mut table = SymbolTable::default();
        for globals in [false, true] {
            for target in self.link.targets.iter().filter(|target| target.is_global() == globals).filter(is_listed) {
                table.add(target.name, self.symbol(target));
            }
        }
        table
    }

    fn section_header(&self, section: &OutputSection) -> SectionHeader {
        let index_of = |name| self.layout.section(name).map_or(0, |it| self.layout.header_of(it.pieces[0]));
        let (sh_link, sh_entsize) = match section.kind {
            elf::SHT_DYNSYM => (index_of(dynamic::STRINGS), ENCODER.sym_size()),
            elf::SHT_DYNAMIC => (index_of(dynamic::STRINGS), ENCODER.dyn_size()),
            elf::SHT_GNU_VERNEED => (index_of(dynamic::STRINGS), 0),
            elf::SHT_GNU_HASH => (index_of(dynamic::SYMBOLS), 0),
            elf::SHT_GNU_VERSYM => (index_of(dynamic::SYMBOLS), 2),
            elf::SHT_RELA => (index_of(dynamic::SYMBOLS), ENCODER.rel_size(true)),
            elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => (0, 8),
            _ => (0, 0),
        };
        SectionHeader {
            sh_name: 0,
            sh_type: section.kind,
            sh_flags: section.flags,
            sh_addr: section.address,
            sh_offset: section.offset,
            sh_size: section.size,
            sh_link,
            sh_info: self.link.pieces[section.pieces[0]].info,
            sh_addralign: section.align,
            sh_entsize,
        }
    }

    pub fn finish(mut self, entry: Option<TargetId>) -> Vec<u8> {
        let mut file = FileWriter::new(std::mem::take(&mut self.bytes));
        for section in &self.layout.sections {
            file.describe(section.name, self.section_header(section));
        }
        if !self.link.options.strip {
            file.append_symbols(self.symbol_table());
        }
        let kind = if self.link.is_movable() { elf::ET_DYN } else { elf::ET_EXEC };
        file.finish(kind, entry.map_or(0, |entry| self.address(&self.link.targets[entry])), &self.layout.segments)
    }
}
