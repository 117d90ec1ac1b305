//! Turns a draft's blocks and statements into the IR's.

use super::{Draft, Label, Names, Operand, Statement, errors};
use crate::base::{Position, Result};
use crate::ir::{
    AbiType, BinaryOp, Block, Extension, Function, Inst, List, Ordering, Terminator, Type, UnaryOp, Value, evaluate,
    limits,
};

/// Room for what the optimizer adds to a small function.
const SPARE_VALUES: usize = 4;

/// Where the instructions that read or write a variable go.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub block: Block,
    pub position: Position,
    pub names: &'a dyn Names,
}

impl Draft {
    pub(super) fn lower(&mut self, names: &dyn Names) -> Result<()> {
        if let Some((variable, ty, position)) = self.conflict {
            return Err(self.conflict_error(names, variable, ty, position));
        }
        self.builds_ssa &= !self.has_remarks() && !self.function.calls_setjmp();
        if self.builds_ssa && !self.catches() {
            self.find_destinations();
        }
        self.link_blocks(names)?;
        self.connect_calls(names)?;
        self.note_phi_uses(names)?;
        let super::Tables { cfg, dominators, distant_uses, variables, .. } = &mut self.tables;
        distant_uses.retain(|&(variable, _)| !variables[variable].is_reassigned);
        if self.builds_ssa || !distant_uses.is_empty() {
            cfg.compute(&self.function);
            dominators.compute(cfg);
        }
        let has_early_use = self.assign_slots();
        let values = self.tables.statements.len() + self.tables.phis.len() - self.find_scalars();
        self.function.reserve(values + values / 16 + SPARE_VALUES, 0);
        for index in 0..self.tables.params.len() {
            let site = Site { block: Block::ENTRY, position: self.function.position, names };
            let param = self.function[Block::ENTRY].params[index];
            self.write(self.tables.params[index], param, self.function.type_of(param), site);
        }
        if self.builds_ssa || has_early_use {
            self.lower_by_dominance(names)?;
        } else {
            self.tables.blocks.indices().try_for_each(|block| self.lower_block(block, names))?;
        }
        self.pass_phi_inputs(names)?;
        self.tables.ssa.finish(&mut self.function);
        Ok(())
    }

    /// Lowers each block after those that dominate it.
    fn lower_by_dominance(&mut self, names: &dyn Names) -> Result<()> {
        for index in 0..self.tables.dominators.preorder().len() {
            let block = self.tables.dominators.preorder()[index];
            self.tables.ssa.enter(&self.tables.dominators, block);
            self.lower_block(block, names)?;
            self.tables.ssa.leave(&mut self.function, block);
        }
        for block in self.tables.blocks.indices() {
            if !self.tables.cfg.is_reachable(block) && self.tables.blocks[block].destination == block {
                self.lower_block(block, names)?;
            }
        }
        Ok(())
    }

    /// Makes the function's blocks and control flow.
    fn link_blocks(&mut self, names: &dyn Names) -> Result<()> {
        self.function.reserve(0, self.tables.blocks.len() - 1);
        for block in self.tables.blocks.indices() {
            let draft = &mut self.tables.blocks[block];
            let (mut terminator, position) = (std::mem::take(&mut draft.terminator), draft.terminator_position);
            for edge in terminator.edges_mut() {
                let label = Label::new(edge.block.index());
                edge.block = match self.tables.labels[label] {
                    None => return Err(self.undefined_label(names, label, position)),
                    Some(Block::ENTRY) => return Err(errors::jump_to_entry(names, label, position)),
                    Some(target) => self.tables.blocks[target].destination,
                };
            }
            if block != Block::ENTRY {
                self.function.add_block();
            }
            let data = &mut self.function[block];
            (data.terminator, data.position) = (terminator, position);
        }
        Ok(())
    }

    /// Gives a slot to each variable that is not SSA. Says whether some other variable is used in an earlier block than
    /// it is assigned in.
    fn assign_slots(&mut self) -> bool {
        let super::Tables { variables, blocks, distant_uses, stray_uses, cfg, dominators, .. } = &mut self.tables;
        let mut has_early_use = false;
        for &(operand, used_in) in distant_uses.iter().filter(|&&(_, block)| cfg.is_reachable(block)) {
            let variable = &mut variables[operand];
            let Some(assigned_in) = variable.assigned_in else { continue };
            if assigned_in != used_in && dominators.dominates(assigned_in, used_in) {
                has_early_use |= used_in < assigned_in;
            } else if !std::mem::replace(&mut variable.is_reassigned, true) {
                stray_uses.push((operand, blocks[used_in].terminator_position));
            }
        }
        for variable in variables.iter_mut().filter(|variable| variable.is_reassigned && variable.is_exposed) {
            let bytes = variable.ty.map_or(8, |ty| ty.cell().room());
            variable.slot = Some(self.function.add_slot(bytes, bytes.min(16)));
            variable.assigned_in = None;
        }
        has_early_use
    }

    fn lower_block(&mut self, block: Block, names: &dyn Names) -> Result<()> {
        let statements = self.tables.blocks[block].statements.clone();
        self.lower_phis(block, names);
        self.function[block].insts.reserve_exact(statements.len() >> u8::from(self.builds_ssa));
        for index in statements {
            let Statement { inst, result, position } = self.tables.statements[index];
            self.lower_statement(inst, result, Site { block, position, names })?;
        }
        self.lower_terminator(Site { block, position: self.function[block].position, names })
    }

    /// The most common instructions have arms of their own, so that each takes only one jump on its kind.
    #[inline(always)]
    fn lower_statement(&mut self, inst: Inst, result: Option<Operand>, site: Site) -> Result<()> {
        let Site { block, position, .. } = site;
        let (value, ty) = match inst {
            Inst::Load { ty, cell, extension, ordering: ordering @ Ordering::Plain, address, offset: 0 } => {
                let load = |address, offset| Inst::Load { ty, cell, extension, ordering, address, offset };
                match self.tables.variables[address].scalar {
                    Some(scalar) => (self.load_scalar(scalar, ty, cell, extension, site), ty),
                    None => (self.append_access(address, site, load)?, ty),
                }
            }
            Inst::Store { cell, ordering: ordering @ Ordering::Plain, value, address, offset: 0 } => {
                let value = self.value_of(value, cell.ty(), site)?;
                let store = |address, offset| Inst::Store { cell, ordering, value, address, offset };
                match self.tables.variables[address].scalar {
                    Some(scalar) => self.store_scalar(scalar, cell, value, site),
                    None => _ = self.append_access(address, site, store)?,
                }
                return Ok(());
            }
            Inst::Binary { op, ty, no_wrap, lhs: first, rhs } => {
                let (lhs, rhs) = (self.value_of(first, ty, site)?, self.value_of(rhs, op.rhs_type(ty), site)?);
                let value = self.fold_or_append(Inst::Binary { op, ty, no_wrap, lhs, rhs }, site);
                if let (BinaryOp::Add, Type::I64, true, Some(result)) = (op, ty, self.builds_ssa, result) {
                    self.note_sum(result, first, value, value != lhs);
                }
                (value, ty)
            }
            Inst::Unary { op: UnaryOp::Copy, ty: Type::I32, arg }
                if self.tables.variables[arg].ty == Some(Type::I64) =>
            {
                let arg = self.value_of(arg, Type::I64, site)?;
                (self.fold_or_append(Inst::Unary { op: UnaryOp::Truncate, ty: Type::I32, arg }, site), Type::I32)
            }
            Inst::Unary { op, ty, arg } => {
                let arg = self.value_of(arg, op.operand_type(ty).unwrap_or(ty), site)?;
                (self.fold_or_append(Inst::Unary { op, ty, arg }, site), ty)
            }
            Inst::Compare { condition, ty, lhs, rhs } => {
                let (lhs, rhs) = (self.value_of(lhs, ty, site)?, self.value_of(rhs, ty, site)?);
                (self.function.append(block, Inst::Compare { condition, ty, lhs, rhs }, position), Type::I32)
            }
            Inst::Alloc { .. } if result.is_some_and(|it| self.tables.variables[it].scalar.is_some()) => return Ok(()),
            _ => {
                let value = self.lower_inst(inst, site)?;
                let Some(ty) = self.function[value].ty() else { return Ok(()) };
                (value, ty)
            }
        };
        if let Some(variable) = result {
            self.write(variable, value, ty, site);
        }
        Ok(())
    }

    #[inline(always)]
    fn fold_or_append(&mut self, inst: Inst, site: Site) -> Value {
        let folded = if self.builds_ssa { fold(&mut self.function, inst) } else { None };
        folded.unwrap_or_else(|| self.function.append(site.block, inst, site.position))
    }

    #[inline(never)]
    fn lower_inst(&mut self, mut inst: Inst, site: Site) -> Result<Value> {
        match &mut inst {
            &mut Inst::Alloc { size, align } if let Some(size) = self.slot_size(size, site.block) => {
                let size = limits::FRAME_SIZE.check(size).map_err(|error| error.at(site.position))?;
                return Ok(self.function.add_slot(size as u32, align));
            }
            Inst::Result { of, index, .. } => {
                *of = self.tables.variables[*of].value.expect("a result comes after its instruction");
                return Ok(if *index == 0 { *of } else { self.function.append(site.block, inst, site.position) });
            }
            _ => {}
        }
        let (types, mut index, mut error) = (inst.own_operand_types(), 0, None);
        inst.map_own_operands(|operand| {
            index += 1;
            self.value_of(operand, types[index - 1], site).unwrap_or_else(|fault| {
                error.get_or_insert(fault);
                operand
            })
        });
        if let Some(error) = error {
            return Err(error);
        }
        match inst {
            Inst::Call { args, signature, .. } => {
                let word = AbiType::Scalar(Type::I64);
                self.lower_list(args, site, |draft, index| {
                    *draft.function[signature].params.get(index).unwrap_or(&word)
                })?;
                let roots = &self.function[args][self.function[signature].params.len()..];
                if !roots.iter().all(|&root| self.function.holds_roots(root)) {
                    return Err(errors::no_slot_of_roots(site.position));
                }
            }
            Inst::Assembly { args, assembly, .. } => {
                let types: Vec<Type> = self.function[assembly].argument_types().collect();
                self.lower_list(args, site, |_, index| AbiType::Scalar(types[index]))?;
            }
            Inst::Syscall { args, .. } => self.lower_list(args, site, |_, _| AbiType::Scalar(Type::I64))?,
            _ => {}
        }
        Ok(self.function.append(site.block, inst, site.position))
    }

    /// The size of an `alloc` that becomes a slot.
    #[inline]
    pub(super) fn slot_size(&self, size: Operand, block: Block) -> Option<u64> {
        let size = &self.tables.variables[size];
        let is_literal = size.assigned_in.is_none() && size.slot.is_none() && size.ty == Some(Type::I64);
        self.function.as_constant(size.value.filter(|_| is_literal && block == Block::ENTRY)?)
    }

    fn lower_terminator(&mut self, site: Site) -> Result<()> {
        let (operand, ty) = match self.function[site.block].terminator {
            Terminator::Branch { condition, .. } => (condition, Type::I32),
            Terminator::Switch(ref switch) => (switch.value, switch.ty),
            Terminator::Return(list) => {
                return self.lower_list(list, site, |draft, index| draft.function.signature.results[index]);
            }
            Terminator::Resume(list) => {
                return self
                    .lower_list(list, site, |_, index| AbiType::Scalar([Type::I64, Type::I32, Type::I64][index]));
            }
            Terminator::Jump(_)
            | Terminator::Invoke(_)
            | Terminator::TailCall
            | Terminator::Trap
            | Terminator::Unreachable => return Ok(()),
        };
        let value = self.value_of(operand, ty, site)?;
        match &mut self.function[site.block].terminator {
            Terminator::Branch { condition, .. } => *condition = value,
            Terminator::Switch(switch) => switch.value = value,
            _ => unreachable!("the others have no selector"),
        }
        Ok(())
    }

    fn lower_list(&mut self, list: List, site: Site, type_at: impl Fn(&Self, usize) -> AbiType) -> Result<()> {
        for index in 0..self.function[list].len() {
            self.function[list][index] = self.value_of(self.function[list][index], type_at(self, index).ty(), site)?;
        }
        Ok(())
    }

    /// What an operand holds at the end of the site's block so far, as a `ty`.
    #[inline(always)]
    pub(super) fn value_of(&mut self, operand: Operand, ty: Type, site: Site) -> Result<Value> {
        let variable = &self.tables.variables[operand];
        match variable.value {
            Some(value) if variable.ty == Some(ty) && variable.slot.is_none() => Ok(value),
            _ => self.fetch(operand, ty, site),
        }
    }

    #[inline(never)]
    fn fetch(&mut self, operand: Operand, needed: Type, site: Site) -> Result<Value> {
        let Some(ty) = self.tables.variables[operand].ty.filter(|&ty| fits(ty, needed)) else {
            return Err(self.operand_error(site.names, operand, needed, site.position));
        };
        let variable = &mut self.tables.variables[operand];
        if let Some(address) = variable.slot
            && variable.assigned_in != Some(site.block)
        {
            let (extension, ordering) = (Extension::Zero, Ordering::Plain);
            let load = Inst::Load { ty, cell: ty.cell(), extension, ordering, address, offset: 0 };
            variable.value = Some(self.function.append(site.block, load, site.position));
            variable.assigned_in = Some(site.block);
        }
        Ok(match variable.value {
            Some(value) if ty == needed => value,
            Some(value) => self.truncated(value, site),
            // Only unreachable code gets ahead of an assignment.
            None => self.function.constant(needed, 0),
        })
    }

    /// Assigns a value of the type `given`.
    #[inline(always)]
    pub(super) fn write(&mut self, operand: Operand, value: Value, given: Type, site: Site) {
        let variable = &mut self.tables.variables[operand];
        (variable.value, variable.assigned_in) = (Some(value), Some(site.block));
        if variable.ty != Some(given) || variable.slot.is_some() {
            self.truncate_and_store(operand, value, given, site);
        }
    }

    #[inline(never)]
    fn truncate_and_store(&mut self, operand: Operand, value: Value, given: Type, site: Site) {
        let ty = self.tables.variables[operand].ty.expect("an assigned variable has a type");
        let value = if (given, ty) == (Type::I64, Type::I32) { self.truncated(value, site) } else { value };
        self.tables.variables[operand].value = Some(value);
        if let Some(address) = self.tables.variables[operand].slot {
            let store = Inst::Store { cell: ty.cell(), ordering: Ordering::Plain, value, address, offset: 0 };
            self.function.append(site.block, store, site.position);
        }
    }

    fn truncated(&mut self, arg: Value, site: Site) -> Value {
        self.function.append(site.block, Inst::Unary { op: UnaryOp::Truncate, ty: Type::I32, arg }, site.position)
    }
}

/// What needs no instruction. Frontends leave much of that in the arithmetic of addresses.
#[inline(always)]
fn fold(function: &mut Function, inst: Inst) -> Option<Value> {
    match inst {
        Inst::Unary { op: UnaryOp::Copy, arg, .. } => Some(arg),
        Inst::Unary { op, ty, arg } if let Inst::Const { ty: Type::I32, bits } = function[arg] => {
            ty.is_integer().then(|| function.constant(ty, evaluate::unary(op, ty, bits)))
        }
        Inst::Binary { op, ty, lhs, rhs, .. } if ty.is_integer() => match (op, function.as_constant(rhs)?) {
            (BinaryOp::Add, 0) | (BinaryOp::Mul, 1) => Some(lhs),
            (_, rhs) => Some(function.constant(ty, evaluate::binary(op, ty, function.as_constant(lhs)?, rhs)?)),
        },
        _ => None,
    }
}

fn fits(ty: Type, needed: Type) -> bool {
    ty == needed || (ty, needed) == (Type::I64, Type::I32)
}
