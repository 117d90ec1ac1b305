//! Finds the pieces that the program can reach, and settles each name that they leave undefined: the linker defines
//! it, a library does, or it is an error. That decides which libraries are needed, and so whether the output is static.

use object::elf;

use super::errors::{self, Site, unsupported};
use super::markers::Marker;
use super::model::{Definition, Import, Link, Piece, PieceId, Source, State, TargetId, Usage};
use super::{dynamic, thread_locals};
use crate::base::{Diagnostic, ErrorKind, Position, Result};

pub fn mark(link: &mut Link) -> Result<()> {
    let mut walk = Walk { link, pending: Vec::new(), missing: Vec::new() };
    walk.keep_roots()?;
    walk.follow_relocations();
    if walk.link.is_dynamic() {
        walk.keep_exports()?;
        walk.follow_relocations();
    }
    if !walk.missing.is_empty() {
        return Err(errors::undefined(walk.link, walk.missing));
    }
    need_what_libraries_need(link);
    forget_unneeded_imports(link);
    Ok(())
}

struct Walk<'l, 'a> {
    link: &'l mut Link<'a>,
    /// Live pieces whose relocations are still to be followed.
    pending: Vec<PieceId>,
    /// The first use of each name that must be defined and is not.
    missing: Vec<Site<'a>>,
}

impl<'a> Walk<'_, 'a> {
    fn keep_roots(&mut self) -> Result<()> {
        for id in self.link.pieces.indices() {
            if is_root(&self.link.pieces[id]) {
                self.keep(id);
            }
        }
        if !self.link.is_shared() {
            let entry = self.link.globals.get(&b"_start"[..]).copied();
            let is_loaded = |&entry: &TargetId| match self.link.targets[entry].definition {
                Definition::Piece { piece, .. } => self.link.pieces[piece].is_loaded(),
                _ => false,
            };
            let no_entry = || Diagnostic::new(ErrorKind::Link, "nothing defines the entry point, `_start`");
            let entry = entry.filter(is_loaded).ok_or_else(no_entry)?;
            self.link.entry = Some(entry);
            self.keep_definition(entry);
        }
        Ok(())
    }

    /// A shared library exports all that it may. An executable exports what its libraries use, or would otherwise take
    /// from themselves, as with `malloc`.
    fn keep_exports(&mut self) -> Result<()> {
        let libraries = self.link.libraries;
        let exports_all = self.link.is_shared() || self.link.options.export_dynamic;
        for id in self.link.targets.indices() {
            let target = &self.link.targets[id];
            if target.is_global() && (exports_all || libraries.iter().any(|it| it.defines(target.name))) {
                self.export(id)?;
            }
        }
        for name in libraries.iter().flat_map(|library| library.references()) {
            if let Some(&id) = self.link.globals.get(name) {
                self.export(id)?;
            }
        }
        Ok(())
    }

    fn export(&mut self, id: TargetId) -> Result<()> {
        let target = &self.link.targets[id];
        let is_defined = match target.definition {
            Definition::Piece { piece, .. } => self.link.pieces[piece].is_loaded(),
            Definition::Absolute(_) => true,
            _ => false,
        };
        if !is_defined || !target.is_global() {
            return Ok(());
        }
        // In IL an `@` is only part of a name. In an ELF object it comes from `.symver`.
        if let Some(origin) = target.origin
            && target.name.contains(&b'@')
            && self.link.symbol(origin).position == Position::NONE
        {
            let feature = format!("defining a version of a symbol, as in `{}`,", errors::name(self.link, target));
            return Err(unsupported(&self.link.inputs[origin.0].object.name, feature));
        }
        self.link.targets[id].is_exported = true;
        self.keep_definition(id);
        Ok(())
    }

    fn keep(&mut self, id: PieceId) {
        let piece = &mut self.link.pieces[id];
        if piece.state == State::Unused {
            piece.state = State::Live;
            // Debug information mentions everything and must keep nothing.
            if piece.is_loaded() {
                self.pending.push(id);
            }
        }
    }

    fn keep_definition(&mut self, id: TargetId) {
        if let Definition::Piece { piece, .. } = self.link.targets[id].definition {
            self.keep(piece);
        }
    }

    fn follow_relocations(&mut self) {
        while let Some(id) = self.pending.pop() {
            for companion in self.link.companions.remove(&id).unwrap_or_default() {
                self.keep(companion);
            }
            let Source::Input(object, _) = self.link.pieces[id].source else { continue };
            for relocation in thread_locals::surviving_relocations(self.link, id) {
                let site = Site { piece: id, object, relocation };
                let is_weak = self.link.symbol((object, relocation.symbol)).binding == elf::STB_WEAK;
                self.use_target(site, if is_weak { Usage::Weak } else { Usage::Strong });
            }
        }
    }

    fn use_target(&mut self, site: Site<'a>, usage: Usage) {
        let id = site.target(self.link);
        let target = &mut self.link.targets[id];
        if target.usage >= usage {
            return;
        }
        if std::mem::replace(&mut target.usage, usage) == Usage::Unused {
            match target.definition {
                Definition::Undefined if target.binding != elf::STB_LOCAL => self.define(id),
                _ => self.keep_definition(id),
            }
        }
        if usage == Usage::Strong {
            let target = &self.link.targets[id];
            let is_left_to_loader = self.link.is_shared() && target.is_global();
            match &target.definition {
                Definition::Import(import) => self.link.needed[import.library] = true,
                Definition::Undefined if !is_left_to_loader => self.missing.push(site),
                _ => {}
            }
        }
    }

    /// Looks outside the objects for a definition.
    fn define(&mut self, id: TargetId) {
        let name = self.link.targets[id].name;
        let mut marker = Marker::named(name);
        if let Some((bound, section)) = Marker::bound(name)
            && let Some(pieces) = self.link.enumerable.get(section)
        {
            marker = Some(bound);
            for piece in pieces.clone() {
                self.keep(piece);
            }
        }
        let target = &mut self.link.targets[id];
        if let Some(marker) = marker {
            (target.definition, target.visibility) = (Definition::Marker(marker), elf::STV_HIDDEN);
        } else if target.visibility == elf::STV_DEFAULT {
            let mut libraries = self.link.libraries.iter().enumerate();
            if let Some(import) = libraries.find_map(|(library, it)| Some(Import { library, export: it.find(name)? })) {
                target.kind = if import.export.kind == elf::STT_GNU_IFUNC { elf::STT_FUNC } else { import.export.kind };
                target.size = import.export.size;
                target.definition = Definition::Import(Box::new(import));
            }
        }
    }
}

fn is_root(piece: &Piece) -> bool {
    !piece.is_loaded()
        || piece.flags.contains(elf::SHF_GNU_RETAIN)
        || matches!(piece.kind, elf::SHT_NOTE | elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY)
        || matches!(piece.output_name, b".init" | b".fini")
}

/// A library may use another without recording that, and count on the program to bring it.
fn need_what_libraries_need(link: &mut Link) {
    let mut pending: Vec<_> = link.needed_libraries().map(|(_, library)| library).collect();
    while let Some(user) = pending.pop() {
        for (index, library) in link.libraries.iter().enumerate() {
            let is_supplied = |name| {
                link.global(name).is_some_and(|target| target.is_exported)
                    || link.needed_libraries().any(|(_, needed)| needed.defines(name))
            };
            if !link.needed[index]
                && !user.depends_on(library)
                && user.needs().any(|name| library.defines(name) && !is_supplied(name))
            {
                link.needed[index] = true;
                pending.push(library);
            }
        }
    }
}

/// A weak reference does not bring a library in, and finds no `_DYNAMIC` in a static program.
fn forget_unneeded_imports(link: &mut Link) {
    let has_dynamic_section = link.has_dynamic_section();
    for target in link.targets.iter_mut() {
        let is_absent = match &target.definition {
            Definition::Import(import) => !link.needed[import.library],
            Definition::Marker(marker) => *marker == Marker::Start(dynamic::SECTION) && !has_dynamic_section,
            _ => false,
        };
        if is_absent {
            target.definition = Definition::Undefined;
        }
    }
}
