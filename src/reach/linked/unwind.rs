//! What `.eh_frame` says of a file's functions: where each starts and ends, and what an unwinder runs for it. `strip`
//! leaves it in.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DwEhPe, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection,
};
use object::LittleEndian as LE;
use object::elf::PT_GNU_EH_FRAME;
use object::read::elf::ProgramHeader;

use super::file::{File, damaged};
use crate::base::Result;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Default)]
pub struct Unwinding {
    pub functions: Vec<Range<u64>>,
    /// The routines that are named outright. The usual way is through a word of data, which is found like any other.
    pub personalities: Vec<u64>,
    /// Stretches of code, each with where an exception that leaves a call there lands.
    pub landing_pads: Vec<(Range<u64>, u64)>,
    /// The tables themselves, which hold every function's address and call none.
    pub tables: Vec<Range<u64>>,
}

pub fn read(file: &File) -> Result<Unwinding> {
    let mut unwinding = Unwinding::default();
    unwinding.add_all(file).map_err(|error| damaged(file.name, format!("in its unwind tables, {error}")))?;
    Ok(unwinding)
}

impl Unwinding {
    fn add_all(&mut self, file: &File) -> gimli::Result<()> {
        let mut frames = file.sections(|name, _, _| name == b".eh_frame").pop();
        let mut count = usize::MAX;
        if let Some(index) = file.segments.iter().find(|segment| segment.p_type(LE) == PT_GNU_EH_FRAME) {
            let address = index.p_vaddr(LE);
            self.tables.push(address..address.saturating_add(index.p_filesz(LE)));
            if frames.is_none() && index.p_filesz(LE) > 0 {
                let bases = BaseAddresses::default().set_eh_frame_hdr(address);
                let index = EhFrameHdr::new(file.at(address), LittleEndian).parse(&bases, 8)?;
                frames = Some(index.eh_frame_ptr().direct()?..u64::MAX);
                // Nothing need mark the end.
                count = index.table().map_or(0, |table| table.iter(&bases).take_while(|it| it.is_ok()).count());
            }
        }
        let Some(Range { start, end }) = frames else { return Ok(()) };
        let bytes = file.at(start);
        let section = EhFrame::new(&bytes[..bytes.len().min((end - start) as usize)], LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(start);
        let mut entries = section.entries(&bases);
        let mut size = 0;
        while count > 0
            && let Some(entry) = entries.next()?
        {
            let entry = match entry {
                CieOrFde::Fde(entry) => entry.parse(EhFrame::cie_from_offset)?,
                CieOrFde::Cie(common) => {
                    self.personalities.extend(common.personality().and_then(|routine| routine.direct().ok()));
                    continue;
                }
            };
            (count, size) = (count - 1, entry.offset() + 4 + entry.entry_len());
            // glibc's entry for a signal's return starts one byte early, inside another instruction.
            if !entry.is_signal_trampoline() {
                self.functions.push(entry.initial_address()..entry.end_address());
            }
            if let Some(Pointer::Direct(table @ 1..)) = entry.lsda() {
                // Another language may keep something else here, and then has its landing pads in the function.
                _ = self.add_landing_pads(file, entry.initial_address(), table);
            }
        }
        self.tables.push(start..start.saturating_add(size as u64));
        Ok(())
    }

    /// Reads the call-site table of the Itanium C++ ABI's language-specific data.
    fn add_landing_pads(&mut self, file: &File, function: u64, table: u64) -> gimli::Result<()> {
        let mut bytes = EndianSlice::new(file.at(table), LittleEndian);
        let base = match DwEhPe(bytes.read_u8()?) {
            gimli::DW_EH_PE_omit => function,
            encoding if encoding.application() == gimli::DW_EH_PE_pcrel => {
                value(&mut bytes, encoding)?.wrapping_add(table + 1)
            }
            encoding => value(&mut bytes, encoding)?,
        };
        if DwEhPe(bytes.read_u8()?) != gimli::DW_EH_PE_omit {
            bytes.skip_leb128()?;
        }
        let (encoding, size) = (DwEhPe(bytes.read_u8()?), bytes.read_uleb128()?);
        let mut sites = bytes.split(size as usize)?;
        while !sites.is_empty() && self.landing_pads.len() < file.bytes.len() {
            let start = function.wrapping_add(value(&mut sites, encoding)?);
            let (length, pad) = (value(&mut sites, encoding)?, value(&mut sites, encoding)?);
            sites.skip_leb128()?;
            self.landing_pads.extend((pad != 0).then(|| (start..start.saturating_add(length), base.wrapping_add(pad))));
        }
        Ok(())
    }
}

fn value(bytes: &mut Bytes, encoding: DwEhPe) -> gimli::Result<u64> {
    match encoding.format() {
        gimli::DW_EH_PE_uleb128 => bytes.read_uleb128(),
        gimli::DW_EH_PE_udata4 => bytes.read_u32().map(u64::from),
        gimli::DW_EH_PE_sdata4 => bytes.read_i32().map(|value| value as u64),
        gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => bytes.read_u64(),
        _ => Err(gimli::Error::UnknownPointerEncoding(encoding)),
    }
}
