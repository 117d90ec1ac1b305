//! A static program has no loader. If it is position-independent or has IFUNCs, a stub runs before `_start` and applies
//! its relocations, which are all `RELATIVE` or `IRELATIVE`.

use object::elf;

use super::liveness::starts_in_runtime;
use super::made::{Made, Role, Shape};
use super::program::Program;
use super::tables::{Tables, distance};
use crate::base::Result;

pub const NAME: &[u8] = b"_relocate_self";

/// It leaves `rsp` and `rdx` as the kernel set them.
#[rustfmt::skip]
pub const CODE: [u8; 63] = [
    0x49, 0x89, 0xd5,             //       mov  %rdx, %r13
    0x4c, 0x8d, 0x25, 0, 0, 0, 0, //       lea  address_zero(%rip), %r12
    0x48, 0x8d, 0x1d, 0, 0, 0, 0, //       lea  table(%rip), %rbx
    0x4c, 0x8d, 0x35, 0, 0, 0, 0, //       lea  table_end(%rip), %r14
    0x48, 0x8b, 0x43, 0x10,       // next: mov  r_addend(%rbx), %rax
    0x4c, 0x01, 0xe0,             //       add  %r12, %rax
    0x83, 0x7b, 0x08, 0x25,       //       cmpl $R_X86_64_IRELATIVE, r_info(%rbx)
    0x75, 0x02,                   //       jne  put
    0xff, 0xd0,                   //       call *%rax
    0x48, 0x8b, 0x0b,             // put:  mov  r_offset(%rbx), %rcx
    0x49, 0x89, 0x04, 0x0c,       //       mov  %rax, (%r12,%rcx)
    0x48, 0x83, 0xc3, 0x18,       //       add  $24, %rbx
    0x4c, 0x39, 0xf3,             //       cmp  %r14, %rbx
    0x72, 0xe1,                   //       jb   next
    0x4c, 0x89, 0xea,             //       mov  %r13, %rdx
    0xe9, 0, 0, 0, 0,             //       jmp  _start
];

/// Where the instructions with a displacement end, in their order above.
const DISPLACEMENT_ENDS: [usize; 4] = [10, 17, 24, CODE.len()];

pub fn is_needed(program: Program, tables: &Tables) -> bool {
    let is_ours = |entry| !program.options().trusts_start_up || starts_in_runtime(program.graph, entry);
    !program.live.is_dynamic
        && (program.live.is_movable || !program.has_own_start_up())
        && tables.relocation_count() != 0
        && program.live.entry.is_some_and(is_ours)
}

pub fn pieces<'a>(is_needed: bool) -> Vec<Made<'a>> {
    let shape = Shape::new(elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, 16, CODE.len() as u64);
    Vec::from_iter(is_needed.then(|| Made { bytes: &CODE, ..Made::joining(Role::Stub, b".text", shape) }))
}

/// Fills in the displacements of the stub at `address`.
pub fn write(code: &mut [u8], address: u64, table: std::ops::Range<u64>, start: u64) -> Result<()> {
    for (end, to) in DISPLACEMENT_ENDS.into_iter().zip([0, table.start, table.end, start]) {
        code[end - 4..end].copy_from_slice(&distance(address + end as u64, to)?);
    }
    Ok(())
}
