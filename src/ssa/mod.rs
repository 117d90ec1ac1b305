//! SSA construction: turns variables that are assigned many times into values and block parameters.
//!
//! The readers use it as they write a function, and `promote_slots` as it rewrites one. Each takes these steps:
//!
//! 1. [`Ssa::add_variable`] and [`Ssa::note`] say where the variables are read and written.
//! 2. [`Ssa::place_joins`] finds where they may need a block parameter.
//! 3. A walk of the dominator tree, in preorder, calls [`Ssa::enter`], [`Ssa::read`], [`Ssa::write`] and [`Ssa::leave`].
//! 4. [`Ssa::finish`] adds the parameters that some read depends on. Until then, each is only a *candidate*.
//!
//! Reading what was never written gives zero.

mod joins;

use std::ops::Range;

use crate::analysis::{Dominators, Predecessor};
use crate::base::{IndexVec, Lists, define_index};
use crate::ir::{Block, Function, Type, Value};

define_index!(Variable, "variable");

#[derive(Clone, Copy)]
struct State {
    ty: Type,
    is_dropped: bool,
    current: Option<Value>,
    usage: joins::Usage,
}

/// Candidates are consecutive values, so that a value shows whether it is one.
#[derive(Clone, Copy)]
struct Candidate {
    block: Block,
    variable: Variable,
    is_wanted: bool,
}

/// An edge into a block with candidates, and where its arguments for them start in [`Ssa::args`].
#[derive(Clone, Copy)]
struct Incoming {
    from: Predecessor,
    first_arg: u32,
}

/// It keeps its memory from one function to the next.
#[derive(Default)]
pub struct Ssa {
    variables: IndexVec<Variable, State>,
    joins: joins::Tables,
    first_candidate: usize,
    /// In order of their blocks.
    candidates: Vec<Candidate>,
    /// Each block's candidates. It is empty if there are none at all.
    ranges: Vec<(u32, u32)>,
    incoming: Lists<Block, Incoming>,
    args: Vec<Value>,
    /// The wanted candidates whose arguments are yet to be looked at.
    pending: Vec<usize>,
    /// What the variables held before each assignment on the path from the entry.
    undo: Vec<(Variable, Option<Value>)>,
    /// The length of `undo` at the start of each block on the path.
    marks: Vec<usize>,
}

impl Ssa {
    /// Forgets the last function.
    pub fn clear(&mut self) {
        self.variables.as_vec_mut().clear();
        self.joins.clear();
        self.candidates.clear();
        self.ranges.clear();
        self.args.clear();
        self.pending.clear();
        self.undo.clear();
        self.marks.clear();
    }

    #[inline]
    pub fn add_variable(&mut self, ty: Type) -> Variable {
        self.joins.add_variable();
        self.variables.push(State { ty, is_dropped: false, current: None, usage: joins::Usage::default() })
    }

    /// Says that a variable will not be read or written after all.
    #[inline]
    pub fn drop_variable(&mut self, variable: Variable) {
        self.variables[variable].is_dropped = true;
    }

    #[inline]
    pub fn is_dropped(&self, variable: Variable) -> bool {
        self.variables[variable].is_dropped
    }

    /// Goes to the start of the next block in the preorder. Gives a mark for [`Self::assigned_since`].
    #[inline]
    pub fn enter(&mut self, dominators: &Dominators, block: Block) -> usize {
        let depth = dominators.depth(block) as usize;
        if let Some(&mark) = self.marks.get(depth) {
            self.undo[mark..].iter().rev().for_each(|&(variable, value)| self.variables[variable].current = value);
            self.undo.truncate(mark);
        }
        let mark = self.undo.len();
        self.marks.truncate(depth);
        self.marks.push(mark);
        for index in self.candidates_of(block) {
            self.write(self.candidates[index].variable, Value::new(self.first_candidate + index));
        }
        mark
    }

    #[inline]
    pub fn read(&mut self, function: &mut Function, variable: Variable) -> Value {
        let value = self.value_of(function, variable);
        self.want(value);
        value
    }

    #[inline]
    pub fn write(&mut self, variable: Variable, value: Value) {
        self.undo.push((variable, self.variables[variable].current.replace(value)));
    }

    /// The variables that were written after a mark, with their values now. It moves the mark past them.
    pub fn assigned_since(&self, mark: &mut usize) -> impl Iterator<Item = (Variable, Option<Value>)> {
        let assigned = &self.undo[std::mem::replace(mark, self.undo.len())..];
        assigned.iter().map(|&(variable, _)| (variable, self.variables[variable].current))
    }

    /// Notes what a block's edges pass. The block may also be one that was split off the one that was entered.
    #[inline]
    pub fn leave(&mut self, function: &mut Function, block: Block) {
        if self.candidates.is_empty() {
            return;
        }
        for edge in 0..function[block].terminator.edges().len() as u32 {
            let from = Predecessor { block, edge };
            let target = from.edge(function).block;
            if !self.candidates_of(target).is_empty() {
                self.incoming.push(target, Incoming { from, first_arg: self.args.len() as u32 });
                for index in self.candidates_of(target) {
                    let value = self.value_of(function, self.candidates[index].variable);
                    self.args.push(value);
                }
            }
        }
    }

    /// Makes parameters of the candidates that were read, and of those that flow into them. They come after a block's
    /// other parameters. An edge that was left may since have been given a block of its own.
    pub fn finish(&mut self, function: &mut Function) {
        if self.pending.is_empty() {
            return;
        }
        let incoming = std::mem::take(&mut self.incoming);
        while let Some(index) = self.pending.pop() {
            let block = self.candidates[index].block;
            let place = index - self.candidates_of(block).start;
            incoming.get(block).for_each(|edge| self.want(self.args[edge.first_arg as usize + place]));
        }
        let (mut start, mut args) = (0, Vec::new());
        for candidates in self.candidates.chunk_by(|a, b| a.block == b.block) {
            let (block, first) = (candidates[0].block, self.first_candidate + start);
            start += candidates.len();
            let wanted = (0..candidates.len()).filter(|&place| candidates[place].is_wanted);
            wanted.clone().for_each(|place| function[block].params.push(Value::new(first + place)));
            for Incoming { mut from, first_arg } in incoming.get(block) {
                if from.edge(function).block != block {
                    from = Predecessor { block: from.edge(function).block, edge: 0 };
                }
                let passed = &function[from.edge(function).args];
                if passed.len() < function[block].params.len() {
                    args.clear();
                    args.extend(passed);
                    args.extend(wanted.clone().map(|place| self.args[first_arg as usize + place]));
                    from.edge_mut(function).args = function.add_list(&args);
                }
            }
        }
        self.incoming = incoming;
    }

    #[inline]
    fn candidates_of(&self, block: Block) -> Range<usize> {
        self.ranges.get(block.index()).map_or(0..0, |&(start, end)| start as usize..end as usize)
    }

    #[inline]
    fn value_of(&self, function: &mut Function, variable: Variable) -> Value {
        let State { current, ty, .. } = self.variables[variable];
        current.unwrap_or_else(|| function.constant(ty, 0))
    }

    #[inline]
    fn want(&mut self, value: Value) {
        let index = value.index().wrapping_sub(self.first_candidate);
        if let Some(candidate) = self.candidates.get_mut(index)
            && !std::mem::replace(&mut candidate.is_wanted, true)
        {
            self.pending.push(index);
        }
    }
}
