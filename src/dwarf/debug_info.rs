//! DWARF 4: the module's entries as they are, and then where each function's code and each variable is.

use gimli::write::{
    Address, AttributeValue, DebugInfoRef, Dwarf, Expression, FileId, LineProgram, LineString, Range, RangeList,
    Sections, Unit, UnitEntryId, UnitId,
};
use gimli::{DwAt, DwTag, Encoding, Format, LineEncoding};
use rustc_hash::FxHashMap;

use super::addresses::{Addresses, Described};
use super::section::SectionWriter;
use super::sizes::Sizes;
use super::{Lines, Rows, internal};
use crate::base::{BitSet, IndexVec, Lists, Result};
use crate::ir::debug::{Attribute, Entries, EntryId};
use crate::ir::{Definition, Module};

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };

/// A debugging information entry that has been made.
#[derive(Clone, Copy)]
pub struct Die {
    pub unit: UnitId,
    pub id: UnitEntryId,
}

#[derive(Default)]
struct UnitState<'a> {
    folder: &'a [u8],
    files: FxHashMap<usize, FileId>,
    ranges: Vec<Range>,
}

pub struct Writer<'a, 'b> {
    pub entries: &'a Entries,
    pub children: Lists<EntryId, EntryId>,
    pub lines: &'a Lines<'a>,
    pub addresses: &'a mut Addresses<'b>,
    pub sizes: Sizes<'a>,
    pub dwarf: Dwarf,
    pub dies: IndexVec<EntryId, Option<Die>>,
    /// The subprograms that were inlined or have several bodies. Their entries describe none of those.
    pub is_abstract: BitSet<EntryId>,
    units: FxHashMap<UnitId, UnitState<'a>>,
}

pub fn write(
    module: &Module,
    functions: &[Described],
    lines: &Lines,
    addresses: &mut Addresses,
) -> Result<Sections<SectionWriter>> {
    let entries = &module.debug_entries;
    let children = entries.children();
    let mut writer = Writer {
        entries,
        sizes: Sizes::new(entries),
        children,
        lines,
        addresses,
        dwarf: Dwarf::new(),
        dies: IndexVec::filled(None, entries.len()),
        is_abstract: BitSet::new(entries.len()),
        units: FxHashMap::default(),
    };
    let is_used = writer.survey(module, functions);
    writer.add_entries(&is_used);
    writer.add_globals(module);
    for function in functions {
        if let Some(unit) = writer.add_function(function) {
            writer.add_rows(unit, function);
        }
    }
    writer.finish()
}

impl Writer<'_, '_> {
    /// Gives the scopes that have code, and the variables that are data.
    fn survey(&mut self, module: &Module, functions: &[Described]) -> BitSet<EntryId> {
        let mut is_used = BitSet::new(self.entries.len());
        for function in functions {
            let has_code = function.scopes_with_code();
            for (_, scope) in function.debug.scopes.entries().filter(|&(id, _)| has_code.contains(id)) {
                let is_repeated = !is_used.insert(scope.entry);
                if scope.call.is_some() || is_repeated && scope.parent.is_none() {
                    self.is_abstract.insert(scope.entry);
                }
            }
        }
        for symbol in module.symbols.iter() {
            if let Definition::Data(data) = &symbol.definition {
                data.debug_variables.iter().for_each(|&variable| _ = is_used.insert(variable));
            }
        }
        is_used
    }

    /// A block without code is left out with its variables, which gdb would show in the scope around it.
    fn add_entries(&mut self, is_used: &BitSet<EntryId>) {
        let entries = self.entries;
        let mut containers: IndexVec<EntryId, Option<Die>> = IndexVec::filled(None, entries.len());
        for id in entries.preorder(&self.children) {
            let entry = &entries[id];
            self.dies[id] = match entry.parent {
                None => Some(self.add_unit(id)),
                Some(parent) => {
                    containers[id] = containers[parent];
                    let is_optional =
                        entry.tag == gimli::DW_TAG_lexical_block || entry.is_variable() && self.dies[parent].is_none();
                    let container = containers[parent].filter(|_| !is_optional || is_used.contains(id));
                    container.map(|container| self.add(container, entry.tag))
                }
            };
            containers[id] = self.dies[id].or(containers[id]);
        }
        for (id, entry) in entries.entries() {
            let Some(die) = self.dies[id] else { continue };
            for (name, attribute) in &entry.attributes {
                self.value(die.unit, attribute).into_iter().for_each(|value| self.set(die, *name, value));
            }
            if self.is_abstract.contains(id) {
                self.set(die, gimli::DW_AT_inline, AttributeValue::Inline(gimli::DW_INL_inlined));
            }
        }
    }

    fn add_unit(&mut self, id: EntryId) -> Die {
        let entry = &self.entries[id];
        // This version stores neither name. With no folder in the unit either, a debugger starts from its own.
        let [folder, source] = [b"."; 2].map(|name| LineString::String(name.into()));
        let program = LineProgram::new(ENCODING, LineEncoding::default(), folder, None, source, None);
        let unit = self.dwarf.units.add(Unit::new(ENCODING, program));
        let folder = entry.text(gimli::DW_AT_comp_dir).unwrap_or_default();
        self.units.insert(unit, UnitState { folder, ..UnitState::default() });
        Die { unit, id: self.dwarf.units.get(unit).root() }
    }

    fn value(&mut self, unit: UnitId, attribute: &Attribute) -> Option<AttributeValue> {
        Some(match attribute {
            Attribute::Flag => AttributeValue::FlagPresent,
            &Attribute::Unsigned(number) => AttributeValue::Udata(number),
            &Attribute::Signed(number) => AttributeValue::Sdata(number),
            Attribute::Text(text) => AttributeValue::String(text.split(|&byte| byte == 0).next()?.into()),
            &Attribute::File(file) => self.file_value(unit, self.lines.marked_file(file)),
            &Attribute::Entry(id) => reference(unit, self.dies[id]?),
            Attribute::Expression(bytes) => AttributeValue::Exprloc(Expression::raw(bytes.clone())),
        })
    }

    fn add_globals(&mut self, module: &Module) {
        for (id, symbol) in module.symbols.entries() {
            let Definition::Data(data) = &symbol.definition else { continue };
            for &variable in &data.debug_variables {
                let Some((die, address)) = self.dies[variable].zip(self.addresses.symbol(id)) else { continue };
                let mut location = Expression::new();
                location.op_addr(address);
                if symbol.is_thread_local {
                    location.op(gimli::DW_OP_GNU_push_tls_address);
                }
                self.set(die, gimli::DW_AT_location, AttributeValue::Exprloc(location));
            }
        }
    }

    pub fn add(&mut self, parent: Die, tag: DwTag) -> Die {
        Die { id: self.dwarf.units.get_mut(parent.unit).add(parent.id, tag), ..parent }
    }

    pub fn set(&mut self, die: Die, name: DwAt, value: AttributeValue) {
        self.dwarf.units.get_mut(die.unit).get_mut(die.id).set(name, value);
    }

    /// `file` is an index into [`Lines::files`].
    pub fn file_value(&mut self, unit: UnitId, file: usize) -> AttributeValue {
        match self.addresses {
            Addresses::Labels(_) => AttributeValue::Udata(file as u64 + 1),
            Addresses::Object(_) => AttributeValue::FileIndex(Some(self.file(unit, file))),
        }
    }

    fn file(&mut self, unit: UnitId, file: usize) -> FileId {
        let program = &mut self.dwarf.units.get_mut(unit).line_program;
        let UnitState { folder, files, .. } = self.units.get_mut(&unit).expect("every unit has a state");
        *files.entry(file).or_insert_with(|| {
            let name = self.lines.files()[file];
            let within = name.strip_prefix(*folder).and_then(|rest| rest.strip_prefix(b"/"));
            let name = within.filter(|rest| !folder.is_empty() && !matches!(rest, [] | [b'/', ..])).unwrap_or(name);
            program.add_file(LineString::String(name.into()), program.default_directory(), None)
        })
    }

    /// Each function is a sequence of its own, so a linker may move or drop its section.
    fn add_rows(&mut self, unit: UnitId, function: &Described) {
        let [begin, end] = function.extent().map(|point| self.addresses.code(function, point));
        self.units.entry(unit).or_default().ranges.push(Range::StartEnd { begin, end });
        let Some(placed) = function.placed else { return };
        self.dwarf.units.get_mut(unit).line_program.begin_sequence(Some(begin));
        let (mut rows, positions) = (Rows::default(), &placed.code.positions);
        for (index, &(offset, position)) in positions.iter().enumerate() {
            // An instruction that came to nothing would lend its line to the next one's variables.
            let end = positions.get(index + 1).map_or(placed.size(), |next| next.0.into());
            let origin = function.debug.location(position).origin;
            let Some(next) = (index == 0 || end > offset.into()).then(|| rows.next(self.lines, origin)).flatten()
            else {
                continue;
            };
            let file = self.file(unit, next.location.file);
            let program = &mut self.dwarf.units.get_mut(unit).line_program;
            let row = program.row();
            (row.address_offset, row.file, row.prologue_end) = (offset.into(), file, next.ends_prologue);
            (row.line, row.column) = (next.location.line.into(), next.location.column.into());
            row.is_statement = next.is_statement;
            program.generate_row();
        }
        self.dwarf.units.get_mut(unit).line_program.end_sequence(placed.size());
    }

    fn finish(mut self) -> Result<Sections<SectionWriter>> {
        for (id, unit) in self.dwarf.units.iter_mut() {
            if let Addresses::Labels(_) = self.addresses {
                // as writes the line table. This one only makes the unit refer to it.
                unit.line_program.begin_sequence(None);
                unit.line_program.end_sequence(0);
            }
            let Some(UnitState { ranges, .. }) = self.units.remove(&id).filter(|it| !it.ranges.is_empty()) else {
                continue;
            };
            let ranges = unit.ranges.add(RangeList(ranges));
            let root = unit.get_mut(unit.root());
            // The base of the ranges, which are thus plain addresses.
            root.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
            root.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
        }
        let mut tables = Sections::new(SectionWriter::new());
        self.dwarf.write(&mut tables).map_err(internal)?;
        Ok(tables)
    }
}

pub fn reference(from: UnitId, to: Die) -> AttributeValue {
    if to.unit == from {
        return AttributeValue::UnitRef(to.id);
    }
    AttributeValue::DebugInfoRef(DebugInfoRef::Entry(to.unit, to.id))
}
