//! Blocks, phis and terminators. The input's blocks keep their numbers, and a phi's parts are block parameters.
//!
//! What an edge passes is zero above its width, so that a use after a join need not extend again.

use rustc_hash::FxHashMap;

use super::arithmetic::{Limbs, Number};
use super::{Datum, Legalizer};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{Block, Condition, Edge, Extension, Switch, Terminator, Type, Value};
use crate::read::llvm::errors::{catching_exceptions, invalid, shown};
use crate::read::llvm::syntax::{Form, Instruction, Meaning, Op, Operand};
use crate::read::llvm::types::{Scalar, Ty};

/// Wide types multiply instructions. A function may have this many parts, and `GROWTH` more for each operand.
const FREE_GROWTH: usize = 1 << 20;
const GROWTH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PhiInput {
    from: Block,
    to: Block,
    /// Indices into the body's instructions and operands.
    phi: u32,
    operand: u32,
}

impl<'a> Legalizer<'a> {
    pub(super) fn blocks(&mut self) -> Result<()> {
        self.sketch()?;
        for rank in 0..self.scratch.cfg.order().len() {
            let block = self.scratch.cfg.order()[rank];
            (self.source, self.out.block) = (block, block);
            let (last, rest) = self.instructions(block).split_last().expect("a block has a terminator");
            let rest = &rest[self.phis(block).len()..];
            self.out.function[block].insts.reserve_exact(rest.len());
            let span = self.body.blocks[block];
            let mut records = self.records_from(span.start);
            for (instruction, index) in rest.iter().zip(span.end - 1 - rest.len() as u32..) {
                self.out.position = instruction.position;
                self.take_records(&mut records, index);
                let datum = self.instruction(instruction)?;
                if let Some(result) = instruction.result {
                    self.bind(result, &datum);
                }
                self.check_growth()?;
            }
            self.out.position = last.position;
            self.take_records(&mut records, span.end - 1);
            let terminator = self.terminator(last)?;
            self.out.terminate(terminator);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_growth(&self) -> Result<()> {
        let size = self.out.function.value_count() + self.scratch.parts.len() + self.passed_parts;
        if size <= FREE_GROWTH + GROWTH * self.body.operands.len() {
            return Ok(());
        }
        let message = "this function's wide types would take too many instructions";
        Err(Diagnostic::new(ErrorKind::Limit, message).help("keep large values in memory, and loop over them"))
    }

    fn instructions(&self, block: Block) -> &'a [Instruction] {
        &self.body.instructions[self.body.blocks[block].range()]
    }

    fn phis(&self, block: Block) -> &'a [Instruction] {
        let instructions = self.instructions(block);
        &instructions[..instructions.iter().take_while(|it| matches!(it.op, Op::Phi(_))).count()]
    }

    fn block_of(&self, label: &Operand) -> Result<Block> {
        let Form::Local(local) = label.form else { unreachable!("a label is a local name") };
        match self.body.locals[local].meaning {
            Meaning::Label(block) => Ok(block),
            _ => Err(invalid(format!("`%{}` is not a label", shown(self.body.locals[local].name))).at(label.position)),
        }
    }

    /// Makes the blocks with only their edges, to learn their order and dominance, and then gives them parameters.
    fn sketch(&mut self) -> Result<()> {
        let (body, nothing) = (self.body, self.out.constant(Type::I32, 0));
        (1..body.blocks.len()).for_each(|_| _ = self.out.function.add_block());
        for block in body.blocks.indices() {
            let last = &body.instructions[body.blocks[block].range().end - 1];
            let edge = |label: &Operand| match self.block_of(label)? {
                Block::ENTRY => Err(invalid("nothing may jump to a function's first block").at(label.position)),
                target => Ok(Edge::to(target)),
            };
            let many = |labels: &[Operand]| -> Result<Terminator> {
                let edges = labels.iter().step_by(2).map(edge).collect::<Result<_>>()?;
                Ok(Terminator::Switch(Box::new(Switch::new(Type::I32, nothing, Vec::new(), edges))))
            };
            let terminator = match (last.op, &body[last.operands]) {
                (Op::Jump, [to]) => Terminator::Jump(edge(to)?),
                (Op::Branch, [_, yes, no]) => Terminator::branch(nothing, [edge(yes)?, edge(no)?]),
                (Op::Switch, [_, labels @ ..]) => many(labels)?,
                (Op::IndirectBranch, [_, _, labels @ ..]) => many(labels)?,
                _ => Terminator::Unreachable,
            };
            self.out.function[block].terminator = terminator;
        }
        self.scratch.cfg.compute(&self.out.function);
        self.scratch.dominators.compute(&self.scratch.cfg);
        self.scratch.phi_inputs.clear();
        for block in body.blocks.indices() {
            self.out.function[block].terminator = Terminator::Unreachable;
            if self.scratch.cfg.is_reachable(block) { self.add_phis(block)? } else { self.check_unreached(block)? }
        }
        self.scratch.phi_inputs.sort_unstable();
        Ok(())
    }

    /// Only a handler of C++ takes up an exception in a block that nothing but a landing pad leads to.
    fn check_unreached(&self, block: Block) -> Result<()> {
        let takes_exception = |call: &&Instruction| match (call.op, self.body[call.operands].first()) {
            (Op::Call(_), Some(&Operand { form: Form::Symbol(callee), .. })) => {
                self.globals.list[callee].symbol.name == "__cxa_begin_catch"
            }
            _ => false,
        };
        let call = self.instructions(block).iter().find(takes_exception);
        call.map_or(Ok(()), |call| Err(catching_exceptions().at(call.position)))
    }

    fn add_phis(&mut self, to: Block) -> Result<()> {
        self.source = to;
        for (instruction, phi) in self.phis(to).iter().zip(self.body.blocks[to].start..) {
            self.out.position = instruction.position;
            let (Op::Phi(ty), Some(result)) = (instruction.op, instruction.result) else { continue };
            if to == Block::ENTRY {
                return Err(invalid("a phi in the function's first block, which nothing jumps to"));
            }
            let parts = self.types.parts(ty)?.into_iter().map(|(ty, bits)| {
                let param = self.out.function.add_param(to, ty);
                self.out.with_width(param, bits)
            });
            let datum = Datum { ty, parts: parts.collect() };
            self.bind(result, &datum);
            self.check_growth()?;
            for operand in instruction.operands.range().step_by(2) {
                let from = self.block_of(&self.body.operands[operand + 1])?;
                self.scratch.phi_inputs.push(PhiInput { from, to, phi, operand: operand as u32 });
            }
        }
        Ok(())
    }

    /// An edge from the current block, with the inputs of the target's phis.
    fn edge_to(&mut self, to: Block) -> Result<Edge> {
        let (from, body, phis) = (self.source, self.body, self.phis(to));
        if phis.is_empty() {
            return Ok(Edge::to(to));
        }
        let mut next = self.scratch.phi_inputs.partition_point(|input| (input.from, input.to) < (from, to));
        let mut args = Limbs::new();
        for (instruction, phi) in phis.iter().zip(body.blocks[to].start..) {
            // A phi repeats its entry for each edge from one block.
            let inputs = &self.scratch.phi_inputs[next..];
            let count = inputs.iter().take_while(|input| (input.from, input.phi) == (from, phi)).count();
            let Some(input) = inputs[..count].first() else {
                let error = invalid("a phi has no entry for a block that leads to it").at(instruction.position);
                return Err(error.label(self.out.position, "the jump is here"));
            };
            next += count;
            let datum = self.datum(&body.operands[input.operand as usize])?;
            if let Ty::Scalar(scalar @ Scalar::Int(..=64)) = datum.ty {
                args.push(self.out.extend(datum.parts[0], scalar.bits(), Extension::Zero));
                continue;
            }
            for (part, (_, bits)) in datum.parts.into_iter().zip(self.types.parts(datum.ty)?) {
                args.push(self.out.extend(part, bits, Extension::Zero));
            }
        }
        self.passed_parts += args.len();
        self.check_growth()?;
        Ok(self.out.edge(to, &args))
    }

    fn terminator(&mut self, last: &Instruction) -> Result<Terminator> {
        Ok(match (last.op, &self.body[last.operands]) {
            (Op::Return, result) => self.send_result(result.first())?,
            (Op::Jump, [to]) => Terminator::Jump(self.edge_to(self.block_of(to)?)?),
            (Op::Branch, [condition, yes, no]) => {
                let condition = self.condition(condition)?;
                let edges = [self.edge_to(self.block_of(yes)?)?, self.edge_to(self.block_of(no)?)?];
                Terminator::branch(condition, edges)
            }
            (Op::Switch, [value, default, cases @ ..]) => self.switch(value, default, cases)?,
            (Op::IndirectBranch, [address, labels @ ..]) => self.indirect_branch(address, labels)?,
            (Op::Resume, _) => Terminator::Trap,
            _ => Terminator::Unreachable,
        })
    }

    /// A block without parameters that leads to a label. Many cases can share it, and so share the phis' inputs.
    fn junction(&mut self, label: &Operand, junctions: &mut FxHashMap<Block, Block>) -> Result<Block> {
        let target = self.block_of(label)?;
        if !matches!(self.instructions(target)[0].op, Op::Phi(_)) {
            return Ok(target);
        } else if let Some(&junction) = junctions.get(&target) {
            return Ok(junction);
        }
        let junction = self.out.function.add_block();
        let switch = std::mem::replace(&mut self.out.block, junction);
        let edge = self.edge_to(target)?;
        self.out.terminate(Terminator::Jump(edge));
        self.out.block = switch;
        junctions.insert(target, junction);
        Ok(junction)
    }

    fn switch(&mut self, selector: &Operand, default: &Operand, cases: &[Operand]) -> Result<Terminator> {
        let mut junctions = FxHashMap::default();
        let (value, default) = (self.integer(selector)?, self.junction(default, &mut junctions)?);
        let mut keyed = Vec::with_capacity(cases.len() / 2);
        for [key, label] in cases.as_chunks().0 {
            self.require(selector.ty, key.ty).map_err(|error| error.at(key.position))?;
            let target = self.junction(label, &mut junctions)?;
            if let (Form::Bits(bits), bits_in_key @ ..=64) = (key.form, value.bits()) {
                keyed.push((bits as u64 & u64::MAX >> (64 - bits_in_key), target));
                continue;
            }
            let key: Number = self.integer(key)?;
            let (is_equal, next) = (self.out.compare(Condition::Equal, &value, &key), self.out.function.add_block());
            self.out.branch(is_equal, (target, &[]), (next, &[]));
            self.out.block = next;
            self.check_growth()?;
        }
        keyed.sort_unstable();
        if let Some(pair) = keyed.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(invalid(format!("a `switch` has two cases for {}", pair[0].0)));
        }
        let value = self.out.filled(&value, Extension::Zero).low();
        Ok(self.table(value, keyed, default))
    }

    fn indirect_branch(&mut self, address: &Operand, labels: &[Operand]) -> Result<Terminator> {
        let (mut junctions, mut keyed) = (FxHashMap::default(), Vec::new());
        let value = self.pointer(address)?;
        for [key, label] in labels.as_chunks().0 {
            if let Form::Bits(key @ 1..) = key.form {
                keyed.push((key as u64, self.junction(label, &mut junctions)?));
            }
        }
        keyed.sort_unstable();
        keyed.dedup();
        let nowhere = self.out.function.add_block();
        Ok(self.table(value, keyed, nowhere))
    }

    fn table(&self, value: Value, keyed: Vec<(u64, Block)>, default: Block) -> Terminator {
        if keyed.is_empty() {
            return Terminator::Jump(Edge::to(default));
        }
        let keys = keyed.iter().map(|&(key, _)| key).collect();
        let edges = keyed.iter().map(|&(_, block)| block).chain([default]).map(Edge::to).collect();
        Terminator::Switch(Box::new(Switch::new(self.out.type_of(value), value, keys, edges)))
    }
}
