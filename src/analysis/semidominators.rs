//! Immediate dominators by Lengauer and Tarjan's algorithm with path compression, which takes near-linear time on any graph.

use super::Cfg;
use crate::base::{BitSet, IndexVec, Lists};
use crate::ir::Block;

/// A block in the search tree. It and its fields are indices in the order of the search.
#[derive(Clone, Copy, Debug)]
struct Vertex {
    semidominator: u32,
    /// Its parent in the search tree at first, and a higher ancestor once paths are compressed.
    ancestor: u32,
    /// The vertex with the least semidominator on the path from here to just below `ancestor`.
    least: u32,
    dominator: u32,
    /// The vertices that this one semidominates, linked through `next_in_bucket`. The root, 0, ends the list.
    bucket: u32,
    next_in_bucket: u32,
}

struct Forest {
    vertices: Vec<Vertex>,
    path: Vec<u32>,
}

/// Gives each reachable block but the entry, with its immediate dominator.
pub fn immediate_dominators(cfg: &Cfg) -> impl Iterator<Item = (Block, Block)> {
    let tree = search_tree(cfg);
    let (mut indices, mut vertices) = (IndexVec::filled(0, cfg.block_count()), Vec::with_capacity(tree.len()));
    for (least, &(block, parent)) in (0..).zip(&tree) {
        indices[block] = least;
        let (semidominator, ancestor, dominator) = (parent, parent, parent);
        vertices.push(Vertex { semidominator, ancestor, least, dominator, bucket: 0, next_in_bucket: 0 });
    }
    let mut forest = Forest { vertices, path: Vec::new() };
    for (index, &(block, _)) in tree.iter().enumerate().rev() {
        forest.link(index as u32, cfg.predecessors(block).iter().map(|from| indices[from.block]));
    }
    let mut vertices = forest.vertices;
    (1..tree.len()).map(move |index| {
        let Vertex { dominator, semidominator, .. } = vertices[index];
        if dominator != semidominator {
            vertices[index].dominator = vertices[dominator as usize].dominator;
        }
        (tree[index].0, tree[vertices[index].dominator as usize].0)
    })
}

/// The blocks as a depth-first search finds them, each with the index of the block that it was found from.
fn search_tree(cfg: &Cfg) -> Vec<(Block, u32)> {
    let mut successors = Lists::new(cfg.block_count());
    for &block in cfg.order() {
        cfg.predecessors(block).iter().for_each(|from| successors.push(from.block, block));
    }
    let (mut tree, mut seen, mut pending) = (Vec::new(), BitSet::new(cfg.block_count()), vec![(Block::ENTRY, 0)]);
    while let Some((block, parent)) = pending.pop() {
        if seen.insert(block) {
            pending.extend(successors.get(block).map(|next| (next, tree.len() as u32)));
            tree.push((block, parent));
        }
    }
    tree
}

impl Forest {
    /// Finds a vertex's semidominator, once all later ones have theirs.
    fn link(&mut self, index: u32, predecessors: impl Iterator<Item = u32>) {
        let Vertex { bucket: mut member, ancestor: parent, .. } = self.vertices[index as usize];
        while member != 0 {
            let least = self.least_on_path(member, index);
            let is_dominator = self.vertices[least as usize].semidominator >= index;
            let vertex = &mut self.vertices[member as usize];
            vertex.dominator = if is_dominator { index } else { least };
            member = vertex.next_in_bucket;
        }
        let mut semidominator = parent;
        for mut candidate in predecessors {
            if candidate > index {
                let least = self.least_on_path(candidate, index);
                candidate = self.vertices[least as usize].semidominator;
            }
            semidominator = semidominator.min(candidate);
        }
        if semidominator != parent {
            let next = std::mem::replace(&mut self.vertices[semidominator as usize].bucket, index);
            let vertex = &mut self.vertices[index as usize];
            (vertex.semidominator, vertex.next_in_bucket) = (semidominator, next);
        }
    }

    /// Among `start` and its ancestors that come after `current`, the one with the least semidominator.
    fn least_on_path(&mut self, start: u32, current: u32) -> u32 {
        let vertices = &mut self.vertices[..];
        let mut top = start;
        while vertices[top as usize].ancestor > current {
            self.path.push(top);
            top = vertices[top as usize].ancestor;
        }
        let Vertex { ancestor, mut least, .. } = vertices[top as usize];
        while let Some(below) = self.path.pop() {
            let own = vertices[below as usize].least;
            if vertices[own as usize].semidominator <= vertices[least as usize].semidominator {
                least = own;
            }
            let vertex = &mut vertices[below as usize];
            (vertex.ancestor, vertex.least) = (ancestor, least);
        }
        least
    }
}
