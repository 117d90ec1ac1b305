//! Plans the relocations of the four thread-local access models, and of TLS descriptors.
//!
//! A shared library keeps the model that the compiler chose. An executable's own variables are at known offsets from
//! the thread pointer, and its imports at offsets fixed at load, so there the psABI's instruction sequences are
//! rewritten to the cheapest that will do. A static program has no `__tls_get_addr`, and depends on this.

use object::elf;

use super::program::Address;
use super::reference::{Code, Field, Origin, Plan, Reference, Slot, Value};
use super::targets::Definition;
use crate::base::{Diagnostic, ErrorKind, Result};

/// `mov %fs:0, %rax`
const LOAD_THREAD_POINTER: &[u8] = &[0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0];

/// Also the end of the road for a kind of relocation that the linker does not know.
pub fn plan(reference: &Reference) -> Result<Plan> {
    let Reference { program, shape, target, address, .. } = *reference;
    let is_shared = program.is_shared();
    let is_known = !is_shared && address != Address::Dynamic;
    // Once a local-dynamic sequence is rewritten, what was the block's address is the thread pointer.
    let in_block = if is_shared || !shape.is_code() { Value::BlockOffset } else { Value::ThreadOffset };
    let write = |field, value| Some(reference.write(field, value, Origin::Zero));
    let plan = match reference.relocation.kind {
        elf::R_X86_64_TPOFF32 | elf::R_X86_64_TPOFF64 if is_shared => {
            return Err(
                reference.not_position_independent("only an executable knows its offset from the thread pointer")
            );
        }
        elf::R_X86_64_TPOFF32 | elf::R_X86_64_TPOFF64 | elf::R_X86_64_DTPOFF32 | elf::R_X86_64_DTPOFF64
            if address == Address::Dynamic
                && !target.is_defined_here()
                && (is_shared || target.definition != Definition::Undefined) =>
        {
            let error = reference.error("it is in a shared library, and this access model needs it in the same module");
            return Err(error.help("compile with `-ftls-model=initial-exec`"));
        }
        elf::R_X86_64_TPOFF32 => write(Field::Signed(4), Value::ThreadOffset),
        elf::R_X86_64_TPOFF64 => write(Field::WORD, Value::ThreadOffset),
        elf::R_X86_64_DTPOFF32 => write(Field::Signed(4), in_block),
        elf::R_X86_64_DTPOFF64 => write(Field::WORD, in_block),
        elf::R_X86_64_GOTTPOFF if is_known => {
            load_to_immediate(reference).or_else(|| Some(reference.through(Slot::ThreadOffset)))
        }
        elf::R_X86_64_GOTTPOFF | elf::R_X86_64_CODE_4_GOTTPOFF | elf::R_X86_64_CODE_6_GOTTPOFF => {
            Some(reference.through(Slot::ThreadOffset))
        }
        elf::R_X86_64_TLSGD if is_shared => Some(reference.through(Slot::ModuleAndOffset)),
        elf::R_X86_64_TLSGD => general_dynamic(reference),
        elf::R_X86_64_TLSLD if is_shared => Some(reference.through(Slot::Module)),
        elf::R_X86_64_TLSLD => local_dynamic(reference),
        elf::R_X86_64_GOTPC32_TLSDESC if is_shared => Some(reference.through(Slot::Descriptor)),
        elf::R_X86_64_GOTPC32_TLSDESC => descriptor(reference),
        elf::R_X86_64_TLSDESC_CALL if is_shared => write(Field::Absent, Value::Size),
        elf::R_X86_64_TLSDESC_CALL => descriptor_call(reference),
        _ => return Err(unsupported(reference, "this kind of relocation is not supported")),
    };
    let is_unknown = matches!(target.definition, Definition::Undefined);
    if shape.is_loaded() && !is_unknown && !target.is_thread_local {
        let error = reference.error("the reference is thread-local, and the symbol is not");
        return Err(error.help("declare it the same way everywhere"));
    }
    plan.ok_or_else(|| {
        unsupported(reference, "this form of thread-local access is not supported")
            .help("compile with `-ftls-model=initial-exec`, or without `-mcmodel=large`")
    })
}

fn unsupported(reference: &Reference, reason: &str) -> Diagnostic {
    reference.fail(ErrorKind::Unsupported, reason)
}

/// Replaces the code at `start`, and ends it with a field that gives the offset from the thread pointer: as an
/// immediate if it is known, and otherwise as the displacement of a GOT entry.
fn rewrite(reference: &Reference, start: u64, code: &[&[u8]]) -> Plan {
    let code = Code::join(code);
    let plan = if reference.address == Address::Dynamic {
        reference.through(Slot::ThreadOffset)
    } else {
        // The addend allowed for a displacement counting from the end of its field.
        let addend = reference.relocation.addend.wrapping_add(4);
        Plan { addend, ..reference.write(Field::Signed(4), Value::ThreadOffset, Origin::Zero) }
    };
    Plan { offset: start + code.bytes().len() as u64, rewrite: code, ..plan }
}

/// Replaces the code at `start` with some that refers to nothing.
fn replace(reference: &Reference, start: u64, code: &[&[u8]]) -> Plan {
    Plan { field: Field::Absent, value: Value::Size, ..rewrite(reference, start, code) }
}

/// An instruction with a 64-bit register and a RIP-relative operand: its offset, prefix, opcode and ModRM byte.
fn rip_relative(reference: &Reference) -> Option<(u64, [u8; 3])> {
    reference.code(3).filter(|&(_, [prefix, _, operands])| matches!(prefix, 0x48 | 0x4c) && operands & 0xc7 == 0x05)
}

/// The same register with an immediate. It moves from ModRM's `reg` to its `r/m`, and its high bit from REX.R to REX.B.
fn with_immediate(opcode: u8, [prefix, _, operands]: [u8; 3]) -> [u8; 3] {
    [0x48 | (prefix >> 2 & 1), opcode, 0xc0 | (operands >> 3)]
}

/// `mov` or `add` of `x@gottpoff(%rip)`.
fn load_to_immediate(reference: &Reference) -> Option<Plan> {
    let (start, instruction) = rip_relative(reference)?;
    let opcode = match instruction[1] {
        0x8b => 0xc7,
        0x03 => 0x81,
        _ => return None,
    };
    Some(rewrite(reference, start, &[&with_immediate(opcode, instruction)]))
}

/// `lea x@tlsgd(%rip), %rdi` and a direct or indirect call, padded to 16 bytes.
fn general_dynamic(reference: &Reference) -> Option<Plan> {
    let (start, [0x66, 0x48, 0x8d, 0x3d, _, _, _, _, call @ .., _, _, _, _]) = reference.code::<16>(4)? else {
        return None;
    };
    // `add x@gottpoff(%rip), %rax` or `lea x@tpoff(%rax), %rax`.
    let add = if reference.address == Address::Dynamic { [0x48, 0x03, 0x05] } else { [0x48, 0x8d, 0x80] };
    matches!(call, [0x66, 0x66, 0x48, 0xe8] | [0x66, 0x48, 0xff, 0x15])
        .then(|| rewrite(reference, start, &[LOAD_THREAD_POINTER, &add]))
}

/// `lea x@tlsld(%rip), %rdi` and a direct or indirect call.
fn local_dynamic(reference: &Reference) -> Option<Plan> {
    let (start, prefixes) = match reference.code::<12>(3)? {
        (start, [0x48, 0x8d, 0x3d, _, _, _, _, 0xe8, ..]) => (start, 3),
        (start, [0x48, 0x8d, 0x3d, _, _, _, _, 0xff, 0x15, ..]) => (start, 4),
        _ => return None,
    };
    Some(replace(reference, start, &[&[0x66; 4][..prefixes], LOAD_THREAD_POINTER]))
}

/// `lea x@tlsdesc(%rip), %reg` becomes a `mov` of the offset that the descriptor would have given.
fn descriptor(reference: &Reference) -> Option<Plan> {
    let (start, instruction @ [prefix, 0x8d, operands]) = rip_relative(reference)? else { return None };
    let is_imported = reference.address == Address::Dynamic;
    let load = if is_imported { [prefix, 0x8b, operands] } else { with_immediate(0xc7, instruction) };
    Some(rewrite(reference, start, &[&load]))
}

/// `call *x@tlscall(%rax)` then has nothing to do.
fn descriptor_call(reference: &Reference) -> Option<Plan> {
    let (start, [0xff, 0x10]) = reference.code(0)? else { return None };
    Some(replace(reference, start, &[&[0x66, 0x90]]))
}
