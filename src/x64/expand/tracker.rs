//! Watches the code being written, and notes for a debugger which scope each stretch is in and where its variables are.
//!
//! An instruction's location says which value each variable has, and [`Contents`] says where that value is. What a step
//! overwrites is lost from the step's second byte on, so a caller's frame, which is inside a call, shows nothing stale.

use smallvec::SmallVec;

use crate::base::{BitSet, IndexVec, Position};
use crate::ir::debug::{Base, DebugInfo, Expression, FragmentId, FragmentList, ScopeId};
use crate::ir::{Function, SlotId, Value};
use crate::obj::{Coverage, Residence, Storage};
use crate::regalloc::{Allocation, Contents, Edit, Flow, Location, VReg};
use crate::x64::assembler::Assembler;
use crate::x64::frame::{Frame, STACK_ALIGN};
use crate::x64::machine::{self, Address, Constant, Machine};
use crate::x64::placement::Content;
use crate::x64::registers::dwarf_number;

/// How many operations are looked through for a value that is somewhere.
const MOST_SOURCES: usize = 3;

#[derive(Clone, Copy)]
pub enum Event {
    /// The function starts.
    Start,
    /// The code of a node follows.
    Enter(Content),
    /// Code follows in which nothing is known: a prologue or a failed check's trap.
    Forget,
    Locate(Position),
    Edit(Edit),
    Inst(usize),
}

/// One way to find a fragment.
#[derive(Clone, Copy)]
enum Source {
    Fixed(Storage),
    Moving(VReg),
}

struct Open {
    residence: Residence,
    location: Option<Location>,
}

pub struct Tracker<'a> {
    debug: &'a DebugInfo,
    machine: &'a Machine,
    frame: &'a Frame,
    sources: IndexVec<FragmentId, SmallVec<[(Source, Expression); 1]>>,
    flow: Flow<'a>,
    contents: Contents,
    scope: ScopeId,
    fragments: FragmentList,
    open: Vec<Open>,
    /// For each fragment that is open, its index there.
    indices: IndexVec<FragmentId, Option<u32>>,
    /// The step being written, with the mark before it if it ends a residence, and how much had been written by then.
    step: Option<(Event, Option<u32>, usize)>,
    coverage: Coverage,
}

impl<'a> Tracker<'a> {
    pub fn new(
        function: &'a Function,
        vreg_of: impl Fn(Value) -> Option<VReg>,
        (machine, allocation, frame): (&'a Machine, &'a Allocation, &'a Frame),
    ) -> Option<Box<Self>> {
        let debug = function.debug.as_deref()?;
        let mut sources = IndexVec::filled(SmallVec::new(), debug.fragments.len());
        let (mut watched, mut seen) = (BitSet::new(machine.program.vregs.len()), BitSet::new(debug.fragments.len()));
        let mut lists: Vec<_> = machine.positions.iter().map(|&position| debug.location(position).fragments).collect();
        lists.dedup();
        for &id in
            lists.into_iter().flat_map(|list| debug.list(list)).chain(&debug.homes).filter(|&&id| seen.insert(id))
        {
            let fragment = debug.fragments[id];
            let salvage = |expression: &Expression| expression.salvaged(function, fragment.bytes.size());
            for expression in std::iter::successors(Some(fragment.expression), salvage).take(MOST_SOURCES) {
                let source = match expression.base {
                    Base::Value(value) => vreg_of(value).and_then(|vreg| source(machine, frame, vreg)),
                    Base::Slot(slot) => slot_address(machine, frame, slot).map(Source::Fixed),
                    Base::Bits(bits) => Some(Source::Fixed(Storage::Bits(bits))),
                    Base::Symbol(symbol) => Some(Source::Fixed(Storage::Symbol(symbol))),
                    Base::Lost => None,
                };
                if let Some(Source::Moving(vreg)) = source {
                    watched.insert(vreg);
                }
                sources[id].extend(source.map(|source| (source, expression)));
            }
        }
        Some(Box::new(Self {
            debug,
            machine,
            frame,
            sources,
            flow: Flow::new(&machine.program, allocation, watched),
            contents: Contents::default(),
            scope: ScopeId::ROOT,
            fragments: FragmentList::default(),
            open: Vec::new(),
            indices: IndexVec::filled(None, debug.fragments.len()),
            step: None,
            coverage: Coverage { scopes: vec![(0, ScopeId::ROOT)], ..Coverage::default() },
        }))
    }

    /// To be told before the code that the event is about, and before its label and its line.
    #[inline(never)]
    pub fn note(&mut self, event: Event, assembler: &mut Assembler) {
        self.end_step(assembler);
        match event {
            Event::Start => _ = self.mark(assembler),
            Event::Enter(Content::Block(block)) => {
                self.contents = self.flow.entries[block].clone().unwrap_or_default();
                self.flow.run(&mut self.contents, self.machine.program.blocks[block].insts.start as usize);
            }
            Event::Enter(Content::Edge(edge)) => {
                self.contents.clone_from(&self.flow.exits[self.machine.program.edges[edge as usize].from]);
            }
            Event::Forget => {
                (self.contents, self.fragments) = Default::default();
                self.update(|tracker| tracker.mark(assembler));
            }
            Event::Locate(Position::NONE) => {}
            Event::Locate(position) => {
                let location = self.debug.location(position);
                self.fragments = location.fragments;
                if std::mem::replace(&mut self.scope, location.scope) != location.scope {
                    let mark = self.mark(assembler);
                    self.coverage.scopes.push((mark, location.scope));
                }
            }
            Event::Edit(_) | Event::Inst(_) => {
                let mut mark = self.update(|tracker| tracker.mark(assembler));
                if mark.is_none() && self.open.iter().any(|open| self.is_lost(event, open.location)) {
                    mark = Some(self.mark(assembler));
                }
                self.step = Some((event, mark, assembler.written()));
            }
        }
    }

    pub fn finish(mut self, assembler: &mut Assembler) -> Coverage {
        self.note(Event::Forget, assembler);
        let end = self.mark(assembler);
        for &fragment in &self.debug.homes {
            if let Some(&(Source::Fixed(storage), expression)) = self.sources[fragment].first() {
                self.coverage.residences.push(Residence { fragment, start: 0, end, storage, expression });
            }
        }
        self.coverage
    }

    fn mark(&mut self, assembler: &mut Assembler) -> u32 {
        let label = assembler.new_label();
        assembler.bind(label);
        self.add_mark(label.index() as u32, false)
    }

    fn add_mark(&mut self, label: u32, is_inside: bool) -> u32 {
        self.coverage.marks.push((label, is_inside));
        self.coverage.marks.len() as u32 - 1
    }

    /// Whether the step leaves the function. Its epilogue restores registers, and other returns may jump to it.
    fn leaves(&self, step: Event) -> bool {
        matches!(step, Event::Inst(inst) if matches!(self.machine.op(inst), machine::Op::Return | machine::Op::TailCall { .. }))
    }

    fn is_lost(&self, step: Event, location: Option<Location>) -> bool {
        match (step, location) {
            _ if self.leaves(step) => true,
            (Event::Edit(edit), Some(location)) => self.flow.is_edited(edit, location),
            (Event::Inst(inst), Some(location)) => self.flow.is_written(inst, location),
            _ => false,
        }
    }

    fn end_step(&mut self, assembler: &Assembler) {
        let Some((step, mark, written)) = self.step.take() else { return };
        if let Some(mark) = mark.filter(|_| assembler.written() > written) {
            let whole = self.contents.clone();
            let mut rest = whole.clone();
            rest.forget(|location| self.is_lost(step, Some(location)));
            if self.leaves(step) {
                self.fragments = FragmentList::default();
            }
            self.contents = rest;
            self.update(|tracker| tracker.add_mark(tracker.coverage.marks[mark as usize].0, true));
            self.contents = whole;
        }
        match step {
            Event::Edit(edit) => self.flow.edit(&mut self.contents, edit),
            Event::Inst(inst) => self.flow.run(&mut self.contents, inst),
            _ => {}
        }
    }

    /// Ends the residences that no longer hold and starts the new ones. Gives the mark that it made, if it needed one.
    fn update(&mut self, make_mark: impl FnOnce(&mut Self) -> u32) -> Option<u32> {
        let (mut kept, mut fresh) = (SmallVec::<[bool; 64]>::from_elem(false, self.open.len()), Vec::new());
        for &fragment in self.debug.list(self.fragments) {
            match self.indices[fragment] {
                Some(index) if self.still_holds(&self.open[index as usize]) => kept[index as usize] = true,
                _ => fresh.extend(self.find(fragment)),
            }
        }
        if fresh.is_empty() && !kept.contains(&false) {
            return None;
        }
        let (mark, mut kept) = (make_mark(self), kept.into_iter());
        for Open { residence, .. } in self.open.extract_if(.., |_| kept.next() == Some(false)) {
            self.indices[residence.fragment] = None;
            self.coverage.residences.push(Residence { end: mark, ..residence });
        }
        fresh.iter_mut().for_each(|open| open.residence.start = mark);
        self.open.append(&mut fresh);
        self.open.iter().zip(0..).for_each(|(open, index)| self.indices[open.residence.fragment] = Some(index));
        Some(mark)
    }

    fn still_holds(&self, open: &Open) -> bool {
        let Some(location) = open.location else { return true };
        self.sources[open.residence.fragment].iter().any(|&(source, expression)| {
            matches!(source, Source::Moving(vreg) if expression == open.residence.expression
                && self.contents.locations(vreg).any(|now| now == location))
        })
    }

    fn find(&self, fragment: FragmentId) -> Option<Open> {
        self.sources[fragment].iter().find_map(|&(source, expression)| {
            let (storage, location) = match source {
                Source::Fixed(storage) => (storage, None),
                Source::Moving(vreg) => {
                    let is_steady = |location: &Location| {
                        location.register().is_none_or(|register| self.machine.program.allocatable.contains(register))
                    };
                    // A slot lasts longer than a register.
                    let location =
                        self.contents.locations(vreg).filter(is_steady).min_by_key(|it| it.register().is_some())?;
                    (self.storage(location)?, Some(location))
                }
            };
            Some(Open { residence: Residence { fragment, start: 0, end: 0, storage, expression }, location })
        })
    }

    fn storage(&self, location: Location) -> Option<Storage> {
        match location {
            Location::Register(register) => Some(Storage::Register(dwarf_number(register))),
            Location::Slot(slot) => Some(Storage::Frame(self.frame.spill(slot).offset - self.frame.incoming().offset)),
            Location::Constant(_) => None,
        }
    }
}

fn source(machine: &Machine, frame: &Frame, vreg: VReg) -> Option<Source> {
    let in_frame = |offset| Storage::FrameAddress { offset, align: 1 };
    Some(Source::Fixed(match machine.constants[vreg] {
        None => return Some(Source::Moving(vreg)),
        Some(Constant::Integer(bits) | Constant::Float(bits)) => Storage::Bits(bits),
        Some(Constant::Argument(offset)) => Storage::Frame(offset),
        Some(Constant::Address(Address { base: machine::Base::Incoming, offset, .. })) => in_frame(offset),
        Some(Constant::Address(Address { base: machine::Base::Slot(slot), offset: 0, .. }))
        | Some(Constant::Realigned { slot, offset: 0 }) => slot_address(machine, frame, slot)?,
        Some(_) => return None,
    }))
}

/// `None` for a slot that takes no room.
fn slot_address(machine: &Machine, frame: &Frame, slot: SlotId) -> Option<Storage> {
    let align = Some(machine.slots[slot]?.align).filter(|&align| align > STACK_ALIGN);
    let slack = align.map_or(0, |align| align - STACK_ALIGN) as i32;
    let offset = frame.distance_to(slot) + slack;
    Some(Storage::FrameAddress { offset, align: align.unwrap_or(1) })
}
