//! A static program has no loader. If it is position-independent or has IFUNCs, a stub runs before `_start` and applies
//! its relocations, which are all `RELATIVE` or `IRELATIVE`.

use object::elf;

use super::image::Image;
use super::model::{Definition, Link, Piece, PieceId, Target, TargetId};
use super::tables::Tables;
use crate::base::Result;

/// It leaves `rsp` and `rdx` as the kernel set them.
#[rustfmt::skip]
const CODE: [u8; 63] = [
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

pub struct Stub {
    piece: PieceId,
    symbol: TargetId,
    table: PieceId,
    start: TargetId,
}

/// Whether the program brings a static libc's start-up code, which resolves IFUNCs and writes to RELRO itself.
pub fn has_own_start_up(link: &Link) -> bool {
    link.global(b"__rela_iplt_start").is_some_and(|target| matches!(target.definition, Definition::Marker(_)))
}

impl Stub {
    pub fn add(link: &mut Link, tables: &Tables) -> Option<Self> {
        if link.is_dynamic() || has_own_start_up(link) && !link.is_movable() {
            return None;
        }
        let (table, start, size) = (tables.relocation_table?, link.entry?, CODE.len() as u64);
        let piece = link.pieces.push(Piece::zeros(b".text", elf::SHT_PROGBITS, elf::SHF_EXECINSTR, 16, size));
        let target = Target::new(b"_relocate_self", elf::STT_FUNC, size, Definition::Piece { piece, offset: 0 });
        Some(Self { piece, symbol: link.targets.push(Target { visibility: elf::STV_HIDDEN, ..target }), table, start })
    }

    /// Returns the new entry point.
    pub fn write(&self, image: &mut Image) -> Result<TargetId> {
        let (link, layout) = (image.link, image.layout);
        let table = layout.address(self.table);
        let addresses = [0, table, table + link.pieces[self.table].size, image.address(&link.targets[self.start])];
        let mut code = CODE;
        for (end, address) in DISPLACEMENT_ENDS.into_iter().zip(addresses) {
            code[end - 4..end].copy_from_slice(&Image::distance(layout.address(self.piece) + end as u64, address)?);
        }
        image.contents(self.piece).copy_from_slice(&code);
        Ok(self.symbol)
    }
}
