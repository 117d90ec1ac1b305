//! Names the cause when a file is not IL at all.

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
        [b'B', b'C', 0xc0, 0xde, ..] => ("binary LLVM bitcode", "turn it into text with `llvm-dis`"),
        [0x1f, 0x8b, ..] => ("binary gzip data", "decompress it first"),
        _ if head.contains(&0) => ("a binary file", "IL is plain text"),
        _ if head.starts_with(b"; ModuleID") => ("LLVM IR", "give it a name that ends in `.ll`"),
        _ if has_bare_returns(text) => ("text whose lines end in a bare carriage return", "end them with LF or CRLF"),
        _ => return None,
    };
    Some(Diagnostic::new(ErrorKind::Syntax, format!("{} is {what}, not QBE IL", file.name)).help(help))
}

/// Such a file would otherwise be one line, and a comment at its start would hide all of it.
pub fn has_bare_returns(text: &[u8]) -> bool {
    memchr::memchr(b'\n', text).is_none() && memchr::memchr(b'\r', text.trim_ascii_end()).is_some()
}
