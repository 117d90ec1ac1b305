//! Strip-mining: puts loops that do several rounds at once before the original, which does whatever is left.
//!
//! ```text
//! guards ──► wide stage ──► narrow stage ──► rounds are left? ──► exit
//!    └────────────────────────────────────────┴──► original loop ──┘
//! ```
//!
//! A stage has no exit but its own test, and runs only rounds in which the original would take none. The original thus
//! still finds the way out, and computes the values that are used later. It is skipped only if its one exit is at the
//! bottom, and those values are known without it.

use super::body::{Access, Body, Place};
use super::draft::Draft;
use super::induction::{Bound, Inductions, Linear};
use super::live_outs::LiveOuts;
use super::shape::Shape;
use crate::analysis::Predecessor;
use crate::ir::{BinaryOp, Block, Condition, Edge, Function, Inst, Odds, Terminator, Type, Value, Values};
use crate::opt::debug;
use crate::opt::edit::plain_store;

/// A loop whose every exit has a trip count.
pub struct Counted<'a> {
    pub draft: Draft<'a>,
    pub shape: &'a Shape,
    pub body: Body,
    pub inductions: Inductions,
    bounds: Vec<Bound>,
    /// The stages may read what lies before the next round's elements, so the original must run one.
    pub reads_ahead: bool,
    /// Stores to invariant addresses, of which the stages leave only the last.
    pub sunk_stores: Vec<Access>,
}

/// A drafted loop that does several of the original's rounds in each of its own.
pub struct Stage {
    /// How many: a power of two.
    pub factor: usize,
    /// What the body's parameters are when it starts, of which the first stage has all: see [`Counted::start`].
    pub start: Vec<Option<Value>>,
    /// A parameter that holds the number of rounds done, times `direction`, which is 1 or -1.
    pub index: Value,
    pub direction: i64,
    /// Its other parameters, each with its first and its next value.
    pub carried: Vec<[Value; 3]>,
    /// What must be placed, in this order.
    pub effects: Vec<Value>,
    /// What the body's parameters are when it ends, or `None` for a counter.
    pub results: Vec<Option<Value>>,
}

/// What a pass adds to the guards, given the number of rounds that the stages would do.
#[derive(Default)]
pub struct Demands {
    pub conditions: Values,
    /// They are right only if that number is below 2^32.
    pub limits_rounds: bool,
    /// If these conditions hold too, this call does those rounds instead.
    pub shortcut: Option<(Values, Value)>,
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
        let counted = Self { draft, shape, body, inductions, bounds, reads_ahead: false, sunk_stores: Vec::new() };
        (!counted.bounds.is_empty() && !may_load_in_vain).then_some(counted)
    }

    pub fn linear(&mut self, value: Value) -> Option<Linear> {
        self.inductions.linear(&mut self.draft, &self.body, value)
    }

    /// How often the loop runs at most, if a constant says.
    pub fn most_rounds(&self) -> Option<u64> {
        let constants = self.bounds.iter().filter_map(|bound| self.draft.function.as_constant(bound.rounds));
        constants.min().map(|rounds| rounds.saturating_add(1))
    }

    /// The initial values for the first stage, and new parameters for any other.
    pub fn start(&mut self, is_first: bool) -> Values {
        let function = &mut *self.draft.function;
        let mut param = |like: Value| function.create(Inst::Param { ty: function.type_of(like) }, function.position);
        self.body.carried.iter().map(|it| if is_first { it.initial } else { param(it.initial) }).collect()
    }

    /// Whether the stages can tell what a value was in their last round.
    pub fn knows_last(&mut self, value: Value) -> bool {
        self.body.carried.iter().any(|carried| carried.next == value)
            || !self.draft.varies(value)
            || self.linear(value).is_some()
    }

    /// Builds the stages, which are in the order of falling factors.
    pub fn strip(
        mut self,
        stages: &[Stage],
        live_outs: &mut LiveOuts,
        demands: impl FnOnce(&mut Draft, Value) -> Demands,
    ) {
        let (shape, least) = (self.shape, stages.last().expect("there is a stage").factor);
        let exit = shape.bottom_exit(self.draft.function).filter(|_| !self.reads_ahead);
        let outputs = exit.and_then(|_| self.outputs(live_outs));
        let (guards, params) = (self.add_block(), self.start(false));
        let resume = self.add_join(&params);
        self.draft.function[resume].terminator = Terminator::Jump(self.edge(shape.header(), &params));
        *shape.entry.edge_mut(self.draft.function) = Edge::to(guards);

        let (mut block, rounds) = self.count_rounds(guards, resume, least, outputs.is_some());
        let Demands { conditions, limits_rounds, shortcut } = demands(&mut self.draft, rounds);
        let touched = self.draft.with_constant(BinaryOp::Add, rounds, self.reads_ahead.into());
        let is_linear = self.inductions.condition(&mut self.draft, touched, limits_rounds);
        let reloaded = self.body.carried.iter().filter(|it| it.counter.is_some_and(|counter| counter.step == 0));
        let are_steady: Values = reloaded.map(|it| self.draft.compare(Condition::Equal, it.initial, it.next)).collect();
        for condition in are_steady.into_iter().chain(conditions).chain([is_linear]) {
            block = self.guard(block, condition, resume, 31);
        }
        let end = self.start(false).into_iter().zip(&self.body.carried);
        let end: Vec<_> = end.map(|(param, carried)| carried.counter.is_none().then_some(param)).collect();
        let finish = self.add_join(&end.iter().flatten().copied().collect::<Values>());
        if let Some((conditions, call)) = shortcut {
            // What follows the stages must not use values that only they compute.
            let (mut needed, test) = (self.with_counters(&end, rounds), self.body.tests[0]);
            let tested = outputs
                .iter()
                .flat_map(|outputs| outputs.iter().map(|&it| self.body.copy_of(it)).chain([test.lhs, test.rhs]));
            for value in
                tested.chain(self.sunk_stores.iter().flat_map(|it| [it.value, it.place.address])).collect::<Values>()
            {
                needed.push(self.last_value(value, rounds, &needed));
            }
            needed.into_iter().for_each(|value| self.draft.place(value, block, block));
            block = self.build_shortcut(block, &conditions, call, finish);
        }
        let mut done = self.draft.constant(Type::I64, 0);
        for (index, stage) in stages.iter().enumerate() {
            let (next, until) = match stages.get(index + 1) {
                Some(Stage { start, .. }) => {
                    let join = self.add_join(&start.iter().flatten().copied().collect::<Values>());
                    ((join, &start[..]), self.draft.with_constant(BinaryOp::And, rounds, -(stage.factor as i64)))
                }
                None => ((finish, &end[..]), rounds),
            };
            self.build_stage(block, stage, [done, until], next, stages.len() > 1);
            (block, done) = (next.0, until);
        }
        let reached = self.with_counters(&end, rounds);
        for Access { place: Place { address, offset, cell }, value, .. } in std::mem::take(&mut self.sunk_stores) {
            let last = self.last_value(value, rounds, &reached);
            let store = self.draft.make(plain_store(cell, last, address, offset));
            self.draft.place(store, finish, finish);
        }
        let go_on = self.placed_edge(finish, resume, &reached);
        self.draft.function[finish].terminator = Terminator::Jump(go_on);
        if let Some((exit, outputs)) = exit.zip(outputs) {
            self.skip_original(finish, exit, &outputs, rounds, live_outs);
        }
    }

    /// Gives the block in which the rounds are known to be enough, and as many of them as make a multiple of `factor`.
    fn count_rounds(&mut self, mut block: Block, resume: Block, factor: usize, with_last: bool) -> (Block, Value) {
        let mut rounds = None;
        // An exit's bound may read memory that only passing the exits before it makes valid.
        for index in 0..self.bounds.len() {
            let Bound { holds_if, rounds: own } = self.bounds[index];
            let own = self.draft.with_constant(BinaryOp::Add, own, with_last.into());
            let own = self.draft.with_constant(BinaryOp::And, own, -(factor as i64));
            let is_enough = self.draft.compare_with(Condition::NotEqual, own, 0);
            block = self.guard(block, is_enough, resume, 2);
            holds_if.into_iter().for_each(|condition| block = self.guard(block, condition, resume, 31));
            rounds = Some(rounds.map_or(own, |least| {
                let is_less = self.draft.compare(Condition::UnsignedLess, own, least);
                self.draft.select(is_less, own, least)
            }));
        }
        (block, rounds.expect("the loop has an exit"))
    }

    /// Fills in what the counters are after so many rounds.
    fn with_counters(&mut self, results: &[Option<Value>], rounds: Value) -> Values {
        let value = |(index, result): (usize, &Option<Value>)| {
            let param = self.body.carried[index].param;
            result.unwrap_or_else(|| self.linear(param).expect("it counts").at(&mut self.draft, rounds))
        };
        results.iter().enumerate().map(value).collect()
    }

    /// The loop's values that are used after it, if all are known without running its last round.
    fn outputs(&mut self, live_outs: &LiveOuts) -> Option<Values> {
        let outputs: Values = self.shape.values(self.draft.function).filter(|&it| live_outs.contains(it)).collect();
        outputs.iter().all(|&output| self.knows_last(self.body.copy_of(output))).then_some(outputs)
    }

    fn last_value(&mut self, value: Value, rounds: Value, reached: &[Value]) -> Value {
        match self.body.carried.iter().position(|carried| carried.next == value) {
            Some(index) => reached[index],
            None if !self.draft.varies(value) => value,
            None => self.linear(value).expect("it is known").last(&mut self.draft, rounds),
        }
    }

    /// Makes `block`, which goes on to the original, leave instead if the last round's test says so.
    fn skip_original(
        &mut self,
        block: Block,
        exit: Predecessor,
        outputs: &[Value],
        rounds: Value,
        live_outs: &mut LiveOuts,
    ) {
        let go_on = self.draft.function[block].terminator.edges()[0];
        let (reached, test) = (Values::from_slice(&self.draft.function[go_on.args]), self.body.tests[0]);
        let (joined, mut finals) = (self.add_block(), Values::new());
        for &output in outputs {
            let param = self.draft.function.add_param(joined, self.draft.function.type_of(output));
            live_outs.set(output, self.shape.id, param);
            finals.push(self.last_value(self.body.copy_of(output), rounds, &reached));
        }
        let [lhs, rhs] = [test.lhs, test.rhs].map(|operand| self.last_value(operand, rounds, &reached));
        let has_more = self.draft.compare(test.condition, lhs, rhs);
        let (done, through) = (self.placed_edge(block, joined, &finals), self.edge(joined, outputs));
        self.branch(block, has_more, [go_on, done], 1);
        let onward = std::mem::replace(exit.edge_mut(self.draft.function), through);
        self.draft.function[joined].terminator = Terminator::Jump(onward);
    }

    /// Gives the block in which the stages start if the shortcut is not taken. The body has only counters.
    fn build_shortcut(&mut self, mut block: Block, conditions: &[Value], call: Value, finish: Block) -> Block {
        let mut operands = Values::from_slice(conditions);
        self.draft.function.for_each_operand(call, |operand| operands.push(operand));
        // The stages may need the same values.
        operands.into_iter().for_each(|operand| self.draft.place(operand, block, block));
        let otherwise = self.add_block();
        for &condition in conditions {
            let next = self.add_block();
            self.branch(block, condition, [Edge::to(next), Edge::to(otherwise)], 1);
            block = next;
        }
        self.draft.place(call, block, block);
        self.draft.function[block].terminator = Terminator::Jump(Edge::to(finish));
        otherwise
    }

    /// Does the rounds from `done` to `until`, starting in `preheader` and going on to `next`, which wants some of the
    /// body's parameters.
    fn build_stage(
        &mut self,
        preheader: Block,
        stage: &Stage,
        [done, until]: [Value; 2],
        (next, wanted): (Block, &[Option<Value>]),
        may_be_idle: bool,
    ) {
        let next_index = self.draft.with_constant(BinaryOp::Add, stage.index, stage.direction * stage.factor as i64);
        let [first, end] = [done, until].map(|rounds| self.draft.with_constant(BinaryOp::Mul, rounds, stage.direction));
        let index = [stage.index, first, next_index];
        let [params, initial, following] =
            [0, 1, 2].map(|part| stage.carried.iter().chain([&index]).map(|it| it[part]).collect::<Values>());
        let (block, after) = (self.add_join(&params), self.add_block());
        let known = self.draft.function.as_constant(until).zip(self.draft.function.as_constant(done));
        let has_more = match known {
            Some((until, done)) if until - done == stage.factor as u64 => self.draft.constant(Type::I32, 0),
            _ => self.draft.compare(Condition::NotEqual, next_index, end),
        };
        stage
            .effects
            .iter()
            .chain(&following)
            .chain([&has_more])
            .for_each(|&it| self.draft.place(it, preheader, block));
        let again = self.edge(block, &following);
        self.branch(block, has_more, [again, Edge::to(after)], 7);

        let has_work = if may_be_idle {
            self.draft.compare(Condition::NotEqual, until, done)
        } else {
            self.draft.constant(Type::I32, 1)
        };
        let passed = |values: &[Option<Value>]| {
            values.iter().zip(wanted).filter_map(|(value, wanted)| wanted.and(*value)).collect()
        };
        let unchanged: Values = passed(&stage.start);
        let edges = [self.placed_edge(preheader, block, &initial), self.edge(next, &unchanged)];
        self.branch(preheader, has_work, edges, 3);
        let results: Values =
            passed(&self.with_counters(&stage.results, until).into_iter().map(Some).collect::<Vec<_>>());
        results.iter().for_each(|&result| self.draft.place(result, preheader, after));
        self.draft.function[after].terminator = Terminator::Jump(self.edge(next, &results));
    }

    /// Goes to the original loop unless a condition holds. Gives the block in which it does.
    fn guard(&mut self, block: Block, condition: Value, resume: Block, odds: u32) -> Block {
        if matches!(self.draft.function[condition], Inst::Const { bits: 1.., .. }) {
            return block;
        }
        let initial: Values = self.start(true);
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

    fn add_join(&mut self, params: &[Value]) -> Block {
        let block = self.add_block();
        self.draft.function[block].params = params.into();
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
