//! Chooses every operand's register at once, sharing them wherever the constraints allow.

use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::assembly::{Assembly, Registers, Role};

/// How long an operand holds its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Throughout,
    AtTheStart,
    AtTheEnd,
    /// It is an immediate, or an address that takes no register, or it has that of its output.
    Never,
}

impl Need {
    /// That of an operand which is in a register.
    pub fn of(assembly: &Assembly, index: usize) -> Self {
        match assembly.operands[index].role {
            _ if assembly.operands.iter().any(|other| other.role == Role::Tied(index)) => Need::Throughout,
            Role::Output { is_early: true } | Role::Memory { is_written: true } => Need::Throughout,
            Role::Output { .. } | Role::Flag(_) => Need::AtTheEnd,
            Role::Input | Role::Memory { .. } => Need::AtTheStart,
            Role::Tied(_) | Role::Label => Need::Never,
        }
    }
}

/// Gives a register to each operand that needs one. Any that is not fixed gets one of `available`.
pub fn assign_registers(assembly: &Assembly, needs: &[Need], available: Registers) -> Result<Vec<Option<u8>>> {
    let operands = &assembly.operands;
    let mut order: Vec<_> = (0..operands.len()).filter(|&index| needs[index] != Need::Never).collect();
    order.retain(|&index| operands[index].registers != Registers::NONE);
    order.sort_by_key(|&index| (operands[index].registers.0.count_ones(), needs[index]));
    let (mut assigned, mut at_the_start, mut at_the_end) = (vec![None; operands.len()], 0, 0);
    for index in order {
        let (registers, need) = (operands[index].registers, needs[index]);
        let (free, taken) = match (registers.only(), need) {
            // An early output may still be named as an input's register, which is then a tie.
            (Some(_), Need::Throughout) if !operands.iter().any(|other| other.role == Role::Tied(index)) => {
                (!0, at_the_end)
            }
            (Some(_), Need::AtTheStart) => {
                let is_rival = |(other, register): (usize, &Option<u8>)| {
                    let is_input =
                        operands[other].role.is_input() || operands.iter().any(|it| it.role == Role::Tied(other));
                    is_input && *register == registers.only()
                };
                (!0, if assigned.iter().enumerate().any(is_rival) { !0 } else { 0 })
            }
            (only, _) => {
                let usable = available.0 & !assembly.clobbers.0 | Registers::X87.0;
                let taken = match need {
                    Need::AtTheStart => at_the_start,
                    Need::AtTheEnd => at_the_end,
                    _ => at_the_start | at_the_end,
                };
                (if only.is_some() { !0 } else { usable }, taken)
            }
        };
        let choices = registers.0 & free & !taken;
        if choices == 0 {
            let message = match registers.only() {
                Some(_) => format!("operand {index} of the template asks for a register that another one has"),
                None => format!("no register is left for operand {index} of the template"),
            };
            return Err(Diagnostic::new(ErrorKind::Invalid, message));
        }
        let register = choices.trailing_zeros() as u8;
        assigned[index] = Some(register);
        at_the_start |= u64::from(need != Need::AtTheEnd) << register;
        at_the_end |= u64::from(need != Need::AtTheStart) << register;
    }
    for (index, operand) in operands.iter().enumerate() {
        if let Role::Tied(output) = operand.role {
            assigned[index] = assigned[output];
        }
    }
    Ok(assigned)
}
