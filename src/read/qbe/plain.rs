//! A short cut for most lines of any function: labels, jumps, loads, stores, arithmetic and calls, spaced as programs
//! print them.
//!
//! It adds to the draft what the general way would. It reports no errors, and leaves whatever is unusual or wrong to that.

use smallvec::SmallVec;

use super::body::BodyReader;
use super::opcode::{CallKind, Jump, Opcode};
use super::symbols::Use;
use super::word::Word;
use crate::base::Position;
use crate::ir::{AbiType, Attribute, Extension, Inst, List, Ordering, Signature, Terminator, Type, returns_twice};
use crate::read::draft::{Call, Exit, Label, Operand};
use crate::read::scan::{leading_decimal, starts_with};

/// A line starts a window this long, in which a `u8` and the sixteen bytes after it need no bounds check.
const WINDOW: usize = 256 + 16;
/// Any line but a call has at most four words or numbers, so this keeps it within its window.
const LONGEST_NAME: usize = 48;
/// The same for a call.
const LAST_ARGUMENT: u8 = 192;
const _: () = assert!(4 * LONGEST_NAME + 32 < 256 && LAST_ARGUMENT as usize + "l %, )\n".len() + LONGEST_NAME < 256);

#[derive(Clone, Copy)]
struct Line<'a> {
    bytes: &'a [u8; WINDOW],
    at: u8,
}

/// An operand that the draft has not yet been told of.
#[derive(Clone, Copy)]
enum Argument {
    Temporary(Operand),
    Number(u64),
    /// Where its name is in the line.
    Symbol {
        start: u8,
        end: u8,
    },
}

impl<'a> Line<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at.into()..]
    }

    #[inline(always)]
    fn eat<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        starts_with(self.rest(), text).then(|| self.at += N as u8)
    }

    #[inline(always)]
    fn name(&mut self) -> Option<Word<'a>> {
        let word = Word::starting(self.rest());
        (1..=LONGEST_NAME).contains(&word.text.len()).then(|| self.at += word.text.len() as u8)?;
        Some(word)
    }

    #[inline(never)]
    fn end_of_name(self) -> Option<u8> {
        let len = Word::len_at(self.rest());
        (1..=LONGEST_NAME).contains(&len).then(|| self.at + len as u8)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let (number, len) = leading_decimal(self.rest());
        self.at += len as u8;
        (len > 0).then_some(number)
    }

    /// With the space after it.
    #[inline(always)]
    fn base_type(&mut self) -> Option<Type> {
        static TYPES: [Option<Type>; 256] = {
            let mut types = [None; 256];
            (types[b'w' as usize], types[b'l' as usize]) = (Some(Type::I32), Some(Type::I64));
            (types[b's' as usize], types[b'd' as usize]) = (Some(Type::F32), Some(Type::F64));
            types
        };
        let &[letter, b' '] = self.rest().first_chunk()? else { return None };
        self.at += 2;
        TYPES[usize::from(letter)]
    }
}

impl<'a> BodyReader<'a, '_> {
    /// Reads lines for as long as they are plain.
    #[inline(never)]
    pub fn plain_lines(&mut self) {
        let (text, mut offset) = (self.cursor.rest(), 0);
        while let Some(bytes) = text.get(offset..).and_then(<[u8]>::first_chunk) {
            let mut line = Line { bytes, at: u8::from(bytes[0] == b'\t') };
            if self.plain_line(&mut line).is_none() {
                break;
            }
            offset += usize::from(line.at);
        }
        self.cursor.skip_lines(offset);
    }

    #[inline(always)]
    fn position_in(&self, line: &Line) -> Position {
        self.cursor.position_of(line.rest())
    }

    #[inline(always)]
    fn plain_line(&mut self, line: &mut Line<'a>) -> Option<()> {
        if line.rest()[0] == b'@' {
            let (position, label) = (self.position_in(line), self.plain_label(line, b"@")?);
            line.eat(b"\n")?;
            self.draft.place(label, position).ok()
        } else if !self.draft.is_open() {
            None
        } else if line.eat(b"%").is_some() {
            self.plain_assignment(line)
        } else {
            self.plain_statement(line)
        }
    }

    #[inline(always)]
    fn plain_assignment(&mut self, line: &mut Line<'a>) -> Option<()> {
        let (result, (), ty) = (self.plain_temporary(line)?, line.eat(b" =")?, line.base_type()?);
        let (position, opcode, ()) = (self.position_in(line), self.plain_opcode(line)?, line.eat(b" ")?);
        let (result, ordering) = (Some((result, ty)), Ordering::Plain);
        match opcode {
            Opcode::Load => {
                let (address, extension) = (self.last_operand(line, Type::I64)?, Extension::Zero);
                let load = Inst::Load { ty, cell: ty.cell(), extension, ordering, address, offset: 0 };
                self.draft.push(load, result, position);
            }
            Opcode::LoadInteger(cell, extension) if ty.is_integer() => {
                let extension = if cell == ty.cell() { Extension::Zero } else { extension };
                let address = self.last_operand(line, Type::I64)?;
                self.draft.push(Inst::Load { ty, cell, extension, ordering, address, offset: 0 }, result, position);
            }
            Opcode::Unary(op) => {
                let arg = self.last_operand(line, op.operand_type(ty).filter(|it| !it.is_wide())?)?;
                self.draft.push(Inst::Unary { op, ty, arg }, result, position);
            }
            Opcode::Binary(op) if op.accepts(ty) => {
                let [lhs, rhs] = self.last_operands(line, [ty, op.rhs_type(ty)])?;
                self.draft.push(Inst::binary(op, ty, lhs, rhs), result, position);
            }
            Opcode::Compare(condition, of) if ty == Type::I32 && !of.is_wide() => {
                let [lhs, rhs] = self.last_operands(line, [of; 2])?;
                self.draft.push(Inst::Compare { condition, ty: of, lhs, rhs }, result, position);
            }
            Opcode::Alloc(log @ ..=4) if ty == Type::I64 => {
                let size = self.last_operand(line, ty)?;
                self.draft.push(Inst::Alloc { size, align: 1 << log }, result, position);
            }
            Opcode::Call(CallKind::Plain) => line.at = self.plain_call(*line, result, position)?,
            _ => return None,
        }
        Some(())
    }

    /// One that has no result.
    #[inline(always)]
    fn plain_statement(&mut self, line: &mut Line<'a>) -> Option<()> {
        let (position, opcode) = (self.position_in(line), self.plain_opcode(line)?);
        let terminator = match opcode {
            Opcode::Store(cell) if !cell.ty().is_wide() => {
                let ((), [value, address]) = (line.eat(b" ")?, self.last_operands(line, [cell.ty(), Type::I64])?);
                let store = Inst::Store { cell, ordering: Ordering::Plain, value, address, offset: 0 };
                self.draft.push(store, None, position);
                return Some(());
            }
            Opcode::Call(CallKind::Plain) => {
                line.eat(b" ")?;
                return self.plain_call(*line, None, position).map(|end| line.at = end);
            }
            Opcode::Jump(Jump::Always) => {
                let (label, ()) = (self.plain_label(line, b" @")?, line.eat(b"\n")?);
                Terminator::Jump(label.edge())
            }
            Opcode::Jump(Jump::IfNotZero) => {
                let ((), condition) = (line.eat(b" %")?, self.plain_temporary(line)?);
                let edges = [self.plain_label(line, b", @")?.edge(), self.plain_label(line, b", @")?.edge()];
                line.eat(b"\n")?;
                Terminator::branch(self.draft.read(condition), edges)
            }
            Opcode::Jump(Jump::Return) if line.eat(b"\n").is_some() => Terminator::Return(List::EMPTY),
            Opcode::Jump(Jump::Return)
                if let [AbiType::Scalar(ty)] = self.draft.signature().results[..]
                    && !ty.is_wide() =>
            {
                let ((), value) = (line.eat(b" ")?, self.last_operand(line, ty)?);
                Terminator::Return(self.draft.add_list(&[value]))
            }
            _ => return None,
        };
        self.draft.terminate(terminator, position);
        Some(())
    }

    #[inline(always)]
    fn last_operand(&mut self, line: &mut Line<'a>, ty: Type) -> Option<Operand> {
        let (argument, ()) = (self.plain_argument(line)?, line.eat(b"\n")?);
        self.take(line, argument, ty)
    }

    #[inline(always)]
    fn last_operands(&mut self, line: &mut Line<'a>, types: [Type; 2]) -> Option<[Operand; 2]> {
        let (first, (), second) = (self.plain_argument(line)?, line.eat(b", ")?, self.plain_argument(line)?);
        line.eat(b"\n")?;
        Some([self.take(line, first, types[0])?, self.take(line, second, types[1])?])
    }

    /// Reads from the callee on, and gives the end of the line.
    #[inline(never)]
    fn plain_call(&mut self, mut line: Line<'a>, result: Option<(Operand, Type)>, position: Position) -> Option<u8> {
        let (mut signature, mut arguments) = (Signature::default(), SmallVec::<[_; 8]>::new());
        let (callee, ()) = (self.plain_argument(&mut line)?, line.eat(b"(")?);
        while line.eat(b")\n").is_none() {
            (line.at <= LAST_ARGUMENT).then_some(())?;
            if signature.variadic_after.is_none() && line.eat(b"...").is_some() {
                signature.variadic_after = Some(arguments.len() as u32);
            } else {
                arguments.push((line.base_type()?, self.plain_argument(&mut line)?));
            }
            if line.rest()[0] != b')' {
                line.eat(b", ")?;
            }
        }
        if let Argument::Symbol { start, end } = callee {
            signature.attributes.set(Attribute::ReturnsTwice, returns_twice(&line.bytes[start.into()..end.into()]));
        }
        let (callee, mut args) = (self.take(&line, callee, Type::I64)?, SmallVec::<[_; 8]>::new());
        for &(ty, argument) in &arguments {
            signature.params.push(AbiType::Scalar(ty));
            args.push(self.take(&line, argument, ty)?);
        }
        if let Some((_, ty)) = result {
            signature.results.push(AbiType::Scalar(ty));
        }
        let (results, exit) = (result.as_slice(), Exit::Next);
        self.draft.call(Call { callee, args: &args, signature, roots: &[], results, exit, position }).ok()?;
        Some(line.at)
    }

    #[inline(always)]
    fn plain_opcode(&self, line: &mut Line<'a>) -> Option<Opcode> {
        let word = Word::guess(line.rest())?;
        let opcode = self.opcodes.get(word)?;
        line.at += word.text.len() as u8;
        Some(opcode)
    }

    #[inline(always)]
    fn plain_argument(&mut self, line: &mut Line<'a>) -> Option<Argument> {
        if line.eat(b"%").is_some() {
            self.plain_temporary(line).map(Argument::Temporary)
        } else if line.eat(b"$").is_some() {
            let start = line.at;
            line.at = line.end_of_name()?;
            Some(Argument::Symbol { start, end: line.at })
        } else {
            line.number().map(Argument::Number)
        }
    }

    /// What follows a `%`.
    #[inline(always)]
    fn plain_temporary(&mut self, line: &mut Line<'a>) -> Option<Operand> {
        if let Some(guess) = Word::guess(line.rest())
            && let end = line.at + guess.text.len() as u8
            && line.bytes[usize::from(end)] != b'$'
            && let Some(variable) = self.guessed_variable(guess)
        {
            line.at = end;
            return Some(variable);
        }
        let variable;
        (variable, line.at) = self.variable_at(*line);
        variable
    }

    /// Also gives the end of the name.
    #[inline(never)]
    fn variable_at(&mut self, mut line: Line<'a>) -> (Option<Operand>, u8) {
        (line.name().map(|name| self.variable(name)), line.at)
    }

    #[inline(always)]
    fn plain_label<const N: usize>(&mut self, line: &mut Line<'a>, prefix: &[u8; N]) -> Option<Label> {
        line.eat(prefix)?;
        let label;
        (label, line.at) = self.label_at(*line);
        label
    }

    #[inline(never)]
    fn label_at(&mut self, mut line: Line<'a>) -> (Option<Label>, u8) {
        (line.name().map(|name| self.label_named(name)), line.at)
    }

    /// Fails only where the general way has an error.
    #[inline(always)]
    fn take(&mut self, line: &Line<'a>, argument: Argument, ty: Type) -> Option<Operand> {
        match argument {
            Argument::Temporary(variable) => Some(self.draft.read(variable)),
            Argument::Number(bits) => Some(self.draft.constant(ty, bits)),
            Argument::Symbol { .. } if !ty.is_integer() => None,
            Argument::Symbol { start, end } => Some(self.plain_address(&line.bytes[start.into()..end.into()])),
        }
    }

    #[inline(never)]
    fn plain_address(&mut self, name: &'a [u8]) -> Operand {
        let position = Position(self.cursor.position_of(name).0 - 1);
        let leaf = self.refer(&name.into(), Use { position, is_thread_local: false, is_extern: false });
        self.draft.leaf(leaf)
    }
}
