//! `.eh_frame`: a common entry for each personality, with the frame of a function just called, and a description of
//! each function.

use gimli::write::{CallFrameInstruction, CommonInformationEntry, EhFrame, FrameDescriptionEntry, FrameTable};
use gimli::{Encoding, Format, Register, X86_64};
use object::elf;

use super::section::SectionWriter;
use super::{PlacedCode, address, internal};
use crate::base::Result;
use crate::obj::{Object, Section, Unwind};

pub fn add_eh_frame(object: &mut Object<'_>, functions: &[PlacedCode<'_>]) -> Result<()> {
    if functions.is_empty() {
        return Ok(());
    }
    let mut table = FrameTable::default();
    let plain = table.add_cie(just_called());
    for function in functions {
        let mut description = FrameDescriptionEntry::new(function.start(), function.size() as u32);
        description.lsda = function.exception_table.map(address);
        let common = function.exception_table.map_or(plain, |_| {
            let mut entry = just_called();
            entry.lsda_encoding = Some(entry.fde_address_encoding);
            let indirect = entry.fde_address_encoding | gimli::DW_EH_PE_indirect;
            entry.personality = function.personality.map(|cell| (indirect, address(cell)));
            table.add_cie(entry)
        });
        for &(offset, change) in &function.code.unwind {
            description.add_instruction(offset, instruction(change));
        }
        table.add_fde(common, description);
    }
    let mut writer = EhFrame(SectionWriter::new());
    table.write_eh_frame(&mut writer).map_err(internal)?;

    let name = b".eh_frame".into();
    let mut section = Section { name, kind: elf::SHT_PROGBITS, flags: elf::SHF_ALLOC, align: 8, ..Section::default() };
    writer.0.fill(&mut section, |_| unreachable!("unwind entries refer only to code"));
    object.sections.push(section);
    Ok(())
}

fn just_called() -> CommonInformationEntry {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
    let mut entry = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    entry.fde_address_encoding = gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4;
    entry.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, 8));
    entry.add_instruction(CallFrameInstruction::Offset(X86_64::RA, -8));
    entry
}

fn instruction(change: Unwind) -> CallFrameInstruction {
    match change {
        Unwind::Cfa { register, offset } => CallFrameInstruction::Cfa(Register(register.into()), offset),
        Unwind::CfaOffset(offset) => CallFrameInstruction::CfaOffset(offset),
        Unwind::Saved { register, offset } => CallFrameInstruction::Offset(Register(register.into()), offset),
        Unwind::Restored { register } => CallFrameInstruction::Restore(Register(register.into())),
        Unwind::RememberState => CallFrameInstruction::RememberState,
        Unwind::RestoreState => CallFrameInstruction::RestoreState,
        Unwind::Outermost => CallFrameInstruction::Undefined(X86_64::RA),
    }
}
