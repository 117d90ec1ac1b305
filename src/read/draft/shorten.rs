//! Leaves out what the optimizer would first of all remove: empty blocks, and the sums that only displace one access.
//!
//! Frontends write many of both, and each would cost a visit in every walk until then.

use super::lower::Site;
use super::{Draft, Label, Operand, Tables};
use crate::base::{IndexVec, Result};
use crate::ir::{BinaryOp, Block, Edge, Inst, Terminator, Type, Value};
use crate::read::FARTHEST;

impl Draft {
    /// Says for each block where an edge to it may as well lead.
    ///
    /// An edge to a block with phis must come from where it did. An empty join stays if it leads to another, since the
    /// moves for that one's parameters would be copied to each of its edges.
    pub(super) fn find_destinations(&mut self) {
        let Tables { blocks, labels, .. } = &mut self.tables;
        let block_of = |edge: &Edge| labels[Label::new(edge.block.index())].filter(|&block| block != Block::ENTRY);
        let mut entries: IndexVec<Block, u32> = IndexVec::filled(0, blocks.len());
        for block in blocks.iter() {
            block.terminator.edges().iter().filter_map(block_of).for_each(|target| entries[target] += 1);
        }
        // Backwards, so that a chain of them is skipped at once. One that runs the other way is only shortened.
        for block in blocks.indices().rev() {
            if blocks[block].statements.is_empty()
                && let Terminator::Jump(edge) = &blocks[block].terminator
                && let Some(next) = block_of(edge)
                && blocks[block].phis.is_empty()
                && blocks[next].phis.is_empty()
                && (entries[block] <= 1 || entries[next] == 1 && blocks[next].destination == next)
            {
                blocks[block].destination = blocks[next].destination;
            }
        }
    }

    /// Notes that `result` is about to be assigned `value`, the sum of `lhs` and something. Adding zero gives the value
    /// of `lhs` again, and anything else one that `is_new`.
    #[inline(always)]
    pub(super) fn note_sum(&mut self, result: Operand, lhs: Operand, value: Value, is_new: bool) {
        let variable = &self.tables.variables[result];
        let is_passed_on = self.lone_sum == Some((lhs, value));
        let is_lone = (is_new || is_passed_on) && variable.reads == 1 && !variable.is_reassigned;
        self.lone_sum = (is_lone && variable.ty == Some(Type::I64)).then_some((result, value));
    }

    /// Appends the access that `make` gives for an address and an offset. If it is the only use of the block's last
    /// instruction, and that adds a constant, it takes that one's place.
    #[inline(always)]
    pub(super) fn append_access(
        &mut self,
        address: Operand,
        site: Site,
        make: impl Fn(Value, i32) -> Inst,
    ) -> Result<Value> {
        let value = self.value_of(address, Type::I64, site)?;
        if self.lone_sum == Some((address, value))
            && let Inst::Binary { op: BinaryOp::Add, lhs, rhs, .. } = self.function[value]
            && let Some(offset) = self.function.as_constant(rhs).filter(|&bits| bits < FARTHEST as u64)
            && self.function[site.block].insts.last() == Some(&value)
            && !self.function[lhs].is_leaf()
        {
            self.function[value] = make(lhs, offset as i32);
            self.function.set_position(value, site.position);
            return Ok(value);
        }
        Ok(self.function.append(site.block, make(value, 0), site.position))
    }
}
