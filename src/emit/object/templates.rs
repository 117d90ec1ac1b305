//! Adds what templates of assembly made to the object: their sections, their labels and their relocations.

use object::elf::{self, SectionFlags, SectionType};
use rustc_hash::FxHashMap;

use super::{Builder, SectionState, Spot};
use crate::asm::Instance;
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result};
use crate::ir::{self, Binding, Definition, Module};
use crate::obj::{Assembled, Group, Object, Section, SectionId, Symbol, SymbolId, SymbolPlace};

/// Templates share a section if all of these agree: the name, the type, the flags, the input and the comdat group.
type Key = (Vec<u8>, SectionType, SectionFlags, u32, Option<Vec<u8>>);

#[derive(Default)]
pub struct Templates<'a> {
    placed: Vec<Placed<'a>>,
    sections: FxHashMap<Key, SectionId>,
    /// The comdat groups that templates name.
    groups: Vec<(Vec<u8>, SectionId)>,
}

struct Placed<'a> {
    assembled: &'a Assembled,
    /// Where each of its sections went. An empty one that nothing needs goes nowhere.
    spots: IndexVec<SectionId, Option<Spot>>,
}

/// What the assembly outside functions becomes.
pub fn assemble_all(module: &Module) -> Result<FxHashMap<ir::SymbolId, Assembled>> {
    let assembled = module.symbols.entries().filter_map(|(id, symbol)| {
        let Definition::Assembly(own) = &symbol.definition else { return None };
        Some(Instance::of_module(own).assemble().map(|it| (id, it)).map_err(|error| error.at(symbol.position)))
    });
    assembled.collect()
}

impl<'p> Templates<'p> {
    /// Makes room for a template, and defines its labels. `code` is where it lies within its function.
    pub fn lay_out(
        &mut self,
        builder: &mut Builder,
        owner: ir::SymbolId,
        assembled: &'p Assembled,
        code: Option<Spot>,
    ) -> Result<()> {
        let object = &assembled.object;
        let has_label = |id| {
            object.symbols.iter().any(|it| matches!(it.place, SymbolPlace::Section { section, .. } if section == id))
        };
        let spots = object.sections.entries().map(|(id, section)| match code {
            Some(_) if id == Assembled::CODE => code,
            _ if id == Assembled::CODE && section.size == 0 && !has_label(id) => None,
            _ => {
                let home = self.home(builder, owner, object, id);
                Some(builder.reserve(home, section.size, section.align as u32, section.data.len() as u64))
            }
        });
        let placed = Placed { assembled, spots: spots.collect() };
        for (symbol, &id) in object.symbols.iter().zip(assembled.symbols.iter()) {
            let Some(id) = id.filter(|_| symbol.place != SymbolPlace::Undefined) else { continue };
            let shared = &builder.module.symbols[id];
            let Definition::Label { owner: definer } = shared.definition else { continue };
            match (builder.symbol_ids[id], shared.binding == Binding::Weak) {
                (None, is_weak) if is_weak || definer == owner => {
                    let added = builder.add_symbol(id, placed.place(symbol.place), symbol.size);
                    builder.symbols[added].kind = symbol.kind;
                }
                (Some(_), false) if definer == owner && symbol.binding != elf::STB_WEAK => {
                    let error = Diagnostic::new(ErrorKind::Invalid, format!("`{}` is defined twice", shared.name));
                    return Err(error.at(shared.position).help("a label with a number, such as `1:`, can be repeated"));
                }
                _ => {}
            }
        }
        self.placed.push(placed);
        Ok(())
    }

    fn home(&mut self, builder: &mut Builder, owner: ir::SymbolId, object: &Object, id: SectionId) -> SectionId {
        let (owner, section) = (&builder.module.symbols[owner], &object.sections[id]);
        let group = object.groups.iter().find(|group| group.sections.contains(&id));
        let signature = group.map(|group| object.symbols[group.signature].name.to_vec());
        // What describes a function must go when the function does.
        let inherited = owner.group.as_ref().map(|group| group.as_slice()).filter(|_| signature.is_none());
        let key = (
            section.name.to_vec(),
            section.kind,
            section.flags,
            owner.input,
            signature.clone().or(inherited.map(Vec::from)),
        );
        *self.sections.entry(key).or_insert_with_key(|(name, ..)| {
            let like =
                Section { name: name.clone().into(), kind: section.kind, flags: section.flags, ..Section::default() };
            let home = builder.plan.add_apart(Section { align: 1, input: owner.input, ..like }, inherited);
            builder.states.as_vec_mut().resize_with(builder.plan.sections.len(), SectionState::default);
            self.groups.extend(signature.map(|signature| (signature, home)));
            home
        })
    }

    /// Comes after the functions have been written.
    pub fn write(&self, builder: &mut Builder) {
        for placed in &self.placed {
            for (section, spot) in placed.assembled.object.sections.iter().zip(placed.spots.iter()) {
                let Some(spot) = *spot else { continue };
                if !section.data.is_empty() {
                    builder.write(spot, &section.data);
                }
                for relocation in section.relocations.iter().copied() {
                    let (symbol, offset) = placed.target(builder, relocation.symbol, relocation.kind);
                    builder.relocate(
                        spot.plus(relocation.offset),
                        relocation.kind,
                        symbol,
                        offset.wrapping_add(relocation.addend),
                    );
                }
            }
        }
    }

    pub fn finish(self, object: &mut Object) {
        if self.placed.is_empty() {
            return;
        }
        object.sections.iter_mut().for_each(|section| section.relocations.to_mut().sort_by_key(|it| it.offset));
        // A label whose template was never reached is left to the linker to miss.
        let missing =
            object.symbols.iter_mut().filter(|it| it.place == SymbolPlace::Undefined && it.binding == elf::STB_LOCAL);
        missing.for_each(|symbol| symbol.binding = elf::STB_GLOBAL);
        for (name, section) in self.groups {
            let known = object.symbols.entries().find(|(_, symbol)| *symbol.name == *name).map(|(id, _)| id);
            let own = || Symbol { name: name.into(), kind: elf::STT_NOTYPE, ..Symbol::for_section(section) };
            let signature = known.unwrap_or_else(|| object.symbols.push(own()));
            match object.groups.iter_mut().find(|group| group.signature == signature) {
                Some(group) => group.sections.push(section),
                None => object.groups.push(Group { signature, sections: [section][..].into() }),
            }
        }
    }
}

impl Placed<'_> {
    fn place(&self, place: SymbolPlace) -> SymbolPlace {
        let SymbolPlace::Section { section, offset } = place else { return place };
        let spot = self.spots[section].expect("a section with a label has a place");
        SymbolPlace::Section { section: spot.section, offset: spot.offset.wrapping_add(offset) }
    }

    /// The object's symbol for one of the template's, and the distance from that.
    fn target(&self, builder: &mut Builder, id: SymbolId, kind: elf::RelocationType) -> (SymbolId, i64) {
        let symbol = &self.assembled.object.symbols[id];
        let is_address = matches!(
            kind,
            elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_X86_64_PC32 | elf::R_X86_64_PC64
        );
        match (self.assembled.symbols[id], self.place(symbol.place)) {
            (Some(shared), _) => (builder.symbol(shared), 0),
            (None, SymbolPlace::Section { section, offset }) if is_address && symbol.kind != elf::STT_GNU_IFUNC => {
                (builder.section_symbol(section), offset as i64)
            }
            (None, place) => (builder.symbols.push(Symbol { place, ..symbol.clone() }), 0),
        }
    }
}
