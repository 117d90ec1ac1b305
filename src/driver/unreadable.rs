//! The names that an archive's member may define, if it cannot be read.
//!
//! Such a member is an error once it is needed. Were it passed over, a later definition, such as libc's, would take its
//! place in silence. So the guess errs on the side of too many names.

use bstr::ByteSlice;

use crate::base::SourceFile;
use crate::read;

/// `None` if the file is too damaged to tell.
pub fn in_bitcode(file: &SourceFile) -> Option<Vec<Vec<u8>>> {
    let (mut names, assembly) = read::llvm::defined_names(file)?;
    names.extend(in_assembly(&assembly).map(Vec::from));
    Some(names)
}

/// For an object or text.
pub fn possible_names(bytes: &[u8]) -> Vec<Vec<u8>> {
    if bytes.starts_with(b"\x7fELF") {
        return bytes.split(|&byte| !is_in_name(byte)).filter(|word| !word.is_empty()).map(Vec::from).collect();
    }
    let lines = bytes.split(|byte| b"\r\n".contains(byte));
    // Assembly stands in strings, where LLVM IR and IL each have their own escapes for white space.
    let unescaped = bytes.replace("\\09", " ").replace("\\t", " ").replace("\\0A", ";").replace("\\n", ";");
    lines.filter_map(in_llvm).chain(in_il(bytes)).chain(in_assembly(&unescaped)).map(Vec::from).collect()
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$-".contains(&byte) || !byte.is_ascii()
}

/// The name that `text` starts with, in quotes or not.
fn name(text: &[u8]) -> &[u8] {
    match text.strip_prefix(b"\"") {
        Some(quoted) => &quoted[..quoted.find_byteset("\"\n").unwrap_or(quoted.len())],
        None => &text[..text.iter().take_while(|&&byte| is_in_name(byte)).count()],
    }
}

/// What a line of LLVM IR defines.
fn in_llvm(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
    let (before, after) = line.split_once_str("@")?;
    let words = if before.is_empty() { after.split_once_str("=")?.1 } else { before.strip_prefix(b"define ")? };
    let is_ours = !matches!(
        words.trim_ascii_start().split_str(" ").next(),
        Some(b"external" | b"extern_weak" | b"private" | b"internal")
    );
    is_ours.then(|| name(after))
}

/// Each name that follows `function`, `data`, `alias` or `ifunc` in IL.
fn in_il(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    text.find_iter("$").filter_map(move |sigil| {
        let before = &text[std::mem::replace(&mut start, sigil)..sigil];
        let mut words = before.split(|&byte| !is_in_name(byte) && !b"%:".contains(&byte));
        words.any(|word| matches!(word, b"function" | b"data" | b"alias" | b"ifunc")).then(|| name(&text[sigil + 1..]))
    })
}

/// Each name in a directive that makes it visible to other files.
fn in_assembly(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| b"\n;".contains(byte)).flat_map(|statement| {
        let words = statement.split(|&byte| !is_in_name(byte)).filter(|word| !word.is_empty());
        words.skip_while(|word| !matches!(*word, b".globl" | b".global" | b".weak" | b".comm" | b".symver")).skip(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_are_told_from_uses() {
        let text = b"define i32 @a() {\r@\"b c\" = global i8 0\n@no = external global i8\ndeclare void @nor()\n\
            export\nfunction w $d() { call $neither(l %data, l $either) ?? data $e = {\n\
            module asm \"\\09.globl\\09f, g\\0Acall never\"";
        assert_eq!(possible_names(text), [&b"a"[..], b"b c", b"d", b"e", b"f", b"g"]);
    }
}
