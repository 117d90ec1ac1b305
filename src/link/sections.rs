//! Gives every input section its output section, and says how it is treated. Those of lost groups are discarded.

use std::fmt::Display;

use bstr::ByteSlice;
use indexmap::IndexSet;
use object::elf::{self, SectionType};
use rustc_hash::FxBuildHasher;

use super::inputs::{Input, Inputs, PerPiece, PieceId};
use super::made::{EH_FRAME, FINI_ARRAY, INIT_ARRAY, MAX_ALIGN, PREINIT_ARRAY, RELRO_DATA, Shape};
use super::options::{Options, Stack, Strip};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Result, define_index};
use crate::obj::{Object, Section, SectionId};

define_index!(OutputId, "output");

const ARRAYS: [(&[u8], SectionType); 3] =
    [(PREINIT_ARRAY, elf::SHT_PREINIT_ARRAY), (INIT_ARRAY, elf::SHT_INIT_ARRAY), (FINI_ARRAY, elf::SHT_FINI_ARRAY)];

/// Each of these also takes the sections that add a dot and a suffix to its name. The first match counts.
const FAMILIES: [&[u8]; 9] =
    [b".text", b".rodata", RELRO_DATA, b".data", b".bss", b".gcc_except_table", b".lrodata", b".ldata", b".lbss"];

/// What is said of one object and would be untrue of the whole, or of no use in it.
const IGNORED: [&[u8]; 5] =
    [b".note.GNU-stack", b".note.GNU-split-stack", b".note.gnu.property", b".gnu.warning", b".sframe"];

pub struct Sections<'a> {
    pub pieces: PerPiece<Piece>,
    outputs: IndexSet<&'a [u8], FxBuildHasher>,
    /// The pieces of each output section that is none of the families.
    members: IndexVec<OutputId, Vec<PieceId>>,
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub shape: Shape,
    pub output: OutputId,
    pub treatment: Treatment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Never part of the output: a later copy of a group, or a section that only tells the linker something.
    Discarded,
    /// Kept if something live refers to it.
    Plain,
    /// Kept without a reference.
    Root,
    /// Its strings or constants are shared with equal ones.
    Merged,
    /// `.eh_frame`, whose records are kept one by one.
    Frames,
    /// Kept and ordered as the section that it describes is.
    Ordered,
}

impl<'a> Sections<'a> {
    pub fn classify(inputs: &Inputs<'a>) -> Result<Self> {
        let (pieces, others): (Vec<_>, Vec<_>) =
            inputs.try_each(|_, input| classify(inputs, input))?.into_iter().unzip();
        let (mut pieces, mut outputs) = (PerPiece(pieces.into()), IndexSet::from_iter(FAMILIES));
        let mut members: IndexVec<OutputId, Vec<PieceId>> = IndexVec::filled(Vec::new(), outputs.len());
        for (object, others) in inputs.objects.indices().zip(others) {
            for (section, name) in others {
                let (piece, output) = (PieceId { object, section }, OutputId::new(outputs.insert_full(name).0));
                members.as_vec_mut().resize_with(outputs.len(), Vec::new);
                pieces[piece].output = output;
                if pieces[piece].treatment != Treatment::Discarded {
                    members[output].push(piece);
                }
            }
        }
        Ok(Self { pieces, outputs, members })
    }

    pub fn output_names(&self) -> impl Iterator<Item = &'a [u8]> {
        self.outputs.iter().copied()
    }

    pub fn output_name(&self, output: OutputId) -> &'a [u8] {
        self.outputs[output.index()]
    }

    pub fn find_output(&self, name: &[u8]) -> Option<OutputId> {
        self.outputs.get_index_of(name).map(OutputId::new)
    }

    /// The pieces of an output section that is not one of the usual ones, such as `.text`.
    pub fn pieces_of(&self, name: &[u8]) -> &[PieceId] {
        self.find_output(name).map_or(&[], |output| &self.members[output])
    }

    /// The pieces between `__start_NAME` and `__stop_NAME`.
    pub fn enumerated(&self, name: &[u8]) -> &[PieceId] {
        if is_identifier(name) { self.pieces_of(name) } else { &[] }
    }
}

/// An object's pieces, and the output section of each that is in none of the families.
type Classified<'a> = (IndexVec<SectionId, Piece>, Vec<(SectionId, &'a [u8])>);

fn classify<'a>(inputs: &Inputs<'a>, input: &Input<'a>) -> Result<Classified<'a>> {
    let (object, mut others) = (input.object, Vec::new());
    let mut pieces = IndexVec::with_capacity(object.sections.len());
    for (id, section) in object.sections.entries() {
        let (output, shape) = output_and_shape(section);
        let treatment = treatment(section, output, inputs.options);
        check(object, section, treatment, output.is_ok(), inputs.options)?;
        others.extend(output.err().map(|name| (id, name)));
        pieces.push(Piece { shape, output: OutputId::new(output.unwrap_or(0)), treatment });
    }
    for (group, _) in inputs.symbols.lost_groups(input.file) {
        object.groups[group].sections.iter().for_each(|&member| pieces[member].treatment = Treatment::Discarded);
    }
    for (id, section) in object.sections.entries() {
        if pieces[id].treatment == Treatment::Ordered
            && section.link.is_some_and(|it| pieces[it].treatment == Treatment::Discarded)
        {
            pieces[id].treatment = Treatment::Discarded;
        }
    }
    Ok((pieces, others))
}

/// An index into [`FAMILIES`], or another name.
type Output<'a> = std::result::Result<usize, &'a [u8]>;

fn output_and_shape<'a>(section: &'a Section) -> (Output<'a>, Shape) {
    let kind = if section.kind == elf::SHT_X86_64_UNWIND { elf::SHT_PROGBITS } else { section.kind };
    let shape = Shape::new(kind, section.flags, section.align, section.size.max(section.data.len() as u64));
    // Padding would put null pointers among the functions.
    let array = |(name, kind)| (Err(name), Shape { kind, align_log: 3, is_relro: true, ..shape });
    if !shape.is_loaded() {
        (Err(&section.name), shape)
    } else if section.flags.contains(elf::SHF_TLS) {
        (Err(if kind == elf::SHT_NOBITS { b".tbss" } else { b".tdata" }), shape)
    } else if let Some(found) = ARRAYS.into_iter().find(|array| array.1 == kind) {
        array(found)
    } else if let Some(family) = FAMILIES.iter().position(|family| is_in(section, family)) {
        (Ok(family), Shape { is_relro: FAMILIES[family] == RELRO_DATA, ..shape })
    } else {
        ARRAYS.into_iter().find(|array| is_in(section, array.0)).map_or((Err(&section.name), shape), array)
    }
}

fn treatment(section: &Section, output: Output, options: &Options) -> Treatment {
    let is_for_tools = !section.flags.contains(elf::SHF_ALLOC);
    let name = output.err().unwrap_or_default();
    if section.flags.contains(elf::SHF_EXCLUDE)
        || output.is_err() && IGNORED.iter().any(|name| is_in(section, name))
        || is_for_tools && !matches!(section.kind, elf::SHT_PROGBITS | elf::SHT_NOTE)
        || is_for_tools
            && options.strip > Strip::Nothing
            && (name.starts_with(b".debug") || name.starts_with(b".zdebug"))
    {
        Treatment::Discarded
    } else if name == EH_FRAME && !is_for_tools {
        Treatment::Frames
    } else if section.link.is_some() {
        Treatment::Ordered
    } else if is_mergeable(section) && !is_identifier(name) {
        Treatment::Merged
    } else if is_for_tools
        || section.flags.contains(elf::SHF_GNU_RETAIN)
        || section.kind == elf::SHT_NOTE
        || matches!(name, b".init" | b".fini" | PREINIT_ARRAY | INIT_ARRAY | FINI_ARRAY)
    {
        Treatment::Root
    } else {
        Treatment::Plain
    }
}

fn is_mergeable(section: &Section) -> bool {
    let (data, entry_size) = (&*section.data, section.entry_size as usize);
    let is_whole = || !data.is_empty() && data.len().is_multiple_of(entry_size) && u32::try_from(data.len()).is_ok();
    let is_terminated = || data[data.len() - entry_size..].iter().all(|&byte| byte == 0);
    section.flags.contains(elf::SHF_MERGE)
        && !section.flags.intersects(elf::SHF_WRITE | elf::SHF_EXECINSTR | elf::SHF_TLS | elf::SHF_GNU_RETAIN)
        && section.kind == elf::SHT_PROGBITS
        && section.relocations.is_empty()
        // Each entry gets the whole alignment, which must not make a small section a huge one.
        && section.align <= 64
        && is_whole()
        && (!section.flags.contains(elf::SHF_STRINGS) || is_terminated())
}

#[inline]
fn is_in(section: &Section, family: &[u8]) -> bool {
    matches!(section.name.strip_prefix(family), Some([] | [b'.', ..]))
}

fn is_identifier(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn unsupported(file: &str, feature: impl Display) -> Diagnostic {
    Diagnostic::new(ErrorKind::Unsupported, format!("{file}: {feature} is not supported"))
}

fn check(object: &Object, section: &Section, treatment: Treatment, is_usual: bool, options: &Options) -> Result<()> {
    let refuse = |feature: &str, help| {
        Err(unsupported(&object.name, format_args!("{feature} (section `{}`)", section.name.as_bstr())).help(help))
    };
    let is_known = matches!(section.kind, elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_NOTE | elf::SHT_X86_64_UNWIND)
        || ARRAYS.iter().any(|&(_, kind)| section.kind == kind);
    let is_code = section.flags.contains(elf::SHF_EXECINSTR);
    if !is_usual && is_code && *section.name == *b".note.GNU-stack" && options.stack == Stack::Unstated {
        refuse(
            "an executable stack",
            "GCC asks for one if a nested function's address is taken; `ld -z execstack` gives it",
        )
    } else if !is_usual && *section.name == *b".note.GNU-split-stack" {
        refuse("a split stack", "compile without `-fsplit-stack`")
    } else if treatment == Treatment::Discarded {
        Ok(())
    } else if is_code && section.flags.intersects(elf::SHF_WRITE | elf::SHF_TLS) {
        refuse("writable code", "make the section either writable or executable")
    } else if !is_usual && section.name.starts_with(b".zdebug") {
        refuse("the old form of compressed debug information", "compile with `-gz=zlib`, or link with `-s`")
    } else if !is_usual && (is_in(section, b".ctors") || is_in(section, b".dtors")) {
        refuse("the old form of constructors and destructors", "use `.init_array` and `.fini_array`")
    } else if section.align > MAX_ALIGN {
        refuse("an alignment above 16 MiB", "lower it")
    } else if !is_known {
        refuse(&format!("the section type {:#x}", section.kind), "remove the section with `objcopy -R`")
    } else {
        Ok(())
    }
}
