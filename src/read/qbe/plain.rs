//! A short cut for most lines of any function: labels, jumps, loads, stores and arithmetic, spaced as programs print them.
//!
//! It adds to the draft what the general way would. It reports no errors, and leaves whatever is unusual or wrong to that.

use super::body::BodyReader;
use super::opcode::{Jump, Opcode};
use super::word::Word;
use crate::base::Position;
use crate::ir::{Extension, Inst, Ordering, Terminator, Type};
use crate::read::draft::{Label, Operand};

/// A line starts a window this long, in which a `u8` and the eight bytes after it need no bounds check.
const WINDOW: usize = 256 + 8;
/// A line has at most four words or numbers, so these keep it within its window.
const LONGEST_NAME: usize = 48;
const MOST_DIGITS: u8 = 18;

struct Line<'a> {
    bytes: &'a [u8; WINDOW],
    at: u8,
    start: Position,
}

/// An operand that the draft has not yet been told of.
#[derive(Clone, Copy)]
enum Argument {
    Temporary(Operand),
    Number(u64),
}

impl<'a> Line<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at.into()..]
    }

    #[inline(always)]
    fn position(&self) -> Position {
        Position(self.start.0 + u32::from(self.at))
    }

    #[inline(always)]
    fn eat<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        (self.rest().first_chunk() == Some(text)).then(|| self.at += N as u8)
    }

    #[inline(always)]
    fn name(&mut self) -> Option<Word<'a>> {
        let word = Word::starting(self.rest());
        (1..=LONGEST_NAME).contains(&word.text.len()).then(|| self.at += word.text.len() as u8)?;
        Some(word)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let (start, mut value) = (self.at, 0);
        while let digit @ 0..10 = self.rest()[0].wrapping_sub(b'0')
            && self.at - start < MOST_DIGITS
        {
            (value, self.at) = (10 * value + u64::from(digit), self.at + 1);
        }
        (self.at > start).then_some(value)
    }

    #[inline(always)]
    fn result_type(&mut self) -> Option<Type> {
        let ty = match self.rest().first_chunk()? {
            b" =l " => Type::I64,
            b" =w " => Type::I32,
            b" =d " => Type::F64,
            b" =s " => Type::F32,
            _ => return None,
        };
        self.at += 4;
        Some(ty)
    }
}

impl<'a> BodyReader<'a, '_> {
    /// Reads lines for as long as they are plain.
    pub fn plain_lines(&mut self) {
        let (text, start, mut offset) = (self.cursor.rest(), self.cursor.position(), 0);
        while let Some(bytes) = text.get(offset..).and_then(<[u8]>::first_chunk) {
            let mut line = Line { bytes, at: 0, start: Position(start.0 + offset as u32) };
            line.at = u8::from(bytes[0] == b'\t');
            if self.plain_line(&mut line).is_none() {
                break;
            }
            offset += usize::from(line.at);
        }
        self.cursor.skip_lines(offset);
    }

    #[inline(always)]
    fn plain_line(&mut self, line: &mut Line<'a>) -> Option<()> {
        if line.rest()[0] == b'@' {
            let (position, label) = (line.position(), self.plain_label(line, b"@")?);
            line.eat(b"\n")?;
            return self.draft.place(label, position).ok();
        } else if !self.draft.is_open() {
            return None;
        } else if line.eat(b"%").is_none() {
            return self.plain_statement(line);
        }
        let (name, ty) = (line.name()?, line.result_type()?);
        let (result, position) = (self.variable(name), line.position());
        let (opcode, first) = (self.plain_opcode(line)?, self.plain_argument(line)?);
        let second = if line.eat(b", ").is_some() { Some(self.plain_argument(line)?) } else { None };
        line.eat(b"\n")?;
        let load = |cell, extension, address| Inst::Load {
            ty,
            cell,
            extension,
            ordering: Ordering::Plain,
            address,
            offset: 0,
        };
        let inst = match (opcode, second) {
            (Opcode::Load, None) => load(ty.cell(), Extension::Zero, self.take(first, Type::I64)),
            (Opcode::LoadInteger(cell, extension), None) if ty.is_integer() => {
                load(cell, if cell == ty.cell() { Extension::Zero } else { extension }, self.take(first, Type::I64))
            }
            (Opcode::Binary(op), Some(second)) if op.accepts(ty) => {
                Inst::binary(op, ty, self.take(first, ty), self.take(second, op.rhs_type(ty)))
            }
            (Opcode::Unary(op), None) => {
                Inst::Unary { op, ty, arg: self.take(first, op.operand_type(ty).filter(|ty| !ty.is_wide())?) }
            }
            (Opcode::Compare(condition, of), Some(second)) if ty == Type::I32 && !of.is_wide() => {
                Inst::Compare { condition, ty: of, lhs: self.take(first, of), rhs: self.take(second, of) }
            }
            (Opcode::Alloc(log @ ..=4), None) if ty == Type::I64 => {
                Inst::Alloc { size: self.take(first, ty), align: 1 << log }
            }
            _ => return None,
        };
        self.draft.push(inst, Some((result, ty)), position);
        Some(())
    }

    /// One that has no result.
    #[inline(always)]
    fn plain_statement(&mut self, line: &mut Line<'a>) -> Option<()> {
        let position = line.position();
        match self.plain_opcode(line)? {
            Opcode::Store(cell) if !cell.ty().is_wide() => {
                let (value, (), address) = (self.plain_argument(line)?, line.eat(b", ")?, self.plain_argument(line)?);
                line.eat(b"\n")?;
                let (value, address) = (self.take(value, cell.ty()), self.take(address, Type::I64));
                self.draft.push(
                    Inst::Store { cell, ordering: Ordering::Plain, value, address, offset: 0 },
                    None,
                    position,
                );
            }
            Opcode::Jump(Jump::Always) => {
                let (label, ()) = (self.plain_label(line, b"@")?, line.eat(b"\n")?);
                self.draft.terminate(Terminator::Jump(label.edge()), position);
            }
            Opcode::Jump(Jump::IfNotZero) => {
                let condition = self.plain_argument(line)?;
                let edges = [self.plain_label(line, b", @")?.edge(), self.plain_label(line, b", @")?.edge()];
                line.eat(b"\n")?;
                let condition = self.take(condition, Type::I32);
                self.draft.terminate(Terminator::branch(condition, edges), position);
            }
            _ => return None,
        }
        Some(())
    }

    /// With the space after it.
    #[inline(always)]
    fn plain_opcode(&self, line: &mut Line<'a>) -> Option<Opcode> {
        let word = Word::guess(line.rest())?;
        let opcode = self.opcodes.get(word)?;
        line.at += word.text.len() as u8;
        line.eat(b" ").map(|()| opcode)
    }

    #[inline(always)]
    fn plain_argument(&mut self, line: &mut Line<'a>) -> Option<Argument> {
        if line.eat(b"%").is_none() {
            return line.number().map(Argument::Number);
        }
        if let Some(word) = Word::guess(line.rest())
            && let Some(variable) = self.known_variable(word)
        {
            line.at += word.text.len() as u8;
            return Some(Argument::Temporary(variable));
        }
        line.name().map(|name| Argument::Temporary(self.variable(name)))
    }

    #[inline(always)]
    fn plain_label<const N: usize>(&mut self, line: &mut Line<'a>, prefix: &[u8; N]) -> Option<Label> {
        line.eat(prefix)?;
        Some(self.label_named(line.name()?))
    }

    #[inline(always)]
    fn take(&mut self, argument: Argument, ty: Type) -> Operand {
        match argument {
            Argument::Temporary(variable) => self.draft.read(variable),
            Argument::Number(bits) => self.draft.constant(ty, bits),
        }
    }
}
