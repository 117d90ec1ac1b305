//! Turns instructions into bytes or into GNU assembly. Both come from one [`Instruction`], so they cannot disagree.

mod encode;
mod instruction;
pub mod opcodes;
mod relax;
pub mod simd;
mod template;
mod text;
mod vex;
pub mod x87;

use rustc_hash::FxHashMap;

use instruction::Instruction;
pub use instruction::{Alu, Cc, Form, Memory, Opcode, Operands, Origin, Rm, Shift, Size};
use relax::{Layout, Mark};
pub use text::{Listing, register_name};

use super::registers::RAX;
use crate::base::{Diagnostic, Position, Result, define_index};
use crate::ir::{SymbolId, Wide};
use crate::obj::{Assembled, Code, CodeRelocation, Coverage, ExceptionTable, Unwind};
use crate::regalloc::{Class, Reg};

define_index!(Label, "label");

/// A part of a function's exception table. All but `Bytes` take four bytes.
pub enum TableItem {
    Bytes(Vec<u8>),
    /// From the first label to the second.
    Distance(Label, Label),
    /// From here to a word that holds the symbol's address.
    Indirect(SymbolId),
}

/// A function's personality, and its table.
type Exceptions = (Option<SymbolId>, Vec<TableItem>);

/// The assembler's memory, reused from function to function.
#[derive(Default)]
pub struct Buffers {
    /// Without jumps and padding, whose sizes `layout` decides at the end.
    bytes: Vec<u8>,
    layout: Layout,
    relocations: Vec<(Mark, CodeRelocation)>,
    unwind: Vec<(Mark, Unwind)>,
    positions: Vec<(Mark, Position)>,
    constants: Vec<u64>,
    constants_align: u32,
    constant_offsets: FxHashMap<(Wide, usize), i32>,
    jump_tables: Vec<Label>,
    templates: Vec<(Mark, Assembled)>,
}

pub struct Assembler<'a> {
    buffers: &'a mut Buffers,
    /// If there is one, it gets the instructions instead.
    listing: Option<Listing<'a>>,
    position: Position,
    /// Whether instructions that have a VEX form get it.
    pub uses_vex: bool,
    /// The first mistake in a template, and the place of that template.
    pub fault: Option<(Diagnostic, Position)>,
    /// Its marks are labels.
    pub coverage: Option<Box<Coverage>>,
    exceptions: Option<Exceptions>,
}

impl<'a> Assembler<'a> {
    pub fn new(buffers: &'a mut Buffers, listing: Option<Listing<'a>>) -> Self {
        buffers.bytes.clear();
        buffers.layout.clear();
        buffers.relocations.clear();
        buffers.unwind.clear();
        buffers.positions.clear();
        buffers.constants.clear();
        buffers.constants_align = 8;
        buffers.constant_offsets.clear();
        buffers.jump_tables.clear();
        buffers.templates.clear();
        Self {
            buffers,
            listing,
            position: Position::NONE,
            uses_vex: false,
            fault: None,
            coverage: None,
            exceptions: None,
        }
    }

    pub fn into_code(self, align: u32) -> Result<Code> {
        let Buffers {
            bytes,
            layout,
            relocations,
            unwind,
            positions,
            constants,
            constants_align,
            jump_tables,
            templates,
            ..
        } = self.buffers;
        let bytes = layout.relax(bytes)?;
        let inside = |&(offset, _): &(u32, _)| (offset as usize) < bytes.len();
        let mut coverage = self.coverage;
        for (place, _) in coverage.iter_mut().flat_map(|coverage| &mut coverage.marks) {
            *place = layout.label_offset(Label::new(*place as usize));
        }
        Ok(Code {
            coverage,
            align: align.max(layout.template_align),
            templates: templates.drain(..).map(|(at, template)| (layout.offset(at), template)).collect(),
            relocations: relocations
                .iter()
                .map(|&(at, rest)| CodeRelocation { offset: layout.offset(at), ..rest })
                .collect(),
            constants: constants.iter().flat_map(|bits| bits.to_le_bytes()).collect(),
            constants_align: *constants_align,
            jump_tables: jump_tables.iter().map(|&label| layout.label_offset(label)).collect(),
            unwind: Unwind::encode(unwind.iter().map(|&(at, step)| (layout.offset(at), step)).filter(inside))?,
            positions: positions.iter().map(|&(at, position)| (layout.offset(at), position)).collect(),
            exception_table: self.exceptions.map(|exceptions| Box::new(resolve_table(exceptions, layout))),
            bytes,
        })
    }

    pub fn set_exception_table(&mut self, personality: Option<SymbolId>, table: Vec<TableItem>) {
        self.exceptions = Some((personality, table));
    }

    pub fn into_text(self) -> Vec<u8> {
        let Some(mut listing) = self.listing else { return Vec::new() };
        self.exceptions.into_iter().for_each(|(personality, table)| listing.exception_table(personality, &table));
        listing.finish(&self.buffers.constants, self.buffers.constants_align, &self.buffers.jump_tables)
    }

    #[inline]
    fn mark(&self) -> Mark {
        self.buffers.layout.mark(self.buffers.bytes.len())
    }

    /// A number that grows with each instruction.
    pub fn written(&self) -> usize {
        self.listing.as_ref().map_or_else(|| self.mark().rank(), Listing::len)
    }

    /// The commonest instructions use [`Self::put_inline`] instead.
    #[inline(never)]
    fn put(&mut self, opcode: &'static Opcode, size: Size, form: Form, immediate: Option<(i64, Size)>) {
        self.put_inline(opcode, size, form, immediate);
    }

    #[inline(always)]
    fn put_inline(&mut self, opcode: &'static Opcode, size: Size, form: Form, immediate: Option<(i64, Size)>) {
        if self.listing.is_some() | (self.uses_vex & (opcode.operands != Operands::Plain)) {
            return self.put_slowly(opcode, size, form, immediate);
        }
        self.buffers.encode(Instruction { opcode, size, form, immediate });
    }

    /// As text, or with a VEX prefix.
    #[cold]
    fn put_slowly(&mut self, opcode: &'static Opcode, size: Size, form: Form, immediate: Option<(i64, Size)>) {
        match &mut self.listing {
            Some(listing) if !self.uses_vex || opcode.operands == Operands::Plain => {
                listing.instruction(&Instruction { opcode, size, form, immediate })
            }
            _ => self.put_as_vex(opcode, size, form, immediate.map(|(bits, _)| bits as u8)),
        }
    }

    /// An instruction without operands.
    pub fn bare(&mut self, opcode: &'static Opcode) {
        self.put(opcode, Size::Dword, Form::Bare, None);
    }

    /// `opcode from, to`
    #[inline]
    pub fn read(&mut self, opcode: &'static Opcode, size: Size, to: Reg, from: impl Into<Rm>) {
        self.put(opcode, size, Form::ToRegister(to, from.into()), None);
    }

    /// `opcode from, to`, where it is the destination that may be memory.
    #[inline]
    pub fn write(&mut self, opcode: &'static Opcode, size: Size, to: impl Into<Rm>, from: Reg) {
        match to.into() {
            Rm::Register(to) => self.write_register(opcode, size, to, from),
            to => self.put(opcode, size, Form::FromRegister(from, to), None),
        }
    }

    #[inline(never)]
    fn write_register(&mut self, opcode: &'static Opcode, size: Size, to: Reg, from: Reg) {
        self.put_inline(opcode, size, Form::FromRegister(from, to.into()), None);
    }

    /// `opcode operand`
    pub fn unary(&mut self, opcode: &'static Opcode, size: Size, operand: impl Into<Rm>) {
        self.put(opcode, size, Form::Digit(opcode.digit, operand.into()), None);
    }

    /// `opcode register`, with the register in the opcode's low bits.
    pub fn short(&mut self, opcode: &'static Opcode, size: Size, register: Reg) {
        self.put_inline(opcode, size, Form::InOpcode(register), None);
    }

    /// Copies within a class or between the two, where `size` is the integer's or the memory's.
    #[inline]
    pub fn load(&mut self, size: Size, to: Reg, from: impl Into<Rm>) {
        match (to.class(), from.into()) {
            (Class::Integer, Rm::Register(from)) if from.class() == Class::Integer => self.move_integer(size, to, from),
            (Class::Integer, Rm::Register(from)) => self.store(size, to, from),
            (Class::Integer, Rm::Memory(from)) => self.load_integer_from(size, to, from),
            (Class::Float, Rm::Register(from)) if from.class() == Class::Float => {
                let size = size.max(Size::Oword);
                // The short VEX prefix can extend only the one operand.
                if self.uses_vex && from.number() >= 8 && to.number() < 8 {
                    return self.write(&opcodes::MOVAPS_REVERSED, size, to, from);
                }
                self.read(&opcodes::MOVAPS, size, to, from);
            }
            (Class::Float, from) if size > Size::Qword => self.read(&opcodes::LOAD_VECTOR, size, to, from),
            (Class::Float, from @ Rm::Register(_)) => self.read(opcodes::TO_FLOAT_BITS.of(size), size, to, from),
            (Class::Float, from) => self.read(opcodes::LOAD_FLOAT.of(size), size, to, from),
        }
    }

    /// Copies to memory or to an integer register.
    #[inline]
    pub fn store(&mut self, size: Size, to: impl Into<Rm>, from: Reg) {
        match (from.class(), to.into()) {
            (Class::Integer, Rm::Register(to)) => self.move_integer(size, to, from),
            (Class::Integer, Rm::Memory(to)) => self.store_integer(size, to, from),
            (Class::Float, to) if size > Size::Qword => self.write(&opcodes::STORE_VECTOR, size, to, from),
            (Class::Float, to @ Rm::Register(_)) => self.write(opcodes::FROM_FLOAT_BITS.of(size), size, to, from),
            (Class::Float, to) => self.write(opcodes::STORE_FLOAT.of(size), size, to, from),
        }
    }

    #[inline(never)]
    fn move_integer(&mut self, size: Size, to: Reg, from: Reg) {
        self.put_inline(&opcodes::STORE, size, Form::FromRegister(from, to.into()), None);
    }

    #[inline(never)]
    fn load_integer_from(&mut self, size: Size, to: Reg, from: Memory) {
        self.put_inline(&opcodes::LOAD, size, Form::ToRegister(to, from.into()), None);
    }

    #[inline(never)]
    fn store_integer(&mut self, size: Size, to: Memory, from: Reg) {
        self.put_inline(&opcodes::STORE, size, Form::FromRegister(from, to.into()), None);
    }

    pub fn lea(&mut self, size: Size, to: Reg, address: Memory) {
        self.read(&opcodes::LEA, size, to, address);
    }

    /// Sets all 64 bits by the shortest instruction. It may change the flags.
    pub fn load_integer(&mut self, to: Reg, bits: u64) {
        if bits == 0 {
            self.alu(Alu::Xor, Size::Dword, to, to);
        } else if u32::try_from(bits).is_ok() {
            self.put_inline(
                &opcodes::LOAD_IMMEDIATE,
                Size::Dword,
                Form::InOpcode(to),
                Some((bits as i64, Size::Dword)),
            );
        } else if let Ok(value) = i32::try_from(bits as i64) {
            self.store_immediate(Size::Qword, to, value);
        } else {
            self.put(&opcodes::MOVABS, Size::Qword, Form::InOpcode(to), Some((bits as i64, Size::Qword)));
        }
    }

    pub fn store_immediate(&mut self, size: Size, to: impl Into<Rm>, value: i32) {
        self.put(&opcodes::STORE_IMMEDIATE, size, Form::Digit(0, to.into()), Some(size.immediate(value)));
    }

    #[inline]
    pub fn alu(&mut self, op: Alu, size: Size, to: Reg, from: impl Into<Rm>) {
        match from.into() {
            Rm::Register(from) => self.write(&op.opcodes().write, size, to, from),
            from => self.read(&op.opcodes().read, size, to, from),
        }
    }

    pub fn alu_immediate(&mut self, op: Alu, size: Size, to: impl Into<Rm>, value: i32) {
        let (opcodes, to, immediate) = (op.opcodes(), to.into(), size.immediate(value));
        if size != Size::Byte && i8::try_from(immediate.0).is_ok() {
            self.put_inline(&opcodes.short_immediate, size, Form::Digit(op as u8, to), Some((immediate.0, Size::Byte)));
        } else if to == Rm::Register(RAX) {
            self.put(&opcodes.accumulator, size, Form::Accumulator, Some(immediate));
        } else {
            self.put(&opcodes.immediate, size, Form::Digit(op as u8, to), Some(immediate));
        }
    }

    pub fn test_immediate(&mut self, size: Size, operand: Rm, value: i32) {
        if operand == Rm::Register(RAX) {
            self.put(&opcodes::TEST_ACCUMULATOR, size, Form::Accumulator, Some(size.immediate(value)));
        } else {
            self.put(&opcodes::TEST_IMMEDIATE, size, Form::Digit(0, operand), Some(size.immediate(value)));
        }
    }

    pub fn multiply_immediate(&mut self, size: Size, to: Reg, from: Rm, factor: i32) {
        let (opcode, width) = if i8::try_from(factor).is_ok() {
            (&opcodes::IMUL_SHORT, Size::Byte)
        } else {
            (&opcodes::IMUL_LONG, Size::Dword)
        };
        self.put(opcode, size, Form::ToRegister(to, from), Some((factor.into(), width)));
    }

    /// Without a count, by `cl`.
    pub fn shift(&mut self, op: Shift, size: Size, register: Reg, count: Option<u8>) {
        let ([by_one, by_count, by_cl], operand) = (op.opcodes(), Rm::Register(register));
        match count {
            Some(1) => self.unary(by_one, size, operand),
            Some(count) => self.put(by_count, size, Form::Digit(op as u8, operand), Some((count.into(), Size::Byte))),
            None => self.unary(by_cl, size, operand),
        }
    }

    pub fn swap(&mut self, a: Reg, b: Reg) {
        match (a, b) {
            (RAX, other) | (other, RAX) => self.short(&opcodes::XCHG_ACCUMULATOR, Size::Qword, other),
            _ => self.write(&opcodes::XCHG, Size::Qword, a, b),
        }
    }

    pub fn set(&mut self, cc: Cc, to: Reg) {
        self.unary(&opcodes::SET[cc as usize], Size::Byte, to);
    }

    pub fn move_if(&mut self, cc: Cc, size: Size, to: Reg, from: impl Into<Rm>) {
        self.read(&opcodes::CMOV[cc as usize], size, to, from);
    }

    /// A call or a jump to a function.
    pub fn transfer(&mut self, opcode: &'static Opcode, symbol: SymbolId) {
        self.put_inline(opcode, Size::Dword, Form::Function(symbol), None);
    }

    /// Returns, and takes so many more bytes off the stack.
    pub fn ret(&mut self, popped: u16) {
        match popped {
            0 => self.bare(&opcodes::RET),
            _ => self.put(&opcodes::RET_AND_POP, Size::Dword, Form::Bare, Some((popped.into(), Size::Word))),
        }
    }

    pub fn new_label(&mut self) -> Label {
        self.buffers.layout.new_label()
    }

    /// Makes the next so many labels.
    pub fn new_labels(&mut self, count: usize) {
        self.buffers.layout.new_labels(count);
    }

    #[inline]
    pub fn bind(&mut self, label: Label) {
        match &mut self.listing {
            None => self.buffers.layout.bind(label, self.buffers.bytes.len()),
            Some(listing) => listing.label(label),
        }
    }

    pub fn jump(&mut self, label: Label) {
        self.branch(None, label);
    }

    pub fn jump_if(&mut self, cc: Cc, label: Label) {
        self.branch(Some(cc), label);
    }

    #[inline]
    fn branch(&mut self, cc: Option<Cc>, label: Label) {
        match &mut self.listing {
            None => self.buffers.layout.jump(self.buffers.bytes.len(), cc, label),
            Some(listing) => listing.jump(cc, label),
        }
    }

    /// Pads to a multiple of 16, unless that takes more than `most` bytes.
    pub fn align(&mut self, most: u8) {
        match &mut self.listing {
            None => self.buffers.layout.align(self.buffers.bytes.len(), 16, most.into()),
            Some(listing) => listing.align(most),
        }
    }

    #[inline]
    pub fn unwind(&mut self, step: Unwind) {
        let mark = self.mark();
        match &mut self.listing {
            None => self.buffers.unwind.push((mark, step)),
            Some(listing) => listing.unwind(step),
        }
    }

    /// Says where the next instructions come from.
    pub fn locate(&mut self, position: Position) {
        if position == Position::NONE || position == std::mem::replace(&mut self.position, position) {
            return;
        }
        let mark = self.mark();
        match &mut self.listing {
            None => self.buffers.positions.push((mark, position)),
            Some(listing) => listing.locate(position),
        }
    }

    /// Read-only memory that holds so many bytes of these bits, aligned to their number.
    pub fn constant(&mut self, bits: impl Into<Wide>, bytes: usize) -> Memory {
        let (Buffers { constants, constants_align, constant_offsets, .. }, bits) = (&mut *self.buffers, bits.into());
        let offset = *constant_offsets.entry((bits, bytes)).or_insert_with(|| {
            constants.resize(constants.len().next_multiple_of(bytes / 8), 0);
            constants.extend_from_slice(&bits.0[..bytes / 8]);
            *constants_align = (bytes as u32).max(*constants_align);
            (8 * constants.len() - bytes) as i32
        });
        Memory::new(Origin::Constants, offset)
    }

    pub fn jump_tables(&mut self) -> &mut Vec<Label> {
        &mut self.buffers.jump_tables
    }
}

fn resolve_table((personality, items): Exceptions, layout: &Layout) -> ExceptionTable {
    let mut table = ExceptionTable { personality, ..ExceptionTable::default() };
    for item in items {
        match item {
            TableItem::Bytes(bytes) => table.bytes.extend(bytes),
            TableItem::Distance(from, to) => {
                table.bytes.extend((layout.label_offset(to) - layout.label_offset(from)).to_le_bytes())
            }
            TableItem::Indirect(symbol) => {
                table.types.push((table.bytes.len() as u32, symbol));
                table.bytes.extend([0; 4]);
            }
        }
    }
    table
}
