//! `@FILE` stands for the arguments in that file, quoted as gcc and binutils read them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Context, bail};

/// Bounds the work on files that name one another.
const MOST_FILES: usize = 2000;

/// An argument that names no file stays as it is.
pub fn expand(arguments: &[OsString]) -> anyhow::Result<Vec<OsString>> {
    let (mut pending, mut expanded, mut files): (Vec<_>, _, _) =
        (arguments.iter().rev().cloned().collect(), Vec::new(), 0);
    while let Some(argument) = pending.pop() {
        let path = argument.as_bytes().strip_prefix(b"@").map(|name| Path::new(OsStr::from_bytes(name)));
        let Some(path) = path.filter(|path| path.exists()) else {
            expanded.push(argument);
            continue;
        };
        files += 1;
        if files > MOST_FILES {
            bail!("@{}: more than {MOST_FILES} files of arguments; see whether one names itself", path.display());
        }
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        pending.extend(split(&text).into_iter().rev());
    }
    Ok(expanded)
}

/// A backslash takes the next byte as it is, even between quotes.
fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => (quote, _) = (Some(byte), word.get_or_insert_default()),
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_and_backslashes_join_words() {
        assert_eq!(super::split(b"\xef\xbb\xbfa\\ b \"c 'd\"e\r\n'' 'f\\'g'"), ["a b", "c 'de", "", "f'g"]);
    }
}
