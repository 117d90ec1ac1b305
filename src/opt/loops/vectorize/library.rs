//! Loops that are really `memset` or `memmove`. The C library picks wider registers at run time than the code may assume.
//!
//! Such a call is made only where it is sure to reach that library: never from an object, a shared library, or a program
//! that brings its own definition or has no libc. Short spans, and all other programs, use the vector loop.

use super::streams::Stream;
use crate::base::Budget;
use crate::ir::{AbiType, Attribute, Attributes, BinaryOp, Condition, Inst, Signature, SymbolId, Type, Value, Values};
use crate::opt::loops::draft::Draft;
use crate::opt::loops::induction::Linear;
use crate::opt::loops::strip::Counted;
use crate::opt::program::{Facts, Standard};

/// In bytes.
const SHORTEST_SPAN: Budget<u64> = Budget::new(256, 1..=1 << 20);

#[derive(Clone, Copy)]
enum Source {
    Byte(Value),
    Array(Linear),
}

#[derive(Clone, Copy)]
pub struct LibraryCall {
    callee: SymbolId,
    target: Linear,
    source: Source,
}

impl LibraryCall {
    pub fn find(counted: &Counted, streams: &[Stream], facts: &Facts) -> Option<Self> {
        let function = &*counted.draft.function;
        let moving: Vec<_> = streams.iter().filter(|stream| stream.moves()).collect();
        let (store, others) = moving.split_last()?;
        let (stored, size) = (store.access.value, store.size());
        if !store.access.is_store
            || !store.fields.is_empty()
            || function.has_call(Attribute::NoBuiltin)
            || counted.body.carried.iter().any(|carried| carried.counter.is_none())
            || counted.most_rounds().is_some_and(|rounds| rounds.saturating_mul(size as u64) < SHORTEST_SPAN.get())
        {
            return None;
        }
        let is_uniform = |bits: u64| bits.to_le_bytes()[..size].iter().all(|&byte| byte == bits as u8);
        let (meaning, source) = match others {
            [] if !counted.draft.varies(stored) && size == 1
                || function.as_constant(stored).is_some_and(is_uniform) =>
            {
                (Standard::Memset, Source::Byte(stored))
            }
            [load] if load.access.value == stored && load.start.step == store.start.step && !load.access.is_store => {
                (Standard::Memmove, Source::Array(load.start))
            }
            _ => return None,
        };
        Some(Self { callee: facts.imported(meaning)?, target: store.start, source })
    }

    /// The conditions under which a call does so many rounds, and that call.
    pub fn draft(self, draft: &mut Draft, rounds: Value) -> (Values, Value) {
        let is_upward = self.target.step > 0;
        let lowest = |draft: &mut Draft, it: Linear| if is_upward { it.first(draft) } else { it.last(draft, rounds) };
        let (to, bytes) =
            (lowest(draft, self.target), draft.with_constant(BinaryOp::Mul, rounds, self.target.step.abs()));
        let mut conditions = Values::new();
        conditions.push(draft.compare_with(Condition::UnsignedGreaterEqual, bytes, SHORTEST_SPAN.get() as i64));
        let second = match self.source {
            Source::Byte(byte) => {
                draft.function.as_constant(byte).map_or(byte, |bits| draft.constant(Type::I32, (bits & 255) as i64))
            }
            Source::Array(start) => {
                // The loop must not read what it has written.
                let from = lowest(draft, start);
                let lead = if is_upward {
                    draft.binary(BinaryOp::Sub, to, from)
                } else {
                    draft.binary(BinaryOp::Sub, from, to)
                };
                conditions.push(draft.compare(Condition::UnsignedGreaterEqual, lead, bytes));
                from
            }
        };
        let (args, function) = ([to, second, bytes], &mut *draft.function);
        let params = args.iter().map(|&arg| AbiType::Scalar(function.type_of(arg))).collect();
        let attributes = Attributes::of(Attribute::NoUnwind);
        let signature = function.add_signature(Signature { params, attributes, ..Signature::default() });
        let (callee, args) =
            (function.leaf(Inst::Address { symbol: self.callee, offset: 0 }), function.add_list(&args));
        (conditions, draft.make(Inst::Call { ty: None, callee, args, signature }))
    }
}
