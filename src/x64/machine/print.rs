//! Machine operations as text, each followed by the places that the allocator gave its operands.
//!
//! ```text
//! b1: 8.00
//!     move slot0 -> rcx
//!     Alu { op: Add, result: v4, lhs: v2, rhs: [v0 + 4*v3], size: Dword }  v4=rax v2=rax v0=rdi v3=rcx
//! ```

use std::fmt::{self, Debug, Formatter};

use super::{Address, Base, Input, Machine};
use crate::regalloc::{Allocation, Edit, Location, Role};
use crate::x64::assembler::{Size, register_name};

impl Debug for Address {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.base {
            Base::Register(base) => write!(out, "[{base:?}")?,
            Base::Slot(slot) => write!(out, "[{slot:?}")?,
            Base::None => write!(out, "[0")?,
            base => write!(out, "[{base:?}")?,
        }
        if let Some(index) = self.index {
            write!(out, " + {}*{index:?}", 1 << self.scale)?;
        }
        match self.offset {
            0 => write!(out, "]"),
            ..0 => write!(out, " - {}]", self.offset.unsigned_abs()),
            _ => write!(out, " + {}]", self.offset),
        }
    }
}

impl Debug for Input {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Input::Register(vreg) => vreg.fmt(out),
            Input::Immediate(value) => value.fmt(out),
            Input::Memory(address) => address.fmt(out),
        }
    }
}

impl Machine {
    pub fn display(&self, allocation: &Allocation) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            let program = &self.program;
            for (id, block) in program.blocks.entries() {
                writeln!(out, "{id:?}: {:.2}", block.frequency)?;
                for inst in block.insts.range() {
                    self.print_edits(out, "    ", allocation.edits_before(inst..inst + 1))?;
                    write!(out, "    {:?} ", self.op(inst))?;
                    for index in program.insts[inst].operands.range() {
                        let operand = program.operands[index];
                        match operand.role {
                            Role::Pass => {}
                            Role::Param => write!(out, " {:?}", operand.vreg)?,
                            _ => write!(out, " {:?}={}", operand.vreg, self.name(allocation.location(program, index)))?,
                        }
                    }
                    writeln!(out)?;
                }
                for index in block.edges.range() {
                    let edge = &program.edges[index];
                    let args: Vec<_> = program.bindings(edge).map(|(_, arg)| arg).collect();
                    writeln!(out, "    to {:?} {args:?}", edge.to)?;
                    self.print_edits(out, "        ", allocation.edits_on(index))?;
                }
            }
            Ok(())
        })
    }

    fn print_edits(&self, out: &mut Formatter, indent: &str, edits: &[Edit]) -> fmt::Result {
        edits.iter().try_for_each(|&edit| {
            let [from, to] = edit.locations().map(|location| self.name(location));
            writeln!(out, "{indent}{} {from} -> {to}", if let Edit::Swap(..) = edit { "swap" } else { "move" })
        })
    }

    fn name(&self, location: Location) -> String {
        match location {
            Location::Register(register) => register_name(register, Size::Qword).into(),
            Location::Slot(slot) => format!("slot{slot}"),
            Location::Constant(vreg) => {
                self.constants[vreg].map_or("nowhere".into(), |constant| format!("{constant:?}"))
            }
        }
    }
}
