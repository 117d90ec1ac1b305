//! Keeps in a register what one round stores and the next loads, as in `*sum += x` or `a[i] += a[i - 1]`.
//!
//! The store stays, so memory is always as it was. Only the load moves: that of the first round to before the loop.

use super::reduce_strength::{Reducer, Split};
use crate::analysis::Predecessor;
use crate::ir::{BinaryOp, Cell, Effect, Inst, Ordering, Type, UnaryOp, Value};

/// The bytes that a plain access touches in each round.
#[derive(Clone, Copy)]
struct Span {
    address: Value,
    offset: i64,
    cell: Cell,
}

impl Reducer<'_> {
    pub fn forward_stores(&mut self) {
        let pairs = self.find_forwardable();
        if !pairs.is_empty() && self.ends_by_itself() {
            pairs.into_iter().for_each(|(load, store)| _ = self.forward(load, store));
        }
    }

    /// Whether only counters decide when the loop ends, so that it cannot be [waiting](crate::opt::polling) for a load.
    fn ends_by_itself(&self) -> bool {
        let (function, shape) = (&*self.draft.function, self.shape);
        let (params, next) = (&function[shape.header()].params, &function[shape.latch.edge(function).args]);
        let counts = |value: Value| {
            let index = params.iter().chain(next).position(|&it| it == value);
            !self.is_inside(value) || index.is_some_and(|index| shape.counter(function, index % params.len()).is_some())
        };
        let is_counted =
            |exit: Predecessor| match function[exit.block].terminator.selector().map(|it| (it, function[it])) {
                Some((_, Inst::Compare { lhs, rhs, .. })) => {
                    counts(lhs) && counts(rhs) && self.is_inside(lhs) != self.is_inside(rhs)
                }
                other => other.is_some_and(|(tested, _)| self.is_inside(tested) && counts(tested)),
            };
        shape.bottom_exit(function).is_some_and(is_counted)
    }

    /// The header's loads that may read what the round before has stored, each with that store.
    fn find_forwardable(&self) -> Vec<(Value, Value)> {
        let (function, shape) = (&*self.draft.function, self.shape);
        let acts = |inst: &Value| function[*inst].effect() == Effect::Acts;
        let Some(last) = shape.blocks.iter().rposition(|&block| function[block].insts.iter().any(acts)) else {
            return Vec::new();
        };
        let (first, stores) = (&function[shape.header()].insts, &function[shape.blocks[last]].insts);
        let find_store = |(index, &load): (usize, &Value)| {
            let span = self.span(load).filter(|_| !acts(&load))?;
            let stride = self.stride(span.address)?;
            let is_apart = |store: &Value, span: Span| self.span(*store).is_some_and(|other| other.is_apart_from(span));
            // What the load reads, as the round before addresses it.
            let early = Span { offset: span.offset + stride, ..span };
            let store = stores.iter().rev().filter(|it| acts(it)).find(|store| !is_apart(store, early))?;
            let is_same = self
                .span(*store)
                .is_some_and(|it| (it.address, it.offset, it.cell) == (early.address, early.offset, early.cell));
            let is_steady = first[..index].iter().filter(|it| acts(it)).all(|store| is_apart(store, span));
            (is_same && is_steady && shape.always_runs(function, 1 << last)).then_some((load, *store))
        };
        first.iter().enumerate().filter_map(find_store).collect()
    }

    fn span(&self, access: Value) -> Option<Span> {
        let (Inst::Load { ordering: Ordering::Plain, address, offset, cell, .. }
        | Inst::Store { ordering: Ordering::Plain, address, offset, cell, .. }) = self.draft.function[access]
        else {
            return None;
        };
        Some(Span { address, offset: offset.into(), cell })
    }

    fn forward(&mut self, load: Value, store: Value) -> Option<()> {
        let (mut first, Inst::Store { value: stored, .. }) = (self.draft.function[load], self.draft.function[store])
        else {
            return None;
        };
        let Inst::Load { ty, cell, extension, address, .. } = &mut first else { return None };
        if self.is_inside(*address) {
            let Split { fixed, constant, factor, variable } = self.split(*address)?;
            let (start, _) = self.progression([fixed, factor, variable])?;
            *address = self.draft.with_constant(BinaryOp::Add, start, constant);
        }
        let (ty, cell) = (*ty, *cell);
        let op = UnaryOp::extend(cell, *extension).filter(|_| cell != ty.cell()).unwrap_or(UnaryOp::Copy);
        let first = self.draft.make(first);
        let first = if ty == Type::I64 { self.draft.resize(first, cell.ty()) } else { first };
        let param = self.add_param(first, stored);
        self.draft.function[load] = Inst::Unary { op, ty, arg: param };
        Some(())
    }
}

impl Span {
    fn is_apart_from(self, other: Self) -> bool {
        let ends_before = |a: Self, b: Self| a.offset + i64::from(a.cell.bytes()) <= b.offset;
        self.address == other.address && (ends_before(self, other) || ends_before(other, self))
    }
}
