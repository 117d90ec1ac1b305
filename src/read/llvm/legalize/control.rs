//! Blocks, phis and terminators. The input's blocks keep their numbers, and a phi's parts are block parameters.
//!
//! What an edge passes is zero above its width, so that a use after a join need not extend again.

use rustc_hash::FxHashMap;

use super::arithmetic::{Limbs, Number};
use super::call::Exit;
use super::{Datum, Legalizer};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{Block, Condition, Edge, Extension, Odds, Switch, Terminator, Type, Value};
use crate::read::llvm::errors::{invalid, shown};
use crate::read::llvm::metadata::Field;
use crate::read::llvm::syntax::{Form, Instruction, LocalName, Meaning, Op, Operand};
use crate::read::llvm::types::{Scalar, Ty};

/// Wide types multiply instructions. A function may have this many parts, and `GROWTH` more for each operand.
const FREE_GROWTH: usize = 1 << 20;
const GROWTH: usize = 256;

/// A key, its target and its weight.
type Case = (u64, Block, Option<u32>);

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
        self.find_scalars();
        for index in 0..self.scratch.dominators.preorder().len() {
            let (block, first_added) = (self.scratch.dominators.preorder()[index], self.out.function.blocks.len());
            self.scratch.ssa.enter(&self.scratch.dominators, block);
            if block.index() < self.body.blocks.len() {
                let terminator = self.block(block)?;
                self.out.terminate(terminator);
            }
            for piece in (first_added..self.out.function.blocks.len()).map(Block::new).chain([block]) {
                self.scratch.ssa.leave(&mut self.out.function, piece);
            }
        }
        self.scratch.ssa.finish(&mut self.out.function);
        Ok(())
    }

    fn block(&mut self, block: Block) -> Result<Terminator> {
        (self.source, self.out.block) = (block, block);
        let (all, span) = (self.instructions(block), self.body.blocks[block]);
        let start = self.phis(block).len() + usize::from(self.landing_pad(block).is_some());
        self.out.function[block]
            .insts
            .reserve_exact((all.len() - 1 - start) >> u8::from(self.globals.settings.builds_ssa));
        let (last, mut records) = (&all[all.len() - 1], self.records_from(span.start));
        for (index, instruction) in all[..all.len() - 1].iter().enumerate().skip(start) {
            self.out.position = instruction.position;
            self.take_records(&mut records, span.start + index as u32);
            if self.plain_instruction(instruction)? {
                continue;
            }
            let datum = if let Op::Call(call) = instruction.op {
                let (call, operands) = (&self.body.calls[call as usize], &self.body[instruction.operands]);
                let exit = match self.scratch.returns_to[block] {
                    Some(normal) if index + 2 == all.len() => {
                        Exit::Invoke { normal, unwind: self.block_of(&self.body[last.operands][1])? }
                    }
                    _ if self.is_tail_call(instruction, call, &all[index + 1..])? => Exit::Tail,
                    _ => Exit::Next,
                };
                let datum = self.call(call, &operands[0], &operands[1..], exit)?;
                match exit {
                    Exit::Tail => return Ok(Terminator::TailCall),
                    Exit::Invoke { normal, .. } => self.source = normal,
                    Exit::Next => {}
                }
                datum
            } else {
                self.instruction(instruction)?
            };
            if let Some(result) = instruction.result {
                self.bind(result, &datum);
            }
            self.check_growth()?;
        }
        self.out.position = last.position;
        self.take_records(&mut records, span.end - 1);
        self.terminator(block, last)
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

    #[inline]
    pub(super) fn instructions(&self, block: Block) -> &'a [Instruction] {
        &self.body.instructions[self.body.blocks[block].range()]
    }

    #[inline]
    pub(super) fn phis(&self, block: Block) -> &'a [Instruction] {
        let instructions = self.instructions(block);
        &instructions[..instructions.iter().take_while(|it| matches!(it.op, Op::Phi(_))).count()]
    }

    #[inline]
    pub(super) fn block_of(&self, label: &Operand) -> Result<Block> {
        let Form::Local(local) = label.form else { unreachable!("a label is a local name") };
        match &self.body.locals[local] {
            &LocalName { meaning: Meaning::Label(block), .. } => Ok(block),
            other => Err(no_label(other.name).at(label.position)),
        }
    }

    /// Makes the blocks with only their edges, to learn their order and dominance, and then gives them parameters.
    fn sketch(&mut self) -> Result<()> {
        let (body, nothing) = (self.body, self.out.constant(Type::I32, 0));
        if let Some(pad) = self.landing_pad(Block::ENTRY) {
            return Err(invalid("a function cannot start with a `landingpad`").at(pad.position));
        }
        (1..body.blocks.len()).for_each(|_| _ = self.out.function.add_block());
        self.scratch.returns_to.reset(None, body.blocks.len());
        for block in body.blocks.indices() {
            let last = &body.instructions[body.blocks[block].range().end - 1];
            let edge = |label: &Operand| match self.block_of(label)? {
                Block::ENTRY => Err(invalid("nothing may jump to a function's first block").at(label.position)),
                target if self.landing_pad(target).is_some() => {
                    Err(invalid("only an `invoke` that unwinds can lead to a landing pad").at(label.position))
                }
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
                (Op::Invoke, [normal, label]) => {
                    let (normal, unwind) = (Terminator::Jump(edge(normal)?), self.block_of(label)?);
                    if self.landing_pad(unwind).is_none() {
                        return Err(invalid("an `invoke` must unwind to a `landingpad`").at(label.position));
                    } else if self.may_unwind(block) {
                        // Its result exists only from here on.
                        let returned = self.out.function.add_block();
                        (self.out.function[returned].terminator, self.scratch.returns_to[block]) =
                            (normal, Some(returned));
                        Terminator::Invoke([returned, unwind].map(Edge::to))
                    } else {
                        normal
                    }
                }
                _ => Terminator::Unreachable,
            };
            self.out.function[block].terminator = terminator;
        }
        self.scratch.cfg.compute(&self.out.function);
        self.scratch.dominators.compute(&self.scratch.cfg);
        self.scratch.phi_inputs.clear();
        self.out.function.blocks.iter_mut().for_each(|block| block.terminator = Terminator::Unreachable);
        for block in body.blocks.indices() {
            if self.scratch.cfg.is_reachable(block) {
                self.add_phis(block)?;
            }
        }
        self.scratch.phi_inputs.sort_unstable();
        Ok(())
    }

    fn add_phis(&mut self, to: Block) -> Result<()> {
        self.source = to;
        for (instruction, phi) in self.phis(to).iter().zip(self.body.blocks[to].start..) {
            self.out.position = instruction.position;
            let (Op::Phi(ty), Some(result)) = (instruction.op, instruction.result) else { continue };
            if to == Block::ENTRY {
                return Err(invalid("a phi in the function's first block, which nothing jumps to"));
            }
            let parts = self.packed_parts(ty)?.into_iter().map(|(ty, bits)| {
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
        self.landing_pad(to).map_or(Ok(()), |pad| self.receive_exception(to, pad))
    }

    #[inline]
    fn edge(&mut self, from: Block, to: Block) -> Result<Edge> {
        if !matches!(self.instructions(to)[0].op, Op::Phi(_)) {
            return Ok(Edge::to(to));
        }
        self.phi_inputs(from, to).map(|args| self.out.edge(to, &args))
    }

    /// What the phis of one of the input's blocks take from another.
    pub(super) fn phi_inputs(&mut self, from: Block, to: Block) -> Result<Limbs> {
        let (body, phis) = (self.body, self.phis(to));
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
            let datum = self.packed_datum(&body.operands[input.operand as usize])?;
            if let Ty::Scalar(scalar @ Scalar::Int(..=64)) = datum.ty {
                args.push(self.out.extend(datum.parts[0], scalar.bits(), Extension::Zero));
                continue;
            }
            for (part, (_, bits)) in datum.parts.into_iter().zip(self.packed_parts(datum.ty)?) {
                args.push(self.out.extend(part, bits, Extension::Zero));
            }
        }
        self.passed_parts += args.len();
        self.check_growth().map(|()| args)
    }

    /// The `!prof` of the current block's terminator, if it has a weight for each of `count` labels.
    fn weights(&mut self, count: usize) -> Option<Vec<u32>> {
        let index = self.body.profiles.binary_search_by_key(&self.source, |&(block, _)| block).ok()?;
        let node = self.metadata.node(self.body.profiles[index].1)?;
        // The text writes an `i32` with a sign.
        let weight =
            |(_, field): &(_, Field)| if let Field::Number(number) = *field { Some(number as u32) } else { None };
        let weights: Vec<u32> = node.fields.iter().filter_map(weight).collect();
        let is_of_branch = matches!(node.fields.first(), Some((_, Field::Text(kind))) if **kind == *b"branch_weights");
        (is_of_branch && weights.len() == count).then_some(weights)
    }

    fn terminator(&mut self, from: Block, last: &Instruction) -> Result<Terminator> {
        Ok(match (last.op, &self.body[last.operands]) {
            (Op::Return, result) => self.send_result(result.first())?,
            (Op::Jump | Op::Invoke, [to, ..]) => Terminator::Jump(self.edge(from, self.block_of(to)?)?),
            (Op::Branch, [condition, yes, no]) => {
                let condition = self.condition(condition)?;
                let edges = [self.edge(from, self.block_of(yes)?)?, self.edge(from, self.block_of(no)?)?];
                let odds =
                    self.weights(2).map_or(Odds::UNKNOWN, |weights| Odds::from_weights([weights[0], weights[1]]));
                Terminator::Branch { condition, edges, odds }
            }
            (Op::Switch, [value, default, cases @ ..]) => self.switch(value, default, cases)?,
            (Op::IndirectBranch, [address, labels @ ..]) => self.indirect_branch(address, labels)?,
            (Op::Resume, [exception]) => self.resume(exception)?,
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
        let edge = self.edge(self.source, target)?;
        self.out.terminate(Terminator::Jump(edge));
        self.out.block = switch;
        junctions.insert(target, junction);
        Ok(junction)
    }

    fn switch(&mut self, selector: &Operand, default: &Operand, cases: &[Operand]) -> Result<Terminator> {
        let mut junctions = FxHashMap::default();
        let (value, default) = (self.integer(selector)?, self.junction(default, &mut junctions)?);
        let mut keyed = Vec::with_capacity(cases.len() / 2);
        let weights = self.weights(1 + cases.len() / 2).unwrap_or_default();
        for (index, [key, label]) in cases.as_chunks().0.iter().enumerate() {
            self.require(selector.ty, key.ty).map_err(|error| error.at(key.position))?;
            let target = self.junction(label, &mut junctions)?;
            if let (Form::Bits(bits), bits_in_key @ ..=64) = (key.form, value.bits()) {
                keyed.push((bits as u64 & u64::MAX >> (64 - bits_in_key), target, weights.get(1 + index).copied()));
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
        Ok(self.table(value, keyed, (default, weights.first().copied())))
    }

    fn indirect_branch(&mut self, address: &Operand, labels: &[Operand]) -> Result<Terminator> {
        let (mut junctions, mut keyed) = (FxHashMap::default(), Vec::new());
        let value = self.pointer(address)?;
        for [key, label] in labels.as_chunks().0 {
            if let Form::Bits(key @ 1..) = key.form {
                keyed.push((key as u64, self.junction(label, &mut junctions)?, None));
            }
        }
        keyed.sort_unstable();
        keyed.dedup();
        let nowhere = self.out.function.add_block();
        Ok(self.table(value, keyed, (nowhere, None)))
    }

    /// Either every target has a weight, or none.
    fn table(&self, value: Value, keyed: Vec<Case>, (default, weight): (Block, Option<u32>)) -> Terminator {
        if keyed.is_empty() {
            return Terminator::Jump(Edge::to(default));
        }
        let keys = keyed.iter().map(|&(key, ..)| key).collect();
        let edges = keyed.iter().map(|&(_, block, _)| block).chain([default]).map(Edge::to).collect();
        let weights = keyed.iter().map(|&(.., weight)| weight).chain([weight]).flatten().collect();
        Terminator::Switch(Box::new(Switch { weights, ..Switch::new(self.out.type_of(value), value, keys, edges) }))
    }
}

#[cold]
fn no_label(name: &[u8]) -> Diagnostic {
    invalid(format!("`%{}` is not a label", shown(name)))
}
