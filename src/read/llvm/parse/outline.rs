//! Splits a module into its top-level entities at the speed of a scan, so that they can be read in any order.
//!
//! An entity starts a line outside any braces, and lasts until the next one starts. Nothing is left between them.

use super::token::{Kind, Tokens, decimal, line_end};
use crate::base::{Result, SourceFile};
use crate::read::llvm::errors::syntax;
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::Span;

#[derive(Default)]
pub struct Outline {
    pub targets: Vec<Span>,
    pub assembly: Vec<Span>,
    pub types: Vec<Span>,
    pub groups: Vec<Span>,
    pub comdats: Vec<Span>,
    /// Variables, aliases and functions.
    pub globals: Vec<Span>,
    /// Each metadata node's number, and the offset after that. In order of number.
    pub nodes: Vec<(u32, u32)>,
    pub module_flags: Option<NodeId>,
}

impl Outline {
    pub fn new(file: &SourceFile) -> Result<Self> {
        let text = file.text();
        let mut outline = Self::default();
        let mut scanner = Scanner { file, text, next_mark: 0 };
        let mut ignored = Vec::new();
        let mut offset = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        // Where the previous entity is, if a line may continue it.
        let mut open: Option<fn(&mut Self) -> &mut Vec<Span>> = None;
        while offset < text.len() {
            if let Some(end) = outline.add_plain_node(text, offset) {
                (offset, open) = (end + 1 + usize::from(text[end..].starts_with(b"\r\n")), None);
                continue;
            }
            let mut tokens = Tokens::new(file, Span::new(offset..text.len()));
            let first = tokens.take();
            if first.kind == Kind::End {
                break;
            }
            let end = scanner.end_of_line(first.offset)?;
            let is_named = tokens.is_at(b'=');
            let mut is_continuation = false;
            match (first.kind, first.text) {
                (Kind::Local, _) if is_named => open = Some(|outline| &mut outline.types),
                (Kind::Global, _) if is_named => open = Some(|outline| &mut outline.globals),
                (Kind::Word, b"define" | b"declare") => open = Some(|outline| &mut outline.globals),
                (Kind::Word, b"attributes") => open = Some(|outline| &mut outline.groups),
                (Kind::Word, b"target") => open = Some(|outline| &mut outline.targets),
                (Kind::Metadata, name) if is_named => {
                    let number = decimal(name).and_then(|number| u32::try_from(number).ok());
                    outline.nodes.extend(number.map(|number| (number, tokens.next.offset as u32)));
                    if name == b"llvm.module.flags" {
                        outline.module_flags = Some(NodeId(tokens.next.offset as u32));
                    }
                    open = None;
                }
                (Kind::Word, [b'$', ..]) => open = Some(|outline| &mut outline.comdats),
                // These say nothing about the code.
                (Kind::Word, b"source_filename" | b"uselistorder" | b"uselistorder_bb") => open = None,
                (Kind::Mark(b'^'), _) => open = None,
                (Kind::Word, b"module") => open = Some(|outline| &mut outline.assembly),
                _ if open.is_some() => is_continuation = true,
                _ => return Err(Tokens::new(file, Span::new(offset..end)).expected("a definition or a declaration")),
            }
            let list = open.map_or(&mut ignored, |list| list(&mut outline));
            match list.last_mut() {
                Some(entity) if is_continuation => entity.end = end as u32,
                _ => list.push(Span::new(first.offset..end)),
            }
            offset = end + 1;
        }
        if !outline.nodes.is_sorted() {
            outline.nodes.sort_unstable();
        }
        Ok(outline)
    }

    /// Takes a numbered metadata node that is written as LLVM writes it, and gives the end of its line.
    #[inline]
    fn add_plain_node(&mut self, text: &[u8], offset: usize) -> Option<usize> {
        let rest = text[offset..].strip_prefix(b"!")?;
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (number, end) = (decimal(digits)?.try_into().ok()?, line_end(text, offset));
        let is_whole = rest.starts_with(b" = ") && matches!(text[..end].trim_ascii_end(), [.., b')' | b'}']);
        is_whole.then(|| self.nodes.push((number, (text.len() - rest.len()) as u32)))?;
        Some(end)
    }
}

struct Scanner<'a> {
    file: &'a SourceFile,
    text: &'a [u8],
    /// There is no brace or quote between the place that the scan has reached and this offset.
    next_mark: usize,
}

impl Scanner<'_> {
    /// Finds the next LF or CR that is outside braces, quotes and comments.
    ///
    /// Comments are far more common than braces and quotes, so it looks back for one only from those.
    fn end_of_line(&mut self, start: usize) -> Result<usize> {
        let (text, mut offset, mut depth) = (self.text, start, 0usize);
        let unclosed = |what, offset| syntax(format!("this {what} is never closed")).at(self.file.position(offset));
        let mut outermost = start;
        loop {
            if self.next_mark < offset.max(1) {
                self.next_mark =
                    memchr::memchr3(b'{', b'}', b'"', &text[offset..]).map_or(text.len(), |it| offset + it);
            }
            let (mark, before) = (self.next_mark, &text[offset..self.next_mark]);
            if depth == 0
                && let Some(len) = memchr::memchr2(b'\n', b'\r', before)
            {
                return Ok(offset + len);
            }
            let is_in_comment = memchr::memrchr3(b';', b'\n', b'\r', before).is_some_and(|it| before[it] == b';');
            offset = mark + 1;
            match text.get(mark) {
                None if depth > 0 => return Err(unclosed("brace", outermost)),
                None => return Ok(mark),
                Some(_) if is_in_comment => offset = line_end(text, mark),
                Some(b'{') if depth == 0 => (depth, outermost) = (1, mark),
                Some(b'{') => depth += 1,
                Some(b'}') => depth = depth.saturating_sub(1),
                Some(_) => {
                    offset += 1 + memchr::memchr(b'"', &text[offset..]).ok_or_else(|| unclosed("quote", mark))?
                }
            }
        }
    }
}
