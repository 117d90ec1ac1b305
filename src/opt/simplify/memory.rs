//! Addresses in their plain form, and what loads will find.
//!
//! Each write makes a new *state* of memory. A load walks back through the states that cannot have changed its bytes.
//! If it meets the store that wrote them, it takes that value, and if it meets a blit into a slot, it reads the original.
//! Otherwise the state where it stops is part of its number.

use super::bits::cell_mask;
use super::{MOST_REWRITES, Rewrite, Simplifier};
use crate::analysis::{Location, Writes};
use crate::base::Budget;
use crate::ir::{BinaryOp, Block, Cell, Inst, Kind, Lane, Lanes, Ordering, Type, UnaryOp, Value, VectorOp};
use crate::opt::constant_data::Constant;
use crate::opt::edit::{displaced, plain_load, plain_store};

/// How many states one load looks at.
const MOST_STEPS: Budget<u32> = Budget::new(24, 1..=500);
/// The states of more edges than this are not compared.
const MOST_JOINED: usize = 4;
/// Offsets stay well within a displacement.
const NEAR: i64 = 1 << 24;

/// On any one path, a later state is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct State(u32);

impl State {
    pub const INITIAL: State = State(0);
}

#[derive(Clone, Copy)]
enum Origin {
    Unknown,
    Loop(Block),
    Write { writes: Writes, inst: Value, before: State },
    Join { block: Block, states: [State; MOST_JOINED], count: u8 },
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

    #[inline]
    pub fn current(&self) -> State {
        self.current
    }

    #[inline]
    pub fn resume(&mut self, state: State) {
        self.current = state;
    }

    #[inline]
    fn advance(&mut self, origin: Origin) {
        self.current = State(self.origins.len() as u32);
        self.origins.push(origin);
    }

    pub fn forget(&mut self, header: Option<Block>) {
        self.advance(header.map_or(Origin::Unknown, Origin::Loop));
    }

    /// The block at whose start a state begins.
    #[inline]
    pub fn join_of(&self, state: State) -> Option<Block> {
        match self.origins[state.0 as usize] {
            Origin::Loop(block) | Origin::Join { block, .. } => Some(block),
            _ => None,
        }
    }

    #[inline]
    pub fn note(&mut self, writes: Writes, inst: Value) {
        if !matches!(writes, Writes::Nothing) {
            self.advance(Origin::Write { writes, inst, before: self.current });
        }
    }

    pub fn join(&mut self, block: Block, arriving: impl Iterator<Item = State>) {
        let (mut states, mut count) = ([State::INITIAL; MOST_JOINED], 0);
        for state in arriving {
            if states[..count].contains(&state) {
                continue;
            }
            if count == MOST_JOINED {
                return self.forget(None);
            }
            states[count] = state;
            count += 1;
        }
        if count == 1 {
            self.current = states[0]
        } else {
            self.advance(Origin::Join { block, states, count: count as u8 })
        }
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
            &mut Inst::Load { ty, cell, extension, ordering: Ordering::Plain, address, offset }
                if let Inst::Address { symbol, offset: own } = self.function[address]
                    && let Some(data) = self.constant_data.get(self.module, symbol)
                    && let Some(constant) = self.constant_data.read(data, own.wrapping_add(offset.into()), cell) =>
            {
                return Rewrite::To(match constant {
                    Constant::Leaf(leaf) => self.function.leaf(leaf),
                    Constant::Bits(bits) if cell == ty.cell() => self.function.wide_constant(ty, bits),
                    Constant::Bits(bits) => self.constant(ty, cell.extend(bits.low(), extension)),
                });
            }
            &mut Inst::Blit { from, to, size: size @ (1 | 2 | 4 | 8) } => {
                let cell = Cell::widest_within(size);
                inst = plain_store(cell, self.make(plain_load(cell, from, 0)), to, 0);
            }
            Inst::Blit { from, to, size } if let Some(original) = self.original_of(*from, *to, *size) => {
                *from = original
            }
            _ => return Rewrite::Keep,
        }
        Rewrite::Into(inst)
    }

    /// Where a blit can read instead of a slot that is only a copy.
    fn original_of(&mut self, from: Value, to: Value, size: u32) -> Option<Value> {
        let [read, written] = [from, to].map(|address| Location::new(self.function, address, 0, size));
        let state = read.is_in_frame(self.function).then(|| self.last_change(read))?;
        let (address, offset) = self.copied_from(state, read)?;
        let original = Location::new(self.function, address, offset, size);
        // The two ends of a blit must not overlap.
        (self.last_change(original) <= state && !self.aliases.may_change(self.function, Writes::At(written), original))
            .then(|| self.make_with_constant(BinaryOp::Add, address, i64::from(offset) as u64))
    }

    /// The address and the offset from which the write that made a state copied all of a location.
    fn copied_from(&self, state: State, location: Location) -> Option<(Value, i32)> {
        let Origin::Write { writes: Writes::At(written), inst, .. } = self.memory.origins[state.0 as usize] else {
            return None;
        };
        let Inst::Blit { from, .. } = self.function[inst] else { return None };
        Some((from, written.offset_of(location).filter(|&distance| i64::from(distance) < NEAR)? as i32))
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
            let (factor, scaling, index) = match self.as_with_constant(part) {
                Some((op @ BinaryOp::ShiftLeft, index, count @ 0..16)) => (1 << count, Some((op, count)), index),
                Some((op @ BinaryOp::Mul, index, factor)) => (factor, Some((op, factor)), index),
                _ => (1, None, part),
            };
            let Some((mut part, extension, distance)) = self.as_displaced_index(index) else { continue };
            let Some(offset) = moved(distance.wrapping_mul(factor)) else { continue };
            if let Some(op) = extension {
                part = self.unary(op, Type::I64, part);
            }
            if let Some((op, constant)) = scaling {
                part = self.make_with_constant(op, part, constant);
            }
            let (lhs, rhs) = if other == rhs { (part, other) } else { (other, part) };
            return Some((self.binary(BinaryOp::Add, lhs, rhs), offset));
        }
        None
    }

    /// An `I64` as a value, how that is extended, and a constant that is added then.
    #[inline]
    fn as_displaced_index(&self, index: Value) -> Option<(Value, Option<UnaryOp>, u64)> {
        let Inst::Unary { op: op @ (UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32), arg, .. } = self.function[index]
        else {
            return self.as_displacement(index).map(|(rest, distance)| (rest, None, distance));
        };
        let (rest, distance) = self.as_displacement(arg)?;
        let Inst::Binary { no_wrap, .. } = self.function[arg] else { return None };
        if no_wrap.signed && (op == UnaryOp::SignExtend32 || self.is_non_negative(arg)) {
            return Some((rest, Some(UnaryOp::SignExtend32), Type::I32.signed(distance) as u64));
        }
        let fits = no_wrap.unsigned || self.bits(rest) + distance <= u32::MAX.into();
        (op == UnaryOp::ZeroExtend32 && fits).then_some((rest, Some(op), distance))
    }

    /// What a plain load would find now.
    pub(super) fn find_contents(&mut self, load: Inst) -> Contents {
        let Inst::Load { ty, cell, extension, address, offset, .. } = load else { unreachable!("it is a load") };
        let location = Location::new(self.function, address, offset, cell.bytes());
        let state = self.last_change(location);
        if location.is_in_frame(self.function)
            && self.depth < MOST_REWRITES.get()
            && let Some((address, offset)) = self.copied_from(state, location)
            && let original = Location::new(self.function, address, offset, cell.bytes())
            && original != location
            && self.last_change(original) <= state
        {
            let ordering = Ordering::Plain;
            return Contents::Stored(self.make(Inst::Load { ty, cell, extension, ordering, address, offset }));
        }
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
        self.last_change_before(self.memory.current, location)
    }

    pub(super) fn last_change_before(&self, state: State, location: Location) -> State {
        let changes = |writes| self.aliases.may_change(self.function, writes, location);
        self.walk_back(state, &changes, &mut MOST_STEPS.get())
    }

    /// What the write that made a state stored, if that is just the cell at a location.
    pub(super) fn stored_in(&self, state: State, location: Location, cell: Cell) -> Option<Value> {
        let Origin::Write { writes: Writes::At(written), inst, .. } = self.memory.origins[state.0 as usize] else {
            return None;
        };
        let Inst::Store { cell: own, value, .. } = self.function[inst] else { return None };
        ((own, written) == (cell, location)).then_some(value)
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
                Origin::Join { states, count, .. } => {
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
