//! Writes a template of assembly, now that its operands have their places.

use super::Expander;
use crate::asm::{self, Argument, Instance};
use crate::ir::assembly::Role;
use crate::x64::assembler::{Memory, Origin, Size};
use crate::x64::machine::{Template, TemplateOperand};

impl Expander<'_, '_> {
    pub(super) fn template(&mut self, template: &Template) {
        let (program, allocation) = (&self.machine.program, self.allocation);
        let first = program.insts[self.inst].operands.start as usize;
        let location = |index: usize| allocation.location(program, first + index);
        let register = |index: usize| location(index).register().expect("the operand's role asks for a register");
        for &(output, input) in &template.ties {
            let size = Size::of_slot(program.vregs[program.operands[first + output].vreg].bytes);
            self.fetch(size, register(output), location(input));
        }
        if template.assembly.is_blank() {
            return;
        }
        let argument = |place: TemplateOperand| match place {
            TemplateOperand::Known(argument) => argument,
            TemplateOperand::Register(index) => Argument::Register(register(index).index() as u8),
            TemplateOperand::Behind(index, offset) => Argument::Memory(address(Memory::at(register(index), offset))),
            TemplateOperand::Memory(place) => Argument::Memory(address(self.memory(place))),
            TemplateOperand::X87(level, place) => Argument::X87(level, address(self.memory(place))),
        };
        let places = template.assembly.operands.iter().zip(&template.operands);
        let arguments = places.map(|(constraint, &place)| match (constraint.role, place) {
            (Role::Tied(output), TemplateOperand::Register(_)) => argument(template.operands[output]),
            _ => argument(place),
        });
        let instance = Instance {
            assembly: &template.assembly,
            arguments: arguments.collect(),
            symbols: template.symbols.clone(),
            frame_offset: Some(if self.is_framed { self.frame.incoming().offset } else { 8 }),
        };
        self.assembler.template(&instance, self.machine.positions[self.inst]);
    }
}

fn address(memory: Memory) -> asm::Address {
    let (symbol, base) = match memory.origin {
        Origin::Register(base) => (None, Some(base.number())),
        Origin::Symbol(symbol) => (Some(symbol), None),
        origin => unreachable!("selection gives a template no memory at {origin:?}"),
    };
    asm::Address { symbol, base, offset: memory.offset.into() }
}
