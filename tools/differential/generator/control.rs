//! Statements, and the control flow between them.

use super::types::Type::{L, W};
use super::variables::Home;
use super::{CutKind, Generator, Label};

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
    (2, Generator::use_records),
    (2, Generator::idioms),
    (1, Generator::overflow),
    (1, Generator::checks),
    (1, Generator::allocate),
    (7, Generator::conditionally),
    (4, Generator::counted_loop),
    (2, Generator::ranged_loop),
    (2, Generator::quiet_loop),
    (2, Generator::phi_loop),
    (2, Generator::related_tests),
    (1, Generator::pointer_loop),
    (2, Generator::tangle),
    (3, Generator::switch),
    (1, Generator::define_on_one_path),
    (1, Generator::unreachable_block),
    (2, Generator::vectors),
];
const SIMPLE: usize = 14;
const DEEPEST: usize = 4;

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
            let odds = self.random.weighted(&[(10, ""), (1, " weights 1, 2000"), (1, " weights 2000, 1")]);
            return emit!(self, "jnz {condition}, {if_true}, {if_false}{odds}");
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

    /// Tests of one small number, of which some decide others.
    fn related_tests(&mut self) {
        let (ty, subject) = (self.integer_type(), self.name("%v"));
        emit!(self, "{subject} ={ty} rem {}, 3", self.leaf(ty));
        for _ in 0..self.random.within(2..=4) {
            self.removable(|generator| {
                let ([then, join], key) = (generator.labels(), generator.random.pick(&[-1, 0, 0, 1, 1]));
                let test = if generator.random.one_in(3) { format!("ceq{ty}") } else { generator.comparison(ty) };
                emit!(generator, "jnz {}, {then}, {join}", value!(generator, W, "{test} {subject}, {key}"));
                generator.top_line(&then);
                if generator.random.one_in(3) {
                    let ([both], key) = (generator.labels(), generator.random.pick(&[-2, -1, 0, 1, 2]));
                    let second = value!(generator, W, "{} {subject}, {key}", generator.comparison(ty));
                    emit!(generator, "jnz {second}, {both}, {join}");
                    generator.top_line(&both);
                }
                generator.observe(L, &then[2..]);
                match generator.random.below(6) {
                    0 => emit!(generator, "{subject} ={ty} copy {}", generator.random.pick(&[-1, 0, 1])),
                    1 => generator.block(),
                    _ => {}
                }
                generator.top_line(&join);
            });
        }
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

    /// Arithmetic with two results, or with a promise that narrow operands keep.
    fn overflow(&mut self) {
        let ty = self.integer_type();
        let [lhs, rhs] = [(); 2].map(|()| self.leaf(ty));
        if self.random.one_in(4) {
            let [lhs, rhs] = [lhs, rhs].map(|operand| value!(self, ty, "and {operand}, 32767"));
            let op = self.random.pick(&["nsw add", "nuw add", "nsw sub", "nsw nuw mul"]);
            let result = value!(self, ty, "{op} {lhs}, {rhs}");
            return self.consume(ty, &result);
        }
        let (result, flag) = (self.name("%t"), self.name("%t"));
        let op = self.random.pick(&["saddo", "uaddo", "ssubo", "usubo", "smulo", "umulo"]);
        emit!(self, "{result}, {flag} =({ty}, w) {op} {lhs}, {rhs}");
        self.body.scope.values.extend([(ty, result.clone()), (W, flag.clone())]);
        for (ty, name) in [(ty, result), (W, flag)] {
            (!self.random.one_in(4)).then(|| self.consume(ty, &name));
        }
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

    /// Blocks that jump to each other at will, and so are mostly irreducible. Each one burns fuel.
    fn tangle(&mut self) {
        let (trips, fuel, [exit]) = (self.trips(), self.name("%i"), self.labels());
        let knots: Vec<Label> = (0..self.random.within(2..=5)).map(|_| self.name("@k")).collect();
        emit!(self, "{fuel} =w copy {trips}");
        // What the way in says about this value does not hold for the other ways into the same block.
        let choice = value!(self, W, "copy {}", self.condition(1));
        emit!(self, "jnz {choice}, {}, {}", knots[0], knots[1]);
        for knot in &knots {
            let [body] = self.labels();
            self.top_line(knot);
            emit!(self, "{fuel} =w sub {fuel}, 1");
            emit!(self, "jnz {}, {exit}, {body}", value!(self, W, "csltw {fuel}, 0"));
            self.top_line(&body);
            self.body.repeats *= trips;
            self.scoped(|generator| {
                generator.body.scope.values.push((W, fuel.clone()));
                if generator.random.one_in(2) {
                    let side = value!(generator, L, "select {choice}, 5, 9");
                    generator.observe(L, &side);
                }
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
}
