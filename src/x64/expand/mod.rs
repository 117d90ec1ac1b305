//! Writes allocated machine operations as instructions, node by node, and the jumps between the nodes.
//!
//! Where a jump would lead to a loop's test, a return or a dispatch through a table, that code is repeated instead.

mod calls;
mod convert;
mod moves;
mod operations;
mod simd;
mod template;
mod tracker;
mod x87;

use self::tracker::Event;
pub use self::tracker::Tracker;
use super::Settings;
use super::assembler::{Alu, Assembler, Cc, Label, Memory, Size, opcodes};
use super::frame::Frame;
use super::machine::{Callee, Flags, Machine, Op};
use super::placement::{Content, Ending, NodeId, Placement};
use crate::base::{Budget, Position};
use crate::ir::SymbolId;
use crate::obj::Unwind;
use crate::regalloc::{Allocation, PlacedOperands, Reg};

/// The longest way to a dispatch that is repeated, in nodes and in operations.
const DISPATCH_NODES: Budget<usize> = Budget::new(3, 1..=30);
const DISPATCH_SIZE: Budget<u32> = Budget::new(16, 1..=400);
/// The most padding before a loop.
const LOOP_PADDING: u8 = 10;

struct Expander<'a, 'b> {
    machine: &'a Machine,
    allocation: &'a Allocation,
    frame: &'a Frame,
    placement: &'a Placement,
    settings: &'a Settings,
    assembler: &'a mut Assembler<'b>,
    /// The operation being written.
    inst: usize,
    operands: PlacedOperands<'a>,
    /// Whether the frame exists here.
    is_framed: bool,
    /// The register that the last instruction computed, if it set the zero flag by it.
    zero_flag: Option<(Reg, Size)>,
    shared_epilogue: Option<Label>,
    /// They are written after everything else.
    traps: Vec<Trap>,
    sites: calls::Sites,
    /// How many more operations may be repeated for the sake of dispatches.
    budget: usize,
    tracker: Option<Box<Tracker<'a>>>,
}

/// Where a failed check leads.
struct Trap {
    label: Label,
    position: Position,
    is_framed: bool,
    handler: Option<SymbolId>,
}

/// Each node has two labels: one for its code, and one for the prologue before that.
fn label(node: NodeId, is_before_prologue: bool) -> Label {
    Label::new(2 * node.index() + usize::from(is_before_prologue))
}

pub fn expand(
    machine: &Machine,
    allocation: &Allocation,
    frame: &Frame,
    placement: &Placement,
    settings: &Settings,
    tracker: Option<Box<Tracker>>,
    assembler: &mut Assembler,
) {
    assembler.new_labels(2 * placement.nodes.len());
    assembler.jump_tables().resize(machine.jump_tables.len(), label(NodeId::ENTRY, false));
    let mut expander = Expander {
        machine,
        allocation,
        frame,
        placement,
        settings,
        assembler,
        inst: 0,
        operands: PlacedOperands::default(),
        is_framed: false,
        zero_flag: None,
        shared_epilogue: None,
        traps: Vec::new(),
        sites: calls::Sites::default(),
        budget: machine.program.insts.len(),
        tracker,
    };
    expander.track(Event::Start);
    let start = (!machine.call_sites.is_empty()).then(|| expander.label_here());
    for (index, &node) in placement.order.iter().enumerate() {
        expander.open(node);
        expander.trace(node, placement.order.get(index + 1).copied());
    }
    for Trap { label, position, is_framed, handler } in std::mem::take(&mut expander.traps) {
        expander.track(Event::Forget);
        expander.switch_frame(is_framed);
        expander.assembler.bind(label);
        expander.locate(position);
        handler.into_iter().for_each(|handler| expander.call(Callee::Symbol(handler), 0, None, None));
        expander.assembler.bare(&opcodes::UD2);
    }
    start.into_iter().for_each(|start| expander.write_exception_table(start));
    if let Some(tracker) = expander.tracker {
        expander.assembler.coverage = Some(Box::new(tracker.finish(expander.assembler)));
    }
}

impl Expander<'_, '_> {
    #[inline(always)]
    fn track(&mut self, event: Event) {
        if let Some(tracker) = &mut self.tracker {
            tracker.note(event, self.assembler);
        }
    }

    fn locate(&mut self, position: Position) {
        if self.settings.positions {
            self.track(Event::Locate(position));
            self.assembler.locate(position);
        }
    }

    fn switch_frame(&mut self, is_framed: bool) {
        if std::mem::replace(&mut self.is_framed, is_framed) != is_framed {
            self.frame.describe(self.assembler, is_framed);
        }
    }

    fn open(&mut self, id: NodeId) {
        let node = &self.placement.nodes[id];
        self.track(if node.has_prologue { Event::Forget } else { Event::Enter(node.content) });
        self.switch_frame(node.is_framed && !node.has_prologue);
        if node.has_prologue {
            self.assembler.bind(label(id, true));
            self.frame.prologue(self.assembler);
            self.is_framed = true;
        }
        if node.is_aligned {
            self.assembler.align(LOOP_PADDING);
        }
        self.assembler.bind(label(id, false));
        self.zero_flag = None;
    }

    fn label_of(&self, target: NodeId) -> Label {
        label(target, self.placement.nodes[target].is_framed && !self.is_framed)
    }

    /// Writes a node, and whatever is repeated after it. `next` is the node that comes after that.
    fn trace(&mut self, first: NodeId, next: Option<NodeId>) {
        let next = next.filter(|&next| !(self.is_framed && self.placement.nodes[next].has_prologue));
        let (mut node, mut to_repeat) = (first, 0);
        loop {
            let is_jump = self.placement.nodes[node].ending == Ending::Jump;
            let Some(target) = self.write_node(node, next, to_repeat > 0) else { return };
            if Some(target) == next {
                return;
            }
            if node == first && to_repeat == 0 && is_jump {
                to_repeat = self.worth_repeating(first, target);
            } else {
                to_repeat = to_repeat.saturating_sub(1);
            }
            if to_repeat == 0 || self.placement.nodes[target].is_framed != self.is_framed {
                return self.assembler.jump(self.label_of(target));
            }
            node = target;
        }
    }

    /// How many nodes, from `target` on along the likeliest links, should stand in for a jump.
    fn worth_repeating(&mut self, from: NodeId, target: NodeId) -> usize {
        let (placement, settings) = (self.placement, self.settings);
        let (frequency, size) = (placement.nodes[from].frequency, placement.nodes[target].size);
        if settings.optimize
            && !self.machine.jump_tables.is_empty()
            && frequency * 1000.0 > placement.nodes[target].frequency
        {
            let mut total = 0;
            let way = std::iter::successors(Some(target), |&node| placement.likeliest(node));
            for (count, node) in way.take(DISPATCH_NODES.get()).enumerate() {
                total += placement.nodes[node].size + 1;
                if total <= DISPATCH_SIZE.get()
                    && self.budget >= total as usize
                    && placement.nodes[node].ending == Ending::JumpTable
                {
                    self.budget -= total as usize;
                    return count + 1;
                }
            }
        }
        let is_worth_it = match placement.nodes[target].ending {
            Ending::Return if settings.optimize && frequency > 0.1 => size <= 3,
            Ending::Return => settings.optimize && size == 0 && (!self.is_framed || self.frame.epilogue_size <= 2),
            _ => placement.nodes[target].is_short_test && frequency * 4.0 > placement.nodes[target].frequency,
        };
        usize::from(is_worth_it)
    }

    /// Writes a node up to its last, unconditional jump, and gives that jump's target.
    fn write_node(&mut self, node: NodeId, next: Option<NodeId>, is_repeat: bool) -> Option<NodeId> {
        let (program, links) = (&self.machine.program, self.placement.links_of(node));
        self.track(Event::Enter(self.placement.nodes[node].content));
        let block = match self.placement.nodes[node].content {
            Content::Edge(edge) => {
                let from = &program.blocks[program.edges[edge as usize].from];
                self.locate(self.machine.positions[from.insts.end as usize - 1]);
                self.edits(self.allocation.edits_on(edge as usize));
                return Some(links[0].to);
            }
            Content::Block(block) => &program.blocks[block],
        };
        let last = block.insts.end as usize - 1;
        for inst in block.insts.start as usize + 1..last {
            self.prepare(inst);
            self.operation(self.machine.op(inst));
        }
        self.prepare(last);
        match *self.machine.op(last) {
            Op::Jump => {
                self.edits(self.allocation.edits_on(block.edges.start as usize));
                return Some(links[0].to);
            }
            Op::Branch { ref test } => {
                self.test(test);
                let onward = links[..2].iter().position(|link| Some(link.to) == next).unwrap_or_else(|| {
                    let likeliest = usize::from(self.placement.likeliest(node) != Some(links[0].to));
                    if is_repeat && !self.placement.nodes[node].is_short_test { likeliest } else { 1 - likeliest }
                });
                self.jump_if(
                    if onward == 1 { test.flags } else { test.flags.negated() },
                    self.label_of(links[1 - onward].to),
                );
                return Some(links[onward].to);
            }
            Op::JumpTable { index, table, first, len, is_checked } => {
                let (index, table) = (self.register(index), self.register(table));
                if is_checked {
                    self.assembler.alu_immediate(Alu::Compare, Size::Qword, index, len as i32);
                    self.assembler.jump_if(Cc::AboveEqual, self.label_of(links[0].to));
                }
                self.assembler.unary(&opcodes::JMP_INDIRECT, Size::Qword, Memory::indexed(table, index, 3));
                for entry in (first as usize..(first + len) as usize).filter(|_| !is_repeat) {
                    self.assembler.jump_tables()[entry] =
                        self.label_of(links[self.machine.jump_tables[entry] as usize].to);
                }
            }
            Op::Return => {
                self.clear_upper_halves();
                self.write_return(self.placement.nodes[node].frequency);
            }
            Op::Invoke { callee, popped, site } => {
                self.zero_flag = None;
                self.call(callee, popped, Some(site), Some(self.label_of(links[1].to)));
                return Some(links[0].to);
            }
            Op::TailCall { callee, staged, shift, forwards } => self.tail_call(callee, staged, shift, forwards),
            Op::Trap => self.assembler.bare(&opcodes::UD2),
            ref op => unreachable!("{op:?} ends no block"),
        }
        None
    }

    /// Writes the moves before an operation, and makes it the current one.
    #[inline(always)]
    fn prepare(&mut self, inst: usize) {
        let (program, allocation) = (&self.machine.program, self.allocation);
        if self.settings.positions {
            self.locate(self.machine.positions[inst]);
        }
        if allocation.count_edits_before(inst..inst + 1) > 0 {
            self.edits(allocation.edits_before(inst..inst + 1));
        }
        (self.inst, self.operands) = (inst, allocation.operands(program, &program.insts[inst]));
        self.track(Event::Inst(inst));
    }

    fn jump_if(&mut self, flags: Flags, target: Label) {
        match flags {
            Flags::One(cc) => self.assembler.jump_if(cc, target),
            Flags::FloatNotEqual => {
                [Cc::NotEqual, Cc::Parity].into_iter().for_each(|cc| self.assembler.jump_if(cc, target))
            }
            Flags::FloatEqual => {
                let unordered = self.assembler.new_label();
                self.assembler.jump_if(Cc::Parity, unordered);
                self.assembler.jump_if(Cc::Equal, target);
                self.assembler.bind(unordered);
            }
        }
    }

    fn write_return(&mut self, frequency: f32) {
        let is_hot = frequency > 0.1;
        if self.is_framed && self.settings.optimize && self.frame.epilogue_size > 5 {
            match self.shared_epilogue {
                Some(shared) if !is_hot => return self.assembler.jump(shared),
                _ => {
                    let shared = *self.shared_epilogue.insert(self.assembler.new_label());
                    self.assembler.bind(shared);
                }
            }
        }
        let popped = self.machine.needs.popped;
        self.leave(|assembler| assembler.ret(popped));
    }

    /// Takes down the frame, if there is one, for the sake of one last instruction.
    fn leave(&mut self, last: impl FnOnce(&mut Assembler)) {
        if !self.is_framed || self.frame.epilogue_size == 1 {
            return last(self.assembler);
        }
        self.assembler.unwind(Unwind::RememberState);
        self.frame.epilogue(self.assembler);
        last(self.assembler);
        self.assembler.unwind(Unwind::RestoreState);
    }
}
