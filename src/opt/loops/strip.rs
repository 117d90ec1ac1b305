//! Strip-mining: puts a loop that does several rounds at once before the original, which does whatever is left.
//!
//! ```text
//! guards ──► main loop ──► rounds are left? ──► exit
//!    └────────────────────────┴──► original loop ──┘
//! ```
//!
//! The main loop has no exit but its own test, and runs only rounds in which the original would take none. The original
//! thus still finds the way out, and computes the values that are used later. It is skipped only if its one exit is at
//! the bottom, and those values are known without it.

use rustc_hash::FxHashMap;

use super::body::Body;
use super::draft::Draft;
use super::induction::{Bound, Inductions, Linear};
use super::shape::{Shape, find_live_outs};
use crate::analysis::{Cfg, LoopId, Loops};
use crate::base::BitSet;
use crate::ir::debug::Expression;
use crate::ir::{BinaryOp, Block, Condition, Edge, Function, Inst, Odds, Terminator, Type, Value, Values};
use crate::opt::debug;

/// A loop whose every exit has a trip count.
pub struct Counted<'a> {
    pub draft: Draft<'a>,
    pub shape: &'a Shape,
    pub body: Body,
    pub inductions: Inductions,
    bounds: Vec<Bound>,
}

/// The drafted main loop.
pub struct Main {
    /// How many of the original's rounds each of its own does: a power of two.
    pub factor: usize,
    /// A parameter that holds the number of rounds done, times `direction`, which is 1 or -1.
    pub index: Value,
    pub direction: i64,
    /// Its other parameters, each with its first and its next value.
    pub carried: Vec<[Value; 3]>,
    /// What must be placed, in this order.
    pub effects: Vec<Value>,
    /// For each of the body's parameters that is no counter, its value after the main loop.
    pub results: Vec<Option<Value>>,
}

/// The values of loops that are used outside them, and the parameters that have taken over those uses.
pub struct LiveOuts {
    is_live_out: BitSet<Value>,
    replacements: FxHashMap<Value, (LoopId, Value)>,
    old_blocks: usize,
}

impl<'a> Counted<'a> {
    pub fn new(function: &'a mut Function, shape: &'a Shape) -> Option<Self> {
        let position = debug::without_values(function, function[shape.latch.block].position);
        let mut draft = Draft::new(function, position);
        let (body, mut inductions) = (Body::new(&mut draft, shape)?, Inductions::default());
        let bounds: Vec<_> =
            body.tests.iter().map(|&test| inductions.bound(&mut draft, &body, test)).collect::<Option<_>>()?;
        // A load after an exit is valid only if the first round gets that far, which a bound that may wrap does not tell.
        let may_load_in_vain = inductions.assumes_anything()
            && shape.bottom_exit(draft.function).is_none()
            && body.accesses.iter().any(|access| !draft.varies(access.place.address));
        (!bounds.is_empty() && !may_load_in_vain).then_some(Self { draft, shape, body, inductions, bounds })
    }

    pub fn linear(&mut self, value: Value) -> Option<Linear> {
        self.inductions.linear(&mut self.draft, &self.body, value)
    }

    /// How often the loop runs at most, if a constant says.
    pub fn most_rounds(&self) -> Option<u64> {
        let constants = self.bounds.iter().filter_map(|bound| self.draft.function.as_constant(bound.rounds));
        constants.min().map(|rounds| rounds.saturating_add(1))
    }

    /// Builds the main loop. `conditions` gets the number of rounds that it would do, and gives what else must hold, and
    /// whether that needs the number to be below 2^32.
    pub fn strip(
        mut self,
        main: Main,
        live_outs: &mut LiveOuts,
        conditions: impl FnOnce(&mut Draft, Value) -> (Values, bool),
    ) {
        let (function, shape) = (&*self.draft.function, self.shape);
        let (entry, exit) = (shape.entry.edge(function), shape.bottom_exit(function));
        let outputs = exit.and_then(|_| self.outputs(live_outs));
        let (mut block, resume) = (self.add_block(), self.add_block());
        let params = self.body.carried.iter().map(|carried| carried.param);
        let params: Values =
            params.map(|it| self.draft.function.add_param(resume, self.draft.function.type_of(it))).collect();
        self.draft.function[resume].terminator = Terminator::Jump(self.edge(entry.block, &params));
        *shape.entry.edge_mut(self.draft.function) = Edge::to(block);

        // An exit's bound may read memory that only passing the exits before it makes valid.
        let mut rounds = None;
        for index in 0..self.bounds.len() {
            let Bound { holds_if, rounds: own } = self.bounds[index];
            let own = self.draft.with_constant(BinaryOp::Add, own, outputs.is_some().into());
            let own = self.draft.with_constant(BinaryOp::And, own, -(main.factor as i64));
            let is_enough = self.draft.compare_with(Condition::NotEqual, own, 0);
            holds_if.into_iter().for_each(|condition| block = self.guard(block, condition, resume, 15));
            block = self.guard(block, is_enough, resume, 2);
            rounds = Some(rounds.map_or(own, |least| {
                let is_less = self.draft.compare(Condition::UnsignedLess, own, least);
                self.draft.select(is_less, own, least)
            }));
        }
        let rounds = rounds.expect("the loop has an exit");
        let (conditions, limits_rounds) = conditions(&mut self.draft, rounds);
        for condition in
            conditions.into_iter().chain([self.inductions.condition(&mut self.draft, rounds, limits_rounds)])
        {
            block = self.guard(block, condition, resume, 31);
        }
        let after = self.build_main(block, &main, rounds);

        let mut reached = Values::new();
        for (index, result) in main.results.iter().enumerate() {
            let param = self.body.carried[index].param;
            reached.push(result.unwrap_or_else(|| self.linear(param).expect("it counts").at(&mut self.draft, rounds)));
        }
        let go_on = self.placed_edge(after, resume, &reached);
        self.draft.function[after].terminator = Terminator::Jump(go_on);
        let Some((exit, outputs)) = exit.zip(outputs) else { return };

        let (joined, mut finals) = (self.add_block(), Values::new());
        for &output in &outputs {
            let copy = self.body.copy_of(output);
            let param = self.draft.function.add_param(joined, self.draft.function.type_of(output));
            live_outs.replacements.insert(output, (shape.id, param));
            finals.push(match self.body.carried.iter().position(|carried| carried.next == copy) {
                Some(index) => reached[index],
                None => self.last_value(copy, rounds),
            });
        }
        let test = self.body.tests[0];
        let (lhs, rhs) = (self.last_value(test.lhs, rounds), self.last_value(test.rhs, rounds));
        let has_more = self.draft.compare(test.condition, lhs, rhs);
        let (done, through) = (self.placed_edge(after, joined, &finals), self.edge(joined, &outputs));
        self.branch(after, has_more, [go_on, done], 1);
        let onward = std::mem::replace(exit.edge_mut(self.draft.function), through);
        self.draft.function[joined].terminator = Terminator::Jump(onward);
    }

    /// The loop's values that are used after it, if all are known without running its last round.
    fn outputs(&mut self, live_outs: &LiveOuts) -> Option<Values> {
        let function = &*self.draft.function;
        let outputs: Values = self.shape.values(function).filter(|&value| live_outs.is_live_out.has(value)).collect();
        let is_known = |&output: &Value| {
            let copy = self.body.copy_of(output);
            self.body.carried.iter().any(|carried| carried.next == copy)
                || !self.draft.varies(copy)
                || self.linear(copy).is_some()
        };
        outputs.iter().all(is_known).then_some(outputs)
    }

    fn last_value(&mut self, value: Value, rounds: Value) -> Value {
        if self.draft.varies(value) {
            self.linear(value).expect("it is linear").last(&mut self.draft, rounds)
        } else {
            value
        }
    }

    /// Gives the block that follows the main loop.
    fn build_main(&mut self, preheader: Block, main: &Main, rounds: Value) -> Block {
        let (block, after) = (self.add_block(), self.add_block());
        let next_index = self.draft.with_constant(BinaryOp::Add, main.index, main.direction * main.factor as i64);
        let index = [main.index, self.draft.constant(Type::I64, 0), next_index];
        let [params, initial, next] =
            [0, 1, 2].map(|part| main.carried.iter().chain([&index]).map(|it| it[part]).collect::<Values>());
        self.draft.function[block].params = params;
        self.draft.function[preheader].terminator = Terminator::Jump(self.placed_edge(preheader, block, &initial));
        let end = self.draft.with_constant(BinaryOp::Mul, rounds, main.direction);
        let has_more = match self.draft.function.as_constant(rounds) {
            Some(rounds) if rounds == main.factor as u64 => self.draft.constant(Type::I32, 0),
            _ => self.draft.compare(Condition::NotEqual, next_index, end),
        };
        main.effects.iter().chain(&next).chain([&has_more]).for_each(|&it| self.draft.place(it, preheader, block));
        let again = self.edge(block, &next);
        self.branch(block, has_more, [again, Edge::to(after)], 7);
        after
    }

    /// Goes to the original loop unless a condition holds. Gives the block in which it does.
    fn guard(&mut self, block: Block, condition: Value, resume: Block, odds: u32) -> Block {
        if matches!(self.draft.function[condition], Inst::Const { bits: 1.., .. }) {
            return block;
        }
        let initial: Values = self.body.carried.iter().map(|carried| carried.initial).collect();
        let (next, otherwise) = (self.add_block(), self.edge(resume, &initial));
        self.branch(block, condition, [Edge::to(next), otherwise], odds);
        next
    }

    /// The first edge is taken `odds` times as often as the second.
    fn branch(&mut self, block: Block, condition: Value, edges: [Edge; 2], odds: u32) {
        self.draft.place(condition, block, block);
        self.draft.function[block].terminator = match self.draft.function.as_constant(condition) {
            Some(bits) => Terminator::Jump(edges[usize::from(bits == 0)]),
            None => Terminator::Branch { condition, edges, odds: Odds::from_weights([odds, 1]) },
        };
    }

    fn add_block(&mut self) -> Block {
        let block = self.draft.function.add_block();
        self.draft.function[block].position = self.draft.position;
        block
    }

    fn edge(&mut self, block: Block, args: &[Value]) -> Edge {
        Edge { block, args: self.draft.function.add_list(args) }
    }

    fn placed_edge(&mut self, from: Block, to: Block, args: &[Value]) -> Edge {
        args.iter().for_each(|&arg| self.draft.place(arg, from, from));
        self.edge(to, args)
    }
}

impl LiveOuts {
    pub fn new(function: &Function, cfg: &Cfg, loops: &Loops) -> Self {
        let is_live_out = find_live_outs(function, cfg, loops);
        Self { is_live_out, replacements: FxHashMap::default(), old_blocks: function.blocks.len() }
    }

    /// To be called once all loops are done, which must have been taken last to first.
    pub fn replace(self, function: &mut Function, cfg: &Cfg, loops: &Loops) {
        let old = cfg.order().iter().map(|&block| (block, loops.innermost(block)));
        let new = (self.old_blocks..function.blocks.len()).map(|index| (Block::new(index), None));
        for (block, within) in old.chain(new).filter(|_| !self.replacements.is_empty()) {
            let replaced = |value: Value| match self.replacements.get(&value) {
                Some(&(home, param)) if Some(home) != within => param,
                _ => value,
            };
            for index in 0..function[block].insts.len() {
                function.map_operands(function[block].insts[index], replaced);
            }
            function.map_terminator_operands(block, replaced);
            debug::redirect(function, block, |function, value| Expression::of(function, replaced(value)));
        }
        debug::drop_lost_values(function);
    }
}
