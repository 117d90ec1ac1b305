//! Loops, each of which ends after a few trips.

use super::memory::{Region, RegionKind, Use};
use super::types::Type::{self, L, W};
use super::{CutKind, Generator, Label, Operand};

/// How often one statement may run in one call of its function.
const MOST_REPEATS: usize = 64;

impl Generator {
    /// How many times a new loop may run.
    pub(super) fn trips(&mut self) -> usize {
        self.random.pick(&[1, 2, 3, 3, 4, 5, 7, 8, 12]).min(MOST_REPEATS / self.body.repeats).max(1)
    }

    /// The body of a loop, which may jump to `exits`.
    fn repeat(&mut self, trips: usize, exits: &[&Label], prepare: impl FnOnce(&mut Self)) {
        self.body.repeats *= trips;
        self.scoped(|generator| {
            generator.body.scope.exits.extend(exits.iter().copied().cloned());
            prepare(generator);
            generator.statement();
            generator.block();
        });
        self.body.repeats /= trips;
    }

    /// A loop whose counter may start anywhere, step either way, and wrap.
    pub(super) fn counted_loop(&mut self) {
        let (ty, trips, [test, body, latch, exit]) = (self.integer_type(), self.trips(), self.labels());
        let (counter, is_plain) = (self.name("%i"), !self.random.one_in(3));
        let (start, step) =
            if is_plain { (0, 1) } else { (self.random.integer(), self.random.pick(&[1, -1, -1, 2, -3, 8, 1 << 27])) };
        let is_tested_first = self.random.one_in(2);
        let (head, go_on) = self.spanned(|generator| {
            let limit = match is_plain && generator.random.one_in(2) {
                true => value!(generator, ty, "urem {}, {}", generator.leaf(ty), trips + 1),
                false => start.wrapping_add(step * trips as i64).to_string(),
            };
            let go_on = format!(
                "c{}{ty} {counter}, {limit}",
                if is_plain { generator.random.pick(&["slt", "ult"]) } else { "ne" }
            );
            emit!(generator, "{counter} ={ty} copy {start}");
            if is_tested_first {
                generator.top_line(&test);
                emit!(generator, "jnz {}, {body}, {exit}", generator.define(W, &go_on));
            }
            generator.top_line(&body);
            go_on
        });
        self.repeat(trips, &[&latch, &exit], |generator| {
            generator.body.scope.values.extend([(ty, counter.clone()), (ty, counter.clone())]);
            if is_plain {
                generator.body.scope.counters.push((ty, counter.clone(), trips - 1));
            }
        });
        let (tail, ()) = self.spanned(|generator| {
            generator.top_line(&latch);
            emit!(generator, "{counter} ={ty} add {counter}, {step}");
            match is_tested_first {
                true => emit!(generator, "jmp {test}"),
                false => emit!(generator, "jnz {}, {body}, {exit}", generator.define(W, &go_on)),
            }
            generator.top_line(&exit);
        });
        self.cut(vec![head, tail], CutKind::Statement);
        self.body.scope.values.push((ty, counter));
    }

    /// A loop in SSA form, whose phis take each other's values and are still used after it.
    pub(super) fn phi_loop(&mut self) {
        let (trips, [header, latch, back, exit]) = (self.trips(), self.labels());
        let types = [self.any_type(), self.any_type()];
        let count = self.random.pick(&[2, 2, 3, 4, 6, 16]);
        let phis: Vec<(Type, Operand)> = (0..count).map(|_| (self.random.pick(&types), self.name("%p"))).collect();
        let initial: Vec<Operand> = phis.iter().map(|&(ty, _)| self.leaf(ty)).collect();
        let (before, counter, next_count) = (self.fresh_block(), self.name("%p"), self.name("%n"));
        self.top_line(&header);
        emit!(self, "{counter} =w phi {before} {trips}, {back} {next_count}");
        let mut computed = Vec::new();
        for (index, ((ty, phi), initial)) in phis.iter().zip(initial).enumerate() {
            let following =
                phis[index + 1..].iter().chain(&phis).find(|other| other.0 == *ty).expect("it has its own type");
            let next = match self.random.below(6) {
                0 => self.constant(*ty),
                1 | 2 => computed.push_mut((*ty, phi, self.name("%n"))).2.clone(),
                _ => following.1.clone(),
            };
            emit!(self, "{phi} ={ty} phi {before} {initial}, {back} {next}");
        }
        self.body.scope.values.extend(phis.iter().cloned());
        self.repeat(trips, &[&latch, &exit], |_| {});
        self.top_line(&latch);
        self.scoped(|generator| {
            for (ty, phi, next) in computed {
                emit!(generator, "{next} ={ty} {} {phi}, {}", generator.operator(ty), generator.leaf(ty));
            }
        });
        self.top_line(&back);
        emit!(self, "{next_count} =w sub {counter}, 1");
        emit!(self, "jnz {next_count}, {header}, {exit}");
        self.top_line(&exit);
        phis.iter().for_each(|(ty, phi)| self.removable(|generator| generator.consume(*ty, phi)));
    }

    pub(super) fn pointer_loop(&mut self) {
        let (stride, [body, latch, exit]) = (self.random.pick(&[1, 2, 4, 8]), self.labels());
        let trips = self.trips();
        let start = self.address(stride * trips, 1, Use::Write, 0);
        let (pointer, end) = (self.name("%i"), value!(self, L, "add {start}, {}", stride * trips));
        emit!(self, "{pointer} =l copy {start}");
        self.top_line(&body);
        self.repeat(trips, &[&latch, &exit], |generator| {
            let element = Region::new(pointer.clone(), stride, 1, RegionKind::Pointee);
            generator.body.last_region = Some(element.clone());
            generator.body.scope.regions.push(element);
            generator.removable(Self::modify);
        });
        self.top_line(&latch);
        emit!(self, "{pointer} =l add {pointer}, {stride}");
        let more = value!(self, W, "{} {pointer}, {end}", self.random.pick(&["cnel", "cultl"]));
        emit!(self, "jnz {more}, {body}, {exit}");
        self.top_line(&exit);
    }

    /// A loop that may not run at all, over a range that may lie at the edge of its type. What it computes from its
    /// counter may wrap, and what does not change in it may be valid only if it runs.
    pub(super) fn ranged_loop(&mut self) {
        let (ty, trips, [test, body, latch, exit]) = (self.integer_type(), self.trips(), self.labels());
        let count = value!(self, ty, "urem {}, {}", self.leaf(ty), trips + 1);
        let (sign, step) = (self.random.pick(&["s", "s", "u"]), self.random.pick(&[1, 1, 1, 2, 3]));
        let (least, span) = (if sign == "s" { -1 << (ty.bits() - 1) } else { 0i64 }, step * (trips as i64 + 1));
        // In its middle, the range crosses the edge of the other signedness.
        let middle = least.wrapping_add(1 << (ty.bits() - 1)).wrapping_sub(2);
        let low = self.random.pick(&[step, 250, middle, least + step, least.wrapping_sub(span + 1)]);
        let high = value!(self, ty, "add {}, {low}", value!(self, ty, "mul {count}, {step}"));
        let (counter, is_upward) = (self.name("%i"), !self.random.one_in(3));
        let (start, mut limit) = if is_upward { (low.to_string(), high) } else { (high, low.to_string()) };
        let (step, mut order) = if is_upward { (step, "lt") } else { (-step, "gt") };
        if self.random.one_in(3) {
            (limit, order) = (value!(self, ty, "sub {limit}, {step}"), if is_upward { "le" } else { "ge" });
        }
        let pointer = value!(self, L, "select {count}, {}, 0", self.address(8, 1, Use::Write, 0));
        emit!(self, "{counter} ={ty} copy {start}");
        self.top_line(&test);
        emit!(self, "jnz {}, {body}, {exit}", value!(self, W, "c{sign}{order}{ty} {counter}, {limit}"));
        self.top_line(&body);
        self.repeat(trips, &[&latch, &exit], |generator| {
            let region = Region::new(pointer, 8, 1, RegionKind::Pointee);
            generator.body.last_region = Some(region.clone());
            generator.body.scope.regions.push(region);
            generator.body.scope.values.push((ty, counter.clone()));
            (0..2).for_each(|_| generator.removable(|generator| generator.use_in_loop(ty, &counter, &count)));
        });
        self.top_line(&latch);
        emit!(self, "{counter} ={ty} add {counter}, {step}");
        emit!(self, "jmp {test}");
        self.top_line(&exit);
        self.body.scope.values.push((ty, counter));
    }

    /// A loop without calls or stores, where nothing but a guard keeps what is invariant from moving out. It carries a
    /// value of few bits from round to round.
    pub(super) fn quiet_loop(&mut self) {
        let (ty, trips, [header, guarded, latch, exit]) = (self.integer_type(), self.trips(), self.labels());
        let guard = value!(self, W, "and {}, {}", self.leaf(W), if self.program.may_trap { 7 } else { 3 });
        let pointer = value!(self, L, "select {guard}, {}, 0", self.address(8, 1, Use::Read, 0));
        let (bytes, dividend) = (self.address(trips + 4, 1, Use::Read, 0), value!(self, W, "copy {}", self.leaf(W)));
        let (counter, carried) = (self.name("%i"), self.name("%v"));
        emit!(self, "{counter} =l copy 0");
        emit!(self, "{carried} ={ty} copy {}", self.random.pick(&[0, 1, 1, 255]));
        self.top_line(&header);
        self.body.repeats *= trips;
        match self.program.may_trap && self.random.one_in(2) {
            true => emit!(self, "check 0, 1, {}", value!(self, L, "extuw {guard}")),
            false => emit!(self, "jnz {guard}, {guarded}, {latch}"),
        }
        self.top_line(&guarded);
        let result = match self.random.one_in(3) {
            true => value!(self, W, "udiv {dividend}, {guard}"),
            false => value!(self, W, "loadw {pointer}"),
        };
        self.observe(W, &result);
        self.top_line(&latch);
        let seen = match self.random.below(3) {
            0 => value!(self, ty, "and {carried}, {}", self.random.pick(&[1, 255, 65535])),
            1 => value!(self, ty, "{} {carried}, 7", self.random.pick(&["sar", "shr", "div"])),
            _ => value!(self, ty, "{} {carried}", self.random.pick(&["extsb", "extub", "extsh", "extuh"])),
        };
        self.observe(ty, &seen);
        let (address, narrow) =
            (value!(self, L, "add {bytes}, {counter}"), self.random.pick(&["sb", "ub", "sh", "uh"]));
        match self.random.below(4) {
            0 => emit!(self, "{carried} ={ty} ext{narrow} {}", value!(self, W, "loadw {address}")),
            1 => emit!(self, "{carried} ={ty} add {carried}, {}", self.random.pick(&[-1, 100])),
            _ => emit!(self, "{carried} ={ty} load{narrow} {address}"),
        }
        emit!(self, "{counter} =l add {counter}, 1");
        emit!(self, "jnz {}, {header}, {exit}", value!(self, W, "csltl {counter}, {trips}"));
        self.body.repeats /= trips;
        self.top_line(&exit);
    }

    /// `count` is positive.
    fn use_in_loop(&mut self, ty: Type, counter: &str, count: &str) {
        let mut result = match self.random.below(6) {
            0 => value!(self, ty, "{} {}, {count}", self.random.pick(&["div", "urem"]), self.leaf(ty)),
            1 => return self.modify(),
            2 => value!(self, ty, "add {counter}, {}", self.constant(ty)),
            3 => value!(self, ty, "mul {counter}, {}", self.leaf(ty)),
            _ => counter.into(),
        };
        if ty == W {
            result = value!(self, L, "{} {result}", self.random.pick(&["extsw", "extuw"]));
        }
        let scaled = value!(self, L, "mul {result}, {}", self.random.pick(&[1, 4, 8, 12, -24, 1i64 << 33]));
        let sum = value!(self, L, "add {scaled}, {}", self.leaf(L));
        self.observe(L, &sum);
    }
}
