//! Whole functions: their frames, parameters and ends.

use super::memory::{Region, RegionKind, Use};
use super::types::Type::{self, D, L, S, W};
use super::types::{Passed, Signature};
use super::variables::{Home, Variable};
use super::{CutKind, Generator, Label, MEMORY_SIZE, Operand};

#[derive(Clone, Default)]
pub struct Callee {
    pub name: Operand,
    pub signature: Signature,
    /// An earlier function with the same signature.
    pub twin: Option<Operand>,
    pub alias: Option<Operand>,
    /// About the most instructions that a call runs.
    pub cost: usize,
}

/// The function that is being written.
#[derive(Default)]
pub struct Body {
    pub own: Callee,
    pub variables: Vec<Variable>,
    /// Each always points to [`Passed::POINTEE`] bytes.
    pub pointers: Vec<Variable>,
    /// Each with its size.
    pub records: Vec<(Operand, usize)>,
    pub scope: Scope,
    /// The landing pad for calls from here.
    pub handler: Option<Label>,
    pub last_region: Option<Region>,
    pub statements_left: usize,
    /// How many statements enclose this place, how often it may run, and how many instructions may have run before it.
    pub depth: usize,
    pub repeats: usize,
    pub cost: usize,
}

/// What dominates the place that is being written.
#[derive(Default)]
pub struct Scope {
    pub values: Vec<(Type, Operand)>,
    /// Instructions that can run again.
    pub computed: Vec<(Type, String)>,
    /// Each with its greatest value.
    pub counters: Vec<(Type, Operand, usize)>,
    pub regions: Vec<Region>,
    /// Where it may jump to.
    pub exits: Vec<Label>,
}

impl Scope {
    pub fn extent(&self) -> [usize; 5] {
        [self.values.len(), self.computed.len(), self.counters.len(), self.regions.len(), self.exits.len()]
    }

    pub fn truncate(&mut self, [values, computed, counters, regions, exits]: [usize; 5]) {
        self.values.truncate(values);
        self.computed.truncate(computed);
        self.counters.truncate(counters);
        self.regions.truncate(regions);
        self.exits.truncate(exits);
    }
}

/// How many statements and variables a function has.
struct Size {
    statements: usize,
    variables: usize,
}

impl Generator {
    pub(super) fn helper_function(&mut self) {
        let twin = self.random.pick_where(&self.program.functions, |_| true).filter(|_| self.random.one_in(3));
        let signature = twin.as_ref().map_or_else(|| self.signature(), |twin| twin.signature.clone());
        let size =
            Size { statements: self.random.pick(&[0, 0, 1, 1, 2, 5]), variables: self.random.pick(&[0, 0, 1, 3]) };
        let name = self.name("$f");
        let own = Callee {
            name: name.clone(),
            signature,
            twin: twin.as_ref().map(|twin| twin.name.clone()),
            ..Callee::default()
        };
        self.definition(&name, |generator| generator.function(own, size, Vec::new()));
        let address = format!("{name}.address");
        self.definition(&address, |generator| generator.top_line(&format!("data {address} = {{ l {name} }}")));
        self.body.own.alias = self.random.one_in(8).then(|| self.alias(&name, 0));
        let calls_of_itself = if matches!(self.body.own.signature.params.first(), Some(Passed::Depth)) { 4 } else { 1 };
        let cost = self.body.cost * calls_of_itself + twin.map_or(0, |twin| twin.cost);
        self.program.functions.push(Callee { cost, ..self.body.own.clone() });
    }

    /// Gives its name.
    pub(super) fn entry_function(&mut self) -> Operand {
        let [params, results] = [&[L, W, D][..], &[L]].map(|types| types.iter().copied().map(Passed::Scalar).collect());
        let own = Callee {
            name: self.name("$program"),
            signature: Signature { params, results, ..Signature::default() },
            ..Callee::default()
        };
        let size = Size {
            statements: self.random.weighted(&[(8, 3), (8, 5), (8, 8), (8, 12), (6, 20), (1, 100)]),
            variables: self.random.pick(&[1, 2, 3, 5, 8, 14, 20]),
        };
        let globals = self.program.regions[1..].iter().filter(|region| region.kind == RegionKind::Lasting).cloned();
        self.function(own, size, globals.collect());
        self.body.own.name.clone()
    }

    fn function(&mut self, own: Callee, size: Size, mut observed: Vec<Region>) {
        let [exit] = self.labels();
        let scope = Scope { regions: self.program.regions.clone(), exits: vec![exit.clone()], ..Scope::default() };
        let (variables, signature) = (self.program.variables.clone(), own.signature.clone());
        self.body = Body { own, variables, scope, statements_left: size.statements, repeats: 1, ..Body::default() };
        let name = |passed: &Passed| if matches!(passed, Passed::Depth) { "%depth".into() } else { self.name("%a") };
        let names: Vec<Operand> = signature.params.iter().map(name).collect();
        let params = signature.params.iter().zip(&names).map(|(passed, name)| format!("{passed} {name}"));
        let params: Vec<_> = params.chain(signature.variable.as_ref().map(|_| "...".into())).collect();
        let linkage = self.linkage();
        let target = if self.program.has_long_vectors { " target \"avx2\"" } else { "" };
        let mut attributes = String::from(if signature.pops { " tailcc" } else { "" });
        if self.random.one_in(4) {
            let all = [
                "noinline",
                "alwaysinline",
                "inlinehint",
                "cold",
                "notail",
                "frame_pointer",
                "stack_protector",
                "align 64",
            ];
            attributes.extend([" ", self.random.pick(&all)]);
        }
        let header = format!(
            "{linkage}function {} {}({}){target}{attributes} {{\n@start",
            signature.spell_results(),
            self.body.own.name,
            params.join(", ")
        );
        self.top_line(&header);
        emit!(self, "%hash =l copy 0");

        // Nothing may branch before the last slot, which would then be outside the first block.
        observed.extend(
            (0..self.random.pick(&[0, 0, 1, 1, 2, 3]).min(size.statements)).map(|_| self.slot()).collect::<Vec<_>>(),
        );
        (0..self.random.pick(&[0, 0, 1, 2, 2]).min(size.statements / 2)).for_each(|_| self.record());
        signature.variable.iter().for_each(|types| self.variable_arguments(types));
        signature.params.iter().zip(names).for_each(|(passed, name)| self.parameter(passed, name));
        self.locals(size.variables);

        self.scoped(|generator| {
            let mut uncalled = if size.variables > 0 && generator.body.own.name.starts_with("$program") {
                generator.program.functions.clone()
            } else {
                Vec::new()
            };
            while generator.body.statements_left > 0 || !uncalled.is_empty() {
                match uncalled.pop_if(|_| generator.body.statements_left == 0 || generator.random.one_in(4)) {
                    Some(callee) => generator.removable(|generator| generator.call_and_consume(&callee)),
                    None => generator.statement(),
                }
            }
        });
        self.top_line(&exit);
        (!self.body.records.is_empty()).then(|| self.use_records());
        self.body.variables.clone().iter().for_each(|variable| self.observe_variable(variable));
        observed.iter().for_each(|region| self.observe_region(region));
        if matches!(signature.params.first(), Some(Passed::Depth)) {
            self.removable(Self::recurse);
        }
        self.finish();
        self.top_line("}");
    }

    fn slot(&mut self) -> Region {
        let (base, size) = (self.name("%s"), self.random.pick(&[8, 8, 16, 16, 24, 32, 32, 40, 64, MEMORY_SIZE]));
        let align = self.random.pick(&[4, 8, 8, 8, 16, 16, 32, 64]);
        // Room that is never used moves the rest beyond short displacements, or beyond a page.
        let unused = self.random.weighted(&[(20, 0), (2, 200), (1, 5000), (1, 70_000)]);
        self.definition(&base, |generator| {
            emit!(generator, "{base} =l alloc{align} {}", size + unused);
            generator.initialize(&base, size);
        });
        let region = Region::new(base, size, align, RegionKind::Lasting);
        (align > 16 || align == 16 && self.random.one_in(4)).then(|| self.observe_alignment(&region));
        self.body.scope.regions.push(region.clone());
        region
    }

    fn parameter(&mut self, passed: &Passed, name: Operand) {
        let (ty, name) = match passed {
            Passed::Aggregate(aggregate) => return self.receive_aggregate(aggregate, &name),
            Passed::Pointer => {
                return self.body.scope.regions.push(Region::new(name, Passed::POINTEE, 1, RegionKind::Pointee));
            }
            Passed::Depth => return self.body.scope.values.push((W, name)),
            Passed::Narrow(spelling) => (W, value!(self, W, "ext{spelling} {name}")),
            Passed::Environment => (L, name),
            &Passed::Scalar(ty) => (ty, name),
        };
        let is_wanted = self.program.types.iter().any(|&(weight, other)| other == ty && weight > 0);
        if is_wanted {
            self.body.variables.push(Variable { cell: ty.cell(), name, home: Home::Temporary });
        }
    }

    fn locals(&mut self, count: usize) {
        let homes = self.random.pick(&[
            [Home::Temporary; 2],
            [Home::Temporary; 2],
            [Home::Memory; 2],
            [Home::Temporary, Home::Memory],
        ]);
        // Many variables press on one class of registers.
        let crowded = (count > 10).then(|| self.any_type()).map(|ty| if ty.is_float() { [S, D] } else { [W, L] });
        for _ in 0..count {
            let (ty, home) = (
                crowded.map(|types| self.random.pick(&types)).unwrap_or_else(|| self.any_type()),
                self.random.pick(&homes),
            );
            let variable = self.variable(ty, home);
            self.declare(&variable, |generator| match generator.random.below(4) {
                0 => format!("copy {}", generator.constant(ty)),
                1 if !ty.is_float() => format!("load {}", generator.address(8, 8, Use::Read, 0)),
                _ => format!(
                    "{} {}, {}",
                    generator.random.pick(&["add", "sub", "mul"]),
                    generator.leaf(ty),
                    generator.constant(ty)
                ),
            });
            self.body.variables.push(variable);
        }
        for _ in 0..self.random.pick(&[0, 0, 0, 1, 2]).min(count) {
            let pointer = Variable { cell: L.cell(), name: self.name("%v"), home: self.random.pick(&homes) };
            self.declare(&pointer, |generator| format!("copy {}", generator.address(Passed::POINTEE, 1, Use::Keep, 0)));
            self.body.pointers.push(pointer);
        }
    }

    fn declare(&mut self, variable: &Variable, instruction: impl FnOnce(&mut Self) -> String) {
        let Variable { cell, name, home } = variable;
        let (span, ()) = self.spanned(|generator| {
            (*home == Home::Memory).then(|| emit!(generator, "{name} =l alloc{} {}", cell.size.max(4), cell.size));
            let instruction = instruction(generator);
            generator.write(variable, &instruction);
        });
        self.cut(vec![span], CutKind::Definition(name.clone()));
    }

    fn recurse(&mut self) {
        let ([deeper, done], own) = (self.labels(), self.body.own.clone());
        emit!(self, "jnz %depth, {deeper}, {done}");
        self.top_line(&deeper);
        let own = Callee { twin: None, ..own };
        self.scoped(|generator| match generator.random.one_in(2) {
            true => generator.tail_call(&own),
            false => generator.call_and_consume(&own),
        });
        self.top_line(&done);
    }

    fn tail_call(&mut self, callee: &Callee) {
        self.removable(|generator| emit!(generator, "call $mix(l %hash)"));
        if self.body.own.signature.can_become(&callee.signature) && !self.random.one_in(3) {
            let convention = if callee.signature.pops { "tailcc " } else { "" };
            return emit!(self, "{convention}tailcall {}", self.spell_call(callee, true));
        }
        let results = self.invoke(callee);
        emit!(self, "ret {}", results.join(", "));
    }

    /// Returns, and hands the hash on.
    pub(super) fn finish(&mut self) {
        let results = self.body.own.signature.results.clone();
        let spelling = self.body.own.signature.spell_results();
        let alike =
            self.random.pick_where(&self.program.functions, |callee| callee.signature.spell_results() == spelling);
        if let Some(callee) = alike.filter(|_| self.random.one_in(2)) {
            return self.tail_call(&callee);
        }
        if matches!(results[..], [Passed::Scalar(L)]) && self.random.one_in(8) {
            // The callee overwrites the stack below its caller's, and then reads what may be in the caller's frame.
            self.removable(|generator| emit!(generator, "call $mix(l %hash)"));
            let result = value!(self, L, "call $read_late(l {})", self.address(8, 1, Use::Read, 0));
            return emit!(self, "ret {result}");
        }
        let mut operands: Vec<Operand> = results.iter().map(|passed| self.argument(passed)).collect();
        match results.first() {
            Some(Passed::Scalar(L)) => operands[0] = value!(self, L, "add {}, %hash", operands[0]),
            Some(Passed::Scalar(W)) => {
                let folded = value!(self, W, "add %hash, {}", value!(self, L, "shr %hash, 32"));
                operands[0] = value!(self, W, "add {}, {folded}", operands[0]);
            }
            _ => self.removable(|generator| {
                let old = value!(generator, L, "rotl {}, 5", value!(generator, L, "loadl $hash"));
                emit!(generator, "storel {}, $hash", value!(generator, L, "add {old}, %hash"));
            }),
        }
        emit!(self, "ret {}", operands.join(", "));
    }
}
