//! The types of values, of memory cells, of aggregates and of what crosses a call.

use std::fmt::{self, Display};
use std::ops::Range;

use super::{Generator, MEMORY_SIZE, Operand};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    W,
    L,
    S,
    D,
}

impl Type {
    pub fn is_float(self) -> bool {
        matches!(self, Type::S | Type::D)
    }

    pub fn bits(self) -> usize {
        if matches!(self, Type::W | Type::S) { 32 } else { 64 }
    }

    /// The type of the other class that is as wide.
    pub fn twin(self) -> Type {
        match self {
            Type::W => Type::S,
            Type::L => Type::D,
            Type::S => Type::W,
            Type::D => Type::L,
        }
    }

    pub fn cell(self) -> Cell {
        Cell { ty: self, size: self.bits() / 8 }
    }
}

impl Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(["w", "l", "s", "d"][*self as usize])
    }
}

/// `size` bytes of memory, from which a `ty` is loaded.
#[derive(Clone, Copy)]
pub struct Cell {
    pub ty: Type,
    pub size: usize,
}

impl Cell {
    pub fn is_narrow(self) -> bool {
        8 * self.size < self.ty.bits()
    }
}

impl Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_narrow() {
            true => formatter.write_str(["b", "h", "w"][self.size.ilog2() as usize]),
            false => self.ty.fmt(formatter),
        }
    }
}

#[derive(Clone)]
pub struct Aggregate {
    pub name: String,
    pub size: usize,
    pub align: usize,
    /// The bytes that are not padding.
    pub fields: Vec<Range<usize>>,
}

#[derive(Clone)]
pub enum Passed {
    Scalar(Type),
    /// `sb`, `ub`, `sh` or `uh`.
    Narrow(&'static str),
    Aggregate(Aggregate),
    /// To [`Passed::POINTEE`] bytes that anything else may point to as well.
    Pointer,
    Environment,
    /// How often the function still calls itself.
    Depth,
}

impl Passed {
    pub const POINTEE: usize = 32;
}

impl Display for Passed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Passed::Scalar(ty) => ty.fmt(formatter),
            Passed::Narrow(spelling) => formatter.write_str(spelling),
            Passed::Aggregate(aggregate) => formatter.write_str(&aggregate.name),
            Passed::Pointer => formatter.write_str("l"),
            Passed::Environment => formatter.write_str("env"),
            Passed::Depth => formatter.write_str("w"),
        }
    }
}

#[derive(Clone, Default)]
pub struct Signature {
    pub params: Vec<Passed>,
    /// What every call passes after the `...`.
    pub variable: Option<Vec<Type>>,
    pub results: Vec<Passed>,
    /// It has `tailcc`.
    pub pops: bool,
}

impl Signature {
    /// Whether a call of `callee` can take the place of a function of this signature.
    pub fn can_become(&self, callee: &Self) -> bool {
        let spelled = |it: &Self| Vec::from_iter(it.params.iter().map(Passed::to_string));
        let has_stack = callee.params.len() > 5 || callee.params.iter().any(|it| matches!(it, Passed::Aggregate(_)));
        self.pops == callee.pops
            && (self.pops || !has_stack || spelled(self) == spelled(callee))
            && callee.variable.is_none()
            && !callee.params.iter().any(|passed| matches!(passed, Passed::Pointer))
    }

    pub fn spell_results(&self) -> String {
        match &self.results[..] {
            several @ [_, _, ..] => format!("({})", Vec::from_iter(several.iter().map(Passed::to_string)).join(", ")),
            results => results.iter().map(Passed::to_string).collect(),
        }
    }
}

impl Generator {
    pub(super) fn any_type(&mut self) -> Type {
        self.random.weighted(&self.program.types)
    }

    pub(super) fn integer_type(&mut self) -> Type {
        self.random.weighted(&self.program.types[..2])
    }

    pub(super) fn cell(&mut self, ty: Type) -> Cell {
        let is_whole = ty.is_float() || self.program.is_orderly || self.random.one_in(2);
        let size = if is_whole { 8 } else { self.random.pick(&[1, 2, 4]) };
        Cell { ty, size: size.min(ty.bits() / 8) }
    }

    pub(super) fn constant(&mut self, ty: Type) -> Operand {
        match ty {
            Type::W if !self.random.one_in(8) => (self.random.integer() as i32).to_string(),
            Type::W | Type::L => self.random.integer().to_string(),
            Type::S => format!("s_{:e}", self.random.float() as f32).to_lowercase(),
            Type::D => format!("d_{:e}", self.random.float()).to_lowercase(),
        }
    }

    pub(super) fn aggregate(&mut self) {
        let name = self.name(":a");
        let stated = self.random.one_in(6).then(|| self.random.pick(&[8, 16, 16, 32]));
        let mut aggregate = Aggregate { name, size: 0, align: stated.unwrap_or(1), fields: Vec::new() };
        let shape = match self.random.below(8) {
            0 if stated.is_some() => {
                aggregate.size = aggregate.align * self.random.within(1..=3);
                aggregate.fields.push(0..aggregate.size);
                aggregate.size.to_string()
            }
            1 => format!("{{ {} }} {{ {} }}", self.variant(&mut aggregate), self.variant(&mut aggregate)),
            _ => self.variant(&mut aggregate),
        };
        aggregate.size = aggregate.size.next_multiple_of(aggregate.align);
        let align = stated.map_or(String::new(), |_| format!("align {} ", aggregate.align));
        let text = format!("type {} = {align}{{ {shape} }}", aggregate.name);
        self.definition(&aggregate.name, |generator| generator.top_line(&text));
        self.program.aggregates.push(aggregate);
    }

    /// Lays out one struct, or one variant of a union, and gives its spelling.
    fn variant(&mut self, aggregate: &mut Aggregate) -> String {
        let (mut end, mut members) = (0usize, Vec::new());
        for _ in 0..self.random.pick(&[1, 1, 2, 2, 2, 3, 3, 4, 6]) {
            let (name, size) =
                self.random.pick(&[("b", 1), ("h", 2), ("w", 4), ("l", 8), ("s", 4), ("s", 4), ("d", 8)]);
            let nested = self.random.pick_where(&self.program.aggregates, |_| true).filter(|_| self.random.one_in(5));
            let whole = std::iter::once(0..size).collect();
            let member = nested.unwrap_or(Aggregate { name: name.into(), size, align: size, fields: whole });
            let count = self.random.pick(&[1, 1, 1, 1, 1, 1, 2, 3, 7]);
            let start = end.next_multiple_of(member.align);
            if start + count * member.size > MEMORY_SIZE {
                continue;
            }
            end = start + count * member.size;
            for offset in (start..end).step_by(member.size.max(1)) {
                for field in member.fields.iter().map(|field| offset + field.start..offset + field.end) {
                    match aggregate.fields.last_mut() {
                        Some(last) if last.end == field.start => last.end = field.end,
                        _ => aggregate.fields.push(field),
                    }
                }
            }
            (aggregate.size, aggregate.align) = (aggregate.size.max(end), aggregate.align.max(member.align));
            members.push(format!("{} {count}", member.name));
        }
        members.join(", ")
    }

    fn passed(&mut self) -> Passed {
        match self.random.below(10) {
            0 => Passed::Narrow(self.random.pick(&["sb", "ub", "sh", "uh"])),
            1..4 if !self.program.aggregates.is_empty() => {
                Passed::Aggregate(self.random.pick(&self.program.aggregates))
            }
            _ => Passed::Scalar(self.any_type()),
        }
    }

    pub(super) fn signature(&mut self) -> Signature {
        let mut signature = Signature::default();
        match self.random.below(10) {
            0 => signature.params.push(Passed::Environment),
            1 => {
                let types = [Type::W, Type::L, Type::D, self.random.pick(&[Type::L, Type::D, Type::D])];
                let count = self.random.pick(&[0, 2, 5, 9, 18]);
                signature.variable = Some((0..count).map(|_| self.random.pick(&types)).collect());
            }
            2 => signature.params.push(Passed::Depth),
            _ => {}
        }
        for _ in 0..self.random.pick(&[0, 1, 1, 2, 2, 3, 3, 4, 6, 7, 9, 14]) {
            signature.params.push(if self.random.one_in(5) { Passed::Pointer } else { self.passed() });
        }
        signature.results = match self.random.below(8) {
            0 => Vec::new(),
            1 => {
                let third = self.random.one_in(3).then(|| self.integer_type());
                [self.any_type(), self.any_type()].into_iter().chain(third).map(Passed::Scalar).collect()
            }
            _ => vec![self.passed()],
        };
        let is_overaligned = |passed: &Passed| matches!(passed, Passed::Aggregate(it) if it.align > 16);
        signature.pops =
            self.random.one_in(4) && signature.variable.is_none() && !signature.params.iter().any(is_overaligned);
        signature
    }
}
