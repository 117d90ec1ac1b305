//! LLVM's types, their layout on x86-64, and how many of the IR's values ("parts") each needs.
//!
//! Arrays and structs are interned by structure, so equal types are equal `Ty`s. Nesting is bounded, so users may
//! recurse on it.

use std::fmt;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::errors::invalid;
use crate::base::{Diagnostic, Result};
use crate::ir::{Type, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    /// A pointer is an integer of 64 bits.
    Int(u32),
    Float,
    Double,
    X87,
    /// Its parts are those of an integer of its width.
    Soft(Soft),
}

/// The floats that are computed in software. It is as wide as an integer's width, so that a type is copied in whole words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Soft {
    Half,
    Brain,
    Quad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Void,
    /// A label, a token, metadata or an opaque struct.
    Unsized,
    Scalar(Scalar),
    Vector(Scalar, u32),
    Composite(u32),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Composite {
    Array { element: Ty, count: u64 },
    Struct { fields: SmallVec<[Ty; 4]>, is_packed: bool },
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// A multiple of `align`.
    pub size: u64,
    pub align: u32,
    /// Saturates.
    pub parts: u32,
    depth: u32,
}

/// A field or an element, and where it starts in memory and among the parts.
#[derive(Clone, Copy)]
pub struct Member {
    pub ty: Ty,
    pub offset: u64,
    pub first_part: u32,
}

#[derive(Clone, Default)]
pub struct Types {
    composites: IndexMap<Composite, (Layout, Vec<Member>), FxBuildHasher>,
    /// Before LLVM 18, no integer was aligned to more than 8 bytes.
    pub has_old_layout: bool,
}

impl Scalar {
    pub const BOOL: Self = Self::Int(1);
    pub const POINTER: Self = Self::Int(64);

    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits) => bits,
            Self::Soft(Soft::Half | Soft::Brain) => 16,
            Self::Float => 32,
            Self::Double => 64,
            Self::X87 => 80,
            Self::Soft(Soft::Quad) => 128,
        }
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::Int(_))
    }

    #[inline]
    pub fn parts(self) -> usize {
        if self == Self::X87 { 1 } else { self.bits().div_ceil(64) as usize }
    }

    #[inline]
    pub fn part_type(self) -> Type {
        match self {
            Self::Int(..=32) | Self::Soft(Soft::Half | Soft::Brain) => Type::I32,
            Self::Int(_) | Self::Soft(Soft::Quad) => Type::I64,
            Self::Float => Type::F32,
            Self::Double => Type::F64,
            Self::X87 => Type::F80,
        }
    }

    /// The type and number of the values that it crosses a call as. Every float takes one vector register.
    pub fn registers(self) -> (Type, usize) {
        match self {
            Self::Soft(Soft::Half | Soft::Brain) => (Type::F32, 1),
            Self::Soft(Soft::Quad) => (Type::V128, 1),
            _ => (self.part_type(), self.parts()),
        }
    }
}

impl Ty {
    pub const BOOL: Self = Self::Scalar(Scalar::BOOL);
    pub const POINTER: Self = Self::Scalar(Scalar::POINTER);

    #[inline]
    pub fn integer(bits: u64) -> Result<Self> {
        match limits::INTEGER_WIDTH.check(bits)? {
            0 => Err(invalid("an integer needs a bit")),
            bits => Ok(Self::Scalar(Scalar::Int(bits as u32))),
        }
    }

    pub fn vector(lane: Self, count: u64) -> Result<Self> {
        match (lane, count) {
            (Self::Scalar(lane), 1..) => Ok(Self::Vector(lane, limits::VALUE_PARTS.check(count)? as u32)),
            _ => Err(invalid("a vector holds one or more integers, floats or pointers")),
        }
    }

    /// A vector's lanes. A scalar is one lane.
    pub fn lanes(self) -> Option<(Scalar, u32)> {
        match self {
            Self::Scalar(scalar) => Some((scalar, 1)),
            Self::Vector(scalar, count) => Some((scalar, count)),
            _ => None,
        }
    }

    /// As many lanes as this scalar or vector has, of another type.
    pub fn with_lanes_of(self, scalar: Scalar) -> Self {
        match self {
            Self::Vector(_, count) => Self::Vector(scalar, count),
            _ => Self::Scalar(scalar),
        }
    }
}

impl Types {
    pub fn intern(&mut self, composite: Composite) -> Result<Ty> {
        if let Some(index) = self.composites.get_index_of(&composite) {
            return Ok(Ty::Composite(index as u32));
        }
        let mut members = Vec::new();
        let mut whole = Layout { size: 0, align: 1, parts: 0, depth: 0 };
        match composite {
            Composite::Array { element: Ty::Unsized, .. } => return Ok(Ty::Unsized),
            Composite::Struct { ref fields, .. } if fields.contains(&Ty::Unsized) => return Ok(Ty::Unsized),
            Composite::Array { element, count } => {
                whole = self.layout(element)?;
                whole.size = whole.size.saturating_mul(count);
                whole.parts = whole.parts.saturating_mul(count.try_into().unwrap_or(u32::MAX));
            }
            Composite::Struct { ref fields, is_packed } => {
                for &ty in fields {
                    let field = self.layout(ty)?;
                    let align = if is_packed { 1 } else { field.align };
                    let offset = whole.size.next_multiple_of(align.into());
                    members.push(Member { ty, offset, first_part: whole.parts });
                    whole = Layout {
                        size: limits::AGGREGATE_SIZE.check(offset + field.size)?,
                        align: whole.align.max(align),
                        parts: whole.parts.saturating_add(field.parts),
                        depth: whole.depth.max(field.depth),
                    };
                }
            }
        }
        whole.size = limits::AGGREGATE_SIZE.check(whole.size)?.next_multiple_of(whole.align.into());
        whole.depth = limits::NESTING.check(u64::from(whole.depth) + 1)? as u32;
        Ok(Ty::Composite(self.composites.insert_full(composite, (whole, members)).0 as u32))
    }

    pub fn composite(&self, ty: Ty) -> Option<&Composite> {
        let Ty::Composite(index) = ty else { return None };
        Some(self.composites.get_index(index as usize)?.0)
    }

    #[inline]
    pub fn layout(&self, ty: Ty) -> Result<Layout> {
        let (scalar, count, most_align) = match ty {
            Ty::Composite(index) => return Ok(self.composites[index as usize].0),
            Ty::Void | Ty::Unsized => return Err(invalid(format!("`{}` has no size", self.show(ty)))),
            Ty::Scalar(scalar) => (scalar, 1, if self.has_old_layout && scalar.is_int() { 8 } else { 16 }),
            Ty::Vector(scalar, count) => (scalar, count, limits::ALIGNMENT.most),
        };
        let bytes = (u64::from(scalar.bits()) * u64::from(count)).div_ceil(8);
        let align = bytes.next_power_of_two().min(most_align);
        let parts = count.saturating_mul(scalar.parts() as u32);
        Ok(Layout { size: bytes.next_multiple_of(align), align: align as u32, parts, depth: 0 })
    }

    /// What each of an array's or a vector's elements is.
    pub fn element(&self, ty: Ty) -> Option<Ty> {
        match (ty, self.composite(ty)) {
            (Ty::Vector(scalar, _), _) => Some(Ty::Scalar(scalar)),
            (_, Some(&Composite::Array { element, .. })) => Some(element),
            _ => None,
        }
    }

    /// How many fields or elements an array or a struct has.
    pub fn member_count(&self, ty: Ty) -> u64 {
        match self.composite(ty) {
            Some(&Composite::Array { count, .. }) => count,
            Some(Composite::Struct { fields, .. }) => fields.len() as u64,
            None => 0,
        }
    }

    pub fn member(&self, ty: Ty, index: u64) -> Result<Member> {
        match (ty, self.element(ty)) {
            _ if index >= self.member_count(ty) => Err(invalid(format!("`{}` has no member {index}", self.show(ty)))),
            (_, Some(element)) => {
                let Layout { size, parts, .. } = self.layout(element)?;
                Ok(Member { ty: element, offset: size * index, first_part: parts.saturating_mul(index as u32) })
            }
            (Ty::Composite(id), None) => Ok(self.composites[id as usize].1[index as usize]),
            _ => unreachable!("only a composite has members"),
        }
    }

    /// Where a struct's field starts, if it has that one.
    #[inline]
    pub fn field_offset(&self, ty: Ty, index: usize) -> Option<u64> {
        let Ty::Composite(id) = ty else { return None };
        self.composites[id as usize].1.get(index).map(|field| field.offset)
    }

    /// Refuses what cannot be a value.
    #[inline]
    pub fn check(&self, ty: Ty) -> Result<()> {
        if !matches!(ty, Ty::Scalar(_)) {
            limits::VALUE_PARTS.check(self.layout(ty)?.parts.into())?;
        }
        Ok(())
    }

    /// The scalars and vectors that a value is made of, in order.
    pub fn leaves(&self, ty: Ty) -> Result<SmallVec<[Member; 2]>> {
        let mut leaves = SmallVec::new();
        self.add_leaves(Member { ty, offset: 0, first_part: 0 }, &mut leaves)?;
        Ok(leaves)
    }

    fn add_leaves(&self, whole: Member, leaves: &mut SmallVec<[Member; 2]>) -> Result<()> {
        self.check(whole.ty)?;
        if whole.ty.lanes().is_some() {
            leaves.push(whole);
        } else if self.layout(whole.ty)?.parts > 0 {
            for index in 0..self.member_count(whole.ty) {
                let Member { ty, offset, first_part } = self.member(whole.ty, index)?;
                let member = Member { ty, offset: whole.offset + offset, first_part: whole.first_part + first_part };
                self.add_leaves(member, leaves)?;
            }
        }
        Ok(())
    }

    /// The type of each part of a value, and how many of its low bits mean something.
    pub fn parts(&self, ty: Ty) -> Result<SmallVec<[(Type, u32); 4]>> {
        let mut parts = SmallVec::new();
        for (scalar, count) in self.leaves(ty)?.iter().filter_map(|leaf| leaf.ty.lanes()) {
            for _ in 0..count {
                let step = scalar.part_type().bits().max(64);
                let starts = (0..scalar.bits()).step_by(step as usize);
                parts.extend(starts.map(|start| (scalar.part_type(), (scalar.bits() - start).min(step))));
            }
        }
        Ok(parts)
    }

    /// For a message. What is nested is left out.
    pub fn show(&self, ty: Ty) -> String {
        let inner = |&ty: &Ty| if let Ty::Composite(_) = ty { "...".into() } else { self.show(ty) };
        match (ty, self.composite(ty)) {
            (Ty::Void, _) => "void".into(),
            (Ty::Scalar(scalar), _) => scalar.to_string(),
            (Ty::Vector(scalar, count), _) => format!("<{count} x {scalar}>"),
            (_, Some(Composite::Array { element, count })) => format!("[{count} x {}]", inner(element)),
            (_, Some(Composite::Struct { fields, .. })) => {
                let rest = (fields.len() > 8).then(|| "...".into());
                format!("{{ {} }}", fields.iter().take(8).map(inner).chain(rest).collect::<Vec<_>>().join(", "))
            }
            (_, None) => "opaque".into(),
        }
    }

    #[cold]
    pub fn mismatch(&self, wanted: Ty, found: Ty) -> Diagnostic {
        let error = invalid(format!("expected a value of type `{}`, found `{}`", self.show(wanted), self.show(found)));
        if [wanted, found].contains(&Ty::POINTER) { error.note("a `ptr` counts as an `i64`") } else { error }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Int(bits) => return write!(formatter, "i{bits}"),
            Self::Float => "float",
            Self::Double => "double",
            Self::Soft(Soft::Half) => "half",
            Self::Soft(Soft::Brain) => "bfloat",
            Self::X87 => "x86_fp80",
            Self::Soft(Soft::Quad) => "fp128",
        })
    }
}
