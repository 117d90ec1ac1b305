//! Whether several rounds of a loop may run side by side.
//!
//! Vectors do one access for all of those rounds before the next access. That is wrong only if one of the two is a store,
//! and the later access of an earlier round touches what the earlier access of a later round does.

use super::streams::Stream;
use crate::base::Budget;
use crate::ir::{BinaryOp, Condition, Type, Value, Values};

use crate::opt::loops::draft::Draft;
use crate::opt::loops::induction::Linear;

const MOST_TESTS: Budget<usize> = Budget::new(12, 0..=200);

/// For streams of one step: the rounds conflict if `least < high - low < most`.
struct Distance {
    low: Value,
    high: Value,
    least: i64,
    most: i64,
}

/// What must be tested when the loop starts.
#[derive(Default)]
pub struct Dependences {
    distances: Vec<Distance>,
    /// Streams that must have no byte in common, as their starts and sizes.
    disjoint: Vec<[(Linear, usize); 2]>,
}

impl Dependences {
    /// `None` if `width` rounds are sure to conflict, or it would take too many tests to tell.
    pub fn find(streams: &[Stream], width: usize) -> Option<Self> {
        let mut found = Self::default();
        for (index, later) in streams.iter().enumerate() {
            for earlier in streams[..index].iter().filter(|it| it.access.is_store || later.access.is_store) {
                if earlier.object.zip(later.object).is_some_and(|(a, b)| a != b) {
                    continue;
                }
                found.add(earlier, later, width)?;
                (found.count() <= MOST_TESTS.get()).then_some(())?;
            }
        }
        Some(found)
    }

    pub fn count(&self) -> usize {
        self.distances.len() + self.disjoint.len()
    }

    fn add(&mut self, earlier: &Stream, later: &Stream, width: usize) -> Option<()> {
        if earlier.start.step != later.start.step || !later.moves() {
            let [a, b] = [earlier, later].map(|stream| (stream.start, stream.size()));
            if let Some(are_apart) = are_apart(a, b) {
                return are_apart.then_some(());
            } else if !self.disjoint.contains(&[a, b]) && !self.disjoint.contains(&[b, a]) {
                self.disjoint.push([a, b]);
            }
            return Some(());
        }
        let (low, high) =
            if later.start.step > 0 { (earlier.start, later.start) } else { (later.start, earlier.start) };
        let least = i64::from(i32::try_from(low.constant.wrapping_sub(high.constant)).ok()?);
        let most = least + (width * later.size()) as i64;
        if low.base == high.base {
            return (least >= 0 || most <= 0).then_some(());
        }
        // Accesses that were merged have changed their order within a round too.
        let least = if earlier.is_reordered || later.is_reordered { least - later.size() as i64 } else { least };
        let is_near =
            |it: &&mut Distance| (it.low, it.high) == (low.base, high.base) && it.least < most && least < it.most;
        match self.distances.iter_mut().find(is_near) {
            Some(near) => (near.least, near.most) = (near.least.min(least), near.most.max(most)),
            None => self.distances.push(Distance { low: low.base, high: high.base, least, most }),
        }
        Some(())
    }

    /// What must hold for so many rounds, and whether their number is used.
    pub fn conditions(&self, draft: &mut Draft, rounds: Value) -> (Values, bool) {
        use BinaryOp::{Add, Mul, Sub};
        let mut conditions = Values::new();
        for &Distance { low, high, least, most } in &self.distances {
            let distance = draft.binary(Sub, high, low);
            let excess = draft.with_constant(Add, distance, -least - 1);
            conditions.push(draft.compare_with(Condition::UnsignedGreaterEqual, excess, most - least - 1));
        }
        for pair in &self.disjoint {
            let [(a, a_length), (b, b_length)] = pair.map(|(start, size)| match start.step {
                0 => (start.first(draft), draft.constant(Type::I64, size as i64)),
                1.. => (start.first(draft), draft.with_constant(Mul, rounds, size as i64)),
                _ => (start.last(draft, rounds), draft.with_constant(Mul, rounds, size as i64)),
            });
            // Neither starts within the other.
            for (from, to, length) in [(a, b, a_length), (b, a, b_length)] {
                let distance = draft.binary(Sub, to, from);
                conditions.push(draft.compare(Condition::UnsignedGreaterEqual, distance, length));
            }
        }
        (conditions, !self.disjoint.is_empty())
    }
}

/// Whether two invariant accesses through one pointer are disjoint.
fn are_apart((a, a_size): (Linear, usize), (b, b_size): (Linear, usize)) -> Option<bool> {
    let distance = b.constant.wrapping_sub(a.constant);
    (a.base == b.base && a.step == 0 && b.step == 0)
        .then_some(distance >= a_size as i64 || distance <= -(b_size as i64))
}
