//! What relocations need beside their own fields: the GOT, the PLT, copies of imported variables, and the dynamic
//! relocations.
//!
//! Everything is bound at load, so there is one GOT, all of it RELRO, and a PLT entry is a single jump.

use object::elf::{self, RelocationType};
use object::write::elf::Rel;
use rustc_hash::FxHashMap;

use super::errors::Site;
use super::image::Image;
use super::model::{Address, Definition, Import, Link, Piece, PieceId, Source, State, Target, TargetId, Usage};
use super::plan::{self, Slot, Value};
use super::sections::{MAX_ALIGN, RELRO_DATA};
use super::thread_locals;
use crate::base::{ErrorKind, Result};
use crate::elf::ENCODER;

pub const GOT: &[u8] = b".got";
/// The dynamic relocations of a program with no dynamic section, which are those of its IFUNCs.
pub const STATIC_RELOCATIONS: &[u8] = b".rela.iplt";

const WORD: u64 = 8;
/// `jmp *slot(%rip)` and a two-byte `nop`, which is the form that binutils and gdb give the name `function@plt`.
const PLT_ENTRY: [u8; 8] = [0xff, 0x25, 0, 0, 0, 0, 0x66, 0x90];

pub struct Tables {
    got: PieceId,
    /// The offset of each entry of the GOT.
    slots: FxHashMap<(Slot, Option<TargetId>), u64>,
    /// The words of the GOT that the linker knows.
    constants: Vec<(u64, Value, TargetId)>,
    plt: PieceId,
    plt_entries: Vec<TargetId>,
    /// By library and address.
    copies: FxHashMap<(usize, u64), PieceId>,
    relocations: Vec<DynamicRelocation>,
    pub relocation_table: Option<PieceId>,
}

struct DynamicRelocation {
    piece: PieceId,
    offset: u64,
    kind: RelocationType,
    target: Option<TargetId>,
    addend: i64,
}

impl Tables {
    pub fn build(link: &mut Link) -> Result<Self> {
        let unused =
            |name, flags| Piece { state: State::Unused, flags, ..Piece::table(name, elf::SHT_PROGBITS, WORD, 0) };
        let mut tables = Self {
            got: link.pieces.push(Piece { is_relro: true, ..unused(GOT, elf::SHF_ALLOC | elf::SHF_WRITE) }),
            slots: FxHashMap::default(),
            constants: Vec::new(),
            plt: link.pieces.push(unused(b".plt", elf::SHF_ALLOC | elf::SHF_EXECINSTR)),
            plt_entries: Vec::new(),
            copies: FxHashMap::default(),
            relocations: Vec::new(),
            relocation_table: None,
        };
        for piece in link.pieces.indices() {
            if let Piece { source: Source::Input(object, _), state: State::Live, .. } = link.pieces[piece]
                && link.pieces[piece].is_loaded()
            {
                for relocation in thread_locals::surviving_relocations(link, piece) {
                    tables.provide_for(link, Site { piece, object, relocation })?;
                }
            }
        }
        tables.copy_aliases(link);

        // The loader is quickest with the relative ones first, and an IFUNC's resolver may rely on all the others.
        let order = |kind| (kind != elf::R_X86_64_RELATIVE, kind == elf::R_X86_64_IRELATIVE);
        tables.relocations.sort_by_key(|relocation| order(relocation.kind));
        if !tables.relocations.is_empty() {
            let name = if link.has_dynamic_section() { b".rela.dyn" } else { STATIC_RELOCATIONS };
            let size = tables.relocations.len() as u64 * ENCODER.rel_size(true);
            tables.relocation_table = Some(link.pieces.push(Piece::table(name, elf::SHT_RELA, WORD, size)));
        }
        Ok(tables)
    }

    pub fn count(&self, kind: RelocationType) -> usize {
        self.relocations.iter().filter(|relocation| relocation.kind == kind).count()
    }

    fn provide_for(&mut self, link: &mut Link, site: Site) -> Result<()> {
        let plan = plan::plan(link, site)?;
        let id = site.target(link);
        // An IFUNC's symbol is its resolver. A PLT entry stands for whatever that picks.
        if link.targets[id].kind == elf::STT_GNU_IFUNC && link.address_of(&link.targets[id]) == Address::InImage {
            self.add_plt_entry(link, id);
            link.targets[id].plt_is_address = true;
        }
        match plan.value {
            Value::Callee => self.add_plt_entry(link, id),
            Value::ImportedAddress if link.targets[id].kind == elf::STT_FUNC => {
                self.add_plt_entry(link, id);
                link.targets[id].plt_is_address = true;
            }
            Value::ImportedAddress => self.add_copy(link, site)?,
            Value::Slot(slot) => self.add_slot(link, slot, id),
            Value::AtLoad(kind) => {
                let (offset, addend) = (plan.offset, plan.addend);
                self.relocations.push(DynamicRelocation { piece: site.piece, offset, kind, target: Some(id), addend });
                let piece = &mut link.pieces[site.piece];
                if !piece.flags.contains(elf::SHF_WRITE) {
                    (piece.flags, piece.is_relro) = (piece.flags | elf::SHF_WRITE, true);
                    if piece.output_name == b".rodata" {
                        piece.output_name = RELRO_DATA;
                    }
                }
            }
            Value::Address | Value::Got | Value::Size | Value::ThreadOffset | Value::BlockOffset => {}
        }
        Ok(())
    }

    fn add_plt_entry(&mut self, link: &mut Link, id: TargetId) {
        if link.targets[id].plt.is_none() {
            link.targets[id].plt = Some((self.plt, grow(&mut link.pieces[self.plt], PLT_ENTRY.len() as u64)));
            self.plt_entries.push(id);
            self.add_slot(link, Slot::Callee, id);
        }
    }

    fn key(slot: Slot, target: TargetId) -> (Slot, Option<TargetId>) {
        (slot, Some(target).filter(|_| slot != Slot::Module))
    }

    /// The entry as a piece and an offset, if a loaded piece asked for it.
    pub fn slot(&self, slot: Slot, target: TargetId) -> Option<(PieceId, u64)> {
        Some((self.got, *self.slots.get(&Self::key(slot, target))?))
    }

    fn add_slot(&mut self, link: &mut Link, slot: Slot, id: TargetId) {
        let key @ (_, target) = Self::key(slot, id);
        if self.slots.contains_key(&key) {
            return;
        }
        use Value::AtLoad;
        let words: &[Option<Value>] = match (slot, link.address_of(&link.targets[id])) {
            (Slot::Address, Address::Dynamic) => &[Some(AtLoad(elf::R_X86_64_GLOB_DAT))],
            (Slot::Address, Address::InImage) if link.is_movable() => &[Some(AtLoad(elf::R_X86_64_RELATIVE))],
            (Slot::Address, _) => &[Some(Value::Address)],
            (Slot::Callee, Address::Dynamic) => &[Some(AtLoad(elf::R_X86_64_JUMP_SLOT))],
            (Slot::Callee, _) => &[Some(AtLoad(elf::R_X86_64_IRELATIVE))],
            (Slot::ThreadOffset, Address::InImage | Address::Constant) if !link.is_shared() => {
                &[Some(Value::ThreadOffset)]
            }
            (Slot::ThreadOffset, _) => &[Some(AtLoad(elf::R_X86_64_TPOFF64))],
            (Slot::ModuleAndOffset, Address::Dynamic) => {
                &[Some(AtLoad(elf::R_X86_64_DTPMOD64)), Some(AtLoad(elf::R_X86_64_DTPOFF64))]
            }
            (Slot::ModuleAndOffset, _) => &[Some(AtLoad(elf::R_X86_64_DTPMOD64)), Some(Value::BlockOffset)],
            (Slot::Module, _) => &[Some(AtLoad(elf::R_X86_64_DTPMOD64)), None],
            (Slot::Descriptor, _) => &[Some(AtLoad(elf::R_X86_64_TLSDESC)), None],
        };
        self.slots.insert(key, link.pieces[self.got].size);
        for &word in words {
            let offset = grow(&mut link.pieces[self.got], WORD);
            match word {
                Some(AtLoad(kind)) => {
                    self.relocations.push(DynamicRelocation { piece: self.got, offset, kind, target, addend: 0 });
                }
                Some(value) => self.constants.push((offset, value, id)),
                None => {}
            }
        }
    }

    /// Code that takes a variable to be near needs it moved into the executable. The library then uses that copy too.
    fn add_copy(&mut self, link: &mut Link, site: Site) -> Result<()> {
        let id = site.target(link);
        let &Import { library: index, export } =
            link.targets[id].import().expect("an executable's targets are imports");
        if export.is_protected || export.size == 0 {
            let what = if export.is_protected { "is protected" } else { "has no type or size" };
            let reason = format!("it {what}, so it cannot be copied out of its library");
            return Err(site.error(link, ErrorKind::Link, reason).help("compile with `-fPIC`"));
        }
        let library = &link.libraries[index];
        let piece = *self.copies.entry((index, export.address)).or_insert_with(|| {
            let align = library.alignment(&export).min(MAX_ALIGN);
            let is_relro = library.is_read_only(&export);
            let (name, kind) = if is_relro { (RELRO_DATA, elf::SHT_PROGBITS) } else { (&b".bss"[..], elf::SHT_NOBITS) };
            link.pieces.push(Piece { is_relro, ..Piece::zeros(name, kind, elf::SHF_WRITE, align, 0) })
        });
        // Of several names for one address, a later one may cover more.
        if export.size > link.pieces[piece].size {
            link.pieces[piece].size = export.size;
            let kind = elf::R_X86_64_COPY;
            self.relocations.push(DynamicRelocation { piece, offset: 0, kind, target: Some(id), addend: 0 });
        }
        link.targets[id].copy = Some(piece);
        Ok(())
    }

    /// A library must find the copy under each of its names: glibc writes `__environ`, and programs read `environ`.
    fn copy_aliases(&self, link: &mut Link) {
        for (index, library) in link.libraries.iter().enumerate() {
            if !self.copies.keys().any(|&(owner, _)| owner == index) {
                continue;
            }
            for export in library.variables_at(|address| self.copies.contains_key(&(index, address))) {
                let copy = self.copies[&(index, export.address)];
                let alias = || Target::new(export.name, export.kind, export.size, Definition::Undefined);
                let id = *link.globals.entry(export.name).or_insert_with(|| link.targets.push(alias()));
                let target = &mut link.targets[id];
                let is_free = match &target.definition {
                    Definition::Import(import) => import.library == index,
                    Definition::Undefined => target.usage == Usage::Unused,
                    _ => false,
                };
                if is_free && export.size <= link.pieces[copy].size {
                    let definition = Definition::Import(Box::new(Import { library: index, export }));
                    *target = Target { definition, usage: Usage::Strong, copy: Some(copy), ..alias() };
                }
            }
        }
    }

    pub fn write(&self, image: &mut Image) -> Result<()> {
        let (link, layout) = (image.link, image.layout);
        for &(offset, value, target) in &self.constants {
            let value = image.evaluate(self, value, target).expect("a word of the GOT needs no other entry");
            image.contents(self.got)[offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
        for (index, &target) in self.plt_entries.iter().enumerate() {
            let offset = index * PLT_ENTRY.len();
            let slot = layout.address(self.got) + self.slots[&Self::key(Slot::Callee, target)];
            let mut entry = PLT_ENTRY;
            entry[2..6].copy_from_slice(&Image::distance(layout.address(self.plt) + offset as u64 + 6, slot)?);
            image.contents(self.plt)[offset..][..entry.len()].copy_from_slice(&entry);
        }
        let Some(table) = self.relocation_table else { return Ok(()) };
        let mut bytes = Vec::with_capacity(link.pieces[table].size as usize);
        for &DynamicRelocation { piece, offset, kind, target, addend } in &self.relocations {
            let (r_sym, value) = match (target.map(|id| &link.targets[id]), kind) {
                (Some(target), elf::R_X86_64_RELATIVE) => (0, image.address(target)),
                (Some(target), elf::R_X86_64_IRELATIVE) => (0, image.definition(target).1),
                (Some(target), _) if link.address_of(target) == Address::Dynamic => (target.dynamic_index, 0),
                (None, _) | (_, elf::R_X86_64_DTPMOD64) => (0, 0),
                (Some(target), _) => (0, image.block_offset(target)),
            };
            let (r_offset, r_addend) = (layout.address(piece) + offset, addend.wrapping_add_unsigned(value));
            ENCODER.relocation(&mut bytes, true, &Rel { r_offset, r_sym, r_type: kind, r_addend });
        }
        image.contents(table).copy_from_slice(&bytes);
        Ok(())
    }
}

/// Returns the offset of the new bytes.
fn grow(piece: &mut Piece, size: u64) -> u64 {
    piece.state = State::Live;
    piece.size += size;
    piece.size - size
}
