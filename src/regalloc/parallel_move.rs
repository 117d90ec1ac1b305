//! Orders moves that must seem to happen at once.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Class, Edit, Location, Program, Reg};

#[derive(Clone, Copy, Default)]
struct Node {
    /// Where its new value comes from, until it has it.
    source: Option<Location>,
    /// How many moves have yet to read its old value.
    readers: u32,
}

#[derive(Default)]
pub struct Sequencer {
    moves: Vec<(Location, Location)>,
    registers: [Node; Reg::COUNT],
    slots: FxHashMap<u32, Node>,
    /// Stands for every constant, since nothing overwrites those.
    constants: Node,
}

impl Sequencer {
    /// No two moves may have one destination.
    #[inline]
    pub fn add(&mut self, from: Location, to: Location) {
        if from != to {
            self.moves.push((from, to));
        }
    }

    #[inline]
    pub fn flush(&mut self, program: &Program, edits: &mut Vec<Edit>) {
        match self.moves[..] {
            [] => {}
            [(from, to)] => {
                edits.push(Edit::Move { from, to });
                self.moves.clear();
            }
            _ => self.sequence(program.scratch.expect("a program names its scratch register"), edits),
        }
    }

    fn node(&mut self, location: Location) -> &mut Node {
        match location {
            Location::Register(register) => &mut self.registers[register.index()],
            Location::Slot(slot) => self.slots.entry(slot).or_default(),
            Location::Constant(_) => &mut self.constants,
        }
    }

    fn sequence(&mut self, scratch: Reg, edits: &mut Vec<Edit>) {
        let mut moves = std::mem::take(&mut self.moves);
        for &(from, to) in &moves {
            self.node(from).readers += 1;
            self.node(to).source = Some(from);
        }
        // A move may go once nothing needs what it overwrites, which may in turn free its own source.
        for &(_, mut to) in &moves {
            while self.node(to).readers == 0
                && let Some(from) = self.node(to).source.take()
            {
                edits.push(Edit::Move { from, to });
                self.node(from).readers -= 1;
                to = from;
            }
        }
        for (_, to) in moves.drain(..) {
            if self.node(to).source.is_some() {
                self.rotate(to, scratch, edits);
            }
        }
        self.moves = moves;
    }

    /// Performs the cycle of moves that `first` is on.
    fn rotate(&mut self, first: Location, scratch: Reg, edits: &mut Vec<Edit>) {
        let mut cycle: SmallVec<[Location; 8]> = SmallVec::new();
        let mut location = first;
        while let Some(source) = std::mem::take(self.node(location)).source {
            cycle.push(location);
            location = source;
        }
        let integer = |location: &Location| match *location {
            Location::Register(register) if register.class() == Class::Integer => Some(register),
            _ => None,
        };
        if let Some(registers) = cycle.iter().map(integer).collect::<Option<SmallVec<[Reg; 8]>>>() {
            edits.extend(registers.windows(2).map(|pair| Edit::Swap(pair[0], pair[1])));
        } else {
            cycle.insert(0, Location::Register(scratch));
            cycle.push(Location::Register(scratch));
            edits.extend(cycle.windows(2).map(|pair| Edit::Move { from: pair[1], to: pair[0] }));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::VReg;
    use super::*;

    const PLACES: usize = 12;

    /// The first `PLACES` can be written.
    fn location(index: usize) -> Location {
        match index {
            0..5 => Location::Register(Reg::new(Class::Integer, index as u8)),
            5..8 => Location::Register(Reg::new(Class::Float, index as u8)),
            8..PLACES => Location::Slot(index as u32),
            _ => Location::Constant(VReg::new(index)),
        }
    }

    fn sources() -> impl Strategy<Value = Vec<usize>> {
        let anything = prop::collection::vec(0..PLACES + 2, PLACES);
        prop_oneof![anything, Just((0..PLACES).collect::<Vec<_>>()).prop_shuffle()]
    }

    proptest! {
        #[test]
        fn every_destination_gets_its_sources_old_value(rounds in prop::collection::vec(sources(), 1..4)) {
            let mut sequencer = Sequencer::default();
            for sources in rounds {
                let mut edits = Vec::new();
                sources.iter().enumerate().for_each(|(to, &from)| sequencer.add(location(from), location(to)));
                sequencer.sequence(Reg::new(Class::Float, 15), &mut edits);

                let mut values: FxHashMap<_, _> = (0..PLACES + 2).map(|index| (location(index), index)).collect();
                for edit in edits {
                    match edit {
                        Edit::Move { from, to } => drop(values.insert(to, values[&from])),
                        Edit::Swap(a, b) => {
                            let (a, b) = (Location::Register(a), Location::Register(b));
                            values.extend([(a, values[&b]), (b, values[&a])]);
                        }
                    }
                }
                prop_assert_eq!((0..PLACES).map(|to| values[&location(to)]).collect::<Vec<_>>(), sources);
            }
        }
    }
}
