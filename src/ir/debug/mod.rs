//! Debug information: what the frontend says of its source, and where the source's variables are in a function.
//!
//! A module has [`Entries`], a tree of types, functions and variables in DWARF's vocabulary. Nothing but the readers and
//! the DWARF writer looks inside them.
//!
//! A function has a [`DebugInfo`]. It adds no instruction and no use, so it cannot change what a pass decides. Instead
//! each instruction's position is an interned [`DebugLoc`], which says all that holds there: the origin, the scope with
//! the calls that it was inlined through, and the value of each variable. A pass that knows nothing of this copies
//! positions along with instructions, and so cannot leave a variable with a stale value. At worst the value that a
//! variable names is gone, and the variable is "optimized out".

mod entry;
mod expression;
mod locations;
pub mod vocabulary;

pub use entry::{Attribute, Entries, Entry, EntryId, MOST_DEPTH};
pub use expression::{Base, Expression};
pub use locations::{
    Bytes, CallSite, DebugInfo, DebugLoc, Fragment, FragmentId, FragmentList, MOST_FRAGMENTS, ScopeId,
};

use bstr::BString;

use super::{DebugFile, Definition, LineMark, Module};
use crate::base::Diagnostic;

pub const SOURCE_LINE_NOTE: &str = "this was compiled from";

/// Adds to an error the line that `marks` give its place, if they give one.
#[cold]
pub fn with_source_line(
    errors: Diagnostic,
    marks: &[LineMark],
    mut name: impl FnMut(DebugFile) -> BString,
) -> Diagnostic {
    errors.map_each(|error| {
        let mark = error.labels.first().and_then(|label| LineMark::find(marks, label.position));
        let Some(&LineMark { file: Some(file), line: line @ 1.., column, .. }) = mark else { return error };
        let column = if column == 0 { String::new() } else { format!(":{column}") };
        error.note(format!("{SOURCE_LINE_NOTE} {}:{line}{column}", name(file)))
    })
}

impl Module {
    /// Moves the entries to the end of `all`, and renumbers what names them. `files` gives the new number of a file.
    pub fn move_debug_entries(&mut self, all: &mut Entries, files: impl Fn(DebugFile) -> DebugFile) {
        if self.debug_entries.is_empty() {
            return;
        }
        let first = all.len();
        let entries = |id: EntryId| EntryId::new(first + id.index());
        for mut entry in std::mem::take(&mut self.debug_entries) {
            entry.renumber(entries, &files);
            all.push(entry);
        }
        for symbol in self.symbols.iter_mut() {
            match &mut symbol.definition {
                Definition::Function(function) => function.debug.iter_mut().for_each(|it| it.renumber(entries, &files)),
                Definition::Data(data) => data.debug_variables.iter_mut().for_each(|id| *id = entries(*id)),
                _ => {}
            }
        }
    }

    /// Adds the frontend's own line to an error that points into the input.
    pub fn with_source_line(&self, error: Diagnostic) -> Diagnostic {
        with_source_line(error, &self.line_marks, |file| self.debug_files[file].clone())
    }

    /// Leaves only the line marks.
    pub fn strip_debug_info(&mut self) {
        if std::mem::take(&mut self.debug_entries).is_empty() {
            return;
        }
        for symbol in self.symbols.iter_mut() {
            match &mut symbol.definition {
                Definition::Function(function) => function.strip_debug_info(),
                Definition::Data(data) => data.debug_variables.clear(),
                _ => {}
            }
        }
    }
}
