//! The vectors for a parameter of the loop: a counter, or a *recurrence*, which holds a value of the round before.

use super::lanes::Widener;
use super::parts::Parts;
use crate::ir::{Lane, Type, UnaryOp, Value, VectorOp};
use crate::opt::loops::body::{Body, Carried};
use crate::opt::loops::draft::Draft;

/// A parameter of the vector loop. It has a counter in each lane, or the last vector of a recurrence.
#[derive(Clone, Copy)]
pub struct VectorParam {
    /// Which of the body's parameters it is for.
    index: usize,
    size: usize,
    vector: Value,
    /// For a recurrence: the last vector so far.
    latest: Value,
}

/// Whether a parameter's next value depends on counters alone, and perhaps on memory.
pub fn is_recurrence(draft: &Draft, body: &Body, carried: Carried) -> bool {
    let mut others = body.carried.iter().filter(|other| other.counter.is_none());
    carried.counter.is_none() && !others.any(|other| draft.depends_on(carried.next, other.param))
}

impl Widener<'_, '_> {
    /// Narrows the range of each recurrence. It must come before any other question.
    pub fn bound_recurrences(&mut self) {
        for &carried in &self.body.carried {
            if self.out.draft.function.type_of(carried.param).is_integer()
                && is_recurrence(self.out.draft, self.body, carried)
            {
                let range = self.joint_range(&[carried.initial, carried.next]);
                self.ranges.assume(carried.param, range);
            }
        }
    }

    pub fn recurrence_size(&mut self, param: Value) -> Option<usize> {
        let carried = *self.body.carried.iter().find(|carried| carried.param == param)?;
        is_recurrence(self.out.draft, self.body, carried)
            .then(|| self.natural_size(carried.next).max(self.range(param).size()))
    }

    pub fn param(&mut self, scalar: Value, size: usize) -> Option<Parts> {
        let index = self.body.carried.iter().position(|carried| carried.param == scalar)?;
        let carried = self.body.carried[index];
        let place = self.params.iter().position(|it| (it.index, it.size) == (index, size)).unwrap_or_else(|| {
            let vector = self.out.draft.param(self.out.ty, 0);
            self.params.push(VectorParam { index, size, vector, latest: vector });
            self.params.len() - 1
        });
        let (width, each) = (self.out.width, self.out.ty.bits() as usize / 8 / size);
        let Some(counter) = carried.counter else {
            (is_recurrence(self.out.draft, self.body, carried) && self.direction > 0 && width >= each).then_some(())?;
            let current = self.lanes(carried.next, size)?;
            let shifted = |part: Value| {
                let before = std::mem::replace(&mut self.params[place].latest, part);
                self.out.cost += 2;
                self.out.shuffle(size, before, part, |lane, count| count - 1 + lane)
            };
            return Some(current.into_iter().map(shifted).collect());
        };
        let (first_round, direction) = (self.first_round, self.direction);
        let round = |lane: usize| first_round + if direction > 0 { lane } else { width - 1 - lane % width };
        let part = |start: usize| {
            let offsets = self.out.constant(size, (start..start + each).map(|lane| counter.step * round(lane) as i64));
            self.out.op(VectorOp::Add, Lane::of_bytes(size), &[self.params[place].vector, offsets])
        };
        Some((0..width).step_by(each).map(part).collect())
    }

    pub fn has_param(&self, index: usize) -> bool {
        self.params.iter().any(|param| param.index == index)
    }

    /// The parameters of a loop that does `factor` rounds, each with its first and its next value.
    pub fn finish_params(&mut self, factor: usize) -> Vec<[Value; 3]> {
        let carried = |&VectorParam { index, size, vector, latest }: &VectorParam| {
            let next = self.body.carried[index].counter.map_or(latest, |counter| {
                self.out.each_with_bits(VectorOp::Add, size, &[vector], counter.step * factor as i64)[0]
            });
            [vector, self.out.splat(self.start[index], size), next]
        };
        self.params.iter().map(carried).collect()
    }

    /// What a recurrence holds after the vector loop.
    pub fn last_of_recurrence(&mut self, index: usize) -> Option<Value> {
        let VectorParam { size, latest, .. } = *self.params.iter().find(|param| param.index == index)?;
        let param = self.body.carried[index].param;
        let lane = match self.out.draft.function.type_of(param) {
            Type::F32 => Lane::F32,
            Type::F64 => Lane::F64,
            _ => Lane::of_bytes(size),
        };
        let last = self.out.draft.constant(Type::I32, (self.out.ty.bits() / lane.bits() - 1).into());
        let bits = self.out.op(VectorOp::Extract, lane, &[latest, last]);
        if size == self.size_of(param) {
            return Some(bits);
        }
        let (ty, extension) = (self.out.draft.function.type_of(param), self.range(param).extension(size)?);
        Some(self.out.draft.unary(UnaryOp::extend(lane.cell(), extension)?, ty, bits))
    }
}
