//! Carries a value across a join in a block parameter, where it would go through memory.
//!
//! A load whose walk stops at a join or at a loop's header is looked at again once all the edges are known. If some edge
//! has just stored its bytes, each edge passes what they hold. An edge that does not know loads them itself, provided that
//! the load was sure to run. No path gains a load.
//!
//! A load through one of the join's own parameters moves to the edges in the same way if one of them passes a slot's
//! address, as those of `std::min` do. The slot can then be promoted.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Simplifier;
use super::flow::Arrival;
use super::memory::State;
use crate::analysis::Location;
use crate::ir::{Block, Edge, Inst, Terminator, Value};
use crate::opt::context::Change;
use crate::opt::edit::Replacements;

const MOST_EDGES: usize = 4;
/// For one join. Each takes a register, and makes the lists of its edges longer.
const MOST_CARRIED: usize = 24;

#[derive(Clone, Copy)]
pub struct Waiting {
    load: Value,
    join: Block,
    /// It runs whenever the join does, and before any effect.
    is_certain: bool,
}

/// What each edge passes, or else the load that gives it.
type Sources = SmallVec<[(Arrival, Result<Value, Inst>); MOST_EDGES]>;

impl Simplifier<'_> {
    /// Notes a load that has just been kept, whose bytes are as they were in `state`.
    pub(super) fn wait_at_join(&mut self, load: Value, state: State) {
        let Inst::Load { address, .. } = self.function[load] else { return };
        if let Inst::Param { .. } = self.function[address]
            && !self.has_acted
            && self.known[address].home == self.block
            && !self.cfg.closes_cycle(self.block)
            && self.block != Block::ENTRY
        {
            return self.waiting.push(Waiting { load, join: self.block, is_certain: true });
        }
        let (Some(join), Inst::Load { ty, cell, .. }) = (self.memory.join_of(state), self.function[load]) else {
            return;
        };
        let home = (!self.function[address].is_leaf()).then(|| self.known[address].home);
        if cell == ty.cell() && home.is_none_or(|home| home != join && self.dominators.dominates(home, join)) {
            self.waiting.push(Waiting { load, join, is_certain: self.block == join && !self.has_acted });
        }
    }

    pub(super) fn carry_loads(&mut self) {
        let plans: Vec<_> = self.waiting.iter().filter_map(|&load| Some((load, self.sources(load)?))).collect();
        if plans.is_empty() {
            return;
        }
        if self.change == Change::Flow {
            crate::opt::debug::drop_lost_values(self.function);
        }
        let (mut replacements, first_new) = (Replacements::new(self.function), self.function.blocks.len());
        self.change = self.change.max(Change::Instructions);
        let mut carried: FxHashMap<Block, Vec<(Inst, Value)>> = FxHashMap::default();
        for (Waiting { load, join, .. }, sources) in plans {
            let carried = carried.entry(join).or_default();
            if let Some(&(_, param)) = carried.iter().find(|&&(other, _)| other == self.function[load]) {
                replacements.set(load, param);
                continue;
            } else if carried.len() == MOST_CARRIED {
                continue;
            }
            for (arrival, known) in sources {
                let (from, edge) = self.last_leg(arrival, join, known.is_err());
                let function = &mut *self.function;
                let value = known.unwrap_or_else(|load| function.append(from, load, function[from].position));
                let args = [&function[function[from].terminator.edges()[edge].args], &[value][..]].concat();
                function[from].terminator.edges_mut()[edge].args = function.add_list(&args);
            }
            let param = self.function.add_param(join, self.function.type_of(load));
            carried.push((self.function[load], param));
            replacements.set(load, param);
        }
        let new = (first_new..self.function.blocks.len()).map(Block::new);
        replacements.apply(self.function, self.cfg.order().iter().copied().chain(new));
    }

    /// The block and the index of the edge by which an arrival reaches its join. With `needs_room`, that is a jump.
    fn last_leg(&mut self, Arrival { from, edge, .. }: Arrival, join: Block, needs_room: bool) -> (Block, usize) {
        let (function, index) = (&mut *self.function, edge as usize);
        let edge = function[from].terminator.edges()[index];
        if edge.block != join {
            return (edge.block, 0);
        } else if !needs_room || matches!(function[from].terminator, Terminator::Jump(_)) {
            return (from, index);
        }
        let between = function.add_block();
        (function[between].terminator, function[between].position) = (Terminator::Jump(edge), function[from].position);
        function[from].terminator.edges_mut()[index] = Edge::to(between);
        self.change = Change::Flow;
        (between, 0)
    }

    fn sources(&self, Waiting { load, join, is_certain }: Waiting) -> Option<Sources> {
        let Inst::Load { cell, address, offset, .. } = self.function[load] else { return None };
        if let Some(index) = self.function[join].params.iter().position(|&param| param == address) {
            return self.loads_on_edges(self.function[load], join, index);
        }
        let location = Location::new(self.function, address, offset, cell.bytes());
        let (mut sources, mut has_store) = (Sources::new(), false);
        for arrival in self.flow.arrivals(join) {
            let state = self.last_change_before(arrival.memory, location);
            let stored = self.stored_in(state, location, cell);
            // A loop that only reads a place in some rounds may be waiting for another thread to write it.
            let goes_back = self.dominators.preorder_index(arrival.from) >= self.dominators.preorder_index(join);
            let known = stored.or_else(|| self.loaded_in(state, self.function[load], arrival.from));
            if sources.len() == MOST_EDGES || goes_back && stored.is_none() || known.is_none() && !is_certain {
                return None;
            }
            has_store |= stored.is_some();
            sources.push((arrival, known.ok_or(self.function[load])));
        }
        has_store.then_some(sources)
    }

    /// For a load through the join's parameter of this index.
    fn loads_on_edges(&self, load: Inst, join: Block, index: usize) -> Option<Sources> {
        let (mut sources, mut has_slot) = (Sources::new(), false);
        for arrival in self.flow.arrivals(join) {
            let (arg, mut own) = (self.passed(arrival.from, arrival.edge, index), load);
            own.map_own_operands(|_| arg);
            has_slot |= matches!(self.function[arg], Inst::SlotAddress { .. });
            (sources.len() < MOST_EDGES).then(|| sources.push((arrival, Err(own))))?;
        }
        has_slot.then_some(sources)
    }
}
