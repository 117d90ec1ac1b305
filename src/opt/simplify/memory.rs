//! Addresses in their plain form, and what loads will find.
//!
//! Each write makes a new *state* of memory. A load walks back through the states that cannot have changed its bytes.
//! If it meets the store that wrote them, it takes that value. Otherwise the state where it stops is part of its number.

use super::bits::cell_mask;
use super::{Rewrite, Simplifier};
use crate::analysis::{Location, Writes};
use crate::base::Budget;
use crate::ir::{BinaryOp, Cell, Inst, Kind, Lane, Lanes, Type, UnaryOp, Value, VectorOp};
use crate::opt::edit::{displaced, plain_load, plain_store};

/// How many states one load looks at.
const MOST_STEPS: Budget<u32> = Budget::new(24, 1..=500);
/// The states of more edges than this are not compared.
const MOST_JOINED: usize = 4;
/// Offsets stay well within a displacement.
const NEAR: i64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct State(u32);

impl State {
    pub const INITIAL: State = State(0);
}

#[derive(Clone, Copy)]
enum Origin {
    Unknown,
    Write { writes: Writes, inst: Value, before: State },
    Join { states: [State; MOST_JOINED], count: u8 },
}

pub struct Memory {
    origins: Vec<Origin>,
    current: State,
}

pub enum Contents {
    Stored(Value),
    Since(State),
}

impl Memory {
    pub fn new(expected_writes: usize) -> Self {
        let mut origins = Vec::with_capacity(1 + expected_writes);
        origins.push(Origin::Unknown);
        Self { origins, current: State::INITIAL }
    }

    pub fn current(&self) -> State {
        self.current
    }

    fn advance(&mut self, origin: Origin) {
        self.current = State(self.origins.len() as u32);
        self.origins.push(origin);
    }

    pub fn forget(&mut self) {
        self.advance(Origin::Unknown);
    }

    #[inline]
    pub fn note(&mut self, writes: Writes, inst: Value) {
        if !matches!(writes, Writes::Nothing) {
            self.advance(Origin::Write { writes, inst, before: self.current });
        }
    }

    pub fn join(&mut self, arriving: impl Iterator<Item = State>) {
        let (mut states, mut count) = ([State::INITIAL; MOST_JOINED], 0);
        for state in arriving {
            if states[..count].contains(&state) {
                continue;
            }
            if count == MOST_JOINED {
                return self.forget();
            }
            states[count] = state;
            count += 1;
        }
        if count == 1 { self.current = states[0] } else { self.advance(Origin::Join { states, count: count as u8 }) }
    }
}

impl Simplifier<'_> {
    pub(super) fn rewrite_access(&mut self, mut inst: Inst) -> Rewrite {
        match &mut inst {
            Inst::Load { address, offset, .. } | Inst::Store { address, offset, .. }
                if let Some(plain) = self.plain_address(*address, *offset) =>
            {
                (*address, *offset) = plain;
            }
            Inst::Store { cell, value, .. } => match (*cell, self.function[*value]) {
                (Cell::I8 | Cell::I16, _) if let Some(whole) = self.without_excess(*value, cell_mask(*cell)) => {
                    *value = whole
                }
                (Cell::I8 | Cell::I16, _) => return Rewrite::Keep,
                (_, Inst::Unary { op: UnaryOp::Bitcast, arg, .. }) => {
                    (*cell, *value) = (self.function.type_of(arg).cell(), arg)
                }
                _ => return Rewrite::Keep,
            },
            &mut Inst::Blit { from, to, size: size @ (1 | 2 | 4 | 8) } => {
                let cell = Cell::widest_within(size);
                inst = plain_store(cell, self.make(plain_load(cell, from, 0)), to, 0);
            }
            _ => return Rewrite::Keep,
        }
        Rewrite::Into(inst)
    }

    /// Moves the constants in an address into the offset, or gives `None` if there are none to move.
    #[inline]
    fn plain_address(&mut self, address: Value, offset: i32) -> Option<(Value, i32)> {
        let moved = |distance: u64| {
            Some((distance as i64).wrapping_add(offset.into()))
                .filter(|sum| (-NEAR..NEAR).contains(sum))
                .map(|sum| sum as i32)
        };
        let (lhs, rhs) = match self.function[address] {
            Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } if !self.steps.has(address) => (lhs, rhs),
            _ if offset == 0 => return None,
            leaf => return Some((self.function.leaf(displaced(leaf, offset.into())?), 0)),
        };
        if self.function.as_constant(rhs).is_some() {
            let (rest, distance) = self.as_displacement(address)?;
            return Some((rest, moved(distance)?));
        }
        for (part, other) in [(lhs, rhs), (rhs, lhs)] {
            let (part, offset) = match self.as_with_constant(part) {
                _ if let Some((rest, distance)) = self.as_displacement(part) => (rest, moved(distance)?),
                Some((BinaryOp::ShiftLeft, index, count @ 0..8))
                    if let Some((rest, distance)) = self.as_displacement(index) =>
                {
                    let offset = moved(distance << count)?;
                    (self.make_with_constant(BinaryOp::ShiftLeft, rest, count), offset)
                }
                _ => continue,
            };
            let (lhs, rhs) = if other == rhs { (part, other) } else { (other, part) };
            return Some((self.binary(BinaryOp::Add, lhs, rhs), offset));
        }
        None
    }

    /// What a plain load would find now.
    pub(super) fn find_contents(&mut self, load: Inst) -> Contents {
        let Inst::Load { ty, cell, extension, address, offset, .. } = load else { unreachable!("it is a load") };
        let location = Location::new(self.function, address, offset, cell.bytes());
        let state = self.last_change(location);
        let Origin::Write { writes: Writes::At(written), inst, .. } = self.memory.origins[state.0 as usize] else {
            return Contents::Since(state);
        };
        let (Some(distance), Inst::Store { mut value, .. }) = (written.offset_of(location), self.function[inst]) else {
            return Contents::Since(state);
        };
        let stored = self.function.type_of(value);
        if stored.is_wide() && stored != ty {
            let lane = Lane::ALL.into_iter().find(|lane| lane.cell() == cell && distance % cell.bytes() == 0);
            let Some(lane) = lane.filter(|_| stored.kind() == Kind::Vector) else { return Contents::Since(state) };
            let index = self.constant(Type::I32, (distance / cell.bytes()).into());
            value = self.make(Inst::vector(VectorOp::Extract, Lanes::new(lane, stored), &[value, index]));
        } else if stored != cell.ty() || distance > 0 {
            if stored.is_float() {
                value = self.unary(UnaryOp::Bitcast, stored.integer(), value);
            }
            value = self.make_with_constant(BinaryOp::ShiftRight, value, 8 * u64::from(distance));
            if stored.bits() > cell.ty().bits() {
                value = self.unary(UnaryOp::Truncate, Type::I32, value);
            }
            if ty.is_float() {
                value = self.unary(UnaryOp::Bitcast, ty, value);
            }
        }
        Contents::Stored(match UnaryOp::extend(cell, extension).filter(|_| cell != ty.cell()) {
            Some(op) => self.unary(op, ty, value),
            None => value,
        })
    }

    /// A state since which a location has been the same on every path.
    pub(super) fn last_change(&self, location: Location) -> State {
        let changes = |writes| self.aliases.may_change(self.function, writes, location);
        self.walk_back(self.memory.current, &changes, &mut MOST_STEPS.get())
    }

    /// A state since which no other code has run, on any path.
    pub(super) fn last_call(&self) -> State {
        self.walk_back(self.memory.current, &|writes| matches!(writes, Writes::Shared), &mut MOST_STEPS.get())
    }

    fn walk_back(&self, mut state: State, changes: &impl Fn(Writes) -> bool, steps: &mut u32) -> State {
        while *steps > 0 {
            *steps -= 1;
            match self.memory.origins[state.0 as usize] {
                Origin::Write { writes, before, .. } if !changes(writes) => state = before,
                Origin::Join { states, count } => {
                    let first = self.walk_back(states[0], changes, steps);
                    let agrees = states[1..count.into()].iter().all(|&it| self.walk_back(it, changes, steps) == first);
                    return if agrees { first } else { state };
                }
                _ => break,
            }
        }
        state
    }
}
