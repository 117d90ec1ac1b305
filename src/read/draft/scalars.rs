//! Makes SSA values of each slot that is only ever loaded and stored as one scalar.
//!
//! That is how most frontends write local variables, and close to half of their instructions. The optimizer would promote
//! these slots too, but only after each access had been made, walked over twice and thrown away.

use super::lower::Site;
use super::{Draft, Operand, Statement, Tables};
use crate::ir::{Block, Cell, Extension, Inst, Ordering, Type, UnaryOp, Value};
use crate::ssa::Variable;

#[derive(Clone, Copy)]
pub struct Scalar {
    address: Operand,
    cell: Cell,
    /// How a narrow cell fills its `I32`: as some load wants it.
    extension: Extension,
    accesses: u32,
}

impl Draft {
    /// Gives a `scalar` to each variable that is such a slot's address, and says how many statements that does away with.
    pub(super) fn find_scalars(&mut self) -> usize {
        self.tables.ssa.clear();
        self.tables.scalars.as_vec_mut().clear();
        if !self.builds_ssa {
            return 0;
        }
        // For each slot's address, the slot's size. A first access then says what it holds.
        let mut sizes = std::mem::take(&mut self.tables.slot_sizes);
        sizes.reset(0, self.tables.variables.len());
        for statement in &self.tables.statements[self.tables.blocks[Block::ENTRY].statements.clone()] {
            if let Statement { inst: Inst::Alloc { size, .. }, result: Some(address), .. } = *statement
                && let Some(size @ ..=8) = self.slot_size(size, Block::ENTRY)
                && !self.tables.variables[address].is_reassigned
            {
                sizes[address] = size as u8;
            }
        }
        let Tables { variables, blocks, statements, cfg, dominators, ssa, scalars, .. } = &mut self.tables;
        for (block, data) in blocks.entries() {
            let is_reachable = cfg.is_reachable(block);
            for statement in &statements[data.statements.clone()] {
                let (address, cell, loaded) = match statement.inst {
                    Inst::Load { address, cell, extension, ordering: Ordering::Plain, offset: 0, .. } => {
                        (address, cell, Some(extension))
                    }
                    Inst::Store { address, cell, ordering: Ordering::Plain, offset: 0, .. } => (address, cell, None),
                    _ => continue,
                };
                if u32::from(sizes[address]) < cell.bytes() {
                    continue;
                }
                let variable = *variables[address].scalar.get_or_insert_with(|| {
                    ssa.add_variable(cell.ty());
                    scalars.push(Scalar { address, cell, extension: Extension::Zero, accesses: 0 })
                });
                let scalar = &mut scalars[variable];
                scalar.extension = loaded.unwrap_or(scalar.extension);
                scalar.accesses += 1;
                variables[address].reads -= u32::from(scalar.cell == cell);
                if is_reachable {
                    ssa.note(dominators, block, variable, loaded.is_none());
                }
            }
        }
        let has_other_uses = |&(_, scalar): &(_, &Scalar)| variables[scalar.address].reads > 0;
        scalars.entries().filter(has_other_uses).for_each(|(variable, _)| ssa.drop_variable(variable));
        ssa.place_joins(&mut self.function, (cfg, dominators), statements.len());
        let dropped = scalars.entries().filter(|&(variable, _)| ssa.is_dropped(variable));
        dropped.for_each(|(_, scalar)| variables[scalar.address].scalar = None);
        let kept = scalars.iter().filter(|scalar| variables[scalar.address].scalar.is_some());
        let statements = kept.map(|scalar| scalar.accesses as usize + 1).sum();
        self.tables.slot_sizes = sizes;
        statements
    }

    #[inline(always)]
    pub(super) fn load_scalar(
        &mut self,
        variable: Variable,
        ty: Type,
        cell: Cell,
        how: Extension,
        site: Site,
    ) -> Value {
        let value = self.tables.ssa.read(&mut self.function, variable);
        if cell == ty.cell() || ty == cell.ty() && how == self.tables.scalars[variable].extension {
            return value;
        }
        self.extended(value, cell, how, ty, site)
    }

    #[inline(always)]
    pub(super) fn store_scalar(&mut self, variable: Variable, cell: Cell, mut value: Value, site: Site) {
        if cell != cell.ty().cell() {
            value = self.extended(value, cell, self.tables.scalars[variable].extension, Type::I32, site);
        }
        self.tables.ssa.write(variable, value);
    }

    fn extended(&mut self, arg: Value, cell: Cell, extension: Extension, ty: Type, site: Site) -> Value {
        let op = UnaryOp::extend(cell, extension).expect("only integer cells are extended");
        self.function.append(site.block, Inst::Unary { op, ty, arg }, site.position)
    }
}
