//! Finds the source line that a `!dbg` names. A damaged node only loses its line.

use bstr::BString;
use rustc_hash::FxHashMap;

use super::metadata::{Metadata, NodeId};
use super::syntax::{Body, Instruction};
use crate::base::Position;
use crate::ir::{Block, DebugFile, LineMark};

#[derive(Default)]
pub struct Locations {
    scope_files: FxHashMap<NodeId, Option<DebugFile>>,
}

impl Locations {
    /// The marks for a function that lies from `start` to `end`. Their files are for [`path`].
    pub fn marks(
        &mut self,
        metadata: &mut dyn Metadata,
        body: &Body,
        own: Option<NodeId>,
        [start, end]: [Position; 2],
    ) -> Vec<LineMark> {
        let Some(own) = own.and_then(|own| self.mark(metadata, own, start)) else { return Vec::new() };
        let (mut marks, mut previous) = (vec![own], None);
        for (block, span) in body.blocks.entries() {
            for (index, &Instruction { location, position, .. }) in body.instructions[span.range()].iter().enumerate() {
                let last = LineMark { position, ..marks[marks.len() - 1] };
                let mark = match location {
                    Some(node) if previous != location => self.mark(metadata, node, position),
                    // The line of the block before it in the text has nothing to do with it.
                    None if index == 0 && block != Block::ENTRY => Some(LineMark { line: 0, column: 0, ..last }),
                    _ => continue,
                };
                previous = location;
                // The function's own mark lasts exactly as long as its prologue.
                marks.extend(mark.filter(|&mark| mark != last || marks.len() == 1));
            }
        }
        marks.push(LineMark { position: end, file: None, line: 0, column: 0 });
        marks
    }

    fn mark(&mut self, metadata: &mut dyn Metadata, id: NodeId, position: Position) -> Option<LineMark> {
        let node = metadata.node(id)?;
        let (line, column) = (node.number::<u32>("scopeLine").max(node.number("line")), node.number("column"));
        // A subprogram has a file of its own.
        let scope = if node.kind == b"DILocation" { node.node("scope")? } else { id };
        drop(node);
        let look_up = || Some(DebugFile::new(metadata.node(scope)?.node("file")?.0 as usize));
        let file = (*self.scope_files.entry(scope).or_insert_with(look_up))?;
        Some(LineMark { position, file: Some(file), line, column })
    }
}

pub fn path(metadata: &mut dyn Metadata, file: DebugFile) -> BString {
    let Some(node) = metadata.node(NodeId(file.index() as u32)) else { return BString::default() };
    let (name, folder) = (node.text("filename"), node.text("directory"));
    if name.starts_with(b"/") || folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }.into()
}
