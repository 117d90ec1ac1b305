//! Values of more than 64 bits. A frame holds a handle for each, so copies, selects and edges treat all values alike.

use super::fault::unsupported;
use super::floats;
use super::machine::Machine;
use super::memory::Memory;
use crate::base::{Budget, Result};
use crate::ir::{Function, Inst, Lanes, Type, Value, VectorOp, Wide, vector, x87};

/// Sets a handle apart from most numbers.
const TAG: u64 = 0x7ec7 << 48;
/// Unused entries are looked for after this many new ones, and as many more as the last search took steps.
const LEAST_BETWEEN_SWEEPS: Budget<usize> = Budget::new(4096, 1..=1 << 20);

#[derive(Default)]
pub struct Wides {
    entries: Vec<Wide>,
    /// A function's constants stay for good.
    is_constant: Vec<bool>,
    free: Vec<usize>,
    until_sweep: usize,
}

impl Wides {
    /// The bits of a value. One that was never set is zero.
    pub fn get(&self, ty: Type, value: u64) -> Wide {
        if ty.is_wide() { self.entries.get((value ^ TAG) as usize).copied().unwrap_or_default() } else { value.into() }
    }

    /// The value of a type that has the low bits of `wide`.
    pub fn put(&mut self, ty: Type, wide: Wide) -> u64 {
        if !ty.is_wide() {
            return wide.low() & ty.mask();
        }
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Wide::ZERO);
            self.is_constant.push(false);
            self.entries.len() - 1
        });
        self.entries[index] = wide.truncated(ty);
        self.until_sweep = self.until_sweep.saturating_sub(1);
        index as u64 | TAG
    }

    pub fn put_constant(&mut self, ty: Type, wide: Wide) -> u64 {
        let value = self.put(ty, wide);
        self.is_constant[(value ^ TAG) as usize] = true;
        value
    }

    /// Frees the entries that none of `values` could name, if it is time to.
    pub fn sweep(&mut self, values: &[u64]) {
        if self.until_sweep > 0 {
            return;
        }
        let mut is_used = self.is_constant.clone();
        for &value in values {
            is_used.get_mut((value ^ TAG) as usize).into_iter().for_each(|is_used| *is_used = true);
        }
        self.free = (0..is_used.len()).filter(|&index| !is_used[index]).collect();
        self.until_sweep = LEAST_BETWEEN_SWEEPS.get() + values.len() + is_used.len() - self.free.len();
    }
}

impl Memory {
    pub fn load_wide(&mut self, ty: Type, address: u64) -> Result<u64> {
        let wide = Wide::from_bytes(self.bytes(address, (ty.bits() / 8).into())?);
        Ok(self.wides.put(ty, wide))
    }

    fn store_wide(&mut self, ty: Type, address: u64, value: u64) -> Result<()> {
        self.write(address, &self.wides.get(ty, value).to_bytes()[..ty.bits() as usize / 8])
    }

    fn masked(&mut self, op: VectorOp, lanes: Lanes, [first, second, third]: [Wide; 3]) -> Result<Wide> {
        let (lane, is_load) = (lanes.lane, op == VectorOp::MaskedLoad);
        let (mask, start) = if is_load { (first, second.low()) } else { (second, third.low()) };
        let mut loaded = [0; Wide::BYTES];
        for index in (0..lanes.count()).filter(|&index| lane.signed(mask.lane(lane, index)) < 0) {
            let address = start.wrapping_add((index * lane.bytes()) as u64);
            match is_load {
                true => loaded[index] = self.load(lane.cell(), address)?,
                false => self.store(lane.cell(), address, first.lane(lane, index))?,
            }
        }
        Ok(Wide::from_lanes(lane, loaded.into_iter().take(lanes.count())))
    }
}

impl Machine<'_> {
    /// Runs an operation on vectors or 80-bit floats, or a load or a store of a wide value, and gives its result.
    pub fn step_wide(&mut self, function: &Function, first_value: usize, inst: Inst) -> Result<u64> {
        let (values, memory) = (&self.values, &mut self.memory);
        let get = |operand: Value| values[first_value + operand.index()];
        match inst {
            Inst::Load { ty, address, offset, .. } => {
                memory.load_wide(ty, get(address).wrapping_add_signed(offset.into()))
            }
            Inst::Store { cell, value, address, offset, .. } => {
                memory.store_wide(cell.ty(), get(address).wrapping_add_signed(offset.into()), get(value)).map(|()| 0)
            }
            _ if self.library.floats.is_observed && floats::is_unmodelled(inst) => {
                Err(unsupported("arithmetic on vectors of floats in a program that uses `<fenv.h>`"))
            }
            Inst::Vector { op, lanes, args } => {
                let mut operands = [Wide::ZERO; 3];
                for (operand, &arg) in operands.iter_mut().zip(&args[..op.operands().len()]) {
                    *operand = memory.wides.get(function.type_of(arg), get(arg));
                }
                let result = match op {
                    VectorOp::MaskedLoad | VectorOp::MaskedStore => memory.masked(op, lanes, operands)?,
                    _ => vector::evaluate(op, lanes, operands),
                };
                Ok(inst.ty().map_or(0, |ty| memory.wides.put(ty, result)))
            }
            Inst::Unary { .. } | Inst::Binary { .. } | Inst::Compare { .. } => {
                let bits = |operand: Value| {
                    let [low, high, ..] = memory.wides.get(function.type_of(operand), get(operand)).0;
                    u128::from(high) << 64 | u128::from(low)
                };
                let floats = &mut self.library.floats;
                let result = match inst {
                    Inst::Unary { op, ty, arg } => floats.note(x87::unary(op, ty, bits(arg), floats.round)),
                    Inst::Binary { op, lhs, rhs, .. } => {
                        floats.note(x87::binary(op, bits(lhs), bits(rhs), floats.round))
                    }
                    Inst::Compare { condition, lhs, rhs, .. } => x87::compare(condition, bits(lhs), bits(rhs)).into(),
                    _ => unreachable!("it is one of those"),
                };
                Ok(inst.ty().map_or(0, |ty| memory.wides.put(ty, result.into())))
            }
            _ => unreachable!("{inst:?} has no wide values"),
        }
    }
}
