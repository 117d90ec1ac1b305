//! The pieces, and the references between them.

use super::inputs::{Inputs, ObjectId, PieceId};
use super::sections::Sections;
use super::targets::{self, Target, TargetId, Targets};
use crate::obj::{Relocation, SymbolId};
use crate::symbols::NameId;

#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub inputs: &'a Inputs<'a>,
    pub sections: &'a Sections<'a>,
    pub targets: &'a Targets<'a>,
}

/// Bytes of a piece that stay together: all of it, or one record of `.eh_frame`.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub piece: PieceId,
    /// Where it starts in its input section, from which the offsets of `relocations` count.
    pub start: u64,
    /// Where it starts in what the output has of the piece.
    pub offset: u64,
    /// Bytes past the end of `data` are zero.
    pub size: u64,
    pub data: &'a [u8],
    pub relocations: &'a [Relocation],
}

impl<'a> Graph<'a> {
    #[inline]
    pub fn target_id(&self, object: ObjectId, symbol: SymbolId) -> TargetId {
        self.inputs.objects[object].names[symbol].map_or(TargetId::Local(object, symbol), TargetId::Global)
    }

    #[inline(always)]
    pub fn target(&self, id: TargetId) -> Target {
        match id {
            TargetId::Global(name) => self.targets.globals[name],
            TargetId::Local(object, symbol) => Target::of_symbol(self.inputs, self.sections, (object, symbol)),
        }
    }

    pub fn global(&self, name: &[u8]) -> Option<(NameId, Target)> {
        self.inputs.symbols.find(name).map(|id| (id, self.targets.globals[id]))
    }

    /// The object's symbol that defines a target, if one does.
    pub fn origin(&self, id: TargetId) -> Option<(ObjectId, SymbolId)> {
        match id {
            TargetId::Global(name) => targets::origin(self.inputs, self.inputs.symbols.definition(name)),
            TargetId::Local(object, symbol) => Some((object, symbol)),
        }
    }

    pub fn size_of(&self, id: TargetId) -> u64 {
        let target = self.target(id);
        match (target.definition, self.targets.import(&target)) {
            (_, Some(import)) => import.export.size,
            (targets::Definition::Common { name, .. }, _) => self.inputs.symbols.common(name).0,
            _ => self.origin(id).map_or(0, |origin| self.inputs.symbol(origin).size),
        }
    }

    pub fn output_name(&self, piece: PieceId) -> &'a [u8] {
        self.sections.output_name(self.sections.pieces[piece].output)
    }

    #[inline]
    pub fn whole(&self, piece: PieceId) -> Span<'a> {
        let (section, size) = (self.inputs.section(piece), self.sections.pieces[piece].shape.size);
        Span { piece, start: 0, offset: 0, size, data: &section.data, relocations: &section.relocations }
    }

    /// The relocations, less those of the calls to `__tls_get_addr` that an executable's link rewrites away.
    #[inline]
    pub fn surviving(&self, relocations: &'a [Relocation]) -> impl Iterator<Item = &'a Relocation> + use<'a> {
        let rewrites = !self.inputs.options.is_shared();
        let mut after_argument = false;
        relocations.iter().filter(move |relocation| {
            let is_argument = rewrites && relocation.starts_thread_local_search();
            !std::mem::replace(&mut after_argument, is_argument)
        })
    }
}
