//! Turns a branch around a little arithmetic into selects, which cannot be mispredicted.
//!
//! A select waits for its condition, where a branch lets the processor run ahead. So a branch stays if it is expected to
//! go one way, or if it is part of a [chase](super::chase) through memory.

use super::chase::Chases;
use super::context::{Change, Context};
use super::edit::either;
use super::float_environment::FloatEnvironment;
use super::merge_tests::merge_choice;
use crate::analysis::Cfg;
use crate::base::Budget;
use crate::ir::{BinaryOp, Block, Condition, Edge, Effect, Function, Inst, Terminator, Type, Value, Values};

/// The instructions of both arms and the selects, together.
const MOST_WORK: Budget<usize> = Budget::new(4, 1..=400);
const MOST_SELECTS: Budget<usize> = Budget::new(2, 1..=200);
/// A branch stays if the frontend expects one side to be taken less than once in this many runs.
const PREDICTABLE: u32 = 100;

/// One side of a branch: the block in between, if it has one, and its edge to the join.
type Arm = (Option<Block>, Edge);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let float_environment = context.program.facts.float_environment;
    let has_loops = context.analyses.loops(function).is_some();
    let (cfg, loops) = match has_loops {
        true => context.analyses.loops(function).map(|(cfg, _, loops)| (cfg, Some(loops))).expect("it has some"),
        false => (context.analyses.cfg(function), None),
    };
    let chases = loops.map(|loops| Chases::new(context.program.module, cfg, loops));
    let mut change = Change::Nothing;
    // Backwards, so that an inner branch has gone when the one around it is seen.
    for &block in cfg.order().iter().rev() {
        let Terminator::Branch { condition, edges, odds } = function[block].terminator else { continue };
        if odds.weights().is_some_and(|[a, b]| a.min(b) * PREDICTABLE < a + b) {
            continue;
        }
        let arms = edges.map(|edge| find_arm(function, cfg, edge, float_environment));
        let join = arms[0].1.block;
        if join != arms[1].1.block || !is_worth_it(function, condition, arms) {
            continue;
        }
        let pairs = function[arms[0].1.args].iter().zip(&function[arms[1].1.args]);
        let chosen: Values =
            pairs.zip(&function[join].params).filter(|((a, b), _)| a != b).map(|(_, &it)| it).collect();
        if !chases.as_ref().is_some_and(|chases| chases.steers_itself(function, block, condition, &chosen)) {
            convert(function, block, condition, arms);
            change = Change::Flow;
        }
    }
    change
}

fn find_arm(function: &Function, cfg: &Cfg, edge: Edge, float_environment: FloatEnvironment) -> Arm {
    let data = &function[edge.block];
    let is_cheap = |&inst: &Value| {
        let is_slow = matches!(
            function[inst],
            Inst::Vector { .. } | Inst::Binary { op: BinaryOp::MulHigh | BinaryOp::UnsignedMulHigh, .. }
        );
        function[inst].effect() == Effect::Pure
            && function.type_of(inst).is_integer()
            && !is_slow
            && !float_environment.guards(&function[inst])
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
    let differing = pairs.filter(|(a, b)| a != b).map(|(&a, &b)| [a, b]);
    let selects = differing.clone().count();
    let work: usize = arms.iter().filter_map(|arm| arm.0).map(|block| function[block].insts.len()).sum();
    let is_overflow_test =
        matches!(function[condition], Inst::Result { of, .. } if matches!(function[of], Inst::Overflow { .. }));
    selects <= MOST_SELECTS.get()
        && work + selects <= MOST_WORK.get()
        && !is_overflow_test
        && differing.clone().all(|pair| function.type_of(pair[0]).is_integer() || is_extreme(function, condition, pair))
}

/// Whether a select gives the lesser or the greater of two floats, which is one instruction.
fn is_extreme(function: &Function, condition: Value, [a, b]: [Value; 2]) -> bool {
    use Condition::{FloatGreater, FloatLess};
    matches!(function[condition], Inst::Compare { condition: FloatLess | FloatGreater, ty: Type::F32 | Type::F64, lhs, rhs }
        if [lhs, rhs] == [a, b] || [lhs, rhs] == [b, a])
}

fn convert(function: &mut Function, block: Block, condition: Value, [(first, yes), (second, no)]: [Arm; 2]) {
    for arm in first.into_iter().chain(second) {
        let insts = std::mem::take(&mut function[arm].insts);
        function[block].insts.extend(insts);
    }
    for index in 0..function[yes.args].len() {
        let (if_true, if_false) = (function[yes.args][index], function[no.args][index]);
        let select = Inst::Select { ty: function.type_of(if_true), condition, if_true, if_false };
        function[yes.args][index] = either(function, condition, if_true, if_false)
            .or_else(|| merge_choice(function, block, condition, [if_true, if_false]))
            .unwrap_or_else(|| function.append(block, select, function[block].position));
    }
    function[block].terminator = Terminator::Jump(yes);
}
