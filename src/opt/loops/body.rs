//! If-conversion: drafts one round of a loop as straight-line code, with a select wherever paths join.
//!
//! A load of an invariant address counts as invariant. That holds only if no store of the loop overlaps it, which the user
//! of a [`Body`] must test before it trusts any value.

use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::Draft;
use super::shape::{Counter, Shape};
use crate::base::Position;
use crate::ir::{BinaryOp, Cell, Condition, Function, Inst, List, NoWrap, Terminator, Type, Value};
use crate::opt::edit::plain_load;

/// A parameter of the header. One that each round [loads anew](reloaded) is a counter with a step of zero, for which
/// `initial` stands. That holds only if `next` equals it.
#[derive(Clone, Copy)]
pub struct Carried {
    pub param: Value,
    pub initial: Value,
    pub next: Value,
    pub counter: Option<Counter>,
}

/// The bytes that an access touches in one round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub address: Value,
    pub offset: i32,
    pub cell: Cell,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub place: Place,
    /// The load, or what is stored.
    pub value: Value,
    pub is_store: bool,
    pub position: Position,
    /// The index of its block.
    block: usize,
}

/// The loop goes on while `lhs condition rhs`.
#[derive(Clone, Copy)]
pub struct Test {
    pub condition: Condition,
    pub lhs: Value,
    pub rhs: Value,
}

#[derive(Default)]
pub struct Body {
    pub carried: Vec<Carried>,
    /// In order. Each happens in every round.
    pub accesses: Vec<Access>,
    pub tests: Vec<Test>,
    copies: FxHashMap<Value, Value>,
}

/// When a block runs, or an edge is taken: if a value of 0 or 1 is as the flag says. `None` is always.
type Predicate = Option<(Value, bool)>;

struct Converter<'d, 'f> {
    draft: &'d mut Draft<'f>,
    shape: &'d Shape,
    body: Body,
    predicates: Vec<Predicate>,
    /// The edges so far within the loop: the index of the target, the predicate and the arguments.
    edges: Vec<(usize, Predicate, List)>,
    /// The invariants that depend on a load after a store. Until overlap is ruled out, they may be out of date.
    doubtful: FxHashSet<Value>,
    has_stored: bool,
    /// An exit so far depends on a doubtful value.
    may_have_left: bool,
}

impl Body {
    pub fn new(draft: &mut Draft, shape: &Shape) -> Option<Self> {
        let (body, predicates, edges, doubtful) = Default::default();
        let mut converter =
            Converter { draft, shape, body, predicates, edges, doubtful, has_stored: false, may_have_left: false };
        (0..shape.blocks.len()).try_for_each(|index| converter.convert(index))?;
        converter.remove_conditions()?;
        let Converter { draft, mut body, .. } = converter;
        let function = &*draft.function;
        let [initial, next] = [shape.entry, shape.latch].map(|from| &function[from.edge(function).args]);
        let carried = |(index, &param): (usize, &Value)| Carried {
            param: body.copy_of(param),
            initial: initial[index],
            next: body.copy_of(next[index]),
            counter: match reloaded(function, shape, index) {
                Some(_) => Some(Counter { step: 0, no_wrap: NoWrap::NONE }),
                None => shape.counter(function, index),
            },
        };
        body.carried = function[shape.header()].params.iter().enumerate().map(carried).collect();
        Some(body)
    }

    /// What stands for one of the loop's values. Any other stands for itself.
    pub fn copy_of(&self, value: Value) -> Value {
        self.copies.get(&value).copied().unwrap_or(value)
    }
}

impl Converter<'_, '_> {
    fn convert(&mut self, index: usize) -> Option<()> {
        let block = self.shape.blocks[index];
        self.enter(index);
        for value in self.draft.function[block].insts.clone() {
            let mut inst = self.draft.function[value];
            let mut is_doubtful = false;
            inst.map_own_operands(|operand| self.body.copy_of(operand));
            inst.for_each_own_operand(|operand| is_doubtful |= self.doubtful.contains(&operand));
            let (copy, position) = (self.draft.make(inst), self.draft.function.position_of(value));
            let access = |place, value, is_store| Access { place, value, is_store, position, block: index };
            match inst {
                Inst::Store { cell, value, address, offset, .. } => {
                    self.has_stored = true;
                    self.body.accesses.push(access(Place { address, offset, cell }, value, true));
                }
                Inst::Load { cell, address, offset, .. } => {
                    // An invariant load runs before the loop, so the first round must be sure to make it too.
                    if !self.draft.varies(copy) {
                        if is_doubtful || self.may_have_left {
                            return None;
                        }
                        is_doubtful = self.has_stored;
                    }
                    self.body.accesses.push(access(Place { address, offset, cell }, copy, false));
                }
                _ => {}
            }
            self.doubtful.extend(is_doubtful.then_some(copy));
            self.body.copies.insert(value, copy);
        }
        self.leave(index)
    }

    fn enter(&mut self, index: usize) {
        let arrivals: Vec<_> = self.edges.iter().copied().filter(|edge| edge.0 == index).collect();
        let mut predicate = None;
        if !self.shape.always_runs(self.draft.function, 1 << index) {
            let each = arrivals.iter().map(|arrival| arrival.1);
            predicate = each.reduce(|a, b| Some(self.combine(BinaryOp::Or, a?, b?))).flatten();
        }
        self.predicates.push(predicate);
        for (number, param) in self.draft.function[self.shape.blocks[index]].params.clone().into_iter().enumerate() {
            let mut copy = None;
            for &(_, predicate, args) in arrivals.iter().rev() {
                let arg = self.body.copy_of(self.draft.function[args][number]);
                copy = Some(copy.map_or(arg, |otherwise| self.choose(predicate, arg, otherwise)));
            }
            let copy = copy
                .or_else(|| reloaded(self.draft.function, self.shape, number))
                .unwrap_or_else(|| self.draft.param(self.draft.function.type_of(param), number));
            // To be brief, a join is as doubtful as anything before it.
            self.doubtful.extend((index > 0 && !self.doubtful.is_empty()).then_some(copy));
            self.body.copies.insert(param, copy);
        }
    }

    fn leave(&mut self, index: usize) -> Option<()> {
        let (terminator, predicate) =
            (self.draft.function[self.shape.blocks[index]].terminator.clone(), self.predicates[index]);
        let mut predicates = [predicate; 2];
        if let Terminator::Branch { condition, edges, .. } = terminator {
            let condition = self.body.copy_of(condition);
            let is_doubtful = self.doubtful.contains(&condition);
            let condition = match self.draft.function[condition] {
                Inst::Compare { .. } if self.draft.varies(condition) => condition,
                _ => self.draft.compare_with(Condition::NotEqual, condition, 0),
            };
            match edges.iter().position(|edge| self.shape.index_of(edge.block).is_none()) {
                Some(_) if predicate.is_some() => return None,
                Some(exit) => {
                    self.body.tests.push(Test::of(self.draft.function, condition, exit == 1)?);
                    self.may_have_left |= is_doubtful;
                }
                None => {
                    let within = |own| Some(predicate.map_or(own, |outer| self.combine(BinaryOp::And, outer, own)));
                    predicates = [(condition, true), (condition, false)].map(within);
                }
            }
        }
        for (edge, predicate) in terminator.edges().iter().zip(predicates) {
            self.edges.extend(self.shape.index_of(edge.block).map(|target| (target, predicate, edge.args)));
        }
        Some(())
    }

    fn combine(&mut self, op: BinaryOp, a: (Value, bool), b: (Value, bool)) -> (Value, bool) {
        let [a, b] = [a, b].map(|(value, sense)| self.draft.with_constant(BinaryOp::Xor, value, (!sense).into()));
        (self.draft.binary(op, a, b), true)
    }

    fn choose(&mut self, predicate: Predicate, then: Value, otherwise: Value) -> Value {
        match predicate {
            None => then,
            Some((condition, true)) => self.draft.select(condition, then, otherwise),
            Some((condition, false)) => self.draft.select(condition, otherwise, then),
        }
    }

    /// Makes every access unconditional. A load must be of a place that each path touches anyway, and a store to one that
    /// each path stores to: nothing then faults or races that did not before.
    fn remove_conditions(&mut self) -> Option<()> {
        let accesses = std::mem::take(&mut self.body.accesses);
        let blocks = |accesses: &[Access], like: Access| {
            let alike = accesses.iter().filter(|it| it.place == like.place && (it.is_store || !like.is_store));
            alike.fold(0, |all, access| all | 1 << access.block)
        };
        for run in accesses.chunk_by(|a, b| a.is_store && b.is_store && a.place == b.place) {
            let mut access = run[0];
            if self.predicates[access.block].is_some() && !self.always_runs(blocks(run, access)) {
                if !self.always_runs(blocks(&accesses, access)) || !self.draft.varies(access.place.address) {
                    return None;
                } else if access.is_store {
                    let Place { address, offset, cell } = access.place;
                    let old = self.draft.make(plain_load(cell, address, offset));
                    self.body.accesses.push(Access { value: old, is_store: false, ..access });
                    access.value = self.choose(self.predicates[access.block], access.value, old);
                }
            }
            for later in &run[1..] {
                access.value = self.choose(self.predicates[later.block], later.value, access.value);
            }
            self.body.accesses.push(access);
        }
        Some(())
    }

    fn always_runs(&self, blocks: u64) -> bool {
        self.shape.always_runs(self.draft.function, blocks)
    }
}

/// The first value of a parameter that each round loads from one address, such as the start of a `std::vector`.
fn reloaded(function: &Function, shape: &Shape, index: usize) -> Option<Value> {
    let [initial, next] = [shape.entry, shape.latch].map(|from| function[from.edge(function).args][index]);
    let (Inst::Load { ty: Type::I64, address, .. }, Inst::Load { .. }) = (function[next], function[initial]) else {
        return None;
    };
    shape.values(function).all(|value| value != address).then_some(initial)
}

impl Test {
    fn of(function: &Function, comparison: Value, stays_if: bool) -> Option<Self> {
        let Inst::Compare { condition, ty: Type::I32 | Type::I64, lhs, rhs } = function[comparison] else {
            return None;
        };
        Some(Self { condition: if stays_if { condition } else { condition.negated()? }, lhs, rhs })
    }
}
