//! Follows a value back to the constants that it can be, through slots and joins. That is how a syscall's number is found.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Cfg;
use crate::base::BitSet;
use crate::ir::{Block, Function, Inst, Module, SlotId, SymbolId, UnaryOp, Value, evaluate};

/// What the low half of a value can be.
#[derive(Default)]
pub struct Traced {
    pub constants: Vec<u32>,
    /// The indices of the function's parameters that it may come from.
    pub params: Vec<usize>,
    /// It may be anything.
    pub is_open: bool,
}

/// A function, with what it takes to follow its values back to their constants.
pub struct Tracer<'a> {
    pub function: &'a Function,
    pub cfg: Cfg,
    /// Made when the first number is not plainly a constant.
    flow: Option<Flow>,
    /// How many more steps the searches in this function may take.
    budget: usize,
}

struct Flow {
    /// The block of each parameter and load, and its index there.
    homes: FxHashMap<Value, (Block, usize)>,
    /// Slots that something may change other than by a store that names them.
    escaped: BitSet<SlotId>,
}

/// A step of the search for a number's sources.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Value(Value),
    /// The four bytes at an offset in a slot, before an instruction of a block.
    Memory {
        slot: SlotId,
        offset: i64,
        block: Block,
        before: usize,
    },
}

impl<'a> Tracer<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self { function, cfg: Cfg::new(function), flow: None, budget: (1 << 20) + 16 * function.value_count() }
    }

    /// The kernel entries that control can reach.
    pub fn syscalls(&self) -> Vec<Value> {
        let values = self.cfg.order().iter().flat_map(|&block| &self.function[block].insts);
        values.copied().filter(|&value| matches!(self.function[value], Inst::Syscall { .. })).collect()
    }

    /// The constants that the low half of a value is known to be on some path, each once. It may also be others.
    pub fn constants(&mut self, value: Value) -> Vec<u32> {
        let mut constants = self.trace(vec![value]).constants;
        constants.sort_unstable();
        constants.dedup();
        constants
    }

    pub fn trace(&mut self, values: Vec<Value>) -> Traced {
        let (function, cfg) = (self.function, &self.cfg);
        let mut numbers = Traced::default();
        let mut seen = FxHashSet::default();
        let mut pending: Vec<_> = values.into_iter().map(Source::Value).collect();
        while let Some(source) = pending.pop() {
            if let Source::Value(value) = source
                && let Some(constant) = fold(function, value, 6)
            {
                numbers.constants.push(constant as u32);
            } else if seen.insert(source) {
                let flow = self.flow.get_or_insert_with(|| Flow::new(function, cfg));
                let before = pending.len();
                let is_known =
                    self.budget > 0 && flow.step(function, cfg, source, &mut pending, &mut numbers).is_some();
                numbers.is_open |= !is_known;
                self.budget = self.budget.saturating_sub(1 + pending.len() - before);
            }
        }
        numbers
    }
}

/// The constants that some values are seen to be, in their functions or by way of direct calls. They may be others too.
pub fn constants_through_calls(module: &Module, values: impl Iterator<Item = (SymbolId, Value)>) -> Vec<u32> {
    let mut tracers = FxHashMap::default();
    let mut ask = |(id, value): (SymbolId, Value)| {
        let function = module.symbols[id].function().expect("a value is in a function");
        (id, tracers.entry(id).or_insert_with(|| Tracer::new(function)).trace(vec![value]))
    };
    let mut pending: Vec<_> = values.map(&mut ask).collect();
    let callers = LazyCell::new(|| {
        let mut callers: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (id, function) in module.functions() {
            for &value in Cfg::new(function).order().iter().flat_map(|&block| &function[block].insts) {
                if let Inst::Call { callee, args, .. } = function[value]
                    && let Inst::Address { symbol, offset: 0 } = function[callee]
                {
                    callers.entry(symbol).or_default().push((id, &function[args]));
                }
            }
        }
        callers
    });
    let (mut constants, mut asked) = (Vec::new(), FxHashSet::default());
    while let Some((id, traced)) = pending.pop() {
        constants.extend(traced.constants);
        for param in traced.params.into_iter().filter(|&param| asked.insert((id, param))) {
            let calls = callers.get(&id).into_iter().flatten();
            pending.extend(calls.filter_map(|&(caller, args)| Some(ask((caller, *args.get(param)?)))));
        }
    }
    constants
}

/// The value of a small expression of constants.
fn fold(function: &Function, value: Value, depth: u32) -> Option<u64> {
    let operand = |value| fold(function, value, depth.checked_sub(1)?);
    match function[value] {
        Inst::Const { bits, .. } => Some(bits),
        Inst::Unary { op, ty, arg } if !ty.is_wide() => Some(evaluate::unary(op, ty, operand(arg)?)),
        Inst::Binary { op, ty, lhs, rhs, .. } => evaluate::binary(op, ty, operand(lhs)?, operand(rhs)?),
        _ => None,
    }
}

/// The slot and offset that a load or store names outright.
fn slot_place(function: &Function, address: Value, offset: i32) -> Option<(SlotId, i64)> {
    match function[address] {
        Inst::SlotAddress { slot, offset: base } => Some((slot, i64::from(base) + i64::from(offset))),
        _ => None,
    }
}

impl Flow {
    fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut homes = FxHashMap::default();
        let mut escaped = BitSet::new(function.slots.len());
        let mut escape = |operand: Value| {
            if let Inst::SlotAddress { slot, .. } = function[operand] {
                escaped.insert(slot);
            }
        };
        for &block in cfg.order() {
            homes.extend(function[block].params.iter().enumerate().map(|(index, &param)| (param, (block, index))));
            for (index, &value) in function[block].insts.iter().enumerate() {
                match function[value] {
                    Inst::Load { .. } => _ = homes.insert(value, (block, index)),
                    Inst::Store { value: stored, .. } => escape(stored),
                    _ => function.for_each_operand(value, &mut escape),
                }
            }
            function.for_each_terminator_operand(block, &mut escape);
        }
        // A second return from setjmp is an edge that the graph does not show.
        if function.calls_setjmp() {
            function.slots.indices().for_each(|slot| _ = escaped.insert(slot));
        }
        Self { homes, escaped }
    }

    /// Adds where a source gets its value from, or gives `None` if that is not known.
    fn step(
        &self,
        function: &Function,
        cfg: &Cfg,
        source: Source,
        pending: &mut Vec<Source>,
        numbers: &mut Traced,
    ) -> Option<()> {
        match source {
            Source::Value(value) => match function[value] {
                // These leave the low half alone.
                Inst::Unary {
                    op: UnaryOp::Copy | UnaryOp::Truncate | UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32,
                    arg,
                    ..
                } => {
                    pending.push(Source::Value(arg));
                }
                Inst::Select { if_true, if_false, .. } => pending.extend([if_true, if_false].map(Source::Value)),
                Inst::Param { .. } => match self.homes[&value] {
                    (Block::ENTRY, index) => numbers.params.push(index),
                    (block, index) => {
                        let edges = cfg.predecessors(block).iter().map(|predecessor| predecessor.edge(function));
                        pending.extend(edges.map(|edge| Source::Value(function[edge.args][index])));
                    }
                },
                Inst::Load { cell, address, offset, .. } if cell.bytes() >= 4 => {
                    let (slot, offset) =
                        slot_place(function, address, offset).filter(|&(slot, _)| !self.escaped.contains(slot))?;
                    let (block, before) = self.homes[&value];
                    pending.push(Source::Memory { slot, offset, block, before });
                }
                _ => return None,
            },
            Source::Memory { block: Block::ENTRY, before: 0, .. } => return None,
            Source::Memory { slot, offset, block, before: 0 } => {
                let at_end = |block: Block| Source::Memory { slot, offset, block, before: function[block].insts.len() };
                pending.extend(cfg.predecessors(block).iter().map(|predecessor| at_end(predecessor.block)));
            }
            Source::Memory { slot, offset, block, before } => {
                let earlier = Source::Memory { slot, offset, block, before: before - 1 };
                let Inst::Store { cell, value, address, offset: extra, .. } =
                    function[function[block].insts[before - 1]]
                else {
                    pending.push(earlier);
                    return Some(());
                };
                match slot_place(function, address, extra).filter(|&(stored, _)| stored == slot) {
                    Some((_, at)) if at == offset && cell.bytes() >= 4 => pending.push(Source::Value(value)),
                    Some((_, at)) if at < offset + 4 && offset < at + i64::from(cell.bytes()) => return None,
                    _ => pending.push(earlier),
                }
            }
        }
        Some(())
    }
}
