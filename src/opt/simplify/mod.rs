//! Folds constants, applies identities, numbers values, forwards loads and decides branches, in one walk of the
//! dominator tree.
//!
//! Each operand is final before its use is visited, so one walk does what would otherwise take many. A block that no
//! edge still leads to is skipped, and a parameter that gets one value from all the remaining edges becomes that value.
//! What is left unused is for `dead_code`.

mod arithmetic;
mod bits;
mod bytes;
mod carry;
mod comparison;
mod division;
mod flow;
mod memory;
mod overflow;
mod relations;
mod unary;

use std::hash::BuildHasher;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Level;
use super::constant_data::ConstantData;
use super::context::{Change, Context};
use super::edit::Replacements;
use super::float_environment::{FloatEnvironment, is_exact};
use crate::analysis::{Aliases, Cfg, Dominators, Writes};
use crate::base::{BitSet, Budget, IndexVec, Position};
use crate::ir::vector::{self, Simpler};
use crate::ir::{BinaryOp, Block, Condition, Effect, Function, Inst, Module, Ordering, Type, UnaryOp, Value};

/// Rules build on one another, but never deeper than this.
const MOST_REWRITES: Budget<u32> = Budget::new(12, 1..=100);

enum Rewrite {
    Keep,
    To(Value),
    /// Another instruction, to which the rules apply in turn.
    Into(Inst),
}

/// What the walk has learnt about a value.
#[derive(Clone, Copy)]
struct Known {
    /// The bits that may be set.
    bits: u64,
    home: Block,
    /// For a load, or what depends on the rounding mode: the last state of memory that may have changed what it reads.
    memory: memory::State,
}

const UNKNOWN: Known = Known { bits: u64::MAX, home: Block::ENTRY, memory: memory::State::INITIAL };

struct Simplifier<'a> {
    function: &'a mut Function,
    module: &'a Module,
    constant_data: &'a ConstantData,
    cfg: &'a Cfg,
    dominators: &'a Dominators,
    aliases: Aliases<'a>,
    float_environment: FloatEnvironment,
    /// Whether constants are folded only if no rounding mode would change the result.
    folds_exactly: bool,
    replacements: Replacements,
    known: IndexVec<Value, Known>,
    /// For each distinct computation, the latest value that makes it.
    numbered: HashTable<Value>,
    /// For each [`Inst::Overflow`] that became plain arithmetic, the constant that its flag is.
    decided_flags: FxHashMap<Value, Value>,
    /// What back edges pass. Were a constant folded through one of these, its operand would outlive it.
    steps: BitSet<Value>,
    flow: flow::Flow,
    relations: relations::Relations,
    memory: memory::Memory,
    /// Whether loads may be [carried](carry) across joins, and those that might be.
    carries: bool,
    waiting: Vec<carry::Waiting>,
    block: Block,
    /// The block has had an effect.
    has_acted: bool,
    position: Position,
    /// The block's instructions so far.
    kept: Vec<Value>,
    depth: u32,
    change: Change,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let (cfg, dominators) = context.analyses.dominators(function);
    let separate_data = &context.program.facts.separate_data;
    let size = cfg.order().iter().map(|&block| function[block].insts.len()).sum();
    let float_environment = context.program.facts.float_environment;
    let mut simplifier = Simplifier {
        float_environment,
        folds_exactly: float_environment == FloatEnvironment::Accessed || !context.is_before_inlining,
        module: context.program.module,
        constant_data: &context.program.facts.constant_data,
        cfg,
        dominators,
        aliases: match context.level {
            Level::O2 => context.program.aliases(function, cfg.order()),
            _ => Aliases::without_escapes(separate_data),
        },
        replacements: Replacements::new(function),
        known: IndexVec::filled(UNKNOWN, function.value_count()),
        numbered: HashTable::with_capacity(size),
        decided_flags: FxHashMap::default(),
        steps: BitSet::new(function.value_count()),
        flow: flow::Flow::new(function),
        relations: relations::Relations::new(function),
        memory: memory::Memory::new(size / 2),
        carries: context.level == Level::O2 && !function.calls_setjmp(),
        waiting: Vec::new(),
        block: Block::ENTRY,
        has_acted: false,
        position: function.position,
        kept: Vec::with_capacity(size),
        depth: 0,
        change: Change::Nothing,
        function,
    };
    dominators.preorder().iter().for_each(|&block| simplifier.visit_block(block));
    simplifier.replacements.apply_to_variables(simplifier.function);
    simplifier.carry_loads();
    simplifier.change
}

impl Simplifier<'_> {
    fn visit_block(&mut self, block: Block) {
        (self.block, self.has_acted) = (block, false);
        if !self.enter_block() {
            return;
        }
        let mut insts = std::mem::take(&mut self.function[block].insts);
        insts.iter().for_each(|&value| self.visit(value));
        self.leave_block();
        if insts.len() != self.kept.len() || !insts.iter().eq(&self.kept) {
            insts.clear();
            insts.extend_from_slice(&self.kept);
        }
        self.kept.clear();
        self.function[block].insts = insts;
    }

    fn visit(&mut self, value: Value) {
        if let Inst::Result { of, .. } = self.function[value]
            && let Some(&flag) = self.decided_flags.get(&of)
        {
            return self.replacements.set(value, flag);
        }
        self.function.map_operands(value, |operand| self.replacements.get(operand));
        self.position = self.function.position_of(value);
        let inst = self.function[value];
        let simpler = match inst {
            // No rule changes a call, and none is equal to another.
            Inst::Call { .. } => {
                self.known[value].home = self.block;
                return self.keep_effect(value);
            }
            Inst::Overflow { op, ty, lhs, rhs } => self.decide_overflow(value, op, ty, lhs, rhs),
            _ => inst,
        };
        let result = self.settle(simpler, Some(value));
        if result != value {
            self.replacements.set(value, result);
            self.change = self.change.max(Change::Instructions);
        } else if self.change == Change::Nothing && self.function[value] != inst {
            self.change = Change::Instructions;
        }
    }

    #[inline]
    fn keep_effect(&mut self, value: Value) {
        self.kept.push(value);
        self.memory.note(Writes::of(self.function, &self.function[value]), value);
        self.has_acted = true;
    }

    /// The value of a new instruction, which is simplified first.
    fn make(&mut self, inst: Inst) -> Value {
        self.settle(inst, None)
    }

    /// Rewrites an instruction, and gives its value: `own`, if it stays and has one.
    #[inline]
    fn settle(&mut self, mut inst: Inst, own: Option<Value>) -> Value {
        let depth = self.depth;
        let replaced = loop {
            self.depth += 1;
            match if self.depth > MOST_REWRITES.get() { Rewrite::Keep } else { self.rewrite(inst) } {
                Rewrite::Keep => break None,
                Rewrite::To(value) => break Some(value),
                Rewrite::Into(other) => inst = other,
            }
        };
        let value = replaced.unwrap_or_else(|| self.place(inst, own));
        self.depth = depth;
        value
    }

    #[inline]
    fn rewrite(&mut self, inst: Inst) -> Rewrite {
        match inst {
            _ if self.folds_exactly && self.float_environment.affects(&inst) && self.would_round(inst) => Rewrite::Keep,
            Inst::Unary { op, ty, arg } => self.rewrite_unary(op, ty, arg),
            Inst::Binary { op, ty, lhs, rhs, .. } => match self.rewrite_binary(op, ty, lhs, rhs) {
                Rewrite::Into(simpler) => Rewrite::Into(self.with_promise_of(inst, simpler)),
                rewrite => rewrite,
            },
            Inst::Compare { condition, ty, lhs, rhs } => self.rewrite_comparison(condition, ty, lhs, rhs),
            Inst::Select { ty, condition, if_true, if_false } => self.rewrite_select(ty, condition, if_true, if_false),
            Inst::Vector { op, lanes, args } => match vector::simplify(self.function, op, lanes, args) {
                Some(Simpler::Value(value)) => Rewrite::To(value),
                Some(Simpler::Inst(inst)) => Rewrite::Into(inst),
                None => Rewrite::Keep,
            },
            Inst::Load { .. } | Inst::Store { .. } | Inst::Blit { .. } => self.rewrite_access(inst),
            _ => Rewrite::Keep,
        }
    }

    fn would_round(&self, inst: Inst) -> bool {
        let mut is_constant = true;
        inst.for_each_own_operand(|operand| is_constant &= self.function.as_constant(operand).is_some());
        is_constant && !is_exact(self.function, &inst)
    }

    /// Finds an equal value that dominates, or else appends the instruction.
    #[inline]
    fn place(&mut self, inst: Inst, own: Option<Value>) -> Value {
        let mut memory = memory::State::INITIAL;
        if let Inst::Load { ordering: Ordering::Plain, .. } = inst {
            match self.find_contents(inst) {
                memory::Contents::Stored(value) => return value,
                memory::Contents::Since(state) => memory = state,
            }
        } else if self.float_environment.affects(&inst) {
            memory = self.last_call();
        }
        let known = Known { bits: self.bits_of(&inst), home: self.block, memory };
        let Self { function, known: table, numbered, kept, .. } = self;
        let mut slot = None;
        if inst.effect() != Effect::Acts {
            let is_equal = |&other: &Value| {
                merged(function[other], inst, table[other].home == self.block).is_some()
                    && table[other].memory == memory
            };
            let entry =
                numbered.entry(hash(inst, memory), is_equal, |&other| hash(function[other], table[other].memory));
            if let Entry::Occupied(other) = &entry
                && self.dominators.dominates(table[*other.get()].home, self.block)
            {
                let other = *other.get();
                function[other] = merged(function[other], inst, true).expect("they were found equal");
                return other;
            }
            slot = Some(entry);
        }
        let value = own.unwrap_or_else(|| function.create(inst, self.position));
        function[value] = inst;
        if value.index() >= table.len() {
            table.as_vec_mut().resize(value.index() + 1, UNKNOWN);
        }
        table[value] = known;
        match slot {
            // In a preorder, one that does not dominate this block dominates no later one.
            Some(entry) => {
                entry.insert(value);
                kept.push(value);
            }
            None => self.keep_effect(value),
        }
        if self.carries && matches!(inst, Inst::Load { ordering: Ordering::Plain, .. }) {
            self.wait_at_join(value, memory);
        }
        value
    }

    /// A load like this one that has read memory in a state, by the end of a block.
    fn loaded_in(&self, state: memory::State, load: Inst, block: Block) -> Option<Value> {
        let is_equal = |&other: &Value| self.function[other] == load && self.known[other].memory == state;
        let found = self.numbered.find(hash(load, state), is_equal).copied();
        found.filter(|&other| self.dominators.dominates(self.known[other].home, block))
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.function.constant(ty, bits)
    }

    fn fold_to(&mut self, ty: Type, bits: u64) -> Rewrite {
        Rewrite::To(self.constant(ty, bits))
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, arg: Value) -> Value {
        self.make(Inst::Unary { op, ty, arg })
    }

    fn binary(&mut self, op: BinaryOp, lhs: Value, rhs: Value) -> Value {
        self.make(Inst::binary(op, self.function.type_of(lhs), lhs, rhs))
    }

    /// `lhs op constant`, not yet made.
    fn with_constant(&mut self, op: BinaryOp, lhs: Value, constant: u64) -> Inst {
        let ty = self.function.type_of(lhs);
        Inst::binary(op, ty, lhs, self.constant(op.rhs_type(ty), constant))
    }

    fn make_with_constant(&mut self, op: BinaryOp, lhs: Value, constant: u64) -> Value {
        let inst = self.with_constant(op, lhs, constant);
        self.make(inst)
    }

    /// `lhs condition constant`, not yet made.
    fn compare_with(&mut self, condition: Condition, lhs: Value, constant: u64) -> Inst {
        let ty = self.function.type_of(lhs);
        Inst::Compare { condition, ty, lhs, rhs: self.constant(ty, constant) }
    }

    /// A value as a sum with a constant that its users may absorb.
    #[inline]
    fn as_displacement(&self, value: Value) -> Option<(Value, u64)> {
        let Some((BinaryOp::Add, rest, distance)) = self.as_with_constant(value) else { return None };
        (!self.steps.has(value)).then_some((rest, distance))
    }

    /// A value as an operation with a constant on its right.
    #[inline]
    fn as_with_constant(&self, value: Value) -> Option<(BinaryOp, Value, u64)> {
        let Inst::Binary { op, lhs, rhs, .. } = self.function[value] else { return None };
        Some((op, lhs, self.function.as_constant(rhs)?))
    }
}

/// One instruction that serves for both an `earlier` and a `later` one, if they compute the same value.
#[inline(always)]
fn merged(earlier: Inst, later: Inst, are_in_one_block: bool) -> Option<Inst> {
    let plain = |inst: Inst| match inst {
        Inst::Binary { op, ty, lhs, rhs, .. } => Inst::binary(op, ty, lhs, rhs),
        Inst::Overflow { op, ty, lhs, rhs } => Inst::binary(op.wrapping(), ty, lhs, rhs),
        _ => inst,
    };
    let both = match (earlier, later) {
        (Inst::Binary { op, ty, no_wrap, lhs, rhs }, Inst::Binary { no_wrap: other, .. }) => {
            Inst::Binary { op, ty, no_wrap: no_wrap.shared_with(other), lhs, rhs }
        }
        (Inst::Overflow { .. }, Inst::Binary { .. }) => earlier,
        // From another block, the flag would have to wait in a register.
        (Inst::Binary { .. }, Inst::Overflow { .. }) if are_in_one_block => later,
        _ => return (earlier == later).then_some(earlier),
    };
    (plain(earlier) == plain(later)).then_some(both)
}

#[inline(always)]
fn hash(inst: Inst, memory: memory::State) -> u64 {
    FxBuildHasher.hash_one((key(inst), memory))
}

/// What tells most instructions apart, and is quicker to hash than all of one.
#[inline(always)]
fn key(inst: Inst) -> (u64, u64) {
    let pair = |a: Value, b: usize| (a.index() as u64) << 32 | b as u32 as u64;
    match inst {
        Inst::Unary { op, arg, .. } => (pair(arg, 0), op as u64),
        Inst::Binary { op, lhs, rhs, .. } => (pair(lhs, rhs.index()), 64 + op as u64),
        Inst::Overflow { op, lhs, rhs, .. } => (pair(lhs, rhs.index()), 64 + op.wrapping() as u64),
        Inst::Result { of, index, .. } => (pair(of, index.into()), 320),
        Inst::Compare { condition, lhs, rhs, .. } => (pair(lhs, rhs.index()), 128 + condition as u64),
        Inst::Select { condition, if_true, if_false, .. } => (pair(if_true, if_false.index()), pair(condition, 192)),
        Inst::Vector { op, args: [a, b, c], .. } => (pair(a, b.index()), pair(c, 384 + op as usize)),
        Inst::Load { address, offset, .. } => (pair(address, offset as usize), 256),
        Inst::Assembly { assembly, args, .. } => {
            (FxBuildHasher.hash_one(args), pair(Value::new(assembly.index()), 384))
        }
        _ => (0, 0),
    }
}
