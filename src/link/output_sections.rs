//! Groups the live pieces, and those that the linker made, into output sections, and puts both in order.

use bstr::ByteSlice;
use object::elf::{self, SectionFlags, SectionType};
use rustc_hash::FxHashMap;

use super::inputs::PieceId;
use super::made::{INTERPRETER, Made, RELRO_DATA, Shape};
use super::program::Program;
use super::sections::Treatment;
use super::tables::Tables;
use crate::base::{Diagnostic, ErrorKind, Result, parallel};

/// Dynamic symbols cannot name a section with a reserved index, and the table of section names comes after these.
const MAX_SECTIONS: usize = elf::SHN_LORESERVE as usize - 2;
/// Zeros of this size go last, so that they do not push small variables beyond a 32-bit displacement.
const HUGE: u64 = 1 << 26;

pub struct OutputSection<'a> {
    pub name: &'a [u8],
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    pub region: Region,
    pub is_table: bool,
    /// Zero if it is not loaded.
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub source: Source,
    /// From the start of its section.
    pub offset: u64,
    pub shape: Shape,
}

#[derive(Clone, Copy)]
pub enum Source {
    Input(PieceId),
    /// An index into the pieces that the linker made.
    Made(u32),
}

/// The kinds of section, in the order that they are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    Tables,
    Notes,
    ReadOnly,
    Code,
    ThreadData,
    ThreadZeros,
    Relro,
    Data,
    Zeros,
    Unloaded,
}

impl Region {
    /// The first region of the segment that holds this one.
    pub fn segment(self) -> Region {
        match self {
            Region::Tables | Region::Notes | Region::ReadOnly => Region::Tables,
            Region::ThreadData | Region::ThreadZeros | Region::Relro => Region::ThreadData,
            Region::Data | Region::Zeros => Region::Data,
            Region::Code | Region::Unloaded => self,
        }
    }

    pub fn is_thread_local(self) -> bool {
        matches!(self, Region::ThreadData | Region::ThreadZeros)
    }
}

pub fn group<'a>(program: Program<'a>, made: &[Made<'a>], tables: &Tables) -> Result<Vec<OutputSection<'a>>> {
    let sections = program.graph.sections;
    let mut groups: Vec<(&[u8], bool, Vec<Member>)> =
        sections.output_names().map(|name| (name, false, Vec::new())).collect();
    for piece in program.graph.inputs.pieces_in_order().filter(|&piece| program.live.contains(piece)) {
        let (mut shape, mut output) = (program.shape(piece), sections.pieces[piece].output);
        if tables.needs[piece.object].relocated_constants.binary_search(&piece.section).is_ok() {
            (shape.flags, shape.is_relro) = (shape.flags | elf::SHF_WRITE, true);
            output = sections
                .find_output(RELRO_DATA)
                .filter(|_| sections.output_name(output) == b".rodata")
                .unwrap_or(output);
        }
        if sections.pieces[piece].treatment != Treatment::Merged {
            groups[output.index()].2.push(Member { source: Source::Input(piece), offset: 0, shape });
        }
    }
    let mut others = FxHashMap::default();
    for (index, piece) in (0..).zip(made) {
        let joined = sections.find_output(piece.section).filter(|_| !piece.is_table).map(|output| output.index());
        let group = joined.unwrap_or_else(|| *others.entry((piece.section, piece.is_table)).or_insert(groups.len()));
        groups.extend((group == groups.len()).then(|| (piece.section, piece.is_table, Vec::new())));
        groups[group].2.push(Member { source: Source::Made(index), offset: 0, shape: piece.shape });
    }
    groups.retain(|group| !group.2.is_empty());
    if groups.len() > MAX_SECTIONS {
        return Err(Diagnostic::new(ErrorKind::Limit, format!("the output has more than {MAX_SECTIONS} sections")));
    }
    let build = |(name, is_table, members)| OutputSection::new(program, name, is_table, members);
    let mut sections =
        parallel::each(program.graph.inputs.threads, groups, build).into_iter().collect::<Result<Vec<_>>>()?;
    let is_large = |name: &[u8]| matches!(name, b".lrodata" | b".ldata" | b".lbss");
    sections.sort_by_key(|section| (section.region, section.name != INTERPRETER, is_large(section.name)));
    follow_linked_order(program, &mut sections);
    Ok(sections)
}

impl<'a> OutputSection<'a> {
    fn new(program: Program, name: &'a [u8], is_table: bool, mut members: Vec<Member>) -> Result<Self> {
        let first = members[0].shape;
        let (mut flags, mut shared_flags, mut kind) = (first.flags, first.flags, first.kind);
        let (mut is_written, mut is_relro, mut align) = (false, false, 1);
        for Member { shape, .. } in &members {
            (flags, shared_flags, align) = (flags | shape.flags, shared_flags & shape.flags, align.max(shape.align()));
            kind = if shape.kind == kind { kind } else { elf::SHT_PROGBITS };
            is_written |= shape.flags.contains(elf::SHF_WRITE) && !shape.is_relro;
            is_relro |= shape.is_relro;
        }
        flags &= elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS;
        let region = match kind {
            _ if !flags.contains(elf::SHF_ALLOC) => Region::Unloaded,
            _ if flags.contains(elf::SHF_EXECINSTR) => Region::Code,
            elf::SHT_NOBITS if flags.contains(elf::SHF_TLS) => Region::ThreadZeros,
            _ if flags.contains(elf::SHF_TLS) => Region::ThreadData,
            elf::SHT_NOBITS if is_written => Region::Zeros,
            _ if is_written => Region::Data,
            _ if is_relro => Region::Relro,
            elf::SHT_NOTE => Region::Notes,
            _ if is_table => Region::Tables,
            _ => Region::ReadOnly,
        };
        if region == Region::Code && flags.intersects(elf::SHF_WRITE | elf::SHF_TLS)
            || !shared_flags.contains(flags & (elf::SHF_TLS | elf::SHF_ALLOC))
        {
            return Err(conflict(program, name, members));
        }
        if kind == elf::SHT_NOBITS && !matches!(region, Region::Zeros | Region::ThreadZeros) {
            kind = elf::SHT_PROGBITS;
        }
        if region.segment() == Region::ThreadData {
            flags |= elf::SHF_WRITE;
        }
        match kind {
            elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => members.sort_by_cached_key(|member| priority(program, member)),
            elf::SHT_NOBITS => members.sort_by_key(|member| member.shape.size >= HUGE),
            _ => {}
        }
        Ok(Self { name, kind, flags, align, region, is_table, address: 0, offset: 0, size: 0, members })
    }

    pub fn end(&self) -> u64 {
        self.address + self.size
    }
}

impl Member {
    pub fn input(&self) -> Option<PieceId> {
        if let Source::Input(piece) = self.source { Some(piece) } else { None }
    }
}

/// `.init_array.101` comes before `.init_array.200`, and both before a plain `.init_array`.
fn priority(program: Program, member: &Member) -> u32 {
    let suffix = member.input().and_then(|piece| program.graph.inputs.section(piece).name.rsplit_str(".").next());
    suffix.and_then(|suffix| suffix.to_str().ok()?.parse().ok()).unwrap_or(u32::MAX)
}

/// Puts the pieces with `SHF_LINK_ORDER` in the order of those that they describe, after the other pieces.
fn follow_linked_order(program: Program, sections: &mut [OutputSection]) {
    let described = |member: &Member| {
        let piece = member.input()?;
        Some(PieceId { section: program.graph.inputs.section(piece).link?, ..piece })
    };
    let is_ordered =
        |section: &OutputSection| section.members.iter().any(|it| it.shape.flags.contains(elf::SHF_LINK_ORDER));
    let ordered: Vec<_> = (0..sections.len()).filter(|&index| is_ordered(&sections[index])).collect();
    if ordered.is_empty() {
        return;
    }
    let members = ordered.iter().flat_map(|&index| &sections[index].members);
    let mut ranks: FxHashMap<PieceId, usize> = members.filter_map(|member| Some((described(member)?, 0))).collect();
    for (rank, piece) in sections.iter().flat_map(|section| &section.members).filter_map(Member::input).enumerate() {
        ranks.entry(piece).and_modify(|known| *known = rank);
    }
    for index in ordered {
        let section = &mut sections[index];
        let has_priorities = matches!(section.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY);
        let key =
            |it: &Member| (has_priorities.then(|| priority(program, it)), described(it).map(|piece| ranks[&piece]));
        section.members.sort_by_cached_key(key);
    }
}

fn conflict(program: Program, name: &[u8], mut members: Vec<Member>) -> Diagnostic {
    let message = format!("the parts of the section `{}` cannot share one kind of memory", name.as_bstr());
    members.sort_by_key(|member| member.shape.flags);
    members.dedup_by_key(|member| member.shape.flags);
    let mut error = Diagnostic::new(ErrorKind::Link, message).help("keep code and data in sections of different names");
    for (piece, shape) in members.iter().filter_map(|member| Some((member.input()?, member.shape))) {
        let (kind, file) =
            (if shape.is_code() { "code" } else { "data" }, program.graph.inputs.file_name(piece.object));
        error = error.note(format!("it holds {kind} with the flags {:#x} in {file}", shape.flags));
    }
    error
}
