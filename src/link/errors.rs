//! The linker's messages. Each names the file, and the symbols at both ends of a reference.

use std::fmt::Display;

use bstr::{BStr, ByteSlice};
use object::elf::{self, RelocationType};

use super::model::{Definition, Link, ObjectId, PieceId, Source, Target, TargetId};
use super::start_up;
use crate::base::{Diagnostic, ErrorKind, Position};
use crate::obj::{Relocation, Symbol, SymbolPlace};

/// How many more undefined symbols a message lists after the first.
const MAX_LISTED: usize = 20;

/// One relocation, and where it is.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub piece: PieceId,
    pub object: ObjectId,
    pub relocation: &'a Relocation,
}

impl Site<'_> {
    pub fn target(&self, link: &Link) -> TargetId {
        link.inputs[self.object].targets[self.relocation.symbol]
    }

    /// The function or variable that holds the relocation.
    fn user<'a>(&self, link: &Link<'a>) -> Option<&'a Symbol<'a>> {
        let Source::Input(_, own) = link.pieces[self.piece].source else { return None };
        link.inputs[self.object].object.symbols.iter().find(|symbol| match symbol.place {
            SymbolPlace::Section { section, offset } if section == own && !symbol.name.is_empty() => {
                self.relocation.offset.checked_sub(offset).is_some_and(|inside| inside < symbol.size)
            }
            _ => false,
        })
    }

    fn describe(&self, link: &Link) -> String {
        let file = &link.inputs[self.object].object.name;
        match self.user(link) {
            Some(user) if user.position != Position::NONE => format!("`{}`", user.name.as_bstr()),
            Some(user) => format!("`{}` in {file}", user.name.as_bstr()),
            None => format!("`{}`+{:#x} in {file}", section_name(link, self.piece), { self.relocation.offset }),
        }
    }

    /// An error that the reference cannot be linked because of `reason`.
    pub fn error(&self, link: &Link, kind: ErrorKind, reason: impl Display) -> Diagnostic {
        let target = &link.targets[self.target(link)];
        let (user, name) = (self.describe(link), name(link, target));
        let mut error = Diagnostic::new(kind, format!("{user} cannot refer to `{name}`: {reason}"))
            .at(self.user(link).map_or(Position::NONE, |user| user.position))
            .note(format!("the relocation is {}", relocation_name(self.relocation.kind)));
        if let Some(file) = defining_file(link, target) {
            error = error.note(format!("`{name}` is defined in {file}"));
        }
        error
    }
}

pub fn unsupported(file: &str, feature: impl Display) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, format!("{file}: {feature} is not supported"))
}

pub fn damaged(file: &str, reason: &str) -> Diagnostic {
    Diagnostic::new(ErrorKind::Syntax, format!("{file} is damaged: {reason}"))
}

pub fn duplicate(link: &Link, first: &Target, second: &Target) -> Diagnostic {
    let mut error = Diagnostic::new(ErrorKind::Link, format!("`{}` is defined twice", name(link, first)));
    for (target, which) in [(first, "first"), (second, "again")] {
        let Some(origin) = target.origin else { continue };
        error = match link.symbol(origin).position {
            Position::NONE => error.note(format!("defined {which} in {}", link.inputs[origin.0].object.name)),
            position => error.label(position, format!("defined {which} here")),
        };
    }
    error.help("rename one of them, or make it local to its file")
}

/// `uses` holds one use of each undefined symbol, and at least one.
pub fn undefined(link: &Link, mut uses: Vec<Site>) -> Diagnostic {
    uses.sort_by_key(|site| (site.piece, site.relocation.offset));
    let describe = |site: &Site| {
        format!("undefined symbol `{}`, used by {}", name(link, &link.targets[site.target(link)]), site.describe(link))
    };
    let (first, others) = (&uses[0], &uses[1..]);
    let position = link.symbol((first.object, first.relocation.symbol)).position;
    let mut error = Diagnostic::new(ErrorKind::Link, describe(first)).at(position);
    for site in others.iter().take(MAX_LISTED) {
        error = error.note(format!("also {}", describe(site)));
    }
    if others.len() > MAX_LISTED {
        error = error.note(format!("and {} more", others.len() - MAX_LISTED));
    }
    if start_up::static_libc(link).is_some() {
        error.help("define it, or give the archive that does; a static glibc needs cc's libgcc.a and libgcc_eh.a")
    } else if link.targets[first.target(link)].visibility == elf::STV_DEFAULT {
        error.help("define and export it, or name the library that does with `-l`")
    } else {
        error.help("it is declared hidden or protected, so no shared library can supply it")
    }
}

/// A section's symbol has no name of its own.
pub fn name<'a>(link: &Link<'a>, target: &Target<'a>) -> &'a BStr {
    match target.definition {
        Definition::Piece { piece, .. } if target.name.is_empty() => section_name(link, piece),
        _ => target.name.as_bstr(),
    }
}

pub fn section_name<'a>(link: &Link<'a>, piece: PieceId) -> &'a BStr {
    match link.pieces[piece].source {
        Source::Input(object, section) => link.inputs[object].object.sections[section].name.as_bstr(),
        Source::Linker | Source::Table => link.pieces[piece].output_name.as_bstr(),
    }
}

fn defining_file<'a>(link: &Link<'a>, target: &Target) -> Option<&'a str> {
    match &target.definition {
        Definition::Import(import) => Some(&link.libraries[import.library].name),
        Definition::Piece { .. } | Definition::Absolute(_) => Some(&link.inputs[target.origin?.0].object.name),
        Definition::Undefined | Definition::Marker(_) => None,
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
