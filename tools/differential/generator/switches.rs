//! Many-way branches: as instructions, and as the trees of comparisons that frontends write.

use super::types::Type::{self, L, W};
use super::{Generator, Label, Operand};

struct Tree<'a> {
    ty: Type,
    selector: Operand,
    less: &'a str,
    keys: &'a [(i64, Label)],
    default: &'a str,
    /// If there is one, the tree is only nearly a switch: some misses go here, and some tests have another's key.
    stray: Option<Label>,
}

impl Generator {
    pub(super) fn switch(&mut self) {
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
    pub(super) fn dispatch(&mut self, targets: &[Label], default: &str) {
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
        let stray = self.random.one_in(2).then(|| self.random.pick(targets));
        self.compare_tree(&Tree { ty, selector, less, default, stray, keys: &cases }, &cases);
    }

    fn compare_tree(&mut self, tree: &Tree, cases: &[(i64, Label)]) {
        let Tree { ty, selector, less, .. } = tree;
        let stray = tree.stray.as_deref().filter(|_| self.random.one_in(5));
        if cases.is_empty() {
            return emit!(self, "jmp {}", stray.filter(|_| self.random.one_in(2)).unwrap_or(tree.default));
        }
        let middle = if self.random.one_in(3) { 0 } else { cases.len() / 2 };
        let ((key, target), [unequal, below, above]) = (&cases[middle], self.labels());
        let key = if stray.is_some() { self.random.pick(tree.keys).0 } else { *key };
        match self.random.below(6) {
            0 => emit!(self, "jnz {}, {unequal}, {target}", value!(self, W, "cne{ty} {selector}, {key}")),
            1 => emit!(self, "jnz {}, {target}, {unequal}", value!(self, W, "ceq{ty} {key}, {selector}")),
            _ => emit!(self, "jnz {}, {target}, {unequal}", value!(self, W, "ceq{ty} {selector}, {key}")),
        }
        self.top_line(&unequal);
        if middle > 0 {
            let sign = if stray.is_some() { self.random.pick(&["s", "u"]) } else { &less[..1] };
            let order = self.random.pick(&["lt", "lt", "le", "gt", "ge"]);
            let [yes, no] = if order.starts_with('l') { [&below, &above] } else { [&above, &below] };
            emit!(self, "jnz {}, {yes}, {no}", value!(self, W, "c{sign}{order}{ty} {selector}, {key}"));
            self.top_line(&below);
            self.compare_tree(tree, &cases[..middle]);
            self.top_line(&above);
        }
        self.compare_tree(tree, &cases[middle + 1..]);
    }
}
