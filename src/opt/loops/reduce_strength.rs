//! Makes the addresses of an innermost loop cheap to compute.
//!
//! An address is split into `fixed + factor * variable`, which `nsw` allows even through the extension of a 32-bit index.
//! The fixed part is computed before the loop. If the variable is a counter and no address can scale by the factor, the
//! address gets a counter of its own. A 32-bit counter that cannot wrap becomes one of 64 bits, which needs no extension.

use super::draft::Draft;
use super::shape::{Counter, Shape};
use crate::analysis::Predecessor;
use crate::base::{BitSet, Budget};
use crate::ir::{BinaryOp, Block, Condition, Edge, Function, Inst, Terminator, Type, UnaryOp, Value, Values};
use crate::opt::context::{Change, Context};

use crate::opt::edit::Writer;

const LARGEST_LOOP: Budget<usize> = Budget::new(120, 4..=2000);
/// Each takes a register for the whole loop.
const MOST_POINTERS: Budget<usize> = Budget::new(5, 1..=100);
const DEEPEST_ADDRESS: Budget<u32> = Budget::new(6, 1..=12);

/// `fixed + constant + factor * variable`, in 64 bits. A `variable` of 32 bits is sign-extended.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub fixed: Value,
    pub constant: i64,
    pub factor: Value,
    pub variable: Value,
}

/// What stands for the addresses of one `fixed`, `factor` and `variable`.
struct Pointer {
    key: [Value; 3],
    /// `None` if each access adds the scaled variable itself.
    param: Option<Value>,
}

pub(super) struct Reducer<'a> {
    pub draft: Draft<'a>,
    pub shape: &'a Shape,
    inside: &'a BitSet<Value>,
    preheader: Option<Block>,
    pointers: Vec<Pointer>,
    /// Parameters to add to the header, each with its first and its next value.
    added: Vec<[Value; 3]>,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let Some((cfg, _, loops)) = context.analyses.loops(function).filter(|_| !function.calls_setjmp()) else {
        return Change::Nothing;
    };
    let (mut inside, mut change) = (BitSet::new(function.value_count()), Change::Nothing);
    for id in loops.ids() {
        let accepted = |inst: &Inst| !matches!(inst, Inst::Call { .. });
        let Some(shape) = Shape::find(function, cfg, loops, id, LARGEST_LOOP.get(), accepted) else { continue };
        let own: Vec<Value> = shape.values(function).collect();
        own.iter().for_each(|&value| _ = inside.insert(value));
        let (position, (pointers, added)) = (function[shape.entry.block].position, Default::default());
        let draft = Draft::new(function, position);
        let mut reducer = Reducer { draft, shape: &shape, inside: &inside, preheader: None, pointers, added };
        reducer.forward_stores();
        reducer.rewrite_addresses();
        change = change.max(reducer.finish());
        own.iter().for_each(|&value| inside.remove(value));
    }
    change
}

impl Reducer<'_> {
    fn rewrite_addresses(&mut self) {
        for (index, &block) in self.shape.blocks.iter().enumerate() {
            let mut done: Vec<(Value, Value, i64)> = Vec::new();
            let mut next = 0;
            while let Some(&access) = self.draft.function[block].insts.get(next) {
                next += 1;
                let (Inst::Load { address, .. } | Inst::Store { address, .. }) = self.draft.function[access] else {
                    continue;
                };
                if !done.iter().any(|it| it.0 == address)
                    && self.savings(address, DEEPEST_ADDRESS.get(), false) > 1
                    && self.shape.always_runs(self.draft.function, 1 << index)
                    && let Some(split) = self.split(address)
                    && let Some((new, insts)) = self.address(split, access)
                {
                    self.draft.function[block].insts.insert_from_slice(next - 1, &insts);
                    next += insts.len();
                    done.push((address, new, split.constant));
                }
                if let Some(&(_, new, constant)) = done.iter().find(|it| it.0 == address)
                    && let Inst::Load { address, offset, .. } | Inst::Store { address, offset, .. } =
                        &mut self.draft.function[access]
                    && let Ok(sum) = i32::try_from(constant + i64::from(*offset))
                {
                    (*address, *offset) = (new, sum);
                }
            }
        }
    }

    /// One step from a value towards its variable: the operation, its operand in the loop, and its invariant one.
    fn step(&self, value: Value) -> Option<(BinaryOp, Value, Option<Value>)> {
        use BinaryOp::*;
        match self.draft.function[value] {
            Inst::Unary { op: UnaryOp::SignExtend32, arg, .. } if self.inside.has(arg) => Some((Add, arg, None)),
            Inst::Binary { op: op @ (Add | Sub | Mul | ShiftLeft), ty, no_wrap, lhs, rhs }
                if (ty == Type::I64 || no_wrap.signed) && !self.is_step_of_counter(value) =>
            {
                match (self.inside.has(lhs), self.inside.has(rhs)) {
                    (true, false) if op != ShiftLeft || self.draft.function.as_constant(rhs).is_some() => {
                        Some((op, lhs, Some(rhs)))
                    }
                    (false, true) if op.is_commutative() => Some((op, rhs, Some(lhs))),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Such a value is computed anyway, and going past it would keep the counter's old value alive.
    fn is_step_of_counter(&self, value: Value) -> bool {
        self.draft.function[self.shape.latch.edge(self.draft.function).args].contains(&value)
    }

    /// How many of an address's operations could go, counting the one addition that an address does anyway.
    fn savings(&self, value: Value, depth: u32, is_scaled: bool) -> usize {
        let Some((op, inner, fixed)) = self.step(value).filter(|_| depth > 0) else { return 0 };
        let (function, is_product) = (&*self.draft.function, matches!(op, BinaryOp::Mul | BinaryOp::ShiftLeft));
        let is_free = match fixed.map(|fixed| function.as_constant(fixed)) {
            None => true,
            Some(None) => false,
            Some(Some(bits)) => !is_product || !is_scaled && op == BinaryOp::ShiftLeft && bits <= 3,
        };
        usize::from(!is_free) + self.savings(inner, depth - 1, is_scaled || is_product)
    }

    pub fn split(&mut self, address: Value) -> Option<Split> {
        self.split_within(address, DEEPEST_ADDRESS.get())
    }

    fn split_within(&mut self, value: Value, depth: u32) -> Option<Split> {
        let Some((op, inner, other)) = self.step(value).filter(|_| depth > 0) else {
            let [fixed, factor] = [0, 1].map(|number| self.draft.constant(Type::I64, number));
            return Some(Split { fixed, constant: 0, factor, variable: value });
        };
        let (split, draft) = (self.split_within(inner, depth - 1)?, &mut self.draft);
        let Some(other) = other else { return Some(split) };
        let (ty, bits) = (draft.function.type_of(value), draft.function.as_constant(other));
        let other = match bits.filter(|_| op == BinaryOp::ShiftLeft) {
            Some(count) => draft.constant(Type::I64, 1 << (count % u64::from(ty.bits()))),
            None => extended(draft, other),
        };
        let number = draft.function.as_constant(other).map(|bits| bits as i64);
        let split = match (op, number) {
            (BinaryOp::Add, Some(number)) => Split { constant: split.constant.checked_add(number)?, ..split },
            (BinaryOp::Add | BinaryOp::Sub, _) => Split { fixed: draft.binary(op, split.fixed, other), ..split },
            (_, Some(number)) => {
                let [fixed, factor] =
                    [split.fixed, split.factor].map(|it| draft.with_constant(BinaryOp::Mul, it, number));
                Split { fixed, factor, constant: split.constant.checked_mul(number)?, ..split }
            }
            (_, None) => {
                let fixed = draft.with_constant(BinaryOp::Add, split.fixed, split.constant);
                let [fixed, factor] = [fixed, split.factor].map(|it| draft.binary(BinaryOp::Mul, other, it));
                Split { fixed, factor, constant: 0, ..split }
            }
        };
        i32::try_from(split.constant).is_ok().then_some(split)
    }

    /// The address without its constant, and the instructions that must come before the access.
    fn address(&mut self, Split { fixed, factor, variable, .. }: Split, access: Value) -> Option<(Value, Values)> {
        let scale = self.draft.function.as_constant(factor).filter(|bits| matches!(bits, 1 | 2 | 4 | 8));
        let key = [fixed, factor, variable];
        if !self.pointers.iter().any(|pointer| pointer.key == key) {
            (self.pointers.len() < MOST_POINTERS.get()).then_some(())?;
            let param = if scale.is_none() { Some(self.count(key)?) } else { None };
            self.pointers.push(Pointer { key, param });
        }
        if let Some(param) = self.pointers.iter().find(|pointer| pointer.key == key)?.param {
            return Some((param, Values::new()));
        }
        self.place(fixed);
        let (function, mut insts) = (&mut *self.draft.function, Values::new());
        let mut writer = Writer { position: function.position_of(access), function, insts: &mut insts };
        let is_narrow = writer.function.type_of(variable) == Type::I32;
        let index = if is_narrow { writer.unary(UnaryOp::SignExtend32, Type::I64, variable) } else { variable };
        let scaled = writer.shift(BinaryOp::ShiftLeft, index, scale?.ilog2());
        Some((writer.binary(BinaryOp::Add, fixed, scaled), insts))
    }

    pub fn is_inside(&self, value: Value) -> bool {
        self.inside.has(value)
    }

    /// The constant by which an address moves in each round, if it does.
    pub fn stride(&self, mut value: Value) -> Option<i64> {
        let (function, mut factor) = (&*self.draft.function, 1i64);
        for _ in 0..DEEPEST_ADDRESS.get() {
            let Some((op, inner, other)) = self.step(value) else { break };
            let number = || other.and_then(|it| Some(function.type_of(it).signed(function.as_constant(it)?)));
            factor = match op {
                BinaryOp::Mul => factor.checked_mul(number()?)?,
                BinaryOp::ShiftLeft => factor.checked_mul(1 << number().filter(|count| (0..31).contains(count))?)?,
                _ => factor,
            };
            value = inner;
        }
        let step = if self.is_inside(value) { self.as_counter(value)?.1 } else { 0 };
        factor.checked_mul(step).filter(|stride| stride.unsigned_abs() < 1 << 31)
    }

    /// The first value and the step of a counter that does not wrap, or of its extension.
    fn as_counter(&self, variable: Value) -> Option<(Value, i64)> {
        let function = &*self.draft.function;
        let (variable, is_unsigned) = match function[variable] {
            Inst::Unary { op: UnaryOp::ZeroExtend32, arg, .. } => (arg, true),
            _ => (variable, false),
        };
        let index = function[self.shape.header()].params.iter().position(|&param| param == variable)?;
        let (initial, step) = (function[self.shape.entry.edge(function).args][index], self.steady_counter(index)?.step);
        (!is_unsigned || self.is_never_negative(initial, step)).then_some((initial, step))
    }

    /// What `fixed + factor * variable` is in the first round, and what each round adds to it.
    pub fn progression(&mut self, [fixed, factor, variable]: [Value; 3]) -> Option<(Value, Value)> {
        let (initial, step) = self.as_counter(variable)?;
        let initial = extended(&mut self.draft, initial);
        let distance = self.draft.binary(BinaryOp::Mul, factor, initial);
        Some((self.draft.binary(BinaryOp::Add, fixed, distance), self.draft.with_constant(BinaryOp::Mul, factor, step)))
    }

    /// A new counter for `fixed + factor * variable`.
    fn count(&mut self, key: [Value; 3]) -> Option<Value> {
        let (first, stride) = self.progression(key)?;
        self.place(stride);
        let (param, latch) = (self.add_param(first, first), self.shape.latch.block);
        let (add, function) = (Inst::binary(BinaryOp::Add, Type::I64, param, stride), &mut *self.draft.function);
        self.added.last_mut()?[2] = function.append(latch, add, function[latch].position);
        Some(param)
    }

    pub fn add_param(&mut self, first: Value, next: Value) -> Value {
        let function = &mut *self.draft.function;
        let param = function.create(Inst::Param { ty: function.type_of(first) }, function.position);
        self.added.push([param, first, next]);
        param
    }

    fn is_never_negative(&self, initial: Value, step: i64) -> bool {
        step > 0 && self.draft.function.as_constant(initial).is_some_and(|bits| bits < 1 << 31)
    }

    /// A counter of 64 bits, or one whose sign extension counts as it does.
    fn steady_counter(&self, index: usize) -> Option<Counter> {
        let (function, shape) = (&*self.draft.function, self.shape);
        let counter = shape.counter(function, index)?;
        let has_room =
            |from: Predecessor| leaves_room(function, from, function[from.edge(function).args][index], counter.step);
        let is_wide = function.type_of(function[shape.header()].params[index]) == Type::I64;
        (is_wide || counter.no_wrap.signed || has_room(shape.entry) && has_room(shape.latch)).then_some(counter)
    }

    /// Makes a counter the low half of a wider one, which then stands for its extensions.
    fn widen(&mut self, index: usize) -> Option<()> {
        let (function, shape, header) = (&*self.draft.function, self.shape, self.shape.header());
        let [initial, next] = [shape.entry, shape.latch].map(|from| function[from.edge(function).args][index]);
        let param = function[header].params[index];
        let is_extended =
            |value| matches!(function[value], Inst::Unary { op: UnaryOp::SignExtend32, arg, .. } if arg == param);
        let is_direct = matches!(function[next], Inst::Binary { ty: Type::I32, lhs, .. } if lhs == param);
        if !is_direct || !shape.values(function).any(is_extended) {
            return None;
        }
        let step = self.steady_counter(index)?.step;
        let (is_natural, first) = (self.is_never_negative(initial, step), extended(&mut self.draft, initial));
        let function = &mut *self.draft.function;
        let (wide, step) = (
            function.create(Inst::Param { ty: Type::I64 }, function.position),
            function.constant(Type::I64, step as u64),
        );
        let wide_next = function.create(Inst::binary(BinaryOp::Add, Type::I64, wide, step), function.position_of(next));
        for value in shape.values(function).collect::<Vec<_>>() {
            if let Inst::Unary { op, ty, arg } = function[value]
                && arg == param
                && (op == UnaryOp::SignExtend32 || op == UnaryOp::ZeroExtend32 && is_natural)
            {
                function[value] = Inst::Unary { op: UnaryOp::Copy, ty, arg: wide };
            }
        }
        for (narrow, arg) in [(param, wide), (next, wide_next)] {
            function[narrow] = Inst::Unary { op: UnaryOp::Truncate, ty: Type::I32, arg };
        }
        let (block, place) = shape
            .blocks
            .iter()
            .find_map(|&it| Some((it, function[it].insts.iter().position(|&inst| inst == next)?)))?;
        function[block].insts.insert(place, wide_next);
        function.set_position(param, function.position_at(header, 0));
        function[header].insts.insert(0, param);
        function[header].params[index] = wide;
        self.place(first);
        for (from, arg) in [(self.entry(), first), (shape.latch, wide_next)] {
            let args = from.edge(self.draft.function).args;
            self.draft.function[args][index] = arg;
        }
        Some(())
    }

    fn finish(mut self) -> Change {
        let (header, has_added) = (self.shape.header(), !self.added.is_empty());
        let widened = (0..self.draft.function[header].params.len()).filter_map(|index| self.widen(index)).count();
        for [param, first, next] in std::mem::take(&mut self.added) {
            self.place(first);
            for (from, arg) in [(self.entry(), first), (self.shape.latch, next)] {
                let function = &mut *self.draft.function;
                let args: Values = function[from.edge(function).args].iter().copied().chain([arg]).collect();
                from.edge_mut(function).args = function.add_list(&args);
            }
            self.draft.function[header].params.push(param);
        }
        if let Some(block) = self.preheader.filter(|&block| block != self.shape.entry.block) {
            *self.shape.entry.edge_mut(self.draft.function) = Edge::to(block);
            return Change::Flow;
        }
        Change::Instructions.when(widened > 0 || has_added || !self.pointers.is_empty())
    }

    fn entry(&self) -> Predecessor {
        self.preheader.map_or(self.shape.entry, |block| Predecessor { block, edge: 0 })
    }

    /// Computes an invariant just before the loop. A new block for that is linked in last, and shares its edge till then.
    fn place(&mut self, value: Value) {
        if self.draft.is_pending(value) {
            let (function, entry) = (&mut *self.draft.function, self.shape.entry);
            let block = *self.preheader.get_or_insert_with(|| match function[entry.block].terminator {
                Terminator::Jump(_) => entry.block,
                _ => {
                    let block = function.add_block();
                    (function[block].terminator, function[block].position) =
                        (Terminator::Jump(entry.edge(function)), function[entry.block].position);
                    block
                }
            });
            self.draft.place(value, block, block);
        }
    }
}

fn extended(draft: &mut Draft, value: Value) -> Value {
    if draft.function.type_of(value) == Type::I32 {
        draft.unary(UnaryOp::SignExtend32, Type::I64, value)
    } else {
        value
    }
}

/// Whether `step` can be added to an `I32` without signed overflow, wherever an edge is taken.
fn leaves_room(function: &Function, from: Predecessor, value: Value, step: i64) -> bool {
    let fits = |bits: u64| i32::try_from(Type::I32.signed(bits) + step).is_ok();
    if let Some(bits) = function.as_constant(value) {
        return fits(bits);
    }
    let Terminator::Branch { condition, .. } = function[from.block].terminator else { return false };
    let Inst::Compare { condition, lhs, rhs, .. } = function[condition] else { return false };
    let Some(condition) = (if from.edge == 0 { Some(condition) } else { condition.negated() }) else { return false };
    let (condition, limit) = if rhs == value { (condition.swapped(), lhs) } else { (condition, rhs) };
    let is_within = function.as_constant(limit).is_some_and(fits);
    (lhs == value || rhs == value)
        && match condition {
            Condition::SignedLess => step == 1 || step > 0 && is_within,
            Condition::SignedGreater => step == -1 || step < 0 && is_within,
            Condition::SignedLessEqual => step > 0 && is_within,
            Condition::SignedGreaterEqual => step < 0 && is_within,
            _ => false,
        }
}
