//! Turns a branch around a little integer arithmetic into selects, which cannot be mispredicted.

use super::context::{Change, Context};
use crate::analysis::Cfg;
use crate::base::Budget;
use crate::ir::{BinaryOp, Block, Edge, Effect, Function, Inst, Terminator, Value, Values};

/// The instructions of both arms and the selects, together.
const MOST_WORK: Budget<usize> = Budget::new(4, 1..=400);
const MOST_SELECTS: Budget<usize> = Budget::new(2, 1..=200);
/// A branch stays if the frontend expects one side to be taken less than once in this many runs.
const PREDICTABLE: u32 = 100;

/// One side of a branch: the block in between, if it has one, and its edge to the join.
type Arm = (Option<Block>, Edge);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let cfg = context.analyses.cfg(function);
    let mut change = Change::Nothing;
    // Backwards, so that an inner branch has gone when the one around it is seen.
    for &block in cfg.order().iter().rev() {
        let Terminator::Branch { condition, edges, odds } = function[block].terminator else { continue };
        if odds.weights().is_some_and(|[a, b]| a.min(b) * PREDICTABLE < a + b) {
            continue;
        }
        let arms = edges.map(|edge| find_arm(function, cfg, edge));
        if arms[0].1.block == arms[1].1.block && is_worth_it(function, condition, arms) {
            convert(function, block, condition, arms);
            change = Change::Flow;
        }
    }
    change
}

fn find_arm(function: &Function, cfg: &Cfg, edge: Edge) -> Arm {
    let data = &function[edge.block];
    let is_cheap = |&inst: &Value| {
        let is_slow = matches!(
            function[inst],
            Inst::Vector { .. } | Inst::Binary { op: BinaryOp::MulHigh | BinaryOp::UnsignedMulHigh, .. }
        );
        function[inst].effect() == Effect::Pure && function.type_of(inst).is_integer() && !is_slow
    };
    match data.terminator {
        Terminator::Jump(next)
            if cfg.predecessors(edge.block).len() == 1
                && data.params.is_empty()
                && data.insts.len() <= MOST_WORK.get()
                && data.insts.iter().all(is_cheap) =>
        {
            (Some(edge.block), next)
        }
        _ => (None, edge),
    }
}

fn is_worth_it(function: &Function, condition: Value, arms: [Arm; 2]) -> bool {
    let pairs = function[arms[0].1.args].iter().zip(&function[arms[1].1.args]);
    let differing: Values = pairs.filter(|(a, b)| a != b).map(|(&arg, _)| arg).collect();
    let work: usize = arms.iter().filter_map(|arm| arm.0).map(|block| function[block].insts.len()).sum();
    let is_overflow_test =
        matches!(function[condition], Inst::Result { of, .. } if matches!(function[of], Inst::Overflow { .. }));
    differing.len() <= MOST_SELECTS.get()
        && work + differing.len() <= MOST_WORK.get()
        && !is_overflow_test
        && !differing.iter().any(|&arg| !function.type_of(arg).is_integer())
}

fn convert(function: &mut Function, block: Block, condition: Value, [(first, yes), (second, no)]: [Arm; 2]) {
    for arm in first.into_iter().chain(second) {
        let insts = std::mem::take(&mut function[arm].insts);
        function[block].insts.extend(insts);
    }
    for index in 0..function[yes.args].len() {
        let (if_true, if_false) = (function[yes.args][index], function[no.args][index]);
        if if_true != if_false {
            let select = Inst::Select { ty: function.type_of(if_true), condition, if_true, if_false };
            function[yes.args][index] = function.append(block, select, function[block].position);
        }
    }
    function[block].terminator = Terminator::Jump(yes);
}
