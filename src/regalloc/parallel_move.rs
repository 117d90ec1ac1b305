//! Orders moves that must seem to happen at once.

use smallvec::SmallVec;

use super::{Class, Edit, Location, Program, Reg};

/// One node stands for every constant, since nothing overwrites those. The registers come before it, the slots after.
const CONSTANTS: u32 = Reg::COUNT as u32;

/// A location.
#[derive(Clone, Copy, Default)]
struct Node {
    /// The move that gives it its new value, until it has it.
    writer: Option<u32>,
    /// How many moves have yet to read its old value.
    readers: u32,
}

#[derive(Clone, Copy)]
struct Move {
    from: Location,
    to: Location,
    /// Their nodes.
    source: u32,
    target: u32,
}

#[derive(Default)]
pub struct Sequencer {
    moves: Vec<Move>,
    nodes: Vec<Node>,
}

#[inline]
fn node_of(location: Location) -> u32 {
    match location {
        Location::Register(register) => register.index() as u32,
        Location::Constant(_) => CONSTANTS,
        Location::Slot(slot) => CONSTANTS + 1 + slot,
    }
}

impl Sequencer {
    pub fn prepare(&mut self, slot_count: usize) {
        self.nodes.resize(node_of(Location::Slot(slot_count as u32)) as usize, Node::default());
    }

    /// No two moves may have one destination.
    #[inline]
    pub fn add(&mut self, from: Location, to: Location) {
        let (source, target) = (node_of(from), node_of(to));
        if source != target {
            self.nodes[source as usize].readers += 1;
            self.nodes[target as usize].writer = Some(self.moves.len() as u32);
            self.moves.push(Move { from, to, source, target });
        }
    }

    #[inline]
    pub fn flush(&mut self, program: &Program, edits: &mut Vec<Edit>) {
        if !self.moves.is_empty() {
            self.sequence(program.scratch.expect("a program names its scratch register"), edits);
        }
    }

    fn sequence(&mut self, scratch: Reg, edits: &mut Vec<Edit>) {
        let mut left = self.moves.len();
        // A move may go once nothing needs what it overwrites, which may in turn free its own source.
        for step in &self.moves {
            let mut node = &mut self.nodes[step.target as usize];
            while node.readers == 0
                && let Some(writer) = node.writer.take()
            {
                let Move { from, to, source, .. } = self.moves[writer as usize];
                edits.push(Edit::Move { from, to });
                left -= 1;
                node = &mut self.nodes[source as usize];
                node.readers -= 1;
            }
        }
        if left > 0 {
            for index in 0..self.moves.len() {
                self.rotate(self.moves[index].target, scratch, edits);
            }
        }
        self.moves.clear();
    }

    /// Performs the cycle of moves that a node is on, if it still is on one.
    fn rotate(&mut self, mut node: u32, scratch: Reg, edits: &mut Vec<Edit>) {
        let mut cycle: SmallVec<[Location; 8]> = SmallVec::new();
        while let Some(writer) = std::mem::take(&mut self.nodes[node as usize]).writer {
            cycle.push(self.moves[writer as usize].to);
            node = self.moves[writer as usize].source;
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
    use rustc_hash::FxHashMap;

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
            sequencer.prepare(PLACES);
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
