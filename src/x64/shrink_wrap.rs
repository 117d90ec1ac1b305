//! Decides where the frame is built. Paths that return without needing it skip both prologue and epilogue.
//!
//! Once built, the frame lasts until the function returns, so the framed nodes are those that need it and all after them.

use super::machine::{Constant, Machine, Op};
use super::placement::{Content, Ending, NodeId, Placement};
use crate::base::Budget;
use crate::regalloc::{Allocation, Edit, Location, Role};

/// The most copies of the prologue, and the largest returning node that is copied for paths without a frame.
const MOST_PROLOGUES: Budget<usize> = Budget::new(3, 1..=100);
const LARGEST_TWIN: Budget<u32> = Budget::new(4, 0..=100);
/// The share of calls that must go without a frame.
const LEAST_GAIN: Budget<f32> = Budget::new(0.05, 0.0..=1.0);

pub fn run(placement: &mut Placement, machine: &Machine, allocation: &Allocation, is_allowed: bool) {
    let needs_frame =
        |placement: &Placement, node: NodeId| needs_frame(machine, allocation, placement.nodes[node].content);
    if !is_allowed || needs_frame(placement, NodeId::ENTRY) {
        return frame_everything(placement);
    }
    for node in placement.nodes.indices() {
        if placement.nodes[node].is_reached && !placement.nodes[node].is_framed && needs_frame(placement, node) {
            frame_from(placement, node);
        }
    }

    // The links from unframed nodes into framed ones, by target.
    let (mut crossings, mut gain) = (Vec::new(), 0.0);
    for node in placement.nodes.iter().filter(|node| node.is_reached && !node.is_framed) {
        let links = node.links.range().map(|index| (placement.links[index].to, index));
        crossings.extend(links.filter(|&(to, _)| placement.nodes[to].is_framed));
        if matches!(node.ending, Ending::Return | Ending::TailCall) {
            gain += node.frequency;
        }
    }
    crossings.sort_unstable();
    let has_twin = |placement: &Placement, node: NodeId| {
        placement.nodes[node].ending == Ending::Return
            && placement.nodes[node].size <= LARGEST_TWIN.get()
            && !needs_frame(placement, node)
    };
    let mut prologues = 0;
    for group in crossings.chunk_by(|a, b| a.0 == b.0) {
        if has_twin(placement, group[0].0) {
            gain += group.iter().map(|&(_, link)| placement.links[link].frequency).sum::<f32>();
        } else {
            prologues += 1;
        }
    }
    if prologues > MOST_PROLOGUES.get() || gain < LEAST_GAIN.get() {
        return frame_everything(placement);
    }
    for group in crossings.chunk_by(|a, b| a.0 == b.0) {
        if has_twin(placement, group[0].0) {
            let twin = placement.nodes.push(placement.nodes[group[0].0]);
            placement.nodes[twin].is_framed = false;
            group.iter().for_each(|&(_, link)| placement.links[link].to = twin);
        } else {
            placement.nodes[group[0].0].has_prologue = true;
        }
    }
}

fn frame_everything(placement: &mut Placement) {
    placement.nodes.iter_mut().for_each(|node| node.is_framed = true);
    placement.nodes[NodeId::ENTRY].has_prologue = true;
}

fn frame_from(placement: &mut Placement, start: NodeId) {
    placement.pending.push(start);
    while let Some(node) = placement.pending.pop() {
        if !std::mem::replace(&mut placement.nodes[node].is_framed, true) {
            placement.pending.extend(placement.links[placement.nodes[node].links.range()].iter().map(|link| link.to));
        }
    }
}

fn needs_frame(machine: &Machine, allocation: &Allocation, content: Content) -> bool {
    let program = &machine.program;
    let is_framed = |location: Location| match location {
        Location::Register(register) => program.callee_saved.contains(register),
        Location::Slot(_) => true,
        Location::Constant(vreg) => match machine.constants[vreg] {
            Some(Constant::Address(address)) => address.is_in_frame(),
            constant => matches!(constant, Some(Constant::Realigned { .. })),
        },
    };
    let any_edit = |edits: &[Edit]| edits.iter().flat_map(|edit| edit.locations()).any(is_framed);
    let block = match content {
        Content::Edge(edge) => return any_edit(allocation.edits_on(edge as usize)),
        Content::Block(block) => &program.blocks[block],
    };
    let inst_needs_frame = |index: usize| {
        let (inst, op) = (&program.insts[index], machine.op(index));
        let mut placed = (inst.operands.start as usize..inst.uses.end as usize)
            .filter(|&operand| program.operands[operand].role != Role::Param);
        matches!(op, Op::Call { .. } | Op::Invoke { .. } | Op::TrapIf { handler: Some(_), .. })
            || !(inst.clobbers & program.callee_saved).is_empty()
            || placed.any(|operand| is_framed(allocation.location(program, operand)))
            || op.touches_frame()
    };
    let ends_in_jump = matches!(machine.op(block.insts.end as usize - 1), Op::Jump);
    any_edit(allocation.edits_before(block.insts.range()))
        || block.insts.range().any(inst_needs_frame)
        || ends_in_jump && any_edit(allocation.edits_on(block.edges.start as usize))
}
