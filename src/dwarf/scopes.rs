//! One function's entries: its scopes with their addresses, the calls that were inlined, and their variables.

use gimli::write::{AttributeValue, Range, RangeList, UnitId};
use rustc_hash::FxHashMap;

use super::addresses::{Described, Point};
use super::debug_info::{Die, Writer, reference};
use super::lines::Location;
use crate::base::IndexVec;
use crate::ir::debug::{CallSite, EntryId, ScopeId};
use crate::obj::Residence;

impl Writer<'_, '_> {
    /// Gives the unit that the function is in.
    pub(super) fn add_function(&mut self, function: &Described) -> Option<UnitId> {
        let debug = function.debug;
        let mut ranges: IndexVec<ScopeId, Vec<[Point; 2]>> = IndexVec::filled(Vec::new(), debug.scopes.len());
        for (innermost, [start, end]) in function.stretches() {
            for scope in debug.enclosing(innermost) {
                match ranges[scope].last_mut() {
                    Some(last) if last[1] == start => last[1] = end,
                    _ => ranges[scope].push([start, end]),
                }
            }
        }
        let mut variables: IndexVec<ScopeId, FxHashMap<EntryId, Vec<&Residence>>> =
            IndexVec::filled(FxHashMap::default(), debug.scopes.len());
        for residence in &function.coverage.residences {
            let fragment = &debug.fragments[residence.fragment];
            variables[fragment.scope].entry(fragment.variable).or_default().push(residence);
        }

        // With each, whether it stands beside the entry's own, which is abstract.
        let mut dies: IndexVec<ScopeId, Option<(Die, bool)>> = IndexVec::filled(None, debug.scopes.len());
        for (id, scope) in debug.scopes.entries().filter(|&(id, _)| !ranges[id].is_empty()) {
            let Some(own) = self.dies[scope.entry] else { continue };
            let (die, is_instance) = match scope.parent.map(|parent| dies[parent]) {
                None if self.is_abstract.contains(scope.entry) => {
                    let root = Die { id: self.dwarf.units.get(own.unit).root(), ..own };
                    (self.add_instance(root, gimli::DW_TAG_subprogram, own), true)
                }
                Some(Some((parent, _))) if let Some(call) = scope.call => {
                    let die = self.add_instance(parent, gimli::DW_TAG_inlined_subroutine, own);
                    self.add_call_site(die, call);
                    (die, true)
                }
                Some(Some((parent, true))) => (self.add_instance(parent, gimli::DW_TAG_lexical_block, own), true),
                Some(None) => continue,
                _ => (own, false),
            };
            dies[id] = Some((die, is_instance));
            self.add_ranges(die, function, &ranges[id]);
            self.add_variables((die, is_instance), scope.entry, function, std::mem::take(&mut variables[id]));
        }
        let (root, _) = dies[ScopeId::ROOT]?;
        let mut frame_base = gimli::write::Expression::new();
        frame_base.op(gimli::DW_OP_call_frame_cfa);
        self.set(root, gimli::DW_AT_frame_base, AttributeValue::Exprloc(frame_base));
        Some(root.unit)
    }

    fn add_instance(&mut self, parent: Die, tag: gimli::DwTag, origin: Die) -> Die {
        let die = self.add(parent, tag);
        self.set(die, gimli::DW_AT_abstract_origin, reference(die.unit, origin));
        die
    }

    fn add_call_site(&mut self, die: Die, call: CallSite) {
        let Some(Location { file, line, column }) = self.lines.call_site(call) else { return };
        let file = self.file_value(die.unit, file);
        self.set(die, gimli::DW_AT_call_file, file);
        self.set(die, gimli::DW_AT_call_line, AttributeValue::Udata(line.into()));
        self.set(die, gimli::DW_AT_call_column, AttributeValue::Udata(column.into()));
    }

    fn add_ranges(&mut self, die: Die, function: &Described, ranges: &[[Point; 2]]) {
        let mut address = |point| self.addresses.code(function, point);
        let is_placed = function.placed.is_some();
        if let &[[start, end]] = ranges {
            let low = AttributeValue::Address(address(start));
            let high = if is_placed {
                AttributeValue::Udata((end - start).into())
            } else {
                AttributeValue::Address(address(end))
            };
            self.set(die, gimli::DW_AT_low_pc, low);
            return self.set(die, gimli::DW_AT_high_pc, high);
        }
        let mut list = Vec::from_iter(is_placed.then(|| Range::BaseAddress { address: address(0) }));
        list.extend(ranges.iter().map(|&[start, end]| match is_placed {
            true => Range::OffsetPair { begin: start.into(), end: end.into() },
            false => Range::StartEnd { begin: address(start), end: address(end) },
        }));
        let list = self.dwarf.units.get_mut(die.unit).ranges.add(RangeList(list));
        self.set(die, gimli::DW_AT_ranges, AttributeValue::RangeListRef(list));
    }

    /// An instance lists its parameters, for their order, and the variables that are somewhere.
    fn add_variables(
        &mut self,
        (scope, is_instance): (Die, bool),
        entry: EntryId,
        function: &Described,
        mut located: FxHashMap<EntryId, Vec<&Residence>>,
    ) {
        let entries = self.entries;
        let is_listed = |&id: &EntryId| match entries[id].tag {
            gimli::DW_TAG_formal_parameter => true,
            tag => tag == gimli::DW_TAG_variable && !is_instance,
        };
        let mut variables: Vec<_> = self.children.get(entry).filter(is_listed).chain(located.keys().copied()).collect();
        variables.sort_unstable_by_key(|&id| (entries[id].rank, id));
        variables.dedup();
        for variable in variables {
            let Some(own) = self.dies[variable] else { continue };
            let die = if is_instance { self.add_instance(scope, entries[variable].tag, own) } else { own };
            self.add_location(die, variable, function, located.remove(&variable).unwrap_or_default());
        }
    }
}
