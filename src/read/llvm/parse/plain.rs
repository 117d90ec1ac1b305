//! A short cut for most lines of any function, spaced as LLVM prints them. It matches text, and makes no tokens.
//!
//! It adds to the body what the general way would, and leaves whatever is unusual or wrong to that.

use std::num::NonZeroU32;

use super::instruction::condition_named;
use super::metadata::numbered;
use super::token::IS_IN_NAME;
use super::{NamedType, Parser};
use crate::base::{Position, Result};
use crate::ir::{Extension, limits};
use crate::read::llvm::syntax::{Access, Cast, Form, Instruction, Meaning, Op, Operand, Span};
use crate::read::llvm::types::{Scalar, Ty};

#[derive(Clone, Copy)]
struct Line<'a> {
    rest: &'a [u8],
    /// The position at which `rest` ends.
    end: Position,
}

impl<'a> Line<'a> {
    #[inline(always)]
    fn position(&self) -> Position {
        Position(self.end.0 - self.rest.len() as u32)
    }

    #[inline(always)]
    fn eat<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        self.expect(text).is_some()
    }

    #[inline(always)]
    fn expect<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        self.rest = self.rest.split_first_chunk().filter(|&(first, _)| first == text)?.1;
        Some(())
    }

    #[inline(always)]
    fn name(&mut self) -> Option<&'a [u8]> {
        let len = self.rest.iter().position(|&byte| !IS_IN_NAME[usize::from(byte)]).filter(|&len| len > 0)?;
        self.rest.split_off(..len)
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u32> {
        let mut digit = || {
            self.rest.split_first().filter(|(byte, _)| byte.is_ascii_digit()).map(|(byte, rest)| {
                self.rest = rest;
                u32::from(byte - b'0')
            })
        };
        let mut number = digit()?;
        while let Some(next) = digit() {
            number = number.checked_mul(10)?.checked_add(next)?;
        }
        Some(number)
    }

    /// Whether the line ends here, and the next one does not go on with it.
    #[inline(always)]
    fn is_over(&self) -> bool {
        match self.rest.first_chunk() {
            Some(&[b'\n', b' ', b' ', next]) => matches!(next, b'%' | b'b'..=b'z'),
            Some(&[b'\n', b'\n', next, _]) => IS_IN_NAME[usize::from(next)],
            _ => false,
        }
    }

    #[inline(always)]
    fn scalar(&mut self) -> Option<Ty> {
        let (scalar, len) = match self.rest.first_chunk::<6>()? {
            [b'p', b't', b'r', ..] | [b'i', b'6', b'4', ..] => (Scalar::Int(64), 3),
            [b'i', b'3', b'2', ..] => (Scalar::Int(32), 3),
            [b'i', b'1', b'6', ..] => (Scalar::Int(16), 3),
            [b'i', b'8', ..] => (Scalar::Int(8), 2),
            [b'i', b'1', ..] => (Scalar::BOOL, 2),
            [b'f', b'l', b'o', b'a', b't', _] => (Scalar::Float, 5),
            b"double" => (Scalar::Double, 6),
            _ => return None,
        };
        self.rest = &self.rest[len..];
        Some(Ty::Scalar(scalar))
    }
}

impl<'a> Parser<'a, '_> {
    /// Reads instructions for as long as they are plain, and says whether the last one ends the block.
    pub(super) fn plain_lines(&mut self) -> Result<bool> {
        let text = self.tokens.rest();
        let mut line = Line { rest: text, end: Position(self.tokens.position().0 + text.len() as u32) };
        let (mut unread, mut ends_block) = (text.len(), false);
        while !ends_block {
            let (start, first_operand) = (line.position(), self.work.body.operands.len());
            if let Some(rest) = self.after_lifetime_marker(line) {
                line.rest = rest;
            } else if let Some((name, mut instruction)) = self.plain_line(&mut line) {
                if name.is_some() {
                    instruction.result = Some(self.define(name, Meaning::Value, start)?);
                }
                ends_block = instruction.op.ends_block();
                self.work.body.instructions.push(instruction);
            } else {
                self.work.body.operands.truncate(first_operand);
                break;
            }
            unread = line.rest.len();
            if !line.eat(b"\n  ") {
                break;
            }
        }
        if unread < text.len() {
            self.tokens.skip(text.len() - unread);
        }
        Ok(ends_block)
    }

    /// Such a call compiles to nothing, so it is left out.
    #[inline(always)]
    fn after_lifetime_marker(&mut self, mut line: Line<'a>) -> Option<&'a [u8]> {
        line.rest.starts_with(b"call void @llvm.lifetime.").then(|| line.expect(b"call void @"))?;
        let symbol = *self.globals.by_name.get(line.name()?)?;
        matches!(self.globals.list[symbol].intrinsic?, b"lifetime.start" | b"lifetime.end").then_some(())?;
        if line.eat(b"(i64 ") {
            line.number().and(line.expect(b", ptr "))?;
        } else {
            line.expect(b"(ptr ")?;
        }
        line.eat(b"nonnull ");
        let (position, (), name, ()) = (line.position(), line.expect(b"%")?, line.name()?, line.expect(b")")?);
        self.local(name, position);
        if line.eat(b" #") {
            line.number()?;
        }
        line.is_over().then_some(line.rest)
    }

    /// Gives the instruction, and the name of its result. It stops at the line's end.
    #[inline(always)]
    fn plain_line(&mut self, line: &mut Line<'a>) -> Option<(Option<&'a [u8]>, Instruction)> {
        let name = if line.eat(b"%") { Some(line.name().filter(|_| line.eat(b" = "))?) } else { None };
        let (position, first_operand) = (line.position(), self.work.body.operands.len());
        let op = if name.is_some() { self.plain_value(line) } else { self.plain_statement(line) }?;
        let mut instruction = Instruction::new(op, Span::new(first_operand..self.work.body.operands.len()), position);
        if line.eat(b", align ") {
            let align = line.number()?;
            instruction.align = NonZeroU32::new(align).filter(|_| limits::alignment(align.into()).is_ok());
            instruction.align?;
        }
        while line.eat(b", !") {
            let (kind, (), node) = (line.name()?, line.expect(b" !")?, line.name()?);
            match kind {
                _ if !node.iter().all(u8::is_ascii_digit) => return None,
                b"prof" => return None,
                b"dbg" => instruction.location = numbered(self.work.nodes, node),
                _ => {}
            }
        }
        line.is_over().then_some((name, instruction))
    }

    #[inline(always)]
    fn plain_value(&mut self, line: &mut Line<'a>) -> Option<Op> {
        if line.eat(b"load ") {
            let (ty, ()) = (line.scalar()?, line.expect(b", ptr ")?);
            self.plain_operand(line, Ty::POINTER).map(|()| Op::Load(ty, Access::Plain))
        } else if line.eat(b"getelementptr inbounds ") {
            line.eat(b"nuw ");
            let (ty, ()) = (self.plain_type(line)?, line.expect(b", ptr ")?);
            self.plain_operand(line, Ty::POINTER)?;
            while line.rest.starts_with(b", i") && line.eat(b", ") {
                self.plain_typed(line)?;
            }
            Some(Op::ElementPointer(ty))
        } else if line.eat(b"icmp ") {
            let (condition, ()) = (condition_named(line.name()?)?, line.expect(b" ")?);
            let (ty, ()) = (self.plain_typed(line)?, line.expect(b", ")?);
            self.plain_operand(line, ty).map(|()| Op::IntegerCompare(condition))
        } else if line.eat(b"alloca ") {
            let (position, ty) = (line.position(), self.plain_type(line)?);
            self.work.body.operands.push(Operand { ty: Ty::POINTER, form: Form::Bits(1), position });
            Some(Op::Alloca(ty))
        } else {
            let extension = if line.eat(b"sext ") { Extension::Sign } else { Extension::Zero };
            (extension == Extension::Sign || line.eat(b"zext ") || line.eat(b"trunc ")).then_some(())?;
            let (_, ()) = (self.plain_typed(line)?, line.expect(b" to ")?);
            Some(Op::Cast(Cast::Resize(extension), line.scalar()?))
        }
    }

    /// One that has no result.
    #[inline(always)]
    fn plain_statement(&mut self, line: &mut Line<'a>) -> Option<Op> {
        if line.eat(b"store ") {
            let (_, ()) = (self.plain_typed(line)?, line.expect(b", ptr ")?);
            self.plain_operand(line, Ty::POINTER).map(|()| Op::Store(Access::Plain))
        } else if line.eat(b"br label ") {
            self.plain_local(line, Ty::Unsized).map(|()| Op::Jump)
        } else {
            line.expect(b"br i1 ")?;
            self.plain_local(line, Ty::BOOL)?;
            for _ in 0..2 {
                line.expect(b", label ")?;
                self.plain_local(line, Ty::Unsized)?;
            }
            Some(Op::Branch)
        }
    }

    #[inline(always)]
    fn plain_type(&self, line: &mut Line<'a>) -> Option<Ty> {
        if !line.eat(b"%") {
            return line.scalar();
        }
        let name = match line.rest.strip_prefix(b"\"") {
            Some(rest) => line.rest.split_off(..memchr::memchr(b'"', rest)? + 2).map(|it| &it[1..it.len() - 1])?,
            None => line.name()?,
        };
        if let NamedType::Read(ty) = *self.work.named_types.get(name)? { Some(ty) } else { None }
    }

    #[inline(always)]
    fn plain_typed(&mut self, line: &mut Line<'a>) -> Option<Ty> {
        let (ty, ()) = (line.scalar()?, line.expect(b" ")?);
        self.plain_operand(line, ty).map(|()| ty)
    }

    #[inline(always)]
    fn plain_operand(&mut self, line: &mut Line<'a>, ty: Ty) -> Option<()> {
        if line.rest.starts_with(b"%") {
            return self.plain_local(line, ty);
        }
        let position = line.position();
        let form = match ty {
            Ty::POINTER if line.eat(b"null") => Form::Zero,
            Ty::Scalar(Scalar::Int(_)) if line.eat(b"-") => Form::Bits(-i64::from(line.number()?)),
            Ty::Scalar(Scalar::Int(_)) => Form::Bits(line.number()?.into()),
            _ => return None,
        };
        self.work.body.operands.push(Operand { ty, form, position });
        Some(())
    }

    #[inline(always)]
    fn plain_local(&mut self, line: &mut Line<'a>, ty: Ty) -> Option<()> {
        let (position, (), name) = (line.position(), line.expect(b"%")?, line.name()?);
        let form = Form::Local(self.local(name, position));
        self.work.body.operands.push(Operand { ty, form, position });
        Some(())
    }
}
