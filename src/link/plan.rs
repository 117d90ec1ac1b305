//! Decides what each relocation becomes in this output.
//!
//! A plan is made twice from the same facts: before layout, to learn which tables it needs, and after, to carry it out.

use object::elf;

use super::program::Address;
use super::reference::{Code, Field, Origin, Plan, Reference, Slot, Value};
use super::targets::Definition;
use super::thread_locals;
use crate::base::{ErrorKind, Result};

impl Reference<'_, '_> {
    #[inline(always)]
    pub fn plan(&self) -> Result<Plan> {
        let plan = self.choose()?;
        let end = plan.offset.checked_add(plan.field.size() as u64);
        if self.shape.kind == elf::SHT_NOBITS || end.is_none_or(|end| end > self.span.size) {
            return Err(self.fail(ErrorKind::Syntax, "the relocation lies outside its section"));
        }
        Ok(plan)
    }

    /// Code that needs a weak name's address at link time cannot leave the name to the loader.
    fn is_missing_from_executable(&self) -> bool {
        self.target.definition == Definition::Undefined && !self.program.is_shared()
    }

    #[inline(always)]
    fn choose(&self) -> Result<Plan> {
        use Origin::{Field as Here, Got, Zero};
        let slot = Value::Slot(Slot::Address);
        let plan = match self.relocation.kind {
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
        if self.shape.is_loaded() && self.target.is_thread_local {
            let error = self.error("it is thread-local, and the reference is not");
            return Err(error.help("declare it thread-local everywhere: in IL, write `thread $name`"));
        }
        plan
    }

    #[inline(always)]
    fn absolute(&self, field: Field) -> Result<Plan> {
        // Read-only data that needs a dynamic relocation moves to RELRO. Code has nowhere to go.
        let loader_may_write = field == Field::WORD && !self.shape.is_code();
        let value = match self.address {
            Address::Constant => Value::Address,
            Address::InImage if !self.program.live.is_movable => Value::Address,
            Address::InImage if loader_may_write => Value::AtLoad(elf::R_X86_64_RELATIVE),
            Address::Dynamic if loader_may_write => Value::AtLoad(elf::R_X86_64_64),
            Address::Dynamic if self.is_missing_from_executable() => Value::Address,
            Address::Dynamic if !self.program.live.is_movable => Value::ImportedAddress,
            _ => return Err(self.not_position_independent("an absolute address is not position-independent")),
        };
        Ok(self.write(field, value, Origin::Zero))
    }

    #[inline(always)]
    fn relative(&self, field: Field, origin: Origin) -> Result<Plan> {
        let address = if self.is_missing_from_executable() { Address::Constant } else { self.address };
        let value = match address {
            Address::Constant
                if self.shape.is_loaded() && self.program.live.is_movable && !self.program.is_dropped(&self.target) =>
            {
                return Err(self.not_position_independent("its address is fixed, or null, while the code's is not"));
            }
            Address::Constant | Address::InImage => Value::Address,
            Address::Dynamic if self.program.is_shared() => {
                return Err(self.not_position_independent("in a shared library, it may be in another module"));
            }
            Address::Dynamic => Value::ImportedAddress,
        };
        Ok(self.write(field, value, origin))
    }

    #[inline(always)]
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
        if self.address != Address::InImage || { self.relocation.addend } != -4 {
            return None;
        }
        let is_code = |piece| self.program.graph.sections.pieces[piece].shape.is_code();
        if self.program.live.is_vast
            && !matches!(self.target.definition, Definition::Piece { piece, .. } if is_code(piece))
        {
            return None;
        }
        let (_, instruction) = self.code(2)?;
        let is_plain = { self.relocation.kind } == elf::R_X86_64_GOTPCRELX;
        let direct = match instruction {
            // `mov` becomes `lea`.
            [0x8b, operands] => [0x8d, operands],
            // `call *` becomes `addr32 call`, and `jmp *` becomes `nop; jmp`.
            [0xff, 0x15] if is_plain => [0x67, 0xe8],
            [0xff, 0x25] if is_plain => [0x90, 0xe9],
            _ => return None,
        };
        let plan = self.write(Field::DISPLACEMENT, Value::Address, Origin::Field);
        Some(Plan { rewrite: Code::join(&[&direct]), ..plan })
    }
}
