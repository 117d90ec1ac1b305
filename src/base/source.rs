//! The text of every input, laid end to end so that one 32-bit number names a file, a line and a column.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bstr::BStr;

use super::{Contents, Diagnostic, ErrorKind, Result};

/// A byte offset into [`Sources`]. The greatest numbers are no offsets, but stand for the interned locations of a function
/// with debug information. `Function::origin` gives their offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u32);

impl Position {
    /// For what no input wrote.
    pub const NONE: Position = Position(0);

    const FIRST_INTERNED: u32 = 15 << 28;

    pub fn interned(index: usize) -> Option<Position> {
        Self::FIRST_INTERNED.checked_add(index.try_into().ok()?).map(Position)
    }

    pub fn interned_index(self) -> Option<usize> {
        self.0.checked_sub(Self::FIRST_INTERNED).map(|index| index as usize)
    }

    /// The same place once `distance` more bytes come before its file.
    pub fn shifted(self, distance: u32) -> Position {
        if self == Self::NONE || self.0 >= Self::FIRST_INTERNED { self } else { Position(self.0 + distance) }
    }
}

trait Text: AsRef<[u8]> + Any + Send + Sync {}

impl<T: AsRef<[u8]> + Any + Send + Sync> Text for T {}

pub struct SourceFile {
    pub name: String,
    text: Box<dyn Text>,
    start: Position,
    line_starts: OnceLock<Vec<u32>>,
    parts: OnceLock<Vec<Part>>,
}

/// A named stretch of bitcode, such as a function's body. The name is in the file too.
pub struct Part {
    pub bytes: Range<usize>,
    pub name: Range<usize>,
}

impl SourceFile {
    pub fn text(&self) -> &[u8] {
        (*self.text).as_ref()
    }

    /// Bitcode has no lines, so a place in it is told by its offset and its part.
    pub fn is_bitcode(&self) -> bool {
        self.text().starts_with(b"BC\xc0\xde")
    }

    pub fn set_parts(&self, parts: Vec<Part>) {
        self.parts.get_or_init(|| parts);
    }

    /// The position of the byte at `offset` in this file's text.
    #[inline]
    pub fn position(&self, offset: usize) -> Position {
        Position(self.start.0 + offset as u32)
    }

    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let ending = if self.text().contains(&b'\n') { b'\n' } else { b'\r' };
            std::iter::once(0).chain(memchr::memchr_iter(ending, self.text()).map(|end| end as u32 + 1)).collect()
        })
    }
}

/// A position as people count: from line 1 and column 1, in bytes. Both are zero in bitcode.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub file: &'a SourceFile,
    /// From the start of the file.
    pub offset: usize,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, offset, line, column } = self;
        if !file.is_bitcode() {
            return write!(formatter, "{}:{line}:{column}", file.name);
        }
        write!(formatter, "{}, byte {offset}", file.name)?;
        let part = file.parts.get().and_then(|parts| parts.iter().find(|part| part.bytes.contains(offset)));
        part.map_or(Ok(()), |part| write!(formatter, ", in `@{}`", BStr::new(&file.text()[part.name.clone()])))
    }
}

#[derive(Clone, Default)]
pub struct Sources {
    files: Vec<Arc<SourceFile>>,
}

impl Sources {
    pub fn add(&mut self, name: String, text: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Arc<SourceFile>> {
        // The end of a file is a position too, so a gap of one keeps it from being the next file's start.
        let start = self.files.last().map_or(0, |last| last.position(last.text().len()).0) as usize + 1;
        if start + text.as_ref().len() >= Position::FIRST_INTERNED as usize {
            return Err(Diagnostic::new(
                ErrorKind::Limit,
                format!("{name}: the inputs hold more than 3.75 GiB of text"),
            ));
        }
        let start = Position(start as u32);
        let file = Arc::new(SourceFile {
            name,
            text: Box::new(text),
            start,
            line_starts: OnceLock::new(),
            parts: OnceLock::new(),
        });
        self.files.push(Arc::clone(&file));
        Ok(file)
    }

    /// Once the files have been read, only errors and line tables look at their text again.
    pub fn page_out(&self) {
        self.files().filter_map(|file| <dyn Any>::downcast_ref(&*file.text)).for_each(Contents::page_out);
    }

    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter().map(Arc::as_ref)
    }

    pub fn file(&self, position: Position) -> Option<&SourceFile> {
        position.interned_index().is_none().then_some(())?;
        let index = self.files.partition_point(|file| file.start <= position).checked_sub(1)?;
        Some(&self.files[index])
    }

    pub fn place(&self, position: Position) -> Option<Place<'_>> {
        let file = self.file(position)?;
        let offset = position.0 - file.start.0;
        if file.is_bitcode() {
            return Some(Place { file, offset: offset as usize, line: 0, column: 0 });
        }
        let starts = file.line_starts();
        let line = starts.partition_point(|&start| start <= offset);
        Some(Place { file, offset: offset as usize, line: line as u32, column: offset - starts[line - 1] + 1 })
    }
}
