//! Finds instructions for a shuffle.
//!
//! A shuffle is a list that says where each byte comes from. It is first matched against what single instructions do,
//! so that an intrinsic which LLVM spells as a shuffle gets its instruction back. Any other is split into simpler ones.

use smallvec::SmallVec;

use super::emit::Emitter;
use crate::ir::{Extension, Features, Lane, VectorOp, Wide};
use crate::regalloc::VReg;
use crate::x64::assembler::simd::{self, Row};

/// Where a byte, or a wider unit, of the result comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    Any,
    Zero,
    From(VReg, usize),
}

pub type Picks = SmallVec<[Pick; 32]>;

impl Pick {
    fn source(self) -> Option<VReg> {
        if let Pick::From(source, _) = self { Some(source) } else { None }
    }

    fn index(self) -> Option<usize> {
        if let Pick::From(_, index) = self { Some(index) } else { None }
    }

    fn map(self, index: impl FnOnce(usize) -> usize) -> Self {
        if let Pick::From(source, own) = self { Pick::From(source, index(own)) } else { self }
    }

    /// The one that serves for both.
    fn merge(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Pick::Any, only) | (only, Pick::Any) => Some(only),
            _ => (self == other).then_some(self),
        }
    }
}

/// A shuffle of units, as one of their bytes.
pub fn bytes_of(units: impl IntoIterator<Item = Pick>, size: usize) -> Picks {
    units.into_iter().flat_map(|unit| (0..size).map(move |byte| unit.map(|index| index * size + byte))).collect()
}

/// The inverse, if bytes move in such units.
fn units_of(picks: &[Pick], size: usize) -> Option<Picks> {
    let unit = |bytes: &[Pick]| {
        bytes.iter().enumerate().try_fold(Pick::Any, |unit, (place, pick)| {
            pick.index()
                .is_none_or(|index| index % size == place)
                .then(|| unit.merge(pick.map(|index| index / size)))?
        })
    };
    picks.chunks(size).map(unit).collect()
}

/// What each 128 bits do, if both do the same within themselves. That is how most 256-bit instructions work.
fn repeated(picks: &[Pick]) -> Option<Picks> {
    let merged = |place: usize| {
        picks[place..].iter().step_by(16).try_fold(Pick::Any, |merged, pick| merged.merge(pick.map(|index| index % 16)))
    };
    stays_in_halves(picks).then(|| (0..16).map(merged).collect())?
}

fn stays_in_halves(picks: &[Pick]) -> bool {
    picks.iter().enumerate().all(|(place, pick)| pick.index().is_none_or(|index| index / 16 == place / 16))
}

fn sources_of(picks: &[Pick]) -> SmallVec<[VReg; 4]> {
    let mut sources = SmallVec::new();
    for source in picks.iter().filter_map(|pick| pick.source()) {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}

/// The operands with which an instruction does a shuffle. `model` gives the operand and the index that it reads for each
/// place. An operand that is `Zero` must be all zeros.
fn operands_for(picks: &[Pick], model: impl Fn(usize) -> (usize, usize)) -> Option<[Pick; 2]> {
    let mut operands = [Pick::Any; 2];
    for (place, pick) in picks.iter().enumerate() {
        let (operand, index) = model(place);
        operands[operand] =
            operands[operand].merge(pick.map(|_| 0)).filter(|_| pick.index().is_none_or(|own| own == index))?;
    }
    Some(operands)
}

/// The immediate that names one of four for each of four places.
fn selectors(units: &[Pick]) -> u8 {
    units.iter().enumerate().map(|(place, unit)| ((unit.index().unwrap_or(place) % 4) << (2 * place)) as u8).sum()
}

fn is_in_place(picks: &[Pick]) -> bool {
    picks.iter().enumerate().all(|(place, pick)| pick.index().is_none_or(|index| index == place))
}

/// The picks that pass a test, with `rest` for the others that matter.
fn filtered(picks: &[Pick], rest: Pick, keep: impl Fn(usize, Pick) -> bool) -> Picks {
    picks
        .iter()
        .enumerate()
        .map(|(place, &pick)| if pick == Pick::Any || keep(place, pick) { pick } else { rest })
        .collect()
}

impl Emitter<'_, '_> {
    /// There is a pick for each byte. No source is narrower than the result.
    pub fn shuffle(&mut self, picks: &[Pick]) -> VReg {
        let (sources, has_zeros) = (sources_of(picks), picks.contains(&Pick::Zero));
        match sources[..] {
            [] => return self.zero(),
            [only] if is_in_place(picks) && !has_zeros => return only,
            [only] if is_in_place(picks) => {
                let kept = self.byte_mask(picks, only);
                return self.and(only, kept);
            }
            _ => {}
        }
        if let Some(result) =
            repeated(picks).and_then(|half| self.within_halves(&half)).or_else(|| self.as_a_whole(picks))
        {
            return result;
        }
        let is_of_words = units_of(picks, 4).is_some();
        match sources[..] {
            _ if self.lacks_integers() => self.half_by_half(picks),
            [only] if self.has(Features::SSSE3) && stays_in_halves(picks) => {
                let control = picks.iter().map(|pick| pick.index().map_or(0x80, |index| index as u64 % 16));
                let control = self.constant(Wide::from_lanes(Lane::I8, control));
                self.binary(&simd::PSHUFB, only, control)
            }
            [only] if self.is_long() => {
                let swapped = self.unary_with(&simd::PERMQ, only, 0b01_00_11_10);
                let near = |(place, &pick): (usize, &Pick)| match pick {
                    Pick::From(_, index) if index / 16 != place / 16 => Pick::From(swapped, index ^ 16),
                    _ => pick,
                };
                self.shuffle(&picks.iter().enumerate().map(near).collect::<Picks>())
            }
            [_] if has_zeros => self.arrange_and_blend(picks),
            [only] => self.on_the_baseline(picks, only),
            _ if self.has(Features::SSSE3) && !is_of_words && !is_in_place(picks) || has_zeros || sources.len() > 2 => {
                let is_first = |pick: Pick| pick.source() == Some(sources[0]);
                let first = self.shuffle(&filtered(picks, Pick::Zero, |_, pick| is_first(pick)));
                let rest = self.shuffle(&filtered(picks, Pick::Zero, |_, pick| !is_first(pick)));
                self.or(first, rest)
            }
            [first, second] if is_in_place(picks) => {
                let mask = self.byte_mask(picks, first);
                self.blend(Some(Lane::I8), mask, first, second)
            }
            _ => self.arrange_and_blend(picks),
        }
    }

    /// Brings each source's bytes to their places, and then chooses among the sources.
    fn arrange_and_blend(&mut self, picks: &[Pick]) -> VReg {
        let mut arranged = Picks::from_slice(picks);
        for source in sources_of(picks) {
            let moved = self.shuffle(&filtered(picks, Pick::Any, |_, pick| pick.source() == Some(source)));
            for place in (0..picks.len()).filter(|&place| picks[place].source() == Some(source)) {
                arranged[place] = Pick::From(moved, place);
            }
        }
        self.shuffle(&arranged)
    }

    fn byte_mask(&mut self, picks: &[Pick], source: VReg) -> VReg {
        self.constant(Wide::from_lanes(
            Lane::I8,
            picks.iter().map(|pick| if pick.source() == Some(source) { 0xff } else { 0 }),
        ))
    }

    fn operand(&mut self, pick: Pick, other: Pick) -> VReg {
        if pick == Pick::Any { other } else { pick }.source().unwrap_or_else(|| self.zero())
    }

    fn apply(&mut self, row: &'static Row, [first, second]: [Pick; 2], immediate: Option<u8>) -> VReg {
        let (lhs, rhs) = (self.operand(first, second), self.operand(second, first));
        self.emit(row, Some(lhs), rhs.into(), immediate)
    }

    /// The instructions that treat each 128 bits alike.
    fn within_halves(&mut self, picks: &[Pick]) -> Option<VReg> {
        let words = units_of(picks, 4);
        if let Some(words) = &words
            && let Some([Pick::From(only, _), _]) = operands_for(words, |place| (0, words[place].index().unwrap_or(0)))
        {
            return Some(match self.prefers_floats() {
                true => self.binary_with(&simd::SHUFPS, only, only, selectors(words)),
                false => self.unary_with(&simd::PSHUFD, only, selectors(words)),
            });
        }
        self.shifted(picks)
            .or_else(|| self.interleaved(picks))
            .or_else(|| match &words {
                Some(words) => self.of_words(words),
                None => None,
            })
            .or_else(|| self.of_halves(&units_of(picks, 2)?))
            .or_else(|| self.aligned(picks))
            .or_else(|| self.packed(picks))
    }

    /// Every unit is shifted by whole bytes.
    fn shifted(&mut self, picks: &[Pick]) -> Option<VReg> {
        let (place, pick) = picks.iter().enumerate().find(|(_, pick)| pick.index().is_some())?;
        let (source, distance) = (pick.source()?, pick.index()? as isize - place as isize);
        let size = [2, 4, 8, 16].into_iter().find(|&size| {
            let model = |place: usize| match (place % size).checked_add_signed(distance) {
                Some(index) if index < size => (0, place / size * size + index),
                _ => (1, 0),
            };
            matches!(operands_for(picks, model), Some([Pick::From(..), Pick::Zero | Pick::Any]))
        })?;
        let bytes = distance.unsigned_abs() as u8;
        Some(match (size, distance < 0) {
            (16, is_left) => self.unary_with(if is_left { &simd::PSLLDQ } else { &simd::PSRLDQ }, source, bytes),
            (_, true) => self.shift_by(VectorOp::ShiftLeft, Lane::of_bytes(size), source, 8 * bytes),
            (_, false) => self.shift_by(VectorOp::ShiftRight, Lane::of_bytes(size), source, 8 * bytes),
        })
    }

    fn interleaved(&mut self, picks: &[Pick]) -> Option<VReg> {
        let wide = if self.prefers_floats() { [Lane::F64, Lane::F32] } else { [Lane::I64, Lane::I32] };
        for lane in wide.into_iter().chain([Lane::I16, Lane::I8]) {
            let Some(units) = units_of(picks, lane.bytes()) else { continue };
            for (family, start) in [(&simd::UNPACK_LOW, 0), (&simd::UNPACK_HIGH, units.len() / 2)] {
                if let Some(operands) = operands_for(&units, |place| (place % 2, start + place / 2)) {
                    return Some(self.apply(family.of(lane), operands, None));
                }
            }
        }
        None
    }

    /// Each unit stays in its place, and comes from one of two vectors.
    fn blended(&mut self, lane: Lane, units: &[Pick]) -> Option<VReg> {
        let (row, second) = (self.find(&simd::BLEND, lane)?, *sources_of(units).first()?);
        let is_second = |place: usize| usize::from(units[place].source() == Some(second));
        let operands = operands_for(units, |place| (is_second(place), place))?;
        let bits = (0..8).map(|bit| (is_second(bit % units.len()) << bit) as u8).sum::<u8>();
        Some(self.apply(row, operands, Some(if units.len() == 4 && !self.is_long() { bits % 16 } else { bits })))
    }

    fn blended_words(&mut self, words: &[Pick]) -> Option<VReg> {
        self.blended(if self.prefers_floats() || !self.has(Features::AVX2) { Lane::F32 } else { Lane::I32 }, words)
    }

    fn of_words(&mut self, words: &[Pick]) -> Option<VReg> {
        if let Some(result) = self.blended_words(words) {
            return Some(result);
        }
        let index = |place: usize| words[place].index().unwrap_or(0);
        if let Some(operands) = operands_for(words, |place| (place / 2, index(place))) {
            return Some(self.apply(&simd::SHUFPS, operands, Some(selectors(words))));
        }
        if let Some(operands) = operands_for(words, |place| (usize::from(place == 0), place)) {
            return Some(self.apply(&simd::MOVSS, operands, None));
        }
        for to in (0..4).filter(|_| self.has(Features::SSE41) && !self.is_long()) {
            if let Some(operands) = operands_for(words, |place| if place == to { (1, index(to)) } else { (0, place) }) {
                return Some(self.apply(&simd::INSERTPS, operands, Some((index(to) << 6 | to << 4) as u8)));
            }
        }
        if words.contains(&Pick::Zero) || sources_of(words).len() != 2 {
            return None;
        }
        // Each pair of the result is first gathered in one vector.
        let mut gathered = Picks::from_slice(words);
        for pair in gathered.chunks_mut(2).filter(|pair| sources_of(pair).len() == 2) {
            let spread = [pair[0], Pick::Any, pair[1], Pick::Any];
            let both = self.apply(&simd::SHUFPS, [pair[0], pair[1]], Some(selectors(&spread)));
            pair.copy_from_slice(&[Pick::From(both, 0), Pick::From(both, 2)]);
        }
        let source = |pair: &[Pick]| if pair[0] == Pick::Any { pair[1] } else { pair[0] };
        Some(self.apply(&simd::SHUFPS, [source(&gathered[..2]), source(&gathered[2..])], Some(selectors(&gathered))))
    }

    fn of_halves(&mut self, halves: &[Pick]) -> Option<VReg> {
        if let Some(result) = self.blended(Lane::I16, halves) {
            return Some(result);
        }
        let own_side = |place: usize| (0, place / 4 * 4 + halves[place].index().unwrap_or(0) % 4);
        let mut vector = operands_for(halves, own_side)?[0].source()?;
        for (row, side) in [(&simd::PSHUFLW, &halves[..4]), (&simd::PSHUFHW, &halves[4..])] {
            if selectors(side) != 0b11_10_01_00 {
                vector = self.unary_with(row, vector, selectors(side));
            }
        }
        Some(vector)
    }

    /// Sixteen bytes in a row out of two vectors.
    fn aligned(&mut self, picks: &[Pick]) -> Option<VReg> {
        let start = picks.iter().enumerate().find_map(|(place, pick)| Some((pick.index()? + 16 - place) % 16))?;
        let operands = operands_for(picks, |place| (usize::from(start + place < 16), (start + place) % 16))?;
        if self.has(Features::SSSE3) {
            return Some(self.apply(&simd::PALIGNR, operands, Some(start as u8)));
        }
        let (upper, lower) = (operands[0].source()?, operands[1].source()?);
        let upper = self.unary_with(&simd::PSLLDQ, upper, 16 - start as u8);
        let lower = self.unary_with(&simd::PSRLDQ, lower, start as u8);
        Some(self.or(upper, lower))
    }

    /// Every other unit of two vectors, as a truncation takes them.
    fn packed(&mut self, picks: &[Pick]) -> Option<VReg> {
        if self.has(Features::SSSE3) && sources_of(picks).len() == 1 {
            return None;
        }
        let (size, parity, operands) = [(2, 0), (2, 1), (1, 0), (1, 1)].into_iter().find_map(|(size, parity)| {
            let (units, each) = (units_of(picks, size)?, 8 / size);
            Some((size, parity, operands_for(&units, |place| (place / each, place % each * 2 + parity))?))
        })?;
        let (lane, bits) = (Lane::of_bytes(2 * size), 8 * size as u8);
        let unsigned = self.find(&simd::UNSIGNED_PACK, lane).filter(|_| parity == 0);
        let operands = operands.map(|operand| {
            let Some(mut vector) = operand.source() else { return operand };
            if unsigned.is_some() {
                return Pick::From(self.keep(lane, vector, lane.mask() >> bits), 0);
            } else if parity == 0 {
                vector = self.shift_by(VectorOp::ShiftLeft, lane, vector, bits);
            }
            Pick::From(self.shift_by(VectorOp::ShiftRightSigned, lane, vector, bits), 0)
        });
        Some(self.apply(unsigned.unwrap_or(simd::PACK.of(lane)), operands, None))
    }

    /// The instructions that cross the middle of 256 bits, or treat its halves differently.
    fn as_a_whole(&mut self, picks: &[Pick]) -> Option<VReg> {
        for lane in [Lane::I64, Lane::I32, Lane::I16, Lane::I8] {
            if let Some(row) = self.find(&simd::BROADCAST, lane)
                && let Some([Pick::From(only, _), _]) = operands_for(picks, |place| (0, place % lane.bytes()))
            {
                return Some(self.unary(row, only));
            }
        }
        let words = units_of(picks, 4).filter(|_| self.is_long())?;
        if let Some(result) = self.blended_words(&words) {
            return Some(result);
        }
        if let Some(halves) = units_of(picks, 16) {
            let selector = |operand: usize| halves[operand].index().map_or(8, |index| 2 * operand + index) as u8;
            let operands =
                [0, 1].map(|operand| if halves[operand] == Pick::Zero { Pick::Any } else { halves[operand] });
            return Some(self.apply(&simd::PERM2F128, operands, Some(selector(0) | selector(1) << 4)));
        }
        let only = operands_for(&words, |place| (0, words[place].index().unwrap_or(0)))?[0].source();
        let only = only.filter(|_| self.has(Features::AVX2))?;
        if let Some(longs) = units_of(picks, 8) {
            return Some(self.unary_with(&simd::PERMQ, only, selectors(&longs)));
        }
        let indices =
            self.constant(Wide::from_lanes(Lane::I32, words.iter().map(|word| word.index().unwrap_or(0) as u64)));
        Some(self.binary(&simd::PERMD, indices, only))
    }

    fn half_by_half(&mut self, picks: &[Pick]) -> VReg {
        let mut picks = Picks::from_slice(picks);
        for source in sources_of(&picks) {
            let mut upper = None;
            for pick in &mut picks {
                if let Pick::From(own, index @ 16..) = *pick
                    && own == source
                {
                    *pick = Pick::From(*upper.get_or_insert_with(|| self.high(source)), index - 16);
                }
            }
        }
        let (low, high) = (self.short().shuffle(&picks[..16]), self.short().shuffle(&picks[16..]));
        self.join(low, high)
    }

    /// Rearranges one vector without `pshufb`.
    fn on_the_baseline(&mut self, picks: &[Pick], source: VReg) -> VReg {
        let Some(halves) = units_of(picks, 2) else {
            // The bytes are widened, shuffled as 16-bit units, and packed again.
            let zero = self.zero();
            let widened = [
                self.extend(Extension::Zero, Lane::I8, Lane::I16, source),
                self.binary(simd::UNPACK_HIGH.of(Lane::I8), source, zero),
            ];
            let widen = |pick: &Pick| pick.index().map_or(*pick, |index| Pick::From(widened[index / 8], index % 8));
            let [low, high] = [&picks[..8], &picks[8..]].map(|side| self.shuffle(&bytes_of(side.iter().map(widen), 2)));
            return self.binary(simd::UNSIGNED_PACK.of(Lane::I16), low, high);
        };
        // `pshufd` can bring two words to each side, where the units are then in reach.
        let mut words = [Pick::Any; 4];
        let mut near = halves.clone();
        let mut is_late = [false; 8];
        for (place, pick) in halves.iter().enumerate() {
            let Some(index) = pick.index() else { continue };
            let word = Pick::From(source, index / 2);
            match (place / 4 * 2..).take(2).find(|&slot| words[slot].merge(word).is_some()) {
                Some(slot) => (words[slot], near[place]) = (word, Pick::From(source, 2 * slot + index % 2)),
                None => (is_late[place], near[place]) = (true, Pick::Any),
            }
        }
        let brought = self.unary_with(&simd::PSHUFD, source, selectors(&words));
        near.iter_mut().for_each(|pick| *pick = pick.index().map_or(*pick, |index| Pick::From(brought, index)));
        let early = self.shuffle(&bytes_of(near, 2));
        if !is_late.contains(&true) {
            return early;
        }
        let late = self.shuffle(&filtered(picks, Pick::Any, |place, _| is_late[place / 2]));
        self.shuffle(
            &(0..16).map(|place| Pick::From(if is_late[place / 2] { late } else { early }, place)).collect::<Picks>(),
        )
    }
}
