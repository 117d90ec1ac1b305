//! Decides what each relocation becomes in this output.
//!
//! A plan is made twice from the same facts: before layout, to learn which tables it needs, and after, to carry it out.

use object::elf::{self, RelocationType};
use smallvec::SmallVec;

use super::errors::Site;
use super::model::{Address, Definition, Link, Piece, Target};
use super::sections::EH_FRAME;
use super::{Output, thread_locals};
use crate::base::{Diagnostic, ErrorKind, Result};

/// Put `value + addend - origin` in the field at `offset`, after rewriting the instructions around it.
pub struct Plan {
    /// From the start of the piece.
    pub offset: u64,
    pub field: Field,
    pub value: Value,
    pub origin: Origin,
    pub addend: i64,
    /// New bytes, and their offset in the piece.
    pub rewrite: Option<(u64, SmallVec<[u8; 16]>)>,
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

    pub fn size(self) -> usize {
        match self {
            Field::Absent => 0,
            Field::Signed(size) | Field::Unsigned(size) | Field::Either(size) => size.into(),
        }
    }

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

/// A relocation with all that bears on it.
pub struct Reference<'l, 'a> {
    pub link: &'l Link<'a>,
    pub site: Site<'a>,
    pub piece: &'l Piece<'a>,
    pub target: &'l Target<'a>,
    pub address: Address,
}

pub fn plan(link: &Link, site: Site) -> Result<Plan> {
    let (piece, target) = (&link.pieces[site.piece], &link.targets[site.target(link)]);
    let address = match link.address_of(target) {
        _ if !piece.is_loaded() => Address::Constant,
        // Unwind tables describe this definition, whichever one the loader picks.
        Address::Dynamic if piece.output_name == EH_FRAME && target.is_exported => Address::InImage,
        address => address,
    };
    let reference = Reference { link, site, piece, target, address };
    let plan = reference.plan()?;
    let end = plan.offset.checked_add(plan.field.size() as u64);
    if piece.kind == elf::SHT_NOBITS || end.is_none_or(|end| end > piece.size) {
        return Err(site.error(link, ErrorKind::Syntax, "the relocation lies outside its section"));
    }
    // GCC leaves the tables of every copy of an inline function in one section, outside their groups.
    if piece.is_loaded() && link.is_dropped(target) && piece.output_name != b".gcc_except_table" {
        return Err(reference
            .error("its section was discarded")
            .help("see whether two objects disagree on a COMDAT group"));
    }
    Ok(plan)
}

impl Reference<'_, '_> {
    fn plan(&self) -> Result<Plan> {
        use Origin::{Field as Here, Got, Zero};
        let slot = Value::Slot(Slot::Address);
        let plan = match self.site.relocation.kind {
            elf::R_X86_64_NONE => return Ok(self.write(Field::Absent, Value::Size, Zero)),
            elf::R_X86_64_SIZE32 => return Ok(self.write(Field::Unsigned(4), Value::Size, Zero)),
            elf::R_X86_64_SIZE64 => return Ok(self.write(Field::WORD, Value::Size, Zero)),
            elf::R_X86_64_64 => self.absolute(Field::WORD),
            elf::R_X86_64_32 => self.absolute(Field::Unsigned(4)),
            elf::R_X86_64_32S => self.absolute(Field::Signed(4)),
            elf::R_X86_64_16 => self.absolute(Field::Either(2)),
            elf::R_X86_64_8 => self.absolute(Field::Either(1)),
            elf::R_X86_64_PC64 => self.relative(Field::WORD, Here),
            elf::R_X86_64_PC32 => self.relative(Field::Signed(4), Here),
            elf::R_X86_64_PC16 => self.relative(Field::Signed(2), Here),
            elf::R_X86_64_PC8 => self.relative(Field::Signed(1), Here),
            elf::R_X86_64_GOTOFF64 => self.relative(Field::WORD, Got),
            elf::R_X86_64_PLT32 => self.call(Field::DISPLACEMENT, Here),
            elf::R_X86_64_PLTOFF64 => self.call(Field::WORD, Got),
            elf::R_X86_64_GOTPC32 => Ok(self.write(Field::DISPLACEMENT, Value::Got, Here)),
            elf::R_X86_64_GOTPC64 => Ok(self.write(Field::WORD, Value::Got, Here)),
            elf::R_X86_64_GOT32 => Ok(self.write(Field::DISPLACEMENT, slot, Got)),
            elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => Ok(self.write(Field::WORD, slot, Got)),
            elf::R_X86_64_GOTPCREL64 => Ok(self.write(Field::WORD, slot, Here)),
            elf::R_X86_64_GOTPCREL | elf::R_X86_64_CODE_4_GOTPCRELX => Ok(self.through(Slot::Address)),
            elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                Ok(self.bypass_got().unwrap_or_else(|| self.through(Slot::Address)))
            }
            _ => return thread_locals::plan(self),
        };
        if self.piece.is_loaded() && self.link.is_thread_local(self.target) {
            let error = self.error("it is thread-local, and the reference is not");
            return Err(error.help("declare it thread-local everywhere: in IL, write `thread $name`"));
        }
        plan
    }

    fn offset(&self) -> u64 {
        self.site.relocation.offset.wrapping_sub(self.piece.start)
    }

    pub fn write(&self, field: Field, value: Value, origin: Origin) -> Plan {
        Plan { offset: self.offset(), field, value, origin, addend: self.site.relocation.addend, rewrite: None }
    }

    pub fn through(&self, slot: Slot) -> Plan {
        self.write(Field::DISPLACEMENT, Value::Slot(slot), Origin::Field)
    }

    /// The `N` bytes that start `before` the field, and their offset.
    pub fn code<const N: usize>(&self, before: u64) -> Option<(u64, [u8; N])> {
        let start = self.offset().checked_sub(before)?;
        Some((start, *self.piece.data.get(start as usize..)?.first_chunk()?))
    }

    pub fn error(&self, reason: &str) -> Diagnostic {
        self.site.error(self.link, ErrorKind::Link, reason)
    }

    pub fn not_position_independent(&self, reason: &str) -> Diagnostic {
        self.error(reason).help(match self.link.options.output {
            Output::SharedLibrary { .. } => "compile it with `-fPIC`",
            _ => "compile it with `-fPIE`, or link with `--no-pie`",
        })
    }

    fn absolute(&self, field: Field) -> Result<Plan> {
        // Read-only data that needs a dynamic relocation moves to RELRO. Code has nowhere to go.
        let loader_may_write = field == Field::WORD && !self.piece.is_code();
        let value = match self.address {
            Address::Constant => Value::Address,
            Address::InImage if !self.link.is_movable() => Value::Address,
            Address::InImage if loader_may_write => Value::AtLoad(elf::R_X86_64_RELATIVE),
            Address::Dynamic if loader_may_write => Value::AtLoad(elf::R_X86_64_64),
            Address::Dynamic if !self.link.is_movable() => Value::ImportedAddress,
            _ => return Err(self.not_position_independent("an absolute address is not position-independent")),
        };
        Ok(self.write(field, value, Origin::Zero))
    }

    fn relative(&self, field: Field, origin: Origin) -> Result<Plan> {
        let value = match self.address {
            Address::Constant
                if self.piece.is_loaded() && self.link.is_movable() && !self.link.is_dropped(self.target) =>
            {
                return Err(self.not_position_independent("its address is fixed, or null, while the code's is not"));
            }
            Address::Constant | Address::InImage => Value::Address,
            Address::Dynamic if self.link.is_shared() => {
                return Err(self.not_position_independent("in a shared library, it may be in another module"));
            }
            Address::Dynamic => Value::ImportedAddress,
        };
        Ok(self.write(field, value, origin))
    }

    fn call(&self, field: Field, origin: Origin) -> Result<Plan> {
        match self.address {
            Address::Dynamic => Ok(self.write(field, Value::Callee, origin)),
            // A program tests a weak function before it calls it.
            _ if matches!(self.target.definition, Definition::Undefined) => {
                Ok(self.write(field, Value::Address, origin))
            }
            _ => self.relative(field, origin),
        }
    }

    /// Turns a load of an address from the GOT into an instruction of the same length that has the address in it.
    fn bypass_got(&self) -> Option<Plan> {
        // Any other addend reads only part of the entry.
        if self.address != Address::InImage || self.site.relocation.addend != -4 {
            return None;
        }
        let (start, instruction) = self.code(2)?;
        let is_plain = { self.site.relocation.kind } == elf::R_X86_64_GOTPCRELX;
        let direct = match instruction {
            // `mov` becomes `lea`.
            [0x8b, operands] => [0x8d, operands],
            // `call *` becomes `addr32 call`, and `jmp *` becomes `nop; jmp`.
            [0xff, 0x15] if is_plain => [0x67, 0xe8],
            [0xff, 0x25] if is_plain => [0x90, 0xe9],
            _ => return None,
        };
        let plan = self.write(Field::DISPLACEMENT, Value::Address, Origin::Field);
        Some(Plan { rewrite: Some((start, SmallVec::from_slice(&direct))), ..plan })
    }
}
