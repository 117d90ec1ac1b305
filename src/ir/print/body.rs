//! A function: its names for values and blocks, its phis, and its jumps.
//!
//! IL has no operand for a slot or for a leaf with an offset, so the first block starts by giving each a temporary.

use std::cell::Cell;
use std::fmt::{self, Display, Write};

use super::Printer;
use super::debug::{Statements, Surroundings};
use super::instruction::lanes_of;
use super::names::{Names, Quoted};
use crate::base::{IndexVec, Position};
use crate::ir::debug::{Base, CallSite};
use crate::ir::{
    Block, DebugFile, Features, Function, Inst, Lane, Lanes, LineMark, List, Module, Signature, SlotId, SymbolId,
    Terminator, Type, Value, Visibility,
};

/// A block's own label, or that of the detour which one of its edges takes.
#[derive(Clone, Copy)]
struct Label {
    block: usize,
    detour: Option<usize>,
}

impl Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.block {
            0 => out.write_str("@start")?,
            block => write!(out, "@b{block}")?,
        }
        self.detour.map_or(Ok(()), |edge| write!(out, ".{edge}"))
    }
}

/// All that is settled before the first line is written.
pub struct Body<'a> {
    pub function: &'a Function,
    pub names: &'a Names<'a>,
    module: &'a Module,
    order: Vec<Block>,
    ranks: IndexVec<Block, usize>,
    /// For each value that gets a temporary, its number among those of its kind.
    numbers: IndexVec<Value, Option<usize>>,
    slot_numbers: IndexVec<SlotId, Option<usize>>,
    slots: Vec<SlotId>,
    offset_leaves: Vec<Value>,
    /// The entries of each block's phis.
    sources: IndexVec<Block, Vec<(Label, List)>>,
    /// A phi has one entry for a block, so a further edge with other arguments passes through a block of its own.
    detours: IndexVec<Block, Vec<usize>>,
    helper_count: Cell<usize>,
}

/// The frontend's place that the text so far has set.
struct Lines<'a> {
    body: &'a Body<'a>,
    file: Option<DebugFile>,
    line_and_column: Option<(u32, u32)>,
}

impl Lines<'_> {
    fn set(&mut self, out: &mut Vec<u8>, file: DebugFile, line: u32, column: u32) {
        if self.file.replace(file) != Some(file) {
            put!(out, "\tdbgfile {}\n", Quoted(&self.body.module.debug_files[file]));
            self.line_and_column = None;
        }
        match column {
            _ if self.line_and_column.replace((line, column)) == Some((line, column)) => {}
            0 => put!(out, "\tdbgloc {line}\n"),
            _ => put!(out, "\tdbgloc {line}, {column}\n"),
        }
    }

    fn locate(&mut self, out: &mut Vec<u8>, position: Position) {
        if let Some(&LineMark { file: Some(file), line, column, .. }) = self.body.line_mark(position) {
            self.set(out, file, line, column);
        }
    }
}

impl Surroundings for Lines<'_> {
    fn locate_call(&mut self, out: &mut Vec<u8>, call: CallSite) {
        match call {
            CallSite::Origin(origin) => self.locate(out, origin),
            CallSite::Line { file, line, column } => self.set(out, file, line, column),
        }
    }

    fn base(&self, base: Base) -> Option<String> {
        match base {
            Base::Value(value) => self.body.numbers[value].map(|_| self.body.operand(value).to_string()),
            Base::Slot(slot) => self.body.slot_numbers[slot].map(|number| format!("%s{number}")),
            Base::Bits(bits) => Some(bits.to_string()),
            Base::Symbol(_) | Base::Lost => None,
        }
    }
}

pub fn print(printer: &mut Printer, symbol: SymbolId, function: &Function) {
    let body = Body::new(printer.module, printer.names, function);
    if let Some(file) = body.first_mark().and_then(|mark| mark.file)
        && printer.debug_file.replace(file) != Some(file)
    {
        put!(&mut printer.out, "dbgfile {}\n", Quoted(&printer.module.debug_files[file]));
    }
    printer.linkage(&printer.module.symbols[symbol]);
    let (out, signature) = (&mut printer.out, &function.signature);
    put!(out, "function ");
    if !signature.results.is_empty() {
        put!(out, "{} ", body.results(signature));
    }
    put!(out, "{}{}", body.names.symbol(symbol), body.arguments(signature, &function[Block::ENTRY].params));
    signature.attributes.iter().for_each(|attribute| put!(out, " {}", attribute.spelling()));
    if function.features != Features::BASELINE {
        put!(out, " target \"{}\"", function.features);
    }
    if function.align > 1 {
        put!(out, " align {}", function.align);
    }
    function.personality.into_iter().for_each(|routine| put!(out, " personality {}", body.operand(routine)));
    put!(out, " {{\n");
    let mut lines = Lines { body: &body, file: printer.debug_file, line_and_column: None };
    let mut statements = Statements::new(function);
    body.order.iter().for_each(|&block| body.block(out, block, &mut lines, &mut statements));
    statements.into_iter().for_each(|statements| statements.finish(out, &mut lines));
    put!(out, "}}\n");
}

/// The text of each reachable block.
pub fn blocks(module: &Module, names: &Names, function: &Function) -> Vec<(Block, Vec<u8>)> {
    let body = Body::new(module, names, function);
    let text = |&block: &Block| {
        let mut text = Vec::new();
        body.block(&mut text, block, &mut Lines { body: &body, file: None, line_and_column: None }, &mut None);
        (block, text)
    };
    body.order.iter().map(text).collect()
}

impl<'a> Body<'a> {
    fn new(module: &'a Module, names: &'a Names, function: &'a Function) -> Self {
        let block_count = function.blocks.len();
        let mut body = Self {
            function,
            names,
            module,
            order: function.reverse_postorder(),
            ranks: IndexVec::filled(0, block_count),
            numbers: IndexVec::filled(None, function.value_count()),
            slot_numbers: IndexVec::filled(None, function.slots.len()),
            slots: Vec::new(),
            offset_leaves: Vec::new(),
            sources: IndexVec::filled(Vec::new(), block_count),
            detours: IndexVec::filled(Vec::new(), block_count),
            helper_count: Cell::new(0),
        };
        let mut numbers = 0..;
        let mut direct_edges: IndexVec<Block, Option<(Block, List)>> = IndexVec::filled(None, block_count);
        for rank in 0..body.order.len() {
            let block = body.order[rank];
            body.ranks[block] = rank;
            for &value in function[block].params.iter().chain(&function[block].insts) {
                let is_named = function[value].ty().is_some() && !matches!(function[value], Inst::Result { .. });
                body.numbers[value] = numbers.by_ref().take(is_named.into()).next();
                function.for_each_operand(value, |operand| body.note_operand(operand));
            }
            function.for_each_terminator_operand(block, |operand| body.note_operand(operand));
            for (index, edge) in function[block].terminator.edges().iter().enumerate() {
                let detour = match direct_edges[edge.block] {
                    Some((from, args)) if from == block && function[args] == function[edge.args] => continue,
                    Some((from, _)) if from == block => Some(index),
                    _ => {
                        direct_edges[edge.block] = Some((block, edge.args));
                        None
                    }
                };
                body.detours[block].extend(detour);
                body.sources[edge.block].push((Label { block: rank, detour }, edge.args));
            }
        }
        body
    }

    fn note_operand(&mut self, operand: Value) {
        let offset = match self.function[operand] {
            Inst::SlotAddress { slot, offset } => {
                self.slot_numbers[slot].get_or_insert_with(|| {
                    self.slots.push(slot);
                    self.slots.len() - 1
                });
                offset.into()
            }
            Inst::Address { offset, .. } | Inst::ThreadAddress { offset, .. } => offset,
            _ => 0,
        };
        if offset != 0 && self.numbers[operand].is_none() {
            self.numbers[operand] = Some(self.offset_leaves.len());
            self.offset_leaves.push(operand);
        }
    }

    fn first_mark(&self) -> Option<&LineMark> {
        let function = self.function;
        let positions = self.order.iter().flat_map(|&block| {
            function[block].insts.iter().map(|&value| function.position_of(value)).chain([function[block].position])
        });
        std::iter::once(function.position).chain(positions).find_map(|position| self.line_mark(position))
    }

    fn line_mark(&self, position: Position) -> Option<&LineMark> {
        self.module.line_mark(self.function.origin(position))
    }

    fn block(&self, out: &mut Vec<u8>, block: Block, lines: &mut Lines, statements: &mut Option<Statements>) {
        let data = &self.function[block];
        put!(out, "{}\n", self.label(block));
        if block == Block::ENTRY {
            lines.locate(out, self.function.position);
            self.leaves(out);
        } else {
            data.params.iter().enumerate().for_each(|(index, &param)| self.phi(out, block, index, param));
        }
        statements.iter_mut().for_each(Statements::start_block);
        let mut locate = |out: &mut Vec<u8>, position| {
            statements.iter_mut().for_each(|statements| statements.locate(out, position, lines));
            lines.locate(out, position);
        };
        for &value in &data.insts {
            locate(out, self.function.position_of(value));
            self.instruction(out, block, value);
        }
        let call = self.function.ending_call(block);
        locate(out, call.map_or(data.position, |call| self.function.position_of(call)));
        self.terminator(out, block);
        for &edge in &self.detours[block] {
            let label = Label { block: self.ranks[block], detour: Some(edge) };
            put!(out, "{label}\n\tjmp {}\n", self.label(data.terminator.edges()[edge].block));
        }
    }

    fn leaves(&self, out: &mut Vec<u8>) {
        for (number, &slot) in self.slots.iter().enumerate() {
            let slot = self.function.slots[slot];
            put!(out, "\t%s{number} =l alloc{} {}\n", slot.align, slot.size);
        }
        for &leaf in &self.offset_leaves {
            let offset = match self.function[leaf] {
                Inst::SlotAddress { offset, .. } => offset.into(),
                Inst::Address { offset, .. } | Inst::ThreadAddress { offset, .. } => offset,
                _ => unreachable!("only an address has an offset"),
            };
            put!(out, "\t{} =l add {}, {offset}\n", self.operand(leaf), self.base(leaf));
        }
    }

    fn phi(&self, out: &mut Vec<u8>, block: Block, index: usize, param: Value) {
        put!(out, "\t{} ={} phi", self.operand(param), self.function.type_of(param).letter());
        for (place, &(label, args)) in self.sources[block].iter().enumerate() {
            put!(out, "{} {label} {}", if place == 0 { "" } else { "," }, self.operand(self.function[args][index]));
        }
        put!(out, "\n");
    }

    fn terminator(&self, out: &mut Vec<u8>, block: Block) {
        let terminator = &self.function[block].terminator;
        let target = |edge: usize| match self.detours[block].binary_search(&edge) {
            Ok(_) => Label { block: self.ranks[block], detour: Some(edge) },
            Err(_) => self.label(terminator.edges()[edge].block),
        };
        match terminator {
            Terminator::Jump(_) => put!(out, "\tjmp {}", target(0)),
            Terminator::Branch { condition, odds, .. } => {
                put!(out, "\tjnz {}, {}, {}", self.operand(*condition), target(0), target(1));
                odds.weights().into_iter().for_each(|[first, second]| put!(out, " weights {first}, {second}"));
            }
            Terminator::Switch(switch) => {
                put!(
                    out,
                    "\tswitch{} {}, {}",
                    switch.ty.letter(),
                    self.operand(switch.value),
                    target(switch.keys.len())
                );
                for (edge, &key) in switch.keys.iter().enumerate() {
                    put!(out, ", {} {}", switch.ty.signed(key), target(edge));
                }
                if let Some((default, cases)) = switch.weights.split_last() {
                    put!(out, " weights {default}");
                    cases.iter().for_each(|weight| put!(out, ", {weight}"));
                }
            }
            Terminator::Return(results) => put!(out, "\tret{}", self.operands(&self.function[*results])),
            Terminator::Invoke(_) | Terminator::TailCall => {
                let call =
                    self.function.ending_call(block).filter(|&it| matches!(self.function[it], Inst::Call { .. }));
                match (call, terminator) {
                    (Some(call), Terminator::TailCall) => self.call(out, call, "tailcall"),
                    (Some(call), _) => {
                        self.call(out, call, "invoke");
                        put!(out, ", {}, {}", target(0), target(1));
                    }
                    (None, _) => put!(out, "\t{terminator:?}"),
                }
            }
            // The routine follows from the function's personality.
            Terminator::Resume(list) => put!(out, "\tresume{}", self.operands(&self.function[*list][..2])),
            Terminator::Trap => put!(out, "\thlt"),
            Terminator::Unreachable => put!(out, "\tunreachable"),
        }
        put!(out, "\n");
    }

    fn label(&self, block: Block) -> Label {
        Label { block: self.ranks[block], detour: None }
    }

    /// The number of a new temporary that stands for no value.
    pub fn next_helper(&self) -> usize {
        self.helper_count.replace(self.helper_count.get() + 1)
    }

    pub fn operand(&self, value: Value) -> impl Display {
        fmt::from_fn(move |out| match (self.function[value], self.numbers[value]) {
            (Inst::Const { ty, bits }, _) => constant(out, ty, bits),
            (Inst::Result { of, index, .. }, _) => write!(out, "{}.{index}", self.operand(of)),
            (Inst::Wide { ty: Type::F80, .. }, _) => {
                let [significand, exponent, ..] = self.function.as_wide(value).unwrap_or_default().0;
                match crate::ir::x87::show(u128::from(exponent) << 64 | u128::from(significand)) {
                    Some(number) => write!(out, "t_{number}"),
                    None => write!(out, "t({exponent:#x}, {significand:#x})"),
                }
            }
            (Inst::Wide { ty, .. }, _) => {
                // The narrowest lanes that repeat are most likely the ones that were meant.
                let (wide, mut cuts) = (self.function.as_wide(value).unwrap_or_default(), Lanes::all());
                let repeating = cuts.find(|lanes| lanes.ty == ty && lanes.uniform(wide).is_some());
                lanes_of(repeating.unwrap_or(Lanes::new(Lane::I32, ty)), wide).fmt(out)
            }
            (Inst::SlotAddress { offset: offset @ 1.., .. }, _) => write!(out, "{}.{offset}", self.base(value)),
            (inst, Some(number)) => write!(out, "%{}{number}", if inst.is_leaf() { 'a' } else { 'v' }),
            (inst, None) if inst.is_leaf() => self.base(value).fmt(out),
            // A dump must show a broken function too.
            (_, None) => write!(out, "%undefined{}", value.index()),
        })
    }

    /// What stands left of the `=` of an instruction that gives something.
    pub fn result_names(&self, value: Value) -> impl Display {
        fmt::from_fn(move |out| {
            let name = self.operand(value);
            name.fmt(out)?;
            (1..self.function.result_types(value).len()).try_for_each(|index| write!(out, ", {name}.{index}"))
        })
    }

    /// Each after a space, with commas between.
    pub fn operands(&self, values: &[Value]) -> impl Display {
        fmt::from_fn(move |out| {
            let mut entries = values.iter().enumerate();
            entries
                .try_for_each(|(index, &it)| write!(out, "{} {}", if index == 0 { "" } else { "," }, self.operand(it)))
        })
    }

    /// An address without its offset.
    fn base(&self, leaf: Value) -> impl Display {
        fmt::from_fn(move |out| match self.function[leaf] {
            Inst::SlotAddress { slot, .. } => write!(out, "%s{}", self.slot_numbers[slot].expect("its use was noted")),
            inst @ (Inst::Address { symbol, .. } | Inst::ThreadAddress { symbol, .. }) => {
                if self.module.symbols[symbol].visibility == Visibility::Interposable {
                    out.write_str("extern ")?;
                }
                if let Inst::ThreadAddress { .. } = inst {
                    out.write_str("thread ")?;
                }
                self.names.symbol(symbol).fmt(out)
            }
            _ => unreachable!("only an address has a base"),
        })
    }

    /// The list in parentheses of a definition or a call.
    pub fn arguments(&self, signature: &Signature, values: &[Value]) -> impl Display {
        fmt::from_fn(move |out| {
            let mut separator = "";
            out.write_char('(')?;
            for index in 0..=values.len() {
                if signature.variadic_after == Some(index as u32) {
                    write!(out, "{}...", std::mem::replace(&mut separator, ", "))?;
                }
                if let (Some(&ty), Some(&value)) = (signature.params.get(index), values.get(index)) {
                    let separator = std::mem::replace(&mut separator, ", ");
                    let promise = if signature.is_no_alias(index) { "noalias " } else { "" };
                    write!(out, "{separator}{promise}{} {}", self.names.abi_type(ty), self.operand(value))?;
                }
            }
            out.write_char(')')
        })
    }

    pub fn results(&self, signature: &Signature) -> impl Display {
        fmt::from_fn(move |out| match signature.results[..] {
            [] => Ok(()),
            [only] => self.names.abi_type(only).fmt(out),
            [first, ref rest @ ..] => {
                write!(out, "({}", self.names.abi_type(first))?;
                rest.iter().try_for_each(|&ty| write!(out, ", {}", self.names.abi_type(ty)))?;
                out.write_str(")")
            }
        })
    }
}

/// An integer stands for a float's bits, which is the only way to spell every NaN.
fn constant(out: &mut fmt::Formatter, ty: Type, bits: u64) -> fmt::Result {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match ty {
        Type::F32 if !single.is_nan() => write!(out, "s_{single:?}"),
        Type::F64 if !double.is_nan() => write!(out, "d_{double:?}"),
        _ => write!(out, "{}", ty.signed(bits)),
    }
}
