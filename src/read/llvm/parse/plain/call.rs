//! Plain calls, and the headers of functions, whose parameters are written like arguments.

use super::line::Line;
use crate::ir::Extension;
use crate::read::llvm::attributes::Traits;
use crate::read::llvm::declare::Storage;
use crate::read::llvm::parse::Parser;
use crate::read::llvm::parse::function::Header;
use crate::read::llvm::syntax::{Call, Convention, Form, Interface, Meaning, Operand, Passing, Span, TailMark};
use crate::read::llvm::types::Ty;

impl Line<'_> {
    /// The attributes of an argument or a result, each with the space before it.
    #[inline(always)]
    fn passing(&mut self) -> Option<Passing> {
        self.eat(b" noundef");
        if let [b' ', b'a'..=b'z', ..] = self.rest { self.lend(Self::unusual_passing) } else { Some(Passing::Direct) }
    }

    #[inline(never)]
    fn unusual_passing(&mut self) -> Option<Passing> {
        let mut passing = Passing::Direct;
        while let [b' ', b'a'..=b'z', ..] = self.rest {
            if self.eat(b" nonnull") {
                continue;
            } else if self.is_at(b" ptr") || self.is_at(b" i32") {
                break;
            } else if self.eat(b" align ") {
                self.number()?;
            } else if self.eat(b" dereferenceable(") {
                self.number().and(self.expect(b")"))?;
            } else if self.eat(b" zeroext") {
                passing = Passing::Extended(Extension::Zero);
            } else if self.eat(b" signext") {
                passing = Passing::Extended(Extension::Sign);
            } else if self.eat(b" sret(%") {
                self.word_or_quoted().and(self.expect(b")"))?;
                passing = Passing::Result;
            } else if passing == Passing::Direct && self.eat(b" noalias") {
                passing = Passing::Unaliased;
            } else if !(self.eat(b" noundef")
                || self.eat(b" nocapture")
                || self.eat(b" readonly")
                || self.eat(b" writeonly")
                || self.eat(b" dead_on_unwind")
                || self.eat(b" writable")
                || self.eat(b" immarg"))
            {
                break;
            }
        }
        Some(passing)
    }
}

impl<'a> Parser<'a, '_> {
    /// If the line then turns out not to be plain, the body keeps a call that no instruction names.
    #[inline(never)]
    pub(super) fn plain_call(&mut self, line: &mut Line<'a>, has_result: bool) -> Option<()> {
        let (start, first_passing) = (self.start(line), self.work.body.passings.len());
        let mark = if line.eat(b"tail ") { TailMark::Tail } else { TailMark::None };
        line.expect(b"call")?;
        let result = self.plain_result(line).filter(|&ty| (ty != Ty::Void) == has_result)?;
        let variadic_after = if line.eat(b"(") { Some(self.plain_variadic_type(line)?) } else { None };
        self.plain_operand(line, Ty::POINTER)?;
        let callee = self.work.body.operands[start.operand].form;
        match callee {
            Form::Symbol(it) if self.globals.list[it].intrinsic.is_none_or(|name| !name.starts_with(b"dbg.")) => {}
            Form::Local(_) => {}
            _ => return None,
        }
        line.expect(b"(")?;
        while !line.eat(b")") {
            if self.work.body.passings.len() > first_passing + 1 {
                line.expect(b", ")?;
            }
            let (ty, passing, ()) = (self.plain_type(line)?, line.passing()?, line.expect(b" ")?);
            self.plain_operand(line, ty)?;
            self.work.body.passings.push(passing);
        }
        let mut traits = Traits::default();
        if line.eat(b" #") {
            traits |= self.globals.groups.get(line.word()?).copied().unwrap_or_default();
        }
        let (body, convention) = (&mut self.work.body, Convention::C);
        let passings = Span::new(first_passing..body.passings.len());
        let interface = Interface { result, passings, variadic_after, convention, traits };
        let op = body.add_call(Call { interface, assembly: None, mark, bundle: None }, callee, self.globals);
        self.end(line, start, op)
    }

    /// A result's type with the spaces around it. Adds the passing that comes before it.
    #[inline(always)]
    fn plain_result(&mut self, line: &mut Line<'a>) -> Option<Ty> {
        if line.eat(b" void ") {
            self.work.body.passings.push(Passing::Direct);
            return Some(Ty::Void);
        }
        line.eat(b" fastcc");
        let (passing, ()) = (line.passing()?, line.expect(b" ")?);
        self.work.body.passings.push(passing);
        let ty = if line.eat(b"void") { Ty::Void } else { self.plain_type(line)? };
        line.expect(b" ").map(|()| ty)
    }

    /// Gives the number of types before the `...`.
    fn plain_variadic_type(&mut self, line: &mut Line<'a>) -> Option<u32> {
        let mut count = 0;
        while !line.eat(b"...) ") {
            self.plain_type(line).and(line.expect(b", "))?;
            count += 1;
        }
        Some(count)
    }

    /// Reads a `define` or a `declare` up to the end of its parameters. If it fails, it may have defined some of those.
    pub(in crate::read::llvm::parse) fn plain_header(&mut self) -> Option<Header<'a>> {
        let line = &mut self.line();
        let (has_body, mut storage) = (line.eat(b"define"), Storage::default());
        (has_body || line.eat(b"declare")).then_some(())?;
        for word in [&b"internal"[..], b"linkonce_odr", b"dso_local", b"hidden"] {
            if let Some(rest @ [b' ', ..]) = line.rest.strip_prefix(b" ").and_then(|rest| rest.strip_prefix(word)) {
                storage.add(word);
                line.rest = rest;
            }
        }
        let result = self.plain_result(line)?;
        let (position, (), name, ()) =
            (line.position(), line.expect(b"@")?, line.word_or_quoted()?, line.expect(b"(")?);
        let mut variadic_after = None;
        while !line.eat(b")") {
            if !self.work.body.params.is_empty() {
                line.expect(b", ")?;
            }
            if line.eat(b"...)") {
                variadic_after = Some(self.work.body.params.len() as u32);
                break;
            }
            let (position, ty, passing) = (line.position(), self.plain_type(line)?, line.passing()?);
            let local = match line.eat(b" %") {
                true => line.name().map(|name| self.define_as(name.text, name.number, Meaning::Value, position))?,
                false => self.define(None, Meaning::Value, position),
            };
            self.work.body.params.push(Operand { ty, form: Form::Local(local.ok()?), position });
            self.work.body.passings.push(passing);
        }
        self.resume_at(line.position());
        let (passings, traits) = (Span::new(0..self.work.body.passings.len()), Traits::default());
        let interface = Interface { result, passings, variadic_after, convention: Convention::C, traits };
        Some(Header::new(name, position, storage.defined_if(has_body), interface))
    }
}
