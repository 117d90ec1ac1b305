//! Refuses programs that would link, and then not start as their objects expect.

use bstr::ByteSlice;

use super::liveness::{starts_in_runtime, static_libc};
use super::program::Program;
use super::sections::unsupported;
use super::targets::Definition;
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::symbols::NameId;

/// Sections that are each one function, to which any object may add some instructions, and that function's name.
pub const PIECEWISE_FUNCTIONS: [(&[u8], &[u8]); 2] = [(b".init", b"_init"), (b".fini", b"_fini")];

pub fn check(program: Program) -> Result<()> {
    let (graph, inputs) = (program.graph, program.graph.inputs);
    // The runtime's start-up does not call these functions.
    let is_ours = program.live.entry.is_some_and(|entry| starts_in_runtime(graph, entry));
    for function @ (section, _) in PIECEWISE_FUNCTIONS {
        if (is_ours || start_of(program, function).is_none())
            && let Some(piece) = program.find_piece(section)
        {
            let feature = format!("code in `{}` without cc's start files", section.as_bstr());
            return Err(unsupported(inputs.file_name(piece.object), feature)
                .help("use `.init_array` and `.fini_array`, or give Scrt1.o and crti.o first and crtn.o last"));
        }
    }
    // A static libc sets up thread-locals and the heap as though there were no loader and no other libc.
    if let Some(library) = program.needed_libraries().next()
        && let Some(object) = static_libc(graph)
    {
        let message = format!("a program with a static libc cannot use the shared library {}", library.name);
        return Err(Diagnostic::new(ErrorKind::Link, message)
            .note(format!("libc's start-up comes from {}", inputs.file_name(object)))
            .help("give the library's archive, or leave out libc.a"));
    }
    Ok(())
}

/// The symbol that starts one of [`PIECEWISE_FUNCTIONS`], if an object has it in the right section.
pub fn start_of(program: Program, (section, name): (&[u8], &[u8])) -> Option<NameId> {
    let (id, target) = program.graph.global(name)?;
    matches!(target.definition, Definition::Piece { piece, .. } if program.graph.output_name(piece) == section)
        .then_some(id)
}
