//! Instruction selection: from IR to machine operations on virtual registers.
//!
//! Blocks and instructions are visited last to first, so every use is seen before its definition. A use either absorbs
//! the definition (as an address, a memory operand or a test) or asks for it in a virtual register, and an instruction
//! without effects that nobody asked for is skipped.
//!
//! The upper half of a register that holds an `I32` is unspecified, except where [`survey`] knows it to be zero.

mod arithmetic;
mod bits;
mod call;
mod condition;
mod frame;
mod memory;
mod operands;
mod overflow;
mod special;
mod survey;
mod switch;
mod tail_call;
mod template;
mod vector;
mod x87;

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Settings;
use super::abi::{Convention, class_of};
use super::machine::{Constant, FrameNeeds, Machine, Op, Visitor};
use super::registers::{ALLOCATABLE, CALLEE_SAVED, CYCLE_SCRATCH, RBP};
use crate::analysis::{Cfg, Dominators, Loops, Predecessor, Profile};
use crate::base::{IndexVec, Position, Result};
use crate::ir::{self, Attribute, Effect, Features, Function, Inst, List, Module, Terminator, Type, Value, Wide};
use crate::regalloc::{self, BlockId, Class, LoopSpan, Operand, Origin, RegSet, Role, Span, VReg, VRegInfo};
use survey::Survey;

type Operands = SmallVec<[Operand; 8]>;

/// A block that an edge leads to: one of the function's, or with a greater index, one that selection adds.
type Target = ir::Block;

/// An edge whose target has no number yet.
#[derive(Clone, Copy)]
struct Exit {
    target: Target,
    args: Span,
    frequency: f32,
}

/// What is known of a block before it has its number.
#[derive(Clone, Copy, Default)]
struct Plan {
    frequency: f32,
    exits: Span,
    id: Option<BlockId>,
}

/// Selection's memory, reused from function to function.
#[derive(Default)]
pub struct Workspace {
    cfg: Cfg,
    dominators: Dominators,
    loops: Loops,
    profile: Profile,
    survey: Survey,
    vregs: IndexVec<Value, Option<VReg>>,
    wide_constants: FxHashMap<(Type, Wide), VReg>,
    /// From the last block to the first, each with the number of operations in those before it here and in itself.
    labels: Vec<(Target, u32)>,
    plans: IndexVec<Target, Plan>,
    exits: Vec<Exit>,
    /// The arguments of the terminator that is being emitted.
    args: Vec<Operand>,
}

struct Selector<'a> {
    module: &'a Module,
    function: &'a Function,
    settings: &'a Settings,
    convention: Convention,
    work: &'a mut Workspace,
    machine: &'a mut Machine,
    /// The block being selected, and the one within it that gets the next terminator.
    block: ir::Block,
    open: Target,
    /// How many effects come before the instruction being selected.
    epoch: u32,
    position: Position,
    /// Where the caller wants an aggregate result.
    hidden_result: Option<VReg>,
    /// The way between the x87 and other registers, once it is needed.
    x87_slot: Option<ir::SlotId>,
    /// The arithmetic that the block's branch performs.
    absorbed: Option<Value>,
    /// Whether another function could reach the frame, once a call in tail position has asked.
    frame_escapes: OnceCell<bool>,
}

pub fn select(
    module: &Module,
    function: &Function,
    settings: &Settings,
    work: &mut Workspace,
    machine: &mut Machine,
) -> Result<()> {
    work.prepare(function);
    machine.clear_code();
    machine.constants.as_vec_mut().clear();
    machine.jump_tables.clear();
    machine.wides.clear();
    (machine.features, machine.has_long_vectors) = (function.features, false);
    machine.templates.clear();
    machine.slots.reset(None, function.slots.len());
    let convention = Convention::new(module, &function.signature)?;
    let keeps_pointer = function.signature.has(Attribute::FramePointer);
    machine.needs = FrameNeeds { keeps_pointer, popped: convention.popped, ..FrameNeeds::default() };
    machine.call_sites.clear();
    machine.actions = Default::default();
    machine.personality = function.personality.and_then(|routine| function.as_symbol(routine));
    let (block, position) = (ir::Block::ENTRY, function.position);
    let mut selector = Selector {
        module,
        function,
        settings,
        convention,
        work,
        machine,
        block,
        open: block,
        epoch: 0,
        position,
        hidden_result: None,
        x87_slot: None,
        absorbed: None,
        frame_escapes: OnceCell::new(),
    };
    selector.prepare_parameters();
    selector.prepare_canary();
    for index in (0..selector.work.profile.order().len()).rev() {
        selector.select_block(selector.work.profile.order()[index])?;
    }
    work.assemble(machine);
    if machine.has_long_vectors {
        if !function.features.has(Features::AVX) {
            return Err(vector::lacking("a vector of 256 bits", Features::AVX));
        }
        // The thunk keeps only 128 bits of each register.
        for index in 0..machine.program.insts.len() {
            if let Op::EnterKernel { .. } = machine.op(index) {
                let inst = &mut machine.program.insts[index];
                inst.clobbers |= RegSet::class(Class::Float);
                inst.claims |= inst.clobbers;
            }
        }
    }

    // A child on another stack still finds the frame through `rbp`.
    machine.needs.is_dynamic |= work.survey.shares_frame;
    let program = &mut machine.program;
    let has_frame_pointer = template::has_frame_pointer(machine.needs, settings)?;
    program.allocatable = ALLOCATABLE - RegSet::from_iter(has_frame_pointer.then_some(RBP));
    program.callee_saved = CALLEE_SAVED & program.allocatable;
    program.scratch = Some(CYCLE_SCRATCH);
    program.calls_setjmp = function.calls_setjmp() || work.survey.shares_frame;
    Ok(())
}

impl Workspace {
    /// The virtual register that a value of the latest function got, if it got one.
    pub fn vreg_of(&self, value: Value) -> Option<VReg> {
        self.vregs[value]
    }

    fn prepare(&mut self, function: &Function) {
        self.cfg.compute(function);
        self.dominators.compute(&self.cfg);
        self.loops.compute(&self.cfg, &self.dominators);
        self.profile.compute(function, &self.cfg, &self.dominators, &self.loops);
        self.survey.compute(function, self.profile.order());
        self.vregs.reset(None, function.value_count());
        self.plans.reset(Plan::default(), function.blocks.len());
        self.wide_constants.clear();
        self.labels.clear();
        self.exits.clear();
    }

    /// Puts everything first to last, and numbers the blocks.
    fn assemble(&mut self, machine: &mut Machine) {
        machine.finish_code();
        let program = &mut machine.program;
        for (index, &(label, _)) in self.labels.iter().rev().enumerate() {
            self.plans[label].id = Some(BlockId::new(index));
        }

        let id = |target: Target| self.plans[target].id.expect("an edge leads to a selected block");
        let total = program.insts.len() as u32;
        for (from, index) in (0..self.labels.len()).rev().enumerate() {
            let ((label, rest), later) = (self.labels[index], index.checked_sub(1).map_or(0, |it| self.labels[it].1));
            let (plan, from, first_edge) = (self.plans[label], BlockId::new(from), program.edges.len());
            for &Exit { target, args, frequency } in &self.exits[plan.exits.range()] {
                program.edges.push(regalloc::Edge { from, to: id(target), args, frequency });
            }
            program.blocks.push(regalloc::Block {
                insts: Span { start: total - rest, end: total - later },
                edges: Span::new(first_edge, program.edges.len()),
                incoming: Span::default(),
                frequency: plan.frequency,
                heads: None,
            });
        }
        for cycle in self.loops.ids() {
            let after =
                self.profile.order()[self.profile.loop_end(cycle)..].iter().find_map(|&block| self.plans[block].id);
            let end = after.map_or(self.labels.len(), BlockId::index) as u32;
            program.blocks[id(self.loops[cycle].header)].heads =
                Some(LoopSpan { end, height: self.profile.loop_height(cycle) });
        }
        program.index_edges();
    }
}

impl Selector<'_> {
    fn select_block(&mut self, block: ir::Block) -> Result<()> {
        let data = &self.function[block];
        let is_tail_call = |from: &Predecessor| self.call_in_tail_position(from.block).is_some();
        if block != ir::Block::ENTRY
            && data.insts.is_empty()
            && self.work.cfg.predecessors(block).iter().all(is_tail_call)
        {
            return Ok(());
        }
        (self.block, self.open) = (block, block);
        self.work.plans[block].frequency = self.work.profile.frequency(block);
        (self.epoch, self.position) = (self.work.survey.last_epoch(block), data.position);

        let (start, first_label) = (self.emitted(), self.work.labels.len());
        let mut insts = &data.insts[..];
        let ending_call =
            if data.terminator.ends_in_call() { Some(insts.len() - 1) } else { self.call_in_tail_position(block) };
        if let Some(index) = ending_call {
            let call = insts[index];
            (insts, self.epoch, self.position) =
                (&insts[..index], self.work.survey.epoch(call), self.function.position_of(call));
            match data.terminator {
                Terminator::Invoke(_) => self.select_invoke(call)?,
                _ => self.select_tail_call(call)?,
            }
        } else {
            self.select_terminator(&data.terminator);
        }
        self.machine.reverse_from(start);
        if self.work.labels.len() > first_label {
            let (start, end) = (start as u32, self.emitted() as u32);
            let added = &mut self.work.labels[first_label..];
            added.reverse();
            added.iter_mut().for_each(|(_, place)| *place = start + end - *place);
        }

        for &value in insts.iter().rev() {
            let inst = self.function[value];
            if self.work.vregs[value].is_none() && inst.effect() != Effect::Acts || self.is_alias(value) {
                continue;
            }
            (self.epoch, self.position) = (self.work.survey.epoch(value), self.function.position_of(value));
            let start = self.emitted();
            self.select_inst(value, inst)?;
            self.machine.reverse_from(start);
        }

        self.position = Position::NONE;
        if block == ir::Block::ENTRY {
            let start = self.emitted();
            self.receive_parameters();
            self.machine.reverse_from(start);
        } else {
            let start = self.machine.program.operands.len();
            for &param in &data.params {
                if self.work.survey.uses(param) > 0 {
                    let vreg = self.vreg(param);
                    self.machine.program.operands.push(operand(vreg, Role::Param));
                }
            }
            let (end, none) = (self.machine.program.operands.len(), RegSet::EMPTY);
            let (operands, uses) = (Span::new(start, end), Span::new(end, end));
            self.machine.push(
                Op::Label,
                regalloc::Inst { operands, uses, clobbers: none, claims: none },
                self.position,
            );
        }
        self.work.labels.push((block, self.emitted() as u32));
        Ok(())
    }

    #[inline]
    fn emitted(&self) -> usize {
        self.machine.program.insts.len()
    }

    fn select_inst(&mut self, value: Value, inst: Inst) -> Result<()> {
        match inst {
            Inst::Unary { .. } | Inst::Binary { .. } if inst.is_x87() => self.select_x87(value),
            Inst::Unary { op, ty, arg } => self.select_unary(value, op, ty, arg),
            Inst::Binary { op, ty, lhs, rhs, .. } if ty.is_float() => self.select_float(value, op, ty, lhs, rhs),
            Inst::Binary { op, ty, lhs, rhs, .. } => self.select_integer(value, op, ty, lhs, rhs),
            Inst::Overflow { .. } => self.select_overflow(value),
            Inst::Vector { op, lanes, args } => self.select_vector(value, op, lanes, args)?,
            Inst::Compare { .. } => self.select_compare(value),
            Inst::Select { ty, condition, if_true, if_false } => {
                self.select_select(value, ty, condition, [if_true, if_false])
            }
            Inst::Load { ty, cell, extension, address, offset, .. } => {
                let (result, from) = (self.vreg(value), self.address(address, offset));
                self.load(result, ty.into(), cell, extension, from);
            }
            Inst::Store { cell, ordering, value, address, offset } => {
                self.select_store(cell, ordering, value, address, offset)
            }
            Inst::Blit { from, to, size } => {
                let (from, to) = (self.base_address(from), self.base_address(to));
                self.copy_memory(from, to, size);
            }
            Inst::Call { .. } => self.select_call(value)?,
            Inst::Check { offset, size, length, .. } => self.select_check(offset, size, length),
            Inst::Assembly { assembly, args, .. } => self.select_template(value, assembly, args)?,
            _ => self.select_special(value, inst),
        }
        Ok(())
    }

    fn select_terminator(&mut self, terminator: &Terminator) {
        let frequency = |index: usize| self.work.profile.edge_frequency(self.block, index);
        match *terminator {
            Terminator::Jump(edge) => self.terminate(Op::Jump, &[(edge, frequency(0))]),
            Terminator::Branch { condition, edges, .. } => {
                let exits = [(edges[0], frequency(0)), (edges[1], frequency(1))];
                let test = self.absorb_overflow(condition).unwrap_or_else(|| self.test(condition));
                self.terminate(Op::Branch { test }, &exits);
            }
            Terminator::Switch(ref switch) => self.select_switch(switch),
            Terminator::Return(results) => self.select_return(&self.function[results]),
            Terminator::Resume(list) => self.select_resume(self.function[list][0], self.function[list][2]),
            Terminator::Trap | Terminator::Unreachable => self.emit(Op::Trap),
            Terminator::Invoke(_) | Terminator::TailCall => unreachable!("its call is selected instead"),
        }
    }

    /// One of the current block's edges, and its frequency.
    fn exit(&self, index: usize) -> (ir::Edge, f32) {
        (self.function[self.block].terminator.edges()[index], self.work.profile.edge_frequency(self.block, index))
    }

    /// Ends the open block.
    #[inline(always)]
    fn terminate(&mut self, op: Op, exits: &[(ir::Edge, f32)]) {
        self.add_exits(exits);
        self.emit(op);
        self.pass_args();
    }

    fn terminate_with(&mut self, op: Op, more: &[Operand], clobbers: RegSet, exits: &[(ir::Edge, f32)]) {
        self.add_exits(exits);
        self.emit_with(op, more, clobbers);
        self.pass_args();
    }

    /// Gives the open block its edges, and asks for their arguments.
    fn add_exits(&mut self, exits: &[(ir::Edge, f32)]) {
        let (function, first) = (self.function, self.work.exits.len());
        for &(edge, frequency) in exits {
            let start = self.work.args.len();
            if edge.args != List::EMPTY {
                for (&param, &arg) in function[edge.block].params.iter().zip(&function[edge.args]) {
                    if self.work.survey.uses(param) > 0 {
                        let vreg = self.vreg(arg);
                        self.work.args.push(operand(vreg, Role::Pass));
                    }
                }
            }
            self.work.exits.push(Exit { target: edge.block, args: Span::new(start, self.work.args.len()), frequency });
        }
        self.work.plans[self.open].exits = Span::new(first, self.work.exits.len());
    }

    /// Makes the edges' arguments the last operands of the terminator.
    #[inline]
    fn pass_args(&mut self) {
        let (work, program) = (&mut *self.work, &mut self.machine.program);
        if work.args.is_empty() {
            return;
        }
        let base = program.operands.len() as u32;
        for exit in &mut work.exits[work.plans[self.open].exits.range()] {
            exit.args = Span { start: base + exit.args.start, end: base + exit.args.end };
        }
        program.operands.append(&mut work.args);
        program.insts.last_mut().expect("the terminator was emitted").operands.end = program.operands.len() as u32;
    }

    /// An edge to a block that [`Self::open_block`] must start later.
    fn new_block(&mut self, frequency: f32) -> (ir::Edge, f32) {
        (ir::Edge::to(self.work.plans.push(Plan { frequency, ..Plan::default() })), frequency)
    }

    fn open_block(&mut self, block: Target) {
        self.open_block_with(block, &[]);
    }

    /// The label defines `arrivals`, in fixed registers.
    fn open_block_with(&mut self, block: Target, arrivals: &[Operand]) {
        self.open = block;
        // `select_block` corrects the number when it turns the terminator's blocks round.
        self.work.labels.push((block, self.emitted() as u32));
        self.emit_with(Op::Label, arrivals, RegSet::EMPTY);
    }

    #[inline]
    fn emit(&mut self, op: Op) {
        let mut collector = Collector::new(&mut self.machine.program.operands, RegSet::EMPTY);
        op.visit(&mut collector);
        let inst = collector.finish();
        self.machine.push(op, inst, self.position);
    }

    /// Emits an operation whose operands have no names. Results come first.
    fn emit_with(&mut self, op: Op, operands: &[Operand], clobbers: RegSet) {
        self.emit_with_results(op, &[], operands, clobbers);
    }

    #[inline]
    fn emit_with_results(&mut self, op: Op, results: &[Operand], operands: &[Operand], clobbers: RegSet) {
        let mut collector = Collector::new(&mut self.machine.program.operands, clobbers);
        results.iter().chain(operands).for_each(|operand| collector.operand(operand.vreg, operand.role));
        let inst = collector.finish();
        self.machine.push(op, inst, self.position);
    }

    #[inline(always)]
    fn add_vreg(&mut self, ty: Type, origin: Origin, constant: Option<Constant>) -> VReg {
        let (class, bytes) = (class_of(ty), ty.cell().room().max(8) as u8);
        self.machine.has_long_vectors |= ty == Type::V256;
        self.machine.constants.push(constant);
        self.machine.program.vregs.push(VRegInfo { class, bytes, origin })
    }

    #[inline]
    fn temporary_of(&mut self, ty: Type) -> VReg {
        self.add_vreg(ty, Origin::Computed, None)
    }

    /// One of 64 bits.
    fn temporary(&mut self, class: Class) -> VReg {
        self.temporary_of(if class == Class::Integer { Type::I64 } else { Type::F64 })
    }

    fn constant(&mut self, ty: Type, constant: Constant) -> VReg {
        let origin = match constant {
            Constant::Float(1..) | Constant::Wide(_) | Constant::Argument(_) => Origin::Stored,
            _ => Origin::Constant,
        };
        self.add_vreg(ty, origin, Some(constant))
    }

    fn wide_constant(&mut self, ty: Type, bits: Wide) -> VReg {
        if let Some(&known) = self.work.wide_constants.get(&(ty, bits)) {
            return known;
        }
        self.machine.wides.push(bits);
        let index = self.machine.wides.len() as u32 - 1;
        let vreg = self.constant(ty, if bits == Wide::ZERO { Constant::Float(0) } else { Constant::Wide(index) });
        self.work.wide_constants.insert((ty, bits), vreg);
        vreg
    }

    fn wide_bits(&self, vreg: VReg) -> Option<Wide> {
        match self.machine.constants[vreg]? {
            Constant::Float(0) => Some(Wide::ZERO),
            Constant::Wide(index) => Some(self.machine.wides[index as usize]),
            _ => None,
        }
    }

    fn integer(&mut self, bits: u64) -> VReg {
        self.constant(Type::I64, Constant::Integer(bits))
    }
}

/// Lists an operation's operands for the allocator.
struct Collector<'a> {
    operands: &'a mut Vec<Operand>,
    start: usize,
    defs: usize,
    clobbers: RegSet,
    fixed: RegSet,
}

impl<'a> Collector<'a> {
    #[inline]
    fn new(operands: &'a mut Vec<Operand>, clobbers: RegSet) -> Self {
        Self { start: operands.len(), operands, defs: 0, clobbers, fixed: RegSet::EMPTY }
    }

    #[inline]
    fn finish(self) -> regalloc::Inst {
        let Self { operands, start, defs, clobbers, fixed } = self;
        let (operands, uses) = (Span::new(start, operands.len()), Span::new(start + defs, operands.len()));
        regalloc::Inst { operands, uses, clobbers, claims: clobbers | fixed }
    }
}

impl Visitor for Collector<'_> {
    #[inline(always)]
    fn operand(&mut self, vreg: VReg, role: Role) {
        debug_assert!(!role.is_def() || self.operands.len() == self.start + self.defs, "results come first");
        self.operands.push(Operand { vreg, role });
        self.defs += usize::from(role.is_def());
        match role {
            Role::FixedUse(register) => self.fixed.insert(register),
            Role::FixedDef(register) => self.clobbers.insert(register),
            _ => {}
        }
    }

    fn clobbers(&mut self, registers: RegSet) {
        self.clobbers |= registers;
    }
}

fn operand(vreg: VReg, role: Role) -> Operand {
    Operand { vreg, role }
}
