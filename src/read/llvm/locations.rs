//! Finds the source line that a `!dbg` names. A damaged node only loses its line.

use bstr::BString;
use rustc_hash::FxHashMap;

use super::metadata::{Metadata, NodeId};
use super::syntax::Body;
use crate::base::Position;
use crate::ir::{DebugFile, LineMark};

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
        let located = body.instructions.iter().filter_map(|it| Some((it.location?, it.position)));
        let (mut marks, mut previous) = (Vec::<LineMark>::new(), None);
        for (node, position) in own.map(|node| (node, start)).into_iter().chain(located) {
            if previous.replace(node) != Some(node)
                && let Some(mark) = self.mark(metadata, node, position)
                && marks.last().is_none_or(|&last| LineMark { position, ..last } != mark)
            {
                marks.push(mark);
            }
        }
        if !marks.is_empty() {
            marks.push(LineMark { position: end, file: None, line: 0, column: 0 });
        }
        marks
    }

    fn mark(&mut self, metadata: &mut dyn Metadata, id: NodeId, position: Position) -> Option<LineMark> {
        let node = metadata.node(id)?;
        let (line, column) = (node.number("line"), node.number("column"));
        // A subprogram has a file of its own.
        let scope = if node.kind == b"DILocation" { node.node("scope")? } else { id };
        drop(node);
        let look_up = || Some(DebugFile::new(metadata.node(scope)?.node("file")?.0 as usize));
        let file = (*self.scope_files.entry(scope).or_insert_with(look_up))?;
        (line != 0).then_some(LineMark { position, file: Some(file), line, column })
    }
}

pub fn path(metadata: &mut dyn Metadata, file: DebugFile) -> BString {
    let Some(node) = metadata.node(NodeId(file.index() as u32)) else { return BString::default() };
    let (name, folder) = (node.text("filename"), node.text("directory"));
    if name.starts_with(b"/") || folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }.into()
}
