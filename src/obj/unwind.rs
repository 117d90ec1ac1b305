//! How a function's frame changes, and the same as DWARF's call-frame instructions.

use gimli::constants::*;

use crate::base::{Diagnostic, ErrorKind, Result};

/// A call-frame instruction. Registers have their DWARF numbers, and CFA is the canonical frame address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwind {
    /// The CFA is `register + offset`.
    Cfa {
        register: u8,
        offset: i32,
    },
    /// The CFA keeps its register.
    CfaOffset(i32),
    /// The caller's `register` is at `CFA + offset`.
    Saved {
        register: u8,
        offset: i32,
    },
    /// The register holds the caller's value again.
    Restored {
        register: u8,
    },
    RememberState,
    RestoreState,
    /// There is no caller: backtraces end here.
    Outermost,
}

impl Unwind {
    /// What the offsets of saved registers are counted in.
    pub const DATA_ALIGN: i32 = -8;
    /// The column of the return address.
    pub const RETURN_ADDRESS: u8 = 16;

    /// Each step holds from its offset on. The offsets do not go back.
    pub fn encode(steps: impl Iterator<Item = (u32, Unwind)>) -> Result<Vec<u8>> {
        let (mut bytes, mut reached) = (Vec::with_capacity(3 * steps.size_hint().1.unwrap_or(0)), 0);
        for (offset, step) in steps {
            let distance = offset.checked_sub(reached).ok_or_else(|| unencodable(step))?;
            advance(&mut bytes, distance);
            step.write(&mut bytes).ok_or_else(|| unencodable(step))?;
            reached = offset;
        }
        Ok(bytes)
    }

    /// Fails if an offset that must be factored cannot be.
    #[inline]
    fn write(self, bytes: &mut Vec<u8>) -> Option<()> {
        let factored = |offset: i32| (offset % Self::DATA_ALIGN == 0).then_some(offset / Self::DATA_ALIGN);
        let mut put = |code: u8, register: Option<u8>, number: Option<Number>| {
            bytes.push(code);
            register.into_iter().for_each(|register| Number::Unsigned(register.into()).write(bytes));
            number.into_iter().for_each(|number| number.write(bytes));
        };
        match self {
            Unwind::Cfa { register, offset: offset @ 0.. } => {
                put(DW_CFA_def_cfa.0, Some(register), Some(Number::Unsigned(offset)))
            }
            Unwind::Cfa { register, offset } => {
                put(DW_CFA_def_cfa_sf.0, Some(register), Some(Number::Signed(factored(offset)?)))
            }
            Unwind::CfaOffset(offset @ 0..) => put(DW_CFA_def_cfa_offset.0, None, Some(Number::Unsigned(offset))),
            Unwind::CfaOffset(offset) => put(DW_CFA_def_cfa_offset_sf.0, None, Some(Number::Signed(factored(offset)?))),
            Unwind::Saved { register, offset } => match (register, factored(offset)?) {
                (..64, offset @ 0..) => put(DW_CFA_offset.0 | register, None, Some(Number::Unsigned(offset))),
                (_, offset) => put(DW_CFA_offset_extended_sf.0, Some(register), Some(Number::Signed(offset))),
            },
            Unwind::Restored { register: register @ ..64 } => put(DW_CFA_restore.0 | register, None, None),
            Unwind::Restored { register } => put(DW_CFA_restore_extended.0, Some(register), None),
            Unwind::RememberState => put(DW_CFA_remember_state.0, None, None),
            Unwind::RestoreState => put(DW_CFA_restore_state.0, None, None),
            Unwind::Outermost => put(DW_CFA_undefined.0, Some(Self::RETURN_ADDRESS), None),
        }
        Some(())
    }
}

/// In LEB128.
#[derive(Clone, Copy)]
enum Number {
    Unsigned(i32),
    Signed(i32),
}

impl Number {
    #[inline]
    fn write(self, bytes: &mut Vec<u8>) {
        let (mut rest, last_byte) = match self {
            Number::Unsigned(number) => (number, 0..128),
            Number::Signed(number) => (number, -64..64),
        };
        while !last_byte.contains(&rest) {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8 & 0x7f);
    }
}

#[inline]
fn advance(bytes: &mut Vec<u8>, distance: u32) {
    let (code, width) = match distance {
        0 => return,
        1..64 => return bytes.push(DW_CFA_advance_loc.0 | distance as u8),
        64..0x100 => (DW_CFA_advance_loc1, 1),
        0x100..0x1_0000 => (DW_CFA_advance_loc2, 2),
        _ => (DW_CFA_advance_loc4, 4),
    };
    bytes.push(code.0);
    bytes.extend_from_slice(&distance.to_le_bytes()[..width]);
}

#[cold]
fn unencodable(step: Unwind) -> Diagnostic {
    Diagnostic::new(ErrorKind::Internal, format!("cannot write the unwind tables: {step:?} has no encoding there"))
}

#[cfg(test)]
mod tests {
    use gimli::write::{Address, CallFrameInstruction, CommonInformationEntry, DebugFrame, EndianVec};
    use gimli::write::{FrameDescriptionEntry, FrameTable};
    use gimli::{Encoding, Format, LittleEndian, Register};
    use proptest::prelude::*;

    use super::Unwind;

    /// Padded to a multiple of eight bytes.
    fn by_gimli(steps: &[(u32, Unwind)]) -> Vec<u8> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
        let return_address = Register(Unwind::RETURN_ADDRESS.into());
        let mut description = FrameDescriptionEntry::new(Address::Constant(0), u32::MAX);
        for &(offset, step) in steps {
            let instruction = match step {
                Unwind::Cfa { register, offset } => CallFrameInstruction::Cfa(Register(register.into()), offset),
                Unwind::CfaOffset(offset) => CallFrameInstruction::CfaOffset(offset),
                Unwind::Saved { register, offset } => CallFrameInstruction::Offset(Register(register.into()), offset),
                Unwind::Restored { register } => CallFrameInstruction::Restore(Register(register.into())),
                Unwind::RememberState => CallFrameInstruction::RememberState,
                Unwind::RestoreState => CallFrameInstruction::RestoreState,
                Unwind::Outermost => CallFrameInstruction::Undefined(return_address),
            };
            description.add_instruction(offset, instruction);
        }
        let (mut table, mut section) = (FrameTable::default(), DebugFrame(EndianVec::new(LittleEndian)));
        let common = table.add_cie(CommonInformationEntry::new(encoding, 1, Unwind::DATA_ALIGN as i8, return_address));
        table.add_fde(common, description);
        table.write_debug_frame(&mut section).unwrap();
        // The common entry takes 16 bytes, and the description 24 before its instructions.
        section.0.into_vec().split_off(40)
    }

    fn step() -> impl Strategy<Value = Unwind> {
        let offset = || prop_oneof![-200..200, -(1 << 27)..1 << 27].prop_map(|words: i32| 8 * words);
        prop_oneof![
            (any::<u8>(), offset()).prop_map(|(register, offset)| Unwind::Cfa { register, offset }),
            offset().prop_map(Unwind::CfaOffset),
            (0..64u8, offset()).prop_map(|(register, offset)| Unwind::Saved { register, offset }),
            any::<u8>().prop_map(|register| Unwind::Restored { register }),
            prop::sample::select(vec![Unwind::RememberState, Unwind::RestoreState, Unwind::Outermost]),
        ]
    }

    proptest! {
        #[test]
        fn steps_are_encoded_as_gimli_encodes_them(
            mut steps in prop::collection::vec((prop_oneof![0..70u32, 250..260u32, 65_530..65_540u32], step()), 0..12)
        ) {
            (1..steps.len()).for_each(|index| steps[index].0 += steps[index - 1].0);
            let mut ours = Unwind::encode(steps.iter().copied()).unwrap();
            ours.resize(ours.len().next_multiple_of(8), gimli::DW_CFA_nop.0);
            prop_assert_eq!(ours, by_gimli(&steps));
        }
    }

    #[test]
    fn a_register_is_saved_only_at_a_multiple_of_eight() {
        assert!(Unwind::encode([(0, Unwind::Saved { register: 3, offset: -12 })].into_iter()).is_err());
    }
}
