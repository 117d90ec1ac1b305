//! Reads one metadata node at a time, from the place that the outline noted.

use smallvec::SmallVec;

use super::constant::unescape;
use super::token::{Kind, Tokens, decimal};
use crate::base::SourceFile;
use crate::read::llvm::metadata::{Field, Metadata, Node, NodeId};
use crate::read::llvm::syntax::Span;

/// A numbered node is known by the offset after its number, and one inside another by that of its `!`.
pub struct Nodes<'a> {
    pub file: &'a SourceFile,
    /// [`Outline::nodes`](super::Outline::nodes).
    pub offsets: &'a [(u32, u32)],
    pub module_flags: Option<NodeId>,
}

impl Metadata for Nodes<'_> {
    fn module_flags(&mut self) -> Vec<NodeId> {
        let fields = self.module_flags.and_then(|list| self.node(list)).into_iter().flat_map(|list| list.fields);
        fields.filter_map(|(_, field)| if let Field::Node(id) = field { Some(id) } else { None }).collect()
    }

    fn node(&mut self, id: NodeId) -> Option<Node<'_>> {
        let mut tokens = Tokens::new(self.file, Span::new(id.0 as usize..self.file.text().len()));
        tokens.eat(b'=');
        tokens.eat_word("distinct");
        let kind = tokens.expect_kind(Kind::Metadata, "").ok()?.text;
        tokens.advance();
        let (mut fields, mut name) = (SmallVec::new(), &b""[..]);
        loop {
            let token = tokens.take();
            let field = match (token.kind, token.text) {
                (Kind::Mark(b')' | b'}'), _) => return Some(Node { kind, fields }),
                _ if token.starts_line => return None,
                (Kind::Label, label) => {
                    name = label;
                    continue;
                }
                (Kind::Mark(_), _) => continue,
                // A constant's type.
                (Kind::Word, _) if !matches!(tokens.next.kind, Kind::Mark(_)) => continue,
                (Kind::Number, digits) => {
                    str::from_utf8(digits).ok().and_then(|it| it.parse().ok()).map_or(Field::Null, Field::Number)
                }
                (Kind::Word, word @ (b"true" | b"false")) => Field::Number((word == b"true").into()),
                (Kind::Word, word) if word != b"null" => Field::Word(word),
                (Kind::Text, text) => Field::Text(unescape(text)),
                (Kind::Metadata, b"") if tokens.next.kind == Kind::Text => continue,
                (Kind::Metadata, _) if tokens.is_at(b'(') || tokens.is_at(b'{') => {
                    tokens.skip_balanced().ok()?;
                    Field::Node(NodeId(token.offset as u32))
                }
                (Kind::Metadata, digits) => {
                    decimal(digits).and_then(|number| numbered(self.offsets, number)).map_or(Field::Null, Field::Node)
                }
                _ => Field::Null,
            };
            fields.push((name, field));
        }
    }
}

/// The node that `!` and this number name.
pub fn numbered(offsets: &[(u32, u32)], number: u64) -> Option<NodeId> {
    let wanted = u32::try_from(number).ok()?;
    let index = match offsets.get(wanted as usize) {
        Some(&(number, _)) if number == wanted => wanted as usize,
        _ => offsets.binary_search_by_key(&wanted, |&(number, _)| number).ok()?,
    };
    Some(NodeId(offsets[index].1))
}
