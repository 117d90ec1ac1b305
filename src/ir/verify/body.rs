//! Checks the reachable blocks of one function: where each value is, and what each use sees.

use rustc_hash::FxHashSet;

use super::dominance::Dominance;
use super::{Verdict, broken, calls, require, shapes, symbols};
use crate::base::{BitSet, IndexVec, Result};
use crate::ir::{Attribute, Block, Function, Inst, List, Module, Terminator, Type, Value};

/// Whether the module is whole. While passes run, its functions may have been taken out of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locals {
    AreDefined,
    MayBeAway,
}

/// A point in a block. Parameters have index 0, and instructions count from 1.
#[derive(Clone, Copy)]
struct Point {
    block: Block,
    index: usize,
}

struct Checker<'a> {
    module: &'a Module,
    function: &'a Function,
    locals: Locals,
    dominance: &'a Dominance,
    definitions: IndexVec<Value, Option<Point>>,
    interned: BitSet<Value>,
    owned_lists: FxHashSet<List>,
    /// The blocks that hold a landing pad, and those of them that an edge has led to.
    pads: BitSet<Block>,
    entered_pads: BitSet<Block>,
}

pub fn check(module: &Module, function: &Function, locals: Locals) -> Result<()> {
    let in_function = |fault| broken(fault).at(function.position);
    require(!function.blocks.is_empty(), "a function has no entry block").map_err(in_function)?;
    let dominance = &Dominance::new(function);
    let mut checker = Checker {
        module,
        function,
        locals,
        dominance,
        definitions: IndexVec::filled(None, function.value_count()),
        interned: BitSet::new(function.value_count()),
        owned_lists: FxHashSet::default(),
        pads: BitSet::new(function.blocks.len()),
        entered_pads: BitSet::new(function.blocks.len()),
    };
    checker.leaves().map_err(in_function)?;
    for &block in &dominance.blocks {
        checker.define(block).map_err(|fault| in_function(fault).note(format!("at block {block:?}")))?;
    }
    checker.header().map_err(in_function)?;
    for &block in &dominance.blocks {
        let data = &function[block];
        for (index, &value) in (1..).zip(&data.insts) {
            checker.instruction(value, Point { block, index }).map_err(|fault| {
                let error = broken(fault)
                    .at(function.origin(function.position_of(value)))
                    .label(function.position, "in this function");
                error.note(format!("at {value:?} = {:?} in block {block:?}", function[value]))
            })?;
        }
        checker.terminator(Point { block, index: data.insts.len() + 1 }).map_err(|fault| {
            let error = broken(fault).at(data.position).label(function.position, "in this function");
            error.note(format!("at the end of block {block:?}"))
        })?;
    }
    Ok(())
}

impl Checker<'_> {
    fn leaves(&mut self) -> Verdict {
        let mut distinct = FxHashSet::default();
        for leaf in self.function.leaves() {
            require(self.function[leaf].is_leaf() && distinct.insert(self.function[leaf]), "a leaf was changed")?;
            self.interned.insert(leaf);
        }
        Ok(())
    }

    fn define(&mut self, block: Block) -> Verdict {
        let data = &self.function[block];
        for (index, &value) in data.params.iter().map(|param| (0, param)).chain((1..).zip(&data.insts)) {
            let definition = self.definitions.get_mut(value.index()).ok_or("a block lists no value")?;
            require(definition.replace(Point { block, index }).is_none(), "a value is in two places")?;
            let is_param = matches!(self.function[value], Inst::Param { .. });
            require(index > 0 || is_param, "an instruction is among the parameters")?;
            let is_syscall = matches!(self.function[value], Inst::Syscall { .. });
            require(!is_syscall || self.function.may_make_syscall(), "an instruction was changed into a syscall")?;
            if let Inst::LandingPad { .. } = self.function[value] {
                require(block != Block::ENTRY && self.pads.insert(block), "a landing pad has no edge of its own")?;
            }
        }
        Ok(())
    }

    fn header(&self) -> Verdict {
        let (function, signature) = (self.function, &self.function.signature);
        shapes::signature(self.module, signature)?;
        require(signature.attributes.iter().all(Attribute::suits_function), "a function has an attribute of calls")?;
        calls::header(function)?;
        shapes::alignment(function.align)?;
        let is_last = |named| named as usize == signature.params.len();
        require(signature.variadic_after.is_none_or(is_last), "`...` is not a function's last parameter")?;
        let types = function[Block::ENTRY].params.iter().map(|&param| function.type_of(param));
        require(types.eq(signature.params.iter().map(|ty| ty.ty())), "the entry's parameters are not the signature's")
    }

    fn instruction(&mut self, value: Value, point: Point) -> Verdict {
        let (function, inst) = (self.function, self.function[value]);
        shapes::instruction(self.module, function, inst)?;
        if let Inst::Result { ty, of, index } = inst {
            let types =
                if of.index() < function.value_count() { function.result_types(of) } else { Default::default() };
            require(index > 0 && types.get(usize::from(index)) == Some(&ty), "an instruction has no such result")?;
            return self.operand(of, types[0], point);
        }
        let (mut types, mut verdict) = (inst.own_operand_types().into_iter(), Ok(()));
        inst.for_each_own_operand(|operand| {
            verdict = verdict.and(self.operand(operand, types.next().expect("each operand has a type"), point));
        });
        verdict?;
        match inst {
            Inst::Call { args, signature, .. } => self.list(args, function[signature].operand_types(), point)?,
            Inst::Assembly { args, assembly, .. } => self.list(args, function[assembly].argument_types(), point)?,
            Inst::Syscall { args, .. } => self.list(args, std::iter::repeat(Type::I64), point)?,
            Inst::LandingPad { clauses, .. } => {
                let is_length =
                    |&it: &Value| it.index() < function.value_count() && function[it].ty() == Some(Type::I32);
                let types = function[clauses].iter().map(|it| if is_length(it) { Type::I32 } else { Type::I64 });
                self.list(clauses, types, point)?;
            }
            _ => {}
        }
        calls::instruction(function, point.block, value)
    }

    fn terminator(&mut self, point: Point) -> Verdict {
        let function = self.function;
        let terminator = &function[point.block].terminator;
        match *terminator {
            Terminator::Branch { condition, .. } => self.operand(condition, Type::I32, point)?,
            Terminator::Switch(ref switch) => {
                shapes::switch(switch)?;
                self.operand(switch.value, switch.ty, point)?;
            }
            Terminator::Return(list) => {
                let results = &function.signature.results;
                require([0, results.len()].contains(&function[list].len()), "a return has the wrong number of values")?;
                self.list(list, results.iter().map(|ty| ty.ty()), point)?;
            }
            Terminator::Resume(list) => {
                require(function[list].len() == 3, "`resume` needs an exception, a selector and a routine")?;
                self.list(list, [Type::I64, Type::I32, Type::I64].into_iter(), point)?;
                require(function.as_symbol(function[list][2]).is_some(), "`resume` names no routine")?;
            }
            Terminator::Jump(_)
            | Terminator::Invoke(_)
            | Terminator::TailCall
            | Terminator::Trap
            | Terminator::Unreachable => {}
        }
        for edge in terminator.edges() {
            require(edge.block != Block::ENTRY, "an edge leads to the entry block")?;
            let params = &function.blocks.get(edge.block.index()).ok_or("an edge leads to no block")?.params;
            require(function[edge.args].len() == params.len(), "an edge has the wrong number of arguments")?;
            self.list(edge.args, params.iter().map(|&param| function.type_of(param)), point)?;
        }
        calls::terminator(function, point.block, &self.pads, &mut self.entered_pads)
    }

    fn list(&mut self, list: List, types: impl Iterator<Item = Type>, point: Point) -> Verdict {
        let operands = &self.function[list];
        require(operands.is_empty() || self.owned_lists.insert(list), "a list has two owners")?;
        operands.iter().zip(types).try_for_each(|(&operand, ty)| self.operand(operand, ty, point))
    }

    fn operand(&self, operand: Value, ty: Type, user: Point) -> Verdict {
        let definition = *self.definitions.get(operand.index()).ok_or("an operand is no value")?;
        let inst = self.function[operand];
        if inst.is_leaf() {
            require(self.interned.contains(operand), "a leaf is not interned")?;
            shapes::leaf(self.module, self.function, inst)?;
            if let Inst::Address { symbol, .. } | Inst::ThreadAddress { symbol, .. } = inst
                && self.locals == Locals::AreDefined
            {
                symbols::reference(self.module, symbol)?;
            }
        } else {
            let Point { block, index } = definition.ok_or("an operand is in no reachable block")?;
            let dominates =
                if block == user.block { index < user.index } else { self.dominance.dominates(block, user.block) };
            require(dominates, "a definition does not dominate its use")?;
        }
        require(inst.ty() == Some(ty), "an operand has the wrong type")
    }
}
