//! Takes edges past blocks that only pass control on, drops parameters that always get one value, and joins blocks that
//! always run together.
//!
//! A block also only passes control on if it branches on a parameter that the edge gives a constant. That is how
//! frontends spell `&&` and `||`.

use smallvec::SmallVec;

use super::context::{Change, Context};
use super::dead_code::retain_params;
use super::edit::{Replacements, are_alike, constant_comparison, count_uses};
use crate::analysis::Cfg;
use crate::base::{BitSet, Budget, IndexVec};
use crate::ir::{Block, Edge, Function, Inst, Terminator, Value, Values, evaluate};

/// Each edge past a block gets a copy of that block's arguments. This bounds the copies, for each argument there was.
const MOST_COPIED_ARGS: Budget<usize> = Budget::new(8, 0..=800);
const MOST_STEPS: Budget<usize> = Budget::new(4, 1..=100);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    if function.blocks.len() == 1 {
        return Change::Nothing;
    }
    let has_skipped = skip_blocks(function, context.analyses.cfg(function));
    if has_skipped {
        context.analyses.forget();
        super::debug::drop_lost_values(function);
    }
    let cfg = context.analyses.cfg(function);
    let (has_dropped, joined) = (drop_params(function, cfg), join_blocks(function, cfg));
    if !joined.is_empty() {
        context.analyses.join(&joined);
    }
    Change::Instructions.when(has_skipped || has_dropped || !joined.is_empty())
}

/// Says whether it changed an edge.
fn skip_blocks(function: &mut Function, cfg: &Cfg) -> bool {
    let mut skippable = find_skippable(function, cfg);
    let mut has_changed = false;
    // Backwards, so that a block's own edges have already skipped all that they can.
    for &block in cfg.order().iter().rev() {
        let edges = function[block].terminator.edges();
        let first = edges.iter().position(|edge| skippable.contains(edge.block)).unwrap_or(edges.len());
        for index in first..edges.len() {
            for _ in 0..MOST_STEPS.get() {
                let edge = function[block].terminator.edges()[index];
                if edge.block == block || !skippable.contains(edge.block) {
                    break;
                }
                let Some(next) = edge_past(function, edge) else { break };
                function[block].terminator.edges_mut()[index] = next;
                has_changed = true;
            }
        }
        if let Terminator::Branch { edges: [first, second], .. } = function[block].terminator
            && are_alike(function, first, second)
        {
            function[block].terminator = Terminator::Jump(first);
            has_changed = true;
        }
        // Skipping may have lengthened its lists.
        if skippable.contains(block) && !is_cheap_to_skip(function, cfg, block) {
            skippable.remove(block);
        }
    }
    has_changed
}

fn is_cheap_to_skip(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let most = function[block].params.len() + MOST_COPIED_ARGS.get();
    let edges = function[block].terminator.edges();
    edges.len() > 2 || edges.iter().all(|edge| function[edge.args].len() <= most) || cfg.predecessors(block).len() == 1
}

/// The blocks that compute at most their branch's condition, and define nothing that another block uses.
fn find_skippable(function: &Function, cfg: &Cfg) -> BitSet<Block> {
    let mut skippable = BitSet::new(function.blocks.len());
    let mut uses: Option<IndexVec<Value, u32>> = None;
    for &block in &cfg.order()[1..] {
        let data = &function[block];
        let has_shape = match (&data.terminator, &data.insts[..]) {
            (Terminator::Jump(_), []) => true,
            // To skip a loop's first test would give the loop a second entry.
            _ if data.params.is_empty() || cfg.closes_cycle(block) => false,
            (Terminator::Branch { .. }, []) => true,
            (Terminator::Branch { condition, .. }, [inst]) => {
                inst == condition && matches!(function[*inst], Inst::Compare { .. })
            }
            _ => false,
        };
        if !has_shape || !is_cheap_to_skip(function, cfg, block) {
            continue;
        }
        if data.params.len() > 64 || data.terminator.selector().is_some() && !passes_constant(function, cfg, block) {
            continue;
        }
        // Only a block that it dominates could use what it defines.
        let is_bypassed = |edge: &Edge| {
            let others = cfg.predecessors(edge.block).iter().filter(|from| from.block != block);
            let is_jump = data.terminator.selector().is_none();
            others.take(1).any(|from| cfg.rank(from.block) < cfg.rank(if is_jump { edge.block } else { block }))
        };
        if !data.params.is_empty() && !data.terminator.edges().iter().all(is_bypassed) {
            if data.terminator.selector().is_none() {
                continue;
            }
            let uses = uses.get_or_insert_with(|| count_uses(function, cfg.order()));
            let mut discount = |operand: Value| uses[operand] -= 1;
            let mut own: SmallVec<[Value; 8]> = SmallVec::new();
            data.insts.iter().for_each(|&inst| function.for_each_operand(inst, |operand| own.push(operand)));
            function.for_each_terminator_operand(block, |operand| own.push(operand));
            own.iter().copied().for_each(&mut discount);
            let is_closed = data.params.iter().chain(&data.insts).all(|&value| uses[value] == 0);
            own.iter().for_each(|&operand| uses[operand] += 1);
            if !is_closed {
                continue;
            }
        }
        skippable.insert(block);
    }
    skippable
}

/// Whether some edge may give the block a constant to branch on: at once, or once it has skipped another block.
fn passes_constant(function: &Function, cfg: &Cfg, block: Block) -> bool {
    let tested = function[block].terminator.selector().and_then(|it| constant_comparison(function, it));
    let index = tested.and_then(|(_, tested, _)| function[block].params.iter().position(|&param| param == tested));
    let may_decide = |arg: Value| matches!(function[arg], Inst::Const { .. } | Inst::Param { .. });
    index.is_some_and(|index| {
        cfg.predecessors(block).iter().any(|it| may_decide(function[it.edge(function).args][index]))
    })
}

/// Where control goes after an edge to a skippable block, if the edge decides that.
fn edge_past(function: &mut Function, edge: Edge) -> Option<Edge> {
    let data = &function[edge.block];
    let passed = |value: Value| {
        data.params.iter().position(|&param| param == value).map_or(value, |index| function[edge.args][index])
    };
    let next = match data.terminator {
        Terminator::Jump(next) => next,
        Terminator::Branch { condition, edges, .. } => {
            let (condition, tested, bits) = constant_comparison(function, condition)?;
            let holds =
                evaluate::compare(condition, function.type_of(tested), function.as_constant(passed(tested))?, bits);
            edges[usize::from(!holds)]
        }
        _ => return None,
    };
    let args: Values = function[next.args].iter().map(|&arg| passed(arg)).collect();
    let needs_block = args.iter().any(|arg| data.insts.contains(arg));
    (!needs_block).then(|| Edge { block: next.block, args: function.add_list(&args) })
}

/// Says whether it dropped any.
fn drop_params(function: &mut Function, cfg: &Cfg) -> bool {
    // The blocks before the first replacement cannot use what is replaced.
    let (mut replacements, mut unaffected) = (None, 0);
    for &block in &cfg.order()[1..] {
        unaffected += usize::from(replacements.is_none());
        if !function[block].params.is_empty() {
            drop_fixed_params(function, cfg, block, &mut replacements);
        }
    }
    let Some(mut replacements) = replacements else { return false };
    replacements.apply(function, cfg.order()[unaffected..].iter().copied());
    true
}

/// Gives the blocks that are now part of another.
fn join_blocks(function: &mut Function, cfg: &Cfg) -> SmallVec<[Block; 16]> {
    let mut all = SmallVec::new();
    for &block in cfg.order() {
        while let Terminator::Jump(Edge { block: next, .. }) = function[block].terminator
            && cfg.predecessors(next).len() == 1
        {
            let joined = std::mem::take(&mut function[next]);
            let data = &mut function[block];
            if data.insts.is_empty() {
                data.insts = joined.insts;
            } else {
                data.insts.extend_from_slice(&joined.insts);
            }
            (data.terminator, data.position) = (joined.terminator, joined.position);
            all.push(next);
        }
    }
    all
}

/// Drops each parameter that only ever gets one value other than itself.
fn drop_fixed_params(function: &mut Function, cfg: &Cfg, block: Block, replacements: &mut Option<Replacements>) {
    let mut has_fixed = false;
    for (index, &param) in function[block].params.iter().enumerate() {
        let mut resolve = |arg: Value| replacements.as_mut().map_or(arg, |replacements| replacements.resolve(arg));
        let args = cfg.predecessors(block).iter().map(|from| resolve(function[from.edge(function).args][index]));
        let mut args = args.filter(|&arg| arg != param);
        let first = args.next().expect("a reachable block has an edge from outside itself");
        if args.all(|arg| arg == first) {
            replacements.get_or_insert_with(|| Replacements::new(function)).set(param, first);
            has_fixed = true;
        }
    }
    if let (true, Some(replacements)) = (has_fixed, replacements) {
        retain_params(function, cfg, block, |param| replacements.get(param) == param);
    }
}
