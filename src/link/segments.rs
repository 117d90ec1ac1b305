//! The program headers.
//!
//! The segments are read-only data, code, RELRO and writable data. Each starts a page, in memory and in the file, so
//! no page of code holds anything else and RELRO covers whole pages.

use object::elf::{self, ProgramFlags, ProgramType};
use object::write::elf::ProgramHeader;

use super::made::{DYNAMIC, EH_FRAME_INDEX, INTERPRETER};
use super::options::Stack;
use super::output_sections::{OutputSection, Region};
use super::program::Program;
use crate::elf::ENCODER;

pub const PAGE: u64 = 4096;
/// What musl gives each thread, in place of its 128 KiB. glibc and the kernel do not read it.
const THREAD_STACK_SIZE: u64 = 8 << 20;

/// How many there are does not depend on any address. `own_size` is that of all of them.
pub fn program_headers(program: Program, all: &[OutputSection], base: u64, own_size: u64) -> Vec<ProgramHeader> {
    let header = |p_type, p_flags, p_offset, p_filesz, p_memsz, p_align| {
        let address = base + p_offset;
        ProgramHeader { p_type, p_flags, p_offset, p_vaddr: address, p_paddr: address, p_filesz, p_memsz, p_align }
    };
    let span = |kind: ProgramType, flags: ProgramFlags, sections: &[OutputSection]| {
        let start = sections[0].offset;
        let size = |section: &OutputSection| section.offset + section.size - start;
        let in_file = sections.iter().filter(|section| section.kind != elf::SHT_NOBITS).map(size).fold(0, u64::max);
        let in_memory = sections.iter().map(size).fold(0, u64::max);
        header(kind, flags, start, in_file, in_memory, sections.iter().map(|it| it.align).fold(1, u64::max))
    };
    let table = |name: &[u8], kind, flags| {
        let section = all.iter().find(|section| section.is_table && section.name == name)?;
        Some(span(kind, flags, std::slice::from_ref(section)))
    };
    let options = program.options();
    let (read, write) = (elf::PF_R, elf::PF_R | elf::PF_W);

    let mut headers = vec![header(elf::PT_PHDR, read, ENCODER.file_header_size(), own_size, own_size, 8)];
    headers.extend(table(INTERPRETER, elf::PT_INTERP, read));
    let read_only = all.iter().take_while(|section| section.region <= Region::ReadOnly);
    let end = read_only.clone().map(|it| it.offset + it.size).fold(ENCODER.file_header_size() + own_size, u64::max);
    let align = all.iter().filter(|it| it.region != Region::Unloaded).map(|it| it.align).fold(PAGE, u64::max);
    headers.push(header(elf::PT_LOAD, read, 0, end, end, align));

    let mut relro = None;
    for sections in all[read_only.count()..].chunk_by(|a, b| a.region.segment() == b.region.segment()) {
        let load = |flags| ProgramHeader { p_align: PAGE, ..span(elf::PT_LOAD, flags, sections) };
        match sections[0].region.segment() {
            Region::Code => headers.push(load(read | elf::PF_X)),
            Region::Data => headers.push(load(write)),
            Region::ThreadData if sections.iter().any(|section| section.kind != elf::SHT_NOBITS) => {
                // The loader protects only whole pages. With nothing to write there, they start out protected.
                let unpadded = load(write);
                let start = unpadded.p_offset / PAGE * PAGE;
                let size = (unpadded.p_offset + unpadded.p_filesz).next_multiple_of(PAGE) - start;
                let is_written = program.has_dynamic_section()
                    || options.omits_relro
                    || program.has_own_start_up()
                    || all.iter().any(|section| section.kind == elf::SHT_RELA);
                headers.push(header(elf::PT_LOAD, if is_written { write } else { read }, start, size, size, PAGE));
                relro = Some(header(elf::PT_GNU_RELRO, read, start, size, size, 1));
            }
            _ => {}
        }
    }
    headers.extend(table(DYNAMIC, elf::PT_DYNAMIC, write));
    for sections in all.chunk_by(|a, b| a.region.is_thread_local() && b.region.is_thread_local()) {
        match sections[0].region {
            Region::Notes => headers.push(span(elf::PT_NOTE, read, sections)),
            Region::ThreadData | Region::ThreadZeros => headers.push(span(elf::PT_TLS, read, sections)),
            _ => {}
        }
    }
    headers.extend(table(EH_FRAME_INDEX, elf::PT_GNU_EH_FRAME, read));
    let access = if options.stack == Stack::Executable { write | elf::PF_X } else { write };
    headers.push(ProgramHeader {
        p_vaddr: 0,
        p_paddr: 0,
        ..header(elf::PT_GNU_STACK, access, 0, 0, options.stack_size.unwrap_or(THREAD_STACK_SIZE), 16)
    });
    headers.extend(relro.filter(|_| !options.omits_relro));
    headers
}
