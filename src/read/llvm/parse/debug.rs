//! Finds the source line that a `!dbg` names. No other metadata is ever read, and a damaged node only loses its line.

use bstr::BString;
use rustc_hash::FxHashMap;

use super::token::{Kind, Token, Tokens, decimal, line_end};
use crate::base::{Position, SourceFile};
use crate::ir::{DebugFile, LineMark};
use crate::read::llvm::syntax::{Body, Span, unescape};

/// Longer lines are not locations or scopes that anyone needs. The bound keeps each look-up's cost constant.
const LONGEST_NODE: usize = 1 << 16;

pub struct Locations<'a> {
    file: &'a SourceFile,
    nodes: &'a [(u32, u32)],
    scope_files: FxHashMap<u32, Option<DebugFile>>,
}

impl<'a> Locations<'a> {
    pub fn new(file: &'a SourceFile, nodes: &'a [(u32, u32)]) -> Self {
        Self { file, nodes, scope_files: FxHashMap::default() }
    }

    /// The marks for a function that lies from `start` to `end`. Their files are for [`Self::path`].
    pub fn marks(&mut self, body: &Body, own: Option<u32>, start: Position, end: Position) -> Vec<LineMark> {
        let located = body.instructions.iter().filter_map(|it| Some((it.location?, it.position)));
        let (mut marks, mut previous) = (Vec::<LineMark>::new(), None);
        for (node, position) in own.map(|node| (node, start)).into_iter().chain(located) {
            if previous.replace(node) != Some(node)
                && let Some(mark) = self.mark(node, position)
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

    fn mark(&mut self, node: u32, position: Position) -> Option<LineMark> {
        let (mut line, mut column, mut scope) = (0, 0, node);
        let is_location = self.fields(self.index(node)?).any(|(name, value)| {
            match name {
                b"line" => line = number(value).unwrap_or(0),
                b"column" => column = number(value).unwrap_or(0),
                b"scope" if line != 0 => return number(value).map(|number| scope = number).is_some(),
                _ => {}
            }
            false
        });
        // A subprogram has a file of its own, and names its scope before its line.
        let file = self.file_of(if is_location { scope } else { node })?;
        (line != 0).then_some(LineMark { position, file: Some(file), line, column })
    }

    fn file_of(&mut self, scope: u32) -> Option<DebugFile> {
        if let Some(&file) = self.scope_files.get(&scope) {
            return file;
        }
        let field = self.index(scope).and_then(|index| self.fields(index).find(|&(name, _)| name == b"file"));
        let file = field.and_then(|(_, value)| self.index(number(value)?)).map(DebugFile::new);
        *self.scope_files.entry(scope).or_insert(file)
    }

    pub fn path(&self, file: DebugFile) -> BString {
        let field = |wanted: &[u8]| self.fields(file.index()).find(|&(name, _)| name == wanted);
        let [name, folder] = [&b"filename"[..], b"directory"].map(|it| unescape(field(it).map_or(&[], |it| it.1.text)));
        if name.starts_with(b"/") || folder.is_empty() { name.to_vec() } else { [folder, name].join(&b'/') }.into()
    }

    fn index(&self, node: u32) -> Option<usize> {
        match self.nodes.get(node as usize) {
            Some(&(number, _)) if number == node => Some(node as usize),
            _ => self.nodes.binary_search_by_key(&node, |&(number, _)| number).ok(),
        }
    }

    /// Each field's name, and the first token of its value.
    fn fields(&self, index: usize) -> impl Iterator<Item = (&'a [u8], Token<'a>)> + use<'a> {
        let (text, start) = (self.file.text(), self.nodes[index].1 as usize);
        let end = line_end(&text[..text.len().min(start + LONGEST_NODE)], start);
        let mut tokens = Tokens::new(self.file, Span::new(start..end));
        std::iter::from_fn(move || {
            loop {
                match tokens.take() {
                    Token { kind: Kind::Label, text, .. } => return Some((text, tokens.next)),
                    Token { kind: Kind::End, .. } => return None,
                    _ => {}
                }
            }
        })
    }
}

fn number(token: Token) -> Option<u32> {
    decimal(token.text)?.try_into().ok()
}
