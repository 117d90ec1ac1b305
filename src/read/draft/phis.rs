//! Turns phis into block parameters and edge arguments, in time that follows the number of inputs.

use super::errors::invalid;
use super::lower::Site;
use super::{Draft, Names, Phi};
use crate::base::{Diagnostic, IndexVec, Result};
use crate::ir::{Block, Edge, Terminator, Value};

/// An edge into a block that has phis.
#[derive(Clone, Copy)]
struct Incoming {
    target: Block,
    from: Block,
    edge: usize,
}

impl Draft {
    /// Records that each input is read at the end of the block that it comes from.
    pub(super) fn note_phi_uses(&mut self, names: &dyn Names) -> Result<()> {
        for input in &self.tables.phi_inputs {
            let Some(from) = self.tables.labels[input.from] else {
                return Err(self.undefined_label(names, input.from, input.position));
            };
            let variable = &mut self.tables.variables[input.value];
            (variable.is_exposed, variable.reads) = (true, variable.reads + 1);
            if variable.assigned_in.is_some_and(|block| block != from && block != Block::ENTRY) {
                self.tables.distant_uses.push((input.value, from));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn lower_phis(&mut self, block: Block, names: &dyn Names) {
        for index in self.tables.blocks[block].phis.clone() {
            let Phi { result, ty, position, .. } = self.tables.phis[index as usize];
            let param = self.function.add_param(block, ty);
            self.write(result, param, ty, Site { block, position, names });
        }
    }

    /// Gives the edges their arguments, once every block is lowered.
    pub(super) fn pass_phi_inputs(&mut self, names: &dyn Names) -> Result<()> {
        if self.tables.phis.is_empty() {
            return Ok(());
        }
        let incoming = self.incoming_edges();
        // The index of the latest input from each block.
        let mut input_from: IndexVec<Block, usize> = IndexVec::filled(usize::MAX, self.function.blocks.len());
        let mut rest = &incoming[..];
        let mut first = 0;
        while let Some(&Phi { block, .. }) = self.tables.phis.get(first) {
            let count = self.tables.blocks[block].phis.len();
            let edges;
            (edges, rest) = rest.split_at(rest.partition_point(|edge| edge.target <= block));
            let edges = &edges[edges.partition_point(|edge| edge.target < block)..];
            let sources: Vec<&[Incoming]> = edges.chunk_by(|a, b| a.from == b.from).collect();
            // By phi, and then by source.
            let mut values = Vec::new();
            for phi in first..first + count {
                self.match_inputs(phi, &sources, &mut input_from, names)?;
                for from in sources.iter().map(|edges| edges[0].from) {
                    let input = self.tables.phi_inputs[input_from[from]];
                    let site = Site { block: from, position: self.function[from].position, names };
                    let ty = self.tables.phis[phi].ty;
                    let value = self.value_of(input.value, ty, site);
                    values.push(value.map_err(|_| self.operand_error(names, input.value, ty, input.position))?);
                }
            }
            for (index, edges) in sources.iter().enumerate() {
                let args: Vec<Value> = values[index..].iter().step_by(sources.len()).copied().collect();
                self.pass_args(edges, &args);
            }
            first += count;
        }
        Ok(())
    }

    /// By target, and then by source.
    fn incoming_edges(&self) -> Vec<Incoming> {
        let mut incoming = Vec::new();
        for (from, data) in self.function.blocks.entries() {
            for (edge, &Edge { block: target, .. }) in data.terminator.edges().iter().enumerate() {
                if !self.function[target].params.is_empty() {
                    incoming.push(Incoming { target, from, edge });
                }
            }
        }
        incoming.sort_by_key(|edge| edge.target);
        incoming
    }

    /// Checks that a phi has one input for each source, and records which.
    fn match_inputs(
        &self,
        phi: usize,
        sources: &[&[Incoming]],
        input_from: &mut IndexVec<Block, usize>,
        names: &dyn Names,
    ) -> Result<()> {
        let phi = &self.tables.phis[phi];
        if phi.block == Block::ENTRY {
            return Err(invalid("a phi in the function's first block, which nothing jumps to".into()).at(phi.position));
        }
        for index in phi.inputs.clone() {
            let input = self.tables.phi_inputs[index];
            let from = self.tables.labels[input.from].expect("the labels were checked");
            let earlier = std::mem::replace(&mut input_from[from], index);
            if phi.inputs.contains(&earlier) {
                return Err(invalid(format!("a phi has two entries for `{}`", names.label(input.from)))
                    .at(input.position)
                    .label(self.tables.phi_inputs[earlier].position, "the first is here"));
            }
            if sources.binary_search_by_key(&from, |edges| edges[0].from).is_err() {
                let (from, to) = (names.label(input.from), self.block_name(names, phi.block));
                return Err(invalid(format!("a phi has an entry for `{from}`, which does not jump to `{to}`"))
                    .at(input.position));
            }
        }
        match sources.iter().map(|edges| edges[0].from).find(|&from| !phi.inputs.contains(&input_from[from])) {
            Some(from) => Err(self.missing_input(phi, from, names)),
            None => Ok(()),
        }
    }

    fn missing_input(&self, phi: &Phi, from: Block, names: &dyn Names) -> Diagnostic {
        let name = self.block_name(names, from);
        invalid(format!("a phi has no entry for `{name}`"))
            .at(phi.position)
            .label(self.function[from].position, format!("`{name}` leads to the phi's block here"))
    }

    /// `edges` all join the same two blocks.
    fn pass_args(&mut self, edges: &[Incoming], args: &[Value]) {
        let Incoming { target, from, .. } = edges[0];
        let mut edge = Edge { block: target, args: self.function.add_list(args) };
        if edges.len() > 1 {
            // They share one list through a block of their own, or else a switch would multiply the phis.
            let junction = self.function.add_block();
            self.function[junction].terminator = Terminator::Jump(edge);
            self.function[junction].position = self.function[from].position;
            edge = Edge::to(junction);
        }
        for incoming in edges {
            self.function[from].terminator.edges_mut()[incoming.edge] = edge;
        }
    }
}
