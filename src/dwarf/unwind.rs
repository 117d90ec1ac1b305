//! `.eh_frame`: a common entry for each personality, with the frame of a function just called, and a description of
//! each function. The functions' instructions come encoded, so that threads share that work.

use gimli::{DW_EH_PE_indirect, DW_EH_PE_pcrel, DW_EH_PE_sdata4, X86_64};
use object::elf;
use rustc_hash::FxHashMap;

use super::{Place, PlacedCode};
use crate::base::Result;
use crate::obj::{Object, Relocation, Section, Unwind};

/// Every address is four bytes, relative to where it stands.
const POINTER: u8 = DW_EH_PE_pcrel.0 | DW_EH_PE_sdata4.0;
const ENTRY_ALIGN: usize = 8;

#[derive(Default)]
struct Table {
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
}

pub fn add_eh_frame(object: &mut Object<'_>, functions: &[PlacedCode<'_>]) -> Result<()> {
    if functions.is_empty() {
        return Ok(());
    }
    let just_called = [
        Unwind::Cfa { register: X86_64::RSP.0 as u8, offset: 8 },
        Unwind::Saved { register: Unwind::RETURN_ADDRESS, offset: -8 },
    ];
    let just_called = Unwind::encode(just_called.into_iter().map(|step| (0, step)))?;
    let (mut table, mut commons) = (Table::default(), FxHashMap::default());
    table.bytes.reserve(functions.iter().map(|function| 32 + function.code.unwind.len()).sum());
    table.relocations.reserve(functions.len());
    for function in functions {
        let (has_table, personality) =
            (function.exception_table.is_some(), function.exception_table.and(function.personality));
        let common = *commons
            .entry((has_table, personality))
            .or_insert_with(|| table.add_common(has_table, personality, &just_called));
        table.add_description(function, common);
    }
    object.sections.push(Section {
        name: b".eh_frame".into(),
        kind: elf::SHT_PROGBITS,
        flags: elf::SHF_ALLOC,
        align: ENTRY_ALIGN as u64,
        size: table.bytes.len() as u64,
        data: table.bytes.into(),
        relocations: table.relocations.into(),
        ..Section::default()
    });
    Ok(())
}

impl Table {
    /// A CIE. Gives its offset.
    fn add_common(&mut self, has_table: bool, personality: Option<Place>, instructions: &[u8]) -> usize {
        let (start, version, code_align) = (self.open_entry(0), 1, 1);
        self.bytes.extend([version, b'z']);
        self.bytes.extend(has_table.then_some(b'L'));
        self.bytes.extend(personality.map(|_| b'P'));
        self.bytes.extend([b'R', 0, code_align, Unwind::DATA_ALIGN as u8 & 0x7f, Unwind::RETURN_ADDRESS]);
        // The length of what the letters stand for, and then that.
        self.bytes.push(u8::from(has_table) + personality.map_or(0, |_| 5) + 1);
        self.bytes.extend(has_table.then_some(POINTER));
        if let Some(cell) = personality {
            self.bytes.push(POINTER | DW_EH_PE_indirect.0);
            self.add_pointer(cell);
        }
        self.bytes.push(POINTER);
        self.close_entry(start, instructions);
        start
    }

    /// An FDE.
    fn add_description(&mut self, function: &PlacedCode, common: usize) {
        let start = self.open_entry((self.bytes.len() + 4 - common) as u32);
        self.add_pointer((function.section, function.offset));
        self.bytes.extend((function.size() as u32).to_le_bytes());
        self.bytes.push(function.exception_table.map_or(0, |_| 4));
        function.exception_table.into_iter().for_each(|table| self.add_pointer(table));
        self.close_entry(start, &function.code.unwind);
    }

    /// Leaves room for the length. `id` is 0 for a CIE, and for an FDE the distance back to its CIE.
    fn open_entry(&mut self, id: u32) -> usize {
        let start = self.bytes.len();
        self.bytes.extend([0; 4]);
        self.bytes.extend(id.to_le_bytes());
        start
    }

    fn close_entry(&mut self, start: usize, instructions: &[u8]) {
        self.bytes.extend_from_slice(instructions);
        self.bytes.resize(self.bytes.len().next_multiple_of(ENTRY_ALIGN), gimli::DW_CFA_nop.0);
        let length = (self.bytes.len() - start - 4) as u32;
        self.bytes[start..][..4].copy_from_slice(&length.to_le_bytes());
    }

    fn add_pointer(&mut self, (symbol, addend): Place) {
        let offset = self.bytes.len() as u64;
        self.relocations.push(Relocation { offset, kind: elf::R_X86_64_PC32, symbol, addend: addend as i64 });
        self.bytes.extend([0; 4]);
    }
}
