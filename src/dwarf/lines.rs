//! Which line of which file a debugger shows for a position. Objects and assembly both get their rows from here.

use bstr::ByteSlice;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::base::{IndexVec, Position, Sources};
use crate::ir::debug::CallSite;
use crate::ir::{DebugFile, Module};

/// What stands for code that the frontend gave no line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    Nothing,
    InputLines,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    /// An index into [`Lines::files`].
    pub file: usize,
    pub line: u32,
    /// Zero when unknown.
    pub column: u32,
}

pub struct Lines<'a> {
    module: &'a Module,
    inputs: Option<&'a Sources>,
    files: IndexSet<&'a [u8], FxBuildHasher>,
    marked_files: IndexVec<DebugFile, usize>,
}

impl<'a> Lines<'a> {
    pub fn new(module: &'a Module, sources: &'a Sources, fallback: Fallback) -> Self {
        let inputs = (fallback == Fallback::InputLines).then_some(sources);
        let mut files = IndexSet::default();
        let marked_files = module.debug_files.iter().map(|name| files.insert_full(storable(name)).0).collect();
        files.extend(inputs.into_iter().flat_map(Sources::files).map(|input| storable(input.name.as_bytes())));
        Self { module, inputs, files, marked_files }
    }

    pub fn files(&self) -> &IndexSet<&'a [u8], FxBuildHasher> {
        &self.files
    }

    pub fn marked_file(&self, file: DebugFile) -> usize {
        self.marked_files[file]
    }

    pub fn call_site(&self, call: CallSite) -> Option<Location> {
        match call {
            CallSite::Origin(origin) => self.locate(origin),
            CallSite::Line { file, line, column } => Some(Location { file: self.marked_files[file], line, column }),
        }
    }

    /// `position` must be an origin, and not an interned location.
    pub fn locate(&self, position: Position) -> Option<Location> {
        if let Some(mark) = self.module.line_mark(position) {
            return Some(Location { file: self.marked_files[mark.file?], line: mark.line, column: mark.column });
        }
        let place = self.inputs?.place(position).filter(|place| !place.file.is_bitcode())?;
        let file = self.files.get_index_of(storable(place.file.name.as_bytes()))?;
        Some(Location { file, line: place.line, column: 0 })
    }
}

/// A line table ends each name with a zero byte, and its list of names with an empty one.
fn storable(name: &[u8]) -> &[u8] {
    name.split_str("\0").next().filter(|name| !name.is_empty()).unwrap_or(b"<unnamed>")
}

#[derive(Clone, Copy)]
pub struct Row {
    pub location: Location,
    /// A breakpoint on the function goes here.
    pub ends_prologue: bool,
    /// It starts another line, and not only another column, so stepping stops here.
    pub is_statement: bool,
}

/// Picks the rows of one function from its positions, which start with the function's own.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    previous: Option<Location>,
    /// The latest that is not line 0, which debuggers pass over.
    line: Option<(usize, u32)>,
    /// Where the function's own line starts in the input, until the prologue ends.
    prologue: Option<Position>,
}

impl Rows {
    /// The row that starts at the next origin, unless the previous row still holds.
    pub fn next(&mut self, lines: &Lines<'_>, origin: Position) -> Option<Row> {
        let nowhere = self.previous.filter(|_| lines.inputs.is_some()).map(|it| Location { line: 0, column: 0, ..it });
        let location = lines.locate(origin).or(nowhere)?;
        let line_start = lines.module.line_mark(origin).map_or(origin, |mark| mark.position);
        let previous = self.previous.replace(location);
        if previous.is_none() {
            self.prologue = Some(line_start);
        }
        // Without a row of its own, a first statement on the prologue's line would be skipped with the prologue.
        let ends_prologue = self.prologue.take_if(|start| *start != line_start && location.line != 0).is_some();
        let line = (location.file, location.line);
        let is_statement = location.line != 0 && self.line.replace(line) != Some(line) || ends_prologue;
        (previous != Some(location) || ends_prologue).then_some(Row { location, ends_prologue, is_statement })
    }
}
