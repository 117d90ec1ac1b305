//! Calls: their targets, arguments and results.

use super::functions::Callee;
use super::memory::{Region, RegionKind, Use};
use super::types::Type::{self, L, W};
use super::types::{Aggregate, Passed};
use super::{Generator, Operand};

/// How many instructions one call statement may run, in all its repeats.
const MOST_COST: usize = 6000;

impl Generator {
    pub(super) fn call(&mut self) {
        let repeats = self.body.repeats;
        match self.random.pick_where(&self.program.functions, |callee| callee.cost * repeats <= MOST_COST) {
            Some(callee) => self.call_and_consume(&callee),
            None => emit!(self, "call $mix(l {})", self.expression(L, 1)),
        }
    }

    pub(super) fn call_and_consume(&mut self, callee: &Callee) {
        let callee = &self.misremember(callee);
        let results = self.invoke(callee);
        if self.random.one_in(10) {
            return;
        }
        for (passed, result) in callee.signature.results.iter().zip(results) {
            match passed {
                Passed::Aggregate(aggregate) => self.receive_aggregate(aggregate, &result),
                Passed::Narrow(spelling) => {
                    let extended = value!(self, W, "ext{spelling} {result}");
                    self.consume(W, &extended);
                }
                &Passed::Scalar(ty) => self.consume(ty, &result),
                _ => unreachable!("only a parameter"),
            }
        }
    }

    /// Sometimes with other results, which the registers of the true ones still define.
    fn misremember(&mut self, callee: &Callee) -> Callee {
        let mut callee = callee.clone();
        let results = &mut callee.signature.results;
        match results[..] {
            _ if !self.random.one_in(8) => {}
            [Passed::Scalar(L) | Passed::Narrow(_)] if self.random.one_in(2) => results[0] = Passed::Scalar(W),
            [Passed::Scalar(W | L)] => results[0] = Passed::Narrow(self.random.pick(&["sb", "ub", "sh", "uh"])),
            [Passed::Aggregate(_)] => {}
            _ => _ = results.pop(),
        }
        callee
    }

    /// Makes an aggregate's fields, but not its padding, memory like any other.
    pub(super) fn receive_aggregate(&mut self, aggregate: &Aggregate, base: &str) {
        let skipped = self.random.below(aggregate.fields.len().saturating_sub(3) + 1);
        for field in aggregate.fields.iter().skip(skipped).take(3) {
            let region =
                Region { offset: field.start, ..Region::new(base.into(), field.len(), 1, RegionKind::Passing) };
            self.observe_region(&region);
            self.body.scope.regions.push(region);
        }
    }

    pub(super) fn argument(&mut self, passed: &Passed) -> Operand {
        match passed {
            &Passed::Scalar(ty) => self.expression(ty, self.body.depth % 2),
            Passed::Narrow(_) => self.leaf(W),
            Passed::Environment => self.leaf(L),
            Passed::Aggregate(aggregate) => self.address(aggregate.size, aggregate.align, Use::Read, 0),
            Passed::Pointer => self.address(Passed::POINTEE, 1, Use::Write, 0),
            Passed::Depth => value!(self, W, "and {}, 3", self.leaf(W)),
        }
    }

    /// Gives the call's results.
    pub(super) fn invoke(&mut self, callee: &Callee) -> Vec<Operand> {
        let call = self.spell_call(callee, callee.signature.pops);
        let results: Vec<Operand> = callee.signature.results.iter().map(|_| self.name("%r")).collect();
        let targets = match results.is_empty() {
            true => String::new(),
            false => format!("{} ={} ", results.join(", "), callee.signature.spell_results()),
        };
        let advice =
            self.random.weighted(&[(20, ""), (1, "noinline "), (1, "alwaysinline "), (1, "cold "), (1, "notail ")]);
        self.finish_call(&targets, &format!("{advice}{}", if callee.signature.pops { "tailcc " } else { "" }), &call);
        results
    }

    /// The callee and the arguments. Unless their number `is_exact`, there may be one too many.
    pub(super) fn spell_call(&mut self, callee: &Callee, is_exact: bool) -> String {
        let mut arguments = Vec::new();
        for passed in &callee.signature.params {
            arguments.push(match passed {
                Passed::Depth if callee.name == self.body.own.name => format!("w {}", value!(self, W, "sub %depth, 1")),
                // The callee reads the half of the register that it expects.
                Passed::Scalar(W) if self.random.one_in(30) => format!("l {}", self.leaf(L)),
                // The caller extends what it sends as narrow, and a callee what it receives as narrow.
                Passed::Scalar(W) | Passed::Narrow(_) if self.random.one_in(15) => {
                    format!("{} {}", self.random.pick(&["sb", "ub", "sh", "uh", "w"]), self.leaf(W))
                }
                Passed::Scalar(L) if self.random.one_in(30) && callee.signature.params.len() < 3 => {
                    format!(":boxed {}", self.address(8, 1, Use::Read, 0))
                }
                _ => format!("{passed} {}", self.argument(passed)),
            });
        }
        if let Some(types) = &callee.signature.variable {
            arguments.push("...".into());
            arguments.extend(types.iter().map(|&ty| format!("{ty} {}", self.leaf(ty))));
        }
        if self.random.one_in(20) && !is_exact {
            arguments.push(format!("l {}", self.leaf(L)));
        }
        self.body.cost += callee.cost * self.body.repeats;
        format!("{}({})", self.target(callee), arguments.join(", "))
    }

    fn target(&mut self, callee: &Callee) -> Operand {
        match (self.random.below(10), &callee.twin) {
            (0, _) => value!(self, L, "loadl {}.address", callee.name),
            (1, _) => value!(self, L, "copy {}", callee.name),
            (2..6, Some(twin)) => value!(self, L, "select {}, {}, {twin}", self.condition(0), callee.name),
            _ => callee.alias.clone().filter(|_| self.random.one_in(2)).unwrap_or(callee.name.clone()),
        }
    }

    /// Reads the variable arguments, perhaps from a copy of the list or through another function.
    pub(super) fn variable_arguments(&mut self, types: &[Type]) {
        let mut list = value!(self, L, "alloc8 24");
        let spare = value!(self, L, "alloc8 24");
        emit!(self, "vastart {list}");
        let copied_at = self.random.below(2 * types.len() + 1);
        for (index, &ty) in types.iter().enumerate() {
            if index == copied_at {
                emit!(self, "blit {list}, {spare}, 24");
                value!(self, ty, "vaarg {list}");
                list = spare.clone();
            }
            let argument = match self.random.one_in(5) {
                true if ty.is_float() => value!(self, ty, "call $next_double(l {list})"),
                true if ty == L => value!(self, ty, "call $next_integer(l {list})"),
                _ => value!(self, ty, "vaarg {list}"),
            };
            self.removable(|generator| generator.observe(ty, &argument));
            self.body.scope.values.push((ty, argument));
        }
    }
}
