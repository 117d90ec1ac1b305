//! Refuses programs that would link, and then not start as their objects expect.

use bstr::ByteSlice;

use super::errors::unsupported;
use super::model::{Definition, Link, Source, TargetId};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::obj::Object;

/// Sections that are each one function, to which any object may add some instructions, and that function's name.
pub const PIECEWISE_FUNCTIONS: [(&[u8], &[u8]); 2] = [(b".init", b"_init"), (b".fini", b"_fini")];

pub fn check(link: &Link) -> Result<()> {
    // The runtime's start-up, which is in the object of the IL, does not call these functions.
    let starts_in_il = |entry: TargetId| {
        link.targets[entry].origin.is_some_and(|(object, _)| link.inputs[object].object.name == Object::COMPILED)
    };
    for function @ (section, _) in PIECEWISE_FUNCTIONS {
        if (start_of(link, function).is_none() || link.entry.is_some_and(starts_in_il))
            && let Some((_, piece)) = link.live_pieces().find(|(_, it)| it.output_name == section && it.size != 0)
            && let Source::Input(object, _) = piece.source
        {
            let feature = format!("code in `{}` without cc's start files", section.as_bstr());
            return Err(unsupported(&link.inputs[object].object.name, feature)
                .help("use `.init_array` and `.fini_array`, or give Scrt1.o and crti.o first and crtn.o last"));
        }
    }
    // A static libc sets up thread-locals and the heap as though there were no loader and no other libc.
    if let Some((_, library)) = link.needed_libraries().next()
        && let Some((object, _)) = static_libc(link).and_then(|start| link.targets[start].origin)
    {
        let message = format!("a program with a static libc cannot use the shared library {}", library.name);
        return Err(Diagnostic::new(ErrorKind::Link, message)
            .note(format!("libc's start-up comes from {}", link.inputs[object].object.name))
            .help("give the library's archive, or leave out libc.a"));
    }
    Ok(())
}

/// The symbol that starts one of [`PIECEWISE_FUNCTIONS`], if an object has it in the right section.
pub fn start_of(link: &Link, (section, name): (&[u8], &[u8])) -> Option<TargetId> {
    link.globals.get(name).copied().filter(|&id| {
        matches!(link.targets[id].definition, Definition::Piece { piece, .. } if link.pieces[piece].output_name == section)
    })
}

/// libc's start-up function, if an executable has it in itself.
pub fn static_libc(link: &Link) -> Option<TargetId> {
    let start = link.globals.get(&b"__libc_start_main"[..]).copied().filter(|_| !link.is_shared());
    start.filter(|&id| matches!(link.targets[id].definition, Definition::Piece { .. }))
}
