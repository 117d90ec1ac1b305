//! What the walk carries along edges: which are still taken, what they pass, and what their branches proved.

use super::bits::up_to;
use super::memory::State;
use super::{Known, Simplifier, UNKNOWN};
use crate::base::Lists;
use crate::ir::{BinaryOp, Block, Condition, Edge, Function, Inst, Odds, Terminator, Type, Value};
use crate::opt::context::Change;
use crate::opt::edit::evaluated;

/// An edge from a block that has been visited.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub from: Block,
    pub edge: u32,
    pub memory: State,
}

pub struct Flow {
    arrivals: Lists<Block, Arrival>,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        Self { arrivals: Lists::new(function.blocks.len()) }
    }

    pub fn arrivals(&self, block: Block) -> impl Iterator<Item = Arrival> {
        self.arrivals.get(block)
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
        if predecessors.len() == 1 && self.function[block].params.is_empty() {
            let Some(only) = self.flow.arrivals.get(block).next() else { return false };
            self.learn_from(only);
            self.memory.resume(only.memory);
            return true;
        }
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
            self.memory.forget(Some(block).filter(|_| !has_side_entry));
        } else {
            self.memory.join(block, self.flow.arrivals.get(block).map(|arrival| arrival.memory));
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

    pub(super) fn passed(&self, from: Block, edge: u32, index: usize) -> Value {
        self.function[self.function[from].terminator.edges()[edge as usize].args][index]
    }

    /// Notes what is known in a block that has only this way in.
    fn learn_from(&mut self, arrival: Arrival) {
        match self.function[arrival.from].terminator {
            Terminator::Branch { condition, .. } => self.learn(condition, arrival.edge == 0),
            Terminator::Switch(ref switch) if let Some(&key) = switch.keys.get(arrival.edge as usize) => {
                self.learn_key(switch.value, key)
            }
            _ => {}
        }
    }

    pub(super) fn leave_block(&mut self) {
        let block = self.block;
        self.position = self.function[block].position;
        self.function.map_terminator_operands(block, |operand| self.replacements.get(operand));
        self.simplify_switch();
        if let Terminator::Branch { condition, .. } = self.function[block].terminator
            && let Some((BinaryOp::Xor, opposite, 1)) = self.as_with_constant(condition)
            && self.bits(opposite) == 1
        {
            let test = self.compare_with(Condition::Equal, opposite, 0);
            let test = self.make(test);
            self.function.map_terminator_operands(block, |operand| if operand == condition { test } else { operand });
            self.change = self.change.max(Change::Instructions);
        }
        if let Terminator::Branch { condition, edges, .. } = self.function[block].terminator
            && !self.was_just_tried(condition)
            && let Some(holds) = self.truth(condition)
        {
            self.set_terminator(Terminator::Jump(edges[usize::from(!holds)]));
        }
        let memory = self.memory.current();
        for (edge, &Edge { block: target, .. }) in (0..).zip(self.function[block].terminator.edges()) {
            self.flow.arrivals.push(target, Arrival { from: block, edge, memory });
        }
    }

    /// Whether a condition compares integers in this block, which the facts would have decided already.
    fn was_just_tried(&self, condition: Value) -> bool {
        matches!(self.function[condition], Inst::Compare { ty, .. } if ty.is_integer())
            && self.known[condition].home == self.block
    }

    fn simplify_switch(&mut self) {
        let Terminator::Switch(switch) = &self.function[self.block].terminator else { return };
        let (value, default) = (switch.value, switch.edges[switch.keys.len()]);
        let known = self.sole_number(value);
        let Terminator::Switch(switch) = &self.function[self.block].terminator else { return };
        let is_exhaustive = self.function[default.block].insts.is_empty()
            && self.function[default.block].terminator == Terminator::Unreachable;
        let terminator = match (known, &switch.keys[..]) {
            (Some(key), _) => Terminator::Jump(switch.edges[switch.edge_index(key)]),
            (_, []) => Terminator::Jump(default),
            (_, &[key, ref rest @ ..]) if rest.len() <= usize::from(is_exhaustive) => {
                let edges = [switch.edges[0], switch.edges[1]];
                let odds = switch.weights.first_chunk().copied().map_or(Odds::UNKNOWN, Odds::from_weights);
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
