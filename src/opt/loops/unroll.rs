//! Replaces a loop of a few rounds, whose number is a constant, by a copy of each round.
//!
//! Constants are folded and branches decided as the rounds are copied, so the budget counts only what will stay. An array
//! that the counter indexed can then become variables. Values that are used after the loop go through slots, and
//! `promote-slots` must follow.

use rustc_hash::FxHashMap;

use super::draft::folded_integer;
use super::live_outs::LiveOuts;
use super::shape::{Counter, Shape};
use super::vectorize;
use crate::analysis::{Dominators, Predecessor};
use crate::base::{BitSet, Budget};
use crate::ir::debug::Expression;
use crate::ir::{
    Attribute, BinaryOp, Block, Condition, Edge, Function, Inst, SlotId, SymbolId, Terminator, Type, Value, Values,
    evaluate,
};
use crate::opt::context::{Change, Context};
use crate::opt::debug;
use crate::opt::duplicate::{is_copyable, reload};
use crate::opt::edit::{displaced, plain_store};

const MOST_ROUNDS: Budget<u64> = Budget::new(16, 1..=100);
/// The instructions and branches of all copies together.
const LARGEST_COPY: Budget<usize> = Budget::new(160, 8..=2000);
/// How many loops of a nest are unrolled, from the inside out.
const MOST_LEVELS: Budget<usize> = Budget::new(3, 1..=8);

/// The test that ends a loop: the branch of a block takes one edge, until in some round it takes the other.
#[derive(Clone, Copy)]
struct Ending {
    block: Block,
    exit: usize,
    /// Counted from zero.
    round: u64,
}

struct Unroller<'a> {
    function: &'a mut Function,
    shape: &'a Shape,
    ending: Ending,
    dominators: &'a Dominators,
    /// Each with its block.
    live_outs: Vec<(Value, Block)>,
    slots: &'a mut FxHashMap<Value, Value>,
    /// What stands for each of the loop's values in this round.
    copies: FxHashMap<Value, Value>,
    size: usize,
}

/// An edge that leads to one of the loop's blocks, and is still to be given its copy.
#[derive(Clone)]
struct Arrival {
    from: Block,
    /// `None` if `from` has no terminator yet, so that the copy can go on in it.
    edge: Option<usize>,
    args: Values,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let mut change = Change::Nothing;
    for _ in 0..MOST_LEVELS.get() {
        let Some(is_nested) = unroll_innermost(function, context) else { break };
        change = Change::Flow;
        context.analyses.forget();
        if !is_nested {
            break;
        }
    }
    change
}

/// If it unrolled any, says whether one was inside another loop.
fn unroll_innermost(function: &mut Function, context: &mut Context) -> Option<bool> {
    let (cfg, dominators, loops) = context.analyses.loops(function)?;
    if function.calls_setjmp() || function.signature.has(Attribute::Cold) {
        return None;
    }
    let (old_blocks, mut live_outs, mut slots, mut is_nested) =
        (function.blocks.len(), None, FxHashMap::default(), None);
    let mut is_gone = BitSet::new(old_blocks);
    for id in loops.ids() {
        let accepted = |inst: &Inst| !matches!(inst, Inst::Call { .. });
        let Some(shape) = Shape::find(function, cfg, loops, id, LARGEST_COPY.get(), accepted) else { continue };
        let Some(ending) = find_ending(function, &shape) else { continue };
        if !shape.blocks.iter().all(|&block| is_copyable(function, block, usize::MAX))
            || vectorize::is_better_than_unrolling(function, &shape, ending.round, context.program.facts)
        {
            continue;
        }
        let live_outs = live_outs.get_or_insert_with(|| LiveOuts::new(function, cfg, loops));
        let own =
            |&block: &Block| function[block].params.iter().chain(&function[block].insts).map(move |&it| (it, block));
        let live_outs = shape.blocks.iter().flat_map(own).filter(|&(value, _)| live_outs.contains(value)).collect();
        let (first_new, copies) = (function.blocks.len(), FxHashMap::default());
        let mut unroller =
            Unroller { function, shape: &shape, ending, dominators, live_outs, slots: &mut slots, copies, size: 0 };
        if unroller.unroll().is_some() {
            shape.blocks.iter().for_each(|&block| _ = is_gone.insert(block));
            is_nested = is_nested.max(Some(loops[id].parent.is_some()));
        } else {
            unroller.live_outs.iter().for_each(|(value, _)| _ = slots.remove(value));
            function.blocks.as_vec_mut().truncate(first_new);
        }
    }
    is_nested?;
    let mut is_stored = BitSet::new(function.value_count());
    slots.keys().for_each(|&value| _ = is_stored.insert(value));
    let old = cfg.order().iter().copied().filter(|&block| !is_gone.contains(block));
    for block in old.chain((old_blocks..function.blocks.len()).map(Block::new)).filter(|_| !slots.is_empty()) {
        reload(function, block, |value| is_stored.has(value), |_, value| slots[&value]);
        debug::redirect(function, block, |function, value| Expression::of(function, *slots.get(&value)?)?.load(0));
    }
    debug::drop_lost_values(function);
    is_nested
}

fn find_ending(function: &Function, shape: &Shape) -> Option<Ending> {
    let ending = |exit: Predecessor| {
        let condition = function[exit.block].terminator.selector()?;
        let round = (0..function[shape.header()].params.len())
            .find_map(|index| last_round(function, shape, index, condition, exit.edge == 0))?;
        let is_always_tested = shape.always_runs(function, 1 << shape.index_of(exit.block)?);
        is_always_tested.then_some(Ending { block: exit.block, exit: exit.edge as usize, round })
    };
    shape.exits(function).filter_map(ending).min_by_key(|ending| ending.round)
}

/// The first round in which a test of the counter of this index is as `leaves_if` says.
fn last_round(function: &Function, shape: &Shape, index: usize, test: Value, leaves_if: bool) -> Option<u64> {
    let (param, initial) = (function[shape.header()].params[index], function[shape.entry.edge(function).args][index]);
    let (condition, lhs, limit) = match function[test] {
        Inst::Compare { condition, lhs, rhs, .. } => (condition, lhs, position(function, rhs)),
        _ => (Condition::NotEqual, test, (Origin::Zero, 0)),
    };
    let ((origin, start), ty) = (position(function, initial), function.type_of(param));
    // Numbers from an unknown origin may wrap, but the addresses within an object do not.
    let is_decided = !matches!(origin, Origin::Value(_)) || matches!(condition, Condition::Equal | Condition::NotEqual);
    if origin != limit.0 || !is_decided {
        return None;
    }
    let ahead = if lhs == param { 0 } else { Counter::between(function, param, lhs)?.step };
    let step = shape.counter(function, index)?.step;
    let at = |round: u64| start.wrapping_add((ahead + step * round as i64) as u64) & ty.mask();
    (0..=MOST_ROUNDS.get()).find(|&round| evaluate::compare(condition, ty, at(round), limit.1 & ty.mask()) == leaves_if)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Zero,
    Slot(SlotId),
    Symbol(SymbolId),
    Value(Value),
}

/// An integer as a constant distance from something. An object is taken to lie in the middle of the addresses.
fn position(function: &Function, value: Value) -> (Origin, u64) {
    match function[value] {
        Inst::Const { bits, .. } => (Origin::Zero, bits),
        Inst::SlotAddress { slot, offset } => (Origin::Slot(slot), (1u64 << 46).wrapping_add_signed(offset.into())),
        Inst::Address { symbol, offset } if i32::try_from(offset).is_ok() => {
            (Origin::Symbol(symbol), (1u64 << 46).wrapping_add_signed(offset))
        }
        Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if let Some(bits) = function.as_constant(rhs) => {
            (Origin::Value(lhs), bits)
        }
        _ => (Origin::Value(value), 0),
    }
}

impl Unroller<'_> {
    /// `None` if the copies grow too large. The function is then as it was, but for its new blocks.
    fn unroll(&mut self) -> Option<()> {
        let (start, args) = (self.function.add_block(), self.shape.entry.edge(self.function).args);
        let mut again = vec![Arrival { from: start, edge: None, args: Values::from_slice(&self.function[args]) }];
        for round in 0..=self.ending.round {
            let mut arrivals = vec![Vec::new(); self.shape.blocks.len()];
            arrivals[0] = again;
            self.copies.clear();
            for index in 0..arrivals.len() {
                let (original, own) = (self.shape.blocks[index], std::mem::take(&mut arrivals[index]));
                if !own.is_empty() {
                    let block = self.enter(original, &own);
                    self.copy(original, block);
                    self.leave(original, block, round, &mut arrivals);
                }
            }
            again = std::mem::take(&mut arrivals[0]);
            // Later rounds are taken to be like the first, which saves copying them in vain.
            let expected = if round == 0 { self.size * self.ending.round as usize } else { self.size };
            (expected <= LARGEST_COPY.get()).then_some(())?;
        }
        *self.shape.entry.edge_mut(self.function) = Edge::to(start);
        Some(())
    }

    fn copy_of(&self, value: Value) -> Value {
        self.copies.get(&value).copied().unwrap_or(value)
    }

    /// Gives the block in which a copy starts.
    fn enter(&mut self, original: Block, arrivals: &[Arrival]) -> Block {
        let params = self.function[original].params.clone();
        let block = if let [Arrival { from, edge: None, .. }] = *arrivals { from } else { self.function.add_block() };
        for (index, param) in params.into_iter().enumerate() {
            let copy = match arrivals {
                [only] => only.args[index],
                _ => self.function.add_param(block, self.function.type_of(param)),
            };
            self.copies.insert(param, copy);
        }
        for arrival in arrivals.iter().filter(|arrival| arrival.from != block) {
            let args = self.function.add_list(if arrivals.len() > 1 { &arrival.args } else { &[] });
            match arrival.edge {
                Some(index) => self.function[arrival.from].terminator.edges_mut()[index] = Edge { block, args },
                None => self.function[arrival.from].terminator = Terminator::Jump(Edge { block, args }),
            }
        }
        block
    }

    fn copy(&mut self, original: Block, block: Block) {
        // The block may hold earlier rounds, whose variables have other values.
        let earlier = std::mem::take(&mut self.function[block].insts);
        for value in self.function[original].insts.clone() {
            let mut inst = self.function[value];
            inst.map_own_operands(|operand| self.copy_of(operand));
            if let Some(list) = inst.list_mut() {
                let args: Values = self.function[*list].iter().map(|&arg| self.copy_of(arg)).collect();
                *list = self.function.add_list(&args);
            }
            let copy = self.folded(inst).unwrap_or_else(|| {
                let is_displacement = matches!(inst, Inst::Binary { op: BinaryOp::Add, ty: Type::I64, rhs, .. } if self.function[rhs].is_leaf());
                self.size += usize::from(!is_displacement);
                self.function.append(block, inst, self.function.position_of(value))
            });
            self.copies.insert(value, copy);
        }
        self.function[block].position = self.function[original].position;
        debug::redirect(self.function, block, |function, value| Expression::of(function, *self.copies.get(&value)?));
        let own = std::mem::replace(&mut self.function[block].insts, earlier);
        self.function[block].insts.extend(own);
    }

    fn folded(&mut self, inst: Inst) -> Option<Value> {
        let bits = |value: Value| self.function.as_constant(value);
        match inst {
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. }
                if let Some(leaf) = bits(rhs).and_then(|bits| displaced(self.function[lhs], bits as i64)) =>
            {
                Some(self.function.leaf(leaf))
            }
            _ => folded_integer(self.function, inst),
        }
    }

    fn leave(&mut self, original: Block, block: Block, round: u64, arrivals: &mut [Vec<Arrival>]) {
        let mut terminator = self.function[original].terminator.clone();
        let mut taken = Some(0);
        if let Terminator::Branch { condition, .. } = &mut terminator {
            *condition = self.copy_of(*condition);
            taken = match self.ending {
                Ending { block, exit, round: last } if block == original => Some(exit ^ usize::from(round < last)),
                _ => self.function.as_constant(*condition).map(|bits| usize::from(bits == 0)),
            };
        }
        for (index, edge) in
            terminator.edges_mut().iter_mut().enumerate().filter(|it| taken.is_none_or(|taken| taken == it.0))
        {
            let args: Values = self.function[edge.args].iter().map(|&arg| self.copy_of(arg)).collect();
            match self.shape.index_of(edge.block) {
                Some(target) => {
                    arrivals[target].push(Arrival { from: block, edge: taken.is_none().then_some(index), args })
                }
                None if taken.is_some() => self.exit(original, block, edge.block, &args),
                None => {
                    let between = self.function.add_block();
                    self.function[between].position = self.function[block].position;
                    self.exit(original, between, edge.block, &args);
                    *edge = Edge::to(between);
                }
            }
        }
        if taken.is_none() {
            self.function[block].terminator = terminator;
            self.size += 2;
        }
    }

    /// Ends `block` with a jump out of the loop, which `original` has an edge for.
    fn exit(&mut self, original: Block, block: Block, target: Block, args: &[Value]) {
        for &(value, _) in self.live_outs.iter().filter(|&&(_, home)| self.dominators.dominates(home, original)) {
            let (cell, copy) = (self.function.type_of(value).cell(), self.copies[&value]);
            let slot = *self.slots.entry(value).or_insert_with(|| self.function.add_slot(cell.room(), cell.room()));
            self.function.append(block, plain_store(cell, copy, slot, 0), self.function[block].position);
        }
        self.function[block].terminator = Terminator::Jump(Edge { block: target, args: self.function.add_list(args) });
    }
}
