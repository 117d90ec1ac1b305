//! Expressions: trees of operations without effects, any of which a constant can replace.

use super::types::Type::{self, D, L, S, W};
use super::{CutKind, Generator, Operand};

/// Takes the type to give, and how deep its operands may be.
pub type Expression = fn(&mut Generator, Type, usize) -> Operand;

pub const EXPRESSIONS: &[(usize, Expression)] = &[
    (10, Generator::arithmetic),
    (4, Generator::shift),
    (2, Generator::division),
    (3, Generator::unary),
    (4, Generator::conversion),
    (3, Generator::truth_value),
    (2, Generator::select),
    (2, Generator::conditional),
    (5, Generator::load_anywhere),
    (8, Generator::idiom),
    (2, Generator::repetition),
    (1, Generator::template),
    (1, Generator::extended),
];

const INTEGER_CONDITIONS: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
const OVERFLOWS: [&str; 5] = ["saddo", "uaddo", "ssubo", "smulo", "umulo"];
const FLOAT_CONDITIONS: [&str; 8] = ["eq", "ne", "lt", "le", "gt", "ge", "o", "uo"];

impl Generator {
    pub(super) fn expression(&mut self, ty: Type, depth: usize) -> Operand {
        if depth == 0 || self.random.one_in(4) {
            return self.leaf(ty);
        }
        let kind = self.random.weighted(&self.program.expressions);
        let (span, result) = self.spanned(|generator| kind(generator, ty, depth - 1));
        // An operand that was only passed through has other users.
        if self.listing.text[span.clone()].contains(&format!("\t{result} =")) {
            for source in
                ["load $noise".into(), format!("copy {}", if ty.is_float() { format!("{ty}_1") } else { "1".into() })]
            {
                self.cut(vec![span.clone()], CutKind::Expression(format!("\t{result} ={ty} {source}\n")));
            }
        }
        result
    }

    pub(super) fn leaf(&mut self, ty: Type) -> Operand {
        // A long stands for its low half wherever a word is wanted.
        let source = if ty == W && self.random.one_in(10) { L } else { ty };
        let bound = self.random.pick_where(&self.body.scope.values, |(other, _)| *other == source);
        match (self.random.below(8), bound, self.any_variable(source)) {
            (0, ..) => self.constant(ty),
            (1..4, Some((_, name)), _) | (_, Some((_, name)), None) => name,
            (_, _, Some(variable)) => self.read(&variable),
            _ => self.load_anywhere(ty, 0),
        }
    }

    /// The right operand of most operations, which is often an immediate.
    fn second(&mut self, ty: Type, depth: usize) -> Operand {
        if self.random.one_in(3) { self.constant(ty) } else { self.expression(ty, depth) }
    }

    pub(super) fn operator(&mut self, ty: Type) -> &'static str {
        match ty {
            S | D => self.random.pick(&["add", "sub", "mul", "div"]),
            W | L if self.random.one_in(12) => self.random.pick(&["mulh", "umulh"]),
            W | L => self.random.pick(&["add", "add", "sub", "mul", "and", "or", "xor"]),
        }
    }

    fn arithmetic(&mut self, ty: Type, depth: usize) -> Operand {
        let text = format!("{} {}, {}", self.operator(ty), self.expression(ty, depth), self.second(ty, depth));
        let result = self.define(ty, &text);
        // A variable may have changed by the time that this is repeated, and then the two must not be confused.
        self.body.scope.computed.push((ty, text));
        result
    }

    fn repetition(&mut self, ty: Type, depth: usize) -> Operand {
        match self.random.pick_where(&self.body.scope.computed, |(other, _)| *other == ty) {
            Some((_, text)) => self.define(ty, &text),
            None => self.arithmetic(ty, depth),
        }
    }

    fn shift(&mut self, ty: Type, depth: usize) -> Operand {
        if ty.is_float() {
            return self.arithmetic(ty, depth);
        }
        let op = self.random.pick(&["shl", "shl", "shr", "shr", "sar", "sar", "rotl", "rotr"]);
        let count =
            if self.random.one_in(2) { self.random.below(ty.bits() + 2).to_string() } else { self.second(W, depth) };
        value!(self, ty, "{op} {}, {count}", self.expression(ty, depth))
    }

    /// Neither 0 nor -1.
    pub(super) fn constant_divisor(&mut self, ty: Type) -> Operand {
        let divisor = if ty == W { (self.random.integer() as i32).into() } else { self.random.integer() };
        if matches!(divisor, 0 | -1) { 7 } else { divisor }.to_string()
    }

    fn division(&mut self, ty: Type, depth: usize) -> Operand {
        if ty.is_float() {
            return self.arithmetic(ty, depth);
        }
        let (op, dividend) = (self.random.pick(&["div", "rem", "udiv", "urem"]), self.expression(ty, depth));
        if self.random.one_in(2) {
            return value!(self, ty, "{op} {dividend}, {}", self.constant_divisor(ty));
        }
        let mut divisor = self.expression(ty, depth);
        if self.random.one_in(2) {
            divisor =
                value!(self, ty, "{} {divisor}, {}", self.random.pick(&["and", "sar"]), self.random.pick(&[3, 31, 63]));
        }
        let is_safe = match op {
            "div" | "rem" => value!(self, W, "cugt{ty} {}, 1", value!(self, ty, "add {divisor}, 1")),
            _ => value!(self, W, "cne{ty} {divisor}, 0"),
        };
        if self.random.one_in(2) {
            let divisor = value!(self, ty, "select {is_safe}, {divisor}, 3");
            return value!(self, ty, "{op} {dividend}, {divisor}");
        }
        // The division must stay behind its branch.
        self.choose(ty, &is_safe, |generator| value!(generator, ty, "{op} {dividend}, {divisor}"), |_| dividend.clone())
    }

    fn unary(&mut self, ty: Type, depth: usize) -> Operand {
        let ops: &[_] =
            if ty.is_float() { &["neg", "abs", "sqrt"] } else { &["neg", "neg", "clz", "ctz", "popcnt", "bswap"] };
        value!(self, ty, "{} {}", self.random.pick(ops), self.expression(ty, depth))
    }

    fn conversion(&mut self, ty: Type, depth: usize) -> Operand {
        let (from, sign) = (self.any_type(), self.random.pick(&["s", "u"]));
        let operand = self.expression(from, depth);
        match (from, ty) {
            (W, L) if !self.random.one_in(3) => value!(self, ty, "ext{sign}w {operand}"),
            (L, W) if self.random.one_in(2) => value!(self, ty, "copy {operand}"),
            (W | L, W | L) => value!(self, ty, "ext{sign}{} {operand}", self.random.pick(&["b", "h"])),
            _ if from == ty.twin() && self.random.one_in(3) => {
                value!(self, ty, "cast {}", self.without_nan(from, &operand))
            }
            (W | L, S | D) => value!(self, ty, "{sign}{from}tof {operand}"),
            (S | D, W | L) => {
                let (size, limit) = match sign {
                    "s" => (value!(self, from, "abs {operand}"), 1u128 << (ty.bits() - 1)),
                    _ => (operand.clone(), 1 << ty.bits()),
                };
                let low = value!(self, W, "cgt{from} {size}, {from}_-1");
                let fits = value!(self, W, "and {low}, {}", value!(self, W, "clt{from} {size}, {from}_{limit}"));
                value!(self, ty, "{from}to{sign}i {}", value!(self, from, "select {fits}, {operand}, {from}_9.5"))
            }
            (S, D) => value!(self, ty, "exts {operand}"),
            (D, S) => value!(self, ty, "truncd {operand}"),
            _ => value!(self, ty, "copy {operand}"),
        }
    }

    pub(super) fn comparison(&mut self, ty: Type) -> String {
        let conditions: &[_] = match ty {
            S | D => &FLOAT_CONDITIONS,
            W | L if self.random.one_in(10) => &OVERFLOWS,
            W | L => &INTEGER_CONDITIONS,
        };
        format!("c{}{ty}", self.random.pick(conditions))
    }

    /// A word to branch on, which need not be 0 or 1.
    pub(super) fn condition(&mut self, depth: usize) -> Operand {
        let ty = self.any_type();
        match self.random.below(10) {
            0 => self.expression(W, depth),
            1 | 2 => value!(
                self,
                W,
                "and {}, {}",
                self.expression(W, depth),
                self.random.pick(&[1, 1, 2, 3, 128, 256, i32::MIN])
            ),
            3 if depth > 0 => value!(
                self,
                W,
                "{} {}, {}",
                self.random.pick(&["and", "or", "xor"]),
                self.condition(0),
                self.condition(0)
            ),
            4 if !ty.is_float() => {
                // Small operands are often equal, which tells < from <=.
                let [lhs, rhs] = [(); 2].map(|()| {
                    value!(
                        self,
                        ty,
                        "{} {}, {}",
                        self.random.pick(&["and", "rem"]),
                        self.leaf(ty),
                        self.random.pick(&[1, 3])
                    )
                });
                value!(self, W, "{} {lhs}, {rhs}", self.comparison(ty))
            }
            5 if let Some((_, text)) =
                self.random.pick_where(&self.body.scope.computed, |(_, text)| text.starts_with('c')) =>
            {
                // The same operands as an earlier test, whose outcome may be known here.
                let (op, operands) = text.split_once(' ').expect("a comparison has operands");
                let ty =
                    [W, L, S, D].into_iter().find(|ty| op.ends_with(&ty.to_string())).expect("it ends in its type");
                let op = if self.random.one_in(2) { op.into() } else { self.comparison(ty) };
                value!(self, W, "{op} {operands}")
            }
            6 if !ty.is_float() => {
                // A three-way comparison, or nearly one.
                let [lhs, rhs] = [(); 2].map(|()| value!(self, ty, "rem {}, 2", self.leaf(ty)));
                let [more, less] =
                    [[&lhs, &rhs], [&rhs, &lhs]].map(|[a, b]| value!(self, W, "{} {a}, {b}", self.comparison(ty)));
                let order = value!(self, W, "sub {more}, {less}");
                value!(self, W, "{} {order}, {}", self.comparison(W), self.random.pick(&[-1, 0, 1]))
            }
            _ => {
                let text = format!("{} {}, {}", self.comparison(ty), self.expression(ty, depth), self.second(ty, 0));
                self.body.scope.computed.push((W, text.clone()));
                self.define(W, &text)
            }
        }
    }

    fn truth_value(&mut self, ty: Type, depth: usize) -> Operand {
        match self.random.below(3) {
            _ if ty.is_float() => value!(self, ty, "swtof {}", self.condition(depth)),
            0 => {
                let operands = self.any_type();
                value!(
                    self,
                    ty,
                    "{} {}, {}",
                    self.comparison(operands),
                    self.expression(operands, depth),
                    self.second(operands, 0)
                )
            }
            1 => value!(self, ty, "extub {}", self.condition(depth)),
            _ => value!(self, ty, "extub {}", self.short_circuit(depth)),
        }
    }

    /// `&&` or `||` as a value, the way C frontends spell it.
    pub(super) fn short_circuit(&mut self, depth: usize) -> Operand {
        let (first, [second_test, join]) = (self.condition(depth), self.labels());
        let (decided, from_first) = (self.random.below(2), self.fresh_block());
        let targets = [&second_test, &join];
        emit!(self, "jnz {first}, {}, {}", targets[decided], targets[1 - decided]);
        self.top_line(&second_test);
        let second = self.scoped(|generator| match depth > 0 && generator.random.one_in(3) {
            true => generator.short_circuit(depth - 1),
            false => value!(generator, W, "cnew {}, 0", generator.condition(depth)),
        });
        let from_second = self.fresh_block();
        self.top_line(&join);
        value!(self, W, "phi {from_first} {decided}, {from_second} {second}")
    }

    fn select(&mut self, ty: Type, depth: usize) -> Operand {
        value!(self, ty, "select {}, {}, {}", self.condition(depth), self.second(ty, depth), self.second(ty, 0))
    }

    fn conditional(&mut self, ty: Type, depth: usize) -> Operand {
        let condition = self.condition(depth);
        self.choose(ty, &condition, |generator| generator.second(ty, depth), |generator| generator.second(ty, 0))
    }

    /// Computes only one of two values.
    pub(super) fn choose(
        &mut self,
        ty: Type,
        condition: &str,
        if_true: impl FnOnce(&mut Self) -> Operand,
        if_false: impl FnOnce(&mut Self) -> Operand,
    ) -> Operand {
        let [then, otherwise, join] = self.labels();
        emit!(self, "jnz {condition}, {then}, {otherwise}");
        self.top_line(&then);
        let (first, from_first) = (self.scoped(if_true), self.fresh_block());
        emit!(self, "jmp {join}");
        self.top_line(&otherwise);
        let (second, from_second) = (self.scoped(if_false), self.fresh_block());
        self.top_line(&join);
        value!(self, ty, "phi {from_first} {first}, {from_second} {second}")
    }
}
