//! Reads tokens straight from the text. Between calls the cursor rests on the start of a token.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::strings::{end_of_string, unescape};
use super::word::{Word, is_name_byte};
use super::{advice, advise, number};
use crate::base::{Diagnostic, ErrorKind, Position, Result, SourceFile};

const BLANK: u8 = 1;
/// A newline, or the start of a comment, which runs up to one.
const LINE_END: u8 = 2;

static CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b' ' | b'\t' | b'\r' => BLANK,
            b'\n' | b'#' => LINE_END,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[derive(Clone, Copy)]
pub enum Newlines {
    /// As between definitions and in data.
    AreBlank,
    /// As in a function's body.
    EndStatements,
}

#[derive(Clone)]
pub struct Cursor<'a> {
    file: &'a SourceFile,
    text: &'a [u8],
    offset: usize,
    /// The classes of the bytes that separate tokens.
    blanks: u8,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a SourceFile, offset: usize) -> Self {
        let mut cursor = Self { file, text: file.text(), offset, blanks: 0 };
        cursor.set_newlines(Newlines::AreBlank);
        cursor
    }

    pub fn set_newlines(&mut self, newlines: Newlines) {
        self.blanks = match newlines {
            Newlines::AreBlank => BLANK | LINE_END,
            Newlines::EndStatements => BLANK,
        };
        self.advance(0);
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn position(&self) -> Position {
        self.file.position(self.offset)
    }

    /// Where a part of the text starts.
    #[inline]
    pub fn position_of(&self, part: &[u8]) -> Position {
        self.file.position(part.as_ptr().addr() - self.text.as_ptr().addr())
    }

    pub fn at_end(&self) -> bool {
        self.offset == self.text.len()
    }

    /// The next byte, or zero at the end.
    #[inline]
    pub fn peek(&self) -> u8 {
        self.peek_at(0)
    }

    #[inline]
    fn peek_at(&self, distance: usize) -> u8 {
        self.text.get(self.offset + distance).copied().unwrap_or(0)
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.offset..]
    }

    /// Moves past a token of `len` bytes.
    #[inline]
    fn advance(&mut self, len: usize) {
        self.offset += len;
        // Most tokens are followed by one space or by none, and a branch between those would be mispredicted.
        self.offset += usize::from(self.peek() == b' ');
        if CLASSES[self.peek() as usize] & self.blanks != 0 {
            self.skip_blanks();
        }
    }

    #[inline(never)]
    fn skip_blanks(&mut self) {
        self.skip(self.blanks);
    }

    #[inline]
    fn skip(&mut self, classes: u8) {
        let mut offset = self.offset;
        while let Some(&byte) = self.text.get(offset)
            && CLASSES[byte as usize] & classes != 0
        {
            offset = if byte == b'#' { end_of_line(self.text, offset) } else { offset + 1 };
        }
        self.offset = offset;
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == byte;
        if is_next {
            self.advance(1);
        }
        is_next
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected_byte(byte)) }
    }

    #[cold]
    fn expected_byte(&self, byte: u8) -> Diagnostic {
        self.expected(&format!("`{}`", byte as char))
    }

    #[inline]
    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b'#' | b'}') || self.at_end()
    }

    /// As [`Self::next_line`], past whatever is left of this one.
    pub fn skip_line(&mut self) {
        self.offset = end_of_line(self.text, self.offset);
        self.skip(BLANK | LINE_END);
    }

    /// Moves past `len` bytes of whole lines, to the next token.
    #[inline]
    pub fn skip_lines(&mut self, len: usize) {
        if len > 0 {
            self.offset += len;
            self.skip(BLANK | LINE_END);
        }
    }

    /// Moves to the first token of the next line that has one, or stays on a `}`.
    #[inline]
    pub fn next_line(&mut self) -> Result<()> {
        if !self.at_line_end() {
            return Err(self.expected("the end of the line"));
        }
        self.skip(BLANK | LINE_END);
        Ok(())
    }

    /// After an item of a list that ends with `close`: moves past the comma, which the last item need not have.
    #[inline]
    pub fn separator(&mut self, close: u8) -> Result<()> {
        if self.eat(b',') || self.peek() == close {
            return Ok(());
        }
        Err(self.expected(&format!("`,` or `{}`", close as char)))
    }

    #[inline]
    fn word_at(&self, start: usize) -> Word<'a> {
        Word::starting(self.text.get(start..).unwrap_or_default())
    }

    /// The bare word that comes next, which is empty if none does.
    #[inline]
    pub fn peek_word(&self) -> Word<'a> {
        self.word_at(self.offset)
    }

    /// Moves past a word of one letter if `meaning` knows the letter.
    #[inline(always)]
    pub fn letter<T>(&mut self, meaning: impl FnOnce(u8) -> Option<T>) -> Option<T> {
        let found = meaning(self.peek()).filter(|_| self.peek_at(1) == b' ' || !is_name_byte(self.peek_at(1)))?;
        self.advance(1);
        Some(found)
    }

    /// Moves past what [`Self::peek_word`] gave.
    #[inline]
    pub fn skip_word(&mut self, word: Word) {
        self.advance(word.text.len());
    }

    #[inline]
    pub fn eat_word(&mut self, keyword: &str) -> bool {
        let is_next = self.rest().starts_with(keyword.as_bytes()) && !is_name_byte(self.peek_at(keyword.len()));
        if is_next {
            self.advance(keyword.len());
        }
        is_next
    }

    /// A name after `sigil`. `what` describes it for an error.
    #[inline(always)]
    pub fn name(&mut self, sigil: u8, what: &str) -> Result<Word<'a>> {
        if self.peek() == sigil {
            let word = self.word_at(self.offset + 1);
            if !word.text.is_empty() {
                self.advance(1 + word.text.len());
                return Ok(word);
            }
        }
        Err(self.expected(what))
    }

    pub fn symbol_name(&mut self) -> Result<Cow<'a, [u8]>> {
        if self.peek() == b'$' && self.peek_at(1) == b'"' {
            self.offset += 1;
            return self.quoted_name().map(Cow::Owned);
        }
        Ok(Cow::Borrowed(self.name(b'$', "a symbol such as `$main`")?.text))
    }

    /// A string that is to be a name in an ELF file.
    pub fn quoted_name(&mut self) -> Result<Vec<u8>> {
        let (position, mut name) = (self.position(), Vec::new());
        self.string(&mut name)?;
        if name.is_empty() || name.contains(&0) {
            return Err(Diagnostic::new(ErrorKind::Invalid, "a name cannot be empty or hold a zero byte").at(position));
        }
        Ok(name)
    }

    /// Appends the bytes that a string stands for.
    pub fn string(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let Some(end) = end_of_string(self.text, self.offset) else {
            return Err(self.error("this string has no closing `\"` on its line").help("write a newline as `\\n`"));
        };
        unescape(&self.text[self.offset + 1..end - 1], bytes);
        self.advance(end - self.offset);
        Ok(())
    }

    #[inline]
    pub fn at_integer(&self) -> bool {
        matches!(self.peek(), b'0'..=b'9' | b'-')
    }

    #[inline]
    pub fn at_number(&self) -> bool {
        self.at_integer() || matches!(self.peek(), b's' | b'd') && self.peek_at(1) == b'_'
    }

    /// An integer modulo 2^64.
    #[inline]
    pub fn integer(&mut self) -> Result<u64> {
        match number::integer(self.rest()) {
            Some((value, len)) if !is_name_byte(self.peek_at(len)) => {
                self.advance(len);
                Ok(value)
            }
            _ => Err(self.bad_integer()),
        }
    }

    #[cold]
    fn bad_integer(&self) -> Diagnostic {
        if !self.at_integer() {
            return self.expected("an integer");
        }
        let token = self.token().as_bstr();
        let error = self.error(format!("`{token}` is not an integer"));
        match token.to_str_lossy().parse::<f64>() {
            Ok(_) => error.help(format!("write a float as `s_{token}` or `d_{token}`")),
            Err(_) if token == "-" => error.help("no space follows a sign, and a negative offset is `$symbol + -8`"),
            Err(_) => error,
        }
    }

    /// An integer that counts something, so that it may neither be negative nor wrap.
    pub fn count(&mut self) -> Result<u64> {
        let start = self.clone();
        let value = self.integer()?;
        if start.peek() == b'-' && value != 0 {
            let message = format!("expected a number that is not negative, found `{}`", start.token().as_bstr());
            return Err(Diagnostic::new(ErrorKind::Invalid, message).at(start.position()));
        }
        Ok(if number::wraps(start.peek_word().text) { u64::MAX } else { value })
    }

    /// The bits of an integer or a float.
    #[inline]
    pub fn number(&mut self) -> Result<u64> {
        if self.at_integer() { self.integer() } else { self.float() }
    }

    fn float(&mut self) -> Result<u64> {
        let mut len = self.rest().iter().take_while(|&&byte| is_name_byte(byte) || b"+-".contains(&byte)).count();
        if self.peek_at(len) == b'(' && self.rest()[len.saturating_sub(3)..len].eq_ignore_ascii_case(b"nan") {
            len += 1 + self.word_at(self.offset + len + 1).text.len();
            len += usize::from(self.peek_at(len) == b')');
        }
        let token = &self.rest()[..len];
        let bits = number::float(token).ok_or_else(|| self.error(format!("`{}` is not a float", token.as_bstr())))?;
        self.advance(len);
        Ok(bits)
    }

    /// The bits of an 80-bit float: `t_1.5`, or `t(SIGN_AND_EXPONENT, SIGNIFICAND)`.
    pub fn extended_float(&mut self) -> Result<u128> {
        let len = self.rest().iter().take_while(|&&byte| is_name_byte(byte) || b"+-".contains(&byte)).count();
        let bits = match &self.rest()[..len] {
            b"0" => Some(0),
            b"t" => {
                self.advance(len);
                self.expect(b'(')?;
                let exponent = self.integer()? as u16;
                self.expect(b',')?;
                let bits = u128::from(exponent) << 64 | u128::from(self.integer()?);
                return self.expect(b')').map(|()| bits);
            }
            token => token.strip_prefix(b"t_").and_then(|number| crate::ir::x87::parse(str::from_utf8(number).ok()?)),
        };
        let bits = bits.ok_or_else(|| self.expected("an 80-bit float such as `t_1.5`"))?;
        self.advance(len);
        Ok(bits)
    }

    /// Moves past the first `}` that is in no comment or string, or else to the end.
    pub fn skip_body(&mut self) {
        while let Some(distance) = memchr::memchr3(b'}', b'#', b'"', self.rest()) {
            let found = self.offset + distance;
            self.offset = match self.text[found] {
                b'}' => return self.advance(distance + 1),
                b'#' => end_of_line(self.text, found),
                _ => end_of_string(self.text, found).unwrap_or_else(|| end_of_line(self.text, found)),
            };
        }
        self.offset = self.text.len();
    }

    /// Roughly the next token, for a message.
    pub fn token(&self) -> &'a [u8] {
        let rest = self.rest();
        let first = bstr::decode_utf8(rest).1;
        let is_word = rest.first().is_some_and(|&byte| is_name_byte(byte) || b"%@:-".contains(&byte));
        &rest[..first + if is_word { self.word_at(self.offset + 1).text.len().min(60) } else { 0 }]
    }

    #[cold]
    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(ErrorKind::Syntax, message).at(self.position())
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.peek() {
            _ if self.at_end() => "the end of the file".into(),
            b'\n' | b'#' => "the end of the line".into(),
            b'"' => "a string".into(),
            _ => format!("`{}`", self.token().escape_bytes()),
        };
        // The carriage return of a CRLF must not move the column.
        let returns = usize::from(self.peek() == b'\n' && self.text[..self.offset].ends_with(b"\r"));
        let error = Diagnostic::new(ErrorKind::Syntax, format!("expected {what}, found {found}"));
        let help = advice::unexpected(&self.text[..self.offset], self.rest());
        advise(error.at(self.file.position(self.offset - returns)), help)
    }
}

fn end_of_line(text: &[u8], offset: usize) -> usize {
    memchr::memchr(b'\n', &text[offset..]).map_or(text.len(), |distance| offset + distance)
}
