//! A relocation with all that bears on it, and the plan that says what it becomes.

use object::elf::RelocationType;

use super::errors::Site;
use super::graph::Span;
use super::made::Shape;
use super::program::{Address, Program};
use super::sections::Treatment;
use super::targets::{Target, TargetId};
use crate::base::{Diagnostic, ErrorKind};
use crate::obj::Relocation;

/// Put `value + addend - origin` in the field at `offset`, after rewriting the instructions around it.
pub struct Plan {
    /// From the start of the span.
    pub offset: u64,
    pub field: Field,
    pub value: Value,
    pub origin: Origin,
    pub addend: i64,
    /// New bytes, which end where the field starts.
    pub rewrite: Code,
}

#[derive(Clone, Copy, Default)]
pub struct Code {
    bytes: [u8; 15],
    len: u8,
}

impl Code {
    pub fn join(parts: &[&[u8]]) -> Self {
        let mut code = Self::default();
        for part in parts {
            code.bytes[code.len.into()..][..part.len()].copy_from_slice(part);
            code.len += part.len() as u8;
        }
        code
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Address,
    /// The address of an import, which must be given one in the executable: a copy or a PLT entry.
    ImportedAddress,
    /// Where a call goes: the PLT entry if there is one.
    Callee,
    /// The address of an entry of the GOT.
    Slot(Slot),
    Got,
    Size,
    /// From the thread pointer.
    ThreadOffset,
    /// From the start of this module's thread-local block.
    BlockOffset,
    /// Left to a dynamic relocation of this kind.
    AtLoad(RelocationType),
}

/// What an entry of the GOT holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Address,
    /// What a PLT entry jumps to. It differs from the address if that is the PLT entry itself.
    Callee,
    ThreadOffset,
    /// The argument of `__tls_get_addr` for one variable.
    ModuleAndOffset,
    /// The same for the start of this module's block.
    Module,
    Descriptor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Zero,
    Field,
    Got,
}

/// A number of bytes, and how the processor extends them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Absent,
    Signed(u8),
    Unsigned(u8),
    Either(u8),
}

impl Field {
    pub const WORD: Field = Field::Either(8);
    pub const DISPLACEMENT: Field = Field::Signed(4);

    #[inline]
    pub fn size(self) -> usize {
        match self {
            Field::Absent => 0,
            Field::Signed(size) | Field::Unsigned(size) | Field::Either(size) => size.into(),
        }
    }

    #[inline]
    pub fn holds(self, value: u64) -> bool {
        let spare = 64 - 8 * self.size() as u32;
        let as_signed = || (value << spare) as i64 >> spare == value as i64;
        let as_unsigned = || value << spare >> spare == value;
        match self {
            Field::Absent => true,
            Field::Signed(_) => as_signed(),
            Field::Unsigned(_) => as_unsigned(),
            Field::Either(_) => as_signed() || as_unsigned(),
        }
    }
}

pub struct Reference<'l, 'a> {
    pub program: &'l Program<'a>,
    pub span: &'l Span<'a>,
    /// That of the span's piece.
    pub shape: &'l Shape,
    pub relocation: Relocation,
    pub id: TargetId,
    pub target: Target,
    pub address: Address,
}

impl<'l, 'a> Reference<'l, 'a> {
    #[inline(always)]
    pub fn new(program: &'l Program<'a>, span: &'l Span<'a>, shape: &'l Shape, relocation: Relocation) -> Self {
        let id = program.graph.target_id(span.piece.object, relocation.symbol);
        let target = program.target(id);
        let is_unwinding = || program.graph.sections.pieces[span.piece].treatment == Treatment::Frames;
        let address = match program.address_of(&target) {
            _ if !shape.is_loaded() => Address::Constant,
            // Unwind tables describe this definition, whichever one the loader picks.
            Address::Dynamic if target.is_defined_here() && is_unwinding() => Address::InImage,
            address => address,
        };
        Self { program, span, shape, relocation, id, target, address }
    }

    #[inline]
    fn offset(&self) -> u64 {
        self.relocation.offset.wrapping_sub(self.span.start)
    }

    #[inline]
    pub fn write(&self, field: Field, value: Value, origin: Origin) -> Plan {
        Plan { offset: self.offset(), field, value, origin, addend: self.relocation.addend, rewrite: Code::default() }
    }

    #[inline]
    pub fn through(&self, slot: Slot) -> Plan {
        self.write(Field::DISPLACEMENT, Value::Slot(slot), Origin::Field)
    }

    /// The `N` bytes that start `before` the field, and their offset.
    pub fn code<const N: usize>(&self, before: u64) -> Option<(u64, [u8; N])> {
        let start = self.offset().checked_sub(before)?;
        Some((start, *self.span.data.get(start as usize..)?.first_chunk()?))
    }

    pub fn site(&self) -> Site {
        Site { piece: self.span.piece, relocation: self.relocation }
    }

    #[cold]
    pub fn fail(&self, kind: ErrorKind, reason: &str) -> Diagnostic {
        self.site().error(self.program.graph, kind, reason)
    }

    pub fn error(&self, reason: &str) -> Diagnostic {
        self.fail(ErrorKind::Link, reason)
    }

    #[cold]
    pub fn not_position_independent(&self, reason: &str) -> Diagnostic {
        let is_shared = self.program.is_shared();
        self.error(reason).help(if is_shared {
            "compile it with `-fPIC`"
        } else {
            "compile it with `-fPIE`, or link with `--no-pie`"
        })
    }
}
