//! Matches text, and makes no tokens.
//!
//! Nothing here checks that a keyword or a number ends where it seems to. Whatever is expected next does that.

use std::num::NonZeroU32;

use crate::base::Position;
use crate::ir::limits;
use crate::read::llvm::parse::token::{decimal, is_in_name, name_len};
use crate::read::llvm::types::{Scalar, Ty};
use crate::read::scan::{leading_decimal, run_len, starts_with};

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// Up to the end of the file.
    pub rest: &'a [u8],
    /// The position at which `rest` ends.
    end: Position,
}

/// A value's or a label's name, without its sigil.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub text: &'a [u8],
    /// What it spells, if it is a number.
    pub number: Option<u64>,
}

impl<'a> Line<'a> {
    pub fn new(rest: &'a [u8], start: Position) -> Self {
        Self { rest, end: Position(start.0 + rest.len() as u32) }
    }

    /// Lends a copy to a function that is not inlined, so that this one can stay in registers.
    #[inline(always)]
    pub fn lend<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let result = read(&mut copy);
        self.rest = copy.rest;
        result
    }

    #[inline(always)]
    pub fn position(&self) -> Position {
        Position(self.end.0 - self.rest.len() as u32)
    }

    #[inline(always)]
    pub fn is_at<const N: usize>(&self, text: &[u8; N]) -> bool {
        starts_with(self.rest, text)
    }

    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        self.expect(text).is_some()
    }

    #[inline(always)]
    pub fn expect<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        self.is_at(text).then(|| self.rest = &self.rest[N..])
    }

    #[inline(always)]
    pub fn word(&mut self) -> Option<&'a [u8]> {
        self.rest.split_off(..name_len(self.rest)).filter(|word| !word.is_empty())
    }

    /// A word, or what stands between quotes and has no escapes.
    #[inline(always)]
    pub fn word_or_quoted(&mut self) -> Option<&'a [u8]> {
        if !self.eat(b"\"") {
            return self.word();
        }
        let text = self.rest.split_off(..run_len(self.rest, |byte| (byte != b'"') & (byte != b'\\')))?;
        self.expect(b"\"").map(|()| text)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        let (number, len) = leading_decimal(self.rest);
        self.rest = self.rest.get(len..)?;
        (len > 0).then_some(number)
    }

    #[inline(always)]
    pub fn name(&mut self) -> Option<Name<'a>> {
        let (number, len) = leading_decimal(self.rest);
        match self.rest.split_at_checked(len)? {
            (text @ [_, ..], rest @ [next, ..]) if !is_in_name(*next) => {
                self.rest = rest;
                Some(Name { text, number: Some(number) })
            }
            _ => self.lend(Self::long_name),
        }
    }

    #[inline(never)]
    fn long_name(&mut self) -> Option<Name<'a>> {
        self.word().map(|text| Name { text, number: decimal(text) })
    }

    /// What follows `align`.
    #[inline(always)]
    pub fn alignment(&mut self) -> Option<NonZeroU32> {
        if let [digit @ (b'1' | b'2' | b'4' | b'8'), b',' | b'\n', ..] = *self.rest {
            self.rest = &self.rest[1..];
            return NonZeroU32::new((digit - b'0').into());
        }
        NonZeroU32::new(limits::alignment(self.number()?).ok()?)
    }

    #[inline(always)]
    pub fn scalar(&mut self) -> Option<Ty> {
        Some(Ty::Scalar(match () {
            _ if self.eat(b"ptr") => Scalar::POINTER,
            _ if self.eat(b"i32") => Scalar::Int(32),
            _ if self.eat(b"i64") => Scalar::Int(64),
            _ if self.eat(b"i8") => Scalar::Int(8),
            _ if self.eat(b"i16") => Scalar::Int(16),
            _ if self.eat(b"i1") => Scalar::BOOL,
            _ if self.eat(b"float") => Scalar::Float,
            _ if self.eat(b"double") => Scalar::Double,
            _ => return None,
        }))
    }

    /// The comma and the type before an index of a `getelementptr`.
    #[inline(always)]
    pub fn index_type(&mut self) -> Option<Ty> {
        match () {
            _ if self.eat(b", i32 ") => Some(Ty::Scalar(Scalar::Int(32))),
            _ if self.eat(b", i64 ") => Some(Ty::Scalar(Scalar::Int(64))),
            _ => None,
        }
    }

    /// Moves past the spaces and the comment that may follow a label.
    #[inline(never)]
    pub fn skip_comment(&mut self) {
        self.rest = &self.rest[run_len(self.rest, |byte| byte == b' ')..];
        if self.is_at(b";") {
            self.rest = &self.rest[run_len(self.rest, |byte| (byte != b'\n') & (byte != b'\r'))..];
        }
    }

    /// Whether the line ends here, and the next one does not go on with it, as one that starts with `align` would.
    #[inline(always)]
    pub fn is_over(&self) -> bool {
        let Some(&[b'\n', second, third, fourth]) = self.rest.first_chunk() else { return false };
        match [second, third] {
            [b' ', b' '] => fourth == b'%' || fourth.wrapping_sub(b'b') < 25 || self.is_at(b"\n    #"),
            [b'\n', next] => is_in_name(next) && next != b'a',
            _ => second == b'}',
        }
    }
}
