//! What the walk carries along edges: which are still taken, what they pass, and what their branches proved.

use rustc_hash::FxHashMap;

use super::bits::up_to;
use super::memory::State;
use super::{Known, Simplifier, UNKNOWN};
use crate::base::{IndexVec, Lists};
use crate::ir::{BinaryOp, Block, Condition, Edge, Function, Inst, Odds, Terminator, Type, Value};
use crate::opt::context::Change;
use crate::opt::edit::evaluated;

/// An edge from a block that has been visited.
#[derive(Clone, Copy)]
struct Arrival {
    from: Block,
    edge: u32,
    memory: State,
}

/// A comparison, written the same way as its negation and its mirror image.
type Question = (Condition, Value, Option<Value>);

pub struct Flow {
    arrivals: Lists<Block, Arrival>,
    /// The answer to a question, in all that a block dominates.
    answers: FxHashMap<Question, (Block, bool)>,
    /// Whether a value is an operand of any question with an answer, which spares most look-ups.
    is_asked: IndexVec<Value, bool>,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let is_asked = IndexVec::filled(false, function.value_count());
        Self { arrivals: Lists::new(function.blocks.len()), answers: FxHashMap::default(), is_asked }
    }
}

/// The question that a condition asks, and the answer that makes it true. Zero is `None`.
fn question(function: &Function, condition: Value) -> (Question, bool) {
    let Inst::Compare { mut condition, mut lhs, mut rhs, .. } = function[condition] else {
        return ((Condition::Equal, condition, None), false);
    };
    if rhs < lhs && function.as_constant(rhs).is_none() {
        (condition, lhs, rhs) = (condition.swapped(), rhs, lhs);
    }
    let rhs = Some(rhs).filter(|&rhs| function.as_constant(rhs) != Some(0));
    match condition.negated() {
        Some(negated) if (negated as u8) < condition as u8 => ((negated, lhs, rhs), false),
        _ => ((condition, lhs, rhs), true),
    }
}

impl Simplifier<'_> {
    /// Says whether the block can still be reached.
    pub(super) fn enter_block(&mut self) -> bool {
        let (block, dominators) = (self.block, self.dominators);
        if block == Block::ENTRY {
            return true;
        }
        let predecessors = self.cfg.predecessors(block);
        let is_ahead = |from: Block| dominators.preorder_index(from) >= dominators.preorder_index(block);
        let (mut has_back_edge, mut has_side_entry) = (false, false);
        for from in predecessors.iter().filter(|from| predecessors.len() > 1 && is_ahead(from.block)) {
            has_back_edge = true;
            has_side_entry |= !dominators.dominates(block, from.block);
        }
        let first_two = {
            let mut arrivals = self.flow.arrivals.get(block);
            (arrivals.next(), arrivals.next())
        };
        match first_two {
            _ if has_side_entry => {}
            (None, _) => return false,
            (Some(only), None) => self.learn_from(only),
            _ => {}
        }
        if has_back_edge {
            self.memory.forget();
        } else {
            self.memory.join(self.flow.arrivals.get(block).map(|arrival| arrival.memory));
        }
        for index in 0..self.function[block].params.len() {
            let param = self.function[block].params[index];
            let (mut bits, mut sole, mut is_mixed) = (0, None, has_back_edge);
            for arg in self.flow.arrivals.get(block).map(|arrival| self.passed(arrival.from, arrival.edge, index)) {
                bits |= self.bits(arg);
                is_mixed |= sole.replace(arg).is_some_and(|other| other != arg);
            }
            if has_back_edge {
                for from in predecessors.iter().filter(|from| is_ahead(from.block)) {
                    let arg = self.passed(from.block, from.edge, index);
                    bits |= if arg == param { 0 } else { self.bits_ahead(arg) };
                    self.steps.insert(arg);
                }
            }
            if has_back_edge && !has_side_entry {
                bits &= self.counter_bits(param, index).unwrap_or(u64::MAX);
            }
            self.known[param] = Known { bits, home: block, ..UNKNOWN };
            if let Some(value) = sole.filter(|_| !is_mixed) {
                self.replacements.set(param, value);
                self.change = self.change.max(Change::Instructions);
            }
        }
        true
    }

    /// The bits of a loop's parameter that starts at no negative number, and only counts up after the header has found it
    /// below a limit.
    fn counter_bits(&self, param: Value, index: usize) -> Option<u64> {
        let (function, ty) = (&*self.function, self.function.type_of(param));
        let Terminator::Branch { condition, edges, .. } = function[self.block].terminator else { return None };
        let Inst::Compare { condition, lhs, rhs, .. } = function[condition] else { return None };
        let limit = evaluated(function, rhs, &|value| self.replacements.get(value), 1).map(|bits| ty.signed(bits));
        let greatest = (ty.mask() >> 1) as i64;
        let last = match condition {
            _ if lhs != param || self.cfg.predecessors(edges[0].block).len() != 1 => return None,
            Condition::SignedLess => limit.unwrap_or(greatest).checked_sub(1)?,
            Condition::SignedLessEqual => limit?,
            _ => return None,
        };
        let mut most =
            self.flow.arrivals.get(self.block).map(|it| self.bits(self.passed(it.from, it.edge, index))).max()?;
        for from in
            self.cfg.predecessors(self.block).iter().filter(|from| self.dominators.dominates(self.block, from.block))
        {
            let (BinaryOp::Add, counted, step) = self.as_with_constant(self.passed(from.block, from.edge, index))?
            else {
                return None;
            };
            if counted != param || ty.signed(step) < 0 || !self.dominators.dominates(edges[0].block, from.block) {
                return None;
            }
            most = most.max(last.max(0) as u64 + step);
        }
        (most <= greatest as u64).then(|| up_to(most))
    }

    fn passed(&self, from: Block, edge: u32, index: usize) -> Value {
        self.function[self.function[from].terminator.edges()[edge as usize].args][index]
    }

    /// Notes what is known in a block that has only this way in.
    fn learn_from(&mut self, arrival: Arrival) {
        let Terminator::Branch { condition, .. } = self.function[arrival.from].terminator else { return };
        let (question, if_true) = question(self.function, condition);
        if let Some(is_asked) = self.flow.is_asked.get_mut(question.1.index()) {
            *is_asked = true;
            self.flow.answers.insert(question, (self.block, if_true == (arrival.edge == 0)));
        }
    }

    /// Whether a condition is known to hold here, or to fail.
    pub(super) fn truth(&self, condition: Value) -> Option<bool> {
        if let Some(bits) = self.function.as_constant(condition) {
            return Some(bits != 0);
        }
        let (question, if_true) = question(self.function, condition);
        self.flow.is_asked.get(question.1.index()).filter(|&&is_asked| is_asked)?;
        let &(scope, answer) = self.flow.answers.get(&question)?;
        self.dominators.dominates(scope, self.block).then_some(answer == if_true)
    }

    pub(super) fn leave_block(&mut self) {
        let block = self.block;
        self.position = self.function[block].position;
        self.function.map_terminator_operands(block, |operand| self.replacements.get(operand));
        self.simplify_switch();
        if let Terminator::Branch { condition, edges, .. } = self.function[block].terminator
            && let Some(holds) = self.truth(condition)
        {
            self.set_terminator(Terminator::Jump(edges[usize::from(!holds)]));
        }
        let memory = self.memory.current();
        for (edge, &Edge { block: target, .. }) in (0..).zip(self.function[block].terminator.edges()) {
            self.flow.arrivals.push(target, Arrival { from: block, edge, memory });
        }
    }

    fn simplify_switch(&mut self) {
        let Terminator::Switch(switch) = &self.function[self.block].terminator else { return };
        let (value, default) = (switch.value, switch.edges[switch.keys.len()]);
        let terminator = match (self.function.as_constant(value), &switch.keys[..]) {
            (Some(key), _) => Terminator::Jump(switch.edges[switch.edge_index(key)]),
            (_, []) => Terminator::Jump(default),
            (_, &[key]) => {
                let edges = [switch.edges[0], default];
                let odds = switch.weights[..].try_into().map_or(Odds::UNKNOWN, Odds::from_weights);
                let test = self.compare_with(Condition::Equal, value, key);
                Terminator::Branch { condition: self.make(test), edges, odds }
            }
            _ => return,
        };
        debug_assert!(terminator.selector().is_none_or(|condition| self.function.type_of(condition) == Type::I32));
        self.set_terminator(terminator);
    }

    fn set_terminator(&mut self, terminator: Terminator) {
        self.function[self.block].terminator = terminator;
        self.change = Change::Flow;
    }
}
