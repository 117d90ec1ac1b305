//! Names the cause when a file is not IL at all.

use bstr::ByteSlice;

use crate::base::{Diagnostic, ErrorKind, SourceFile};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Why a file that could not be read is not IL, if its first bytes show that.
pub fn explain(file: &SourceFile) -> Option<Diagnostic> {
    const SAVE_AS_UTF8: &str = "save it as UTF-8";
    let text = file.text();
    let head = &text[..text.len().min(1024)];
    let (what, help) = match head {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] | [1..=255, 0, 0, 0, 1..=255, 0, 0, 0, ..] => {
            ("UTF-32 text", SAVE_AS_UTF8)
        }
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            ("UTF-16 text", SAVE_AS_UTF8)
        }
        [0x7f, b'E', b'L', b'F', ..] => ("a binary ELF file", "give the IL that it was compiled from"),
        [0x1f, 0x8b, ..] => ("binary gzip data", "decompress it first"),
        _ if head.contains(&0) => ("a binary file", "IL is plain text"),
        _ if head.lines().any(|line| line.starts_with(b"define ")) => ("LLVM IR", "give it a name that ends in `.ll`"),
        _ if has_bare_returns(text) => ("text whose lines end in a bare carriage return", "end them with LF or CRLF"),
        _ => return None,
    };
    Some(Diagnostic::new(ErrorKind::Syntax, format!("{} is {what}, not QBE IL", file.name)).help(help))
}

/// Whether the file is not IL although a comment at its start could make it seem empty.
pub fn hides_in_a_comment(text: &[u8]) -> bool {
    text.starts_with(b"#\0") || has_bare_returns(text)
}

fn has_bare_returns(text: &[u8]) -> bool {
    memchr::memchr(b'\n', text).is_none() && memchr::memchr(b'\r', text.trim_ascii_end()).is_some()
}
