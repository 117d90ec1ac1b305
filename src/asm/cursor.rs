//! Reads the words, numbers and strings of one statement.

use bstr::ByteSlice;

use super::Outcome;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a [u8],
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | 0x80..)
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { rest: text.trim_ascii() }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    pub fn take(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(count);
        self.rest = rest.trim_ascii_start();
        taken
    }

    pub fn take_while(&mut self, accepts: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|&&byte| accepts(byte)).count())
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        let is_there = self.rest.starts_with(punctuation.as_bytes());
        if is_there {
            self.take(punctuation.len());
        }
        is_there
    }

    /// Takes a whole word, in either case.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.attempt(|cursor| cursor.word().eq_ignore_ascii_case(word.as_bytes()).then_some(())).is_some()
    }

    /// Moves on only if `read` gives something.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    pub fn expect(&mut self, punctuation: &str) -> Outcome<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}`"))) }
    }

    pub fn finish(&self) -> Outcome<()> {
        if self.is_done() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    #[cold]
    pub fn expected(&self, what: &str) -> String {
        match self.rest {
            [] => format!("expected {what}, but the statement ends"),
            rest => format!("expected {what}, but found `{}`", rest.as_bstr()),
        }
    }

    /// It is empty if there is none.
    pub fn word(&mut self) -> &'a [u8] {
        self.take_while(is_word_byte)
    }

    /// A symbol's name, plain or in quotes.
    pub fn name(&mut self) -> Outcome<Vec<u8>> {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(byte) if is_word_byte(byte) => Ok(self.word().to_vec()),
            _ => Err(self.expected("a name")),
        }
    }

    pub fn string(&mut self) -> Outcome<Vec<u8>> {
        let mut rest = self.rest.strip_prefix(b"\"").ok_or_else(|| self.expected("a string"))?;
        let mut bytes = Vec::new();
        while !rest.starts_with(b"\"") {
            bytes.push(character(&mut rest).ok_or("the string has no closing quote")?);
        }
        self.rest = rest[1..].trim_ascii_start();
        Ok(bytes)
    }

    /// `'a`, with or without a closing quote.
    pub fn character(&mut self) -> Outcome<u8> {
        let mut rest = &self.rest[1..];
        let byte = character(&mut rest).ok_or("a character must follow the quote")?;
        self.rest = rest.strip_prefix(b"'").unwrap_or(rest).trim_ascii_start();
        Ok(byte)
    }
}

/// Takes one byte or one escape from the front of `text`.
fn character(text: &mut &[u8]) -> Option<u8> {
    let digits = |text: &mut &[u8], radix: u32, most: usize| {
        let values = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, value) = values.fold((0, 0_u32), |(count, sum), it| (count + 1, sum.wrapping_mul(radix) + it));
        *text = &text[count..];
        value as u8
    };
    let first = *text.split_off_first()?;
    if first != b'\\' {
        return Some(first);
    }
    if matches!(text.first()?, b'0'..=b'7') {
        return Some(digits(text, 8, 3));
    }
    Some(match *text.split_off_first()? {
        b'x' | b'X' => digits(text, 16, usize::MAX),
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 11,
        other => other,
    })
}

/// A word that starts with a digit, as a number: `10`, `0x0a`, `0b1010`, `012` or `0ah`. C's `u` and `l` may follow.
pub fn number(word: &[u8]) -> Option<u128> {
    let word = word.to_str().ok()?.to_ascii_lowercase();
    let word = word.trim_end_matches(['u', 'l']);
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x', ..] => (&word[2..], 16),
        [.., b'h'] => (&word[..word.len() - 1], 16),
        [b'0', b'b', ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u128::from_str_radix(digits, radix).ok()
}
