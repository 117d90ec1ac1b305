//! Orders the code so that likely edges fall through and cold blocks come last.
//!
//! It works on the allocated code, where an edge that has moves is a node of its own and an empty block is none.

use super::Settings;
use super::frame::Frame;
use super::machine::{Machine, Op};
use super::shrink_wrap;
use crate::base::{Budget, IndexVec, define_index};
use crate::regalloc::{Allocation, BlockId, Edge, Span};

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

/// What a node's terminator is, as far as placement cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Jump,
    Branch,
    JumpTable,
    Invoke,
    Return,
    TailCall,
    Trap,
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub content: Content,
    pub ending: Ending,
    pub frequency: f32,
    /// In `Placement::links`, in the order of the block's edges.
    pub links: Span,
    /// Its operations and moves, without the terminator.
    pub size: u32,
    /// The block that it follows in the order of allocation, where every cycle has an edge that does not go forward.
    rank: u32,
    /// Jumps pass an empty block by.
    pub is_reached: bool,
    is_warm: bool,
    /// Whether the frame exists in it, and whether some predecessor has to build the frame on the way in.
    pub is_framed: bool,
    pub has_prologue: bool,
    /// It starts a hot inner loop.
    pub is_aligned: bool,
    /// It is a loop's test that is short enough to repeat where the loop's body ends.
    pub is_short_test: bool,
    /// It holds the moves on the edge that closes a loop in most of its rounds.
    leads_back: bool,
    next: Option<NodeId>,
    previous: Option<NodeId>,
    /// What the link from `previous` is worth.
    bid: u64,
}

impl Node {
    fn new(content: Content, ending: Ending, frequency: f32, links: Span, size: usize, rank: BlockId) -> Self {
        Self {
            content,
            ending,
            frequency,
            links,
            size: size as u32,
            rank: rank.index() as u32,
            is_reached: true,
            is_warm: true,
            is_framed: false,
            has_prologue: false,
            is_aligned: false,
            is_short_test: false,
            leads_back: false,
            next: None,
            previous: None,
            bid: 0,
        }
    }

    fn is_rare(&self, link: &Link) -> bool {
        self.links.len() == 2 && link.frequency * RARELY <= self.frequency
    }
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
    /// For each chain, a key for its place in the order, which ends in its first node.
    chains: Vec<u64>,
}

impl Placement {
    pub fn compute(&mut self, machine: &Machine, allocation: &Allocation, frame: &Frame, settings: &Settings) {
        self.add_blocks(machine, allocation, settings);
        self.add_links(machine, allocation);
        shrink_wrap::run(self, machine, allocation, settings.optimize && frame.can_wait() && !frame.is_empty());
        self.find_cold_nodes();
        for node in self.nodes.indices() {
            if self.nodes[node].is_reached {
                self.find_successor(node);
            }
        }
        self.order_chains();
        if settings.optimize {
            self.align_loops(machine);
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

    fn add_blocks(&mut self, machine: &Machine, allocation: &Allocation, settings: &Settings) {
        let program = &machine.program;
        self.nodes.as_vec_mut().clear();
        self.nodes.as_vec_mut().extend(program.blocks.entries().map(|(id, block)| {
            let ending = match machine.op(block.insts.end as usize - 1) {
                Op::Jump => Ending::Jump,
                Op::Branch { .. } => Ending::Branch,
                Op::JumpTable { .. } => Ending::JumpTable,
                Op::Invoke { .. } => Ending::Invoke,
                Op::Return => Ending::Return,
                Op::TailCall { .. } => Ending::TailCall,
                _ => Ending::Trap,
            };
            let mut size = block.insts.len() - 2 + allocation.count_edits_before(block.insts.range());
            if !machine.templates.is_empty() {
                let size_of = |op: &Op| match *op {
                    Op::Template { index, .. } => machine.templates[index as usize].size(),
                    _ => 0,
                };
                size += block.insts.range().map(|inst| size_of(machine.op(inst))).sum::<usize>();
            }
            if ending == Ending::Jump {
                size += allocation.count_edits_on(block.edges.start as usize);
            }
            let mut node = Node::new(Content::Block(id), ending, block.frequency, block.edges, size, id);
            if let Some(span) = block.heads {
                let leaves = |edge: &Edge| !(id.index()..span.end as usize).contains(&edge.to.index());
                node.is_short_test = settings.optimize
                    && node.size <= LONGEST_REPEATED_TEST.get()
                    && ending == Ending::Branch
                    && program.edges[block.edges.range()].iter().any(leaves);
            }
            node
        }));
    }

    fn add_links(&mut self, machine: &Machine, allocation: &Allocation) {
        let program = &machine.program;
        self.destinations.as_vec_mut().clear();
        self.destinations.as_vec_mut().extend(self.nodes.indices());
        // Going backwards, a forward jump's destination is final. A block that closes a cycle stays, so none vanishes.
        for (id, node) in program.blocks.indices().zip(self.nodes.iter_mut()).skip(1).rev() {
            if (node.size == 0) & (node.ending == Ending::Jump) && program.incoming(id).all(|edge| edge.from < id) {
                self.destinations[id] = self.destinations[program.edges[node.links.start as usize].to];
                node.is_reached = false;
            }
        }
        self.links.clear();
        self.links.extend(
            program.edges.iter().map(|edge| Link { to: self.destinations[edge.to], frequency: edge.frequency }),
        );
        for (index, edge) in program.edges.iter().enumerate() {
            let moves = allocation.count_edits_on(index);
            if (moves > 0) & (self.nodes[NodeId::new(edge.from.index())].ending != Ending::Jump) {
                let (link, onward) = (self.links[index], Span::new(self.links.len(), self.links.len() + 1));
                let mut node =
                    Node::new(Content::Edge(index as u32), Ending::Jump, edge.frequency, onward, moves, edge.from);
                let target = &self.nodes[link.to];
                node.leads_back =
                    target.rank <= node.rank && target.links.len() <= 2 && 2.0 * node.frequency > target.frequency;
                self.links.push(link);
                self.links[index].to = self.nodes.push(node);
            }
        }
    }

    /// A node is warm if the entry leads to it without a rare link.
    fn find_cold_nodes(&mut self) {
        if !self.nodes.iter().any(|node| {
            matches!(self.links[node.links.range()], [first, second] if node.is_rare(&first) | node.is_rare(&second))
        }) {
            return;
        }
        self.nodes.iter_mut().skip(1).for_each(|node| node.is_warm = false);
        self.pending.push(NodeId::ENTRY);
        while let Some(from) = self.pending.pop() {
            for link in &self.links[self.nodes[from].links.range()] {
                if !self.nodes[from].is_rare(link) && !std::mem::replace(&mut self.nodes[link.to].is_warm, true) {
                    self.pending.push(link.to);
                }
            }
        }
    }

    /// Lets a node fall through along its most valuable link whose target has no better bid. A node that it outbids looks
    /// for another. This is the suitor algorithm: it gives the greedy matching without sorting the links.
    #[inline]
    fn find_successor(&mut self, mut from: NodeId) {
        while let Some((bid, to)) = self.best_bid(from) {
            (self.nodes[from].next, self.nodes[to].bid) = (Some(to), bid);
            let Some(outbid) = self.nodes[to].previous.replace(from) else { return };
            self.nodes[outbid].next = None;
            from = outbid;
        }
    }

    /// Only forward links bid, so no chain is a cycle.
    #[inline]
    fn best_bid(&self, from: NodeId) -> Option<(u64, NodeId)> {
        let (node, links) = (&self.nodes[from], self.links_of(from));
        // Falling through saves a whole instruction after a jump, but after a branch only some time.
        let (links, share) = match links.len() {
            1 => (links, 1.0),
            // Nothing falls through to a landing pad.
            2 if node.ending == Ending::Invoke => (&links[..1], 0.5),
            2 => (links, 0.5),
            _ => return None,
        };
        let mut best = (0, from);
        for (link, index) in links.iter().zip(2 * from.index() as u32..) {
            let to = &self.nodes[link.to];
            // The moves on the way back to a loop's header go just before it, which spares them a jump.
            let is_forward = match to.content {
                Content::Edge(_) => !to.leads_back,
                Content::Block(_) => (to.rank > node.rank) | node.leads_back,
            };
            let may_follow = is_forward & (to.is_warm == node.is_warm) & !(to.has_prologue & node.is_framed);
            // Of two links with one frequency, the earlier wins.
            let bid = u64::from((link.frequency * share).to_bits()) << 32 | u64::from(!index);
            if may_follow & (bid > to.bid.max(best.0)) {
                best = (bid, link.to);
            }
        }
        (best.0 > 0).then_some(best)
    }

    /// A chain goes where its hottest node belongs, so that one which ends in a loop's exit does not split the loop.
    fn order_chains(&mut self) {
        let nodes = &self.nodes;
        let chain = |head: NodeId| std::iter::successors(Some(head), |&node| nodes[node].next);
        self.chains.clear();
        for (head, first) in nodes.entries().skip(1).filter(|(_, node)| node.is_reached & node.previous.is_none()) {
            let hottest = chain(head)
                .map(|node| &nodes[node])
                .fold(first, |best, node| if node.frequency > best.frequency { node } else { best });
            self.chains.push(u64::from(!first.is_warm) << 63 | u64::from(hottest.rank) << 32 | head.index() as u64);
        }
        self.chains.sort_unstable();
        self.order.clear();
        self.order.extend(chain(NodeId::ENTRY));
        for &key in &self.chains {
            self.order.extend(chain(NodeId::new(key as u32 as usize)));
        }
    }

    fn align_loops(&mut self, machine: &Machine) {
        for (id, block) in machine.program.blocks.entries() {
            let header = NodeId::new(id.index());
            if block.heads.is_some_and(|span| span.height == 0) && block.frequency >= 1.0 {
                let mut latches = machine.program.incoming(id).filter(|edge| edge.from >= id);
                let is_repeated = self.nodes[header].is_short_test
                    && latches.all(|edge| self.nodes[NodeId::new(edge.from.index())].ending == Ending::Jump);
                let start = self.likeliest(header).filter(|_| is_repeated).unwrap_or(header);
                let moves = self.nodes[header].previous.filter(|&previous| self.nodes[previous].leads_back);
                self.nodes[moves.unwrap_or(start)].is_aligned = true;
            }
        }
    }
}
