//! The linker's messages about references. Each names the file, and the symbols at both ends.

use std::fmt::Display;

use bstr::{BStr, ByteSlice};
use object::elf::{self, RelocationType};

use super::graph::Graph;
use super::inputs::PieceId;
use super::liveness::static_libc;
use super::targets::{Definition, TargetId};
use crate::base::{Diagnostic, ErrorKind, Position};
use crate::obj::{Relocation, Symbol, SymbolPlace};
use crate::symbols::{Scope, demangle};

/// How many more undefined symbols a message lists after the first.
const MAX_LISTED: usize = 20;

/// One relocation, and where it is.
#[derive(Clone, Copy)]
pub struct Site {
    pub piece: PieceId,
    pub relocation: Relocation,
}

impl Site {
    #[inline]
    pub fn target(&self, graph: Graph) -> TargetId {
        graph.target_id(self.piece.object, self.relocation.symbol)
    }

    /// The function or variable that holds the relocation.
    fn user<'a>(&self, graph: Graph<'a>) -> Option<&'a Symbol<'a>> {
        graph.inputs.objects[self.piece.object].object.symbols.iter().find(|symbol| match symbol.place {
            SymbolPlace::Section { section, offset } if section == self.piece.section && !symbol.name.is_empty() => {
                self.relocation.offset.checked_sub(offset).is_some_and(|inside| inside < symbol.size)
            }
            _ => false,
        })
    }

    fn describe(&self, graph: Graph) -> String {
        let (file, offset) = (graph.inputs.file_name(self.piece.object), self.relocation.offset);
        match self.user(graph) {
            Some(user) if user.position != Position::NONE => format!("`{}`", user.name.as_bstr()),
            Some(user) => format!("`{}` in {file}", user.name.as_bstr()),
            None => format!("`{}`+{offset:#x} in {file}", graph.inputs.section(self.piece).name.as_bstr()),
        }
    }

    /// An error that the reference cannot be linked because of `reason`.
    #[cold]
    pub fn error(&self, graph: Graph, kind: ErrorKind, reason: impl Display) -> Diagnostic {
        let (user, name) = (self.describe(graph), name(graph, self.target(graph)));
        let mut error = Diagnostic::new(kind, format!("{user} cannot refer to `{name}`: {reason}"))
            .at(self.user(graph).map_or(Position::NONE, |user| user.position))
            .note(format!("the relocation is {}", relocation_name(self.relocation.kind)));
        if let Some(file) = defining_file(graph, self.target(graph)) {
            error = error.note(format!("`{name}` is defined in {file}"));
        }
        error
    }
}

/// `uses` holds one use of each undefined symbol, and at least one.
pub fn undefined(graph: Graph, uses: &[Site]) -> Diagnostic {
    let describe = |site: &Site| {
        let name = name(graph, site.target(graph));
        let readable = demangle(name).map(|readable| format!(" ({readable})")).unwrap_or_default();
        format!("undefined symbol `{name}`{readable}, used by {}", site.describe(graph))
    };
    let (first, others) = (&uses[0], &uses[1..]);
    let position = graph.inputs.symbol((first.piece.object, first.relocation.symbol)).position;
    let mut error = Diagnostic::new(ErrorKind::Link, describe(first)).at(position);
    for site in others.iter().take(MAX_LISTED) {
        error = error.note(format!("also {}", describe(site)));
    }
    if others.len() > MAX_LISTED {
        error = error.note(format!("and {} more", others.len() - MAX_LISTED));
    }
    if static_libc(graph).is_some() {
        error.help("define it, or give the archive that does")
    } else if graph.target(first.target(graph)).scope == Scope::Interposable {
        let listed = uses.iter().take(1 + MAX_LISTED).map(|site| site.target(graph));
        listed
            .filter(|&id| graph.target(id).scope == Scope::Interposable)
            .fold(error, |error, id| error.for_undefined(name(graph, id)))
            .help("define and export it, or name the library that does with `-l`")
    } else {
        error.help("it is declared hidden or protected, so no shared library can supply it")
    }
}

/// A section's symbol has no name of its own.
fn name<'a>(graph: Graph<'a>, id: TargetId) -> &'a BStr {
    let name = match id {
        TargetId::Global(name) => graph.inputs.symbols.name(name),
        TargetId::Local(object, symbol) => &graph.inputs.symbol((object, symbol)).name,
    };
    match graph.target(id).definition {
        Definition::Piece { piece, .. } if name.is_empty() => graph.inputs.section(piece).name.as_bstr(),
        _ => name.as_bstr(),
    }
}

fn defining_file<'a>(graph: Graph<'a>, id: TargetId) -> Option<&'a str> {
    let target = graph.target(id);
    match graph.targets.import(&target) {
        Some(import) => Some(&graph.inputs.symbols.all_libraries()[import.library].name),
        None => graph.origin(id).filter(|_| target.is_defined_here()).map(|(object, _)| graph.inputs.file_name(object)),
    }
}

fn relocation_name(kind: RelocationType) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match kind {
                $(elf::$name => stringify!($name).to_owned(),)*
                _ => format!("of type {kind}"),
            }
        };
    }
    names!(R_X86_64_8 R_X86_64_16 R_X86_64_32 R_X86_64_32S R_X86_64_64 R_X86_64_PC8 R_X86_64_PC16 R_X86_64_PC32
        R_X86_64_PC64 R_X86_64_PLT32 R_X86_64_GOTPCREL R_X86_64_GOTPCRELX R_X86_64_REX_GOTPCRELX R_X86_64_GOTOFF64
        R_X86_64_TPOFF32 R_X86_64_GOTTPOFF R_X86_64_TLSGD R_X86_64_TLSLD R_X86_64_DTPOFF32 R_X86_64_GOTPC32_TLSDESC)
}
