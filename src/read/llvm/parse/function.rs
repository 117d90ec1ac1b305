//! Reads a function's header and its blocks, and numbers its local names.

use bstr::BString;

use super::Parser;
use super::token::{Kind, decimal};
use crate::base::{Diagnostic, Position, Result};
use crate::ir::Section;
use crate::read::llvm::attributes::Traits;
use crate::read::llvm::declare::Storage;
use crate::read::llvm::errors::{invalid, shown};
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Entity, Form, Interface, Local, LocalName, Meaning, Operand, Span};
use crate::read::llvm::types::Ty;

pub struct Header<'a> {
    pub name: &'a [u8],
    pub position: Position,
    pub storage: Storage,
    pub interface: Interface,
    section: Option<Section>,
    group: Option<BString>,
    location: Option<NodeId>,
}

impl<'a> Header<'a> {
    pub fn new(name: &'a [u8], position: Position, storage: Storage, interface: Interface) -> Self {
        Self { name, position, storage, interface, section: None, group: None, location: None }
    }
}

impl<'a> Parser<'a, '_> {
    /// Reads a `declare`, or a `define` up to its body.
    pub(super) fn header(&mut self) -> Result<Header<'a>> {
        let has_body = self.tokens.word() == b"define";
        let mut header = match self.plain_header() {
            Some(header) => header,
            None => {
                self.work.clear();
                self.next_number = 0;
                self.start_of_header(has_body)?
            }
        };
        loop {
            if self.tokens.eat_word("section") {
                header.section = self.section()?;
            } else if self.tokens.eat_word("comdat") {
                header.group = self.comdat(header.name)?;
            } else if self.tokens.eat_word("personality") {
                self.personality()?;
            } else if self.tokens.next.kind == Kind::Metadata {
                header.location = self.attachment()?.or(header.location);
            } else if !self.add_trait(&mut header.interface.traits)? {
                break;
            }
        }
        if has_body {
            self.tokens.expect(b'{')?
        } else {
            self.tokens.expect_end()?
        }
        Ok(header)
    }

    /// Up to the end of the parameters.
    fn start_of_header(&mut self, has_body: bool) -> Result<Header<'a>> {
        self.tokens.advance();
        while self.tokens.next.kind == Kind::Metadata {
            self.attachment()?;
        }
        let prefix = self.prefix()?;
        let storage = Storage { is_thread_local: false, ..prefix.storage }.defined_if(has_body);
        let result = self.ty()?;
        let position = self.tokens.position();
        let name = self.tokens.expect_kind(Kind::Global, "the function's name")?.text;
        self.work.body.passings.push(prefix.result);
        let variadic_after = self.params()?;
        let passings = Span::new(0..self.work.body.passings.len());
        let interface =
            Interface { result, passings, variadic_after, convention: prefix.convention, traits: Traits::default() };
        Ok(Header::new(name, position, storage, interface))
    }

    fn personality(&mut self) -> Result<()> {
        let ty = self.ty()?;
        // While headers are read for their names, it may not be declared yet.
        match self.work.function {
            Some(_) => self.work.body.personality = Some(self.constant_operand(ty)?),
            None => self.tokens.skip_balanced()?,
        }
        Ok(())
    }

    /// Gives the number of parameters if `...` follows them.
    fn params(&mut self) -> Result<Option<u32>> {
        let mut variadic_after = None;
        self.tokens.expect(b'(')?;
        self.list(b')', |parser| {
            if variadic_after.is_some() {
                return Err(parser.tokens.expected("nothing after `...`"));
            }
            if parser.tokens.eat_word("...") {
                variadic_after = Some(parser.work.body.params.len() as u32);
                return Ok(());
            }
            let (position, ty, passing) = (parser.tokens.position(), parser.ty()?, parser.passing()?);
            let name = (parser.tokens.next.kind == Kind::Local).then(|| parser.tokens.take().text);
            let form = Form::Local(parser.define(name, Meaning::Value, position)?);
            parser.work.body.params.push(Operand { ty, form, position });
            parser.work.body.passings.push(passing);
            Ok(())
        })?;
        Ok(variadic_after)
    }

    pub(super) fn function(&mut self) -> Result<Entity> {
        let start = self.tokens.position();
        let Header { interface, section, group, location, .. } = self.header()?;
        loop {
            let position = self.tokens.position();
            let name = (self.tokens.next.kind == Kind::Label).then(|| self.tokens.take().text);
            self.define(name, self.next_label(), position)?;
            while !(self.plain_lines()? || self.statement()?) {}
            self.end_block();
            while self.tokens.word() == b"uselistorder" {
                self.tokens.skip_line();
            }
            if self.tokens.eat(b'}') {
                break;
            }
        }
        self.tokens.expect_end()?;
        match self.work.body.locals.iter().find(|local| local.meaning == Meaning::Undefined) {
            Some(local) => {
                let defined =
                    self.work.body.locals.iter().filter(|it| it.meaning != Meaning::Undefined).map(|it| it.name);
                let error = invalid(format!("`%{}` is not defined", shown(local.name))).at(local.position);
                Err(error.suggest("%", local.name, defined))
            }
            None => {
                Ok(Entity::Function { interface, location, section, group, extent: [start, self.tokens.position()] })
            }
        }
    }

    #[inline]
    pub(super) fn next_label(&self) -> Meaning {
        Meaning::Label(self.work.body.blocks.next_index())
    }

    /// Makes a block of the instructions that are in none.
    #[inline]
    pub(super) fn end_block(&mut self) {
        let body = &mut self.work.body;
        let start = body.blocks.last().map_or(0, |block| block.range().end);
        body.blocks.push(Span::new(start..body.instructions.len()));
    }

    #[inline(always)]
    pub(super) fn local(&mut self, name: &'a [u8], position: Position) -> Local {
        self.local_with(name, decimal(name), position)
    }

    /// `number` is what the name spells, if it is one.
    #[inline(always)]
    pub(super) fn local_with(&mut self, name: &'a [u8], number: Option<u64>, position: Position) -> Local {
        let Some(number) = number.filter(|&number| number < self.dense_numbers) else {
            return self.named(name, position);
        };
        if self.work.numbered_locals.len() <= number as usize {
            self.make_room_for(number as usize);
        }
        let add = || self.work.body.locals.push(LocalName { name, meaning: Meaning::Undefined, position });
        *self.work.numbered_locals[number as usize].get_or_insert_with(add)
    }

    #[inline(never)]
    fn make_room_for(&mut self, number: usize) {
        self.work.numbered_locals.resize((number + 64).min(self.dense_numbers as usize), None);
    }

    #[inline(never)]
    fn named(&mut self, name: &'a [u8], position: Position) -> Local {
        let locals = &mut self.work.body.locals;
        let add = || locals.push(LocalName { name, meaning: Meaning::Undefined, position });
        *self.work.named_locals.entry(name).or_insert_with(add)
    }

    /// What has no name gets the next number.
    pub(super) fn define(&mut self, name: Option<&'a [u8]>, meaning: Meaning, position: Position) -> Result<Local> {
        match name {
            Some(name) => self.define_as(name, decimal(name), meaning, position),
            None if self.next_number < self.dense_numbers => {
                self.define_as(b"", Some(self.next_number), meaning, position)
            }
            None => Err(invalid("this needs a name, since the numbers before it are so large").at(position)),
        }
    }

    /// `number` is what the name spells or stands for.
    #[inline(always)]
    pub(super) fn define_as(
        &mut self,
        name: &'a [u8],
        number: Option<u64>,
        meaning: Meaning,
        position: Position,
    ) -> Result<Local> {
        if let Some(number) = number
            && let Some(unmentioned @ None) = self.work.numbered_locals.get_mut(number as usize)
        {
            self.next_number = number + 1;
            return Ok(*unmentioned.insert(self.work.body.locals.push(LocalName { name, meaning, position })));
        }
        self.define_any(name, number, meaning, position)
    }

    #[inline(never)]
    fn define_any(
        &mut self,
        name: &'a [u8],
        number: Option<u64>,
        meaning: Meaning,
        position: Position,
    ) -> Result<Local> {
        let local = self.local_with(name, number, position);
        self.next_number = number.map_or(self.next_number, |number| number.saturating_add(1));
        let entry = &mut self.work.body.locals[local];
        if !matches!(entry.meaning, Meaning::Undefined) {
            return Err(defined_twice(name, entry, position));
        }
        (entry.meaning, entry.position) = (meaning, position);
        Ok(local)
    }

    /// Reads a label's name, and adds it to the pending operands.
    pub(super) fn push_bare_label(&mut self) -> Result<()> {
        let position = self.tokens.position();
        let name = self.tokens.expect_kind(Kind::Local, "a label")?.text;
        let form = Form::Local(self.local(name, position));
        self.work.pending.push(Operand { ty: Ty::Unsized, form, position });
        Ok(())
    }

    pub(super) fn push_label(&mut self) -> Result<()> {
        self.tokens.expect_word("label")?;
        self.push_bare_label()
    }
}

#[cold]
fn defined_twice(name: &[u8], first: &LocalName, position: Position) -> Diagnostic {
    let error = invalid(format!("`%{}` is defined twice", shown(if name.is_empty() { first.name } else { name })));
    error.at(position).label(first.position, "the first is here")
}
