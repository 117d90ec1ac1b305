//! Reads attributes, linkage and calling conventions, and hands each on by its name.

use super::Parser;
use super::constant::starts_constant;
use super::metadata::numbered;
use super::token::{Kind, decimal};
use super::types::is_type;
use crate::base::Result;
use crate::ir::limits;
use crate::read::llvm::attributes::{Argument, Parameter, Traits, memory};
use crate::read::llvm::declare::Storage;
use crate::read::llvm::errors::placed;
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Convention, Passing};
use crate::read::llvm::types::Types;

/// All that can stand before a type at the start of a definition, a declaration or a call.
pub struct Prefix {
    pub storage: Storage,
    pub convention: Convention,
    pub result: Passing,
}

impl Parser<'_, '_> {
    pub(super) fn prefix(&mut self) -> Result<Prefix> {
        let (mut storage, mut convention, mut result) = (Storage::default(), Convention::C, Parameter::default());
        loop {
            match self.tokens.word() {
                b"" if self.tokens.next.kind == Kind::Text => {
                    self.attribute(|name, it, types| result.add(name, it, types))?
                }
                b"" | b"global" | b"constant" | b"alias" | b"ifunc" => break,
                word if is_type(word) => break,
                b"thread_local" => {
                    storage.add(self.tokens.take().text);
                    if self.tokens.eat(b'(') {
                        storage.add(self.tokens.take().text);
                        self.tokens.expect(b')')?;
                    }
                }
                word if storage.add(word) || is_fast_math_flag(word) => self.skip_attribute()?,
                word if word.ends_with(b"cc") || matches!(word, [b'c', b'c', b'0'..=b'9', ..]) => {
                    convention = Convention::named(word).map_err(|error| error.at(self.tokens.position()))?;
                    self.tokens.advance();
                }
                _ => self.attribute(|name, argument, types| result.add(name, argument, types))?,
            }
        }
        Ok(Prefix { storage, convention, result: result.passing()? })
    }

    /// Reads the attributes between an argument's type and its value.
    #[inline]
    pub(super) fn passing(&mut self) -> Result<Passing> {
        let (mut parameter, position) = (Parameter::default(), self.tokens.position());
        loop {
            match self.tokens.word() {
                b"" if self.tokens.next.kind != Kind::Text => break,
                b"noundef" | b"nonnull" => self.tokens.advance(),
                word if starts_constant(word) => break,
                _ => self.attribute(|name, argument, types| parameter.add(name, argument, types))?,
            }
        }
        parameter.passing().map_err(|error| error.at(position))
    }

    /// Reads one of a function's or a call's attributes, if one is next.
    pub(super) fn add_trait(&mut self, traits: &mut Traits) -> Result<bool> {
        match self.tokens.next.kind {
            Kind::Group => *traits |= self.globals.groups.get(self.tokens.take().text).copied().unwrap_or_default(),
            Kind::Word if matches!(self.tokens.word(), b"unnamed_addr" | b"local_unnamed_addr") => {
                self.tokens.advance()
            }
            Kind::Word | Kind::Text => self.attribute(|name, argument, _| traits.add(name, argument))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Reads a word or a string, and its argument.
    fn attribute(&mut self, add: impl FnOnce(&[u8], Argument, &Types) -> Result<()>) -> Result<()> {
        if self.tokens.word() == b"addrspace" {
            return self.address_space();
        }
        let (position, name) = (self.tokens.position(), self.tokens.take().text);
        let argument = match name {
            b"byval" | b"elementtype" if self.tokens.eat(b'(') => {
                let ty = self.ty()?;
                self.tokens.expect(b')').map(|()| Argument::Type(ty))?
            }
            b"memory" if self.tokens.eat(b'(') => Argument::Number(self.memory_effects()?),
            b"align" if self.tokens.next.kind == Kind::Number => Argument::Number(self.tokens.unsigned()?),
            _ if self.tokens.eat(b'=') => match self.tokens.next.kind {
                Kind::Number => Argument::Number(self.tokens.unsigned()?),
                _ => Argument::Text(self.tokens.take().text),
            },
            _ if self.tokens.is_at(b'(') => {
                let first = self.tokens.peek();
                self.tokens.skip_balanced()?;
                decimal(first.text).map_or(Argument::None, Argument::Number)
            }
            _ => Argument::None,
        };
        add(name, argument, &self.work.types).map_err(|error| placed(error, position))
    }

    /// Reads what follows `memory(`. All kinds of memory but the arguments' count as one.
    fn memory_effects(&mut self) -> Result<u64> {
        let (mut usual, mut of_arguments, mut others) = (0, None, 0);
        self.list(b')', |parser| {
            let kind = (parser.tokens.next.kind == Kind::Label).then(|| parser.tokens.take().text);
            let access = match parser.tokens.word() {
                b"none" => 0,
                b"read" => memory::READ,
                b"write" => memory::WRITE,
                b"readwrite" => memory::READ | memory::WRITE,
                _ => return Err(parser.tokens.expected("`none`, `read`, `write` or `readwrite`")),
            };
            parser.tokens.advance();
            match kind {
                None => usual = access,
                Some(b"argmem") => of_arguments = Some(access),
                Some(_) => others |= access,
            }
            Ok(())
        })?;
        Ok(of_arguments.unwrap_or(usual) | (usual | others) << memory::BITS)
    }

    /// Moves past a word that is no attribute, and its arguments.
    pub(super) fn skip_attribute(&mut self) -> Result<()> {
        self.attribute(|_, _, _| Ok(()))
    }

    /// Reads the number after `align`.
    pub(super) fn alignment(&mut self) -> Result<u32> {
        let position = self.tokens.position();
        limits::alignment(self.tokens.unsigned()?).map_err(|error| error.at(position))
    }

    /// Reads `!name !node`, and gives the node if the name is `dbg`.
    #[inline]
    pub(super) fn attachment(&mut self) -> Result<Option<NodeId>> {
        self.attachment_named(b"dbg")
    }

    #[inline]
    pub(super) fn attachment_named(&mut self, wanted: &[u8]) -> Result<Option<NodeId>> {
        let name = self.tokens.expect_kind(Kind::Metadata, "metadata")?.text;
        self.tokens.eat_word("distinct");
        let number = decimal(self.tokens.expect_kind(Kind::Metadata, "a metadata node")?.text);
        if number.is_none() {
            self.tokens.skip_balanced()?;
        }
        Ok(number.filter(|_| name == wanted).and_then(|number| numbered(self.work.nodes, number)))
    }
}

pub fn is_fast_math_flag(word: &[u8]) -> bool {
    matches!(word, b"fast" | b"nnan" | b"ninf" | b"nsz" | b"arcp" | b"contract" | b"afn" | b"reassoc")
}
