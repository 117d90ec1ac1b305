//! Writes the bytes that depend on addresses: the inputs' relocated sections, and the tables that serve them.

use gimli::{DW_EH_PE_datarel, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4};
use object::elf::{self, RelocationType};
use object::write::elf::Rel;

use super::addresses::Addresses;
use super::dynamic_symbols::DynamicSymbols;
use super::inputs::{ObjectId, PieceId};
use super::made::{EH_FRAME, Role};
use super::program::Address;
use super::reference::{Origin, Reference, Slot};
use super::sections::Treatment;
use super::tables::{DynamicRelocation, Holder, RESERVED_WORDS, WORD, distance};
use super::targets::{Definition, TargetId};
use super::unwind::CIE_POINTER;
use crate::base::{ErrorKind, Result};
use crate::elf::ENCODER;

impl Addresses<'_> {
    /// Copies an input section to `bytes`, and applies its relocations.
    pub fn write_piece(&self, piece: PieceId, bytes: &mut [u8]) -> Result<()> {
        let (program, address) = (&self.program, self.layout.places[piece].address());
        // The plans must be those that the scan made, which saw the piece as its object has it.
        let original = &program.graph.sections.pieces[piece];
        for span in program.spans(piece) {
            let bytes = &mut bytes[span.offset as usize..][..span.size as usize];
            bytes[..span.data.len()].copy_from_slice(span.data);
            bytes[span.data.len()..].fill(0);
            for &relocation in program.graph.surviving(span.relocations) {
                self.apply(&Reference::new(program, &span, &original.shape, relocation), address + span.offset, bytes)?;
            }
        }
        if original.treatment == Treatment::Frames {
            let records = program.frames.of(piece);
            for (record, function) in records.iter().filter_map(|record| Some((record, record.function?))) {
                let field = record.span.offset as usize + CIE_POINTER;
                let to_cie = field as u32 - records[function.cie as usize].span.offset as u32;
                bytes[field..][..4].copy_from_slice(&to_cie.to_le_bytes());
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn apply(&self, reference: &Reference, address: u64, bytes: &mut [u8]) -> Result<()> {
        let (plan, target) = (reference.plan()?, &reference.target);
        // What a loaded piece refers to is live, unless it was discarded.
        let may_be_dropped = !reference.shape.is_loaded() || target.treatment == Treatment::Discarded;
        let value = if may_be_dropped && self.program.is_dropped(target) {
            self.tombstone(reference, plan.field.size())
        } else {
            let origin = match plan.origin {
                Origin::Zero => 0,
                Origin::Field => address + plan.offset,
                Origin::Got => self.got,
            };
            let no_slot = || reference.fail(ErrorKind::Unsupported, "a section that is not loaded cannot use the GOT");
            self.evaluate(plan.value, reference.id, target, plan.addend).ok_or_else(no_slot)?.wrapping_sub(origin)
        };
        let (offset, size, code) = (plan.offset as usize, plan.field.size(), plan.rewrite.bytes());
        if !plan.field.holds(value) {
            let reason = format!("{} does not fit in the reference's {} bits", value as i64, 8 * size);
            return Err(reference
                .error(&reason)
                .help("allocate very large arrays at run time, or compile with `-mcmodel=medium`"));
        }
        if !code.is_empty() {
            bytes[offset - code.len()..offset].copy_from_slice(code);
        }
        match size {
            4 => bytes[offset..][..4].copy_from_slice(&(value as u32).to_le_bytes()),
            _ => bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]),
        }
        Ok(())
    }

    /// What stands for the address of something that is gone.
    #[cold]
    fn tombstone(&self, reference: &Reference, size: usize) -> u64 {
        let graph = self.program.graph;
        // Debuggers take zero for code that is gone, but in these lists it would mark the end.
        let usual = u64::from(matches!(graph.output_name(reference.span.piece), b".debug_ranges" | b".debug_loc"));
        let Definition::Piece { piece, .. } = reference.target.definition else { return usual };
        let shape = &graph.sections.pieces[piece].shape;
        // Code that starts there and is long enough would claim the addresses of live code.
        let overlaps = shape.is_code() && usual + shape.size > self.layout.base + self.layout.code_pages.start;
        if overlaps && size == 8 && !reference.shape.is_loaded() { 1 << 63 } else { usual }
    }

    pub fn write_got(&self, bytes: &mut [u8]) {
        for &(offset, value, id) in &self.tables.constants {
            let value =
                self.evaluate(value, id, &self.program.target(id), 0).expect("a word of the GOT needs no other entry");
            bytes[offset as usize..][..8].copy_from_slice(&value.to_le_bytes());
        }
    }

    fn lazy_slot(&self, index: usize) -> u64 {
        self.layout.place_of(Role::LazyGot).address() + WORD * (RESERVED_WORDS + index as u64)
    }

    pub fn write_plt(&self) -> Result<Vec<u8>> {
        let (start, mut code) = (self.layout.place_of(Role::Plt).address(), Vec::new());
        let emit = |code: &mut Vec<u8>, opcode: &[u8], to| {
            code.extend(opcode);
            distance(start + code.len() as u64 + 4, to).map(|displacement| code.extend(displacement))
        };
        const JUMP_THROUGH: &[u8] = &[0xff, 0x25];
        if self.tables.is_lazy {
            // Pushes the loader's handle, and jumps to its resolver.
            emit(&mut code, &[0xff, 0x35], self.lazy_slot(0) - 2 * WORD)?;
            emit(&mut code, JUMP_THROUGH, self.lazy_slot(0) - WORD)?;
            code.extend([0x0f, 0x1f, 0x40, 0]);
        }
        for (index, &id) in self.tables.plt.keys().enumerate() {
            if let Some(slot) = self.tables.slot(Slot::Callee, id) {
                // With a two-byte `nop`, this is the form that binutils and gdb give the name `function@plt`.
                emit(&mut code, JUMP_THROUGH, self.got + slot)?;
                code.extend([0x66, 0x90]);
            } else {
                // At first the jump leads to the next instruction, which pushes the relocation's index.
                emit(&mut code, JUMP_THROUGH, self.lazy_slot(index))?;
                code.extend([0x68].into_iter().chain((index as u32).to_le_bytes()));
                emit(&mut code, &[0xe9], start)?;
            }
        }
        Ok(code)
    }

    pub fn write_lazy_got(&self) -> Vec<u8> {
        let reserved = [self.layout.place_of(Role::Dynamic).address(), 0, 0];
        reserved
            .into_iter()
            .chain((0..self.tables.plt.len()).map(|index| self.plt_entry(index) + 6))
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    pub fn write_lazy_relocations(&self, symbols: Option<&DynamicSymbols>, mut bytes: &mut [u8]) {
        for (index, &id) in self.tables.plt.keys().enumerate() {
            encode(&mut bytes, self.lazy_slot(index), elf::R_X86_64_JUMP_SLOT, dynamic_index(symbols, id), 0);
        }
    }

    pub fn write_relative_relocations(&self, object: ObjectId, mut bytes: &mut [u8]) {
        for field in &self.tables.needs[object].relative {
            let id = self.program.graph.target_id(object, field.symbol);
            let address = self.layout.places[PieceId { object, section: field.section }].address() + field.offset;
            encode(
                &mut bytes,
                address,
                elf::R_X86_64_RELATIVE,
                0,
                self.address_plus(id, &self.program.target(id), field.addend),
            );
        }
    }

    pub fn write_other_relocations(&self, symbols: Option<&DynamicSymbols>, mut bytes: &mut [u8]) {
        for &DynamicRelocation { holder, offset, kind, target, addend } in &self.tables.relocations {
            let (symbol, value) = match (target.map(|id| (id, self.program.target(id))), kind) {
                (Some((id, _)), elf::R_X86_64_RELATIVE) => (0, self.address(id)),
                (Some((_, target)), elf::R_X86_64_IRELATIVE) => (0, self.definition(&target).1),
                (Some((id, target)), _) if self.program.address_of(&target) == Address::Dynamic => {
                    (dynamic_index(symbols, id), 0)
                }
                (None, _) | (_, elf::R_X86_64_DTPMOD64) => (0, 0),
                (Some((_, target)), _) => (0, self.block_offset(&target)),
            };
            let place = match holder {
                Holder::Input(piece) => self.layout.places[piece],
                Holder::Made(role) => self.layout.place_of(role),
            };
            encode(&mut bytes, place.address() + offset, kind, symbol, value.wrapping_add_signed(addend));
        }
    }

    /// `.eh_frame_hdr`: each function and its FDE, in order of address.
    pub fn write_frame_index(&self) -> Result<Vec<u8>> {
        let (layout, mut table) = (self.layout, Vec::new());
        for record in self.program.frames.records.iter().flatten() {
            if let (Some(function), piece) = (record.function, record.span.piece) {
                let start = layout.places[PieceId { section: function.section, ..piece }]
                    .address()
                    .wrapping_add(function.offset);
                table.push((start, layout.places[piece].address() + record.span.offset));
            }
        }
        table.sort_unstable();
        let base = layout.place_of(Role::FrameIndex).address();
        let mut bytes =
            vec![1, (DW_EH_PE_pcrel | DW_EH_PE_sdata4).0, DW_EH_PE_udata4.0, (DW_EH_PE_datarel | DW_EH_PE_sdata4).0];
        bytes.extend(distance(base + 4, layout.section(EH_FRAME).map_or(base, |(_, section)| section.address))?);
        bytes.extend((table.len() as u32).to_le_bytes());
        for (function, fde) in table {
            bytes.extend(distance(base, function)?);
            bytes.extend(distance(base, fde)?);
        }
        Ok(bytes)
    }
}

fn dynamic_index(symbols: Option<&DynamicSymbols>, id: TargetId) -> u32 {
    if let (Some(symbols), TargetId::Global(name)) = (symbols, id) { symbols.indices[name] } else { 0 }
}

#[inline]
fn encode(table: &mut &mut [u8], r_offset: u64, r_type: RelocationType, r_sym: u32, addend: u64) {
    ENCODER.relocation(table, true, &Rel { r_offset, r_sym, r_type, r_addend: addend as i64 });
}
