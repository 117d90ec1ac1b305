//! Holds the analyses to their definitions on random graphs.

use proptest::collection::vec;
use proptest::prelude::*;

use super::{Cfg, Dominators, Loops};
use crate::base::Position;
use crate::ir::{Block, Edge, Function, Signature, Switch, Terminator, Type};

fn function_of(successors: &[Vec<usize>]) -> Function {
    let mut function = Function::new(Signature::default(), Position::NONE);
    let value = function.constant(Type::I32, 0);
    for _ in 1..successors.len() {
        function.add_block();
    }
    for (index, targets) in successors.iter().enumerate().filter(|(_, targets)| !targets.is_empty()) {
        let edges = targets.iter().map(|&target| Edge::to(Block::new(target))).collect();
        let keys = (1..targets.len() as u64).collect();
        function[Block::new(index)].terminator =
            Terminator::Switch(Box::new(Switch::new(Type::I32, value, keys, edges)));
    }
    function
}

/// Whether a path leads from `from` to `to` without touching `avoided`.
fn has_path(successors: &[Vec<usize>], from: usize, to: usize, avoided: Option<usize>) -> bool {
    let (mut seen, mut pending) = (vec![false; successors.len()], vec![from]);
    while let Some(block) = pending.pop() {
        if Some(block) != avoided && !std::mem::replace(&mut seen[block], true) {
            pending.extend(&successors[block]);
        }
    }
    seen[to]
}

fn loops_of(cfg: &Cfg) -> Loops {
    let mut loops = Loops::default();
    loops.compute(cfg, &Dominators::new(cfg));
    loops
}

fn depth_of(loops: &Loops, block: Block) -> usize {
    std::iter::successors(loops.innermost(block), |&id| loops[id].parent).count()
}

proptest! {
    #[test]
    fn analyses_match_their_definitions(graph in (2..16_usize).prop_flat_map(|n| vec(vec(1..n, 0..4), n))) {
        let cfg = Cfg::new(&function_of(&graph));
        let dominators = Dominators::new(&cfg);
        let loops = loops_of(&cfg);
        let blocks = || 0..graph.len();
        let dominates = |a, b| has_path(&graph, 0, b, None) && !has_path(&graph, 0, b, Some(a));
        for a in blocks() {
            let block = Block::new(a);
            prop_assert_eq!(cfg.is_reachable(block), has_path(&graph, 0, a, None));
            let latches: Vec<_> = blocks().filter(|&b| graph[b].contains(&a) && dominates(a, b)).collect();
            prop_assert_eq!(loops.headed_by(block).is_some(), !latches.is_empty());
            let around = loops.ids().filter(|&id| loops.contains(id, block)).count();
            prop_assert_eq!(depth_of(&loops, block), around);
            for b in blocks() {
                prop_assert_eq!(dominators.dominates(block, Block::new(b)), dominates(a, b));
                if let Some(id) = loops.headed_by(block) {
                    let returns = latches.iter().any(|&latch| has_path(&graph, b, latch, Some(a)));
                    prop_assert_eq!(loops.contains(id, Block::new(b)), a == b || dominates(a, b) && returns);
                }
            }
        }
    }
}

#[test]
fn a_deep_nest_needs_no_stack() {
    let depth = 100_000;
    let headers = (0..=depth).map(|block| vec![block + 1]);
    let latches = (1..=depth).map(|step| vec![depth + 1 - step, depth + step + 1]);
    let graph: Vec<_> = headers.chain(latches).chain([vec![]]).collect();
    let cfg = Cfg::new(&function_of(&graph));
    let loops = loops_of(&cfg);
    assert_eq!(depth_of(&loops, Block::new(depth)), depth);
}
