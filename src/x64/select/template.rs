//! Selects a template of assembly: turns its constraints into the allocator's roles.
//!
//! Where registers are plentiful the allocator chooses them. It cannot share them as closely as the constraints allow,
//! so where they are scarce, or only some will do, every operand is given a fixed one.

use super::{Operands, Selector, operand};
use crate::asm::{Argument, Instance, Need, assign_registers};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::assembly::{self, Assembly, AssemblyId, Registers};
use crate::ir::{List, Type, Value};
use crate::regalloc::{Class, Reg, RegSet, Role, VReg};
use crate::x64::Settings;
use crate::x64::machine::{Address, Base, FrameNeeds, Op, Template, TemplateOperand};
use crate::x64::registers::{ALLOCATABLE, RBP, RSP};

/// One operand, while its template is being selected.
struct Pending {
    place: TemplateOperand,
    need: Need,
    /// The value that is in its register, or that is the base of its address.
    vreg: Option<VReg>,
}

fn register(number: u8) -> Reg {
    Reg::new(if number < Registers::FIRST_VECTOR { Class::Integer } else { Class::Float }, number % 16)
}

fn registers(set: RegSet) -> Registers {
    Registers(set.iter().map(|register| 1 << register.index()).sum())
}

fn invalid(message: String) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}

impl Selector<'_> {
    pub(super) fn select_template(&mut self, value: Value, id: AssemblyId, args: List) -> Result<()> {
        let (assembly, args, position) = (&self.function[id], &self.function[args], self.position);
        self.template(value, assembly, args).map_err(|error| error.at(self.function.origin(position)))
    }

    fn template(&mut self, value: Value, assembly: &std::sync::Arc<Assembly>, args: &[Value]) -> Result<()> {
        let (mut pending, mut results) = (Vec::new(), Vec::new());
        let constants = Instance::constants(self.function, assembly, args);
        for (index, ((constraint, arg), constant)) in assembly.with_arguments(args).zip(constants).enumerate() {
            let result = constraint.role.is_output().then(|| self.wanted_result(value, results.len() as u8));
            results.extend(result.map(|result| (index, result)));
            pending.push(match constant? {
                Some(known) => Pending { place: TemplateOperand::Known(known), need: Need::Never, vreg: None },
                None => self.template_operand(assembly, index, arg, result.flatten())?,
            });
        }
        let needs: Vec<_> = pending.iter().map(|it| it.need).collect();
        let mut assigned = assign_registers(assembly, &needs, registers(ALLOCATABLE - RegSet::of(&[RBP])))
            .or_else(|_| assign_registers(assembly, &needs, registers(ALLOCATABLE)))?;
        check_x87_stack(assembly, &assigned)?;
        let mut clobbers: RegSet =
            (0..Registers::FIRST_X87).filter(|&it| assembly.clobbers.meets(Registers(1 << it))).map(register).collect();
        for (index, it) in pending.iter_mut().enumerate() {
            match (&mut it.place, assigned[index]) {
                (TemplateOperand::X87(level, _), Some(number)) => *level = number - Registers::FIRST_X87,
                (TemplateOperand::Known(Argument::Register(number)), _)
                    if assembly.operands[index].role.is_output() =>
                {
                    clobbers.insert(register(*number));
                }
                _ => {}
            }
        }
        if has_room(assembly, &pending) {
            assigned = assembly.operands.iter().map(|constraint| constraint.registers.only()).collect();
        }

        let (operands, ties) = roles(assembly, &mut pending, &assigned);
        clobbers.remove(RSP);
        self.machine.needs.gives_up_frame_pointer |=
            clobbers.contains(RBP) || operands.iter().any(|it| it.role.fixed() == Some(RBP));
        self.machine.needs.has_calls |= assembly.aligns_stack;
        let is_in_frame = |it: &Pending| matches!(it.place, TemplateOperand::Memory(at) | TemplateOperand::X87(_, at) if at.is_in_frame());
        let names_stack = assembly.operands.iter().any(|constraint| constraint.registers == Registers::STACK_POINTER);
        let needs_frame = assembly.aligns_stack || names_stack || pending.iter().any(is_in_frame);
        let (places, symbols) =
            (pending.iter().map(|it| it.place).collect(), Instance::named_symbols(self.function, assembly, args));
        self.machine.templates.push(Template { assembly: assembly.clone(), operands: places, symbols, ties });
        self.emit_with(
            Op::Template { index: self.machine.templates.len() as u32 - 1, needs_frame },
            &operands,
            clobbers,
        );

        for (index, result) in results {
            match (result, pending[index].place) {
                (Some(result), TemplateOperand::X87(_, slot)) => {
                    self.load_whole(result, assembly.operands[index].ty, slot)
                }
                (Some(result), TemplateOperand::Known(_)) => self.emit(Op::ReadStack { result }),
                _ => {}
            }
        }
        Ok(())
    }

    /// An operand that is no constant. It has an `arg` if it is an input, and a `result` if it is an output that is used.
    fn template_operand(
        &mut self,
        assembly: &Assembly,
        index: usize,
        arg: Option<Value>,
        result: Option<VReg>,
    ) -> Result<Pending> {
        let (constraint, need) = (assembly.operands[index], Need::of(assembly, index));
        let fixed = constraint.registers.only().filter(|&number| number < Registers::FIRST_X87);
        let without_register = |place| Pending { place, need, vreg: None };
        Ok(match (constraint.role, arg) {
            (assembly::Role::Label, _) => without_register(TemplateOperand::Known(Argument::Nothing)),
            (assembly::Role::Memory { .. }, Some(address)) => match self.base_address(address) {
                Address { base: Base::Register(base), offset, .. } => {
                    Pending { place: TemplateOperand::Behind(0, offset), need, vreg: Some(base) }
                }
                address => Pending { need: Need::Never, ..without_register(TemplateOperand::Memory(address)) },
            },
            _ if constraint.registers.meets(Registers::X87) => {
                let slot = match arg {
                    Some(arg) => self.in_memory(arg),
                    None => self.temporary_slot(constraint.ty),
                };
                without_register(TemplateOperand::X87(0, slot))
            }
            _ if constraint.registers == Registers::NONE
                || fixed.is_some_and(|number| !ALLOCATABLE.contains(register(number))) =>
            {
                if (arg.is_some() || result.is_some()) && constraint.registers != Registers::STACK_POINTER {
                    let error = Diagnostic::new(
                        ErrorKind::Unsupported,
                        format!("operand {index} of the template cannot be in that register"),
                    );
                    return Err(error.help(
                        "name a general register, or one of xmm0 to xmm13, and move the value within the template",
                    ));
                }
                without_register(TemplateOperand::Known(fixed.map_or(Argument::Nothing, Argument::Register)))
            }
            _ => {
                let vreg = arg.map(|arg| self.vreg(arg)).or(result).unwrap_or_else(|| self.temporary_of(constraint.ty));
                Pending { place: TemplateOperand::Register(0), need, vreg: Some(vreg) }
            }
        })
    }

    fn temporary_slot(&mut self, ty: Type) -> Address {
        let size = ty.cell().room();
        Address::at(Base::Slot(self.machine.slots.push(Some(crate::ir::Slot { size, align: size }))), 0)
    }

    /// A place in the frame that holds a value.
    fn in_memory(&mut self, value: Value) -> Address {
        let ty = self.function.type_of(value);
        let slot = self.temporary_slot(ty);
        self.store_value(ty.cell(), value, slot);
        slot
    }

    fn load_whole(&mut self, result: VReg, ty: Type, from: Address) {
        self.load(result, ty.into(), ty.cell(), crate::ir::Extension::Zero, from);
    }
}

/// Whether each operand could have a register of its own, and any of its class would do.
fn has_room(assembly: &Assembly, pending: &[Pending]) -> bool {
    let usable = registers(ALLOCATABLE - RegSet::of(&[RBP])).0 & !assembly.clobbers.0;
    [Registers::GENERAL, Registers::VECTOR].into_iter().all(|class| {
        let all = assembly
            .operands
            .iter()
            .zip(pending)
            .filter(|(constraint, it)| it.vreg.is_some() && constraint.registers.meets(class));
        let mut all = all.map(|(constraint, _)| constraint.registers);
        all.clone().count() <= (usable & class.0).count_ones() as usize
            && all.all(|it| it == class || it.only().is_some())
    })
}

/// Gives the allocator's operands and the template's ties, and tells each pending operand its index among the former.
///
/// In each class, the first tied output may take over its input's register. Nothing else may then be in that register.
fn roles(assembly: &Assembly, pending: &mut [Pending], fixed: &[Option<u8>]) -> (Operands, Vec<(usize, usize)>) {
    let class = |index: usize| usize::from(assembly.operands[index].registers.meets(Registers::VECTOR));
    let (mut ties, mut first_ties) = (Vec::new(), [None; 2]);
    for (input, constraint) in assembly.operands.iter().enumerate() {
        if let (assembly::Role::Tied(output), None, Some(_)) = (constraint.role, fixed[input], pending[input].vreg) {
            first_ties[class(input)].get_or_insert(output);
            ties.push((output, input));
        }
    }
    let (mut operands, mut indices) = (Operands::new(), vec![0; pending.len()]);
    // The allocator takes results first.
    let mut order: Vec<_> = (0..pending.len()).collect();
    order.sort_by_key(|&index| !assembly.operands[index].role.is_output());
    for index in order {
        let (constraint, it) = (&assembly.operands[index], &mut pending[index]);
        let Some(vreg) = it.vreg else { continue };
        let (is_output, first_tie) = (constraint.role.is_output(), first_ties[class(index)]);
        let role = match (fixed[index].map(register), constraint.role) {
            (Some(register), _) if is_output => Role::FixedDef(register),
            (Some(register), _) => Role::FixedUse(register),
            (_, assembly::Role::Tied(output)) if first_tie == Some(output) => Role::Source,
            (_, assembly::Role::Tied(_)) => Role::LateAny,
            _ if first_tie == Some(index) => Role::Def,
            _ if it.need == Need::Throughout || first_tie.is_some() => {
                if is_output {
                    Role::EarlyDef
                } else {
                    Role::LateUse
                }
            }
            _ if is_output => Role::Def,
            _ => Role::Use,
        };
        if let TemplateOperand::Register(place) | TemplateOperand::Behind(place, _) = &mut it.place {
            *place = operands.len();
        }
        indices[index] = operands.len();
        operands.push(operand(vreg, role));
    }
    (operands, ties.into_iter().map(|(output, input)| (indices[output], indices[input])).collect())
}

/// The inputs must fill the top of the x87's stack, as must the outputs, and those that are popped must come first.
fn check_x87_stack(assembly: &Assembly, assigned: &[Option<u8>]) -> Result<()> {
    let levels = |are_outputs: bool| -> u64 {
        let all =
            assembly.operands.iter().zip(assigned).filter(|(constraint, _)| constraint.role.is_output() == are_outputs);
        all.filter_map(|(_, &number)| number?.checked_sub(Registers::FIRST_X87)).fold(0, |set, level| set | 1 << level)
    };
    let (inputs, outputs) = (levels(false), levels(true));
    let popped = inputs & (outputs | assembly.clobbers.0 >> Registers::FIRST_X87);
    match [inputs, outputs, popped].iter().all(|set| (set + 1).is_power_of_two()) {
        true => Ok(()),
        false => Err(invalid("the template's operands must be at the top of the x87's stack, with no gap".into())),
    }
}

/// Whether `rbp` is set aside for the frame.
pub fn has_frame_pointer(needs: FrameNeeds, settings: &Settings) -> Result<bool> {
    if needs.gives_up_frame_pointer && needs.is_dynamic {
        return Err(invalid("a template uses `rbp`, which this function needs for its frame".into()));
    }
    Ok((settings.keep_frame_pointer || needs.is_dynamic || needs.keeps_pointer) && !needs.gives_up_frame_pointer)
}
