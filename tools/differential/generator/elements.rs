//! What the rounds of an [array loop](super::arrays) compute: numbers of every width, selects and reductions.

use super::arrays::Kernel;
use super::types::Type::{self, D, L, S, W};
use super::{Generator, Operand};

const ORDERS: &[&str] = &["slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
/// Around the edges of narrow lanes.
const EDGES: &[i64] =
    &[0, 0, 1, -1, 3, 127, 128, -128, -129, 255, 255, 256, 32767, 32768, -32768, 65535, 65536, 1 << 31];

impl Generator {
    pub(super) fn element_expression(&mut self, kernel: &mut Kernel, ty: Type, depth: usize) -> Operand {
        let result = match self.random.below(if depth == 0 { 1 } else { 8 }) {
            0 => return self.element_leaf(kernel, ty),
            1 | 2 => self.element_choice(kernel, ty, depth - 1),
            _ if ty.is_float() => self.float_element(kernel, ty, depth - 1),
            _ => self.integer_element(kernel, ty, depth - 1),
        };
        kernel.values.push((ty, result.clone()));
        result
    }

    fn element_leaf(&mut self, kernel: &mut Kernel, ty: Type) -> Operand {
        let (own, leaf) = match self.random.below(14) {
            0 => self.random.pick(&[(W, "%x".into()), (L, "%y".into())]),
            1 => self.random.pick(&[(kernel.counter, "%i".into()), (W, "%j".into())]),
            2..5 if !kernel.values.is_empty() => self.random.pick(&kernel.values),
            5 if !kernel.carried.is_empty() && self.random.one_in(8) => self.random.pick(&kernel.carried),
            _ => self.load_element(kernel),
        };
        kernel.values.push((own, leaf.clone()));
        self.element_as(own, leaf, ty)
    }

    fn element_as(&mut self, own: Type, leaf: Operand, ty: Type) -> Operand {
        match (own, ty) {
            _ if own == ty => value!(self, ty, "copy {leaf}"),
            (L, W) => value!(self, W, "copy {leaf}"),
            (W, L) => value!(self, L, "{} {leaf}", self.random.pick(&["extsw", "extuw"])),
            (W | L, _) => value!(self, ty, "{}{own}tof {leaf}", self.random.pick(&["s", "s", "u"])),
            (S, D) => value!(self, D, "exts {leaf}"),
            (D, S) => value!(self, S, "truncd {leaf}"),
            _ => {
                let fits = value!(self, W, "clt{own} {}, {own}_1e9", value!(self, own, "abs {leaf}"));
                let whole = value!(self, W, "{own}tosi {}", value!(self, own, "select {fits}, {leaf}, {own}_7"));
                self.element_as(W, whole, ty)
            }
        }
    }

    fn element_operand(&mut self, kernel: &mut Kernel, ty: Type, depth: usize) -> Operand {
        match self.random.below(6) {
            0 | 1 if !ty.is_float() => self.random.pick(EDGES).to_string(),
            0 | 2 => self.constant(ty),
            _ => self.element_expression(kernel, ty, depth),
        }
    }

    fn integer_element(&mut self, kernel: &mut Kernel, ty: Type, depth: usize) -> Operand {
        let lhs = self.element_expression(kernel, ty, depth);
        match self.random.below(15) {
            12 => value!(self, ty, "{} {lhs}", self.random.pick(&["bswap", "popcnt"])),
            13 | 14 => {
                let both = value!(
                    self,
                    ty,
                    "{} {lhs}, {}",
                    self.random.pick(&["add", "sub"]),
                    self.element_expression(kernel, ty, 0)
                );
                match self.random.below(3) {
                    0 => value!(self, ty, "sar {}, 1", value!(self, ty, "add {both}, 1")),
                    _ => self.clamp(ty, &both),
                }
            }
            0 => value!(self, ty, "{} {lhs}", self.random.pick(&["neg", "extsb", "extub", "extsh", "extuh"])),
            1..4 => {
                let count = match self.random.below(8) {
                    0 => "%x".into(),
                    1 => self.element_expression(kernel, W, 0),
                    _ => self.random.pick(&[1, 1, 2, 4, 7, 8, 9, 15, 16, 24, 31, 33]).to_string(),
                };
                value!(self, ty, "{} {lhs}, {count}", self.random.pick(&["shl", "shr", "shr", "sar", "sar", "rotl"]))
            }
            4 if self.random.one_in(2) => {
                value!(
                    self,
                    ty,
                    "{} {lhs}, {}",
                    self.random.pick(&["div", "udiv", "rem"]),
                    self.random.pick(&[3, 4, 255])
                )
            }
            4 => {
                let flag = self.element_condition(kernel, depth);
                value!(self, ty, "add {lhs}, {}", self.element_as(W, flag, ty))
            }
            _ => {
                let op = self.random.pick(&["add", "add", "sub", "sub", "mul", "mul", "and", "or", "xor"]);
                value!(self, ty, "{op} {lhs}, {}", self.element_operand(kernel, ty, depth))
            }
        }
    }

    fn float_element(&mut self, kernel: &mut Kernel, ty: Type, depth: usize) -> Operand {
        let lhs = self.element_expression(kernel, ty, depth);
        match self.random.pick(&["add", "sub", "mul", "div", "neg", "abs", "sqrt"]) {
            op @ ("neg" | "abs" | "sqrt") => value!(self, ty, "{op} {lhs}"),
            op => value!(self, ty, "{op} {lhs}, {}", self.element_operand(kernel, ty, depth)),
        }
    }

    pub(super) fn element_condition(&mut self, kernel: &mut Kernel, depth: usize) -> Operand {
        let ty = self.random.pick(&kernel.arrays).element.ty;
        match self.random.below(8) {
            0 if depth > 0 => {
                let [a, b] = [(); 2].map(|()| self.element_condition(kernel, depth - 1));
                value!(self, W, "{} {a}, {b}", self.random.pick(&["and", "or", "xor"]))
            }
            1 => value!(self, W, "and {}, {}", self.element_expression(kernel, W, 0), self.random.pick(&[1, 2, 256])),
            _ => {
                let (a, b) = (self.element_expression(kernel, ty, depth), self.element_operand(kernel, ty, 0));
                let order = self.element_order(ty);
                value!(self, W, "c{}{ty} {a}, {b}", self.random.pick(&[order, order, order, "eq", "ne"]))
            }
        }
    }

    fn element_order(&mut self, ty: Type) -> &'static str {
        self.random.pick(if ty.is_float() { &["lt", "le", "gt", "ge", "uo"] } else { ORDERS })
    }

    /// Any select, or one that is an extreme or a magnitude, or nearly one.
    fn element_choice(&mut self, kernel: &mut Kernel, ty: Type, depth: usize) -> Operand {
        let a = self.element_expression(kernel, ty, depth);
        let (condition, b) = match self.random.below(4) {
            0 if !ty.is_float() => return self.magnitude(ty, &a),
            1 | 2 => {
                let b = self.element_operand(kernel, ty, depth);
                let edge = b.parse::<i64>().map(|edge| edge.wrapping_add(self.random.pick(&[0, 0, 1, -1])));
                let edge = edge.map_or(b.clone(), |edge| edge.to_string());
                (value!(self, W, "c{}{ty} {a}, {edge}", self.element_order(ty)), b)
            }
            _ => (self.element_condition(kernel, depth), self.element_operand(kernel, ty, depth)),
        };
        let (result, [yes, no]) = (value!(self, ty, "copy {a}"), self.labels());
        match self.random.below(3) {
            0 => emit!(self, "{result} ={ty} select {condition}, {a}, {b}"),
            1 => emit!(self, "{result} ={ty} select {condition}, {b}, {a}"),
            _ => emit!(self, "jnz {condition}, {yes}, {no}\n{yes}\n\t{result} ={ty} copy {b}\n{no}"),
        }
        result
    }

    fn clamp(&mut self, ty: Type, number: &str) -> Operand {
        let (least, most) =
            self.random.pick(&[(0, 255), (0, 255), (-128, 127), (0, 65535), (-32768, 32767), (1, 254), (9, 3)]);
        let is_less = value!(self, W, "cslt{ty} {number}, {least}");
        if self.random.one_in(3) {
            let (limit, excess) =
                (value!(self, ty, "select {is_less}, {least}, {most}"), value!(self, ty, "and {number}, {}", !most));
            return value!(self, ty, "select {}, {limit}, {number}", value!(self, W, "cne{ty} {excess}, 0"));
        }
        let raised = value!(self, ty, "select {is_less}, {least}, {number}");
        let is_more = value!(self, W, "csgt{ty} {}, {most}", self.random.pick(&[number, &raised]));
        value!(self, ty, "select {is_more}, {most}, {raised}")
    }

    fn magnitude(&mut self, ty: Type, number: &str) -> Operand {
        let (order, edge) =
            self.random.pick(&[("slt", 0), ("slt", 0), ("slt", 1), ("sle", 0), ("sle", 1), ("sgt", -1)]);
        let (test, negated) = (value!(self, W, "c{order}{ty} {number}, {edge}"), value!(self, ty, "neg {number}"));
        value!(self, ty, "select {test}, {negated}, {number}")
    }

    pub(super) fn reduce(&mut self, kernel: &mut Kernel) {
        let ((ty, name), [yes, no]) = (self.random.pick(&kernel.carried), self.labels());
        let term = match self.random.pick(&["mul", "sub", "", "", ""]) {
            "" => {
                let depth = self.random.below(3);
                self.element_expression(kernel, ty, depth)
            }
            op => {
                let [a, b] = [(); 2].map(|()| self.element_expression(kernel, W, 0));
                let both = value!(self, W, "{op} {a}, {b}");
                let both = if op == "sub" { self.magnitude(W, &both) } else { both };
                self.element_as(W, both, ty)
            }
        };
        if self.random.one_in(8) {
            // Later statements may use the term of the round before.
            kernel.values = vec![(ty, value!(self, ty, "copy {name}")), (ty, term.clone())];
            emit!(self, "{name} ={ty} copy {term}");
            return self.array_statement(kernel);
        } else if self.random.one_in(4) {
            emit!(self, "jnz {}, {yes}, {no}\n{yes}", self.element_condition(kernel, 0));
        }
        // What follows may be on one path only.
        let known = kernel.values.len();
        let wraps = [(); 2].map(|()| self.random.pick(&["extub", "extsb", "extuh", "extsh"]));
        let is_narrow = ty == W && self.random.one_in(4);
        if is_narrow && self.random.one_in(2) {
            emit!(self, "{name} =w {} {name}", wraps[0]);
        }
        match self.random.pick(&["add", "add", "add", "add", "sub", "mul", "and", "or", "xor", "", "", "", "flag"]) {
            "flag" => emit!(
                self,
                "{name} ={ty} select {}, {}, {name}",
                self.element_condition(kernel, 0),
                self.random.pick(&["1", "%y"])
            ),

            "" => {
                let test = value!(self, W, "c{}{ty} {term}, {name}", self.element_order(ty));
                emit!(self, "{name} ={ty} select {test}, {term}, {name}");
            }
            op if self.random.one_in(4) => emit!(self, "{name} ={ty} {op} {term}, {name}"),
            op => emit!(self, "{name} ={ty} {op} {name}, {term}"),
        }
        if is_narrow {
            emit!(self, "{name} =w {} {name}", wraps[usize::from(self.random.one_in(3))]);
        }
        kernel.values.truncate(known);
        self.top_line(&no);
    }
}
