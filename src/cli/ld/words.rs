//! How GNU ld spells flags. A long one has one dash or two, and its value follows `=` or is the next argument. A short
//! one may have its value joined to it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::slice;

use anyhow::{anyhow, bail};
use bstr::ByteSlice;

/// One reading of an argument as a flag.
pub struct Flag<'a, 'r> {
    /// Without dashes.
    pub name: &'a [u8],
    pub typed: &'a OsStr,
    joined: Option<&'a OsStr>,
    rest: &'r mut slice::Iter<'a, OsString>,
}

impl<'a, 'r> Flag<'a, 'r> {
    pub fn long(typed: &'a OsStr, rest: &'r mut slice::Iter<'a, OsString>) -> Option<Self> {
        // With one dash, `-omagic` means `-o magic`.
        let text = match typed.as_bytes() {
            [b'-', b'-', text @ ..] => text,
            [b'-', text @ ..] if text.len() > 1 && text[0] != b'o' => text,
            _ => return None,
        };
        let (name, joined) =
            text.split_once_str("=").map_or((text, None), |(name, it)| (name, Some(OsStr::from_bytes(it))));
        (name.len() > 1).then_some(Self { name, typed, joined, rest })
    }

    pub fn short(typed: &'a OsStr, rest: &'r mut slice::Iter<'a, OsString>) -> Option<Self> {
        let (name, joined) = typed.as_bytes().strip_prefix(b"-")?.split_at_checked(1)?;
        // More likely than a symbol or a soname, this is a long flag that we do not know.
        let is_doubtful =
            b"ehuy".contains(&name[0]) && joined.find_byteset("-=").is_some() && !joined.contains_str(".so");
        (!is_doubtful).then_some(Self {
            name,
            typed,
            joined: (!joined.is_empty()).then(|| OsStr::from_bytes(joined)),
            rest,
        })
    }

    pub fn value(&mut self) -> anyhow::Result<&'a OsStr> {
        let next = self.joined.take().or_else(|| Some(self.rest.next()?));
        next.ok_or_else(|| anyhow!("`{}` needs a value", self.typed.display()))
    }

    pub fn bytes(&mut self) -> anyhow::Result<&'a [u8]> {
        self.value().map(OsStr::as_bytes)
    }

    /// A value that can only follow `=`.
    pub fn optional_value(&mut self) -> Option<&'a [u8]> {
        self.joined.take().map(OsStr::as_bytes)
    }

    /// Whether it has a value that has not been taken.
    pub fn has_stray_value(&self) -> bool {
        self.joined.is_some()
    }

    pub fn refuse<T>(&self, value: &[u8], expected: &str) -> anyhow::Result<T> {
        let name = self.typed.as_bytes().split_str("=").next().unwrap_or_default();
        let name = if self.name.len() == 1 { &name[..2] } else { name };
        bail!("`{} {}` is not supported: expected {expected}", name.as_bstr(), value.as_bstr())
    }
}

/// As C spells it.
pub fn number(text: &[u8]) -> Option<u64> {
    match text.to_str().ok()? {
        text if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) => {
            u64::from_str_radix(digits, 16).ok()
        }
        text => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
