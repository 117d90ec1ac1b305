//! Turns a chain or a tree of comparisons between one value and constants into a switch.
//!
//! Equality tests give the cases. Order tests only route the value, so a tree counts only if every path through it that
//! matches no case ends on the same edge. A case stays only if the order tests above it let its key through.

use super::context::{Change, Context};
use super::edit::{are_alike, constant_comparison, copy_edge};
use crate::analysis::Cfg;
use crate::base::IndexVec;
use crate::ir::{Block, Condition, Edge, Function, Inst, Switch, Terminator, Type, Value};

/// A shorter chain is as fast as any switch, and its order may say what is likely.
const FEWEST_CHAINED: u32 = 4;

#[derive(Clone, Copy)]
enum Test {
    Equal {
        key: u64,
        hit: Edge,
        miss: Edge,
    },
    /// `below` is for values up to `bound`, which is in the order of [`Range`].
    Order {
        is_signed: bool,
        bound: u64,
        below: Edge,
        above: Edge,
    },
}

/// A block's test, and what it heads.
#[derive(Clone, Copy)]
struct Tree {
    value: Value,
    test: Test,
    default: Edge,
    cases: u32,
    has_order_test: bool,
    /// The block does nothing but the test, and has one way in.
    is_bare: bool,
}

/// The values that can get to a test, by their unsigned and their signed order. The sign bit is flipped in the latter.
#[derive(Clone, Copy)]
struct Range([(u64, u64); 2]);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.blocks.len() < 4 {
        return Change::Nothing;
    }
    let cfg = context.analyses.cfg(function);
    let mut trees: IndexVec<Block, Option<Tree>> = IndexVec::filled(None, function.blocks.len());
    for &block in cfg.order().iter().rev() {
        trees[block] = find_tree(function, cfg, &trees, block);
    }
    let mut change = Change::Nothing;
    for &block in cfg.order() {
        if let Some(tree) = trees[block].take()
            && tree.cases >= if tree.has_order_test { 2 } else { FEWEST_CHAINED }
        {
            function[block].terminator = flatten(function, &mut trees, block, tree);
            change = Change::Flow;
        }
    }
    change
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

fn find_test(function: &Function, block: Block) -> Option<(Value, Test)> {
    use Condition::*;
    let Terminator::Branch { condition, edges: [yes, no] } = function[block].terminator else { return None };
    let (condition, value, bits) = constant_comparison(function, condition)?;
    let is_signed = matches!(condition, SignedLess | SignedLessEqual | SignedGreater | SignedGreaterEqual);
    let rank = if is_signed { bits ^ sign_bit(function.type_of(value)) } else { bits };
    let (bound, below, above) = match condition {
        Equal => return Some((value, Test::Equal { key: bits, hit: yes, miss: no })),
        NotEqual => return Some((value, Test::Equal { key: bits, hit: no, miss: yes })),
        SignedLessEqual | UnsignedLessEqual => (Some(rank), yes, no),
        SignedGreater | UnsignedGreater => (Some(rank), no, yes),
        SignedLess | UnsignedLess => (rank.checked_sub(1), yes, no),
        SignedGreaterEqual | UnsignedGreaterEqual => (rank.checked_sub(1), no, yes),
        _ => return None,
    };
    Some(match bound {
        Some(bound) => (value, Test::Order { is_signed, bound, below, above }),
        None => (value, Test::Order { is_signed, bound: u64::MAX, below: above, above: below }),
    })
}

/// The tree that an edge leads to, if it can be part of one that tests `value`.
fn subtree(trees: &IndexVec<Block, Option<Tree>>, edge: Edge, value: Value) -> Option<Tree> {
    trees[edge.block].filter(|tree| tree.is_bare && tree.value == value)
}

fn find_tree(function: &Function, cfg: &Cfg, trees: &IndexVec<Block, Option<Tree>>, block: Block) -> Option<Tree> {
    let (value, test) = find_test(function, block)?;
    let data = &function[block];
    let is_bare = cfg.predecessors(block).len() == 1
        && data.params.is_empty()
        && data.insts.len() <= 2
        && data.insts.iter().all(|&inst| matches!(function[inst], Inst::Compare { .. }));
    let side = |edge: Edge| {
        subtree(trees, edge, value).map_or((edge, 0, false), |it| (it.default, it.cases, it.has_order_test))
    };
    let (default, cases, has_order_test) = match test {
        Test::Equal { miss, .. } => {
            let (default, cases, has_order_test) = side(miss);
            (default, cases + 1, has_order_test)
        }
        Test::Order { below, above, .. } => {
            let (below, above) = (side(below), side(above));
            are_alike(function, below.0, above.0).then_some((below.0, below.1 + above.1, true))?
        }
    };
    Some(Tree { value, test, default, cases, has_order_test, is_bare })
}

/// Uses up the tree's blocks. Their comparisons move to the root, in case something else uses them.
fn flatten(function: &mut Function, trees: &mut IndexVec<Block, Option<Tree>>, root: Block, tree: Tree) -> Terminator {
    let Tree { value, default, .. } = tree;
    let ty = function.type_of(value);
    let mut cases = Vec::with_capacity(tree.cases as usize);
    let mut pending = vec![(tree.test, Range([(0, u64::MAX); 2]))];
    while let Some((test, range)) = pending.pop() {
        let mut follow = |edge: Edge, range: Range| {
            if let Some(tree) = subtree(trees, edge, value) {
                trees[edge.block] = None;
                let insts = std::mem::take(&mut function[edge.block].insts);
                function[root].insts.extend(insts);
                pending.push((tree.test, range));
            }
        };
        match test {
            Test::Equal { key, hit, miss } => {
                let mut ranks = [key, key ^ sign_bit(ty)].into_iter().zip(range.0);
                cases.extend(ranks.all(|(rank, (low, high))| (low..=high).contains(&rank)).then_some((key, hit)));
                follow(miss, range);
            }
            Test::Order { is_signed, bound, below, above } => {
                let (mut low, mut high, order) = (range, range, usize::from(is_signed));
                let (least, most) = range.0[order];
                low.0[order] = (least, most.min(bound));
                high.0[order] = bound.checked_add(1).map_or((1, 0), |next| (least.max(next), most));
                follow(below, low);
                follow(above, high);
            }
        }
    }
    // Of two tests for one key, the one nearer the root came first, and it wins.
    cases.sort_by_key(|&(key, _)| key);
    cases.dedup_by_key(|&mut (key, _)| key);
    let keys = cases.iter().map(|&(key, _)| key).collect();
    let edges = cases.iter().map(|&(_, edge)| edge).chain([default]).map(|edge| copy_edge(function, edge)).collect();
    Terminator::Switch(Box::new(Switch { ty, value, keys, edges }))
}
