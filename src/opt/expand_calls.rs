//! Does the work of small calls to `memcpy`, `memmove`, `memset`, `memcmp`, `bcmp`, `fabs` and `sqrt` in place.

use super::context::{Change, Context};
use super::edit::{Replacements, Writer, evaluated, plain_load, plain_store, split_off_terminator};
use super::program::Standard;
use crate::base::Budget;
use crate::ir::{
    AbiType, BinaryOp, Block, Cell, Condition, Edge, Function, Inst, Terminator, Type, UnaryOp, Value, Values,
};

/// Beyond these sizes the library's wider registers make up for the call.
const LONGEST_COPY: Budget<u64> = Budget::new(128, 1..=4096);
const LONGEST_MOVE: Budget<u64> = Budget::new(32, 1..=256);
const LONGEST_FILL: Budget<u64> = Budget::new(96, 1..=1024);
const LONGEST_EQUALITY: Budget<u64> = Budget::new(32, 1..=256);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    expand_all(function, context, |_| true)
}

/// For sizes that have since become constant. What is left of `sqrt` must stay a call.
pub fn run_again(function: &mut Function, context: &mut Context) -> Change {
    expand_all(function, context, |callee| !matches!(callee, Standard::Sqrt(_)))
}

fn expand_all(function: &mut Function, context: &mut Context, is_wanted: impl Fn(&Standard) -> bool) -> Change {
    if !function.symbols().any(|symbol| context.program.facts.is_expandable(symbol)) {
        return Change::Nothing;
    }
    let blocks = context.analyses.cfg(function).order();
    let standard =
        |function: &Function, inst: Value| context.program.facts.standard_callee(function, inst).filter(&is_wanted);
    let mut replacements = None;
    let (first_new, mut change) = (function.blocks.len(), Change::Nothing);
    for &(mut block) in blocks {
        if !function[block].insts.iter().any(|&inst| standard(function, inst).is_some()) {
            continue;
        }
        let (mut kept, ending_call) = (Values::new(), function.ending_call(block));
        for call in std::mem::take(&mut function[block].insts) {
            let callee = standard(function, call).filter(|_| Some(call) != ending_call);
            let mut writer = Writer { position: function.position_of(call), function, insts: &mut kept };
            let Some(mut result) = callee.and_then(|callee| expand(&mut writer, callee, call)) else {
                kept.push(call);
                continue;
            };
            change = change.max(Change::Instructions);
            if let Some(Standard::Sqrt(_)) = callee {
                (block, result) = call_for_errno(&mut writer, block, call, result);
                change = Change::Flow;
            }
            replacements.get_or_insert_with(|| Replacements::new(function)).set(call, result);
        }
        function[block].insts = kept;
    }
    if let Some(mut replacements) = replacements {
        replacements.apply(function, blocks.iter().copied().chain((first_new..function.blocks.len()).map(Block::new)));
    }
    change
}

/// Gives the call's result. It writes nothing if it gives `None`.
fn expand(writer: &mut Writer, callee: Standard, call: Value) -> Option<Value> {
    use AbiType::Scalar;
    use Type::{I32, I64};
    let Inst::Call { args, signature, .. } = writer.function[call] else { return None };
    let (args, signature) = (Values::from_slice(&writer.function[args]), &writer.function[signature]);
    let size = |most: u64| {
        evaluated(writer.function, args[2], &|value| value, 3).filter(|&size| size <= most).map(|size| size as u32)
    };
    match (callee, &signature.params[..], &signature.results[..]) {
        (Standard::Memcpy, [Scalar(I64), Scalar(I64), Scalar(I64)], [] | [Scalar(I64)]) => {
            writer.push(Inst::Blit { from: args[1], to: args[0], size: size(LONGEST_COPY.get())? });
        }
        (Standard::Memmove, [Scalar(I64), Scalar(I64), Scalar(I64)], [] | [Scalar(I64)]) => {
            let size = size(LONGEST_MOVE.get())?;
            let load = |(cell, offset)| (cell, offset, writer.push(plain_load(cell, args[1], offset as i32)));
            let loaded: Vec<_> = Cell::cover(size).map(load).collect();
            loaded
                .into_iter()
                .for_each(|(cell, offset, value)| _ = writer.push(plain_store(cell, value, args[0], offset as i32)));
        }
        (Standard::Memset, [Scalar(I64), Scalar(I32), Scalar(I64)], [] | [Scalar(I64)]) => {
            let size = size(LONGEST_FILL.get())?;
            let (byte, ones) =
                (writer.unary(UnaryOp::ZeroExtend8, I64, args[1]), writer.function.constant(I64, u64::MAX / 0xff));
            let pattern = writer.binary(BinaryOp::Mul, byte, ones);
            for (cell, offset) in Cell::cover(size) {
                let value = writer.reinterpret(pattern, cell.ty());
                writer.push(plain_store(cell, value, args[0], offset as i32));
            }
        }
        (Standard::Memcmp, [Scalar(I64), Scalar(I64), Scalar(I64)], [Scalar(I32)]) => {
            let size = size(8).filter(|&size| size > 0)?;
            let [lhs, rhs] = [args[0], args[1]].map(|address| {
                let bytes = load_bytes(writer, address, 0, size);
                writer.unary(UnaryOp::ByteSwap, writer.function.type_of(bytes), bytes)
            });
            let ty = writer.function.type_of(lhs);
            let [more, less] = [Condition::UnsignedGreater, Condition::UnsignedLess]
                .map(|condition| writer.push(Inst::Compare { condition, ty, lhs, rhs }));
            return Some(writer.binary(BinaryOp::Sub, more, less));
        }
        (Standard::Bcmp, [Scalar(I64), Scalar(I64), Scalar(I64)], [Scalar(I32)]) => {
            let (size, mut differences) = (size(LONGEST_EQUALITY.get())?, None);
            // The last word overlaps the one before rather than pass the end.
            for offset in (0..size).step_by(8).map(|offset| offset.min(size.saturating_sub(8))) {
                let [a, b] = [args[0], args[1]].map(|address| load_bytes(writer, address, offset, size.min(8)));
                let here = writer.binary(BinaryOp::Xor, a, b);
                differences = Some(differences.map_or(here, |earlier| writer.binary(BinaryOp::Or, earlier, here)));
            }
            let ty = writer.function.type_of(differences?);
            let (lhs, rhs) = (differences?, writer.function.constant(ty, 0));
            return Some(writer.push(Inst::Compare { condition: Condition::NotEqual, ty, lhs, rhs }));
        }
        (Standard::Fabs(ty), &[param], &[result]) | (Standard::Sqrt(ty), &[param], &[result])
            if [param, result] == [Scalar(ty); 2] =>
        {
            let op = if callee == Standard::Fabs(ty) { UnaryOp::Abs } else { UnaryOp::Sqrt };
            return Some(writer.unary(op, ty, args[0]));
        }
        _ => return None,
    }
    Some(args[0])
}

/// One to eight bytes as an integer.
fn load_bytes(writer: &mut Writer, address: Value, offset: u32, size: u32) -> Value {
    let cell = Cell::widest_within(size);
    let (low, rest) = (writer.push(plain_load(cell, address, offset as i32)), size - cell.bytes());
    if rest == 0 {
        return low;
    }
    // The bytes that both loads cover are the same, so `or` leaves them alone.
    let high = writer.push(plain_load(cell, address, (offset + rest) as i32));
    let [low, high] = [low, high].map(|part| writer.reinterpret(part, if size > 4 { Type::I64 } else { Type::I32 }));
    let high = writer.shift(BinaryOp::ShiftLeft, high, 8 * rest);
    writer.binary(BinaryOp::Or, low, high)
}

/// `sqrt` of a negative number must still set `errno`. Gives the block in which the code goes on, and the result.
fn call_for_errno(writer: &mut Writer, block: Block, call: Value, root: Value) -> (Block, Value) {
    let ty = writer.function.type_of(root);
    let condition = writer.push(Inst::Compare { condition: Condition::Unordered, ty, lhs: root, rhs: root });
    let function = &mut *writer.function;
    let (slow, rest) = (function.add_block(), split_off_terminator(function, block));
    let result = function.append(slow, function[call], writer.position);
    let [slow_edge, fast_edge] = [result, root].map(|arg| Edge { block: rest, args: function.add_list(&[arg]) });
    function[slow].terminator = Terminator::Jump(slow_edge);
    function[block].terminator = Terminator::branch(condition, [Edge::to(slow), fast_edge]);
    (function[slow].position, function[block].position) = (writer.position, writer.position);
    function[block].insts = std::mem::take(writer.insts);
    (rest, function.add_param(rest, ty))
}
