//! Finds the objects that a function keeps to itself.
//!
//! A slot, or what a `noalias` parameter points to, is *private* if its address is only displaced, compared, passed from
//! block to block, and used by plain loads, stores and blits. No other pointer and no call can then reach it. If it is also
//! passed to calls that do not keep it, it is *lent*: calls may change it, but still no other pointer can.

use crate::base::{BitSet, IndexVec};
use crate::ir::{BinaryOp, Block, Function, Inst, Ordering, SlotId, Type, UnaryOp, Value};

/// An object that no other name reaches until the function gives its address away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Local {
    Slot(SlotId),
    /// What the `noalias` parameter of this index points to.
    Parameter(u8),
}

/// What a function does with the addresses that it is given.
#[derive(Clone, Copy, Debug, Default)]
pub struct Borrowing {
    /// A bit for each of the first parameters of which no copy outlives the call, except as `returned`.
    pub borrowed: u32,
    /// The parameter that it always gives back as its first result.
    pub returned: Option<u8>,
}

impl Borrowing {
    /// `calls` says the same of each of the function's calls.
    pub fn of(function: &Function, blocks: &[Block], calls: &dyn Fn(Value) -> Borrowing) -> Self {
        let params = &function[Block::ENTRY].params;
        let ends = blocks.iter().map(|&block| &function[block].terminator).filter(|it| it.returns());
        let mut results = ends.map(|terminator| function[terminator.list()].first());
        let sole = results.next().flatten().filter(|&first| results.all(|other| other == Some(first)));
        let returned = params.iter().take(32).position(|param| Some(param) == sole).map(|index| index as u8);
        let pointers = params.iter().zip(0..32).filter(|&(&param, _)| function.type_of(param) == Type::I64);
        let followed = pointers.fold(0, |all, (_, index)| all | 1 << index);
        let escapes = Escapes::find(function, blocks, (followed, false), returned.is_some(), calls);
        Self { borrowed: escapes.map_or(0, |escapes| followed & !escapes.captured.parameters), returned }
    }
}

struct LocalSet {
    slots: BitSet<SlotId>,
    parameters: u32,
}

impl LocalSet {
    #[inline]
    fn insert(&mut self, local: Option<Local>) {
        match local {
            Some(Local::Slot(slot)) => _ = self.slots.insert(slot),
            Some(Local::Parameter(index)) => self.parameters |= 1 << index,
            None => {}
        }
    }

    #[inline]
    fn contains(&self, local: Local) -> bool {
        match local {
            Local::Slot(slot) => self.slots.has(slot),
            Local::Parameter(index) => self.parameters >> index & 1 != 0,
        }
    }
}

pub struct Escapes {
    /// What each value is derived from. Of an object that is not captured, it is sure to point into it, and no other value does.
    origins: IndexVec<Value, Option<Local>>,
    /// What a subtraction went into. An address plus one of these may be a distance, which can index any object.
    differences: BitSet<Value>,
    slot_count: usize,
    captured: LocalSet,
    lent: LocalSet,
}

impl Escapes {
    /// `blocks` must be in reverse postorder. `None` if every object is captured.
    pub fn new(function: &Function, blocks: &[Block], calls: &dyn Fn(Value) -> Borrowing) -> Option<Self> {
        Self::find(function, blocks, (function.signature.no_alias, true), false, calls)
    }

    /// Follows the parameters with a bit in `followed`, and perhaps the slots. With `may_return`, a first result is no escape.
    fn find(
        function: &Function,
        blocks: &[Block],
        (followed, follows_slots): (u32, bool),
        may_return: bool,
        calls: &dyn Fn(Value) -> Borrowing,
    ) -> Option<Self> {
        let slots = function.slots.entries().filter(|(_, slot)| follows_slots && slot.size > 0);
        let mut in_doubt = slots.map(|(id, _)| id).peekable();
        if followed == 0 {
            in_doubt.peek()?;
        }
        let (origins, slot_count) = (IndexVec::filled(None, function.value_count()), function.slots.len());
        let [captured, lent] = [(); 2].map(|()| LocalSet { slots: BitSet::new(slot_count), parameters: 0 });
        let differences = BitSet::new(function.value_count());
        let mut escapes = Self { origins, differences, slot_count, captured, lent };
        for (&param, index) in function[Block::ENTRY].params.iter().zip(0..32) {
            escapes.origins[param] = (followed >> index & 1 != 0).then_some(Local::Parameter(index));
        }
        for leaf in function.leaves().filter(|_| follows_slots) {
            if let Inst::SlotAddress { slot, .. } = function[leaf] {
                escapes.origins[leaf] = Some(Local::Slot(slot));
            }
        }
        let mut entered = BitSet::new(function.blocks.len());
        for &block in blocks {
            function[block].insts.iter().for_each(|&value| escapes.visit(function, value, calls));
            let terminator = &function[block].terminator;
            let results = function[terminator.list()].iter().skip(usize::from(may_return && terminator.returns()));
            let tail_call = function.ending_call(block).filter(|_| terminator.returns());
            terminator.selector().iter().chain(results).chain(&tail_call).for_each(|&it| escapes.escape(it));
            for edge in terminator.edges() {
                // The first edge decides what a parameter is derived from, and the others must agree.
                let is_first = entered.insert(edge.block);
                for (&param, &arg) in function[edge.block].params.iter().zip(&function[edge.args]) {
                    if escapes.differences.has(arg) {
                        escapes.differences.insert(param);
                    }
                    if is_first {
                        escapes.origins[param] = escapes.origins[arg];
                    } else if escapes.origins[param] != escapes.origins[arg] {
                        [param, arg].into_iter().for_each(|value| escapes.escape(value));
                    }
                }
            }
            while in_doubt.next_if(|&slot| escapes.captured.slots.contains(slot)).is_some() {}
            if followed & !escapes.captured.parameters == 0 {
                in_doubt.peek()?;
            }
        }
        Some(escapes)
    }

    #[inline]
    fn visit(&mut self, function: &Function, value: Value, calls: &dyn Fn(Value) -> Borrowing) {
        match function[value] {
            Inst::Load { ordering: Ordering::Plain, .. } | Inst::Blit { .. } | Inst::Compare { .. } => {}
            Inst::Result { .. } => {}
            Inst::Store { ordering: Ordering::Plain, value, .. } => self.escape(value),
            inst if self.is_difference(function, inst) => {
                self.differences.insert(value);
                function.for_each_operand(value, |operand| self.escape(operand));
            }
            Inst::Binary { op: BinaryOp::Add | BinaryOp::Sub, lhs, rhs, .. } if self.origins[rhs].is_none() => {
                self.origins[value] = self.origins[lhs]
            }
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if self.origins[lhs].is_none() => {
                self.origins[value] = self.origins[rhs]
            }
            Inst::Call { callee, args, .. } if function[args].iter().any(|&arg| self.origins[arg].is_some()) => {
                let Borrowing { borrowed, returned } = calls(value);
                self.escape(callee);
                for (&arg, index) in function[args].iter().zip(0..) {
                    let is_borrowed = borrowed.unbounded_shr(index) & 1 != 0;
                    if is_borrowed { &mut self.lent } else { &mut self.captured }.insert(self.origins[arg]);
                }
                self.origins[value] = returned.and_then(|index| self.origins[function[args][usize::from(index)]]);
            }
            _ => function.for_each_operand(value, |operand| self.escape(operand)),
        }
    }

    #[inline]
    fn is_difference(&self, function: &Function, inst: Inst) -> bool {
        match inst {
            Inst::Binary { op: BinaryOp::Sub, lhs, rhs, .. } => {
                function.as_constant(rhs).is_none() || self.differences.has(lhs)
            }
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } => self.differences.has(lhs) || self.differences.has(rhs),
            Inst::Binary { op: BinaryOp::Xor, rhs, .. } => function.as_constant(rhs) == Some(u64::MAX),
            _ => matches!(inst, Inst::Unary { op: UnaryOp::Negate, .. }),
        }
    }

    #[inline]
    fn escape(&mut self, value: Value) {
        self.captured.insert(self.origins[value]);
    }

    /// Whether pointers that are not derived from it may reach it.
    #[inline]
    pub fn is_captured(&self, local: Local) -> bool {
        matches!(local, Local::Slot(slot) if slot.index() >= self.slot_count) || self.captured.contains(local)
    }

    #[inline]
    pub fn is_private(&self, local: Local) -> bool {
        !self.is_captured(local) && !self.lent.contains(local)
    }

    /// What a value is derived from, or `None` for an instruction that is newer than the analysis.
    #[inline]
    pub fn origin(&self, function: &Function, value: Value) -> Option<Option<Local>> {
        match function[value] {
            Inst::SlotAddress { slot, .. } => Some(Some(Local::Slot(slot))),
            inst => self.origins.get(value.index()).copied().or(inst.is_leaf().then_some(None)),
        }
    }
}
