//! The link map: each output section, the pieces in it, and the symbols in those.

use std::io::{self, Write};

use bstr::ByteSlice;
use object::elf;
use rustc_hash::FxHashMap;

use super::image::Image;
use super::inputs::PieceId;
use super::output_sections::Source;
use super::sections::Treatment;
use super::targets::{Definition, TargetId};
use crate::obj::{Object, SectionId};
use crate::symbols::FileId;

impl Image<'_> {
    /// Each object, with the sections of it that are in the output.
    pub fn kept_sections(&self) -> impl Iterator<Item = (FileId, &Object<'_>, impl Iterator<Item = SectionId>)> {
        let program = self.addresses.program;
        program.graph.inputs.objects.entries().map(move |(object, input)| {
            let is_kept = move |&section: &SectionId| program.live.contains(PieceId { object, section });
            (input.file, input.object, input.object.sections.indices().filter(is_kept))
        })
    }

    pub fn write_map(&self, out: &mut impl Write) -> io::Result<()> {
        let (addresses, graph) = (&self.addresses, self.addresses.program.graph);
        let mut symbols: FxHashMap<PieceId, Vec<_>> = FxHashMap::default();
        for (object, input) in graph.inputs.objects.entries() {
            for (own, symbol) in input.object.symbols.entries().filter(|(_, it)| it.kind != elf::STT_SECTION) {
                let id = graph.target_id(object, own);
                let target = graph.target(id);
                if let Definition::Piece { piece, .. } = target.definition
                    && target.treatment != Treatment::Merged
                    && (matches!(id, TargetId::Local(..)) || graph.origin(id) == Some((object, own)))
                {
                    symbols.entry(piece).or_default().push((
                        addresses.definition(&target).1,
                        symbol.size,
                        &symbol.name,
                    ));
                }
            }
        }
        writeln!(out, "{:>16} {:>10} {:>5} Section  Input  Symbol", "Address", "Size", "Align")?;
        for section in &addresses.layout.sections {
            writeln!(
                out,
                "{:16x} {:10x} {:5} {}",
                section.address,
                section.size,
                section.align,
                section.name.as_bstr()
            )?;
            for member in section.members.iter().filter(|member| member.shape.size != 0 && !section.is_table) {
                write!(
                    out,
                    "{:16x} {:10x} {:5}          ",
                    section.address + member.offset,
                    member.shape.size,
                    member.shape.align()
                )?;
                let Source::Input(piece) = member.source else {
                    writeln!(out, "<the linker's>")?;
                    continue;
                };
                writeln!(
                    out,
                    "{}:({})",
                    graph.inputs.file_name(piece.object),
                    graph.inputs.section(piece).name.as_bstr()
                )?;
                let mut inside = symbols.remove(&piece).unwrap_or_default();
                inside.sort_unstable();
                for (address, size, name) in inside {
                    writeln!(out, "{address:16x} {size:10x} {:22}{}", "", name.as_bstr())?;
                }
            }
        }
        Ok(())
    }
}
