//! Follows variables from their slots into the values that `promote_slots` makes of them.

use rustc_hash::FxHashMap;

use crate::analysis::{self, Assignment, Cfg, Dominators, Key, Reaching};
use crate::base::{BitSet, Lists};
use crate::ir::debug::{Base, Bytes, DebugInfo, Expression, Fragment, FragmentId, FragmentList, MOST_FRAGMENTS};
use crate::ir::{Block, Function, SlotId, Value};

/// Each promoted piece of a slot is a key.
pub struct Promoted {
    /// The slots that are promoted and that some variable is in.
    watched: BitSet<SlotId>,
    pieces: Lists<SlotId, (Key, Bytes)>,
    is_watched: Vec<bool>,
    assignments: Vec<Assignment<Expression>>,
    made: FxHashMap<Fragment, FragmentId>,
}

impl Promoted {
    pub fn new(function: &Function, pieces: impl Iterator<Item = (SlotId, Bytes, bool)>) -> Option<Self> {
        let mut named = BitSet::new(function.slots.len());
        for fragment in function.debug.as_ref()?.fragments.iter() {
            if let Base::Slot(slot) = fragment.expression.base {
                named.insert(slot);
            }
        }
        let (watched, lists) = (BitSet::new(function.slots.len()), Lists::new(function.slots.len()));
        let (is_watched, assignments, made) = Default::default();
        let mut promoted = Self { watched, pieces: lists, is_watched, assignments, made };
        for (index, (slot, bytes, is_promoted)) in pieces.enumerate() {
            promoted.is_watched.push(is_promoted && named.contains(slot));
            if promoted.is_watched[index] {
                promoted.watched.insert(slot);
                promoted.pieces.push(slot, (Key::new(index), bytes));
            }
        }
        promoted.is_watched.contains(&true).then_some(promoted)
    }

    /// Notes that a piece holds `value` from the block's instruction with the index `before` on.
    pub fn assign(&mut self, function: &Function, (block, before): (Block, usize), piece: usize, value: Option<Value>) {
        if self.is_watched[piece] {
            let value = value.and_then(|value| Expression::of(function, value));
            self.assignments.push(Assignment { block, before: before as u32, key: Key::new(piece), value });
        }
    }

    pub fn finish(mut self, function: &mut Function, flow: (&Cfg, &Dominators)) {
        let mut debug = function.debug.take().expect("it was there before");
        let mut homes_in = Lists::new(debug.scopes.len());
        let fragments = &debug.fragments;
        let moved = debug.homes.extract_if(.., |&mut home| self.slot_of(&fragments[home]).is_some());
        moved.for_each(|home| homes_in.push(fragments[home].scope, home));

        let (mut previous, mut old, mut new) = ((None, FragmentList::default()), Vec::new(), Vec::new());
        let assignments = std::mem::take(&mut self.assignments);
        analysis::propagate(function, flow, &assignments, self.is_watched.len(), |position, reaching| {
            let location = debug.location(position);
            let state = Some((location.scope, location.fragments, reaching.version));
            if state != previous.0 {
                old.clear();
                old.extend_from_slice(debug.list(location.fragments));
                old.extend(debug.enclosing(location.scope).flat_map(|it| homes_in.get(it)).take(4 * MOST_FRAGMENTS));
                new.clear();
                old.iter().for_each(|&id| self.resolve(&mut debug, id, reaching, &mut new));
                let is_same = new == debug.list(location.fragments);
                previous = (state, if is_same { location.fragments } else { debug.add_list(&new) });
            }
            debug.with_fragments(position, previous.1)
        });
        function.debug = Some(debug);
    }

    fn slot_of(&self, fragment: &Fragment) -> Option<SlotId> {
        let Base::Slot(slot) = fragment.expression.base else { return None };
        self.watched.contains(slot).then_some(slot)
    }

    /// Adds to `list` what a fragment becomes.
    fn resolve(
        &mut self,
        debug: &mut DebugInfo,
        id: FragmentId,
        now: &Reaching<Expression>,
        list: &mut Vec<FragmentId>,
    ) {
        let fragment @ Fragment { expression: outer, bytes: own, .. } = debug.fragments[id];
        let Some(slot) = self.slot_of(&fragment) else { return list.push(id) };
        for (key, piece) in self.pieces.get(slot) {
            let (Some(value), Ok(offset)) = (now.values[key], u32::try_from(outer.offset())) else { continue };
            let (bytes, expression) = match (outer.loads, piece.start.checked_sub(offset)) {
                (1, Some(distance)) if distance < own.size() => {
                    (Bytes::new(own.start + distance, piece.size().min(own.size() - distance)), Some(value))
                }
                (2.., Some(0)) if piece.size() == 8 => (own, outer.after_load(value)),
                _ => continue,
            };
            let made = expression.map(|expression| Fragment { bytes, expression, ..fragment });
            list.extend(made.map(|made| *self.made.entry(made).or_insert_with(|| debug.fragments.push(made))));
        }
    }
}
