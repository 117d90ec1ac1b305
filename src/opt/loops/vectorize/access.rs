//! The loads and stores of the vector loop.

use super::lanes::Widener;
use super::parts::Parts;
use super::streams::Stream;
use crate::ir::{BinaryOp, Cell, Effect, Inst, Lane, Type, Value, VectorOp};
use crate::opt::debug;
use crate::opt::edit::{plain_load, plain_store};

impl Widener<'_, '_> {
    /// Does a stream's access for the current rounds. `index` is the number of earlier rounds, times the direction.
    pub fn access(&mut self, stream: &Stream, index: Value, effects: &mut Vec<Value>) -> Option<()> {
        let (access, start, size) = (stream.access, stream.start, stream.size());
        let is_reversed = start.step.signum() != self.direction;
        let (cell, short_lane) = match self.out.width * size {
            16.. => (self.out.ty.cell(), None),
            _ if is_reversed => return None,
            8 => (Cell::F64, Some(Lane::F64)),
            _ => (Cell::F32, Some(Lane::F32)),
        };
        let fields = if stream.fields.is_empty() { &[access.value] } else { &stream.fields[..] };
        let stored = if access.is_store { Some(self.elements(fields, size)?) } else { None };
        let stored = stored.map(|parts| if is_reversed { self.out.reversed(&parts, size) } else { parts });

        let (address, constant) = self.address(stream, index, is_reversed);
        let lowest = (self.first_round + if start.step < 0 { self.out.width - 1 } else { 0 }) as i64;
        let (position, mut parts) = (debug::without_values(self.out.draft.function, access.position), Parts::new());
        let (zero, first) = (self.out.uniform(8, 0), self.out.draft.constant(Type::I32, 0));
        for part in 0..self.out.count(size) {
            let offset = (constant + lowest * start.step) as i32 + part as i32 * cell.bytes() as i32;
            let inst = match (&stored, short_lane) {
                (None, _) => plain_load(cell, address, offset),
                (Some(parts), None) => plain_store(cell, parts[part], address, offset),
                (Some(parts), Some(lane)) => {
                    plain_store(cell, self.out.op(VectorOp::Extract, lane, &[parts[part], first]), address, offset)
                }
            };
            let value = self.loaded_already(inst, effects).unwrap_or_else(|| {
                let value = self.out.draft.make(inst);
                self.out.draft.function.set_position(value, position);
                effects.push(value);
                value
            });
            parts.push(match short_lane.filter(|_| !access.is_store) {
                Some(lane) => *effects.push_mut(self.out.op(VectorOp::Insert, lane, &[zero, value, first])),
                None => value,
            });
        }
        self.out.cost += parts.len();
        if access.is_store {
            self.extra += fields.len();
        } else {
            let parts = if is_reversed { self.out.reversed(&parts, size) } else { parts };
            self.define(access.value, size, parts);
        }
        Some(())
    }

    /// Lanes of `size` bytes that hold the low bytes of several values, one after another.
    fn elements(&mut self, fields: &[Value], size: usize) -> Option<Parts> {
        if let [only] = *fields {
            return self.lanes(only, size);
        }
        let (low, high) = fields.split_at(fields.len() / 2);
        let (low, high) = (self.elements(low, size / 2)?, self.elements(high, size / 2)?);
        Some(low.into_iter().zip(high).flat_map(|(low, high)| self.out.interleaved(low, high, size / 2)).collect())
    }

    /// That of the first round of this pass through the vector loop, as a value and a small constant.
    fn address(&mut self, stream: &Stream, index: Value, is_reversed: bool) -> (Value, i64) {
        let (start, draft) = (stream.start, &mut *self.out.draft);
        let (base, constant) = match i16::try_from(start.constant) {
            Ok(_) => (start.base, start.constant),
            Err(_) => (start.first(draft), 0),
        };
        let signed_index = draft.with_constant(BinaryOp::Mul, index, if is_reversed { -1 } else { 1 });
        let distance = draft.with_constant(BinaryOp::Mul, signed_index, stream.size() as i64);
        (draft.binary(BinaryOp::Add, base, distance), constant)
    }

    /// Neighbouring elements, as in a filter, share vectors.
    fn loaded_already(&self, load: Inst, effects: &[Value]) -> Option<Value> {
        let since_store = effects.iter().rev().take_while(|&&effect| self.inst(effect).effect() != Effect::Acts);
        since_store.copied().find(|&effect| self.inst(effect) == load)
    }
}
