//! Plain types and operands.

use smallvec::SmallVec;

use super::line::Line;
use crate::ir::SymbolId;
use crate::read::llvm::parse::constant::float_form;
use crate::read::llvm::parse::{NamedType, Parser};
use crate::read::llvm::syntax::{Form, Local, Operand};
use crate::read::llvm::types::{Composite, Scalar, Ty};

/// How deeply the text of a plain type may nest.
const MOST_LEVELS: u32 = 4;

impl<'a> Parser<'a, '_> {
    #[inline(always)]
    pub(super) fn plain_type(&mut self, line: &mut Line<'a>) -> Option<Ty> {
        line.scalar().or_else(|| line.lend(|line| self.plain_compound_type(line, MOST_LEVELS)))
    }

    #[inline(never)]
    fn plain_compound_type(&mut self, line: &mut Line<'a>, levels: u32) -> Option<Ty> {
        if line.eat(b"%") {
            let &NamedType::Read(ty) = self.work.named_types.get(line.word_or_quoted()?)? else { return None };
            return Some(ty);
        }
        let levels = levels.checked_sub(1)?;
        let mut inner = |line: &mut Line<'a>| line.scalar().or_else(|| self.plain_compound_type(line, levels));
        let composite = if line.eat(b"<") {
            let (count, (), lane, ()) = (line.number()?, line.expect(b" x ")?, line.scalar()?, line.expect(b">")?);
            return Ty::vector(lane, count).ok();
        } else if line.eat(b"[") {
            let (count, (), element, ()) = (line.number()?, line.expect(b" x ")?, inner(line)?, line.expect(b"]")?);
            Composite::Array { element, count }
        } else {
            line.expect(b"{ ")?;
            let mut fields = SmallVec::new();
            while fields.is_empty() || line.eat(b", ") {
                fields.push(inner(line)?);
            }
            line.expect(b" }")?;
            Composite::Struct { fields, is_packed: false }
        };
        self.work.types.intern(composite).ok()
    }

    /// Adds an operand that has its type before it, and gives that.
    #[inline(always)]
    pub(super) fn plain_typed(&mut self, line: &mut Line<'a>) -> Option<Ty> {
        let (ty, ()) = (self.plain_type(line)?, line.expect(b" ")?);
        self.plain_operand(line, ty).map(|()| ty)
    }

    #[inline(always)]
    pub(super) fn plain_operand(&mut self, line: &mut Line<'a>, ty: Ty) -> Option<()> {
        let position = line.position();
        if line.is_at(b"%") {
            let form = Form::Local(self.plain_local(line)?);
            self.work.body.operands.push(Operand { ty, form, position });
        } else {
            let form = self.plain_constant(line, ty)?;
            self.work.body.operands.push(Operand { ty, form, position });
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn plain_label(&mut self, line: &mut Line<'a>) -> Option<()> {
        let (position, form) = (line.position(), Form::Local(self.plain_local(line)?));
        self.work.body.operands.push(Operand { ty: Ty::Unsized, form, position });
        Some(())
    }

    #[inline(always)]
    pub(super) fn plain_local(&mut self, line: &mut Line<'a>) -> Option<Local> {
        let mut ahead = *line;
        if let Some(number) = ahead.expect(b"%").and_then(|()| ahead.number())
            && let Some(&Some(local)) = self.work.numbered_locals.get(number as usize)
        {
            *line = ahead;
            return Some(local);
        }
        line.lend(|line| self.other_plain_local(line))
    }

    /// One that is new, or has no number.
    #[inline(never)]
    fn other_plain_local(&mut self, line: &mut Line<'a>) -> Option<Local> {
        let (position, (), name) = (line.position(), line.expect(b"%")?, line.name()?);
        Some(self.local_with(name.text, name.number, position))
    }

    #[inline(always)]
    fn plain_constant(&self, line: &mut Line<'a>, ty: Ty) -> Option<Form> {
        match (ty, line.rest.first()?) {
            (Ty::Scalar(Scalar::Int(_)), b'0'..=b'9') => line.number()?.try_into().ok().map(Form::Bits),
            _ => line.lend(|line| self.other_plain_constant(line, ty)),
        }
    }

    #[inline(never)]
    fn other_plain_constant(&self, line: &mut Line<'a>, ty: Ty) -> Option<Form> {
        Some(match ty {
            Ty::POINTER if line.eat(b"@") => Form::Symbol(self.plain_symbol(line)?),
            Ty::POINTER if line.eat(b"null") => Form::Zero,
            Ty::BOOL if line.eat(b"false") => Form::Bits(0),
            Ty::BOOL if line.eat(b"true") => Form::Bits(1),
            Ty::Scalar(Scalar::Int(_)) if line.eat(b"-") => Form::Bits(-i64::try_from(line.number()?).ok()?),
            _ if line.eat(b"poison") || line.eat(b"undef") => Form::Undefined,
            _ if line.eat(b"zeroinitializer") => Form::Zero,
            _ => float_form(line.word().filter(|word| matches!(word[0], b'0'..=b'9' | b'-'))?, ty)?,
        })
    }

    /// What follows an `@`.
    #[inline]
    pub(super) fn plain_symbol(&self, line: &mut Line<'a>) -> Option<SymbolId> {
        self.globals.by_name.get(line.word_or_quoted()?).copied()
    }

    /// Makes pending operands of the next members of an array, each with its comma, while they are plain `element`s.
    pub(in crate::read::llvm::parse) fn plain_elements(&mut self, element: Ty) {
        let mut line = self.line();
        let mut unread = line.position();
        while line.scalar() == Some(element)
            && line.eat(b" ")
            && let (position, Some(form)) = (line.position(), self.plain_constant(&mut line, element))
            && line.eat(b", ")
        {
            self.work.pending.push(Operand { ty: element, form, position });
            unread = line.position();
        }
        self.resume_at(unread);
    }
}
