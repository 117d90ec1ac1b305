//! Statements, and the control flow between them.

use super::memory::{Region, RegionKind, Use};
use super::types::Type::{self, L, W};
use super::variables::Home;
use super::{CutKind, Generator, Label, Operand};

pub type Statement = fn(&mut Generator);

/// The first [`SIMPLE`] hold no others.
pub const STATEMENTS: &[(usize, Statement)] = &[
    (14, Generator::assign),
    (5, Generator::bind),
    (6, Generator::store),
    (2, Generator::rotate_variables),
    (3, Generator::copy_memory),
    (2, Generator::redirect),
    (1, Generator::escape),
    (1, Generator::compare_pointers),
    (1, Generator::atomic),
    (1, Generator::syscall),
    (6, Generator::call),
    (3, Generator::leave),
    (3, Generator::modify),
    (1, Generator::checks),
    (1, Generator::allocate),
    (7, Generator::conditionally),
    (4, Generator::counted_loop),
    (2, Generator::phi_loop),
    (1, Generator::pointer_loop),
    (2, Generator::tangle),
    (3, Generator::switch),
    (1, Generator::define_on_one_path),
    (1, Generator::unreachable_block),
];
const SIMPLE: usize = 12;
const DEEPEST: usize = 4;
/// How often one statement may run in one call of its function.
const MOST_REPEATS: usize = 64;

impl Generator {
    pub(super) fn statement(&mut self) {
        let may_nest = self.body.depth < DEEPEST && self.body.statements_left > 0;
        let kinds = &self.program.statements;
        let kind = self.random.weighted(if may_nest { kinds } else { &kinds[..SIMPLE] });
        self.body.statements_left = self.body.statements_left.saturating_sub(1);
        self.body.depth += 1;
        self.removable(kind);
        self.body.depth -= 1;
    }

    /// What `write` defines does not dominate what follows it.
    pub(super) fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.body.scope.extent();
        let result = write(self);
        self.body.scope.truncate(outer);
        result
    }

    pub(super) fn block(&mut self) {
        let count = if self.body.statements_left == 0 { 1 } else { self.random.pick(&[0, 1, 1, 1, 2, 2, 3, 4]) };
        self.scoped(|generator| (0..count).for_each(|_| generator.statement()));
    }

    /// Ends the block with a test that may take several.
    fn branch(&mut self, depth: usize, if_true: &str, if_false: &str) {
        if depth == 0 || !self.random.one_in(4) {
            let condition = if depth > 0 && self.random.one_in(5) { self.short_circuit(1) } else { self.condition(1) };
            return emit!(self, "jnz {condition}, {if_true}, {if_false}");
        }
        let [second] = self.labels();
        self.scoped(|generator| {
            match generator.random.one_in(2) {
                true => generator.branch(depth - 1, &second, if_false),
                false => generator.branch(depth - 1, if_true, &second),
            }
            generator.top_line(&second);
            generator.branch(depth - 1, if_true, if_false);
        });
    }

    fn conditionally(&mut self) {
        let [then, otherwise, join] = self.labels();
        let (head, ()) = self.spanned(|generator| {
            generator.branch(2, &then, &otherwise);
            generator.top_line(&then);
        });
        self.block();
        let has_else = self.random.one_in(2);
        let (middle, ()) = self.spanned(|generator| {
            has_else.then(|| emit!(generator, "jmp {join}"));
            generator.top_line(&otherwise);
        });
        has_else.then(|| self.block());
        let (tail, _) = self.spanned(|generator| has_else.then(|| generator.top_line(&join)));
        self.cut(vec![head, middle, tail], CutKind::Statement);
    }

    /// A temporary that only the path which uses it has set.
    fn define_on_one_path(&mut self) {
        let (ty, [set, between, used, done]) = (self.any_type(), self.labels());
        let condition = value!(self, W, "copy {}", self.condition(1));
        emit!(self, "jnz {condition}, {set}, {between}");
        self.top_line(&set);
        let name = self.scoped(|generator| value!(generator, ty, "copy {}", generator.expression(ty, 1)));
        self.top_line(&between);
        self.block();
        emit!(self, "jnz {condition}, {used}, {done}");
        self.top_line(&used);
        self.consume(ty, &name);
        self.top_line(&done);
    }

    fn unreachable_block(&mut self) {
        let [dead, on] = self.labels();
        emit!(self, "jmp {on}");
        self.top_line(&dead);
        self.block();
        self.top_line(&on);
    }

    /// `setjmp`, some statements that assign no temporary that outlives them, and `longjmp`.
    pub(super) fn long_jump(&mut self) {
        let ([first, again], buffer) = (self.labels(), value!(self, L, "alloc16 256"));
        let hash = value!(self, L, "copy %hash");
        let result = value!(self, W, "call $_setjmp(l {buffer})");
        emit!(self, "jnz {result}, {again}, {first}");
        self.top_line(&first);
        let outer = (self.body.variables.clone(), std::mem::take(&mut self.body.pointers));
        self.body.variables.retain(|variable| variable.home == Home::Memory);
        self.scoped(|generator| {
            generator.statement();
            generator.block();
            emit!(generator, "call $mix(l %hash)");
            emit!(generator, "call $longjmp(l {buffer}, w {})", generator.leaf(W));
            emit!(generator, "hlt");
        });
        (self.body.variables, self.body.pointers) = outer;
        self.top_line(&again);
        emit!(self, "%hash =l copy {hash}");
        self.observe(W, &result);
    }

    /// `break`, `continue`, an early return, or an end that is never reached.
    fn leave(&mut self) {
        let [away, on] = self.labels();
        let kind = self.random.below(8);
        let condition = match kind {
            0 => value!(self, W, "ceql {}, 0", value!(self, L, "loadl $ones")),
            _ if self.body.repeats > 1 && self.random.one_in(2) => self.condition(1),
            _ => value!(self, W, "ceqw {}, 1", value!(self, W, "and {}, 7", self.expression(W, 1))),
        };
        if kind > 1 {
            return self.jump_out(&condition, &on);
        }
        emit!(self, "jnz {condition}, {away}, {on}");
        self.top_line(&away);
        self.scoped(|generator| match kind {
            0 => emit!(generator, "{}", generator.random.pick(&["hlt", "unreachable"])),
            _ => generator.finish(),
        });
        self.top_line(&on);
    }

    fn jump_out(&mut self, condition: &str, on: &str) {
        let targets = &self.body.scope.exits;
        let target = self.random.pick(&targets[targets.len().saturating_sub(3)..]);
        emit!(self, "jnz {condition}, {target}, {on}");
        self.top_line(on);
    }

    /// How many times a new loop may run.
    fn trips(&mut self) -> usize {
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
    fn counted_loop(&mut self) {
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
    fn phi_loop(&mut self) {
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

    fn pointer_loop(&mut self) {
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

    /// Blocks that jump to each other at will, and so are mostly irreducible. Each one burns fuel.
    fn tangle(&mut self) {
        let (trips, fuel, [exit]) = (self.trips(), self.name("%i"), self.labels());
        let knots: Vec<Label> = (0..self.random.within(2..=5)).map(|_| self.name("@k")).collect();
        emit!(self, "{fuel} =w copy {trips}");
        self.branch(1, &knots[0], &knots[1]);
        for knot in &knots {
            let [body] = self.labels();
            self.top_line(knot);
            emit!(self, "{fuel} =w sub {fuel}, 1");
            emit!(self, "jnz {}, {exit}, {body}", value!(self, W, "csltw {fuel}, 0"));
            self.top_line(&body);
            self.body.repeats *= trips;
            self.scoped(|generator| {
                generator.body.scope.values.push((W, fuel.clone()));
                generator.block();
                let [first, second] = [(); 2].map(|()| generator.random.pick(&knots));
                match generator.random.below(4) {
                    0 => emit!(generator, "jmp {first}"),
                    1 => generator.dispatch(&knots, &first),
                    _ => generator.branch(0, &first, &second),
                }
            });
            self.body.repeats /= trips;
        }
        self.top_line(&exit);
    }

    fn switch(&mut self) {
        let cases: Vec<Label> = (0..self.random.pick(&[2, 2, 3, 4, 5, 7])).map(|_| self.name("@c")).collect();
        let [exit] = self.labels();
        let default = if self.random.one_in(2) { exit.clone() } else { self.random.pick(&cases) };
        self.dispatch(&cases, &default);
        for case in &cases {
            self.top_line(case);
            self.removable(|generator| generator.observe(L, &case[2..]));
            self.random.one_in(2).then(|| self.block());
            (!self.random.one_in(4)).then(|| emit!(self, "jmp {exit}"));
        }
        self.top_line(&exit);
    }

    /// Ends the block with a many-way branch, as an instruction or as compares.
    fn dispatch(&mut self, targets: &[Label], default: &str) {
        if self.random.one_in(8) {
            let index = value!(self, W, "urem {}, {}", self.expression(W, 1), targets.len());
            return emit!(self, "jmpi {index}, {}", targets.join(", "));
        }
        let (ty, span) = (self.integer_type(), self.random.pick(&[4, 8, 8, 16, 32]));
        let first = if self.random.one_in(2) {
            self.random.pick(&[0, 0, 1, -2])
        } else {
            self.random.integer().wrapping_sub(2)
        };
        let stride = self.random.pick(&[1, 1, 1, 1, 2, 100, 1 << (ty.bits() - 6)]);
        let mut selector = self.expression(ty, 1);
        if !self.random.one_in(8) {
            let index = value!(self, ty, "sub {}, 1", value!(self, ty, "urem {selector}, {}", span + 2));
            selector = value!(self, ty, "add {}, {first}", value!(self, ty, "mul {index}, {stride}"));
        }
        let mut cases: Vec<(i64, Label)> = Vec::new();
        for index in 0..span {
            let key = first.wrapping_add(index * stride);
            if index == 0 || !self.random.one_in(4) {
                cases.push((if ty == W { (key as i32).into() } else { key }, self.random.pick(targets)));
            }
        }
        if span > 16 || self.random.one_in(2) {
            let cases: Vec<_> = cases.iter().map(|(key, target)| format!("{key} {target}")).collect();
            return emit!(self, "switch{ty} {selector}, {default}, {}", cases.join(", "));
        }
        let less = self.random.pick(&["ult", "ult", "slt"]);
        cases.sort_by_key(|&(key, _)| if less == "ult" { key ^ i64::MIN } else { key });
        self.compare_tree(&format!("{ty} {selector}"), less, &cases, default);
    }

    /// `subject` is the selector's type and the selector.
    fn compare_tree(&mut self, subject: &str, less: &str, cases: &[(i64, Label)], default: &str) {
        if cases.is_empty() {
            return emit!(self, "jmp {default}");
        }
        let middle = if self.random.one_in(3) { 0 } else { cases.len() / 2 };
        let ((key, target), [unequal, below, above]) = (&cases[middle], self.labels());
        emit!(self, "jnz {}, {target}, {unequal}", value!(self, W, "ceq{subject}, {key}"));
        self.top_line(&unequal);
        if middle > 0 {
            emit!(self, "jnz {}, {below}, {above}", value!(self, W, "c{less}{subject}, {key}"));
            self.top_line(&below);
            self.compare_tree(subject, less, &cases[..middle], default);
            self.top_line(&above);
        }
        self.compare_tree(subject, less, &cases[middle + 1..], default);
    }
}
