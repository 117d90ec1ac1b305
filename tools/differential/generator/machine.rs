//! Templates of assembly, of the few instructions that the interpreter runs, and arithmetic on the x87.

use super::types::Type::{self, D, L, S, W};
use super::{Generator, Operand};

impl Generator {
    /// Copies its inputs to its outputs under random constraints, and overwrites what it clobbers.
    pub(super) fn template(&mut self, ty: Type, depth: usize) -> Operand {
        if ty.is_float() {
            return value!(
                self,
                ty,
                "asm pure \"\", \"=x,0,~{{xmm0}},~{{xmm2}}\" ({ty} {})",
                self.expression(ty, depth)
            );
        }
        let mut unnamed = vec!["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r11", "r12", "r15"];
        let mut place = |generator: &mut Self, is_fixed: bool| match is_fixed && !unnamed.is_empty() {
            true => format!("{{{}}}", unnamed.swap_remove(generator.random.below(unnamed.len()))),
            false => "r".into(),
        };
        let (outputs, inputs) = (1 + self.random.below(6), 1 + self.random.below(5));
        let (mut constraints, mut ties, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        for output in 0..outputs {
            let (is_tied, is_fixed) = (self.random.one_in(2), self.random.one_in(4));
            // Only the last instruction may write a register that an input might share.
            let mark = if output + 1 == outputs { "" } else { "&" };
            constraints.push(format!("={mark}{}", place(self, is_fixed)));
            ties.extend(is_tied.then(|| output.to_string()));
            if !is_tied || self.random.one_in(2) {
                lines.push(format!("mov ${}, ${output}", outputs + self.random.below(inputs)));
            }
        }
        for _ in 0..inputs {
            let is_fixed = self.random.one_in(4);
            constraints.push(place(self, is_fixed));
        }
        let arguments: Vec<_> = (0..inputs + ties.len())
            .map(|index| format!("{ty} {}", self.expression(ty, if index == 0 { depth } else { 0 })))
            .collect();
        constraints.extend(ties);
        for _ in 0..self.random.below(3) {
            let clobbered = place(self, true);
            if clobbered != "r" {
                lines.insert(0, format!("mov ${{{outputs}:q}}, %{}", clobbered.trim_matches(['{', '}'])));
                constraints.push(format!("~{clobbered}"));
            }
        }
        let names: Vec<_> = (0..outputs).map(|_| self.name("%t")).collect();
        let types =
            if outputs == 1 { ty.to_string() } else { format!("({})", vec![ty.to_string(); outputs].join(", ")) };
        let (flag, template) = (self.random.pick(&["", "pure ", "speculatable "]), lines.join("; "));
        emit!(
            self,
            "{} ={types} asm {flag}\"{template}\", \"{}\" ({})",
            names.join(", "),
            constraints.join(","),
            arguments.join(", ")
        );
        let first = value!(self, ty, "copy {}", names[self.random.below(outputs)]);
        value!(self, ty, "sub {first}, {}", names[self.random.below(outputs)])
    }

    /// Arithmetic with 64 bits of precision, which is rounded once more at its end.
    pub(super) fn extended(&mut self, ty: Type, depth: usize) -> Operand {
        let mut operands = [depth, 0, 0].map(|depth| {
            let from = self.any_type();
            let operand = self.expression(from, depth);
            match from {
                W | L => value!(self, 't', "{}{from}tof {operand}", self.random.pick(&["s", "u"])),
                S | D => value!(self, 't', "ext{from} {operand}"),
            }
        });
        operands[0] = value!(self, 't', "{} {}, {}", self.operator(D), operands[0], operands[1]);
        let [computed, _, other] = operands;
        match ty {
            S | D => value!(self, ty, "trunct {}", value!(self, 't', "{} {other}, {computed}", self.operator(D))),
            W | L => value!(self, ty, "c{}t {computed}, {other}", self.random.pick(&["eq", "ne", "lt", "ge", "uo"])),
        }
    }
}
