//! A function as GNU assembly, in AT&T syntax.

use std::fmt::Arguments;
use std::io::Write;

use super::instruction::{Cc, Form, Instruction, Memory, Operands, Origin, Rm, Size, Sizing};
use super::opcodes::{JCC, JMP};
use super::{Label, TableItem};
use crate::asm::Instance;
use crate::base::{Position, Result};
use crate::ir::SymbolId;
use crate::obj::{Assembled, Unwind};
use crate::regalloc::{Class, Reg};
use crate::x64::AssemblyFile;
use crate::x64::registers::RAX;

const INTEGER_NAMES: [[&str; 16]; 4] = [
    ["al", "cl", "dl", "bl", "spl", "bpl", "sil", "dil", "r8b", "r9b", "r10b", "r11b", "r12b", "r13b", "r14b", "r15b"],
    ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di", "r8w", "r9w", "r10w", "r11w", "r12w", "r13w", "r14w", "r15w"],
    [
        "eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "r8d", "r9d", "r10d", "r11d", "r12d", "r13d", "r14d",
        "r15d",
    ],
    ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"],
];

const VECTOR_NAMES: [[&str; 16]; 2] = [
    [
        "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12",
        "xmm13", "xmm14", "xmm15",
    ],
    [
        "ymm0", "ymm1", "ymm2", "ymm3", "ymm4", "ymm5", "ymm6", "ymm7", "ymm8", "ymm9", "ymm10", "ymm11", "ymm12",
        "ymm13", "ymm14", "ymm15",
    ],
];

pub fn register_name(register: Reg, size: Size) -> &'static str {
    let names = match register.class() {
        // Beside a vector, an integer has 32 bits.
        Class::Integer => &INTEGER_NAMES[if size > Size::Qword { Size::Dword } else { size } as usize],
        Class::Float => &VECTOR_NAMES[usize::from(size == Size::Yword)],
    };
    names[usize::from(register.number())]
}

pub struct Listing<'a> {
    text: Vec<u8>,
    file: &'a dyn AssemblyFile,
    prefix: String,
    function: SymbolId,
}

impl<'a> Listing<'a> {
    pub fn new(file: &'a dyn AssemblyFile, function: SymbolId, align: u32) -> Self {
        let mut listing = Self { text: Vec::new(), file, prefix: file.label_prefix(function), function };
        listing.print(format_args!("\t.balign {align}, 0xcc\n"));
        listing.text.extend_from_slice(file.definition(function));
        listing.push(":\n\t.cfi_startproc\n");
        listing
    }

    pub(super) fn finish(mut self, constants: &[u64], align: u32, jump_tables: &[Label]) -> Vec<u8> {
        self.push("\t.cfi_endproc\n");
        if !constants.is_empty() {
            self.open_table(".rodata", "constants", align);
            constants.iter().for_each(|bits| self.print(format_args!("\t.quad {bits:#x}\n")));
            self.push("\t.popsection\n");
        }
        if !jump_tables.is_empty() {
            // With `?` the tables join the function's comdat group, if it has one.
            self.open_table(".data.rel.ro,\"aw?\"", "tables", 8);
            jump_tables.iter().for_each(|&label| self.line_with_label(".quad", label));
            self.push("\t.popsection\n");
        }
        self.text
    }

    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    /// It must come before [`Self::finish`].
    pub(super) fn exception_table(&mut self, personality: Option<SymbolId>, table: &[TableItem]) {
        if let Some(routine) = personality {
            let cell = self.file.personality_cell(routine);
            self.print(format_args!("\t.cfi_personality 0x9b, {cell}\n"));
        }
        self.push("\t.cfi_lsda 0x1b, ");
        self.local(format_args!("exceptions\n\t.pushsection .gcc_except_table,\"a?\",@progbits\n\t.balign 4\n"));
        self.local(format_args!("exceptions:\n"));
        for item in table {
            match *item {
                TableItem::Bytes(ref bytes) => {
                    for line in bytes.chunks(16) {
                        let line: Vec<String> = line.iter().map(u8::to_string).collect();
                        self.print(format_args!("\t.byte {}\n", line.join(", ")));
                    }
                }
                TableItem::Distance(from, to) => {
                    self.push("\t.long ");
                    self.local(format_args!("{} - ", to.index()));
                    self.local(format_args!("{}\n", from.index()));
                }
                TableItem::Indirect(symbol) => {
                    self.push("\t.long ");
                    self.symbol(symbol, "@GOTPCREL\n");
                }
            }
        }
        self.push("\t.popsection\n");
    }

    fn open_table(&mut self, section: &str, name: &str, align: u32) {
        self.print(format_args!("\t.pushsection {section}\n\t.balign {align}\n"));
        self.local(format_args!("{name}:\n"));
    }

    fn push(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    fn print(&mut self, text: Arguments) {
        self.text.write_fmt(text).expect("a vector takes any text");
    }

    fn local(&mut self, rest: Arguments) {
        self.text.extend_from_slice(self.prefix.as_bytes());
        self.print(rest);
    }

    fn line_with_label(&mut self, word: &str, label: Label) {
        self.print(format_args!("\t{word} "));
        self.local(format_args!("{}\n", label.index()));
    }

    pub(super) fn label(&mut self, label: Label) {
        self.local(format_args!("{}:\n", label.index()));
    }

    pub(super) fn jump(&mut self, cc: Option<Cc>, label: Label) {
        self.line_with_label(cc.map_or(JMP.name, |cc| JCC[cc as usize].name), label);
    }

    pub(super) fn template(&mut self, instance: &Instance, assembled: &Assembled) -> Result<()> {
        let prefix = format!("{}asm{}_", self.prefix, self.text.len());
        let text = self.file.template(self.function, instance, assembled, &prefix)?;
        self.text.extend(text);
        Ok(())
    }

    pub(super) fn align(&mut self, most: u8) {
        self.print(format_args!("\t.p2align 4,,{most}\n"));
    }

    pub(super) fn locate(&mut self, position: Position) {
        self.file.location(position, &mut self.text);
    }

    pub(super) fn unwind(&mut self, step: Unwind) {
        match step {
            Unwind::Cfa { register, offset } => self.print(format_args!("\t.cfi_def_cfa {register}, {offset}\n")),
            Unwind::CfaOffset(offset) => self.print(format_args!("\t.cfi_def_cfa_offset {offset}\n")),
            Unwind::Saved { register, offset } => self.print(format_args!("\t.cfi_offset {register}, {offset}\n")),
            Unwind::Restored { register } => self.print(format_args!("\t.cfi_restore {register}\n")),
            Unwind::RememberState => self.push("\t.cfi_remember_state\n"),
            Unwind::RestoreState => self.push("\t.cfi_restore_state\n"),
            Unwind::Outermost => self.push("\t.cfi_undefined %rip\n"),
        }
    }

    #[cold]
    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        let &Instruction { opcode, size, form, immediate } = instruction;
        let operand_size = opcode.source_size.unwrap_or(size);
        self.push("\t");
        self.push(opcode.name);
        if opcode.sizing == Sizing::Integer {
            self.push(["b", "w", "l", "q"][size as usize]);
        }
        if !matches!(form, Form::Bare) || immediate.is_some() {
            self.push(" ");
        }
        self.push(opcode.lead);
        if let Some((value, _)) = immediate {
            self.print(format_args!("${value}{}", if let Form::Bare = form { "" } else { ", " }));
        }
        match form {
            Form::Bare => {}
            Form::Accumulator => self.register(RAX, size),
            Form::InOpcode(register) => self.register(register, size),
            Form::Digit(_, operand) => self.operand(operand, operand_size),
            Form::ToRegister(register, operand) => {
                self.operand(operand, operand_size);
                self.push(", ");
                self.register(register, size);
            }
            Form::FromRegister(register, operand) => {
                self.register(register, size);
                self.push(", ");
                self.operand(operand, operand_size);
            }
            Form::Function(symbol) => self.symbol(symbol, "@PLT"),
        }
        self.push("\n");
    }

    pub(super) fn vex_instruction(&mut self, instruction: &Instruction, source: Option<Reg>) {
        let &Instruction { opcode, size, form, immediate } = instruction;
        let is_bmi = matches!(opcode.operands, Operands::Bmi | Operands::BmiShift | Operands::BmiUnary);
        let suffix = if opcode.sizing == Sizing::Integer { ["l", "q"][usize::from(size == Size::Qword)] } else { "" };
        self.print(format_args!("\t{}{}{suffix}", if is_bmi { "" } else { "v" }, opcode.name));
        let register = |register: Reg| Some((Rm::Register(register), size));
        let (source, rm) =
            (source.and_then(register), |operand: Rm| Some((operand, opcode.source_size.unwrap_or(size))));
        let operands = match form {
            Form::ToRegister(to, from) if opcode.operands == Operands::BmiShift => [source, rm(from), register(to)],
            Form::ToRegister(to, from) if opcode.sizing == Sizing::Narrowing => {
                [rm(from), Some((to.into(), Size::Oword)), None]
            }
            Form::ToRegister(to, from) => [rm(from), source, register(to)],
            Form::FromRegister(from, to) => [register(from), source, rm(to)],
            Form::Digit(_, from) => [rm(from), source, None],
            _ => [None; 3],
        };
        match immediate {
            Some((bits, _)) if opcode.operands == Operands::Blend => {
                self.print(format_args!(" %{},", register_name(Reg::new(Class::Float, bits as u8 >> 4), size)))
            }
            Some((value, _)) => self.print(format_args!(" ${value},")),
            None => {}
        }
        for (index, (operand, size)) in operands.into_iter().flatten().enumerate() {
            self.push(if index == 0 { " " } else { ", " });
            self.operand(operand, size);
        }
        self.push("\n");
    }

    fn register(&mut self, register: Reg, size: Size) {
        self.push("%");
        self.push(register_name(register, size));
    }

    fn symbol(&mut self, symbol: SymbolId, suffix: &str) {
        self.text.extend_from_slice(self.file.symbol(symbol));
        self.push(suffix);
    }

    fn operand(&mut self, operand: Rm, size: Size) {
        let Memory { origin, index, offset } = match operand {
            Rm::Register(register) => return self.register(register, size),
            Rm::Memory(memory) => memory,
        };
        match origin {
            Origin::Register(_) | Origin::Zero => {}
            Origin::Symbol(symbol) => self.symbol(symbol, ""),
            Origin::Got(symbol) => self.symbol(symbol, "@GOTPCREL"),
            Origin::ThreadGot(symbol) => self.symbol(symbol, "@GOTTPOFF"),
            Origin::ThreadIndex(symbol) => self.symbol(symbol, "@TLSGD"),
            Origin::ThreadOffset(_, symbol) => self.symbol(symbol, "@TPOFF"),
            Origin::ThreadPointer => return self.print(format_args!("%fs:{offset}")),
            Origin::Constants => self.local(format_args!("constants")),
            Origin::JumpTables => self.local(format_args!("tables")),
        }
        match origin {
            _ if offset == 0 => {}
            Origin::Register(_) | Origin::Zero => self.print(format_args!("{offset}")),
            _ => self.print(format_args!("{offset:+}")),
        }
        self.push("(");
        match origin {
            Origin::Register(base) | Origin::ThreadOffset(base, _) => self.register(base, Size::Qword),
            Origin::Zero => {}
            _ => self.push("%rip"),
        }
        if let Some((index, scale)) = index {
            self.push(",");
            self.register(index, Size::Qword);
            self.push([",1", ",2", ",4", ",8"][usize::from(scale)]);
        }
        self.push(")");
    }
}
