//! The records of `.eh_frame`.
//!
//! An FDE, which describes one function, lives only if that function does. It keeps alive the CIE that it builds on, and
//! whatever exception tables and personality those two name.

use object::elf;

use super::graph::{Graph, Span};
use super::inputs::{Input, ObjectId, PieceId};
use super::made::{EH_FRAME, EH_FRAME_INDEX, Made, Role, Shape};
use super::sections::{Treatment, unsupported};
use super::targets::{Definition, Target};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, parallel};
use crate::obj::{Relocation, SectionId};

/// The offsets of a record's fields, after its 32-bit length.
pub const CIE_POINTER: usize = 4;
const FUNCTION_START: usize = 8;
const FUNCTION_SIZE: usize = 12;

const INDEX_HEADER_SIZE: u64 = 12;
const INDEX_ENTRY_SIZE: u64 = 8;

pub struct Frames<'a>(IndexVec<ObjectId, Vec<Record<'a>>>);

/// The records that the output has. All of an object's are in the first of its sections that has any.
pub struct KeptFrames<'a> {
    pub records: IndexVec<ObjectId, Vec<Record<'a>>>,
    function_count: usize,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub span: Span<'a>,
    /// A CIE has none.
    pub function: Option<Function>,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub section: SectionId,
    pub offset: u64,
    /// An index into the object's records.
    pub cie: u32,
}

impl<'a> Frames<'a> {
    pub fn split(graph: Graph<'a>) -> Result<Self> {
        let split = |object: ObjectId, input: &Input<'a>| {
            let mut records = Vec::new();
            for piece in input.object.sections.indices().map(|section| PieceId { object, section }) {
                if graph.sections.pieces[piece].treatment == Treatment::Frames {
                    split_section(graph, piece, &mut records)?;
                }
            }
            Ok(records)
        };
        graph.inputs.try_each(split).map(Self)
    }

    /// The relocations that count once a section of code is live.
    pub fn needs(&self, object: ObjectId) -> impl Iterator<Item = (SectionId, &'a [Relocation])> {
        let records = &self.0[object];
        let functions = records.iter().filter_map(|record| Some((record.function?, &record.span.relocations[1..])));
        let needs = functions
            .flat_map(|(it, own)| [(it.section, own), (it.section, records[it.cie as usize].span.relocations)]);
        needs.filter(|(_, relocations)| !relocations.is_empty())
    }

    pub fn keep(self, graph: Graph<'a>, is_live: impl Fn(PieceId) -> bool + Sync) -> KeptFrames<'a> {
        let keep = |(object, records): (ObjectId, Vec<Record<'a>>)| {
            let (mut kept, mut cies) = (Vec::<Record>::with_capacity(records.len()), vec![None; records.len()]);
            let mut add = |mut record: Record<'a>| {
                (record.span.piece, record.span.offset) = kept
                    .last()
                    .map_or((records[0].span.piece, 0), |last| (last.span.piece, last.span.offset + last.span.size));
                kept.push(record);
                kept.len() as u32 - 1
            };
            for record in &records {
                if let Some(function) = record.function.filter(|it| is_live(PieceId { object, section: it.section })) {
                    let cie = *cies[function.cie as usize].get_or_insert_with(|| add(records[function.cie as usize]));
                    add(Record { function: Some(Function { cie, ..function }), ..*record });
                }
            }
            let count = kept.iter().filter(|record| record.function.is_some()).count();
            (kept, count)
        };
        let kept = parallel::each(graph.inputs.threads, self.0.indices().zip(self.0), keep);
        let function_count = kept.iter().map(|(_, count)| count).sum();
        KeptFrames { records: kept.into_iter().map(|(records, _)| records).collect(), function_count }
    }
}

impl<'a> KeptFrames<'a> {
    pub fn of(&self, piece: PieceId) -> &[Record<'a>] {
        let records = &self.records[piece.object];
        if records.first().is_some_and(|first| first.span.piece == piece) { records } else { &[] }
    }

    /// The end of `.eh_frame`, and its index.
    pub fn pieces(&self) -> Vec<Made<'a>> {
        if self.function_count == 0 {
            return Vec::new();
        }
        let size = INDEX_HEADER_SIZE + INDEX_ENTRY_SIZE * self.function_count as u64;
        vec![
            Made::joining(Role::Fixed, EH_FRAME, Shape::new(elf::SHT_PROGBITS, elf::SHF_ALLOC, 1, 4)),
            Made::table(Role::FrameIndex, EH_FRAME_INDEX, elf::SHT_PROGBITS, 4, size),
        ]
    }
}

fn split_section<'a>(graph: Graph<'a>, piece: PieceId, records: &mut Vec<Record<'a>>) -> Result<()> {
    let file = graph.inputs.file_name(piece.object);
    let broken =
        || Diagnostic::new(ErrorKind::Syntax, format!("{file} is damaged: a record of `.eh_frame` is malformed"));
    let Span { data, mut relocations, .. } = graph.whole(piece);
    let mut cies: Vec<(usize, u32)> = Vec::new();
    let mut end = 0;
    while end < data.len() {
        let start = end;
        let length = word(data, start).ok_or_else(broken)?;
        if length == u32::MAX {
            return Err(unsupported(file, "a 64-bit record in `.eh_frame`"));
        }
        end += 4 + length as usize;
        if length == 0 {
            continue;
        }
        let data = data.get(start..end).ok_or_else(broken)?;
        let own;
        (own, relocations) =
            relocations.split_at(relocations.iter().take_while(|it| { it.offset } < end as u64).count());
        let span = Span { piece, start: start as u64, offset: 0, size: data.len() as u64, data, relocations: own };
        match word(data, CIE_POINTER).ok_or_else(broken)? {
            0 => {
                cies.push((start, records.len() as u32));
                records.push(Record { span, function: None });
            }
            distance => {
                let cie_start = (start + CIE_POINTER).checked_sub(distance as usize).ok_or_else(broken)?;
                let cie = cies[cies.binary_search_by_key(&cie_start, |cie| cie.0).map_err(|_| broken())?].1;
                records.extend(described_function(graph, &span, cie).map(|it| Record { span, function: Some(it) }));
            }
        }
    }
    Ok(())
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Where the code that an FDE describes starts. There is none if another object's definition has replaced it, or if it
/// is empty and would hide the next function in the index.
fn described_function(graph: Graph, fde: &Span, cie: u32) -> Option<Function> {
    let start = *fde.relocations.first().filter(|first| { first.offset } == fde.start + FUNCTION_START as u64)?;
    let is_wide = matches!({ start.kind }, elf::R_X86_64_64 | elf::R_X86_64_PC64);
    if word(fde.data, FUNCTION_SIZE + if is_wide { 4 } else { 0 })? == 0 {
        return None;
    }
    match graph.target(graph.target_id(fde.piece.object, start.symbol)) {
        Target { treatment: Treatment::Discarded | Treatment::Merged | Treatment::Frames, .. } => None,
        Target { definition: Definition::Piece { piece, offset }, is_loaded: true, .. }
            if piece.object == fde.piece.object =>
        {
            Some(Function { section: piece.section, offset: offset.wrapping_add_signed(start.addend), cie })
        }
        _ => None,
    }
}
