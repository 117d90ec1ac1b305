//! What each vector operation computes, for constant folding and the interpreter alike.

use super::{Lane, Lanes, VectorOp};
use crate::ir::evaluate::{self as scalar, float_result, widen};
use crate::ir::{BinaryOp, Condition, Type, UnaryOp, Wide};

/// The operation must not touch memory. A lane that a shuffle leaves unspecified is zero.
pub fn evaluate(op: VectorOp, lanes: Lanes, [a, b, c]: [Wide; 3]) -> Wide {
    use VectorOp::*;
    let (lane, count) = (lanes.lane, lanes.count());
    let each = |to: Lane, make: &dyn Fn(usize) -> u64| Wide::from_lanes(to, (0..count).map(make));
    let convert =
        |op: UnaryOp, from: Lane, to: Lane| each(to, &|index| scalar::unary(op, to.ty(), a.lane(from, index)));
    match op {
        Signs => lanes.of(a).enumerate().map(|(index, bits)| bits >> (lane.bits() - 1) << index).sum::<u64>().into(),
        SignExtend | ZeroExtend => {
            let from = Lane::of_bytes(lane.bytes() / 2);
            let extend = |bits| if op == SignExtend { from.signed(bits) as u64 } else { bits };
            each(lane, &|index| extend(a.lane(from, index)))
        }
        Pack | UnsignedPack => {
            let to = Lane::of_bytes(lane.bytes() / 2);
            let least = if op == Pack { to.signed(to.sign_bit()) } else { 0 };
            let fit = |bits| lane.signed(bits).clamp(least, least + to.mask() as i64) as u64;
            Wide::from_lanes(to, lanes.of(a).chain(lanes.of(b)).map(fit))
        }
        DotProduct => {
            let product =
                |index| Lane::I16.signed(a.lane(Lane::I16, index)) * Lane::I16.signed(b.lane(Lane::I16, index));
            each(lane, &|index| (product(2 * index) + product(2 * index + 1)) as u64)
        }
        SumDifferences => {
            let difference = |index| a.lane(Lane::I8, index).abs_diff(b.lane(Lane::I8, index));
            each(lane, &|index| (8 * index..8 * index + 8).map(difference).sum())
        }
        FloatExtend => convert(UnaryOp::FloatExtend, Lane::F32, lane),
        FloatTruncate => convert(UnaryOp::FloatTruncate, lane, Lane::F32),
        WordsToSingles | WordsToDoubles => convert(UnaryOp::Signed32ToFloat, Lane::I32, lane),
        SinglesToWords => convert(UnaryOp::F32ToSigned, lane, Lane::I32),
        DoublesToWords => convert(UnaryOp::F64ToSigned, lane, Lane::I32),
        Splat => lanes.splat(a.low()),
        Extract => a.lane(lane, b.low() as usize).into(),
        Insert => each(lane, &|index| if index as u64 == c.low() { b.low() } else { a.lane(lane, index) }),
        Shuffle => each(lane, &|index| {
            let from = c.lane(lane, index) as usize;
            [a, b].get(from / count).map_or(0, |source| source.lane(lane, from % count))
        }),
        Low => Wide([a.0[0], a.0[1], 0, 0]),
        High => Wide([a.0[2], a.0[3], 0, 0]),
        Join => Wide([a.0[0], a.0[1], b.0[0], b.0[1]]),
        ShiftLeft | ShiftRight | ShiftRightSigned => {
            each(lane, &|index| in_lane(op, lane, [a.lane(lane, index), b.low(), 0]))
        }
        _ if let Some(step) = op.reduces_by() => {
            let whole = lanes.of(a).reduce(|whole, next| in_lane(step, lane, [whole, next, 0]) & lane.mask());
            whole.expect("a vector has lanes").into()
        }
        _ => each(lane, &|index| in_lane(op, lane, [a, b, c].map(|operand| operand.lane(lane, index)))),
    }
}

/// The result may have excess bits.
fn in_lane(op: VectorOp, lane: Lane, [a, b, c]: [u64; 3]) -> u64 {
    use VectorOp::*;
    let (x, y, count) = (lane.signed(a), lane.signed(b), b.min(64) as u32);
    let saturate = |exact: i64| exact.clamp(lane.signed(lane.sign_bit()), (lane.mask() >> 1) as i64) as u64;
    match op {
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Blend => a & b | !a & c,
        _ if lane.is_float() => in_float_lane(op, lane, [a, b, c]),
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        AddSaturated => saturate(x + y),
        SubSaturated => saturate(x - y),
        UnsignedAddSaturated => (a + b).min(lane.mask()),
        UnsignedSubSaturated => a.saturating_sub(b),
        Average => (a + b).div_ceil(2),
        Min => x.min(y) as u64,
        Max => x.max(y) as u64,
        UnsignedMin => a.min(b),
        UnsignedMax => a.max(b),
        Abs => x.unsigned_abs(),
        ShiftLeft | ShiftEachLeft => a.unbounded_shl(count),
        ShiftRight | ShiftEachRight => a.unbounded_shr(count),
        ShiftRightSigned | ShiftEachRightSigned => x.unbounded_shr(count) as u64,
        Equal => mask(a == b),
        NotEqual => mask(a != b),
        Greater => mask(x > y),
        GreaterEqual => mask(x >= y),
        UnsignedGreater => mask(a > b),
        UnsignedGreaterEqual => mask(a >= b),
        _ => unreachable!("{op:?} does not work on each integer"),
    }
}

fn in_float_lane(op: VectorOp, lane: Lane, [a, b, c]: [u64; 3]) -> u64 {
    use VectorOp::*;
    let ty = lane.ty();
    let arithmetic = |op: BinaryOp| scalar::binary(op, ty, a, b).expect("floats do not trap");
    let holds = |condition: Condition| scalar::compare(condition, ty, a, b);
    let round = |round: fn(f64) -> f64| float_result(ty, &[a], round(widen(ty, a)));
    match op {
        Add => arithmetic(BinaryOp::Add),
        Sub => arithmetic(BinaryOp::Sub),
        Mul => arithmetic(BinaryOp::Mul),
        Div => arithmetic(BinaryOp::Div),
        Min => [b, a][usize::from(holds(Condition::FloatLess))],
        Max => [b, a][usize::from(holds(Condition::FloatGreater))],
        Abs => a & !lane.sign_bit(),
        Sqrt => scalar::unary(UnaryOp::Sqrt, ty, a),
        MulAdd => {
            let [x, y, z] = [a, b, c].map(|bits| widen(ty, bits));
            let result = if ty == Type::F32 { (x as f32).mul_add(y as f32, z as f32).into() } else { x.mul_add(y, z) };
            float_result(ty, &[a, b, c], result)
        }
        Nearest => round(f64::round_ties_even),
        Floor => round(f64::floor),
        Ceiling => round(f64::ceil),
        Truncate => round(f64::trunc),
        Equal => mask(holds(Condition::Equal)),
        NotEqual => mask(holds(Condition::NotEqual)),
        Greater => mask(holds(Condition::FloatGreater)),
        GreaterEqual => mask(holds(Condition::FloatGreaterEqual)),
        Ordered => mask(holds(Condition::Ordered)),
        Unordered => mask(holds(Condition::Unordered)),
        _ => unreachable!("{op:?} does not work on each float"),
    }
}

fn mask(holds: bool) -> u64 {
    u64::from(holds).wrapping_neg()
}
