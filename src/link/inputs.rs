//! The objects of a link, and the numbers by which every phase knows their sections.

use std::ops::{Index, IndexMut};

use super::options::Options;
use crate::base::{IndexVec, Result, define_index, parallel};
use crate::obj::{Object, Section, SectionId, Symbol, SymbolId};
use crate::symbols::{FileId, FileKind, NameId, SymbolTable};

define_index!(ObjectId, "object");

/// An input section: bytes that are kept or dropped, and placed, as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PieceId {
    pub object: ObjectId,
    pub section: SectionId,
}

/// Something for each piece.
pub struct PerPiece<T>(pub IndexVec<ObjectId, IndexVec<SectionId, T>>);

pub struct Inputs<'a> {
    pub options: &'a Options,
    pub symbols: &'a SymbolTable<'a>,
    pub threads: usize,
    pub objects: IndexVec<ObjectId, Input<'a>>,
    by_file: IndexVec<FileId, Option<ObjectId>>,
}

pub struct Input<'a> {
    pub object: &'a Object<'a>,
    pub file: FileId,
    /// Its place among the files. A generated object has none: each of its sections names its own.
    place: Option<u32>,
    /// The name of each symbol that is not local.
    pub names: IndexVec<SymbolId, Option<NameId>>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        objects: &[(FileId, &'a Object<'a>)],
        symbols: &'a SymbolTable<'a>,
        options: &'a Options,
        threads: usize,
    ) -> Self {
        let mut places = IndexVec::filled(None, symbols.file_count());
        symbols.in_order().into_iter().zip(0..).for_each(|(file, place)| places[file] = Some(place));
        let input = |&(file, object): &(FileId, &'a Object<'a>)| {
            let mut names = IndexVec::filled(None, object.symbols.len());
            symbols.names_of(file).for_each(|(symbol, name)| names[SymbolId::new(symbol)] = Some(name));
            Input { object, file, place: places[file], names }
        };
        let objects: IndexVec<ObjectId, _> = parallel::each(threads, objects, input).into();
        let mut by_file = IndexVec::filled(None, symbols.file_count());
        objects.entries().for_each(|(id, input)| by_file[input.file] = Some(id));
        Self { options, symbols, threads, objects, by_file }
    }

    /// Does a job for each object, on all the threads.
    pub fn each<T: Send>(&self, job: impl Fn(ObjectId, &Input<'a>) -> T + Sync) -> IndexVec<ObjectId, T> {
        parallel::each(self.threads, self.objects.entries(), |(id, input)| job(id, input)).into()
    }

    /// As [`Self::each`]. The error is that of the first object that has one.
    pub fn try_each<T: Send>(
        &self,
        job: impl Fn(ObjectId, &Input<'a>) -> Result<T> + Sync,
    ) -> Result<IndexVec<ObjectId, T>> {
        self.each(job).into_iter().collect()
    }

    /// Every piece, in the order of the command line.
    pub fn pieces_in_order(&self) -> impl Iterator<Item = PieceId> {
        let mut runs = Vec::with_capacity(self.objects.len());
        for (object, input) in self.objects.entries() {
            let sections = &input.object.sections;
            match input.place {
                Some(place) => runs.push((place, object, 0..sections.len())),
                None => runs.extend(sections.iter().zip(0..).map(|(it, index)| (it.input, object, index..index + 1))),
            }
        }
        runs.sort_by_key(|run| run.0);
        runs.into_iter().flat_map(|(_, object, run)| run.map(move |it| PieceId { object, section: SectionId::new(it) }))
    }

    /// A module has none: the generated object has taken over what is left of it.
    pub fn object_of(&self, file: FileId) -> Option<ObjectId> {
        self.by_file[file]
    }

    pub fn is_generated(&self, object: ObjectId) -> bool {
        self.symbols.file_kind(self.objects[object].file) == FileKind::Generated
    }

    pub fn file_name(&self, object: ObjectId) -> &'a str {
        &self.objects[object].object.name
    }

    pub fn section(&self, piece: PieceId) -> &'a Section<'a> {
        &self.objects[piece.object].object.sections[piece.section]
    }

    pub fn symbol(&self, (object, symbol): (ObjectId, SymbolId)) -> &'a Symbol<'a> {
        &self.objects[object].object.symbols[symbol]
    }
}

impl<T> Index<PieceId> for PerPiece<T> {
    type Output = T;

    #[inline]
    fn index(&self, piece: PieceId) -> &T {
        &self.0[piece.object][piece.section]
    }
}

impl<T> IndexMut<PieceId> for PerPiece<T> {
    #[inline]
    fn index_mut(&mut self, piece: PieceId) -> &mut T {
        &mut self.0[piece.object][piece.section]
    }
}
