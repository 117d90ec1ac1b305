//! Reads types.

use smallvec::SmallVec;

use super::token::{Kind, Tokens, decimal};
use super::{NamedType, Parser};
use crate::base::Result;
use crate::read::llvm::attributes;
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::types::{Composite, Scalar, Soft, Ty};

/// The type that a word names. An integer's width is not checked yet.
#[inline]
fn simple_type(word: &[u8]) -> Option<Ty> {
    Some(Ty::Scalar(match word {
        b"ptr" => Scalar::POINTER,
        [b'i', digits @ ..] => Scalar::Int(decimal(digits)?.try_into().unwrap_or(u32::MAX)),
        b"void" => return Some(Ty::Void),
        b"label" | b"metadata" | b"token" => return Some(Ty::Unsized),
        b"float" => Scalar::Float,
        b"double" => Scalar::Double,
        b"half" => Scalar::Soft(Soft::Half),
        b"bfloat" => Scalar::Soft(Soft::Brain),
        b"x86_fp80" => Scalar::X87,
        b"fp128" => Scalar::Soft(Soft::Quad),
        _ => return None,
    }))
}

fn is_foreign_type(word: &[u8]) -> bool {
    matches!(word, b"x86_mmx" | b"x86_amx" | b"ppc_fp128" | b"target")
}

pub fn is_type(word: &[u8]) -> bool {
    simple_type(word).is_some() || is_foreign_type(word)
}

impl Parser<'_, '_> {
    #[inline]
    pub(super) fn ty(&mut self) -> Result<Ty> {
        let ty = match simple_type(self.tokens.word()) {
            Some(Ty::Scalar(Scalar::Int(bits))) => {
                let ty = Ty::integer(bits.into()).map_err(|error| error.at(self.tokens.position()))?;
                self.tokens.advance();
                ty
            }
            Some(ty) => {
                self.tokens.advance();
                ty
            }
            None => self.nested(Self::compound_type)?,
        };
        if self.tokens.is_at(b'*') {
            let help = "use LLVM 15 or later, which writes `ptr`";
            return Err(unsupported("a typed pointer", help).at(self.tokens.position()));
        }
        if self.tokens.word() == b"addrspace" {
            self.address_space()?;
        }
        Ok(ty)
    }

    pub(super) fn address_space(&mut self) -> Result<()> {
        let position = self.tokens.position();
        self.tokens.advance();
        self.tokens.expect(b'(')?;
        attributes::address_space(self.tokens.unsigned()?).map_err(|error| error.at(position))?;
        self.tokens.expect(b')')
    }

    fn compound_type(&mut self) -> Result<Ty> {
        let composite = if self.tokens.next.kind == Kind::Local {
            let name = self.tokens.take().text;
            return self.named_type(name);
        } else if self.tokens.eat(b'[') {
            let (count, element) = self.repetition(b']')?;
            Composite::Array { element, count }
        } else if self.tokens.eat(b'{') {
            Composite::Struct { fields: self.fields()?, is_packed: false }
        } else if !self.tokens.eat(b'<') {
            let word = self.tokens.word();
            if is_foreign_type(word) {
                return Err(unsupported(format_args!("the type `{}`", shown(word)), LINK_AN_OBJECT));
            }
            return Err(self.tokens.expected("a type"));
        } else if self.tokens.eat(b'{') {
            let fields = self.fields()?;
            self.tokens.expect(b'>')?;
            Composite::Struct { fields, is_packed: true }
        } else if self.tokens.word() == b"vscale" {
            return Err(unsupported("a scalable vector", "use a vector of fixed length"));
        } else {
            return self.repetition(b'>').and_then(|(count, lane)| Ty::vector(lane, count));
        };
        self.work.types.intern(composite)
    }

    fn repetition(&mut self, end: u8) -> Result<(u64, Ty)> {
        let count = self.tokens.unsigned()?;
        self.tokens.expect_word("x")?;
        let element = self.ty()?;
        self.tokens.expect(end)?;
        Ok((count, element))
    }

    fn fields(&mut self) -> Result<SmallVec<[Ty; 4]>> {
        let mut fields = SmallVec::new();
        self.list(b'}', |parser| parser.ty().map(|field| fields.push(field)))?;
        Ok(fields)
    }

    /// Reads the definition at its first use. One that holds itself runs into the limit on nesting.
    pub(super) fn named_type(&mut self, name: &[u8]) -> Result<Ty> {
        let definition = match self.work.named_types.get(name) {
            Some(&NamedType::Read(ty)) => return Ok(ty),
            Some(&NamedType::Unread(definition)) => Tokens::new(self.tokens.file, definition),
            None => return Err(invalid(format!("the type `%{}` is not defined", shown(name)))),
        };
        let outer = std::mem::replace(&mut self.tokens, definition);
        let name = self.tokens.take().text;
        self.tokens.expect(b'=')?;
        self.tokens.expect_word("type")?;
        let ty = if self.tokens.eat_word("opaque") { Ty::Unsized } else { self.ty()? };
        self.tokens.expect_end()?;
        self.tokens = outer;
        self.work.named_types.insert(name, NamedType::Read(ty));
        Ok(ty)
    }
}
