//! Structs and unions. They exist only to tell the calling convention how a value travels.

use bstr::BString;

use super::Cell;
use crate::base::{IndexVec, define_index};

define_index!(AggregateId, "aggregate");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FieldType {
    Cell(Cell),
    /// Always an earlier aggregate.
    Aggregate(AggregateId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub ty: FieldType,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// One variant is a struct, and several are a union.
    Variants(Vec<Vec<Field>>),
    /// Only its size is known, so it travels in memory.
    Opaque { size: u64 },
}

/// What a byte of an aggregate holds. Where variants overlap, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Padding,
    Float,
    Integer,
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub name: BString,
    pub shape: Shape,
    /// A multiple of `align`, except in an opaque type.
    pub size: u64,
    pub align: u32,
    /// The first bytes, which are all that registers could carry. Keeping them here spares users a walk of the nesting.
    pub head: [Content; 16],
}

impl Aggregate {
    /// Lays out `shape`, or gives `None` if its size overflows. `align` is a power of two.
    pub fn new(
        name: BString,
        shape: Shape,
        align: Option<u32>,
        earlier: &IndexVec<AggregateId, Aggregate>,
    ) -> Option<Self> {
        let variants = match &shape {
            &Shape::Opaque { size } => {
                return Some(Self { name, shape, size, align: align.unwrap_or(1), head: [Content::Opaque; 16] });
            }
            Shape::Variants(variants) => variants,
        };
        let (mut size, mut natural_align, mut head) = (0, 1, [Content::Padding; 16]);
        for fields in variants {
            let mut offset: u64 = 0;
            for field in fields {
                let (field_size, field_align, field_head) = match field.ty {
                    FieldType::Aggregate(id) => (earlier[id].size, earlier[id].align, earlier[id].head),
                    FieldType::Cell(cell) => {
                        let content = if cell.ty().is_float() { Content::Float } else { Content::Integer };
                        (cell.bytes().into(), cell.bytes(), [content; 16])
                    }
                };
                let start = offset.checked_next_multiple_of(field_align.into())?;
                offset = start.checked_add(field_size.checked_mul(field.count)?)?;
                for byte in start..offset.min(16) {
                    let content = field_head[((byte - start) % field_size) as usize];
                    head[byte as usize] = head[byte as usize].max(content);
                }
                natural_align = natural_align.max(field_align);
            }
            size = size.max(offset);
        }
        // A stated alignment can only raise the members' own.
        let align = align.unwrap_or(1).max(natural_align);
        Some(Self { name, shape, size: size.checked_next_multiple_of(align.into())?, align, head })
    }
}
