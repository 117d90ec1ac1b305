//! Splits text into statements: labels, directives and instructions, without their comments.

use std::ops::Range;

use bstr::ByteSlice;

use super::cursor::{Cursor, is_word_byte};

#[derive(Clone, Debug)]
pub struct Statement {
    /// A label keeps its colon.
    pub text: Vec<u8>,
    pub span: Range<usize>,
}

impl Statement {
    /// Its first word in lower case, and what follows.
    pub fn split(&self) -> (String, Cursor<'_>) {
        let mut cursor = Cursor::new(&self.text);
        (cursor.word().to_str_lossy().to_ascii_lowercase(), cursor)
    }

    pub fn label(&self) -> Option<Vec<u8>> {
        let mut cursor = Cursor::new(self.text.strip_suffix(b":")?);
        cursor.name().ok().filter(|_| cursor.is_done())
    }
}

/// The length of the string or the character constant that `text` starts with.
pub fn quoted_length(text: &[u8]) -> usize {
    let after = |start: usize| start + if text.get(start) == Some(&b'\\') { 2 } else { 1 };
    let mut end = 1;
    if text[0] == b'\'' {
        end = after(1);
        end += usize::from(text.get(end) == Some(&b'\''));
    } else {
        while text.get(end).is_some_and(|byte| !b"\"\n".contains(byte)) {
            end = after(end);
        }
        end += usize::from(text.get(end) == Some(&b'"'));
    }
    end.min(text.len())
}

pub fn statements(text: &[u8]) -> Vec<Statement> {
    let mut all = Vec::new();
    let mut open = Statement { text: Vec::new(), span: 0..0 };
    let mut close = |open: &mut Statement| {
        let text = std::mem::take(&mut open.text);
        if !text.is_empty() {
            all.push(Statement { text, span: open.span.clone() });
        }
    };
    // Only a statement's first colon can end a label.
    let (mut at, mut may_be_label) = (0, true);
    while at < text.len() {
        let rest = &text[at..];
        let (length, is_blank) = match rest {
            [b'\n' | b';', ..] => {
                close(&mut open);
                may_be_label = true;
                (1, true)
            }
            [b'#', ..] | [b'/', b'/', ..] => (rest.find_byte(b'\n').unwrap_or(rest.len()), true),
            [b'/', b'*', inside @ ..] => (inside.find("*/").map_or(rest.len(), |end| end + 4), true),
            [b'"' | b'\'', ..] => (quoted_length(rest), false),
            [byte, ..] if is_word_byte(*byte) => (rest.iter().take_while(|&&it| is_word_byte(it)).count(), false),
            _ => (1, rest[0].is_ascii_whitespace()),
        };
        if !is_blank {
            if open.text.is_empty() {
                open.span.start = at;
            } else if open.span.end < at {
                open.text.push(b' ');
            }
            open.text.extend_from_slice(&rest[..length]);
            open.span.end = at + length;
        }
        if rest[0] == b':' && may_be_label {
            may_be_label = open.label().is_some();
            if may_be_label {
                close(&mut open);
            }
        }
        at += length;
    }
    close(&mut open);
    all
}
