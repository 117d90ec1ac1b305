//! Partial unrolling: a stage of four scalar rounds, for a loop so short that counting is much of its work.

use rustc_hash::FxHashMap;

use crate::base::Budget;
use crate::ir::{BinaryOp, Function, Inst, Terminator, Type, Value};
use crate::opt::debug;
use crate::opt::edit::plain_store;
use crate::opt::loops::body::{Access, Place};
use crate::opt::loops::shape::Shape;
use crate::opt::loops::strip::{Counted, Stage};

const FACTOR: usize = 4;
/// The instructions of one round, without those that count and index.
const MOST_WORK: Budget<usize> = Budget::new(6, 1..=200);

struct Copier<'c, 'f> {
    counted: &'c mut Counted<'f>,
    stage: Stage,
    round: i64,
    /// What stands for the body's values in this round.
    copies: FxHashMap<Value, Value>,
    /// The stage's own parameter for each of the body's that it needs.
    params: Vec<Option<Value>>,
}

pub fn plan<'a>(function: &'a mut Function, shape: &'a Shape) -> Option<(Counted<'a>, Stage)> {
    let (_, earlier) = shape.blocks.split_last()?;
    let (params, next) = (&function[shape.header()].params, &function[shape.latch.edge(function).args]);
    // Any longer chain from round to round would set the pace anyway.
    let is_sum = |(&param, &next): (&Value, &Value)| match function[next] {
        Inst::Binary { op: BinaryOp::Add, ty, lhs, rhs, .. } => ty.is_integer() && (lhs == param || rhs == param),
        _ => false,
    };
    if shape.size > 4 * MOST_WORK.get()
        || !params.iter().zip(next).all(is_sum)
        || !earlier.iter().all(|&block| matches!(function[block].terminator, Terminator::Jump(_)))
    {
        return None;
    }
    let mut counted = Counted::new(function, shape)?;
    let accesses = counted.body.accesses.clone();
    // Nothing here tests for overlap, so no load may count as invariant.
    if accesses.is_empty() || accesses.iter().any(|access| !counted.draft.varies(access.place.address)) {
        return None;
    }
    let (start, index) =
        (counted.start(true).into_iter().map(Some).collect::<Vec<_>>(), counted.draft.param(Type::I64, 0));
    let (carried, effects, results, copies) = Default::default();
    let (params, stage) =
        (vec![None; start.len()], Stage { factor: FACTOR, start, index, direction: 1, carried, effects, results });
    let mut copier = Copier { counted: &mut counted, stage, round: 0, copies, params };
    copier.copy_rounds(&accesses)?;
    let stage = copier.stage;
    Some((counted, stage))
}

impl Copier<'_, '_> {
    fn copy_rounds(&mut self, accesses: &[Access]) -> Option<()> {
        let carried = self.counted.body.carried.clone();
        let sum = |index: usize| carried[index].counter.is_none().then(|| self.param(index));
        let mut sums: Vec<_> = (0..carried.len()).map(sum).collect();
        for round in 0..FACTOR as i64 {
            self.round = round;
            self.copies =
                carried.iter().zip(&sums).filter_map(|(carried, sum)| Some((carried.param, (*sum)?))).collect();
            accesses.iter().for_each(|&access| self.access(access));
            sums = carried.iter().map(|it| it.counter.is_none().then(|| self.copy(it.next))).collect();
            self.stage.effects.extend(sums.iter().flatten());
            let stores = accesses.iter().filter(|access| access.is_store).count();
            (self.copies.len() + stores - sums.iter().flatten().count() <= MOST_WORK.get()).then_some(())?;
        }
        for ((carried, param), sum) in carried.iter().zip(&self.params).zip(&sums) {
            let (Some(param), step) = (*param, carried.counter.map_or(0, |counter| counter.step)) else { continue };
            let next =
                sum.unwrap_or_else(|| self.counted.draft.with_constant(BinaryOp::Add, param, step * FACTOR as i64));
            self.stage.carried.push([param, carried.initial, next]);
        }
        self.stage.results = sums;
        Some(())
    }

    fn param(&mut self, index: usize) -> Value {
        let (draft, like) = (&mut self.counted.draft, self.counted.body.carried[index].param);
        *self.params[index].get_or_insert_with(|| draft.param(draft.function.type_of(like), 0))
    }

    fn access(&mut self, Access { place: Place { address, offset, cell }, value, is_store, position, .. }: Access) {
        let stored = is_store.then(|| self.copy(value));
        let address = match self.counted.linear(address).filter(|linear| matches!(linear.step, 1 | 2 | 4 | 8)) {
            Some(linear) => {
                let first = linear.at(&mut self.counted.draft, self.stage.index);
                self.counted.draft.with_constant(BinaryOp::Add, first, self.round * linear.step)
            }
            None => self.copy(address),
        };
        let draft = &mut self.counted.draft;
        let mut inst = stored.map_or(draft.function[value], |stored| plain_store(cell, stored, address, offset));
        if let Inst::Load { address: own, .. } = &mut inst {
            *own = address;
        }
        let (copy, position) = (draft.make_anew(inst), debug::without_values(draft.function, position));
        draft.function.set_position(copy, position);
        self.stage.effects.push(copy);
        self.copies.extend((!is_store).then_some((value, copy)));
    }

    fn copy(&mut self, value: Value) -> Value {
        if let Some(&copy) = self.copies.get(&value).or((!self.counted.draft.varies(value)).then_some(&value)) {
            return copy;
        }
        let counter = self.counted.body.carried.iter().enumerate().find(|it| it.1.param == value);
        let copy = if let Some((index, step)) = counter.and_then(|(index, it)| Some((index, it.counter?.step))) {
            let param = self.param(index);
            self.counted.draft.with_constant(BinaryOp::Add, param, self.round * step)
        } else {
            let mut inst = self.counted.draft.function[value];
            inst.map_own_operands(|operand| self.copy(operand));
            self.counted.draft.make(inst)
        };
        self.copies.insert(value, copy);
        copy
    }
}
