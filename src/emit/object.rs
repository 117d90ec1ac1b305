//! A module as a relocatable object.
//!
//! Everything gets its offset before any byte is written. Each section is thus allocated once, as zeroed memory that
//! long runs of zeros never touch.

mod templates;

use bstr::ByteSlice;
use indexmap::IndexMap;
use object::elf;
use rustc_hash::FxHashMap;

use self::templates::Templates;
use super::sections::{self, CODE_PADDING, Plan};
use super::{Settings, compile_all, definitions, groups};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, Sources};
use crate::dwarf::{self, Fallback, Lines, PlacedCode};
use crate::ir::{self, Binding, Cell, Data, DataItem, Definition, Module, Stub, Visibility};
use crate::obj::{Assembled, Code, CodeTarget, Object, Relocation, SectionId, Symbol, SymbolId, SymbolPlace};
use crate::x64;

/// Code reaches data with 32-bit displacements, so no more of a section could be of use.
const MOST_STORED_BYTES: u64 = 1 << 31;
const ADDRESS_SIZE: u64 = 8;

/// The object borrows its names from the module.
pub fn object<'a>(module: &'a Module, sources: &Sources, settings: &Settings) -> Result<Object<'a>> {
    let definitions = definitions(module);
    let plan = Plan::new(module, &definitions)?;
    let backend_settings = x64::Settings { positions: settings.debug_info, ..settings.backend };
    // Boxed, so that putting the results in order moves little.
    let compile = |backend: &mut x64::Backend, id| backend.compile(module, id, &backend_settings).map(Box::new);
    let codes = compile_all(module, &definitions, settings.threads, compile)?;

    let mut builder = Builder::new(module, plan);
    let (outside_functions, mut templates) = (templates::assemble_all(module)?, Templates::default());
    let pieces = builder.lay_out(&definitions, &codes, &outside_functions, &mut templates)?;
    builder.allocate(&pieces);
    let mut functions = Vec::with_capacity(codes.len());
    for piece in pieces {
        match piece {
            Piece::Code(piece) => functions.push(builder.write_code(piece)),
            Piece::Data(data, spot) => builder.write_data(data, spot),
        }
    }
    templates.write(&mut builder);
    builder.write_personalities();
    let symbols = std::mem::take(&mut builder.symbol_ids);
    let mut object = builder.finish();
    templates.finish(&mut object);
    dwarf::add_eh_frame(&mut object, &functions)?;
    if settings.debug_info {
        dwarf::add_debug_info(
            &mut object,
            module,
            &symbols,
            &functions,
            &Lines::new(module, sources, Fallback::InputLines),
        )?;
    }
    Ok(object)
}

#[derive(Clone, Copy)]
struct Spot {
    section: SectionId,
    offset: u64,
}

impl Spot {
    fn plus(self, bytes: u64) -> Spot {
        Spot { offset: self.offset + bytes, ..self }
    }
}

/// What has its place, and is yet to be written there.
enum Piece<'a> {
    Code(CodePiece<'a>),
    Data(&'a Data, Spot),
}

struct CodePiece<'a> {
    id: ir::SymbolId,
    code: &'a Code,
    start: Spot,
    constants: Option<Spot>,
    jump_tables: Option<Spot>,
    exception_table: Option<Spot>,
}

#[derive(Clone, Default)]
struct SectionState {
    /// All from here on is zeros, and is not stored.
    stored_size: u64,
    /// The gaps that alignment left, if the section is executable.
    padding: Vec<std::ops::Range<usize>>,
    symbol: Option<SymbolId>,
}

struct Builder<'a> {
    module: &'a Module,
    plan: Plan<'a>,
    states: IndexVec<SectionId, SectionState>,
    symbols: IndexVec<SymbolId, Symbol<'a>>,
    /// An undefined symbol gets one only when something refers to it, so optimized-away calls import nothing.
    symbol_ids: IndexVec<ir::SymbolId, Option<SymbolId>>,
    /// The word that holds each personality routine's address.
    personalities: IndexMap<ir::SymbolId, Spot>,
}

impl<'a> Builder<'a> {
    fn new(module: &'a Module, plan: Plan<'a>) -> Self {
        Self {
            module,
            states: IndexVec::filled(SectionState::default(), plan.sections.len()),
            plan,
            symbols: IndexVec::with_capacity(module.symbols.len()),
            symbol_ids: IndexVec::filled(None, module.symbols.len()),
            personalities: IndexMap::new(),
        }
    }

    /// Gives each definition its place and its symbol.
    fn lay_out<'p>(
        &mut self,
        definitions: &[ir::SymbolId],
        codes: &'p [Box<Code>],
        outside_functions: &'p FxHashMap<ir::SymbolId, Assembled>,
        templates: &mut Templates<'p>,
    ) -> Result<Vec<Piece<'p>>>
    where
        'a: 'p,
    {
        let module = self.module;
        let mut codes = codes.iter();
        let mut pieces = Vec::with_capacity(definitions.len());
        for &id in definitions {
            let symbol = &module.symbols[id];
            let (spot, size) = match (&symbol.definition, self.plan.homes[id]) {
                (Definition::Data(data), None) => {
                    self.add_symbol(id, SymbolPlace::Common { align: data.align.into() }, data.size());
                    continue;
                }
                (Definition::Assembly(_), _) => {
                    templates.lay_out(self, id, &outside_functions[&id], None)?;
                    continue;
                }
                (_, None) => continue,
                (Definition::Data(data), Some(home)) => {
                    let spot =
                        self.reserve(home, data.size(), self.plan.align(home, data), sections::filled_size(data));
                    pieces.push(Piece::Data(data, spot));
                    (spot, data.size())
                }
                (_, Some(home)) => {
                    let piece = self.lay_out_code(id, codes.next().expect("every function was compiled"), home);
                    let extent = (piece.start, piece.code.bytes.len() as u64);
                    for (offset, template) in &piece.code.templates {
                        templates.lay_out(self, id, template, Some(piece.start.plus((*offset).into())))?;
                    }
                    pieces.push(Piece::Code(piece));
                    extent
                }
            };
            self.check_size(spot.section, symbol)?;
            self.add_symbol(id, SymbolPlace::Section { section: spot.section, offset: spot.offset }, size);
        }
        for &id in definitions {
            if let Definition::Alias { .. } = module.symbols[id].definition {
                self.add_alias(id)?;
            }
        }
        Ok(pieces)
    }

    fn lay_out_code<'p>(&mut self, id: ir::SymbolId, code: &'p Code, home: SectionId) -> CodePiece<'p>
    where
        'a: 'p,
    {
        let symbol = &self.module.symbols[id];
        // An unwinder looks up the byte before a return address, and tests for a signal's frame only if no function
        // has that byte.
        if let Definition::Stub(Stub::SignalReturn) = symbol.definition {
            let gap = self.reserve(home, 1, 1, 1).offset as usize;
            self.states[home].padding.push(gap..gap + 1);
        }
        let size = code.bytes.len() as u64;
        let start = self.reserve(home, size, code.align, size);
        let constants = self.reserve_in(sections::CONSTANTS, symbol, code.constants.len() as u64, code.constants_align);
        let tables_size = code.jump_tables.len() as u64 * ADDRESS_SIZE;
        let jump_tables = self.reserve_in(sections::RELOCATED_CONSTANTS, symbol, tables_size, ADDRESS_SIZE as u32);
        let exception_table = code.exception_table.as_ref().and_then(|table| {
            if let Some(routine) = table.personality.filter(|routine| !self.personalities.contains_key(routine)) {
                let section = self.plan.shared(sections::RELOCATED_CONSTANTS);
                self.states.as_vec_mut().resize_with(self.plan.sections.len(), SectionState::default);
                let cell = self.reserve(section, ADDRESS_SIZE, ADDRESS_SIZE as u32, ADDRESS_SIZE);
                self.personalities.insert(routine, cell);
            }
            self.reserve_in(sections::EXCEPTION_TABLES, symbol, table.bytes.len() as u64, 4)
        });
        CodePiece { id, code, start, constants, jump_tables, exception_table }
    }

    /// Makes room in a section that exists only if something needs it.
    fn reserve_in(&mut self, name: &'static [u8], owner: &'a ir::Symbol, size: u64, align: u32) -> Option<Spot> {
        (size > 0).then(|| {
            let section = self.plan.named(name.into(), owner);
            self.states.as_vec_mut().resize_with(self.plan.sections.len(), SectionState::default);
            self.reserve(section, size, align, size)
        })
    }

    /// Makes room for `size` bytes, of which all but the first `filled_size` are zeros.
    fn reserve(&mut self, id: SectionId, size: u64, align: u32, filled_size: u64) -> Spot {
        let (section, state) = (&mut self.plan.sections[id], &mut self.states[id]);
        let align = u64::from(align.max(1));
        let offset = section.size.next_multiple_of(align);
        if offset > section.size && section.flags.contains(elf::SHF_EXECINSTR) {
            state.padding.push(section.size as usize..offset as usize);
            state.stored_size = offset;
        }
        if filled_size > 0 {
            state.stored_size = offset + filled_size;
        }
        section.size = offset + size;
        section.align = section.align.max(align);
        Spot { section: id, offset }
    }

    fn check_size(&self, id: SectionId, last: &ir::Symbol) -> Result<()> {
        let section = &self.plan.sections[id];
        if section.kind == elf::SHT_NOBITS || section.size <= MOST_STORED_BYTES {
            return Ok(());
        }
        let message = format!("`${}` makes section `{}` larger than 2 GiB", last.name, section.name.as_bstr());
        let help = "data that is all zeros takes no room in the file: fill in the rest when the program starts";
        Err(Diagnostic::new(ErrorKind::Limit, message).at(last.position).help(help))
    }

    fn add_symbol(&mut self, id: ir::SymbolId, place: SymbolPlace, size: u64) -> SymbolId {
        let symbol = &self.module.symbols[id];
        let added = self.symbols.push(Symbol {
            name: symbol.name.as_slice().into(),
            kind: self.plan.symbol_kind(id, symbol),
            binding: match symbol.binding {
                Binding::Local => elf::STB_LOCAL,
                Binding::Global => elf::STB_GLOBAL,
                Binding::Weak => elf::STB_WEAK,
            },
            visibility: match symbol.visibility {
                Visibility::Default | Visibility::Interposable => elf::STV_DEFAULT,
                Visibility::Protected => elf::STV_PROTECTED,
                Visibility::Hidden => elf::STV_HIDDEN,
            },
            place,
            size,
            position: symbol.position,
        });
        self.symbol_ids[id] = Some(added);
        added
    }

    fn add_alias(&mut self, alias: ir::SymbolId) -> Result<()> {
        let (target, distance) = sections::resolve_alias(self.module, alias)?;
        let target = self.symbol(target);
        let Symbol { place: SymbolPlace::Section { section, offset }, size, kind, .. } = self.symbols[target] else {
            let alias = &self.module.symbols[alias];
            let message = format!("the alias `${}` must lead to a label in a section", alias.name);
            return Err(Diagnostic::new(ErrorKind::Invalid, message).at(alias.position));
        };
        let place = SymbolPlace::Section { section, offset: offset.wrapping_add_signed(distance) };
        let added = self.add_symbol(alias, place, size.saturating_sub(distance as u64));
        self.symbols[added].kind = kind;
        Ok(())
    }

    fn symbol(&mut self, id: ir::SymbolId) -> SymbolId {
        self.symbol_ids[id].unwrap_or_else(|| self.add_symbol(id, SymbolPlace::Undefined, 0))
    }

    fn section_symbol(&mut self, section: SectionId) -> SymbolId {
        *self.states[section].symbol.get_or_insert_with(|| self.symbols.push(Symbol::for_section(section)))
    }

    fn allocate(&mut self, pieces: &[Piece]) {
        let mut relocations = IndexVec::<SectionId, _>::filled(0, self.states.len());
        for piece in pieces {
            if let Piece::Code(CodePiece { code, start, .. }) = piece {
                relocations[start.section] += code.relocations.len();
            }
        }
        for ((section, state), count) in self.plan.sections.iter_mut().zip(self.states.iter()).zip(relocations) {
            section.relocations.to_mut().reserve(count);
            let mut bytes = vec![0; state.stored_size as usize];
            for gap in &state.padding {
                bytes[gap.clone()].fill(CODE_PADDING);
            }
            section.data = bytes.into();
        }
    }

    fn write(&mut self, spot: Spot, bytes: &[u8]) {
        let data = self.plan.sections[spot.section].data.to_mut();
        data[spot.offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn relocate(&mut self, spot: Spot, kind: elf::RelocationType, symbol: SymbolId, addend: i64) {
        self.plan.sections[spot.section].relocations.to_mut().push(Relocation {
            offset: spot.offset,
            kind,
            symbol,
            addend,
        });
    }

    /// What a field holds if no linker could change it: the distance to a local function in its own section.
    fn fixed_distance(&self, field: Spot, kind: elf::RelocationType, target: SymbolId, addend: i64) -> Option<i32> {
        let target = &self.symbols[target];
        let SymbolPlace::Section { section, offset } = target.place else { return None };
        let is_fixed = section == field.section
            && (target.binding, target.kind) == (elf::STB_LOCAL, elf::STT_FUNC)
            && matches!(kind, elf::R_X86_64_PLT32 | elf::R_X86_64_PC32);
        (offset as i64).checked_add(addend - field.offset as i64).filter(|_| is_fixed)?.try_into().ok()
    }

    fn write_code<'p>(&mut self, piece: CodePiece<'p>) -> PlacedCode<'p> {
        let CodePiece { id, code, start, constants, jump_tables, exception_table } = piece;
        self.write(start, &code.bytes);
        for relocation in &code.relocations {
            let mut within = |spot: Option<Spot>| {
                let spot = spot.expect("code refers only to constants and tables that it has");
                (self.section_symbol(spot.section), spot.offset as i64)
            };
            let (target, offset) = match relocation.target {
                CodeTarget::Constants => within(constants),
                CodeTarget::JumpTables => within(jump_tables),
                CodeTarget::Symbol(id) => (self.symbol(id), 0),
            };
            let (field, kind) = (start.plus(relocation.offset.into()), elf::RelocationType(relocation.kind));
            match self.fixed_distance(field, kind, target, relocation.addend + offset) {
                Some(distance) => self.write(field, &distance.to_le_bytes()),
                None => self.relocate(field, kind, target, relocation.addend + offset),
            }
        }
        if let Some(spot) = constants {
            self.write(spot, &code.constants);
        }
        let section = self.section_symbol(start.section);
        if let Some(tables) = jump_tables {
            for (index, &case) in (0..).zip(&code.jump_tables) {
                let case = start.plus(case.into()).offset as i64;
                self.relocate(tables.plus(index * ADDRESS_SIZE), elf::R_X86_64_64, section, case);
            }
        }
        let mut personality = None;
        if let Some((spot, table)) = exception_table.zip(code.exception_table.as_ref()) {
            self.write(spot, &table.bytes);
            for &(offset, info) in &table.types {
                let info = self.symbol(info);
                self.relocate(spot.plus(offset.into()), elf::R_X86_64_GOTPCREL, info, 0);
            }
            personality = table.personality.map(|routine| self.personalities[&routine]);
        }
        let [exception_table, personality] = [exception_table, personality]
            .map(|spot| spot.map(|spot| (self.section_symbol(spot.section), spot.offset)));
        PlacedCode { id, code, section, offset: start.offset, exception_table, personality }
    }

    fn write_data(&mut self, data: &Data, mut spot: Spot) {
        for item in &data.items {
            match *item {
                DataItem::Bytes(ref bytes) if !sections::is_zeros(item) => self.write(spot, bytes),
                DataItem::Bytes(_) | DataItem::Zeros(_) => {}
                DataItem::Address { cell, symbol, offset } | DataItem::Relative { cell, symbol, offset } => {
                    let kind = match (item, cell) {
                        (DataItem::Relative { .. }, Cell::I64) => elf::R_X86_64_PC64,
                        (DataItem::Relative { .. }, _) => elf::R_X86_64_PC32,
                        (_, Cell::I8) => elf::R_X86_64_8,
                        (_, Cell::I16) => elf::R_X86_64_16,
                        (_, Cell::I32 | Cell::F32) => elf::R_X86_64_32,
                        (_, Cell::I64 | Cell::F64) => elf::R_X86_64_64,
                        (_, Cell::F80 | Cell::V128 | Cell::V256) => unreachable!("no address is so wide"),
                    };
                    let symbol = self.symbol(symbol);
                    self.relocate(spot, kind, symbol, offset);
                }
            }
            spot = spot.plus(item.size());
        }
    }

    fn write_personalities(&mut self) {
        for (routine, cell) in std::mem::take(&mut self.personalities) {
            let routine = self.symbol(routine);
            self.relocate(cell, elf::R_X86_64_64, routine, 0);
            self.plan.sections[cell.section].relocations.to_mut().sort_by_key(|relocation| relocation.offset);
        }
    }

    fn finish(mut self) -> Object<'a> {
        let groups = groups::gather(&self.plan.groups, &mut self.symbols);
        Object { name: Object::COMPILED.into(), sections: self.plan.sections, symbols: self.symbols, groups }
    }
}
