//! DWARF 4: a compile unit for each source file that defines functions, with their subprograms and line table.

use gimli::write::{
    AttributeValue, Dwarf, FileId, LineProgram, LineString, Range, RangeList, Sections, Unit, Writer as _,
};
use gimli::{Encoding, Format, LineEncoding};
use indexmap::IndexMap;
use object::elf;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lines::Location;
use super::section::SectionWriter;
use super::{Lines, PlacedCode, Rows, internal};
use crate::base::Result;
use crate::ir::Binding;
use crate::obj::{Object, Section, Symbol};

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// Describes every function that has a place in the input.
pub fn add_debug_info(object: &mut Object<'_>, functions: &[PlacedCode<'_>], lines: &Lines<'_>) -> Result<()> {
    let mut units = IndexMap::<usize, UnitBuilder<'_>, FxBuildHasher>::default();
    for function in functions {
        if let Some(declared) = function.symbol.function().and_then(|body| lines.locate(body.position)) {
            let unit = units.entry(declared.file).or_insert_with(|| UnitBuilder::new(lines, declared.file));
            unit.add_subprogram(function, declared);
            unit.add_rows(function);
        }
    }
    let mut dwarf = Dwarf::new();
    for unit in units.into_values() {
        dwarf.units.add(unit.finish());
    }
    let mut tables = Sections::new(SectionWriter::new());
    dwarf.write(&mut tables).map_err(internal)?;
    add_sections(object, tables)
}

fn add_sections(object: &mut Object<'_>, mut tables: Sections<SectionWriter>) -> Result<()> {
    let mut places = FxHashMap::default();
    tables.for_each(|table, writer| {
        if writer.len() > 0 {
            let name = table.name().as_bytes().into();
            let section =
                object.sections.push(Section { name, kind: elf::SHT_PROGBITS, align: 1, ..Section::default() });
            places.insert(table, (section, object.symbols.push(Symbol::for_section(section))));
        }
        Result::Ok(())
    })?;
    tables.for_each_mut(|table, writer| {
        if let Some(&(section, _)) = places.get(&table) {
            writer.fill(&mut object.sections[section], |other| places[&other].1);
        }
        Ok(())
    })
}

struct UnitBuilder<'a> {
    lines: &'a Lines<'a>,
    unit: Unit,
    files: FxHashMap<usize, FileId>,
    ranges: Vec<Range>,
}

impl<'a> UnitBuilder<'a> {
    fn new(lines: &'a Lines<'a>, file: usize) -> Self {
        let name = lines.files()[file];
        // This version stores neither name. With no folder in the unit either, a debugger starts from its own.
        let (folder, source) = (LineString::String(b".".into()), LineString::String(name.into()));
        let program = LineProgram::new(ENCODING, LineEncoding::default(), folder, None, source, None);
        let mut unit = Unit::new(ENCODING, program);
        let root = unit.get_mut(unit.root());
        root.set(gimli::DW_AT_producer, AttributeValue::String(b"elfsmith".into()));
        root.set(gimli::DW_AT_name, AttributeValue::String(name.into()));
        Self { lines, unit, files: FxHashMap::default(), ranges: Vec::new() }
    }

    fn file(&mut self, file: usize) -> FileId {
        let program = &mut self.unit.line_program;
        let name = self.lines.files()[file];
        let add = || program.add_file(LineString::String(name.into()), program.default_directory(), None);
        *self.files.entry(file).or_insert_with(add)
    }

    fn add_subprogram(&mut self, function: &PlacedCode<'_>, declared: Location) {
        let file = self.file(declared.file);
        let entry = self.unit.add(self.unit.root(), gimli::DW_TAG_subprogram);
        let entry = self.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(function.symbol.name.to_vec()));
        entry.set(gimli::DW_AT_decl_file, AttributeValue::FileIndex(Some(file)));
        entry.set(gimli::DW_AT_decl_line, AttributeValue::Udata(declared.line.into()));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(function.start()));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(function.size()));
        if function.symbol.binding != Binding::Local {
            entry.set(gimli::DW_AT_external, AttributeValue::FlagPresent);
        }
        self.ranges.push(Range::StartLength { begin: function.start(), length: function.size() });
    }

    /// Each function is a sequence of its own, so a linker may move or drop its section.
    fn add_rows(&mut self, function: &PlacedCode<'_>) {
        self.unit.line_program.begin_sequence(Some(function.start()));
        let mut rows = Rows::default();
        for &(offset, position) in &function.code.positions {
            let Some(next) = rows.next(self.lines, position) else { continue };
            let file = self.file(next.location.file);
            let row = self.unit.line_program.row();
            row.address_offset = offset.into();
            row.file = file;
            row.line = next.location.line.into();
            row.column = next.location.column.into();
            row.prologue_end = next.ends_prologue;
            self.unit.line_program.generate_row();
        }
        self.unit.line_program.end_sequence(function.size());
    }

    fn finish(mut self) -> Unit {
        let ranges = self.unit.ranges.add(RangeList(self.ranges));
        let root = self.unit.get_mut(self.unit.root());
        // The base of the ranges, which are thus plain addresses.
        root.set(gimli::DW_AT_low_pc, AttributeValue::Address(gimli::write::Address::Constant(0)));
        root.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        self.unit
    }
}
