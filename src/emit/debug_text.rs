//! DWARF's tables as assembly. The line table is not among them: as makes that of the `.loc` lines.

use std::io::Write as _;

use gimli::write::RelocationTarget;

use super::names::{self, Names};
use crate::base::Result;
use crate::dwarf::{self, Described, Label, Lines};
use crate::ir::Module;

const BYTES_A_LINE: usize = 64;

pub fn append(
    text: &mut Vec<u8>,
    module: &Module,
    functions: &[Described],
    lines: &Lines,
    names: &Names,
) -> Result<()> {
    let Some(first) = module.symbols.indices().find(|&id| module.symbols[id].is_defined()) else { return Ok(()) };
    let prefix = names.local_label_prefix(first);
    let (tables, labels) = dwarf::tables_for_assembly(module, functions, lines)?;
    for (table, bytes, mut relocations) in tables {
        append!(text, "\n.section {0},\"\",@progbits\n{prefix}{0}:\n", table.name());
        if table == gimli::SectionId::DebugLine {
            continue;
        }
        relocations.sort_by_key(|relocation| relocation.offset);
        let mut done = 0;
        for relocation in relocations {
            append_bytes(text, &bytes[done..relocation.offset]);
            done = relocation.offset + usize::from(relocation.size);
            append!(text, "\t{} ", if relocation.size == 4 { ".long" } else { ".quad" });
            let mut addend = relocation.addend;
            match relocation.target {
                RelocationTarget::Section(other) => {
                    append!(text, "{prefix}{}", other.name());
                    addend *= i64::from(other != gimli::SectionId::DebugLine);
                }
                RelocationTarget::Symbol(index) => match labels[index] {
                    Label { symbol, local: Some(label) } => {
                        append!(text, "{}{label}", names.local_label_prefix(symbol))
                    }
                    Label { symbol, local: None } => {
                        text.extend_from_slice(names.operand(symbol));
                        append!(text, "{}", if module.symbols[symbol].is_thread_local { "@dtpoff" } else { "" });
                    }
                },
            }
            append!(text, "{addend:+}\n");
        }
        append_bytes(text, &bytes[done..]);
    }
    Ok(())
}

pub fn append_bytes(text: &mut Vec<u8>, bytes: &[u8]) {
    for line in bytes.chunks(BYTES_A_LINE) {
        text.extend_from_slice(b"\t.ascii ");
        names::push_string(text, line);
        text.push(b'\n');
    }
}
