//! Moves what every round of a loop computes alike to just before the loop.
//!
//! A hoisted value holds a register for the whole loop, so only what runs in most rounds moves, only so much of it,
//! and nothing out of a loop that usually calls. A load moves if nothing in the loop can change it, and it cannot fault
//! where it would not have. One that the loop may be [waiting for](super::polling) stays.

use super::context::{Change, Context};
use super::edit::{find_homes, retain};
use super::float_environment::FloatEnvironment;
use super::polling::Polling;
use crate::analysis::{Aliases, Location, LoopId, Loops, Profile, Writes};
use crate::base::{BitSet, Budget, IndexVec};
use crate::ir::{Block, Edge, Effect, Function, Inst, Terminator, Value, Values};

/// In a loop with more writes, no load is taken to be invariant.
const MOST_WRITES: Budget<usize> = Budget::new(32, 1..=3000);
const MOST_HOISTED: Budget<usize> = Budget::new(12, 1..=1000);
/// The share of a loop's rounds in which a block must run.
const USUALLY: Budget<f32> = Budget::new(0.4, 0.0..=1.0);

#[derive(Clone, Default)]
struct Body {
    /// Without those of inner loops.
    blocks: Vec<Block>,
    /// With those of inner loops. `None` if there are too many.
    writes: Option<Vec<Writes>>,
    /// How often it calls.
    calls: f32,
}

struct Hoister<'a> {
    function: &'a mut Function,
    aliases: Aliases<'a>,
    loops: &'a Loops,
    /// A block in the innermost loop around each value.
    homes: IndexVec<Value, Option<Block>>,
    polling: Polling,
    float_environment: FloatEnvironment,
}

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if context.analyses.loops(function).is_none() || function.calls_setjmp() {
        return Change::Nothing;
    }
    let (cfg, _, loops, profile) = context.analyses.profile(function);
    let mut bodies = find_bodies(function, cfg.order(), loops, profile);
    let is_quiet = |id: LoopId, body: &Body| body.calls < USUALLY.get() * profile.frequency(loops[id].header);
    if !loops.ids().any(|id| is_quiet(id, &bodies[id])) {
        return Change::Nothing;
    }
    // The outermost loop around each, if anything can move in that.
    let mut nests: IndexVec<LoopId, Option<LoopId>> = IndexVec::filled(None, loops.len());
    let mut has_quiet = BitSet::new(loops.len());
    for id in loops.ids() {
        if is_quiet(id, &bodies[id]) || has_quiet.contains(id) {
            has_quiet.insert(loops[id].parent.unwrap_or(id));
        }
    }
    for id in loops.ids().rev() {
        nests[id] = loops[id].parent.map_or(has_quiet.contains(id).then_some(id), |parent| nests[parent]);
    }
    let nested = |&block: &Block| loops.innermost(block).is_some_and(|id| nests[id].is_some());
    let blocks: Vec<Block> = cfg.order().iter().copied().filter(nested).collect();
    let homes = find_homes(function, &blocks);
    let aliases = context.program.aliases(function, cfg.order());
    let polling = Polling::new(function, (cfg, loops), (&blocks, &nests), &homes, &aliases);
    let float_environment = context.program.facts.float_environment;
    let mut hoister = Hoister { function, aliases, loops, homes, polling, float_environment };
    let (mut on_edges, mut change) = (Vec::new(), Change::Nothing);
    for id in loops.ids() {
        let (header, body) = (loops[id].header, std::mem::take(&mut bodies[id]));
        let rounds = profile.frequency(header);
        let &[entry, ref latches @ ..] = cfg.predecessors(header) else { continue };
        if !is_quiet(id, &body) || !latches.iter().all(|latch| loops.contains(id, latch.block)) {
            continue;
        }
        let mut hoisted = Values::new();
        for &block in body.blocks.iter().filter(|&&block| profile.frequency(block) >= USUALLY.get() * rounds) {
            hoister.take_invariants(id, block, &body, &mut hoisted);
        }
        if hoisted.is_empty() {
            continue;
        }
        if let Terminator::Jump(_) = hoister.function[entry.block].terminator {
            hoister.function[entry.block].insts.extend(hoisted);
        } else {
            on_edges.push((entry, hoisted));
        }
        change = Change::Instructions;
    }
    // New blocks come last, because the analyses do not know them.
    for (entry, hoisted) in on_edges {
        change = Change::Flow;
        let before = function.add_block();
        function[before].terminator = Terminator::Jump(std::mem::replace(entry.edge_mut(function), Edge::to(before)));
        (function[before].insts, function[before].position) = (hoisted, function[entry.block].position);
    }
    change
}

fn find_bodies(function: &Function, blocks: &[Block], loops: &Loops, profile: &Profile) -> IndexVec<LoopId, Body> {
    let mut bodies = IndexVec::filled(Body { writes: Some(Vec::new()), ..Body::default() }, loops.len());
    for &block in blocks {
        let Some(id) = loops.innermost(block) else { continue };
        let body = &mut bodies[id];
        body.blocks.push(block);
        for inst in function[block].insts.iter().map(|&it| &function[it]).filter(|it| it.effect() == Effect::Acts) {
            body.add_writes(Some(&[Writes::of(function, inst)]));
            body.calls += if let Inst::Call { .. } = inst { profile.frequency(block) } else { 0.0 };
        }
    }
    for id in loops.ids() {
        if let Some(parent) = loops[id].parent {
            let (writes, calls) = (bodies[id].writes.clone(), bodies[id].calls);
            bodies[parent].add_writes(writes.as_deref());
            bodies[parent].calls += calls;
        }
    }
    bodies
}

impl Body {
    fn add_writes(&mut self, more: Option<&[Writes]>) {
        self.writes = self.writes.take().zip(more).and_then(|(mut writes, more)| {
            writes.extend(more.iter().filter(|writes| !matches!(writes, Writes::Nothing)));
            (writes.len() <= MOST_WRITES.get()).then_some(writes)
        });
    }
}

impl Hoister<'_> {
    fn take_invariants(&mut self, id: LoopId, block: Block, body: &Body, hoisted: &mut Values) {
        // Whether the loop is sure to get this far before it shows any effect.
        let mut is_certain = block == self.loops[id].header;
        let mut insts = std::mem::take(&mut self.function[block].insts);
        retain(&mut insts, |value| {
            let inst = self.function[value];
            let mut is_invariant = hoisted.len() < MOST_HOISTED.get();
            self.function
                .for_each_operand(value, |operand| is_invariant = is_invariant && !self.is_inside(id, operand));
            let moves = is_invariant
                && self.can_move(id, value, body, is_certain)
                && (block == self.loops[id].header || !self.float_environment.guards(&inst));
            if moves {
                self.homes[value] = self.loops[id].parent.map(|parent| self.loops[parent].header);
                hoisted.push(value);
            }
            is_certain = is_certain
                && (inst.effect() != Effect::Acts
                    || matches!(Writes::of(self.function, &inst), Writes::At(place) if self.is_private(place)));
            !moves
        });
        self.function[block].insts = insts;
    }

    fn is_inside(&self, id: LoopId, value: Value) -> bool {
        self.homes[value].is_some_and(|home| self.loops.contains(id, home))
    }

    fn is_private(&self, location: Location) -> bool {
        !self.aliases.may_change(self.function, Writes::Shared, location)
    }

    fn can_move(&self, id: LoopId, value: Value, body: &Body, is_certain: bool) -> bool {
        let (function, inst) = (&*self.function, self.function[value]);
        match (inst, inst.effect()) {
            // The backend repeats a comparison at each use.
            (Inst::Compare { .. }, _) => false,
            (Inst::Load { cell, address, offset, .. }, Effect::Reads) => {
                let location = Location::new(function, address, offset, cell.bytes());
                let is_steady =
                    |writes: &Vec<Writes>| !writes.iter().any(|&it| self.aliases.may_change(function, it, location));
                let may_be_polled = self.polling.may_wait_for(id, value) && !self.is_private(location);
                !may_be_polled
                    && (is_certain || location.is_in_frame(function))
                    && body.writes.as_ref().is_some_and(is_steady)
            }
            _ if self.float_environment.affects(&inst) => {
                let is_shared = |writes: &Writes| matches!(writes, Writes::Shared);
                self.float_environment == FloatEnvironment::Unknown
                    && body.writes.as_ref().is_some_and(|writes| !writes.iter().any(is_shared))
            }
            (_, effect) => effect == Effect::Pure || effect == Effect::MayTrap && is_certain,
        }
    }
}
