//! What is known once the live pieces are: the view that the later phases share.

use object::elf;

use super::graph::{Graph, Span};
use super::inputs::{ObjectId, PieceId};
use super::liveness::{Live, Usage};
use super::made::{DYNAMIC, Shape};
use super::markers::Marker;
use super::options::Options;
use super::sections::Treatment;
use super::targets::{Definition, Target, TargetId};
use super::unwind::KeptFrames;
use crate::elf::SharedLibrary;
use crate::symbols::Scope;

#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub graph: Graph<'a>,
    pub live: &'a Live,
    pub frames: &'a KeptFrames<'a>,
}

/// Who knows a target's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// It is the same wherever the image is loaded. A missing weak symbol is the constant zero.
    Constant,
    /// It is at a known distance from the rest of the image.
    InImage,
    /// Only the loader knows, because it is imported or may be interposed.
    Dynamic,
}

impl<'a> Program<'a> {
    #[inline]
    pub fn options(&self) -> &'a Options {
        self.graph.inputs.options
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.options().is_shared()
    }

    pub fn has_dynamic_section(&self) -> bool {
        self.live.is_dynamic || self.live.is_movable
    }

    pub fn needed_libraries(&self) -> impl Iterator<Item = &'a SharedLibrary<'a>> {
        self.graph.inputs.symbols.all_libraries().iter().zip(&self.live.needed).filter(|it| *it.1).map(|it| it.0)
    }

    /// A weak reference finds nothing in a library that is not needed, and no `_DYNAMIC` in a static program.
    #[inline(always)]
    pub fn target(&self, id: TargetId) -> Target {
        let (target, targets) = (self.graph.target(id), self.graph.targets);
        let is_absent = match target.definition {
            Definition::Import(_) => targets.import(&target).is_some_and(|import| !self.live.needed[import.library]),
            Definition::Marker { .. } => {
                !self.has_dynamic_section() && targets.marker(&target) == Some(Marker::Start(DYNAMIC))
            }
            _ => false,
        };
        if is_absent { Target { definition: Definition::Undefined, ..target } } else { target }
    }

    #[inline]
    pub fn address_of(&self, target: &Target) -> Address {
        let is_left_to_loader = || self.is_shared() || self.live.is_dynamic && self.options().seeks_weak_at_load;
        match target.definition {
            Definition::Import(_) => Address::Dynamic,
            Definition::Undefined if target.scope == Scope::Interposable && is_left_to_loader() => Address::Dynamic,
            Definition::Undefined | Definition::Absolute(_) => Address::Constant,
            _ if target.scope == Scope::Interposable => Address::Dynamic,
            _ if target.is_loaded => Address::InImage,
            _ => Address::Constant,
        }
    }

    pub fn is_exported(&self, target: &Target) -> bool {
        self.live.is_dynamic && target.scope >= Scope::Exported && target.is_defined_here() && !self.is_dropped(target)
    }

    /// Whether it is defined in something that is not part of the output.
    #[inline]
    pub fn is_dropped(&self, target: &Target) -> bool {
        match target.definition {
            Definition::Piece { piece, .. } => !self.live.contains(piece),
            Definition::Common { name, .. } => !self.live.keeps_common(name),
            _ => false,
        }
    }

    /// Whether the program brings a static libc's start-up code, which resolves IFUNCs and writes to RELRO itself.
    pub fn has_own_start_up(&self) -> bool {
        let is_used = |(name, target): (_, Target)| {
            matches!(target.definition, Definition::Marker { .. }) && self.live.usage(name) != Usage::Unused
        };
        self.graph.global(b"__rela_iplt_start").is_some_and(is_used)
    }

    pub fn live_pieces(&self, object: ObjectId) -> impl Iterator<Item = PieceId> {
        let pieces = self.graph.sections.pieces.0[object].indices().map(move |section| PieceId { object, section });
        pieces.filter(|&piece| self.live.contains(piece))
    }

    /// Whether the output has a section of this name that is not empty. Gives one of its pieces.
    pub fn find_piece(&self, section: &[u8]) -> Option<PieceId> {
        self.graph
            .sections
            .pieces_of(section)
            .iter()
            .copied()
            .find(|&it| self.live.contains(it) && self.shape(it).size != 0)
    }

    /// A live piece as the output has it.
    #[inline]
    pub fn shape(&self, id: PieceId) -> Shape {
        let piece = &self.graph.sections.pieces[id];
        if piece.treatment != Treatment::Frames {
            return piece.shape;
        }
        let size = self.frames.of(id).last().map_or(0, |last| last.span.offset + last.span.size);
        // A gap between records would end the table.
        Shape::new(elf::SHT_PROGBITS, elf::SHF_ALLOC, 1, size)
    }

    /// The bytes that the output has of a live piece that is not merged.
    #[inline]
    pub fn spans(&self, piece: PieceId) -> impl Iterator<Item = Span<'a>> {
        let is_split = self.graph.sections.pieces[piece].treatment == Treatment::Frames;
        let records = if is_split { self.frames.of(piece) } else { &[] };
        (!is_split).then(|| self.graph.whole(piece)).into_iter().chain(records.iter().map(|record| record.span))
    }
}
