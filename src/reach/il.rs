//! What a symbol of IL refers to, and which numbers its syscalls can have.
//!
//! The IR is as it was read, so the answer is the same for every level of optimization.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};
use syscalls::x86_64::Sysno;

use super::embedded::{numbers_in_data, numbers_in_template};
use super::explore::{How, Site};
use super::unlinked::{Contents, Link, Target};
use crate::analysis::Cfg;
use crate::asm::Instance;
use crate::base::BitSet;
use crate::ir::{
    AbiType, Block, DataItem, Definition, Function, Inst, Module, Section, Signature, SlotId, Stub, Symbol, SymbolId,
    UnaryOp, Value, evaluate,
};
use crate::scan::x86::ARGUMENT_REGISTERS;
use crate::scan::{Origins, Place};

fn link(symbol: SymbolId, offset: i64, how: How) -> Link {
    Link { target: Target::Il(symbol), offset, how }
}

/// For a definition that is not a function.
pub(super) fn contents(symbol: &Symbol) -> Contents {
    let mut contents = Contents::default();
    match symbol.definition {
        Definition::Data(ref data) => {
            if symbol.section.as_ref().is_some_and(Section::is_executable) {
                contents.numbers = numbers_in_data(data);
            }
            for item in &data.items {
                if let DataItem::Address { symbol, offset, .. } | DataItem::Relative { symbol, offset, .. } = *item {
                    contents.links.push(link(symbol, offset, How::Hold(None)));
                }
            }
        }
        Definition::Alias { target, offset } => contents.links.push(link(target, offset, How::Hold(None))),
        Definition::Stub(Stub::Entry { start } | Stub::Indirect { resolver: start }) => {
            contents.links.push(link(start, 0, How::Call(None)))
        }
        Definition::Stub(Stub::SyscallThunk { .. }) => contents.numbers.is_open = true,
        Definition::Stub(Stub::Capture | Stub::Land | Stub::Switch) => {}
        Definition::Stub(Stub::Clone) => contents.numbers.constants.push(Sysno::clone as u32),
        Definition::Stub(Stub::SignalReturn) => contents.numbers.constants.push(Sysno::rt_sigreturn as u32),
        Definition::Stub(Stub::ThreadAddress { variable, look_up }) => {
            contents.links.extend([link(variable, 0, How::Hold(None)), link(look_up, 0, How::Call(None))])
        }
        Definition::Assembly(ref own) => {
            contents.numbers = numbers_in_template(Ok(Instance::of_module(own)));
            contents.links.extend(own.symbols.iter().map(|&symbol| link(symbol, 0, How::Hold(None))));
        }
        Definition::Label { owner } => contents.links.push(link(owner, 0, How::Hold(None))),
        Definition::Function(_) | Definition::Undefined => {}
    }
    contents
}

/// The register of each parameter, as far as that can be told without classifying an aggregate.
fn registers(signature: &Signature) -> impl Iterator<Item = (usize, u8)> {
    let is_scalar = |ty: &AbiType| !matches!(ty, AbiType::Aggregate(_));
    let known = if signature.results.iter().all(is_scalar) { &signature.params[..] } else { &[] };
    let params = known.iter().take_while(move |ty| is_scalar(ty)).enumerate();
    let integers = params.filter(|(_, ty)| **ty != AbiType::Environment && ty.ty().is_integer());
    // The upper bits of a narrow one are unspecified.
    let whole = integers.zip(ARGUMENT_REGISTERS).filter(|((_, ty), _)| matches!(ty, AbiType::Scalar(_)));
    whole.map(|((index, _), register)| (index, register))
}

/// A function, with what it takes to follow its values back to their constants.
pub struct Body<'a> {
    function: &'a Function,
    cfg: Cfg,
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

impl<'a> Body<'a> {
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
        let mut constants = self.numbers(vec![value]).constants;
        constants.sort_unstable();
        constants.dedup();
        constants
    }

    pub(super) fn contents(&mut self) -> Contents {
        let function = self.function;
        let mut contents = Contents::default();
        let (mut numbers, mut in_templates) = (Vec::new(), Origins::default());
        let mut mention = |operand: Value, how| {
            if let Inst::Address { symbol, offset } | Inst::ThreadAddress { symbol, offset } = function[operand] {
                contents.links.push(link(symbol, offset, how));
            }
        };
        for &block in self.cfg.order() {
            for &value in &function[block].insts {
                match function[value] {
                    Inst::Call { callee, args, .. } => {
                        mention(callee, How::Call(Some(value.index())));
                        function[args].iter().for_each(|&argument| mention(argument, How::Hold(None)));
                    }
                    _ => function.for_each_operand(value, |operand| mention(operand, How::Hold(None))),
                }
                if let Inst::Syscall { args, .. } = function[value] {
                    numbers.push(function[args][0]);
                } else if let Inst::Assembly { .. } = function[value] {
                    in_templates.add(numbers_in_template(Instance::sample(function, value)));
                }
            }
            function.for_each_terminator_operand(block, |operand| mention(operand, How::Hold(None)));
        }
        // An address that no instruction has as an operand is used in some other way, as a personality routine is.
        let mut operands = BitSet::new(function.value_count());
        for (block, data) in function.blocks.entries() {
            data.insts.iter().for_each(|&value| function.for_each_operand(value, |it| _ = operands.insert(it)));
            function.for_each_terminator_operand(block, |it| _ = operands.insert(it));
        }
        function.leaves().filter(|&leaf| !operands.contains(leaf)).for_each(|leaf| mention(leaf, How::Hold(None)));
        contents.numbers = self.numbers(numbers);
        contents.numbers.add(in_templates);
        contents
    }

    /// What a call passes in a place.
    pub(super) fn argument(&mut self, call: Site, place: Place) -> Origins {
        let function = self.function;
        let Inst::Call { args, signature, .. } = function[Value::new(call)] else { return Origins::open() };
        match registers(&function[signature]).find(|&(_, holder)| Place::Register(holder) == place) {
            Some((index, _)) => self.numbers(vec![function[args][index]]),
            None => Origins::open(),
        }
    }

    fn numbers(&mut self, values: Vec<Value>) -> Origins {
        let (function, cfg) = (self.function, &self.cfg);
        let mut numbers = Origins::default();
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
    let mut bodies = FxHashMap::default();
    let mut ask = |id: SymbolId, question: &dyn Fn(&mut Body) -> Origins| {
        let function = module.symbols[id].function().expect("a value is in a function");
        (id, question(bodies.entry(id).or_insert_with(|| Body::new(function))))
    };
    let mut pending: Vec<_> = values.map(|(id, value)| ask(id, &|body| body.numbers(vec![value]))).collect();
    let callers = LazyCell::new(|| {
        let mut callers: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (id, function) in module.functions() {
            for &value in Cfg::new(function).order().iter().flat_map(|&block| &function[block].insts) {
                if let Inst::Call { callee, .. } = function[value]
                    && let Inst::Address { symbol, offset: 0 } = function[callee]
                {
                    callers.entry(symbol).or_default().push((id, value.index()));
                }
            }
        }
        callers
    });
    let (mut constants, mut asked) = (Vec::new(), FxHashSet::default());
    while let Some((id, origins)) = pending.pop() {
        constants.extend(origins.constants);
        for (_, place) in origins.incoming.into_iter().filter(|&question| asked.insert((id, question))) {
            let calls = callers.get(&id).into_iter().flatten();
            pending.extend(calls.map(|&(caller, call)| ask(caller, &|body| body.argument(call, place))));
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
        numbers: &mut Origins,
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
                    (Block::ENTRY, index) => {
                        numbers.incoming.push((
                            0,
                            Place::Register(registers(&function.signature).find(|&(param, _)| param == index)?.1),
                        ));
                    }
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
