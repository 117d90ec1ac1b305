//! Gives a metadata node's fields the names that the text has for them.
//!
//! Each function numbers its own metadata on from the module's. To be unique, such a node's id also counts the bytes
//! before the function's block. The function's locations, which are records of that block, follow its nodes.

use std::borrow::Cow;

use smallvec::smallvec;

use super::Tables;
use super::codes::{block, function, metadata as code};
use super::constant::Value;
use super::metadata::{Item, Table};
use super::stream::{Entry, Extent, Record, signed};
use crate::read::llvm::metadata::{Field, Metadata, Node, NodeId};
use crate::read::llvm::syntax::Form;

/// A kind of node, and its fields after the first. `!` marks a reference, `#` a size, which since LLVM 21 is a
/// reference to a number, and an empty name a field that nothing reads.
#[rustfmt::skip]
fn layout(code: u64) -> Option<(&'static str, &'static [&'static str])> {
    Some(match code {
        13 => ("DISubrange", &["!count", "!lowerBound", "!upperBound", "!stride"]),
        14 => ("DIEnumerator", &["", "!name"]),
        15 => ("DIBasicType", &["tag", "!name", "#size", "align", "encoding", "flags"]),
        16 => ("DIFile", &["!filename", "!directory", "checksumkind", "!checksum"]),
        17 => ("DIDerivedType", &[
            "tag", "!name", "!file", "line", "!scope", "!baseType", "#size", "align", "#offset", "flags", "!extraData",
        ]),
        18 => ("DICompositeType", &[
            "tag", "!name", "!file", "line", "!scope", "!baseType", "#size", "align", "#offset", "flags", "!elements",
            "runtimeLang", "!vtableHolder", "!templateParams", "!identifier", "!discriminator",
        ]),
        19 => ("DISubroutineType", &["flags", "!types", "cc"]),
        20 => ("DICompileUnit", &[
            "language", "!file", "!producer", "isOptimized", "!flags", "runtimeVersion", "!splitDebugFilename",
            "emissionKind", "!enums", "!retainedTypes", "", "!globals", "!imports",
        ]),
        21 => ("DISubprogram", &[
            "!scope", "!name", "!linkageName", "!file", "line", "!type", "scopeLine", "!containingType", "spFlags",
            "virtualIndex", "flags", "!unit", "!templateParams", "!declaration", "!retainedNodes",
        ]),
        22 => ("DILexicalBlock", &["!scope", "!file", "line", "column"]),
        23 => ("DILexicalBlockFile", &["!scope", "!file", "discriminator"]),
        24 => ("DINamespace", &["!scope", "!name"]),
        25 => ("DITemplateTypeParameter", &["!name", "!type", "defaulted"]),
        26 => ("DITemplateValueParameter", &["tag", "!name", "!type", "defaulted", "!value"]),
        27 => ("DIGlobalVariable", &[
            "!scope", "!name", "!linkageName", "!file", "line", "!type", "isLocal", "isDefinition", "!declaration",
            "!templateParams", "align",
        ]),
        28 => ("DILocalVariable", &["!scope", "!name", "!file", "line", "!type", "arg", "flags", "align"]),
        31 => ("DIImportedEntity", &["tag", "!scope", "!entity", "line", "!name", "!file"]),
        37 => ("DIGlobalVariableExpression", &["!var", "!expr"]),
        40 => ("DILabel", &["!scope", "!name", "!file", "line"]),
        _ => return None,
    })
}

/// A line, a column, and one more than the numbers of the scope and of the place that it is inlined at.
type Location = [u32; 4];

pub struct Nodes<'a> {
    tables: &'a Tables<'a>,
    /// The function whose metadata and locations these are.
    function: Option<Extent>,
    pub local: Table<'a>,
    locations: Vec<Location>,
    record: Record,
}

impl<'a> Nodes<'a> {
    pub fn new(tables: &'a Tables<'a>) -> Self {
        Self { tables, function: None, local: Table::default(), locations: Vec::new(), record: Record::default() }
    }

    pub fn enter(&mut self, function: Extent) {
        (self.function, self.local) = (Some(function), Table::default());
        self.locations.clear();
    }

    #[inline]
    pub fn add_location(&mut self, record: &Record) -> Option<NodeId> {
        self.locations.push(std::array::from_fn(|index| record.field(index) as u32));
        self.local_id(self.local.items.len() + self.locations.len() - 1)
    }

    #[inline]
    fn local_id(&self, index: usize) -> Option<NodeId> {
        let byte = self.function?.bytes().nth(index)?;
        (self.tables.metadata.items.len() + byte).try_into().ok().map(NodeId)
    }

    /// The id of the node that has this number in the current function.
    pub fn id(&self, number: u64) -> Option<NodeId> {
        match (number as usize).checked_sub(self.tables.metadata.items.len()) {
            None => Some(NodeId(number as u32)),
            Some(index) => self.local_id(index).filter(|_| index < self.local.items.len()),
        }
    }

    pub fn item(&self, number: u64) -> Option<Item<'a>> {
        let (number, shared) = (number as usize, &self.tables.metadata.items);
        shared.get(number).or_else(|| self.local.items.get(number - shared.len())).copied()
    }

    pub fn string(&self, number: u64) -> Option<&'a [u8]> {
        if let Item::Text(text) = self.item(number)? { Some(text) } else { None }
    }

    /// What a field refers to. It holds one more than the number, or zero for nothing.
    fn reference(&self, field: u64) -> Field<'a> {
        let number = field.wrapping_sub(1);
        match self.item(number) {
            Some(Item::Text(text)) => Field::Text(Cow::Borrowed(text)),
            Some(Item::Node(_)) => self.id(number).map_or(Field::Null, Field::Node),
            Some(Item::Value { number, .. }) => self.tables.integer(number).map_or(Field::Null, Field::Number),
            None => Field::Null,
        }
    }

    /// Makes the function that holds this byte the current one, and gives the byte's index in it.
    fn visit(&mut self, byte: usize) -> Option<usize> {
        if !self.function.is_some_and(|function| function.bytes().contains(&byte)) {
            let bodies = &self.tables.outline.bodies;
            let function = *bodies.get(bodies.partition_point(|body| body.bytes().end <= byte))?;
            let (mut block, mut record) = (self.tables.open(function), Record::default());
            self.enter(function);
            loop {
                match block.next(&mut record).ok()? {
                    Entry::Record if record.code == function::LOCATION => _ = self.add_location(&record),
                    Entry::Block(extent) if extent.id == block::METADATA => {
                        self.local = Table::read(Some(self.tables.open(extent))).ok()?;
                    }
                    Entry::Record | Entry::Block(_) => {}
                    Entry::End => break,
                }
            }
        }
        byte.checked_sub(self.function?.bytes().start)
    }

    fn location(&self, [line, column, scope, inlined_at]: [u64; 4]) -> Node<'a> {
        let fields = smallvec![
            (&b"line"[..], Field::Number(line.into())),
            (&b"column"[..], Field::Number(column.into())),
            (&b"scope"[..], self.reference(scope)),
            (&b"inlinedAt"[..], self.reference(inlined_at)),
        ];
        Node { kind: b"DILocation", fields }
    }

    fn decode(&self, record: &Record) -> Option<Node<'a>> {
        let number = |field: u64| Field::Number(field.into());
        let (kind, names) = match record.code {
            code::TUPLE | code::DISTINCT_TUPLE => {
                let fields = record.fields.iter().map(|&field| (&b""[..], self.reference(field))).collect();
                return Some(Node { kind: b"", fields });
            }
            code::EXPRESSION => {
                let fields = record.fields.iter().skip(1).map(|&field| (&b""[..], number(field))).collect();
                return Some(Node { kind: b"DIExpression", fields });
            }
            code::LOCATION => {
                let [line, column, scope, inlined_at] = std::array::from_fn(|index| record.field(index + 1));
                return Some(self.location([line, column, scope.wrapping_add(1), inlined_at]));
            }
            code => layout(code)?,
        };
        let flags = record.field(0);
        let sizes_are_references = flags & if record.code == code::COMPOSITE_TYPE { 4 } else { 2 } != 0;
        let stated =
            names.iter().zip(record.fields.iter().skip(1)).filter(|&(name, &field)| field != 0 && !name.is_empty());
        let fields = stated.map(|(name, &field)| match name.as_bytes() {
            [b'#', name @ ..] if !sizes_are_references => (name, number(field)),
            [b'!' | b'#', name @ ..] => (name, self.reference(field)),
            name => (name, number(field)),
        });
        let mut node = Node { kind: kind.as_bytes(), fields: fields.collect() };
        if record.code == code::NAMESPACE {
            node.fields.push((&b"exportSymbols"[..], number(flags >> 1 & 1)));
        } else if record.code == code::ENUMERATOR {
            let (is_unsigned, spare) = (flags & 2 != 0, 128 - record.field(1).clamp(1, 128));
            let value = wide(record.fields.get(3..)?) << spare;
            let value = if is_unsigned { (value as u128 >> spare) as i128 } else { value >> spare };
            node.fields
                .extend([(&b"value"[..], Field::Number(value)), (b"isUnsigned", Field::Number(is_unsigned.into()))]);
        }
        Some(node)
    }
}

/// The low 128 bits of an integer that has a field for each 64.
fn wide(fields: &[u64]) -> i128 {
    fields.iter().take(2).rev().fold(0, |high, &field| high << 64 | i128::from(signed(field) as u64))
}

impl Tables<'_> {
    fn integer(&self, number: u64) -> Option<i128> {
        match *self.values.get(number as usize)? {
            Value::Ready(_, Form::Bits(bits)) => Some(bits.into()),
            Value::Ready(_, Form::Zero) => Some(0),
            Value::Ready(..) => None,
            Value::Unread { offset, .. } => {
                let record = self.constants.as_ref()?.record_at(offset).ok()?;
                (record.code == super::codes::constant::WIDE_INTEGER).then(|| wide(&record.fields))
            }
        }
    }
}

impl Metadata for Nodes<'_> {
    fn module_flags(&mut self) -> Vec<NodeId> {
        self.tables.metadata.module_flags.iter().filter_map(|&number| self.id(number)).collect()
    }

    fn node(&mut self, id: NodeId) -> Option<Node<'_>> {
        let (table, index) = match (id.0 as usize).checked_sub(self.tables.metadata.items.len()) {
            None => (&self.tables.metadata, id.0 as usize),
            Some(byte) => self.visit(byte).map(|index| (&self.local, index))?,
        };
        match table.items.get(index) {
            Some(&Item::Node(offset)) => table.block.as_ref()?.record_at(offset, &mut self.record).ok()?,
            Some(_) => return None,
            None => return Some(self.location(self.locations.get(index - table.items.len())?.map(u64::from))),
        }
        self.decode(&self.record)
    }
}
