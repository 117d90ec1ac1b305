//! Makes room for what relocations need: the GOT, the PLT, copies of imported variables, and the dynamic relocations.
//!
//! When everything is bound at load there is one GOT, all of it RELRO, and a PLT entry is a single jump. Lazy binding
//! has the psABI's longer entries, which jump through a writable GOT of their own.

use indexmap::IndexMap;
use object::elf::{self, RelocationType};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::inputs::{ObjectId, PieceId};
use super::made::{GOT, MAX_ALIGN, Made, RELOCATIONS, RELRO_DATA, Role, STATIC_RELOCATIONS, Shape};
use super::program::{Address, Program};
use super::reference::{Slot, Value};
use super::scan::{Entry, LoadTimeField, Needs};
use super::targets::TargetId;
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::symbols::Import;

pub const WORD: u64 = 8;
pub const RELOCATION_SIZE: u64 = 24;
/// The words before the first entry of the lazy GOT: `_DYNAMIC`, and two that the loader fills.
pub const RESERVED_WORDS: u64 = 3;

pub struct Tables<'a> {
    program: Program<'a>,
    pub needs: IndexVec<ObjectId, Needs>,
    pub is_lazy: bool,
    got_size: u64,
    /// The offset of each entry of the GOT.
    slots: FxHashMap<(Slot, Option<TargetId>), u64>,
    /// The words of the GOT that the linker knows.
    pub constants: Vec<(u64, Value, TargetId)>,
    /// With whether the entry is the function's address.
    pub plt: IndexMap<TargetId, bool, FxBuildHasher>,
    /// By library and address, the name that covers most of each copied variable.
    pub copies: IndexMap<(usize, u64), (TargetId, Import<'a>), FxBuildHasher>,
    /// All but the objects' `RELATIVE` ones, which come before these, and the lazy ones.
    pub relocations: Vec<DynamicRelocation>,
}

#[derive(Clone, Copy)]
pub struct DynamicRelocation {
    pub holder: Holder,
    pub offset: u64,
    pub kind: RelocationType,
    pub target: Option<TargetId>,
    pub addend: i64,
}

#[derive(Clone, Copy)]
pub enum Holder {
    Input(PieceId),
    Made(Role),
}

impl<'a> Tables<'a> {
    pub fn build(program: Program<'a>, needs: IndexVec<ObjectId, Needs>) -> Self {
        let is_ifunc = |id| program.target(id).kind == elf::STT_GNU_IFUNC;
        let symbolic =
            needs.entries().flat_map(|(object, needs)| needs.symbolic.iter().map(move |field| (object, field)));
        let symbolic = symbolic.map(|(object, &LoadTimeField { section, symbol, offset, addend })| {
            let (holder, target) =
                (Holder::Input(PieceId { object, section }), program.graph.target_id(object, symbol));
            DynamicRelocation { holder, offset, kind: elf::R_X86_64_64, target: Some(target), addend }
        });
        let relocations: Vec<_> = symbolic.collect();
        let entries = || needs.iter().flat_map(|needs| &needs.entries);
        // A resolver runs while the output is relocated, when a lazy entry that it calls would not work yet.
        let has_ifunc = entries().map(|it| it.0).chain(relocations.iter().flat_map(|it| it.target)).any(is_ifunc);
        let mut tables = Self {
            program,
            needs: IndexVec::new(),
            is_lazy: program.options().binds_lazily && program.live.is_dynamic && !has_ifunc,
            got_size: 0,
            slots: FxHashMap::default(),
            constants: Vec::new(),
            plt: IndexMap::default(),
            copies: IndexMap::default(),
            relocations,
        };
        entries().for_each(|&(id, entry)| tables.add(id, entry));
        tables.needs = needs;
        for (&(library, address), &(id, _)) in &tables.copies {
            let (holder, kind) = (Holder::Made(Role::Copy(library, address)), elf::R_X86_64_COPY);
            tables.relocations.push(DynamicRelocation { holder, offset: 0, kind, target: Some(id), addend: 0 });
        }
        // The loader is quickest with the relative ones first, and an IFUNC's resolver may rely on all the others.
        let is_relative = |it: &DynamicRelocation| it.kind == elf::R_X86_64_RELATIVE;
        tables.relocations.sort_by_cached_key(|it| (!is_relative(it), it.target.is_some_and(is_ifunc)));
        tables
    }

    fn add(&mut self, id: TargetId, entry: Entry) {
        match entry {
            Entry::Got(slot) => self.add_slot(slot, id),
            Entry::Plt | Entry::CanonicalPlt => {
                *self.plt.entry(id).or_default() |= entry == Entry::CanonicalPlt;
                if !self.is_lazy {
                    self.add_slot(Slot::Callee, id);
                }
            }
            Entry::Copy => {
                let import =
                    *self.program.graph.targets.import(&self.program.target(id)).expect("only imports are copied");
                let copy = self.copies.entry((import.library, import.export.address)).or_insert((id, import));
                if import.export.size > copy.1.export.size {
                    *copy = (id, import);
                }
            }
        }
    }

    fn key(slot: Slot, target: TargetId) -> (Slot, Option<TargetId>) {
        (slot, Some(target).filter(|_| slot != Slot::Module))
    }

    /// The entry's offset in the GOT, if a loaded piece asked for it.
    pub fn slot(&self, slot: Slot, target: TargetId) -> Option<u64> {
        self.slots.get(&Self::key(slot, target)).copied()
    }

    fn add_slot(&mut self, slot: Slot, id: TargetId) {
        let (program, key @ (_, target)) = (self.program, Self::key(slot, id));
        if self.slots.contains_key(&key) {
            return;
        }
        use Value::AtLoad;
        let words: &[Option<Value>] = match (slot, program.address_of(&program.target(id))) {
            (Slot::Address, Address::Dynamic) => &[Some(AtLoad(elf::R_X86_64_GLOB_DAT))],
            (Slot::Address, Address::InImage) if program.live.is_movable => &[Some(AtLoad(elf::R_X86_64_RELATIVE))],
            (Slot::Address, _) => &[Some(Value::Address)],
            (Slot::Callee, Address::Dynamic) => &[Some(AtLoad(elf::R_X86_64_JUMP_SLOT))],
            (Slot::Callee, _) => &[Some(AtLoad(elf::R_X86_64_IRELATIVE))],
            (Slot::ThreadOffset, Address::InImage | Address::Constant) if !program.is_shared() => {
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
        self.slots.insert(key, self.got_size);
        for &word in words {
            let (holder, offset) = (Holder::Made(Role::Got), self.got_size);
            self.got_size += WORD;
            match word {
                Some(AtLoad(kind)) => {
                    self.relocations.push(DynamicRelocation { holder, offset, kind, target, addend: 0 })
                }
                Some(value) => self.constants.push((offset, value, id)),
                None => {}
            }
        }
    }

    pub fn count(&self, kind: RelocationType) -> usize {
        let in_objects = self.needs.iter().map(|needs| needs.relative.len()).filter(|_| kind == elf::R_X86_64_RELATIVE);
        in_objects.sum::<usize>() + self.relocations.iter().filter(|relocation| relocation.kind == kind).count()
    }

    /// Of those that are not lazy.
    pub fn relocation_count(&self) -> usize {
        self.needs.iter().map(|needs| needs.relative.len()).sum::<usize>() + self.relocations.len()
    }

    pub fn relocation_section(&self) -> &'static [u8] {
        if self.program.has_dynamic_section() { RELOCATIONS } else { STATIC_RELOCATIONS }
    }

    pub fn lazy_count(&self) -> u64 {
        if self.is_lazy { self.plt.len() as u64 } else { 0 }
    }

    /// A lazy PLT starts with an entry that calls the loader.
    pub fn plt_offset(&self, index: usize) -> u64 {
        if self.is_lazy { 16 * (index as u64 + 1) } else { 8 * index as u64 }
    }

    /// The piece with the copy of an import, if it has one that covers it.
    pub fn copy_of(&self, import: &Import) -> Option<Role> {
        let (_, copied) = self.copies.get(&(import.library, import.export.address))?;
        let is_alias = import.export.kind == copied.export.kind && import.export.size <= copied.export.size;
        is_alias.then_some(Role::Copy(import.library, import.export.address))
    }

    pub fn pieces(&self) -> Vec<Made<'a>> {
        let relocations =
            |role, section, count: u64| Made::table(role, section, elf::SHT_RELA, WORD, count * RELOCATION_SIZE);
        let of_object = |(object, needs): (_, &Needs)| {
            relocations(Role::RelativeRelocations(object), self.relocation_section(), needs.relative.len() as u64)
        };
        let mut pieces: Vec<_> = self.needs.entries().map(of_object).collect();
        pieces.push(relocations(Role::OtherRelocations, self.relocation_section(), self.relocations.len() as u64));
        pieces.push(Made::table(Role::Got, GOT, elf::SHT_PROGBITS, WORD, self.got_size).relro());
        if !self.plt.is_empty() {
            let plt = Made::table(Role::Plt, b".plt", elf::SHT_PROGBITS, 16, self.plt_offset(self.plt.len()));
            pieces.push(plt.with_flags(elf::SHF_ALLOC | elf::SHF_EXECINSTR));
        }
        if self.lazy_count() != 0 {
            let got = Made::table(
                Role::LazyGot,
                b".got.plt",
                elf::SHT_PROGBITS,
                WORD,
                WORD * (RESERVED_WORDS + self.lazy_count()),
            );
            pieces.push(got.with_flags(elf::SHF_ALLOC | elf::SHF_WRITE));
            pieces.push(relocations(Role::LazyRelocations, b".rela.plt", self.lazy_count()));
        }
        for (&(index, address), (_, Import { export, .. })) in &self.copies {
            let library = &self.program.graph.inputs.symbols.all_libraries()[index];
            let is_relro = library.is_read_only(export);
            let (name, kind) = if is_relro { (RELRO_DATA, elf::SHT_PROGBITS) } else { (&b".bss"[..], elf::SHT_NOBITS) };
            let shape = Shape::new(
                kind,
                elf::SHF_ALLOC | elf::SHF_WRITE,
                library.alignment(export).min(MAX_ALIGN),
                export.size,
            );
            pieces.push(Made::joining(Role::Copy(index, address), name, Shape { is_relro, ..shape }));
        }
        pieces.retain(|piece| piece.shape.size != 0);
        pieces
    }
}

/// A 32-bit displacement in something that the linker made.
pub fn distance(from: u64, to: u64) -> Result<[u8; 4]> {
    let too_far = |_| Diagnostic::new(ErrorKind::Limit, "the code and the tables that go with it span more than 2 GiB");
    Ok(i32::try_from(to.wrapping_sub(from) as i64).map_err(too_far)?.to_le_bytes())
}
