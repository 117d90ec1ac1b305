//! Tokens, as slices of the text. Reading one never fails: what is malformed becomes a token that nothing accepts.

use crate::base::{Diagnostic, Position, Result, SourceFile};
use crate::read::llvm::errors::{shown, syntax};
use crate::read::llvm::syntax::Span;
use crate::read::scan::{run_len, table_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// Between quotes.
    Text,
    /// A name before a colon.
    Label,
    /// A name after `%`.
    Local,
    /// A name after `@`.
    Global,
    /// A name after `!`, which may be empty.
    Metadata,
    /// A name after `#`.
    Group,
    /// Any other byte.
    Mark(u8),
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// Without its sigil, quotes or colon.
    pub text: &'a [u8],
    pub offset: usize,
    pub starts_line: bool,
}

/// A place in the text, and the token that is there.
#[derive(Clone)]
pub struct Tokens<'a> {
    pub file: &'a SourceFile,
    /// Up to the end of the stretch that is being read.
    text: &'a [u8],
    pub next: Token<'a>,
    /// Where `next` ends.
    end: usize,
}

#[inline(always)]
const fn may_be_in_name(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit_dash_or_dot = (byte.wrapping_sub(b'-') <= b'9' - b'-') & (byte != b'/');
    is_letter | is_digit_dash_or_dot | (byte == b'$') | (byte == b'_') | (byte == b'+')
}

/// As [`may_be_in_name`], which is quicker only for many bytes at once.
#[inline(always)]
pub fn is_in_name(byte: u8) -> bool {
    static TABLE: [bool; 256] = table_of!(may_be_in_name);
    TABLE[usize::from(byte)]
}

#[inline]
pub fn name_len(text: &[u8]) -> usize {
    run_len(text, may_be_in_name)
}

impl<'a> Tokens<'a> {
    pub fn new(file: &'a SourceFile, stretch: Span) -> Self {
        let next = Token { kind: Kind::End, text: &[], offset: 0, starts_line: false };
        let mut tokens = Self { file, text: &file.text()[..stretch.end as usize], next, end: stretch.start as usize };
        tokens.advance();
        tokens
    }

    /// Gives the next token, and moves past it.
    #[inline]
    pub fn take(&mut self) -> Token<'a> {
        let token = self.next;
        self.advance();
        token
    }

    /// Goes on at a later offset in the file.
    #[inline]
    pub fn skip_to(&mut self, offset: usize) {
        self.end = offset.min(self.text.len());
        self.advance();
    }

    pub fn advance(&mut self) {
        let (text, mut offset, mut starts_line) = (self.text, self.end, false);
        offset += usize::from(text.get(offset) == Some(&b' '));
        let first = loop {
            match text.get(offset) {
                Some(&byte) if byte > b' ' && byte != b';' => break byte,
                // LLVM lines up the comments after labels.
                Some(b' ') if text[offset..].starts_with(b"        ") => offset += 8,
                Some(b' ' | b'\t') => offset += 1,
                Some(b'\n' | b'\r') => (offset, starts_line) = (offset + 1, true),
                Some(b';') => offset = line_end(text, offset),
                Some(&byte) => break byte,
                None => {
                    self.next = Token { kind: Kind::End, text: &[], offset: self.end, starts_line: true };
                    return;
                }
            }
        };
        let (mut kind, start) = match first {
            b'%' => (Kind::Local, offset + 1),
            b'@' => (Kind::Global, offset + 1),
            b'!' => (Kind::Metadata, offset + 1),
            b'#' => (Kind::Group, offset + 1),
            b'"' => (Kind::Text, offset),
            b'0'..=b'9' | b'-' | b'+' => (Kind::Number, offset),
            _ if is_in_name(first) => (Kind::Word, offset),
            _ => {
                self.end = offset + 1;
                self.next = Token { kind: Kind::Mark(first), text: &[], offset, starts_line };
                return;
            }
        };
        let rest = &text[start..];
        let mut name = &rest[..name_len(rest)];
        self.end = start + name.len();
        if name.is_empty() && kind != Kind::Metadata {
            match rest.strip_prefix(b"\"").and_then(|rest| Some(&rest[..memchr::memchr(b'"', rest)?])) {
                Some(quoted) => (name, self.end) = (quoted, start + quoted.len() + 2),
                None => (kind, self.end) = (Kind::Mark(first), offset + 1),
            }
        }
        if start == offset && text.get(self.end) == Some(&b':') {
            (kind, self.end) = (Kind::Label, self.end + 1);
        }
        self.next = Token { kind, text: name, offset, starts_line };
    }

    /// Moves to the first token of a later line.
    pub fn skip_line(&mut self) {
        self.end = line_end(self.text, self.end);
        self.advance();
    }

    /// The token after the next.
    pub fn peek(&self) -> Token<'a> {
        let mut ahead = self.clone();
        ahead.advance();
        ahead.next
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.file.position(self.next.offset)
    }

    /// The next token if it is a word, and otherwise nothing.
    #[inline]
    pub fn word(&self) -> &'a [u8] {
        if self.next.kind == Kind::Word { self.next.text } else { &[] }
    }

    #[inline]
    pub fn is_at(&self, mark: u8) -> bool {
        self.next.kind == Kind::Mark(mark)
    }

    #[inline]
    pub fn eat(&mut self, mark: u8) -> bool {
        let is_there = self.is_at(mark);
        if is_there {
            self.advance();
        }
        is_there
    }

    #[inline]
    pub fn eat_word(&mut self, word: &str) -> bool {
        let is_there = self.word() == word.as_bytes();
        if is_there {
            self.advance();
        }
        is_there
    }

    #[inline]
    pub fn expect(&mut self, mark: u8) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(mark)))) }
    }

    #[inline]
    pub fn expect_word(&mut self, word: &str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    #[inline]
    pub fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        if self.next.kind == kind { Ok(self.take()) } else { Err(self.expected(what)) }
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.next.kind == Kind::End { Ok(()) } else { Err(self.expected("the end of the definition")) }
    }

    #[inline]
    pub fn unsigned(&mut self) -> Result<u64> {
        let number = decimal(self.next.text).filter(|_| self.next.kind == Kind::Number);
        let number = number.ok_or_else(|| self.expected("a number that is not negative"))?;
        self.advance();
        Ok(number)
    }

    /// Moves past the next token or, if that opens a bracket, past the one that closes it.
    pub fn skip_balanced(&mut self) -> Result<()> {
        let mut depth = 0usize;
        loop {
            match self.next.kind {
                Kind::Mark(b'(' | b'[' | b'{') => depth += 1,
                Kind::Mark(b')' | b']' | b'}') => depth = depth.saturating_sub(1),
                Kind::End => return Err(self.expected("a closing bracket")),
                _ => {}
            }
            self.advance();
            if depth == 0 {
                return Ok(());
            }
        }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.next.kind {
            Kind::End => "nothing more".into(),
            Kind::Mark(b'"') => "a quote that is never closed".into(),
            _ => format!("`{}`", shown(&self.text[self.next.offset..self.end])),
        };
        syntax(format!("expected {what}, found {found}")).at(self.position())
    }
}

/// The offset of the next LF or CR, or else the end.
pub fn line_end(text: &[u8], offset: usize) -> usize {
    offset + run_len(&text[offset..], |byte| (byte != b'\n') & (byte != b'\r'))
}

#[inline(always)]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    /// So few cannot overflow.
    const SHORT: usize = 19;
    if !(1..=SHORT).contains(&digits.len()) {
        return long_decimal(digits);
    }
    digits.iter().try_fold(0, |number, byte| byte.is_ascii_digit().then(|| 10 * number + u64::from(byte - b'0')))
}

#[cold]
fn long_decimal(digits: &[u8]) -> Option<u64> {
    digits.iter().all(u8::is_ascii_digit).then(|| str::from_utf8(digits).ok()?.parse().ok())?
}
