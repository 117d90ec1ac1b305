//! One instruction, and the temporary that it needs first if IL cannot spell one of its operands.

use super::body::Body;
use super::names::extension_letter;
use crate::ir::{Attribute, Block, Clause, Inst, Lanes, Ordering, Value, Values, VectorOp, Wide, returns_twice};
use std::fmt::{self, Display};

impl Body<'_> {
    pub fn instruction(&self, out: &mut Vec<u8>, block: Block, value: Value) {
        let (function, inst) = (self.function, self.function[value]);
        let mut operands = Values::new();
        function.for_each_operand(value, |operand| operands.push(operand));
        // The number of a temporary that replaces the last operand.
        let mut helper = None;
        match inst {
            Inst::Call { .. } if function.ending_call(block) == Some(value) => return,
            Inst::Call { .. } => {
                self.call(out, value, "call");
                return put!(out, "\n");
            }
            Inst::Result { .. } => return,
            Inst::Load { address, offset, .. } | Inst::Store { address, offset, .. } if offset != 0 => {
                let name = helper.insert(self.next_helper());
                put!(out, "\t%t{name} =l add {}, {offset}\n", self.operand(address));
            }
            // It would read back as a slot.
            Inst::Alloc { size, .. } if block == Block::ENTRY && function.as_constant(size).is_some() => {
                let name = helper.insert(self.next_helper());
                put!(out, "\t%t{name} =l copy {}\n", self.operand(size));
            }
            _ => {}
        }
        put!(out, "\t");
        match &function.result_types(value)[..] {
            [] => {}
            [ty] => put!(out, "{} ={} ", self.operand(value), ty.letter()),
            types => {
                let letters: Vec<String> = types.iter().map(|ty| ty.letter().to_string()).collect();
                put!(out, "{} =({}) ", self.result_names(value), letters.join(", "));
            }
        }
        if let Inst::Assembly { assembly, effect, args, .. } = inst {
            return self.assembly(out, &function[assembly], effect, &function[args]);
        }
        operation(out, inst);
        match (helper, inst) {
            (Some(name), Inst::Store { value, .. }) => put!(out, " {}, %t{name}\n", self.operand(value)),
            (Some(name), _) => put!(out, " %t{name}\n"),
            (None, Inst::LandingPad { clauses, is_cleanup }) => {
                let clauses = function.clauses(clauses).map(|clause| match clause {
                    Clause::Catch(info) => format!(" catch {}", self.operand(info)),
                    Clause::Filter(types) => format!(" filter({})", self.operands(types).to_string().trim_start()),
                });
                let clauses: Vec<String> = is_cleanup.then(|| " cleanup".into()).into_iter().chain(clauses).collect();
                put!(out, "{}\n", clauses.join(","));
            }
            (None, Inst::Vector { op: VectorOp::Shuffle, lanes, args })
                if let Some(indices) = function.as_wide(args[2]) =>
            {
                put!(
                    out,
                    "{}, {}\n",
                    self.operands(&args[..2]),
                    lanes_of(Lanes::new(lanes.lane.integer(), lanes.ty), indices)
                )
            }
            (None, Inst::Blit { size, .. }) => put!(out, "{}, {size}\n", self.operands(&operands)),
            (None, _) => put!(out, "{}\n", self.operands(&operands)),
        }
    }

    /// `word` is `call`, `invoke` or `tailcall`. The line goes on.
    pub fn call(&self, out: &mut Vec<u8>, value: Value, word: &str) {
        let function = self.function;
        let Inst::Call { callee, args, signature, .. } = function[value] else { unreachable!("it is a call") };
        let signature = &function[signature];
        put!(out, "\t");
        if !signature.results.is_empty() && word != "tailcall" {
            put!(out, "{} ={} ", self.result_names(value), self.results(signature));
        }
        let is_implied = match function[callee] {
            Inst::Address { symbol, offset: 0 } => returns_twice(self.names.symbol(symbol).0),
            _ => false,
        };
        let stated = signature.attributes.iter().filter(|&it| it != Attribute::ReturnsTwice || !is_implied);
        stated.for_each(|attribute| put!(out, "{} ", attribute.spelling()));
        let (args, roots) = function[args].split_at(signature.params.len().min(function[args].len()));
        put!(out, "{word} {}{}", self.operand(callee), self.arguments(signature, args));
        if !roots.is_empty() {
            let roots: Vec<String> = roots.iter().map(|&root| format!("in {}", self.operand(root))).collect();
            put!(out, " roots({})", roots.join(", "));
        }
    }
}

fn operation(out: &mut Vec<u8>, inst: Inst) {
    if let Inst::Load { ordering, .. } | Inst::Store { ordering, .. } = inst {
        match ordering {
            Ordering::Plain => {}
            Ordering::Volatile => put!(out, "volatile "),
            Ordering::Atomic => put!(out, "atomic "),
        }
    }
    match inst {
        Inst::Unary { op, .. } => put!(out, "{}", op.spelling()),
        Inst::Binary { op, no_wrap, .. } => {
            let promise = |holds: bool, word: &'static str| if holds { word } else { "" };
            put!(out, "{}{}{}", promise(no_wrap.unsigned, "nuw "), promise(no_wrap.signed, "nsw "), op.spelling());
        }
        Inst::Overflow { op, .. } => put!(out, "{}", op.spelling()),
        Inst::Compare { condition, ty, .. } => put!(out, "c{}{}", condition.spelling(), ty.letter()),
        Inst::Vector { op, lanes, .. } => put!(out, "{}.{lanes}", op.spelling()),
        Inst::Select { .. } => put!(out, "select"),
        Inst::Load { ty, cell, .. } if cell == ty.cell() => put!(out, "load{}", ty.letter()),
        Inst::Load { cell, extension, .. } => put!(out, "load{}{}", extension_letter(extension), cell.letter()),
        Inst::Store { cell, .. } => put!(out, "store{}", cell.letter()),
        Inst::Blit { .. } => put!(out, "blit"),
        Inst::Atomic { op, cell, .. } => put!(out, "{}{}", op.spelling(), cell.letter()),
        Inst::CompareExchange { cell, .. } => put!(out, "cas{}", cell.letter()),
        Inst::Fence { kind } => put!(out, "{}", kind.spelling()),
        Inst::Alloc { align, .. } => put!(out, "alloc{align}"),
        Inst::StackSave => put!(out, "stacksave"),
        Inst::StackRestore { .. } => put!(out, "stackrestore"),
        Inst::LandingPad { .. } => put!(out, "landingpad"),
        Inst::TypeId { .. } => put!(out, "typeid"),
        Inst::Query { query } => put!(out, "{}", query.spelling()),
        Inst::Breakpoint => put!(out, "debugtrap"),
        Inst::VaStart { .. } => put!(out, "vastart"),
        Inst::VaArg { .. } => put!(out, "vaarg"),
        Inst::Syscall { route, .. } => put!(out, "{}", route.spelling()),
        Inst::Check { .. } => put!(out, "check"),
        // Only a broken function has one of these here, and a dump must show that too.
        Inst::Const { .. }
        | Inst::Wide { .. }
        | Inst::Address { .. }
        | Inst::ThreadAddress { .. }
        | Inst::SlotAddress { .. }
        | Inst::Param { .. }
        | Inst::Call { .. }
        | Inst::Assembly { .. }
        | Inst::Result { .. } => put!(out, "{inst:?}"),
    }
}

/// A wide constant.
pub fn lanes_of(lanes: Lanes, wide: Wide) -> impl Display {
    fmt::from_fn(move |out| {
        let count = if lanes.uniform(wide).is_some() { 1 } else { lanes.count() };
        let numbers: Vec<_> = lanes.of(wide).take(count).map(|bits| lanes.lane.signed(bits).to_string()).collect();
        if wide == Wide::ZERO {
            out.write_str("0")
        } else {
            write!(out, "{}({})", lanes.lane.cell().letter(), numbers.join(", "))
        }
    })
}
