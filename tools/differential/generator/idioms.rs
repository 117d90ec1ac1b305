//! The shapes that optimizers and instruction selectors look for, and their near misses.
//!
//! Each is in postfix. `x`, `y` and `z` are expressions and `c` and `d` constants, the same throughout one idiom. `k` is a
//! shift count, `j` the width less `k`, `n` the width less one, `p` a power of two, `m` a mask of low bits and `q` a
//! divisor. `r` masks about the bits that a shift by `k` leaves, and `e` lies at the edge of a narrow type.
//! `<>` is any comparison, `op` any operation, `ext` any extension, and `?` a choice by branch or by `select`.

use super::types::Type::{self, L, W};
use super::{Generator, Operand};

#[rustfmt::skip]
const INTEGER: &[&str] = &[
    // Rotates, byte swaps and bit fields.
    "x k shl x j shr or", "x k shr x j shl or", "x k shl x j shr add", "x k shl x j shr xor", "x k shl x j sar or",
    "x k shl y j shr or", "x k shl x k shr or", "x y shl x y neg shr or", "x y n and shl x y neg n and shr or",
    "x y shr x n 1 add y sub shl or", "x y shl x n 1 add y sub shr xor", "x y shl x n 1 add y sub shr add",
    "x 24 shl x 65280 and 8 shl or x 8 shr 65280 and or x 24 shr or", "x 8 shl x extuh 8 shr or extuh",
    "x 24 shr 255 and x 8 shr 65280 and add x 65280 and 8 shl add x 255 and 24 shl add",
    "x k shl k shr", "x k shl k sar", "x k shr k shl", "x k shl j shl", "x k shr j shr", "x k sar j sar", "x k shr m and",
    "x m and k shl", "x k shl m and", "x k sar m and", "x y m and shl", "x y n and sar", "x y 31 and shr", "x y ext shl",
    "1 y shl x and 0 <>", "x y shr 1 and", "x 1 y shl or", "x 1 y shl -1 xor and", "x x 1 sub and", "x x neg and",
    "x k sar r and", "x k shr r and", "x r and k shl", "x k shr m and 0 <>", "x k shr r <>",
    // Identities and reassociation.
    "x x op", "x 0 op", "0 x op", "x 1 op", "x -1 op", "-1 x op", "x c op d op", "c x op d op", "x c add d add",
    "c x sub d sub", "x c mul d mul", "x c and d and", "x c or d and", "x c xor d xor", "x c add d mul", "x c add k shl",
    "x y add y sub", "x y sub y add", "x y xor y xor", "x y sub neg", "x neg neg", "x y neg add", "x y neg sub",
    "x -1 xor 1 add", "x y op y x op op", "x c add y d add op", "x y and x y or op", "x y -1 xor and", "x c add x sub",
    // Multiplication, division and addresses.
    "x p mul", "x m mul", "x p 1 add mul", "x p neg mul", "x 3 mul y add", "x 9 mul c add", "x y 8 mul add c add",
    "x y 2 shl add c sub", "x y c add 4 mul add", "x c add ext 8 mul", "x x add x add", "x q div", "x q rem", "x q udiv",
    "x q urem", "x p div", "x p rem", "x p udiv", "x p urem", "x x q div q mul sub", "x q rem 0 <>", "x ext q udiv",
    "x ext q div", "x m and q rem", "x 1 y shl udiv", "x 1 y shl urem", "x ext y ext mul 32 shr", "x y mul x y umulh xor",
    // Extensions and known bits.
    "x ext ext", "x ext m and", "x m and ext", "x k shr ext", "x k sar ext", "x ext k shr", "x ext k sar", "x y op ext",
    "x ext y ext op ext", "x ext c <>", "x ext y ext <>", "x ext m <>", "x m and p <>", "x p or 0 <>", "x k shr c <>",
    "x 255 and", "x 65535 and", "x 4294967295 and", "x ext neg ext", "x clz k shr", "x popcnt m and", "x bswap bswap",
    "x ext e <>", "x ext e <>", "e x ext <>", "x ext 5 <>", "x ext e add ext", "x m and y m and add e <>",
    // Comparisons.
    "x x <>", "x 0 <>", "0 x <>", "x -1 <>", "x 1 <>", "c x <>", "x y sub 0 <>", "x y add 0 <>", "x y and 0 <>",
    "x y xor 0 <>", "x c and 0 <>", "x p and p <>", "x c add d <>", "x c add x <>", "x 1 add x <>", "x y add x <>",
    "x c sub m cult", "x c csge x d csle and", "x c <> x d <> or", "x y <> 0 <>", "x y <> 1 <>", "x y <> 1 xor",
    "x y <> neg z and", "x y <> z add", "z x y <> sub", "x y <> x y <> sub", "x y <> ext", "x y add x y csaddo add",
    "x y mul x y cumulo xor", "x y sub x y <> add",
    // Choices.
    "x y <> x y ?", "x y <> y x ?", "x 0 cslt x neg x ?", "x y <> 1 0 ?", "x y <> 0 1 ?", "x y <> -1 0 ?", "x y <> c d ?",
    "x c <> c x ?", "x c <> x c ?", "x y <> z z 1 add ?", "x y <> z z ?", "x y <> x y sub y x sub ?", "x y <> c d ? c <>",
    "x y <> x y <> z c ? d ?", "x 0 <> x ctz c ?", "x x n sar xor x n sar sub",
];

#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "x 0 op", "0 x op", "x -0 op", "-0 x op", "x 1 op", "1 x op", "x -1 op", "x 2 op", "x 0.25 op", "x c op", "x x op",
    "x c op d op", "x y op z op", "x y add y sub", "x neg neg", "x y neg op", "x neg y neg op", "x y sub neg", "x neg abs",
    "x y mul z add", "x abs sqrt", "x y <> x y ?", "x y <> y x ?", "x 0 <> x neg x ?", "x x <> y z ?", "x c <> c x ?",
    "x 0 ceq 0 x ?", "x y <> c d ?", "x y op y x op sub",
];

/// An operand, and its type.
type Entry = (Operand, Type);

impl Generator {
    /// Several, each seen at once. There are so many that they would be rare as operands alone.
    pub(super) fn idioms(&mut self) {
        for _ in 0..4 {
            self.removable(|generator| {
                let ty = generator.any_type();
                let is_load = !ty.is_float() && generator.random.one_in(20);
                let result = if is_load { generator.load_bytewise(ty) } else { generator.idiom(ty, 0) };
                generator.observe(ty, &result);
            });
        }
    }

    pub(super) fn idiom(&mut self, ty: Type, depth: usize) -> Operand {
        let count = self.random.within(1..=ty.bits() - 1);
        let power = 1u64 << self.random.pick(&[1, 2, 3, 7, 8, 16, 31, count]);
        let mut named: Vec<(&str, Operand)> = Vec::new();
        let mut stack: Vec<Entry> = Vec::new();
        for token in self.random.pick(if ty.is_float() { FLOAT } else { INTEGER }).split(' ') {
            let known = named.iter().find(|(name, _)| *name == token).map(|(_, operand)| operand.clone());
            let operand = match token {
                _ if let Some(operand) = known => operand,
                "x" | "y" | "z" => self.expression(ty, depth),
                "c" | "d" => self.constant(ty),
                "q" => self.constant_divisor(ty),
                "k" => count.to_string(),
                "j" => (ty.bits() - count).to_string(),
                "n" => (ty.bits() - 1).to_string(),
                "p" => power.to_string(),
                "r" => (u64::MAX >> (65 - (ty.bits() - count + self.random.below(3)).clamp(2, 65))).to_string(),
                "e" => ((1i64 << self.random.pick(&[7, 8, 15, 16, 31, 31, 32])) - self.random.below(3) as i64 + 1)
                    .wrapping_mul(self.random.pick(&[1, 1, -1]))
                    .to_string(),
                "m" => (power - 1).to_string(),
                _ if token.parse::<f64>().is_ok() => {
                    if ty.is_float() {
                        format!("{ty}_{token}")
                    } else {
                        token.into()
                    }
                }
                _ => {
                    let result = self.apply(token, ty, &mut stack);
                    stack.push(result);
                    continue;
                }
            };
            named.push((token, operand.clone()));
            stack.push((operand, ty));
        }
        self.pop(ty, &mut stack)
    }

    fn pop(&mut self, ty: Type, stack: &mut Vec<Entry>) -> Operand {
        match stack.pop().expect("an idiom has enough operands") {
            (truth, W) if ty == L => value!(self, L, "extuw {truth}"),
            (operand, _) => operand,
        }
    }

    fn apply(&mut self, token: &str, ty: Type, stack: &mut Vec<Entry>) -> Entry {
        let last = self.pop(ty, stack);
        let extensions = ["extsb", "extub", "extsh", "extuh", "extsw", "extuw"];
        let result = match token {
            "ext" => value!(self, ty, "{} {last}", self.random.pick(&extensions[..if ty == L { 6 } else { 4 }])),
            "neg" | "abs" | "sqrt" | "clz" | "ctz" | "popcnt" | "bswap" | "extuh" => value!(self, ty, "{token} {last}"),
            "?" => {
                let (if_true, condition) = (self.pop(ty, stack), self.pop(W, stack));
                match self.random.one_in(2) {
                    true => value!(self, ty, "select {condition}, {if_true}, {last}"),
                    false => self.choose(ty, &condition, |_| if_true, |_| last),
                }
            }
            "<>" => return (value!(self, W, "{} {}, {last}", self.comparison(ty), self.pop(ty, stack)), W),
            _ if token.starts_with('c') => return (value!(self, W, "{token}{ty} {}, {last}", self.pop(ty, stack)), W),
            "op" => value!(self, ty, "{} {}, {last}", self.operator(ty), self.pop(ty, stack)),
            _ => value!(self, ty, "{token} {}, {last}", self.pop(ty, stack)),
        };
        (result, ty)
    }
}
