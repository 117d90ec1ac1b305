//! Orders the code so that likely edges fall through and cold blocks come last.
//!
//! It works on the allocated code, where an edge that has moves is a node of its own and an empty block is none.

use super::Settings;
use super::frame::Frame;
use super::machine::{Machine, Op};
use super::shrink_wrap;
use crate::base::{Budget, IndexVec, define_index};
use crate::regalloc::{Allocation, BlockId, Span};

define_index!(
    /// The first nodes are the blocks, with the same indices.
    NodeId,
    "node"
);

impl NodeId {
    pub const ENTRY: NodeId = NodeId::new(0);
}

/// An edge that is taken less than once in this many runs of its block leads to cold code.
const RARELY: f32 = 200.0;
const LONGEST_REPEATED_TEST: Budget<u32> = Budget::new(6, 1..=200);

#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// With the moves on its edge, if it ends in a jump.
    Block(BlockId),
    /// The moves on an edge.
    Edge(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub content: Content,
    pub frequency: f32,
    /// In `Placement::links`, in the order of the block's edges.
    pub links: Span,
    /// Its operations and moves, without the terminator.
    pub size: u32,
    /// The block that it follows in the order of allocation, where every cycle has an edge that does not go forward.
    rank: u32,
    pub is_reached: bool,
    is_warm: bool,
    /// Whether the frame exists in it, and whether some predecessor has to build the frame on the way in.
    pub is_framed: bool,
    pub has_prologue: bool,
    /// It starts a hot inner loop.
    pub is_aligned: bool,
    next: Option<NodeId>,
    previous: Option<NodeId>,
    /// For either end of a chain, the other.
    other_end: NodeId,
}

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub to: NodeId,
    pub frequency: f32,
}

#[derive(Default)]
pub struct Placement {
    pub nodes: IndexVec<NodeId, Node>,
    pub links: Vec<Link>,
    pub order: Vec<NodeId>,
    /// Where a jump to each block really goes.
    destinations: IndexVec<BlockId, NodeId>,
    pub pending: Vec<NodeId>,
    candidates: Vec<(f32, NodeId, NodeId)>,
}

impl Placement {
    pub fn compute(&mut self, machine: &Machine, allocation: &Allocation, frame: &Frame, settings: &Settings) {
        self.build(machine, allocation);
        self.mark(|node| &mut node.is_reached, |_, _| true);
        shrink_wrap::run(self, machine, allocation, settings.optimize && frame.can_wait());
        self.mark(
            |node| &mut node.is_warm,
            |node, link| node.links.len() != 2 || link.frequency * RARELY > node.frequency,
        );
        self.chain(machine);
        if settings.optimize {
            self.align_loops(machine, settings);
        }
    }

    #[inline]
    pub fn links_of(&self, node: NodeId) -> &[Link] {
        &self.links[self.nodes[node].links.range()]
    }

    /// The first of the likeliest.
    pub fn likeliest(&self, node: NodeId) -> Option<NodeId> {
        let links = self.links_of(node).iter();
        links.reduce(|best, link| if link.frequency > best.frequency { link } else { best }).map(|link| link.to)
    }

    pub fn terminator<'m>(&self, machine: &'m Machine, node: NodeId) -> &'m Op {
        match self.nodes[node].content {
            Content::Block(block) => &machine.ops[machine.program.blocks[block].insts.end as usize - 1],
            Content::Edge(_) => &Op::Jump,
        }
    }

    /// Whether a node is a loop's test that is short enough to repeat where the loop's body ends.
    pub fn is_short_test(&self, machine: &Machine, node: NodeId, settings: &Settings) -> bool {
        let Node { content: Content::Block(block), size, .. } = self.nodes[node] else { return false };
        let Some(span) = machine.program.blocks[block].heads else { return false };
        let edges = &machine.program.edges[machine.program.blocks[block].edges.range()];
        settings.optimize
            && size <= LONGEST_REPEATED_TEST.get()
            && matches!(self.terminator(machine, node), Op::Branch { .. })
            && edges.iter().any(|edge| !(block.index()..span.end as usize).contains(&edge.to.index()))
    }

    fn add_node(&mut self, content: Content, frequency: f32, links: Span, size: usize, rank: u32) -> NodeId {
        self.nodes.push(Node {
            content,
            frequency,
            links,
            size: size as u32,
            rank,
            is_reached: false,
            is_warm: false,
            is_framed: false,
            has_prologue: false,
            is_aligned: false,
            next: None,
            previous: None,
            other_end: self.nodes.next_index(),
        })
    }

    /// Adds a copy of a node that has no successors.
    pub fn add_twin(&mut self, original: NodeId) -> NodeId {
        self.nodes.push(Node { other_end: self.nodes.next_index(), ..self.nodes[original] })
    }

    fn build(&mut self, machine: &Machine, allocation: &Allocation) {
        let program = &machine.program;
        self.nodes.as_vec_mut().clear();
        self.destinations.as_vec_mut().clear();
        for (id, block) in program.blocks.entries() {
            let mut size = block.insts.len() - 2 + allocation.edits_before(block.insts.range()).len();
            if !machine.templates.is_empty() {
                let size_of = |op: &Op| match *op {
                    Op::Template { index, .. } => machine.templates[index as usize].size(),
                    _ => 0,
                };
                size += machine.ops[block.insts.range()].iter().map(size_of).sum::<usize>();
            }
            if let Op::Jump = machine.ops[block.insts.end as usize - 1] {
                size += allocation.edits_on(block.edges.start as usize).len();
            }
            let node = self.add_node(Content::Block(id), block.frequency, block.edges, size, id.index() as u32);
            self.destinations.push(node);
        }
        // Going backwards, a forward jump's destination is final. A block that closes a cycle stays, so none vanishes.
        for (id, block) in program.blocks.entries().skip(1).rev() {
            let node = self.destinations[id];
            let is_empty = self.nodes[node].size == 0 && matches!(self.terminator(machine, node), Op::Jump);
            if is_empty && program.incoming(id).all(|edge| edge.from < id) {
                self.destinations[id] = self.destinations[program.edges[block.edges.start as usize].to];
            }
        }
        self.links.clear();
        self.links.extend(
            program.edges.iter().map(|edge| Link { to: self.destinations[edge.to], frequency: edge.frequency }),
        );
        for (index, edge) in program.edges.iter().enumerate() {
            let moves = allocation.edits_on(index).len();
            if moves > 0 && !matches!(self.terminator(machine, NodeId::new(edge.from.index())), Op::Jump) {
                let onward = Span::new(self.links.len(), self.links.len() + 1);
                self.links.push(self.links[index]);
                self.links[index].to =
                    self.add_node(Content::Edge(index as u32), edge.frequency, onward, moves, edge.from.index() as u32);
            }
        }
    }

    /// Sets a flag on all that the entry leads to along some kind of link.
    fn mark(&mut self, flag: impl Fn(&mut Node) -> &mut bool, follows: impl Fn(&Node, &Link) -> bool) {
        *flag(&mut self.nodes[NodeId::ENTRY]) = true;
        self.pending.push(NodeId::ENTRY);
        while let Some(from) = self.pending.pop() {
            for link in &self.links[self.nodes[from].links.range()] {
                if follows(&self.nodes[from], link) && !std::mem::replace(flag(&mut self.nodes[link.to]), true) {
                    self.pending.push(link.to);
                }
            }
        }
    }

    /// Whether a node holds the moves on the edge that closes a loop in most of its rounds.
    fn leads_back(&self, id: NodeId) -> bool {
        let Node { content: Content::Edge(_), rank, frequency, .. } = self.nodes[id] else { return false };
        let target = &self.nodes[self.links_of(id)[0].to];
        target.rank <= rank && target.links.len() <= 2 && 2.0 * frequency > target.frequency
    }

    /// Joins nodes into chains along the most valuable forward links, and orders the chains.
    fn chain(&mut self, machine: &Machine) {
        self.candidates.clear();
        for (from, node) in self.nodes.entries().filter(|(_, node)| node.is_reached && node.links.len() <= 2) {
            // Nothing falls through to a landing pad.
            let is_invoke = matches!(self.terminator(machine, from), Op::Invoke { .. });
            for link in self.links[node.links.range()].iter().take(if is_invoke { 1 } else { 2 }) {
                let to = &self.nodes[link.to];
                // The moves on the way back to a loop's header go just before it, which spares them a jump.
                let is_forward = match to.content {
                    Content::Edge(_) => !self.leads_back(link.to),
                    Content::Block(_) => to.rank > node.rank || self.leads_back(from),
                };
                if is_forward && to.is_warm == node.is_warm && !(to.has_prologue && node.is_framed) {
                    // Falling through saves a whole instruction after a jump, but after a branch only some time.
                    self.candidates.push((link.frequency / node.links.len() as f32, from, link.to));
                }
            }
        }
        self.candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        for &(_, from, to) in &self.candidates {
            let (head, tail) = (self.nodes[from].other_end, self.nodes[to].other_end);
            if self.nodes[from].next.is_none() && self.nodes[to].previous.is_none() && head != to {
                (self.nodes[from].next, self.nodes[to].previous) = (Some(to), Some(from));
                (self.nodes[head].other_end, self.nodes[tail].other_end) = (tail, head);
            }
        }
        self.pending.extend(
            self.nodes.entries().filter(|(_, node)| node.is_reached && node.previous.is_none()).map(|(id, _)| id),
        );
        // A chain goes where its hottest node belongs, so that one which ends in a loop's exit does not split the loop.
        let place = |&head: &NodeId| {
            let chain = std::iter::successors(Some(&self.nodes[head]), |node| Some(&self.nodes[node.next?]));
            let hottest = chain.reduce(|best, node| if node.frequency > best.frequency { node } else { best });
            (head != NodeId::ENTRY, !self.nodes[head].is_warm, hottest.map(|node| node.rank))
        };
        self.pending.sort_by_cached_key(place);
        self.order.clear();
        for head in self.pending.drain(..) {
            self.order.extend(std::iter::successors(Some(head), |&node| self.nodes[node].next));
        }
    }

    fn align_loops(&mut self, machine: &Machine, settings: &Settings) {
        for (id, block) in machine.program.blocks.entries() {
            let header = NodeId::new(id.index());
            if block.heads.is_some_and(|span| span.height == 0) && block.frequency >= 1.0 {
                let mut latches = machine.program.incoming(id).filter(|edge| edge.from >= id);
                let is_repeated = self.is_short_test(machine, header, settings)
                    && latches.all(|edge| matches!(self.terminator(machine, NodeId::new(edge.from.index())), Op::Jump));
                let start = self.likeliest(header).filter(|_| is_repeated).unwrap_or(header);
                let moves = self.nodes[header].previous.filter(|&previous| self.leads_back(previous));
                self.nodes[moves.unwrap_or(start)].is_aligned = true;
            }
        }
    }
}
