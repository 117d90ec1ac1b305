//! Exceptions and roots: the ways in which a callee reaches into its callers' frames.

use super::types::Type::{L, W};
use super::variables::Home;
use super::{Generator, Operand};

impl Generator {
    /// Ends a call, which is spelled from its callee on. It may gain roots, and an edge to the innermost handler.
    pub(super) fn finish_call(&mut self, results: &str, attributes: &str, call: &str) {
        let roots = self.roots();
        let Some(pad) = self.body.handler.clone().filter(|_| !self.random.one_in(8)) else {
            return emit!(self, "{results}{attributes}call {call}{roots}");
        };
        let [next] = self.labels();
        emit!(self, "{results}{attributes}invoke {call}{roots}, {next}, {pad}");
        self.top_line(&next);
    }

    fn roots(&mut self) -> String {
        let mut roots: Vec<Operand> = Vec::new();
        for _ in 0..if self.program.has_roots { self.random.pick(&[0, 1, 1, 2, 6]) } else { 0 } {
            match self.any_variable(L) {
                Some(variable) if variable.home == Home::Temporary => roots.push(variable.name),
                Some(variable) if variable.cell.size == 8 && variable.name.starts_with('%') => {
                    roots.push(format!("in {}", variable.name));
                }
                _ => {}
            }
        }
        if roots.is_empty() { String::new() } else { format!(" roots({})", roots.join(", ")) }
    }

    /// Changes every root of every frame.
    pub(super) fn collect(&mut self) {
        self.body.cost += 100 * self.body.repeats;
        let call = format!("$collect(l {})", self.leaf(L));
        self.finish_call("", "", &call);
    }

    pub(super) fn throw(&mut self) {
        let ([away, on], mask) = (self.labels(), self.random.pick(&[0, 1, 1, 3, 7]));
        emit!(self, "jnz {}, {on}, {away}", value!(self, W, "and {}, {mask}", self.expression(W, 1)));
        self.top_line(&away);
        self.scoped(|generator| {
            let call = format!("$rtl_throw(l {})", value!(generator, L, "add %hash, {}", generator.leaf(L)));
            generator.finish_call("", "", &call);
            emit!(generator, "{}", generator.random.pick(&["hlt", "unreachable"]));
        });
        self.top_line(&on);
    }

    /// Some statements, and a handler for their calls that may throw again.
    pub(super) fn catch(&mut self) {
        let [pad, join] = self.labels();
        let outer = self.body.handler.replace(pad.clone());
        self.block();
        self.scoped(|generator| if generator.random.one_in(4) { generator.throw() } else { generator.call() });
        self.body.handler = outer;
        emit!(self, "jmp {join}");
        self.top_line(&pad);
        self.scoped(|generator| {
            let thrown = value!(generator, L, "landingpad");
            generator.consume(L, &thrown);
            generator.block();
            if generator.random.one_in(4) {
                emit!(generator, "resume {}", value!(generator, L, "xor {thrown}, %hash"));
            }
        });
        self.top_line(&join);
    }
}
