//! Identities of the vector operations. The optimizer applies them, and so does the LLVM reader as it writes, because
//! LLVM spells a splat or half a vector with several instructions.

use super::{Lane, Lanes, VectorOp, evaluate};
use crate::ir::{Effect, Function, Inst, Type, UnaryOp, Value, Wide};

pub enum Simpler {
    Value(Value),
    /// It may be simplified in turn.
    Inst(Inst),
}

pub fn simplify(function: &mut Function, op: VectorOp, lanes: Lanes, args: [Value; 3]) -> Option<Simpler> {
    use VectorOp::*;
    let mut constants = [Some(Wide::ZERO); 3];
    for (constant, &arg) in constants.iter_mut().zip(&args[..op.operands().len()]) {
        *constant = function.as_wide(arg).or_else(|| function.as_constant(arg).map(Wide::from));
    }
    if let [Some(a), Some(b), Some(c)] = constants
        && op.effect() == Effect::Pure
        && !op.rounds(lanes)
    {
        return Some(Simpler::Value(function.wide_constant(op.result_type(lanes)?, evaluate(op, lanes, [a, b, c]))));
    }
    let ([a, b, c], [first, second, _]) = (args, constants);
    let (zero, ones) = (Some(Wide::ZERO), Some(lanes.splat(u64::MAX)));
    let is_bits = !lanes.lane.is_float() || matches!(op, And | Or | Xor);
    let made_by = |value: Value, wanted: VectorOp| match function[value] {
        Inst::Vector { op, args, .. } if op == wanted => Some(args),
        _ => None,
    };
    // The vector whose signs a value has in its lanes' lowest bits.
    let signs_in = |value: Value| match function[value] {
        Inst::Vector { op: ShiftRight, lanes: own, args: [vector, count, _] } if own == lanes => {
            (second == Some(lanes.splat(1)) && function.as_constant(count) == Some((lanes.lane.bits() - 1).into()))
                .then_some(vector)
        }
        _ => None,
    };
    Some(Simpler::Value(match op {
        Add | Mul | And | Or | Xor | Equal | NotEqual if is_bits && first.is_some() && second.is_none() => {
            return Some(Simpler::Inst(Inst::vector(op, lanes, &[b, a])));
        }
        Add | Sub | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned if is_bits && second == zero => a,
        And | Or if a == b => a,
        And if second == ones || signs_in(a).is_some() => a,
        Equal if let Some(vector) = signs_in(a) => {
            return Some(Simpler::Inst(Inst::vector(Greater, lanes, &[function.constant(lanes.ty, 0), vector])));
        }
        Greater
            if first == zero
                && is_bits
                && matches!(function[b], Inst::Vector { op, lanes: own, .. } if op.is_comparison() && own.lane.bytes() >= lanes.lane.bytes()) =>
        {
            b
        }
        And if second == zero => b,
        Xor if let Some([inner, same, _]) = made_by(a, Xor)
            && same == b =>
        {
            inner
        }
        Blend if first == ones || b == c => b,
        Blend if first == zero => c,
        Blend
            if let Inst::Vector { op: Greater, lanes: own, args: [more, less, _] } = function[a]
                && own == lanes =>
        {
            let op = [([more, less], Max), ([less, more], Min)].into_iter().find(|choice| choice.0 == [b, c])?.1;
            return Some(Simpler::Inst(Inst::vector(op, lanes, &[b, c])));
        }
        Low | High if let Some([low, high, _]) = made_by(a, Join) => [low, high][usize::from(op == High)],
        Join if let Some([whole, ..]) = made_by(a, Low)
            && made_by(b, High).is_some_and(|args| args[0] == whole) =>
        {
            whole
        }
        Extract => return extract(function, lanes, a, function.as_constant(b)?),
        Insert => return insert(function, lanes, args),
        Shuffle => return shuffle(function, lanes, args),
        _ => return None,
    }))
}

impl Function {
    /// Looks past the insertions into other lanes. Gives the scalar that was put in a lane, or else the vector that has it.
    fn lane_source(&self, lanes: Lanes, mut vector: Value, index: u64) -> Result<Value, Value> {
        for _ in 0..lanes.count() {
            match self[vector] {
                Inst::Vector { op: VectorOp::Splat, lanes: own, args } if own == lanes => return Ok(args[0]),
                Inst::Vector { op: VectorOp::Insert, lanes: own, args: [rest, scalar, at] } if own == lanes => {
                    if self.as_constant(at) == Some(index) {
                        return Ok(scalar);
                    }
                    vector = rest;
                }
                _ => break,
            }
        }
        Err(vector)
    }
}

fn extract(function: &mut Function, lanes: Lanes, vector: Value, index: u64) -> Option<Simpler> {
    Some(match (function.lane_source(lanes, vector, index), lanes.lane) {
        (Ok(arg), Lane::I8) => Simpler::Inst(Inst::Unary { op: UnaryOp::ZeroExtend8, ty: Type::I32, arg }),
        (Ok(arg), Lane::I16) => Simpler::Inst(Inst::Unary { op: UnaryOp::ZeroExtend16, ty: Type::I32, arg }),
        (Ok(scalar), _) => Simpler::Value(scalar),
        (Err(source), _) if source == vector => return None,
        (Err(source), _) => {
            Simpler::Inst(Inst::vector(VectorOp::Extract, lanes, &[source, function.constant(Type::I32, index)]))
        }
    })
}

/// The last of a row of insertions may complete a splat, or a copy of another vector.
fn insert(function: &Function, lanes: Lanes, [vector, scalar, at]: [Value; 3]) -> Option<Simpler> {
    let last = lanes.count() as u64 - 1;
    let extracted_from = |scalar: Value, index: u64| match function[scalar] {
        Inst::Vector { op: VectorOp::Extract, lanes: own, args } if own == lanes => {
            (function.as_constant(args[1]) == Some(index)).then_some(args[0])
        }
        _ => None,
    };
    let index = function.as_constant(at)?;
    let source = extracted_from(scalar, index);
    let mut others = (0..last).map(|index| (index, function.lane_source(lanes, vector, index)));
    let holds = |rest: Value| function.as_wide(rest).map(|wide| wide.lane(lanes.lane, index as usize));
    let held = function.lane_source(lanes, vector, index).err().and_then(holds);
    if source == Some(vector) || held.is_some() && held == function.as_constant(scalar) {
        Some(Simpler::Value(vector))
    } else if index != last {
        None
    } else if others.clone().all(|(_, other)| other == Ok(scalar)) {
        Some(Simpler::Inst(Inst::vector(VectorOp::Splat, lanes, &[scalar])))
    } else {
        let is_copy = others.all(|(index, other)| other.is_ok_and(|other| extracted_from(other, index) == source));
        source.filter(|_| is_copy).map(Simpler::Value)
    }
}

fn shuffle(function: &Function, lanes: Lanes, [a, b, indices]: [Value; 3]) -> Option<Simpler> {
    let count = lanes.count() as u64;
    let mut picks = (0..).zip(lanes.of(function.as_wide(indices)?)).filter(|&(_, from)| from < 2 * count);
    let Some((_, first)) = picks.clone().next() else { return Some(Simpler::Value(a)) };
    let source = if first < count { a } else { b };
    if picks.clone().all(|(to, from)| from == first / count * count + to) {
        return Some(Simpler::Value(source));
    }
    let scalar = function.lane_source(lanes, source, first % count).ok()?;
    picks.all(|(_, from)| from == first).then(|| Simpler::Inst(Inst::vector(VectorOp::Splat, lanes, &[scalar])))
}
