//! Metadata as both front ends give it. A node is decoded only when something asks for it.

use std::borrow::Cow;

use smallvec::SmallVec;

/// Names one node in all of its module. Only the front end that made it knows what the number means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u32);

pub trait Metadata {
    /// A node that is missing or damaged is `None`, and only costs what it would have said.
    fn node(&mut self, id: NodeId) -> Option<Node<'_>>;

    /// The members of `!llvm.module.flags`.
    fn module_flags(&mut self) -> Vec<NodeId>;
}

pub struct Node<'a> {
    /// As the text spells it, such as `DILocation`. A tuple's is empty.
    pub kind: &'a [u8],
    /// Each has the name that the text gives it, which in a tuple or an expression is empty.
    pub fields: SmallVec<[(&'a [u8], Field<'a>); 8]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    Null,
    /// Also an integer constant, and `true` or `false`.
    Number(i128),
    /// A name for a number, such as `DW_TAG_member`. Names that `|` joins are one field each. Bitcode has the number.
    Word(&'a [u8]),
    Text(Cow<'a, [u8]>),
    Node(NodeId),
}

impl<'a> Node<'a> {
    /// The text leaves out a field that is zero, empty or null, so all of those may be `Null`.
    pub fn field(&self, name: &str) -> &Field<'a> {
        self.fields.iter().find(|(own, _)| *own == name.as_bytes()).map_or(&Field::Null, |(_, field)| field)
    }

    pub fn number<T: TryFrom<i128> + Default>(&self, name: &str) -> T {
        match *self.field(name) {
            Field::Number(number) => number.try_into().unwrap_or_default(),
            _ => T::default(),
        }
    }

    pub fn text(&self, name: &str) -> &[u8] {
        if let Field::Text(text) = self.field(name) { text } else { &[] }
    }

    pub fn node(&self, name: &str) -> Option<NodeId> {
        if let Field::Node(id) = *self.field(name) { Some(id) } else { None }
    }
}
