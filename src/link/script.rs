//! The small linker scripts that stand for libraries, such as glibc's `libc.so`. They only list files.

use bstr::ByteSlice;

use crate::base::{Diagnostic, ErrorKind, Result};

/// Whether the text starts as such a script does. No IL does.
pub fn is_script(text: &[u8]) -> bool {
    let mut tokens = Tokens(text);
    text.trim_ascii_start().starts_with(b"/*")
        || matches!((tokens.next(), tokens.next()), (Some(b"GROUP" | b"INPUT" | b"OUTPUT_FORMAT"), Some(b"(")))
}

/// The files and `-l` options that a script lists, each with whether it is in `AS_NEEDED`.
pub fn inputs<'a>(name: &str, text: &'a [u8]) -> Result<Vec<(&'a [u8], bool)>> {
    let unbalanced =
        || Diagnostic::new(ErrorKind::Syntax, format!("{name}: unbalanced parentheses in a linker script"));
    let mut inputs = Vec::new();
    let mut tokens = Tokens(text);
    while let Some(command) = tokens.next() {
        if !matches!(command, b"GROUP" | b"INPUT" | b"OUTPUT_FORMAT" | b"OUTPUT_ARCH") {
            let message = format!("{name}: the linker script command `{}` is not supported", command.as_bstr());
            let help = "a script may only list libraries, with GROUP, INPUT and AS_NEEDED";
            return Err(Diagnostic::new(ErrorKind::Unsupported, message).help(help));
        }
        if tokens.next() != Some(b"(") {
            return Err(unbalanced());
        }
        let mut depth = 1;
        while depth > 0 {
            match tokens.next().ok_or_else(unbalanced)? {
                b"(" => depth += 1,
                b")" => depth -= 1,
                b"AS_NEEDED" => {}
                _ if command.starts_with(b"OUTPUT_") => {}
                input => inputs.push((input, depth > 1)),
            }
        }
    }
    Ok(inputs)
}

struct Tokens<'a>(&'a [u8]);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let token;
            (token, self.0) = match self.0.trim_ascii_start() {
                [] => return None,
                [b'/', b'*', rest @ ..] => (None, rest.split_once_str("*/")?.1),
                [b',' | b';', rest @ ..] => (None, rest),
                [b'"', rest @ ..] => rest.split_once_str("\"").map(|(name, rest)| (Some(name), rest))?,
                text => {
                    let end = text.find_byteset(b"(),; \t\r\n").unwrap_or(text.len()).max(1);
                    (Some(&text[..end]), &text[end..])
                }
            };
            if token.is_some() {
                return token;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_the_files_of_nested_groups() {
        let text = b"/* a (comment) */ OUTPUT_FORMAT(elf64-x86-64)\r\nGROUP(a.so, \"b c.a\" AS_NEEDED ( -ld ));";
        assert!(is_script(text));
        assert_eq!(inputs("x", text).unwrap(), [(&b"a.so"[..], false), (b"b c.a", false), (b"-ld", true)]);
    }

    #[test]
    fn refuses_what_is_not_a_list_of_files() {
        assert!(!is_script(b"export function $INPUT() {"));
        assert!(inputs("x", b"SECTIONS { }").unwrap_err().message.contains("`SECTIONS`"));
        assert!(inputs("x", b"GROUP ( a.so").unwrap_err().message.contains("unbalanced"));
    }
}
