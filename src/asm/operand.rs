//! An instruction's operands, in AT&T's syntax or Intel's.

use std::sync::LazyLock;

use bstr::ByteSlice;
use iced_x86::{Register, RoundingControl};
use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::expression::{Expression, PRODUCT};
use super::{Assembler, Outcome, Syntax};

#[derive(Clone, Debug)]
pub enum Operand {
    Register(Register),
    Immediate(Expression),
    Memory(Memory),
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub segment: Register,
    pub base: Register,
    pub index: Register,
    /// Zero if none was written.
    pub scale: u32,
    pub displacement: Expression,
    /// In bytes, as Intel's `qword ptr` gives it.
    pub size: Option<usize>,
    /// It is only an expression, which a jump takes as its target.
    pub is_bare: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Operands {
    /// In Intel's order: the destination first.
    pub list: Vec<Operand>,
    pub mask: Register,
    pub is_zeroing: bool,
    /// `{sae}` is a rounding of `None`.
    pub rounding: Option<RoundingControl>,
    /// How many copies of the memory operand make the vector, or zero if the text does not say.
    pub broadcast: Option<usize>,
}

impl Operand {
    pub fn register(&self) -> Option<Register> {
        if let Operand::Register(register) = *self { Some(register) } else { None }
    }
}

const SIZES: [(&str, usize); 12] = [
    ("byte", 1),
    ("word", 2),
    ("dword", 4),
    ("fword", 6),
    ("qword", 8),
    ("mmword", 8),
    ("tbyte", 10),
    ("xword", 10),
    ("oword", 16),
    ("xmmword", 16),
    ("ymmword", 32),
    ("zmmword", 64),
];

/// As both syntaxes spell it, without AT&T's `%`.
pub fn register_name(register: Register) -> String {
    let name = format!("{register:?}").to_ascii_lowercase();
    match register {
        _ if register.is_st() => format!("st({})", register.number()),
        _ if register.is_gpr8() && register >= Register::R8L => name.replace('l', "b"),
        _ => name,
    }
}

pub fn register_named(name: &[u8]) -> Option<Register> {
    static REGISTERS: LazyLock<FxHashMap<Vec<u8>, Register>> = LazyLock::new(|| {
        let all = Register::values().filter(|it| *it != Register::None && *it <= Register::TMM7 && !it.is_tr());
        all.map(|register| (register_name(register).into_bytes(), register)).collect()
    });
    REGISTERS.get(&name.to_ascii_lowercase()).copied()
}

impl Assembler {
    pub(super) fn register(&self, cursor: &mut Cursor) -> Option<Register> {
        cursor.attempt(|cursor| {
            if !cursor.eat("%") && self.syntax == Syntax::Att {
                return None;
            } else if !cursor.eat_word("st") {
                return register_named(cursor.word());
            } else if !cursor.eat("(") {
                return Some(Register::ST0);
            }
            let &[digit @ b'0'..=b'7'] = cursor.word() else { return None };
            cursor.eat(")").then(|| Register::ST0 + u32::from(digit - b'0'))
        })
    }

    /// Whether what follows is the `(%rax` or `(,` of an AT&T address, or the `[` of an Intel one.
    pub(super) fn is_at_registers(&self, cursor: Cursor) -> bool {
        self.starts_registers(cursor) || self.register(&mut { cursor }).is_some()
    }

    pub(super) fn starts_registers(&self, mut cursor: Cursor) -> bool {
        match self.syntax {
            Syntax::Att => cursor.eat("(") && matches!(cursor.peek(), Some(b'%' | b',')),
            Syntax::Intel => cursor.eat("["),
        }
    }

    pub(super) fn operands(&mut self, cursor: &mut Cursor) -> Outcome<Operands> {
        let mut operands = Operands::default();
        self.each(cursor, |this, cursor| {
            if cursor.peek() != Some(b'{') {
                let operand = match this.syntax {
                    Syntax::Att => this.att_operand(cursor)?,
                    Syntax::Intel => this.intel_operand(cursor, &mut operands)?,
                };
                operands.list.push(operand);
            }
            while cursor.eat("{") {
                decorate(&mut operands, cursor.take_while(|byte| byte != b'}').trim_ascii())?;
                cursor.expect("}")?;
            }
            Ok(())
        })?;
        cursor.finish()?;
        Ok(operands)
    }

    fn required_register(&self, cursor: &mut Cursor) -> Outcome<Register> {
        self.register(cursor).ok_or_else(|| cursor.expected("a register"))
    }

    /// Takes `fs:` and its kin.
    fn segment(&self, cursor: &mut Cursor) -> Option<Register> {
        cursor.attempt(|cursor| self.register(cursor).filter(|it| it.is_segment_register() && cursor.eat(":")))
    }

    fn scale(&mut self, cursor: &mut Cursor) -> Outcome<u32> {
        let factor = self.binary(cursor, PRODUCT, 0)?;
        scale(self.number(&factor)?)
    }

    /// `$value`, `%register`, or `%segment:displacement(%base, %index, scale)`.
    fn att_operand(&mut self, cursor: &mut Cursor) -> Outcome<Operand> {
        if cursor.eat("$") {
            return self.expression(cursor).map(Operand::Immediate);
        }
        let is_indirect = cursor.eat("*");
        let mut memory = Memory { segment: self.segment(cursor).unwrap_or_default(), ..Memory::default() };
        if cursor.peek() == Some(b'%') {
            return self.required_register(cursor).map(Operand::Register);
        }
        if !self.starts_registers(*cursor) {
            memory.displacement = self.expression(cursor)?;
            cursor.eat("+");
        }
        if !cursor.eat("(") {
            memory.is_bare = !is_indirect && memory.segment == Register::None;
            return Ok(Operand::Memory(memory));
        }
        if cursor.peek() != Some(b',') {
            memory.base = self.required_register(cursor)?;
        }
        if cursor.eat(",") {
            memory.index = self.required_register(cursor)?;
            if cursor.eat(",") && cursor.peek() != Some(b')') {
                memory.scale = self.scale(cursor)?;
            }
        }
        cursor.expect(")").map(|()| Operand::Memory(memory))
    }

    /// `value`, `offset name`, `register`, or `qword ptr segment:[base + scale * index + displacement]`.
    fn intel_operand(&mut self, cursor: &mut Cursor, operands: &mut Operands) -> Outcome<Operand> {
        if cursor.eat_word("offset") {
            let _ = cursor.attempt(|cursor| (cursor.eat_word("flat") && cursor.eat(":")).then_some(()));
            return self.expression(cursor).map(Operand::Immediate);
        }
        cursor.eat_word("short");
        let mut memory = Memory::default();
        self.intel_qualifiers(cursor, &mut memory, operands);
        let is_qualified = memory.size.is_some() || memory.segment != Register::None;
        if !is_qualified && let Some(register) = self.register(cursor) {
            return Ok(Operand::Register(register));
        }
        if cursor.peek() != Some(b'[') {
            memory.displacement = self.expression(cursor)?;
            let is_address =
                self.evaluate(&memory.displacement).is_ok_and(|it| it.plus.is_some() && it.minus.is_none());
            cursor.eat("+");
            if cursor.peek() != Some(b'[') && !is_address && memory.segment == Register::None {
                return Ok(Operand::Immediate(memory.displacement));
            }
            memory.is_bare = !is_qualified && cursor.peek() != Some(b'[');
        }
        while cursor.eat("[") {
            self.intel_qualifiers(cursor, &mut memory, operands);
            self.intel_sum(cursor, &mut memory)?;
            cursor.expect("]")?;
            if matches!(cursor.peek(), Some(b'+' | b'-')) {
                self.intel_sum(cursor, &mut memory)?;
            }
        }
        if memory.scale == 0 && (memory.index == Register::RSP || memory.base.is_vector_register()) {
            std::mem::swap(&mut memory.base, &mut memory.index);
        }
        Ok(Operand::Memory(memory))
    }

    fn intel_qualifiers(&self, cursor: &mut Cursor, memory: &mut Memory, operands: &mut Operands) {
        let size = cursor.attempt(|cursor| {
            let &(_, size) = SIZES.iter().find(|(word, _)| cursor.eat_word(word))?;
            let is_broadcast = cursor.eat_word("bcst");
            operands.broadcast = operands.broadcast.or(is_broadcast.then_some(0));
            (is_broadcast || cursor.eat_word("ptr")).then_some(size)
        });
        memory.size = size.or(memory.size);
        memory.segment = self.segment(cursor).unwrap_or(memory.segment);
    }

    fn intel_sum(&mut self, cursor: &mut Cursor, memory: &mut Memory) -> Outcome<()> {
        loop {
            let is_negative = !cursor.eat("+") && cursor.eat("-");
            let scaled = if let Some(register) = self.register(cursor) {
                Some((register, if cursor.eat("*") { self.scale(cursor)? } else { 0 }))
            } else {
                let term = self.binary(cursor, PRODUCT - 1, 0)?;
                if cursor.eat("*") {
                    Some((self.required_register(cursor)?, scale(self.number(&term)?)?))
                } else {
                    let sum = std::mem::take(&mut memory.displacement);
                    memory.displacement = if is_negative { sum.minus(term) } else { sum.plus(term) };
                    None
                }
            };
            match scaled {
                None => {}
                Some(_) if is_negative => return Err("a register cannot be subtracted in an address".into()),
                Some((register, 0)) if memory.base == Register::None => memory.base = register,
                Some(scaled) if memory.index == Register::None => (memory.index, memory.scale) = scaled,
                Some(_) => return Err("an address has at most a base and one index".into()),
            }
            if !matches!(cursor.peek(), Some(b'+' | b'-')) {
                return Ok(());
            }
        }
    }
}

fn scale(factor: i64) -> Outcome<u32> {
    if matches!(factor, 1 | 2 | 4 | 8) { Ok(factor as u32) } else { Err("a scale must be 1, 2, 4 or 8".into()) }
}

/// What AVX-512 writes in braces.
fn decorate(operands: &mut Operands, text: &[u8]) -> Outcome<()> {
    let mask = register_named(text.strip_prefix(b"%").unwrap_or(text)).filter(|it| it.is_k() && *it != Register::K0);
    match text.to_ascii_lowercase().as_slice() {
        _ if let Some(mask) = mask => operands.mask = mask,
        b"z" => operands.is_zeroing = true,
        b"sae" => operands.rounding = Some(RoundingControl::None),
        b"rn-sae" => operands.rounding = Some(RoundingControl::RoundToNearest),
        b"rd-sae" => operands.rounding = Some(RoundingControl::RoundDown),
        b"ru-sae" => operands.rounding = Some(RoundingControl::RoundUp),
        b"rz-sae" => operands.rounding = Some(RoundingControl::RoundTowardZero),
        [b'1', b't', b'o', count @ ..] if let Ok(count) = count.to_str_lossy().parse() => {
            operands.broadcast = Some(count)
        }
        _ => return Err(format!("`{{{}}}` is no mask, rounding or broadcast", text.as_bstr())),
    }
    Ok(())
}
